// Spells a chat request as Python and as curl. Both read the key from the environment.

const KEY = "TRUTHSERVE_API_KEY";

// Raw, these would be invisible in an editor or acted on by a terminal.
const UNPRINTABLE = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** JSON on one line. With no booleans or nulls in it, that is also a Python literal. */
function literal(value) {
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  if (typeof value === "object") return `{${members(value).join(", ")}}`;
  return JSON.stringify(value).replace(UNPRINTABLE, escaped);
}

const members = (object) =>
  Object.entries(object)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${literal(name)}: ${literal(value)}`);

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function python(base, { truth, ...fields }, needsKey) {
  const key = needsKey ? `os.environ["${KEY}"]` : '"none"';
  return [
    ...(needsKey ? ["import os"] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${literal(base)}, api_key=${key})`,
    "choice = client.chat.completions.create(",
    ...Object.entries(fields).map(([name, value]) => `    ${name}=${literal(value)},`),
    `    extra_body=${literal({ truth })},`,
    ").choices[0]",
    "print(choice.message.content or choice.message.refusal)",
    ...(truth.risk ? ['print("risk:", choice.truth["risk"])'] : []),
  ].join("\n");
}

export function curl(base, request, needsKey) {
  return [
    `curl ${shellWord(`${base}/chat/completions`)}`,
    ...(needsKey ? [`-H "authorization: Bearer $${KEY}"`] : []),
    "-H 'content-type: application/json'",
    `-d ${shellWord(`{\n    ${members(request).join(",\n    ")}\n  }`)}`,
  ].join(" \\\n  ");
}
