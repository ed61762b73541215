// The maps in view: one; or baseline, intervention and difference; or the two phases of a step.
import { CrowdLayer, MarkerLayer, TRAIL_STEPS, initialsOf } from "./agents.js";
import { ColorScale, around0, keyEntry } from "./colors.js";
import { button, checkBox, choice, hint, labeled, redraw } from "./controls.js";
import { fill, h, s } from "./elements.js";
import { Camera, DistrictMap, borderEntries } from "./map.js";
import { armName } from "./trends.js";
import { minus, spoken, titled } from "./words.js";

/** What each map shows of the current frame. `arm` says whose agents are drawn. */
function paneContents(player) {
  const { maps, phase, field, warning } = player.frame;
  const { scale, unit } = player.stage.fields[player.rowOf(field)];
  const last = maps.length - 1;
  const level = (arm, title) => ({
    title,
    values: maps[arm],
    scale,
    key: [titled(field), unit],
    arm,
    acts: arm > 0,
  });
  if (phase?.name) {
    const whose = last ? `. ${armName(player)}` : "";
    const signal = { values: phase.values, scale: around0(phase.reach) };
    return [
      {
        title: `Phase 1, influence: ${phase.name}${whose}`,
        ...signal,
        key: ["Signal", "in this step"],
      },
      level(last, `Phase 2, update: ${spoken(field)}${whose}`),
    ];
  }
  if (warning?.values) {
    const scale = { low: 0, high: warning.reach, open: true };
    const title = `Warning for ${warning.month}${last ? `. ${armName(player)}` : ""}`;
    const key = ["Warning", "expected events"];
    return [
      { title, values: warning.values, scale, key },
      level(last, `${titled(field)} in ${player.when(player.frame.step)}`),
    ];
  }
  if (!last) return [level(0, "")];
  const difference = {
    title: "Difference",
    values: maps[1].map((value, index) => minus(value, maps[0][index])),
    scale: around0(player.settings.reaches[field][0]),
    key: [`Change in ${spoken(field)}`, "from the baseline"],
    acts: true,
  };
  return [level(0, armName(player, 0)), level(1, armName(player, 1)), difference];
}

/** Arrows from the neighbors of the inspected district, wider for a stronger push. */
function pushArrows({ frame, stage }, unit) {
  const { neighbors, district } = frame.why ?? {};
  const push = neighbors?.pushes.find(
    ({ target }) => frame.phase?.name === `neighbors' push on ${target}`,
  );
  const strongest = Math.max(...(push?.parts ?? []).map(Math.abs));
  return (push?.parts ?? []).map((part, index) => {
    const [from, to] = [neighbors.districts[index], district].map(
      (at) => stage.districts.points[at],
    );
    const length = (0.62 * Math.hypot(to[0] - from[0], to[1] - from[1])) / unit;
    const angle = (Math.atan2(to[1] - from[1], to[0] - from[0]) * 180) / Math.PI;
    const half = 0.6 + (1.8 * Math.abs(part)) / strongest;
    const side = [
      [0, half],
      [length - 7, half],
      [length - 7, half + 2.5],
    ];
    const points = [...side, [length, 0], ...side.map(([x, y]) => [x, -y]).reverse()].join(" ");
    const transform = `translate(${from}) rotate(${angle}) scale(${unit})`;
    return (
      part !== 0 &&
      s("polygon", { class: `push ${part < 0 ? "lowers" : "raises"}`, points, transform })
    );
  });
}

/** An arm's single agents at the step in view. Those with names have initials and trails. */
function markersOf({ stage, traces, frame }, arm) {
  const { agents, names } = traces[arm];
  const trails = new Map(Object.keys(names).map((key) => [key, [...(stage.trails[key] ?? [])]]));
  for (const step of agents.slice(Math.max(0, frame.step - TRAIL_STEPS), frame.step + 1))
    for (const [key, , , ...place] of step) trails.get(key)?.push(place);
  const labels = initialsOf(Object.values(names));
  const labelOf = new Map(Object.keys(names).map((key, at) => [key, labels[at]]));
  return agents[frame.step].map(([key, kind, district, ...place]) => ({
    key,
    district,
    kind: stage.kinds[kind],
    name: names[key] ?? `One of the ${spoken(stage.kinds[kind])}`,
    label: labelOf.get(key),
    place,
    trail: trails.get(key),
  }));
}

class Pane {
  constructor(player, options) {
    const { districts, kinds } = player.stage;
    const describe = (index) =>
      `${districts.names[index]}${districts.provinces ? `, ${districts.provinces[index]}` : ""}: ` +
      this.scale.text(this.values[index]);
    this.map = new DistrictMap(districts, { label: "Map", describe, ...options });
    this.markers = new MarkerLayer(this.map, {
      kinds,
      onpick: (key) => options.onagent(this.markers.agents.find((each) => each.key === key)),
    });
    this.crowds = new CrowdLayer(this.map);
    [this.title, this.legend, this.extra] = [h("h3"), h("div"), s("g")];
    fill(this.map.marks, this.crowds.element, this.extra, this.markers.element);
    this.element = h("section.pane", {}, this.title, this.map.element, this.legend);
  }

