// The panels on the model itself: its sliders, its cautions, and what it rests on.
import {
  button,
  factList,
  fill,
  h,
  heading,
  hint,
  labeled,
  numberBox,
  redraw,
  slider,
} from "./dom.js";
import { spoken, titled } from "./words.js";

const QUIET_MILLISECONDS = 500;

function ruleSliders(player, { name: rule, type, sliders }) {
  const one = (each) =>
    slider(titled(each.label), each, (value) =>
      player.change("set_parameter", { rule, name: each.name, value }, `${rule}.${each.name}`),
    );
  const weights = sliders.filter(({ name }) => name.startsWith("weights."));
  return (
    sliders.length > 0 &&
    h(
      "section",
      { "aria-label": titled(rule) },
      h("h3", {}, titled(rule), type !== rule && h("small", {}, spoken(type))),
      sliders.filter((each) => !weights.includes(each)).map(one),
      weights.length > 0 &&
        h("details", {}, h("summary", {}, `Weights of ${weights.length} links`), weights.map(one)),
    )
  );
}

export function settingsPanel(player) {
  const [run, rules] = [h("div.triple"), h("div")];
  const drawRules = () =>
    fill(
      rules,
      player.settings.rules.map((rule) => ruleSliders(player, rule)),
    );
  const restore = button("Restore the sliders", async () => {
    await player.change("restore_parameters");
    drawRules();
  });
  function drawRun() {
    const box = (label, key, min, max) =>
      labeled(
        label,
        numberBox(player.settings[key], { min, max }, (value) =>
          player.setRun({ [key]: value }).then(drawRun),
        ),
      );
    redraw(
      run,
      box("Steps", "steps", 1, player.settings.most_steps),
      box("Seed", "seed", 0, 2 ** 31),
      box("Run", "replicate", 0, 9999),
    );
  }
  player.on("stage", drawRules);
  player.on("settings", drawRun);
  const about = hint(
    "A slider changes the model from step 0, on the same luck. To change it in mid-run, intervene.",
  );
  return h("div", {}, run, about, rules, restore);
}

/** A strip that warns of a model that washes out. It is checked once the sliders rest. */
export function cautionStrip(player) {
  const strip = h("div.cautions", { role: "status" });
  let timer;
  player.on("settings", () => {
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const cautions = (await player.ask("cautions", {}, "cautions")) ?? [];
      fill(
        strip,
        cautions.map((text) => h("p.caution", {}, text)),
      );
    }, QUIET_MILLISECONDS);
  });
  return strip;
}

const STATUSES = ["observed", "fitted", "assumed"];

export function aboutPanel(player) {
  const element = h("div");
  player.on("settings", () => {
    const { stage, settings } = player;
    const entry = ({ status, subject, detail }) =>
      h(
        "div.basis",
        {},
        h(`span.status.${status}`, {}, status),
        h("b", {}, subject),
        h("p", {}, detail),
      );
    fill(
      element,
      stage.note && h("p.caution", {}, stage.note),
      heading("What is fitted and what is assumed"),
      STATUSES.map((status) => settings.basis.filter((each) => each.status === status).map(entry)),
      settings.arms.length > 0 && heading("Interventions"),
      factList(Object.fromEntries(settings.arms.map(({ name, does }) => [name, does.join("; ")]))),
      heading("The data"),
      factList(stage.facts),
    );
  });
  return element;
}
