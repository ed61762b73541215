import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose

from marchland.scenarios.geography.adjacency import shared_borders
from marchland.scenarios.geography.districts import DistrictSettings, read_districts
from marchland.scenarios.geography.layers import read_edges
from marchland.simulation.errors import MarchlandError

FAULTS = Path(__file__).parents[2] / "faults"
ROW = [("west", "middle"), ("middle", "east")]


def links(districts):
    return {"".join(sorted(link)) for link in districts.world.edges()}


@pytest.mark.parametrize(
    "columns",
    [
        ("admin2Pcod", "admin2Name", "admin1Name", "admin1Pcod"),
        ("ADM2_PCODE", "ADM2_FR", "ADM1_FR", "ADM1_PCODE", "ADM0_PCODE", "ADM2_REF"),
        ("adm2_pcode", "adm2_name", "adm1_name", "adm2_name1", "adm1_pcode"),
        ("GID_2", "NAME_2", "NAME_1", "GID_1", "GID_0", "VARNAME_2"),
        ("shapeID", "shapeName", "admin1Name", "shapeISO"),
        ("DISTID", "DIST_34_NA", "PROV_34_NA", "PROVID", "OBJECTID"),
    ],
)
def test_each_publishers_id_name_and_province_are_found(geojson, columns):
    features = [({name: f"{name}{n}" for name in columns[::-1]}, (n, 0, n + 1, 1)) for n in (0, 1)]

    districts_file = geojson(*features)
    districts = read_districts(districts_file)

    assert tuple(districts.columns.values()) == columns[:3]
    assert districts.level == "district"
    assert read_districts(districts_file, level="province").credit == districts.credit


def test_a_corner_is_no_border_but_gaps_overlaps_and_unshared_vertices_are(geojson):
    path = geojson(
        ({"id": "a"}, (0, 0, 1, 1)),
        ({"id": "b"}, (1, 0.2, 2, 0.8)),  # No vertex in common with a.
        ({"id": "c"}, (0, 1.00001, 0.9, 2)),  # A gap.
        ({"id": "d"}, (-1, -1, 0, 0)),  # A corner.
        ({"id": "e"}, (0.2, -1, 0.8, 0.01)),  # An overlap.
        ({"id": "f"}, (2.00001, 0.80001, 3, 2)),  # A corner across a gap.
        ({"id": "g"}, (1.999, -1, 3, 0.201)),  # A corner that overlaps.
        ({"id": "h"}, (-1, 0.5, 0, 0.5001)),  # An exact border of 11 m.
        ({"id": "i"}, (-1, 0.7, -0.00001, 0.705)),  # A short border across a gap.
    )

    districts = read_districts(path)

    assert links(districts) == {"ab", "ac", "ae", "ah", "ai"}
    assert districts.world.islands == ("d", "f", "g")
    assert links(read_districts(path, tolerance_km=0)) == {"ab", "ae", "ah", "bg"}


def test_borders_of_jittered_cells_agree_with_their_delaunay_neighbors():
    from scipy.spatial import Voronoi

    random = np.random.default_rng(1)
    sites = random.uniform(0, 10, (80, 2))
    frame = shapely.box(0, 0, 10, 10)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(sites), ordered=True))
    cells = shapely.intersection(cells, frame)
    corners = (shapely.get_coordinates(cell)[:-1] for cell in cells)
    moved = np.array([shapely.Polygon(xy + random.normal(0, 2e-4, xy.shape)) for xy in corners])
    ridges = {tuple(sorted(pair)) for pair in Voronoi(sites).ridge_points.tolist()}
    lengths = {pair: shapely.intersection(*cells[list(pair)]).length for pair in ridges}

    found = set(map(tuple, shared_borders(moved, 0.2).tolist()))

    assert {pair for pair in ridges if lengths[pair] > 0.02} <= found <= ridges


