import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad

from marchland import Scenario, sweep
from marchland.scenarios.expert_ranges import with_expert_ranges
from marchland.scenarios.readers.maps.fuzzy import LEVELS
from marchland.scenarios.readers.maps.read import open_map, read_map
from marchland.scenarios.sweep import SweepSettings
from marchland.simulation.errors import MarchlandError


@pytest.fixture(scope="module")
def rated(tmp_path_factory):
    """The file in which experts gave these ratings to one link."""
    path = tmp_path_factory.mktemp("ratings") / "ratings.csv"

    def write(*ratings, sign="+"):
        path.write_text("\n".join([f"terrain -> weakness ({sign})", *ratings]), encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="module")
def weight(rated):
    return lambda *ratings, **keys: read_map(rated(*ratings), ratings=keys).weights[0, 1]


def test_the_papers_example(weight):
    ratings = ("medium", "medium", "high", "high", "very high")
    assert weight(*ratings) == pytest.approx(0.657306, abs=1e-6)
    assert weight(*ratings, implication="larsen") == pytest.approx(0.657407, abs=1e-6)


@pytest.mark.parametrize(
    ("ratings", "expected"),
    [(("weak", "strong"), 0.5), (("very weak",) * 3, 1 / 12), (("VS", "very high"), 11 / 12)],
)
def test_symmetric_and_unanimous_panels(weight, ratings, expected):
    assert weight(*ratings) == pytest.approx(expected, abs=1e-6)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=9))
def test_weights_equal_the_integral_of_the_papers_equations(weight, levels):
    shares = np.bincount(levels, minlength=5) / len(levels)

    def area(x):
        return np.minimum(shares, np.maximum(0, 1 - 4 * abs(x - np.arange(5) / 4))).sum()

    kinks = np.arange(1, 4 * len(levels)) / (4 * len(levels))
    moment, total = (quad(f, 0, 1, points=kinks)[0] for f in (lambda x: x * area(x), area))
    assert weight(*(LEVELS[k] for k in levels)) == pytest.approx(moment / total, abs=1e-6)


def test_unsure_is_dropped_and_denials_scale_the_weight(weight):
    assert weight("high", "very high", "unsure") == weight("high", "very high")
    assert weight("medium", "non-existent", "non-existent", "unsure") == pytest.approx(0.5 / 3)


def test_a_link_that_all_deny_leaves_its_target_a_driver(rated):
    concept_map = read_map(rated("non-existent", "NA"))
    assert concept_map.links() == []
    assert concept_map.drivers == ("terrain", "weakness")


def test_a_link_on_which_all_are_unsure_is_an_error(tmp_path):
    (tmp_path / "r.csv").write_text("a -> b (+),b -> c (+)\nhigh,unsure\nlow,unsure\n", "utf-8")
    with pytest.raises(MarchlandError, match=r"r.csv: the link from 'b' to 'c' has no weight"):
        read_map(tmp_path / "r.csv")


@pytest.mark.parametrize("sign", ["-", "\N{MINUS SIGN}", "negative"])
def test_the_header_gives_the_sign(rated, sign):
    assert read_map(rated("high", sign=sign)).links() == [("terrain", "weakness", -0.75)]


def test_opposite_ratings_cancel_but_stay_a_link_and_show_as_a_dispute(rated):
    row = open_map(rated("+H", "-H")).panel.agreement().iloc[0]
    assert (row.weight, row.positive, row.negative, row.entropy_bits) == (0, 1, 1, 1)
    assert (row.low, row.high) == pytest.approx((-0.75, 0.75))


@pytest.mark.parametrize(
    ("how", "expected"),
    # Low is cut at 2/3, flat from 1/6 to 1/3, with area 2/9. High is cut at 1/3, with area 5/36.
    [
        ("som", 1 / 6),
        ("lom", 1 / 3),
        ("mom", 0.25),
        ("centroid", (0.25 * 8 + 0.75 * 5) / 13),
        ("bisector", 0.5 - (1 / 48) ** 0.5),
    ],
)
def test_defuzzifiers(weight, how, expected):
    assert weight("low", "low", "high", defuzzifier=how) == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize(
    ("aggregation", "join"),
    [
        ("max", max),
        ("algebraic_sum", lambda x, y: 1 - (1 - x) * (1 - y)),
        ("einstein_sum", lambda x, y: np.tanh(np.arctanh(x) + np.arctanh(y))),
        ("hamacher_sum", lambda x, y: 1 - 1 / (1 / (1 - x) + 1 / (1 - y) - 1)),
    ],
)
def test_aggregations(weight, aggregation, join):
    x = np.linspace(0.25, 1, 3001)
    medium, high = (
        np.clip(1 - 4 * abs(x - peak), 0, cut) for peak, cut in [(0.5, 0.25), (0.75, 0.75)]
    )
    expected = np.average(x, weights=list(map(join, medium, high)))
    assert weight("M", "H", "H", "H", aggregation=aggregation) == pytest.approx(expected, abs=1e-6)


def test_other_shapes(weight):
    # Half a normal curve, and a half trapezoid that is flat to 1/16 and ends at 3/16.
    deviation = 0.125 / np.sqrt(2 * np.log(2))
    assert weight("VL", shape="gaussian") == pytest.approx(deviation * np.sqrt(2 / np.pi), abs=1e-6)
    assert weight("VL", shape="trapezoid") == pytest.approx(13 / 192, abs=1e-6)


