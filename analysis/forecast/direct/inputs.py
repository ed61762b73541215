"""What the direct model reads of a history, beyond the event process's own situation."""

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.deaths import DeathsPerEvent
from marchland.simulation.rules.events.drivers import (
    HALF_OF_MOVES,
    MONTHS_FITTED,
    MONTHS_READ,
    walked,
)
from marchland.simulation.rules.events.equations import LAST_MONTH, YEAR
from marchland.simulation.rules.events.model import EventModel
from marchland.simulation.rules.events.situation import (
    CONFLICT_FLOOR,
    USUAL_DEATHS,
    Conflicts,
    fading_weights,
    guessed_deaths,
    known_means,
    level_and_trends,
)
from marchland.simulation.world import World

LONG_HALF_LIVES = (36, 120)
RARE = 0.003  # Added to a monthly rate before its logarithm is taken.
NEIGHBORS_SAY = 0.3  # Their part, beside a district's own events, in which conflicts are its own.
MANY_DEATHS = 25
#: What an event is taken to be like where the history gives no deaths.
USUAL_TOLL = {"toll log": 1.2, "toll any": 0.9, "toll many": 0.15}


def inputs(panel: Panel, world: World, model: EventModel) -> Arrays:
    """Named numbers of shape (district,). Missing months are passed over."""
    conflicts = Conflicts.of(panel)
    found = {
        **model.course.situation,
        "rate": np.log(model.rate + RARE),
        **_tolls(DeathsPerEvent.fit(panel, world)),
        **_record(panel.series["events"][-MONTHS_READ:].T, world),
        **_last_year("events", panel.series["events"][-MONTHS_FITTED:].T),
        **_last_year("deaths", guessed_deaths(panel, MONTHS_FITTED)),
        **_lateness(panel, world, conflicts),
        **_own_conflicts(panel, world, conflicts),
    }
    return {name: np.broadcast_to(values, len(world)) for name, values in found.items()}


def _tolls(per_event: DeathsPerEvent | None) -> Arrays:
    """An event's mean log deaths, its chance of any, and the root of its chance of many."""
    if per_event is None:
        return {name: np.array(value) for name, value in USUAL_TOLL.items()}
    chances, values = per_event.chances, per_event.values
    return {
        "toll log": chances @ np.log1p(values),
        "toll any": chances @ (values > 0),
        "toll many": np.sqrt(chances @ (values >= MANY_DEATHS)),
    }


def _record(events: Array, world: World) -> Arrays:
    """How long the violence, the present spell of it or the quiet has lasted, in known months."""
    known, struck = np.isfinite(events), events > 0
    later = np.minimum(np.cumsum(known[:, ::-1], axis=1)[:, ::-1] - known, MONTHS_FITTED)
    long = known_means(np.minimum(events, 1), fading_weights(events, LONG_HALF_LIVES))
    months = {
        "known": np.minimum(known.sum(axis=1), MONTHS_FITTED),
        "since first": later.max(axis=1, where=struck, initial=0),
        "since last": later.min(axis=1, where=struck, initial=MONTHS_FITTED),
        "since quiet": later.min(axis=1, where=events == 0, initial=MONTHS_FITTED // 2),
    }
    return {
        **{f"months {name}": np.log1p(count) for name, count in months.items()},
        "own struck years": np.log(long[:, 0] + RARE),
        "own struck decades": np.log(long[:, 1] + RARE),
        "near struck decades": np.log(world.neighbor_mean(long)[:, 1] + RARE),
        "island": 1.0 * (world.layer().degree == 0),
    }


def _last_year(name: str, counts: Array) -> Arrays:
    """The spread of the last twelve months' log counts. A missing one is a usual one."""
    logs = np.log1p(counts)
    usual = known_means(logs, fading_weights(logs))[:, [YEAR]]
    logs = np.sort(np.where(np.isnan(logs), usual, logs)[:, -12:], axis=1)
    months = logs.shape[1]
    ranks = {"median": months // 2, "high": 3 * months // 4, "highest": months - 1}
    found = {f"{name} {label}": logs[:, rank] for label, rank in ranks.items()}
    return found | {f"{name} deviation": logs.std(axis=1)}


def _lateness(panel: Panel, world: World, conflicts: Conflicts) -> Arrays:
    """Whether the last month's events came late in it, at home, next door and in the region.

    Days count from the history's mean day of the month, so dates of whole months say nothing.
    """
    sums = np.zeros((len(world), 2))
    if panel.log is not None and len(conflicts.events):
        day = panel.log.day[conflicts.events]
        late = (day - day.astype("datetime64[M]")).astype(float) / 30
        weight = conflicts.parts[:, LAST_MONTH]
        last = day >= panel.future.first_day(0)
        for column, values in enumerate([last * (late - late.mean()), 1.0]):
            sums[:, column] = np.bincount(conflicts.district, weight * values, len(world))
    places = {
        "own": (sums, 0.3),
        "near": (world.neighbor_mean(sums), 0.1),
        "region": (walked(sums, world, 2 * HALF_OF_MOVES), 0.05),
    }
    return {
        f"{where} lateness": each[:, 0] / (each[:, 1] + floor)
        for where, (each, floor) in places.items()
    }


def _own_conflicts(panel: Panel, world: World, conflicts: Conflicts) -> Arrays:
    """The size, age and trends of the conflicts in and around a district, each by its share.

    They are measured in events, in ``harm``, which is log deaths, and in district-months struck.
    """
    conflict, district = conflicts.conflict, conflicts.district
    deaths = np.zeros(0) if panel.log is None else panel.log.deaths[conflicts.events]
    cells = (conflict * (MONTHS_FITTED + 1) + conflicts.month) * len(world) + district
    _, cell, count = np.unique(cells, return_inverse=True, return_counts=True)
    values = {
        "events": 1.0,
        "harm": np.log1p(np.nan_to_num(deaths, nan=USUAL_DEATHS)),
        "struck": 1 / count[cell],
    }
    traits: dict[str, Array] = {}
    for what, each in values.items():
        traits |= level_and_trends(f"sides {what}", conflicts.totals(each) + CONFLICT_FLOOR)
    for what in ("harm", "struck"):
        traits[f"sides {what} level"] = traits[f"sides {what} level"] - traits["sides events level"]
    age = np.zeros(len(traits["sides events level"]))
    np.maximum.at(age, conflict, min(len(panel), MONTHS_FITTED + 1) - conflicts.month)
    traits["sides age"], traits["sides named"] = np.log(age / 60), np.ones(len(age))
    weight = conflicts.parts[:, YEAR]
    sums = np.column_stack(
        [np.bincount(district, weight * each[conflict], len(world)) for each in traits.values()]
    ).astype(float)
    sums += NEIGHBORS_SAY * world.neighbor_mean(sums)
    return dict(zip(traits, sums.T / (sums[:, -1] + RARE), strict=True))
