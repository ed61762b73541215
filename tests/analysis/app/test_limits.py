"""What a visitor may name, upload and ask for."""

import gzip
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from numpy.testing import assert_allclose

from marchland import demo_scenario
from marchland.analysis.app import limits, turns
from marchland.analysis.app.ensemble import bands
from marchland.analysis.app.forecasting import FORECASTS
from marchland.analysis.results.records import plain
from marchland.scenarios.data.history import HistorySettings
from marchland.scenarios.document import with_changes
from marchland.scenarios.presets.fictional import country_folder, write_country


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rules.society.map": "../private.csv"}, "not among those"),
        ({"rules.society.map": "../absent.csv"}, "not among those"),
        ({"rules.society.map": "events.csv"}, "not among those"),
        ({"rules.society.gain": {"draws": "events.csv", "column": "id"}}, "not among those"),
        ({"run.steps": {"draws": "events.csv"}}, "no table of draws"),
        ({"districts.name": "id"}, "not among those"),
        ({"districts": {"generate": {"type": "graphml", "file": "map.csv"}}}, "not among those"),
        ({"districts": {"generate": {"type": "voronoi", "districts": 10**5}}}, "2,000 districts"),
        ({"districts.crs": "+init=../private.csv"}, "as a code"),
        ({"rules.society.max_iterations": "100000"}, "1,000 iterations"),
        ({"run.outcomes": ["population"]}, "only the columns"),
    ],
)
def test_a_kept_work_names_no_other_file_and_keeps_within_limits(
    new_page, tmp_path, changes, message
):
    (tmp_path / "private.csv").write_text("source,target,weight\na,b,1\n", encoding="utf-8")
    page = new_page(write_country(tmp_path / "served"))
    text = tomli_w.dumps(with_changes(page.document, changes))
    assert message in page.answer("restore", text=text)["error"]


def test_an_upload_cannot_be_named_as_a_path(page):
    (key,) = page.upload(country_folder() / "map.csv")["files"].values()
    for name in ("../map.csv", "map.geojson"):
        assert "not the name of an uploaded" in page.refusal("open_files", files={name: key})


def test_too_large_an_ensemble_is_refused(page, monkeypatch):
    monkeypatch.setattr(limits, "ENSEMBLE_CELLS", 200 * demo_scenario().setup.size * 10)
    assert "at most 10 steps" in page.answer("ensemble", field="events")["error"]


@pytest.mark.parametrize(
    "name", ["d.geojson", "d.gpkg", "d.fgb", "d.kml", "d.gml", "d.parquet", "d.shp", "d.gdb"]
)
def test_boundaries_come_in_the_formats_that_the_commands_read(zipped, page, tmp_path, name):
    import geopandas

    shapes = geopandas.read_file(country_folder() / "districts.geojson")[:9].to_crs(3857)
    save = shapes.to_parquet if name == "d.parquet" else shapes.to_file
    save(tmp_path / name, **{"driver": "KML"} if name == "d.kml" else {})
    file = [tmp_path / name]
    if name in ("d.shp", "d.gdb"):
        parts = filter(Path.is_file, tmp_path.rglob("*"))
        file = "../d.zip", zipped({f"in/{p.relative_to(tmp_path)}": p.read_bytes() for p in parts})

    assert page.give("districts", *file)["problem"] is None
    page.edit("use_own_data")

    found, expected = page.tab.session.setup.world.centers, demo_scenario().setup.world.centers[:9]
    assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-6)


def test_an_upload_must_be_what_its_name_says(zipped, page, monkeypatch):
    other_format = b"<OGRVRTDataSource></OGRVRTDataSource>"
    for suffix in ("geojson", "json", "jsonl", "kml", "gml", "mmp", "gpkg", "shp", "fgb", "tif"):
        assert "not a" in page.upload(f"d.{suffix}", other_format)["error"]
        assert "not a" in page.upload("d.zip", zipped({f"d.{suffix}": other_format}))["error"]
    assert "does not take" in page.upload("d.vrt", other_format)["error"]
    assert "holds no" in page.upload("d.zip", zipped({"d.gdb": other_format}))["error"]
    assert "damaged" in page.upload("e.csv.gz", b"\x1f\x8b cut")["error"]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE VIRTUAL TABLE other USING fts5(text)")
        assert "not a" in page.upload("d.gpkg", database.serialize())["error"]
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    assert "unpacked" in page.upload("e.csv.gz", gzip.compress(b"0" * 2000))["error"]
    assert "unpacked" in page.upload("d.zip", zipped({"e.csv": b"0" * 2000}))["error"]


