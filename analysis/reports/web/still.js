// Draws a report's pictures without a browser, as markup for paper and for readers without scripts.
import { chartFigure, conceptFigure, mapFigure } from "./figures.js";

// The narrowest that a picture is shown. Names that fit at this width fit at any greater one.
const STILL_WIDTH = 310;

const escaped = (text) => String(text).replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);

/** As much of a browser's element as the drawing code uses. */
class Markup {
  constructor(tag) {
    Object.assign(this, { tag, attributes: {}, children: [] });
  }

  set className(names) {
    this.attributes.class = names;
  }

  setAttribute(name, value) {
    if (name !== "tabindex") this.attributes[name] = value;
  }

  toggleAttribute(name, on) {
    if (on) this.attributes[name] = "";
    else delete this.attributes[name];
  }

  replaceChildren(...children) {
    this.children = children;
  }

  append(...children) {
    this.children.push(...children);
  }

  addEventListener() {}

  toString() {
    if ("hidden" in this.attributes) return "";
    const pairs = Object.entries(this.attributes).map(([name, is]) => ` ${name}="${escaped(is)}"`);
    const inside = this.children.map((child) => (child instanceof Markup ? child : escaped(child)));
    return `<${this.tag}${pairs.join("")}>${inside.join("")}</${this.tag}>`;
  }
}

globalThis.document = {
  createElement: (tag) => new Markup(tag),
  createElementNS: (_, tag) => new Markup(tag),
};
globalThis.ResizeObserver = class {
  observe() {}
};

export function stills(pictures, districts) {
  const draw = {
    map: (picture) => mapFigure(picture, districts, { still: true }),
    chart: chartFigure,
    concepts: conceptFigure,
  };
  return pictures.map((picture) => {
    const { element, resize } = draw[picture.type](picture);
    resize?.(STILL_WIDTH);
    return String(element);
  });
}
