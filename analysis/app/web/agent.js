// The agent that was clicked: what it is like, whom it meets, and what may be done to it.
import { button, choice, heading, hint, labeled, slider, table } from "./controls.js";
import { h } from "./elements.js";
import { panelPart } from "./shell.js";
import { armName } from "./trends.js";
import { districtOptions } from "./why.js";
import { number, titled } from "./words.js";

const AGENT_DRAFT = { deed: "", share: 0.5, opponent: "", to: "", into: "" };

/** For each action that a kind may offer: its name, its controls and its intervention's keys. */
const DEEDS = {
  activity: {
    name: "Weaken",
    controls: ({ share, pick, agent }) => [
      share("Activity that is left", "share"),
      pick("Against", "opponent", [
        ["", "Everyone"],
        ...agent.opponents.map((name) => [name, name]),
      ]),
    ],
    keys: ({ share, opponent }) => ({
      target: "activity",
      scale: share,
      ...(opponent && { opponent }),
    }),
  },
  move_to: {
    name: "Move",
    controls: ({ pick, districts }) =>
      pick("To", "to", [["", "Choose one…"], ...districtOptions(districts)]),
    keys: ({ to }, { ids }) => ids[to] && { move_to: ids[to] },
  },
  split: {
    name: "Split",
    controls: ({ share }) => share("Share that breaks away", "share"),
    keys: ({ share }) => ({ split: share }),
  },
  merge: {
    name: "Merge",
    controls: ({ pick, agent }) =>
      pick("Into", "into", [["", "Choose one…"], ...agent.others.map((name) => [name, name])]),
    keys: ({ into }) => into && { merge: into },
  },
};

function deedForm(player, agent) {
  const { view, settings, stage } = player;
  const saved = view.draft.agent?.key === view.agent ? view.draft.agent : {};
  const draft = { ...AGENT_DRAFT, ...saved, key: view.agent };
  const set = (key) => (value) =>
    player.choose({ draft: { ...view.draft, agent: { ...draft, [key]: value } } });
  const offered = agent.actions.filter((name) => name in DEEDS);
  const chosen = offered.includes(draft.deed) ? draft.deed : offered[0];
  if (!chosen) return null;
  const pick = (label, key, options) => labeled(label, choice(options, draft[key], set(key)));
  const share = (label, key) => slider(label, { value: draft[key], low: 0, high: 1 }, set(key));
  const keys = DEEDS[chosen].keys(draft, stage.districts);
  const start = () =>
    player.edit("intervene", { change: { group: agent.id, ...keys, start: view.step + 1 } });
  return [
    heading("Intervene on it"),
    labeled(
      "Do",
      choice(
        offered.map((name) => [name, DEEDS[name].name]),
        chosen,
        set("deed"),
      ),
    ),
    DEEDS[chosen].controls({ share, pick, agent, districts: stage.districts }),
    button(`${DEEDS[chosen].name} it after ${player.when(view.step)}`, start, {
      class: "primary wide",
      "data-key": "deed",
      disabled: !keys || view.step >= settings.steps,
    }),
    hint(
      view.step >= settings.steps
        ? "The run ends here. Go back a step."
        : "Its size is your assumption.",
    ),
  ];
}

export function agentPart(player) {
  return panelPart(player, "Why", "frame form", () => {
    const agent = player.view.agent !== null && player.frame?.agent;
    if (!agent) return null;
    if (!agent.name) return hint("That one is not on the map at this step.");
    const rows = (pairs) => pairs.map(([name, value]) => [titled(name), number(value)]);
    return [
      heading(agent.name),
      h(
        "p",
        {},
        "In ",
        button(
          player.stage.districts.names[agent.district],
          () => player.show({ district: agent.district, agent: null }),
          { class: "quiet" },
        ),
        player.settings.arm && `. ${armName(player)}`,
      ),
      agent.facts.length > 0 && table(["About it", ""], rows(agent.facts)),
      agent.partners.length > 0 &&
        table(["Pairs", `Recent events a ${player.stage.unit}`], rows(agent.partners)),
      deedForm(player, agent),
    ];
  });
}
