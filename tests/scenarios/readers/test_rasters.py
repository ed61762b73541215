"""An invented population raster, as different programs save it."""

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from numpy.testing import assert_array_equal
from rasterio.transform import from_origin

from marchland import MarchlandError, read_districts
from marchland.scenarios.data.population import read_residents

PEOPLE = np.random.default_rng(0).integers(0, 200, (10, 80))
TOTALS = PEOPLE.reshape(10, 8, 10).sum(axis=(0, 2))


@pytest.fixture
def totals(tmp_path):
    """Two countries of four districts in a row, each district ten cells wide."""
    boxes = [shapely.box(-70 + at / 10, 10, -69.9 + at / 10, 10.1) for at in range(8)]
    table = {"id": list("abcdefgh"), "country": ["Niger"] * 4 + ["Chad"] * 4}
    districts = read_districts(geopandas.GeoDataFrame(table, geometry=boxes, crs=4326))

    def read(values, kind="int32", west=-70, side=0.01, offset=0):
        grid = {"transform": from_origin(west, 10.1, side, side), "crs": 4326, "dtype": kind}
        path = tmp_path / "count.tif"
        with rasterio.open(path, "w", "GTiff", *values.shape[::-1], 1, **grid) as raster:
            raster.write(values.astype(kind), 1)
            raster.offsets = [offset]
        return read_residents(path, districts).totals

    return read


@pytest.mark.parametrize("kind", ["uint16", "int32", "uint32"])
def test_an_undeclared_no_data_is_nobody(totals, kind):
    assert_array_equal(totals(np.where(PEOPLE, PEOPLE, np.iinfo(kind).max), kind), TOTALS)


def test_offsets_and_longitudes_past_180_change_nothing(totals):
    assert_array_equal(totals(PEOPLE - 100, offset=100), TOTALS)
    assert_array_equal(totals(PEOPLE, west=290), TOTALS)


def test_cells_that_spill_over_a_border_are_not_the_neighbors_population(totals):
    found = totals(np.where(np.arange(80) < 41, PEOPLE, -1))
    assert_array_equal(found, [*TOTALS[:4], *[np.nan] * 4])


def test_cells_larger_than_the_districts_are_refused(totals):
    with pytest.raises(MarchlandError, match="larger than most districts"):
        totals(PEOPLE[:1, :4], side=0.2)
