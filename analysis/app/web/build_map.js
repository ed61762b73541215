// The first editor: concepts, links and starting values, with measures and a trial run.
import { conceptCanvas } from "./build_canvas.js";
import { Chart } from "./charts.js";
import {
  actionList,
  button,
  choice,
  fill,
  h,
  heading,
  hint,
  labeled,
  redraw,
  slider,
  table,
} from "./dom.js";
import { counted, number, signed, spoken, titled } from "./words.js";

const TEMPLATE_CONCEPTS = 5;

function addConcept(draft, [x, y]) {
  let count = 1;
  while (draft.concepts.some(({ name }) => name === `concept ${count}`)) count++;
  const start = { kind: "uniform", mean: 0.5, spread: 0.25, other: "" };
  draft.concepts.push({ name: `concept ${count}`, origin: null, x, y, start });
  return draft.concepts.at(-1);
}

/** The place that is farthest from every concept. */
function emptiestPlace(draft) {
  const places = Array.from({ length: 81 }, (_, cell) => [
    (cell % 9) / 8,
    Math.floor(cell / 9) / 8,
  ]);
  const room = ([x, y]) =>
    Math.min(...draft.concepts.map((other) => Math.hypot(other.x - x, other.y - y)), 0.25) -
    Math.hypot(x - 0.5, y - 0.5) / 100;
  return places.reduce((best, place) => (room(place) > room(best) ? place : best));
}

function addLink(draft, from, to, weight = 0.5) {
  const existing = draft.links.find((link) => link[0] === from && link[1] === to);
  if (!existing) draft.links.push([from, to, weight]);
  return existing ?? draft.links.at(-1);
}

function renameConcept(draft, concept, name) {
  const follow = (old) => (old === concept.name ? name : old);
  for (const link of draft.links) link.splice(0, 2, follow(link[0]), follow(link[1]));
  for (const each of draft.couplings)
    [each.source, each.target] = [follow(each.source), follow(each.target)];
  for (const { start } of draft.concepts) start.other = follow(start.other);
  draft.drives = follow(draft.drives);
  concept.name = name;
}

