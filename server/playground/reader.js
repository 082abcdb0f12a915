// Checks a text's claims against the namespace, or learns from them.

import { post } from "./api.js";
import { written } from "./belief.js";
import { $, fill, h, onSubmit, write } from "./dom.js";
import { isEmpty, loadNamespaces, namespace, onSwitch } from "./namespaces.js";
import { beliefList } from "./rows.js";

const MARKS = { supported: "✓", contradicted: "✗", unknown: "?" };

const findings = $("#findings");

function verdictOf({ claim, verdict, beliefs }) {
  const badge = h("span", { class: `verdict ${verdict}` }, `${MARKS[verdict]} ${verdict}`);
  return h("div", { class: "stack" }, h("p", {}, badge, " ", claim), beliefList(beliefs));
}

async function check(body) {
  await loadNamespaces();
  if (isEmpty(body.namespace)) throw new Error("There are no beliefs here to check it against.");
  const { data } = await post("beliefs/check", body);
  return data.length ? data.map(verdictOf) : h("p", { class: "hint" }, "The text makes no claim.");
}

async function observe(body) {
  const { data } = await post("beliefs/observe", { ...body, source: "playground" });
  await written();
  if (!data.length) return h("p", { class: "hint" }, "The text moved no belief, and made none.");
  return [h("h3", {}, "Beliefs it moved or made"), beliefList(data)];
}

onSubmit($("#reader"), ({ target: form, submitter }) =>
  write(form, "Reading…", async () => {
    fill(findings);
    const read = submitter.value === "observe" ? observe : check;
    const body = { text: $("#passage").value, namespace: namespace() };
    if (!body.text.trim()) throw new Error("Type a text first.");
    const found = await read(body);
    if (body.namespace !== namespace()) return;
    fill(findings, found);
    findings.scrollIntoView({ block: "nearest" });
  }),
);

onSwitch(() => fill(findings));
