"""Where to put depots, and how much each should hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marchland.analysis.planning import places
from marchland.analysis.planning.depots import CURRENT, PLAN, TOP, Planner, PlanSettings
from marchland.analysis.planning.futures import Futures, futures_from, read_futures
from marchland.analysis.planning.places import Places
from marchland.analysis.planning.plan_report import plan_finding, plan_page
from marchland.analysis.results.records import results_folder, run_record
from marchland.scenarios.data.district_tables import read_population
from marchland.scenarios.files import PathLike, write_csv
from marchland.scenarios.readers.table import Tabular
from marchland.scenarios.settings import validated
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """Depots and their stock.

    Attributes
    ----------
    sites
        One row a chosen site.
    assignments
        Which depot serves each district.
    scores
        The plan beside the top districts and the current sites, on held-out futures and the past.
    gap
        The most by which the mean distance exceeds the best possible, as a share of it.
    unit
        The unit of every distance.
    """

    sites: pd.DataFrame
    assignments: pd.DataFrame
    scores: pd.DataFrame
    gap: float
    unit: str
    finding: str


def plan(
    forecast: PathLike | pd.DataFrame,
    sites: int,
    *,
    districts: pd.DataFrame | None = None,
    history: pd.DataFrame | None = None,
    population: Tabular | None = None,
    population_column: str | None = None,
    candidates: Places | None = None,
    current: Places | None = None,
    no_go: Places | None = None,
    no_go_provinces: Sequence[str] = (),
    travel: Tabular | None = None,
    out: PathLike | None = None,
    **settings: Any,
) -> Plan:
    """Choose the depots that keep simulated need closest, and stock them.

    Parameters
    ----------
    forecast
        The folder of a forecast or a run. Or a table of draws, with ``districts`` (``district``,
        ``latitude``, ``longitude``) and perhaps ``history``, laid out like a forecast's files.
    candidates, current, no_go
        Tables, or districts' ids or names. Every district is a candidate unless some are given.
        A no-go district hosts no depot, but its need is still served.
    travel
        A table of ``from``, ``to`` and ``hours``, in place of straight lines.
    settings
        The keys of :class:`PlanSettings`: ``weight``, ``per_unit``, ``level``, ``total_stock``,
        ``capacity`` and ``keep``.
    """
    asked = validated(PlanSettings, {"sites": sites, **settings})
    people = None
    if population is not None:
        people = partial(read_population, population, name=population_column)
    if not isinstance(forecast, pd.DataFrame):
        if out is not None and Path(out).resolve() == Path(forecast).resolve():
            raise MarchlandError(f"The plan would overwrite {forecast}. Give another --out.")
        futures = read_futures(forecast, asked.weight, people)
    elif districts is None:
        raise MarchlandError("A table of draws needs districts= too, with their coordinates.")
    else:
        futures = futures_from([forecast], districts, history, asked.weight, people)
    world = futures.world
    banned = np.union1d(
        places.read_sites(no_go, futures.districts)["position"],
        places.in_provinces(world, no_go_provinces),
    )
    table, allowed, in_use = _site_rows(futures, asked, candidates, current, banned)
    if travel is None:
        cost, unit = places.straight_lines(table, world), "km"
    else:
        cost, unit = places.read_travel(travel, table, world)

    planner = Planner(futures, asked, table, cost)
    depots, gap = planner.best(allowed, in_use if asked.keep else in_use[:0])
    options = {PLAN: depots, TOP: planner.given(planner.top(allowed))}
    if len(in_use):
        options[CURRENT] = planner.given(in_use)
    scores = planner.scores(options)
    result = Plan(
        sites=planner.site_table(depots),
        assignments=planner.assignment_table(depots),
        scores=scores,
        gap=gap,
        unit=unit,
        finding=plan_finding(planner, depots, scores, unit),
    )
    if out is not None:
        given: dict[str, Any] = {"candidates": candidates, "current": current, "no_go": no_go}
        given |= {"travel": travel, "population": population}
        items = {key: places.as_list(value) for key, value in given.items()}
        files = [item for each in items.values() for item in each if isinstance(item, Path)]
        used = asked.model_dump() | items
        used |= {"no_go_provinces": list(no_go_provinces), "population_column": population_column}
        record = run_record("plan", used, [*futures.inputs, *files], None) | {"gap": gap}
        page = plan_page(result, planner, options, len(allowed), banned, travel is not None)
        with results_folder(out, record) as folder:
            write_csv(result.sites, folder / "sites.csv")
            write_csv(result.assignments, folder / "assignments.csv")
            write_csv(result.scores, folder / "scores.csv")
            page.write(folder / "report.html")
    return result


def _site_rows(
    futures: Futures,
    asked: PlanSettings,
    candidates: Places | None,
    current: Places | None,
    banned: Array,
) -> tuple[pd.DataFrame, Array, Array]:
    """Every site once, with the rows that may be chosen and the rows in use now."""
    world = futures.world
    offered = places.read_sites(candidates, futures.districts)
    if not len(offered):
        offered = places.sites_in(world, np.arange(len(world)))
    in_use = places.read_sites(current, futures.districts)
    both = pd.concat([in_use, offered], ignore_index=True)
    same = both.groupby(["site", "position", "latitude", "longitude"], sort=False, dropna=False)
    table = same["capacity"].first().reset_index()
    used_rows, offered_rows = map(np.unique, np.split(same.ngroup().to_numpy(), [len(in_use)]))
    barred = table["position"].isin(banned).to_numpy()
    if asked.keep:
        if not 0 < len(used_rows) <= asked.sites:
            raise MarchlandError(
                f"--keep needs --current with at most {asked.sites} sites, not {len(used_rows)}. "
                "--sites counts the kept ones too."
            )
        if len(clash := used_rows[barred[used_rows]]):
            raise MarchlandError(f"{table['site'][clash[0]]!r} is both kept and no-go. Choose one.")
        offered_rows = np.union1d(used_rows, offered_rows)
    allowed = offered_rows[~barred[offered_rows]]
    if len(allowed) < asked.sites:
        raise MarchlandError(
            f"{asked.sites} sites were asked for, but only {len(allowed)} candidates lie outside "
            "no-go districts. Ask for fewer."
        )
    return table, allowed, used_rows
