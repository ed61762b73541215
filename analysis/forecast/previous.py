"""An earlier forecast: its options, what has changed since, and how it did."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from marchland.analysis.forecast.areas import KEYS, TOTAL, Areas, span
from marchland.analysis.forecast.models import OUTCOMES
from marchland.analysis.results.calls import decoded, encoded
from marchland.analysis.results.locating import locate
from marchland.analysis.results.records import RECORD, to_json
from marchland.analysis.results.saved import SavedResult, open_results
from marchland.scenarios.data.history import History
from marchland.scenarios.files import PathLike, note_input, noting_inputs
from marchland.simulation.calendar import MONTH
from marchland.simulation.errors import MarchlandError

#: The options that are of one month only, and those that are of one file of districts.
_MONTHLY = ("origin", "until")
_OF_FILE = ("id", "name", "province", "layer", "crs")
#: Format 1 recorded this default as if it had been chosen.
_FIRST_POOL = {"event_process": 0.85, "recent_months": 0.15}
_FILES = ("districts", "population", "covariates", "actor_list", "edges")


def recorded_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options as a record keeps them for the next month, with files by name and hash."""
    with noting_inputs() as files:
        for path in _paths([options.get(key) for key in _FILES]):
            note_input(path)
    hashes = {path.resolve(): digest for path, digest in files.items()}
    return {
        key: encoded(value, hashes if key in _FILES else {}, Path.cwd(), paths=key in _FILES)
        for key, value in options.items()
        if key not in _MONTHLY
    }


def _paths(value: Any) -> Iterator[PathLike]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _paths(item.get("file") if isinstance(item, Mapping) else item)
    elif isinstance(value, str | Path):
        yield value


def open_previous(folder: PathLike, out: PathLike | None) -> SavedResult:
    """The folder of an earlier forecast, of any format."""
    saved = open_results(folder)
    if (command := saved.record["command"]) != "forecast":
        raise MarchlandError(f"{folder} holds a {command}. Give --previous a forecast's folder.")
    if out is not None and Path(out).resolve() == saved.folder:
        raise MarchlandError(
            f"The new forecast would replace the previous one in {folder}. Give --out another "
            "folder, such as the month's name."
        )
    for name in (RECORD, "forecast.csv", "history.parquet"):
        note_input(saved.folder / name)
    return saved


