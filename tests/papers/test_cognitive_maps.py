from collections import Counter

import numpy as np
import pandas as pd
import pytest

from marchland import read_map
from marchland.analysis.replications.cognitive_maps import experiments
from marchland.analysis.replications.cognitive_maps.experiments import (
    REBELLION,
    falls,
    final,
    modes,
)
from marchland.analysis.replications.cognitive_maps.replication import replicate
from marchland.scenarios.presets.insurgency import (
    RATINGS,
    insurgency_links,
    insurgency_map,
    insurgency_scenario,
)


def test_the_reconstruction_has_the_papers_size():
    links = insurgency_links()
    assert len(insurgency_map().concepts) == 24
    assert Counter(link[3] for link in links) == {"stated": 17, "implied": 9, "assumed": 18}
    assert [round(link[2], 4) for link in links if abs(link[2]) != 0.5] == [0.6573]


def test_the_rated_weights_follow_from_the_papers_ratings(tmp_path):
    weights = {link[:2]: link[2] for link in insurgency_links()}
    for (source, target), words in RATINGS.items():
        (tmp_path / "ratings.csv").write_text("\n".join([f"{source} -> {target}", *words]))
        assert read_map(tmp_path / "ratings.csv").links()[0][2] == pytest.approx(
            weights[source, target]
        )


def test_the_preset_agrees_with_the_edge_list_of_the_benchmark(shared):
    table = pd.read_csv(shared / "scenarios/insurgency_map.csv").iloc[:, :4]
    ours = {(a, b, round(weight, 4), status) for a, b, weight, status in insurgency_links()}
    assert ours == set(table.itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("start", "level", "cuts"),
    # From a separate NumPy implementation, as means of ten draws.
    [(0, 0.925, [3.5, 2.9, 4.5]), (0.25, 0.958, [2.0, 4.7, 6.9]), (0.5, 0.958, [0.3, 3.4, 6.8])],
)
def test_the_three_interventions(start, level, cuts):
    scenario = insurgency_scenario().with_settings({"rules.society.default_initial": start})
    arms = experiments.on_the_network(scenario, 32)
    assert final(arms["baseline"], REBELLION).mean() == pytest.approx(level, abs=0.005)
    assert falls(arms) == pytest.approx(cuts, abs=0.3)


def test_one_hump_is_not_two_modes():
    random = np.random.default_rng(0)
    assert not modes(random.normal(0.5, 0.1, 2000)).two
    assert not modes(random.random(2000)).two
    found = modes(random.normal(np.repeat([0.3, 0.8], [600, 1400]), 0.05))
    assert found.two
    assert (found.lower, found.upper, found.share) == pytest.approx((0.3, 0.8, 0.3), abs=0.01)


def test_the_replication_says_what_appears_and_that_the_map_is_a_reconstruction():
    result = replicate(draws=3)
    table = result.comparison.set_index("finding")
    assert table.index[table.verdict != "reproduced"].tolist() == [
        "The lower outcome is intermediate",
        "Both together cut rebelliousness",
        "Both together beat the sum of the parts",
    ]
    assert table.ours["Geographic enablers are high (Figure 9d)"] == "In 93% of runs"
    assert "reconstruction" in result.finding
    assert "10,000 times" in result.report().html()
