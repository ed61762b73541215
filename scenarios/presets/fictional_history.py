"""Ten invented years of violence and aid. The aid has no effect on the violence."""

from typing import Any

import numpy as np
import shapely

from marchland.scenarios.presets.fictional_land import Land, bump
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, Calendar

COUNTRY = "Tarsavia"
GOVERNMENT = f"Government of {COUNTRY}"
CALENDAR = Calendar("month", "2015-01")
MONTHS = 120
PLANNED_AID_MONTHS = 24
SECTORS = ("health", "roads", "schools", "water")
# Each group's first month, strength, and the path along which its base drifts.
GROUPS = {
    "Highland Front": (-12, 1.0, [(-2.2, 1.7), (-1.7, 1.2), (-0.9, 1.5), (-0.6, 0.7)]),
    "Eastern Brigades": (-12, 0.8, [(2.9, 0.7), (2.3, 1.3), (2.0, 0.4), (1.5, 0.9)]),
    "Northern League": (30, 0.7, [(0.2, 2.2), (0.3, 2.1), (0.9, 1.8), (0.3, 1.5)]),
    "Salt Road Militia": (54, 0.45, [(2.4, -1.0), (2.4, -1.0), (1.9, -0.8), (1.0, -0.3)]),
    "Shore Guard": (12, 0.3, [(-2.9, -0.9), (-2.5, -0.2), (-2.8, 0.3), (-2.0, 0.2)]),
}


def invent_events(land: Land, random: np.random.RandomState) -> list[dict[str, Any]]:
    """Events that cluster around drifting groups, recur and cross borders."""
    near = np.array([shapely.dwithin(shape, land.shapes, 0.01) for shape in land.shapes])
    np.fill_diagonal(near, False)
    near = near / near.sum(axis=1, keepdims=True)
    villages = [_villages(*place, random) for place in zip(land.shapes, land.centers, strict=True)]
    recent = np.zeros(len(land.ids))
    events: list[dict[str, Any]] = []
    for month in range(MONTHS):
        pull = np.array([_pull(land, month, *group) for group in GROUPS.values()])
        season = 1 + 0.25 * np.sin(2 * np.pi * (month - 3) / 12)
        rate = 0.7 * pull.sum(axis=0) * (0.3 + land.terrain + land.exclusion) + 0.004
        rate = season * (rate + 0.35 * recent + 0.25 * near @ recent)
        counts = random.poisson(rate * random.gamma(4, 1 / 4, len(rate)))
        recent = 0.6 * recent + 0.4 * counts
        for district in np.repeat(np.arange(len(counts)), counts):
            longitude, latitude = villages[district][random.randint(len(villages[district]))]
            actor, opponent = _sides(pull[:, district], random)
            day = CALENDAR.first_day(month) + random.randint(28) * DAY
            events.append(
                {
                    "id": len(events) + 1,
                    "date": str(day),
                    "type": "Violence against civilians" if opponent == "Civilians" else "Battles",
                    "actor1": actor,
                    "actor2": opponent,
                    "latitude": latitude,
                    "longitude": longitude,
                    "country": f"{COUNTRY} (invented)",
                    "deaths": int(np.ceil(random.lognormal(0.7, 1.0))),
                }
            )
    return events


def _pull(land: Land, month: int, first: int, strength: float, path: list) -> Array:
    stops = np.linspace(0, MONTHS, len(path))
    base = np.array([np.interp(month, stops, axis) for axis in np.transpose(path)])
    return strength * np.clip((month - first + 1) / 12, 0, 1) * bump(land.centers, base, 0.5)


def _villages(shape: Any, center: Array, random: np.random.RandomState) -> Array:
    points = (center + random.normal(0, 0.14, (8, 2))).round(4)
    return np.vstack([center.round(4), points[shapely.contains_xy(shape, *points.T)]])


def _sides(pull: Array, random: np.random.RandomState) -> tuple[str, str]:
    """The two sides of an event. Nearer groups are likelier to take part."""
    weights = pull**0.6
    group, rival = np.argsort(-weights / random.exponential(size=len(weights)))[:2]
    names, chance = list(GROUPS), random.uniform()
    if chance < 0.3 and weights[rival] > 0.01:
        return names[group], names[rival]
    return (names[group], "Civilians") if chance > 0.75 else (GOVERNMENT, names[group])


def invent_aid(land: Land, random: np.random.RandomState) -> list[dict[str, Any]]:
    """Projects by district, month and sector, with two years planned beyond the history."""
    chance = 0.05 * np.sqrt(land.population / land.population.mean())
    shape = (MONTHS + PLANNED_AID_MONTHS, len(SECTORS), len(chance))
    return [
        {
            "district": land.ids[district],
            "month": CALENDAR.label(month),
            "sector": SECTORS[sector],
            "amount": round(random.lognormal(11, 0.8), -2),
        }
        for month, sector, district in np.argwhere(random.uniform(size=shape) < chance)
    ]
