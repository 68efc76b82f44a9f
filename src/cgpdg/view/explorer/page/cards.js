// One card for each variable: bars for a discrete one, a density for a continuous one.

import { element, shape, write } from "./dom.js";

const PLOT = { width: 210, height: 58, base: 56, axis: 16 };
const [MOST_ROWS, ROW_HEIGHT] = [8, 22]; // as in layout.py

class Card {
  /** `choose(values)` records what the user picked, and `verb()` says whether that is seen or done. */
  constructor(name, kind, { choose, verb }) {
    Object.assign(this, { name, choose, verb, finding: undefined });
    this.badge = element("span", { className: "badge" });
    const title = element("h3", {}, element("span", { title: name }, name), this.badge);
    this.element = element("section", { className: `card ${kind}`, ariaLabel: name }, title);
  }

  /** Say that some arcs lead out of view, with a button that follows them. */
  leadsOn(count, onclick) {
    const title = `Show the neighbours of ${this.name}`;
    this.element.append(element("button", { className: "beyond", title, onclick }, `${count} more`));
  }

  mark(finding, clashes) {
    this.finding = finding;
    this.element.dataset.verb = finding?.verb ?? "";
    this.element.classList.toggle("clash", clashes);
    write(this.badge, { see: "seen", do: "set" }[finding?.verb] ?? "");
  }
}

export class HiddenCard extends Card {
  constructor(name) {
    super(name, "latent", {});
    this.element.title = "Hidden, and always summed out";
  }

  focus() {}
}

export class DiscreteCard extends Card {
  constructor({ name, states }, actions) {
    super(name, "discrete", actions);
    this.states = states;
    this.rows = states.map((state, i) => {
      const [prior, bar, text] = ["prior", "bar", "percent"].map((className) => element("span", { className }));
      const label = element("span", { className: "label", title: state }, state);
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
    const chosen = this.finding?.verb === this.verb() ? this.finding.values : [];
    if (chosen.includes(state)) this.choose(chosen.filter((other) => other !== state));
    else this.choose(adding && this.verb() === "see" ? [...chosen, state] : [state]);
  }

  press(event, i) {
    const last = this.rows.length - 1;
    const next = { ArrowDown: Math.min(i + 1, last), ArrowUp: Math.max(i - 1, 0), Home: 0, End: last }[event.key];
    if (next !== undefined) this.focus(this.states[next]);
    else if (["Delete", "Backspace"].includes(event.key)) this.choose([]);
    else if (["Enter", " "].includes(event.key)) this.pick(this.states[i], event.shiftKey);
    else return;
    event.preventDefault();
  }

  focus(state) {
    const chosen = Math.max(this.states.indexOf(state), 0);
    this.rows.forEach((row, i) => (row.button.tabIndex = i === chosen ? 0 : -1));
    this.rows[chosen].button.focus();
  }

  mark(finding, clashes) {
    if (!finding && !this.finding) return;
    super.mark(finding, clashes);
    this.rows.forEach((row, i) => (row.button.ariaPressed = Boolean(finding?.values.includes(this.states[i]))));
  }

  show({ probabilities, prior, texts }) {
    this.rows.forEach((row, i) => {
      // Each bar that glides costs the browser a layer, so one that hardly moves just jumps.
      row.bar.classList.toggle("gliding", Math.abs(probabilities[i] - parseFloat(row.bar.style.scale)) > 0.04);
      row.bar.style.scale = `${probabilities[i]} 1`;
      row.prior.style.scale = `${prior[i]} 1`;
      write(row.text, texts[i]);
    });
    if (this.rows.length > MOST_ROWS && !this.list.matches(":hover, :focus-within")) {
      // A list that scrolls shows its likeliest state, unless the user is in it.
      this.list.scrollTop = (probabilities.indexOf(Math.max(...probabilities)) - 3) * ROW_HEIGHT;
    }
  }
}

export class ContinuousCard extends Card {
  constructor({ name }, actions) {
    super(name, "continuous", actions);
    this.plot = shape("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height + PLOT.axis}`, "aria-hidden": true });
    this.text = element("span", { className: "moments", title: "Mean ± standard deviation" });
    this.input = element("input", {
      placeholder: "value",
      ariaLabel: `Value of ${name}`,
      title: "A number, or a range such as >12 or 2..4",
      spellcheck: false,
      onchange: () => this.choose(this.input.value.trim() ? [this.input.value.trim()] : []),
    });
    this.plot.onclick = (event) => this.choose([this.valueAt(event)]);
    this.plot.onpointermove = (event) => (this.input.placeholder = this.valueAt(event));
    this.plot.onpointerleave = () => (this.input.placeholder = "value");
    this.element.append(this.plot, element("div", { className: "row" }, this.text, this.input));
  }

  valueAt({ clientX }) {
    const [low, high] = this.range;
    const { left, width } = this.plot.getBoundingClientRect();
    return rounded(low + ((clientX - left) / width) * (high - low), 10 ** Math.floor(Math.log10((high - low) / 30)));
  }

  focus() {
    this.input.focus();
  }

  mark(finding, clashes) {
    // Text that is still being typed stays, unless this card's own finding has changed.
    if (String(finding?.values) !== String(this.finding?.values)) this.input.value = finding?.values[0] ?? "";
    super.mark(finding, clashes);
  }

  show({ range, curve, prior, text }) {
    const [low, high] = (this.range = range);
    const x = (value) => ((value - low) / (high - low)) * PLOT.width;
    const top = Math.max(curve.top, prior.top) || 1;
    const axis = ticks(low, high).map((tick) => shape("text", { x: x(+tick), y: PLOT.height + 10 }, tick));
    this.plot.replaceChildren(
      drawn(prior, x, top, "prior"),
      drawn(curve, x, top, "now"),
      shape("path", { class: "axis", d: `M0 ${PLOT.base + 0.5}H${PLOT.width}` }),
      ...axis,
    );
    this.text.textContent = text;
  }
}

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

const rounded = (value, step) => String(+(Math.round(value / step) * step).toPrecision(15));

/** Round numbers along an axis, as many as have room. */
function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const choices = [1, 2, 5, 10, 20, 50].map((multiple) => {
    const step = multiple * power;
    const first = Math.ceil((low + 0.04 * (high - low)) / step);
    const count = Math.floor((high - 0.04 * (high - low)) / step) - first + 1;
    return Array.from({ length: Math.min(count, 99) }, (_, i) => rounded((first + i) * step, step));
  });
  return choices.find((labels) => labels.length <= 6 && labels.join("   ").length <= 36) ?? [];
}
