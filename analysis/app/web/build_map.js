// The first editor: concepts, links and starting values, with measures and a trial run.
import { conceptCanvas } from "./build_canvas.js";
import { conceptOptions, startForm } from "./build_starts.js";
import { Chart } from "./charts.js";
import {
  button,
  checkBox,
  choice,
  heading,
  hint,
  labeled,
  redraw,
  table,
  textBox,
} from "./controls.js";
import { h } from "./elements.js";
import { parameterSlider } from "./settings.js";
import { counted, number, signed, spoken, titled } from "./words.js";

/** The place that is farthest from every concept. */
function emptiestPlace(concepts) {
  const places = Array.from({ length: 81 }, (_, cell) => [
    (cell % 9) / 8,
    Math.floor(cell / 9) / 8,
  ]);
  const room = ([x, y]) =>
    Math.min(...concepts.map((other) => Math.hypot(other.x - x, other.y - y)), 0.25) -
    Math.hypot(x - 0.5, y - 0.5) / 100;
  return places.reduce((best, place) => (room(place) > room(best) ? place : best));
}

/** The map's edits. What is picked is a concept's name, or a link's two. */
class MapEditor {
  constructor(player) {
    // An edit that follows a renaming must use the new name, even before the page shows it.
    Object.assign(this, { player, renaming: new Map(), adding: new Set() });
  }

  get map() {
    return this.player.shown.describe_map;
  }

  get concept() {
    const { picked } = this.player.view;
    return this.map.concepts.find(({ name }) => [picked, this.renaming.get(picked)].includes(name));
  }

  get link() {
    const { picked } = this.player.view;
    return this.map.links.find(
      (link) => JSON.stringify(link.slice(0, 2)) === JSON.stringify(picked),
    );
  }

  pick(picked) {
    this.player.choose({ picked });
  }

  edit(action, { name, source, target, ...more }, drag) {
    const names = Object.entries({ name, source, target }).filter(([, each]) => each !== undefined);
    const now = names.map(([key, each]) => [key, this.renaming.get(each) ?? each]);
    return this.player.edit(action, { ...Object.fromEntries(now), ...more }, drag);
  }

  async add([x, y]) {
    const taken = new Set([...this.map.concepts.map(({ name }) => name), ...this.adding]);
    let count = 1;
    while (taken.has(`concept ${count}`)) count++;
    const name = `concept ${count}`;
    this.adding.add(name);
    const added = await this.edit("add_concept", { name, x, y });
    this.adding.delete(name);
    if (!added) return;
    this.pick(name);
    this.form.querySelector("input")?.select();
  }

  async join(source, target) {
    if (await this.edit("add_link", { source, target })) this.pick([source, target]);
  }

  async rename(name, text) {
    const to = text.trim();
    if (!to) return { refused: { text: "A concept needs a name." } };
    const done = this.edit("rename_concept", { name, to });
    // A name that is taken will be refused, and meanwhile must not stand for the other concept.
    if (!this.map.concepts.some((other) => other.name === to)) this.renaming.set(name, to);
    if ((await done) && this.player.view.picked === name) this.player.view.picked = to;
    this.renaming.delete(name);
  }

  remove(picked) {
    if (!Array.isArray(picked)) return this.edit("remove_concept", { name: picked });
    return this.edit("remove_link", { source: picked[0], target: picked[1] });
  }
}

function conceptForm(editor, concept) {
  const { map } = editor;
  const { name } = concept;
  const others = map.concepts.filter((other) => other !== concept);
  const partner = others.find((other) => other.name === editor.partner) ?? others[0];
  const choosePartner = (chosen) => (editor.partner = chosen);
  return h(
    "div",
    { "data-key": map.concepts.indexOf(concept) },
    heading("Concept"),
    labeled(
      "Name",
      textBox(name, (text) => editor.rename(name, text), { maxlength: 200 }),
    ),
    startForm(editor, concept),
    checkBox(
      "Stabilizing: a step ends only when it is still",
      map.settle && concept.stabilizing,
      (value) => editor.edit("set_stabilizing", { name, value }),
    ),
    partner &&
      h(
        "div.row.acting",
        {},
        labeled("Link to", choice(conceptOptions(others), partner.name, choosePartner)),
        button("Link", () => editor.join(name, partner.name)),
      ),
    button("Delete concept", () => editor.remove(name)),
  );
}

