// What stands or moves on a map: symbols, single agents with their trails, and crowds.
import { keyEntry, nthColor } from "./colors.js";
import { fill, h, s } from "./elements.js";
import { titled } from "./words.js";

export const TRAIL_STEPS = 24;
const TRAIL_LENGTHS = [TRAIL_STEPS, TRAIL_STEPS, 10, 4];
const MARKER_RADIUS = 10;
const NAMES_IN_THE_KEY = 8;
const SYMBOLS = {
  speck: "M-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0Z",
  dot: "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0Z",
  square: "M-4.5-4.5h9v9h-9Z",
  triangle: "M0-6 5.5 4h-11Z",
  diamond: "M0-6 6 0 0 6-6 0Z",
  star: "M0-9 2.4-3.2 8.6-2.8 3.8 1.2 5.3 7.3 0 4-5.3 7.3-3.8 1.2-8.6-2.8-2.4-3.2Z",
  cross: "M0-1.4 3-4.4 4.4-3 1.4 0 4.4 3 3 4.4 0 1.4-3 4.4-4.4 3-1.4 0-4.4-3-3-4.4Z",
};
const KIND_SYMBOLS = ["dot", "triangle", "square", "diamond"];

const kindLook = (place) => [KIND_SYMBOLS[place % KIND_SYMBOLS.length], nthColor(place)];

/** A symbol in pixels. Its rim contrasts with its color, so it shows on any ground. */
export function symbol(shape, color = "#17293a", transform = null) {
  const stroke = ["#fff", "white"].includes(color) ? "#17293a" : "#fff";
  return s("path", { class: "symbol", d: SYMBOLS[shape], fill: color, stroke, transform });
}

export function symbolEntry(shape, color, text) {
  return keyEntry(s("svg", { viewBox: "-9 -9 18 18" }, symbol(shape, color)), text);
}

/** The place of the nth of many things, spread evenly around a point. */
export function spiral([x, y], nth, gap) {
  const reach = 0.6 * gap * Math.sqrt(nth);
  return [x + reach * Math.cos(2.4 * nth), y + reach * Math.sin(2.4 * nth)];
}

/** The nearest point, on a spiral, at which a marker covers none of those already placed. */
function freePlace(point, taken, gap) {
  for (let turn = 0; ; turn++) {
    const place = spiral(point, turn, gap);
    if (taken.every((other) => Math.hypot(other[0] - place[0], other[1] - place[1]) >= gap))
      return place;
  }
}

/** Two letters for each name, and different ones for each. */
export function initialsOf(names) {
  const used = new Set();
  return names.map((name, place) => {
    const words = (name.match(/[\p{L}\p{N}]+/gu) ?? ["?"]).map((word) => [...word]);
    const [first, ...others] = words.flat();
    const seconds = [...words.slice(1).map((word) => word[0].toUpperCase()), ...others];
    const choices = seconds.map((second) => first.toUpperCase() + second);
    const initials = choices.find((each) => !used.has(each)) ?? String(place + 1);
    used.add(initials);
    return initials;
  });
}

/**
 * Single agents of any kind, as markers that are made once and then moved. An agent is
 * { key, name, kind, label, place, trail }. It is a disc if it has a `label`, such as its initials,
 * and else its kind's symbol.
 */
export class MarkerLayer {
  /** `kinds` lists the kinds' names, which fixes their looks. `onpick(key)` answers a click. */
  constructor(map, { kinds = [], onpick } = {}) {
    Object.assign(this, { map, kinds: [...kinds], onpick, made: new Map(), agents: [] });
    [this.trails, this.markers] = [s("g"), s("g")];
    this.element = s("g", { class: "markers" }, this.trails, this.markers);
  }

  look(kind) {
    if (!this.kinds.includes(kind)) this.kinds.push(kind);
    return kindLook(this.kinds.indexOf(kind));
  }

