// The app with Python behind it: the Watch, Build and Forecast pages, and the tools above them.
import { agentPart } from "./agent.js";
import { couplingsEditor } from "./build_couplings.js";
import { mapEditor } from "./build_map.js";
import { spaceEditor } from "./build_space.js";
import { askUser, button, fileButton, labeled, redraw, tabs, textBox } from "./controls.js";
import { fill, h } from "./elements.js";
import { forecastPage } from "./forecast.js";
import { intervenePanel } from "./intervene.js";
import { lessonsPanel } from "./lessons.js";
import { FIRST_VIEW } from "./player.js";
import { aboutPanel, cautionStrip, settingsPanel } from "./settings.js";
import { appFrame, watchPage } from "./shell.js";
import { whyPanel } from "./why.js";
import { Workbench, bytesOf, saveFile } from "./workbench.js";

const PAGES = ["Watch", "Build", "Forecast"];
const EDITORS = { "1. Map": mapEditor, "2. Couplings": couplingsEditor, "3. Space": spaceEditor };
const [FORWARD, PRIVATE] = ["To forward, without events", "For myself, with events"];

function buildPage(player) {
  const names = Object.keys(EDITORS);
  const editors = names.map((name) => EDITORS[name](player));
  const bodies = editors.map(({ parts }) => h("div.editor", { role: "tabpanel" }, parts));
  const bar = h("div.flow");
  const element = h("div.build", { hidden: true }, bar, bodies);
  player.on("form", () => {
    element.hidden = player.view.page !== "Build";
    if (element.hidden) return;
    const at = Math.max(0, names.indexOf(player.view.editor));
    const open = (editor) => player.show({ editor });
    const title = textBox(
      player.settings.title,
      (text) => player.edit("set_title", { title: text.trim() || "My model" }),
      {
        maxlength: 200,
      },
    );
    redraw(
      bar,
      tabs("Editors", names, names[at], open),
      labeled("Title", title),
      at + 1 < names.length && button("Next", () => open(names[at + 1]), { repeats: true }),
      button(
        "Run this model",
        () => player.show({ page: "Watch", step: 0 }).then(() => player.goTo(0)),
        {
          class: "primary",
        },
      ),
    );
    bodies.forEach((body, index) => (body.hidden = index !== at));
    if (player.shown.describe_map) editors[at].draw();
  });
  return element;
}

async function downloadScenario(player, page) {
  await player.inTurn(() => {});
  const question = [
    h("h3", {}, "Who is this file for?"),
    h(
      "p",
      {},
      "Your events may name communities, so a file to forward leaves them out. This browser can open either whole.",
    ),
  ];
  const use = player.settings.real_events.length
    ? await askUser(page, question, [FORWARD, PRIVATE])
    : FORWARD;
  // What is picked on the page may name an agent, and is no part of the work.
  const { agent, draft, ...view } = player.view;
  const file = use && (await player.ask("download", { view, with_events: use === PRIVATE }));
  if (!file) return;
  player.tell("notice", { text: file.note });
  saveFile(file.name, bytesOf(file.data));
}

async function openChosen(player, chosen) {
  const files = await player.upload(chosen);
  if (!files || !(await player.edit("open_files", { files }))) return;
  const scenario = Object.keys(files).some((name) => /\.toml$/i.test(name));
  if (!scenario) await player.show({ page: "Build", editor: "1. Map" });
}

async function startOver(player, page) {
  const question = [
    h("h3", {}, "Start over?"),
    h("p", {}, "This puts away your model. Undo brings it back."),
  ];
  if (!(await askUser(page, question, ["Yes, start over"])) || !(await player.edit("start_over")))
    return;
  await player.show({ ...FIRST_VIEW, field: player.settings.outcomes[0] });
  player.goTo(0);
}

function toolBar(player) {
  const element = h("div.tools");
  const page = () => element.closest(".marchland");
  function open(name) {
    player.pause();
    player.show({ page: name });
    page().querySelector("main").scrollTop = 0; // On a narrow screen the pages scroll as one.
  }
  const traveler = (label, from, to) =>
    button(label, () => player.travel(from, to), { repeats: true, disabled: !player[from].length });
  player.on("form", () =>
    redraw(
      element,
      tabs("Pages", PAGES, player.view.page, open),
      traveler("Undo", "past", "future"),
      traveler("Redo", "future", "past"),
      fileButton("Open", "Open", (files) => openChosen(player, files)),
      button("Download scenario", () => downloadScenario(player, page())),
      button("Start over", () => startOver(player, page())),
    ),
  );
  return element;
}

/** The notices that come with something to do. */
function noticeOffer(player, { waiting, earlier }) {
  if (earlier)
    return [
      "This browser has work from another tab or visit.",
      button("Continue it", () => player.reopen(earlier)),
    ];
  if (!waiting) return null;
  const save = () => saveFile("from_the_app.toml", player.work);
  const kept = player.kept
    ? " If it has stopped, reload when it is back: this browser keeps your work."
    : "";
  return [
    `Waiting for the server…${kept}`,
    player.work && button("Save the scenario's text", save),
  ];
}

/** Draw the app in `host`. Returns a function that stops it. */
export function mountLive(host, source, styles, height, kept) {
  const player = new Workbench(source, kept);
  const panels = {
    Why: whyPanel(player, true, agentPart(player)),
    Intervene: intervenePanel(player),
    Settings: settingsPanel(player),
    Lessons: lessonsPanel(player),
    About: aboutPanel(player),
  };
  const watch = watchPage(player, panels, true, cautionStrip(player));
  const around = { tools: toolBar(player), offer: (notice) => noticeOffer(player, notice) };
  const page = appFrame(player, height, around, watch, buildPage(player), forecastPage(player));
  player.on("form", () => {
    if (!PAGES.includes(player.view.page)) player.view.page = PAGES[0];
    watch.hidden = player.view.page !== "Watch";
  });
  function undoKey(event) {
    const key = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
    if ((key !== "z" && key !== "y") || event.target.typing) return;
    event.preventDefault();
    if (key === "z" && !event.shiftKey) player.travel("past", "future");
    else player.travel("future", "past");
  }
  // In a notebook, keys outside the app are the notebook's, and those inside must not be.
  const keyed = kept ? document : host;
  keyed.addEventListener("keydown", undoKey);
  host.setAttribute("data-lm-suppress-shortcuts", "true");
  fill(host, h("style", {}, styles), page);
  player.start();
  return () => {
    player.pause();
    keyed.removeEventListener("keydown", undoKey);
  };
}
