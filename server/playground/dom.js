// Builds elements, and shows what is busy or has failed. A string is only ever text.

export const $ = (selector, root = document) => root.querySelector(selector);

const present = (children) => children.flat().filter((one) => one || one === 0);

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...present(children));

export const percent = (fraction, digits = 1) => `${(fraction * 100).toFixed(digits)}%`;

/** An input in percent, as a fraction with no rounding noise. Blank is undefined. */
export const fractionIn = (input) =>
  input.value === "" ? undefined : Number((input.valueAsNumber / 100).toPrecision(12));

export const spinner = (label) => h("p", { class: "busy" }, label);

export const failure = (error) => h("p", { class: "error", role: "alert" }, error.message);

/** Unlike `disabled`, this leaves the keyboard's focus where it is. */
export const setInactive = (button, inactive) => button.setAttribute("aria-disabled", inactive);

export const isInactive = (button) => button.getAttribute("aria-disabled") === "true";

const SLOW_MS = 2500;
const SLOW = "The first time, the server has to load its models.";
const lastTasks = new WeakMap();

/**
 * Runs `work`, with its progress and any error in `status`. It gets a signal that aborts when a
 * later task takes the same status, so that a slow reply cannot replace a newer one. `slow`
 * joins the label after a while.
 */
export async function task(status, label, work, slow = SLOW) {
  lastTasks.get(status)?.abort();
  const controller = new AbortController();
  const show = (node) => controller.signal.aborted || fill(status, node);
  lastTasks.set(status, controller);
  show(label && spinner(label));
  const timer = label && setTimeout(() => show(spinner(`${label} ${slow}`)), SLOW_MS);
  try {
    await work(controller.signal);
    show(null);
  } catch (error) {
    show(failure(error));
  } finally {
    clearTimeout(timer);
  }
}

/** A task that changes something, so the buttons in `scope` wait until it is over. */
export async function write(scope, label, work) {
  const buttons = [...scope.querySelectorAll("button")];
  if (buttons.some(isInactive)) return;
  for (const button of buttons) setInactive(button, true);
  await task($(".status", scope), label, work);
  for (const button of buttons) setInactive(button, false);
  $(".status .error", scope)?.scrollIntoView({ block: "nearest" });
}

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle(event);
  });
}
