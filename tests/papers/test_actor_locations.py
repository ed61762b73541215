import json
from functools import partial

import numpy as np
import pytest

from marchland.analysis.groups.expanding_window import fit_by_year
from marchland.analysis.groups.groups import locate_groups
from marchland.analysis.groups.pairs import read_pairs
from marchland.analysis.groups.probit import sample
from marchland.analysis.groups.regression import PairYears
from marchland.analysis.replications.actor_locations import replication
from marchland.analysis.replications.papers import replicate
from marchland.scenarios.data.history import event_log
from marchland.scenarios.readers.events import read_events
from marchland.simulation.distance import haversine_km
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.fit import Objective
from marchland.simulation.rules.armed_groups.projection import Projection


def encounters_in(shared, name):
    return Encounters.from_log(event_log(read_events(shared / "data" / "replication" / name)))


@pytest.mark.parametrize(
    ("name", "alpha", "km", "events"),
    [
        ("pal_nigeria_events.csv", 1.2408, 147.136, 1540),
        ("pal_simulated_events.csv", 0.8740, 103.366, 1494),
    ],
)
def test_published_fits(shared, name, alpha, km, events):
    objective = Objective(encounters_in(shared, name))
    one = objective.fit_one()
    four = objective.fit_four(one)

    assert one.projection.alpha == pytest.approx(alpha, abs=1e-4)
    assert one.mean_km == pytest.approx(km, abs=1e-3)
    assert one.events == four.events == events
    assert four.mean_km <= one.mean_km


def test_published_distance(shared):
    battles = encounters_in(shared, "pal_nigeria_events.csv")
    actors = [battles.actors.index(n) for n in ("Boko Haram", "Fulani Ethnic Militia (Nigeria)")]
    days = np.full(2, np.datetime64("2014-06-01").astype(int))
    first, second = Projector(battles, np.array(actors), days).locations(Projection(1.240806)).T
    assert haversine_km(*first, *second) == pytest.approx(445.6, abs=0.05)


def test_published_log_distance_coefficient(shared):
    battles = encounters_in(shared, "pal_nigeria_events.csv")
    pairs = read_pairs(shared / "data" / replication.FILES[1], battles.actors)
    yearly = fit_by_year(battles, np.arange(2000, 2017), bootstraps=0, workers=1)
    cells = PairYears.of(pairs, battles.actors, yearly).form("log, four parameters")

    assert (len(cells.conflict), cells.conflict.sum()) == (16_154, 223)
    assert sample(cells, sweeps=4000, seed=0).draws[-2].mean() == pytest.approx(-0.15, abs=0.03)


def test_without_data_it_runs_on_the_invented_country_and_says_so(command, monkeypatch, tmp_path):
    monkeypatch.setattr(replication, "SWEEPS", 500)
    monkeypatch.setattr(replication, "locate_groups", partial(locate_groups, bootstraps=2, folds=3))
    result = command("replicate", "actor-locations", "--json")

    assert {row["verdict"] for row in json.loads(result.stdout)} == {"not comparable"}
    page = (tmp_path / "replication-results" / "report.html").read_text(encoding="utf-8")
    assert "ran on an invented country" in page


def test_on_the_papers_data_no_community_is_named(shared, monkeypatch):
    monkeypatch.setattr(replication, "SWEEPS", 100)
    monkeypatch.setattr(replication, "locate_groups", partial(locate_groups, bootstraps=0, folds=2))
    result = replicate("actor-locations", data=shared / "data")

    page, actors = result.report().html(), encounters_in(shared, "pal_nigeria_events.csv").actors
    assert [actor for actor in actors if "Militia" in actor]
    assert {actor for actor in actors if actor in page} == {
        "Military Forces of Nigeria",
        "Police Forces of Nigeria",
    }
    assert result.comparison["verdict"][:2].tolist() == ["reproduced"] * 2
    assert len(result.record["inputs"]) == 3
