"""A GeoTIFF of population, as points with their people and their districts."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import shapely

from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.files import note_input
from marchland.scenarios.geography.adjacency import KM_PER_DEGREE
from marchland.scenarios.readers.sources import existing
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

Unit = Literal["count", "density"]

MAX_PIXELS, STRIP_PIXELS = 5_000_000_000, 8_000_000
MOST_PEOPLE = 10**10
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
#: What a band's unit, or else a file's name, says: WorldPop's, GHSL's, GPW's and LandScan's words.
_WORDS: dict[Unit, str] = {
    "density": r"\b(density|dens|pd|(per|people|persons) (sq |square )?(km2?|sqkm|kilomet\w+))\b",
    "count": r"\b(counts?|ppp|per (pixel|cell)|ghs pop|landscan|pop \d{4} (cn|uc))\b",
}


def is_raster(source: Any) -> bool:
    """Whether a source is a TIFF file, by its first bytes."""
    if isinstance(source, pd.DataFrame) or not Path(source).is_file():
        return False
    with Path(source).open("rb") as file:
        return file.read(4) in _TIFF_STARTS


def read_raster(
    path: Path, shapes: Array, cell_km: float, unit: Unit | None
) -> tuple[pd.DataFrame, Array, Unit]:
    """Read the part of a raster that lies under some shapes. Pixels are summed up to ``cell_km``.

    Returns
    -------
    cells
        ``latitude``, ``longitude``, ``people`` and ``district`` of each cell that has a value.
    covered
        Which shapes lie within the raster, all but a tenth.
    unit
        Whether its values were read as people in each pixel, or for each square kilometer.
    """
    with _opened(path) as raster:
        return _read(raster, path.name, shapes, cell_km, unit)


def raster_grid(path: Path) -> tuple[int, int, str]:
    """A raster's numbers of columns and rows, and its projection."""
    with _opened(path) as raster:
        return raster.width, raster.height, raster.crs.to_string()


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import rasterio

    note_input(existing(path))
    try:
        # No other driver is allowed, since some formats name web addresses to fetch.
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"),
            rasterio.open(path.resolve(), driver="GTiff") as raster,
        ):
            if raster.crs is None or raster.transform.b or raster.count != 1:
                raise MarchlandError(
                    f"{path.name} is no population grid: that has one band, a projection and north "
                    "at the top. Give the total population, as its publisher saved it."
                )
            yield raster
    except rasterio.errors.RasterioError:
        raise MarchlandError(
            f"{path.name} cannot be read as a GeoTIFF: it is truncated or damaged. Download it "
            "again."
        ) from None


def cells_within(
    shapes: Array, transform: Any, size: tuple[int, int], touched: bool = False
) -> Array:
    """The position of the shape at each cell's center, or that it has ``touched``; else -1."""
    from rasterio.features import rasterize

    order = np.argsort(-shapely.area(shapes), kind="stable")  # The smaller of two shapes wins.
    burned = zip(shapes[order], order.tolist(), strict=True)
    return rasterize(burned, size, fill=-1, transform=transform, all_touched=touched, dtype="int32")


