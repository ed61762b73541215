"""Who is fighting: the expected events by side, and each district's story in words.

Only governments and organized groups are named, in tables as in sentences.
"""

import numpy as np
import pandas as pd

from marchland.analysis.forecast.areas import figures, latest_sum, span
from marchland.analysis.reports.disclosure import UNNAMED, name_test
from marchland.scenarios.data.history import History
from marchland.scenarios.data.receipt import counted
from marchland.simulation.arrays import Array
from marchland.simulation.rules.armed_groups.roster import TYPES
from marchland.simulation.rules.armed_groups.sides import side_shares

CIVILIANS, UNKNOWN = "civilians", "unidentified or new groups"
#: A side is listed if it expects so many events, and a type or pair if it has this share of them.
FEWEST_EVENTS, TELLING_SHARE = 0.1, 0.2
#: Sides are given for districts with an event this recently, at home or next door.
RECENT_MONTHS = 24
_TYPE_WORDS = dict(
    zip(
        TYPES,
        (
            "fighting with state forces",
            "fighting among non-state sides",
            "violence against civilians",
            "violence of other or unknown kinds",
        ),
        strict=True,
    )
)


def pair_shares(history: History) -> pd.DataFrame | None:
    """Each ``district``'s ``share`` by ``type`` and sides ``a`` and ``b``; None with no sides."""
    if (log := history.panel.log) is None or not log.actors:
        return None
    split = side_shares(history.panel, history.districts.world)
    labels = _labels(history)[split.sides]
    table = pd.DataFrame({"district": split.district, "type": split.type, "share": split.share})
    table = table.assign(a=labels[:, 0], b=labels[:, 1])
    return table.groupby(["district", "type", "a", "b"], as_index=False)["share"].sum()


def _labels(history: History) -> Array:
    """What to call each actor of the log, and last a side that the data do not name."""
    log, may_name = history.panel.log, name_test(history.events)
    assert log is not None

    def label(name: str, kind: str) -> str:
        if kind != "catch_all":
            return name if may_name(name) else UNNAMED
        if name.casefold().startswith(("rioter", "protest")):
            return UNNAMED
        return CIVILIANS if name.casefold().startswith("civilian") else UNKNOWN

    return np.array([*map(label, log.actors, log.actor_kinds), UNKNOWN], dtype=object)


def actor_table(history: History, pairs: pd.DataFrame, events: Array, seed: int) -> pd.DataFrame:
    """A row a side, given futures shaped (month, district, draw). An event has two sides."""
    from scipy import sparse  # Slow to import.

    panel, log, months = history.panel, history.panel.log, len(events)
    assert log is not None
    totals = events.sum(axis=0) * panel.observed[:, None]
    turned = pairs[pairs["a"] != pairs["b"]].rename(columns={"a": "b", "b": "a"})
    rows = pd.concat([pairs, turned], ignore_index=True)
    rows["events"] = rows["share"] * totals.mean(axis=1)[rows["district"]]
    side, names = pd.factorize(rows["a"], sort=True)
    shares = sparse.csr_array((rows["share"], (side, rows["district"])), (len(names), len(totals)))
    expected, whole = shares @ totals, totals.sum(axis=0)
    drawn = np.random.default_rng([seed, 3]).binomial(whole, (expected / whole.clip(1)).clip(0, 1))
    ranges = {**figures(drawn), "mean": expected.mean(axis=1)}

    recent = log.day >= panel.future.first_day(1 - months)
    sides = names.get_indexer(_labels(history))[log.sides[recent]]
    once_each = np.append(sides[:, 0], sides[sides[:, 0] != sides[:, 1], 1])
    took_part = np.bincount(once_each[once_each >= 0], minlength=len(names))
    known = 1 + 0 * latest_sum(panel.total("events"), months)
    opposed = rows[rows["b"] != UNKNOWN]
    table = pd.DataFrame({"actor": names, "events_before": took_part * known})
    table = table.assign(
        **{f"events_{name}": values for name, values in ranges.items()},
        main_type=table["actor"].map(_main(rows, "type")),
        main_opponent=table["actor"].map(_main(opposed, "b")),
    )
    listed = (table["events_mean"] >= FEWEST_EVENTS) | (table["events_before"] > 0)
    return table[listed].sort_values("events_mean", ascending=False, ignore_index=True)


