"""The report of a run, for a reader who is not a modeler."""

import numpy as np
import pandas as pd

from marchland.analysis.reports.disclosure import Disclosure
from marchland.analysis.reports.figures import COLORS, GRAY, band, panels
from marchland.analysis.reports.maps import DistrictMap
from marchland.analysis.reports.page import Page, number, spoken
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.results.washout import find_washout
from marchland.analysis.runs.movement import add_movement
from marchland.analysis.runs.result import RunResult, in_words, period
from marchland.scenarios.data.receipt import counted, listed
from marchland.simulation.recording import BASELINE
from marchland.simulation.rule import Basis

DRAWN_OUTCOMES = 6
DRAWN_ARMS = 12
PAST_STEPS = 36


def run_report(result: RunResult) -> Page:
    """The finding, the effects, maps, trajectories, groups' movement, and what is assumed."""
    scenario = result.scenario
    arms = [arm for arm in scenario.arms if arm != BASELINE]
    page = Page(scenario.settings.title, result.finding, kind="Scenario report")
    add_history(page, scenario)
    _add_cautions(page, result)
    if arms:
        _add_effects(page, result, arms)
    atlas = DistrictMap(scenario.setup.world, scenario.districts.shapes)
    _add_maps(page, result, atlas, arms[:DRAWN_ARMS])
    if len(result.summary.steps) > 1:
        _add_trajectories(page, result, arms[: len(COLORS)])
        add_movement(page, scenario, result.summary, atlas, show_groups=result.show_groups)
    acts = [Basis("assumed", "Interventions", "Their sizes, places and dates.")] if arms else []
    page.basis([*scenario.basis(), *acts])
    add_districts(page, scenario)
    return page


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


def _add_effects(page: Page, result: RunResult, arms: list[str]) -> None:
    scenario, summary = result.scenario, result.summary
    page.heading("What each intervention changes")
    calendar = scenario.setup.calendar
    page.bullets(
        f"{arm}: {'; and '.join(in_words(each, calendar) for each in scenario.arms[arm])}."
        for arm in arms
    )
    for outcome in scenario.outcomes:
        rows = []
        for effect in result.effects[result.effects["outcome"] == outcome].itertuples():
            if effect.area == "targeted" and summary.targeted(effect.arm).min() == 1:
                continue
            change = np.diff(summary.paired(effect.arm, effect.area, outcome), axis=0)[0]
            spread = np.quantile(change, [0.05, 0.95]) if len(change) >= 20 else [np.nan] * 2
            rows.append(
                {
                    "Intervention": effect.arm,
                    "Districts": effect.area,
                    "Baseline": effect.baseline,
                    "Change": effect.difference,
                    "In percent": effect.relative,
                    "95% interval of the mean": _span(effect.low, effect.high),
                    "9 runs in 10": _span(*spread),
                }
            )
        verb = "Summed" if outcome in summary.counts else "Averaged"
        page.heading(spoken(outcome).capitalize(), level=3)
        caption = f"{verb} over the districts and {period(scenario)}."
        page.table(pd.DataFrame(rows), caption, {"In percent": "+z.1%"})
    page.text(
        f"Each intervention had {counted(summary.replicates, 'run')}, on the same random draws as "
        "the baseline. The interval says how well those runs pin down the model's mean change; "
        "the last column says how the change varies between runs. Neither covers doubt about the "
        "assumptions."
    )


def _span(low: float, high: float) -> str:
    return number(low) if np.isnan(low) else f"{number(low)} to {number(high)}"


def _add_maps(page: Page, result: RunResult, atlas: DistrictMap, arms: list[str]) -> None:
    scenario, summary = result.scenario, result.summary
    disclosure = Disclosure.of(scenario, result.show_groups)
    outcomes = disclosure.mappable(scenario.outcomes)[:DRAWN_OUTCOMES]
    if not outcomes:
        return
    # An arm whose districts are picked by a withheld field would give that field away.
    picked_by = {arm: {each.where.by for each in scenario.arms[arm]} for arm in arms}
    arms = [arm for arm in arms if not picked_by[arm] & disclosure.withheld]
    page.heading("Where")
    if unmapped := [arm for arm in picked_by if arm not in arms]:
        page.text(f"Not mapped, since it would show where groups are: {listed(unmapped)}.")
    caption = f"The baseline over {period(scenario)}, as the mean of all runs."
    with panels(page, caption, len(outcomes), height=_map_height(len(outcomes))) as axes:
        for panel, outcome in zip(axes, outcomes, strict=True):
            count = outcome in summary.counts
            title = f"{spoken(outcome).capitalize()}, {'total' if count else 'average'}"
            atlas.draw(panel, summary.by_district(BASELINE, outcome), title, skewed=count)
    for outcome in outcomes if arms else ():
        changes = [
            summary.by_district(a, outcome) - summary.by_district(BASELINE, outcome) for a in arms
        ]
        caption = (
            f"The change in {spoken(outcome)} under each intervention, on one scale. Blue is lower "
            "than the baseline and red is higher. Dots mark where it mostly acts."
        )
        with panels(page, caption, len(arms), height=_map_height(len(arms))) as axes:
            for panel, arm, change in zip(axes, arms, changes, strict=True):
                title = f"{arm}: change in {spoken(outcome)}"
                limit = float(np.abs(changes).max())
                skewed = outcome in summary.counts
                atlas.draw(panel, change, title, diverging=True, skewed=skewed, limit=limit)
                targeted = summary.targeted(arm) >= 0.5
                if not targeted.all():
                    x, y = atlas.points[targeted].T
                    panel.scatter(x, y, s=2, color="black", linewidths=0)


def _map_height(count: int) -> float:
    return {1: 5.0, 2: 4.0}.get(count, 3.0)


def _add_trajectories(page: Page, result: RunResult, arms: list[str]) -> None:
    scenario, summary = result.scenario, result.summary
    calendar, outcomes = scenario.setup.calendar, scenario.outcomes[:DRAWN_OUTCOMES]
    times = calendar.first_day(summary.steps) if calendar.dated else summary.steps
    past = scenario.history.panel.series if scenario.history else {}
    columns = 2 if arms else 1
    caption = "Lines are means over the runs, and bands hold 9 runs in 10." + (
        " The right side shows each intervention minus the baseline, run by run." if arms else ""
    )
    page.heading("Over time")
    with panels(page, caption, columns * len(outcomes), columns=columns, height=2.5) as axes:
        for row, outcome in enumerate(outcomes):
            level, baseline = axes[columns * row], summary.trajectory(BASELINE, outcome)
            over = (
                f"per {calendar.unit}" if outcome in summary.counts else "in the average district"
            )
            level.set_title(f"{spoken(outcome).capitalize()} {over}")
            if outcome in past:
                observed = past[outcome][-PAST_STEPS:].sum(axis=1)
                days = calendar.first_day(np.arange(1 - len(observed), 1))
                level.plot(days, observed, color="black", linewidth=0.9, label="observed")
            band(level, times, baseline, GRAY, BASELINE)
            for arm, color in zip(arms, COLORS, strict=False):
                values = summary.trajectory(arm, outcome)
                level.plot(times, values.mean(axis=1), color=color, linewidth=1.2)
                band(axes[columns * row + 1], times, values - baseline, color, arm)
            if arms:
                axes[columns * row + 1].axhline(0, color=GRAY, linewidth=0.6)
                axes[columns * row + 1].set_title(f"Change in {spoken(outcome)}")
        for panel in axes[:columns]:
            panel.legend(fontsize=8)
