"""Districts' shapes or places' points from files, with their ids, names and provinces."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import shapely

from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.data.receipt import counted, listed
from marchland.scenarios.geography.adjacency import redundant
from marchland.scenarios.geography.names import bare, find_country, fold, tidy, whole
from marchland.scenarios.readers.columns import ALIASES
from marchland.scenarios.readers.gdal import in_degrees, open_layer
from marchland.scenarios.readers.numbers import numbers
from marchland.scenarios.readers.sources import WORKBOOKS, cell_text
from marchland.scenarios.readers.table import Tabular, column, find_column, read_table
from marchland.scenarios.readers.unit_columns import unit_columns, unit_level
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

Level = Literal["district", "province"]

#: A column that marks a publisher, and the publisher's credit and terms.
_PUBLISHERS = {
    "shapeid": "geoBoundaries (Runfola et al. 2020); its open files are CC BY 4.0",
    r"gid\d": "GADM, gadm.org; non-commercial use only, and no redistribution",
    r"adm(in)?\dpcode?": "P-codes of OCHA's Common Operational Datasets; terms vary by country",
}
#: Where OCHA, geoBoundaries and GADM put a country's code in a file's name.
_CODE_IN_NAME = r"(?i)(?<![a-z])([a-z]{3})(?=[-_]adm|_\d$|_shp$)"
_NOT_A_COUNTRY = r"(?i)\b(adm\w*|districts?|provinces?|states|regions|lgas?|boundaries|\d+)\b"


@dataclass(frozen=True, kw_only=True, eq=False)
class Features:
    """Polygons or points in longitude and latitude, and their attributes as text."""

    shapes: Array
    table: pd.DataFrame
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True, eq=False)
class Units:
    """The districts or provinces of one or more files.

    Attributes
    ----------
    frame
        Each one's ``id``, ``name``, ``province``, ``country`` and ``shape``. Unknown is ``""``.
    columns
        The columns that gave ``id``, ``name`` and ``province`` in every file.
    """

    frame: pd.DataFrame
    level: Level
    source: str
    columns: dict[str, str]
    credit: str
    notes: list[str]


def read_units(
    sources: Sequence[Tabular],
    named: Mapping[str, str | None],
    level: Level | None,
    layer: str | None,
    crs: str | None,
) -> Units:
    """Read and merge boundary files. The other arguments are the keys of ``[districts]``."""
    files = [read_features(source, layer, crs) for source in sources]
    if len({int(shapely.get_dimensions(each.shapes[0])) for each in files}) > 1:
        raise MarchlandError("Some files of districts hold points and some areas. Give one kind.")
    parts = []
    for source, features in zip(sources, files, strict=True):
        # A column that the user names need not be in every file.
        own = {
            role: name
            for role, name in named.items()
            if name
            if find_column(features.table, name)
            or not any(find_column(f.table, name) for f in files)
        }
        parts.append(_units(features, own, level, _country_in_path(source, sources)))
    return _merged(parts)


def _units(
    features: Features, named: Mapping[str, str], level: Level | None, country: str
) -> Units:
    """The units of one file."""
    repeats = redundant(features.shapes)
    table = features.table.drop(features.table.index[list(repeats)])
    depth = unit_level(table)
    columns = unit_columns(table, depth, named)
    frame = pd.DataFrame({"shape": features.shapes}, features.table.index)
    for role in ("id", "name", "province", "province_code", "country"):
        frame[role] = features.table[columns[role]] if role in columns else ""
    frame["id"] = frame["id"].map(whole) if "id" in columns else np.arange(1, len(frame) + 1)
    frame["id"] = frame["id"].astype(str)
    frame["name"] = frame["name"].mask(frame["name"] == "", frame["id"])
    frame["country"] = [_usual_name(each or country) for each in frame["country"].tolist()]
    frame, notes = _without(frame, repeats)
    own = "province" in columns and columns.get("name") == columns["province"]
    are_provinces = frame["name"].is_unique if own else depth == 1
    if level == "province" and "province" in columns and not are_provinces:
        notes.append(f"Merged {counted(len(frame), 'district')} into their provinces.")
        key = "province_code" if "province_code" in columns else "province"
        frame = _provinces(frame, key)
        columns |= {"id": columns[key], "name": columns["province"]}
    level = level or ("province" if are_provinces else "district")
    if level == "province" and "province" not in columns:
        frame["province"] = frame["name"]
    if "id" in columns:
        _check_ids(frame, table, columns["id"])
    else:
        notes.append("No column holds ids, so the districts are numbered from 1.")
    marks = (mark for mark in _PUBLISHERS for name in table if re.fullmatch(mark, fold(name)))
    return Units(
        frame=frame,
        level=level,
        source=table.attrs["source"],
        columns={role: columns[role] for role in ("id", "name", "province") if role in columns},
        credit=_PUBLISHERS.get(next(marks, ""), ""),
        notes=[*features.notes, *notes],
    )


def _merged(parts: list[Units]) -> Units:
    """One set of units, in which ids and provinces that recur elsewhere say where they are."""
    frames = []
    for number, part in enumerate(parts, 1):
        namesakes = sum(each.source == part.source for each in parts) > 1
        file = f"file {number}" if namesakes else part.source.partition(".")[0]
        frames.append(part.frame.assign(file=file, home=part.frame["country"].replace("", file)))
    frame, notes = pd.concat(frames, ignore_index=True), parts[0].notes
    if len(parts) > 1:
        frame, notes = _without(frame, redundant(frame["shape"].to_numpy()))
        notes = [*(f"{part.source}: {note}" for part in parts for note in part.notes), *notes]
    if (clash := frame["id"].duplicated(keep=False)).any():
        prefix = frame["file" if frame.duplicated(["home", "id"]).any() else "home"]
        frame["id"] = frame["id"].mask(prefix.isin(prefix[clash]), prefix + ":" + frame["id"])
        notes = [*notes, f"Ids recur, so they are now written as {frame['id'][clash].iloc[0]!r}."]
    province = frame["province"]
    if frame["home"].nunique() > 1 and (province != "").any():
        shared = frame["home"].groupby(province.map(bare)).transform("nunique") > 1
        apart = province.mask(shared, province + " (" + frame["home"] + ")")
        frame["province"] = apart.mask(province == "", frame["home"])
    return replace(
        parts[0],
        frame=frame,
        level="province" if all(part.level == "province" for part in parts) else "district",
        source=", ".join(part.source for part in parts),
        columns={
            role: name
            for role, name in parts[0].columns.items()
            if all(part.columns.get(role) == name for part in parts)
        },
        credit=". ".join(dict.fromkeys(part.credit for part in parts if part.credit)),
        notes=notes,
    )


def _without(frame: pd.DataFrame, repeats: dict[int, list[int]]) -> tuple[pd.DataFrame, list[str]]:
    """The units without those that :func:`redundant` found, and a note that names them."""
    names = [repr(name) for name in frame["name"].tolist()]
    reasons = [
        f"{names[at]} ({'the shape' if len(held) == 1 else 'an outline'} of "
        f"{listed([names[each] for each in held], 2)})"
        for at, held in sorted(repeats.items())
    ]
    notes = [f"Left out {listed(reasons, 10)}."] if reasons else []
    return frame.drop(frame.index[list(repeats)]), notes


def _provinces(frame: pd.DataFrame, key: str) -> pd.DataFrame:
    """Merge districts into their provinces."""
    members = frame.groupby(["country", key]).indices.values()
    shapes = [shapely.union_all(frame["shape"].to_numpy()[each]) for each in members]
    firsts = frame.iloc[[each[0] for each in members]]
    return firsts.assign(id=firsts[key].map(whole), name=firsts["province"], shape=shapes)


def _check_ids(frame: pd.DataFrame, table: pd.DataFrame, name: str) -> None:
    """Refuse an id that is blank, or that repeats within a country."""
    ids = frame["id"]
    if (bad := frame.duplicated(["country", "id"], keep=False) | (ids == "")).any():
        value = ids[bad].iloc[0]
        rows = listed([str(row) for row in ids.index[ids == value]])
        unique = [name for name in table if table[name].is_unique]
        raise ChoiceNeededError(
            f"{table.attrs['source']}, column {name!r}: the id "
            f"{f'{value!r} repeats' if value else 'is empty'} (features or rows {rows}). Give "
            "each district its own id, or choose another column with --id (in a scenario, id)."
            + (f" These have no repeats: {listed(list(map(repr, unique)))}." if unique else ""),
            f"Which column of {table.attrs['source']} gives each district an id of its own?",
            "id",
            unique,
        )


def _usual_name(country: str) -> str:
    return found.name if (found := find_country(country)) else country


def _country_in_path(source: Tabular, sources: Sequence[Tabular]) -> str:
    """The country that a file's name says, or else its folder's among other files' folders."""
    if isinstance(source, pd.DataFrame):
        return ""
    path = Path(source).absolute()
    stem = path.name.partition(".")[0]
    names = re.findall(_CODE_IN_NAME, stem)
    folders = [Path(f).absolute().parent for f in sources if not isinstance(f, pd.DataFrame)]
    alone = len(folders) > 1 and folders.count(path.parent) == 1
    for name in [stem, path.parent.name] if alone else [stem]:
        words = re.sub(_NOT_A_COUNTRY, "", name.replace("_", " "))
        names += [words] if len(fold(words)) > 3 else []  # "geo" and "are" are codes too.
    return next((name for name in names if find_country(name)), "")


def read_features(source: Tabular, layer: str | None = None, crs: str | None = None) -> Features:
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


def _points(source: Tabular, sheet: str | None) -> Features:
    roles = ("latitude", "longitude")
    table = read_table(source, sheet=sheet, expect=[n for role in roles for n in ALIASES[role]])
    latitude, longitude = (numbers(column(table, *ALIASES[role]), kind="degrees") for role in roles)
    if not (real := (abs(latitude) <= 90) & (abs(longitude) <= 180)).all():
        raise MarchlandError(
            f"{table.attrs['source']}, row {table.index[real.argmin()]} needs a latitude within 90 "
            "and a longitude within 180 degrees. Are they missing, or swapped?"
        )
    # Elsewhere in the row, the word may be a value like any other.
    labels = [
        table.columns[0],
        find_column(table, "name", *ALIASES["district"], *ALIASES["location"]),
    ]
    if any(name and fold(table[name].iloc[-1]) == "total" for name in labels):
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
