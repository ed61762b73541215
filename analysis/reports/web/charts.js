// Small charts of lines, bands and bars. Marks are placed in percent, so text keeps its size.
import { OBSERVED_COLOR, keyEntry, nthColor } from "./colors.js";
import { ARROW_KEYS, clamp, fill, h, percentOf, s, textWidth, whenResized } from "./elements.js";
import { compact, number } from "./words.js";

const MARGIN = { right: 10, top: 8, bottom: 20 };
const PLOT_SIDE = 1000;
const LABEL_GAP = 12;

/** Round ticks that cover a range. */
function roundTicks(low, high, most) {
  if (!(high - low >= 1e-9))
    [low, high] =
      low && low <= high ? [low - Math.abs(low) / 10, low + Math.abs(low) / 10] : [0, 1];
  const unit = 10 ** Math.floor(Math.log10((high - low) / most));
  const gap = [1, 2, 5, 10]
    .map((times) => times * unit)
    .find((size) => (high - low) / size <= most);
  const first = Math.floor(low / gap + 1e-9);
  const length = Math.ceil(high / gap - 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => +((first + index) * gap).toPrecision(12));
}

/** Ticks as text, with more digits if three would not tell them apart. */
function tickTexts(ticks) {
  const texts = ticks.map(compact);
  return new Set(texts).size === ticks.length ? texts : ticks.map(String);
}

/** Those of the labels that touch no other: the two ends first, and then the rest as listed. */
function fittingLabels(labels, span, width) {
  const kept = [];
  const atEnd = ([at]) => span.includes(at);
  for (const [at, text] of [...labels.filter(atEnd), ...labels.filter((each) => !atEnd(each))]) {
    const [x, length] = [((at - span[0]) / (span[1] - span[0])) * width, textWidth(text)];
    const anchor = x < length / 2 - 20 ? "start" : x > width - length / 2 + 8 ? "end" : "middle";
    const left = x - length * { start: 0, middle: 0.5, end: 1 }[anchor];
    const clear = (other) =>
      left > other.right + LABEL_GAP || left + length < other.left - LABEL_GAP;
    if (kept.every(clear)) kept.push({ at, text, anchor, left, right: left + length });
  }
  return kept;
}

/** Grid lines, labels, upright rules and the shade over the observed past. */
function chartAxes({ x, y, width }, { span, ticks, labels, marks }) {
  const [across, down] = [x, y].map((place) => (value) => percentOf(place(value), PLOT_SIDE));
  const past = span[0] <= -1 ? (x(0) / PLOT_SIDE) * width : 0;
  return [
    past > 0 && s("rect", { class: "past", width: across(0), height: "100%" }),
    tickTexts(ticks).map((text, place) => {
      const level = down(ticks[place]);
      return [
        s("line", { class: ticks[place] ? "grid" : "zero", x2: "100%", y1: level, y2: level }),
        s("text", { x: -5, y: level, dy: 4, "text-anchor": "end" }, text),
      ];
    }),
    past > 54 && s("text", { x: 3, y: 11 }, "observed"),
    fittingLabels(labels, span, width).map(({ at, text, anchor }) =>
      s("text", { class: "when", x: across(at), y: "100%", dy: 16, "text-anchor": anchor }, text),
    ),
    marks.map((at) => s("line", { class: "mark", x1: across(at), x2: across(at), y2: "100%" })),
  ];
}

/** A series' values by x. They begin at its `from`, unless its `at` lists each one's place. */
function byPlace(series, values) {
  return new Map(
    values.map((value, index) => [series.at?.[index] ?? (series.from ?? 0) + index, value]),
  );
}

/** Stretches without a gap, each as a list of [x, value]. */
function stretches(points) {
  const found = [[]];
  for (const point of points) point[1] === null ? found.push([]) : found.at(-1).push(point);
  return found.filter((stretch) => stretch.length);
}

/** A line is wider by each later one that runs along it, so that it shows on both sides. */
function lineWidth(line, later, { y, height }) {
  const near = (PLOT_SIDE * 2) / height;
  const covers = ({ points, kind }) =>
    kind === line.kind &&
    [...line.points].filter(([at, value]) => Math.abs(y(points.get(at)) - y(value)) < near).length >
      line.points.size / 4;
  return (line.kind ? 1.3 : 1.7) + 2 * Math.min(3, later.filter(covers).length);
}

