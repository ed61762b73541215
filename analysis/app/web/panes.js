// The maps in view: one; or baseline, intervention and difference; or the two phases of a step.
import { ColorScale, around0 } from "./colors.js";
import { button, choice, fill, h, hint, labeled, offer, s } from "./dom.js";
import { Camera, DistrictMap, GroupLayer, TRAIL_STEPS, initials } from "./map.js";
import { minus, number, signed, spoken, titled } from "./words.js";

const GROUPS_IN_THE_KEY = 8;

/** What each map shows of the current frame. `arm` says whose groups are drawn. */
function paneContents({ frame, stage, settings }, row) {
  const { maps, phase, field } = frame;
  const scale = stage.fields[row].scale;
  const last = maps.length - 1;
  const arm = settings.arm && `With “${spoken(settings.arm)}”`;
  if (phase?.name) {
    return [
      {
        title: `Phase 1, influence: ${phase.name}`,
        values: phase.values,
        scale: around0(phase.reach),
      },
      {
        title: `Phase 2, update: ${spoken(field)}`,
        values: maps[last],
        scale,
        arm: last,
        acts: true,
      },
    ];
  }
  if (!last) return [{ title: "", values: maps[0], scale, arm: 0 }];
  const gaps = maps[1].map((value, index) => minus(value, maps[0][index]));
  return [
    { title: "Baseline", values: maps[0], scale, arm: 0 },
    { title: arm, values: maps[1], scale, arm: 1, acts: true },
    { title: "Difference", values: gaps, scale: around0(settings.reaches[field][0]), acts: true },
  ];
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

class Pane {
  constructor(player, camera, onpick, onresize) {
    const { names, provinces } = player.stage.districts;
    const describe = (index) =>
      `${names[index]}${provinces ? `, ${provinces[index]}` : ""}: ` +
      (this.scale.twoSided ? signed : number)(this.values[index]) +
      player.stage.groups
        .map((name, group) => (this.homes?.[group] === index ? ` · ${name}` : ""))
        .join("");
    this.map = new DistrictMap(player.stage.districts, {
      label: "Map",
      camera,
      describe,
      onpick,
      onresize,
    });
    this.groups = new GroupLayer(player.stage.groups);
    [this.title, this.legend] = [h("h3"), h("div")];
    this.element = h("section.pane", {}, this.title, this.map.element, this.legend);
  }

  draw(player, { title, values, scale, arm, acts }) {
    const { stage, frame, traces } = player;
    if (this.scaleKey !== JSON.stringify(scale)) {
      [this.scaleKey, this.scale] = [JSON.stringify(scale), new ColorScale(scale)];
      fill(this.legend, this.scale.legend());
    }
    if (this.title.textContent !== title) this.title.textContent = title;
    this.values = values;
    this.homes = traces[arm]?.homes[frame.step];
    this.map.paint(values, this.scale);
    this.map.enclose(acts && frame.targeted.length < values.length ? frame.targeted : []);
    if (arm === undefined) return fill(this.map.marks, pushArrows(player, this.map.unit));
    const lately = traces[arm].groups.slice(Math.max(0, frame.step - TRAIL_STEPS), frame.step + 1);
    const history = [...stage.trails, ...lately].slice(-TRAIL_STEPS);
    this.groups.draw(history, this.map.unit);
    if (!this.groups.element.parentNode) fill(this.map.marks, this.groups.element);
  }
}

export function mapArea(player, live, onpick) {
  let [panes, camera] = [[], null];
  const row = h("div.panes");
  const key = h("div.key");
  const area = h("span", {}, h("u.area"), "Where it acts");
  const arrows = h("span", {}, "A dark arrow pushes up, and a white one down.");
  const fields = choice([], null, (field) => player.show({ field, signal: null }));
  const arms = choice([], null, (arm) => player.change("compare", { arm: arm || null }));
  const signals = choice([], null, (signal) => player.show({ signal }));
  const signalChoice = labeled("Signal", signals);
  const phases = h("input", {
    type: "checkbox",
    onchange: () => player.show({ phases: phases.checked }),
  });
  const silence = hint("This model sends no signals.");
  const zoom = (label, name, times) =>
    button(label, () => camera.move(camera.zoom * times), { "aria-label": name });

  function outline() {
    for (const { map } of panes) {
      map.outline("selected", [...player.selected]);
      map.outline("inspected", player.query.district === null ? [] : [player.query.district]);
    }
  }

  function draw() {
    if (!player.frame) return;
    const contents = paneContents(player, player.rowOf(player.frame.field));
    while (panes.length > contents.length) panes.pop().element.remove();
    while (panes.length < contents.length) {
      panes.push(new Pane(player, camera, onpick, draw));
      row.append(panes.at(-1).element);
    }
    contents.forEach((content, index) => panes[index].draw(player, content));
    outline();
    arrows.hidden = !panes[0].map.marks.querySelector(".push");
    area.hidden = !panes.some(({ map }) => map.area.dataset.indices);
    const { names = [], name } = player.frame.phase ?? {};
    signalChoice.hidden = !name;
    silence.hidden = !player.frame.phase || Boolean(name);
    if (signals.dataset.names !== `${name}${names}`) {
      signals.dataset.names = `${name}${names}`;
      offer(
        signals,
        names.map((each) => [each, titled(each)]),
        name,
      );
    }
  }

  player.on("stage", () => {
    const { districts, groups, outcomes } = player.stage;
    [panes, camera] = [[], new Camera(districts.size)];
    camera.onmove = () => {
      panes.forEach(({ map }) => map.aim());
      draw();
    };
    fill(row);
    const names = new Set([...outcomes, ...player.stage.fields.map(({ name }) => name)]);
    offer(
      fields,
      [...names].map((name) => [name, titled(name)]),
    );
    const entry = (name) => h("span", {}, h("i", {}, initials(name)), name);
    const many = h("span", {}, "Markers are armed groups. Point at a district for their names.");
    fill(key, groups.length > GROUPS_IN_THE_KEY ? many : groups.map(entry), area, arrows);
  });
  player.on("settings", () => {
    const named = player.settings.arms.map(({ name }) => [name, titled(name)]);
    offer(arms, [["", "No intervention"], ...named], player.settings.arm ?? "");
  });
  player.on("view", () => {
    fields.value = player.query.field;
    phases.checked = player.query.phases;
    outline();
  });
  player.on("frame", draw);
  return h(
    "div.card.maps",
    {},
    h(
      "div.options",
      {},
      labeled("Show", fields),
      labeled("Compare", arms),
      live && h("label.check", {}, phases, "Two phases"),
      signalChoice,
      silence,
      h("div.zoom", {}, zoom("−", "Zoom out", 0.5), zoom("+", "Zoom in", 2)),
    ),
    row,
    key,
  );
}