  draw(player, { title, values, scale, key, arm, acts }) {
    const { frame, view } = player;
    if (this.scaleKey !== JSON.stringify([scale, key])) {
      [this.scaleKey, this.scale] = [JSON.stringify([scale, key]), new ColorScale(scale)];
      fill(this.legend, this.scale.legend(...key));
    }
    if (this.title.textContent !== title) this.title.textContent = title;
    this.values = values;
    this.map.paint(values, this.scale);
    this.map.enclose(acts && frame.targeted.length < values.length ? frame.targeted : []);
    const shown = arm !== undefined && view.agents;
    this.markers.draw(shown ? markersOf(player, arm) : []);
    // A crowd whose own field is in view is the shading.
    const apart = ({ kind }) => !`${frame.field}_`.startsWith(`${kind}_`);
    this.crowds.draw(shown ? frame.crowds[arm].filter(apart) : []);
    const reach = shown && arm === frame.maps.length - 1 && frame.agent?.reach;
    fill(
      this.extra,
      arm === undefined && pushArrows(player, this.map.unit),
      reach && s("polyline", { class: "reach", points: reach.join(" ") }),
    );
  }
}

function mapOptions(player, live, zoom) {
  const { stage, settings, view, frame } = player;
  const named = (names) => [...new Set(names)].map((name) => [name, titled(name)]);
  const fields = named([...settings.outcomes, ...stage.fields.map(({ name }) => name)]);
  const arms = [["", "No intervention"], ...named(settings.arms.map(({ name }) => name))];
  const phase = view.phases && frame?.phase;
  const zoomer = (text, name, times) =>
    button(text, () => zoom(times), { "aria-label": name, repeats: true });
  return [
    labeled(
      "Show",
      choice(fields, view.field, (field) => player.show({ field, signal: null })),
    ),
    labeled(
      "Compare",
      choice(arms, settings.arm, (arm) => player.edit("compare", { arm: arm || null })),
    ),
    live && checkBox("Two phases", view.phases, (phases) => player.show({ phases })),
    phase?.name &&
      labeled(
        "Signal",
        choice(named(phase.names), phase.name, (signal) => player.show({ signal })),
      ),
    phase && !phase.name && hint("This model sends no signals."),
    stage.kinds.length > 0 && checkBox("Agents", view.agents, (agents) => player.show({ agents })),
    h("div.zoom", {}, zoomer("−", "Zoom out", 0.5), zoomer("+", "Zoom in", 2)),
  ];
}

export function mapArea(player, live, onpick) {
  let [panes, camera] = [[], null];
  const [options, row, key] = [h("div.options"), h("div.panes"), h("div.key")];
  const onagent = ({ key, district }) =>
    live ? player.show({ agent: key, district: null, panel: "Why" }) : onpick(district);

  function outline() {
    const { selected, district } = player.view;
    for (const { map } of panes) {
      map.outline("selected", selected);
      map.outline("inspected", district === null ? [] : [district]);
    }
  }

  function draw() {
    if (!player.frame) return;
    const contents = paneContents(player);
    while (panes.length > contents.length) panes.pop().element.remove();
    while (panes.length < contents.length) {
      panes.push(new Pane(player, { camera, onpick, onagent, onresize: draw }));
      row.append(panes.at(-1).element);
    }
    contents.forEach((content, index) => panes[index].draw(player, content));
    outline();
    const peopled = panes[contents.findLastIndex(({ arm }) => arm !== undefined)];
    const drawn = (selector) => panes.some(({ extra }) => extra.querySelector(selector));
    redraw(
      key,
      peopled.markers.entries(player.stage.unit),
      peopled.crowds.entries(),
      borderEntries(player.stage.districts),
      panes.some(({ map }) => map.enclosed.length) && keyEntry("area", "Where it acts"),
      drawn(".reach") && keyEntry("dashed", "Its reach"),
      drawn(".push") && h("span", {}, "A dark arrow pushes up, and a white one down."),
    );
  }

  function zoom(times) {
    const chosen = player.view.selected.at(-1);
    const point = player.view.panel === "Intervene" && player.stage.districts.points[chosen];
    camera.move(camera.zoom * times, point || player.frame?.agent?.place || undefined);
  }

  player.on("stage", () => {
    [panes, camera] = [[], new Camera(player.stage.districts.size)];
    camera.onmove = () => {
      panes.forEach(({ map }) => map.aim());
      draw();
    };
    fill(row);
  });
  player.on("form", () => {
    redraw(options, mapOptions(player, live, zoom));
    row.classList.toggle("choosing", player.view.panel === "Intervene");
    outline();
  });
  player.on("frame", draw);
  return h("div.card.maps", {}, options, row, key);
}
