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


def history_table(panel: Panel, world: World) -> pd.DataFrame:
    """Observed ``events`` and ``deaths`` by ``district`` and ``month``; null where unobserved.

    Events that no district holds have a null district, and their ``province`` if it is known.
    """
    months = [panel.calendar.label(period) for period in range(len(panel))]

    def rows(counts: Panel, ids: Sequence[str | None], provinces: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "district": pd.array(list(ids) * len(months), dtype="string"),
                "month": np.repeat(months, len(ids)),
                **{name: counts.series[name].ravel() for name in ("events", "deaths")},
                "province": pd.array([name or None for name in provinces] * len(months), "string"),
            }
        )

    parts = [rows(panel, world.ids, world.provinces or [""] * len(world))]
    if (unplaced := panel.unplaced) is not None:
        parts.append(rows(unplaced, [None] * len(unplaced.areas), unplaced.areas))
    return pd.concat(parts, ignore_index=True)
