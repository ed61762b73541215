"""The situations that the shipped networks learn from, each beside the 15 months that followed.

They leave out the held-out countries, every year from 2018 in Africa, the Middle East and
Afghanistan, and Nigeria from 2017. So they hold no month that a reported benchmark scores, save
those of the development grids.
"""

from timing import SHARED  # isort: skip

import os
from dataclasses import replace
from itertools import combinations, pairwise, product

# One fusion of JAX 0.10 gave wrong sums over the tolls.
os.environ["XLA_FLAGS"] = (
    "--xla_cpu_multi_thread_eigen=false --xla_cpu_experimental_ynn_fusion_type="
)

import jax
import numpy as np
import optax
import pandas as pd
import shapely
from scipy.spatial import Delaunay
from skill import THREE, is_held_out, laid_on, laid_on_grid
from views import REGION

from marchland.scenarios.data.history import read_history
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.calendar import Calendar
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events import equations as eq
from marchland.simulation.rules.events.course import KNOTS
from marchland.simulation.rules.events.deaths import DeathsPerEvent
from marchland.simulation.rules.events.model import EventModel
from marchland.simulation.rules.events.situation import USUAL_DEATHS
from marchland.simulation.world import World

HORIZON = KNOTS[-1]


def last_year(country):
    return 2016 if country == "Nigeria" else 2017 if country in {*REGION, *THREE} else 2020


def invented_districts(events, random):
    """Voronoi cells that are smaller where events are denser, as real districts tend to be."""
    sites = events[["longitude", "latitude"]].drop_duplicates().to_numpy()
    count = int(np.clip(len(sites) ** 0.7 * random.uniform(1, 3), 12, 500))
    scatter = random.normal(size=(count, 2)) * random.uniform(0.1, 0.8, (count, 1))
    centers = random.choice(sites, count) + scatter
    frame = shapely.multipoints(np.r_[sites, centers]).envelope.buffer(1)
    cells = shapely.voronoi_polygons(shapely.multipoints(centers), extend_to=frame, ordered=True)
    triangles = np.sort(Delaunay(centers).simplices).astype(str).tolist()
    edges = sorted({edge for corners in triangles for edge in combinations(corners, 2)})
    world = World.from_edges(edges, ids=map(str, range(count)), centers=centers[:, ::-1])
    return Districts(world, shapely.intersection(shapely.get_parts(cells), frame))


def histories(random):
    """Panels, with their worlds, the months between origins, a weight, and whether to cut them."""
    events = pd.read_csv(SHARED / "data/world/events.csv.gz")
    country = events["country"]
    events = events[(events["year"] <= country.map(last_year)) & ~country.map(is_held_out)]
    for country, rows in events.groupby("country"):
        if len(rows) < 100:
            continue
        until, kind = f"{last_year(country)}-12", rows["type_of_violence"]
        yield *laid_on_grid(rows, until), 3, 0.75, False
        yield *laid_on_grid(rows[kind == kind.mode()[0]], until, 0.25), 7, 1, False
        yield *laid_on_grid(rows, until, 1.0), 7, 1, True
        yield *laid_on(rows, invented_districts(rows, random), until), 4, 1, False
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


def cases(describe, kept=None):
    """Arrays with one row a sampled district and origin, and the ``names`` of the inputs.

    ``describe`` is handed the fit, the past and the world. It gives the inputs by name, and any
    further arrays. The file ``kept`` holds the cases between runs.
    """
    if kept and kept.exists():
        return dict(np.load(kept))
    random, found = np.random.default_rng(0), []
    for panel, world, every, weight, cut in histories(random):
        totals = np.nansum(panel.series["events"], axis=1)
        for end in range(6 + random.integers(every), len(panel) - 2, every):
            if totals[max(end - 24, 0) : end].sum() < 12:
                continue
            past = replace(panel.before(end), unplaced=None)
            past = as_totals(past, random) if cut else past
            # The tolls are those before the course thins them.
            model = replace(EventModel.fit(past, world), deaths=DeathsPerEvent.fit(past, world))
            inputs, rows = describe(model, past, world)
            rows |= {"inputs": np.column_stack(list(inputs.values())), "rate": model.rate}
            rows["usual_errors"] = np.tile(usual_errors(model), (len(world), 1))
            for outcome in ("events", "deaths"):
                later = panel.series[outcome][end : end + HORIZON].T
                later = later if outcome in past.series else np.nan * later
                missing = ((0, 0), (0, HORIZON - later.shape[1]))
                rows[outcome] = np.pad(later, missing, constant_values=np.nan)
            chance = np.clip(((model.sources[eq.YEAR] + 0.3 * model.rate) / 0.6) ** 0.8, 0.004, 1)
            rows["weight"], taken = weight / chance, random.random(len(world)) < chance
            found.append({name: values[taken] for name, values in rows.items()})
    joined = {name: np.concatenate([rows[name] for rows in found]) for name in found[0]}
    joined["names"] = np.array(list(inputs))
    if kept:
        np.savez(kept, **joined)
    return joined


def as_totals(past, random):
    """A short table of totals, which names no sides. One in five gives no deaths either."""
    first = max(len(past) - random.integers(6, 48), 0)
    names = ["events"] if random.random() < 0.2 else past.series
    series = {name: past.series[name][first:] for name in names}
    return Panel(calendar=past.calendar.starting_at(first), series=series)


def usual_errors(model):
    """About the CRPS of a month's events and of its deaths, summed over the districts."""
    year = model.sources[eq.YEAR] * model.bursts ** (1 / model.coefficients[eq.BURSTINESS])
    error = np.sqrt(year * (1 + 0.15 * year) * np.minimum(year, 1)) / 2
    return error.sum(), np.sum(
        error * (USUAL_DEATHS if model.deaths is None else model.deaths.mean)
    )


def standardized(inputs):
    """The inputs in standard units within their usual range; that range; its center and size."""
    ranges = np.quantile(inputs, [0.001, 0.999], axis=0)
    inputs = inputs.clip(*ranges)
    center, size = inputs.mean(axis=0), inputs.std(axis=0)
    return (inputs - center) / size, ranges, center, size


def descended(loss, net, batches, steps, step_size):
    """Adam on ``loss(net, *batch)``. The weights are the mean of the later steps'."""
    schedule = optax.linear_schedule(step_size, 0.3 * step_size, steps)
    adam = optax.chain(optax.clip_by_global_norm(3), optax.adam(schedule))

    @jax.jit
    def step(net, state, mean, share, *batch):
        updates, state = adam.update(jax.grad(loss)(net, *batch), state)
        net = optax.apply_updates(net, updates)
        return net, state, jax.tree.map(lambda old, new: old + share * (new - old), mean, net)

    state, mean = adam.init(net), net
    for number, batch in zip(range(steps), batches, strict=False):
        net, state, mean = step(net, state, mean, 1 / max(number - 0.4 * steps, 1), *batch)
    return jax.tree.map(np.asarray, mean)
