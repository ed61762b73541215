// A cognitive map as boxes and arrows, for the editor and for a district's live values.
import { clamp, s, sum, textWidth } from "./elements.js";
import { signed, spoken } from "./words.js";

const WEIGHT_BOX = [42, 17]; // A weight, with room around it.
const WEIGHT_SHARES = [0.5, 0.38, 0.62, 0.27, 0.73, 0.18, 0.82];
const CANVAS_MARGIN = 6;
const CHECKED_SHARES = Array.from({ length: 15 }, (_, index) => (index + 1) / 16);
const SQUARE = 9;

/** The point that lies a share of the way along a curve. */
const along = ([start, bend, end], t) =>
  start.map((at, axis) => (1 - t) ** 2 * at + 2 * t * (1 - t) * bend[axis] + t ** 2 * end[axis]);

/** A name must fit its box closely, so its capitals and its wide and narrow letters count too. */
function nameWidth(letters) {
  const text = letters.join("");
  const count = (pattern) => text.match(pattern)?.length ?? 0;
  const more = 1.5 * count(/\p{Lu}/gu) + 3.5 * count(/[mw]/gi) - 2 * count(/[fijlrt ]/g);
  return textWidth(text) + more;
}

/** A name on one line or two of some width, cut short if need be. */
function nameLines(name, width) {
  const fitting = (letters, ...end) =>
    letters.findLastIndex((_, at) => nameWidth([...letters.slice(0, at + 1), ...end]) <= width) + 1;
  const letters = [...spoken(name)].slice(0, 80);
  const most = fitting(letters);
  if (most === letters.length) return [letters.join("")];
  const space = letters.lastIndexOf(" ", most);
  const rest = letters.slice(space > 0 ? space + 1 : most);
  const second = fitting(rest) < rest.length ? [...rest.slice(0, fitting(rest, "…")), "…"] : rest;
  return [letters.slice(0, space > 0 ? space : most), second].map((line) => line.join(""));
}

/** A map as `column` laid it out, only to be looked at. `box(pen, name)` draws each concept. */
export function conceptColumn({ concepts, links, positions }, size, boxSize, box) {
  const places = concepts.map((name, at) => [name, positions[at]]);
  const pen = new ConceptPen(size, boxSize, links, places);
  const viewBox = `0 0 ${size.join(" ")}`;
  return s(
    "svg",
    { class: "concepts", viewBox, role: "img", "aria-label": "Cognitive map" },
    links.map((link) => pen.arrow(link)),
    concepts.map((name) => box(pen, name)),
  );
}

/** Draws `links`, and `places` by name that run from 0 to 1, in a canvas of `size` pixels. */
export class ConceptPen {
  constructor(size, box, links, places) {
    Object.assign(this, { size, box, links, weights: [], routes: new Map() });
    this.room = size.map((side, axis) => side - box[axis] - 2 * CANVAS_MARGIN);
    const pixel = (share, axis) => box[axis] / 2 + CANVAS_MARGIN + share * this.room[axis];
    this.pixels = new Map(places.map(([name, place]) => [name, place.map(pixel)]));
  }

  pixel(name) {
    return this.pixels.get(name);
  }

  place(pixel) {
    return pixel.map((at, axis) =>
      clamp((at - this.box[axis] / 2 - CANVAS_MARGIN) / this.room[axis], 0, 1),
    );
  }

  /** How far inside a concept's box a pixel lies: 1 at its center, and 0 from its edge outward. */
  depth(name, pixel) {
    const away = this.pixel(name).map(
      (at, axis) => (2 * Math.abs(at - pixel[axis])) / this.box[axis],
    );
    return Math.max(0, 1 - Math.max(...away));
  }

  /** Where a ray from a box's center toward a point leaves the box. */
  edge(center, toward) {
    const ray = toward.map((at, axis) => at - center[axis]);
    const reaches = ray.map((length, axis) => (this.box[axis] / 2 + 2) / Math.abs(length));
    return center.map((at, axis) => at + ray[axis] * Math.min(...reaches, 1));
  }

