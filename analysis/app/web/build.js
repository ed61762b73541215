// The three editors as one flow: map, couplings, space.
import { couplingsEditor } from "./build_couplings.js";
import { mapEditor } from "./build_map.js";
import { spaceEditor } from "./build_space.js";
import { button, labeled, tabs } from "./controls.js";
import { fill, h } from "./dom.js";

const EDITORS = { "1. Map": mapEditor, "2. Couplings": couplingsEditor, "3. Space": spaceEditor };

export function buildPage(player, onbuilt) {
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
