"""Whether current sites are kept or moved."""

from itertools import product

import numpy as np
import pytest

from marchland.analysis.planning.plan import plan

DEGREE_KM = 111.195


def test_kept_sites_stay_open(planned, steady):
    result = planned(steady(9, 0, 0, 0, 8), 2, current="Cedar", keep=True)

    assert set(result.sites["site"]) == {"Ash", "Cedar"}


def test_a_small_gain_keeps_the_current_sites(planned, steady):
    # From Birch need travels 81 degrees, and from Cedar 80.
    draws = steady(20, 0, 1, 0, 20)

    result = planned(draws, current="Birch")

    assert result.finding.startswith("Keep your sites: Birch.")
    assert "single move, from Birch to Cedar, would make it 217 km: too small" in result.finding
    assert result.sites[["site", "stock"]].to_numpy().tolist() == [["Birch", 41]]
    assert set(result.assignments["site"]) == {"Birch"}
    assert result.moves["gain"][0] == pytest.approx(1 / 81)
    assert planned(draws, current="Birch", min_gain=0.01).finding.startswith("Move one depot")


def test_a_gain_within_the_noise_keeps_the_current_sites(planned, table):
    events = np.zeros((5, 40))
    events[0, :18], events[4, 18:] = 1, 1  # Elm is closer in 11 of 20 futures.

    result = planned(table(events), current="Ash")

    assert (result.advice, result.moves["closer_in"][0]) == ("current sites", 0.55)
    assert result.moves["gain"][0] == pytest.approx(2 / 11)
    assert "within the noise" in result.finding


def test_a_current_site_that_is_ruled_out_is_moved_whatever_the_gain(planned, steady):
    result = planned(steady(9, 1, 0, 0, 5), 2, current=["Ash", "NA"], no_go="Ash", min_gain=0.9)

    assert set(result.sites["site"]) == {"Birch", "NA"}
    assert "rule out Ash" in result.finding


def test_an_extra_site_that_gains_little_is_said_to(planned, steady):
    result = planned(steady(1, 0, 0, 0, 99), 2, current="Ash", candidates=["Birch"], min_gain=0.3)

    assert result.finding.startswith("Open Birch.")
    assert "may as well keep your sites" in result.finding


@pytest.mark.parametrize("seed", range(4))
def test_the_best_single_move_is_the_best_of_all_moves(steady, districts, seed):
    random = np.random.default_rng(seed)
    need, place = random.integers(1, 50, 5), random.uniform(0, 9, 5)

    result = plan(steady(*need), 2, current=["c", "d"], districts=districts.assign(longitude=place))

    away = np.abs(place[:, None] - place) * DEGREE_KM
    moves = [away[[*sites]].min(axis=0) @ need / need.sum() for sites in product([2, 3], [0, 1, 4])]
    assert result.moves["mean_distance"][0] == pytest.approx(min(moves), rel=1e-4)
