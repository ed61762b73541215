from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marchland import Calendar, Engine, Intervention, MarchlandError, Place, World, check_rule
from marchland.simulation.panel import Panel
from marchland.simulation.rule import fit_rules
from marchland.simulation.rules.analog.ensemble import RECENT, RecentEvents, ensemble_rules
from marchland.simulation.rules.analog.equations import half_up
from marchland.simulation.rules.analog.layout import PAPER_LAYOUT, PAPER_WEIGHTS, Layout
from marchland.simulation.rules.analog.library import Library, holy, observed_vectors
from marchland.simulation.rules.analog.memory import validation_split
from marchland.simulation.rules.analog.nearest import Matcher, Queries
from marchland.simulation.rules.analog.rule import MATCH, Analog
from marchland.simulation.rules.analog.search import grid, search_weights

MONTHS = Calendar("month", "2007-01")
COLUMNS = {"aid": ("health", "roads"), "people": ("population",)}
SECTORS = {"aid": tuple(f"sector {n}" for n in range(20))}


def country(seed=0, districts=9, months=30):
    """Invented counts, so small and sparse that ties are common. The last district is an island."""
    random = np.random.default_rng(seed)
    ids = [f"d{n}" for n in range(districts)]
    provinces = [f"p{n // 3}" for n in range(districts)]
    world = World.from_edges(pairwise(ids[:-1]), ids=ids, provinces=provinces)
    shape = (months, districts)
    names = ("events", "wounded", "hijacked", "health", "roads")
    series = {name: random.poisson(0.3, shape) * 1.0 for name in names}
    series |= {name: random.poisson(0.02, shape) * 1.0 for name in SECTORS["aid"]}
    series["events"] *= 2
    series["deaths"] = random.poisson(series["events"]) * 1.0
    series["population"] = np.tile(100.0 * (np.arange(districts) % 2), (months, 1))
    return world, Panel(calendar=MONTHS, series=series)


def engine(rule, world, panel, **keys):
    inputs = {name: panel.series[name][-1] for name in rule.reads}
    return Engine(world, [rule], inputs=inputs, calendar=panel.future, **keys)


def brute_force(library, outcome, weights, vector, district, count, match_zeros):
    """The paper's steps, one after another."""
    before, after = library.before[outcome], library.after[outcome]
    spread = library.vectors.std(axis=0)
    live = spread > 0
    gaps = (library.vectors - vector)[:, live] * weights[live] / spread[live]
    distance = np.sqrt((gaps**2).sum(axis=1))
    if match_zeros:
        distance[(before > 0) != (count > 0)] = np.inf
    kept = distance <= distance.min() * (1 + 1e-9)
    same_province = library.provinces[library.district] == library.provinces[district]
    for narrower in (same_province, library.district == district, library.holy):
        kept = kept & narrower if (kept & narrower).any() else kept
    return np.mean(after[kept] / np.where(before[kept] > 0, before[kept], 1)) * (count or 1)


def query(vector, district, uniform=(0.0,)):
    return Queries(
        vectors=np.array([vector], dtype=float),
        districts=np.array([district]),
        varying=np.empty(0, int),
        values=np.empty((0, 1, len(uniform))),
        uniform=np.array([uniform]),
    )


def worked_example(holy_rows=(), districts=(0, 1, 2, 0, 0)):
    rows = np.array([[10, 2, 5]] * 3 + [[0, 0, 5], [20, 6, 5]], dtype=float)
    library = Library(
        vectors=rows,
        before={"killed": rows[:, 1]},
        after={"killed": np.array([4.0, 1, 6, 30, 0])},
        district=np.array(districts),
        period=np.arange(5),
        holy=np.isin(np.arange(5), holy_rows),
        provinces=np.array([0, 1, 1, 1]),
    )
    return Matcher(library, "killed", np.array([0.4, 0.9, 0.1]), match_zeros=False)


