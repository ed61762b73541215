// The app with Python behind it.
import { aboutPanel } from "./about.js";
import { buildPage } from "./build.js";
import { button, tabs } from "./controls.js";
import { fill, h } from "./dom.js";
import { intervenePanel } from "./intervene.js";
import { lessonsPanel } from "./lessons.js";
import { Player } from "./player.js";
import { cautionStrip, settingsPanel } from "./settings.js";
import { appFrame, watchPage } from "./shell.js";
import { whyPanel } from "./why.js";

async function downloadScenario(player) {
  const file = await player.ask("download");
  if (!file) return;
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
    watch.element.hidden = name !== "Watch";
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
  fill(host, h("style", {}, styles), appFrame(player, height, tools, watch.element, build.element));
  player.change("describe");
  return () => player.pause();
}
