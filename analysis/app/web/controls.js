// Labeled form controls, all of them native so that they work by keyboard.
import { fill, h } from "./dom.js";
import { number } from "./words.js";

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
    buttons.forEach((tab, place) => {
      tab.setAttribute("aria-selected", names[place] === name);
      tab.tabIndex = names[place] === name ? 0 : -1;
    });
    onopen(name);
  }
  function onkeydown(event) {
    const move = { ArrowRight: 1, ArrowLeft: names.length - 1 }[event.key];
    if (!move) return;
    const place = (buttons.indexOf(event.target) + move) % names.length;
    buttons[place].focus();
    open(names[place]);
  }
  return {
    open,
    element: h("div.tabs", { role: "tablist", "aria-label": label, onkeydown }, buttons),
  };
}

/** A table whose first `textual` columns are words and the rest numbers. */
export function table(header, rows, textual = 1) {
  const cells = (tag, row) =>
    row.map((cell, place) => h(place < textual ? tag : `${tag}.number`, {}, cell));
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
