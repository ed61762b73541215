"""Opening map files through GDAL: archives, layers and projections."""

import json
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile, is_zipfile

import shapely

from marchland.scenarios.data.receipt import listed
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.limits import check_archive
from marchland.scenarios.readers.sources import Source, existing, intact, member, sources
from marchland.scenarios.readers.unit_columns import DISTRICT_LEVEL, level_of
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown

_ONE_LAYER = (".geojson", ".shp", ".fgb")
_SPATIAL = (*_ONE_LAYER, ".json", ".topojson", ".gpkg", ".kml", ".gml", ".gdb", ".tab")
#: A proxy that cannot be parsed, and no remote file allowed, since one could name its own proxy.
_OFFLINE = dict.fromkeys(
    ("GDAL_HTTP_PROXY", "GDAL_HTTPS_PROXY", "CPL_VSIL_CURL_ALLOWED_FILENAME"), "offline://"
)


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


def open_layer(path: Path, layer: str | None) -> tuple[Any, list[str]]:
    """A file's layer as a GeoDataFrame, and a note if it was chosen among several."""
    import geopandas
    from pyogrio.errors import DataLayerError, DataSourceError

    existing(path)
    try:
        # GDAL warns of what is mended or refused below.
        with intact(path.name), _offline(), warnings.catch_warnings(action="ignore"):
            if path.suffix.lower() in (".parquet", ".geoparquet"):
                return geopandas.read_parquet(path), []
            if path.is_file() and is_zipfile(path):
                check_archive(path.name, path)
            elif path.suffix.lower() == ".gz":
                sources(path)[0].read()  # GDAL would unpack it with no limit.
            dataset, chosen, notes = _choose(path, layer)
            frame = geopandas.read_file(dataset, layer=chosen, on_invalid="fix")
            if dataset.lower().removesuffix(".gz").endswith((".geojson", ".json")):
                _check_features(_source(path, dataset), frame)
            return frame, notes
    except MarchlandError:
        raise
    except (DataSourceError, DataLayerError, ValueError) as error:
        raise MarchlandError(
            f"{path.name} cannot be read as boundaries: it is truncated, damaged or another kind "
            f"of file. Export or download it again. GDAL says: {str(error)[:200]}"
        ) from None


def _source(path: Path, dataset: str) -> Source:
    """The file or archive member that one of GDAL's addresses stands for."""
    inner = dataset.rpartition(path.resolve().as_posix())[2].lstrip("/")
    return member(path, inner) if dataset.startswith("/vsizip/") else sources(path / inner)[0]


def _check_features(source: Source, frame: Any) -> None:
    """Refuse GeoJSON of which GDAL has skipped a feature or a shape, as it does without a word."""
    # Coordinates play no part here, and would fill the memory.
    decoder = json.JSONDecoder(object_hook=lambda each: each | {"coordinates": None}, strict=False)
    found = decoder.raw_decode(source.text().lstrip())[0]  # A sequence of features goes on.
    features = found.get("features", []) if isinstance(found, dict) else []
    shapes = frame.geometry.to_numpy() if len(features) == len(frame) else None
    for number, each in enumerate(features):
        feature = each if isinstance(each, dict) else {}
        if shapes is None:
            unread = feature.get("type") != "Feature"
        else:
            unread = shapes[number] is None and feature.get("geometry", "absent") is not None
        if unread:
            raise MarchlandError(
                f"{source.name}, feature {number + 1} ({_words(feature.get('properties'))}) cannot "
                'be read. It needs "type": "Feature" and a valid "geometry". Correct it, or export '
                "the file again."
            )


def _words(properties: Any) -> str:
    values = properties.values() if isinstance(properties, dict) else []
    return listed([value[:40] for value in values if isinstance(value, str)], 3) or "unnamed"


@contextmanager
def _offline() -> Iterator[None]:
    """Keep GDAL from following the web addresses in a file."""
    import pyogrio

    before = {name: pyogrio.get_gdal_config_option(name) for name in _OFFLINE}
    pyogrio.set_gdal_config_options(_OFFLINE)
    exempt = {name: os.environ.pop(name) for name in ("no_proxy", "NO_PROXY") if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(exempt)
        pyogrio.set_gdal_config_options(before)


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
        level = level_of(info["fields"]) or (int(titled[-1]) if titled else None)
        areas = not re.search("Point|Line", info["geometry_type"])
        return areas, level == DISTRICT_LEVEL, info["features"]

    best = max(layers, key=merit)
    others = listed([name for name in layers if name != best], 12)
    return *layers[best], [f"Read layer {best}. Choose another with --layer: {others}."]


def in_degrees(frame: Any, name: str, crs: str | None) -> Array:
    """A GeoDataFrame's shapes in longitude and latitude."""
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