def test_own_terms_may_be_numbers_and_are_mirrored(rated):
    terms = {"1": [0, 0.2, 0.4], "2": [0.4, 0.8, 0.9]}
    found = read_map(rated("2", "2", sign="-"), ratings={"terms": terms})
    assert found.weights[0, 1] == pytest.approx(-0.7, abs=1e-6)
    with pytest.raises(MarchlandError, match="must rise"):
        read_map(rated("2"), ratings={"terms": {"2": [0.5, 0.2, 0.9]}})


def test_a_misspelled_rating_is_named_with_its_place(rated):
    with pytest.raises(MarchlandError, match=r"row 3, .*'meduim' is not a rating.*'medium'"):
        read_map(rated("high", "meduim"))


def test_a_redraw_is_the_map_of_the_redrawn_experts(rated):
    ratings = np.array(["low", "medium", "high", "very high", "non-existent"])
    redrawn = [read_map(rated(*ratings), resample_experts=n).weights[0, 1] for n in range(6)]
    for number, found in enumerate(redrawn):
        chosen = ratings[np.random.default_rng(number).integers(5, size=5)]
        assert found == read_map(rated(*chosen)).weights[0, 1]
    assert len(set(redrawn)) > 3


def test_a_redraw_of_only_unsure_experts_keeps_the_panels_weight(rated):
    path = rated("high", "unsure")
    assert {read_map(path, resample_experts=n).weights[0, 1] for n in range(20)} == {0.75}


def test_one_expert_cannot_be_resampled(rated):
    with pytest.raises(MarchlandError, match="two or more experts"):
        read_map(rated("high"), resample_experts=0)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"implication": "larsen"}, [-0.722442, 0.610116, 0.541304, 0.130328]),
        ({"implication": "larsen", "grid_step": 0.01}, [-0.722984, 0.609241, 0.541304, 0.146515]),
        ({"implication": "larsen", "grid_step": 1e-5}, [-0.723007, 0.609205, 0.541304, 0.150731]),
        ({}, [-0.703218, 0.608308, 0.555732, 0.159091]),
    ],
)
def test_fcmpys_tutorial_ratings(shared, keys, expected):
    path = shared / "data/maps/fcmpy_expert_ratings.csv"
    table = open_map(path, ratings={"method": "fcmpy", **keys}).panel.agreement()
    assert list(table.source + table.target) == ["C1C2", "C2C1", "C3C1", "C3C4"]
    assert_allclose(table.weight, expected, atol=1e-6, rtol=0)
    assert_allclose(table.entropy_bits, [1.459148, 1.459148, 1.251629, 1.459148], atol=1e-6)


def test_fcmpys_workbook_counts_unsure_and_blank_as_it_does(shared):
    path = shared / "data/maps/fcmpy_expert_ratings_unsure.xlsx"
    table = open_map(path, ratings="fcmpy").panel.agreement()
    # From FCMpy 0.0.21.
    assert_allclose(
        table.entropy_bits, [1.459148, 0.650022, 1.459148, 0.820802, 0.930827], atol=1e-6
    )
    assert table.unsure.tolist() == [0, 5, 0, 0, 0]


@pytest.fixture
def disputed(tmp_path):
    (tmp_path / "ratings.csv").write_text(
        "aid -> U.N. jobs (+),U.N. jobs -> unrest (-),aid -> unrest (+)\n"
        "low,very high,medium\nhigh,non-existent,medium\nunsure,medium,medium\n"
    )
    document = {
        "districts": {"generate": {"type": "grid", "rows": 2, "columns": 2}},
        "run": {"steps": 3, "replicates": 2, "outcomes": ["unrest"]},
        "rules": {"society": {"type": "cognitive_map", "map": "ratings.csv"}},
    }
    return Scenario(document, tmp_path)


def test_one_key_stands_for_every_weight_that_the_experts_dispute(disputed):
    def ranges(section):
        written = with_expert_ranges({"design": "morris", **section}, disputed, "sweep")
        return {key: each.range for key, each in SweepSettings(**written).vary.items()}

    jobs, unrest = (
        'rules.society.weights.aid."U.N. jobs"',
        'rules.society.weights."U.N. jobs".unrest',
    )
    experts = {"range": "experts"}
    expected = {jobs: pytest.approx((0.25, 0.75)), unrest: pytest.approx((-11 / 12, 0), abs=1e-6)}
    assert ranges({"rules.society.weights": experts}) == expected
    assert ranges({"vary": {"rules": {"society": {"weights": experts}}}}) == expected
    assert list(ranges({"rules.society.weights.aid": experts})) == [jobs]
    assert ranges({jobs: {"range": [0, 1]}, "rules.society.weights": experts})[jobs] == (0, 1)
    with pytest.raises(MarchlandError, match="No two experts differ"):
        ranges({"rules.society.weights.aid.unrest": experts})
    with pytest.raises(MarchlandError, match="for the weights of a map"):
        ranges({"rules.society.gain": experts})


def test_a_sweep_moves_each_weight_over_the_experts_range(disputed):
    section = {"rules.society.weights": {"range": "experts", "count": 2}}
    points = sweep(disputed, settings={"sweep": section}, workers=1).points
    assert len(points) == 4
    assert set(points['rules.society.weights.aid."U.N. jobs"'].round(6)) == {0.25, 0.75}