  make({ key, name, kind, label }) {
    const made = { name, label };
    const tell = (event) => {
      event.stopPropagation();
      this.map.point(null);
      this.map.tell(made.name, made.place);
    };
    const pick = (event) => {
      if (event.type === "keydown" && event.key !== "Enter") return;
      event.stopPropagation();
      this.onpick?.(key);
    };
    const acts = { onpointermove: tell, onpointerdown: tell, onclick: pick, onkeydown: pick };
    const role = this.onpick ? { role: "button", tabindex: label ? 0 : -1 } : { role: "img" };
    made.marker = s(
      "g",
      { class: "marker", "data-agent": key, "aria-label": name, ...role, ...acts },
      label
        ? [s("circle", { r: MARKER_RADIUS }), s("text", { y: 3.8 }, label)]
        : symbol(...this.look(kind)),
    );
    made.marker.addEventListener("focus", tell);
    // Strokes of several lengths on top of one another make a trail that fades with age.
    made.strokes = (label ? TRAIL_LENGTHS : []).map((_, layer) =>
      s("polyline", { class: layer ? "trail" : "casing" }),
    );
    this.markers.append(made.marker);
    this.trails.append(...made.strokes);
    return made;
  }

  draw(agents) {
    this.agents = agents;
    const present = new Map(agents.map((agent) => [agent.key, agent]));
    for (const [key, { marker, strokes, name, label }] of this.made) {
      if (present.get(key)?.name === name && present.get(key).label === label) continue;
      for (const part of [marker, ...strokes]) part.remove();
      this.made.delete(key);
    }
    const [{ unit }, taken, crowds] = [this.map, [], {}];
    for (const agent of agents) {
      if (!this.made.has(agent.key)) this.made.set(agent.key, this.make(agent));
      const made = this.made.get(agent.key);
      made.place = agent.label
        ? freePlace(agent.place, taken, 1.8 * MARKER_RADIUS * unit)
        : spiral(agent.place, (crowds[agent.place] = (crowds[agent.place] ?? -1) + 1), 9 * unit);
      if (agent.label) taken.push(made.place);
      made.marker.setAttribute("transform", `translate(${made.place}) scale(${unit})`);
      made.strokes.forEach((stroke, layer) => {
        const trail = (agent.trail ?? []).slice(-TRAIL_LENGTHS[layer]);
        stroke.setAttribute("points", [...trail, made.place].join(" "));
      });
    }
  }

  /** The key to the markers last drawn. `unit` is the name of a step, such as "month". */
  entries(unit = "step") {
    const labeled = this.agents.filter(({ label }) => label);
    const kinds = new Set(this.agents.filter(({ label }) => !label).map(({ kind }) => kind));
    const entry = ({ label, name }) => keyEntry(h("i", {}, label), name);
    return [
      labeled.length > NAMES_IN_THE_KEY
        ? entry({ ...labeled[0], name: `${titled(labeled[0].kind)}: point at one for its name` })
        : labeled.map(entry),
      [...kinds].map((kind) => symbolEntry(...this.look(kind), `${titled(kind)}, one each`)),
      labeled.some(({ trail }) => trail?.length) &&
        keyEntry("trail", `Path over the last ${TRAIL_STEPS} ${unit}s`),
    ];
  }
}

/** Kinds with too many agents for markers, as discs that leave the districts' colors in view. */
export class CrowdLayer {
  constructor(map) {
    Object.assign(this, { map, crowds: [], element: s("g") });
  }

  /** `crowds` are { kind, counts }, with a head count for each district. */
  draw(crowds) {
    this.crowds = crowds;
    const { points, spans } = this.map.districts;
    const widths = spans.toSorted((a, b) => a - b);
    const widest = 0.4 * (widths[widths.length >> 1] || 40);
    const discs = ({ counts }, place) => {
      const most = counts.reduce((one, other) => Math.max(one, other));
      const disc = (count, district) => {
        const [[x, y], r] = [points[district], +(widest * Math.sqrt(count / most)).toFixed(1)];
        return r > 0 ? `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0` : "";
      };
      const d = Array.from(counts, disc).join("");
      return s("path", { class: "crowd", d, style: `fill: ${nthColor(place)}` });
    };
    fill(this.element, crowds.map(discs));
  }

  entries() {
    return this.crowds.map(({ kind }, place) =>
      keyEntry("crowd", `${titled(kind)}: a disc's area is its district's share`, nthColor(place)),
    );
  }
}
