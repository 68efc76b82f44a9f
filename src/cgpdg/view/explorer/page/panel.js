// The side panel: the evidence and what is wrong with it, the pinned case, what moved, and what bears on a target.

import { choose } from "./case.js";
import { byId, element, fill, write } from "./dom.js";

/** Word each finding. A range of a continuous variable reads as one, and a state such as <5 stays a state. */
export function withText(finding, isContinuous) {
  const { verb, name } = finding;
  const value = finding.values.join(verb === "see" && !isContinuous ? " or " : " and ");
  if (verb === "see" && isContinuous && /^[<>≤≥]/.test(value)) {
    return { ...finding, text: `${name} ${value.replace(/^(.=?)\s*/, "$1 ")}` };
  }
  const relation = verb === "do" ? "set to" : isContinuous && value.includes("..") ? "in" : "=";
  return { ...finding, text: `${name} ${relation} ${value}` };
}

function takeBack(finding, properties, text) {
  const onclick = () => {
    choose(finding.name, []);
    byId("viewport").focus(); // the button is about to go, and the keyboard would lose its place
  };
  return element("button", { ...properties, onclick }, text);
}

export function showFindings(findings, clashing, find) {
  document.body.classList.toggle("informed", findings.length > 0);
  byId("hint").hidden = findings.length > 0;
  byId("clear").hidden = !findings.length;
  const item = (finding) =>
    element(
      "li",
      { className: `${finding.verb} ${clashing.includes(finding) ? "clash" : ""}` },
      element("button", { onclick: () => find(finding.name) }, finding.text),
      takeBack(finding, { className: "remove", ariaLabel: `Take back ${finding.text}` }, "×"),
    );
  fill(byId("findings"), [findings, clashing], () => findings.map(item));
}

export function showPinned(pinned, canPin) {
  const isPinned = pinned.length > 0;
  document.body.classList.toggle("comparing", isPinned);
  byId("pin").hidden = !canPin;
  byId("comparison").hidden = !isPinned;
  write(byId("baseline"), isPinned ? "the pinned case" : "before the evidence");
  write(byId("moved-title"), isPinned ? "Moved most from the pinned case" : "Moved most");
  fill(byId("pinned"), pinned, () => pinned.map(({ text }) => element("li", {}, text)));
}

export function showEvidence(evidence) {
  byId("evidence").hidden = !evidence;
  if (!evidence) return;
  write(byId("evidence-label"), evidence.label);
  write(byId("evidence-value"), evidence.value);
  write(byId("evidence-log"), `natural log ${evidence.log}`);
}

export function showAccuracy(note = "") {
  byId("accuracy").hidden = !note;
  write(byId("accuracy"), note);
}

export function showUtility(utility) {
  byId("utility").hidden = !utility;
  if (!utility) return;
  write(byId("utility-value"), utility.value);
  write(byId("utility-note"), utility.note);
}

/** Variables with figures beside them, or the reason why there are none. Until its answer comes, a list is busy. */
function showRanking(list, answer, find, figures) {
  list.ariaBusy = !answer;
  if (!answer) return;
  const item = (entry) => {
    const subject = element("span", { className: "subject" }, element("b", {}, entry.name), element("small", {}, entry.detail));
    const numbers = element("span", { className: "numbers" }, ...figures(entry));
    return element("li", {}, element("button", { onclick: () => find(entry.name) }, subject, numbers));
  };
  const note = answer.error ?? answer.note;
  fill(list, answer, () => [...(answer.ranking ?? []).map(item), ...(note ? [element("li", { className: "note" }, note)] : [])]);
}

export function showChanges(answer, find) {
  showRanking(byId("changes"), answer, find, ({ before, now }) => [`${before} → `, element("b", {}, now)]);
  byId("moved").hidden = !byId("changes").children.length;
}

export function showGains(answer, find) {
  showRanking(byId("gains"), answer, find, ({ bits, utility }) =>
    bits ? [element("b", {}, bits), " bits"] : [element("b", {}, `+${utility}`)],
  );
}

export function showParameters(answer, find) {
  showRanking(byId("parameters"), answer, find, ({ low, high }) => [`${low} to ${high}`]);
  byId("sensitive").hidden = !byId("parameters").children.length;
}

export function showProblem({ error, isFault, isSlow, clashing = [] } = {}, tryAgain) {
  byId("problem").hidden = !error && !isSlow && !clashing.length;
  fill(byId("problem"), [error, isSlow, clashing], () => {
    if (isSlow) return [element("p", {}, "The server has not answered yet. If it is stuck, start cgpdg explore again.")];
    if (isFault) return [element("p", {}, error), element("button", { onclick: tryAgain }, "Try again")];
    if (!clashing.length) return [error ?? ""];
    const all = new Intl.ListFormat("en").format(clashing.map(({ text }) => text));
    const why = ["never happens", "cannot both hold"][clashing.length - 1] ?? "cannot all hold";
    return [
      element("p", {}, element("b", {}, "This evidence is impossible. "), `Under the model, ${all} ${why}.`),
      ...clashing.toReversed().map((finding) => takeBack(finding, {}, `Take back ${finding.text}`)),
    ];
  });
}
