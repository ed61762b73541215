"""Times the fit of actor locations as events grow, and the probit sampler beside NumPy."""

from timing import SHARED, best_of, print_table  # isort: skip

from functools import partial

import numpy as np
from peers import numpy_probit

from marchland.analysis.groups.expanding_window import fit_by_year
from marchland.analysis.groups.pairs import read_pairs
from marchland.analysis.groups.probit import Cells, plain_probit, sample
from marchland.analysis.groups.regression import PairYears
from marchland.analysis.replications.actor_locations.replication import FILES
from marchland.analysis.results.chains import effective_sample_size
from marchland.scenarios.data.history import event_log
from marchland.scenarios.readers.events import read_events
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.fit import Objective

ACTORS = 37
SWEEPS = 4000


def invented(size, ticks, days_per_tick):
    """Twenty years of events between actors that wander at random."""
    rng = np.random.default_rng(0)
    time, first = np.sort(rng.integers(ticks, size=size)), rng.integers(ACTORS, size=size)
    second = (first + rng.integers(1, ACTORS, size)) % ACTORS
    steps = rng.normal(0, 0.03 * days_per_tick**0.5, (2, ACTORS, ticks))
    path = rng.uniform(4, 13, (2, ACTORS, 1)) + steps.cumsum(axis=2)
    return Encounters(
        time=time,
        sides=np.column_stack([first, second]),
        points=(path[:, first, time] + path[:, second, time]) / 2 + rng.normal(0, 0.3, (2, size)),
        actors=tuple(map(str, range(ACTORS))),
        days_per_tick=days_per_tick,
    )


def check_against_the_equations(events, fit):
    """Project every actor from the fitted values, event by event, and compare."""
    end, (alpha, beta, gamma, eta, *_) = events.time.max() + 1, vars(fit.projection).values()
    found = Projector(events, np.arange(ACTORS), np.full(ACTORS, end)).locations(fit.projection)
    age = (end - events.time) * events.days_per_tick
    for actor in range(ACTORS):
        own = (events.sides == actor).any(axis=1)
        others = np.isin(events.sides, np.setdiff1d(events.sides[own], actor)).any(axis=1)
        share = 1 / (1 + np.exp(-gamma - eta * (own.sum() / others.sum()) ** others.sum() ** -0.5))
        near, far = (
            np.average(events.points, axis=1, weights=rows / (age**decay + 0.01))
            for rows, decay in ((own, alpha), (others, beta))
        )
        np.testing.assert_allclose(found[:, actor], near + share * (far - near), atol=1e-9)


def one_start(events, start):
    """From the events to a fit, building the histories too."""
    return Objective(events.take(slice(None))).descend(np.array(start))


def fit_rows():
    for dates, ticks, days in (("monthly", 240, 30.4375), ("daily", 7305, 1.0)):
        for size in (1_000, 10_000, 100_000, 1_000_000):
            events, repeats = invented(size, ticks, days), 2 if size <= 100_000 else 1
            one, _ = best_of(repeats, partial(one_start, events, [0.0]))
            four, fit = best_of(repeats, partial(one_start, events, [0.0, 0.0, -2.0, 0.0]))
            if size <= 100_000:
                check_against_the_equations(events, fit)
            yield dates, f"{size:,}", f"{one:.3f}", f"{four:.3f}", f"{four / size * 1e6:.1f}"


def sampler_rows():
    battles = Encounters.from_log(event_log(read_events(SHARED / "data" / FILES[0])))
    pairs = read_pairs(SHARED / "data" / FILES[1], battles.actors)
    yearly = fit_by_year(battles, np.unique(pairs["year"]), bootstraps=0, workers=1)
    cells = PairYears.of(pairs, battles.actors, yearly).form("log, four parameters")
    sample(cells, sweeps=4, seed=0)
    ours = best_of(2, lambda: sample(cells, sweeps=SWEEPS, seed=0).draws)
    theirs = best_of(2, lambda: numpy_probit.sample(cells, plain_probit(cells), SWEEPS, 1))
    assert np.all(np.abs(ours[1].mean(axis=1) - theirs[1].mean(axis=1)) < ours[1].std(axis=1))
    for name, (seconds, draws) in (("marchland", ours), ("NumPy", theirs)):
        each = f"{seconds / (1.25 * SWEEPS) * 1e3:.3f}"
        yield (
            name,
            each,
            f"{theirs[0] / seconds:.1f}",
            f"{draws[-2].mean():.3f} ({draws[-2].std():.3f})",
        )


def check_samplers_agree():
    """They draw different numbers, so compare posteriors, on a small network that mixes well."""
    rng = np.random.default_rng(0)
    year, sender, receiver = np.nonzero(np.ones((5, 1, 1)) - np.eye(8))
    x, tie = rng.normal(size=len(year)), rng.normal(0, 0.5, (8, 8))
    conflict = rng.normal(x / 2 - 0.5 + (tie + tie.T)[sender, receiver]) > 0
    cells = Cells(year, sender, receiver, conflict * 1.0, np.column_stack([np.ones(len(x)), x]))
    ours = sample(cells, sweeps=20_000, seed=0).draws
    theirs = numpy_probit.sample(cells, plain_probit(cells), 20_000, 1)
    variance = sum(draws.var(axis=1) / effective_sample_size(draws) for draws in (ours, theirs))
    gap = np.abs(ours.mean(axis=1) - theirs.mean(axis=1)) / np.sqrt(variance)
    assert gap.max() < 3.5, gap
    np.testing.assert_allclose(ours.std(axis=1), theirs.std(axis=1), rtol=0.05)
    print(f"Equal in distribution: means differ by at most {gap.max():.1f} Monte Carlo errors.")


if __name__ == "__main__":
    header = [
        "Dates",
        "Events",
        "One parameter, s a start",
        "Four, s a start",
        "Microseconds an event",
    ]
    print_table(header, fit_rows())
    print_table(
        ["Sampler", "ms a sweep", "Speed against NumPy", "Log distance (SD)"], sampler_rows()
    )
    check_samplers_agree()
