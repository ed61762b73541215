// The names on a map: as many as fit without touching, in order of importance.
import { clamp, percentOf, s, textWidth } from "./elements.js";

const TEXT_SIZES = { country: 15, province: 11.5, district: 11, chief: 12 };
const LINE_HEIGHT = 14;
const FEW_IN_VIEW = 45;
const LONGEST_NAME = 26;
// Where a name may stand beside its point, in half widths and in lines.
const BESIDE = [
  [0, -1],
  [0, 1],
  [1, 0],
  [-1, 0],
  [1, -1],
  [-1, 1],
  [-1, -1],
  [1, 1],
];
const NEAR = [0, 1, -1].map((lines) => [0, lines]);

/** A group that stands at a pixel, and keeps its size when the whole map is scaled. */
export function pinned([x, y], [width, height], ...children) {
  return s("svg", { x: percentOf(x, width), y: percentOf(y, height) }, children);
}

function shortened(text) {
  const letters = [...text];
  return letters.length > LONGEST_NAME ? `${letters.slice(0, LONGEST_NAME - 1).join("")}…` : text;
}

/** What might be named. `room` is the width of the place, which its name should not much exceed. */
function candidateNames(map) {
  const { names, ids, points, spans, places, links } = map.districts;
  const district = (index) => ({ text: names[index], at: points[index] });
  const inView = points.map((_, index) => index).filter((index) => map.shows(points[index]));
  const rest = (inView.length <= FEW_IN_VIEW ? inView : [])
    .filter((index) => !map.named.includes(index) && (links.length || names[index] !== ids[index]))
    .map((index) => ({ ...district(index), kind: "district", room: spans[index] }));
  const pinNames = map.pins.map(({ text }) => text);
  const ofKind = (kind) => places.filter((place) => place.kind === kind);
  return [
    ...map.pins.filter(({ text }) => text).map((pin) => ({ ...pin, kind: "chief" })),
    ...ofKind("country"),
    ...map.named
      .filter((index) => !pinNames.includes(names[index]))
      .map((index) => ({ ...district(index), kind: "chief", dot: true })),
    ...rest,
    ...ofKind("province"),
  ].filter(({ at }) => map.shows(at));
}

/** Elements for the names that fit on a map as it is now sized and aimed. */
export function placeNames(map) {
  const taken = map.pins.map(({ at }) => [...map.pixel(at), 14, 14]);
  const candidates = candidateNames(map);
  taken.push(...candidates.filter(({ dot }) => dot).map(({ at }) => [...map.pixel(at), 4, 4]));
  const isFree = ([x, y, width, height]) =>
    y > height / 2 &&
    y < map.pixels[1] - height / 2 &&
    taken.every(
      (box) =>
        2 * Math.abs(box[0] - x) >= box[2] + width || 2 * Math.abs(box[1] - y) >= box[3] + height,
    );
  return candidates.map(({ text, at, kind, room, dot }) => {
    const [name, [x, y]] = [shortened(text), map.pixel(at)];
    const width = textWidth(name, TEXT_SIZES[kind]) + 3;
    if (room && kind !== "country" && width > (1.25 * room) / map.unit) return null;
    // Only in a large place is a name still inside it after moving a line.
    const roomy = kind === "country" || !room || room / map.unit > 6 * LINE_HEIGHT;
    const box = (kind === "chief" ? BESIDE : roomy ? NEAR : [[0, 0]])
      .map(([across, down]) => [
        clamp(x + across * (width / 2 + 7), width / 2, map.pixels[0] - width / 2),
        y + down * (LINE_HEIGHT + (dot ? -3 : 1)),
        width,
        LINE_HEIGHT,
      ])
      .find(isFree);
    if (!box) return null;
    taken.push(box);
    const offset = { x: Math.round(box[0] - x), y: Math.round(box[1] - y + 4) };
    const label = s("text", { class: kind, ...offset }, name);
    return pinned([x, y], map.pixels, dot && s("circle", { class: "spot", r: 2.2 }), label);
  });
}
