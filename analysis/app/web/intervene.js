// Start and remove interventions, and read what 200 runs say of them.
import { button, checkBox, choice, heading, hint, labeled, numberBox, table } from "./controls.js";
import { h } from "./elements.js";
import { panelPart } from "./shell.js";
import { districtOptions } from "./why.js";
import { counted, number, signed, spoken, titled } from "./words.js";

const ACTIONS = [
  ["scale", "Multiply by"],
  ["push", "Push by"],
  ["hold", "Hold at"],
];
const SIDES = [
  ["above", "Above"],
  ["below", "Below"],
];
const ISOLATE = "\nisolate";

function ensembleResult({ ensemble, settings, stage }) {
  if (!ensemble) return null;
  const area = (name) => {
    const rows = ensemble.effects
      .filter((row) => row.area === name)
      .map((row) => [
        titled(row.outcome),
        number(row.baseline),
        [
          h("b", {}, signed(row.difference)),
          row.relative !== null && ` (${signed(Number((100 * row.relative).toPrecision(2)))}%)`,
          h("small", {}, `${signed(row.low)} to ${signed(row.high)}`),
        ],
      ]);
    const place = name === "all" ? "Everywhere" : "Where it acts";
    return table([place, "Baseline", `Change with “${spoken(settings.arm)}”`], rows);
  };
  const levels = Object.entries(ensemble.bands).map(([name, { overall }]) => [
    titled(name),
    number(overall.mean),
    `${number(overall.low)} to ${number(overall.high)}`,
  ]);
  return h(
    "div",
    { "data-key": "ensemble", "aria-live": "polite" },
    heading(`200 runs of ${counted(settings.steps, stage.unit)}`),
    settings.arm
      ? [area("all"), area("targeted")]
      : table(["Outcome", "Mean", "9 runs in 10"], levels),
    hint(
      "Counts are totals, and the rest are means. ",
      settings.arm &&
        "Under each change is the 95% interval of its mean. It follows from the model's assumptions, and is no estimate of a real effect.",
    ),
  );
}

function interventionList(player) {
  const entry = ({ name, does, running }) =>
    h(
      running ? "div.running" : "div.resting",
      { "data-key": name },
      h(
        "p.chosen",
        {},
        h("b", {}, titled(name), running && h("small", {}, "running")),
        button("Remove", () => player.edit("remove_intervention", { name }), {
          class: "quiet",
          "aria-label": `Remove ${spoken(name)}`,
        }),
      ),
      does.map((text) => h("p", {}, `It ${text}.`)),
    );
  const own = player.settings.arms.filter(({ combines }) => !combines);
  return own.length > 0 && [heading("In this scenario"), own.map(entry)];
}

/** The districts that were clicked, with the province or district that the list shows. */
function chosenDistricts({ view, stage: { districts } }) {
  const { place = "" } = view.draft;
  const inList = (_, index) =>
    place === String(index) || place === `p${districts.provinces?.[index]}`;
  return [...new Set([...view.selected, ...[...districts.ids.keys()].filter(inList)])];
}

/** Districts as a scenario's place: whole provinces by their names, and the rest by their ids. */
function placeOf(chosen, { ids, provinces, province_keys: keys }) {
  const inside = new Set(chosen);
  const partial = new Set(provinces?.filter((_, index) => !inside.has(index)));
  const whole = (index) => keys?.[index] && !partial.has(provinces[index]);
  const province = [...new Set(chosen.filter(whole).map((index) => keys[index]))];
  const district = chosen.filter((index) => !whole(index)).map((index) => ids[index]);
  return { ...(province.length && { province }), ...(district.length && { district }) };
}

