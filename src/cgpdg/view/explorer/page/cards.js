// One card for each variable: bars for a discrete one, a density for a continuous one.

import { choose, chosen, current } from "./case.js";
import { element, shape, write } from "./dom.js";
import { nameElement, splitNames } from "./names.js";

const PLOT = { width: 210, height: 58, base: 56, axis: 16 };
const MOST_ROWS = 8; // as in placement.py
const ROW_HEIGHT = 22;
const MOST_TICKS = 6;
const MINUTES_PER_DAY = 1440;
const MS_PER_DAY = 86_400_000;
const AXIS_LETTERS = 28; // that fit along an axis, with the gaps
const STEM_REACH = 9; // pixels to either side of a stem, within which a click or a finger means its value

class Card {
  constructor({ name, parts, kind, about }) {
    this.name = name;
    this.badge = element("span", { className: "badge" });
    const title = element("h3", about ? { title: about } : {}, nameElement(parts), this.badge);
    this.element = element("section", { className: `card ${kind}`, ariaLabel: name, tabIndex: -1 }, title);
  }

  /** The focus goes to the card, and not into a box, where a shortcut would be typed. */
  focus() {
    this.element.focus();
  }

  /** Say that some arcs lead out of view, with a button that follows them. */
  leadsOn(count, onclick) {
    const title = `Show the neighbours of ${this.name}`;
    this.element.append(element("button", { className: "beyond", title, onclick }, `${count} more`));
  }

  mark(finding, { clashes, isTarget }) {
    const role = finding?.verb ?? (isTarget ? "target" : "");
    if (this.element.dataset.role !== role) this.element.dataset.role = role;
    this.element.classList.toggle("clash", clashes);
    write(this.badge, { see: "seen", do: "set", target: "target" }[role] ?? "");
  }
}

class HiddenCard extends Card {
  constructor(variable) {
    super(variable);
    this.element.title = "Hidden, and always summed out";
  }
}

class DiscreteCard extends Card {
  constructor(variable) {
    super(variable);
    this.states = variable.states;
    const parts = splitNames(this.states);
    this.rows = this.states.map((state, i) => {
      const [prior, bar, text] = ["prior", "bar", "percent"].map((className) => element("span", { className }));
      const label = nameElement(parts.get(state));
      const button = element("button", { className: "state", tabIndex: i ? -1 : 0 }, prior, bar, label, text);
      button.ariaPressed = false;
      button.onclick = (event) => this.pick(state, event.shiftKey || event.ctrlKey || event.metaKey);
      button.onkeydown = (event) => this.press(event, i);
      return { button, prior, bar, text };
    });
    this.list = element("div", { className: "states" }, ...this.rows.map((row) => row.button));
    this.element.append(this.list);
  }

  pick(state, adding) {
    const states = chosen(this.name);
    if (states.includes(state)) choose(this.name, states.filter((other) => other !== state));
    else choose(this.name, adding && current().verb === "see" ? [...states, state] : [state]);
  }

  press(event, i) {
    const last = this.rows.length - 1;
    const next = { ArrowDown: Math.min(i + 1, last), ArrowUp: Math.max(i - 1, 0), Home: 0, End: last }[event.key];
    if (next !== undefined) this.focus(this.states[next]);
    else if (["Delete", "Backspace"].includes(event.key)) choose(this.name, []);
    else if (["Enter", " "].includes(event.key)) this.pick(this.states[i], event.shiftKey);
    else return;
    event.preventDefault();
  }

  focus(state) {
    const place = Math.max(this.states.indexOf(state), 0);
    this.rows.forEach((row, i) => (row.button.tabIndex = i === place ? 0 : -1));
    this.rows[place].button.focus();
  }

  mark(finding, status) {
    super.mark(finding, status);
    if (!finding && !this.isMarked) return;
    this.isMarked = Boolean(finding);
    this.rows.forEach((row, i) => (row.button.ariaPressed = Boolean(finding?.values.includes(this.states[i]))));
  }

  show({ probabilities, prior, texts, priorTexts }) {
    this.rows.forEach((row, i) => {
      // Each bar that glides costs the browser a layer, so one that hardly moves just jumps.
      row.bar.classList.toggle("gliding", Math.abs(probabilities[i] - parseFloat(row.bar.style.scale)) > 0.04);
      row.bar.style.scale = `${probabilities[i]} 1`;
      row.prior.style.scale = `${prior[i]} 1`;
      write(row.text, texts[i]);
      row.text.title = `${priorTexts[i]} → ${texts[i]}`;
    });
    if (this.rows.length > MOST_ROWS && !this.list.matches(":hover, :focus-within")) {
      // A list that scrolls shows its likeliest state, unless the user is in it.
      this.list.scrollTop = (probabilities.indexOf(Math.max(...probabilities)) - 3) * ROW_HEIGHT;
    }
  }
}

/** The bars say how often the best policy takes each option, and the figures what it is worth to take it always. */
class DecisionCard extends DiscreteCard {
  show(belief) {
    super.show({ ...belief, texts: belief.utilities });
    this.rows.forEach((row, i) => {
      row.text.classList.toggle("best", belief.isBest[i]);
      row.text.title = `Expected utility ${belief.utilities[i]}. The best policy takes it in ${belief.texts[i]} of cases.`;
    });
  }
}

class ContinuousCard extends Card {
  /** Whether the box holds text that is not yet in the case. */
  isEdited = false;

