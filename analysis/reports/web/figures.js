// A report's maps and charts, from what pictures.py says of them.
import { spiral, symbol, symbolEntry } from "./agents.js";
import { Chart, chartEntries } from "./charts.js";
import { CategoryScale, ColorScale, keyEntry, missingEntry } from "./colors.js";
import { conceptColumn } from "./concepts.js";
import { clamp, h, s } from "./elements.js";
import { DistrictMap, borderEntries } from "./map.js";

const MOST_LABELS = 7;

/** A district's name, with its province and, among several, its country. */
export function placeOf({ names, provinces, countries }, index) {
  const around = [provinces?.[index], countries?.[index]];
  return [...new Set([names[index], ...around.filter(Boolean)])];
}

/** Markers' routes, over white lines that show them on any color, and their specks. */
function strokesOf({ routes, points, shape, color }) {
  const stroke = (d, stroke, width) => d && s("path", { d, stroke, "stroke-width": width });
  const lines = routes.map((route) => `M${route.join(" ")}`).join("");
  if (shape !== "speck") return [stroke(lines, "#fff", 3), stroke(lines, color, 1.4)];
  const specks = [...new Set(points.map((point) => `M${point}h0.01`))].join("");
  return [stroke(lines, "#56616c66", 0.6), stroke(specks, color, 4)];
}

/** Markers' pins. Those that share a point are spread around it. */
function pinsOf(markers) {
  const crowds = {};
  return markers
    .filter(({ shape }) => shape !== "speck")
    .flatMap(({ points, names, shape, color }) =>
      points.map((at, place) => {
        const offset = spiral([0, 0], (crowds[at] = (crowds[at] ?? -1) + 1), 8);
        const transform = crowds[at] ? `translate(${offset.map(Math.round)})` : null;
        return { at, text: names[place], symbol: symbol(shape, color, transform) };
      }),
    );
}

/** `options` are those of a DistrictMap. */
export function mapFigure(picture, districts, options) {
  const { title, unit, values, categories, outlined, markers } = picture;
  const scale = categories ? new CategoryScale(categories) : new ColorScale(picture.scale);
  const describe = (index) => [
    h("b", {}, placeOf(districts, index).join(", ")),
    values && h("div", {}, `${title}: ${scale.text(values[index])}`),
    options.more?.(index),
  ];
  const aspect = clamp(districts.size[0] / districts.size[1], 0.8, 2.2).toFixed(3);
  const map = new DistrictMap(districts, { label: `Map: ${title}`, describe, aspect, ...options });
  if (picture.focus) map.camera.rest(...picture.focus);
  map.paint(values ?? districts.ids, values ? scale : { color: () => "#f3f4f6" });
  map.enclose(outlined);
  map.label(picture.named, pinsOf(markers));
  map.chosen.append(s("g", {}, markers.map(strokesOf)));
  const key = [
    markers.map(
      ({ shape, color, name, points }) =>
        name && points.length > 0 && symbolEntry(shape, color, name),
    ),
    markers.map(
      ({ routes, routeName, color }) =>
        routes.length > 0 && routeName && keyEntry("solid", routeName, color),
    ),
    outlined.length > 0 && keyEntry("area", picture.outline),
    values?.includes(null) && missingEntry(picture.missing),
    borderEntries(districts),
  ];
  const element = h(
    "div.picture",
    { style: `--aspect: ${aspect}` },
    h("b.title", {}, title),
    map.element,
    values && scale.legend(unit),
    h("div.key", {}, key),
  );
  return { element, map, resize: (width) => map.resize(width, width / aspect) };
}

/** Places along an axis, in the order in which they get a label while there is room. */
function labelOrder(x) {
  const where = (holds) => x.flatMap((text, at) => (holds(text, at) ? [at] : []));
  const januaries = where((text) => /^\d{4}-01$/.test(text));
  const round = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
    .map((gap) => where((text) => text % gap === 0))
    .find((places) => places.length > 2 && places.length <= MOST_LABELS);
  const even = where((_, at) => at % Math.ceil(x.length / MOST_LABELS) === 0);
  const inner = januaries.length > 1 ? januaries : (round ?? even);
  return [0, x.length - 1, ...inner];
}

export function chartFigure(picture) {
  const { x, lines } = picture;
  const padding = x.length === 1 || lines.some(({ kind }) => kind === "bars") ? 0.6 : 0;
  const content = {
    ...picture,
    span: [-padding, x.length - 1 + padding],
    labels: labelOrder(x).map((at) => [at, x[at]]),
    bands: lines.filter(({ low }) => low).map((line) => ({ ...line, name: picture.bandName })),
    when: (at) => `${picture.xName} ${x[at]}`,
  };
  const chart = new Chart();
  chart.draw(content);
  const element = h(
    "div.picture",
    {},
    chart.element,
    picture.xName && h("div.axis", {}, picture.xName),
    h("div.key", {}, chartEntries(content)),
  );
  return { element, resize: (width) => chart.resize(width, 150) };
}

/** A cognitive map, beside what it says in words. */
export function conceptFigure({ sentences, ...layout }) {
  const box = (pen, name) => pen.concept(name);
  const drawing = conceptColumn(layout, [340, layout.rows * 62], [106, 38], box);
  const words = h(
    "ul",
    {},
    sentences.map((sentence) => h("li", {}, sentence)),
  );
  return { element: h("div.explained", {}, drawing, words) };
}
