import csv
import io
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marchland.scenarios.readers.maps import markup
from marchland.scenarios.readers.maps.read import NotAMapError, open_map, read_map
from marchland.scenarios.readers.maps.write import write_map
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

LINKS = {("Jobs", "Unrest", -0.5), ("Unrest", "Jobs", -0.25), ("Aid", "Jobs", 0.75)}
MATRIX = ",Jobs,Unrest,Aid\nJobs,,-0.5,\nUnrest,-0.25,,\nAid,0.75,,\n"
RATINGS = "Jobs -> Unrest (-),Unrest -> Jobs (-),Aid -> Jobs (+)\nM,L,H\nM,L,unsure\n"
EDGES = "source,target,weight\nJobs,Unrest,-0.5\nUnrest,Jobs,-0.25\nAid,Jobs,0.75\n"
TICKS = "From,To,-M,-L,NA,+H\nJobs,Unrest,1,,,\nUnrest,Jobs,,x,,\nAid,Jobs,0,0,0,1\nJobs,Aid,,,1,\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="map.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, text in sheets.items():
        sheet = book.create_sheet(name)
        for row in csv.reader(io.StringIO(text)):
            sheet.append([float(c) if c.lstrip("-")[:1].isdigit() else c or None for c in row])
    book.save(path)
    return path


@pytest.mark.parametrize("text", [MATRIX, RATINGS, EDGES, TICKS])
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\N{BYTE ORDER MARK}" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: "Workshop map: row -> column\n\n" + text + "\nDrawn in March\n",
        lambda text: "".join(f",{line},,\n,,,,,\n" for line in text.splitlines()),
        lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(saved, text, resave):
    assert set(read_map(saved(resave(text))).links()) == LINKS


@pytest.mark.parametrize("text", [MATRIX, RATINGS, EDGES, TICKS])
def test_workbooks_and_unicode_text(saved, tmp_path, text):
    assert set(read_map(workbook(tmp_path / "map.xlsx", Sheet1=text)).links()) == LINKS
    assert set(read_map(saved(text.replace(",", "\t"), "map.txt", "utf-16")).links()) == LINKS


@pytest.mark.parametrize(
    "text",
    [
        "P1,Jobs,Unrest,Aid\nAID,0.75,0,0\n unrest,-25%,0,0\njobs,0,(0.5),0\n",
        "Jobs,Unrest,Aid\n0,-0.5,0\n-0.25,0,0\n0.75,0,0\n",
        ",Jobs,Unrest,Aid\n0,0,-0.5,0\n1,-0.25,0,0\n2,0.75,0,0\n",
        "Jobs,Unrest,Aid\nJobs,NA,-0.5,NA\nUnrest,-0.25,NA,NA\nAid,0.75,NA,NA\n",
        ",Unrest,Jobs\nJobs,-0.5,0\nUnrest,0,-0.25\nAid,0,0.75\n",
        ",Jobs,Unrest,Notes,Total\nJobs,,-0.5,ok,-0.5\nUnrest,-0.25,,,-0.25\nAid,.75,,,.75\n"
        "Total,0.5,-0.5,,0\n",
        ",Jobs,Unrest\nJobs,,-medium\nUnrest,- weak,\nAid,strong,\n",
        "Jobs Unrest -0.5\nUnrest  Jobs -0.25\nAid Jobs 0.75\n",
        "From,To,Sign,Strength\nJobs,Unrest,-,0.5\nUnrest,JOBS,negative,0.25\nAid,Jobs,+,0.75\n",
        "expert,source,target,rating\nA,Jobs,Unrest,-M\nA,Unrest,Jobs,-L\nB,Aid,Jobs,high\n",
        "source,target,E1,E2\nJobs,Unrest,-0.4,-0.6\nUnrest,Jobs,-0.25,\nAid,Jobs,1,0.5\n",
    ],
)
def test_other_layouts_of_one_map(saved, text):
    assert set(read_map(saved(text)).links()) == LINKS


def test_concepts_named_like_an_edge_lists_columns_still_make_a_matrix(saved):
    assert read_map(saved(",cause,effect\ncause,0,0.5\neffect,0,0\n")).links() == [
        ("cause", "effect", 0.5)
    ]


def test_zeros_are_links_in_a_list_unless_it_lists_every_pair(saved):
    assert read_map(saved(EDGES + "Jobs,Aid,0\n")).drivers == ()
    every = EDGES + "Jobs,Aid,0\nUnrest,Aid,0\nAid,Unrest,0\n"
    assert read_map(saved(every)).drivers == ("Aid",)


def test_the_example_shows_direction_and_transpose_turns_it(saved):
    assert open_map(saved(MATRIX)).example().startswith("More 'Aid' raises 'Jobs' (weight +0.75)")
    turned = open_map(saved(MATRIX), transpose=True)
    assert set(turned.map.links()) == {(b, a, weight) for a, b, weight in LINKS}
    assert turned.example().startswith("More 'Jobs' raises 'Aid'")


