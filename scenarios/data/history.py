"""The observed past of a scenario: events and deaths by period and district."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from marchland.scenarios.data.periods import count_panel
from marchland.scenarios.data.receipt import Receipt, counted
from marchland.scenarios.geography.districts import Districts, DistrictSettings, read_districts
from marchland.scenarios.geography.names import NOT_FOUND
from marchland.scenarios.geography.placement import UNMATCHED, PlacementSettings, needs_provinces
from marchland.scenarios.readers.event_types import VIOLENCE
from marchland.scenarios.readers.events import Events, EventSettings, EventSources
from marchland.scenarios.settings import InputFile, OneOrMore, validated
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import EventLog, Panel


@dataclass(frozen=True, eq=False)
class History:
    """A panel, the account of the files behind it, and the rows and districts that it counts."""

    panel: Panel
    receipt: Receipt
    events: Events
    districts: Districts


class HistorySettings(PlacementSettings, EventSettings):
    """The events or counts that rules are fitted to."""

    files: OneOrMore[InputFile] = []  # noqa: RUF012
    """ACLED or UCDP files, or any tables of dates and places. They are merged by event id."""
    types: OneOrMore[str] = [VIOLENCE]  # noqa: RUF012
    """The event types, sub-types or classes to keep, or ``"all"``."""
    step: Literal["month", "week"] = "month"
    """The length of a period. Weeks start on Saturday, or on the day that weekly totals do."""

    def load(self, districts: Districts) -> History:
        """Read the files and count their rows by period and district."""
        events = self.read(self.files, _place_columns(districts))
        return self.count(self.place(events, districts), districts)

    def count(self, events: Events, districts: Districts, *, by_type: bool = False) -> History:
        """Count events that :meth:`place` has given their districts."""
        countries = _countries(events, len(districts.world))
        panel = count_panel(events, events.frame["position"], countries, self.step, by_type)
        first, after = panel.calendar.first_day([0, len(panel)])
        day = events.frame["date"].to_numpy()
        reach = np.timedelta64(6 if events.resolution == "week" else 0, "D")
        partial = {
            f"in a {self.step} that is only partly covered": (day + reach < first) | (day >= after)
        }
        events = events.without(partial, "Declare the coverage with --origin or until.")
        if any(map(np.any, partial.values())):
            span = f"{panel.calendar.label(0)} to {panel.calendar.label(len(panel) - 1)}"
            events = events.noting(f"A partly covered {self.step} is left out, leaving {span}.")
        if events.totals and UNMATCHED in events.set_aside:
            # The rows that found no district may be those of the districts that have none.
            silent = np.bincount(events.frame["position"], minlength=len(countries)) == 0
            panel = panel.with_series(
                {name: np.where(silent, np.nan, values) for name, values in panel.series.items()}
            )
            if silent.any():
                unknown = counted(silent.sum(), districts.level)
                events = events.noting(f"Counts are unknown, not zero, in {unknown} with no rows.")
        log = None if events.totals else event_log(events)
        panel = Panel(calendar=panel.calendar, series=panel.series, log=log)
        return History(panel, events.receipt, events, districts)


def split_keys(keys: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that belong to ``[districts]``, and the rest."""
    own = {key: value for key, value in keys.items() if key in DistrictSettings.model_fields}
    return own, {key: value for key, value in keys.items() if key not in own}


def read_placed(
    events: EventSources, districts: Any, **keys: Any
) -> tuple[Events, Districts, HistorySettings]:
    """Read events and districts, and give each row its district. See :func:`read_history`."""
    own, keys = split_keys(keys)
    settings = validated(HistorySettings, keys)
    found = districts if isinstance(districts, Districts) else read_districts(districts, **own)
    rows = settings.read(events, _place_columns(found))
    unsettled = found is not districts and found.level != "province" and "level" not in own
    if unsettled and needs_provinces(rows):
        found = read_districts(districts, **own, level="province")
    return settings.place(rows, found), found, settings


def _place_columns(districts: Districts) -> dict[str, str]:
    """The boundary file's own names for its columns, under the roles that they have in events."""
    roles = {"id": "district_code", "name": "district", "province": "province"}
    if districts.level == "province":
        roles = {"id": "province_code", "name": "province"}
    return {role: districts.columns[key] for key, role in roles.items() if key in districts.columns}


def read_history(
    events: EventSources, districts: Any, *, by_type: bool = False, **keys: Any
) -> History:
    """Count political violence by month and district.

    Districts are merged into provinces if the events name nothing finer.

    Parameters
    ----------
    events
        Paths or data frames.
    districts
        A path, a GeoDataFrame, or the result of :func:`read_districts`.
    by_type
        Also give a series ``events:TYPE`` for each of the finest event types.
    **keys
        Those of a scenario's ``[history]`` and ``[districts]``, such as ``until`` or ``id``.
    """
    rows, found, settings = read_placed(events, districts, **keys)
    return settings.count(rows, found, by_type=by_type)


def country_panel(
    events: Events, step: Literal["month", "week"] = "week", *, by_type: bool = True
) -> tuple[list[str], Panel]:
    """The countries in alphabetical order, and a panel with them in place of districts."""
    countries = events.countries
    position = events.frame["country"].cat.set_categories(countries).cat.codes
    return countries, count_panel(events, position, countries, step, by_type)


def event_log(events: Events) -> EventLog:
    """Single events in date order. Those not yet placed have the district -1."""
    if events.totals:
        raise MarchlandError(
            f"{events.parts[0]} holds totals, which name no actors or places. This needs single "
            "events, such as UCDP's."
        )
    frame = events.frame
    if "position" not in frame:
        frame = frame.assign(position=NOT_FOUND)
    day = frame["date"].to_numpy().astype("datetime64[D]")
    content = frame[["position", "latitude", "longitude", "deaths", "actor1", "actor2"]]
    # Within a day the order follows the content, so that the order of the rows never matters.
    order = np.lexsort((pd.util.hash_pandas_object(content, index=False), day))
    names = _side_by_side(frame["actor1"], frame["actor2"], order)
    kinds = _side_by_side(frame["actor1_kind"], frame["actor2_kind"], order)
    firsts = ~pd.Index(names).duplicated() & (names != "")
    sides = names.set_categories(list(names[firsts])).codes.astype(int)  # No name gives -1.
    return EventLog(
        day=day[order],
        district=frame["position"].to_numpy()[order],
        latitude=frame["latitude"].to_numpy()[order],
        longitude=frame["longitude"].to_numpy()[order],
        deaths=frame["deaths"].to_numpy()[order],
        sides=sides.reshape(-1, 2),
        actors=tuple(names[firsts]),
        actor_kinds=tuple(kinds[firsts]),
        nameable=frozenset(filter(events.may_name, names[firsts])),
    )


def _side_by_side(first: pd.Series, second: pd.Series, order: Array) -> pd.Categorical:
    """The labels of two columns in turn, row after row in this order."""
    return union_categoricals([first, second])[np.column_stack([order, order + len(order)]).ravel()]


def _countries(events: Events, size: int) -> Sequence[str]:
    """The country whose coverage each district has: that of most of its rows, or of most rows."""
    frame, names = events.frame, events.frame["country"].cat.categories
    cells = frame["position"].to_numpy() * len(names) + frame["country"].cat.codes.to_numpy()
    votes = np.bincount(cells, minlength=size * len(names)).reshape(size, -1)
    tie_break = votes.sum(axis=0) / (len(frame) + 1)  # Always less than one vote.
    return list(names[(votes + tie_break).argmax(axis=1)])
