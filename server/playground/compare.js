// The question and its settings, sent once as stock and once steered.

import { Answer } from "./answer.js";
import { showCode } from "./code.js";
import { $, fill, fractionIn, onSubmit, setInactive } from "./dom.js";
import { onNamespaces } from "./namespaces.js";

const form = $("#ask");
const { question, strength, auto, editor, ground, stop } = form.elements;
const examples = [...document.querySelectorAll("#examples button")];
const [stock, steered] = [new Answer($("#stock")), new Answer($("#steered"))];
let served;
let running;

export function startCompare(model, editors, detectors) {
  const byToken = detectors.some((one) => one.method !== "tsv");
  served = { model, editors, risk: byToken ? "tokens" : detectors.length ? "answer" : undefined };
  const options = editors.map(({ id, default: chosen }) => new Option(id, id, chosen, chosen));
  fill(editor, editors.length ? options : new Option("None", ""));
  editor.disabled = !editors.length;
  if (!editors.length) strength.value = 0;
  $("#no-editor").hidden = editors.length > 0;
  $("#no-detector").hidden = detectors.length > 0;
  $("#max-risk").disabled = !detectors.length;
  $("#legend").hidden = !byToken;
  update();
}

function request(truth) {
  return {
    model: served.model,
    messages: [{ role: "user", content: question.value || examples[0].textContent }],
    temperature: 0, // so that the answers differ only by the settings
    max_tokens: $("#max-tokens").valueAsNumber || 1,
    truth: { ...truth, risk: served.risk },
  };
}

const steering = () => ({
  strength: auto.checked ? "auto" : strength.valueAsNumber,
  editor: editor.value || undefined,
  beliefs: ground.value || undefined,
  max_risk: fractionIn($("#max-risk")),
});

function meaning(value) {
  if (value === "auto") return "The editor sets each token's strength.";
  if (value < 0) return "Below 0 steers toward falsehood.";
  if (value > 1) return "Above 1 is not checked for damage.";
  return "0 is stock, and 1 is what training validated.";
}

function update() {
  auto.disabled = !served.editors.find((one) => one.id === editor.value)?.auto;
  auto.checked &&= !auto.disabled;
  $("#auto-choice").title = auto.disabled ? "This editor cannot set its own strength." : "";
  strength.disabled = auto.checked || editor.disabled;
  const truth = steering();
  $("#strength-shown").textContent = truth.strength;
  $("#strength-hint").textContent = meaning(truth.strength);
  showCode(request(truth));
}

async function ask() {
  running?.abort();
  const mine = (running = new AbortController());
  setInactive(stop, false);
  // An explicit 0, since the server may steer by default.
  const answers = [
    stock.generate(request({ strength: 0 }), mine.signal),
    steered.generate(request(steering()), mine.signal),
  ];
  $(".pair").scrollIntoView({ block: "nearest" }); // on a phone, they start off the screen
  await Promise.all(answers);
  if (running === mine) setInactive(stop, true);
}

onSubmit(form, ask);
form.addEventListener("input", update);
stop.addEventListener("click", () => running?.abort());
question.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
for (const example of examples) {
  example.addEventListener("click", () => {
    question.value = example.textContent;
    update();
    form.requestSubmit();
  });
}

function offerGrounds(names) {
  const chosen = ground.value;
  const options = names.map((name) => new Option(name, name, false, name === chosen));
  fill(ground, new Option("No beliefs", ""), options);
  if (served) update();
}

offerGrounds([]);
onNamespaces(offerGrounds);