function chartData(frame, lines, bands) {
  const { x, y } = frame;
  const path = (points) =>
    points.map(([at, v]) => `${x(at).toFixed(1)},${y(v).toFixed(1)}`).join(" ");
  const step = x(1) - x(0);
  const dot = ([at, value], color, r = 3) =>
    s("circle", {
      cx: percentOf(x(at), PLOT_SIDE),
      cy: percentOf(y(value), PLOT_SIDE),
      r,
      fill: color,
    });
  const bar = ([at, value]) => {
    const width = Math.min(0.8 * step, (36 * PLOT_SIDE) / frame.width);
    return value
      ? `M${(x(at) - width / 2).toFixed(1)} ${y(0)}V${y(value).toFixed(1)}h${width.toFixed(1)}V${y(0)}Z`
      : "";
  };
  const area = ({ lows, highs, color }) =>
    stretches(lows).map((low) => {
      const edge = [...low, ...low.map(([at]) => [at, highs.get(at)]).reverse()];
      const lone = low.length === 1 && { stroke: color, "stroke-width": 12 };
      return s("polygon", { class: "band", fill: color, points: path(edge), ...lone });
    });
  const stroke = (line, place) => {
    const { points, color, kind = "" } = line;
    if (kind === "bars")
      return s("path", { class: "bar", fill: color, d: [...points].map(bar).join("") });
    const look = { stroke: color, "stroke-width": lineWidth(line, lines.slice(place + 1), frame) };
    return stretches(points).map((each) =>
      s("polyline", { class: `line ${kind}`, ...look, points: path(each) }),
    );
  };
  const dots = ({ points, color, kind }) =>
    kind !== "bars" &&
    stretches(points).map((each) => (!kind || each.length === 1) && dot(each.at(-1), color));
  const box = { viewBox: `0 0 ${PLOT_SIDE} ${PLOT_SIDE}`, preserveAspectRatio: "none" };
  return [s("svg", box, bands.map(area), lines.map(stroke)), lines.map(dots)];
}

/** The key to a chart's named lines and bands. */
export function chartEntries({ lines = [], bands = [] }) {
  const sample = { bars: "block", mean: "dashed" };
  const named = (list) => list.filter(({ name }) => name);
  const ranges = new Map(
    named(bands)
      .reverse()
      .map((band) => [band.name, band.color]),
  );
  return [
    named(lines).map(({ name, color, kind }) => keyEntry(sample[kind] ?? "solid", name, color)),
    [...ranges].map(([name, color]) =>
      keyEntry("wide", name, bands.length > 1 ? OBSERVED_COLOR : color),
    ),
  ];
}

export class Chart {
  constructor() {
    [this.title, this.reading, this.data] = [h("b"), h("span"), s("g")];
    this.cursor = s("line", { class: "cursor", y2: "100%", hidden: true });
    // In a picture of their own, the axes' texts are not laid out again whenever the data change.
    this.axes = s("svg", { "aria-hidden": "true" });
    this.svg = s("svg", { role: "img" }, this.data, this.cursor);
    this.tip = h("div.tip", { role: "status", hidden: true });
    this.plot = h("div.plot", { tabindex: 0 }, this.axes, this.svg, this.tip);
    this.element = h("figure.chart", {}, h("figcaption", {}, this.title, this.reading), this.plot);
    this.pointed = null;
    this.listen();
    whenResized(this.plot, (...size) => this.resize(...size));
  }

  resize(...size) {
    this.size = size;
    if (this.content) this.draw(this.content);
  }