function removeConcept(draft, { name }) {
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
function applyTemplate(draft, shape) {
  Object.assign(draft, { concepts: [], links: [], couplings: [], drives: "" });
  const hub = shape !== "cycle" && addConcept(draft, [0.5, 0.5]);
  const ring = Array.from({ length: shape === "blank" ? 0 : TEMPLATE_CONCEPTS }, (_, index) => {
    const angle = (2 * Math.PI * index) / TEMPLATE_CONCEPTS;
    return addConcept(draft, [0.5 + 0.35 * Math.sin(angle), 0.52 - 0.45 * Math.cos(angle)]);
  });
  ring.forEach(({ name }, index) =>
    addLink(draft, name, (hub || ring[(index + 1) % ring.length]).name, hub ? 0.2 : 0.9),
  );
}

const STARTS = [
  ["value", "The same everywhere"],
  ["uniform", "Drawn from a range"],
  ["normal", "Drawn from a normal curve"],
  ["same_as", "The same as another"],
  ["opposite_of", "The opposite of another"],
];
const MOST_UNDONE = 100;

export const conceptOptions = (concepts) => concepts.map(({ name }) => [name, spoken(name)]);

function startForm(editor, concept) {
  const { start } = concept;
  const others = editor.draft.concepts.filter((other) => other !== concept);
  const relative = /_as|_of/.test(start.kind);
  const kinds = STARTS.filter(([kind]) => others.length || !/_as|_of/.test(kind));
  if (concept.origin) kinds.push(["kept", "As in the scenario"]);
  const setKind = (kind) => {
    Object.assign(start, {
      kind,
      other: /_as|_of/.test(kind) ? start.other || others[0].name : "",
    });
    editor.changed(true);
  };
  const amount = (label, key, high) =>
    slider(label, { value: start[key], low: 0, high }, (value) => editor.set(start, key, value));
  return [
    labeled("Starts", choice(kinds, start.kind, setKind)),
    relative &&
      labeled(
        "Other concept",
        choice(conceptOptions(others), start.other, (name) => editor.set(start, "other", name)),
      ),
    !relative &&
      start.kind !== "kept" &&
      amount(start.kind === "value" ? "Starting value" : "Mean", "mean", 1),
    start.kind === "uniform" && amount("Either side of it", "spread", 0.5),
    start.kind === "normal" && amount("Standard deviation", "spread", 0.5),
  ];
}

function conceptForm(editor, concept) {
  const others = editor.draft.concepts.filter((other) => other !== concept);
  const name = h("input", {
    value: concept.name,
    maxlength: 60,
    onchange: () => editor.rename(concept, name),
  });
  const linker = actionList("Link to", choice(conceptOptions(others)), "Link", (to) =>
    editor.link(concept.name, to),
  );
  return [
    heading("Concept"),
    labeled("Name", name),
    startForm(editor, concept),
    others.length > 0 && [linker, button("Delete concept", () => editor.remove(concept))],
  ];
}

function linkForm(editor, link) {
  return [
    heading(`${spoken(link[0])} → ${spoken(link[1])}`),
    slider("Weight", { value: link[2], low: -1, high: 1 }, (value) => editor.set(link, 2, value)),
    button("Delete link", () => editor.remove(link)),
  ];
}

function structureReport({ measures, concepts, loops, loop_count: count }) {
  const rows = concepts.map((row) => [
    spoken(row.concept),
    row.kind,
    number(row.centrality),
    number(row.loops),
  ]);
  const strongest = loops.map((row) => [spoken(row.loop), row.kind, signed(row.strength)]);
  return [
    heading("Structure"),
    h(
      "p",
      {},
      `${counted(measures.concepts, "concept")}, ${counted(measures.links, "link")} and ${counted(count, "loop")}. `,
      `Density ${number(measures.density)}; ${counted(measures.drivers, "driver")} and ${counted(measures.receivers, "receiver")}.`,
    ),
    table(["Concept", "Kind", "Centrality", "Loops"], rows, 2),
    count > 0 && table(["Strongest loops", "Kind", "Strength"], strongest, 2),
  ];
}

function trialChart({ trial, bounds }, picked) {
  const last = Object.values(trial)[0].length - 1;
  const line = ([name, values]) =>
    name === picked ? { values, color: "#0072b2" } : { values, color: "#8d97a3", kind: "observed" };
  const lines = Object.entries(trial).sort(
    ([one], [other]) => (one === picked) - (other === picked),
  );
  return {
    title: "Trial run, without space",
    reading: picked in trial ? `${spoken(picked)} ends at ${number(trial[picked].at(-1))}` : "",
    span: [0, last],
    range: bounds,
    labels: [
      [0, "start"],
      [last, counted(last, "update")],
    ],
    lines: lines.map(line),
  };
}

export function mapEditor(player, { draft, limits }) {
  const [form, report, ending, chart] = [h("div"), h("div"), hint(), new Chart()];
  const refuse = (text) => player.tell("notice", { text, error: true });
  const earlier = [];
  function remember() {
    const { concepts, links, couplings, drives } = draft;
    if (earlier.push(structuredClone({ concepts, links, couplings, drives })) > MOST_UNDONE)
      earlier.shift();
  }
  let examined = null;
  const editor = {
    draft,
    picked: null,
    pick(item) {
      editor.picked = item;
      canvas.draw();
      const guide = hint(
        "Click a concept or a link to change it. Drag a concept to move it, and its dot to link it. Double-click to add one.",
      );
      redraw(form, !item ? guide : item.name ? conceptForm(editor, item) : linkForm(editor, item));
      if (examined) chart.draw(trialChart(examined, item?.name ?? item?.[1]));
    },
    async changed(withForm, picked = editor.picked) {
      withForm ? editor.pick(picked) : canvas.draw();
      examined = await player.ask("examine_map", { draft }, "map");
      if (!examined) return;
      chart.draw(trialChart(examined, editor.picked?.name ?? editor.picked?.[1]));
      ending.textContent = examined.ending;
      fill(report, structureReport(examined));
    },
    set(holder, key, value) {
      holder[key] = value;
      editor.changed(false);
    },
    add(place) {
      if (draft.concepts.length >= limits.concepts)
        return refuse(`The editor holds up to ${limits.concepts} concepts.`);
      remember();
      editor.changed(true, addConcept(draft, place));
      form.querySelector("input").select();
    },
    link(from, to) {
      remember();
      editor.changed(true, addLink(draft, from, to));
    },
    rename(concept, input) {
      const name = input.value.trim();
      const taken = draft.concepts.some((other) => other !== concept && other.name === name);
      if (name && !taken) renameConcept(draft, concept, name);
      else refuse("Each concept needs a name of its own.");
      input.value = concept.name;
      editor.changed(false);
    },
    remove(item) {
      remember();
      if (!item.name) draft.links = draft.links.filter((link) => link !== item);
      else if (draft.concepts.length > 1) removeConcept(draft, item);
      editor.changed(true, null);
    },
  };
  const canvas = conceptCanvas(editor);
  const buttonSet = (label, names, act) =>
    h(
      "div.set",
      { role: "group", "aria-label": label },
      h("span", {}, label),
      names.map((name) => button(titled(name), () => act(name))),
    );
  const layouts = buttonSet("Layout", ["flow", "circle", "spring"], async (layout) => {
    const concepts = [...draft.concepts];
    const places = (await player.ask("arrange", { draft, layout })) ?? [];
    places.forEach(([x, y], index) => Object.assign(concepts[index] ?? {}, { x, y }));
    canvas.draw();
  });
  const templates = buttonSet("Start afresh", ["star", "cycle", "blank"], (shape) => {
    remember();
    applyTemplate(draft, shape);
    editor.changed(true, null);
  });
  const undo = button("Undo", () => {
    if (earlier.length) Object.assign(draft, earlier.pop());
    editor.changed(true, null);
  });
  const dial = (label, key, high, about) =>
    slider(label, { value: draft[key], low: 0, high, about }, (value) =>
      editor.set(draft, key, value),
    );
  editor.changed(true);
  const tools = [
    button("Add concept", () => editor.add(emptiestPlace(draft))),
    undo,
    layouts,
    templates,
  ];
  const dials = h(
    "div",
    {},
    dial("Memory", "memory", 1, "Weight of a concept's own last value."),
    dial("Gain", "gain", 5, "Multiplies every link."),
    ending,
  );
  return [
    h(
      "div.theater",
      {},
      h("div.card.maps", {}, h("div.options", {}, tools), canvas.element),
      h("div.card.trial", {}, chart.element, dials),
    ),
    h("aside.card", {}, h("div.panel", {}, form, report)),
  ];
}