  constructor(variable) {
    super(variable);
    const hint = variable.hasDates ? "a date such as 2024-01-31" : "a value, or a range such as 2..4";
    this.step = variable.step;
    this.written = variable.hasDates ? dateText : tidy;
    this.ticks = variable.hasDates ? dateTicks : ticks;
    this.plot = shape("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height + PLOT.axis}`, "aria-hidden": true });
    this.text = element("p", { className: "moments" });
    this.input = element("input", {
      placeholder: hint,
      ariaLabel: `Value of ${this.name}`,
      enterKeyHint: "done",
      autocomplete: "off",
      spellcheck: false,
      oninput: () => (this.isEdited = true),
      onkeydown: (event) => this.press(event),
      // A box that is still active has only lost its window, perhaps in the middle of a number.
      onblur: () => this.isEdited && document.activeElement !== this.input && this.send(),
    });
    this.plot.onclick = (event) => this.pick(this.valueAt(event));
    this.plot.onpointermove = (event) => (this.input.placeholder = this.valueAt(event));
    this.plot.onpointerleave = () => (this.input.placeholder = hint);
    this.element.append(this.plot, this.text, this.input);
  }

  pick(value) {
    this.isEdited = false;
    choose(this.name, chosen(this.name).some((text) => text === value || +text === +value) ? [] : [value]);
  }

  press({ key }) {
    if (key === "Enter") this.send();
    if (key !== "Escape") return;
    this.isEdited = false;
    this.input.value = this.recorded;
  }

  send() {
    this.isEdited = false;
    choose(this.name, [this.input.value.trim()].filter(Boolean));
  }

  /** The value of a stem near the pointer, or else a round number. */
  valueAt({ clientX }) {
    const [low, high] = this.range;
    const { left, width } = this.plot.getBoundingClientRect();
    const value = low + ((clientX - left) / width) * (high - low);
    const [stem] = this.stems.toSorted((a, b) => Math.abs(a - value) - Math.abs(b - value));
    if (Math.abs(stem - value) <= (STEM_REACH / width) * (high - low)) return this.written(stem);
    return this.written(rounded(value, Math.max(10 ** Math.floor(Math.log10((high - low) / 30)), this.step)));
  }

  mark(finding, status) {
    super.mark(finding, status);
    this.recorded = finding?.values[0] ?? "";
    if (!this.isEdited && this.input.value !== this.recorded) this.input.value = this.recorded;
  }

  show({ range, curve, prior, text, priorText }) {
    const [low, high] = (this.range = range);
    this.stems = [...curve.masses, ...prior.masses].map(([value]) => value);
    const x = (value) => ((value - low) / (high - low)) * PLOT.width;
    const top = Math.max(curve.top, prior.top) || 1;
    const axis = this.ticks(low, high).map((tick) => shape("text", { x: x(tick), y: PLOT.height + 10 }, this.written(tick)));
    this.plot.replaceChildren(
      drawn(prior, x, top, "prior"),
      drawn(curve, x, top, "now"),
      shape("path", { class: "axis", d: `M0 ${PLOT.base + 0.5}H${PLOT.width}` }),
      ...axis,
    );
    write(this.text, text);
    this.text.title = `Mean ± standard deviation: ${priorText} → ${text}`;
  }
}

/** A utility is never evidence. */
class UtilityCard extends ContinuousCard {
  constructor(variable) {
    super(variable);
    this.input.remove();
    this.plot.onclick = null;
  }
}

/** The card for each kind of variable that the server describes. */
export const CARDS = {
  hidden: HiddenCard,
  discrete: DiscreteCard,
  continuous: ContinuousCard,
  decision: DecisionCard,
  utility: UtilityCard,
};

/** A density, and a stem for each point mass, whose full height is a probability of 1. */
function drawn(curve, x, top, className) {
  const y = (share) => PLOT.base - Math.min(share, 1.1) * (PLOT.base - 5);
  const line = curve.x.map((value, i) => `${x(value).toFixed(2)} ${y(curve.y[i] / top).toFixed(2)}`).join("L");
  const group = shape("g", { class: className });
  if (line) {
    group.append(shape("path", { class: "area", d: `M${x(curve.x[0])} ${PLOT.base}L${line}V${PLOT.base}Z` }));
    group.append(shape("path", { class: "line", d: `M${line}` }));
  }
  for (const [value, probability] of curve.masses) {
    group.append(shape("path", { class: "line", d: `M${x(value)} ${PLOT.base}V${y(probability)}` }));
    group.append(shape("circle", { cx: x(value), cy: y(probability), r: 3 }));
  }
  return group;
}

const tidy = (value) => String(+value.toPrecision(15));
const rounded = (value, step) => Math.round(value / step) * step;

/** Days since 1970 as a date, with the time if there is one. */
function dateText(days) {
  const moment = new Date(rounded(days * MS_PER_DAY, 1000)).toISOString();
  return moment.replace("T", " ").replace(/( 00:00)?:00.000Z$|.000Z$/, "");
}

/** Round numbers along an axis, as many as have room. */
function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const choices = [1, 2, 5, 10, 20, 50].map((multiple) => {
    const step = multiple * power;
    const first = Math.ceil((low + 0.04 * (high - low)) / step);
    const count = Math.floor((high - 0.04 * (high - low)) / step) - first + 1;
    return Array.from({ length: Math.min(count, 99) }, (_, i) => (first + i) * step);
  });
  return choices.find((values) => values.length <= MOST_TICKS && values.map(tidy).join("  ").length <= AXIS_LETTERS) ?? [];
}

/** An axis has room for two dates, or for one with its time. */
function dateTicks(low, high) {
  if (high - low < 4) return [rounded((low + high) / 2, high - low < 1.5 ? 1 / MINUTES_PER_DAY : 1)];
  return [0.25, 0.75].map((share) => Math.round(low + share * (high - low)));
}
