// A map of districts: one SVG path each, under outlines and the markers of armed groups.
import { ARROW_KEYS, clamp, fill, h, s, whenResized } from "./dom.js";

const DRAG_PIXELS = 4;
const NAMED_DOTS = 24;

/** The part of the frame in view, which maps side by side share. */
export class Camera {
  constructor(size) {
    Object.assign(this, { size, zoom: 1, center: size.map((side) => side / 2), onmove() {} });
  }

  move(zoom, center = this.center) {
    this.zoom = clamp(zoom, 1, 16);
    const inside = (side, axis) =>
      clamp(center[axis], side / 2 / this.zoom, side - side / 2 / this.zoom);
    this.center = this.size.map(inside);
    this.onmove();
  }

  get box() {
    const sides = this.size.map((side) => side / this.zoom);
    return [...sides.map((side, axis) => this.center[axis] - side / 2), ...sides];
  }
}

export class DistrictMap {
  /** `describe(district)` gives the text that is shown for the district under the pointer. */
  constructor(
    districts,
    { label, camera = new Camera(districts.size), describe, onpick, onresize },
  ) {
    Object.assign(this, {
      districts,
      camera,
      describe,
      onpick,
      colors: [],
      pointed: null,
      unit: 1,
    });
    this.paths = districts.paths.map((d, index) =>
      s("path", { d, "data-district": districts.ids[index], "data-index": index }),
    );
    const ends = ([from, to]) => `${districts.points[from]} ${districts.points[to]}`;
    const links = districts.links.map((link) => s("polyline", { points: ends(link) }));
    this.ground = s("svg", { class: "ground" }, s("g", { class: "links" }, links), this.paths);
    this.outlines = Object.fromEntries(
      ["selected", "inspected", "pointed"].map((kind) => [kind, s("g", { class: kind })]),
    );
    this.area = s("svg", { class: "overlay targeted" });
    this.marks = s("g");
    const named = links.length > 0 && this.paths.length <= NAMED_DOTS;
    const names =
      named &&
      districts.points.map(([x, y], index) => s("text", { x, y: y + 10 }, districts.names[index]));
    this.overlay = s(
      "svg",
      { class: "overlay" },
      Object.values(this.outlines),
      s("g", { class: "names" }, names),
      this.marks,
    );
    this.tip = h("div.tip", { role: "status", hidden: true });
    this.element = h(
      "div.map",
      {
        tabindex: 0,
        role: "application",
        "aria-label": `${label}. Arrow keys move, Enter picks.`,
        style: `aspect-ratio: ${districts.size.join("/")}`,
      },
      this.ground,
      this.area,
      this.overlay,
      this.tip,
    );
    this.listen();
    this.aim();
    whenResized(this.element, (...pixels) => {
      this.pixels = pixels;
      this.aim();
      onresize?.();
    });
  }

  /** Follow the camera. `unit` is then the length of a pixel in the frame. */
  aim() {
    const box = this.camera.box;
    for (const layer of [this.ground, this.area, this.overlay])
      layer.setAttribute("viewBox", box.join(" "));
    if (this.pixels) this.unit = Math.max(box[2] / this.pixels[0], box[3] / (this.pixels[1] || 1));
    this.ground.style.strokeWidth = this.unit * (this.paths.length > 300 ? 0.4 : 0.7);
  }

  paint(values, scale) {
    values.forEach((value, index) => {
      const color = scale.color(value);
      if (color !== this.colors[index])
        this.paths[index].setAttribute("fill", (this.colors[index] = color));
    });
    if (this.pointed !== null) this.tip.textContent = this.describe(this.pointed);
  }

  outline(kind, indices) {
    const layer = this.outlines[kind];
    if (layer.dataset.indices === String(indices)) return;
    layer.dataset.indices = indices;
    fill(
      layer,
      indices.map((index) => s("path", { d: this.districts.paths[index] })),
    );
  }

  /** Draw one line around some districts: their borders, with all that lies inside masked out. */
  enclose(indices) {
    if (this.area.dataset.indices === String(indices)) return;
    this.area.dataset.indices = indices;
    const [id, d] = [
      `area${Math.random()}`,
      indices.map((index) => this.districts.paths[index]).join(""),
    ];
    const whole = { x: -50, y: -50, width: 1100, height: 1100 };
    const mask = s(
      "mask",
      { id, maskUnits: "userSpaceOnUse", ...whole },
      s("rect", { ...whole, fill: "#fff" }),
      s("path", { class: "inside", d }),
    );
    fill(this.area, d && [mask, s("path", { class: "rim", d, mask: `url(#${id})` })]);
  }

  point(index) {
    this.pointed = index;
    this.outline("pointed", index === null ? [] : [index]);
    this.tip.hidden = index === null;
    if (index === null || !this.pixels) return;
    this.tip.textContent = this.describe(index);
    const pixel = (at, axis) => this.pixels[axis] / 2 + (at - this.camera.center[axis]) / this.unit;
    const [x, y] = this.districts.points[index].map(pixel);
    const left = clamp(
      x - this.tip.offsetWidth / 2,
      0,
      Math.max(0, this.pixels[0] - this.tip.offsetWidth),
    );
    this.tip.style.translate = `${left}px ${y > 60 ? y - 24 - this.tip.offsetHeight : y + 24}px`;
  }

  /** The nearest district that lies that way from the one pointed at, or else the middle one. */
  toward([across, down]) {
    const [x, y] = this.pointed === null ? this.camera.center : this.districts.points[this.pointed];
    const costs = this.districts.points.map(([toX, toY]) => {
      const ahead = (toX - x) * across + (toY - y) * down;
      const aside = Math.abs((toX - x) * down - (toY - y) * across);
      return ahead > 0 ? ahead + 2 * aside : Infinity;
    });
    const least = costs.reduce((one, other) => Math.min(one, other));
    return least < Infinity ? costs.indexOf(least) : (this.pointed ?? 0);
  }

  listen() {
    const on = (type, handle) => this.element.addEventListener(type, handle);
    const under = ({ target }) =>
      target.dataset.index === undefined ? null : Number(target.dataset.index);
    let grip = null;
    on("pointerdown", (event) => (grip = { at: [event.x, event.y], center: this.camera.center }));
    on("pointermove", (event) => {
      this.point(under(event));
      if (!event.buttons || !grip || this.camera.zoom === 1) return;
      const moved = [event.x - grip.at[0], event.y - grip.at[1]];
      grip.dragged ||= Math.hypot(...moved) > DRAG_PIXELS;
      this.camera.move(
        this.camera.zoom,
        grip.center.map((at, axis) => at - moved[axis] * this.unit),
      );
    });
    on("click", (event) => !grip?.dragged && under(event) !== null && this.onpick?.(under(event)));
    on("pointerleave", () => this.point(null));
    on("blur", () => this.point(null));
    on("keydown", (event) => {
      if (event.key in ARROW_KEYS) {
        this.point(this.toward(ARROW_KEYS[event.key]));
        this.camera.move(this.camera.zoom, this.districts.points[this.pointed]);
      } else if (["Enter", " "].includes(event.key) && this.pointed !== null)
        this.onpick?.(this.pointed);
      else return;
      event.preventDefault();
      event.stopPropagation();
    });
  }
}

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
