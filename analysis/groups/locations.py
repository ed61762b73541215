"""Tables of where each actor is projected to be, and how far apart pairs are."""

import numpy as np
import pandas as pd

from marchland.analysis.groups.expanding_window import March
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.spatial import containing
from marchland.simulation.distance import haversine_km
from marchland.simulation.rules.armed_groups.encounters import Encounters, Outlook
from marchland.simulation.rules.armed_groups.tracks import DAYS_PER_MONTH, DORMANT_MONTHS


def location_table(
    encounters: Encounters, kinds: tuple[str, ...], marched: March, districts: Districts | None
) -> pd.DataFrame:
    """One row for each actor and date at which it has a past."""
    actor, date = np.nonzero(np.isfinite(marched.located[0, 0, 0]))
    cutoff = marched.cutoffs[date]
    past = Outlook(encounters, actor, cutoff).own
    located = marched.located[..., actor, date]
    one, four = located[0]
    moved = np.ma.masked_invalid(haversine_km(*located[1:, 1].swapaxes(0, 1), *four))
    table = pd.DataFrame(
        {
            "group": np.array(encounters.actors)[actor],
            "kind": np.array(kinds)[actor],
            "date": marched.days[date].astype("datetime64[D]").astype(str),
            "events_before": cutoff.astype("datetime64[D]").astype(str),
            "latest": date == len(marched.years),
            "latitude": four[0],
            "longitude": four[1],
            "uncertainty_km": moved.mean(axis=0).filled(np.nan) if len(moved) else np.nan,
            "one_parameter_latitude": one[0],
            "one_parameter_longitude": one[1],
            "past_events": past.count.astype(int),
            "last_event": past.latest_time.astype("datetime64[D]").astype(str),
            "active": cutoff - past.latest_time < DORMANT_MONTHS * DAYS_PER_MONTH,
        }
    )
    if districts is not None and districts.shapes is not None:
        inside, world = containing(districts, *four), districts.world
        table["district"] = np.array([*world.ids, None])[inside]
        table["district_name"] = np.array([*world.names, None])[inside]
    return table.sort_values(["group", "events_before"], kind="stable", ignore_index=True)


def distance_table(locations: pd.DataFrame) -> pd.DataFrame:
    """Distances between the actors that are active at the end of the data, nearest first."""
    now = locations[locations["latest"] & locations["active"]]
    first, second = np.triu_indices(len(now), 1)
    names, points = now["group"].to_numpy(), now[["latitude", "longitude"]].to_numpy().T
    km = haversine_km(*points[:, first], *points[:, second])
    table = pd.DataFrame({"group": names[first], "other": names[second], "distance_km": km})
    return table.sort_values("distance_km", kind="stable", ignore_index=True)
