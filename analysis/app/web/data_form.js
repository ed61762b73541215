// The form for a visitor's own files, which the Space editor and the Forecast page share.
import { button, choice, factList, fileButton, heading, labeled, textBox } from "./controls.js";
import { h } from "./elements.js";
import { spoken } from "./words.js";

const SLOTS = {
  events: ["Events", "an export from ACLED or UCDP, or any table of dates and places"],
  districts: ["Boundaries", "GeoJSON, GeoPackage, KML, or a shapefile's zip or parts"],
  population: ["Population", "a table by district or a GeoTIFF, if you have one"],
};

/** `after()` follows each change. `problem` is a question that the readers could not settle. */
export function dataForm(player, data, slots, after, problem = data.problem) {
  const change = async (name, args) => (await player.edit(name, args)) && after?.();

  function slotControl(slot) {
    const [[label, formats], names] = [SLOTS[slot], data.files[slot]];
    async function take(chosen) {
      const files = await player.upload(chosen);
      if (files) await change("set_files", { slot, files });
    }
    const text = [
      h("b", {}, label),
      h("span", {}, names?.join(", ") ?? `Drop or choose ${formats}`),
    ];
    const remove = () => change("set_files", { slot, files: {} });
    return h(
      "div.slot",
      { "data-key": slot },
      fileButton(text, label, take),
      names &&
        button("Remove", remove, { class: "quiet", "aria-label": `Remove ${label.toLowerCase()}` }),
    );
  }

  function answerControl([key, { label, value, example, choices }], none = "Found by itself") {
    const set = (answer) => change("set_answer", { key, value: answer });
    const options = [...new Set([...(choices ?? []), value])].filter(Boolean);
    const control = choices
      ? choice(
          [["", none], ...options.map((each) => [each, key === "vague" ? spoken(each) : each])],
          value,
          set,
        )
      : textBox(value, set, { placeholder: example });
    return labeled(label, control);
  }

  const asked = problem?.key && {
    label: problem.text,
    value: "",
    choices: problem.choices.length ? problem.choices : null,
  };
  const questions = Object.entries(data.form).map((entry) => answerControl(entry));
  return [
    slots.map(slotControl),
    problem &&
      h(
        "div.caution",
        { role: "status", "data-key": "problem" },
        asked ? answerControl([problem.key, asked], "Choose one…") : problem.text,
      ),
    questions.length > 0 &&
      h(
        "details",
        { open: Boolean(problem && !asked) },
        h("summary", {}, "How to read the files"),
        h("div.pair", {}, questions),
      ),
  ];
}

export const dataReceipt = ({ receipt }) =>
  Object.keys(receipt).length > 0 && [heading("Receipt"), factList(receipt)];
