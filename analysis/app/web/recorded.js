// The replay file: the same page, answered from a recording.
import { fill } from "./elements.js";
import { Player } from "./player.js";
import { aboutPanel } from "./settings.js";
import { appFrame, watchPage } from "./shell.js";
import { whyPanel } from "./why.js";

/** Answers the requests that need no model. */
function recordedSource({ stage, settings, maps, arms }) {
  let shown = [arms[0]];
  const current = () => ({
    settings: { ...settings, ...shown.at(-1).settings },
    revision: arms.indexOf(shown.at(-1)),
  });
  const actions = {
    describe: () => ({ ...current(), stage }),
    change({ arguments: { arm } }) {
      shown = arms.filter(({ name }) => name === null || name === arm);
      return current();
    },
    frame({ step, field, known, district }) {
      const row = stage.fields.findIndex(({ name }) => name === field);
      const news = (steps) => steps.slice(known, step + 1);
      const why = district !== null && {
        district,
        maps,
        first: 0,
        past: [],
        values: shown.map(({ values }) => values.map((steps) => steps[step][district])),
        history: shown.map(({ values }) =>
          values[row].slice(0, step + 1).map((map) => map[district]),
        ),
      };
      return {
        step,
        field,
        maps: shown.map(({ values }) => values[row][step]),
        traces: shown.map((arm) => ({
          totals: arm.totals.map(news),
          agents: news(arm.agents),
          names: arm.names,
        })),
        crowds: shown.map(({ crowds }) => crowds[step]),
        targeted: shown.at(-1).targeted[step],
        why: why || undefined,
      };
    },
  };
  return async (action, args) => actions[action](args);
}

export async function mountReplay(host) {
  const packed = Uint8Array.from(atob(host.dataset.recording), (byte) => byte.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const player = new Player(recordedSource(await new Response(unpacked).json()));
  const watch = watchPage(
    player,
    { Why: whyPanel(player, false), About: aboutPanel(player) },
    false,
  );
  fill(host, appFrame(player, "100dvh", {}, watch));
  player.start();
}
