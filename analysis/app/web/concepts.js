// A cognitive map as boxes and arrows, for the editor and for a district's live values.
import { clamp, s } from "./dom.js";
import { signed, spoken } from "./words.js";

export const CONCEPT_BOX = [102, 38];
const LETTERS_IN_A_LINE = 16;

/** The pixel at which a place, with x and y from 0 to 1, is drawn in a canvas of that size. */
export function conceptPixel(place, size) {
  return place.map((share, axis) => CONCEPT_BOX[axis] / 2 + 4 + share * (size[axis] - CONCEPT_BOX[axis] - 8));
}

export function conceptPlace(pixel, size) {
  const share = (at, axis) => (at - CONCEPT_BOX[axis] / 2 - 4) / (size[axis] - CONCEPT_BOX[axis] - 8);
  return pixel.map((at, axis) => clamp(share(at, axis), 0, 1));
}

/** Where a ray from a box's center toward a point leaves the box. */
function boxEdge(center, toward) {
  const along = toward.map((at, axis) => at - center[axis]);
  const reach = Math.min(...along.map((length, axis) => (CONCEPT_BOX[axis] / 2 + 2) / Math.abs(length || 1e-9)));
  return center.map((at, axis) => at + along[axis] * Math.min(reach, 1));
}

/** An arrow that bends, so that two opposite links stay apart. A negative one is dashed. */
export function conceptArrow(from, to, weight, attributes = {}, withWeight = false) {
  const [across, down] = [to[0] - from[0], to[1] - from[1]];
  const itself = !across && !down;
  const bend = itself
    ? [from[0], from[1] - 60]
    : [from[0] + across / 2 - down * 0.14, from[1] + down / 2 + across * 0.14];
  const [start, end] = itself
    ? [-14, 14].map((aside) => [from[0] + aside, from[1] - CONCEPT_BOX[1] / 2])
    : [boxEdge(from, bend), boxEdge(to, bend)];
  const curve = `M${start}Q${bend} ${end}`;
  const angle = (Math.atan2(end[1] - bend[1], end[0] - bend[0]) * 180) / Math.PI;
  const [x, y] = [0, 1].map((axis) => (start[axis] + 2 * bend[axis] + end[axis]) / 4);
  return s(
    "g",
    { ...attributes, class: `link ${weight < 0 ? "lowers" : "raises"} ${attributes.class ?? ""}` },
    s("title", {}, signed(weight)),
    s("path", { class: "reach", d: curve }),
    s("path", { class: "shaft", d: curve, "stroke-width": 0.8 + 2.2 * Math.abs(weight) }),
    s("polygon", { points: "1,0 -8,-4.5 -8,4.5", transform: `translate(${end}) rotate(${angle})` }),
    withWeight && s("text", { x, y: y + 4 }, signed(weight)),
  );
}

/** A box with a name, and a second line for a value or else for the rest of a long name. */
export function conceptBox(name, pixel, attributes = {}, value = null) {
  const [width, height] = CONCEPT_BOX;
  const whole = spoken(name);
  const cut = whole.length > LETTERS_IN_A_LINE && value === null ? whole.lastIndexOf(" ", LETTERS_IN_A_LINE) : -1;
  const fit = (text) => (text.length > LETTERS_IN_A_LINE + 1 ? `${text.slice(0, LETTERS_IN_A_LINE)}…` : text);
  const lines = (cut > 0 ? [whole.slice(0, cut), whole.slice(cut + 1)] : [whole]).map(fit);
  if (value !== null) lines.push(value);
  return s(
    "g",
    { ...attributes, class: `concept ${attributes.class ?? ""}`, transform: `translate(${pixel})` },
    s("title", {}, whole),
    s("rect", { x: -width / 2, y: -height / 2, width, height, rx: 8 }),
    lines.map((line, row) => s("text", { y: 4 + 14 * row - 7 * (lines.length - 1) }, line)),
  );
}
