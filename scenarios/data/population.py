"""Where people live: from population rasters, or approximated from tables by district."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import shapely

from marchland.scenarios.data.district_tables import read_population
from marchland.scenarios.data.receipt import listed
from marchland.scenarios.geography.adjacency import KM_PER_DEGREE
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.readers.rasters import Unit, cells_within, is_raster, read_raster
from marchland.scenarios.readers.table import Tabular, one_or_more
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.exposure.residents import RADIUS_KM, Residents

#: GeoTIFF files, or tables by district. A region may have one for each country.
PopulationSources: TypeAlias = Tabular | Sequence[Tabular]

#: How many cells span the radius at most, for a raster and for an even spread.
CELLS_ACROSS, EVEN_CELLS_ACROSS = 8, 2.5
#: Pixels are given their districts at about this size, however wide the radius.
PLACED_KM = 1.0
MAX_EVEN_CELLS = 4_000_000
_READ_AS = {"count": "people in each cell", "density": "people per km²"}


def read_residents(
    sources: PopulationSources,
    districts: Districts,
    *,
    radius_km: float = RADIUS_KM,
    unit: Unit | None = None,
    column: str | None = None,
    before: np.datetime64 | None = None,
) -> Residents:
    """Read where people live. Each district takes the source that gives it most people.

    Parameters
    ----------
    radius_km
        How near an event must be to expose someone.
    unit
        Whether rasters hold counts or densities, if neither they nor their names say.
    column, before
        For tables, as for :func:`read_population`.
    """
    files: list[Any] = one_or_more(sources)
    if not any(map(is_raster, files)):
        tables = [read_population(each, districts, column, before) for each in files]
        return spread_evenly(np.fmax.reduce(tables), districts, radius_km)
    if not all(map(is_raster, files)) or districts.shapes is None:
        raise MarchlandError(
            "A population raster needs districts with boundaries, and no table beside it. Give "
            "only rasters, or only tables."
        )
    size, cell_km = len(districts.world), radius_km / CELLS_ACROSS
    parts, totals, names = [], [], []
    for path in map(Path, files):
        cells, covered, read_as = read_raster(path, districts.shapes, min(cell_km, PLACED_KM), unit)
        sums = cells.groupby("district")["people"].sum().reindex(range(size)).to_numpy()
        parts.append(cells)
        # One country's raster spills a few cells over its border, which are no one's total.
        covered &= ~np.isnan(sums)
        reached = pd.Series(covered).groupby(np.array(districts.countries or [""] * size))
        share = reached.transform("mean").to_numpy()
        totals.append(np.where(covered & (share > share.max() / 2), sums, np.nan))
        names.append(f"{path.name} (read as {_READ_AS[read_as]})")
    known = ~np.isnan(np.fmax.reduce(totals))
    best = np.where(known, np.nan_to_num(totals, nan=-1).argmax(axis=0), -1)
    cells = pd.concat([each[best[each["district"]] == n] for n, each in enumerate(parts)])
    if cell_km >= 2 * PLACED_KM:
        cells = _merged(cells[cells["people"] > 0], cell_km)
    return _residents(cells, known, radius_km, f"People are from {listed(names)}.", False)


def spread_evenly(people: Array, districts: Districts, radius_km: float = RADIUS_KM) -> Residents:
    """Each district's people spread over its area, or else at its center if it has one."""
    size, centers = len(people), districts.world.centers
    if centers is None:
        none = np.zeros(0, dtype=np.int32)
        nowhere = np.zeros((0, 2))
        return Residents(
            points=nowhere, people=none, district=none, totals=people, approximate=True
        )
    points, district = centers, np.arange(size)
    how = "all were put at each place's point."
    if districts.shapes is not None:
        grid, within = _grid(districts.shapes, radius_km / EVEN_CELLS_ACROSS)
        small = np.setdiff1d(district, within)
        points, district = np.concatenate([grid, centers[small]]), np.append(within, small)
        how = (
            "its people were spread evenly over its area. People and violence both gather in "
            "towns, so the true figure is usually higher. A population raster gives it."
        )
    share = 1 / np.bincount(district, minlength=size)[district]
    cells = pd.DataFrame(points, columns=["latitude", "longitude"])
    cells = cells.assign(district=district, people=np.nan_to_num(people)[district] * share)
    source = f"People exposed are approximate. Only each district's total is known, so {how}"
    return _residents(cells, ~np.isnan(people), radius_km, source, True)


def _grid(shapes: Array, cell_km: float) -> tuple[Array, Array]:
    """Evenly spaced points within some shapes, and the shape that holds each."""
    from rasterio.transform import from_origin

    west, south, east, north = shapely.total_bounds(shapes)
    step = max(cell_km / KM_PER_DEGREE, np.sqrt((east - west) * (north - south) / MAX_EVEN_CELLS))
    size = int((north - south) / step) + 1, int((east - west) / step) + 1
    within = cells_within(shapes, from_origin(west, north, step, step), size)
    row, column = np.nonzero(within >= 0)
    points = np.column_stack([north - (row + 0.5) * step, west + (column + 0.5) * step])
    return points, within[row, column]


def _merged(cells: pd.DataFrame, cell_km: float) -> pd.DataFrame:
    """Larger cells, each within one district and at the mean place of its people."""
    axes = ["latitude", "longitude"]
    blocks = (cells[axes].to_numpy() * KM_PER_DEGREE // cell_km).T
    weighted = cells[axes].mul(cells["people"], axis=0).assign(people=cells["people"])
    sums = weighted.groupby([cells["district"].to_numpy(), *blocks]).sum()
    sums[axes] = sums[axes].div(sums["people"], axis=0)
    return sums.assign(district=sums.index.get_level_values(0))


def _residents(
    cells: pd.DataFrame, known: Array, radius_km: float, source: str, approximate: bool
) -> Residents:
    cells = cells.sort_values("district", kind="stable")
    # Rounding the running sum gives whole people, and loses none where they are thinly spread.
    people = np.diff(cells["people"].to_numpy().cumsum().round(), prepend=0).astype(np.int32)
    cells, people = cells[people > 0], people[people > 0]
    district = cells["district"].to_numpy(dtype=np.int32, copy=True)
    return Residents(
        points=cells[["latitude", "longitude"]].to_numpy(),
        people=people,
        district=district,
        totals=np.where(known, np.bincount(district, people, len(known)), np.nan),
        radius_km=radius_km,
        source=source,
        approximate=approximate,
    )
