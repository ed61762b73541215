"""People exposed, against distances worked out cell by cell. The rasters are invented."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import from_origin

import marchland
from marchland.analysis.forecast.exposure import observed_exposure
from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.data.population import read_residents
from marchland.scenarios.presets.fictional import country_folder
from marchland.simulation.distance import haversine_km
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.exposure.sites import Sites

STEP = 0.01
LATITUDE, LONGITUDE = np.meshgrid(
    60.5 - STEP * (np.arange(50) + 0.5), 30 + STEP * (np.arange(100) + 0.5), indexing="ij"
)
PEOPLE = np.random.default_rng(0).integers(0, 200, LATITUDE.shape).astype(float)
AREA_KM2 = (111.195 * STEP) ** 2 * np.cos(np.radians(LATITUDE))
TOWNS = np.array([[60.25, 30.2], [60.25, 30.49], [60.27, 30.5]])


@pytest.fixture(scope="module")
def halves():
    boxes = [shapely.box(30, 60, 30.5, 60.5), shapely.box(30.5, 60, 31, 60.5)]
    table = {"id": ["west", "east"], "province": "Both"}
    return marchland.read_districts(geopandas.GeoDataFrame(table, geometry=boxes, crs=4326))


@pytest.fixture
def raster(tmp_path):
    def save(values, name="people_count.tif", corner=(30, 60.5), step=STEP, crs=4326, **keys):
        keys |= {"height": len(values), "width": values.shape[1], "count": 1, "dtype": "float32"}
        transform = from_origin(*corner, step, step)
        with rasterio.open(tmp_path / name, "w", crs=crs, transform=transform, **keys) as file:
            file.write(values, 1)
        return tmp_path / name

    return save


def by_hand(points, radius_km=5):
    distances = haversine_km(LATITUDE[..., None], LONGITUDE[..., None], *np.transpose(points))
    near = PEOPLE * (distances.min(axis=-1) <= radius_km)
    return np.array([near[:, :50].sum(), near[:, 50:].sum()])


def events_at(points, days=700):
    latitude, longitude = np.resize(points, (days // 2, 2)).T
    dates = pd.date_range("2020-01-01", periods=days // 2, freq="2D")
    return pd.DataFrame({"date": dates, "latitude": latitude, "longitude": longitude, "deaths": 1})


@pytest.mark.parametrize(("radius_km", "error"), [(2, 0), (5, 0), (20, 0.03)])
def test_each_person_counts_once_where_they_live(halves, raster, radius_km, error):
    residents = read_residents(raster(PEOPLE), halves, radius_km=radius_km)
    assert_allclose(residents.exposed(TOWNS), by_hand(TOWNS, radius_km), rtol=error)
    assert_array_equal(residents.totals, by_hand(TOWNS, 1000))


def test_a_density_gives_the_same_people(halves, raster):
    residents = read_residents(raster(PEOPLE / AREA_KM2, "xyz_pd_2020_1km.tif"), halves)
    assert_allclose(residents.exposed(TOWNS), by_hand(TOWNS), rtol=0.002)


def test_a_fine_raster_is_summed_and_loses_nobody(halves, raster):
    path = raster(np.full((500, 1000), 0.3), "xyz_ppp_2020.tif", step=STEP / 10)
    residents = read_residents(path, halves)
    assert len(residents.people) < 500 * 1000 / 40
    assert residents.totals.sum() == 150_000
    in_circle = 30 * np.pi * 25 / AREA_KM2[25, 0]
    assert residents.exposed(TOWNS[:1])[0] == pytest.approx(in_circle, rel=0.03)


def test_a_projected_raster_of_square_kilometers_needs_no_unit(halves, raster):
    path = raster(np.full((90, 90), 100.0), "grid.tif", (320_000, 6_730_000), 1000, crs=32636)
    exposed = read_residents(path, halves).exposed(TOWNS[:1])
    assert exposed[0] == pytest.approx(100 * np.pi * 25, rel=0.05)


def test_a_raster_that_does_not_say_what_it_holds_is_asked_about(halves, raster):
    with pytest.raises(ChoiceNeededError, match="--population-unit") as asked:
        read_residents(path := raster(PEOPLE, "population.tif"), halves)
    assert (asked.value.key, sorted(asked.value.choices)) == (
        "population_unit",
        ["count", "density"],
    )
    assert read_residents(path, halves, unit="density").totals.sum() == pytest.approx(
        (PEOPLE * AREA_KM2).sum(), rel=1e-3
    )


def test_a_district_off_the_raster_is_unknown_until_another_covers_it(halves, raster):
    west = raster(PEOPLE[:, :60], "west_count.tif")
    east = raster(np.where(LONGITUDE > 30.45, PEOPLE, -99999), "east_count.tif")
    assert np.isnan(read_residents(west, halves).totals).tolist() == [False, True]
    assert_array_equal(read_residents([east, west], halves).exposed(TOWNS), by_hand(TOWNS))


def test_bad_rasters_are_refused_by_name(halves, raster):
    with pytest.raises(MarchlandError, match="covers none"):
        read_residents(raster(PEOPLE, corner=(0, 0)), halves)
    path = raster(PEOPLE)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(MarchlandError, match="truncated"):
        read_residents(path, halves)


def test_a_table_is_spread_evenly_and_the_brief_says_so(halves):
    table = pd.DataFrame({"id": ["west", "east"], "population": [153_000, 1]})
    result = marchland.forecast(events_at(TOWNS[:1]), halves, population=table, draws=40)
    area_km2 = AREA_KM2[:, :50].sum()
    before = result.totals("district")["exposed_before"]
    assert before[0] == pytest.approx(153_000 * np.pi * 25 / area_km2, rel=0.1)
    assert "spread evenly" in result.report().html()


def test_fewer_events_never_expose_more_and_blocks_do_not_matter(halves, raster):
    random = np.random.default_rng(1)
    points = random.uniform([60, 30], [60.5, 31], (150, 2))
    panel = marchland.read_history(events_at(points), halves).panel
    sites = Sites.fit(panel, read_residents(raster(PEOPLE), halves))
    more = random.poisson(4, (3, 2, 50))
    fewer = random.binomial(more, 0.5)
    many, few = (sites.newly_exposed(each, 7, np.arange(50)) for each in (more, fewer))
    assert (few.cumsum(axis=0) <= many.cumsum(axis=0)).all()
    assert few.sum() < many.sum()
    assert (many.sum(axis=0) <= sites.residents.totals[:, None]).all()
    assert_array_equal(sites.newly_exposed(more.sum(0)[None], 7, np.arange(50))[0], many.sum(0))
    assert_array_equal(sites.newly_exposed(more[..., 9:10], 7, [9]), many[..., 9:10])


def test_a_war_in_three_towns_is_forecast_to_expose_their_people(halves, raster, tmp_path):
    out = tmp_path / "out"
    result = marchland.forecast(
        events_at(TOWNS), halves, population=raster(PEOPLE), draws=60, out=out
    )
    table = pd.read_csv(out / "forecast.csv")
    total = table[table["month"] == "total"].set_index("level")
    assert_array_equal(total.loc["district", "exposed_before"], by_hand(TOWNS))
    assert total.loc["province", "exposed_median"] == by_hand(TOWNS).sum()
    months = result.monthly("all", "exposed_mean")
    assert months.max() <= total.loc["all", "exposed_mean"] < months.sum() / 3
    draws = pd.read_parquet(out / "draws.parquet")
    assert draws["exposed"].sum() / 60 == pytest.approx(total.loc["all", "exposed_mean"])
    assert set(result.scores.query("outcome == 'exposed'")["model"]) > {"marchland", "last_value"}


def test_a_run_has_the_outcome_in_the_step_of_its_events():
    folder = country_folder()
    scenario = {
        "districts": {"file": str(folder / "districts.geojson")},
        "history": {"files": str(folder / "events.csv")},
        "tables": {"people": {"file": str(folder / "population.csv")}},
        "run": {"steps": 3, "outcomes": ["events", "exposed"]},
        "rules": {"violence": {"type": "event_process"}, "people": {"type": "exposure"}},
        "interventions": {"peace": {"target": "event_rate", "scale": 0, "start": 2}},
    }
    engine = marchland.load_scenario(scenario).engine("peace", 8)
    engine.step()
    assert (engine.state["exposed"].sum(axis=0) > 0).all()
    engine.step()
    assert not engine.state["exposed"].any()
    settings = {"run.outcomes": ["exposed"], "run.replicates": 2}
    assert " people exposed" in marchland.run(scenario, settings=settings).finding


@pytest.mark.parametrize(("radius_km", "people"), [(5, 9_642_763), (2, 2_785_885)])
def test_afghanistans_observed_exposure(shared, radius_km, people):
    folder = shared / "data/afghanistan"
    files = folder / "events.csv.gz", folder / "districts.geojson"
    history = marchland.read_history(*files, since="2020-07", until="2020-12")
    raster = folder / "people_per_km2_2020.tif"
    residents = read_residents(raster, history.districts, radius_km=radius_km)
    assert observed_exposure(history.panel, residents, 0, 6).sum() == pytest.approx(people, 0.01)
