"""Which rows of overlapping files are older copies of other rows."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marchland.scenarios.readers.event_rows import PLACES, Part
from marchland.scenarios.readers.event_types import CIVILIAN_TARGETING
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import YEAR
from marchland.simulation.errors import MarchlandError

YEARLY_DAYS = 300
_CONTENT = ["date", "deaths", "latitude", "longitude", "district", "subtype", "actor1", "actor2"]


def release_order(parts: Sequence[Part]) -> Array:
    """Each part's rank from the oldest release to the newest.

    A yearly UCDP release outranks a Candidate file. Then version numbers in UCDP's file names
    decide, then the last date, and then the order in which the files were given.
    """

    def age(number: int) -> tuple:
        part = parts[number]
        return not part.provisional, versions[number], part.frame["date"].max(), number

    named = [re.search(r"v(\d\d)[._](\d+)(?:[._](\d+))?(?:[._](\d+))?", p.name) for p in parts]
    unnamed = {part.provisional for part, found in zip(parts, named, strict=True) if not found}
    versions = [
        (int(found[1]), int(found[found.lastindex or 1]))
        if found and part.provisional not in unnamed
        else ()
        for part, found in zip(parts, named, strict=True)
    ]
    return np.argsort(sorted(range(len(parts)), key=age))


def older_revisions(frame: pd.DataFrame, parts: Sequence[Part]) -> tuple[Array, Array]:
    """The positions of rows whose id comes again in a later revision, and of those revisions."""
    at = _maybe_repeated(frame["id"])
    rows = frame.iloc[at]
    codes = pd.factorize(rows["id"])[0]
    rank = release_order(parts)[rows["part"]]
    # Equal revisions are ordered by content, so that the order of rows never matters.
    content = pd.util.hash_pandas_object(rows[_CONTENT], index=False)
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


def superseded(frame: pd.DataFrame, parts: Sequence[Part]) -> dict[str, Array]:
    """For each reason, the rows whose dates and places a better file also covers."""
    if parts[0].provider == "ucdp" and not parts[0].totals:
        return {"replaced by UCDP's yearly release": _within_yearly(frame, parts)}
    if parts[0].totals:
        return {"replaced by a later download": _within_later(frame, parts)}
    return {}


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


def _within_later(frame: pd.DataFrame, parts: Sequence[Part]) -> Array:
    """Totals have no ids, and each download repeats the one before."""
    part = frame["part"].to_numpy()
    files = pd.factorize(np.array([each.file for each in parts]))[0][part]
    rank = pd.Series(release_order(parts)[part]).groupby(files).transform("max")
    if parts[0].provider != "acled":
        keys = ["date", *PLACES, "latitude", "longitude", "subtype", "actor1", "actor2"]
    elif parts[0].resolution == "month":
        keys = ["date", "country", "type"]  # HDX has a workbook for each class of event.
    else:
        keys = ["date", "country"]
    same = rank.groupby([frame[key] for key in keys], observed=True, dropna=False)
    return (rank < same.transform("max")).to_numpy()


def counted_twice(frame: pd.DataFrame) -> Array:
    """HDX's totals of civilian targeting, where its totals of political violence include them."""
    kind = frame["type"]
    return (kind == CIVILIAN_TARGETING).to_numpy() & (kind == "Political violence").any()
