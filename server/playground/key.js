// Holds the API key for as long as the tab lives, and asks for it when the server does.

import { askText } from "./dialogs.js";
import { $ } from "./dom.js";

const NAME = "truthserve-key";
const forget = $("#forget-key");
let key = stored((storage) => storage.getItem(NAME));
let asking = null;

function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // Storage is blocked, so a reload asks again.
  }
}

function keep(value) {
  key = value;
  forget.hidden = !key;
  stored((storage) => (key ? storage.setItem(NAME, key) : storage.removeItem(NAME)));
}

keep(key);
forget.addEventListener("click", () => {
  keep(null);
  location.reload();
});

export const hasKey = () => Boolean(key);

export function authorization() {
  // The server compares UTF-8 bytes, and a header takes one byte for each character.
  return key ? `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` : null;
}

/** Resolves once there is another key to try than `refused`. Calls share one dialog. */
export async function replaceKey(refused) {
  if (key && authorization() !== refused) return;
  asking ??= askText({
    title: refused ? "That key was refused" : "This server needs its API key",
    text: "Enter the key that the server was started with. It is kept only in this tab.",
    label: "API key",
    type: "password",
    accept: "Connect",
  }).then((given) => {
    asking = null;
    keep(given);
  });
  await asking;
  if (!key) throw new Error("This server needs its API key.");
}
