// Why the open belief has its confidence, as a tree of steps.

import { beliefPath, get } from "./api.js";
import { $, fill, h, percent, task } from "./dom.js";
import { beliefLink, move } from "./rows.js";

const KINDS = {
  start: "Starting point",
  assumption: "Assumption",
  revision: "Newer belief",
  evidence: "Evidence",
  contradiction: "Contradiction",
  assertion: "Assertion",
};

const fold = $("#proof");
const unfolded = new Set();
let shown;

function step({ kind, id, text, reason, confidence, proof }, index, all) {
  const subject = id && kind !== "evidence" ? beliefLink(id, text) : text;
  const words = [h("b", {}, KINDS[kind] ?? kind), " ", subject, h("small", {}, reason)];
  return h(
    "li",
    {},
    h("span", { class: "words" }, words),
    h("span", {}, index > 0 && move(all[index - 1].confidence, confidence)),
    h("strong", {}, percent(confidence)),
    proof && branch(proof),
  );
}

const steps = (tree) => h("ol", { class: "steps" }, tree.steps.map(step));

function branch(tree) {
  const toggle = ({ target }) => unfolded[target.open ? "add" : "delete"](tree.id);
  const summary = h("summary", {}, `Why that is ${percent(tree.confidence)} likely`);
  return h("details", { open: unfolded.has(tree.id) ? "" : null, toggle }, summary, steps(tree));
}

/** Reads the proof only while its section is open. */
export async function showProof(belief) {
  const tree = $(".tree", fold);
  if (belief.id !== shown?.id || !fold.open) fill(tree);
  shown = belief;
  await task($(".status", fold), tree.firstChild ? null : "Loading…", async (signal) => {
    if (fold.open) fill(tree, steps(await get(`${beliefPath(belief.id)}/proof`, {}, signal)));
  });
}

fold.addEventListener("toggle", () => showProof(shown));