function linkForm(editor, [source, target]) {
  return h(
    "div",
    { "data-key": `${source} ${target}` },
    heading(`${spoken(source)} → ${spoken(target)}`),
    parameterSlider(editor.player, editor.map.rule, `weights.${source}.${target}`, "Weight"),
    button("Delete link", () => editor.remove([source, target])),
  );
}

function dynamicsForm({ player, map }) {
  const set = (key) => (value) => player.edit("set_dynamics", { key, value });
  const watched = map.concepts.filter((each) => each.stabilizing).map(({ name }) => spoken(name));
  return [
    parameterSlider(player, map.rule, "memory"),
    parameterSlider(player, map.rule, "gain"),
    checkBox("Repeat each update until the map is stable", map.settle, set("settle")),
    map.settle &&
      hint(`Stabilizing concepts: ${watched.join(", ") || "all, until you tick some"}.`),
    checkBox("Settle before step 0", map.settle_first, set("settle_first")),
    hint(map.examined.ending),
  ];
}

function structureReport({ measures, concepts, loops, loop_count: count }) {
  const rows = concepts.map((row) => [
    spoken(row.concept),
    row.kind,
    number(row.centrality),
    number(row.loops),
  ]);
  const strongest = loops.map((row) => [spoken(row.loop), row.kind, signed(row.strength)]);
  return [
    heading("Structure"),
    h(
      "p",
      {},
      `${counted(measures.concepts, "concept")}, ${counted(measures.links, "link")} and ${counted(count, "loop")}. `,
      `Density ${number(measures.density)}; ${counted(measures.drivers, "driver")} and ${counted(measures.receivers, "receiver")}.`,
    ),
    table(["Concept", "Kind", "Centrality", "Loops"], rows, 2),
    count > 0 && table(["Strongest loops", "Kind", "Strength"], strongest, 2),
  ];
}

function trialChart({ examined: { trial }, bounds }, picked) {
  const last = Object.values(trial)[0].length - 1;
  const line = ([name, values]) => ({
    values,
    name: spoken(name),
    ...(name === picked ? { color: "#0072b2" } : { color: "#8d97a3", kind: "observed" }),
  });
  const lines = Object.entries(trial).sort(
    ([one], [other]) => (one === picked) - (other === picked),
  );
  return {
    title: "Trial run, without space",
    reading: picked in trial ? `${spoken(picked)} ends at ${number(trial[picked].at(-1))}` : "",
    span: [0, last],
    range: bounds,
    labels: [
      [0, "start"],
      [last, counted(last, "update")],
    ],
    when: (at) => `After ${counted(at, "update")}`,
    lines: lines.map(line),
  };
}

export function mapEditor(player) {
  const editor = new MapEditor(player);
  const [tools, dials, chart] = [h("div.options"), h("div"), new Chart()];
  const [canvas, trial] = [conceptCanvas(editor), h("div.card.trial", {}, chart.element, dials)];
  editor.form = h("div");
  const buttonSet = (label, names, act) =>
    h(
      "div.set",
      { role: "group", "aria-label": label },
      h("span", {}, label),
      names.map((name) => button(titled(name), () => act(name))),
    );
  function draw() {
    const { map, concept, link } = editor;
    redraw(
      tools,
      button("Add concept", () => editor.add(emptiestPlace(map.concepts)), {
        disabled: Boolean(map.too_large),
      }),
      map.concepts.length > 0 &&
        buttonSet("Layout", ["flow", "circle", "spring"], (layout) =>
          player.edit("arrange", { layout }),
        ),
      buttonSet("Start afresh", ["star", "cycle", "blank"], (shape) =>
        player.edit("start_afresh", { shape }),
      ),
    );
    canvas.draw();
    const guide =
      "Click a concept or a link to change it. Drag a concept to move it, and its dot to link it. Double-click to add one.";
    redraw(
      editor.form,
      concept
        ? conceptForm(editor, concept)
        : link
          ? linkForm(editor, link)
          : hint(map.too_large ?? guide),
      map.examined && structureReport(map.examined),
    );
    trial.hidden = !map.examined;
    if (!map.examined) return;
    chart.draw(trialChart(map, concept?.name ?? link?.[1]));
    redraw(dials, dynamicsForm(editor));
  }
  const parts = [
    h("div.theater", {}, h("div.card.maps", {}, tools, canvas.element), trial),
    h("aside.card", {}, h("div.panel", {}, editor.form)),
  ];
  return { parts, draw };
}