def test_the_worked_example_scales_columns_and_drops_the_constant_one():
    matcher = worked_example()
    assert_allclose(1 / matcher.library.scale[:2], [6.324555, 1.959592], atol=1e-6)
    gaps = (matcher.library.vectors - [10, 3, 5]) * matcher.scale
    assert_allclose(np.linalg.norm(gaps, axis=1), [0.459279] * 3 + [1.516060] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 5.25),
        ({"holy_rows": [2]}, 9),
        ({"holy_rows": [0]}, 5.25),  # The province comes before the holy month.
        ({"holy_rows": [2], "districts": (0, 3, 2, 0, 0)}, 1.5),  # So does the district.
        ({"districts": (0,) * 5}, 5.5),  # A filter that leaves nothing is skipped.
    ],
)
def test_the_worked_example_breaks_ties_in_order(changes, expected):
    match = worked_example(**changes).match(query([10, 3, 5], 3), np.array([[3.0]]))
    assert match.predicted.item() == pytest.approx(expected)


def test_a_count_is_a_multiplier_only_in_the_papers_variant():
    published = worked_example()
    ours = Matcher(published.library, "killed", np.array([9, 0.01, 1]), match_zeros=True)
    published = Matcher(published.library, "killed", np.array([9, 0.01, 1]), match_zeros=False)
    asked = query([0, 10, 5], 0), np.array([[10.0]])
    assert published.match(*asked).predicted.item() == 300
    assert ours.match(*asked).predicted.item() == 20


def test_the_ensemble_draws_evenly_among_the_nearest_and_ranks_those_tied_for_last():
    asked = query([10, 3, 5], 3, (0.1, 0.4, 0.6, 0.9)), np.full((1, 4), 3.0)
    assert_allclose(worked_example().match(*asked, nearest=2).predicted, [[1.5, 1.5, 9, 9]])
    assert_allclose(worked_example().match(*asked, nearest=3).predicted, [[1.5, 6, 6, 9]])


def test_holy_months():
    months = np.flatnonzero(holy(Calendar("month", "2008-01"), np.arange(36)))
    assert (months % 12 + 1).tolist() == [9, 12, 9, 12, 8, 11]


def test_the_preset_has_357_columns_and_the_published_neighbor_weights():
    layout = PAPER_LAYOUT
    assert (len(layout.blocks), len(layout.own), len(grid(layout)["aid"])) == (357, 178, 6561)
    table_2 = [
        [0.13, 0.03, 0.45, 0.20, 0.05, 0.20],
        [0.03, 0.03, 0.03, 0.30, 0.03, 0.13],
        [0.10, 0.40, 0.05, 0.45, 0.45, 0.05],
        [0.05, 0.45, 0.03, 0.03, 0.03, 0.13],
    ]
    ours = [layout.block_weights(layout.completed(w))[7:] for w in PAPER_WEIGHTS.values()]
    assert_allclose(ours, table_2, atol=0.005)


def test_a_state_vector_by_hand():
    world = World.from_edges([("a", "b"), ("b", "c")], ids="abcd")
    layout = Layout(outcomes=("events",), context={"p": ("density",)}, own_only=("density",))
    series = {"events": np.array([[1.0, 2, 4, 8]]), "density": np.array([[5.0, 6, 7, 9]])}
    vectors = observed_vectors(layout, Panel(calendar=MONTHS, series=series), world, np.arange(1))
    assert vectors[0, [1, 3]].tolist() == [[2007, 1, 6, 2, 5], [2007, 1, 9, 8, 0]]


