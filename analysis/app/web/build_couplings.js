// The second editor: which concept next door moves which concept at home, and how.
import { conceptOptions } from "./build_map.js";
import { button, choice, h, heading, hint, labeled, redraw, slider } from "./dom.js";
import { spoken, titled } from "./words.js";

const COUPLING_TEXTS = {
  threshold_impact:
    "If the neighbors differ from a district by more than the threshold, it moves toward them by the impact.",
  rate: "A share of the neighbors' value is added at every step.",
  decaying_impact: "A share of the neighbors' value is added, and that share fades with time.",
  fractional_vote:
    "If a given share of the neighbors is on one side of a half, the district moves that way.",
  majority_vote: "If most neighbors are on one side of a half, the district moves that way.",
};

export function couplingsEditor(player, { draft, templates, has_events: hasEvents, uploads }) {
  const [list, effect] = [h("div.couplings"), h("div")];
  const templateOf = (type) => templates.find((template) => template.type === type);
  const defaults = (type) =>
    Object.fromEntries(templateOf(type).sliders.map(({ name, value }) => [name, value]));

  function card(coupling, index) {
    const pick = (label, key, options) => {
      const control = choice(options, coupling[key], (value) => {
        coupling[key] = value;
        if (key === "type") coupling.parameters = defaults(value);
        draw();
      });
      const field = labeled(label, control);
      control.setAttribute("aria-label", `${label}, coupling ${index + 1}`);
      return field;
    };
    // A coupling may read another rule's field, or be of a kind that a program registered.
    const including = (options, name) =>
      options.some(([value]) => value === name) ? options : [...options, [name, spoken(name)]];
    const concepts = conceptOptions(draft.concepts);
    const remove = () => {
      draft.couplings.splice(index, 1);
      draw();
    };
    return h(
      "section.card.coupling",
      {},
      h(
        "p.chosen",
        {},
        heading(`Neighbors' ${spoken(coupling.source)} → ${spoken(coupling.target)}`),
        button("Remove", remove, { class: "quiet" }),
      ),
      h(
        "div.pair",
        {},
        pick("Next door", "source", including(concepts, coupling.source)),
        pick("Moves at home", "target", concepts),
      ),
      pick(
        "Template",
        "type",
        including(
          templates.map(({ type }) => [type, titled(type)]),
          coupling.type,
        ),
      ),
      hint(COUPLING_TEXTS[coupling.type]),
      templateOf(coupling.type)?.sliders.map((each) =>
        slider(
          titled(each.name),
          { ...each, value: coupling.parameters[each.name] },
          (value) => (coupling.parameters[each.name] = value),
        ),
      ),
    );
  }

  function add() {
    const { name } = draft.concepts[0];
    draft.couplings.push({
      type: templates[0].type,
      source: name,
      target: name,
      parameters: defaults(templates[0].type),
    });
    draw();
  }

  function draw() {
    redraw(list, draft.couplings.map(card), button("Add coupling", add, { class: "adder" }));
    const drive = (name) => {
      draft.drives = name;
      draw();
    };
    const elasticity = {
      value: draft.elasticity,
      low: -10,
      high: 10,
      about: "Log change in the rate per unit of the concept.",
    };
    const fitted = { current: hasEvents, uploaded: uploads.events }[draft.space];
    redraw(
      effect,
      labeled(
        "Concept that scales the event rate",
        choice([["", "None"], ...conceptOptions(draft.concepts)], draft.drives, drive),
      ),
      draft.drives && slider("Elasticity", elasticity, (value) => (draft.elasticity = value)),
      hint(
        fitted
          ? "The rate is fitted to the events. This link to it is an assumption."
          : "This acts only on a space with events, which the next editor can upload.",
      ),
    );
  }

  draw();
  const about =
    "In the first phase of each step, every district looks across its borders. A coupling says which of the neighbors' concepts moves which of its own.";
  return [
    list,
    h(
      "aside.card",
      {},
      h(
        "div.panel",
        {},
        heading("Across borders"),
        h("p", {}, about),
        heading("Effect on violence"),
        effect,
      ),
    ),
  ];
}
