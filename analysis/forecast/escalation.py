"""Each district's chance of a sharp rise in events, and how lists of the likeliest have done."""

import numpy as np
import pandas as pd

from marchland.analysis.forecast.areas import latest_sum
from marchland.analysis.results.backtest import YEAR
from marchland.simulation.arrays import Array
from marchland.simulation.panel import Panel

TIMES, MORE = 2, 3
#: The list has at most so many districts, and at most this share of them.
LISTED, LISTED_SHARE = 10, 0.2


def sharp_rises(past: Panel, events: Array) -> pd.DataFrame:
    """A row a district, given futures of events shaped (month, district, draw).

    A sharp rise reaches the ``threshold``: ``TIMES`` the events of as many months before, and
    ``MORE`` more. Its ``chance`` is NaN where those are unknown. The likeliest are ``listed``.
    """
    before = latest_sum(past.series["events"].T, len(events))
    threshold = np.maximum(TIMES * before, before + MORE)
    chance = (events.sum(axis=0) >= threshold[:, None]).mean(axis=1) + 0 * before
    table = pd.DataFrame({"events_before": before, "threshold": threshold, "chance": chance})
    size = min(LISTED, max(int(LISTED_SHARE * len(table)), 1))
    rank = table["chance"].rank(method="first", ascending=False)
    return table.assign(listed=(rank <= size) & (chance > 0))


def tested_rises(panel: Panel, past: Panel, events: Array) -> pd.DataFrame:
    """:func:`sharp_rises` at an earlier origin, with whether each came, where that is known."""
    table = sharp_rises(past, events)
    followed = panel.series["events"][len(past) :][: len(events)].sum(axis=0)
    active = np.nansum(past.series["events"][-YEAR:], axis=0) > 0
    table = table.assign(rose=followed >= table["threshold"], active=active)
    return table[~np.isnan(followed + table["chance"])]


def hit_rates(tests: list[pd.DataFrame]) -> dict[str, float]:
    """How often a rise came in listed districts, in all, and in those active in the year before."""
    if not any(each["listed"].any() for each in tests):
        return {}
    table = pd.concat(tests, ignore_index=True)
    listed = table[table["listed"]]
    return {
        "listed": len(listed),
        "hits": int(listed["rose"].sum()),
        "hit_rate": listed["rose"].mean(),
        "mean_chance": listed["chance"].mean(),
        "base_rate": table["rose"].mean(),
        "active_base_rate": table["rose"][table["active"]].mean(),
    }
