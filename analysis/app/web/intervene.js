// Start an intervention on the selected districts, and read what 200 runs say of it.
import {
  actionList,
  button,
  choice,
  fill,
  h,
  heading,
  hint,
  labeled,
  numberBox,
  offer,
  redraw,
  table,
} from "./dom.js";
import { districtOptions } from "./why.js";
import { counted, number, signed, spoken, titled } from "./words.js";

const ACTIONS = [
  ["scale", "Multiply by"],
  ["push", "Push by"],
  ["hold", "Hold at"],
];
const ISOLATE = "\0isolate";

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
    return table([name === "all" ? "Everywhere" : "Where it acts", "Baseline", "Difference"], rows);
  };
  const levels = Object.entries(ensemble.bands).map(([name, { overall }]) => [
    titled(name),
    number(overall.mean),
    `${number(overall.low)} to ${number(overall.high)}`,
  ]);
  return [
    heading(`200 runs of ${counted(settings.steps, stage.unit)}`),
    settings.arm
      ? [area("all"), area("targeted")]
      : table(["Outcome", "Mean", "9 runs in 10"], levels),
    hint(
      "Counts are totals, and the rest are means. ",
      settings.arm &&
        "Under each difference is the 95% interval of its mean. It follows from the model's assumptions, and is no estimate of a real effect.",
    ),
  ];
}

export function intervenePanel(player) {
  const [chosen, running, result] = [h("p.chosen"), h("div"), h("div", { "aria-live": "polite" })];
  const adder = choice([]);
  function addPlace(value) {
    const { provinces } = player.stage.districts;
    const province = value.startsWith("p") && value.slice(1);
    const indices = province
      ? [...provinces.keys()].filter((index) => provinces[index] === province)
      : [Number(value)];
    player.select([...player.selected, ...indices]);
  }
  const target = choice([], null, suggest);
  const action = choice(ACTIONS);
  const amount = numberBox(0.5, { step: "any" }, () => {});
  const length = h("input", { type: "number", min: 1, placeholder: "To the end" });
  const size = h("div.pair", {}, labeled("Action", action), labeled("Amount", amount));
  const start = h("button.primary.wide");

  /** Offer the usual action: a push on a concept, and a factor on anything else. */
  function suggest() {
    const field = player.stage.fields[player.rowOf(target.value)];
    action.value = field && !field.scale.open ? "push" : "scale";
    size.hidden = target.value === ISOLATE;
  }

  async function onsubmit(event) {
    event.preventDefault();
    const change =
      target.value === ISOLATE
        ? { isolate: true }
        : { target: target.value, [action.value]: amount.valueAsNumber };
    change.start = player.query.step + 1;
    if (length.value) change.end = change.start + length.valueAsNumber - 1;
    if (player.selected.size)
      change.where = {
        district: [...player.selected].map((index) => player.stage.districts.ids[index]),
      };
    if (await player.change("intervene", { change })) player.select([]);
  }

  player.on("stage", () => {
    const { districts, fields } = player.stage;
    const provinces = [...new Set(districts.provinces ?? [])].filter(Boolean).sort();
    offer(adder, [
      ...provinces.map((name) => [`p${name}`, `All of ${name}`]),
      ...districtOptions(districts),
    ]);
    const { signals, rules } = player.settings;
    const parameters = rules.flatMap((rule) =>
      rule.sliders.map(({ name }) => `${rule.name}.${name}`),
    );
    offer(target, [
      ...[...new Set([...signals, ...fields.map(({ name }) => name)])].map((name) => [
        name,
        titled(name),
      ]),
      [ISOLATE, "Close the borders around them"],
      ...parameters.map((name) => [name, `Parameter ${spoken(name)}`]),
    ]);
    suggest();
  });
  player.on("view", () => {
    const { selected, query, stage, settings } = player;
    const names = [...selected].slice(0, 3).map((index) => stage.districts.names[index]);
    const clear = button("Clear", () => player.select([]), { class: "quiet" });
    if (chosen.dataset.indices !== String([...selected])) {
      chosen.dataset.indices = [...selected];
      const text = `${counted(selected.size, "district")}: ${names.join(", ")}${selected.size > 3 ? "…" : ""}`;
      fill(
        chosen,
        selected.size
          ? [h("span", {}, text), clear]
          : "Everywhere, until you click districts on the map.",
      );
    }
    start.textContent = `Start intervention after ${player.when(Math.min(query.step, settings.steps))}`;
  });
  player.on("settings", () => {
    const arm = player.settings.arms.find(({ name }) => name === player.settings.arm);
    const stop = button("Remove", () => player.change("compare", { arm: null }), {
      class: "quiet",
    });
    redraw(
      running,
      arm &&
        h(
          "div.running",
          {},
          h("p.chosen", {}, h("b", {}, `Running “${spoken(arm.name)}”`), stop),
          arm.does.map((text) => h("p", {}, `It ${text}.`)),
        ),
    );
  });
  let shown;
  player.on("frame", () => {
    if (shown === player.ensemble) return;
    shown = player.ensemble;
    fill(result, ensembleResult(player));
  });
  const form = h(
    "form",
    { onsubmit },
    heading("Where"),
    chosen,
    actionList("Province or district", adder, "Add", addPlace),
    heading("What"),
    labeled("Target", target),
    size,
    labeled("Steps it lasts", length),
    start,
  );
  return h("div", {}, running, result, form);
}
