// The page that the live app, the notebook view and the replay file share.
import { trendArea } from "./charts.js";
import { button, choice, fill, h, s, tabs } from "./dom.js";
import { mapArea } from "./panes.js";
import { SPEEDS } from "./player.js";

const ICONS = {
  Play: ["3,1 13,7 3,13"],
  Pause: ["3,1 6,1 6,13 3,13", "8,1 11,1 11,13 8,13"],
  Step: ["1,1 9,7 1,13", "10,1 13,1 13,13 10,13"],
  Reset: ["13,1 5,7 13,13", "1,1 4,1 4,13 1,13"],
};

function iconButton(name, onclick) {
  const shapes = ICONS[name].map((points) => s("polygon", { points }));
  return button([s("svg", { viewBox: "0 0 14 14", "aria-hidden": "true" }, shapes), name], onclick);
}

function transportBar(player) {
  const halt = (then) => () => {
    player.pause();
    then();
  };
  const play = iconButton("Play", () => player.play());
  const pause = iconButton("Pause", () => player.pause());
  const timeline = h("input.timeline", {
    type: "range",
    min: 0,
    "aria-label": "Timeline",
    oninput() {
      const step = timeline.valueAsNumber;
      player.pause();
      player.show({ step });
    },
  });
  const [date, count] = [h("b"), h("span")];
  const option = (speed) => [String(speed), speed < Infinity ? `${speed} a second` : "Fastest"];
  const speed = choice(SPEEDS.map(option), null, (value) => (player.speed = Number(value)));
  speed.setAttribute("aria-label", "Speed");
  play.classList.add("primary");

  player.on("stage", () => (speed.value = player.speed));
  player.on("settings", () => (timeline.max = player.settings.steps));
  player.on("view", () => {
    timeline.value = player.query.step;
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
    iconButton(
      "Step",
      halt(() => player.step()),
    ),
    iconButton(
      "Reset",
      halt(() => player.show({ step: 0 })),
    ),
    timeline,
    h("div.clock", {}, date, count),
    speed,
  );
}

/** Maps, charts and playback, beside `panels` by name. */
export function watchPage(player, panels, live, above = null) {
  let current;
  const side = tabs("Panels", Object.keys(panels), (name) => {
    current = name;
    for (const [other, panel] of Object.entries(panels)) panel.hidden = other !== name;
    player.tell("panel");
  });
  function onpick(district) {
    if (current === "Intervene") {
      const others = [...player.selected].filter((index) => index !== district);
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
  return element;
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
