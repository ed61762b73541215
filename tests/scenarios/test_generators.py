import networkx as nx
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from marchland.scenarios.geography import measures as spaces
from marchland.scenarios.geography.generators import generate_space, world_from_graph
from marchland.scenarios.geography.measures import space_measures
from marchland.simulation.errors import MarchlandError


@pytest.mark.parametrize(
    ("rounds", "districts", "links", "clustering", "diameter"),
    [(2, 12, 21, 0.708333, 3), (3, 24, 45, 0.697917, 4), (5, 96, 189, 0.693750, 6)],
)
def test_the_planar_small_world(rounds, districts, links, clustering, diameter):
    found = space_measures(generate_space("planar_small_world", rounds=rounds)[0])
    assert (found.districts, found.links, found.diameter) == (districts, links, diameter)
    assert found.clustering == pytest.approx(clustering, abs=1e-6)
    assert found.planar


def test_a_large_small_world_nears_ln_2_and_has_sampled_paths(monkeypatch):
    monkeypatch.setattr(spaces, "PATH_BUDGET", 100_000)
    found = space_measures(generate_space("planar_small_world", rounds=9)[0])
    assert found.clustering == pytest.approx(np.log(2), abs=1e-4)
    assert [found.degrees[2 * k] for k in range(1, 5)] == [768, 384, 192, 96]
    assert not found.exact
    assert "about" in found.facts()["Shortest paths"]


def test_the_planar_power_law_has_the_known_degree_distribution():
    degree = generate_space("planar_power_law", districts=20_000)[0].layer().degree
    # In a random Apollonian network, the share of degree k is 24 / (k (k + 1) (k + 2)).
    for k in (3, 4, 6, 10):
        assert np.mean(degree == k) == pytest.approx(24 / (k * (k + 1) * (k + 2)), abs=0.008)
    assert degree.sum() == 2 * (3 * 20_000 - 6)


@pytest.mark.parametrize("kind", ["planar_small_world", "planar_power_law"])
def test_planar_spaces_are_laid_out_with_no_crossing(kind):
    world, _ = generate_space(kind)
    lines = shapely.linestrings(world.centers[world.layer().links()[0]])
    assert shapely.STRtree(lines).query(lines, predicate="crosses").size == 0


@pytest.mark.parametrize("wrap", [False, True])
def test_a_grid_is_networkxs(wrap):
    world, shapes = generate_space("grid", rows=3, columns=5, wrap=wrap)
    expected = {
        frozenset(str(5 * row + column + 1) for row, column in edge)
        for edge in nx.grid_2d_graph(3, 5, periodic=wrap).edges
    }
    assert set(map(frozenset, world.edges())) == expected
    assert shapely.contains_xy(shapes, world.centers[:, 1], world.centers[:, 0]).all()
    cornered, _ = generate_space("grid", rows=3, columns=5, wrap=wrap, corners=True)
    assert cornered.layer().degree[0] == (8 if wrap else 3)


@given(st.integers(0, 1000), st.integers(3, 40))
def test_voronoi_links_are_the_shared_borders_of_a_tiling(seed, districts):
    world, cells = generate_space("voronoi", districts=districts, seed=seed, weighted=True)
    assert shapely.area(cells).sum() == pytest.approx(0.25**2 * districts)
    rims = shapely.boundary(cells)[:, None].copy()
    shared = np.triu(shapely.length(shapely.intersection(rims, shapely.buffer(cells, 1e-9))), 1)
    pairs, weights = world.layer().links()
    assert pairs.tolist() == np.argwhere(shared > 1e-6).tolist()
    lengths = shared[tuple(pairs.T)]
    assert weights == pytest.approx(lengths / lengths.mean(), abs=1e-4)


@pytest.mark.parametrize("kind", ["watts_strogatz", "barabasi_albert", "erdos_renyi", "voronoi"])
def test_measures_are_networkxs_and_the_seed_decides_the_space(kind):
    world, same, other = (generate_space(kind, districts=60, seed=s)[0] for s in (1, 1, 2))
    assert world.edges() == same.edges() != other.edges()
    graph = nx.Graph(world.edges())
    graph.add_nodes_from(world.ids)
    lengths = [n for _, row in nx.shortest_path_length(graph) for n in row.values() if n]
    found = space_measures(world)
    assert found.clustering == pytest.approx(nx.average_clustering(graph))
    assert (found.mean_path, found.diameter) == pytest.approx((np.mean(lengths), max(lengths)))
    assert found.components == nx.number_connected_components(graph)


def test_any_graph_becomes_a_world_also_through_graphml(tmp_path):
    graph = nx.MultiDiGraph([("a", "b", {"weight": 2.0}), ("b", "a", {"weight": 3.0}), ("a", "a")])
    graph.add_edge("a", "c", layer="kinship")
    nx.set_node_attributes(graph, {"a": "North", "b": "North", "c": "South"}, "province")
    nx.write_graphml(graph, tmp_path / "space.graphml")
    for world in (
        world_from_graph(graph),
        generate_space("graphml", file=tmp_path / "space.graphml")[0],
    ):
        assert (world.edges(), world.edges("kinship")) == ([("a", "b")], [("a", "c")])
        assert world.layer().links()[1].tolist() == [3]
        assert (world.provinces, world.islands) == (("North", "North", "South"), ("c",))


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("planar_small_world", {"districts": 100}, "takes rounds, but not districts"),
        ("planar_small_world", {"rounds": 40}, "less than or equal to 16"),
        ("grid", {"rows": 10**5, "columns": 10**5}, "at most 200,000"),
        ("watts_strogatz", {"degree": 3}, "even degree"),
        ("graphml", {}, "key file"),
    ],
)
def test_bad_settings(kind, keys, message):
    with pytest.raises(MarchlandError, match=message):
        generate_space(kind, **keys)