def test_a_wider_scale_is_refused_until_it_is_declared(saved):
    path = saved("source,target,weight\na,b,-3\nb,c,1.5\n")
    with pytest.raises(MarchlandError, match=r"row 2, column 'weight'.*divide_by"):
        read_map(path)
    assert read_map(path, divide_by=3).links() == [("a", "b", -1), ("b", "c", 0.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EDGES + "Jobs,Unrest,0.1\n", "row 5.*given twice"),
        (EDGES + "Aid,Unrest,\n", "'Aid' to 'Unrest' has no weight"),
        (MATRIX.replace("-0.5", "NA"), "'Jobs' to 'Unrest' has no weight"),
        (MATRIX.replace("-0.5", "#DIV/0!"), "row 2, column 'Unrest'.*not a weight"),
        (MATRIX.replace("\nUnrest", "\nUnrests"), "Spell them alike"),
        (MATRIX + "Aid,0.1,,\n", "two rows are labeled 'Aid'"),
        ("a,b,c\n0,1,0\n1,0,0\n", "3 columns but 2 rows"),
        ("0,1,0\n1,0,0\n0,0.5,0\n0,0,0\n", "no labels"),
        (TICKS.replace("1,,,", "1,1,,"), "row 2 has both -M and -L"),
        ("From,To,M,L,H,m\na,b,1,,,\n", "two columns for the rating 'medium'"),
        ("source,target,mean,sd\na,b,0.5,0.1\n", "not clear where the weights are"),
    ],
)
def test_a_fault_is_named(saved, text, message):
    with pytest.raises(MarchlandError, match=message):
        read_map(saved(text))


@pytest.mark.parametrize(
    "text", ["district,jobs,unrest\nwest,0.1,0.2\neast,0.3,0.4\n", "id,name,people\n1,West,900\n"]
)
def test_another_table_is_not_taken_for_a_map(saved, text):
    with pytest.raises(NotAMapError):
        read_map(saved(text))


@pytest.mark.parametrize(
    ("combine", "expected"),
    [("mean", 0.4), ("median", 0.3), ("mean_of_all", 0.3), ("mean_of_drawn", 0.6)],
)
def test_joining_participants(tmp_path, combine, expected):
    drawn = {
        name: f",a,b\na,0,{weight}\nb,1,0\n" for name, weight in [("A", 0.9), ("B", 0.3), ("C", 0)]
    }
    path = workbook(
        tmp_path / "all.xlsx", Notes="Drawn in March", D=",a,c\na,0,1\nc,0,0\n", **drawn
    )
    found = open_map(path, combine=combine)
    assert found.map.weights[0, found.map.number("b")] == pytest.approx(expected)
    assert found.facts()["Not read as maps"] == "all.xlsx (sheet Notes)"
    assert read_map(path, participant="D").concepts == ("a", "c")


def test_a_folder_has_a_file_for_each_participant(tmp_path):
    for name, weight in [("one.mmp", 0.25), ("two.csv", 0.75)]:
        write_map(ConceptMap.from_links([("a", "b", weight)]), tmp_path / name)
    assert read_map(tmp_path).links() == [("a", "b", 0.5)]
    redrawn = {read_map(tmp_path, resample_experts=n).weights[0, 1] for n in range(30)}
    assert redrawn == {0.25, 0.5, 0.75}
    with pytest.raises(MarchlandError, match="Did you mean 'one'"):
        read_map(tmp_path, participant="onne")


def test_an_edited_file_is_read_again(saved):
    assert read_map(saved(EDGES)).weights[0, 1] == -0.5
    assert read_map(saved(EDGES.replace("-0.5", "-0.6"))).weights[0, 1] == -0.6


@given(st.integers(0, 10**6))
@pytest.mark.parametrize("form", ["edges.csv", "matrix.csv", "xml.mmp", "json.mmp"])
def test_a_written_map_reads_back_exactly(tmp_path_factory, form, seed):
    random = np.random.default_rng(seed)
    names = ("=SUM(A1)", '<b> & "c"', "a, b; c", "NA", "007", "alone")
    weights = random.uniform(-1, 1, (6, 6)) * (random.random((6, 6)) < 0.5)
    weights[5], weights[:, 5], weights[0, 1] = 0, 0, 0.5
    path = tmp_path_factory.getbasetemp() / form
    write_map(ConceptMap(names, weights), path, path.stem)
    found = read_map(path)
    assert set(found.concepts) == set(names)
    assert set(found.links()) == set(ConceptMap(names, weights).links())
    assert form.endswith("mmp") or "\n=" not in path.read_text(encoding="utf-8")


def mental_modeler(*concepts, **more):
    return json.dumps({"info": {"author": "A. Participant"}, "concepts": concepts, **more})


