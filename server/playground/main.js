// Connects, then shows the view that the address names.

import { get } from "./api.js";
import { showBeliefs } from "./beliefs.js";
import { startCompare } from "./compare.js";
import { $, task } from "./dom.js";
import { loadNamespaces } from "./namespaces.js";
import "./reader.js";

function route() {
  const [name, id] = location.hash.slice(1).split("/");
  const shown = name === "beliefs" ? name : "compare";
  for (const view of ["compare", "beliefs"]) {
    $(`#${view}-view`).hidden = view !== shown;
    $(`#to-${view}`).setAttribute("aria-current", view === shown && "page");
  }
  if (shown === "beliefs") showBeliefs(id);
  // Answers need no belief store, and the other view reports its failures.
  else loadNamespaces().catch(() => {});
}

async function start() {
  const [{ id: model }] = (await get("models")).data;
  const [editors, detectors] = await Promise.all([get("editors"), get("detectors")]);
  $("#model").textContent = model;
  $("#connecting").hidden = true;
  startCompare(model, editors.data, detectors.data);
  addEventListener("hashchange", route);
  route();
}

async function connect() {
  $("#reconnect").hidden = true;
  await task($("#connecting .status"), "Connecting…", start, "");
  $("#reconnect").hidden = false;
}

$("#reconnect").addEventListener("click", connect);
connect();
