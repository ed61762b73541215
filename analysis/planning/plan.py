"""Where to put depots, and how much each should hold."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from marchland.analysis.planning.advice import CURRENT, ONE_MOVE, SHORTEST, TOP, advised
from marchland.analysis.planning.depots import Planner, PlanSettings
from marchland.analysis.planning.futures import Weight, futures_from, read_futures
from marchland.analysis.planning.plan_report import plan_page
from marchland.analysis.planning.plan_result import Plan
from marchland.analysis.planning.routes import Crossings, read_travel, straight_lines
from marchland.analysis.planning.sites import Sites, as_list, in_provinces, read_sites, site_rows
from marchland.analysis.results.result import job
from marchland.scenarios.data.district_tables import read_population
from marchland.scenarios.files import PathLike
from marchland.scenarios.readers.table import Tabular, one_or_more
from marchland.scenarios.settings import validated
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import BASELINE


@job(Plan)
def plan(
    forecast: PathLike | pd.DataFrame,
    sites: int,
    *,
    weight: Weight = "events",
    arm: str = BASELINE,
    per_unit: float = 1.0,
    stock_unit: str | None = None,
    level: float = 0.95,
    total_stock: float | None = None,
    capacity: float | None = None,
    resupply: int | None = None,
    lead_time: float | None = None,
    candidates: Sites | None = None,
    current: Sites | None = None,
    keep: bool = False,
    min_gain: float = 0.05,
    risk: Mapping[str, int] | None = None,
    max_risk: float | None = None,
    no_go: Sites | None = None,
    no_go_provinces: str | Sequence[str] = (),
    closed_borders: str | Sequence[str] = (),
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
        What need follows. ``exposed`` counts each person who lives near an event once, and
        ``people`` a district's whole population for each period in which it has an event.
    arm
        The intervention of a run to stock for, such as a contingency.
    per_unit, stock_unit
        The stock that one event, death or person calls for, and its name, such as "kits".
    level
        The chance that each depot's stock lasts through the horizon.
    total_stock
        A fixed stock to share out, in place of ``level``.
    capacity
        The most that a site can hold, unless its own row says.
    resupply, lead_time
        The periods between orders, and the periods that one takes to arrive, rounded up. With
        neither, the first stock must last.
    candidates, current
        The sites to choose from, and those in use now: tables, or districts' ids or names. Every
        district is a candidate unless some are given.
    keep
        Keep the current sites open, as part of ``sites``.
    min_gain
        The share by which a move must shorten the mean distance to be advised; twice that for
        several.
    risk, max_risk
        The harm in a site's own district whose chance is its risk, by default ``{"deaths": 25}``,
        and the highest chance that a site may have.
    no_go, no_go_provinces
        Districts that host no depot. Their need is still served.
    closed_borders
        Borders that supplies cannot cross, besides those that the source closed: ``"all"``, a
        country or ``"Chad/Niger"``. ``"none"`` opens the source's.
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
        The tables ``sites``, ``assignments``, ``scores`` and ``moves``, the ``advice``, and the
        ``gap`` to the least distance.

    Examples
    --------
    >>> short = {"run.replicates": 40, "run.steps": 6}
    >>> _ = marchland.run("scenario.toml", settings=short, out="futures")
    >>> int(marchland.plan("futures", sites=3, total_stock=200).sites["stock"].sum())
    200
    """
    stock = {"per_unit": per_unit, "level": level, "total_stock": total_stock, "capacity": capacity}
    supply = {"stock_unit": stock_unit, "resupply": resupply, "lead_time": lead_time}
    places = {"keep": keep, "min_gain": min_gain, "risk": dict(risk or {}), "max_risk": max_risk}
    aim = {"sites": sites, "weight": weight, "arm": arm}
    asked = validated(PlanSettings, aim | stock | supply | places)
    people = None
    if population is not None:
        people = partial(read_population, population, name=population_column)
    if not isinstance(forecast, pd.DataFrame):
        if out is not None and Path(out).resolve() == Path(forecast).resolve():
            raise MarchlandError(f"The plan would overwrite {forecast}. Give another --out.")
        futures = read_futures(forecast, weight, people, arm)
    elif arm != BASELINE:
        raise MarchlandError("arm= needs the folder of a run. A table must hold one arm's draws.")
    elif districts is None:
        raise MarchlandError("A table of draws needs districts= too, with their coordinates.")
    else:
        futures = futures_from([forecast], districts, history, weight, people)
    futures = futures.closed_to_supplies(one_or_more(closed_borders))
    table, in_use = site_rows(futures.districts, candidates, current)
    crossings = Crossings(futures.districts)
    routes = (
        straight_lines(table, crossings)
        if travel is None
        else read_travel(travel, table, crossings)
    )
    planner = Planner(futures, asked, table, routes, crossings)
    banned = np.union1d(
        read_sites(no_go, futures.districts)["position"],
        in_provinces(futures.world, one_or_more(no_go_provinces)),
    )
    allowed = _allowed(planner, in_use, banned)

    shortest, gap = planner.best(allowed, in_use if keep else in_use[:0])
    options = {TOP: planner.given(planner.top(allowed))}
    if len(in_use):
        options[CURRENT] = planner.given(in_use)
        if not keep and (move := planner.one_move(in_use, allowed)):
            options[ONE_MOVE] = move
    options[SHORTEST] = shortest
    advice, usual_stock = advised(planner, options, allowed), None
    if arm != BASELINE and total_stock is None:
        usual = read_futures(forecast, weight, people).draws.times(per_unit).halves()[0]
        depots = options[advice]
        usual_stock = planner.stock(depots.shares, depots.sites["capacity"].to_numpy(), usual)
    used = {
        **asked.model_dump(),
        "candidates": as_list(candidates),
        "current": as_list(current),
        "no_go": as_list(no_go),
        "travel": as_list(travel),
        "population": as_list(population),
        "no_go_provinces": one_or_more(no_go_provinces),
        "population_column": population_column,
        "closed_borders": ["/".join(pair) for pair in futures.districts.closed],
    }
    return Plan(
        advice=advice,
        gap=gap,
        planner=planner,
        options=options,
        candidates=allowed,
        no_go=banned,
        usual_stock=usual_stock,
        reporter=plan_page,
        record={"settings": used, "gap": gap, "advice": advice, "risk": planner.risk_of},
    )


def _allowed(planner: Planner, in_use: Array, banned: Array) -> Array:
    """The rows of the sites that are neither no-go nor too risky."""
    asked, sites = planner.settings, planner.sites
    barred = {"no-go": sites["position"].isin(banned).to_numpy()}
    if asked.max_risk is not None:
        barred["over --max-risk"] = (sites["risk"] > asked.max_risk).to_numpy()
    if asked.keep:
        if not 0 < len(in_use) <= asked.sites:
            raise MarchlandError(
                f"--keep needs --current with at most {asked.sites} sites, not {len(in_use)}. "
                "--sites counts the kept ones too."
            )
        for why, rows in barred.items():
            if len(clash := in_use[rows[in_use]]):
                name = sites["site"][clash[0]]
                raise MarchlandError(f"{name!r} is both kept and {why}. Choose one.")
    allowed = np.flatnonzero(~np.any(list(barred.values()), axis=0))
    if len(allowed) < asked.sites:
        raise MarchlandError(
            f"{asked.sites} sites were asked for, but only {len(allowed)} candidates are not "
            f"{' or '.join(barred)}. Ask for fewer."
        )
    return allowed
