// Small charts of lines, bands and bars, and the row of them under the maps.
import { ARM_COLORS, DIFFERENCE_COLOR } from "./colors.js";
import { button, clamp, fill, h, s, whenResized } from "./dom.js";
import { minus, number, signed, titled } from "./words.js";

const MARGIN = { left: 44, right: 10, top: 8, bottom: 19 };

/** Round ticks that cover a range. */
function roundTicks(low, high) {
  if (high - low < 1e-9)
    [low, high] = low ? [low - Math.abs(low) / 10, low + Math.abs(low) / 10] : [0, 1];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 3));
  const gap = [1, 2, 5, 10].map((times) => times * unit).find((size) => (high - low) / size <= 3.5);
  const first = Math.floor(low / gap + 1e-9);
  const length = Math.ceil(high / gap - 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * gap);
}

/** Grid lines, labels and the shade over the observed past. */
function chartAxes({ x, y, right, bottom }, { span, ticks, labels, marks }) {
  const anchor = (at) => (at === span[0] ? "start" : at === span[1] ? "end" : "middle");
  const room = (at) => Math.min(x(at) - MARGIN.left, right - x(at));
  const fitting = labels.filter(
    ([at, text]) => anchor(at) !== "middle" || room(at) > 11 * (text.length ?? 0),
  );
  const past = {
    x: MARGIN.left,
    y: MARGIN.top,
    width: x(0) - MARGIN.left,
    height: bottom - MARGIN.top,
  };
  return [
    span[0] <= -1 && s("rect", { class: "past", ...past }),
    ticks.map((tick) => [
      s("line", {
        class: tick ? "grid" : "zero",
        x1: MARGIN.left,
        x2: right,
        y1: y(tick),
        y2: y(tick),
      }),
      s("text", { x: MARGIN.left - 5, y: y(tick) + 4, "text-anchor": "end" }, number(tick)),
    ]),
    span[0] <= -1 && past.width > 54 && s("text", { x: past.x + 3, y: bottom - 4 }, "observed"),
    fitting.map(([at, text]) =>
      s("text", { x: x(at), y: bottom + 15, "text-anchor": anchor(at) }, text),
    ),
    marks.map((at) =>
      s("line", { class: "mark", x1: x(at), x2: x(at), y1: MARGIN.top, y2: bottom }),
    ),
  ];
}

function chartData({ x, y }, { lines, bands, bars }) {
  const width = clamp(0.8 * (x(1) - x(0)), 2, 36);
  const points = (values, from) =>
    values.map((value, index) =>
      value === null ? "gap" : `${x(from + index).toFixed(1)},${y(value).toFixed(1)}`,
    );
  return [
    bars.map(([at, value]) =>
      s("rect", {
        class: "bar",
        x: x(at) - width / 2,
        width,
        y: y(value),
        height: y(0) - y(value),
      }),
    ),
    bands.map(({ low, high, color }) => {
      const edge = [...points(low, 0), ...points(high, 0).reverse()].filter(
        (point) => point !== "gap",
      );
      return s("polygon", { class: "band", fill: color, points: edge.join(" ") });
    }),
    lines.map(({ values, from = 0, color, kind = "" }) => {
      const pieces = points(values, from).join(" ").split("gap");
      const end = { cx: x(from + values.length - 1), cy: y(values.at(-1)), r: 3, fill: color };
      return [
        pieces.map((piece) =>
          s("polyline", { class: `line ${kind}`, stroke: color, points: piece }),
        ),
        !kind && values.at(-1) !== null && s("circle", end),
      ];
    }),
  ];
}

export class Chart {
  constructor() {
    [this.title, this.reading, this.axes, this.data] = [h("b"), h("span"), s("g"), s("g")];
    this.svg = s("svg", { role: "img" }, this.axes, this.data);
    const plot = h("div.plot", {}, this.svg);
    this.element = h("figure.chart", {}, h("figcaption", {}, this.title, this.reading), plot);
    whenResized(plot, (...size) => {
      this.size = size;
      if (this.content) this.draw(this.content);
    });
  }

  /**
   * `span` is the first and last x, and `range` the least that the y axis covers. A line begins at
   * its `from`. `labels` are [x, text], `bars` are [x, y] and `marks` are upright rules.
   */
  draw(content) {
    this.content = content;
    const {
      title,
      reading,
      span,
      range,
      labels,
      lines = [],
      bands = [],
      bars = [],
      marks = [],
    } = content;
    fill(this.reading, reading);
    if (this.title.textContent !== title) {
      this.title.textContent = title;
      this.svg.setAttribute("aria-label", `Chart: ${title}`);
    }
    if (!this.size) return;
    const drawn = [range, bars.map((bar) => bar[1]), lines.map((line) => line.values)]
      .concat(bands.map((band) => [band.low, band.high]))
      .flat(2)
      .filter((value) => value !== null);
    const ticks = roundTicks(
      drawn.reduce((a, b) => Math.min(a, b)),
      drawn.reduce((a, b) => Math.max(a, b)),
    );
    const [right, bottom] = [this.size[0] - MARGIN.right, this.size[1] - MARGIN.bottom];
    const x = (at) => MARGIN.left + ((at - span[0]) / (span[1] - span[0])) * (right - MARGIN.left);
    const y = (value) =>
      bottom - ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (bottom - MARGIN.top);
    // Laying out text is the costly part, so the axes are drawn only when they change.
    const axes = { span, ticks, labels, marks, size: this.size };
    if (this.axesKey !== JSON.stringify(axes))
      fill(this.axes, chartAxes({ x, y, right, bottom }, axes));
    this.axesKey = JSON.stringify(axes);
    fill(this.data, chartData({ x, y }, { lines, bands, bars }));
  }
}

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

/** The recorded past, joined to the value at step 0. */
export function observedLine(past, start) {
  return { values: [...past, start], from: -past.length, color: "#7b8591", kind: "observed" };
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
  return {
    title: titled(name),
    reading: armReadings(series),
    // A field that hardly moves should look so.
    range: count ? [0, range[1]] : [range[0] - Math.abs(range[0]) / 20, range[1]],
    ...timeAxis(player, -past.length),
    bands,
    lines: [
      observedLine(past, series[0][0]),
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
