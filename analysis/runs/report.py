"""The report of a run, for a reader who is not a modeler."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from marchland.analysis.reports.concept_layout import add_concepts
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import GRAY, Chart, Line
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.reports.wording import between, number, signed, signed_percent, titled
from marchland.analysis.results.effects import COST
from marchland.analysis.results.naming import add_basis
from marchland.analysis.results.washout import find_washout
from marchland.analysis.runs.agents_report import add_agents
from marchland.analysis.runs.places_report import DRAWN_OUTCOMES, add_places, arm_colors, timeline
from marchland.analysis.runs.result import RunResult, period
from marchland.analysis.runs.wording import in_words
from marchland.scenarios.data.receipt import counted
from marchland.simulation.arrays import Array
from marchland.simulation.recording import BASELINE
from marchland.simulation.rule import Basis
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

HIGHLIGHTS = 4
BINS = 25
FILES = {
    "effects.csv": "each intervention's effect, overall and where it acts",
    "places.csv": "each district's outcomes, and their change under each intervention",
    "results.parquet": "every run, step and district",
}


def run_report(result: RunResult) -> Page:
    """The finding, the effects, places, trajectories, agents, and what is assumed."""
    scenario = result.scenario
    arms = [arm for arm in scenario.arms if arm != BASELINE]
    title = scenario.settings.title
    page = Page(title, result.finding, kind="Scenario report", districts=scenario.districts)
    _add_highlights(page, result)
    add_history(page, scenario)
    _add_cautions(page, result)
    if arms:
        _add_effects(page, result, arms)
    add_places(page, result)
    if len(result.summary.steps) > 1:
        _add_trajectories(page, result)
    _add_final_values(page, result)
    add_agents(page, result)
    for rule in scenario.setup.rules.values():
        if isinstance(rule, CognitiveMap):
            _add_concepts(page, rule.map)
    acts = [Basis("assumed", "Interventions", "Their sizes, places and dates.")] if arms else []
    add_basis(page, scenario, [*scenario.basis(), *acts])
    add_districts(page, scenario)
    page.files(FILES)
    return page


def _add_highlights(page: Page, result: RunResult) -> None:
    for outcome in result.scenario.outcomes[:HIGHLIGHTS]:
        runs = result.summary.paired(BASELINE, "all", outcome)[0]
        note = f"{_spread(runs)} in 9 runs of 10" if len(runs) >= 20 else ""
        average = "" if outcome in result.summary.counts else ", average"
        page.highlight(f"Baseline {result.label(outcome)}{average}", number(runs.mean()), note)


def _spread(runs: Array) -> str:
    return between(*pd.Series(runs).quantile([0.05, 0.95], interpolation="nearest"))


def _add_cautions(page: Page, result: RunResult) -> None:
    scenario = result.scenario
    if len(scenario.arms) > 1:
        page.caution(
            "These are what-ifs. They follow from the assumptions listed at the end, and are not "
            "evidence of what an intervention would cause."
        )
    for washout in find_washout(scenario.setup, scenario.settings.run.steps, scenario.outcomes):
        page.caution(washout.message)
    for name, message in scenario.alarms.items():
        cases = sum(result.summary.paired(arm, "all", name)[1].sum() for arm in scenario.arms)
        if cases:
            page.caution(f"In {cases:,.0f} district-steps, {message}")


def _add_effects(page: Page, result: RunResult, arms: Sequence[str]) -> None:
    scenario, summary = result.scenario, result.summary
    page.heading("What each intervention changes")
    page.bullets(_arm_in_words(result, arm) for arm in arms)
    for outcome in scenario.outcomes:
        page.heading(titled(result.label(outcome)), level=3)
        if all(summary.idle(arm, [outcome]) for arm in arms):
            page.text("No intervention changes this at all.")
            continue
        rows = [
            {
                "Intervention": titled(result.label(effect.arm)),
                "Area": "All districts" if effect.area == "all" else "Where it acts",
                "Baseline": effect.baseline,
                "Change": effect.difference,
                "In percent": effect.relative,
                "95% interval of the mean": between(effect.low, effect.high),
                "9 runs in 10": _spread(np.diff(summary.paired(*effect[:3]), axis=0)[0]),
            }
            for effect in result.effects.query("outcome == @outcome").itertuples(index=False)
            if effect.area == "all" or summary.targeted(effect.arm).min() < 1
        ]
        verb = "Summed" if outcome in result.summed else "Averaged"
        stock = outcome in summary.stocks
        caption = f"{verb} over the districts and {'averaged over ' * stock}{period(scenario)}."
        formats = {"Change": signed, "In percent": signed_percent}
        page.table(pd.DataFrame(rows), caption, formats, bars=["Change"])
    page.text(
        f"Each intervention had {counted(summary.replicates, 'run')}, on the same random draws as "
        "the baseline. The interval says how well those runs pin down the model's mean change; "
        "the last column says how the change varies between runs. Neither covers doubt about the "
        "assumptions."
    )


def _arm_in_words(result: RunResult, arm: str) -> str:
    """What an arm does, and what it costs."""
    setup = result.scenario.setup
    acts = "; and ".join(
        in_words(each, setup.calendar, result.disclosure, setup.world)
        for each in result.scenario.arms[arm]
    )
    text = f"{titled(result.label(arm))}: {acts}."
    if COST in result.scenario.outcomes or not any(each.cost for each in result.scenario.arms[arm]):
        return text
    costs = result.summary.paired(arm, "all", COST)[1]
    varies = f" on average ({_spread(costs)} in 9 runs of 10)" if np.ptp(costs) else ""
    return f"{text} In all it costs {number(costs.mean())}{varies}."


def _add_trajectories(page: Page, result: RunResult) -> None:
    summary, colors = result.summary, arm_colors(result)
    charts = []
    for outcome in result.scenario.outcomes[:DRAWN_OUTCOMES]:
        time = timeline(result, summary.steps, outcome)
        baseline = summary.trajectory(BASELINE, outcome)
        runs = {arm: summary.trajectory(arm, outcome) for arm in colors}
        lines = [Line.of_draws("Baseline", baseline, at=time.at, color=GRAY)]
        if time.past is not None and np.isfinite(time.past).any():
            covered = time.past[np.isfinite(time.past).any(axis=1)]
            lines.insert(0, Line("Recorded", covered.sum(axis=0), kind="observed"))
        lines += [
            Line(titled(result.label(arm)), runs[arm].mean(axis=1), at=time.at, color=color)
            for arm, color in colors.items()
        ]
        summed = outcome in result.summed
        where = "in all districts" if summed else "in the average district"
        title = (
            f"{titled(result.label(outcome))} {time.each if outcome in summary.counts else where}"
        )
        charts.append(Chart(title, time.labels, lines, x_name=time.name, covers=[0] * summed))
        if colors:
            time = timeline(result, summary.steps)
            lines = [
                Line.of_draws(
                    titled(result.label(arm)), runs[arm] - baseline, at=time.at, color=color
                )
                for arm, color in colors.items()
            ]
            charts.append(
                Chart(f"Change in {result.label(outcome)}", time.labels, lines, x_name=time.name)
            )
    change = " A change is an intervention minus the baseline, run by run." if colors else ""
    page.heading("Over time")
    page.charts(f"Lines are means over the runs, and bands hold 9 runs in 10.{change}", *charts)


def _add_final_values(page: Page, result: RunResult) -> None:
    places, colors = result.summary.places, arm_colors(result)
    charts = []
    for outcome in result.scenario.outcomes[:DRAWN_OUTCOMES]:
        finals = [places.finals(arm, outcome) for arm in (BASELINE, *colors)]
        labels, (baseline, *others) = histograms(finals)
        lines = [Line("Baseline", baseline, kind="bars")]
        lines += [
            Line(titled(result.label(arm)), shares, color=color)
            for (arm, color), shares in zip(colors.items(), others, strict=True)
            if np.abs(shares - baseline).max() >= 1
        ]
        title = f"Districts by their final {result.label(outcome)}, %"
        charts.append(Chart(title, labels, lines, x_name=titled(result.label(outcome))))
    page.heading("How districts end")
    caption = "Every district's value at the last step of each run."
    if colors:
        caption += " An intervention has a line if it changes some bar by a point or more."
    page.charts(caption, *charts)


def histograms(samples: Sequence[Array]) -> tuple[list[str], list[Array]]:
    """Common bins' labels, and the percent of each sample in them.

    A bin is named by its middle. Bins of whole numbers are named by their start, and the last of
    them takes in a long tail.
    """
    samples = [each[np.isfinite(each)] for each in samples]
    values = np.concatenate(samples)
    if len(values) and (values == values.round()).all():
        low, top = values.min(), np.ceil(np.quantile(values, 0.995))
        width = np.ceil((top - low + 1) / BINS)
        starts = np.arange(low, max(top, min(low + 3, values.max())) + 1, width)
        labels = [number(start) for start in starts]
        labels[-1] += "+" * bool(values.max() > starts[-1])
        edges = np.append(starts, np.inf)
    else:
        edges = np.histogram_bin_edges(values, BINS)
        digits = max(0, int(np.ceil(-np.log10(edges[1] - edges[0]))))
        labels = [f"{middle:z,.{digits}f}" for middle in (edges[:-1] + edges[1:]) / 2]
    return labels, [100 * np.histogram(each, edges)[0] / max(len(each), 1) for each in samples]


def _add_concepts(page: Page, concepts: ConceptMap) -> None:
    page.heading("The cognitive map that it rests on")
    page.text(
        "Each district holds these concepts, which push one another at every step. A weight is the "
        "strength of a push. The links are a view of how things work, and no finding of this run."
    )
    add_concepts(page, concepts)
