// HTML and SVG elements. Text always goes in as text, never as markup.

export const ARROW_KEYS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replace an element's children. Lists are flattened, and what is false or null is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(9).filter((child) => child || child === 0));
  return element;
}

/** An HTML element. The tag may carry classes, as in "div.row.wide". */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  return filled(element, attributes, children);
}

/** An SVG element. */
export function s(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Call `draw(width, height)` whenever a visible element changes size. */
export function whenResized(element, draw) {
  new ResizeObserver(([{ contentRect: box }]) => box.width && draw(box.width, box.height)).observe(
    element,
  );
}

export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const percentOf = (part, whole) => `${+((100 * part) / whole).toFixed(2)}%`;

/** About how many pixels a text takes, without asking a browser. East Asian letters are square. */
export function textWidth(text, size = 11) {
  const letters = [...String(text).replace(/[\p{Mn}\p{Cf}]/gu, "")];
  return size * sum(letters.map((letter) => (letter >= "\u1000" && letter !== "−" ? 1 : 0.6)));
}
