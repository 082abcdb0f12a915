// A belief as a row, with its confidence and how far the last write moved it.

import { h, percent } from "./dom.js";

const seen = new Map();
let before = new Map();

/** Call after a write: rows drawn from now on show their move since they were last drawn. */
export function markMoves() {
  before = new Map(seen);
}

export const forgetMoves = () => before.clear();

/** The difference of the rounded figures, so that it adds up as printed. */
export function move(from, to) {
  const points = (Math.round(to * 1000) - Math.round(from * 1000)) / 10;
  if (!points) return null;
  const [way, arrow] = points > 0 ? ["up", "▲"] : ["down", "▼"];
  const size = Math.abs(points).toFixed(1);
  const label = `${way} ${size} points`;
  const attributes = { class: `move ${way}`, role: "img", "aria-label": label, title: label };
  return h("span", attributes, `${arrow} ${size}`);
}

export function gauge({ id, confidence }) {
  const from = before.get(id) ?? confidence;
  seen.set(id, confidence);
  const bar = h("span", { class: "bar" });
  bar.style.setProperty("--from", percent(from));
  bar.style.setProperty("--to", percent(confidence));
  const figure = h("strong", {}, percent(confidence));
  return h("span", { class: "gauge" }, move(from, confidence), figure, bar);
}

export const beliefLink = (id, ...content) => h("a", { href: `#beliefs/${id}` }, ...content);

export function beliefRow(belief, note) {
  const remark = note ?? (typeof belief.asserted === "boolean" && `asserted ${belief.asserted}`);
  const words = h("span", { class: "words" }, belief.statement, remark && h("small", {}, remark));
  return h("li", {}, beliefLink(belief.id, words, gauge(belief)));
}

export const beliefList = (beliefs, empty) =>
  h("ul", { class: "rows", "data-empty": empty }, beliefs.map((one) => beliefRow(one)));