def opened_with(page, changes, *files, arm=None):
    """The reply to opening the invented country's files, and these, under a changed scenario."""
    own = [(each,) for each in country_folder().iterdir() if each.suffix in (".csv", ".geojson")]
    work = page.tab.now.work.with_extras(source="uploaded", arm=arm)
    text = replace(work, document=with_changes(work.document, changes)).text
    sent = {}
    for file in [*own, *files, ("scenario.toml", text.encode())]:
        sent |= page.upload(*file)["files"]
    return page.answer("change", name="open_files", arguments={"files": sent})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"history.files": ["events.csv"] * 3000}, "at most 20 files"),
        ({f"tables.t{n}": {"file": "./aid.csv"} for n in range(99)}, "at most 20 files"),
        ({f"rules.r{n}": {"type": "event_process"} for n in range(99)}, "at most 20 rules"),
        ({f"interventions.i{n}": {"isolate": True} for n in range(99)}, "at most 60 interv"),
        ({"districts": {"ids": [*map(str, range(2001))]}}, "at most 2,000 districts"),
        (
            {"districts": {"generate": {"type": "voronoi", "districts": 500}, "nearest": 499}},
            "borders",
        ),
        ({"interventions.patrols.scale": {"draws": "aid.csv"}}, "no table of draws"),
    ],
)
def test_too_large_a_scenario_is_refused_before_its_events_are_read(
    page, monkeypatch, changes, message
):
    monkeypatch.delattr(HistorySettings, "load")
    assert message in opened_with(page, changes)["error"]


@pytest.mark.parametrize(("factor", "refused"), [(3, False), (1000, True)])
def test_amounts_from_a_table_keep_within_the_limits_too(page, factor, refused):
    table = "plan.csv", f"district,factor\nD030,{factor}\nD031,1\n".encode()
    changes = {
        "tables.plan": {"file": "plan.csv", "id": "district"},
        "interventions.patrols.scale": {"table": "plan", "column": "factor"},
    }
    error = opened_with(page, changes, table, arm="patrols").get("error")
    assert "smaller amount" in error if refused else error is None


@pytest.mark.parametrize(
    "changes",
    [
        {
            "rules.society.initial.trust": {
                "table": "people",
                "column": "population",
                "scale": "range",
            }
        },
        {"interventions.jobs.push": {"table": "people", "column": "population"}},
    ],
)
def test_the_servers_other_columns_are_neither_starts_nor_amounts(new_page, tmp_path, changes):
    page = new_page(write_country(tmp_path))
    page.edit("rename_concept", name="terrain", to="hills")
    text = tomli_w.dumps(with_changes(page.document, changes))
    assert "only the columns" in page.answer("restore", text=text)["error"]


def test_a_forecast_of_too_many_districts_does_not_start(page, monkeypatch):
    monkeypatch.setattr(limits, "DISTRICTS", 100)
    page.give("districts", country_folder() / "districts.geojson")
    page.give("events", country_folder() / "events.csv")
    assert "at most 100 districts" in page.answer("start_forecast")["error"]


@contextmanager
def first_in(line):
    line.join(line)
    line.wait(line)
    try:
        yield
    finally:
        line.leave(line)


def test_a_long_request_gives_way_and_then_goes_on(page, new_page, monkeypatch):
    expected = plain(bands(page.tab.session, page.tab.session.outcomes))
    page.edit("set_title", title="A model that no other tab has run")
    monkeypatch.setattr(turns, "LONG_REQUESTS", turns.Line(1))
    monkeypatch.setattr(limits, "TURN_SECONDS", 0)
    with ThreadPoolExecutor(1) as thread:
        with first_in(turns.LONG_REQUESTS):
            long = thread.submit(page.ask, "ensemble", field="events")
            while not turns.LONG_REQUESTS.waiting:
                assert not wait([long], 0.01).done
            monkeypatch.setattr(limits, "QUICK_SECONDS", 60)
            assert new_page().frame(2, "events")["step"] == 2
        # It has begun, and a later arrival gets a turn before it ends.
        with first_in(turns.LONG_REQUESTS):
            assert not long.done()
        assert long.result() == expected


def test_a_request_is_stopped_when_its_time_is_up(page, monkeypatch):
    page.edit("set_run", key="steps", value=60)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "REQUEST_SECONDS", -1)
        assert "at most -1 seconds" in page.answer("ensemble", field="events")["error"]
        with pytest.raises(AssertionError, match="at most -1 seconds"):
            page.frame(60, "events")
    assert page.frame(60, "events")["step"] == 60


def test_forecasts_that_are_replaced_leave_the_queue(page):
    page.give("districts", country_folder() / "districts.geojson")
    page.give("events", country_folder() / "events.csv")
    before = set(threading.enumerate())
    with first_in(FORECASTS):
        for _ in range(3):
            assert page.ask("start_forecast")["label"] == "Waiting for its turn"
        waiting = set(threading.enumerate()) - before
        page.ask("forecast_status", stop=True)
        for thread in waiting:
            thread.join(60)
        assert waiting and not any(thread.is_alive() for thread in waiting)


@pytest.mark.parametrize("extra", [[None], {"a": None}, "text", [[1, {}]]])
def test_a_key_that_no_rule_takes_is_refused_in_words(page, extra):
    change = {"target": "jobs", "push": 0.1, "strange": extra}
    assert re.search("strange|empty value", page.refusal("intervene", change=change))


def test_files_that_the_browser_has_lost_can_be_removed(page, new_page):
    page.give("districts", country_folder() / "districts.geojson")
    page.give("events", country_folder() / "events.csv")
    page.edit("set_answer", key="whole_map", value="peaceful")
    assert page.ask("describe_data")["problem"] is None
    other = new_page()
    other.ask("restore", text=page.tab.now.work.text)
    assert "no longer has districts.geojson" in other.ask("describe_data")["problem"]["text"]
    other.edit("set_files", slot="districts", files={})
    assert list(other.ask("describe_data")["missing"].values()) == ["events.csv"]