def _read(
    raster: Any, name: str, shapes: Array, cell_km: float, unit: Unit | None
) -> tuple[pd.DataFrame, Array, Unit]:
    from pyproj import Transformer
    from rasterio.windows import Window

    project = Transformer.from_crs("EPSG:4326", raster.crs, always_xy=True)
    shapes = shapely.transform(shapes, project.transform, interleaved=False)
    if raster.crs.is_geographic and raster.bounds.right > 181:  # Longitudes from 0 to 360.
        west = shapely.bounds(shapes)[:, 2] < raster.bounds.left
        shapes[west] = shapely.transform(shapes[west], lambda points: np.add(points, [360, 0]))
    inside = shapely.area(shapely.clip_by_rect(shapes, *shapely.box(*raster.bounds).bounds))
    if not inside.any():
        raise MarchlandError(f"{name} covers none of the districts. Is it another country's?")
    corners = np.array(~raster.transform * shapely.total_bounds(shapes[inside > 0]).reshape(2, 2).T)
    left, top = np.floor(corners.min(axis=1)).clip(0).astype(int)
    right, bottom = np.minimum(np.ceil(corners.max(axis=1)), raster.shape[::-1]).astype(int)
    window = Window(left, top, right - left, bottom - top)
    if window.width * window.height > MAX_PIXELS:
        raise MarchlandError(f"{name} has over {MAX_PIXELS:,} pixels here. Give a 1 km raster.")

    def place(row: Array, column: Array) -> Array:
        x, y = raster.transform * (left + column, top + row)
        return np.array(project.transform(x, y, direction="INVERSE"))[::-1]

    def area_km2(row: Array, column: Array, side: int) -> Array:
        corner = place(row, column)
        down, across = place(row + side, column) - corner, place(row, column + side) - corner
        degrees = np.abs(down[0] * across[1] - down[1] * across[0])
        return degrees * KM_PER_DEGREE**2 * np.cos(np.radians(corner[0] + down[0] / 2))

    pixel_km2 = area_km2(np.array([window.height / 2]), np.array([window.width / 2]), 1)[0]
    if abs(raster.transform.determinant) > np.median(shapely.area(shapes)):
        raise MarchlandError(
            f"The cells of {name}, of about {pixel_km2:,.0f} km², are larger than most districts, "
            "so one would get the people of several. Give a finer raster, or a table by district."
        )
    unit = unit or _unit(raster, name, pixel_km2)
    side = max(int(cell_km / np.sqrt(pixel_km2)), 1)
    land = np.array([shapely.union_all(shapes)]) if side > 1 else None
    sums = np.concatenate(list(_block_sums(raster, window, side, land)))
    coarse = raster.window_transform(window) * raster.transform.scale(side)
    district = cells_within(shapes, coarse, sums.shape)
    if side > 1:  # A block on the map's edge holds only the map's people, wherever its center is.
        district = np.where(district < 0, cells_within(shapes, coarse, sums.shape, True), district)
    row, column = np.nonzero((district >= 0) & ~np.isnan(sums))
    people = sums[row, column].astype(float)
    if unit == "density":
        people *= area_km2(row * side, column * side, side) / side**2
    if not 0 < people.sum() < MOST_PEOPLE:
        raise MarchlandError(
            f"{name} gives the districts {people.sum():,.0f} people. Is it their population?"
        )
    latitude, longitude = place((row + 0.5) * side, (column + 0.5) * side)
    longitude = np.where(longitude > 180, longitude - 360, longitude)
    cells = {"latitude": latitude, "longitude": longitude, "people": people}
    covered = inside >= 0.9 * shapely.area(shapes)
    return pd.DataFrame(cells | {"district": district[row, column]}), covered, unit


def _block_sums(raster: Any, window: Any, side: int, land: Array | None) -> Iterator[Array]:
    """Strips of sums over square blocks of the pixels on ``land``; NaN where there are none."""
    rows = max(STRIP_PIXELS // (window.width * side), 1) * side
    columns, kind = np.arange(0, window.width, side), np.dtype(raster.dtypes[0])
    largest = np.iinfo(kind).max if kind.kind in "iu" and kind.itemsize > 1 else MOST_PEOPLE
    for top in range(0, window.height, rows):
        strip = type(window)(
            window.col_off, window.row_off + top, window.width, min(rows, window.height - top)
        )
        stored = raster.read(1, window=strip, masked=True, out_dtype="float32")
        values = (stored.data * raster.scales[0] + raster.offsets[0]).astype(np.float32)
        # Some files do not declare their no-data, which is then negative or as large as can be.
        known = ~np.ma.getmaskarray(stored) & (values >= 0) & (stored.data < largest)
        if land is not None:
            known &= cells_within(land, raster.window_transform(strip), values.shape) == 0
        sums, counts = (
            np.add.reduceat(np.add.reduceat(each, columns, 1), np.arange(0, len(each), side), 0)
            for each in (np.where(known, values, 0), known)
        )
        yield np.where(counts, sums, np.nan)


def _unit(raster: Any, name: str, pixel_km2: float) -> Unit:
    for text in (f"{raster.units[0]} {raster.descriptions[0]}", name):
        words = re.sub(r"[\W_]+", " ", text.casefold().replace("\N{SUPERSCRIPT TWO}", "2"))
        told = [unit for unit, pattern in _WORDS.items() if re.search(pattern, words)]
        if len(told) == 1:
            return told[0]
    if raster.crs.is_projected and abs(pixel_km2 - 1) < 0.01:
        return "count"  # Both readings agree.
    question = f"Does {name} give the people in each cell (count), or per km² (density)?"
    raise ChoiceNeededError(
        f"{question} It does not say, and its cells are about {pixel_km2:.2g} km². Give "
        "--population-unit count or density (in a scenario, unit).",
        question,
        "population_unit",
        list(_WORDS),
    )
