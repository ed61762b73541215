"""Which dates at the edges of a file are strays, such as a mistyped year or a late report."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from marchland.scenarios.readers.event_rows import Part
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY

#: How many dates at the edge of a file show its usual rhythm, at the least and at the most.
FEW_DATES, EDGE_DATES = 10, 50
#: So few dates, beyond a silence this long and this many times any other, are strays.
STRAY_DATES, STRAY_DAYS, STRAY_GAPS = 5, 20, 3
#: So is one last date beyond this many times the longest silence, and this many times the mean.
LONE_GAPS, LONE_MEAN_GAPS = 1.5, 8
#: A war has faded if its last few dates are spread over so many days.
FADED_DAYS = 365
#: A table is even if nine periods in ten have this share of the most rows.
EVEN = 0.9
#: A period is nearly empty if every other has this many times its rows.
NEARLY_EMPTY = 5
#: A file is in date order if this share of its dates are.
ORDERED = 0.8


def body(
    part: Part, days: Array, sizes: Array, others: Sequence[Part], until: np.datetime64 | None
) -> tuple[int, int]:
    """Where the dates that are no strays start and stop. ``sizes`` are their numbers of rows."""
    first, stop = _in_sequence(part, days)
    start, end = _connected(part, days[first:stop], sizes[first:stop], others, until)
    return first + start, first + end


def _in_sequence(part: Part, days: Array) -> tuple[int, int]:
    """The days without those at the edges that are out of place in a file which is in date order.

    A mistyped year leaves its row among those of its true date, however many there are.
    """
    whole = 0, len(days)
    if len(days) <= 2 * FEW_DATES or part.confirmed.all():
        return whole
    written = part.frame["date"].to_numpy()[part.usable].astype("datetime64[D]").astype(int)
    written = written[np.diff(written, prepend=written[0] - 1) != 0]
    falls = int((np.diff(written) < 0).sum())
    if 2 * falls > len(written):  # Newest first.
        written, falls = written[::-1], len(written) - 1 - falls
    # No more dates can be in order than this, which rules out a file that is sorted by place.
    longest = len(days) + falls
    if not 0 < falls <= (1 - ORDERED) * len(written) or longest < ORDERED * len(written):
        return whole
    kept = _longest_rise(written.tolist())
    if len(kept) < ORDERED * len(written):
        return whole
    # Rows before or after all that are in order may have been added from another time.
    within = np.concatenate([written[: kept[0]], written[kept], written[kept[-1] :]])
    numbers = days.astype(int)
    first, stop = np.searchsorted(numbers, [within.min(), within.max() + 1]).tolist()
    # A row that is only a little out of order is no stray.
    silence = max(STRAY_DAYS, np.diff(numbers[first:stop]).max(initial=0))
    apart = np.diff(numbers, prepend=numbers[0], append=numbers[-1]) > silence
    before, after = np.flatnonzero(apart[: first + 1]), stop + np.flatnonzero(apart[stop:])
    return int(before.max(initial=0)), int(after.min(initial=len(days)))


def _longest_rise(values: list[int]) -> list[int]:
    """The positions of a longest subsequence that never falls, by patience sorting."""
    ends: list[int] = []
    previous = []
    for position, value in enumerate(values):
        length = bisect_right(ends, value, key=values.__getitem__)
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [position]
    found = [ends[-1]]
    while previous[found[-1]] >= 0:
        found.append(previous[found[-1]])
    return found[::-1]


def _connected(
    part: Part, days: Array, sizes: Array, others: Sequence[Part], until: np.datetime64 | None
) -> tuple[int, int]:
    """The days without the few at the edges that an unusual silence cuts off."""
    if part.resolution != "day":
        unit = "datetime64[M]" if part.resolution == "month" else "datetime64[W]"
        steps = days.astype(unit).astype(int)
        return _thin_periods(steps, sizes), len(days) - _thin_periods(-steps[::-1], sizes[::-1])
    if others and len(days) <= STRAY_DATES:  # Too few to show a rhythm, so the others' serves.
        rest = np.concatenate([other.frame["date"][other.usable].unique() for other in others])
        pooled = np.union1d(rest.astype("datetime64[D]"), days)
        late = int(np.isin(days, pooled[len(pooled) - _late_dates(pooled) :]).sum())
    else:
        late = _late_dates(days)
    if late and part.provider != "other":
        # Its publisher checks dates, so a war that had faded, or the user's word, explains them.
        lately = days[: len(days) - late][-FEW_DATES:]
        faded = len(lately) == FEW_DATES and np.ptp(lately) > FADED_DAYS * DAY
        declared = until is not None and days[-late] <= until
        late = 0 if faded or declared or (late > 1 and _confirmed(part, days[-late:])) else late
    # Wars start with lone events, so the start is judged by the longest silence of all.
    seen = days[: len(days) - late]
    seen = seen if until is None else seen[seen <= until]
    early = _stray_dates(seen.astype(int), len(days))
    if early and _confirmed(part, days[:early]):
        # In a file that follows another, true dates are still late reports of an earlier time.
        follows = any(other.frame["date"].max() < days[early] for other in others)
        early = early if follows else 0
    return early, len(days) - late


def _confirmed(part: Part, days: Array) -> bool:
    return bool(part.confirmed[part.frame["date"].isin(days)].all())


def _late_dates(days: Array) -> int:
    """How many of the last days are strays. One alone needs less of a silence to be doubted."""
    backward = -days[::-1].astype(int)
    if (count := _stray_dates(backward, EDGE_DATES)) or len(days) <= FEW_DATES:
        return count
    gaps = np.diff(backward)
    usual = gaps[1:-1][:EDGE_DATES]
    return int(gaps[0] > max(STRAY_DAYS, LONE_GAPS * usual.max(), LONE_MEAN_GAPS * usual.mean()))


def _stray_dates(days: Array, rhythm: int) -> int:
    """How many of the first days are strays, judged by the next ``rhythm`` silences."""
    gaps = np.diff(days)[:-1]  # The last may lead to a stray at the other edge.
    for count in range(min(STRAY_DATES, len(days) // 4, len(days) - FEW_DATES), 0, -1):
        if gaps[count - 1] > max(STRAY_DAYS, STRAY_GAPS * gaps[count : count + rhythm].max()):
            return count
    return 0


def _thin_periods(steps: Array, sizes: Array) -> int:
    """How many of the first periods of a table are strays: nearly empty, and oddly so."""
    gaps = np.diff(steps)[:-1]  # The last may lead to a stray at the other edge.
    for count in range(min(STRAY_DATES, len(steps) // 4), 0, -1):
        rows, usual, longest = sizes[:count].max(), sizes[count:], gaps[count:].max()
        thin = rows <= np.median(usual) / 2
        if gaps[count - 1] >= STRAY_GAPS * longest and (thin or rows == count == 1):
            return count
        if count == 1 and thin:
            skips = gaps[0] > longest == 1 and len(usual) >= FEW_DATES
            # Where the other periods are all about as long, or far longer, it needs no silence.
            even = np.quantile(usual, 0.1) >= EVEN * usual.max()
            return int(skips or even or NEARLY_EMPTY * rows <= usual[:-1].min())
    return 0
