import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_array_equal

from marchland.scenarios.data.history import read_placed
from marchland.scenarios.geography.districts import read_districts
from marchland.scenarios.geography.spatial import containing
from marchland.simulation.errors import MarchlandError


def placed(events, districts, **keys):
    rows, found, _ = read_placed(events, districts, **keys)
    return [found.world.ids[at] for at in rows.frame["position"] if at >= 0], rows.receipt


def test_points_fall_where_a_spatial_join_puts_them():
    random = np.random.default_rng(2)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(random.random((60, 2)))))
    frame = geopandas.GeoDataFrame(geometry=shapely.buffer(cells, -0.01), crs=4326)
    x, y = random.uniform(-0.5, 1.5, (2, 5000))
    points = geopandas.GeoDataFrame(geometry=shapely.points(x, y), crs=4326)

    expected = points.sjoin(frame, how="left")["index_right"].fillna(-1)

    assert_array_equal(containing(read_districts(frame), y, x), expected)


@pytest.mark.parametrize("order", [1, -1])
def test_events_on_borders_in_gaps_and_offshore_get_one_district(geojson, acled, order):
    boxes = [("b", (31, 1, 32, 2)), ("a", (30, 1, 31, 2)), ("c", (32.00001, 1, 33, 2))]
    districts = geojson(*(({"id": code}, box) for code, box in boxes[::order]))
    events = acled(*({"longitude": x} for x in (31, 32.000004, 33.04, 33.05, 30.5)))

    ids, receipt = placed(events, districts)

    assert ids == ["a", "b", "c", "a"]
    assert receipt.set_aside == {"over 5 km from any district": 1}


def test_a_neighbors_events_are_not_pulled_over_the_border(acled, squares):
    events = acled({}, {"longitude": 33.01, "country": "Farland"})

    assert placed(events, squares)[1].set_aside == {"in another country than the districts": 1}


def test_vague_events_make_no_hotspot_unless_the_units_are_provinces(ucdp, acled, squares):
    events = ucdp(*({"where_prec": code} for code in (1, 3, 4, 6)))

    ids, receipt = placed(events, squares)

    assert (len(ids), receipt.vague_share) == (2, 0.5)
    assert len(placed(events, squares, level="province")[0]) == 3
    assert len(placed(events, squares, vague="keep")[0]) == 4
    assert len(placed(acled({}, {"geo_precision": 3}), squares)[0]) == 1


def test_names_are_matched_within_provinces_and_misses_get_suggestions(geojson, write):
    units = [("1", "Centre", "North"), ("2", "Centre", "South"), ("3", "NA", "South")]
    units.append(("4", "Ségou", "South"))
    districts = geojson(
        *(
            ({"id": code, "name": name, "province": above}, (n, 0, n + 1, 1))
            for n, (code, name, above) in enumerate(units)
        )
    )
    rows = [("centre", "South state"), ("NA", ""), ("SEGOU district", ""), ("1", "")]
    rows += [("Centre", ""), ("Segu", "")]
    events = write([{"date": "2020-01-15", "district": d, "province": p} for d, p in rows])

    ids, receipt = placed(events, districts)

    assert ids == ["2", "3", "4", "1"]
    assert "'Centre' (several districts: 1, 2), 'Segu' (did you mean 'Ségou'?)" in receipt.notes[-1]
    assert placed(events, districts, match={"Segu": "4"})[0][-1] == "4"


def test_events_go_to_the_nearest_point_within_reach(write, acled):
    camps = write("camp,lat,lon\na,1.5,30\nb,1.5,30.4\n")

    ids, receipt = placed(acled(*({"longitude": x} for x in (30.1, 30.3, 30.8, 31))), camps)

    assert ids == ["a", "b", "b"]
    assert receipt.set_aside == {"over 50 km from any district": 1}


def test_swapped_coordinates_and_the_wrong_country_are_named(acled, squares):
    swapped = acled({"latitude": 30.5, "longitude": 1.5})

    with pytest.raises(MarchlandError, match="look swapped"):
        placed(swapped, squares)
    columns = {"latitude": "longitude", "longitude": "latitude"}
    assert placed(swapped, squares, columns=columns)[0] == ["west"]
    with pytest.raises(MarchlandError, match=r"wrong country's boundaries.*in Examplia"):
        placed(acled({"latitude": -20}), squares)


def test_a_few_events_along_a_neighbors_edge_do_not_make_it_the_right_country(acled, squares):
    elsewhere = [{"latitude": 3}] * 20

    with pytest.raises(MarchlandError, match="wrong country"):
        placed(acled({"latitude": 1.99}, *elsewhere), squares)
    assert placed(acled({"latitude": 1.5}, *elsewhere), squares)[0] == ["west"]


def test_real_files_that_do_not_belong_together_are_noticed(shared):
    data = shared / "data"
    nigeria = read_districts(data / "nigeria" / "districts.geojson")
    rows = pd.read_csv(data / "nigeria" / "events.csv.gz", skiprows=[1])
    # Most of Nigeria still lies in Nigeria when the two are swapped.
    swapped = rows.assign(latitude=rows["longitude"], longitude=rows["latitude"])

    with pytest.raises(MarchlandError, match="look swapped"):
        placed(swapped, nigeria)
    with pytest.raises(MarchlandError, match="wrong country"):
        placed(data / "somalia" / "events.csv.gz", nigeria)
    with pytest.raises(MarchlandError, match="wrong country"):
        placed(data / "world" / "events.csv.gz", nigeria, countries="Cameroon")
    receipt = placed(rows, nigeria)[1]
    assert (receipt.set_aside, receipt.events) == ({}, 4603)
    assert 0 < receipt.unplaced_events < 390  # Some of the vague rows name a district.
