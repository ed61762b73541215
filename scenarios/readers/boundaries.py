"""Districts' shapes or places' points from a file, with their ids, names and provinces."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import shapely

from marchland.scenarios.data.receipt import counted, listed
from marchland.scenarios.geography.names import fold, tidy, whole
from marchland.scenarios.readers.columns import ALIASES
from marchland.scenarios.readers.gdal import in_degrees, open_layer
from marchland.scenarios.readers.numbers import numbers
from marchland.scenarios.readers.sources import WORKBOOKS, cell_text
from marchland.scenarios.readers.table import column, find_column, read_table
from marchland.scenarios.readers.unit_columns import level_of, unit_columns
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError


@dataclass(frozen=True, kw_only=True, eq=False)
class Features:
    """Polygons or points in longitude and latitude, and their attributes as text."""

    shapes: Array
    table: pd.DataFrame
    notes: list[str] = field(default_factory=list)

    @property
    def level(self) -> int | None:
        """The deepest administrative level that the columns tell of."""
        levels = [level_of(self.table.columns)]
        if name := find_column(self.table, "shapeType"):
            levels += map(int, re.findall(r"\d", self.table[name].iloc[0]))
        return max((level for level in levels if level is not None), default=None)

    def columns(self, named: Mapping[str, str | None]) -> dict[str, str]:
        """The ``id``, ``name``, ``province`` and ``province_code`` columns, where there are any."""
        return unit_columns(self.table, self.level, named)

    def ids(self, name: str | None) -> list[str]:
        """The ids in a column, or else numbers from 1. A blank or repeated id is an error."""
        if name is None:
            return list(map(str, range(1, len(self.table) + 1)))
        ids = self.table[name].map(whole)
        if (bad := ids.duplicated(keep=False) | (ids == "")).any():
            value = ids[bad].iloc[0]
            rows = listed([str(row) for row in ids.index[ids == value]])
            unique = [repr(name) for name in self.table if self.table[name].is_unique]
            raise MarchlandError(
                f"{self.table.attrs['source']}, column {name!r}: the id "
                f"{f'{value!r} repeats' if value else 'is empty'} (features or rows {rows}). Give "
                "each district its own id, or choose another column with --id (in a scenario, id)."
                + (f" These have no repeats: {listed(unique)}." if unique else "")
            )
        return list(ids)


def read_features(source: Any, layer: str | None = None, crs: str | None = None) -> Features:
    """Read anything that GDAL opens, a GeoDataFrame, or a table of latitudes and longitudes."""
    if isinstance(source, pd.DataFrame):
        name, frame, notes = "the data frame", source, list[str]()
        if not hasattr(frame, "crs"):
            return _points(source, layer)
    else:
        path = Path(source)
        name = path.name
        if name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt", *WORKBOOKS)):
            return _points(path, layer)
        frame, notes = open_layer(path, layer)
    if frame.empty or not hasattr(frame, "crs"):
        raise MarchlandError(f"{name} holds no shapes. Give a file of districts' boundaries.")
    shapes = in_degrees(frame, name, crs)
    columns = {str(key): cells for key, cells in frame.items() if key != frame.geometry.name}
    table = pd.DataFrame(
        {key: [tidy(cell_text(cell)) for cell in cells] for key, cells in columns.items()},
        index=range(1, len(frame) + 1),
    )
    table.attrs = {"source": name}
    if (shapely.get_type_id(shapes) == shapely.GeometryType.POINT).all():
        return Features(shapes=shapes, table=table, notes=notes)
    return _mended(shapes, table, notes)


def _points(source: Any, sheet: str | None) -> Features:
    roles = ("latitude", "longitude")
    table = read_table(source, sheet=sheet, expect=[n for role in roles for n in ALIASES[role]])
    latitude, longitude = (numbers(column(table, *ALIASES[role]), kind="degrees") for role in roles)
    if not (real := (abs(latitude) <= 90) & (abs(longitude) <= 180)).all():
        raise MarchlandError(
            f"{table.attrs['source']}, row {table.index[real.argmin()]} needs a latitude within 90 "
            "and a longitude within 180 degrees. Are they missing, or swapped?"
        )
    if "total" in map(fold, table.iloc[-1]):
        raise MarchlandError(
            f"{table.attrs['source']}, row {table.index[-1]} is a total, not a place. Remove it."
        )
    return Features(shapes=shapely.points(longitude, latitude), table=table.map(tidy))


def _mended(shapes: Array, table: pd.DataFrame, notes: list[str]) -> Features:
    areas = shapely.get_dimensions(shapes) == 2
    invalid = areas & ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    shapes[mixed] = shapely.buffer(shapes[mixed], 0)
    areas &= shapely.area(shapes) > 0
    if not areas.any():
        raise MarchlandError(f"{table.attrs['source']} holds no polygons. Give districts' areas.")
    if invalid.any():
        notes.append(f"Mended {counted(invalid.sum(), 'invalid shape')}.")
    if not areas.all():
        rows = listed([str(row) for row in table.index[~areas]])
        notes.append(f"Left out {counted((~areas).sum(), 'feature')} with no area: {rows}.")
    return Features(shapes=shapes[areas], table=table[areas], notes=notes)
