"""The user's own drivers, such as prices or rainfall, as monthly series beside the events."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from marchland.scenarios.data.district_tables import TableSettings
from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.data.receipt import listed
from marchland.scenarios.data.table_values import Table
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.table import Tabular
from marchland.scenarios.settings import validated
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel

#: A table, or a dict of its ``file`` and perhaps ``column``, ``name`` and keys of ``[tables]``.
Covariate: TypeAlias = Tabular | Mapping[str, Any]

MOST_COLUMNS, MOST_COVARIATES = 4, 12
#: A level holds for so many months, or so many of its table's usual intervals if that is longer.
HELD_MONTHS, HELD_INTERVALS = 6, 3
#: The measure in WFP's files of prices and of rainfall, and in population tables, best first.
_USUAL = ("usdprice", "price", "rfh", "population")
_NO_MEASURE = r"lat(itude)?|lon(gitude)?|\w*(code|_id)|id|year|month|n_pixels"


def as_keys(covariate: Covariate) -> dict[str, Any]:
    """A covariate as a dict. Keys that a table's section lacks choose rows, as ``where`` does."""
    given: dict[str, Any]
    given = dict(covariate) if isinstance(covariate, Mapping) else {"file": covariate}
    if "file" not in given:
        raise MarchlandError(f"A covariate needs the key file. This has {listed(list(given))}.")
    known = {"column", "name", *TableSettings.model_fields}
    keys = {key: value for key, value in given.items() if key in known}
    where = {key: value for key, value in given.items() if key not in known} | keys.get("where", {})
    return keys | {"where": where} if where else keys


def read_covariates(
    covariates: Sequence[Mapping[str, Any]], districts: Districts, panel: Panel
) -> tuple[dict[str, Array], list[str]]:
    """Each one's series by its name, and notes on what their tables hold that was not used.

    A series has the shape (month, district), with NaN where it is unknown.
    """
    series: dict[str, Array] = {}
    notes: list[str] = []
    for number, given in enumerate(covariates):
        try:
            columns, table = _read(dict(given), districts, panel)
        except ChoiceNeededError as error:
            key, example = error.key.removeprefix("where."), error.choices[0]
            file = "FILE" if isinstance(given["file"], pd.DataFrame) else Path(given["file"]).name
            remedy = f'Give it as in --covariate "{file},{key}={example}".'
            message = f"{error.question} It has {listed(error.choices, 30)}. {remedy}"
            key = f"covariates.{number}.{key}"
            raise ChoiceNeededError(message, error.question, key, error.choices) from None
        for name, values in columns.items():
            series[f"{name} ({number + 1})" if name in series else name] = values
        notes += [f"{table.source}: {note}" for note in table.notes]
    if len(series) > MOST_COVARIATES:
        raise MarchlandError(f"Give at most {MOST_COVARIATES} covariates, not {len(series)}.")
    return series, list(dict.fromkeys(notes))


def _read(keys: dict[str, Any], districts: Districts, panel: Panel) -> tuple[Arrays, Table]:
    source, column, name = keys.pop("file"), keys.pop("column", None), keys.pop("name", None)
    settings = validated(TableSettings, keys)
    table = settings.load(districts, source)
    columns = [column] if column else _measures(table, "currency" in map(fold, settings.where))
    chosen = f" ({', '.join(settings.where.values())})" if settings.where else ""
    series = {}
    for each in columns:
        values = _monthly(table, each, panel)
        if np.isnan(values).all():
            raise MarchlandError(
                f"{table.source} gives no {each} from {panel.calendar.label(0)} to the origin, "
                f"{panel.future.origin}. Give a table of those months."
            )
        label = each + chosen if not name else name if len(columns) == 1 else f"{name} {each}"
        series[label] = values if table.fill is None else np.nan_to_num(values, nan=table.fill)
    return series, table


def _measures(table: Table, in_one_currency: bool) -> list[str]:
    columns = [name for name in table.cells if not re.fullmatch(_NO_MEASURE, name.casefold())]
    usual = [name for each in _USUAL[in_one_currency:] for name in columns if fold(name) == each]
    if usual and (table.averaged or len(columns) > MOST_COLUMNS):
        return usual[:1]
    if not table.cells:
        raise MarchlandError(f"{table.source} has no column of numbers to use as a covariate.")
    if not 0 < len(columns) <= MOST_COLUMNS:
        question = f"Which column of {table.source} is the covariate?"
        raise ChoiceNeededError(question, question, "column", columns or list(table.cells))
    return columns


def _monthly(table: Table, column: str, panel: Panel) -> Array:
    """A row counts in the month in which it ends, so that none is known before its time.

    A month's levels, such as three ten-day figures of rainfall, are averaged, and flows are summed.
    """
    if not table.dated:
        return np.tile(table.values(column, complete=False), (len(panel), 1))
    rows = table.rows_of(column)
    rows = rows.assign(month=panel.calendar.steps_of(rows["last"]))
    rows = rows[rows["month"] < len(panel)]
    blank, rows = rows[rows["value"].isna() & (rows["month"] >= 0)], rows.dropna(subset="value")
    if rows.empty:
        return np.full((len(panel), len(table.world)), np.nan)
    months = np.unique(rows["month"])
    cells = rows.groupby(["month", "position"])["value"].agg("sum" if table.flow else "mean")
    grid = cells.unstack().reindex(range(months[0], len(panel)), columns=range(len(table.world)))
    if table.flow:
        grid = grid.loc[: months[-1]].fillna(0)
    elif len(months) > 1:
        grid = grid.ffill(limit=max(HELD_MONTHS, HELD_INTERVALS * int(np.median(np.diff(months)))))
    else:
        grid = grid.ffill()
    values = grid.reindex(range(len(panel))).to_numpy(dtype=float, copy=True)
    if table.flow:
        values[blank["month"], blank["position"]] = np.nan
    return values
