"""Where to put depots, and how much each should hold."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from marchland.analysis.planning.depots import CURRENT, PLAN, TOP, Plan, Planner, PlanSettings
from marchland.analysis.planning.futures import Weight, futures_from, read_futures
from marchland.analysis.planning.plan_report import plan_finding, plan_page
from marchland.analysis.planning.sites import (
    Sites,
    as_list,
    in_provinces,
    read_sites,
    read_travel,
    site_rows,
    straight_lines,
)
from marchland.analysis.results.result import job
from marchland.scenarios.data.district_tables import read_population
from marchland.scenarios.files import PathLike
from marchland.scenarios.readers.table import Tabular
from marchland.scenarios.settings import validated
from marchland.simulation.errors import MarchlandError


@job(Plan)
def plan(
    forecast: PathLike | pd.DataFrame,
    sites: int,
    *,
    weight: Weight = "events",
    per_unit: float = 1.0,
    level: float = 0.95,
    total_stock: float | None = None,
    capacity: float | None = None,
    candidates: Sites | None = None,
    current: Sites | None = None,
    keep: bool = False,
    no_go: Sites | None = None,
    no_go_provinces: Sequence[str] = (),
    travel: Tabular | None = None,
    population: Tabular | None = None,
    population_column: str | None = None,
    districts: pd.DataFrame | None = None,
    history: pd.DataFrame | None = None,
    out: PathLike | None = None,
) -> Plan:
    """Choose the depots that keep simulated need closest, and stock them.

    Parameters
    ----------
    forecast
        The folder of a forecast or a run, or a table of draws.
    sites
        How many depots to open.
    weight
        What need follows. People count once for each period in which their district has an event.
    per_unit
        The stock that one event, death or person-month calls for.
    level
        The chance that each depot's stock lasts through the horizon.
    total_stock
        A fixed stock to share out, in place of ``level``.
    capacity
        The most that a site can hold, unless its own row says.
    candidates, current
        The sites to choose from, and those in use now: tables, or districts' ids or names. Every
        district is a candidate unless some are given.
    keep
        Keep the current sites open, as part of ``sites``.
    no_go, no_go_provinces
        Districts that host no depot. Their need is still served.
    travel
        A table of ``from``, ``to`` and ``hours``, in place of straight lines.
    population, population_column
        A table of people by district, and its column if several could be.
    districts, history
        With a table of draws: the districts (``district``, ``latitude``, ``longitude``) and
        perhaps their past, laid out like a forecast's files.
    out
        A folder to save the result in.

    Returns
    -------
    Plan
        The tables ``sites``, ``assignments`` and ``scores``, and the ``gap`` to the best plan.

    Examples
    --------
    >>> short = {"run.replicates": 40, "run.steps": 6}
    >>> _ = marchland.run("scenario.toml", settings=short, out="futures")
    >>> int(marchland.plan("futures", sites=3, total_stock=200).sites["stock"].sum())
    200
    """
    stock = {"per_unit": per_unit, "level": level, "total_stock": total_stock, "capacity": capacity}
    asked = validated(PlanSettings, {"sites": sites, "weight": weight, "keep": keep, **stock})
    people = None
    if population is not None:
        people = partial(read_population, population, name=population_column)
    if not isinstance(forecast, pd.DataFrame):
        if out is not None and Path(out).resolve() == Path(forecast).resolve():
            raise MarchlandError(f"The plan would overwrite {forecast}. Give another --out.")
        futures = read_futures(forecast, weight, people)
    elif districts is None:
        raise MarchlandError("A table of draws needs districts= too, with their coordinates.")
    else:
        futures = futures_from([forecast], districts, history, weight, people)
    world = futures.world
    banned = np.union1d(
        read_sites(no_go, futures.districts)["position"], in_provinces(world, no_go_provinces)
    )
    table, allowed, in_use = site_rows(futures.districts, asked, candidates, current, banned)
    if travel is None:
        cost, unit = straight_lines(table, world), "km"
    else:
        cost, unit = read_travel(travel, table, world)

    planner = Planner(futures, asked, table, cost)
    depots, gap = planner.best(allowed, in_use if keep else in_use[:0])
    options = {PLAN: depots, TOP: planner.given(planner.top(allowed))}
    if len(in_use):
        options[CURRENT] = planner.given(in_use)
    scores = planner.scores(options)
    used = {
        **asked.model_dump(),
        "candidates": as_list(candidates),
        "current": as_list(current),
        "no_go": as_list(no_go),
        "travel": as_list(travel),
        "population": as_list(population),
        "no_go_provinces": list(no_go_provinces),
        "population_column": population_column,
    }
    return Plan(
        sites=planner.site_table(depots),
        assignments=planner.assignment_table(depots),
        scores=scores,
        gap=gap,
        unit=unit,
        finding=plan_finding(planner, depots, scores, unit),
        planner=planner,
        options=options,
        candidates=allowed,
        no_go=banned,
        reporter=plan_page,
        record={"settings": used, "gap": gap},
    )
