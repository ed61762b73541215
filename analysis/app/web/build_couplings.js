// The second editor: which concept next door moves which at home, and what makes the violence.
import { conceptOptions } from "./build_starts.js";
import { button, choice, heading, hint, labeled, redraw } from "./controls.js";
import { h } from "./elements.js";
import { parameterSlider } from "./settings.js";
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

const VIOLENCE = {
  event_process: ["Event process", "Events follow recent events, in each district and next door."],
  analog: [
    "Automaton",
    "Each district repeats the change that followed the most similar past month.",
  ],
  national_events: [
    "National events",
    "A national count follows its own past, and falls where events have.",
  ],
  "": ["None", "No events are simulated."],
};

// A coupling may read another rule's field, or be of a kind that a program registered.
const including = (options, name) =>
  options.some(([value]) => value === name) ? options : [...options, [name, spoken(name)]];

function couplingCard(player, map, coupling, index) {
  const pick = (label, key, options) =>
    labeled(
      label,
      choice(including(options, coupling[key]), coupling[key], (value) =>
        player.edit("set_coupling", { index, key, value }),
      ),
      `${label}, coupling ${index + 1}`,
    );
  const concepts = conceptOptions(map.concepts);
  const prefix = `couplings.${index}.`;
  const { sliders = [] } = player.settings.rules.find(({ name }) => name === map.rule) ?? {};
  return h(
    "section.card.coupling",
    {},
    h(
      "p.chosen",
      {},
      heading(`Neighbors' ${spoken(coupling.source)} → ${spoken(coupling.target)}`),
      button("Remove", () => player.edit("remove_coupling", { index }), { class: "quiet" }),
    ),
    h(
      "div.pair",
      {},
      pick("Next door", "source", concepts),
      pick("Moves at home", "target", concepts),
    ),
    pick(
      "Template",
      "type",
      map.templates.map((type) => [type, titled(type)]),
    ),
    hint(COUPLING_TEXTS[coupling.type]),
    sliders
      .filter(({ name }) => name.startsWith(prefix))
      .map(({ name }) =>
        parameterSlider(player, map.rule, name, titled(name.slice(prefix.length))),
      ),
  );
}

function violenceForm(player, { violence, driver, concepts, has_events, has_rate }) {
  if (!has_events)
    return hint("Violence is fitted to past events, which you can upload under Space.");
  const kinds = Object.entries(VIOLENCE).map(([kind, [name]]) => [kind, name]);
  const drivers = [["", "None"], ...conceptOptions(concepts)];
  return [
    labeled(
      "Rule for violence",
      choice(kinds, violence, (kind) => player.edit("set_violence", { kind: kind || null })),
    ),
    hint(VIOLENCE[violence ?? ""][1]),
    has_rate
      ? labeled(
          "Concept that scales the event rate",
          choice(drivers, driver?.concept, (concept) =>
            player.edit("set_driver", { concept: concept || null }),
          ),
        )
      : hint("This rule has no rate for a concept to scale."),
    driver && [
      parameterSlider(player, driver.rule, "elasticity"),
      hint("The rate is fitted to the events. This link to it is an assumption."),
      hint(player.settings.rules.find(({ name }) => name === driver.rule)?.note),
    ],
  ];
}

export function couplingsEditor(player) {
  const [list, side] = [h("div.couplings"), h("div")];
  function draw() {
    const map = player.shown.describe_map;
    redraw(
      list,
      map.couplings.map((coupling, index) => couplingCard(player, map, coupling, index)),
      button("Add coupling", () => player.edit("add_coupling"), {
        class: "adder",
        disabled: !map.concepts.length,
      }),
    );
    const about =
      "In the first phase of each step, every district looks across its borders. A coupling says which of the neighbors' concepts moves which of its own.";
    redraw(
      side,
      heading("Across borders"),
      h("p", {}, about),
      heading("Violence"),
      violenceForm(player, map),
    );
  }
  return { parts: [list, h("aside.card", {}, h("div.panel", {}, side))], draw };
}
