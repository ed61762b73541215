// The Forecast page: files in, a receipt, and then the brief and the workbook.
import { button, heading, hint, labeled, numberBox, redraw } from "./controls.js";
import { dataForm, dataReceipt } from "./data_form.js";
import { h } from "./elements.js";
import { bytesOf, saveFile } from "./workbench.js";

const POLL_MILLISECONDS = 400;
const OUTPUTS = [
  ["report.html", "Download the brief"],
  ["forecast.xlsx", "Download the workbook"],
  ["forecast.zip", "Download every file"],
];

export function forecastPage(player) {
  const [side, top] = [h("div"), h("div")];
  // The brief has scripts of its own, which can reach nothing of this page.
  const brief = h("iframe.brief", { title: "The brief", sandbox: "allow-scripts", hidden: true });
  let [timer, fetched] = [null, false];

  async function follow(action, args) {
    const status = await player.ask(action, args);
    if (status) player.shown.forecast = status;
    player.tell("form");
  }

  async function save(name) {
    const file = await player.ask("forecast_file", { name });
    if (file) saveFile(name, bytesOf(file.data));
  }

  async function showBrief() {
    const file = await player.ask("forecast_file", { name: "report.html" });
    if (!file || !fetched) return;
    // Without a base of its own, the brief's links to its parts would lead to this page.
    const page = new TextDecoder().decode(bytesOf(file.data));
    brief.srcdoc = page.replace("<head>", '<head><base href="about:srcdoc">');
  }

  function outcome(data, { label, done, total, finding }) {
    if (finding)
      return h(
        "div.options",
        {},
        OUTPUTS.map(([name, text]) => button(text, () => save(name))),
      );
    if (label)
      return h(
        "div.options",
        { role: "status" },
        h("b", {}, `${label}…`),
        h("progress", { "aria-label": "Progress", max: total || null, value: total ? done : null }),
        button("Stop", () => follow("forecast_status", { stop: true })),
      );
    const about =
      "Drop in an export of events and your districts' boundaries. Read the receipt, and then make the forecast. The files go only to the machine that runs this app.";
    return (
      dataReceipt(data) ||
      h("div.empty", {}, h("b", {}, "Forecast your own districts"), hint(about))
    );
  }

  player.on("form", () => {
    const { describe_data: data, forecast: status } = player.shown;
    element.hidden = player.view.page !== "Forecast";
    if (element.hidden || !data || !status) return;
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
      button("Make the forecast", () => follow("start_forecast"), {
        class: "primary wide",
        disabled: !ready,
      }),
      (status.label || status.finding) && dataReceipt(data),
    );
    redraw(top, outcome(data, status));
    brief.hidden = !status.finding;
    if (status.finding && !fetched) showBrief();
    fetched = Boolean(status.finding);
    clearTimeout(timer);
    if (status.label)
      timer = setTimeout(() => follow("forecast_status", { stop: false }), POLL_MILLISECONDS);
  });
  const element = h(
    "div.editor.forecast",
    { hidden: true },
    h("aside.card", {}, h("div.panel", {}, side)),
    h("div.theater", {}, h("div.card.maps", {}, top, brief)),
  );
  return element;
}
