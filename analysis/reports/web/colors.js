// Color scales that color-blind readers can tell apart, and the keys to colors and marks.
import { clamp, h, percentOf, s } from "./elements.js";
import { chance, compact, number, signed } from "./words.js";

export const ARM_COLORS = ["#39424e", "#0072b2"];
export const DIFFERENCE_COLOR = "#b34700";
export const OBSERVED_COLOR = "#7b8591";
// Okabe and Ito's palette.
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const TINTS = [
  "#9cc8e3",
  "#f0bf99",
  "#99d8c7",
  "#ebc9dc",
  "#f7ef9e",
  "#c5bfe6",
  "#cfe3a3",
  "#e6a3a3",
  "#d9c7a3",
  "#d3f0f5",
];
const MISSING_COLOR = "#b9c0c8";
const SHADES = 49;
// Both ramps change steadily in lightness: cream to brown, and blue through white to red.
const RISING = ["#fdfaf0", "#fde9ae", "#fbc25e", "#ee8b2a", "#c2540a", "#6e2807"];
const TWO_SIDED = ["#124984", "#4393c3", "#b4d6e8", "#f8f8f7", "#f9c3a6", "#d6604d", "#8a0b25"];

export const nthColor = (place) => PALETTE[place % PALETTE.length];

function shadesOf(stops) {
  const channels = stops.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
  return Array.from({ length: SHADES }, (_, shade) => {
    const place = (shade / (SHADES - 1)) * (stops.length - 1);
    const left = Math.min(Math.floor(place), stops.length - 2);
    const mix = (value, at) =>
      Math.round(value + (channels[left + 1][at] - value) * (place - left));
    return `rgb(${channels[left].map(mix)})`;
  });
}

const RISING_SHADES = shadesOf(RISING);
const TWO_SIDED_SHADES = shadesOf(TWO_SIDED);

/**
 * One entry of a key. `sample` is an element, or a kind of stroke: solid, dashed, wide (a band),
 * block, start (an upright rule), past, trail, area (where an intervention acts), province, country.
 */
export function keyEntry(sample, text, color) {
  const style = color ? `color: ${color}` : null;
  return h("span", {}, typeof sample === "string" ? h(`u.${sample}`, { style }) : sample, text);
}

export const missingEntry = (text = "No data") => keyEntry("block", text, MISSING_COLOR);

/** The scale of a change, which may go either way. */
export const around0 = (reach) => ({ low: -reach, high: reach, root: true, open: true });

/**
 * `root` spreads out small values, as counts need. `open` marks ends that values may pass.
 * `chances` shows values from 0 to 1 in percent.
 */
export class ColorScale {
  constructor({ low, high, root, open, chances }) {
    Object.assign(this, { low, high, open, chances, twoSided: low < 0 });
    this.bend = root ? (value) => Math.sign(value) * Math.sqrt(Math.abs(value)) : (value) => value;
    this.ticks = (root ? [0, 0.25, 1] : [0, 0.5, 1]).map((share) => low + share * (high - low));
    if (root && high >= 4) this.ticks[1] = Math.floor(this.ticks[1]);
    if (this.twoSided) this.ticks = [low, 0, high];
  }

  share(value) {
    const [low, high] = [this.bend(this.low), this.bend(this.high)];
    return clamp((this.bend(value) - low) / (high - low), 0, 1);
  }

  color(value) {
    if (value == null) return MISSING_COLOR;
    const shades = this.twoSided ? TWO_SIDED_SHADES : RISING_SHADES;
    return shades[Math.round(this.share(value) * (SHADES - 1))];
  }

  /** The color of text that can be read on a value's color. */
  ink(value) {
    const share = this.share(value ?? 0);
    return (this.twoSided ? Math.abs(share - 0.5) > 0.36 : share > 0.74) ? "#fff" : "#111";
  }

  text(value) {
    return (this.chances ? chance : this.twoSided ? signed : number)(value);
  }

  /** The key to the colors, under what they measure and its unit. */
  legend(measure = "", unit = "") {
    const title = [measure, unit].filter(Boolean).join(", ");
    const text = (tick) =>
      (this.open && tick === this.high ? "≥ " : this.open && tick < 0 ? "≤ " : "") +
      (this.twoSided && tick > 0 ? "+" : "") +
      (this.chances ? `${number(100 * tick)}%` : compact(tick));
    const shades = this.twoSided ? TWO_SIDED_SHADES : RISING_SHADES;
    const ramp = shades.map((fill, x) => s("rect", { x, width: 1.5, height: 1, fill }));
    const label = `${title || "Legend"}, from ${text(this.low)} to ${text(this.high)}`;
    return h(
      "div.legend",
      { role: "img", "aria-label": label },
      title && h("div.measure", {}, title),
      s("svg", { class: "ramp", viewBox: `0 0 ${SHADES} 1`, preserveAspectRatio: "none" }, ramp),
      h(
        "div.ticks",
        {},
        this.ticks.map((tick) =>
          h("span", { style: `left: ${percentOf(this.share(tick), 1)}` }, text(tick)),
        ),
      ),
    );
  }
}

/** Values that are places in a list of names. Past ten, colors repeat and there is no key. */
export class CategoryScale {
  constructor(names) {
    this.names = names;
  }

  color(value) {
    return value == null ? MISSING_COLOR : TINTS[value % TINTS.length];
  }

  text(value) {
    return this.names[value] ?? number(null);
  }

  legend(title = "") {
    const keyed = this.names.length <= TINTS.length ? this.names : [];
    const entries = keyed.map((name, value) => keyEntry("block", name, this.color(value)));
    return h("div.key", {}, title && h("span", {}, title), entries);
  }
}
