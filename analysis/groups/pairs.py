"""Directed pair-years for the regression: built from events, or read from a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from marchland.analysis.groups.expanding_window import first_day, year_of
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.actors import without_regime
from marchland.scenarios.readers.events import Events
from marchland.scenarios.readers.numbers import cell_ref, numbers
from marchland.scenarios.readers.table import Tabular, column, read_table
from marchland.simulation.arrays import Array
from marchland.simulation.distance import haversine_km
from marchland.simulation.errors import MarchlandError, suggestion
from marchland.simulation.rules.armed_groups.encounters import Encounters

KEYS = ["year", "sender", "receiver", "conflict"]
SIDES = ("actor1", "actor2")
MAX_ACTORS = 300
MIN_MONTHS = 11  # A year with less coverage is unobserved, not peaceful.
RIOTS = ("Riots", "Protests", "Riots/Protests")
CIVILIAN_VIOLENCE = ("Violence against civilians", "One-sided violence")


def build_pairs(
    selected: Events, events: Events, encounters: Encounters, kinds: Sequence[str], min_years: int
) -> pd.DataFrame:
    """Pair-years and the covariates that events can give, all from earlier years.

    An actor belongs from its first year with an event to its last, if that is ``min_years`` or
    more. The sender is the actor that an event names first. Conflict and membership come from all
    the ``selected`` events, located or not, and the covariates from ``events`` of every type.
    """
    year, names = selected.frame["date"].dt.year.to_numpy(), np.array(encounters.actors)
    sides = np.column_stack([pd.Index(names).get_indexer(selected.frame[side]) for side in SIDES])
    spans = pd.Series(year.repeat(2)).groupby(sides.ravel()).agg(["min", "max"])
    spans = spans.loc[np.unique(encounters.parts[1])]
    spans = spans[spans["max"] - spans["min"] + 1 >= min_years]
    _check_size(len(spans), "Choose one --country, or raise --min-years.")
    covered, months = np.unique(year_of(events.receipt.months), return_counts=True)
    covered = covered[months >= MIN_MONTHS]
    tables = []
    for now in covered[np.isin(covered - 1, covered)]:
        members = spans.index[(spans["min"] <= now) & (now <= spans["max"])].to_numpy()
        first, second = np.nonzero(~np.eye(len(members), dtype=bool))
        fought = sides[(year == now) & (sides >= 0).all(axis=1)] @ [len(names) + 1, 1]
        table = {
            "year": np.full(len(first), now),
            "sender": names[members[first]],
            "receiver": names[members[second]],
            "conflict": np.isin(members[first] * (len(names) + 1) + members[second], fought) * 1,
        }
        traits = _traits(events.frame, encounters, members, now)
        for role, rows in (("sender", first), ("receiver", second)):
            table |= {f"{role}_{name}": values[rows] for name, values in traits.items()}
        state = np.array(kinds)[members] == "government"
        tables.append(
            pd.DataFrame({**table, "government_pair": (state[first] & state[second]) * 1})
        )
    if not sum(map(len, tables)):
        raise MarchlandError(
            f"The pair regression needs two full years in a row, and actors whose events span "
            f"{min_years} years. Give more years of events, or lower --min-years."
        )
    return pd.concat(tables, ignore_index=True)


def _traits(frame: pd.DataFrame, encounters: Encounters, members: Array, year: int) -> dict:
    """Last year's riots against each actor and its attacks on civilians, and its spread so far."""
    names = np.array(encounters.actors)[members]
    last = frame[frame["date"].dt.year == year - 1]
    riots = last["actor2"][last["type"].isin(RIOTS)]
    civilians = last["actor2"].astype(str).str.casefold().str.startswith("civilians")
    attacks = last["actor1"][last["type"].isin(CIVILIAN_VIOLENCE) | civilians]
    event, actor, _ = encounters.parts
    earlier = encounters.time[event] < first_day(np.array(year))
    points = pd.DataFrame(encounters.points[:, event[earlier]].T).groupby(actor[earlier])
    km = haversine_km(*points.transform("mean").to_numpy().T, *encounters.points[:, event[earlier]])
    return {
        "riots": riots.value_counts().reindex(names, fill_value=0).to_numpy(),
        "civilian_violence": attacks.value_counts().reindex(names, fill_value=0).to_numpy(),
        "spread_100km": pd.Series(km / 100)
        .groupby(actor[earlier])
        .mean()
        .reindex(members)
        .to_numpy(),
    }


def read_pairs(
    source: Tabular, actors: Sequence[str], nameable: Sequence[str] = ()
) -> pd.DataFrame:
    """Read ``year``, ``sender``, ``receiver`` and ``conflict``. Other columns are covariates.

    In place of an unknown actor, an error offers only those that are ``nameable``.
    """
    text = read_table(source, expect=KEYS)
    years, senders, receivers, conflicts = (column(text, key) for key in KEYS)
    known = {fold(name): name for name in actors}
    spelled = {name: known.get(fold(without_regime(name)), name) for name in {*senders, *receivers}}
    table = pd.DataFrame(
        {
            "year": numbers(years, kind="count"),
            "sender": senders.map(spelled).to_numpy(),
            "receiver": receivers.map(spelled).to_numpy(),
            "conflict": numbers(conflicts, kind="count"),
        }
    )
    _refuse(years, ~table["year"].isin(range(1700, 2200)), "is not a year.")
    binary = table["conflict"].isin([0, 1]) | table["conflict"].isna()
    _refuse(conflicts, ~binary, "must be 1, 0, or empty where it is unknown.")
    for role, cells in (("sender", senders), ("receiver", receivers)):
        strange = ~table[role].isin(actors)
        if strange.any():
            hint = actor_hint(table[role][strange].iloc[0], nameable)
            _refuse(cells, strange, f"is no actor in the events, so it has no location. {hint}")
    _refuse(receivers, table["sender"] == table["receiver"], "is paired with itself.")
    _refuse(receivers, table.duplicated(KEYS[:3]), "repeats an earlier row's year and pair.")
    forward, back = (
        pd.MultiIndex.from_frame(table[["year", *roles]]) for roles in (KEYS[1:3], KEYS[2:0:-1])
    )
    remedy = "Add it, with conflict empty if that is unknown."
    _refuse(receivers, ~back.isin(forward), f"has no row as this pair's sender that year. {remedy}")
    _check_size(table["sender"].nunique(), "Keep fewer actors in the table.")
    keys = [cells.name for cells in (years, senders, receivers, conflicts)]
    for name in text.columns.drop(keys):
        # R and pandas save their row numbers in a first column with no name.
        if name != "column 1":
            values = numbers(text[name], strict=False)
            # A column of remarks holds no number at all, and the regression leaves it out.
            table[name] = values if np.isnan(values).all() else numbers(text[name])
    return table.astype({"year": int})


def actor_hint(name: str, nameable: Sequence[str]) -> str:
    """Help with an unknown actor, which names none that may be a community."""
    offer = f"{suggestion(name, nameable)} " if nameable else ""
    return f"{offer}A run without --track and --pairs lists all actors in locations.csv."


def _refuse(cells: pd.Series, wrong: pd.Series | Array, problem: str) -> None:
    if wrong.any():
        position = int(np.argmax(wrong))
        raise MarchlandError(f"{cell_ref(cells, position)}: {cells.iloc[position]!r} {problem}")


def _check_size(actors: int, remedy: str) -> None:
    if actors > MAX_ACTORS:
        raise MarchlandError(
            f"The pair regression takes up to {MAX_ACTORS} actors, not {actors:,}. {remedy}"
        )
