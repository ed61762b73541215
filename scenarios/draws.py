"""Keys that take a value for each replicate from a table, as ``calibrate`` writes them."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import tomli_w

from marchland.scenarios.document import Document, with_changes
from marchland.scenarios.files import file_stamps, with_texts
from marchland.scenarios.readers.numbers import cell_ref, numbers
from marchland.scenarios.readers.table import column, read_table
from marchland.scenarios.settings import InputFile, Settings, located, validated
from marchland.simulation.arrays import Array
from marchland.simulation.draws import Draws, Rebuilt, Slot
from marchland.simulation.engine import Setup
from marchland.simulation.errors import MarchlandError
from marchland.simulation.hindcast import hindcast_rules
from marchland.simulation.interventions import ACTIONS, Intervention
from marchland.simulation.rule import Basis

#: Sections that describe a study of the model, and are no part of it.
STUDIES = ("sweep", "calibrate")


class Model(Protocol):
    """What is needed here of a ``Scenario``."""

    document: Document
    folder: Path
    setup: Setup
    arms: dict[str, tuple[Intervention, ...]]

    @property
    def files(self) -> tuple[Path, ...]: ...

    def with_settings(self, changes: Mapping[str, Any]) -> Self: ...


class DrawSettings(Settings):
    """A table in place of any number. Replicate 0 takes the first row, and so on round."""

    draws: InputFile
    """A table with a row for each draw."""
    column: str | None = None
    """The column to use. By default, the one that is named after this dotted key."""
    fitted: bool = False
    """Whether data inform these draws, so that reports call the key fitted."""


@dataclass(frozen=True, eq=False)
class Drawn:
    """One key's draws."""

    settings: DrawSettings
    values: Array

    @property
    def middle(self) -> float:
        """The median, which stands for the key wherever one value is needed."""
        return np.sort(self.values)[len(self.values) // 2].item()

    def basis(self, key: str) -> Basis:
        """Where the key's values come from."""
        low, high = np.quantile(self.values, [0.05, 0.95])
        detail = (
            f"Each replicate takes a draw from {self.settings.draws.name}: about "
            f"{self.middle:.3g}, with 9 in 10 between {low:.3g} and {high:.3g}."
        )
        if self.settings.fitted:
            caveat = "A fit shows association, and does not show that the model is right."
            return Basis("fitted", f"The key {key}", f"Calibrated to data. {detail} {caveat}")
        return Basis("assumed", f"The key {key}", f"No data clearly inform it. {detail}")


def drawn_keys(document: Document, folder: Path) -> dict[str, Drawn]:
    """The dotted keys at which a scenario names draws, with their values."""
    sections, found = {}, {}
    for key, section in _marked({k: v for k, v in document.items() if k not in STUDIES}, ()):
        with located(key):
            sections[key] = validated(DrawSettings, section, folder=folder)
    names = {key: settings.column or key for key, settings in sections.items()}
    for key, settings in sections.items():
        with located(key):
            stamps = tuple(file_stamps([settings.draws]).values())
            values = _read(settings.draws, names[key], tuple(names.values()), stamps)
            found[key] = Drawn(settings, values)
    if len({len(each.values) for each in found.values()}) > 1:
        raise MarchlandError(
            f"The keys {', '.join(found)} have different numbers of draws. Give them equally many."
        )
    return found


def _marked(value: Any, above: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    # A section with a type is a rule, and a user's rule may have a key named draws.
    plain = isinstance(value, Mapping) and above[1:] and "type" not in value
    if plain and isinstance(value.get("draws"), str | Path):
        yield ".".join(f'"{part}"' if "." in part else part for part in above), value
        return
    for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        if isinstance(item, dict | list):
            yield from _marked(item, (*above, str(name)))


@lru_cache(maxsize=256)
def _read(path: Path, name: str, names: tuple[str, ...], _stamps: tuple) -> Array:
    cells = column(_table(path, names, _stamps), name)
    values = numbers(cells)
    for row in np.flatnonzero(~np.isfinite(values))[:1]:
        raise MarchlandError(f"{cell_ref(cells, row)}: Every draw needs a number.")
    if not len(values):
        raise MarchlandError(f"{path.name} has no draws.")
    return values.astype(int) if np.all(values % 1 == 0) else values


@lru_cache(maxsize=4)
def _table(path: Path, names: tuple[str, ...], _stamps: tuple) -> pd.DataFrame:
    return read_table(path, expect=names)


def slot_of(model: Model, key: str, values: Sequence[Any] | Array) -> Slot | None:
    """Where these values of a dotted key can go, if replicates that differ in it share a block."""
    section, _, rest = key.replace('"', "").partition(".")
    name, _, setting = rest.partition(".")
    inner = model.setup.draws
    if (inner and inner.rebuilt) or not all(_is_number(value) for value in values):
        return None
    if section == "rules" and name in model.setup.rules:
        rule = model.setup.rules[name]
        if setting in rule.by_replicate and name not in hindcast_rules(model.setup.rules):
            return name, setting
    arm = model.arms.get(name, ()) if section == "interventions" else ()
    if len(arm) == 1 and setting in ACTIONS and arm[0].schedule is None:
        return arm[0] if isinstance(getattr(arm[0], setting), float) else None
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def draws_of(model: Model, table: Mapping[str, Array], needed: int) -> Draws:
    """A table of dotted keys as draws, of which the first ``needed`` rows must reach a worker."""
    slots = {slot_of(model, key, values[:1]): values for key, values in table.items()}
    shared = {slot: values for slot, values in slots.items() if slot is not None}
    return Draws(shared) if len(shared) == len(table) else Draws({}, _Rows(model, table, needed))


class _Rows(Sequence[Rebuilt]):
    """Each row's own setup, made when it is first used or sent."""

    def __init__(self, model: Model, table: Mapping[str, Array], needed: int) -> None:
        self.model, self.table, self.made = model, table, dict[int, Rebuilt]()
        self.rows = min(needed, *map(len, table.values()))

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, row: Any) -> Any:
        if row not in self.made:
            changed = self.model.with_settings({k: v[row] for k, v in self.table.items()})
            arms = zip(self.model.arms.values(), changed.arms.values(), strict=True)
            pairs = {old: new for arm in arms for old, new in zip(*arm, strict=True)}
            self.made[row] = changed.setup, pairs
        return self.made[row]

    def __reduce__(self) -> tuple:
        return list, ([self[row] for row in range(len(self))],)


def labeled(rules: Mapping[str, list[Basis]], drawn: Mapping[str, Basis]) -> list[Basis]:
    """Each rule's basis and each drawn key's, with no fitted key passed off as assumed."""
    entries = list(drawn.values())
    for name, own in rules.items():
        prefix = f"rules.{name}."
        keys = [key.removeprefix(prefix) for key in drawn if key.startswith(prefix)]
        for each in own:
            if keys and each.status == "assumed":
                detail = each.detail.removesuffix(" No data support its size.")
                apart = f"{detail} Drawn, and listed apart: {', '.join(keys)}."
                each = Basis(each.status, each.subject, apart)
            entries.append(each)
    return entries


def write_scenario(model: Model, changes: Mapping[str, Any], path: Path, folder: Path) -> None:
    """Write a scenario with dotted keys changed, and paths to its files from ``folder``."""
    files = model.files

    def moved(text: str) -> str:
        file = os.path.realpath(model.folder / text)
        if Path(file) not in files and not (Path(text).suffix and os.path.isfile(file)):  # noqa: PTH113
            return text
        try:
            return Path(os.path.relpath(file, folder.resolve())).as_posix()
        except ValueError:  # Windows has no path from one drive to another.
            return Path(file).as_posix()

    document = with_changes(with_texts(model.document, moved), changes)
    path.write_text(tomli_w.dumps(document), encoding="utf-8")
