// Elements and native form controls. Text always goes in as text, never as markup.
import { number } from "./words.js";

export const ARROW_KEYS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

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

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

export function labeled(text, control) {
  control.setAttribute("aria-label", text);
  return h("label.labeled", {}, h("span", {}, text), control);
}

/** Give a list its options, as [value, text] pairs. */
export function offer(list, options, chosen) {
  fill(
    list,
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
  return list;
}

export function choice(options, chosen, onchoose) {
  return offer(
    h("select", { onchange: (event) => onchoose?.(event.target.value) }),
    options,
    chosen,
  );
}

/** A list with a button, for a choice that acts. The arrow keys can then browse it freely. */
export function actionList(label, list, verb, act) {
  return h(
    "div.row.acting",
    {},
    labeled(label, list),
    button(verb, () => act(list.value)),
  );
}

export function numberBox(value, attributes, onset) {
  const onchange = ({ target }) => target.reportValidity() && onset(target.valueAsNumber);
  return h("input", { type: "number", required: true, value, ...attributes, onchange });
}

/** A slider for a declared parameter. */
export function slider(label, { value, low, high, whole, about }, onmove) {
  const shown = h("output", {}, number(value));
  const input = h("input", {
    type: "range",
    min: low,
    max: high,
    step: whole ? 1 : 10 ** Math.floor(Math.log10((high - low) / 90 || 1)),
    value,
    "aria-label": label,
    oninput() {
      shown.textContent = number(input.valueAsNumber);
      onmove(input.valueAsNumber);
    },
  });
  return h("label.slider", { title: about || null }, h("span", {}, label), shown, input);
}

/** A row of tabs, which the arrow keys move along. `open(name)` picks one from outside. */
export function tabs(label, names, onopen) {
  const buttons = names.map((name) => button(name, () => open(name), { role: "tab" }));
  function open(name) {
    buttons.forEach((tab, index) => {
      tab.setAttribute("aria-selected", names[index] === name);
      tab.tabIndex = names[index] === name ? 0 : -1;
    });
    onopen(name);
  }
  function onkeydown(event) {
    const move = { ArrowRight: 1, ArrowLeft: names.length - 1 }[event.key];
    if (!move) return;
    const index = (buttons.indexOf(event.target) + move) % names.length;
    buttons[index].focus();
    open(names[index]);
  }
  return {
    open,
    element: h("div.tabs", { role: "tablist", "aria-label": label, onkeydown }, buttons),
  };
}

/** A table whose first `textual` columns are words and the rest numbers. */
export function table(header, rows, textual = 1) {
  const cells = (tag, row) =>
    row.map((cell, index) => h(index < textual ? tag : `${tag}.number`, {}, cell));
  const body = rows.map((row) => h("tr", {}, cells("td", row)));
  return h("table", {}, h("thead", {}, h("tr", {}, cells("th", header))), h("tbody", {}, body));
}

export function factList(facts) {
  return h(
    "dl",
    {},
    Object.entries(facts).map(([name, text]) => [h("dt", {}, name), h("dd", {}, text)]),
  );
}

export const hint = (...text) => h("p.hint", {}, text);
export const heading = (text) => h("h3", {}, text);
