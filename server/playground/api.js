// Calls the server that served this page.

import { authorization, replaceKey } from "./key.js";

export const BASE = new URL("v1", document.baseURI).href;

const MAX_LIMIT = 1000;

function lost(error) {
  if (error.name === "AbortError") throw error;
  throw new Error("The server cannot be reached. Check that it is running, and try again.");
}

async function send(method, path, { query = {}, body, signal } = {}) {
  const url = new URL(`${BASE}/${path}`);
  for (const [name, value] of Object.entries(query)) {
    if (value) url.searchParams.set(name, value);
  }
  for (;;) {
    const offered = authorization();
    const headers = {
      ...(offered && { authorization: offered }),
      ...(body && { "content-type": "application/json" }),
    };
    const options = { method, headers, body: JSON.stringify(body), signal, cache: "no-store" };
    const response = await fetch(url, options).catch(lost);
    if (response.ok) return response;
    const reply = await response.json().catch(() => null);
    if (response.status !== 401) {
      throw new Error(reply?.error?.message ?? `The server answered ${response.status}.`);
    }
    await replaceKey(offered);
  }
}

export async function call(method, path, options) {
  const reply = await (await send(method, path, options)).json().catch(lost);
  options?.signal?.throwIfAborted();
  return reply;
}

export const get = (path, query, signal) => call("GET", path, { query, signal });

export const post = (path, body) => call("POST", path, { body });

export const beliefPath = (id) => `beliefs/${encodeURIComponent(id)}`;

/** The first `count` items of a list, over as many pages as that takes. */
export async function first(count, path, query, signal) {
  const data = [];
  for (;;) {
    const paging = { limit: Math.min(count - data.length, MAX_LIMIT), after: data.at(-1)?.id };
    const page = await get(path, { ...query, ...paging }, signal);
    data.push(...page.data);
    if (!page.has_more || data.length >= count) return { data, has_more: page.has_more };
  }
}

/** Yields the events of a stream. */
export async function* stream(path, body, signal) {
  const response = await send("POST", path, { body: { ...body, stream: true }, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(lost);
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((one) => one.startsWith("data: {"))) {
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}
