// The page that the live app, the notebook view and the replay file share.
import { button, tabs } from "./controls.js";
import { fill, h } from "./dom.js";
import { mapArea } from "./panes.js";
import { transportBar } from "./transport.js";
import { trendArea } from "./trends.js";

/** Maps, charts and playback, beside `panels` by name. `open(name)` brings a panel forward. */
export function watchPage(player, panels, live, above = null) {
  let current;
  const side = tabs("Panels", Object.keys(panels), (name) => {
    current = name;
    for (const [other, panel] of Object.entries(panels)) panel.hidden = other !== name;
    player.tell("panel");
  });
  function onpick(district) {
    if (current === "Intervene") {
      const others = [...player.selected].filter((place) => place !== district);
      return player.select(player.selected.has(district) ? others : [...others, district]);
    }
    if (current !== "Lessons" || player.lesson === null) side.open("Why");
    player.show({ district });
  }
  side.open(Object.keys(panels)[0]);
  let ensemble;
  player.on("frame", () => {
    if (player.ensemble && player.ensemble !== ensemble && current !== "Lessons")
      side.open("Intervene");
    ensemble = player.ensemble;
  });
  const element = h(
    "div.watch",
    {},
    h(
      "div.theater",
      {},
      transportBar(player),
      above,
      mapArea(player, live, onpick),
      trendArea(player, live),
    ),
    h("aside.card", {}, side.element, h("div.panel", { role: "tabpanel" }, Object.values(panels))),
  );
  return { element, open: side.open };
}

/** The frame around the pages: the title, `tools` and notices. */
export function appFrame(player, height, tools, ...pages) {
  const [title, note] = [h("h1"), h("span.note")];
  const notice = h("div.notice", { role: "alert" });
  const element = h(
    "div.marchland",
    { style: `height: ${height}` },
    h("header", {}, h("span.brand", {}, "marchland"), title, note, tools),
    pages,
    notice,
  );
  player.on("stage", () => {
    title.textContent = player.stage.title;
    note.textContent = note.title = player.stage.note;
  });
  player.on("settings", () => fill(notice));
  player.on("frame", () => (element.dataset.step = player.frame.step));
  player.on("notice", ({ text, error }) => {
    notice.classList.toggle("error", Boolean(error));
    fill(notice, text && [h("p", {}, text), button("Dismiss", () => fill(notice))]);
  });
  return element;
}