def _main(rows: pd.DataFrame, column: str) -> pd.Series:
    """For each side, the value of a column that has most of its events."""
    sums = rows.groupby(["a", column], as_index=False)["events"].sum()
    return sums.sort_values("events", kind="stable").groupby("a")[column].last()


def stories(history: History, pairs: pd.DataFrame | None, months: int) -> list[str]:
    """For each district, its trend and then, if the data tell, its type of violence and sides."""
    panel, world = history.panel, history.districts.world
    events = panel.series["events"]
    now, before = (latest_sum(each.T, months) for each in (events, events[:-months]))
    last = np.where((events > 0).any(axis=0), len(panel) - 1 - (events > 0)[::-1].argmax(0), -1)
    labels = [span([panel.calendar.label(month)]) for month in range(len(panel))]
    stretch = "month" if months == 1 else f"{months} months"
    ends = np.where(panel.observed, len(panel) - 1 - np.isfinite(events)[::-1].argmax(axis=0), -1)

    def trend(at: int) -> str:
        if ends[at] < len(panel) - 1:
            return f"Its data end in {labels[ends[at]]}." if ends[at] >= 0 else "It has no data."
        if last[at] < 0:
            return f"No event has been recorded here since the data begin, in {labels[0]}."
        if not now[at] > 0:
            return f"The last event recorded here was in {labels[last[at]]}."
        told = f"{counted(now[at], 'event')} in the last {stretch}"
        if np.isnan(before[at]):
            return f"{told}."
        change = now[at] - before[at]
        # Counts differ by chance by about the root of their sum.
        steady = abs(change) <= np.sqrt(now[at] + before[at])
        way = "after" if steady else "up from" if change > 0 else "down from"
        earlier = f"{before[at]:,.0f}" if before[at] else "none"
        return f"{told}, {way} {earlier} in the {stretch} before."

    texts = list(map(trend, range(len(world))))
    if pairs is not None:
        own = np.nansum(events[-RECENT_MONTHS:], axis=0)[:, None]
        near = np.flatnonzero(own + world.neighbor_sum(own))
        for at, text in _kinds(pairs[pairs["district"].isin(near)]).items():
            whose = "Its expected events" if own[at] else "Judging by its neighbors, any events"
            texts[at] += f" {whose} {'are' if own[at] else 'would be'} {text}."
    return texts


def _kinds(pairs: pd.DataFrame) -> dict[int, str]:
    """By district, its one or two main types of violence, each with its share and main sides."""
    pairs = pairs.sort_values("share", ascending=False, kind="stable")
    types = pairs.groupby(["district", "type"], as_index=False).agg(
        share=("share", "sum"), top=("share", "first"), a=("a", "first"), b=("b", "first")
    )
    types = types.sort_values("share", ascending=False, kind="stable").groupby("district").head(2)
    texts: dict[int, str] = {}
    for at, kind, share, top, a, b in types.itertuples(index=False):
        text = f"{min(share, 0.99):.0%} {_TYPE_WORDS[kind]}{_sides(a, b, top / share)}"
        if at not in texts:
            texts[at] = text
        elif share >= TELLING_SHARE:
            texts[at] += f" and {text}"
    return texts


def _sides(a: str, b: str, share: float) -> str:
    named = [side for side in (a, b) if side not in (UNNAMED, UNKNOWN, CIVILIANS)]
    how = "mostly" if share > 1 / 2 else "most often"
    if len(named) == 2:
        return f" ({how} between {a} and {b})"
    if named:
        return f" ({how} {'by' if b == CIVILIANS else 'involving'} {named[0]})"
    return f" ({how} {UNNAMED})" if UNNAMED in (a, b) else ""
