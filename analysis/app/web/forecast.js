// The Forecast page: files in, a receipt, and then the brief and the workbook.
import { button, factList, heading, hint, labeled, numberBox, redraw } from "./controls.js";
import { dataForm, dataReceipt } from "./data_form.js";
import { h } from "./elements.js";
import { recall, recallFile, retain, retainFile } from "./keeping.js";
import { bytesOf, saveFile } from "./workbench.js";

const POLL_MILLISECONDS = 400;
const OUTPUTS = [
  ["report.html", "Download the brief"],
  ["forecast.xlsx", "Download the workbook"],
  ["forecast.zip", "Download every file"],
];

/** The forecast under way, and those that were made, which the browser keeps by their data's key. */
class Forecasts {
  constructor(player) {
    Object.assign(this, { player, made: new Map(), job: {} });
  }

  /** The files of the forecast of these data, or how far it is. */
  of(key) {
    if (!this.made.has(key)) this.recall(key);
    const job = this.job.key === key ? this.job : {};
    return job.label ? job : { ...job, files: this.made.get(key) };
  }

  /** A forecast that a reload cut short starts again. */
  recall(key) {
    this.made.set(key, null);
    this.player.inTurn(async () => {
      const files = await recallFile(`forecast ${key}`);
      if (files) await this.keep(key, files);
      if (this.player.kept && recall("forecasting") === key) this.follow("start_forecast");
      this.player.tell("form");
    });
  }

  follow(action, args) {
    return this.player.inTurn(async () => {
      const job = (await this.player.request(action, args)) ?? {};
      if (job.finding) await this.collect(job.key);
      this.job = job;
      retain("forecasting", job.label ? job.key : null);
      clearTimeout(this.timer);
      const again = () => this.follow("forecast_status", { stop: false });
      if (job.label) this.timer = setTimeout(again, POLL_MILLISECONDS);
      this.player.tell("form");
    });
  }

  async collect(key) {
    const files = {};
    for (const [name] of OUTPUTS) {
      const file = await this.player.request("forecast_file", { name });
      if (!file) return;
      files[name] = bytesOf(file.data);
    }
    await this.keep(key, files);
  }

  keep(key, files) {
    this.made.set(key, files);
    return retainFile(`forecast ${key}`, files);
  }
}

export function forecastPage(player) {
  const [side, top, forecasts] = [h("div"), h("div"), new Forecasts(player)];
  // The brief has scripts of its own, which can reach nothing of this page.
  const brief = h("iframe.brief", { title: "The brief", sandbox: "allow-scripts", hidden: true });
  let briefed = null;

  function showBrief(files) {
    brief.hidden = !files;
    if (!files || files === briefed) return;
    briefed = files;
    // Without a base of its own, the brief's links to its parts would lead to this page.
    const page = new TextDecoder().decode(files["report.html"]);
    brief.srcdoc = page.replace("<head>", '<head><base href="about:srcdoc">');
  }

  function outcome(data, { label, done, total, files }) {
    if (files)
      return h(
        "div.options",
        {},
        OUTPUTS.map(([name, text]) => button(text, () => saveFile(name, files[name]))),
      );
    if (label)
      return h(
        "div.options",
        { role: "status" },
        h("b", {}, `${label}…`),
        h("progress", { "aria-label": "Progress", max: total || null, value: total ? done : null }),
        button("Stop", () => forecasts.follow("forecast_status", { stop: true })),
      );
    const about =
      "Drop in an export of events and your districts' boundaries. Read the receipt, and then make the forecast. The files go only to the machine that runs this app.";
    return (
      dataReceipt(data) ||
      h("div.empty", {}, h("b", {}, "Forecast your own districts"), hint(about))
    );
  }

  player.on("form", () => {
    const data = player.shown.describe_data;
    element.hidden = player.view.page !== "Forecast";
    if (element.hidden || !data) return;
    const status = forecasts.of(data.key);
    const ready = data.files.events && data.files.districts && !data.problem && !status.label;
    const setMonths = (months) => player.edit("set_horizon", { months });
    redraw(
      side,
      heading("Your data"),
      dataForm(
        player,
        data,
        ["events", "districts", "population"],
        null,
        data.problem ?? status.problem,
      ),
      labeled("Months ahead", numberBox(data.horizon, { min: 1, max: 12 }, setMonths)),
      button("Make the forecast", () => forecasts.follow("start_forecast"), {
        class: "primary wide",
        disabled: !ready,
      }),
      // Folded, so that on a narrow screen the progress and the brief come next.
      (status.label || status.files) &&
        h("details", {}, h("summary", {}, "Receipt"), factList(data.receipt)),
    );
    redraw(top, outcome(data, status));
    showBrief(status.files);
  });
  const element = h(
    "div.editor.forecast",
    { hidden: true },
    h("aside.card", {}, h("div.panel", {}, side)),
    h("div.theater", {}, h("div.card.maps", {}, top, brief)),
  );
  return element;
}