def test_mental_modeler_links_go_by_id_and_notes_survive_conversion(saved, tmp_path):
    text = mental_modeler(
        {"id": 0, "name": "Trust", "x": 12, "relationships": [{"id": "k", "influence": "M-"}]},
        {"id": "k", "name": "Trust \n", "notes": "in the police"},
        scenarios=[{"name": "Low", "concepts": [{"id": "0", "influence": -0.5}, {"id": "k"}]}],
    )
    first = open_map(saved(text, "map.mmp"))
    assert first.map.links() == [("Trust", "Trust (2)", -0.62)]
    write_map(first.map, tmp_path / "again.mmp", annotations=first.annotations)
    again = open_map(tmp_path / "again.mmp").annotations
    assert again.scenarios == {"Low": {"Trust": -0.5}}
    assert (again.concepts["Trust"]["x"], again.concepts["Trust (2)"]["notes"]) == (
        "12",
        "in the police",
    )
    assert "Participant" not in (tmp_path / "again.mmp").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE m [<!ENTITY a "b">]><mentalmodeler>&a;</mentalmodeler>', "DOCTYPE"),
        ("<concepts>" * 5000 + "</concepts>" * 5000, "over 32 levels"),
        ('{"concepts":' + "[" * 100_000, "damaged"),
        ("<mentalmodeler><concepts><concept>", "truncated"),
        ('{"concepts": 3}', "not a list"),
        (mental_modeler({"id": 1, "relationships": [{"id": 2}]}), "no concept has"),
        (mental_modeler({"id": 1}, {"id": "1"}), "two concepts have the id"),
    ],
    ids=range(7),
)
def test_broken_markup_is_refused(saved, text, message):
    with pytest.raises(MarchlandError, match=message):
        read_map(saved(text, "map.mmp"))


def test_limits_on_size(saved, monkeypatch):
    rows = "".join(f"c{number},c{number + 1},0.5\n" for number in range(2001))
    with pytest.raises(MarchlandError, match="at most 2,000 concepts"):
        read_map(saved("source,target,weight\n" + rows))
    monkeypatch.setattr(markup, "MAX_BYTES", 10)
    with pytest.raises(MarchlandError, match="the limit for a map"):
        read_map(saved(EDGES))


def test_every_published_file_loads(shared):
    sizes = {
        "fcmpy_expert_ratings.csv": (4, 4, 6),
        "fcmpy_expert_ratings_unsure.json": (2, 2, 2),
        "fcmpy_expert_ratings_unsure.xlsx": (4, 5, 6),
        "fcmpy_tutorial_weights.csv": (8, 21, 1),
        "public_health_xml.mmp": (7, 10, 1),
        "pyfcm_13_participants.xlsx": (40, 82, 13),
        "wetland_json.mmp": (5, 12, 1),
        "wetland_legacy_letters.mmp": (5, 11, 1),
        "wetland_numeric_xml.mmp": (5, 11, 1),
    }
    files = {p.name: open_map(p) for p in (shared / "data/maps").iterdir() if p.suffix != ".md"}
    found = {
        n: (len(f.map.concepts), len(f.map.links()), len(f.panel.experts)) for n, f in files.items()
    }
    assert found == sizes
    letters, numbers = files["wetland_legacy_letters.mmp"], files["wetland_numeric_xml.mmp"]
    assert letters.map.links() == numbers.map.links()
    assert letters.annotations.scenarios == numbers.annotations.scenarios != {}
    assert [link[2] for link in files["wetland_json.mmp"].map.links()].count(0) == 1
    assert ("C7", "C7", 0.4) in files["fcmpy_tutorial_weights.csv"].map.links()
    assert files["fcmpy_expert_ratings_unsure.json"].map.links()[1] == ("C1", "C2", 0)


def test_the_published_workbook_is_the_mean_of_its_sheets(shared):
    path = shared / "data/maps/pyfcm_13_participants.xlsx"
    sheets = {
        sheet.title: np.array(list(sheet.iter_rows(2, 41, 2, 41, values_only=True)), dtype=float)
        for sheet in openpyxl.load_workbook(path, read_only=True, data_only=True)
    }
    np.testing.assert_allclose(read_map(path).weights, np.mean(list(sheets.values()), axis=0))
    counts = [len(read_map(path, participant=name).links()) for name in sheets]
    assert (min(counts), max(counts)) == (58, 79)


@pytest.mark.parametrize(
    "text",
    [
        "district,population,poverty\nAlder,50600,0.2\nBirch,30500,0.4\nCedar,43800,0.1\n",
        "Alder,50600,0.2\nBirch,30500,0.4\nCedar,43800,0.1\n",
        "id,name,poverty\n101,Alder,0.2\n102,Birch,0.4\n103,Cedar,0.1\n",
        "district,province,poverty\nAlder,Alder,0.2\nBirch,Alder,0.4\nCedar,South,0.1\n",
        "district,month,poverty\nAlder,2024-01,0.2\nAlder,2024-02,0.4\nBirch,2024-01,0.1\n",
    ],
)
def test_a_district_table_is_not_a_map(tmp_path, text):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    with pytest.raises(NotAMapError):
        open_map(tmp_path / "table.csv")


@pytest.mark.parametrize("text", ["de,vers,poids\na,b,0.5\nb,c,-0.2\n", "a,c,0.5\nb,c,-0.2\n"])
def test_links_under_other_headings_or_none_are_a_map(tmp_path, text):
    (tmp_path / "links.csv").write_text(text, encoding="utf-8")
    assert [weight for *_, weight in read_map(tmp_path / "links.csv").links()] == [0.5, -0.2]
