"""The situations that the course's network learns from, each beside the 15 months that followed.

They leave out the held-out countries, every year from 2018 in Africa, the Middle East and
Afghanistan, and Nigeria from 2017. So they hold no month that a reported benchmark scores, save
those of the development grids.
"""

from timing import SHARED  # isort: skip

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pandas as pd
from skill import THREE, is_held_out, laid_on_grid
from views import REGION

from marchland.scenarios.data.history import read_history
from marchland.simulation.calendar import Calendar
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events import equations as eq
from marchland.simulation.rules.events.course import KNOTS
from marchland.simulation.rules.events.deaths import DeathsPerEvent
from marchland.simulation.rules.events.model import EventModel
from marchland.simulation.world import World

HORIZON = KNOTS[-1]
#: Deaths per event are binned, and each bin stands at one of these values.
EDGES = np.r_[np.arange(8) - 0.5, np.geomspace(7.5, 3000, 25)]
TOLLS = np.r_[np.arange(8), np.round(np.sqrt(EDGES[8:-1] * EDGES[9:]))]


def last_year(country):
    return 2016 if country == "Nigeria" else 2017 if country in {*REGION, *THREE} else 2020


def histories(random):
    """Panels, with their worlds, the months between origins, a weight, and whether to cut them."""
    events = pd.read_csv(SHARED / "data/world/events.csv.gz")
    country = events["country"]
    events = events[(events["year"] <= country.map(last_year)) & ~country.map(is_held_out)]
    for country, rows in events.groupby("country"):
        if len(rows) < 150:
            continue
        until, kind = f"{last_year(country)}-12", rows["type_of_violence"]
        yield *laid_on_grid(rows, until), 4, 1, False
        yield *laid_on_grid(rows[kind == kind.mode()[0]], until, 0.25), 7, 1, False
        yield *laid_on_grid(rows, until, 1.0), 7, 1, True
        panel, world = laid_on_grid(rows, until, 2.0)
        yield panel, World.from_edges([], ids=world.ids), 17, 1, False
    for country in THREE:
        folder, until = SHARED / "data" / country.lower(), f"{last_year(country)}-12"
        history = read_history(folder / "events.csv.gz", folder / "districts.geojson", until=until)
        yield history.panel, history.districts.world, 2, 2, False
    state_based = events[events["country"].isin(REGION) & (events["type_of_violence"] == 1)]
    yield *laid_on_grid(state_based, "2017-12"), 3, 3, False
    # Invented, steady histories teach that what has never changed need not.
    sizes = (1, 20), (4, 5), (8, 2), (30, 0.3), (12, 8), (60, 1), (100, 0.1), (20, 40)
    for (size, rate), linked, cut in product(sizes, (False, True), (False, True)):
        ids = [str(number) for number in range(size)]
        counts = 1.0 * random.poisson(rate * random.gamma(1, 1, size), (140, size))
        series = {"events": counts, "deaths": 1.0 * random.poisson(random.uniform(1, 6) * counts)}
        panel = Panel(calendar=Calendar("month", "1995-01"), series=series)
        yield panel, World.from_edges(pairwise(ids) if linked else [], ids=ids), 11, 0.25, cut


def cases(seed=0):
    """Arrays with one row a sampled district and origin, and the names of the situation's parts."""
    random, found = np.random.default_rng(seed), []
    for panel, world, every, weight, cut in histories(random):
        totals = np.nansum(panel.series["events"], axis=1)
        for end in range(6 + random.integers(every), len(panel) - 2, every):
            if totals[max(end - 24, 0) : end].sum() < 12:
                continue
            past = panel.before(end)
            if cut:  # A short table of totals, which names no sides.
                first = max(end - random.integers(6, 48), 0)
                series = {name: values[first:] for name, values in past.series.items()}
                past = Panel(calendar=past.calendar.starting_at(first), series=series)
            model = EventModel.fit(replace(past, unplaced=None), world)
            rows = at_origin(model, past, world)
            for outcome in ("events", "deaths"):
                later = panel.series[outcome][end : end + HORIZON].T
                missing = ((0, 0), (0, HORIZON - later.shape[1]))
                rows[outcome] = np.pad(later, missing, constant_values=np.nan)
            chance = np.clip(
                ((rows["memory"][:, eq.YEAR] + 0.3 * rows["rate"]) / 0.7) ** 0.8, 0.004, 1
            )
            rows["weight"], taken = weight / chance, random.random(len(world)) < chance
            found.append({name: values[taken] for name, values in rows.items()})
    joined = {name: np.concatenate([rows[name] for rows in found]) for name in found[0]}
    return {**joined, "names": np.array(list(model.course.situation))}


def at_origin(model, past, world):
    """What the process starts from in each district, before any course is applied."""
    coefficients, per_event = model.coefficients, DeathsPerEvent.fit(past, world)
    weights = np.exp(coefficients[eq.WEIGHTS] + coefficients[eq.LEVEL])
    bins = np.eye(len(TOLLS))[np.searchsorted(EDGES[1:-1], per_event.values)]
    year = model.sources[eq.YEAR] * model.bursts ** (1 / coefficients[eq.BURSTINESS])
    error = np.sqrt(year * (1 + 0.15 * year) * np.minimum(year, 1)) / 2  # About the usual CRPS.
    shared = {
        "own_weights": weights[eq.OWN],
        "brake": -np.log(max(model.kept * np.delete(weights, eq.GROUPS).sum(), 1)),
        "shock": model.shock,
        "usual_errors": np.array([error.sum(), error @ per_event.mean]),
    }
    return {
        **{name: np.repeat([value], len(world), axis=0) for name, value in shared.items()},
        "situation": np.column_stack(list(model.course.situation.values())),
        "memory": model.sources[eq.OWN].T,
        "rate": weights @ model.sources,
        "trend": coefficients[eq.TRENDS] @ model.trends,
        "dispersions": model.bursts[:, None] * np.exp(coefficients[[eq.DISPERSION, eq.CLUSTERING]]),
        "season": model.season[past.future.month_of_year(np.arange(1, HORIZON + 1))].T,
        "tolls": per_event.chances @ bins,
    }
