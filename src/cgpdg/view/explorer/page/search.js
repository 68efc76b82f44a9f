// Finding a variable by part of its name, or of a state's.

import { byId, element } from "./dom.js";

const [input, list] = ["search", "matches"].map(byId);

function matching(variables, typed) {
  const wanted = typed.trim().toLowerCase();
  const place = (text) => text.toLowerCase().indexOf(wanted);
  const byName = variables.filter(({ name }) => place(name) >= 0);
  byName.sort((a, b) => Math.sign(place(a.name)) - Math.sign(place(b.name)) || a.name.length - b.name.length);
  const byState = variables.flatMap(({ name, states }) =>
    (states ?? []).filter((state) => place(state) >= 0).map((state) => ({ name, state })),
  );
  return wanted ? [...byName, ...byState].slice(0, 10) : [];
}

/** `find(name, state)` is called with the match that the user takes. */
export function startSearch(variables, find) {
  let matches = [];
  let active = 0;

  function show() {
    const options = matches.map((match, i) =>
      element(
        "li",
        { id: `match-${i}`, role: "option", ariaSelected: i === active, onmousedown: (event) => take(event, match) },
        match.name,
        element("small", {}, match.state ?? ""),
      ),
    );
    list.replaceChildren(...(options.length ? options : [element("li", {}, element("small", {}, "Nothing matches"))]));
    list.hidden = !input.value.trim();
    input.ariaExpanded = !list.hidden;
    input.setAttribute("aria-activedescendant", matches.length ? `match-${active}` : "");
  }

  function take(event, { name, state }) {
    event.preventDefault();
    input.blur();
    find(name, state);
  }

  input.oninput = () => {
    [matches, active] = [matching(variables, input.value), 0];
    show();
  };
  input.onblur = () => {
    input.value = "";
    input.oninput();
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") input.blur();
    if (!matches.length) return;
    if (event.key === "Enter") take(event, matches[active]);
    if (step) {
      event.preventDefault();
      active = (active + step + matches.length) % matches.length;
      show();
    }
  };
}
