// Which namespaces exist, and which one the beliefs view is in.

import { get } from "./api.js";
import { askText } from "./dialogs.js";
import { $, fill } from "./dom.js";

const select = $("#namespace");
const listeners = [];
const switchListeners = [];
let counts = new Map();
let chosen;

export const namespace = () => chosen;

export const isEmpty = (name) => !counts.get(name);

export const onNamespaces = (listener) => listeners.push(listener);

/** For when the user picks another namespace, or names a new one. */
export const onSwitch = (listener) => switchListeners.push(listener);

/** It need not exist yet: its first belief makes it. */
export function chooseNamespace(name) {
  chosen = name;
  const names = [...new Set([...counts.keys(), name])];
  fill(select, names.map((one) => new Option(`${one} (${counts.get(one) ?? 0})`, one)));
  select.value = name;
}

export async function loadNamespaces(signal) {
  const { data } = await get("namespaces", {}, signal);
  counts = new Map(data.map((one) => [one.name, one.beliefs]));
  chooseNamespace(chosen ?? (counts.has("default") ? "default" : (data[0]?.name ?? "default")));
  for (const listener of listeners) listener([...counts.keys()]);
}

function switchTo(name) {
  chooseNamespace(name);
  for (const listener of switchListeners) listener();
}

select.addEventListener("change", () => switchTo(select.value));

$("#new-namespace").addEventListener("click", async () => {
  const name = await askText({
    title: "New namespace",
    text: "Beliefs in different namespaces never affect each other.",
    label: "Name, with no slash",
    pattern: "[^\\/]{1,200}",
    accept: "Open",
  });
  if (name) switchTo(name);
});
