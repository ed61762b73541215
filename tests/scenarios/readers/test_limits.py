import gzip
import io
import json
import struct
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from marchland import MarchlandError, read_districts
from marchland.scenarios.readers import limits
from marchland.scenarios.readers.sources import read_grids
from marchland.scenarios.readers.table import read_table


@pytest.mark.parametrize(("inner", "read"), [("a.csv", read_table), ("a.geojson", read_districts)])
def test_a_bomb_is_refused_as_zip_and_as_gzip(tmp_path, monkeypatch, inner, read):
    monkeypatch.setattr(limits, "FREE_BYTES", 10**5)
    content = b"a,b\n" * 10**6
    (tmp_path / f"{inner}.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(inner, content)

    for name in (f"{inner}.gz", "a.zip"):
        with pytest.raises(MarchlandError, match="zip bomb"):
            read(tmp_path / name)


@pytest.mark.parametrize("read", [read_table, read_grids])
def test_a_workbook_with_one_far_cell_is_refused(tmp_path, read):
    book = openpyxl.Workbook()
    book.active.append(["date", "deaths"])
    book.active["AZ1000000"] = 1
    book.save(tmp_path / "a.xlsx")

    with pytest.raises(MarchlandError, match="1,000,000 rows and 52 columns"):
        read(tmp_path / "a.xlsx")


def test_formatting_far_from_a_table_does_no_harm(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active.append([1, 2])
    book.active["AZ1000000"].number_format = "0.00"
    book.save(tmp_path / "a.xlsx")

    assert read_table(tmp_path / "a.xlsx").to_numpy().tolist() == [["1", "2"]]


def test_text_that_would_unfold_into_empty_cells_is_refused(write):
    ragged = write(",".join(f"c{n}" for n in range(5000)) + "\n" + "a\n" * 5000)
    keyed = write(json.dumps([{str(key): 1} for key in range(5000)]), "a.json")

    for read, path in ((read_table, ragged), (read_grids, ragged), (read_table, keyed)):
        with pytest.raises(MarchlandError, match="nearly all of them empty"):
            read(path)


def test_parquet_is_refused_by_its_stated_length(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    pd.DataFrame({"a": [1, 2, 3]}).to_parquet(tmp_path / "a.parquet")

    with pytest.raises(MarchlandError, match="over 2 rows"):
        read_table(tmp_path / "a.parquet")


def test_deeply_nested_boundaries_are_refused(write):
    shape = '{"type":"GeometryCollection","geometries":[' * 5000 + "]}" * 5000
    path = write(f'{{"type":"Feature","properties":{{}},"geometry":{shape}}}', "a.geojson")

    with pytest.raises(MarchlandError, match="cannot be read as boundaries"):
        read_districts(path)


def test_ods_and_xlsb_with_one_far_cell_are_refused(tmp_path):
    row, cell = struct.pack("<BBI", 0, 4, 999_999), struct.pack("<BBIId", 5, 16, 999, 0, 1.0)
    with zipfile.ZipFile(tmp_path / "a.xlsb", "w") as archive:
        archive.writestr("xl/worksheets/sheet1.bin", b"\x91\x01\x00" + row + cell)

    with pytest.raises(MarchlandError, match="1,000,000 rows and 1,000 columns"):
        read_table(tmp_path / "a.xlsb")
    with pytest.raises(MarchlandError, match="1,001 columns, nearly all of them empty"):
        read_table(Path(__file__).parents[2] / "faults" / "sparse-ods" / "events.ods")


def test_the_empty_rows_that_end_an_ods_file_do_no_harm():
    filled = '<table:table-row><table:table-cell office:value="1"/>'
    empty = '<table:table-cell table:number-columns-repeated="16000"/></table:table-row>'
    rest = f'<table:table-row table:number-rows-repeated="1000000">{empty}'
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("content.xml", f"<table:table>{filled}{empty}{rest}</table:table>")

    assert limits.check_workbook("a.ods", file) is None
