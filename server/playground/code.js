// Shows the request as code, and copies it.

import { BASE } from "./api.js";
import { $ } from "./dom.js";
import { hasKey } from "./key.js";
import * as snippets from "./snippets.js";

const choices = document.querySelectorAll("#code .segments button");
let language = "python";
let request;

export function showCode(shown) {
  request = shown;
  $("#snippet").textContent = snippets[language](BASE, request, hasKey());
  $("#copied").textContent = "";
}

for (const choice of choices) {
  choice.addEventListener("click", () => {
    language = choice.value;
    for (const one of choices) one.setAttribute("aria-pressed", one === choice);
    showCode(request);
  });
}

$("#copy").addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText($("#snippet").textContent);
    $("#copied").textContent = "Copied";
  } catch {
    // Over plain HTTP, only localhost has the clipboard API.
    getSelection().selectAllChildren($("#snippet"));
    $("#copied").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C to copy";
  }
});
