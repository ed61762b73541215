// Building elements. Text always goes in as text, never as markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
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

/** Redraw a part of the page, and give the focus back to the control of the same name. */
export function redraw(element, ...children) {
  const nameOf = (control) => control.getAttribute("aria-label") ?? control.textContent;
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  fill(element, children);
  if (!focused) return;
  const twins = [...element.querySelectorAll(focused.tagName)];
  twins.find((twin) => nameOf(twin) === nameOf(focused))?.focus({ preventScroll: true });
}

/** Call `draw(width, height)` whenever a visible element changes size. */
export function whenResized(element, draw) {
  new ResizeObserver(([{ contentRect: box }]) => box.width && draw(box.width, box.height)).observe(
    element,
  );
}

export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const sum = (values) => values.reduce((total, value) => total + value, 0);
