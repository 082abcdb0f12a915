// Checks a text's claims against the namespace, or learns from them.

import { post } from "./api.js";
import { written } from "./belief.js";
import { $, fill, h, onSubmit, write } from "./dom.js";
import { namespace, onSwitch } from "./namespaces.js";
import { beliefList } from "./rows.js";

const MARKS = { supported: "✓", contradicted: "✗", unknown: "?" };

const findings = $("#findings");

function verdictOf({ claim, verdict, beliefs }) {
  const badge = h("span", { class: `verdict ${verdict}` }, `${MARKS[verdict]} ${verdict}`);
  return h("div", { class: "stack" }, h("p", {}, badge, " ", claim), beliefList(beliefs));
}

async function check(body) {
  const { data } = await post("beliefs/check", body);
  const none = h("p", { class: "hint" }, "The text makes no claim.");
  fill(findings, data.length ? data.map(verdictOf) : none);
}

async function observe(body) {
  const { data } = await post("beliefs/observe", { ...body, source: "playground" });
  await written();
  fill(findings, beliefList(data, "The text moved no belief, and made none."));
}

onSubmit($("#reader"), ({ target: form, submitter }) =>
  write(form, "Reading…", () => {
    fill(findings);
    const read = submitter.value === "observe" ? observe : check;
    return read({ text: $("#passage").value, namespace: namespace() });
  }),
);

onSwitch(() => fill(findings));
