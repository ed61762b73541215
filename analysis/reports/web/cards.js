// Finding a district by name, and the card that tells all that the page knows of it.
import { clamp, fill, h } from "./elements.js";
import { chartFigure, mapFigure, placeOf } from "./figures.js";

const MOST_MATCHES = 8;

/** One district's entry in a list that holds each distinct value once. */
const pooled = ({ pool, at }, index) => pool[at[index]];

/** Text without case, accents, vowel marks or punctuation, in any script. */
function folded(text) {
  return text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]|[\u0640\u02b9-\u02bf]/gu, "");
}

/** Districts whose name begins with the words, then those whose name, place or id holds them. */
function matching(districts, texts, query) {
  const words = query.split(/[\s,]+/).map(folded);
  const whole = words.join("");
  if (!whole) return [];
  const rank = ([name, all], index) =>
    name === whole || districts.ids[index] === query.trim()
      ? 0
      : name.startsWith(whole)
        ? 1
        : name.includes(whole)
          ? 2
          : words.every((word) => all.includes(word))
            ? 3
            : null;
  return texts
    .map((text, index) => [rank(text, index), index])
    .filter(([found]) => found !== null)
    .sort((a, b) => a[0] - b[0])
    .map(([, index]) => index);
}

export function districtSearch(districts, onpick) {
  let [texts, found, active] = [null, [], 0];
  const list = h("ul", { id: "matches", role: "listbox", hidden: true });
  const label = "Find a district";
  const input = h("input", {
    type: "search",
    role: "combobox",
    placeholder: `${label} by name, province or code`,
    "aria-label": label,
    "aria-controls": "matches",
    autocomplete: "off",
    dir: "auto",
    oninput: search,
    onclick: search,
    onblur: () => show(false),
    onkeydown(event) {
      const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.key === "Enter" && found.length) pick(found[active]);
      if (!move) return;
      event.preventDefault();
      active = clamp(active + move, 0, Math.min(found.length, MOST_MATCHES) - 1);
      show(true);
    },
  });

  function search() {
    texts ??= districts.ids.map((id, index) =>
      [districts.names[index], [...placeOf(districts, index), id].join()].map(folded),
    );
    [found, active] = [matching(districts, texts, input.value), 0];
    show(input.value.trim() !== "");
  }

  function pick(index) {
    show(false);
    onpick(index);
  }

  function show(open) {
    list.hidden = !open;
    input.setAttribute("aria-expanded", open);
    input.setAttribute("aria-activedescendant", `match-${active}`);
    if (!open) return;
    const option = (index, place) => {
      const [name, ...around] = placeOf(districts, index);
      const state = { id: `match-${place}`, "aria-selected": String(place === active) };
      const acts = { onmousedown: (event) => event.preventDefault(), onclick: () => pick(index) };
      return h(
        "li",
        { role: "option", ...state, ...acts },
        name,
        " ",
        h("small", {}, around.join(", ")),
      );
    };
    const more = found.length - MOST_MATCHES;
    fill(
      list,
      found.slice(0, MOST_MATCHES).map(option),
      more > 0 && h("li.note", {}, `and ${more} more`),
      !found.length && h("li.note", {}, "No district of this report has that name."),
    );
  }

  return h("div.search", { role: "search" }, input, list);
}

/** The first of a district's figures, for the tip on a map. */
export function firstFigures({ sections }, index, except) {
  return (sections[0]?.columns ?? [])
    .filter(({ name, values }) => name !== except && pooled(values, index) !== null)
    .slice(0, 3)
    .map(({ name, values }) => h("div", {}, `${name}: ${pooled(values, index)}`));
}

function cardSection({ heading, columns }, index) {
  const rows = columns
    .map(({ name, values }) => [name, pooled(values, index)])
    .filter(([, value]) => value !== null)
    .map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return rows.length > 0 && [heading && h("h3", {}, heading), h("dl", {}, rows)];
}

function cardChart(chart, index) {
  const own = (values) => values && pooled(values, index);
  const lines = chart.lines.map((line) => ({
    ...line,
    values: own(line.values),
    low: own(line.low),
    high: own(line.high),
  }));
  // Counts of a quiet district should look small.
  const range = lines.some(({ kind }) => kind === "bars") ? [...chart.range, 1] : chart.range;
  return chartFigure({ ...chart, lines, range }).element;
}

/** `picture` is the map on which the card shows where its district lies. */
export function districtCard(districts, cards, picture, onpick) {
  const [head, body, foot] = [h("div"), h("div"), h("div")];
  const close = h(
    "button",
    { type: "button", "aria-label": "Close", onclick: () => onpick(null) },
    "×",
  );
  const element = h(
    "aside.district",
    { hidden: true, tabindex: -1, "aria-label": "District card" },
    h("header", {}, head, close),
    body,
    foot,
  );
  let locator;

  function locate(index) {
    if (!locator) {
      locator = mapFigure({ ...picture, named: [], focus: null }, districts, {
        onpick,
        aspect: 1.3,
      });
      locator.map.camera.onmove = () => locator.map.aim();
      locator.map.camera.rest(Infinity);
      fill(foot, locator.element);
    }
    locator.map.outline("inspected", [index]);
    locator.map.label([index]);
    locator.map.camera.move(Math.min(...districts.size) / (4 * (districts.spans[index] || 150)));
  }

  function show(index) {
    element.hidden = index === null;
    if (index === null) return;
    const [name, ...around] = placeOf(districts, index);
    const code = districts.ids[index];
    element.dataset.district = code;
    fill(
      head,
      h("h2", {}, name),
      h("p", {}, [...around, code].filter((each) => each !== name).join(" · ")),
    );
    const [first, ...others] = cards.sections.map((section) => cardSection(section, index));
    fill(
      body,
      cards.sentences.map((each) => pooled(each, index) && h("p", {}, pooled(each, index))),
      first,
      cards.charts.map((chart) => cardChart(chart, index)),
      others,
    );
    if (picture) locate(index);
    element.scrollTop = 0;
    element.focus({ preventScroll: true });
  }

  return { element, show };
}
