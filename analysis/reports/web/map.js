// A map of districts, under borders, outlines, markers and names.
import { keyEntry } from "./colors.js";
import { ARROW_KEYS, clamp, fill, h, s, whenResized } from "./elements.js";
import { pinned, placeNames } from "./names.js";

const DRAG_PIXELS = 4;
const SPECK_PIXELS = 16;
const MOST_ZOOM = 16;
let maskCount = 0;

/** The part of the frame in view, which maps side by side share. */
export class Camera {
  constructor(size) {
    const center = size.map((side) => side / 2);
    Object.assign(this, { size, zoom: 1, resting: 1, center, focus: null, onmove() {} });
  }

  /** With no center given, it keeps to the chosen district, until the map is dragged. */
  move(zoom, center = this.focus ?? this.center) {
    this.zoom = clamp(zoom, 1, MOST_ZOOM);
    const inside = (side, axis) =>
      clamp(center[axis], side / 2 / this.zoom, side - side / 2 / this.zoom);
    this.center = this.size.map(inside);
    this.onmove();
  }

  /** Open closer than the whole frame. A finger still scrolls the page until it zooms further. */
  rest(zoom, center) {
    this.resting = zoom;
    this.move(zoom, center);
  }

  get box() {
    const sides = this.size.map((side) => side / this.zoom);
    return [...sides.map((side, axis) => this.center[axis] - side / 2), ...sides];
  }
}

/** The key to the borders that a map of these districts has. */
export function borderEntries({ places }) {
  const has = (kind) => places.some((place) => place.kind === kind);
  return [
    has("province") && keyEntry("province", "Province"),
    has("country") && keyEntry("country", "National border"),
  ];
}

export class DistrictMap {
  /**
   * `describe(district)` gives the text that is shown for the district under the pointer. A `still`
   * map is only looked at, so it has one path for each color and not for each district.
   */
  constructor(districts, options) {
    const { label, camera = new Camera(districts.size), describe, onpick, onresize } = options;
    Object.assign(this, { districts, camera, describe, onpick, still: options.still, unit: 1 });
    Object.assign(this, { colors: [], named: [], pins: [], outlined: {}, pointed: null });
    this.enclosed = [];
    this.paths = (this.still ? [] : districts.paths).map((d, index) =>
      s("path", { d, "data-district": districts.ids[index], "data-index": index }),
    );
    const ends = ([from, to]) => `M${districts.points[from]} ${districts.points[to]}`;
    this.links = s("path", { class: "links", d: districts.links.map(ends).join("") });
    this.ground = s("svg", { class: "ground" }, this.links, this.paths);
    const border = ([kind, d]) => d && s("path", { class: kind, d });
    // Lines cost more to paint than colors do, so they lie on a layer that no step repaints.
    this.edges = s(
      "g",
      { class: "edges" },
      (this.still ? [] : districts.paths).map((d) => s("path", { d })),
    );
    const borders = Object.entries(districts.borders).map(border);
    this.borders = s("svg", { class: "overlay" }, this.edges, borders);
    this.outlines = Object.fromEntries(
      ["selected", "inspected", "pointed"].map((kind) => [kind, s("g", { class: kind })]),
    );
    this.area = s("svg", { class: "overlay targeted" });
    this.marks = s("g");
    this.overlay = s("svg", { class: "overlay" }, this.marks);
    this.chosen = s("svg", { class: "overlay" }, Object.values(this.outlines));
    this.names = s("svg", { class: "names" });
    this.tip = h("div.tip", { role: "status", hidden: true });
    const role = this.still
      ? { role: "img", "aria-label": label }
      : {
          tabindex: 0,
          role: "application",
          "aria-label": `${label}. Arrow keys move, Enter picks.`,
        };
    this.element = h(
      "div.map",
      { ...role, style: `aspect-ratio: ${options.aspect ?? districts.size.join("/")}` },
      [this.ground, this.borders, this.area, this.chosen, this.names, this.overlay, this.tip],
    );
    this.listen();
    this.aim();
    whenResized(this.element, (...pixels) => {
      this.resize(...pixels);
      onresize?.();
    });
  }

  resize(...pixels) {
    this.pixels = pixels;
    // A layer that is sized in percent is laid out and painted again whenever any other changes.
    if (!this.still)
      ["--width", "--height"].forEach((side, axis) =>
        this.element.style.setProperty(side, `${pixels[axis]}px`),
      );
    this.aim();
  }

  /** Follow the camera. `unit` is then the length of a pixel in the frame. */
  aim() {
    const box = this.camera.box;
    for (const layer of [this.ground, this.borders, this.area, this.chosen, this.overlay])
      layer.setAttribute("viewBox", box.join(" "));
    this.element.toggleAttribute("data-zoomed", this.camera.zoom > this.camera.resting);
    if (!this.pixels) return;
    this.unit = Math.max(box[2] / this.pixels[0], box[3] / (this.pixels[1] || 1));
    const crowding = this.districts.ids.length / this.camera.zoom ** 2;
    const width = crowding > 3000 ? 0.1 : crowding > 300 ? 0.3 : 0.6;
    this.ground.setAttribute("stroke-width", (this.unit * width).toPrecision(2));
    this.edges.setAttribute("stroke-width", width);
    // The line around an area must not bury small districts.
    const side = Math.sqrt((box[2] * box[3]) / crowding) / this.unit;
    this.area.setAttribute("style", `--rim: ${clamp(0.45 * side, 1.2, 6).toFixed(1)}px`);
    this.label();
  }

