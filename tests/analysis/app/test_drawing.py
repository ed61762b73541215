"""Where districts and concepts are drawn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from marchland.analysis.app import limits
from marchland.analysis.reports.concept_layout import arranged, column
from marchland.analysis.reports.drawing import Drawing, short
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.world import World


def test_a_country_across_the_date_line_is_drawn_in_one_piece():
    world = World.from_edges([], ids="abc", centers=[(0, 178), (0, 179), (0, -179)])
    assert_allclose(np.diff(Drawing(Districts(world)).points[:, 0]), [886 / 3, 886 * 2 / 3])


def test_causes_are_laid_out_before_their_effects():
    chain = ConceptMap(tuple("abc"), np.eye(3, k=1))
    assert (np.diff(arranged(chain, "flow")[:, 0]) > 0).all()
    assert (np.diff(column(chain)["positions"][:, 1]) > 0).all()


@pytest.mark.parametrize("count", [1, 2, 13, 29, limits.CONCEPTS])
def test_layouts_give_each_concept_its_own_place(count):
    chain = ConceptMap(tuple(map(str, range(count))), np.eye(count, k=1))
    for places in (
        column(chain)["positions"],
        *(arranged(chain, each) for each in ("flow", "circle", "spring")),
    ):
        assert len(np.unique(places.round(3), axis=0)) == count
        assert places.min() >= 0 and places.max() <= 1


def test_missing_values_stay_missing():
    assert short([1.23456789, np.nan, np.inf]) == [1.23457, None, None]
