// The lessons: predict, try, and check against the answer key.
import { Chart } from "./charts.js";
import { ColorScale, around0 } from "./colors.js";
import { button, checkBox, choice, heading, hint, labeled, table } from "./controls.js";
import { h, sum } from "./elements.js";
import { FIRST_VIEW } from "./player.js";
import { panelPart } from "./shell.js";
import { runsChart } from "./trends.js";
import { number, signed } from "./words.js";

const REFERENCES = [
  ["calm", "Calm: no events, no aid"],
  ["usual", "The district's usual month"],
];

/** The inspected district's warning, with each input's share by month. */
function warningReasons(player, warning) {
  const reference = choice(REFERENCES, player.view.reference, (chosen) =>
    player.show({ reference: chosen }),
  );
  if (!warning.parts)
    return [
      labeled("Reference", reference),
      hint(warning.none ?? "Click a district to see its warning."),
    ];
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
  return [
    labeled("Reference", reference),
    h(
      "div.reasons",
      {},
      h(
        "p",
        {},
        h("b", {}, player.stage.districts.names[player.frame.why.district]),
        ` expects ${number(warning.forecast)} events in ${warning.month}, against ${number(warning.reference)} for the reference.`,
      ),
      table(["Months before", ...months, "Sum"], rows),
    ),
  ];
}

function stockTable({ overall, runs }) {
  const above = runs.filter((total) => total > overall.mean).length;
  return table(
    ["Events in the whole run", ""],
    [
      ["The average future", number(overall.mean)],
      ["Futures with more than that", `${above} of ${runs.length}`],
      ["Enough for 19 futures in 20", number(overall.high)],
    ],
  );
}

export function lessonsPanel(player) {
  const [chart, answers] = [new Chart(), new Map()];
  let lessons = null;
  const part = (events, draw) =>
    panelPart(
      player,
      "Lessons",
      events,
      () => lessons && draw(lessons[player.settings.lesson], player.settings.lesson),
    );
  const title = (lesson, index) => `${index + 1}. ${lesson.title}`;
  const futures = (lesson) => lesson?.futures && player.ensemble?.bands[lesson.futures];

  async function open(index) {
    player.pause();
    if (!(await player.edit("open_lesson", { number: index }))) return;
    const { predictions } = player.view;
    await player.show({
      ...FIRST_VIEW,
      panel: "Lessons",
      predictions,
      field: player.settings.outcomes[0],
    });
    player.goTo(0);
    top.parentElement.scrollTop = 0;
  }

  async function reveal(index) {
    if (!(index in player.view.predictions))
      return { refused: { text: "Make a prediction first." } };
    answers.set(index, await player.ask("answer_key", { number: index }));
    player.tell("notice", {});
    player.tell("form");
    bottom.scrollIntoView({ block: "nearest" });
  }

  function menu() {
    const card = (lesson, index) =>
      button([h("b", {}, title(lesson, index)), h("span", {}, lesson.summary)], () => open(index), {
        class: "lesson",
      });
    return [
      hint(
        "Five lessons of about ten minutes, on an invented country. Your own model is kept meanwhile.",
      ),
      lessons.map(card),
      hint("A sixth, on writing an agent, is the notebook examples/write_an_agent.ipynb."),
    ];
  }

  const top = part("form", (lesson, index) => {
    if (!lesson) return menu();
    const { predictions } = player.view;
    const option = (text, at) =>
      checkBox(
        text,
        predictions[index] === at,
        () => player.choose({ predictions: { ...predictions, [index]: at } }),
        {
          type: "radio",
        },
      );
    const list = choice(
      lessons.map((each, at) => [at, title(each, at)]),
      index,
      (at) => open(Number(at)),
    );
    const leave = () => player.reopen(player.beforeLesson ?? player.opening, { step: 0 });
    return [
      h("div.row.acting", {}, labeled("Lesson", list), button("Back to my model", leave)),
      h("p", {}, lesson.idea),
      hint(lesson.paper),
      heading("Predict"),
      h("fieldset", {}, h("legend", {}, lesson.question), lesson.choices.map(option)),
      heading("Try"),
      lesson.arm &&
        button("Start the intervention", () => player.edit("compare", { arm: lesson.arm }), {
          class: "primary",
        }),
      h(
        "ol",
        {},
        lesson.steps.map((text) => h("li", {}, text)),
      ),
    ];
  });
  const figures = part("form frame", (lesson) => {
    const { figure, warning } = player.frame ?? {};
    chart.element.hidden = !futures(lesson);
    if (futures(lesson))
      chart.draw(runsChart("Futures, by their total of events", futures(lesson).runs));
    return [
      figure &&
        table(
          figure.header,
          figure.rows.map(([name, ...values]) => [name, ...values.map(number)]),
        ),
      warning && warningReasons(player, warning),
      futures(lesson) && stockTable(futures(lesson)),
    ];
  });
  const bottom = part("form", (lesson, index) => {
    if (!lesson) return null;
    const answer = answers.get(index);
    const verdict = answer?.choice === player.view.predictions[index] ? "You were right" : "Not so";
    return [
      heading("Check"),
      h(
        "div.row",
        {},
        button("Show the answer", () => reveal(index)),
        index + 1 < lessons.length && button("Next lesson", () => open(index + 1)),
      ),
      answer &&
        h(
          "div.running",
          { role: "status" },
          h("b", {}, `${verdict}. ${lesson.choices[answer.choice]}.`),
          h("p", {}, answer.reason),
          h("p", {}, lesson.moral),
        ),
    ];
  });
  chart.element.hidden = true;
  player.on("form", async () => {
    if (lessons || player.view.panel !== "Lessons") return;
    lessons = await player.ask("list_lessons", {}, "lessons");
    if (lessons) player.tell("form");
  });
  for (const each of [top, bottom]) each.className = "lessons";
  return [top, figures, chart.element, bottom];
}
