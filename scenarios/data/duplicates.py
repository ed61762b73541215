"""Which rows say again what other rows say, so that each event counts once.

The principles:

1. Rows with one id are one event, and its latest revision counts.
2. Where two files of a source speak for the same countries, dates and types, the later one
   counts. What it leaves out was withdrawn.
3. A table of totals has one row for a place, period and type. A copy is dropped, and two rows
   that disagree are refused.
4. Events without ids may be alike by chance. They are copies only if they come again together:
   as most of what two files share, as a stretch of rows in the same order, or as a stretch of
   dates on which every row comes twice, or as many times more.
"""

import math
import re
from collections.abc import Sequence
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marchland.scenarios.data.coverage import Span
from marchland.scenarios.readers.columns import CIVILIAN_TARGETING
from marchland.scenarios.readers.event_rows import PLACES, Part, tolls_in
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import YEAR
from marchland.simulation.errors import MarchlandError

REPEATED = "duplicate or earlier revision"
YEARLY_DAYS = 300
#: A later export withdraws a few events, or up to this share. If it lacks more, it was filtered.
FEW_WITHDRAWN, MOST_WITHDRAWN = 2, 0.25
#: Rows that come again in the same order were pasted twice if chance would do that so seldom.
PASTED_CHANCE = 0.01
#: So many always suffice, if they are of so many kinds apart from their dates.
PASTED_ROWS, PASTED_KINDS = 8, 3
#: So many different rows that all repeat alike were too, in whatever order and part of a file.
DOUBLED_ROWS = 24
#: A table in which this share of places and periods has rows that differ is split by something.
BROKEN_DOWN = 0.25
#: Coordinates that agree to so many decimals, about ten meters, are one place.
DECIMALS = 4
_KEY = ["date", *PLACES, "latitude", "longitude", "subtype", "actor1", "actor2"]
_CONTENT = ["date", "deaths", "latitude", "longitude", "district", "subtype", "actor1", "actor2"]


def superseded(
    frame: pd.DataFrame, parts: Sequence[Part], spans: Sequence[Span | None]
) -> dict[str, Array]:
    """For each reason, the rows that a later file replaces or withdraws."""
    if len(parts) == 1:
        return {}
    if parts[0].totals:
        return {"replaced by a later download": _within_later(frame, parts, spans)}
    reasons = {}
    if parts[0].provider == "ucdp":
        reasons["replaced by UCDP's yearly release"] = _within_yearly(frame, parts)
    if parts[0].provider != "other":
        reasons["withdrawn by a later export"] = _withdrawn(frame, parts, spans)
    return reasons


def copies(frame: pd.DataFrame, parts: Sequence[Part]) -> Array:
    """Which of the rows without ids are copies of others."""
    at = np.flatnonzero((frame["id"] == "").to_numpy())
    found = np.zeros(len(frame), dtype=bool)
    if not len(at):
        return found
    rows = frame if len(at) == len(frame) else frame.iloc[at]
    content = _hashed(rows, [*_KEY, "events", *tolls_in(rows)])
    copied = np.zeros(len(rows), dtype=bool)
    for number, own in rows.groupby("part").indices.items():
        copied[own] = _copies_within(rows.iloc[own], content[own], parts[number])
    if len(parts) > 1:
        copied[~copied] = _copies_between(rows[~copied], content[~copied])
    found[at] = copied
    return found


def _hashed(rows: pd.DataFrame, columns: list[str]) -> Array:
    """A number for each row that survives a change of case, and a spreadsheet's saving it."""
    cells = {name: rows[name] for name in columns}
    for name in cells.keys() & {*PLACES, "actor1", "actor2"}:
        labels = cells[name].cat.categories.astype(str).str.casefold()
        codes = cells[name].cat.codes.to_numpy()
        labels = _as_numbers(labels, codes, rows["part"].to_numpy())
        cells[name] = pd.util.hash_array(labels.to_numpy(dtype=object))[codes]
    for name in cells.keys() & {"latitude", "longitude"}:
        cells[name] = cells[name].round(DECIMALS)
    return pd.util.hash_pandas_object(pd.DataFrame(cells), index=False).to_numpy()


