// Every change to the open belief, oldest first.

import { beliefPath } from "./api.js";
import { $, h, percent } from "./dom.js";
import { Pager } from "./pager.js";
import { beliefLink, move } from "./rows.js";

const CAUSES = {
  created: "Created",
  evidence_added: "Evidence added",
  evidence_retracted: "Evidence retracted",
  asserted_true: "Asserted true",
  asserted_false: "Asserted false",
  assertion_lifted: "Assertion lifted",
  metadata_changed: "Metadata changed",
  belief_added: "A belief was added",
  belief_changed: "A belief moved",
  belief_deleted: "A belief was deleted",
};

const fold = $("#history");
const pager = new Pager($("ol", fold), $(".more", fold), $(".status", fold), event);
let shown;

/** History holds only ids, so what has been erased has no text. */
function named(id) {
  const { evidence, assumptions, revised_by: revisions, contradicts } = shown;
  const other = [...assumptions, ...revisions, ...contradicts].find((one) => one.id === id);
  return other ? beliefLink(id, other.statement) : evidence.find((one) => one.id === id)?.text;
}

function event({ at, cause, subject, confidence }, index, all) {
  const when = h("small", {}, h("time", { datetime: at }, new Date(at).toLocaleString()));
  return h(
    "li",
    {},
    h("span", { class: "words" }, h("b", {}, CAUSES[cause] ?? cause), " ", named(subject), when),
    h("span", {}, index > 0 && move(all[index - 1].confidence, confidence)),
    h("strong", {}, percent(confidence)),
  );
}

/** Reads the history only while its section is open. */
export async function showHistory(belief) {
  shown = belief;
  if (fold.open) await pager.show(`${beliefPath(belief.id)}/history`);
}

fold.addEventListener("toggle", () => showHistory(shown));
