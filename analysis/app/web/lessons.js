// The lessons: predict, try, and check against the answer key.
import { ColorScale, around0 } from "./colors.js";
import { button, choice, fill, h, heading, hint, labeled, redraw, sum, table } from "./dom.js";
import { number, signed } from "./words.js";

const REFERENCES = [
  ["calm", "Calm: no events, no aid"],
  ["usual", "The district's usual month"],
];

/** The last lesson's warning for the inspected district, with each input's share by month. */
function warningReasons(player) {
  const reasons = h("div.reasons");
  const reference = choice(REFERENCES, "calm", update);
  async function update() {
    const { step, district } = player.query;
    if (district === null) return fill(reasons, hint("Click a district to see its warning."));
    const warning = await player.ask(
      "warning",
      { step, district, reference: reference.value },
      "warning",
    );
    if (!warning) return;
    const scale = new ColorScale(around0(Math.max(...warning.parts.flat().map(Math.abs)) || 1));
    const cell = (part) =>
      h(
        "span.cell",
        { style: `background: ${scale.color(part)}; color: ${scale.ink(part)}` },
        part.toFixed(2).replace(/^-0\.00/, "0.00"),
      );
    const rows = warning.parts.map((parts, row) => [
      warning.features[row],
      ...parts.map(cell),
      h("b", {}, signed(Number(sum(parts).toFixed(2)))),
    ]);
    const months = warning.parts[0].map((_, index, all) => String(all.length - index));
    fill(
      reasons,
      h(
        "p",
        {},
        h("b", {}, player.stage.districts.names[district]),
        ` expects ${number(warning.forecast)} events in ${warning.month}, against ${number(warning.reference)} for the reference.`,
      ),
      table(["Months before", ...months, "Sum"], rows),
    );
  }
  return { update, element: h("div", {}, labeled("Reference", reference), reasons) };
}

function lessonPage(player, lessons, extra) {
  const index = player.lesson;
  const lesson = lessons[index];
  const key = h("div", { "aria-live": "polite" });
  const name = `prediction${Math.random()}`;
  const radios = lesson.choices.map(() => h("input", { type: "radio", name }));
  async function reveal() {
    const guess = radios.findIndex((radio) => radio.checked);
    if (guess < 0) return fill(key, h("p.caution", {}, "Make a prediction first."));
    const answer = await player.ask("answer_key", { number: index });
    if (!answer) return;
    const verdict = `${guess === answer.choice ? "You were right" : "Not so"}. ${lesson.choices[answer.choice]}.`;
    fill(
      key,
      h(
        "div.running",
        {},
        h("b", {}, verdict),
        h("p", {}, answer.reason),
        h("p", {}, lesson.moral),
      ),
    );
    key.scrollIntoView({ block: "nearest" });
  }
  const next =
    index + 1 < lessons.length &&
    button("Next lesson", () => player.change("open_lesson", { number: index + 1 }));
  return [
    h("p", {}, lesson.idea),
    hint(lesson.paper),
    heading("Predict"),
    h(
      "fieldset",
      {},
      h("legend", {}, lesson.question),
      radios.map((radio, at) => h("label.check", {}, radio, lesson.choices[at])),
    ),
    heading("Try"),
    lesson.arm &&
      button("Start the intervention", () => player.change("compare", { arm: lesson.arm }), {
        class: "primary",
      }),
    h(
      "ol",
      {},
      lesson.steps.map((text) => h("li", {}, text)),
    ),
    extra,
    heading("Check"),
    h("div.row", {}, button("Show the answer", reveal), next),
    key,
  ];
}

export function lessonsPanel(player) {
  const element = h("div.lessons");
  const warning = warningReasons(player);
  const open = (index) => player.change("open_lesson", { number: index });
  let lessons;
  player.on("stage", async () => {
    lessons ??= await player.ask("list_lessons");
    const title = (lesson, index) => `${index + 1}. ${lesson.title}`;
    if (player.lesson === null) {
      const card = (lesson, index) =>
        button(
          [h("b", {}, title(lesson, index)), h("span", {}, lesson.summary)],
          () => open(index),
          { class: "lesson" },
        );
      return fill(
        element,
        hint(
          "Five lessons of about ten minutes, on an invented country. Opening one replaces the model in view.",
        ),
        lessons.map(card),
      );
    }
    const list = choice(
      lessons.map((lesson, index) => [index, title(lesson, index)]),
      player.lesson,
      (index) => open(Number(index)),
    );
    const warns = player.lesson === lessons.length - 1;
    redraw(element, labeled("Lesson", list), lessonPage(player, lessons, warns && warning.element));
    element.parentElement.scrollTop = 0;
    if (warns) warning.update();
  });
  player.on("frame", () => lessons && player.lesson === lessons.length - 1 && warning.update());
  return element;
}