def _as_numbers(labels: pd.Index, codes: Array, files: Array) -> pd.Index:
    """Ids as a spreadsheet saves them, unless one file has both 007 and 7, which then differ."""
    bare = labels.str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True)
    if bare.nunique() == labels.nunique():
        return bare
    used = pd.DataFrame({"file": files, "code": codes}).drop_duplicates()
    used = used.assign(label=labels[used["code"]], bare=bare[used["code"]])
    spellings = used.groupby(["file", "bare"])["label"].nunique()
    return bare.where(~bare.isin(spellings[spellings > 1].index.get_level_values("bare")), labels)


def _copies_within(rows: pd.DataFrame, content: Array, part: Part) -> Array:
    again = pd.Index(content).duplicated()
    if again.sum() < 2 and not part.totals:
        return np.zeros_like(again)
    undated = _hashed(rows, [*_KEY[1:], "events", *tolls_in(rows)])
    day = rows["date"].to_numpy().astype(np.int64)
    # Counts by day, or counts that are all 1, may well be a list of incidents.
    if not part.totals or part.resolution == "day" or rows["events"].max() <= 1:
        found = _pasted(content, undated, day)
        found[~found] = _doubled(content[~found], day[~found])
        return found
    rows = rows[~again & rows["events"].notna()]
    key = pd.Index(_hashed(rows, _KEY))
    clash = key.duplicated(keep=False)
    if key[clash].nunique() > max(1, BROKEN_DOWN * key.nunique()):
        return _pasted(content, undated, day)
    if clash.any() and part.provider == "other":
        first, second = rows["row"][key == key[clash][0]].iloc[:2]
        raise MarchlandError(
            f"{part.name}, rows {first} and {second} give different totals for the same place and "
            f"{part.resolution}. Correct or remove one, or name the column that tells them apart "
            "with --column type=NAME."
        )
    return again


def _pasted(content: Array, undated: Array, day: Array) -> Array:
    """The rows in stretches that repeat earlier ones, row for row, too long to do so by chance.

    The more of a file's other rows are alike, the longer a stretch must be. It must also vary in
    more than its dates, since two series of events in one place may fall on the same days.
    """
    alike, size = pd.Index(content).duplicated(), len(content)
    paired = _covered(_repeated_windows(content, 2), 2, size)
    share = ((alike & ~paired).sum() + 1) / ((~paired).sum() + 2)
    length = min(math.ceil(math.log(PASTED_CHANCE / size, share)), PASTED_ROWS)
    lengths = {length, PASTED_ROWS}
    return np.any([_stretches(content, undated, day, each) for each in lengths], axis=0)


def _stretches(content: Array, undated: Array, day: Array, length: int) -> Array:
    """The rows in repeated stretches of at least this length that are varied enough."""
    starts = _repeated_windows(content, length)

    def kinds(values: Array) -> Array:
        windows = np.sort(values[starts[:, None] + np.arange(length)])
        return 1 + (np.diff(windows, axis=1) != 0).sum(axis=1)

    varied = kinds(content) > length // 2
    # One report may be entered as two rounds of the same few places, on one day.
    varied &= (kinds(day) > 1) | (length == PASTED_ROWS)
    varied &= kinds(undated) >= min(PASTED_KINDS, length, len(pd.unique(undated)))
    # One row many times over is a busy day, unless a varied stretch leads into it.
    stretch = np.cumsum(np.diff(starts, prepend=-2) > 1)
    return _covered(starts[np.isin(stretch, stretch[varied])], length, len(content))


def _repeated_windows(content: Array, length: int) -> Array:
    """Where each run of so many rows starts that has come before."""
    if len(content) <= length:
        return np.array([], dtype=int)
    windows = np.lib.stride_tricks.sliding_window_view(content, length)
    keys = windows @ pd.util.hash_array(np.arange(1, length + 1))
    return np.flatnonzero(pd.Index(keys).duplicated())


def _covered(starts: Array, length: int, size: int) -> Array:
    found = np.zeros(size, dtype=bool)
    found[starts[:, None] + np.arange(length)] = True
    return found