def test_an_island_is_listed_gives_no_nan_and_can_be_linked_by_hand(geojson):
    boxes = {"a": (0, 0, 1, 1), "b": (1, 0, 2, 1), "c": (5, 5, 6, 6)}
    path = geojson(*(({"id": code}, box) for code, box in boxes.items()))

    districts = read_districts(path)

    assert districts.facts()["Islands"] == "1 district with no neighbor: id c"
    assert districts.world.neighbor_mean(np.ones((3, 1))).ravel().tolist() == [1, 1, 0]
    assert links(read_districts(path, add=[("c", "a")], cut=[("b", "a")])) == {"ac"}
    with pytest.raises(MarchlandError, match="are not linked"):
        read_districts(path, cut=[("a", "c")])


def test_ids_stay_text_and_nothing_is_merged_by_name(geojson):
    named = {"AF0101": "Centre", "007": "Centre", "7": "NA"}
    path = geojson(*(({"id": i, "name": named[i]}, (n, 0, n + 1, 1)) for n, i in enumerate(named)))

    world = read_districts(path).world

    assert dict(zip(world.ids, world.names, strict=True)) == named
    with pytest.raises(MarchlandError, match=r"'Centre' repeats \(features or rows 1, 2\).*'id'"):
        read_districts(path, id="name")


def test_a_crossed_outline_is_mended_and_keeps_both_halves(geojson):
    bow = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])

    districts = read_districts(geojson(({"id": "a"}, bow)))

    assert districts.shapes[0].area == 2
    assert districts.notes == ("Mended 1 invalid shape.",)


def test_archives_layers_and_projections_give_the_same_districts(squares, tmp_path):
    frame = geopandas.read_file(squares).rename(columns={"id": "ADM2_PCODE"}).to_crs(32636)
    wards = frame.iloc[[0, 0, 1, 2]].assign(ADM3_PCODE=list("wxyz")).reset_index(drop=True)
    wards.loc[:0, "geometry"] = wards.translate(0, 2e5)[:1]
    (tmp_path / "parts").mkdir()
    for name, layer in {"adm3": wards, "adm2": frame, "adm0": frame[:1][["geometry"]]}.items():
        layer.to_file(tmp_path / "all.gpkg", layer=name)
        layer.to_file(tmp_path / "parts" / f"{name}.shp")
    frame.to_parquet(tmp_path / "one.parquet")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for part in (tmp_path / "parts").iterdir():
            archive.write(part, f"inner/{part.name}")

    for name in ("all.gpkg", "all.zip", "parts", "one.parquet"):
        world = read_districts(tmp_path / name).world
        assert world.edges() == ROW
        assert_allclose(world.centers, [(1.5, 30.5), (1.5, 31.5), (1.5, 32.5)])
    assert len(read_districts(tmp_path / "all.zip", layer="adm3").world) == 4
    (tmp_path / "parts" / "adm2.prj").unlink()
    with pytest.raises(MarchlandError, match="--crs"):
        read_districts(tmp_path / "parts" / "adm2.shp")
    assert read_districts(tmp_path / "parts" / "adm2.shp", crs="EPSG:32636").world.edges() == ROW


def test_truncated_and_empty_boundaries_name_the_cause(squares):
    squares.write_bytes(squares.read_bytes()[:-90])
    with pytest.raises(MarchlandError, match="truncated"):
        read_districts(squares)
    squares.write_bytes(b"")
    with pytest.raises(MarchlandError, match="is empty"):
        read_districts(squares)


@pytest.mark.parametrize("prefix", ["", "/vsicurl/", "/vsicurl?proxy=&amp;url="])
def test_an_address_in_a_file_is_not_followed(write, monkeypatch, prefix):
    asked = []

    class Listener(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Listener) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"{prefix}http://127.0.0.1:{server.server_port}/a.geojson"
        source = f"<SrcDataSource>{address}</SrcDataSource>"
        layer = f'<OGRVRTDataSource><OGRVRTLayer name="a">{source}</OGRVRTLayer></OGRVRTDataSource>'
        with pytest.raises(MarchlandError):
            read_districts(write(layer, "a.vrt"))
        server.shutdown()
    assert asked == []


