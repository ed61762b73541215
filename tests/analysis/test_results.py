"""Every job's result is recorded, saved and read back by one mechanism, tried here on a toy job."""

import errno
import hashlib
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import click
import geopandas as gpd
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

import marchland
from marchland import MarchlandError, Result, open_results
from marchland.analysis.cli.options import pairs
from marchland.analysis.reports.page import Page
from marchland.analysis.results.records import claim
from marchland.analysis.results.result import job
from marchland.scenarios.files import note_input, replacing

TABLE = pd.DataFrame(
    {
        "district": ["007", "NA", "", "=1+1"],
        "-count": [1, 2, 3, 4],
        "share": [0.1 + 0.2, None, 1e-300, -4],
        "day": pd.to_datetime(["2020-01-31"] * 4),
        "note": ["1", None, "ዓድዋ", "a,\nb"],
        "held": [True, False, True, True],
    }
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Toy(Result):
    COMMAND = "toy"
    TABLES: ClassVar = {"main": "a.csv", "extra": "z.csv"}

    main: pd.DataFrame
    extra: pd.DataFrame | None
    finding: str


def page(result):
    return Page("Toy", result.finding)


@job(Toy)
def toy(data=(), *, finding="first", extra=TABLE, work=lambda: None, out=None):
    work()
    return Toy(main=TABLE.assign(by=finding), extra=extra, finding=finding, reporter=page)


def contents(folder):
    return {file.name: file.is_file() and file.read_bytes() for file in folder.iterdir()}


def never():
    pytest.fail("The work began.")


def test_saved_results_read_back_as_they_were(tmp_path):
    result = toy(finding="<b> & more", out=tmp_path / "out")
    result.save(tmp_path / "saved")
    opened = open_results(tmp_path / "saved")
    opened.save(tmp_path / "copy")

    assert contents(tmp_path / "out") == contents(tmp_path / "saved") == contents(tmp_path / "copy")
    assert_frame_equal(opened.main, result.main, check_exact=True)
    assert opened.finding == result.finding
    assert "z.csv" in opened.report().html()
    assert "<b>" not in result._repr_html_()
    with pytest.raises(AttributeError, match="They have: main, extra"):
        _ = opened.mian
    toy(extra=TABLE.head(1), out=tmp_path / "saved")
    with pytest.raises(MarchlandError, match="replaced"):
        _ = opened.extra


def test_streamed_tables_are_saved_from_memory_and_from_disk(tmp_path):
    rule = {"type": "cognitive_map", "links": [["a", "b", 0.5]]}
    scenario = {"districts": {"ids": ["007"]}, "rules": {"map": rule}, "run": {"replicates": 2}}
    marchland.run(scenario).save(tmp_path / "memory")
    result = marchland.run(scenario, out=tmp_path / "out")
    for name in ("out", "copy"):
        result.save(tmp_path / name)
        assert contents(tmp_path / name) == contents(tmp_path / "memory")
    assert_frame_equal(open_results(tmp_path / "copy").results, result.results)


def test_every_kind_of_input_is_hashed(tmp_path):
    (tmp_path / "folder").mkdir()
    for name in ("one.csv", "two.csv", "folder/three.csv"):
        (tmp_path / name).write_text(name, encoding="utf-8")
    shapes = gpd.GeoDataFrame({"id": ["a"]}, geometry=[shapely.box(0, 0, 1, 1)], crs=4326)
    shapes.to_file(tmp_path / "d.shp")

    def hashes(*data, **keys):
        return {each["file"]: each["sha256"] for each in toy(*data, **keys).record["inputs"]}

    assert hashes(tmp_path.glob("*.csv")) == {
        name: hashlib.sha256(name.encode()).hexdigest() for name in ("one.csv", "two.csv")
    }
    assert {"d.shp", "d.dbf", "d.prj"} < hashes({"edges": str(tmp_path / "d.shp")}).keys()
    assert "three.csv" in hashes(work=lambda: toy(work=lambda: note_input(tmp_path / "folder")))
    moved = shapes.set_geometry(shapes.translate(1e-9))
    frames = [TABLE, TABLE.copy(), TABLE.head(3), TABLE.assign(x=[[1]] * 4), shapes, moved]
    assert len({hashes([frame])["<data frame data>"] for frame in frames}) == 5


@pytest.mark.parametrize("name", ["report.html", "a.csv", "run.json"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_users_own_or_edited_file_is_refused_before_the_work(tmp_path, name, edited):
    if edited:
        toy(out=tmp_path)
    (tmp_path / name).write_text("mine", encoding="utf-8")
    before = contents(tmp_path)
    with pytest.raises(MarchlandError, match=name):
        toy(out=tmp_path, work=never)
    assert contents(tmp_path) == before


def test_every_boundary_file_of_a_command_is_used_and_hashed(command, tmp_path):
    faults = Path(__file__).parents[1] / "faults"
    shapes = gpd.read_file(faults / "districts.geojson")
    shapes[:2].to_file(tmp_path / "west.shp")
    shapes[2:].to_file(tmp_path / "east.geojson")
    both = ("--districts", "west.shp", "--districts", "east.geojson")

    command("forecast", faults / "same-file-twice/events.csv", *both, "--no-backtest", "--out", "f")

    saved = open_results("f")
    assert len(saved.districts) == len(shapes)
    assert {"west.dbf", "east.geojson"} < {each["file"] for each in saved.record["inputs"]}


def test_a_file_saved_during_the_work_is_kept(tmp_path):
    with pytest.raises(MarchlandError, match=r"a\.csv"):
        toy(out=tmp_path, work=lambda: (tmp_path / "a.csv").write_bytes(b"mine"))
    assert contents(tmp_path) == {"a.csv": b"mine"}


def test_a_folder_holds_one_run_and_the_users_other_files(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"mine")
    toy(out=tmp_path)
    toy(out=tmp_path, extra=None)
    assert sorted(contents(tmp_path)) == ["a.csv", "notes.txt", "report.html", "run.json"]


@pytest.mark.parametrize("move", range(8))
@pytest.mark.parametrize("fault", [PermissionError, KeyboardInterrupt])
def test_a_move_that_fails_leaves_the_earlier_run_whole(tmp_path, monkeypatch, move, fault):
    toy(out=tmp_path)
    before, moves, replace = contents(tmp_path), [], Path.replace

    def failing(source, target):
        moves.append(source)
        if len(moves) == move + 1:
            raise fault
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises((MarchlandError, KeyboardInterrupt)):
        toy(out=tmp_path, finding="second")
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_earlier_results_whole(command, tmp_path, monkeypatch):
    words = ("demo", "--out", "d", "--set", "run.replicates=1", "--set", "run.outcomes=events")
    command(*words)
    before = contents(tmp_path / "d")

    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Page, "html", fail)
    assert "Earlier results are untouched" in command(*words, "--seed", 9).stderr
    assert contents(tmp_path / "d") == before


@pytest.mark.parametrize("move", [0, 2, 4])
def test_what_a_killed_program_left_is_undone_and_removed(tmp_path, move):
    toy(out=tmp_path)
    before = contents(tmp_path)
    script = f"""
import os, pathlib
from marchland.scenarios.files import drafting
moves, replace = iter(range({move}, -1, -1)), pathlib.Path.replace
pathlib.Path.replace = lambda *both: replace(*both) if next(moves) else os._exit(9)
with drafting(".") as draft:
    for name in ("a.csv", "new.csv", "run.json"):
        (draft.new / name).write_text("killed")
    draft.commit(index="run.json")
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert ("run.json" in contents(tmp_path)) == (move == 0)
    (tmp_path / ".writing-k3j_9xq1").mkdir()
    with claim(tmp_path, "toy"):
        pass
    assert contents(tmp_path) == before


def test_a_second_command_is_refused_while_the_first_works(tmp_path):
    def second():
        with pytest.raises(MarchlandError, match="Another command is writing"):
            marchland.run({}, out=tmp_path / "new")

    toy(out=tmp_path / "new", work=second)
    assert sorted(contents(tmp_path / "new")) == ["a.csv", "report.html", "run.json", "z.csv"]


def test_an_unwritable_folder_is_noticed_first_and_a_failure_leaves_no_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(MarchlandError, match="Cannot write"):
        toy(out=tmp_path / "file" / "out", work=never)
    with pytest.raises(ZeroDivisionError):
        toy(out=tmp_path / "a" / "b", work=lambda: 1 / 0)
    assert list(contents(tmp_path)) == ["file"]


def test_files_are_made_in_a_folder_as_open_as_any_other(tmp_path):
    """On Windows, a moved file keeps the permissions of the folder that it was made in."""
    (tmp_path / "usual").mkdir()
    with claim(tmp_path, "toy") as folder:
        made = (folder.scratch, folder.scratch.parent, tmp_path / "usual")
        assert len({each.stat().st_mode for each in made}) == 1


def test_a_lone_file_replaces_only_what_marchland_left(tmp_path):
    def write(text, **keys):
        with replacing(tmp_path / "map.csv", **keys) as scratch:
            scratch.write_bytes(text)

    write(b"first")
    write(b"second")
    (tmp_path / "map.csv").write_bytes(b"edited")
    with pytest.raises(MarchlandError, match="edited since"):
        write(b"third")
    assert contents(tmp_path) == {"map.csv": b"edited"}
    write(b"third", force=True)
    assert contents(tmp_path) == {"map.csv": b"third"}


@pytest.mark.parametrize(
    ("keys", "word", "said"),
    [
        ({}, " a = b=c", "{'a': 'b=c'}"),
        ({"value": float}, "x=y=2", "{'x=y': 2.0}"),
        ({"value": int, "default": "1", "collect": list}, "a", "[('a', 1)]"),
        ({"value": int}, "a=1.5", "Write K=V, with a whole number, not 'a=1.5'"),
        ({}, "a", "Write K=V, not 'a'"),
        ({}, "=a", "Write K=V, not '=a'"),
    ],
)
def test_keys_and_values_on_the_command_line(keys, word, said):
    option = pairs("--pair", metavar="K=V", help="", **keys)
    command = click.command("c")(option(lambda pair: click.echo(pair)))
    assert said in CliRunner().invoke(command, ["--pair", word]).output
