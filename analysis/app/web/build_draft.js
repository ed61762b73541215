// Changes to a draft that keep its parts in step with one another.

const TEMPLATE_CONCEPTS = 5;

export function addConcept(draft, [x, y], stem = "concept") {
  let count = 1;
  while (draft.concepts.some(({ name }) => name === `${stem} ${count}`)) count++;
  const start = { kind: "uniform", mean: 0.5, spread: 0.25, other: "" };
  draft.concepts.push({ name: `${stem} ${count}`, origin: null, x, y, start });
  return draft.concepts.at(-1);
}

/** The place that is farthest from every concept. */
export function emptiestPlace(draft) {
  const places = Array.from({ length: 81 }, (_, cell) => [
    (cell % 9) / 8,
    Math.floor(cell / 9) / 8,
  ]);
  const room = ([x, y]) =>
    Math.min(...draft.concepts.map((other) => Math.hypot(other.x - x, other.y - y)), 0.25) -
    Math.hypot(x - 0.5, y - 0.5) / 100;
  return places.reduce((best, place) => (room(place) > room(best) ? place : best));
}

export function addLink(draft, from, to, weight = 0.5) {
  const existing = draft.links.find((link) => link[0] === from && link[1] === to);
  if (!existing) draft.links.push([from, to, weight]);
  return existing ?? draft.links.at(-1);
}

export function renameConcept(draft, concept, name) {
  const follow = (old) => (old === concept.name ? name : old);
  for (const link of draft.links) link.splice(0, 2, follow(link[0]), follow(link[1]));
  for (const each of draft.couplings)
    [each.source, each.target] = [follow(each.source), follow(each.target)];
  for (const { start } of draft.concepts) start.other = follow(start.other);
  draft.drives = follow(draft.drives);
  concept.name = name;
}

export function removeConcept(draft, { name }) {
  draft.concepts = draft.concepts.filter((concept) => concept.name !== name);
  draft.links = draft.links.filter((link) => link[0] !== name && link[1] !== name);
  draft.couplings = draft.couplings.filter(
    ({ source, target }) => source !== name && target !== name,
  );
  for (const { start } of draft.concepts)
    if (start.other === name) Object.assign(start, { kind: "value", other: "" });
  if (draft.drives === name) draft.drives = "";
}

/** Replace the map with a star, whose points feed its center, a cycle, or one lone concept. */
export function applyTemplate(draft, shape) {
  Object.assign(draft, { concepts: [], links: [], couplings: [], drives: "" });
  const hub = shape !== "cycle" && addConcept(draft, [0.5, 0.5]);
  const ring = Array.from({ length: shape === "blank" ? 0 : TEMPLATE_CONCEPTS }, (_, place) => {
    const angle = (2 * Math.PI * place) / TEMPLATE_CONCEPTS;
    return addConcept(draft, [0.5 + 0.35 * Math.sin(angle), 0.52 - 0.45 * Math.cos(angle)]);
  });
  ring.forEach(({ name }, place) =>
    addLink(draft, name, (hub || ring[(place + 1) % ring.length]).name, hub ? 0.2 : 0.9),
  );
}
