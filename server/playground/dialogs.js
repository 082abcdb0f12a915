// Asks one thing at a time in a modal dialog.

import { $ } from "./dom.js";

const dialog = $("#dialog");
const field = $(".field", dialog);
const input = $("input", dialog);
let turn = Promise.resolve();

$("#dialog-cancel").addEventListener("click", () => dialog.close());

function show({ title, text, accept, label, type = "text", pattern = ".*" }) {
  $("#dialog-title").textContent = title;
  $("#dialog-text").textContent = text;
  $("#dialog-accept").textContent = accept;
  $("#dialog-accept").classList.toggle("danger", !label);
  $("span", field).textContent = label ?? "";
  field.hidden = !label;
  Object.assign(input, { type, pattern, disabled: !label });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    const finish = () => {
      resolve(dialog.returnValue ? input.value.trim() : null);
      input.value = "";
    };
    dialog.addEventListener("close", finish, { once: true });
  });
}

/** The text typed under `label`, or null if the dialog is dismissed. */
export const askText = (question) => (turn = turn.then(() => show(question)));

export const confirmed = async (question) => (await askText(question)) !== null;
