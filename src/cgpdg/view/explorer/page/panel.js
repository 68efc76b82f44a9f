// The evidence, its probability, what it moved, and what is wrong with it.

import { setFinding } from "./case.js";
import { byId, element } from "./dom.js";

function takeBack(finding, properties, text) {
  const onclick = () => {
    setFinding(finding.name);
    byId("viewport").focus(); // the button is about to go, and the keyboard would lose its place
  };
  return element("button", { ...properties, onclick }, text);
}

export function showFindings(findings, clashing, find) {
  document.body.classList.toggle("informed", findings.length > 0);
  byId("hint").hidden = findings.length > 0;
  byId("clear").hidden = !findings.length;
  const items = findings.map((finding) =>
    element(
      "li",
      { className: `${finding.verb} ${clashing.includes(finding) ? "clash" : ""}` },
      element("button", { onclick: () => find(finding.name) }, finding.text),
      takeBack(finding, { className: "remove", ariaLabel: `Take back ${finding.text}` }, "×"),
    ),
  );
  byId("findings").replaceChildren(...items);
}

/** Word each finding. A range of a continuous variable reads as one, and a state such as <5 stays a state. */
export function withText(finding, isContinuous) {
  const { verb, name } = finding;
  const value = finding.values.join(" or ");
  if (verb === "see" && isContinuous && /^[<>≤≥]/.test(value)) {
    return { ...finding, text: `${name} ${value.replace(/^(.=?)\s*/, "$1 ")}` };
  }
  const relation = verb === "do" ? "set to" : isContinuous && value.includes("..") ? "in" : "=";
  return { ...finding, text: `${name} ${relation} ${value}` };
}

export function showEvidence(evidence) {
  byId("evidence").hidden = !evidence;
  if (!evidence) return;
  byId("evidence-label").textContent = evidence.label;
  byId("evidence-value").textContent = evidence.value;
  byId("evidence-log").textContent = `natural log ${evidence.log}`;
}

export function showChanges(beliefs, find) {
  const moved = beliefs.filter(({ shift }) => shift >= 0.005).sort((a, b) => b.shift - a.shift);
  const items = moved.slice(0, 6).map(({ name, change: [what, before, now] }) => {
    const subject = element("span", { className: "subject" }, element("b", {}, name), element("small", {}, what));
    const numbers = element("span", { className: "numbers" }, `${before} → `, element("b", {}, now));
    return element("li", {}, element("button", { onclick: () => find(name) }, subject, numbers));
  });
  byId("moved").hidden = !items.length;
  byId("changes").replaceChildren(...items);
}

export function showProblem(error, clashing = []) {
  const problem = byId("problem");
  problem.hidden = !error && !clashing.length;
  document.body.classList.toggle("stale", !problem.hidden);
  if (!clashing.length) return problem.replaceChildren(error ?? "");
  const all = new Intl.ListFormat("en").format(clashing.map(({ text }) => text));
  const why = ["never happens", "cannot both hold"][clashing.length - 1] ?? "cannot all hold";
  problem.replaceChildren(
    element("p", {}, element("b", {}, "This evidence is impossible. "), `Under the model, ${all} ${why}.`),
    ...clashing.toReversed().map((finding) => takeBack(finding, {}, `Take back ${finding.text}`)),
  );
}
