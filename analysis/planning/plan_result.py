"""A supply plan's result: its tables, and its finding in a manager's words."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from marchland.analysis.forecast.areas import span
from marchland.analysis.planning.advice import (
    CURRENT,
    ONE_MOVE,
    PLAN,
    SHORTEST,
    TOP,
    gain,
    moved,
    objection,
)
from marchland.analysis.planning.depots import Depots, Planner
from marchland.analysis.reports.wording import chance, in_a_row, number, percent
from marchland.analysis.results.result import Result
from marchland.scenarios.data.receipt import counted
from marchland.simulation.arrays import Array
from marchland.simulation.recording import BASELINE

HELD_OUT, PAST = "held-out futures", "real past"
RISKY = 0.1  # From this chance on, the finding warns of a depot's own risk.


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan(Result):
    """Depots and their stock.

    Attributes
    ----------
    advice
        The option that the plan follows: the current sites, the best single move or the shortest
        distance.
    gap
        The most by which the shortest mean distance found exceeds the best possible, as a share.
    planner, options
        What made the plan, and the depots of each option.
    candidates, no_go
        The planner's sites that could be chosen, and the districts that could host none.
    usual_stock
        For a contingency, what the same depots would hold for the run's baseline.
    """

    COMMAND = "plan"
    TABLES: ClassVar = {name: f"{name}.csv" for name in ("sites", "assignments", "scores", "moves")}

    advice: str
    gap: float
    planner: Planner = field(repr=False)
    options: dict[str, Depots] = field(repr=False)
    candidates: Array = field(repr=False)
    no_go: Array = field(repr=False)
    usual_stock: Array | None = field(repr=False)

    @property
    def depots(self) -> Depots:
        """The depots of the plan."""
        return self.options[self.advice]

    @property
    def unit(self) -> str:
        """The unit of every distance."""
        return self.planner.routes.unit

    @property
    def stock_unit(self) -> str:
        """The unit of every stock and need, in the plural."""
        asked = self.planner.settings
        return asked.stock_unit or (
            "units" if asked.per_unit != 1 else f"{self.planner.futures.unit}s"
        )

    @property
    def expected_need(self) -> Array:
        """Each district's mean need in the futures that chose the plan; NaN where it is unknown."""
        return np.where(self.planner.futures.uncounted, np.nan, self.planner.choosing.mean)

    @cached_property
    def sites(self) -> pd.DataFrame:
        """One row a depot. Its chance of lasting is measured on the held-out futures."""
        planner, depots = self.planner, self.depots
        world, countries = planner.futures.world, planner.futures.districts.countries
        position, flows = depots.sites["position"].to_numpy(), depots.shares * planner.choosing.mean
        need = flows.sum(axis=1)
        traveled = (np.where(flows > 0, depots.cost, 0) * flows).sum(axis=1)
        table = pd.DataFrame(
            {
                "site": depots.sites["site"].to_numpy(),
                "district": np.array(world.ids)[position],
                "name": np.array(world.names)[position],
                "province": np.array(world.provinces)[position] if world.provinces else None,
                "latitude": depots.sites["latitude"].to_numpy(),
                "longitude": depots.sites["longitude"].to_numpy(),
                "districts_served": (depots.shares > 0).sum(axis=1),
                "expected_need": need,
                "stock": depots.stock.astype(np.int64),
                "capacity": depots.sites["capacity"].replace(np.inf, np.nan).to_numpy(),
                "chance_enough": planner.lasts(depots, planner.held_out).mean(axis=1),
                "mean_distance": traveled / np.where(need > 0, need, np.nan),
                "risk": depots.sites["risk"].to_numpy(),
                "country": np.array(countries)[position] if countries else None,
            }
        )
        if every := planner.settings.orders[0]:
            table["usual_order"] = need * min(every / planner.choosing.periods, 1)
        if self.usual_stock is not None:
            table["baseline_stock"] = self.usual_stock.astype(np.int64)
        return table

    @cached_property
    def assignments(self) -> pd.DataFrame:
        """One row for each district and depot that serves it."""
        world, depots = self.planner.futures.world, self.depots
        district, depot = np.nonzero(depots.shares.T)
        share = depots.shares[depot, district]
        return pd.DataFrame(
            {
                "district": np.array(world.ids)[district],
                "name": np.array(world.names)[district],
                "site": depots.sites["site"].to_numpy()[depot],
                "site_district": np.array(world.ids)[depots.sites["position"].to_numpy()[depot]],
                "share": share,
                "distance": depots.cost[depot, district],
                "expected_need": share * self.expected_need[district],
            }
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The plan beside its rivals, on held-out futures and on the past."""
        planner, shown = self.planner, {PLAN: self.depots}
        for name, depots in self.options.items():
            if name in (TOP, CURRENT) or all(any(moved(each, depots)) for each in shown.values()):
                shown[name] = depots
        past = planner.futures.past.times(planner.settings.per_unit)
        return pd.DataFrame(
            {"tested_on": test, "option": name, "sites": len(d.stock), "stock": d.stock.sum()}
            | planner.score(d, need)
            | {"highest_risk": d.sites["risk"].max(), "places": "; ".join(d.sites["site"])}
            for test, need in {HELD_OUT: planner.held_out, PAST: past}.items()
            if len(need)
            for name, d in shown.items()
        )

    @cached_property
    def moves(self) -> pd.DataFrame | None:
        """What the best single move and the shortest distance gain over the current sites."""
        if CURRENT not in self.options:
            return None
        rows, current = [], self.options[CURRENT]
        for name in (name for name in (ONE_MOVE, SHORTEST) if name in self.options):
            closed, opened = map("; ".join, moved(current, self.options[name]))
            rows.append(
                {"option": name, "close": closed, "open": opened}
                | {"mean_distance": self.tested(name)["mean_distance"]}
                | gain(self.planner, current, self.options[name])
                | {"advised": name == self.advice}
            )
        return pd.DataFrame(rows)

    def tested(self, option: str) -> dict[str, float]:
        """An option's scores on the held-out futures."""
        return self.planner.score(self.options[option], self.planner.held_out)

    @property
    def finding(self) -> str:
        """What to do, what that gains, what to hold, and what to beware of."""
        where = self._changes() if CURRENT in self.options else self._openings()
        closed = "No supplies cross a closed border." * bool(self.planner.futures.districts.closed)
        return " ".join(filter(None, [*where, closed, *self._stock(), *self._warnings()]))

    def _warnings(self) -> list[str]:
        """Sentences on dangerous depots, and on need that the plan leaves out."""
        futures, sentences = self.planner.futures, []
        risky = self.sites[self.sites["risk"] >= RISKY].sort_values("risk", ascending=False)
        if len(risky):
            chances = [f"{chance(row.risk)} at {row.site}" for row in risky.itertuples()]
            if len(chances) > 3:
                chances[2:] = [f"at least {percent(RISKY)} at {len(chances) - 2} more"]
            sentences.append(
                f"Mind the danger: the chance of {self.planner.risk_of} in a depot's own district "
                f"is {in_a_row(chances)}."
            )
        if len(cut_off := np.flatnonzero(~self.depots.reached & (futures.draws.mean > 0))):
            names = np.array(futures.world.names)[cut_off].tolist()
            why = f"No route leads from these depots to {in_a_row(names)}"
            if futures.districts.closed:
                countries = np.unique(np.array(futures.districts.countries)[cut_off]).tolist()
                why = f"Closed borders keep every depot from {in_a_row(countries)}"
            share = futures.draws.mean[cut_off].sum() / futures.draws.mean.sum()
            sentences.append(f"{why}, so the plan has no stock for {percent(share)} of the need.")
        if names := np.array(futures.world.names)[futures.uncounted].tolist():
            share = futures.uncounted_share
            held = "" if np.isnan(share) else f", with {percent(share)} of the expected events"
            sentences.append(
                f"The plan has no stock for districts of unknown population{held}: "
                f"{in_a_row(names)}."
            )
        if futures.unplaced:
            sentences.append(
                f"The plan has no stock for {'deaths' if futures.unit == 'death' else 'events'} "
                f"that no district holds, which were {percent(futures.unplaced)} of recent ones."
            )
        return sentences

    def _trip(self, option: str) -> str:
        return f"{number(self.tested(option)['mean_distance'])} {self.unit}"

    def _openings(self) -> list[str]:
        names, top = list(self.depots.sites["site"]), self.options[TOP]
        put = f"Put {'a depot' if len(names) == 1 else 'depots'} at {in_a_row(names)}."
        trip = f"The average trip to where supplies are needed is then {self._trip(self.advice)}"
        rival = f"Depots in the districts of greatest need ({in_a_row(list(top.sites['site']))})"
        if not any(moved(top, self.depots)):
            return [put, f"{trip}."]
        if (lost := self.tested(TOP)["out_of_reach"]) > self.tested(self.advice)["out_of_reach"]:
            return [put, f"{trip}. {rival} could not reach {percent(lost)} of it."]
        return [put, f"{trip}. {rival} would make it {self._trip(TOP)}."]

    def _changes(self) -> list[str]:
        current, planner = self.options[CURRENT], self.planner
        closed, opened = moved(current, self.depots)
        if not (closed or opened):
            names = in_a_row(list(current.sites["site"]))
            kept = (
                f"Keep your sites: {names}. The average trip to the need is {self._trip(CURRENT)}."
            )
            passed = [self._passed_over(name) for name in (SHORTEST, ONE_MOVE)]
            told = any(passed) or planner.settings.keep
            return [kept, *(passed if told else ["No move was found that shortens it."])]
        sentences = [
            f"{_change(closed, opened)}.",
            f"The average trip to the need goes from {self._trip(CURRENT)} "
            f"to {self._trip(self.advice)}.",
        ]
        now, then = self.tested(CURRENT), self.tested(self.advice)
        if barred := list(current.sites["site"].drop(self.candidates, errors="ignore")):
            sentences.append(f"Your limits on place or risk rule out {in_a_row(barred)}.")
        elif len(opened) > len(closed) and (why := objection(planner, current, self.depots)):
            sentences.append(f"That is {why}, so you may as well keep your sites as they are.")
        if now["out_of_reach"] > then["out_of_reach"]:
            sentences.append(f"Today's sites cannot reach {percent(now['out_of_reach'])} of it.")
        elif then["need_met"] - now["need_met"] > planner.settings.min_gain:
            sentences.append(f"Today's sites can meet only {percent(now['need_met'])} of it.")
        others = (SHORTEST, ONE_MOVE) if len(opened) == len(closed) else ()
        return [*sentences, *map(self._passed_over, others)]

    def _passed_over(self, option: str) -> str:
        """What an option would gain that the plan does not follow."""
        current, other = self.options[CURRENT], self.options.get(option)
        if other is None or not any(moved(self.depots, other)):
            return ""
        (closed, opened), why = moved(current, other), objection(self.planner, self.depots, other)
        why = f": {why}" if why and (option == SHORTEST or self.advice == CURRENT) else ""
        if option == ONE_MOVE:
            what = f"The best single move, from {closed[0]} to {opened[0]},"
        elif len(opened) > 1:
            what = f"Moving {len(opened)} depots"
        else:
            return ""
        return f"{what} would make it {self._trip(option)}{why}."

    def _stock(self) -> list[str]:
        futures, asked, total = self.planner.futures, self.planner.settings, self.depots.stock.sum()
        stock = f"enough for {counted(total, futures.unit)} in all"
        if asked.per_unit != 1 or asked.stock_unit:
            rate = f"{number(asked.per_unit)} for each {futures.unit}"
            stock = f"{total:,.0f} {self.stock_unit} in all, at {rate}"
        when = stretch(futures.periods)
        when += f" under {asked.arm!r}" if asked.arm != BASELINE else ""
        if self.usual_stock is not None:
            stock += f", against {self.usual_stock.sum():,.0f} for the baseline"
        every, lead_time = asked.orders
        orders = every and (
            f"Every {counted(every, futures.period).removeprefix('1 ')}, reorder what was issued"
            + (
                f", and allow {counted(lead_time, futures.period)} for it to come."
                if lead_time
                else "."
            )
        )
        tested = self.tested(self.advice)
        lasting = f"the chance that no depot runs out is {chance(tested['no_shortage'])}"
        return [
            f"For {when}, hold {stock}.",
            orders or "",
            f"That should meet {percent(tested['need_met'])} of the need, and {lasting}.",
        ]


def stretch(periods: list[str]) -> str:
    """The first to the last of some periods, which may be months, days or steps."""
    if len(periods[0]) == len("2020-01") and periods[0][4] == "-":
        return span(periods)
    ends = " to ".join(dict.fromkeys([periods[0], periods[-1]]))
    return f"step{'s' * (len(periods) > 1)} {ends}" if periods[0].isdigit() else ends


def _change(closed: list[str], opened: list[str]) -> str:
    if len(closed) == len(opened) == 1:
        return f"Move one depot, from {closed[0]} to {opened[0]}"
    steps = [
        f"{verb} {in_a_row(names)}"
        for verb, names in (("open", opened), ("close", closed))
        if names
    ]
    sentence = ", and ".join(steps)
    return sentence[0].upper() + sentence[1:]
