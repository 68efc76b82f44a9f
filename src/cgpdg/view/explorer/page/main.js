// Draws the page from the case and from the server's answers about that case.

import * as board from "./board.js";
import { CARDS } from "./cards.js";
import { byVerb, change, current, onChange } from "./case.js";
import { byId, element, write } from "./dom.js";
import { splitNames } from "./names.js";
import * as panel from "./panel.js";
import { Question } from "./questions.js";
import { startSearch } from "./search.js";

const questions = Object.fromEntries(
  ["model", "layout", "beliefs", "changes", "gains", "parameters"].map((path) => [path, new Question(path, draw)]),
);
let model;
let variables; // by name, hidden or not
let cards = new Map();
const drawn = {}; // the layout and the beliefs that the cards now show
let sought; // what to reveal once its card is there
let isPressed = false;

function draw() {
  if (isPressed) return;
  const description = model ?? questions.model.answer({});
  if (!model && description && !description.error) start(description);
  const problem = model ? drawCase(current()) : description;
  const all = Object.values(questions);
  const isSlow = [questions.model, questions.layout, questions.beliefs].some((question) => question.isSlow);
  panel.showProblem(isSlow ? { isSlow } : problem, () => {
    all.forEach((question) => question.forget());
    draw();
  });
  document.body.ariaBusy = all.some((question) => question.isPending);
}

/** Gives what is wrong with the case, if anything is. */
function drawCase(now) {
  const findings = now.findings.map(worded);
  const pinned = now.pinned.map(worded);
  // An address that was made for another model may name a centre or a target that this one lacks.
  const target = variables.has(now.target) ? now.target : null;
  const view = model.isWhole || !variables.has(now.around) ? {} : { around: now.around, page: parseInt(now.page) || 0 };
  const evidence = { ...byVerb(findings), causal: now.causal === "yes" };
  const compared = { ...evidence, pinned: byVerb(pinned) };

  const layout = questions.layout.answer(view);
  const beliefs = now.strays.length ? stray(now.strays[0]) : questions.beliefs.answer({ ...compared, ...view });
  const clashing = findings.filter(({ verb, name }) => beliefs?.conflict?.some(([v, n]) => v === verb && n === name));

  if (layout?.cards && layout !== drawn.layout) layOut(layout, view);
  if (drawn.layout) board.arrange(now.view === "grid");
  for (const [name, card] of cards) {
    const finding = findings.find((each) => each.name === name);
    card.mark(finding, { clashes: clashing.includes(finding), isTarget: name === target });
  }
  board.cutArcsInto(Object.keys(evidence.do));
  drawControls(now, target);
  panel.showFindings(findings, clashing, find);
  panel.showPinned(pinned, findings.length > 0 && !beliefs?.error && !clashing.length);
  byId("board").ariaBusy = !beliefs;
  if (beliefs && beliefs !== drawn.beliefs) drawBeliefs(beliefs);
  // Rankings may take longer than the cards, so each is a question of its own.
  const ifReady = (ranking) => beliefs && ranking;
  const isFaulty = beliefs && !beliefs.cards;
  panel.showChanges(isFaulty ? {} : ifReady(questions.changes.answer(compared)), find);
  const hasAim = model.isDiagram || target; // a diagram's is its expected utility
  const aimed = { ...evidence, target: target ?? "" };
  panel.showGains(isFaulty || !hasAim ? {} : ifReady(questions.gains.answer(aimed)), find);
  panel.showParameters(isFaulty || !hasAim ? {} : ifReady(questions.parameters.answer(aimed)), find);
  if (sought && layout) {
    if (cards.has(sought.name)) board.reveal(cards.get(sought.name), sought.state);
    sought = undefined;
  }
  return layout?.error ? layout : { error: beliefs?.error, isFault: beliefs?.isFault, clashing };
}

const worded = (finding) => panel.withText(finding, variables.get(finding.name)?.kind === "continuous");
const stray = (key) => ({ error: `The address has '${key}', which means nothing. Write see.NAME=VALUE or do.NAME=VALUE.` });

