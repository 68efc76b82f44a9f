// The case lives in the address, as #see.Route=A&do.Jam=yes, so that links, reloading and Back all work.

const parameters = () => new URLSearchParams(location.hash.slice(1));

function change(edit) {
  const edited = parameters();
  edit(edited);
  if (String(edited) !== String(parameters())) location.hash = String(edited);
}

/** What is seen or done, as {verb, name, values}, oldest first. */
export function findings() {
  const all = parameters();
  return [...new Set(all.keys())].flatMap((key) => {
    const [, verb, name] = key.match(/^(see|do)\.(.*)$/s) ?? [];
    return verb ? [{ verb, name, values: all.getAll(key) }] : [];
  });
}

/** Replace what is known of a variable. No values take it back. */
export function setFinding(name, verb, values = []) {
  change((edited) => {
    edited.delete(`see.${name}`);
    edited.delete(`do.${name}`);
    for (const value of values) edited.append(`${verb}.${name}`, value);
  });
}

export function clearFindings() {
  change((edited) => findings().forEach(({ verb, name }) => edited.delete(`${verb}.${name}`)));
}

export const option = (name) => parameters().get(name);

export function setOption(name, value) {
  change((edited) => (value ? edited.set(name, value) : edited.delete(name)));
}

/** The case as the server reads it. */
export function currentCase() {
  const withVerb = (wanted) => findings().filter(({ verb }) => verb === wanted);
  return {
    see: Object.fromEntries(withVerb("see").map(({ name, values }) => [name, values])),
    do: Object.fromEntries(withVerb("do").map(({ name, values }) => [name, values.at(-1)])),
    causal: option("causal") === "yes",
    around: option("around"),
  };
}
