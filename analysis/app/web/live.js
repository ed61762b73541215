// The app with Python behind it: the Watch page, and the three editors of the Build page.
import { couplingsEditor } from "./build_couplings.js";
import { mapEditor } from "./build_map.js";
import { spaceEditor } from "./build_space.js";
import { button, fill, h, labeled, tabs } from "./dom.js";
import { intervenePanel } from "./intervene.js";
import { lessonsPanel } from "./lessons.js";
import { Player } from "./player.js";
import { aboutPanel, cautionStrip, settingsPanel } from "./settings.js";
import { appFrame, watchPage } from "./shell.js";
import { whyPanel } from "./why.js";

const EDITORS = { "1. Map": mapEditor, "2. Couplings": couplingsEditor, "3. Space": spaceEditor };

function buildPage(player, onbuilt) {
  const body = h("div.editor", { role: "tabpanel" });
  const title = h("input", {
    value: "My model",
    maxlength: 200,
    oninput: () => (work.draft.title = title.value.trim() || "My model"),
  });
  const names = Object.keys(EDITORS);
  // The draft, with the templates and limits that came with it.
  let work = null;
  let [fetched, current, uploads] = ["", names[0], {}];
  const steps = tabs("Editors", names, (name) => {
    current = name;
    next.hidden = name === names.at(-1);
    fill(body, work && EDITORS[name](player, work));
  });
  const next = button("Next", () => steps.open(names[names.indexOf(current) + 1]));

  async function enter() {
    if (!work || JSON.stringify(work.draft) === fetched) {
      const places = new Map(work?.draft.concepts.map(({ name, x, y }) => [name, { x, y }]));
      const fresh = await player.ask("draft");
      if (!fresh) return;
      work = { ...fresh, uploads };
      player.tell("notice", { text: fresh.note });
      work.draft.title = title.value.trim() || work.draft.title;
      work.draft.concepts.forEach((concept) => Object.assign(concept, places.get(concept.name)));
      fetched = JSON.stringify(work.draft);
    }
    steps.open(current);
  }

  async function apply() {
    const built = work;
    const reply = built && (await player.change("build", { draft: built.draft }));
    if (!reply) return false;
    [work, fetched] = [built, JSON.stringify(built.draft)];
    onbuilt();
    player.tell("notice", { text: reply.notes.join(" ") });
    return true;
  }

  player.on("stage", () => {
    work = null;
    fill(body);
  });
  const run = button("Run this model", apply, { class: "primary" });
  const bar = h("div.flow", {}, steps.element, labeled("Title", title), next, run);
  return { enter, apply, element: h("div.build", {}, bar, body) };
}

async function downloadScenario(player) {
  const file = await player.ask("download");
  if (!file) return;
  player.tell("notice", { text: file.note });
  const href = URL.createObjectURL(
    new Blob([Uint8Array.from(atob(file.data), (byte) => byte.charCodeAt(0))]),
  );
  h("a", { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Draw the app in `host`. Returns a function that stops it. */
export function mountLive(host, source, styles, height) {
  const player = new Player(source);
  const panels = {
    Why: whyPanel(player, true),
    Intervene: intervenePanel(player),
    Settings: settingsPanel(player),
    Lessons: lessonsPanel(player),
    About: aboutPanel(player),
  };
  const watch = watchPage(player, panels, true, cautionStrip(player));
  const build = buildPage(player, () => pages.open("Watch"));
  const pages = tabs("Pages", ["Watch", "Build"], (name) => {
    watch.hidden = name !== "Watch";
    build.element.hidden = name !== "Build";
    player.pause();
    if (name === "Build") build.enter();
  });
  pages.open("Watch");
  async function download() {
    // What the editors hold is built first, so that the file is never older than the page.
    if (build.element.hidden || (await build.apply())) await downloadScenario(player);
  }
  async function startOver() {
    await player.change("start_over");
    pages.open("Watch");
  }
  const tools = [
    pages.element,
    button("Start over", startOver),
    button("Download scenario", download),
  ];
  // A notebook would take the keys for its own shortcuts.
  host.setAttribute("data-lm-suppress-shortcuts", "true");
  fill(host, h("style", {}, styles), appFrame(player, height, tools, watch, build.element));
  player.change("describe");
  return () => player.pause();
}