  /** The point that a link bends toward, to miss other boxes and a link that runs the other way. */
  bend(source, target) {
    const [from, to] = [this.pixel(source), this.pixel(target)];
    const [across, down] = [to[0] - from[0], to[1] - from[1]];
    const others = [...this.pixels.keys()].filter((name) => name !== source && name !== target);
    const outside = (point) => point.some((at, axis) => at < 0 || at > this.size[axis]);
    const lost = (point) =>
      outside(point) ? 1 : sum(others.map((name) => this.depth(name, point)));
    const opposed = this.links.some((link) => link[0] === target && link[1] === source);
    const aside = Math.min(0.18, 40 / Math.hypot(across, down));
    let best = { hidden: Infinity };
    for (const bow of opposed ? [aside, 2 * aside] : [0, 0.2, -0.2, 0.4, -0.4, 0.65, -0.65]) {
      const bend = [from[0] + across / 2 - down * bow, from[1] + down / 2 + across * bow];
      const hidden = sum(CHECKED_SHARES.map((share) => lost(along([from, bend, to], share))));
      if (hidden < best.hidden) best = { hidden, bend };
      if (!hidden) break;
    }
    return best.bend;
  }

  /** A link's start, bend and end. */
  route(source, target) {
    const key = JSON.stringify([source, target]);
    if (!this.routes.has(key)) {
      const [from, to] = [this.pixel(source), this.pixel(target)];
      const rim = (aside) => [from[0] + aside, from[1] - this.box[1] / 2];
      const bend = source === target ? [from[0], from[1] - 60] : this.bend(source, target);
      const [start, end] =
        source === target ? [-14, 14].map(rim) : [this.edge(from, bend), this.edge(to, bend)];
      this.routes.set(key, [start, bend, end]);
    }
    return this.routes.get(key);
  }

  /** How many links pass through or beside a point's square of the canvas. */
  linksNear(point) {
    const square = (pixel) => pixel.map((at) => Math.round(at / SQUARE));
    if (!this.passing) {
      this.passing = {};
      for (const link of this.links)
        for (let share = 0; share <= 1; share += 1 / 48)
          (this.passing[square(along(this.route(...link), share))] ??= []).push(link);
    }
    const [x, y] = square(point);
    const around = [-1, 0, 1].flatMap((dx) => [-1, 0, 1].map((dy) => [x + dx, y + dy]));
    return new Set(around.flatMap((each) => this.passing[each] ?? [])).size;
  }

  /** The point along a curve at which its weight covers least of boxes, weights and other links. */
  weightPlace(curve) {
    const shared = (point, other, reach) =>
      point.reduce(
        (area, at, axis) => area * Math.max(0, reach[axis] - Math.abs(at - other[axis])),
        1,
      );
    const beside = this.box.map((side, axis) => (side + WEIGHT_BOX[axis]) / 2);
    const covered = (point) =>
      sum(this.weights.map((other) => 3 * shared(point, other, WEIGHT_BOX))) +
      sum([...this.pixels.values()].map((center) => shared(point, center, beside))) +
      SQUARE ** 2 * this.linksNear(point);
    const places = WEIGHT_SHARES.map((share) => along(curve, share));
    const costs = places.map(covered);
    this.weights.push(places[costs.indexOf(Math.min(...costs))]);
    return this.weights.at(-1);
  }

  /** A link's arrow, which is dashed if it lowers. */
  arrow([source, target, weight], attributes = {}, withWeight = false) {
    const [start, bend, end] = this.route(source, target);
    const curve = `M${start}Q${bend} ${end}`;
    const angle = (Math.atan2(end[1] - bend[1], end[0] - bend[0]) * 180) / Math.PI;
    const [x, y] = withWeight ? this.weightPlace([start, bend, end]) : [];
    return s(
      "g",
      {
        ...attributes,
        class: `link ${weight < 0 ? "lowers" : "raises"} ${attributes.class ?? ""}`,
      },
      s("title", {}, spoken(`${source} → ${target}: ${signed(weight)}`)),
      s("path", { class: "reach", d: curve }),
      s("path", { class: "shaft", d: curve, "stroke-width": 0.8 + 2 * Math.abs(weight) }),
      s("polygon", {
        points: "1,0 -8,-4.5 -8,4.5",
        transform: `translate(${end}) rotate(${angle})`,
      }),
      withWeight && s("text", { x, y: y + 4 }, signed(weight)),
    );
  }

  /** A concept's box, with its name and any value. */
  concept(name, attributes = {}, value = null) {
    const [width, height] = this.box;
    const lines = [...nameLines(name, width - 6), ...(value === null ? [] : [value])];
    return s(
      "g",
      {
        ...attributes,
        class: `concept ${attributes.class ?? ""}`,
        transform: `translate(${this.pixel(name)})`,
      },
      s("title", {}, spoken(name)),
      s("rect", { x: -width / 2, y: -height / 2, width, height, rx: 8 }),
      lines.map((line, row) => s("text", { y: 4 + 13 * row - 6.5 * (lines.length - 1) }, line)),
    );
  }
}
