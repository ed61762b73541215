// The third editor: a generated network, or uploaded boundaries and events with their receipt.
import { Chart } from "./charts.js";
import { ColorScale } from "./colors.js";
import { button, choice, factList, heading, hint, labeled, numberBox, redraw } from "./controls.js";
import { dataForm, dataReceipt } from "./data_form.js";
import { fill, h } from "./elements.js";
import { DistrictMap } from "./map.js";
import { counted, titled } from "./words.js";

const SPACES = {
  opening: "The districts that the app opened on",
  opened: "This scenario's own districts",
  generated: "A generated network",
  uploaded: "My own boundaries and events",
};
const GENERATOR_NAMES = {
  watts_strogatz: "Watts-Strogatz",
  barabasi_albert: "Barabási-Albert",
  erdos_renyi: "Erdős-Rényi",
};
const GENERATOR_KEYS = {
  rounds: { min: 0, max: 9 },
  districts: { min: 5, max: 2000 },
  rows: { min: 1, max: 44 },
  columns: { min: 1, max: 44 },
  degree: { min: 2, max: 20 },
  rewiring: { min: 0, max: 1, step: "any" },
  seed: { min: 0, max: 1e6 },
};

function byDegree(title, bars, range) {
  const [first, last] = [bars[0]?.[0] ?? 0, bars.at(-1)?.[0] ?? 0];
  const every = Math.ceil((last - first + 1) / 10);
  const labels = Array.from({ length: Math.floor((last - first) / every) + 1 }, (_, at) => [
    first + at * every,
    first + at * every,
  ]);
  const when = (degree) => counted(degree, "neighbor");
  return { title, when, bars, range, labels, span: [first - 0.6 * every, last + 0.6 * every] };
}

function generatorForm(player, { generator: { type, ...keys }, generators }) {
  const set = (key) => (value) => player.edit("generate_space", { key, value });
  const kinds = generators.map((name) => [name, GENERATOR_NAMES[name] ?? titled(name)]);
  const box = ([key, value]) =>
    labeled(titled(key), numberBox(value, GENERATOR_KEYS[key], set(key)));
  return [
    labeled("Generator", choice(kinds, type, set("type"))),
    h("div.pair", {}, Object.entries(keys).map(box)),
  ];
}

export function spaceEditor(player) {
  const [side, picture, charts] = [h("div"), h("section.pane"), [new Chart(), new Chart()]];
  // The form for files can be open before there are any, while the model stays where it was.
  let [asking, drawn] = [false, null];

  async function useData() {
    const data = player.shown.describe_data;
    if (data?.files.districts && !data.problem && (await player.edit("use_own_data")))
      asking = false;
  }

  function chooseSpace(kind) {
    asking = kind === "uploaded";
    if (kind === "generated")
      return player.edit("generate_space", { key: "type", value: "planar_small_world" });
    return kind === "opening" ? player.edit("use_opening_space") : asking && useData();
  }

  function drawSpace({ neighbors, degrees, clustering }, districts) {
    const describe = (index) =>
      `${districts.names[index]}: ${counted(neighbors[index], "neighbor")}`;
    const map = new DistrictMap(districts, { label: "Map of the space", describe });
    const scale = new ColorScale({ low: 0, high: 2 * Math.ceil(Math.max(1, ...neighbors) / 2) });
    map.paint(neighbors, scale);
    fill(picture, map.element, scale.legend("Neighbors", "number of districts"));
    charts[0].draw(byDegree("Districts, by number of neighbors", degrees, [0, 1]));
    charts[1].draw(byDegree("Clustering, by number of neighbors", clustering, [0, 1]));
  }

  function draw() {
    const { describe_space: space, describe_data: data, of } = player.shown;
    if (!space || !data || of !== player.work) return;
    if (drawn !== player.stage.districts) drawSpace(space, (drawn = player.stage.districts));
    const kind = asking ? "uploaded" : space.kind;
    const kinds = Object.entries(SPACES).filter(([key]) => key !== "opened" || space.kind === key);
    const unused = kind === "uploaded" && !space.uses_data;
    redraw(
      side,
      labeled("Space", choice(kinds, kind, chooseSpace)),
      kind === "generated" && generatorForm(player, space),
      kind === "uploaded" && dataForm(player, data, ["districts", "events"], useData),
      unused && hint("The model is still on the districts that the map shows."),
      unused && data.files.districts && !data.problem && button("Use these files", useData),
      kind === "uploaded" && dataReceipt(data),
      heading("Measures"),
      factList(space.measures),
    );
  }

  const plots = h(
    "div.card.trends",
    {},
    h(
      "div.charts",
      {},
      charts.map((chart) => chart.element),
    ),
  );
  const parts = [
    h("div.theater", {}, h("div.card.maps", {}, h("div.panes", {}, picture)), plots),
    h("aside.card", {}, h("div.panel", {}, side)),
  ];
  return { parts, draw };
}
