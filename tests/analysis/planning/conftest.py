"""Five invented districts along the equator, one degree apart, and draws for them."""

import numpy as np
import pandas as pd
import pytest

from marchland.analysis.planning.plan import plan


@pytest.fixture
def districts():
    return pd.DataFrame(
        {
            "district": ["007", "7", "c", "d", "e"],
            "name": ["Ash", "Birch", "Cedar", "NA", "<b>Elm"],
            "province": ["West", "West", "Middle", "East", "East"],
            "latitude": 0.0,
            "longitude": np.arange(5.0),
        }
    )


@pytest.fixture
def table(districts):
    def make(events, key="draw"):
        """Long rows from events shaped (district, draw), or (district, month) for a history."""
        events = np.asarray(events, dtype=float)
        district, other = np.indices(events.shape).reshape(2, -1)
        rows = {"district": districts["district"].to_numpy()[district], "events": events.ravel()}
        if key == "draw":
            return pd.DataFrame(rows | {"month": "2021-01", "draw": other, "deaths": 0.0})
        return pd.DataFrame(rows | {"month": [f"2020-{month + 1:02}" for month in other]})

    return make


@pytest.fixture
def steady(table):
    def make(*events):
        return table(np.repeat(np.array(events)[:, None], 40, axis=1))

    return make


@pytest.fixture
def planned(districts):
    def make(draws, sites=1, **choices):
        return plan(draws, sites, districts=districts, **choices)

    return make