function placeForm(player, set) {
  const { districts } = player.stage;
  const chosen = chosenDistricts(player);
  const keep = (selected) =>
    player.choose({ selected, draft: { ...player.view.draft, place: "" } });
  const provinces = [...new Set(districts.provinces ?? [])].filter(Boolean).sort();
  const options = [
    ["", "Choose one…"],
    ...provinces.map((name) => [`p${name}`, `All of ${name}`]),
    ...districtOptions(districts),
  ];
  const names = chosen.slice(0, 3).map((index) => districts.names[index]);
  const text = `${counted(chosen.length, "district")}: ${names.join(", ")}${chosen.length > 3 ? "…" : ""}`;
  return [
    heading("Where"),
    h(
      "p.chosen",
      {},
      chosen.length
        ? [h("span", {}, text), button("Clear", () => keep([]), { class: "quiet" })]
        : "Everywhere, until you click districts on the map.",
    ),
    h(
      "div.row.acting",
      {},
      labeled("Province or district", choice(options, player.view.draft.place, set("place"))),
      button("Add", () => keep(chosen)),
    ),
  ];
}

/** The form's values. The usual action is a push on a concept, and a factor on anything else. */
function interventionDraft(player, targets) {
  const { stage, view } = player;
  const target = targets.some(([name]) => name === view.draft.target)
    ? view.draft.target
    : targets[0][0];
  const action = stage.fields[player.rowOf(target)]?.scale.open === false ? "push" : "scale";
  const watched =
    player.rowOf(view.draft.watched) < 0 ? player.settings.outcomes[0] : view.draft.watched;
  const usual = { amount: 0.5, lasts: null, triggered: false, side: "above", level: 1 };
  return { ...usual, ...view.draft, action: view.draft.action || action, target, watched };
}

async function startIntervention(player, draft) {
  const { target, action, amount, lasts, triggered, watched, side, level } = draft;
  const change = target === ISOLATE ? { isolate: true } : { target, [action]: amount };
  change.start = player.view.step + 1;
  if (triggered) change.when = { field: watched, [side]: level };
  if (lasts) Object.assign(change, triggered ? { lasts } : { end: change.start + lasts - 1 });
  const chosen = chosenDistricts(player);
  if (chosen.length) change.where = placeOf(chosen, player.stage.districts);
  if (await player.edit("intervene", { change }))
    player.choose({ selected: [], draft: { ...player.view.draft, place: "" } });
}

function interventionForm(player) {
  const { settings, stage, view } = player;
  const parameters = settings.rules.flatMap((rule) =>
    rule.sliders.map(({ name, label }) => [
      `${rule.name}.${name}`,
      `${titled(rule.name)}: ${label}`,
    ]),
  );
  const targets = [
    ...settings.targets.map((name) => [name, titled(name.replace(".", ": "))]),
    [ISOLATE, "Close the borders around them"],
    ...parameters,
  ];
  const draft = interventionDraft(player, targets);
  const set = (key) => (value) =>
    player.choose({
      draft: { ...view.draft, [key]: value, ...(key === "target" && { action: "" }) },
    });
  const pick = (label, key, options) => labeled(label, choice(options, draft[key], set(key)));
  const box = (label, key, limits) => labeled(label, numberBox(draft[key], limits, set(key)));
  const fields = stage.fields.map(({ name }) => [name, titled(name)]);
  const over = view.step >= settings.steps;
  return h(
    "div",
    { "data-key": "form" },
    placeForm(player, set),
    heading("What"),
    pick("Target", "target", targets),
    draft.target !== ISOLATE &&
      h(
        "div.pair",
        {},
        pick("Action", "action", ACTIONS),
        box("Amount", "amount", { step: "any" }),
      ),
    checkBox("Only after a field passes a level there", draft.triggered, set("triggered")),
    draft.triggered &&
      h(
        "div.triple",
        {},
        pick("When", "watched", fields),
        pick("Is", "side", SIDES),
        box("Level", "level", { step: "any" }),
      ),
    box("Steps it lasts", "lasts", {
      min: 1,
      max: settings.most_steps,
      placeholder: draft.triggered ? "1, each time" : "To the end",
    }),
    button(
      `Start intervention after ${player.when(view.step)}`,
      () => startIntervention(player, interventionDraft(player, targets)),
      { class: "primary wide", "data-key": "start", disabled: over },
    ),
    over && hint("The run ends here. Go back a step, or lengthen it under Settings."),
  );
}

export function intervenePanel(player) {
  return panelPart(player, "Intervene", "form step", () => [
    ensembleResult(player),
    interventionForm(player),
    interventionList(player),
  ]);
}
