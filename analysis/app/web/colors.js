// Color scales that color-blind readers can tell apart, and their legends.
import { clamp, h } from "./dom.js";
import { number, signed } from "./words.js";

export const ARM_COLORS = ["#39424e", "#0072b2"];
export const DIFFERENCE_COLOR = "#b34700";
const MISSING_COLOR = "#b9c0c8";
const SHADES = 49;
// Both ramps change steadily in lightness: cream to brown, and blue through white to red.
const RISING = ["#fdfaf0", "#fde9ae", "#fbc25e", "#ee8b2a", "#c2540a", "#6e2807"];
const TWO_SIDED = ["#124984", "#4393c3", "#b4d6e8", "#f8f8f7", "#f9c3a6", "#d6604d", "#8a0b25"];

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

/** The scale of a change, which may go either way. */
export const around0 = (reach) => ({ low: -reach, high: reach, root: true, open: true });

/** `root` spreads out small values, as counts need. `open` marks ends that values may pass. */
export class ColorScale {
  constructor({ low, high, root, open }) {
    Object.assign(this, { low, high, open, twoSided: low < 0 });
    this.bend = root ? (value) => Math.sign(value) * Math.sqrt(Math.abs(value)) : (value) => value;
    this.ticks = (root ? [0, 0.25, 1] : [0, 0.5, 1]).map((share) => low + share * (high - low));
    if (root && high >= 4) this.ticks = this.ticks.map(Math.floor);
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

  legend() {
    const text = (tick) =>
      (this.open && tick === this.high ? "≥ " : this.open && tick < 0 ? "≤ " : "") +
      (this.twoSided ? signed : number)(tick);
    const ramp = `background: linear-gradient(90deg, ${this.twoSided ? TWO_SIDED : RISING})`;
    return h(
      "div.legend",
      { role: "img", "aria-label": `Legend, from ${number(this.low)} to ${number(this.high)}` },
      h("div.ramp", { style: ramp }),
      this.ticks.map((tick) =>
        h("span", { style: `left: ${100 * this.share(tick)}%` }, text(tick)),
      ),
    );
  }
}
