import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from marchland.simulation.distance import haversine_km
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.armed_groups import histories
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.fit import Objective
from marchland.simulation.rules.armed_groups.projection import Projection, unwrapped

FULL = Projection(alpha=1, beta=0.5, gamma=-0.5, eta=-1)


def encounters_of(*rows):
    """From rows of (pair, day, latitude, longitude), where a dash is no actor."""
    pairs, days, latitude, longitude = zip(*rows, strict=True)
    return Encounters(
        time=np.array(days),
        sides=np.array([["ABCDE".find(letter) for letter in pair] for pair in pairs]),
        points=np.array([latitude, unwrapped(np.array(longitude))], dtype=float),
        actors=tuple("ABCDE"),
    )


def scattered(seed, size=60, days=200):
    rng = np.random.default_rng(seed)
    first = rng.integers(5, size=size)
    second = np.where(rng.random(size) < 0.2, -1, (first + rng.integers(1, 5, size)) % 5)
    return Encounters(
        time=rng.integers(-days, days, size),
        sides=np.column_stack([first, second]),
        points=rng.uniform(4, 13, (2, size)),
        actors=tuple("ABCDE"),
    )


def by_the_equations(events, actor, time, cutoff, projection):
    def mean(rows, decay):
        weights = 1 / ((time - events.time[rows]).astype(float) ** decay + 0.01)
        return events.points[:, rows] @ weights / weights.sum()

    earlier = events.time < cutoff
    own = earlier & (events.sides == actor).any(axis=1)
    others = earlier & np.isin(events.sides, list({*events.sides[own].flat} - {actor, -1})).any(1)
    if not others.any():
        return mean(own, projection.alpha) if own.any() else [np.nan, np.nan]
    balance = (own.sum() / others.sum()) ** (1 / np.sqrt(others.sum()))
    share = 1 / (1 + np.exp(-projection.gamma - projection.eta * balance))
    return (1 - share) * mean(own, projection.alpha) + share * mean(others, projection.beta)


def locate(events, actor, day, projection):
    return Projector(events, np.array([actor]), np.array([day])).locations(projection)[:, 0]


def test_worked_example():
    events = encounters_of(
        ("AB", -4, 9, 7),
        ("AC", -2, 10, 8),
        ("AB", -1, 11, 9),
        ("BC", -3, 6, 5),
        ("CD", -1, 12, 13),
        ("DE", -1, 4, 4),
    )
    outlook = Projector(events, np.array([0]), np.array([0]))

    assert (outlook.own.count, outlook.opponents.count) == (3, 5)
    assert_allclose(outlook.balance, 0.795768, atol=5e-7)
    assert_allclose(FULL.opponent_share(outlook.balance), 0.214878, atol=5e-7)
    assert_allclose(locate(events, 0, 0, Projection(1)), [10.426441, 8.426441], atol=5e-7)
    assert_allclose(locate(events, 0, 0, Projection(1, 0.5, 99)), [10.047055, 8.991232], atol=5e-7)
    assert_allclose(locate(events, 0, 0, FULL), [10.344919, 8.547802], atol=5e-7)
    assert_allclose(haversine_km(*locate(events, 0, 0, FULL), 10, 8), 71.1731, atol=5e-5)


@pytest.mark.parametrize("direct_terms", [np.inf, -np.inf], ids=["direct", "by modes"])
@given(seed=st.integers(0, 999), alpha=st.floats(0.01, 6), beta=st.floats(0.01, 6))
def test_sums_follow_the_equations(direct_terms, seed, alpha, beta):
    events, projection = scattered(seed), Projection(alpha, beta, 0.3, -1.0)
    rng = np.random.default_rng(seed)
    actor, cutoff = rng.integers(5, size=20), rng.integers(-210, 210, 20)
    time = cutoff + rng.integers(0, 300, 20)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(histories, "DIRECT_TERMS", direct_terms)
        found = Projector(events, actor, time, cutoff).locations(projection)

    queries = zip(actor, time, cutoff, strict=True)
    assert_allclose(found.T, [by_the_equations(events, *q, projection) for q in queries], atol=1e-8)


@pytest.mark.parametrize("direct_terms", [np.inf, -np.inf], ids=["direct", "by modes"])
@pytest.mark.parametrize("searched", [[0.4], [0.4, -0.3, 0.5, -1.0]])
def test_gradient_matches_differences(monkeypatch, direct_terms, searched):
    monkeypatch.setattr(histories, "DIRECT_TERMS", direct_terms)
    objective = Objective(scattered(1))

    differences = approx_fprime(searched, lambda at: objective.loss(at)[0], 1e-6)

    assert_allclose(objective.loss(np.array(searched))[1], differences, atol=1e-3)


def test_error_is_from_the_midpoint_or_the_only_actor_with_a_past():
    events = encounters_of(("A-", 0, 0, 0), ("B-", 0, 4, 0), ("AB", 1, 3, 0), ("CA", 1, 5, 0))
    objective = Objective(events)

    # One degree from the midpoint of A and B, and five from A alone.
    assert objective.scored.tolist() == [2, 3]
    assert_allclose(objective.loss(np.zeros(1))[0], haversine_km(0, 0, 3, 0))


def test_no_past_is_missing_and_the_same_day_is_not_past():
    assert np.isnan(locate(encounters_of(("AB", 5, 9, 7)), 0, 5, FULL)).all()


def test_repeated_rows_each_count():
    events = encounters_of(("AB", 0, 0, 0), ("AB", 0, 0, 0), ("AB", 0, 3, 3))
    assert_allclose(locate(events, 0, 1, Projection(1)), [1, 1])


def test_an_actor_cannot_meet_itself():
    with pytest.raises(MarchlandError, match="Encounter 2 pairs an actor with itself"):
        encounters_of(("AB", 0, 0, 0), ("AA", 1, 0, 0))


def test_longitudes_are_averaged_across_the_date_line():
    events = encounters_of(("AB", 0, -17, 179.0), ("AB", 0, -17, -177.0))
    assert_allclose(locate(events, 0, 1, FULL), [-17, -179])


def test_the_steepest_decay_drops_no_ancient_event():
    events = encounters_of(("AB", -40_000, 9, 7))
    assert_allclose(locate(events, 0, 0, Projection(20, 20, 0)), [9, 7])


def test_four_parameters_find_that_opponents_matter():
    # A follows the roaming B, whose trail is marked by events of its own.
    rng = np.random.default_rng(0)
    trail = 8 + np.cumsum(rng.normal(0, 0.2, (300, 2)), axis=0)
    rows = [("B-", day, *point) for day, point in enumerate(trail)]
    rows += [("A-" if day else "AB", day, *trail[day]) for day in range(0, 300, 15)]
    objective = Objective(encounters_of(*rows))

    one = objective.fit_one()
    four = objective.fit_four(one)

    assert four.identified
    assert four.events == one.events
    assert four.mean_km < 0.95 * one.mean_km
