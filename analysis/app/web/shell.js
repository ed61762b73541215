// The page that the live app, the notebook view and the replay file share.
import { button, choice, redraw, tabs } from "./controls.js";
import { h, s } from "./elements.js";
import { mapArea } from "./panes.js";
import { SPEEDS } from "./player.js";
import { trendArea } from "./trends.js";

const ICONS = {
  Play: ["3,1 13,7 3,13"],
  Pause: ["3,1 6,1 6,13 3,13", "8,1 11,1 11,13 8,13"],
  Step: ["1,1 9,7 1,13", "10,1 13,1 13,13 10,13"],
  Reset: ["13,1 5,7 13,13", "1,1 4,1 4,13 1,13"],
};

function iconButton(name, act) {
  const shapes = ICONS[name].map((points) => s("polygon", { points }));
  const icon = s("svg", { viewBox: "0 0 14 14", "aria-hidden": "true" }, shapes);
  return button([icon, name], act, { repeats: true });
}

function transportBar(player) {
  function stopAt(step) {
    player.pause();
    player.goTo(step);
  }
  const play = iconButton("Play", () => player.play());
  const pause = iconButton("Pause", () => player.pause());
  const timeline = h("input.timeline", {
    type: "range",
    min: 0,
    "aria-label": "Timeline",
    oninput: () => stopAt(timeline.valueAsNumber),
  });
  const [date, count] = [h("b"), h("span")];
  const option = (speed) => [speed, speed < Infinity ? `${speed} a second` : "Fastest"];
  const speed = choice(SPEEDS.map(option), null, (value) => (player.speed = Number(value)), {
    "aria-label": "Speed",
  });

  player.on(
    "settings",
    () => ([timeline.max, speed.value] = [player.settings.steps, player.speed]),
  );
  player.on("step", () => {
    timeline.value = player.view.step;
    play.classList.toggle("primary", !player.playing);
    pause.classList.toggle("primary", Boolean(player.playing));
  });
  player.on("frame", () => {
    const { step } = player.frame;
    date.textContent = player.stage.unit === "step" ? "" : player.when(step);
    count.textContent = `Step ${step} of ${player.settings.steps}`;
    timeline.setAttribute("aria-valuetext", player.when(step));
  });
  return h(
    "div.transport",
    { role: "group", "aria-label": "Playback" },
    play,
    pause,
    iconButton("Step", () => stopAt(player.view.step + 1)),
    iconButton("Reset", () => stopAt(0)),
    timeline,
    h("div.clock", {}, date, count),
    speed,
  );
}

/** An element that is redrawn from `draw()` at these events, while its panel is open. */
export function panelPart(player, name, events, draw) {
  const element = h("div");
  player.on(events, () => {
    if (player.view.page === "Watch" && player.view.panel === name) redraw(element, draw());
  });
  return element;
}

/** Maps, charts and playback, beside `panels` by name. */
export function watchPage(player, panels, live, above = null) {
  const [names, side] = [Object.keys(panels), h("div.switch")];
  const holders = names.map((name) => h("div.panel", { role: "tabpanel" }, panels[name]));
  player.on("form", () => {
    const { view } = player;
    if (!names.includes(view.panel)) view.panel = names[0];
    redraw(side, tabs("Panels", names, view.panel, open));
    holders.forEach((holder, at) => (holder.hidden = names[at] !== view.panel));
  });
  function open(panel) {
    player.choose({ panel });
    // On a narrow screen the tabs float, and their panel may be far below.
    if (getComputedStyle(side).position === "sticky")
      holders[names.indexOf(panel)].scrollIntoView({ block: "start" });
  }
  function onpick(district) {
    const { panel, selected } = player.view;
    if (panel === "Intervene") {
      const others = selected.filter((index) => index !== district);
      return player.choose({
        selected: others.length < selected.length ? others : [...others, district],
      });
    }
    const stays = panel === "Lessons" && player.frame?.warning;
    player.show({ district, agent: null, panel: stays ? panel : "Why" });
  }
  return h(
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
    h("aside.card", {}, side, holders),
  );
}

/**
 * The frame around the pages: the title, `tools` and notices. A notice has a place of its own, so it
 * covers nothing. `offer(notice)` may turn one into [text, button].
 */
export function appFrame(player, height, { tools, offer }, ...pages) {
  const [title, note] = [h("h1"), h("p.note")];
  const notice = h("div.notice", { role: "alert" });
  // No control is shown before there is a document for it to act on.
  const [main, loading] = [h("main", { hidden: true }, note, pages), h("p.empty", {}, "Loading…")];
  const element = h(
    "div.marchland",
    { style: `height: ${height}` },
    h("header", {}, h("span.brand", {}, "marchland"), title, tools),
    loading,
    main,
    notice,
  );
  player.on("settings form", () => {
    // A forecast is of the visitor's own data, and owes nothing to the scenario.
    const own = player.view.page === "Forecast" ? { title: "Your forecast" } : player.settings;
    [main.hidden, loading.hidden] = [false, true];
    redraw(title, own.title);
    redraw(note, own.note);
  });
  player.on("busy", (busy) => element.toggleAttribute("data-busy", busy));
  player.on("frame", () => (element.dataset.step = player.frame.step));
  player.on("notice", (told) => {
    const [text, ...more] = offer?.(told) ?? [told.text];
    notice.classList.toggle("error", Boolean(told.error));
    redraw(notice, text && [h("p", {}, text), more, button("Dismiss", () => redraw(notice))]);
  });
  element.addEventListener("acted", ({ detail: text }) => {
    if (text) player.tell("notice", { text, error: true });
    player.tell("form");
  });
  return element;
}
