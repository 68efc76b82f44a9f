// Keeps the page in step with the case in its address. Every number comes from the server.

import * as board from "./board.js";
import { ContinuousCard, DiscreteCard, HiddenCard } from "./cards.js";
import { clearFindings, currentCase, findings, option, setFinding, setOption } from "./case.js";
import { byId } from "./dom.js";
import * as panel from "./panel.js";
import { startSearch } from "./search.js";

async function ask(question, about = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(about) };
  const response = await fetch(`api/${question}`, request).catch(() => null);
  if (!response) return { error: "The server does not answer. Start cgpdg explore again, then reload this page." };
  return response.json().catch(() => ({ error: "The server failed on this case. Its terminal says why." }));
}

const model = await ask("model");
const variables = new Map(model.variables.map((variable) => [variable.name, variable]));
let cards = new Map();
let verb = "see";
let centre; // of the cards that are laid out
let sought; // what to reveal once its card is there
let isUpdating = false;

function newCard(name) {
  const variable = variables.get(name);
  const actions = { choose: (values) => setFinding(name, verb, values), verb: () => verb };
  if (!variable) return new HiddenCard(name);
  return variable.states ? new DiscreteCard(variable, actions) : new ContinuousCard(variable, actions);
}

function find(name, state) {
  if (cards.has(name)) return board.reveal(cards.get(name), state);
  if (variables.has(name)) goTo(name, state);
}

function goTo(name, state) {
  sought = [name, state];
  setOption("around", name);
}

function setVerb(newVerb) {
  verb = document.body.dataset.verb = model.canIntervene ? newVerb : "see";
  for (const id of ["see", "do"]) byId(id).ariaPressed = id === verb;
  byId("assumption").hidden = !model.isLearned || (verb === "see" && !findings().some((f) => f.verb === "do"));
}

async function layOut(around) {
  const [layout, prior] = await Promise.all([ask("layout", { around }), ask("beliefs", { around })]);
  if (layout.error) return;
  centre = around;
  cards = new Map(layout.cards.map(({ name }) => [name, newCard(name)]));
  for (const belief of prior.cards ?? []) cards.get(belief.name).show(belief);
  for (const { name, beyond } of layout.cards) {
    if (beyond && name !== around && variables.has(name)) cards.get(name).leadsOn(beyond, () => goTo(name));
  }
  board.place(layout, cards);
  byId("views").hidden = !layout.arcs.length;
  byId("part").hidden = model.isWhole;
  const shown = [...cards.keys()].filter((name) => variables.has(name)).length;
  byId("part").textContent = `${shown} of ${variables.size} variables are in view. Find another to go there.`;
}

async function update() {
  const about = currentCase();
  // An address that was made for another model may name a centre that this one lacks.
  if (model.isWhole || !variables.has(about.around)) about.around = null;
  const known = findings().map((finding) => panel.withText(finding, variables.get(finding.name)?.states === null));
  if (about.around !== centre) await layOut(about.around);
  const { error, conflict = [], evidence, cards: beliefs = [] } = await ask("beliefs", about);
  const clashing = known.filter((finding) => conflict.some(([v, name]) => v === finding.verb && name === finding.name));
  const byName = new Map(known.map((finding) => [finding.name, finding]));

  for (const [name, card] of cards) card.mark(byName.get(name), clashing.includes(byName.get(name)));
  for (const belief of beliefs) cards.get(belief.name)?.show(belief);
  panel.showFindings(known, clashing, find);
  panel.showEvidence(Object.keys(about.see).length ? evidence : null);
  panel.showChanges(beliefs.filter(({ name }) => !byName.has(name)), find);
  panel.showProblem(error, clashing);
  board.cutArcsInto(Object.keys(about.do));
  if (cards.size) board.arrange(option("view") === "grid");
  byId("grid").ariaPressed = option("view") === "grid";
  byId("graph").ariaPressed = option("view") !== "grid";
  byId("causal").checked = about.causal;
  setVerb(verb);
  if (cards.has(sought?.[0])) board.reveal(cards.get(sought[0]), sought[1]);
  sought = undefined;
}

/** One question at a time, so that a late answer never overwrites a newer one. */
async function follow() {
  if (isUpdating) return;
  document.body.ariaBusy = isUpdating = true;
  try {
    for (let shown; shown !== location.hash; ) {
      shown = location.hash;
      await update();
    }
  } finally {
    document.body.ariaBusy = isUpdating = false;
  }
}

const KEYS = new Map([
  ["/", () => byId("search").focus()],
  ["+", () => board.zoom(1.25)],
  ["=", () => board.zoom(1.25)],
  ["-", () => board.zoom(0.8)],
  ["0", () => board.zoom(0)],
  ["i", () => setVerb(verb === "see" ? "do" : "see")],
  ["g", () => setOption("view", option("view") ? null : "grid")],
]);

document.onkeydown = (event) => {
  const action = KEYS.get(event.key.toLowerCase());
  const isTyping = event.target.matches("input:not([type=checkbox])");
  if (isTyping && event.key === "Escape") byId("viewport").focus();
  if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
for (const id of ["see", "do"]) byId(id).onclick = () => setVerb(id);
byId("graph").onclick = () => setOption("view", null);
byId("grid").onclick = () => setOption("view", "grid");
byId("causal").onchange = (event) => setOption("causal", event.target.checked && "yes");
byId("clear").onclick = clearFindings;
if (!model.isWhole) byId("moved-title").textContent = "Moved most in view";
byId("verbs").hidden = !model.canIntervene;
byId("title").textContent = model.title;
byId("summary").textContent = model.summary;
document.title = `${model.title} · cgpdg`;
startSearch(model.variables, find);
window.onhashchange = follow;
follow();
