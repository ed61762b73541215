"""Districts' shapes or places' points from a file, with their ids, names and provinces."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

import pandas as pd
import shapely

from marchland.scenarios.names import fold, tidy, whole
from marchland.scenarios.readers.columns import ALIASES
from marchland.scenarios.readers.numbers import numbers
from marchland.scenarios.readers.sources import WORKBOOKS, cell_text, intact, sources
from marchland.scenarios.readers.table import column, find_column, read_table
from marchland.scenarios.receipt import counted, listed
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown

DISTRICT_LEVEL = 2
_ONE_LAYER = (".geojson", ".shp", ".fgb")
_SPATIAL = (*_ONE_LAYER, ".json", ".topojson", ".gpkg", ".kml", ".gml", ".gdb", ".tab")
_LANGUAGES = ("", "en", "fr", "es", "pt", "ar", "ru")
# Patterns of folded column names, best first. {} stands for the administrative level.
_CODES = ("adm(?:in)?{}pcode?", "gid{}", "adm(?:in)?{}code")
_NAMES = (*(f"adm(?:in)?{{}}(?:name)?{language}" for language in _LANGUAGES), "name{}")
_IDS = ("shapeid", "dist(rict)?(id|code)", "pcode?", "id", "geoid", "code")
_PLAIN_NAMES = ("shapename", "(district|lga|county)(name)?", r"dist\w*na(me)?", "name(en)?")
_PLAIN_NAMES += ALIASES["location"]
_PROVINCES = ("(province|state|region|governorate)(name)?", r"prov\w*na(me)?")


@dataclass(frozen=True, kw_only=True, eq=False)
class Features:
    """Polygons or points in longitude and latitude, and their attributes as text."""

    shapes: Array
    table: pd.DataFrame
    notes: list[str] = field(default_factory=list)

    @property
    def level(self) -> int | None:
        """The deepest administrative level that the columns tell of."""
        levels = [_level(self.table.columns)]
        if name := find_column(self.table, "shapeType"):
            levels += map(int, re.findall(r"\d", self.table[name].iloc[0]))
        return max((level for level in levels if level is not None), default=None)

    def columns(self, named: Mapping[str, str | None]) -> dict[str, str]:
        """The ``id``, ``name``, ``province`` and ``province_code`` columns, where there are any."""
        level = self.level
        parent = [] if level is not None and level <= 1 else [1]
        patterns = {
            "id": [*_at(_CODES, [level]), *_IDS],
            "name": [*_at(_NAMES, [level]), *_PLAIN_NAMES],
            "province": [*_at(_NAMES, parent), *_PROVINCES],
            "province_code": _at(_CODES, parent),
        }
        filled = [name for name in self.table if (self.table[name] != "").any()]
        found = {role: _first(filled, each) for role, each in patterns.items()}
        found |= {role: str(column(self.table, name).name) for role, name in named.items() if name}
        unique = [name for name in filled if self.table[name].is_unique]
        if not found["name"] and found["province"] in unique:
            found["name"] = found["province"]
        found["name"] = found["name"] or _first(unique, [r"\w*name\w*"])
        # Ids that a program added come last: they mean nothing in any other file.
        guessed = _first(
            unique, [r"(?!objectid|fid)\w*(id|code)", fold(found["name"]), "objectid|fid"]
        )
        found["id"] = found["id"] or guessed
        return {role: name for role, name in found.items() if name}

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


def _at(patterns: Sequence[str], levels: Iterable[int | None]) -> list[str]:
    return [each.format(level) for level in levels if level is not None for each in patterns]


def _first(names: Sequence[str], patterns: Iterable[str]) -> str:
    fitting = (name for each in patterns for name in names if re.fullmatch(each, fold(name)))
    return next(fitting, "")


def _level(names: Iterable[str]) -> int | None:
    # A bare "name2" is as likely a second language, so it tells of no level.
    told = [level for level in range(6) if _first(list(names), _at(_CODES + _NAMES[:-1], [level]))]
    own = _first(list(names), ["shapeid", "shapename", *_PLAIN_NAMES[1:3]])
    return None if not told or (own and max(told) < DISTRICT_LEVEL) else max(told)


def is_spatial(path: Path) -> bool:
    """Whether a file, archive or folder is one for GDAL rather than a plain table."""
    name = path.name.lower().removesuffix(".gz")
    if name.endswith((".parquet", ".geoparquet")):
        from pyarrow import ArrowException, parquet

        with intact(path.name, ArrowException):
            return b"geo" in (parquet.read_schema(path).metadata or {})
    with intact(path.name):
        if name.endswith(".json"):
            with sources(path)[0].open() as stream:
                return bool(
                    re.search(rb'"(FeatureCollection|Topology|features)"', stream.read(4096))
                )
        if name.endswith(".zip") or path.is_dir():
            members = [each.lower() for each in _datasets(path)]
            plain = [each for each in members if each.endswith(".json") and "adm" not in each]
            return any(each.endswith(_SPATIAL) and each not in plain for each in members)
    return name.endswith((*_SPATIAL, ".kmz", ".sqlite"))


def read_features(source: Any, layer: str | None = None, crs: str | None = None) -> Features:
    """Read anything that GDAL opens, a GeoDataFrame, or a table of latitudes and longitudes."""
    if isinstance(source, pd.DataFrame):
        name, frame, notes = "the data frame", source, []
        if not hasattr(frame, "crs"):
            return _points(source, layer)
    else:
        path = Path(source)
        name = path.name
        if name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt", *WORKBOOKS)):
            return _points(path, layer)
        frame, notes = _open(path, layer)
    if frame.empty or not hasattr(frame, "crs"):
        raise MarchlandError(f"{name} holds no shapes. Give a file of districts' boundaries.")
    shapes = _in_degrees(frame, name, crs)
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
    return Features(shapes=shapely.points(longitude, latitude), table=table.map(tidy))


def _open(path: Path, layer: str | None) -> tuple[Any, list[str]]:
    import geopandas
    from pyogrio.errors import DataLayerError, DataSourceError

    if not path.exists():
        raise MarchlandError(f"There is no file {str(path)!r}.")
    if path.is_file() and not path.stat().st_size:
        raise MarchlandError(f"{path.name} is empty. Export or download it again.")
    try:
        # GDAL warns of what is mended or refused below.
        with intact(path.name), warnings.catch_warnings(action="ignore"):
            if path.suffix.lower() in (".parquet", ".geoparquet"):
                return geopandas.read_parquet(path), []
            dataset, chosen, notes = _choose(path, layer)
            return geopandas.read_file(dataset, layer=chosen, on_invalid="fix"), notes
    except MarchlandError:
        raise
    except (DataSourceError, DataLayerError, ValueError) as error:
        raise MarchlandError(
            f"{path.name} cannot be read as boundaries: it is truncated, damaged or another kind "
            f"of file. Export or download it again. GDAL says: {str(error)[:200]}"
        ) from None


def _datasets(path: Path) -> list[str]:
    """GDAL's addresses of a file, or of those in an archive or folder."""
    root = path.resolve().as_posix()
    if path.suffix.lower() == ".zip":
        with ZipFile(path) as archive:
            root, members = f"/vsizip/{root}", archive.namelist()
    elif path.is_dir() and path.suffix.lower() != ".gdb":
        members = [member.relative_to(path).as_posix() for member in path.rglob("*")]
    else:
        return [f"/vsigzip/{root}" if path.suffix.lower() == ".gz" else root]
    inner = {PurePosixPath(re.sub(r"(?<=\.gdb)/.*", "", member)) for member in members}
    spatial = [m for m in inner if m.suffix.lower() in _SPATIAL and not m.name.startswith(".")]
    return [f"{root}/{member}" for member in sorted(spatial)] or [root]