def _doubled(content: Array, day: Array) -> Array:
    """The spare rows of stretches of dates on which every row comes a multiple of k times."""
    _, first, kind, times = np.unique(content, True, True, True)
    order = np.argsort(day[first], kind="stable")
    _, starts, date, sizes = np.unique(day[first][order], True, True, True)
    factor, copies = np.gcd.reduceat(times[order], starts), np.ones(len(times), dtype=int)
    for k in np.unique(factor[factor > 1]):
        fits = factor % k == 0
        stretch = np.cumsum(~fits)
        enough = PASTED_ROWS if fits.all() else DOUBLED_ROWS
        copies[order[(fits & (np.bincount(stretch, sizes * fits)[stretch] >= enough))[date]]] = k
    if (copies == 1).all():
        return np.zeros(len(content), dtype=bool)
    return pd.Series(kind).groupby(kind).cumcount().to_numpy() >= (times // copies)[kind]


def _copies_between(rows: pd.DataFrame, content: Array) -> Array:
    """The rows that an earlier file also has, as many times over, if it has most like them."""
    part, day = rows["part"].to_numpy(), rows["date"].to_numpy()
    nth = pd.Series(content).groupby([part, content]).cumcount().to_numpy()
    key, found = pd.Series(content + nth.astype(np.uint64)), np.zeros(len(rows), dtype=bool)
    for one, other in combinations(rows.groupby("part").indices.values(), 2):
        shared = key.iloc[other].isin(key.iloc[one]).to_numpy()
        overlap = min(
            ((day[own] >= day[rest].min()) & (day[own] <= day[rest].max())).sum()
            for own, rest in ((one, other), (other, one))
        )
        found[other] |= shared & (shared.sum() > overlap / 2)
    return found


def _withdrawn(frame: pd.DataFrame, parts: Sequence[Part], spans: Sequence[Span | None]) -> Array:
    """The events that a later export lacks, though it repeats the others of their kind."""
    gone = np.zeros(len(frame), dtype=bool)
    members = frame.groupby("part").indices
    rows = frame[["id", "date", "revised", "country", "province", "type", "subtype"]]
    files = {number: rows.iloc[at] for number, at in members.items()}
    ages = {
        number: (np.nan_to_num(own["revised"].max()), _version(parts[number]), own["date"].max())
        for number, own in files.items()
    }
    for older, newer in permutations(files, 2):
        span, old, new = spans[newer], files[older], files[newer]
        if ages[newer] <= ages[older] or parts[newer].provisional or not span or not span.days.size:
            continue
        scope = old["date"].between(span.days[0], span.days[-1]) & (old["id"] != "")
        if not scope.any():
            continue
        for label in ("country", "type"):
            scope &= old[label].isin(new[label].unique())
        for label in ("province", "subtype"):  # A whole one that is absent was not asked for.
            sizes = scope.groupby(old[label], observed=True).transform("sum")
            scope &= old[label].isin(new[label].unique()) | (sizes <= FEW_WITHDRAWN)
        lacking = (scope & ~old["id"].isin(new["id"])).to_numpy()
        size = scope.sum()
        if lacking.sum() < size / 2 and lacking.sum() <= max(FEW_WITHDRAWN, MOST_WITHDRAWN * size):
            gone[members[older]] |= lacking
    return gone


def _version(part: Part) -> tuple[int, ...]:
    """The year and number of the release in a UCDP file's name, if it has them."""
    found = re.search(r"v(\d\d)[._](\d+)(?:[._](\d+))?(?:[._](\d+))?", part.name)
    return (int(found[1]), int(found[found.lastindex or 1])) if found else ()


def release_order(parts: Sequence[Part]) -> Array:
    """Each part's rank from the oldest release to the newest.

    A yearly UCDP release outranks a Candidate file. Then version numbers in UCDP's file names
    decide, then the last date, and then the order in which the files were given.
    """
    unnamed = {part.provisional for part in parts if not _version(part)}

    def age(number: int) -> tuple:
        part = parts[number]
        version = () if part.provisional in unnamed else _version(part)
        return not part.provisional, version, part.frame["date"].max(), number

    return np.argsort(sorted(range(len(parts)), key=age))


def older_revisions(frame: pd.DataFrame, parts: Sequence[Part]) -> tuple[Array, Array]:
    """The positions of rows whose id comes again in a later revision, and of those revisions."""
    at = _maybe_repeated(frame["id"])
    rows = frame.iloc[at]
    codes = pd.factorize(rows["id"])[0]
    rank = release_order(parts)[rows["part"]]
    # Equal revisions are ordered by content, so that the order of rows never matters.
    content = _hashed(rows, _CONTENT)
    stamped = np.bincount(codes, rows["revised"].isna())[codes] == 0
    order = np.lexsort((content, rank, rows["revised"].where(stamped, 0), codes))
    at, latest = at[order], np.flatnonzero(np.diff(codes[order], append=-1) != 0)
    winner = at[np.repeat(latest, np.diff(latest, prepend=-1))]
    older, newer = at[at != winner], winner[at != winner]
    moved = frame["date"].to_numpy()[older] != frame["date"].to_numpy()[newer]
    if parts[0].provider == "other" and moved.sum() > max(2, len(moved) / 2):
        first = frame.iloc[older[moved.argmax()]]
        part = parts[first["part"]]
        raise MarchlandError(
            f"{part.name}, row {first['row']}: the id {first['id']!r} is also on a row of another "
            f"date, as are {moved.sum() - 1:,} more, so column {part.columns['id']!r} does not "
            "identify events. Name the right one with --column id=NAME, or none with --column id=."
        )
    return older, newer


def _maybe_repeated(ids: pd.Series) -> Array:
    """The rows whose ids end alike. Sorting numbers is six times as fast as hashing text."""
    padded = pc.ascii_lpad(pa.table({"id": ids})["id"], 16).cast(pa.large_binary())
    tails = pc.binary_slice(padded, -16, 2**30).cast(pa.binary(16)).combine_chunks()
    words = np.frombuffer(tails.buffers()[1], np.uint64, 2 * len(ids))
    key = words[0::2] * np.uint64(0x9E3779B97F4A7C15) + words[1::2]
    rising = np.sort(key)
    twice = rising[1:][rising[1:] == rising[:-1]]
    return np.flatnonzero(pd.Series(key).isin(np.unique(twice)).to_numpy() & (ids != "").to_numpy())


def _within_yearly(frame: pd.DataFrame, parts: Sequence[Part]) -> Array:
    part, day = frame["part"].to_numpy(), frame["date"].to_numpy()
    gone = np.zeros(len(frame), dtype=bool)
    provisional = np.array([each.provisional for each in parts])[part]
    for number in np.unique(part[~provisional]) if provisional.any() else ():
        days, countries = day[part == number], frame["country"][part == number].unique()
        if np.ptp(days) >= np.timedelta64(YEARLY_DAYS, "D"):
            # UCDP's yearly releases end with a year, but a user's own merged file may not.
            ends_year = pd.Timestamp(days.max()).month == 12
            end = days.max().astype("datetime64[Y]") + YEAR if ends_year else days.max()
            inside = (day >= days.min().astype("datetime64[Y]")) & (day < end)
            gone |= provisional & inside & frame["country"].isin(countries).to_numpy()
    return gone


def _within_later(
    frame: pd.DataFrame, parts: Sequence[Part], spans: Sequence[Span | None]
) -> Array:
    """Totals have no ids, and each download repeats the one before. A stray replaces nothing."""
    part = frame["part"].to_numpy()
    files = pd.factorize(np.array([each.file for each in parts]))[0][part]
    rank = pd.Series(release_order(parts)[part]).groupby(files).transform("max")
    for number, span in enumerate(spans):
        if span is not None and len(span.strays):
            rank[(part == number) & frame["row"].isin(span.strays)] = -1
    keys = _KEY
    if parts[0].provider == "acled":  # HDX has a monthly workbook for each class of event.
        keys = ["date", "country", *["type"] * (parts[0].resolution == "month")]
    return (rank < rank.groupby(_hashed(frame, keys)).transform("max")).to_numpy()


def counted_twice(frame: pd.DataFrame) -> Array:
    """HDX's totals of civilian targeting, where its totals of political violence include them."""
    kind = frame["type"]
    return (kind == CIVILIAN_TARGETING).to_numpy() & (kind == "Political violence").any()
