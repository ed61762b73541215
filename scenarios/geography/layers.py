"""Networks beside the borders, such as roads or kinship, whose links may open and close."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from marchland.scenarios.geography.names import Gazetteer, tidy, whole
from marchland.scenarios.readers.dates import DateOrder, dates
from marchland.scenarios.readers.numbers import cell_ref, numbers
from marchland.scenarios.readers.table import Tabular, column, find_column, read_table
from marchland.scenarios.settings import InputFile, Settings, located
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import Intervention
from marchland.simulation.world import World


class LayerSettings(Settings):
    """A network that couplings and interventions can name. One named `borders` replaces those."""

    edges: InputFile
    """A table of `source` and `target`, and optionally `weight`, `start` and `end`."""
    date_order: DateOrder | None = None
    """How to read `05/03/2024` where no date in the file settles it."""
    directed: bool = False
    """Each link leads only from `source` to `target`, so the two ways may differ in weight."""


def add_layers(
    world: World, layers: Mapping[str, LayerSettings], calendar: Calendar
) -> tuple[World, tuple[Intervention, ...]]:
    """The world with each layer as it stands at step 0, and the later changes to its links."""
    changes = []
    for name, layer in layers.items():
        standing = {}
        closing: dict[int, list] = defaultdict(list)
        opening: dict[tuple, list] = defaultdict(list)
        with located(f"layers.{name}"):
            edges = read_edges(
                layer.edges, world, date_order=layer.date_order, directed=layer.directed
            )
            for source, target, weight, start, end in edges.itertuples(index=False):
                first = 0 if start is None else calendar.step_of(start)
                last = None if end is None else calendar.step_of(end)
                if first > 0:
                    opening[first, last, weight].append((source, target))
                elif last is None or last >= 0:
                    standing[source, target] = weight
                    if last is not None:
                        closing[last + 1].append((source, target))
            world = world.with_layer(
                name, standing, list(standing.values()), directed=layer.directed
            )
        changes += [
            Intervention(cut=cut, layer=name, start=start) for start, cut in closing.items()
        ]
        changes += [
            Intervention(add=add, layer=name, weight=weight, start=start, end=end)
            for (start, end, weight), add in opening.items()
        ]
    return world, tuple(changes)


_ENDS = {
    "source": ("source", "from", "origin", "district", "district1", "name1", "focal", "a"),
    "target": ("target", "to", "destination", "neighbor", "neighbour", "district2", "name2", "b"),
}


def read_edges(
    source: Tabular,
    world: World | None = None,
    *,
    date_order: DateOrder | None = None,
    directed: bool = False,
) -> pd.DataFrame:
    """Read links as ``source``, ``target``, ``weight``, ``start`` and ``end``.

    They run both ways unless ``directed``.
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
                f"{cell_ref(table[name], int(positive.argmin()))}: a weight must be a positive "
                "number. Leave out links that do not exist."
            )
    for edge in ("start", "end"):
        name = find_column(table, edge, f"{edge}_date")
        moments = [None] * len(table) if name is None else _moments(table[name], date_order)
        edges[edge] = pd.Series(moments, index=table.index, dtype=object)
    _check_repeats(edges, table.attrs["source"], directed)
    return edges


def _ids(cells: pd.Series, world: World | None) -> pd.Series:
    if (blank := (cells == "").to_numpy()).any():
        raise MarchlandError(f"{cell_ref(cells, int(blank.argmax()))} is empty. Name a district.")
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


def _check_repeats(edges: pd.DataFrame, name: str, directed: bool) -> None:
    seen: dict[tuple, tuple[int, float]] = {}
    for row, source, target, weight, start, end in edges.itertuples():
        ends = (source, target) if directed else sorted((source, target))
        first, other = seen.setdefault((*ends, start, end), (row, weight))
        if other != weight:
            raise MarchlandError(
                f"{name}, rows {first} and {row} give the link {source!r} to {target!r} the "
                f"weights {other:g} and {weight:g}. Give each link one weight."
                + " For one each way, set directed = true."
                * (not directed)
            )
