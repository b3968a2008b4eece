// Labels only ever become text nodes and query parameters.
const $ = (id) => document.getElementById(id);
const TOP = 20;

function element(tag, attributes = {}, ...children) {
  const node = Object.assign(document.createElement(tag), attributes);
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}
const quiet = (text, tag = "span") => element(tag, { className: "quiet" }, text);

const given = location.hash.match(/^#token=(.+)/);
if (given) {
  sessionStorage.token = given[1];
  history.replaceState(null, "", location.pathname + location.search);  // so that a shared address lacks it
}

async function request(route, parameters = {}) {
  const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  const reply = await fetch(`api/${route}?${new URLSearchParams(parameters)}`, { headers }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (reply.status === 401) throw new Error("This server needs a token. Add #token=TOKEN to the address and reload.");
  if (!reply.ok) throw new Error((await reply.json().catch(() => ({}))).detail ?? `Error ${reply.status}`);
  return reply;
}
const ask = async (route, parameters) => (await request(route, parameters)).json();

// Shows a waiting text in a place, then the content or the error. A later call for the same place wins.
async function fill(place, waiting, content) {
  const turn = (place.turn = {});
  if (waiting) place.replaceChildren(element("p", { className: "waiting", role: "status" }, waiting));
  const nodes = await content().catch((error) => element("p", { className: "error", role: "alert" }, error.message));
  if (place.turn === turn) place.replaceChildren(...[nodes].flat().filter(Boolean));
}

function link(entity, name, className = "") {
  return element("a", { href: `?${new URLSearchParams({ entity })}`, className, dir: "auto", title: entity }, name || entity);
}

// The edges of a reason as chains. Each starts at an end of the triple, if its first edge has one.
function drawn(reason, triple) {
  const rows = [];
  let at;
  reason.edges.forEach(([head, relation, tail], i) => {
    const [headName, , tailName] = reason.edge_names?.[i] ?? [];
    const names = new Map([[head, headName], [tail, tailName]]);
    if (!names.has(at) || (reason.kind !== "path" && i % 2 === 1) || reason.kind === "vectors") {
      const next = reason.edges[i + 1] ?? [];
      at = reason.kind === "path" ? triple.head : i % 2 === 1 && [next[0], next[2]].includes(head) ? tail : head;
      rows.push(element("div", { className: "path" }, link(at, names.get(at), "node")));
    }
    const arrow = element("span", { className: at === head ? "arrow" : "arrow back" }, relation);
    at = at === head ? tail : head;
    rows.at(-1).append(element("span", { className: "step" }, arrow, link(at, names.get(at), "node")));
  });
  return rows;
}

function answer(row, side) {
  const reasons = element("div", { className: "reasons" });
  const name = row[`${side}_name`];
  const hasProbability = row.probability != null;
  const summary = element("summary", {},
    element("span", { className: "name", dir: "auto" }, name || row[side], name ? [" ", quiet(row[side])] : null),
    hasProbability && element("meter", { value: row.probability, ariaHidden: "true" }),
    element("span", { className: "value" }, !hasProbability ? row.score.toFixed(2)
      : row.probability < 0.005 ? "<1%" : `${Math.round(100 * row.probability)}%`));
  const triple = { head: row.head, relation: row.relation, tail: row.tail };
  const ontoggle = (event) => event.target.open && fill(reasons, "Looking for reasons…", async () => [
    element("p", {}, "Go to ", link(row[side], name)),
    ...(await ask("explain", triple)).reasons.flatMap((reason) => [
      element("p", { className: reason.supports ? "" : "against" }, reason.text.replace(/ Here: .*/s, "")),
      ...drawn(reason, triple),
    ]),
  ]);
  return element("li", {}, element("details", { ontoggle }, summary, reasons));
}

async function answers(entity, { relation, side }) {
  const { assumption } = await run;
  const query = { [side === "tail" ? "head" : "tail"]: entity, relation, top: TOP, probability: Boolean(assumption) };
  const rows = await ask("predict", query);
  if (!rows.length) return quiet("No answer is left: the graph already has every one that fits.", "p");
  const status = element("span");
  const download = () => fill(status, null, async () => {
    const href = URL.createObjectURL(await (await request("predict", { ...query, why: true, format: "csv" })).blob());
    element("a", { href, download: "answers.csv" }).click();
  });
  return [
    element("ol", { className: "answers" }, rows.map((row) => answer(row, side))),
    element("p", {}, element("button", { type: "button", onclick: download }, "Download as CSV"), status),
    quiet(assumption ? `Open an answer for its reasons. ${assumption}` : "A higher score is better. Open an answer for its reasons.", "p"),
  ];
}

function facts(about, own) {
  const groups = new Map();
  for (const fact of about.facts) {
    const side = fact.head === about.entity ? "tail" : "head";
    const title = worded(own, { relation: fact.relation, side }, "…");
    groups.set(title, [...(groups.get(title) ?? []), link(fact[side], fact[`${side}_name`])]);
  }
  if (!groups.size) return quiet("The graph has no fact about it.", "p");
  return [...groups].map(([title, links]) => [
    element("h3", {}, title),
    element("p", { className: "facts" }, links, links.length >= 100 && quiet("These are the first 100.")),
  ]);
}

const worded = (own, { relation, side }, blank) =>
  (side === "tail" ? [own, relation, blank] : [blank, relation, own]).join(" → ");

async function entityView(state) {
  const about = await ask("entity", { entity: state.get("entity") });
  const own = about.name || about.entity, questions = about.questions;
  const wanted = { relation: state.get("relation"), side: state.get("side") === "head" ? "head" : "tail" };
  let chosen = questions.findIndex((x) => x.relation === wanted.relation && x.side === wanted.side);
  if (chosen < 0 && wanted.relation) chosen = questions.push(wanted) - 1;
  const place = element("div", { ariaLive: "polite" });
  const choose = (question) => fill(place, "Ranking the answers…", () => answers(about.entity, question));
  const select = element("select", { id: "question" },
    element("option", { value: "", disabled: true, selected: chosen < 0 }, "Choose a relation"),
    questions.map((question, i) => element("option", { value: i, selected: i === chosen }, worded(own, question, "?"))));
  select.onchange = () => {
    history.replaceState(null, "", `?${new URLSearchParams({ entity: about.entity, ...questions[select.value] })}`);
    choose(questions[select.value]);
  };
  if (chosen >= 0) choose(questions[chosen]);
  document.title = `${own} · Explore a graph`;
  return [
    element("h1", { tabIndex: -1, dir: "auto" }, own),
    quiet([about.kind, about.name && about.entity].filter(Boolean).join(" · "), "p"),
    element("div", { className: "columns" },
      element("section", {}, element("h2", {}, "What may be missing"),
        element("label", { htmlFor: "question" }, "Question"), select, place),
      element("section", {}, element("h2", {}, "Known facts"), facts(about, own))),
  ];
}

async function startView() {
  const { entities, relations, hits_at_10 } = await run;
  document.title = "Explore a graph";
  return [
    element("h1", { tabIndex: -1 }, `${entities.toLocaleString("en")} entities, ${relations.toLocaleString("en")} relations`),
    element("p", {}, "Search for an entity above to see its facts, and those that the graph may lack."),
    hits_at_10 != null && quiet(`In a test on hidden facts, the right answer was among the first ten in ${Math.round(100 * hits_at_10)}% of the questions.`, "p"),
  ];
}

async function show(moves) {
  const state = new URLSearchParams(location.search);
  fill($("found"), null, async () => []);
  await fill($("view"), "Loading…", () => (state.has("entity") ? entityView(state) : startView()));
  if (moves) $("view").querySelector("h1")?.focus();
}

const search = () => fill($("found"), null, async () => {
  const text = $("text").value.trim();
  if (!text) return [];
  const rows = await ask("search", { text });
  if (!rows.length) return quiet(`No entity matches “${text}”.`, "p");
  return element("ul", {}, rows.map((row) => {
    const own = link(row.entity, row.name);
    own.append(" ", quiet([row.kind, row.name && row.entity].filter(Boolean).join(" · ")));
    return element("li", {}, own);
  }));
});

let timer;
$("text").oninput = () => { clearTimeout(timer); timer = setTimeout(search, 120); };
$("search").onsubmit = async (event) => {
  event.preventDefault();
  clearTimeout(timer);
  await search();
  $("found").querySelector("a")?.click();
};
document.querySelector("header").onkeydown = (event) => {
  const stops = [$("text"), ...$("found").querySelectorAll("a")], step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) event.preventDefault(), stops[stops.indexOf(document.activeElement) + step]?.focus();
};
document.onclick = (event) => {
  const target = event.target.closest("a[href^='?']");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", target.href);
  $("text").value = "";
  show(true);
};
window.onpopstate = () => show(true);

const run = ask("run");
run.catch(() => {});  // each view reports it
show(false);
if (!location.search) $("text").focus();
