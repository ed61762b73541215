// The canvas on which concepts are added, dragged and linked.
import { ConceptPen } from "./concepts.js";
import { ARROW_KEYS, clamp, h, redraw, s, whenResized } from "./dom.js";
import { spoken } from "./words.js";

const CONCEPT_BOX = [102, 36];

/** `editor` has the draft, what is `picked`, and `pick`, `add`, `link` and `remove`. */
export function conceptCanvas(editor) {
  const { draft } = editor;
  const svg = s("svg", { class: "concepts" });
  const element = h("div.canvas", {}, svg);
  let [size, pen, drag] = [null, null, null];

  function pointer(event) {
    const box = svg.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  function handlers(item, label) {
    return {
      class: item === editor.picked ? "picked" : "",
      tabindex: 0,
      role: "button",
      "aria-label": label,
      onpointerdown(event) {
        event.preventDefault();
        if (item.name) {
          const at = pointer(event);
          const grip = pen.pixel(item.name).map((center, axis) => center - at[axis]);
          drag = { concept: item, at, grip, linking: event.target.classList.contains("handle") };
          svg.setPointerCapture(event.pointerId);
        }
        event.currentTarget.focus();
        editor.pick(item);
      },
      onkeydown(event) {
        const nudge = item.name && ARROW_KEYS[event.key];
        if (nudge) {
          [item.x, item.y] = [item.x, item.y].map((at, axis) => clamp(at + nudge[axis] / 40, 0, 1));
          draw();
        } else if (event.key === "Delete") editor.remove(item);
        else if (["Enter", " "].includes(event.key)) editor.pick(item);
        else return;
        event.preventDefault();
      },
    };
  }

  function draw() {
    if (!size) return;
    const places = draft.concepts.map(({ name, x, y }) => [name, [x, y]]);
    pen = new ConceptPen(size, CONCEPT_BOX, draft.links, places);
    const arrows = draft.links.map((link) => {
      const label = `Link from ${spoken(link[0])} to ${spoken(link[1])}`;
      return pen.arrow(link, handlers(link, label), true);
    });
    const boxes = draft.concepts.map((concept) => {
      const box = pen.concept(concept.name, handlers(concept, `Concept ${spoken(concept.name)}`));
      box.append(
        s("circle", {
          class: "handle",
          cx: CONCEPT_BOX[0] / 2 - 3,
          cy: 3 - CONCEPT_BOX[1] / 2,
          r: 5.5,
        }),
      );
      return box;
    });
    const thread =
      drag?.linking &&
      s("polyline", { class: "thread", points: `${pen.pixel(drag.concept.name)} ${drag.at}` });
    redraw(svg, thread, arrows, boxes);
  }

  svg.addEventListener("pointermove", (event) => {
    if (!drag) return;
    drag.at = pointer(event);
    if (!drag.linking)
      [drag.concept.x, drag.concept.y] = pen.place(drag.at.map((at, axis) => at + drag.grip[axis]));
    draw();
  });
  const under = (at) => draft.concepts.find(({ name }) => pen.depth(name, at) > 0);
  svg.addEventListener("lostpointercapture", () => {
    const { concept, linking, at } = drag;
    drag = null;
    if (linking && under(at) && under(at) !== concept) editor.link(concept.name, under(at).name);
    draw();
  });
  svg.addEventListener(
    "dblclick",
    (event) => under(pointer(event)) || editor.add(pen.place(pointer(event))),
  );
  whenResized(element, (...pixels) => {
    size = pixels;
    draw();
  });
  return { element, draw };
}