def test_districts_merge_into_provinces(squares):
    districts = read_districts(squares, level="province")

    assert districts.world.edges() == [("Highland", "Lowland")]
    assert shapely.area(districts.shapes).tolist() == [1, 2]


def test_points_are_linked_by_nearness_or_by_routes(write):
    camps = write("camp,lat,lon\na,0,30\nb,0,30.1\nc,0,30.3\nd,0,33\n")
    routes = write("from,to,weight\nA,d,2.5\n", "routes.csv")

    assert links(read_districts(camps, nearest=1)) == {"ab", "bc", "cd"}
    assert links(read_districts(camps, within_km=34)) == {"ab", "bc", "ac"}
    assert links(read_districts(camps, nearest=1, within_km=34)) == {"ab", "bc"}
    assert len(links(read_districts(camps))) == 6
    pairs, weights = read_districts(camps, edges=routes).world.layer().links()
    assert (pairs.tolist(), weights.tolist()) == ([[0, 3]], [2.5])


def test_a_scenario_can_list_or_generate_its_districts(write):
    edges = write("source,target\nwest,middle\nmiddle,east\n")

    assert DistrictSettings(edges=edges).load().world.edges() == ROW
    assert DistrictSettings(links=ROW).load().world.ids == ("west", "middle", "east")
    assert DistrictSettings(ids=[1, 2, 3], links=[(1, 2)]).load().world.islands == ("3",)
    grid = DistrictSettings(generate={"type": "grid", "rows": 2, "columns": 2}).load()
    assert len(grid.world.edges()) == 4


def test_links_may_start_and_end_and_their_faults_name_rows(write, squares):
    world = read_districts(squares).world

    edges = read_edges(write("source,target,start,end\nWestfield,east,3,2020-05\n"), world)

    assert edges.to_numpy().tolist() == [["west", "east", 1.0, 3, "2020-05-01"]]
    with pytest.raises(MarchlandError, match=r"row 2.*did you mean 'east'"):
        read_edges(write("source,target\nwest,easst\n"), world)
    with pytest.raises(MarchlandError, match="rows 2 and 3"):
        read_edges(write("source,target,weight\na,b,1\nb,a,2\n"))


@pytest.mark.parametrize(
    ("country", "size"), [("nigeria", 774), ("afghanistan", 398), ("somalia", 74), ("uganda", 137)]
)
def test_real_countries_have_no_false_islands(shared, country, size):
    world = read_districts(shared / "data" / country / "districts.geojson").world

    assert (len(world), world.islands) == (size, ())
    assert len(world.edges()) <= 3 * size - 6  # The most that a flat map can have.


@pytest.mark.parametrize("gap", [0, 1e-5])
def test_shapes_that_touch_at_two_points_share_no_border(gap):
    arch = shapely.Polygon([(0, gap), (0.5, 0.5), (1, gap), (0.5, 2)])

    assert len(shared_borders(np.array([arch, shapely.box(-1, -1, 2, 0)]), 0.5)) == 0


def test_a_feature_or_shape_that_gdal_skips_is_refused_by_name(squares, tmp_path):
    misspelled = FAULTS / "misspelled-feature" / "districts.geojson"
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(misspelled, "inner/a.geojson")
    squares.write_bytes(squares.read_bytes().replace(b"Polygon", b"Polygn", 1))

    for path in (misspelled, misspelled.parent, tmp_path / "a.zip"):
        with pytest.raises(MarchlandError, match=r"feature 2 \(X2, Birch\)"):
            read_districts(path)
    with pytest.raises(MarchlandError, match=r"feature 1 \(west"):
        read_districts(squares)


