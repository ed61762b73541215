"""The invented country of the demo and the lessons, as the files that a user would bring.

It lies in open ocean, so it is no real place. Its aid has no effect on its violence.
"""

import csv
import json
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from marchland.scenarios.files import PathLike, staged
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, Calendar

if TYPE_CHECKING:
    from marchland.scenarios.scenario import Scenario

SEED = 11
DISTRICTS = 120
CENTER = np.array([-22.0, -9.0])  # Longitude and latitude.
PROVINCES = {
    "Highmoor": (-1.9, 1.5),
    "Northmark": (0.2, 1.9),
    "Eastfell": (2.4, 1.0),
    "Westshore": (-2.8, -0.4),
    "Midvale": (-0.5, 0.0),
    "Saltflat": (1.6, -0.6),
    "Southreach": (-1.2, -1.8),
    "Delta": (1.0, -2.0),
}
_SYLLABLES = (
    "Al Bel Cor Dun Esk Far Gal Hol Ir Kel Lor Mar",
    "a bury den ford gate holm ix mere o wick",
)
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


@dataclass(frozen=True)
class Land:
    """Districts with their shapes in degrees, centers as (longitude, latitude) and attributes."""

    ids: list[str]
    names: list[str]
    provinces: list[str]
    shapes: Array
    centers: Array
    terrain: Array
    population: Array
    exclusion: Array


def bump(points: Array, at: Array | tuple[float, float], width: float) -> Array:
    """A smooth hill of height 1 around an offset from the country's center."""
    return np.exp(-(((points - CENTER - at) / width) ** 2).sum(axis=-1) / 2)


def invent_land(random: np.random.RandomState) -> Land:
    """Irregular districts in eight provinces: mountains in the north, cities in the south."""
    angle = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    reach = 1 + 0.09 * np.sin(3 * angle + 1) + 0.06 * np.sin(5 * angle) + 0.03 * np.sin(9 * angle)
    coast = shapely.Polygon(
        np.column_stack([3.7 * np.cos(angle), 2.7 * np.sin(angle)]) * reach[:, None]
    )
    seeds = random.uniform(-4, 4, (10 * DISTRICTS, 2))
    seeds = seeds[shapely.contains_xy(coast, *seeds.T)][:DISTRICTS]
    for _ in range(3):  # Each pass evens the sizes a little.
        cells = shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=coast, ordered=True)
        shapes = shapely.intersection(shapely.get_parts(cells), coast)
        seeds = shapely.get_coordinates(shapely.centroid(shapes))
    order = np.lexsort((seeds[:, 0], -seeds[:, 1].round()))
    shapes = shapely.transform(shapely.segmentize(shapes[order], 0.06), _meander)
    centers = shapely.get_coordinates(shapely.point_on_surface(shapes))
    nearest = np.argmax([bump(centers, seat, 1.0) for seat in PROVINCES.values()], axis=0)
    terrain = 0.8 * bump(centers, (-1.6, 1.6), 1.3) + 0.55 * bump(centers, (2.6, 1.0), 1.0)
    cities = 6 * bump(centers, (0.9, -1.8), 0.6) + 3 * bump(centers, (-2.6, -0.6), 0.5)
    names = [first + last for first in _SYLLABLES[0].split() for last in _SYLLABLES[1].split()]
    return Land(
        ids=[f"D{number:03}" for number in range(1, DISTRICTS + 1)],
        names=random.permutation(names).tolist(),
        provinces=[list(PROVINCES)[province] for province in nearest],
        shapes=shapes,
        centers=centers,
        terrain=np.clip(terrain + random.uniform(0, 0.2, DISTRICTS), 0, 1),
        population=(9e4 * (1.2 - terrain + cities) * random.lognormal(0, 0.3, DISTRICTS)).round(-2),
        exclusion=0.15 + 0.6 * bump(centers, (0.8, 1.6), 1.6) + random.uniform(0, 0.2, DISTRICTS),
    )


