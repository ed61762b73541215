// The canvas on which concepts are added, dragged and linked.
import { ConceptPen } from "./concepts.js";
import { redraw } from "./controls.js";
import { ARROW_KEYS, clamp, h, s, whenResized } from "./elements.js";
import { spoken } from "./words.js";

const CONCEPT_BOX = [106, 36];
const HANDLE = { cx: CONCEPT_BOX[0] / 2 - 3, cy: 3 - CONCEPT_BOX[1] / 2, r: 5.5 };
const STILL_PIXELS = 3;

export function conceptCanvas(editor) {
  const svg = s("svg", { class: "concepts" });
  const sheet = h("div.canvas", {}, svg);
  // Where concepts are while they are dragged, and until the document has them there.
  const moving = new Map();
  let [size, pen, drag] = [null, null, null];

  function pointer(event) {
    const box = svg.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  async function place(name, at) {
    moving.set(name, at);
    draw();
    await editor.edit("place_concept", { name, x: at[0], y: at[1] });
    if (moving.get(name) === at) moving.delete(name);
    draw();
  }

  /** `item` is a concept's name, or a link's two. */
  function handlers(item, label, picked) {
    const name = !Array.isArray(item) && item;
    return {
      class: picked ? "picked" : "",
      tabindex: 0,
      role: "button",
      "aria-label": label,
      onpointerdown(event) {
        event.preventDefault();
        if (name) {
          const at = pointer(event);
          const grip = pen.pixel(name).map((center, axis) => center - at[axis]);
          drag = { name, from: at, at, grip, linking: event.target.classList.contains("handle") };
          svg.setPointerCapture(event.pointerId);
        }
        event.currentTarget.focus({ preventScroll: true });
        editor.pick(item);
      },
      onkeydown(event) {
        const nudge = name && ARROW_KEYS[event.key];
        if (nudge)
          place(
            name,
            pen.place(pen.pixel(name)).map((at, axis) => clamp(at + nudge[axis] / 40, 0, 1)),
          );
        else if (event.key === "Delete") editor.remove(item);
        else if (["Enter", " "].includes(event.key)) editor.pick(item);
        else return;
        event.preventDefault();
      },
    };
  }

  function draw() {
    if (!size || !editor.map) return;
    const { concepts, links } = editor.map;
    const places = concepts.map(({ name, x, y }) => [name, moving.get(name) ?? [x, y]]);
    pen = new ConceptPen(size, CONCEPT_BOX, links, places);
    const [chosenLink, chosen] = [editor.link, editor.concept];
    const arrows = links.map((link) => {
      const label = `Link from ${spoken(link[0])} to ${spoken(link[1])}`;
      return pen.arrow(link, handlers(link.slice(0, 2), label, link === chosenLink), true);
    });
    const boxes = concepts.map((concept) => {
      const { name } = concept;
      const box = pen.concept(name, handlers(name, `Concept ${spoken(name)}`, concept === chosen));
      box.append(s("circle", { class: "handle", ...HANDLE }));
      return box;
    });
    const thread = drag?.linking && {
      class: "thread",
      points: `${pen.pixel(drag.name)} ${drag.at}`,
    };
    redraw(svg, s("polyline", thread || {}), arrows, boxes);
  }

  svg.addEventListener("pointermove", (event) => {
    if (!drag) return;
    drag.at = pointer(event);
    drag.moved ||= Math.hypot(...drag.at.map((at, axis) => at - drag.from[axis])) > STILL_PIXELS;
    if (drag.moved && !drag.linking)
      moving.set(drag.name, pen.place(drag.at.map((at, axis) => at + drag.grip[axis])));
    draw();
  });
  const under = (at) => editor.map.concepts.find(({ name }) => pen.depth(name, at) > 0)?.name;
  svg.addEventListener("lostpointercapture", ({ target }) => {
    if (target !== svg || !drag) return;
    const { name, linking, moved, at } = drag;
    drag = null;
    if (linking && under(at) && under(at) !== name) editor.join(name, under(at));
    if (moved && !linking) place(name, moving.get(name));
    draw();
  });
  // A finger on a concept drags it, and anywhere else scrolls.
  svg.addEventListener(
    "touchstart",
    (event) => event.target.closest(".concept") && event.preventDefault(),
    {
      passive: false,
    },
  );
  svg.addEventListener(
    "dblclick",
    (event) => under(pointer(event)) || editor.add(pen.place(pointer(event))),
  );
  whenResized(sheet, (...pixels) => {
    size = pixels;
    draw();
  });
  return { element: h("div.scroller", {}, sheet), draw };
}
