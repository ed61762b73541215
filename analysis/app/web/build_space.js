// The third editor: a generated network, or uploaded boundaries and events with their receipt.
import { Chart } from "./charts.js";
import { ColorScale } from "./colors.js";
import { choice, factList, fill, h, heading, hint, labeled, numberBox, redraw } from "./dom.js";
import { DistrictMap } from "./map.js";
import { counted, titled } from "./words.js";

const SPACES = [
  ["current", "The open scenario's districts"],
  ["generated", "A generated network"],
  ["uploaded", "My own boundaries and events"],
];
// Each generator's keys, as [default, least, most, step].
const NODES = { districts: [100, 5, 2000], seed: [0, 0, 1e6] };
const GENERATORS = {
  planar_small_world: { rounds: [5, 0, 9] },
  planar_power_law: NODES,
  voronoi: NODES,
  grid: { rows: [10, 1, 44], columns: [10, 1, 44] },
  watts_strogatz: { ...NODES, degree: [4, 2, 20, 2], rewiring: [0.1, 0, 1, 0.01] },
  barabasi_albert: { ...NODES, degree: [4, 2, 20, 2] },
  erdos_renyi: { ...NODES, degree: [4, 2, 20] },
};

function base64Of(file) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf("base64,") + 7));
    reader.readAsDataURL(file);
  });
}

function byDegree(title, bars, range) {
  const [first, last] = [bars[0]?.[0] ?? 0, bars.at(-1)?.[0] ?? 0];
  const every = Math.ceil((last - first + 1) / 10);
  const labels = Array.from({ length: Math.floor((last - first) / every) + 1 }, (_, at) => [
    first + at * every,
    first + at * every,
  ]);
  return { title, bars, range, labels, span: [first - 0.6 * every, last + 0.6 * every] };
}

export function spaceEditor(player, { draft, uploads, limits }) {
  const [form, report, picture] = [
    h("div"),
    h("div", { "aria-live": "polite" }),
    h("section.pane"),
  ];
  const charts = [new Chart(), new Chart()];
  const plots = h(
    "div.card.trends",
    {},
    h(
      "div.charts",
      {},
      charts.map((chart) => chart.element),
    ),
  );

  async function examine() {
    const waiting = draft.space === "uploaded" && !uploads.boundaries;
    const space = !waiting && (await player.ask("examine_space", { draft }, "space"));
    plots.hidden = !space;
    if (!space) {
      fill(report);
      return fill(
        picture,
        h(
          "div.empty",
          {},
          hint(waiting ? "Your districts will appear here." : "There is no such space."),
        ),
      );
    }
    const describe = (index) =>
      `${space.districts.names[index]}: ${counted(space.neighbors[index], "neighbor")}`;
    const map = new DistrictMap(space.districts, { label: "Map of the space", describe });
    const scale = new ColorScale({
      low: 0,
      high: 2 * Math.ceil(Math.max(1, ...space.neighbors) / 2),
    });
    map.paint(space.neighbors, scale);
    fill(picture, h("h3", {}, "Number of neighbors"), map.element, scale.legend());
    charts[0].draw(byDegree("Districts, by number of neighbors", space.degrees, [0, 1]));
    charts[1].draw(byDegree("Clustering, by number of neighbors", space.clustering, [0, 1]));
    const receipt = { ...space.receipt, ...space.events };
    fill(
      report,
      Object.keys(receipt).length > 0 && [heading("Receipt"), factList(receipt)],
      heading("Measures"),
      factList(space.measures),
    );
  }

  function fileBox(label, kind, accept) {
    async function onchange({ target }) {
      const [file] = target.files;
      if (!file) return;
      if (file.size > limits.upload) {
        target.value = "";
        const text = `${file.name} is over the app's ${limits.upload / 1e6} MB. Use marchland new on your own machine.`;
        return player.tell("notice", { text, error: true });
      }
      fill(report, hint(`Reading ${file.name}…`));
      if (await player.ask("upload", { kind, name: file.name, data: await base64Of(file) })) {
        Object.assign(uploads, { events: undefined, [kind]: file.name });
        player.tell("notice", {});
      }
      update();
    }
    const input = h("input", {
      type: "file",
      accept,
      onchange,
      disabled: kind === "events" && !uploads.boundaries,
    });
    return [labeled(label, input), uploads[kind] && hint(`Read ${uploads[kind]}.`)];
  }

  function generatorForm() {
    const { type } = draft.generator;
    const choose = (chosen) => {
      const keys = Object.entries(GENERATORS[chosen]).map(([key, [value]]) => [key, value]);
      update({ generator: { type: chosen, ...Object.fromEntries(keys) } });
    };
    const box = ([key, [, min, max, step]]) =>
      labeled(
        titled(key),
        numberBox(draft.generator[key], { min, max, step }, (value) => {
          draft.generator[key] = value;
          examine();
        }),
      );
    return [
      labeled(
        "Generator",
        choice(
          Object.keys(GENERATORS).map((name) => [name, titled(name)]),
          type,
          choose,
        ),
      ),
      h("div.pair", {}, Object.entries(GENERATORS[type]).map(box)),
    ];
  }

  function update(changes = {}) {
    Object.assign(draft, changes);
    redraw(
      form,
      labeled(
        "Space",
        choice(SPACES, draft.space, (space) => update({ space })),
      ),
      draft.space === "generated" && generatorForm(),
      draft.space === "uploaded" && [
        fileBox("Boundaries (GeoJSON or zipped shapefile)", "boundaries", ".geojson,.json,.zip"),
        fileBox("Events (CSV from ACLED or UCDP), optional", "events", ".csv,.gz"),
      ],
    );
    examine();
  }

  update();
  return [
    h("div.theater", {}, h("div.card.maps", {}, h("div.panes", {}, picture)), plots),
    h("aside.card", {}, h("div.panel", {}, form, report)),
  ];
}
