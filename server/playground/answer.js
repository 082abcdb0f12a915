// Streams one answer into its card, with each token shaded by its risk.

import { stream } from "./api.js";
import { $, failure, fill, h, percent, spinner } from "./dom.js";
import { beliefList, forgetMoves } from "./rows.js";

const NO_CLAIM = {
  tool_call: "a tool call",
  refusal: "a refusal",
  small_talk: "small talk",
  code: "code",
  reasoning: "reasoning",
  empty: "empty",
};
const STEPS = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

// The legend in index.html names these bounds.
const band = (risk) => (risk > 0.7 ? "high" : risk >= 0.4 ? "medium" : "low");

function token({ token: text, risk }) {
  if (risk === null) return h("span", { "data-risk": "not scored" }, text);
  return h("span", { class: band(risk), "data-risk": `${percent(risk, 0)} risk` }, text);
}

function setting({ strength, editor, beliefs }) {
  const edit = strength ? `${editor}, strength ${strength}` : "no edit";
  return beliefs ? `${edit}, grounded in ${beliefs}` : edit;
}

function remarks({ truth = {}, finish_reason: finish }) {
  return [
    truth.reason && `It has no risk, since it is ${NO_CLAIM[truth.reason] ?? truth.reason}.`,
    truth.action === "retried" && "The first answer was too risky, so this is a stronger retry.",
    finish === "length" && "Cut off at the token limit.",
  ].filter(Boolean);
}

export class Answer {
  constructor(card) {
    this.card = card;
    this.score = h("span", { class: "score" });
    this.text = h("p", { class: "text empty" }, "The answer will appear here.");
    this.readout = h("p", { class: "hint readout", "aria-live": "polite" });
    this.status = h("div", { class: "status", role: "status" });
    this.grounds = h("div", { class: "grounds stack" });
    $("header", card).append(this.score);
    card.append(this.text, this.grounds, h("footer", {}, this.status, this.readout));
    this.text.addEventListener("pointerover", ({ target }) => this.point(target));
    this.text.addEventListener("keydown", (event) => this.step(event));
  }

  async generate(request, signal) {
    this.signal = signal;
    for (const part of [this.score, this.text, this.readout, this.grounds]) fill(part);
    this.text.className = "text";
    this.text.removeAttribute("tabindex");
    $(".setting", this.card).textContent = setting(request.truth);
    const holds = request.truth.max_risk !== undefined;
    fill(this.status, spinner(holds ? "Answering. Text waits for its verdict…" : "Answering…"));
    let outcome;
    try {
      outcome = this.finish(await this.follow(request, signal));
    } catch (error) {
      outcome = signal.aborted ? h("p", { class: "hint" }, "Stopped.") : failure(error);
    }
    if (this.signal === signal) fill(this.status, outcome);
  }

  /** Shows the text as it comes, and returns the choice that ends it. */
  async follow(request, signal) {
    let last;
    for await (const { choices } of stream("chat/completions", request, signal)) {
      signal.throwIfAborted();
      for (const choice of choices) {
        if (request.truth.risk === "tokens") {
          this.text.append(...(choice.truth?.token_risks ?? []).map(token));
        } else this.text.append(choice.delta.content ?? "");
        if (choice.finish_reason) last = choice;
      }
      if (this.text.firstElementChild) this.text.tabIndex = 0;
    }
    if (!last) throw new Error("The answer broke off. Ask again.");
    return last;
  }

  finish(choice) {
    const { risk, refusal, beliefs } = choice.truth ?? {};
    if (typeof risk === "number") {
      fill(this.score, "Answer risk ", h("strong", { class: band(risk) }, percent(risk, 0)));
    }
    if (refusal || !this.text.textContent.trim()) {
      this.text.classList.add(refusal ? "notice" : "empty");
      fill(this.text, refusal ?? "The model said nothing.");
    }
    if (beliefs) {
      forgetMoves(); // or the answer would seem to have moved them
      const list = beliefList(beliefs, "No belief bears on this question.");
      fill(this.grounds, h("h3", {}, "Beliefs used"), list);
    }
    return h("p", { class: "hint" }, remarks(choice).join(" "));
  }

  point(span) {
    if (!span?.dataset.risk) return;
    $(".pointed", this.text)?.classList.remove("pointed");
    span.classList.add("pointed");
    fill(this.readout, `“${span.textContent.trim()}”: ${span.dataset.risk}`);
  }

  step(event) {
    if (!(event.key in STEPS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const spans = [...this.text.children];
    const to = spans.indexOf($(".pointed", this.text)) + STEPS[event.key];
    this.point(spans[Math.max(0, Math.min(to, spans.length - 1))]);
  }
}