  /**
   * `span` is the first and last x, and `range` the least that the y axis covers. `lines` are
   * { values, from, color, kind, name } and `bands` { low, high, from, color, name }. `labels` are
   * [x, text], `bars` [x, y], and `marks` upright rules. `when(x)` names the x under the pointer.
   */
  draw(content) {
    const { title, reading, span, range = [], labels, bars = [], marks = [] } = content;
    fill(this.reading, reading);
    if (this.content?.title !== title) {
      fill(this.title, title);
      this.svg.setAttribute("aria-label", `Chart: ${title}`);
    }
    this.content = content;
    if (!this.size) return;
    this.lines = [
      ...(bars.length ? [{ kind: "bars", color: nthColor(0), points: new Map(bars) }] : []),
      ...(content.lines ?? []).map((line) => ({ ...line, points: byPlace(line, line.values) })),
    ];
    this.bands = (content.bands ?? []).map((band) => ({
      ...band,
      lows: byPlace(band, band.low),
      highs: byPlace(band, band.high),
    }));
    const drawn = [
      ...this.lines.map(({ points }) => points),
      ...this.bands.flatMap((band) => [band.lows, band.highs]),
    ]
      .flatMap((points) => [...points.values()])
      .concat(range)
      .filter((value) => value !== null);
    const ticks = roundTicks(
      drawn.reduce((a, b) => Math.min(a, b), Infinity),
      drawn.reduce((a, b) => Math.max(a, b), -Infinity),
      this.size[1] > 140 ? 5 : 3.5,
    );
    this.left = Math.ceil(Math.max(24, ...tickTexts(ticks).map((text) => textWidth(text))) + 7);
    const frame = (this.frame = {
      width: this.size[0] - this.left - MARGIN.right,
      height: this.size[1] - MARGIN.top - MARGIN.bottom,
      x: (at) => ((at - span[0]) / (span[1] - span[0] || 1)) * PLOT_SIDE,
      y: (value) => (1 - (value - ticks[0]) / (ticks.at(-1) - ticks[0])) * PLOT_SIDE,
    });
    // Laying out text is the costly part, so the axes are drawn only when they change.
    const axes = { span, ticks, labels, marks, size: this.size };
    if (this.axesKey !== JSON.stringify(axes)) {
      this.plot.setAttribute("style", `--left: ${this.left}px`);
      fill(this.axes, chartAxes(frame, axes));
    }
    this.axesKey = JSON.stringify(axes);
    fill(this.data, chartData(frame, this.lines, this.bands));
    if (this.pointed !== null) this.point(this.pointed);
  }

  /** Every x at which something is drawn, in order. */
  places() {
    const all = [...this.lines.map(({ points }) => points), ...this.bands.map(({ lows }) => lows)];
    return [...new Set(all.flatMap((points) => [...points.keys()]))].sort((a, b) => a - b);
  }

  /** Show every series' value at one x, or none. */
  point(at) {
    this.pointed = at;
    for (const part of [this.tip, this.cursor]) part.toggleAttribute("hidden", at === null);
    if (at === null) return;
    const { when = String } = this.content;
    const row = ({ name, color }, text) =>
      h("div", {}, h("u", { style: `background: ${color}` }), name && `${name}: `, text);
    const range = ({ lows, highs }) => `${number(lows.get(at))} to ${number(highs.get(at))}`;
    const lines = this.lines.filter(({ points }) => points.has(at));
    const bands = this.bands.filter(({ lows }) => lows.has(at));
    const own = (line) => bands.find((band) => band.color === line.color && !line.kind);
    fill(
      this.tip,
      h("b", {}, when(at)),
      lines.map((line) =>
        row(line, [number(line.points.get(at)), own(line) && ` (${range(own(line))})`]),
      ),
      bands
        .filter((band) => !lines.some((line) => own(line) === band))
        .map((band) => row(band, range(band))),
    );
    const share = this.frame.x(at) / PLOT_SIDE;
    for (const end of ["x1", "x2"]) this.cursor.setAttribute(end, percentOf(share, 1));
    const [x, width] = [this.left + share * this.frame.width, this.tip.offsetWidth];
    const left = clamp(share > 0.5 ? x - 8 - width : x + 8, 0, Math.max(0, this.size[0] - width));
    this.tip.style.translate = `${left}px 0`;
  }

  listen() {
    const on = (type, handle) => this.plot.addEventListener(type, handle);
    const follow = (event) => {
      if (!this.frame) return;
      const { left, width } = this.svg.getBoundingClientRect();
      const away = (at) => Math.abs(this.frame.x(at) / PLOT_SIDE - (event.x - left) / width);
      const nearer = (best, at) => (best === null || away(at) < away(best) ? at : best);
      this.point(this.places().reduce(nearer, null));
    };
    on("pointerdown", follow);
    on("pointermove", follow);
    on("pointerleave", (event) => event.pointerType !== "touch" && this.point(null));
    on("pointercancel", () => this.point(null));
    on("blur", () => this.point(null));
    on("keydown", (event) => {
      const [move] = ARROW_KEYS[event.key] ?? [];
      if (!move || !this.frame) return;
      const places = this.places();
      this.point(places[clamp(places.indexOf(this.pointed) + move, 0, places.length - 1)] ?? null);
      event.preventDefault();
      event.stopPropagation();
    });
  }
}
