"""What a run's report and its table of places say."""

import html
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import marchland
from marchland.analysis.reports.disclosure import Disclosure
from marchland.analysis.runs import places
from marchland.analysis.runs.report import histograms
from marchland.analysis.runs.wording import in_words
from marchland.scenarios.scenario import Scenario
from marchland.simulation.calendar import Calendar
from marchland.simulation.interventions import Intervention, Place, Trigger
from marchland.simulation.recording import simulate
from marchland.simulation.rules.armed_groups.details import GroupDetails
from marchland.simulation.world import World

ALL_SHOWN = Disclosure(0, True, frozenset())
SOCIETY = {
    "districts": {"links": [["Ash", "Birch"], ["Birch", "Cedar"]]},
    "run": {"steps": 4, "replicates": 6, "outcomes": ["civil_unrest"]},
    "rules": {
        "society": {
            "type": "cognitive_map",
            "links": [["paid_work", "civil_unrest", -0.5], ["old_feuds", "civil_unrest", 0.25]],
            "default_initial": {"uniform": [0, 1]},
        }
    },
    "interventions": {
        "job_scheme": {
            "target": "paid_work",
            "push": 0.5,
            "where": {"district": "Birch"},
            "cost": 3,
        }
    },
}


def words(result):
    main = result.report().html().partition("<main>")[2].partition("</main>")[0]
    return html.unescape(re.sub(r"<[^>]+>", " ", main))


@pytest.fixture(scope="module")
def result():
    return marchland.run(Scenario(SOCIETY))


def test_the_table_of_places_agrees_with_the_long_table(result):
    steps = result.results.query("step > 0")
    runs = steps.groupby(["arm", "district", "replicate"], observed=True)["civil_unrest"].mean()
    before, after = runs["baseline", "Birch"], runs["job_scheme", "Birch"]

    row = result.places.set_index(["arm", "district"]).loc["job_scheme", "Birch"]
    interval = stats.ttest_rel(after, before).confidence_interval()
    expected = [after.mean(), after.min(), after.max(), (after - before).mean(), *interval]
    assert_allclose(row["mean":"high"].astype(float), expected)


def test_places_are_the_same_in_any_blocks_and_long_courses_end_at_the_last_step(result):
    scenario, tables = result.scenario, []
    for blocks in ([range(6)], [range(1), range(1, 6)]):
        summary = places.PlaceSummary()
        for block in blocks:
            summary.add(
                simulate(scenario.setup, scenario.arms, block, steps=101, outcomes=["civil_unrest"])
            )
        tables.append(summary.table(scenario.setup.world, [*scenario.arms], ["civil_unrest"]))

    assert_allclose(*(table.loc[:, "mean":] for table in tables), atol=1e-12)
    assert summary.steps.tolist() == list(range(2, 102, 3))


def test_the_report_ranks_places_and_words_its_assumptions(result):
    ranking = next(block for block in result.report().blocks if block.get("districts"))
    order = result.places.query("arm == 'baseline'").sort_values("mean", ascending=False)
    assert [row[0] for row in ranking["rows"]] == order["name"].tolist()

    text = words(result)
    assert "Civil unrest rises with old feuds (+0.25), and falls with paid work (-0.5)." in text
    assert "In all it costs 12." in text  # One district, four steps, 3 each.
    assert not re.findall(r"\w+_\w+", text)


@pytest.mark.parametrize("record", ["final", 3])
def test_a_report_needs_only_one_run_and_few_recorded_steps(record):
    run = SOCIETY["run"] | {"record": record, "replicates": 1}
    text = words(marchland.run(Scenario(SOCIETY | {"run": run})))

    assert ("Over time" in text, "How districts end" in text) == (record == 3, True)
    assert "nan" not in text.split()