def test_a_repeated_shape_and_an_outline_are_left_out_by_name(geojson):
    repeated = read_districts(FAULTS / "repeated-shape" / "districts.geojson")
    boxes = {"Land": (0, 0, 2, 1), "Ash": (0, 0, 1, 1), "Elm": (1, 0, 2, 1)}
    boxes["Town"] = (0.4, 0.4, 0.5, 0.5)
    outlined = read_districts(geojson(*(({"name": name}, box) for name, box in boxes.items())))

    assert len(repeated.world) == 6
    assert repeated.notes == ("Left out 'Copy' (the shape of 'Alder').",)
    assert outlined.world.names == ("Ash", "Elm", "Town")
    assert "'Land' (an outline of" in outlined.notes[0]


def test_geoparquet_may_have_null_text():
    world = read_districts(FAULTS / "geoparquet-null-text" / "districts.parquet").world

    assert (len(world), len(world.edges())) == (4, 3)


@pytest.fixture
def headed(geojson):
    """Four squares with columns of codes, numbers, provinces and two of names."""

    def save(*headings):
        rows = [("0969", 12.5, "Norte", "Alba", "Uno"), ("0970", 3.5, "Norte", "Brea", "Dos")]
        rows += [("0971", 4.5, "Sur", "Coto", "Tres"), ("0972", 8.5, "Sur", "Duna", "Cuatro")]
        named = [dict(zip(headings, row, strict=False)) for row in rows]
        return geojson(*((row, (n, 0, n + 1, 1)) for n, row in enumerate(named)))

    return save


@pytest.mark.parametrize(
    "headings",
    [
        ("CVEGEO", "AREA", "NOM_ENT", "NOM_MUN", "NOM_CAB"),
        ("CD_MUN", "AREA_KM2", "NM_UF", "NM_MUN"),
        ("id", "district", "REGION", "Зона"),
        ("KODE_X", "LUAS", "ADM1_EN", "WADMKK"),
    ],
)
def test_names_are_found_under_any_heading(headed, headings):
    districts = read_districts(headed(*headings))

    assert districts.level == "district"
    assert districts.world.ids[0] == "0969"
    assert districts.world.names == ("Alba", "Brea", "Coto", "Duna")
    assert districts.world.provinces == ("Norte", "Norte", "Sur", "Sur")


def test_two_columns_that_could_be_the_names_need_a_choice(headed):
    path = headed("id", "a", "b", "c", "d")

    with pytest.raises(MarchlandError, match=r"--name.*c \(as in 'Alba'\), d"):
        read_districts(path)
    assert read_districts(path, name="d").world.names[0] == "Uno"


def test_several_files_merge_and_what_recurs_stays_apart(geojson):
    def country(file, west, **more):
        rows = [{"id": 1, "province": "North", **more}, {"id": 2, "province": file[:3], **more}]
        return geojson(
            *((r, (west + n, 0, west + n + 1, 1)) for n, r in enumerate(rows)), name=file
        )

    files = [country("ner_admbnda_adm2.geojson", 0), country("b.geojson", 2, country="Examplia")]

    districts = DistrictSettings(file=files).load()

    world = districts.world
    assert world.ids == ("Niger:1", "Niger:2", "Examplia:1", "Examplia:2")
    assert world.provinces == ("North (Niger)", "ner", "North (Examplia)", "b.g")
    assert districts.countries == ("Niger", "Niger", "Examplia", "Examplia")
    assert ("Niger:2", "Examplia:1") in world.edges()
    assert len(read_districts(files, level="province").world) == 4
    assert read_districts([files[0], files[0]]).world.ids == ("1", "2")


def test_the_lake_chad_countries_merge(shared):
    files = [shared / "data/nigeria/districts.geojson", *(shared / "data/lake_chad").iterdir()]

    districts = read_districts(files)

    home = dict(zip(districts.world.ids, districts.countries, strict=True))
    crossing = {frozenset((home[a], home[b])) for a, b in districts.world.edges()}
    assert len(home) == 774 + 253 + 67 + 341
    assert {"Adamawa (Nigeria)", "Adamawa (Cameroon)"} < set(districts.world.provinces)
    assert sum(len(pair) == 2 for pair in crossing) == 5  # Only Niger and Cameroon do not meet.