@pytest.mark.parametrize("match_zeros", [True, False])
@pytest.mark.parametrize(
    ("outcomes", "columns", "seed"),
    [
        (("events", "deaths"), {}, 1),
        (("events", "deaths"), COLUMNS, 2),
        (("deaths", "wounded", "hijacked", "events"), COLUMNS, 3),
    ],
)
def test_the_weight_search_equals_brute_force(outcomes, columns, seed, match_zeros):
    world, panel = country(seed, districts=12, months=26)
    layout = Layout(outcomes=outcomes, context=columns)
    library, trial = validation_split(layout, panel, world, 2, None)
    search = search_weights(layout, library, trial, "events", match_zeros)
    weights = layout.block_weights(search.settings)[layout.blocks].T
    cases = list(zip(trial.vectors, trial.district, trial.before["events"], strict=True))
    for setting in range(0, len(weights), 1 + len(weights) // 80):
        predicted = [
            brute_force(library, "events", weights[setting], *case, match_zeros) for case in cases
        ]
        error = np.abs(predicted - trial.after["events"]).mean()
        assert search.errors[setting] == pytest.approx(error, abs=1e-12)
    assert len(np.unique(search.errors)) > 1


@pytest.mark.parametrize("columns", [{}, COLUMNS, SECTORS])
@pytest.mark.parametrize("match_zeros", [True, False])
def test_one_step_forecasts_equal_brute_force(columns, match_zeros):
    world, panel = country(4, districts=45, months=30)
    rule = Analog(columns=columns, match_zeros=match_zeros).fit(panel.before(27), world)
    memory, layout = rule.learned, rule.layout
    weights = layout.block_weights(memory.weights["deaths"])[layout.blocks]
    vectors = observed_vectors(layout, panel, world, np.arange(26, 29))
    expected = [
        brute_force(memory.library, "deaths", weights, vectors[t, d], d, count, match_zeros)
        for (t, d), count in np.ndenumerate(panel.series["deaths"][26:29])
    ]
    assert_allclose(memory.one_step(panel, world, 27)["deaths"].ravel(), expected)


def test_a_huge_validation_set_is_sampled_and_the_basis_says_so(monkeypatch):
    world, panel = country()
    monkeypatch.setattr("marchland.simulation.rules.analog.search.MAX_SCORED", 50)
    assert "a sample of 50 of the last 108" in Analog().fit(panel, world).basis()[1].detail


def test_a_run_is_one_step_forecasts_fed_back():
    world, panel = country()
    rule = Analog(columns=COLUMNS, ceiling=100).fit(panel.before(26), world)
    inputs = {name: panel.series[name][25:] for name in rule.reads}
    run = Engine(world, [rule], inputs=inputs, calendar=panel.before(26).future)
    for period in range(26, 30):
        run.step()
        for name, values in rule.learned.one_step(panel, world, period).items():
            assert_array_equal(run.state[name][:, 0], half_up(values[0]))
            panel.series[name][period] = half_up(values[0])


@pytest.mark.parametrize("nearest", [1, 8])
def test_the_rule_keeps_the_contract(nearest):
    world, panel = country(districts=30)
    rule = Analog(columns=COLUMNS, nearest=nearest).fit(panel, world)
    check_rule(rule, world=world, calendar=panel.future)


@pytest.mark.parametrize("columns", [COLUMNS, SECTORS])
def test_the_ensemble_draws_only_from_the_nearest_rows_in_every_replicate(columns):
    world, panel = country(districts=40)
    rule = Analog(outcomes=("events",), columns=columns, nearest=5, match_zeros=False)
    rule = rule.fit(panel, world)
    library, layout = rule.learned.library, rule.layout
    scale = library.scale * layout.block_weights(rule.learned.weights["events"])[layout.blocks]
    run = engine(rule, world, panel, replicates=6)
    run.step()
    own = np.array(np.broadcast_arrays(*(run.state[name] for name in layout.own)))
    vectors = layout.vectors(panel.future, [1] * 6, own, world.neighbor_sum(own))
    run.step()
    distances = np.linalg.norm((vectors[:, :, None] - library.vectors) * scale, axis=-1)
    matched = np.take_along_axis(distances, run.state[MATCH].T, axis=-1)[..., 0]
    assert (matched <= np.sort(distances)[..., 4] + 1e-9).all()
    assert (matched > distances.min(axis=-1) + 1e-9).any()


def test_scaling_a_group_equals_scaling_its_columns_and_shows_a_step_later():
    world, panel = country(districts=30)
    rule = Analog(columns=COLUMNS).fit(panel, world)
    arms = [[], ["aid"], ["health", "roads"]]
    runs = [
        engine(rule, world, panel, interventions=[Intervention(target=t, scale=2) for t in arm])
        for arm in arms
    ]
    for run in runs:
        run.step()
    assert_array_equal(runs[0].state[MATCH], runs[1].state[MATCH])
    for run in runs:
        run.step()
    assert_array_equal(runs[1].state[MATCH], runs[2].state[MATCH])
    assert (runs[0].state[MATCH] != runs[1].state[MATCH]).any()


@pytest.mark.parametrize("target", ["events", "event_rate"])
def test_deaths_follow_an_intervention_on_events(target):
    world, panel = country(districts=30)
    rule = Analog().fit(panel, world)

    def totals(**action):
        change = Intervention(target=target, where=Place(), **action)
        run = engine(rule, world, panel, replicates=400, interventions=[change])
        run.step()
        return np.array([run.state[name].sum(axis=0).mean() for name in rule.outcomes])

    assert_allclose(totals(scale=0.9), 0.9 * totals(scale=1), rtol=0.03)
    assert totals(scale=1).all()
    assert not totals(hold=0).any()


def test_a_peaceful_history_predicts_peace_and_a_rising_one_meets_the_ceiling():
    world = World.from_edges([("a", "b")])
    for counts, expected in ((np.zeros(6), 0), (2.0 ** np.arange(6), 64)):
        series = {"events": np.tile(counts, (2, 1)).T * 1.0}
        panel = Panel(calendar=Calendar(), series=series)
        run = engine(Analog(outcomes=("events",)).fit(panel, world), world, panel)
        run.step(30)
        assert run.state["events"].max() == expected


def test_a_first_outbreak_takes_a_count_since_no_ratio_has_been_seen():
    world = World.from_edges([], ids="a")
    panel = Panel(calendar=MONTHS, series={"events": np.array([[0.0], [0], [10]])})
    run = engine(Analog(outcomes=("events",), ceiling=100).fit(panel, world), world, panel)
    run.step()
    assert run.state["events"].item() == 10


def test_unobserved_months_stay_out_of_the_library():
    world, panel = country()
    panel.series["events"][10] = np.nan
    library = Analog().fit(panel, world).learned.library
    assert set(range(29)) - set(library.period) == {9, 10}
    assert set(Analog(window=5).fit(panel, world).learned.library.period) == set(range(24, 29))


def test_a_match_is_put_into_words():
    world = World.from_edges([("a", "b")], names=["Arua", "Bura"])
    panel = Panel(calendar=MONTHS, series={"events": np.array([[4.0, 0], [6, 1], [4, 0]])})
    rule = Analog(outcomes=("events",), weights={"events": {}}).fit(panel, world)
    run = engine(rule, world, panel)
    assert rule.explain(run.state, world, "a") == []
    run.step()
    assert rule.explain(run.state, world, "a") == [
        "Events: like Arua in 2007-01, where events then went from 4 to 6. "
        "That change is applied as a ratio."
    ]


def test_the_forecasting_ensemble_runs_on_the_memory_that_it_was_fitted_to():
    world, panel = country()
    rules = fit_rules(ensemble_rules(), panel, world)
    check_rule(rules["analog"], others=[rules["recent"]], world=world, calendar=panel.future)
    recent = RecentEvents().fit(panel.before(20), world)
    run = Engine(world, [recent], inputs={"events": panel.series["events"][18:]})
    run.step(10)
    assert_allclose(run.state[RECENT][:, 0], recent.replay(panel, world)[RECENT][29])
    steady = panel.with_series({"events": np.full((30, 9), 8.0)})
    assert_allclose(recent.replay(steady, world)[RECENT][6], 2)


def test_errors_name_the_cause():
    world, panel = country()
    rule = Analog(columns=COLUMNS)
    with pytest.raises(MarchlandError, match="needs a past"):
        engine(rule, world, panel)
    with pytest.raises(MarchlandError, match="two periods in a row"):
        rule.fit(panel.before(1), world)
    with pytest.raises(MarchlandError, match="Did you mean 'roads'"):
        replace(rule, columns={"aid": ("raods",)}).fit(panel, world)
    with pytest.raises(MarchlandError, match="Did you mean 'aid'"):
        replace(rule, weights={"events": {"aids": 1}, "deaths": {}})
    with pytest.raises(MarchlandError, match="'events' twice"):
        replace(rule, columns={"events": ("health",)})
    huge = [Intervention(target="aid", scale=1e200)]
    with pytest.raises(MarchlandError, match="absurdly large"):
        engine(rule.fit(panel, world), world, panel, interventions=huge).step(2)
    panel.series["health"][-1, 2] = np.nan
    with pytest.raises(MarchlandError, match=r"'health' for 2009-06.*'d2'"):
        engine(rule.fit(panel, world), world, panel).step()
