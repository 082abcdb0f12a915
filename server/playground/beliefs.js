// The beliefs view: its list, its search, and adding to it.

import { post } from "./api.js";
import { closeBelief, onWrite, openBelief, written } from "./belief.js";
import { $, fractionIn, onSubmit, task, write } from "./dom.js";
import { chooseNamespace, loadNamespaces, namespace, onSwitch } from "./namespaces.js";
import { Pager } from "./pager.js";
import { beliefRow } from "./rows.js";

// Each assumes the one before it.
const EXAMPLES = [
  { statement: "Saturday will be sunny.", prior: 0.6 },
  { statement: "The picnic will go ahead.", prior: 0.9 },
  { statement: "Sam will bake a lemon cake.", prior: 0.8 },
];

const search = $("#search").elements.q;
const pager = new Pager($("#list"), $("#more"), $("#listing .status"), row);
let openId;
let query = "";

function row(belief) {
  const item = beliefRow(belief);
  $("a", item).setAttribute("aria-current", belief.id === openId);
  return item;
}

async function list() {
  $("#no-beliefs").hidden = $("#no-match").hidden = true;
  const label = query ? "Searching…" : "Loading…";
  const found = await pager.show("beliefs", { namespace: namespace(), q: query }, label);
  if (found) $(query ? "#no-match" : "#no-beliefs").hidden = found.length > 0;
}

async function refresh() {
  let loaded = false;
  await task(pager.status, null, async (signal) => {
    await loadNamespaces(signal);
    loaded = true;
  });
  if (loaded) await list();
}

export async function showBeliefs(id) {
  const hadFocus = $("#detail").contains(document.activeElement);
  openId = id;
  $("#beliefs-view").classList.toggle("open", Boolean(id));
  if (id) {
    const belief = await openBelief(id);
    if (belief && belief.namespace !== namespace()) {
      chooseNamespace(belief.namespace);
      search.value = query = "";
    }
  } else {
    closeBelief();
    if (hadFocus) $("#listing-title").focus();
  }
  await refresh();
}

onWrite(refresh);

onSwitch(() => {
  for (const error of document.querySelectorAll("#browse .error")) error.remove();
  search.value = query = "";
  if (openId) location.hash = "beliefs";
  else list();
});

onSubmit($("#search"), () => {
  query = search.value.trim();
  list();
});
search.addEventListener("input", () => {
  if (query && !search.value) $("#search").requestSubmit();
});

onSubmit($("#add"), ({ target: form }) =>
  write(form, "Adding…", async () => {
    const { statement, prior } = form.elements;
    const body = { namespace: namespace(), statement: statement.value, prior: fractionIn(prior) };
    const { id } = await post("beliefs", body);
    form.reset();
    search.value = query = "";
    await written(id);
  }),
);

$("#seed").addEventListener("click", () =>
  write($("#listing"), "Adding examples…", async () => {
    const [into, ids] = [namespace(), []];
    for (const example of EXAMPLES) {
      const body = { ...example, namespace: into, assumptions: ids.slice(-1) };
      ids.push((await post("beliefs", body)).id);
    }
    await written(ids[0]);
  }),
);
