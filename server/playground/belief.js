// The open belief: its evidence, its assertion, and the beliefs around it.

import { beliefPath, call, get, post } from "./api.js";
import { confirmed } from "./dialogs.js";
import { $, fill, fractionIn, h, onSubmit, percent, task, write } from "./dom.js";
import { showHistory } from "./history.js";
import { Pager } from "./pager.js";
import { showProof } from "./proof.js";
import { beliefRow, gauge, markMoves } from "./rows.js";

const SOURCES = {
  assumptions: "an assumption",
  revised_by: "a newer belief",
  contradicts: "contradicts it",
};

const assertions = document.querySelectorAll("#actions .segments button");
const dependents = new Pager(
  $("#dependents ul"),
  $("#dependents .more"),
  $("#dependents .status"),
  (one) => beliefRow(one),
);
const listeners = [];
let belief;

export const onWrite = (listener) => listeners.push(listener);

function changed() {
  markMoves();
  fill($("#findings")); // they describe the beliefs as they were
}

/** After a write, redraws all that it may have moved. With an `id`, opens that belief. */
export async function written(id = belief?.id) {
  changed();
  if (id !== belief?.id) location.hash = `beliefs/${id}`;
  else await Promise.all([id && load(id), ...listeners.map((listener) => listener())]);
}

export function closeBelief() {
  belief = undefined;
  task($("#opening"), null, () => {}); // drops a load that is under way
  $("#belief").hidden = true;
  $("#nothing-open").hidden = false;
}

export async function openBelief(id) {
  closeBelief();
  $("#nothing-open").hidden = true;
  for (const form of document.querySelectorAll("#belief form")) form.reset();
  for (const error of document.querySelectorAll("#belief .error")) error.remove();
  await load(id, "Loading…");
  if (belief?.id !== id) return undefined;
  $("#statement").focus();
  return belief;
}

function load(id, label) {
  return task($("#opening"), label, async (signal) => {
    belief = await get(beliefPath(id), {}, signal);
    await Promise.all([
      dependents.show(`${beliefPath(id)}/dependents`),
      showProof(belief),
      showHistory(belief),
    ]);
    signal.throwIfAborted();
    draw();
  });
}

function draw() {
  $("#belief").hidden = false;
  $("#statement").textContent = belief.statement;
  const note =
    belief.asserted === null
      ? `Before its evidence: ${percent(belief.prior)}`
      : `Asserted ${belief.asserted}, whatever its evidence says`;
  fill($("#confidence"), gauge(belief), h("p", { class: "hint" }, note));
  for (const button of assertions) {
    button.setAttribute("aria-pressed", button.value === String(belief.asserted));
  }
  fill($("#evidence ul"), belief.evidence.map(evidenceRow));
  const sources = Object.entries(SOURCES).flatMap(([field, role]) =>
    belief[field].map((one) => beliefRow(one, role)),
  );
  fill($("#sources ul"), sources);
  $("#sources").hidden = !sources.length;
}

function evidenceRow(evidence) {
  const ratio = evidence.likelihood_if_true / evidence.likelihood_if_false;
  const times = Number(Math.max(ratio, 1 / ratio).toPrecision(3));
  const facts = [
    times === 1 ? "No bearing" : `${times}× as likely if ${ratio > 1}`,
    evidence.judged ? "judged" : "given",
    evidence.source && `from ${evidence.source}`,
    evidence.observed_at?.slice(0, 10),
    evidence.trust < 1 && `trust ${percent(evidence.trust, 0)}`,
  ];
  const detail = h("small", {}, facts.filter(Boolean).join(" · "));
  const button = {
    class: "quiet danger",
    "aria-label": `Retract: ${evidence.text.slice(0, 80)}`,
    click: () => retract(evidence),
  };
  const words = h("span", { class: "words" }, evidence.text, detail);
  return h("li", {}, words, h("button", button, "Retract"));
}

const quoted = (text) => `“${text.length > 200 ? `${text.slice(0, 200)}…` : text}”`;

async function retract(evidence) {
  const path = `${beliefPath(belief.id)}/evidence/${encodeURIComponent(evidence.id)}`;
  const text = `${quoted(evidence.text)} will be erased, and its effect undone.`;
  if (!(await confirmed({ title: "Retract this evidence?", text, accept: "Retract" }))) return;
  await write($("#evidence"), "Retracting…", async () => {
    await call("DELETE", path);
    await written();
    $("#evidence-title").focus();
  });
}

for (const button of assertions) {
  button.addEventListener("click", () =>
    write($("#actions"), "Saving…", async () => {
      await call("PATCH", beliefPath(belief.id), { body: { asserted: JSON.parse(button.value) } });
      await written();
    }),
  );
}

$("#delete").addEventListener("click", async () => {
  const { id, statement } = belief;
  const text = `${quoted(statement)} will be erased, with its evidence and its history.`;
  if (!(await confirmed({ title: "Delete this belief?", text, accept: "Delete" }))) return;
  await write($("#actions"), "Deleting…", async () => {
    await call("DELETE", beliefPath(id));
    changed();
    location.replace("#beliefs");
  });
});

onSubmit($("#add-evidence"), ({ target: form }) =>
  write($("#evidence"), "Weighing the evidence…", async () => {
    const { text, source, trust, if_true: ifTrue, if_false: ifFalse } = form.elements;
    if (!ifTrue.value !== !ifFalse.value) throw new Error("Give both chances, or neither.");
    await post(`${beliefPath(belief.id)}/evidence`, {
      text: text.value,
      source: source.value.trim() || undefined,
      trust: fractionIn(trust),
      likelihood_if_true: fractionIn(ifTrue),
      likelihood_if_false: fractionIn(ifFalse),
    });
    form.reset();
    await written();
  }),
);

onSubmit($("#add-dependent"), ({ target: form }) =>
  write(form, "Adding…", async () => {
    await post("beliefs", {
      namespace: belief.namespace,
      statement: form.elements.statement.value,
      prior: fractionIn(form.elements.prior),
      assumptions: [belief.id],
    });
    form.reset();
    await written();
  }),
);
