// The charts under the maps: each outcome over all districts, up to the step in view.
import { Chart } from "./chart.js";
import { ARM_COLORS, DIFFERENCE_COLOR } from "./colors.js";
import { button } from "./controls.js";
import { fill, h } from "./dom.js";
import { minus, number, signed, titled } from "./words.js";

const MOST_CHARTS = 4;

/** The time axis of a chart that begins at `first`, which is below 0 if it shows the past. */
export function timeAxis({ settings, stage }, first, last = settings.steps) {
  const label = (step) => [step, step < 0 ? stage.first : settings.dates[step]];
  return {
    span: [first, last],
    labels: [first, ...(first < 0 ? [0] : []), last].map(label),
    marks: settings.starts.map((start) => start - 1).filter((at) => at >= first && at <= last),
  };
}

/** Each arm's latest value, in the arm's color. */
export function armReadings(series) {
  return series.map((values, arm) => [
    arm > 0 && " → ",
    h("span", { style: `color: ${ARM_COLORS[arm]}` }, number(values.at(-1))),
  ]);
}

function ensembleParts(bands, colors) {
  return {
    bands: bands.map((band, arm) => ({ ...band, color: colors[arm] })),
    means: bands.map(({ mean }, arm) => ({ values: mean, color: colors[arm], kind: "mean" })),
  };
}

function seriesOf(player, name) {
  return player.traces.map(({ totals }) =>
    totals[player.rowOf(name)].slice(0, player.frame.step + 1),
  );
}

function levelChart(player, name) {
  const { count, range, past } = player.stage.fields[player.rowOf(name)];
  const series = seriesOf(player, name);
  const { bands, means } = ensembleParts(player.ensemble?.bands[name]?.arms ?? [], ARM_COLORS);
  const observed = {
    values: [...past, series[0][0]],
    from: -past.length,
    color: "#7b8591",
    kind: "observed",
  };
  return {
    title: titled(name),
    reading: armReadings(series),
    // A field that hardly moves should look so.
    range: count ? [0, range[1]] : [range[0] - Math.abs(range[0]) / 20, range[1]],
    ...timeAxis(player, -past.length),
    bands,
    lines: [
      observed,
      ...means,
      ...series.map((values, arm) => ({ values, color: ARM_COLORS[arm] })),
    ],
  };
}

function differenceChart(player, name) {
  const [baseline, arm] = seriesOf(player, name);
  const values = arm.map((value, step) => minus(value, baseline[step]));
  const band = player.ensemble?.bands[name]?.difference;
  const { bands, means } = ensembleParts(band ? [band] : [], [DIFFERENCE_COLOR]);
  const reach = player.settings.reaches[name][1];
  return {
    title: `Difference in ${titled(name).toLowerCase()}`,
    reading: h("span", { style: `color: ${DIFFERENCE_COLOR}` }, signed(values.at(-1))),
    range: [-reach, reach],
    ...timeAxis(player, 0),
    bands,
    lines: [...means, { values, color: DIFFERENCE_COLOR }],
  };
}

export function trendArea(player, live) {
  const charts = Array.from({ length: MOST_CHARTS }, () => new Chart());
  const key = h("div.key");
  const many = button("Run 200 times", async () => {
    if (many.ariaBusy === "true") return;
    many.ariaBusy = "true";
    await player.runEnsemble();
    many.ariaBusy = "false";
  });
  const stroke = (kind, color, text) =>
    h("span", {}, h(`u.${kind}`, { style: `color: ${color}` }), text);
  player.on("frame", () => {
    const { frame, settings, stage, ensemble } = player;
    const room = MOST_CHARTS - (settings.arm ? 1 : 0);
    const first = stage.outcomes.slice(0, room);
    const names = first.includes(frame.field) ? first : [...first.slice(0, room - 1), frame.field];
    const contents = names.map((name) => levelChart(player, name));
    if (settings.arm) contents.push(differenceChart(player, frame.field));
    charts.forEach((chart, place) => {
      chart.element.hidden = place >= contents.length;
      if (contents[place]) chart.draw(contents[place]);
    });
    element.classList.toggle("comparing", Boolean(settings.arm) && !frame.phase);
    fill(
      key,
      stroke("solid", ARM_COLORS[0], `Baseline, run ${settings.replicate}`),
      settings.arm && stroke("solid", ARM_COLORS[1], "Intervention, on the same luck"),
      ensemble && [
        stroke("dashed", ARM_COLORS[0], "Mean of 200 runs"),
        stroke("wide", ARM_COLORS[0], "9 runs in 10"),
      ],
      !ensemble && h("span", {}, "Counts are summed over districts, and the rest averaged."),
    );
  });
  const row = h(
    "div.charts",
    {},
    charts.map((chart) => chart.element),
  );
  const element = h("div.card.trends", {}, row, h("div.foot", {}, key, live && many));
  return element;
}
