// Armed groups as lettered markers with trails.
import { s } from "./dom.js";

export const TRAIL_STEPS = 12;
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
    if (taken.every((other) => Math.hypot(other[0] - place[0], other[1] - place[1]) >= gap)) return place;
  }
}

/** `history` holds each group's place at each step, latest last, and `unit` is a pixel's length. */
export function groupMarks(names, history, unit) {
  const radius = names.length > FEW_GROUPS || unit > 2 ? 8 : 11;
  const [trails, markers, taken] = [[], [], []];
  names.forEach((name, group) => {
    const trail = history.map((places) => places[group]).filter(([x]) => x !== null);
    if (history.at(-1)[group][0] === null) return;
    const place = freePlace(trail.at(-1), taken, 1.7 * radius * unit);
    taken.push(place);
    // Three strokes on top of one another, so that the trail fades with age.
    const stretch = (share) => [...trail.slice(-TRAIL_STEPS * share), place].join(" ");
    trails.push([1, 1 / 2, 1 / 4].map((share) => s("polyline", { class: "trail", points: stretch(share) })));
    markers.push(
      s(
        "g",
        { class: "group", "data-group": name, transform: `translate(${place}) scale(${unit})` },
        s("title", {}, name),
        s("circle", { r: radius }),
        s("text", { "font-size": radius * 0.95, dy: "0.36em" }, initials(name)),
      ),
    );
  });
  return [trails, markers];
}
