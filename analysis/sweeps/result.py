"""A sweep's result: its tables, and its finding in plain words."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import pandas as pd

from marchland.analysis.reports.wording import number
from marchland.analysis.results.naming import Redaction
from marchland.analysis.results.result import Result
from marchland.analysis.runs.result import left_out
from marchland.analysis.sweeps.sensitivity import ROUNDING
from marchland.analysis.sweeps.tally import BEATS, Tally
from marchland.scenarios.data.receipt import counted, listed
from marchland.scenarios.scenario import Scenario
from marchland.simulation.recording import BASELINE


@dataclass(frozen=True, kw_only=True, eq=False)
class Sweep(Result):
    """The results of a sweep. Each table is also a CSV file of the same name.

    Attributes
    ----------
    points
        Each point's settings, and the baseline's mean outcomes there.
    effects
        Each intervention's paired effect at each point.
    sensitivity
        Indices of the baseline's outcomes and of each intervention's effects, with 95% intervals.
    rankings
        The share of points at which each intervention does most good.
    combinations
        Each combination's effect beside the sum of its parts' effects.
    failures
        The points that failed, with their settings and the error. The other tables lack them.
    """

    COMMAND = "sweep"
    TABLES: ClassVar = {
        "outcomes": "outcomes.parquet",
        "points": "points.csv",
        "effects": "effects.csv",
        "sensitivity": "sensitivity.csv",
        "rankings": "rankings.csv",
        "combinations": "combinations.csv",
        "failures": "failures.csv",
    }

    points: pd.DataFrame
    effects: pd.DataFrame
    sensitivity: pd.DataFrame
    rankings: pd.DataFrame
    combinations: pd.DataFrame
    failures: pd.DataFrame
    scenario: Scenario = field(repr=False)
    tally: Tally = field(repr=False)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """One row a point, arm and replicate. It can be large, so it is read only on request."""
        return self.streamed["outcomes"].read()

    @property
    def finding(self) -> str:
        """The result in a few sentences."""
        return Redaction(self.scenario)(_finding(self))


def _finding(sweep: Sweep) -> str:
    """What the sweep shows of its first outcome, in a few sentences."""
    outcome = sweep.scenario.outcomes[0]
    levels, failed = sweep.points[outcome], len(sweep.failures)
    points = counted(len(levels) - failed, "point")
    words = [
        f"{failed:,} of {len(levels):,} points failed and are left out." if failed else "",
        f"Over {points}, the baseline for {outcome} {_span(levels)}.",
    ]
    effects = sweep.effects[sweep.effects["outcome"] == outcome].query("area == 'all'")
    arm = BASELINE
    if effects["difference"].any():
        arm = str(effects["difference"].abs().groupby(effects["arm"]).mean().idxmax())
        change = effects.loc[effects["arm"] == arm, "difference"]
        words.append(f"The effect of {arm!r} on it {_span(change)}.")
    better = "more" if outcome in sweep.tally.experiment.settings.maximize else "less"
    words += [
        _leading_key(sweep.sensitivity, arm, outcome),
        _idle(sweep),
        _leading_arm(sweep.rankings[sweep.rankings["outcome"] == outcome], better),
        _combination(sweep.combinations[sweep.combinations["outcome"] == outcome]),
        left_out(sweep.scenario),
    ]
    return " ".join(filter(None, words))


def _leading_key(indices: pd.DataFrame, arm: str, outcome: str) -> str:
    found = indices[(indices["arm"] == arm) & (indices["outcome"] == outcome)]
    for index in ("total", "mu_star", "first_order"):
        rows = found[found["index"] == index].nlargest(2, "value")
        if len(rows) > 1:
            best, second = rows.iloc[0], rows.iloc[1]
            # A grid of one replicate has exact indices and no intervals.
            clear = best["value"] > second["value"] and not best["low"] <= second["value"]
            key = f"The key {best['key']}" if clear else "No one key clearly"
            return f"{key} moves {'it' if arm == BASELINE else 'that effect'} most."
    return ""


def _idle(sweep: Sweep) -> str:
    """The keys and arms that move no result at all, which usually means a slip in the scenario."""
    whole = sweep.sensitivity[sweep.sensitivity["index"].isin(["total", "mu_star"])]
    sizes = whole.groupby("key", sort=False)["value"].max()
    acts = sweep.effects.groupby("arm", sort=False)["difference"].any()
    idle = [*sizes.index[sizes < ROUNDING**2], *map(repr, acts.index[~acts])]
    return f"No outcome responds at all to {listed(idle)}." if idle else ""


def _leading_arm(ranks: pd.DataFrame, better: str) -> str:
    ranks = ranks.dropna(subset="first")
    if ranks.empty:
        return ""
    among = ranks["among"].iloc[-1]
    ranks = ranks[ranks["among"] == among].sort_values("first", ascending=False)
    if len(ranks) < 2 or ranks["first"].iloc[0] == ranks["first"].iloc[1]:
        return ""
    best = ranks.iloc[0]
    field = "single interventions" if among == "single" else "the interventions"
    return (
        f"Of {field}, {best['arm']!r} ranks first at {best['first']:.0%} of points, taking "
        f"{better} to be better."
    )


def _combination(rows: pd.DataFrame) -> str:
    if rows.empty:
        return ""
    name = rows["arm"].iloc[0]
    beats = (rows.loc[rows["arm"] == name, "verdict"] == BEATS).mean()
    if not beats:
        return f"At no point does {name!r} clearly beat the sum of its parts."
    return f"{name!r} clearly beats the sum of its parts at {beats:.0%} of points."


def _span(values: pd.Series) -> str:
    low, high = number(values.min()), number(values.max())
    return f"stays at {low}" if low == high else f"runs from {low} to {high}"