def test_a_trigger_is_put_in_words():
    patrols = Intervention(
        target="bands.recruitment_rate",
        scale=0.5,
        where=Place(top=2, by="past_deaths", every=6),
        when=Trigger("events", above=5),
        lasts=3,
        cost=10,
    )
    assert in_words(patrols, Calendar("month", "2020-01"), ALL_SHOWN) == (
        "multiplies the recruitment rate of bands by 0.5 in the top 2 districts by past deaths "
        "(chosen anew every 6 months), from 2020-02, but only for 3 months after each month with "
        "events above 5 there, at a cost of 10 for each district and month"
    )


def test_histograms_hold_every_value_and_a_long_tail_in_one_bar():
    labels, (shares,) = histograms([np.array([0.0] * 600 + [1] * 399 + [5000, np.nan])])
    assert labels[0] == "0" and labels[-1].endswith("+")
    assert_allclose([shares[0], shares[1], shares[-1], shares.sum()], [60, 39.9, 0.1, 100])

    labels, shares = histograms([np.array([0.25]), np.array([0.5, 0.75])])
    assert len(set(labels)) == 25
    assert [each.nonzero()[0].tolist() for each in shares] == [[0], [12, 24]]


@pytest.mark.parametrize(
    ("count", "key"), [(4, "Walkers, one each"), (400, "Walkers in the district")]
)
def test_agents_are_markers_when_few_and_shading_when_many(count, key):
    class Walker(marchland.Agent):
        def step(self):
            self.move_to(self.random.choice(self.district.neighbors))

    marchland.register("Walker", Walker)
    rules = {"walkers": {"type": "Walker", "count": count}}
    run = {"steps": 2, "replicates": 2, "outcomes": ["walkers"]}
    result = marchland.run(
        Scenario({"districts": SOCIETY["districts"], "rules": rules, "run": run})
    )

    assert key in words(result)
    start = result.report().html().partition("At the start")[2].partition('class="key"')[0]
    assert start.count('class="symbol"') == (4 if count == 4 else 0)


def test_a_community_is_neither_named_nor_placed_by_an_intervention():
    herders = Intervention(
        details=GroupDetails(group="Velmari Herders", opponent="Highland Front"),
        target="activity",
        scale=0.5,
        where=Place(provinces="Highmoor"),
        when=Trigger("events:Velmari Herders", above=1),
    )
    disclosure = Disclosure(1, False, frozenset(), frozenset({"Velmari Herders"}))

    assert in_words(herders, Calendar("month", "2020-01"), disclosure) == (
        "multiplies activity by 0.5 for an unnamed actor against Highland Front in some "
        "districts, from 2020-02, but only for 1 month after each month with events (an unnamed "
        "actor) above 1 there"
    )


@pytest.mark.parametrize(
    ("target", "said"),
    [("U.S. aid", "U.S. aid"), ("rules.violence.group_pull", "the group pull of violence")],
)
def test_a_period_in_a_name_is_told_from_a_dotted_key(target, said):
    change = Intervention(target=target, scale=2)
    assert in_words(change, Calendar(), ALL_SHOWN).startswith(f"multiplies {said} by 2")


def test_districts_are_given_by_name():
    world = World.from_edges([], ids=["59680162B1", "7"], names=["Ash", "Birch"])
    aid = Intervention(target="jobs", push=1, where=Place(districts="59680162B1"))
    advance = Intervention(details=GroupDetails(group="Front", move_to="7"))

    assert "by 1 in Ash, from" in in_words(aid, Calendar("month", "2020-01"), ALL_SHOWN, world)
    assert "Front on Birch" in in_words(advance, Calendar("month", "2020-01"), ALL_SHOWN, world)


def test_a_calibrated_key_is_labeled_fitted(tmp_path):
    (tmp_path / "posterior.csv").write_text("rules.society.gain\n0.4\n0.5\n0.6\n", encoding="utf-8")
    drawn = {"rules.society.gain": {"draws": "posterior.csv", "fitted": True}}
    result = marchland.run(Scenario(SOCIETY, tmp_path), settings=drawn)

    assert re.search(r"fitted\s+Gain \(society\)\s+Calibrated to data", words(result))
