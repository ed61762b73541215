"""Draws as the tables that an analyst reads. Every figure for an area comes from summed draws."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from marchland.analysis.forecast.models import OUTCOMES
from marchland.analysis.results.scores import quantiles
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.panel import Panel
from marchland.simulation.world import World

TOTAL = "total"
LEVELS = {"median": 0.5, "q05": 0.05, "q25": 0.25, "q75": 0.75, "q95": 0.95}
REASONS = ("own_history", "neighbors", "groups", "season", "national_trend")
PEOPLE = 100_000
QUIET_MONTHS, RISE, WORTH_LISTING = 6, 1.25, 0.1
Thresholds = Mapping[str, Sequence[int]]


def summary_table(
    draws: Arrays,
    unplaced: Arrays,
    panel: Panel,
    world: World,
    months: Sequence[str],
    thresholds: Thresholds,
    population: Array | None,
) -> pd.DataFrame:
    """One row an area and month, and one for its total. Areas are districts, provinces and all."""
    areas, members = area_members(panel, world)
    table = areas.merge(pd.DataFrame({"month": [*months, TOTAL]}), how="cross")
    if population is not None:
        people = np.r_[population, [population[each[each < len(world)]].sum() for each in members]]
        table["population"] = people.repeat(len(months) + 1)
    for outcome in OUTCOMES:
        columns: dict[str, list[Array]] = {}
        values, rest = (each.get(outcome, each["events"]) for each in (draws, unplaced))
        for own, more in (*zip(values, rest, strict=True), (values.sum(axis=0), rest.sum(axis=0))):
            parts = np.vstack([own, more])
            counts = np.vstack([own, *(parts[each].sum(axis=0) for each in members)])
            figures = {"mean": counts.mean(axis=1)}
            figures |= zip(LEVELS, quantiles(counts, list(LEVELS.values())), strict=True)
            for least in thresholds[outcome]:
                figures[f"chance_{least}"] = (counts >= least).mean(axis=1)
            for name, figure in figures.items():
                columns.setdefault(f"{outcome}_{name}", []).append(figure)
        for name, by_month in columns.items():
            table[name] = np.column_stack(by_month).ravel() if outcome in draws else np.nan
        if population is not None:
            per_head = table[f"{outcome}_mean"] / table["population"].replace(0, np.nan)
            table[f"{outcome}_per_100k"] = PEOPLE * per_head
    return table


def totals(summary: pd.DataFrame, level: str) -> pd.DataFrame:
    """The rows of a summary for one level of area over the whole horizon."""
    rows = summary[(summary["level"] == level) & (summary["month"] == TOTAL)]
    return rows.drop(columns=["level", "month"]).reset_index(drop=True)


def reasons_table(reasons: Arrays, world: World) -> pd.DataFrame:
    """One row a district: its expected events over the horizon, and parts that add up to them."""
    parts = dict.fromkeys(REASONS, np.zeros(len(world)))
    parts |= {name: values.sum(axis=0) for name, values in reasons.items()}
    return _districts(world).assign(expected_events=sum(parts.values()), **parts)


def rising_table(
    districts: pd.DataFrame, events: Array, now: Arrays, earlier: Arrays
) -> pd.DataFrame:
    """Districts with no event for half a year, whose expected events have risen by a quarter.

    ``districts`` are a summary's totals, and ``events`` the history. ``now`` and ``earlier`` are
    the event process's reasons at this origin and half a year before it. The season is left out.
    """
    level, before = (
        sum(values.sum(axis=0) for name, values in reasons.items() if name != "season")
        for reasons in (now, earlier)
    )
    growth = np.stack([(now[name] - earlier[name]).sum(axis=0) for name in REASONS])
    growth[REASONS.index("season")] = -np.inf
    table = districts[["district", "name", "province", "events_chance_1", "events_mean"]].assign(
        times_earlier=level / before, main_reason=np.array(REASONS)[growth.argmax(axis=0)]
    )
    quiet = (events[-QUIET_MONTHS:] == 0).all(axis=0)
    listed = quiet & (table["times_earlier"] >= RISE) & (table["events_chance_1"] >= WORTH_LISTING)
    return table[listed].sort_values("events_chance_1", ascending=False, kind="stable")


def draws_table(draws: Arrays, ids: Sequence[str], month: str, key: str = "district") -> pa.Table:
    """One month's draws, shaped (place, draw), with one row for each."""
    district, draw = np.indices(draws["events"].shape, dtype=np.int32).reshape(2, -1)
    columns = {
        key: pa.DictionaryArray.from_arrays(district, pa.array(ids)),
        "month": pa.DictionaryArray.from_arrays(np.zeros_like(draw), pa.array([month])),
        "draw": draw,
    }
    for name in OUTCOMES:
        columns[name] = draws[name].ravel() if name in draws else pa.nulls(len(draw), pa.int32())
    return pa.table(columns)


def _districts(world: World) -> pd.DataFrame:
    return pd.DataFrame({"district": world.ids, "name": world.names, "province": world.provinces})


def area_members(panel: Panel, world: World) -> tuple[pd.DataFrame, list[Array]]:
    """The districts, the provinces and the whole, and the series that all but the districts sum.

    The series are the districts and then the areas of unplaced events. A district with no counts
    is left out, as it is of past totals, unless its province has nothing else.
    """
    provinces = sorted(set(world.provinces or ()) - {""})
    wider = () if panel.unplaced is None else panel.unplaced.areas
    within = np.array([*(world.provinces or [""] * len(world)), *wider])
    seen = np.append(panel.observed, np.ones(len(wider), dtype=bool))
    members = [within == name for name in provinces]
    members = [each & seen if (each & seen).any() else each for each in members]
    rows = [
        *({"level": "district", **row} for row in _districts(world).to_dict("records")),
        *({"level": "province", "name": name, "province": name} for name in provinces),
        {"level": "all", "name": "All districts"},
    ]
    return pd.DataFrame(rows), [*map(np.flatnonzero, members), np.flatnonzero(seen)]


def past_events(panel: Panel, world: World, months: int) -> pd.DataFrame:
    """Each area's events in the last months, as ``before``; NaN if any is unknown."""
    areas, members = area_members(panel, world)
    series = [each.series["events"] for each in (panel, panel.unplaced) if each is not None]
    past = np.hstack(series)[-months:].sum(axis=0) * (1 if len(panel) >= months else np.nan)
    return areas.assign(before=[*past[: len(world)], *(past[each].sum() for each in members)])
