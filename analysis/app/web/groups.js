// Armed groups as lettered markers with trails.
import { s } from "./dom.js";

export const TRAIL_STEPS = 24;
const TRAIL_LENGTHS = [TRAIL_STEPS, 10, 4];
const MARKER_RADIUS = 10;
const FEW_GROUPS = 12;

export function initials(name) {
  const words = name.match(/[\p{L}\p{N}]+/gu) ?? ["?"];
  return words.length > 1 ? (words[0][0] + words[1][0]).toUpperCase() : words[0].slice(0, 2);
}

/** The nearest point, on a spiral, at which a marker covers none of those already placed. */
function freePlace([x, y], taken, gap) {
  for (let turn = 0; ; turn++) {
    const reach = 0.6 * gap * Math.sqrt(turn);
    const place = [x + reach * Math.cos(2.4 * turn), y + reach * Math.sin(2.4 * turn)];
    if (taken.every((other) => Math.hypot(other[0] - place[0], other[1] - place[1]) >= gap))
      return place;
  }
}

/** One map's markers, which are made once and then moved. */
export class GroupLayer {
  constructor(names) {
    this.small = names.length > FEW_GROUPS;
    // Strokes of several lengths on top of one another make a trail that fades with age.
    this.trails = names.map(() => TRAIL_LENGTHS.map(() => s("polyline", { class: "trail" })));
    this.markers = names.map((name) =>
      s(
        "g",
        { class: "group", "data-group": name, role: "img", "aria-label": name },
        s("circle", { r: MARKER_RADIUS }),
        s("text", { y: 3.5 }, initials(name)),
      ),
    );
    this.element = s("g", {}, this.trails, this.markers);
  }

  /** `history` holds each group's place at each step, latest last. `unit` is a pixel's length. */
  draw(history, unit) {
    const size = unit * (this.small || unit > 2 ? 0.8 : 1);
    const taken = [];
    this.markers.forEach((marker, group) => {
      const dormant = history.at(-1)[group][0] === null;
      for (const part of [marker, ...this.trails[group]]) part.toggleAttribute("hidden", dormant);
      if (dormant) return;
      const trail = history.map((places) => places[group]).filter(([x]) => x !== null);
      const place = freePlace(trail.at(-1), taken, 1.7 * MARKER_RADIUS * size);
      taken.push(place);
      marker.setAttribute("transform", `translate(${place}) scale(${size})`);
      this.trails[group].forEach((stroke, at) =>
        stroke.setAttribute("points", [...trail.slice(-TRAIL_LENGTHS[at]), place].join(" ")),
      );
    });
  }
}
