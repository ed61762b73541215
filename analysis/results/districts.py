"""The districts and their past, as stored beside simulated futures for maps and supply plans."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from marchland.analysis.results.records import plain
from marchland.scenarios.files import PathLike
from marchland.simulation.arrays import Array
from marchland.simulation.panel import Panel
from marchland.simulation.world import World


def district_table(
    world: World, population: Array | None = None, countries: Sequence[str] | None = None
) -> pd.DataFrame:
    """One row a district: id, name, province, center and, where known, country and population."""
    latitude, longitude = (np.nan, np.nan) if world.centers is None else world.centers.T
    table = pd.DataFrame({"district": world.ids, "name": world.names, "province": world.provinces})
    table = table if countries is None else table.assign(country=countries)
    table = table.assign(latitude=latitude, longitude=longitude)
    return table if population is None else table.assign(population=population)


def write_geojson(table: pd.DataFrame, shapes: Any, path: PathLike) -> None:
    """Write one feature a row of a :func:`district_table`: its shape, or else its center."""
    if shapes is None:
        located = table["latitude"].notna()
        shapes = np.where(located, shapely.points(table[["longitude", "latitude"]]), None)
    features = (
        f'{{"type":"Feature","properties":{json.dumps(row)},"geometry":{shape or "null"}}}'
        for row, shape in zip(plain(table), shapely.to_geojson(shapes), strict=True)
    )
    text = '{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n"
    Path(path).write_text(text, encoding="utf-8")


def read_geojson(path: Path) -> pd.DataFrame:
    """The table that :func:`write_geojson` wrote."""
    return pd.DataFrame([each["properties"] for each in json.loads(path.read_bytes())["features"]])


def history_table(panel: Panel, world: World, countries: Sequence[str] = ()) -> pd.DataFrame:
    """Observed ``events`` and ``deaths`` by ``district`` and ``month``; null where unobserved.

    Events that no district holds have a null district, and their ``province`` if it is known.
    ``countries``, as a history has them, adds a ``country``.
    """
    months = pd.Series([panel.calendar.label(period) for period in range(len(panel))], dtype=str)

    def rows(counts: Panel, **labels: Sequence[str]) -> pd.DataFrame:
        month, place = np.indices(counts.series["events"].shape).reshape(2, -1)
        texts = {
            key: pd.array([name or None for name in names], dtype="string").take(place)
            for key, names in labels.items()
            if names
        }
        series = {name: counts.series[name].ravel() for name in ("events", "deaths")}
        first = {"district": texts.pop("district"), "month": months.array.take(month)}
        return pd.DataFrame(first | series | texts)

    size = len(world)
    provinces = world.provinces or [""] * size
    parts = [rows(panel, district=world.ids, province=provinces, country=countries[:size])]
    if (wider := panel.unplaced) is not None:
        none = [""] * len(wider.areas)
        parts.append(rows(wider, district=none, province=wider.areas, country=countries[size:]))
    return pd.concat(parts, ignore_index=True)
