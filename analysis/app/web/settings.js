// The panels on the model itself: its sliders, its cautions, and what it rests on.
import { button, factList, heading, hint, labeled, numberBox, redraw, slider } from "./controls.js";
import { h } from "./elements.js";
import { panelPart } from "./shell.js";
import { counted, spoken, titled } from "./words.js";

const QUIET_MILLISECONDS = 500;
const STATUSES = ["observed", "fitted", "assumed"];

/** A rule's parameter as a slider. Settings and Build both show it so, and so cannot disagree. */
export function parameterSlider(player, rule, name, label = null) {
  const { sliders = [] } = player.settings.rules.find((each) => each.name === rule) ?? {};
  const found = sliders.find((each) => each.name === name);
  const move = (value, drag) => player.edit("set_parameter", { rule, name, value }, drag);
  return found && slider(label ?? titled(found.label), found, move);
}

function ruleSliders(player, { name: rule, type, note, sliders }) {
  const one = ({ name }) => parameterSlider(player, rule, name);
  const explained = (each) => {
    const control = one(each);
    if (each.about && !each.idle) control.append(hint(each.about));
    return control;
  };
  const weights = sliders.filter(({ name }) => name.startsWith("weights."));
  return (
    sliders.length > 0 &&
    h(
      "section",
      { "aria-label": titled(rule) },
      h("h3", {}, titled(rule), type !== rule && h("small", {}, spoken(type))),
      sliders.filter((each) => !weights.includes(each)).map(explained),
      note && hint(note),
      weights.length > 0 &&
        h(
          "details",
          {},
          h("summary", {}, `Weights of ${counted(weights.length, "link")}`),
          weights.map(one),
        ),
    )
  );
}

export function settingsPanel(player) {
  return panelPart(player, "Settings", "form", () => {
    const { settings } = player;
    const box = (label, key, min, max) =>
      labeled(
        label,
        numberBox(settings[key], { min, max }, (value) => player.edit("set_run", { key, value })),
      );
    return [
      h(
        "div.triple",
        {},
        box("Steps", "steps", 1, settings.most_steps),
        box("Seed", "seed", 0, 2 ** 31),
        box("Run", "replicate", 0, 9999),
      ),
      hint(
        "A slider changes the model from step 0, on the same luck. To change it in mid-run, intervene.",
      ),
      settings.rules.map((rule) => ruleSliders(player, rule)),
      button("Restore the sliders", () => player.edit("restore_parameters")),
    ];
  });
}

/** A strip that warns of a model that washes out. It is checked once edits and play rest. */
export function cautionStrip(player) {
  const strip = h("div.cautions", { role: "status" });
  let [timer, checked] = [null, null];
  async function check() {
    if (player.playing) return (timer = setTimeout(check, QUIET_MILLISECONDS));
    const cautions = (await player.ask("cautions", {}, "cautions")) ?? [];
    redraw(
      strip,
      cautions.map((text) => h("p.caution", {}, text)),
    );
  }
  player.on("frame", () => {
    if (checked === player.revision) return;
    checked = player.revision;
    clearTimeout(timer);
    timer = setTimeout(check, QUIET_MILLISECONDS);
  });
  return strip;
}

export function aboutPanel(player) {
  return panelPart(player, "About", "form", () => {
    const { stage, settings } = player;
    const entry = ({ status, subject, detail }) =>
      h(
        "div.basis",
        {},
        h(`span.status.${status}`, {}, status),
        h("b", {}, titled(subject)),
        h("p", {}, spoken(detail)),
      );
    return [
      heading("What is fitted and what is assumed"),
      STATUSES.map((status) => settings.basis.filter((each) => each.status === status).map(entry)),
      settings.arms.length > 0 && heading("Interventions"),
      factList(
        Object.fromEntries(settings.arms.map(({ name, does }) => [titled(name), does.join("; ")])),
      ),
      heading("The data"),
      factList(stage.facts),
    ];
  });
}
