"""Lists of links between districts: borders, roads, routes or kinship."""

import numpy as np
import pandas as pd

from marchland.scenarios.geography.names import Gazetteer, tidy, whole
from marchland.scenarios.readers.dates import DateOrder, dates
from marchland.scenarios.readers.numbers import numbers, place_of
from marchland.scenarios.readers.table import Tabular, column, find_column, read_table
from marchland.simulation.errors import MarchlandError
from marchland.simulation.world import World

_ENDS = {
    "source": ("source", "from", "origin", "district", "district1", "name1", "focal", "a"),
    "target": ("target", "to", "destination", "neighbor", "neighbour", "district2", "name2", "b"),
}


def read_edges(
    source: Tabular, world: World | None = None, *, date_order: DateOrder | None = None
) -> pd.DataFrame:
    """Read two-way links as ``source``, ``target``, ``weight``, ``start`` and ``end``.

    The weight is 1 where the file has none. A start or end is None, a step number, or a date as
    ``YYYY-MM-DD``. The index holds row numbers.

    Parameters
    ----------
    world
        If given, each end may be an id or a name, and comes back as the id.
    """
    table = read_table(source, expect=[*_ENDS["source"], *_ENDS["target"], "weight"])
    edges = pd.DataFrame({end: _ids(column(table, *names), world) for end, names in _ENDS.items()})
    edges["weight"] = 1.0
    if name := find_column(table, "weight"):
        edges["weight"] = numbers(table[name])
        if not (positive := edges["weight"].to_numpy() > 0).all():
            raise MarchlandError(
                f"{place_of(table[name], int(positive.argmin()))}: a weight must be a positive "
                "number. Leave out links that do not exist."
            )
    for edge in ("start", "end"):
        name = find_column(table, edge, f"{edge}_date")
        moments = [None] * len(table) if name is None else _moments(table[name], date_order)
        edges[edge] = pd.Series(moments, index=table.index, dtype=object)
    _check_repeats(edges, table.attrs["source"])
    return edges


def _ids(cells: pd.Series, world: World | None) -> pd.Series:
    if (blank := (cells == "").to_numpy()).any():
        raise MarchlandError(f"{place_of(cells, int(blank.argmax()))} is empty. Name a district.")
    if world is None:
        return cells.map(lambda cell: whole(tidy(cell)))
    return pd.Series(np.array(world.ids)[Gazetteer(world).find_all(cells)], index=cells.index)


def _moments(cells: pd.Series, order: DateOrder | None) -> list[int | str | None]:
    cells = cells.map(whole)
    is_step = cells.str.fullmatch(r"\d{1,3}")
    days = dates(cells.mask(is_step, ""), order=order)
    return [
        int(cell) if step else None if np.isnat(day) else str(day)
        for cell, step, day in zip(cells, is_step, days, strict=True)
    ]


def _check_repeats(edges: pd.DataFrame, name: str) -> None:
    seen: dict[tuple, tuple[int, float]] = {}
    for row, source, target, weight, start, end in edges.itertuples():
        first, other = seen.setdefault((*sorted((source, target)), start, end), (row, weight))
        if other != weight:
            raise MarchlandError(
                f"{name}, rows {first} and {row} give the link {source!r} to {target!r} the "
                f"weights {other:g} and {weight:g}. Links run both ways, so give each one weight."
            )
