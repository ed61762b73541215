// Play, Pause, Step, Reset and the timeline.
import { button, choice } from "./controls.js";
import { h, s } from "./dom.js";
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

export function transportBar(player) {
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
  const pace = (speed) => [String(speed), speed < Infinity ? `${speed} a second` : "Fastest"];
  const speed = choice(SPEEDS.map(pace), null, (value) => (player.speed = Number(value)));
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
