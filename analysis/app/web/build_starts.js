// A concept's starting value: fixed, drawn, like another's, or one of two by another's level.
import { choice, hint, labeled, slider } from "./controls.js";
import { h } from "./elements.js";
import { spoken } from "./words.js";

export const conceptOptions = (concepts) => concepts.map(({ name }) => [name, spoken(name)]);

// Each kind's words, its first value given another concept, and its sliders as [label, low, high].
const STARTS = {
  value: { text: "The same everywhere", first: () => 0.5 },
  uniform: { text: "Drawn from a range", first: () => [0.25, 0.75], sliders: [["From"], ["To"]] },
  normal: {
    text: "Drawn from a normal curve",
    first: () => [0.5, 0.1],
    sliders: [["Mean"], ["Standard deviation", 0, 1]],
  },
  inverse_gaussian: {
    text: "Drawn from an inverse Gaussian",
    first: () => [0.3, 1],
    sliders: [
      ["Mean", 0.01, 1],
      ["Shape", 0.1, 20],
    ],
  },
  same_as: { text: "The same as another", first: (other) => other, relative: true },
  opposite_of: { text: "The opposite of another", first: (other) => other, relative: true },
  when: { text: "Depending on another", first: (other) => other, relative: true },
};
const BRANCHES = { above: 0.5, then: { value: 0.8 }, otherwise: { value: 0.2 } };

/** The controls of a start, or of the branch of one that lies at `keys`. */
function startControls(editor, concept, start, keys = [], prefix = "") {
  const named = (label) => (prefix ? `${prefix}: ${label.toLowerCase()}` : label);
  const set =
    (...more) =>
    (value, drag) =>
      editor.edit("set_start", { name: concept.name, part: [...keys, ...more], value }, drag);
  const others = editor.map.concepts.filter((other) => other !== concept);
  const kind = Object.keys(STARTS).find((key) => key in start) ?? "";
  const options = Object.entries(STARTS)
    .filter(
      ([key, { relative }]) =>
        key === kind || !relative || (others.length && !(prefix && key === "when")),
    )
    .map(([key, { text }]) => [key, text]);
  if (!kind)
    options.push(["", `From the data: ${spoken(start.column ?? start.history ?? concept.name)}`]);
  const setKind = (key) =>
    set()({ [key]: STARTS[key].first(others[0]?.name), ...(key === "when" && BRANCHES) });
  const amount = (label, value, onmove, low = editor.map.bounds[0], high = 1) =>
    slider(named(label), { value: Number(value), low, high: Math.max(high, value) }, onmove);
  const known = others.some(({ name }) => name === start[kind])
    ? others
    : [...others, { name: start[kind] }];
  return [
    labeled(named("Starts"), choice(options, kind, setKind)),
    kind === "value" && amount("Starting value", start.value, set("value")),
    STARTS[kind]?.sliders?.map(([label, ...ends], at) =>
      amount(label, start[kind][at], set(kind, at), ...ends),
    ),
    STARTS[kind]?.relative &&
      labeled(named("Other concept"), choice(conceptOptions(known), start[kind], set(kind))),
    kind === "when" &&
      !prefix && [
        amount("Level", start.above ?? BRANCHES.above, set("above")),
        h("div.branch", {}, startControls(editor, concept, start.then, ["then"], "Above it")),
        h(
          "div.branch",
          {},
          startControls(editor, concept, start.otherwise, ["otherwise"], "Otherwise"),
        ),
      ],
    start.areas?.length > 0 && hint("Some areas have starts of their own in the scenario."),
  ];
}

export function startForm(editor, concept) {
  return [
    startControls(editor, concept, concept.start),
    editor.map.settle_first &&
      !concept.driver &&
      h(
        "p.caution",
        {},
        "The map settles before step 0, so a concept with causes forgets its start. To see the start act, untick “Settle before step 0”.",
      ),
  ];
}
