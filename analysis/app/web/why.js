// Why one district is as it is: its history, its cognitive map, its neighbors and its analog.
import { Chart, armReadings, observedLine, timeAxis } from "./charts.js";
import { ARM_COLORS, ColorScale } from "./colors.js";
import { ConceptPen } from "./concepts.js";
import { choice, fill, h, heading, hint, labeled, offer, s, table } from "./dom.js";
import { number, signed, spoken, titled } from "./words.js";

const PANEL_WIDTH = 330;
const CONCEPT_ROW = 68;

/** Every district, by name, as options of a list. */
export function districtOptions({ names, provinces, ids }) {
  const label = (name, index) =>
    name + (provinces ? `, ${provinces[index]}` : name === ids[index] ? "" : ` (${ids[index]})`);
  const order = new Intl.Collator("en", { numeric: true });
  return names
    .map((name, index) => [String(index), label(name, index)])
    .sort((a, b) => order.compare(a[1], b[1]));
}

/** `routed` keeps the arrows, which change only with the settings. */
function liveConceptMap(player, { concepts, links, positions, rows }, routed) {
  if (concepts.some((name) => player.rowOf(name) < 0)) return null;
  const size = [PANEL_WIDTH, rows * CONCEPT_ROW];
  const pen = new ConceptPen(
    size,
    [98, 45],
    links,
    concepts.map((name, at) => [name, positions[at]]),
  );
  const boxes = concepts.map((name) => {
    const row = player.rowOf(name);
    const values = player.frame.why.values.map((arm) => arm[row]);
    const scale = new ColorScale(player.stage.fields[row].scale);
    const style = `--fill: ${scale.color(values.at(-1))}; --ink: ${scale.ink(values.at(-1))}`;
    const text = [...new Set(values.map((value) => value?.toFixed(2) ?? "–"))].join(" → ");
    return pen.concept(name, { style, "data-concept": name }, text);
  });
  if (!routed.has(concepts[0]))
    routed.set(
      concepts[0],
      links.map((link) => pen.arrow(link)),
    );
  const arrows = routed.get(concepts[0]);
  return [
    heading("Its cognitive map"),
    s(
      "svg",
      {
        class: "concepts",
        viewBox: `0 0 ${size.join(" ")}`,
        role: "img",
        "aria-label": "Cognitive map",
      },
      arrows,
      boxes,
    ),
    hint("A solid arrow raises and a dashed one lowers. The links are assumed."),
  ];
}

function neighborTable(player, { districts, values, pushes, unlisted }) {
  if (!districts.length) return [heading("Its neighbors"), hint("It has none.")];
  const { names } = player.stage.districts;
  const fixed = (push) =>
    (push >= 5e-5 ? "+" : push <= -5e-5 ? "−" : "") + Math.abs(push).toFixed(4);
  const rows = districts.map((index, row) => [
    names[index],
    number(values[row]),
    ...pushes.map(({ parts }) => fixed(parts[row])),
  ]);
  if (unlisted) rows.push([`and ${unlisted} more`]);
  if (pushes.length)
    rows.push([h("b", {}, "Together"), "", ...pushes.map(({ total }) => h("b", {}, fixed(total)))]);
  const header = [
    "Neighbor",
    `${titled(player.frame.field)} before`,
    ...pushes.map(({ target }) => `Push on ${target}`),
  ];
  return [
    heading(pushes.length ? "What each neighbor pushed" : "Its neighbors"),
    table(header, rows),
  ];
}

function historyChart(player) {
  const { why, field, step } = player.frame;
  const { scale } = player.stage.fields[player.rowOf(field)];
  const lines = why.history.map((values, arm) => ({
    values,
    from: why.first,
    color: ARM_COLORS[arm],
  }));
  const last = why.first ? step : Math.min(player.settings.steps, Math.max(step, 120));
  return {
    title: `${titled(field)} here`,
    reading: armReadings(why.history),
    range: scale.open ? [0, 0] : [scale.low, scale.high],
    ...timeAxis(player, why.first - why.past.length, last),
    lines: why.past.length ? [observedLine(why.past, why.history[0][0]), ...lines] : lines,
  };
}

export function whyPanel(player, live) {
  const list = choice([], null, (index) =>
    player.show({ district: index === "" ? null : Number(index) }),
  );
  const chart = new Chart();
  const details = h("div");
  const routed = new Map();
  const invitation = h(
    "div.empty",
    {},
    h("b", {}, "Click a district to ask why."),
    hint(
      `You will see its history and its cognitive map${live ? ", and what each neighbor pushed" : ""}.`,
    ),
  );
  const element = h("div", {}, labeled("District", list), invitation, chart.element, details);

  function draw() {
    if (!player.frame || element.hidden) return;
    const { why, step } = player.frame;
    invitation.hidden = Boolean(why);
    chart.element.hidden = !why;
    if (!why) return fill(details);
    chart.draw(historyChart(player));
    const signals = (why.signals ?? []).map(([name, value]) => [titled(name), signed(value)]);
    fill(
      details,
      why.analogs?.length > 0 && [
        heading("The analog that it matched"),
        why.analogs.map((text) => h("p.analog", {}, text)),
      ],
      why.neighbors && neighborTable(player, why.neighbors),
      live && !step && hint("Take a step to see what acts on it."),
      why.maps.map((map) => liveConceptMap(player, map, routed)),
      signals.length > 0 && [
        heading("All that it heard in phase 1"),
        table(["Signal", "Value"], signals),
      ],
    );
  }

  player.on("stage", () =>
    offer(list, [["", "Choose one…"], ...districtOptions(player.stage.districts)]),
  );
  player.on("view", () => (list.value = player.query.district ?? ""));
  player.on("settings", () => routed.clear());
  player.on("frame panel", draw);
  return element;
}
