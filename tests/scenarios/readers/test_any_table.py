import csv
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from marchland.scenarios.readers import delimited
from marchland.scenarios.readers.dates import dates
from marchland.scenarios.readers.numbers import numbers
from marchland.scenarios.readers.sources import Source, read_grids, sources
from marchland.scenarios.readers.table import Wanted, read_table, read_tables
from marchland.simulation.errors import MarchlandError

CLEAN = 'id,name,size\n007,Ségou,1.5\nNA,"North, far",2\n'
ROWS = [["007", "Ségou", "1.5"], ["NA", "North, far", "2"]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN, "cp1252"),
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.rstrip(), "utf-8"),
        ("Sizes of places\n\n" + CLEAN + "\n,,\n  \n", "utf-8"),
        ("Sizes of places,,\nSaved,today,\n,,\n" + CLEAN, "utf-8"),
        ("sep=;\nid;name;size\n007;Ségou;1.5\nNA;North, far;2\n", "utf-8"),
        ("id\tname\tsize\n007\tSégou\t1.5\nNA\tNorth, far\t2\n", "utf-16"),
        ('id, name, size\n007, Ségou, 1.5\nNA, "North, far", 2\n', "utf-8"),
        (CLEAN.replace("size\n", "size\n,#adm2+name,#area\n"), "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(write, text, encoding):
    table = read_table(write(text, encoding=encoding))

    assert list(table) == ["id", "name", "size"]
    assert table.to_numpy().tolist() == ROWS


def test_every_container_gives_the_same_text(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["id", "name", "size"]).astype({"size": float})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.json", orient="records")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("inner/a.csv", CLEAN)
        archive.writestr("__MACOSX/._a.csv", "\0\5")

    for source in [frame, *tmp_path.iterdir()]:
        assert read_table(source).to_numpy().tolist() == ROWS


@pytest.mark.parametrize("ragged", ["", "   \n"])
def test_rows_are_numbered_as_in_a_spreadsheet(write, ragged):
    table = read_table(write(f'Title,\na,b\n1,"two\nlines"\n\n3,4\n{ragged}'))

    assert list(table.index) == [3, 5]


def test_grids_keep_every_row_and_valid_utf8_always_wins(write):
    path = write("Title\n\n坝良, ✅\n")

    assert read_grids(path) == {"table.csv": [["Title", ""], ["", ""], ["坝良", "✅"]]}
    assert sources(path)[0].text().endswith("坝良, ✅\n")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"\n\n", "is empty"),
        ("a.csv", b"a,b\n", "no rows of data"),
        ("a.csv", b"a,b,c\n1,2,3\n4,5", "truncated: it ends in the middle of row 3"),
        ("a.csv", b'a,b\n1,"five inch\n2,x\n3,y\n', "a quote opens in row 2"),
        ("a.csv", b"a,b\n1,2\n3,4\n5,6,7\n8,9\n", "row 4 has 3 cells"),
        ("a.csv", bytes(1000), "not text"),
        ("a.csv.gz", gzip.compress(CLEAN.encode() * 50)[:-20], "truncated"),
        ("a.json", b'{"data": [{"a": 1}, {"a"', "truncated"),
        ("a.json", b"[" * 100_000, "damaged"),
        ("a.json", b'{"a": 1}', "list of records"),
        ("a.xlsx", b"PK\3\4 and no more", "truncated"),
        ("a.zip", b"PK\3\4 and no more", "truncated"),
        ("a.parquet", b"PAR1 and no more", "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_names_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)

    with pytest.raises(MarchlandError, match=message):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('x,y\n"1,234.5",a\n-2,b\nNA,c\n', [1234.5, -2, np.nan]),
        ('x,y\n"1,234",a\n"12,000",b\n', [1234, 12000]),
        ("x;y\n1.234,5;a\n\N{MINUS SIGN}0,25;b\n", [1234.5, -0.25]),
        ("x;y\n1\N{NO-BREAK SPACE}234;a\n(5);b\n", [1234, -5]),
        ("x;y\n1.234;0,5\n2;1\n", [1234, 2]),
        ("x;y\n1,234;0,5\n2;1\n", [1.234, 2]),
        ("x;y\n1.234;0.5\n2;1\n", [1.234, 2]),
    ],
)
def test_the_decimal_mark_is_settled_from_evidence(write, text, expected):
    assert_array_equal(numbers(read_table(write(text))["x"]), expected)


