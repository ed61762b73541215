// Why one district is as it is: its history, what each rule did there, and its neighbors.
import { Chart } from "./charts.js";
import { ColorScale } from "./colors.js";
import { conceptColumn } from "./concepts.js";
import { choice, heading, hint, labeled, redraw, table } from "./controls.js";
import { fill, h } from "./elements.js";
import { panelPart } from "./shell.js";
import { armLines, armName, armReadings, timeAxis } from "./trends.js";
import { number, signed, titled } from "./words.js";

const PANEL_WIDTH = 330;
const CONCEPT_ROW = 68;

/** Every district, by name, as options of a list. */
export function districtOptions({ names, provinces, ids }) {
  const label = (name, index) =>
    name + (provinces ? `, ${provinces[index]}` : name === ids[index] ? "" : ` (${ids[index]})`);
  const order = new Intl.Collator("en", { numeric: true });
  return names
    .map((name, index) => [String(index), label(name, index)])
    .sort((a, b) => order.compare(a[1], b[1]));
}

/** A cognitive map that is drawn once. `update()` shows the inspected district's values on it. */
function liveConceptMap(player, layout) {
  const [size, boxes] = [[PANEL_WIDTH, layout.rows * CONCEPT_ROW], []];
  const picture = conceptColumn(layout, size, [98, 45], (pen, name) => {
    const [row, box] = [player.rowOf(name), pen.concept(name, { "data-concept": name }, "–")];
    boxes.push({ row, box, scale: new ColorScale(player.stage.fields[row].scale) });
    return box;
  });
  function update() {
    for (const { row, box, scale } of boxes) {
      const values = player.frame.why.values.map((arm) => arm[row]);
      const style = `--fill: ${scale.color(values.at(-1))}; --ink: ${scale.ink(values.at(-1))}`;
      const text = [...new Set(values.map((value) => value?.toFixed(2) ?? "–"))].join(" → ");
      if (box.getAttribute("style") !== style) box.setAttribute("style", style);
      if (box.lastChild.textContent !== text) box.lastChild.textContent = text;
    }
  }
  const key = hint(
    player.settings.arm && "Each box has the baseline's value, and then any other in the arm. ",
    "A solid arrow raises and a dashed one lowers. The links are assumed.",
  );
  return { parts: [heading("Its cognitive map"), picture, key], update };
}

function neighborTable(player, { districts, values, pushes, unlisted }) {
  if (!districts.length) return [heading("Its neighbors"), hint("It has none.")];
  const { names } = player.stage.districts;
  const fixed = (push) =>
    (push >= 5e-5 ? "+" : push <= -5e-5 ? "−" : "") + Math.abs(push).toFixed(4);
  const rows = districts.map((index, row) => [
    names[index],
    number(values[row]),
    ...pushes.map(({ parts }) => fixed(parts[row])),
  ]);
  if (unlisted) rows.push([`and ${unlisted} more`]);
  if (pushes.length)
    rows.push([h("b", {}, "Together"), "", ...pushes.map(({ total }) => h("b", {}, fixed(total)))]);
  const header = [
    "Neighbor",
    `${titled(player.frame.field)} before`,
    ...pushes.map(({ target }) => `Push on ${target}`),
  ];
  return [
    heading(pushes.length ? "What each neighbor pushed" : "Its neighbors"),
    table(header, rows),
  ];
}

function historyChart(player) {
  const { why, field, step } = player.frame;
  const { scale } = player.stage.fields[player.rowOf(field)];
  const last = why.first ? step : Math.min(player.settings.steps, Math.max(step, 120));
  return {
    title: `${titled(field)} here`,
    reading: armReadings(why.history),
    range: scale.open ? [0, 0] : [scale.low, scale.high],
    ...timeAxis(player, why.first - why.past.length, last),
    lines: armLines(player, why.past, why.history, why.first),
  };
}

/** What bears on the field in view, and then the rest. */
function districtReasons(player, live) {
  const { why, step } = player.frame;
  const sentences = ([rule, texts]) => [
    heading(titled(rule)),
    texts.map((text) =>
      h(
        "p.told",
        {},
        text.replace(/^./, (letter) => letter.toUpperCase()),
      ),
    ),
  ];
  const signalTable = (title, signals = []) =>
    signals.length > 0 && [
      heading(title),
      table(
        ["Signal", "Value"],
        signals.map(([name, value]) => [titled(name), signed(value)]),
      ),
    ];
  const first = [
    live && !step && hint("Take a step to see what acts on it."),
    why.neighbors &&
      player.settings.arm &&
      h("p.whose", {}, `${armName(player)}, in ${player.when(step)}:`),
    why.own?.map(sentences),
    signalTable("What bore on it in phase 1", why.signals),
    why.neighbors && neighborTable(player, why.neighbors),
  ];
  const rest = [why.others?.map(sentences), signalTable("What else it heard", why.other_signals)];
  return [first, rest];
}

/** `agentPart` shows the agent that was clicked, in the live app. */
export function whyPanel(player, live, agentPart = null) {
  const [chart, first, pictures, rest] = [new Chart(), h("div"), h("div"), h("div")];
  let maps = null;
  const top = panelPart(player, "Why", "form", () => {
    const { district, agent } = player.view;
    const options = [["", "Choose one…"], ...districtOptions(player.stage.districts)];
    const pick = (index) => player.show({ district: index ? Number(index) : null, agent: null });
    const more = live ? "what each rule and each neighbor did there" : "its cognitive map";
    return [
      labeled("District", choice(options, district, pick)),
      district === null &&
        agent === null &&
        h(
          "div.empty",
          {},
          h("b", {}, "Click a district to ask why."),
          hint(`You will see its history, and ${more}.`),
          live && player.stage.kinds.length > 0 && hint("You can click a marker too."),
        ),
    ];
  });
  player.on("settings", () => (maps = null));
  player.on("frame form", () => {
    if (!player.frame || player.view.panel !== "Why") return;
    for (const part of [chart.element, first, pictures, rest]) part.hidden = !player.frame.why;
    if (!player.frame.why) return;
    chart.draw(historyChart(player));
    const reasons = districtReasons(player, live);
    [first, rest].forEach((part, at) => redraw(part, reasons[at]));
    if (!maps) {
      maps = player.frame.why.maps
        .filter(({ concepts }) => concepts.every((name) => player.rowOf(name) >= 0))
        .map((map) => liveConceptMap(player, map));
      fill(
        pictures,
        maps.map(({ parts }) => parts),
      );
    }
    for (const { update } of maps) update();
  });
  return [top, agentPart, chart.element, first, pictures, rest];
}