function drawControls({ verb, view, causal, findings, pinned }, target) {
  document.body.dataset.verb = verb;
  for (const id of ["see", "do"]) byId(id).ariaPressed = id === verb;
  byId("verbs").hidden = !model.canIntervene && verb === "see";
  byId("grid").ariaPressed = view === "grid";
  byId("graph").ariaPressed = view !== "grid";
  byId("causal").checked = causal === "yes";
  byId("assumption").hidden = !model.isLearned || ![{ verb }, ...findings, ...pinned].some((each) => each.verb === "do");
  if (byId("target").value !== (target ?? "")) byId("target").value = target ?? "";
}

function drawBeliefs(beliefs) {
  drawn.beliefs = beliefs;
  document.body.classList.toggle("stale", !beliefs.cards);
  for (const belief of beliefs.cards ?? []) cards.get(belief.name)?.show(belief);
  panel.showEvidence(beliefs.evidence);
  panel.showAccuracy(beliefs.accuracy);
  panel.showUtility(beliefs.utility);
}

function layOut(layout, { around, page }) {
  drawn.layout = layout;
  drawn.beliefs = undefined;
  cards = new Map(layout.cards.map(({ name }) => [name, new CARDS[variables.get(name).kind](variables.get(name))]));
  for (const belief of layout.priors) cards.get(belief.name).show(belief);
  for (const { name, beyond } of layout.cards) {
    if (beyond) cards.get(name).leadsOn(beyond, () => goTo({ name }, name === around ? page + 1 : 0));
  }
  board.place(layout, cards);
  byId("views").hidden = !layout.arcs.length;
  byId("part").hidden = model.isWhole;
  write(byId("part"), `${cards.size} of ${variables.size} variables are in view. Find another to go there.`);
}

/** Show a variable with all its neighbours. */
function find(name, state) {
  const placed = drawn.layout?.cards.find((card) => card.name === name);
  if (placed && !placed.beyond) board.reveal(cards.get(name), state);
  else if (variables.has(name)) goTo({ name, state }, 0);
}

function goTo(match, page) {
  sought = match;
  change({ around: match.name, page });
}

function start(description) {
  model = description;
  const parts = splitNames(model.variables.map(({ name }) => name));
  variables = new Map(model.variables.map((variable) => [variable.name, { ...variable, parts: parts.get(variable.name) }]));
  const visible = model.variables.filter(({ kind }) => kind !== "hidden");
  byId("target").append(...visible.map(({ name }) => element("option", { value: name }, name)));
  byId("aim").hidden = Boolean(model.isDiagram);
  write(byId("title"), model.title);
  write(byId("summary"), model.summary);
  document.title = `${model.title} · cgpdg`;
  startSearch(visible, find);
}

const ZOOM_KEYS = { "+": board.zoomIn, "=": board.zoomIn, "-": board.zoomOut, 0: board.fit };
const KEYS = new Map([
  ...Object.entries(ZOOM_KEYS),
  ["/", () => byId("search").focus()],
  ["i", () => change({ verb: current().verb === "see" && model?.canIntervene ? "do" : "see" })],
  ["g", () => change({ view: current().view ? null : "grid" })],
]);

document.onkeydown = (event) => {
  const action = KEYS.get(event.key.toLowerCase());
  const isTyping = event.target.matches("input:not([type=checkbox]), select");
  if (isTyping && event.key === "Escape") byId("viewport").focus();
  if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
for (const verb of ["see", "do"]) byId(verb).onclick = () => change({ verb });
byId("graph").onclick = () => change({ view: null });
byId("grid").onclick = () => change({ view: "grid" });
byId("causal").onclick = (event) => change({ causal: event.target.checked && "yes" });
byId("target").onchange = (event) => change({ target: event.target.value });
byId("clear").onclick = () => change({ findings: [] });
byId("pin").onclick = () => change({ pinned: current().findings });
byId("swap").onclick = () => change({ pinned: current().findings, findings: current().pinned });
byId("unpin").onclick = () => change({ pinned: [] });

// Nothing is drawn between a press and its click, which would miss a button that had moved or been replaced.
window.addEventListener("mousedown", (event) => (isPressed = !event.button && !event.target.matches("select")));
for (const type of ["click", "mousemove", "keyup"]) {
  window.addEventListener(type, (event) => {
    if (!isPressed || event.buttons) return;
    isPressed = false;
    draw();
  });
}
onChange(draw);
draw();
