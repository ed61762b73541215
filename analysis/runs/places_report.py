"""The part of a run's report that says where: maps, rankings and each district's card."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import COLORS, GRAY, Chart, Line, Map
from marchland.analysis.reports.wording import (
    Format,
    between,
    number,
    percent,
    signed,
    signed_percent,
    titled,
)
from marchland.analysis.runs.result import RunResult, period, quoted
from marchland.scenarios.data.receipt import counted, listed
from marchland.simulation.arrays import Array
from marchland.simulation.recording import BASELINE

DRAWN_OUTCOMES, DRAWN_ARMS = 6, 12
CHANGE_MAPS, CHANGE_SHAPES = 8, 40_000  # Outcomes after the first are mapped within both.
RANKED = 10
VISIBLE = 0.02  # Maps of changes close in on those above this share of the largest.
PAST_STEPS = 24
CARD_VALUES = 250_000  # The most values in cards' charts, beyond the first chart's baseline.


class Timeline(NamedTuple):
    """A chart's x axis: its labels and name, the steps' places on it, and the recorded past."""

    labels: list[str]
    name: str
    each: str
    at: list[int]
    past: Array | None


def timeline(result: RunResult, steps: Array, outcome: str = "") -> Timeline:
    """An axis for these steps, and before them for any past, which has shape (district, step)."""
    calendar, history = result.scenario.setup.calendar, result.scenario.history
    past = history.panel.series.get(outcome) if history else None
    past = None if past is None else past[-PAST_STEPS:].T
    gap = 1 if past is not None else int(np.gcd.reduce(steps)) or 1
    first = 0 if past is None else 1 - past.shape[1]
    label = calendar.label if calendar.dated else str
    labels = [label(step) for step in range(first, steps[-1] + 1, gap)]
    name = "" if calendar.dated else titled(calendar.unit)
    return Timeline(labels, name, f"a {calendar.unit}", ((steps - first) // gap).tolist(), past)


def arm_colors(result: RunResult) -> dict[str, str]:
    """The interventions that charts show, each with its color."""
    return dict(zip([a for a in result.scenario.arms if a != BASELINE], COLORS, strict=False))


def add_places(page: Page, result: RunResult) -> None:
    """Map and rank the outcomes and their changes, and give each district its card."""
    scenario, disclosure = result.scenario, result.disclosure
    outcomes = disclosure.mappable(scenario.outcomes)[:DRAWN_OUTCOMES]
    if not outcomes:
        return
    others = [arm for arm in scenario.arms if arm != BASELINE]
    hidden = [arm for arm in others if not disclosure.maps(scenario.arms[arm])]
    arms = [arm for arm in others if arm not in hidden][:DRAWN_ARMS]
    page.heading("Where")
    if hidden:
        names = listed([result.label(arm) for arm in hidden])
        page.text(f"Not mapped, since it would show where groups are: {names}.")
    maps = [
        Map(
            result.measure(outcome),
            result.summary.places.mean(BASELINE, outcome),
            unit=_unit(result, outcome),
            scale="count" if outcome in result.summed else "level",
        )
        for outcome in outcomes
    ]
    page.maps(f"The baseline over {period(scenario)}, as the mean of all runs.", *maps)
    _add_rankings(page, result, outcomes)
    changed = [each for each in outcomes if not all(result.summary.idle(a, [each]) for a in arms)]
    if changed:
        room = min(CHANGE_MAPS, CHANGE_SHAPES // len(scenario.setup.world)) // len(arms)
        page.heading("Where it changes")
        _add_change_maps(page, result, changed[: max(1, room)], arms)
        _add_largest_changes(page, result, changed[0], arms)
    _add_cards(page, result, outcomes, arms)


def _unit(result: RunResult, outcome: str) -> str:
    length = counted(result.scenario.settings.run.steps, result.scenario.setup.calendar.unit)
    if outcome in result.summary.counts:
        return f"{titled(result.label(outcome))} in {length}"
    return f"Average over {length}"


def _named(result: RunResult, numbers: Sequence[int] | Array) -> tuple[pd.DataFrame, list[str]]:
    """The first columns of a table of some districts, and their ids."""
    world = result.scenario.setup.world
    table = pd.DataFrame({"District": [world.names[each] for each in numbers]})
    if world.provinces:
        table["Province"] = [world.provinces[each] for each in numbers]
    return table, [world.ids[each] for each in numbers]


def _add_rankings(page: Page, result: RunResult, outcomes: Sequence[str]) -> None:
    places, districts = result.summary.places, result.scenario.districts
    means = pd.DataFrame({each: places.mean(BASELINE, each) for each in outcomes})
    first, names = outcomes[0], {each: result.measure(each) for each in outcomes}
    order = f"the {'most' if first in result.summed else 'highest'} {result.label(first)}"
    top = means.nlargest(RANKED, first)
    table, ids = _named(result, top.index.to_numpy())
    table[names[first]] = top[first].to_numpy()
    table["9 runs in 10"] = [*map(between, *places.spread(BASELINE, first)[:, top.index])]
    for outcome in outcomes[1:]:
        table[names[outcome]] = top[outcome].to_numpy()
    page.heading(f"Districts with {order}", level=3)
    caption = "In the baseline. Every district has a card, which its name or a search opens."
    page.table(table, caption, districts=ids, bars=[names[first]])
    if not (provinces := districts.world.provinces):
        return
    if len(set(districts.countries or ())) > 1:
        provinces = tuple(map(", ".join, zip(provinces, districts.countries or (), strict=True)))
    if 1 < len(set(provinces)) < len(provinces):
        ways = {each: "sum" if each in result.summed else "mean" for each in outcomes}
        table = means.groupby(np.array(provinces)).agg(ways).nlargest(RANKED, first)
        table = table.rename(columns=names).rename_axis("Province").reset_index()
        page.heading(f"Provinces with {order}", level=3)
        page.table(table, bars=[names[first]])


def _add_change_maps(
    page: Page, result: RunResult, outcomes: Sequence[str], arms: Sequence[str]
) -> None:
    summary = result.summary
    targeted = {arm: summary.targeted(arm) >= 0.5 for arm in arms}
    for outcome in outcomes:
        changes = np.array([summary.places.change(arm, outcome)[0] for arm in arms])
        visible = np.abs(changes).max(axis=0) > VISIBLE * np.abs(changes).max()
        maps = [
            Map(
                f"With {result.label(arm)}: change in {result.label(outcome)}",
                change,
                focus=np.any([visible, *targeted.values()], axis=0),
                unit=_unit(result, outcome),
                scale="change",
                outlined=() if acts.all() else acts,
                outline="Where it acts in most runs",
            )
            for (arm, acts), change in zip(targeted.items(), changes, strict=True)
        ]
        caption = (
            f"{titled(result.label(outcome))}: blue is lower than the baseline, and red is higher."
        )
        page.maps(caption, *maps, alike=True)


def _add_largest_changes(page: Page, result: RunResult, outcome: str, arms: Sequence[str]) -> None:
    places = result.summary.places
    changes = np.array([places.change(arm, outcome) for arm in arms])
    clear = np.where(changes[:, 1] * changes[:, 2] <= 0, 0, np.abs(changes[:, 0])).max(axis=0)
    top = [each for each in np.argsort(-clear, kind="stable")[:RANKED] if clear[each] > 0]
    if not top:
        page.text(f"In no single district is a change in {result.label(outcome)} clear of chance.")
        return
    table, ids = _named(result, top)
    table["Baseline"] = places.mean(BASELINE, outcome)[top]
    columns = [f"With {result.label(arm)}" for arm in arms]
    table[columns] = changes[:, 0, top].T
    page.heading(f"Districts whose {result.label(outcome)} would change most", level=3)
    caption = "Among those in which some intervention's 95% interval leaves out zero."
    page.table(table, caption, dict.fromkeys(columns, signed), districts=ids)


def _add_cards(page: Page, result: RunResult, outcomes: Sequence[str], arms: Sequence[str]) -> None:
    places = result.summary.places
    means = {result.measure(each): places.mean(BASELINE, each) for each in outcomes}
    spread = [*map(between, *places.spread(BASELINE, outcomes[0]))]
    baseline = pd.DataFrame(
        means | {f"{titled(result.label(outcomes[0]))} in 9 runs of 10": spread}
    )
    figures = {f"The baseline, over {period(result.scenario)}": baseline}
    formats: dict[str, Format] = {f"Change in {result.label(each)}": signed for each in outcomes}
    for arm in arms:
        changes = [places.change(arm, outcome)[0] for outcome in outcomes]
        acts = [
            {0: "No", 1: "Yes"}.get(share) or f"In {percent(share)} of runs"
            for share in result.summary.targeted(arm).tolist()
        ]
        columns = dict(zip(formats, changes, strict=True))
        figures[f"With {result.label(arm)}"] = pd.DataFrame({"Acts here": acts} | columns)
    sentences = [_standings(result, outcomes[0])]
    if arms:
        sentences.append(_best_changes(result, outcomes[0], arms))
    charts = _card_charts(result, outcomes, arms) if len(places.steps) > 1 else []
    page.cards(figures, formats, sentences=sentences, charts=charts)


def _standings(result: RunResult, outcome: str) -> list[str]:
    means = pd.Series(result.summary.places.mean(BASELINE, outcome))
    ranks, label = means.rank(method="min", ascending=False), result.label(outcome)
    return [
        f"It has no {label} in any run of the baseline."
        if outcome in result.summed and mean == 0
        else f"It ranks {number(rank)} of {len(means):,} by {label}, highest first."
        for mean, rank in zip(means, ranks, strict=True)
    ]


def _best_changes(result: RunResult, outcome: str, arms: Sequence[str]) -> list[str]:
    """For each district, the arm whose clear change is largest."""
    places = result.summary.places
    change, low, high = np.stack([places.change(arm, outcome) for arm in arms], axis=1)
    clear = np.where(low * high <= 0, 0, change)
    sentences, label = [], result.label(outcome)
    for own, level in zip(clear.T, places.mean(BASELINE, outcome), strict=True):
        best = np.abs(own).argmax()
        share = f" ({signed_percent(own[best] / abs(level))})" if level else ""
        sentences.append(
            f"Under the assumptions, {quoted(result.label(arms[best]))} changes its {label} by "
            f"{signed(own[best])}{share}."
            if own[best]
            else f"No intervention clearly changes its {label}."
        )
    return sentences


def _card_charts(result: RunResult, outcomes: Sequence[str], arms: Sequence[str]) -> list[Chart]:
    places = result.summary.places
    colors = {arm: color for arm, color in arm_colors(result).items() if arm in arms}
    room = CARD_VALUES // (len(result.scenario.setup.world) * len(places.steps))
    if room <= len(colors):
        colors = {}
    charts = []
    for outcome in outcomes[: max(1, room // (1 + len(colors)))]:
        time = timeline(result, places.steps, outcome)
        lines = [] if time.past is None else [Line("Recorded", time.past, kind="bars")]
        lines += [
            Line(titled(result.label(arm)), places.course(arm, outcome), at=time.at, color=color)
            for arm, color in ({BASELINE: GRAY} | colors).items()
        ]
        title = (
            f"{titled(result.label(outcome))} {time.each}"
            if outcome in result.summary.counts
            else result.label(outcome)
        )
        charts.append(Chart(f"{titled(title)}, mean of runs", time.labels, lines, x_name=time.name))
    return charts
