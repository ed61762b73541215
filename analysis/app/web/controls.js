// Form controls that show the document, and the redrawing that keeps them as the user left them.
import { h } from "./elements.js";
import { number } from "./words.js";

const HANDLERS = ["onclick", "onchange", "oninput", "onblur", "onkeydown", "onpointerdown"];

const identity = (node) =>
  node.nodeName + (node.dataset?.key ?? node.getAttribute?.("aria-label") ?? "");

/**
 * Make an element's children like these, changing the present ones in place. Focus, selection and
 * drags go on, and a control that is being typed in, or whose edit is under way, is left alone.
 */
export function redraw(element, ...children) {
  patchChildren(element, [...h("div", {}, children).childNodes]);
  return element;
}

function patchChildren(element, wanted) {
  const unused = Map.groupBy(element.childNodes, identity);
  const kept = wanted.map((node) => {
    const old = unused.get(identity(node))?.shift();
    return old ? patched(old, node) : node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  kept.forEach((node, at) => {
    if (element.childNodes[at] !== node) element.insertBefore(node, element.childNodes[at] ?? null);
  });
}

function patched(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of HANDLERS) old[name] = node[name];
  if (old.waiting || old.typing) return old;
  const { value, checked } = node;
  for (const { name } of [...old.attributes])
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of node.attributes)
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, [...node.childNodes]);
  if (old.matches("select, input:not([type=file])") && old.value !== value) old.value = value;
  if (old.matches("input")) old.checked = checked;
  return old;
}

/** Do what a control asks. When that is over, the page redraws it from the document. */
async function acting(control, act) {
  const [held, page] = [control.closest(".slider") ?? control, control.closest(".marchland")];
  control.typing = false;
  held.waiting = (held.waiting ?? 0) + 1;
  const { text } = (await act())?.refused ?? {};
  held.waiting--;
  page?.dispatchEvent(new CustomEvent("acted", { detail: text }));
}

/** A button acts once for a double click, and not again until it is done, unless it `repeats`. */
export function button(label, act, { repeats, ...attributes } = {}) {
  function onclick({ currentTarget: control, detail }) {
    if (repeats) act();
    else if (detail < 2 && !control.waiting) acting(control, act);
  }
  const key = typeof label === "string" && !attributes["aria-label"] && label;
  return h("button", { type: "button", "data-key": key, onclick, ...attributes }, label);
}

export function labeled(text, control, name = text) {
  control.setAttribute("aria-label", name);
  return h("label.labeled", { "data-key": name }, h("span", {}, text), control);
}

/** A list of [value, text] pairs. */
export function choice(options, chosen, onchoose, attributes = {}) {
  const option = ([value, text]) =>
    h("option", { value, selected: String(value) === String(chosen ?? "") }, text);
  const onchange = ({ target }) => acting(target, () => onchoose(target.value));
  return h("select", { ...attributes, onchange }, options.map(option));
}

export function checkBox(text, checked, onset, attributes = {}) {
  const onchange = ({ target }) => acting(target, () => onset(target.checked));
  const box = h("input", { type: "checkbox", checked, onchange, ...attributes });
  return h("label.check", { "data-key": text }, box, text);
}

export function textBox(value, onset, attributes = {}) {
  return h("input", {
    value,
    ...attributes,
    oninput: ({ target }) => (target.typing = true),
    onblur: ({ target }) => (target.typing = false),
    onchange: ({ target }) => acting(target, () => onset(target.value, target)),
  });
}

/** A box that goes back to the document's number, and says why, if it is given one out of range. */
export function numberBox(value, { min, max, step = 1, ...more }, onset) {
  function check(text, box) {
    if (box.validity.valid) return onset(text === "" ? null : box.valueAsNumber);
    const kind = step === "any" ? "a number" : step === 2 ? "an even number" : "a whole number";
    const range = min === undefined ? "" : ` from ${number(min)} to ${number(max)}`;
    const name = box.getAttribute("aria-label").replace(/, value$/, "");
    return { refused: { text: `“${name}” takes ${kind}${range}, so it stays as it was.` } };
  }
  const required = !more.placeholder;
  return textBox(value, check, { type: "number", required, min, max, step, ...more });
}

/** A slider with a box to type in. `onmove(value, drag)` gets one `drag` for all of a drag's moves. */
export function slider(label, { value, low, high, whole, about, idle }, onmove) {
  const ends = { min: low, max: high, disabled: Boolean(idle) };
  const range = h("input", {
    type: "range",
    ...ends,
    step: whole ? 1 : 10 ** Math.floor(Math.log10((high - low) / 90 || 1)),
    value,
    "aria-label": label,
    oninput({ target }) {
      target.previousSibling.value = target.value;
      acting(target, () => onmove(target.valueAsNumber, (target.drag ??= Symbol())));
    },
    onchange: ({ target }) => (target.drag = null),
  });
  const keys = { ...ends, step: whole ? 1 : "any", "aria-label": `${label}, value` };
  return h(
    "div.slider",
    { title: about || null, "data-key": label },
    h("span", {}, label),
    numberBox(+value.toPrecision(6), keys, (typed) => onmove(typed)),
    range,
    idle && hint(idle),
  );
}

/** A button that asks for files, and also takes those that are dropped on it. */
export function fileButton(text, label, onfiles) {
  const onchange = ({ target }) => {
    const files = [...target.files];
    target.value = "";
    if (files.length) acting(target, () => onfiles(files));
  };
  const input = h("input", { type: "file", multiple: true, "aria-label": label, onchange });
  return h("label.files", { "data-key": label }, text, input);
}

/** A row of tabs, which the arrow keys move along. */
export function tabs(label, names, current, onopen) {
  const tab = (name) =>
    button(name, () => onopen(name), {
      repeats: true,
      role: "tab",
      "aria-selected": String(name === current),
      tabindex: name === current ? 0 : -1,
    });
  function onkeydown({ key, currentTarget: list }) {
    const move = { ArrowRight: 1, ArrowLeft: names.length - 1 }[key];
    if (!move) return;
    const index = (names.indexOf(current) + move) % names.length;
    list.children[index].focus();
    onopen(names[index]);
  }
  return h("div.tabs", { role: "tablist", "aria-label": label, onkeydown }, names.map(tab));
}

/** Ask a question in a dialog. Resolves to the answer that was pressed, or to "" for none. */
export function askUser(page, question, answers) {
  const answer = (text) => button(text, () => dialog.close(text), { repeats: true });
  const cancel = button("Cancel", () => dialog.close(""), { repeats: true, autofocus: true });
  const dialog = h("dialog", {}, question, h("div.row", {}, answers.map(answer), cancel));
  page.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.remove() ?? dialog.returnValue);
  });
}

/** A table whose first `textual` columns are words and the rest numbers. */
export function table(header, rows, textual = 1) {
  const cells = (tag, row) =>
    row.map((cell, index) => h(index < textual ? tag : `${tag}.number`, {}, cell));
  const body = rows.map((row) => h("tr", {}, cells("td", row)));
  return h("table", {}, h("thead", {}, h("tr", {}, cells("th", header))), h("tbody", {}, body));
}

export function factList(facts) {
  const entry = ([name, text]) => [h("dt", {}, name), h("dd", {}, text)];
  return h("dl", {}, Object.entries(facts).map(entry));
}

export const hint = (...text) => h("p.hint", {}, text);
export const heading = (text) => h("h3", {}, text);