def test_a_number_that_could_be_either_is_refused_unless_its_kind_settles_it(write):
    cells = read_table(write("x;y\n1.234;a\n2;b\n"))["x"]

    with pytest.raises(MarchlandError, match="decimals or thousands"):
        numbers(cells)
    assert numbers(cells, kind="count")[0] == 1234
    assert numbers(cells, kind="degrees")[0] == 1.234


def test_a_cell_that_is_no_number_is_named(write):
    with pytest.raises(MarchlandError, match=r"table\.csv, row 3, column 'x': 'many'"):
        numbers(read_table(write("x,y\n1,a\nmany,b\n"))["x"])


SPELLINGS = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %B %Y", "%d-%b-%y", "%B %d, %Y", "%d/%m/%Y"]
SPELLINGS += ["%m/%d/%y", "%d.%m.%Y", "%Y-%m-%dT23:59:00Z", "%Y-%m-%d 00:00:00.000"]


@given(st.lists(st.integers(0, 15000), max_size=5), st.sampled_from(SPELLINGS))
def test_dates_survive_any_spelling(offsets, spelling):
    days = np.datetime64("1989-01-31") + np.array([0, *offsets], "timedelta64[D]")

    assert_array_equal(dates(pd.Series(days).dt.strftime(spelling)), days)


def test_serials_other_languages_and_faults():
    cells = pd.Series(["45356", "5 mars 2024", "0024-03-05", "1709596800000", "2024-02-30", "soon"])

    assert list(map(str, dates(cells, strict=False))) == ["2024-03-05"] * 4 + ["NaT"] * 2


@pytest.mark.parametrize("cells", [["05/03/2024", "01/02/2024"], ["13/03/2024", "03/14/2024"]])
def test_unsettled_dates_are_refused_with_the_option(cells):
    with pytest.raises(MarchlandError, match="--date-order"):
        dates(pd.Series(cells))


def test_a_workbooks_error_cell_is_not_a_blank(tmp_path):
    pd.DataFrame({"name": ["a"], "share": ["#DIV/0!"]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert read_table(tmp_path / "a.xlsx")["share"].tolist() == ["#DIV/0!"]


CELL = st.text('ab,"\n é', max_size=4)


@given(st.lists(st.lists(CELL, min_size=1, max_size=3), max_size=6), st.sampled_from([40, 2**22]))
def test_short_rows_keep_their_places_as_in_pythons_own_reader(rows, block):
    rows = [*rows, ["x", "y", "z"]]
    csv.writer(text := io.StringIO()).writerows([["Title"], ["p", "q", "r"], *rows])
    source = Source("a.csv", lambda: io.BytesIO(text.getvalue().encode()))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", block)
        columns = delimited.Delimited(source).columns(3, [0, 2], 2)

    expected = [[[*row, "", ""][at].strip() for row in rows] for at in (0, 2)]
    assert [each.to_pylist() for each in columns] == expected


def test_a_quote_left_open_in_a_long_file_is_found(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)

    with pytest.raises(MarchlandError, match="a quote opens in row 22"):
        read_table(write("a,b\n" + "1,2\n" * 20 + '1,"five inch\n' + "3,4\n" * 200))


def test_a_stray_byte_spoils_no_names_of_a_utf8_file(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(
        ("name,notes\n" + "Ségou,x\n" * 20).encode() + b"a,\xc3\n"
    )

    assert read_tables(path, Wanted({"name"}, only=True))[0]["name"].iloc[0] == "Ségou"
    with pytest.raises(MarchlandError, match="mixes encodings"):
        read_table(path)


@pytest.mark.parametrize("text", ['a,b\nx,"0,138"\n', "a;b\nx;0.138\n"])
def test_a_number_that_starts_with_zero_has_no_thousands(write, text):
    assert numbers(read_table(write(text))["b"]).tolist() == [0.138]