def inherited(saved: SavedResult, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options ``given``, and for the rest the earlier run's. Files are read anew."""
    record, options = saved.record, dict(given)
    earlier = record.get("options") or {"districts": {"$object": "file"}, **record["settings"]}
    earlier = {key: earlier[key] for key in earlier if key not in (*given, *_MONTHLY)}
    if "options" not in record and earlier.get("models") == _FIRST_POOL:
        del earlier["models"]
    found = locate(saved.folder, record, []) if "$file" in repr(earlier) else {}
    lost = []
    for key, value in earlier.items():
        try:
            options[key] = decoded(value, lambda *entry: found[entry])
        except (KeyError, TypeError):
            lost.append(key)
    from_table = record.get("population_from_table", "population" in saved.districts)
    if "population" in given:
        options = {k: v for k, v in options.items() if k in given or "population_" not in k}
    elif from_table and "population" not in options:
        options["population"] = saved.districts[["district", "population"]].dropna()
        options["population_column"], lost = None, [key for key in lost if key != "population"]
    if "districts" in lost:
        options = {key: value for key, value in options.items() if key not in _OF_FILE}
        options |= {
            "districts": saved.folder / "forecast.geojson",
            "id": "district",
            "name": "name",
        }
        lost.remove("districts")
    for key in lost:
        raise MarchlandError(
            f"The previous forecast was given {key}, which cannot be found now. Give "
            f"--{key.replace('_', '-').replace('covariates', 'covariate')} again."
        )
    return options


@dataclass(frozen=True, kw_only=True, eq=False)
class Comparison:
    """A forecast beside an earlier one.

    Attributes
    ----------
    origin, shared_months
        The earlier origin, and the months that both forecast.
    changes
        By district, the ``previous`` and ``current`` expected events of those months.
    scored
        By area and month since, the earlier forecast and what was recorded.
    revisions
        The districts and months whose recorded counts the source has changed.
    straddling
        How many events are dated only to a stretch that spans the earlier origin. They change past
        counts with no revision, since they were set aside then.
    changed_options
        The options that differ between the two.
    """

    origin: str
    shared_months: list[str]
    changes: pd.DataFrame
    scored: pd.DataFrame
    revisions: pd.DataFrame
    straddling: int
    changed_options: list[str]

    @property
    def sentence(self) -> str:
        """How the outlook for the shared months has moved."""
        both = self.changes.dropna(subset="previous")
        return (
            f"Since the previous forecast, the districts' expected events for "
            f"{span(self.shared_months)} have gone from {both['previous'].sum():,.0f} to "
            f"{both['current'].sum():,.0f}."
        )

    @classmethod
    def of(
        cls, saved: SavedResult, history: History, means: np.ndarray, options: Mapping[str, Any]
    ) -> Self:
        """Compare, given the new expected events, shape (month, district), and the settings."""
        panel, areas, old = history.panel, Areas.of(history), saved.summary
        places = areas.table[areas.at("district")][KEYS]
        old = old[old["month"] != TOTAL]
        own = old[old["level"] == "district"].pivot(index="district", columns="month")[
            "events_mean"
        ]
        ahead = [panel.future.label(step + 1) for step in range(len(means))]
        shared = [month for month in ahead if month in own]
        previous = own.reindex(places["district"])[shared].sum(axis=1, skipna=False).to_numpy()
        current = means[np.isin(ahead, shared)].sum(axis=0)
        changes = places.assign(previous=previous, current=current, change=current - previous)
        changes = changes.sort_values("change", key=abs, ascending=False, kind="stable")
        earlier, options = saved.record["settings"], json.loads(to_json(options))
        earlier = {"radius_km": options["radius_km"]} | earlier  # Format 1 had no radius.
        compared = earlier.keys() | options.keys()
        rows, after = history.events.frame, np.datetime64(earlier["origin"], "M") + MONTH
        spans = (rows["first"].to_numpy() < after) & (rows["last"].to_numpy() >= after)
        return cls(
            origin=earlier["origin"],
            shared_months=shared,
            changes=changes.head(len(changes) if shared else 0).reset_index(drop=True),
            scored=_scored(old, areas, history, saved.record["format_version"] > 1),
            revisions=_revisions(saved.history, places, history),
            straddling=int(spans.sum()),
            changed_options=sorted(
                key
                for key in compared - {*_MONTHLY, *_FILES, *_OF_FILE, "population_column"}
                if (earlier.get(key) or None) != (options.get(key) or None)
            ),
        )


def check_comparable(saved: SavedResult, history: History) -> None:
    """Refuse an earlier forecast that is of other districts, or is not earlier."""
    origin, then = history.panel.future.origin, saved.record["settings"]["origin"]
    if then > origin:
        raise MarchlandError(
            f"The forecast in {saved.folder.name} used data to {then}, later than this one's, "
            f"{origin}. Give the newer events, or an earlier folder."
        )
    world, old = history.districts.world, saved.districts
    same = set(zip(world.ids, world.names, strict=True))
    same &= set(zip(old["district"], old["name"], strict=True))
    codes = {code for code in old["district"] if code in world.numbers and not code.isdigit()}
    if max(len(same), len(codes)) < min(len(world), len(old)) / 2:
        raise MarchlandError(
            f"The forecast in {saved.folder.name} is of other districts, with ids such as "
            f"{old['district'].iloc[0]!r}. Give the same boundaries and --id, or leave both out."
        )


def _long(areas: pd.DataFrame, history: History, series: Mapping[str, Any]) -> pd.DataFrame:
    """Series shaped (area, month), with a row for each of both."""
    months = [history.panel.calendar.label(each) for each in range(len(history.panel))]
    kept = next(iter(series.values())).shape[1]
    table = areas.merge(pd.DataFrame({"month": months[len(months) - kept :]}), how="cross")
    return table.assign(**{name: values.ravel() for name, values in series.items()})


def _scored(old: pd.DataFrame, areas: Areas, history: History, unplaced: bool) -> pd.DataFrame:
    """Format 1 forecast no unplaced events, so none are held against it."""
    panel, observed = history.panel, {}
    first = int(panel.calendar.step_of(old["month"].min()))
    for name in OUTCOMES:
        past = areas.recorded(panel, name) if unplaced else areas.summed(panel.series[name].T)
        observed[f"{name}_observed"] = past[:, max(first, 0) :]
    table = _long(areas.table, history, observed)
    ends = [f"{name}_{end}" for name in OUTCOMES for end in ("mean", "q05", "q95")]
    table["key"], keys = (
        each["district"].fillna(each["name"]).astype(str) for each in (table, old)
    )
    table = table.merge(old[["level", "month", *ends]].assign(key=keys)).drop(columns="key")
    for name in OUTCOMES:
        seen = table[f"{name}_observed"]
        table[f"{name}_outside"] = seen - seen.clip(table[f"{name}_q05"], table[f"{name}_q95"])
        table.loc[table[f"{name}_mean"].isna(), f"{name}_outside"] = np.nan
    columns = [name for outcome in OUTCOMES for name in table if name.startswith(outcome)]
    table = table[["level", *KEYS, "month", *columns]]
    return table.dropna(subset="events_observed").reset_index(drop=True)


def _revisions(old: pd.DataFrame, places: pd.DataFrame, history: History) -> pd.DataFrame:
    panel, pieces = history.panel, dict[str, np.ndarray]()
    months = [panel.calendar.label(each) for each in range(len(panel))]
    old = old.dropna(subset="district")
    row, column = pd.Index(months).get_indexer(old["month"]), pd.Index(places["district"])
    column = column.get_indexer(old["district"])
    both = (row >= 0) & (column >= 0)
    row, column, revised = row[both], column[both], np.zeros(both.sum(), dtype=bool)
    for name in OUTCOMES:
        then, now = old[name].to_numpy(dtype=float)[both], panel.series[name][row, column]
        pieces |= {f"{name}_previous": then, f"{name}_current": now}
        revised |= np.abs(now - then) > 0
    table = places.iloc[column[revised]].assign(month=np.array(months)[row[revised]])
    return table.assign(**{k: v[revised] for k, v in pieces.items()}).reset_index(drop=True)
