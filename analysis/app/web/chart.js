// Small charts: lines with bands over time, and bars.
import { clamp, fill, h, s, whenResized } from "./dom.js";
import { number } from "./words.js";

const MARGIN = { left: 44, right: 10, top: 8, bottom: 19 };

/** Round ticks that cover a range. */
function roundTicks(low, high) {
  if (high - low < 1e-9)
    [low, high] = low ? [low - Math.abs(low) / 10, low + Math.abs(low) / 10] : [0, 1];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 3));
  const gap = [1, 2, 5, 10].map((times) => times * unit).find((size) => (high - low) / size <= 3.5);
  const first = Math.floor(low / gap + 1e-9);
  const length = Math.ceil(high / gap - 1e-9) - first + 1;
  return Array.from({ length }, (_, place) => (first + place) * gap);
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
    values.map((value, place) =>
      value === null ? "gap" : `${x(from + place).toFixed(1)},${y(value).toFixed(1)}`,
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