def _meander(points: Array) -> Array:
    """Bend straight borders. Both sides of a border move alike, so no gap opens."""
    x, y = points.T
    across = 0.045 * np.sin(7 * y + 2 * x) + 0.015 * np.sin(19 * y - 5 * x)
    along = 0.045 * np.sin(6 * x - 3 * y) + 0.015 * np.sin(21 * x + 4 * y)
    return (CENTER + points + np.column_stack([across, along])).round(5)


def invent_events(land: Land, random: np.random.RandomState) -> list[dict[str, Any]]:
    """Events that cluster around drifting groups, recur and cross borders."""
    near = np.array([shapely.dwithin(shape, land.shapes, 0.01) for shape in land.shapes])
    np.fill_diagonal(near, False)
    near = near / near.sum(axis=1, keepdims=True)
    villages = [
        _villages(*district, random) for district in zip(land.shapes, land.centers, strict=True)
    ]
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


def write_country(folder: PathLike) -> Path:
    """Write the invented country's files, which are the same on every call.

    Parameters
    ----------
    folder
        Where to put ``districts.geojson``, ``events.csv``, ``population.csv``, ``aid.csv``,
        ``map.csv`` and ``scenario.toml``.

    Returns
    -------
    Path
        That of ``scenario.toml``.

    Examples
    --------
    >>> marchland.write_country("invented").name
    'scenario.toml'
    """
    # NumPy promises that this generator, unlike its newer one, never changes its numbers.
    random = np.random.RandomState(SEED)
    land = invent_land(random)
    features = [
        {
            "type": "Feature",
            "properties": {"id": district, "name": name, "province": province},
            "geometry": shape.__geo_interface__,
        }
        for district, name, province, shape in zip(
            land.ids, land.names, land.provinces, land.shapes, strict=True
        )
    ]
    attributes = [
        {
            "district": district,
            "population": int(land.population[number]),
            "terrain": land.terrain[number].round(3),
            "exclusion": land.exclusion[number].round(3),
        }
        for number, district in enumerate(land.ids)
    ]
    with staged(folder) as scratch:
        shapes = {
            "type": "FeatureCollection",
            "name": f"{COUNTRY} (invented)",
            "features": features,
        }
        (scratch / "districts.geojson").write_text(json.dumps(shapes), encoding="utf-8")
        _write_rows(attributes, scratch / "population.csv")
        _write_rows(invent_events(land, random), scratch / "events.csv")
        _write_rows(invent_aid(land, random), scratch / "aid.csv")
        shutil.copyfile(Path(__file__).with_name("fictional_map.csv"), scratch / "map.csv")
        shutil.copyfile(Path(__file__).with_name("fictional.toml"), scratch / "scenario.toml")
    return Path(folder) / "scenario.toml"


def _write_rows(rows: list[dict[str, Any]], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


@cache
def _scratch() -> TemporaryDirectory[str]:
    scratch = TemporaryDirectory(prefix="marchland-")
    write_country(scratch.name)
    return scratch


def country_folder() -> Path:
    """A folder with the invented country's files, which lasts until the program ends."""
    return Path(_scratch().name)


def copy_country(folder: PathLike) -> None:
    """Put the invented country and the other samples in a folder, keeping any files there."""
    samples = [Path(__file__).with_name(name) for name in ("insurgency.toml", "joined.toml")]
    with staged(folder) as scratch:
        for file in (*country_folder().iterdir(), *samples):
            if not (Path(folder) / file.name).exists():
                shutil.copyfile(file, scratch / file.name)


@cache
def demo_scenario() -> "Scenario":
    """The invented country with its interventions, loaded and fitted.

    Returns
    -------
    Scenario
        The same one on every call.
    """
    from marchland.scenarios.scenario import load_scenario

    return load_scenario(country_folder() / "scenario.toml")