  /** Where a point of the frame is on the screen. */
  pixel(point) {
    return point.map(
      (at, axis) => this.pixels[axis] / 2 + (at - this.camera.center[axis]) / this.unit,
    );
  }

  shows(point) {
    return this.pixel(point).every((at, axis) => at >= 0 && at <= this.pixels[axis]);
  }

  /** Name these districts before any others. `pins` are { at, symbol, text }, of a fixed size. */
  label(named = this.named, pins = this.pins) {
    Object.assign(this, { named, pins });
    if (!this.pixels) return;
    const { points, spans } = this.districts;
    const pin = ({ at, symbol }) => this.shows(at) && pinned(this.pixel(at), this.pixels, symbol);
    const rings = (this.outlined.inspected ?? [])
      .filter((index) => spans[index] && spans[index] / this.unit < SPECK_PIXELS)
      .map((index) => ({
        at: points[index],
        symbol: ["casing", "ring"].map((kind) => s("circle", { class: kind, r: SPECK_PIXELS })),
      }));
    fill(this.names, [...pins, ...rings].map(pin), placeNames(this));
  }

  paint(values, scale) {
    const colors = Array.from(values, (value) => scale.color(value));
    if (this.still) {
      const joined = {};
      const { paths, points, spans } = this.districts;
      const { center, size, zoom } = this.camera;
      // Far more than a district's own width is kept, since it may be tall, or an archipelago.
      const near = (index) =>
        points[index].every(
          (at, axis) => Math.abs(at - center[axis]) < size[axis] / zoom + 3 * spans[index],
        );
      colors.forEach((color, index) => near(index) && (joined[color] ??= []).push(paths[index]));
      const path = ([color, parts]) => s("path", { fill: color, d: parts.join("") });
      return fill(this.ground, this.links, Object.entries(joined).map(path));
    }
    colors.forEach((color, index) => {
      if (color !== this.colors[index]) this.paths[index].setAttribute("fill", color);
    });
    this.colors = colors;
    if (this.pointed !== null) fill(this.tip, this.describe(this.pointed));
  }

  /** The camera follows the district that is "inspected", and a ring shows it if it is a speck. */
  outline(kind, indices) {
    if (String(this.outlined[kind] ?? []) === String(indices)) return;
    this.outlined[kind] = indices;
    const paths = indices.map((index) => this.districts.paths[index]);
    fill(
      this.outlines[kind],
      paths.length > 0 && s("path", { class: "casing", d: paths.join("") }),
      paths.map((d) => s("path", { d })),
    );
    if (kind !== "inspected") return;
    const focus = (this.camera.focus = this.districts.points[indices[0]] ?? null);
    this.label();
    if (focus && this.pixels && !this.shows(focus)) this.camera.move(this.camera.zoom);
  }

  /** Draw one line around some districts: their borders, with all that lies inside masked out. */
  enclose(indices) {
    if (String(this.enclosed) === String(indices)) return;
    this.enclosed = indices;
    const id = `area-${this.still ? "still" : Math.random()}-${maskCount++}`;
    const d = indices.map((index) => this.districts.paths[index]).join("");
    const whole = { x: -50, y: -50, width: 1100, height: 1100 };
    const mask = s(
      "mask",
      { id, maskUnits: "userSpaceOnUse", ...whole },
      s("rect", { ...whole, fill: "#fff" }),
      s("path", { class: "inside", d }),
    );
    const rims = ["rim pale", "rim"].map((kind) => s("path", { class: kind, d }));
    fill(this.area, d && [mask, s("g", { mask: `url(#${id})` }, rims)]);
  }

  point(index) {
    this.pointed = index;
    this.outline("pointed", index === null ? [] : [index]);
    this.tip.hidden = index === null;
    if (index !== null) this.tell(this.describe(index), this.districts.points[index]);
  }

  /** Show a text beside a point of the frame. */
  tell(text, point) {
    if (!this.pixels) return;
    fill(this.tip, text).hidden = false;
    const [x, y] = this.pixel(point);
    const { offsetWidth: width, offsetHeight: height } = this.tip;
    const left = clamp(x - width / 2, 0, Math.max(0, this.pixels[0] - width));
    this.tip.style.translate = `${left}px ${y > height + 24 ? y - 24 - height : y + 24}px`;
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
    on("pointerdown", (event) => {
      grip = { at: [event.x, event.y], center: this.camera.center };
      this.point(under(event));
    });
    on("pointermove", (event) => {
      this.point(under(event));
      if (!event.buttons || !grip || this.camera.zoom === 1) return;
      const moved = [event.x - grip.at[0], event.y - grip.at[1]];
      grip.dragged ||= Math.hypot(...moved) > DRAG_PIXELS;
      if (!grip.dragged) return;
      this.camera.focus = null;
      this.camera.move(
        this.camera.zoom,
        grip.center.map((at, axis) => at - moved[axis] * this.unit),
      );
    });
    on("click", (event) => !grip?.dragged && under(event) !== null && this.onpick?.(under(event)));
    // A finger leaves as it lifts, and its figures stay until something else is touched.
    on("pointerleave", (event) => event.pointerType !== "touch" && this.point(null));
    on("pointercancel", () => this.point(null));
    on("blur", () => this.point(null));
    on("keydown", (event) => {
      if (event.key in ARROW_KEYS) {
        const index = this.toward(ARROW_KEYS[event.key]);
        this.camera.move(this.camera.zoom, this.districts.points[index]);
        this.point(index);
      } else if (["Enter", " "].includes(event.key) && this.pointed !== null)
        this.onpick?.(this.pointed);
      else return;
      event.preventDefault();
      event.stopPropagation();
    });
  }
}
