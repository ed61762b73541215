// The row of charts under the maps: each outcome over time, and the difference between the arms.
import { Chart } from "./charts.js";
import { ARM_COLORS, DIFFERENCE_COLOR, OBSERVED_COLOR, keyEntry } from "./colors.js";
import { button } from "./controls.js";
import { fill, h } from "./elements.js";
import { counted, minus, number, signed, spoken, titled } from "./words.js";

const MOST_CHARTS = 4;

/** The name of the baseline, or of the arm in view. */
export const armName = ({ settings }, arm = settings.arm ? 1 : 0) =>
  arm ? `With “${spoken(settings.arm)}”` : "Baseline";

/** The time axis of a chart that begins at `first`, which is below 0 if it shows the past. */
export function timeAxis(player, first, last = player.settings.steps) {
  const { settings, stage } = player;
  const date = (step) => (step < 0 ? stage.past.at(step) : settings.dates[step]);
  return {
    span: [first, last],
    labels: [first, ...(first < 0 ? [0] : []), last].map((step) => [step, date(step)]),
    marks: settings.starts.map((start) => start - 1).filter((at) => at >= first && at <= last),
    when: (step) => (step < 0 ? date(step) : titled(player.when(step))),
  };
}

/** Each arm's latest value, in the arm's color. */
export function armReadings(series) {
  return series.map((values, arm) => [
    arm > 0 && " → ",
    h("span", { style: `color: ${ARM_COLORS[arm]}` }, number(values.at(-1))),
  ]);
}

/** The recorded past, joined to the value at step 0, and then a line for each arm. */
export function armLines(player, past, series, from = 0) {
  const observed = {
    from: -past.length,
    color: OBSERVED_COLOR,
    kind: "observed",
    name: "Recorded",
  };
  return [
    ...(past.length ? [{ ...observed, values: [...past, series[0][0]] }] : []),
    ...series.map((values, arm) => ({
      values,
      from,
      color: ARM_COLORS[arm],
      name: armName(player, arm),
    })),
  ];
}

function ensembleParts(bands, colors) {
  const mean = { kind: "mean", name: "Mean of 200 runs" };
  return {
    bands: bands.map((band, arm) => ({ ...band, color: colors[arm], name: "9 runs in 10" })),
    means: bands.map((band, arm) => ({ ...mean, values: band.mean, color: colors[arm] })),
  };
}

function seriesOf(player, name) {
  return player.traces.map(({ totals }) =>
    totals[player.rowOf(name)].slice(0, player.frame.step + 1),
  );
}

function levelChart(player, name) {
  const { summed, range, past } = player.stage.fields[player.rowOf(name)];
  const series = seriesOf(player, name);
  const { bands, means } = ensembleParts(player.ensemble?.bands[name]?.arms ?? [], ARM_COLORS);
  return {
    title: `${titled(name)}, ${summed ? "total" : "mean"}`,
    reading: armReadings(series),
    // A field that hardly moves should look so.
    range: summed ? [0, range[1]] : [range[0] - Math.abs(range[0]) / 20, range[1]],
    ...timeAxis(player, -past.length),
    bands,
    lines: [...means, ...armLines(player, past, series)],
  };
}

function differenceChart(player, name) {
  const [baseline, arm] = seriesOf(player, name);
  const values = arm.map((value, step) => minus(value, baseline[step]));
  const band = player.ensemble?.bands[name]?.difference;
  const { bands, means } = ensembleParts(band ? [band] : [], [DIFFERENCE_COLOR]);
  const reach = player.settings.reaches[name][1];
  return {
    title: `Difference in ${spoken(name)}`,
    reading: h("span", { style: `color: ${DIFFERENCE_COLOR}` }, signed(values.at(-1))),
    range: [-reach, reach],
    ...timeAxis(player, 0),
    bands,
    lines: [...means, { values, color: DIFFERENCE_COLOR, name: "Difference" }],
  };
}

/** How many runs have each total, as the content of a chart. */
export function runsChart(title, runs) {
  const [low, high] = [Math.min(...runs), Math.max(...runs)];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 12 || 1));
  const width = [1, 2, 5, 10]
    .map((times) => times * unit)
    .find((size) => (high - low) / size <= 16);
  const bins = Map.groupBy(runs, (total) => Math.floor(total / width));
  const [first, last] = [low, high].map((total) => Math.floor(total / width));
  return {
    title,
    bars: [...bins].map(([bin, own]) => [bin, own.length]),
    range: [0, 1],
    span: [first - 0.6, last + 0.6],
    labels: [first, Math.round((first + last) / 2), last].map((bin) => [bin, number(bin * width)]),
    when: (bin) =>
      `${number(bin * width)} to under ${number((bin + 1) * width)}: ${counted(bins.get(bin).length, "run")}`,
  };
}

export function trendArea(player, live) {
  const charts = Array.from({ length: MOST_CHARTS }, () => new Chart());
  const key = h("div.key");
  const many = button("Run 200 times", async () => {
    many.setAttribute("aria-busy", "true");
    await player.runEnsemble();
    many.removeAttribute("aria-busy");
  });
  player.on("frame", () => {
    if (!player.frame) return;
    const { frame, settings, stage, ensemble } = player;
    const room = MOST_CHARTS - (settings.arm ? 1 : 0);
    const first = settings.outcomes.slice(0, room);
    const names = first.includes(frame.field) ? first : [...first.slice(0, room - 1), frame.field];
    const contents = names.map((name) => levelChart(player, name));
    if (settings.arm) contents.push(differenceChart(player, frame.field));
    charts.forEach((chart, place) => {
      chart.element.hidden = place >= contents.length;
      if (contents[place]) chart.draw(contents[place]);
    });
    if (key.settings === settings && key.ensemble === ensemble) return;
    fill(
      Object.assign(key, { settings, ensemble }),
      stage.past.length > 0 && keyEntry("past", "Recorded"),
      keyEntry("solid", `Baseline, run ${settings.replicate}`, ARM_COLORS[0]),
      settings.arm && [
        keyEntry("solid", `${armName(player)}, on the same luck`, ARM_COLORS[1]),
        keyEntry("start", "It starts"),
      ],
      ensemble && [
        keyEntry("dashed", "Mean of 200 runs", ARM_COLORS[0]),
        keyEntry("wide", "9 runs in 10", ARM_COLORS[0]),
      ],
    );
  });
  const row = h(
    "div.charts",
    {},
    charts.map((chart) => chart.element),
  );
  return h("div.card.trends", {}, row, h("div.foot", {}, key, live && many));
}
