// What is fitted and what is assumed, and the receipt for the data.
import { factList, heading } from "./controls.js";
import { fill, h } from "./dom.js";

const STATUSES = ["observed", "fitted", "assumed"];

export function aboutPanel(player) {
  const element = h("div");
  player.on("settings", () => {
    const { stage, settings } = player;
    const entry = ({ status, subject, detail }) =>
      h(
        "div.basis",
        {},
        h(`span.status.${status}`, {}, status),
        h("b", {}, subject),
        h("p", {}, detail),
      );
    fill(
      element,
      stage.note && h("p.caution", {}, stage.note),
      heading("What is fitted and what is assumed"),
      STATUSES.map((status) => settings.basis.filter((each) => each.status === status).map(entry)),
      settings.arms.length > 0 && heading("Interventions"),
      factList(Object.fromEntries(settings.arms.map(({ name, does }) => [name, does.join("; ")]))),
      heading("The data"),
      factList(stage.facts),
    );
  });
  return element;
}
