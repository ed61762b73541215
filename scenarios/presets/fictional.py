"""The invented country of the demo and the lessons, as the files that a user would bring."""

import csv
import json
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
from shapely.geometry import mapping

from marchland.scenarios.files import PathLike, staged
from marchland.scenarios.presets.fictional_history import COUNTRY, invent_aid, invent_events
from marchland.scenarios.presets.fictional_land import invent_land

if TYPE_CHECKING:
    from marchland.scenarios.scenario import Scenario

SEED = 11


def write_country(folder: PathLike) -> Path:
    """Write the invented country's files, and return the path of its ``scenario.toml``.

    The others are ``districts.geojson``, ``events.csv``, ``population.csv``, ``aid.csv`` and
    ``map.csv``. They are the same on every call.
    """
    # NumPy promises that this generator, unlike its newer one, never changes its numbers.
    random = np.random.RandomState(SEED)
    land = invent_land(random)
    features = [
        {
            "type": "Feature",
            "properties": {"id": district, "name": name, "province": province},
            "geometry": mapping(shape),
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
    """Put the invented country's files in a folder, keeping any that the user has there."""
    with staged(folder) as scratch:
        for file in country_folder().iterdir():
            if not (Path(folder) / file.name).exists():
                shutil.copyfile(file, scratch / file.name)


@cache
def demo_scenario() -> "Scenario":
    """The invented country with its interventions, loaded and fitted."""
    from marchland.scenarios.scenario import load_scenario

    return load_scenario(country_folder() / "scenario.toml")
