"""A forecast in words."""

from calendar import month_name
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from marchland.analysis.forecast.areas import totals
from marchland.analysis.reports.page import number
from marchland.analysis.results.backtest import OURS, YEAR
from marchland.scenarios.data.receipt import counted, listed

if TYPE_CHECKING:
    from marchland.analysis.forecast.forecast import Forecast

MODEL_NAMES = {
    OURS: "This forecast",
    "all_zero": "All quiet",
    "last_value": "As last month",
    "last_12_months": "As last year",
}
NAMED_DISTRICTS = 3


def span(months: list[str]) -> str:
    """Months written ``YYYY-MM`` as a stretch, such as "January to June 2021"."""
    (year, first), (last_year, last) = (
        map(int, each.split("-")) for each in (months[0], months[-1])
    )
    if len(months) == 1:
        return f"{month_name[first]} {year}"
    return (
        f"{month_name[first]}{f' {year}' * (year != last_year)} to {month_name[last]} {last_year}"
    )


def about(value: float) -> str:
    """A forecast figure, to the two digits that it can bear."""
    return number(float(f"{value:.2g}") if value >= 1 else round(value, 1))


def finding(result: "Forecast") -> str:
    """What to expect, where, and how such forecasts have done."""
    whole = totals(result.summary, "all").iloc[0]
    expected = " and ".join(
        f"{(mean := about(whole[f'{name}_mean']))} {name[:-1] if mean == '1' else name} "
        f"(90% range {about(whole[f'{name}_q05'])} to {about(whole[f'{name}_q95'])})"
        for name in result.futures.draws
    )
    sentences = [f"For {span(result.months)}, expect about {expected}."]
    before = result.history.panel.total("events")[-len(result.months) :]
    if len(before) == len(result.months) and not np.isnan(before).any():
        earlier = "The month" if len(before) == 1 else f"The {len(before)} months"
        sentences.append(f"{earlier} before had {counted(before.sum(), 'event')}.")
    if unplaced := result.history.receipt.unplaced_sentence:
        sentences.append(f"{unplaced} Such events are in the totals, but not on the maps.")
    worst = totals(result.summary, "district").nlargest(NAMED_DISTRICTS, "events_mean")
    worst = worst[worst["events_mean"] >= 1]
    if len(worst):
        names = " and ".join(filter(None, (", ".join(worst["name"][:-1]), worst["name"].iloc[-1])))
        sentences.append(f"The most events are expected in {names}.")
    return " ".join([*sentences, track_record(result)])


def track_record(result: "Forecast") -> str:
    """One sentence on the backtest."""
    if result.backtest.empty:
        return "The method was not tested on this history."
    if lost := losses(result.scores):
        return f"A simple benchmark did better on past {' and '.join(lost)}."
    ours = result.scores[result.scores["model"] == OURS].dropna(subset="skill")
    gains = " and ".join(f"{row.skill:.1%} on {row.outcome}" for row in ours.itertuples())
    if not gains:
        return "The months that tested the method had no events."
    return f"In past tests it beat the best simple benchmark by {gains}."


def losses(scores: pd.DataFrame) -> dict[str, pd.Series]:
    """For each outcome on which a benchmark won, the winner's row."""
    winners = scores.loc[scores.groupby("outcome", sort=False)["crps"].idxmin()]
    return {row["outcome"]: row for _, row in winners.iterrows() if row["model"] != OURS}


def cautions(result: "Forecast") -> list[str]:
    """What a reader must know before relying on the forecast."""
    notes = []
    for outcome, winner in (losses(result.scores) if len(result.backtest) else {}).items():
        ours = result.scores.set_index(["outcome", "model"]).loc[(outcome, OURS)]
        notes.append(
            f"A benchmark wins on {outcome}. On this history, assuming "
            f'"{MODEL_NAMES[winner["model"]].lower()}" had an error of {number(winner["crps"])}, '
            f"against {number(ours['crps'])} for this method. Give that assumption at least as "
            f"much weight as the forecast of {outcome} below."
        )
    known = np.isfinite(result.history.panel.series["events"])
    if (months := known.any(axis=1).sum()) < YEAR:
        notes.append(
            f"The history has only {counted(months, 'month')}, so the forecast rests mostly on "
            "patterns from other conflicts."
        )
    if (unseen := np.flatnonzero(~known.any(axis=0))).size:
        names = [result.history.districts.world.names[each] for each in unseen]
        notes.append(
            f"There are no counts for {listed(names)}. Each is forecast as an average district, "
            "which says nothing about its own risk, and is left out of the totals."
        )
    if "deaths" not in result.futures.draws:
        notes.append("The data give no deaths, so deaths are not forecast.")
    return notes
