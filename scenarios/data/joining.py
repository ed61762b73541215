"""Finding the district that each row of a table is about."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import NOT_FOUND, Gazetteer, fold
from marchland.scenarios.readers.columns import ALIASES
from marchland.scenarios.readers.labels import per_label
from marchland.scenarios.readers.table import column, find_column
from marchland.simulation.arrays import Array
from marchland.simulation.world import World

#: The usual names of a column of districts, best first.
KEYS = (*ALIASES["district_code"], *ALIASES["district"], "id", "name", *ALIASES["location"])
SHOWN = 10


@dataclass(frozen=True, eq=False)
class Join:
    """The districts of a table's rows.

    Attributes
    ----------
    position
        Each row's, or ``NOT_FOUND``.
    key
        The column that told.
    lost, missed
        The labels that are on no part of the map, by row, and the first of them in words.
    """

    position: Array
    key: str
    lost: pd.Series
    missed: list[str]


def join(
    table: pd.DataFrame,
    districts: Districts,
    key: str | None = None,
    province: str | None = None,
    match: Mapping[str, str] | None = None,
) -> Join:
    """Join rows by the column ``key``, or else by the one that finds most districts."""
    if (whole := districts.whole) is not None:  # So that no row passes to a namesake.
        joined = join(table, whole, key, province, match)
        moved = [districts.world.numbers.get(each, NOT_FOUND) for each in whole.world.ids]
        return replace(joined, position=np.append(moved, NOT_FOUND)[joined.position])
    gazetteer = Gazetteer(districts.world, match)
    above = find_column(table, districts.columns.get("province", ""), *ALIASES["province"])
    above = str(column(table, province).name) if province else above

    def provinces(name: str) -> pd.Series:
        return table[above] if above and above != name else pd.Series("", table.index)

    filled = (name for name in table if (table[name] != "").any())
    texts = [name for name in filled if not table[name].str.match(r"\d").any()]
    tried = [str(column(table, key).name)] if key else _likely(table, districts, texts)
    found = {name: per_label(gazetteer.find, table[name], provinces(name)) for name in tried}
    best = _best(found, texts)
    lost, within = table[best][found[best] == NOT_FOUND], provinces(best)
    first = lost.drop_duplicates().head(SHOWN)
    missed = [f"{gazetteer.why_not(each, within[row])} in row {row}" for row, each in first.items()]
    return Join(found[best], best, lost, missed)


def near_misses(lost: pd.Series, world: World, heard: Collection[int]) -> pd.Series:
    """The positions of the districts that lost labels may mean, with a label's row for each.

    They are those of the most similar name, and any with a similar name that are not ``heard`` of.
    """
    places = pd.Series(range(len(world))).groupby(list(map(fold, world.names))).agg(list).to_dict()

    def meant(label: str) -> list[int]:
        names = get_close_matches(fold(label), places, cutoff=0.8)
        return [at for name in names for at in places[name] if name == names[0] or at not in heard]

    return lost.map({label: meant(label) for label in lost.unique()}).explode().dropna().astype(int)


def _likely(table: pd.DataFrame, districts: Districts, texts: list[str]) -> list[str]:
    """The columns worth trying, best first. Counts can pass for ids, so numbers need a title."""
    own = (districts.columns.get(role, "") for role in ("id", "name"))
    known = [find_column(table, name) for name in (*own, *KEYS)]
    coded = [name for name in table if re.fullmatch(r"(?!\w*aid$)\w*(id|code|key)\d?", fold(name))]
    first = [] if any(known) or coded or texts else [table.columns[0]]
    return list(dict.fromkeys(filter(None, [*known, *coded, *texts, *first])))


def _best(found: Mapping[str, Array], texts: list[str]) -> str:
    reached = {name: len({*position} - {NOT_FOUND}) for name, position in found.items()}
    best = max(reached, key=reached.__getitem__)
    named = max((name for name in found if name in texts), key=reached.__getitem__, default=best)
    both = (found[best] != NOT_FOUND) & (found[named] != NOT_FOUND)
    # Row numbers fit numbered districts too, but then the names beside them disagree.
    disagree = (found[best] != found[named])[both].sum() > both.sum() / 2
    return named if disagree and reached[named] > reached[best] / 2 else best