def _choose(path: Path, asked: str | None) -> tuple[str, str | None, list[str]]:
    """The dataset and layer to read: second-level polygons, or else the most numerous."""
    import pyogrio

    datasets = _datasets(path)
    if len(datasets) == 1 and asked is None and datasets[0].lower().endswith(_ONE_LAYER):
        return datasets[0], None, []
    layers: dict[str, tuple[str, str]] = {}
    for dataset in datasets:
        try:
            inner = [name for name, shape in pyogrio.list_layers(dataset) if shape is not None]
        except pyogrio.errors.DataSourceError:
            if len(datasets) == 1 or not dataset.lower().endswith(".json"):  # Else it is metadata.
                raise
            continue
        for name in inner:
            alone = len(inner) == 1 and len(datasets) > 1
            layers.setdefault(PurePosixPath(dataset).stem if alone else name, (dataset, name))
    if asked is not None and asked not in layers:
        raise unknown(f"layer of {path.name}", asked, layers)
    if not layers:
        raise MarchlandError(f"{path.name} holds no shapes. Give a file of districts' boundaries.")
    if asked is not None or len(layers) == 1:
        return *layers[asked or next(iter(layers))], []

    def merit(label: str) -> tuple[bool, bool, int]:
        info = pyogrio.read_info(layers[label][0], layer=layers[label][1], force_feature_count=True)
        titled = re.findall(r"adm(?:in)?(\d)", fold(label))
        level = _level(info["fields"]) or (int(titled[-1]) if titled else None)
        areas = not re.search("Point|Line", info["geometry_type"])
        return areas, level == DISTRICT_LEVEL, info["features"]

    best = max(layers, key=merit)
    others = listed([name for name in layers if name != best], 12)
    return *layers[best], [f"Read layer {best}. Choose another with --layer: {others}."]


def _in_degrees(frame: Any, name: str, crs: str | None) -> Array:
    from pyproj.exceptions import ProjError

    geometry = frame.geometry
    try:
        geometry = geometry if crs is None else geometry.set_crs(crs, allow_override=True)
        geometry = geometry if geometry.crs is None else geometry.to_crs("EPSG:4326")
    except ProjError as error:
        raise MarchlandError(
            f"{name}: {str(error)[:200]}. Name the projection, as in --crs EPSG:32633."
        ) from None
    shapes = shapely.force_2d(geometry.to_numpy())
    west, south, east, north = shapely.total_bounds(shapes)
    if max(-west, east) > 180.01 or max(-south, north) > 90.01:
        raise MarchlandError(
            f"{name}: coordinates such as {east:g}, {north:g} are not longitude and latitude. If "
            "the file has lost its projection, name it with --crs, as in EPSG:32633 (in a "
            "scenario, crs). Otherwise they may be swapped."
        )
    return shapes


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
