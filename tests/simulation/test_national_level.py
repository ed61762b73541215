from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marchland import Calendar, Engine, Intervention, MarchlandError, Place, World, check_rule
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.national_level import NationalLevel
from marchland.simulation.rules.events.process import EventProcess

WORLD = World.from_edges([("a", "b"), ("b", "c")], ids=["a", "b", "c", "island"])
EVENTS = np.random.default_rng(0).poisson([20, 10, 5, 10], (48, 4)).astype(float)
# Every event kills two, and the run begins in January 2024.
PANEL = Panel(
    calendar=Calendar("month", "2020-01"), series={"events": EVENTS, "deaths": 2 * EVENTS}
)


@pytest.fixture(scope="module")
def process():
    return EventProcess().fit(PANEL, WORLD)


@pytest.fixture(scope="module")
def level():
    """Twelve weeks from 30 December 2023, with 2 deaths a day in one draw and 5 in the other."""
    draws = np.tile([14.0, 35.0], (12, 1))
    weeks = Calendar("week", "2023-12-30")
    return NationalLevel(weeks=weeks, draws=draws, past=np.full(150, 70.0), share=1).fit(
        PANEL, WORLD
    )


def months(rules, count, field="expected_events", **more):
    engine = Engine(WORLD, rules, calendar=PANEL.future, replicates=4, seed=3, **more)
    return np.array([engine.step() or engine.state[field] for _ in range(count)])


def test_the_rule_keeps_the_contract(process, level):
    check_rule(level, world=WORLD, others=[process], calendar=PANEL.future)


def test_districts_expect_the_deaths_of_their_replicates_draw(process, level):
    deaths = 2 * months([process, level], 2).sum(axis=1)
    assert_allclose(deaths, np.outer([31, 29], [2, 5, 2, 5]))


def test_a_week_is_shared_between_months_by_its_days(process, level):
    draws = np.zeros((12, 1))
    draws[4] = 70  # From 27 January: five days in January and two in February.
    deaths = 2 * months([process, replace(level, draws=draws)], 2).sum(axis=1)
    assert_allclose(deaths[:, 0], [50, 20])


def test_days_beyond_the_warning_keep_the_processes_own_level(process, level):
    week = replace(level, weeks=Calendar("week", "2024-01-06"), draws=np.full((1, 1), 10.0))
    alone = 2 * months([process], 1).sum(axis=1)
    assert_allclose(2 * months([process, week], 1).sum(axis=1), 10 + alone * 24 / 31)


def test_a_warning_that_starts_later_leaves_earlier_months_alone(process, level):
    later = replace(level, weeks=Calendar("week", "2024-03-02"))
    assert_array_equal(months([process, later], 2, "events"), months([process], 2, "events"))


@pytest.mark.parametrize("target", ["event_rate", "events"])
def test_an_intervention_works_and_pushes_no_violence_elsewhere(process, level, target):
    calm = Intervention(target=target, scale=0, where=Place(districts=["island"]))
    before = months([process, level], 4, "events")
    after = months([process, level], 4, "events", interventions=[calm])
    assert before[:, 3].sum() > 0 == after[:, 3].sum()
    assert_array_equal(after[:, :3], before[:, :3])


def test_the_processes_rate_acts_on_top_of_the_level(process, level):
    halved = months([process.with_parameter("rate", 0.5), level], 1)
    assert_allclose(halved, months([process, level], 1) / 2)


def test_the_districts_take_their_recent_share_of_the_countrys_deaths(level):
    fitted = replace(level, share=None).fit(PANEL, WORLD)
    # The last 24 months that the warning saw whole run from December 2021: 730 days of 10 deaths.
    assert_allclose(fitted.observed_share, (2 * EVENTS[23:47].sum() + 1) / 7301)
    assert [each.status for each in fitted.basis()] == ["fitted", "assumed"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"weeks": Calendar("week", "2023-01-07")}, "before the run begins in 2024-01"),
        ({"share": None, "past": np.full(150, np.nan)}, "no observed month in common"),
    ],
)
def test_a_warning_that_does_not_meet_the_history_is_refused(level, changes, words):
    with pytest.raises(MarchlandError, match=words):
        replace(level, **changes).fit(PANEL, WORLD)
