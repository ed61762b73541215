"""The keys of a scenario file, and its arms. Data sections and rules declare their own keys."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from marchland.scenarios.data.district_tables import TableSettings
from marchland.scenarios.data.history import HistorySettings
from marchland.scenarios.data.table_values import Table
from marchland.scenarios.geography.districts import DistrictSettings
from marchland.scenarios.geography.layers import LayerSettings
from marchland.scenarios.registry import all_details, details_section
from marchland.scenarios.settings import KeyedError, OneOrMore, Settings, When, located, validated
from marchland.simulation.agenda import bind
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar, Unit
from marchland.simulation.errors import MarchlandError, suggestion, unknown
from marchland.simulation.interventions import ACTIONS, Details, Intervention, Place, Trigger
from marchland.simulation.recording import BASELINE, Arms
from marchland.simulation.rule import Rule
from marchland.simulation.wiring import Wiring
from marchland.simulation.world import BORDERS, World

FORMAT_VERSION = 1
MAX_STEPS = 100_000
MAX_REPLICATES = 1_000_000
FIRST_YEAR = 1900


class RunSettings(Settings):
    """How long and how often the model runs, and what is kept."""

    steps: int = Field(12, ge=1, le=MAX_STEPS)
    """Steps to take after step 0."""
    replicates: int = Field(100, ge=1, le=MAX_REPLICATES)
    """Runs of each arm."""
    seed: int = Field(0, ge=0)
    """Seed of the random streams."""
    outcomes: OneOrMore[str] = Field([])
    """Fields and concepts to record. By default events and deaths, or else the first four."""
    record: Literal["all", "final"] | Annotated[int, Field(ge=1)] = "all"
    """Which steps to keep: all, the last, or every so many with the first and the last."""
    unit: Unit | None = None
    """The length of a step. A history sets it; without one, steps are plain."""
    origin: When | None = None
    """The date of step 0, for months or weeks without a history."""


class PlaceSettings(Settings):
    """Districts and provinces together, or the top districts among them, or among all."""

    district: OneOrMore[str] | None = Field(None, min_length=1)
    """Ids, or names that only one district has."""
    province: OneOrMore[str] | None = Field(None, min_length=1)
    """Names of provinces."""
    top: int | None = Field(None, ge=1)
    """How many districts to take, chosen in each replicate at the start."""
    by: str | None = None
    """The field, concept or table column whose highest values are taken."""
    every: int | None = Field(None, ge=1)
    """Choose the top anew after this many steps."""

    def build(self) -> Place:
        """The place."""
        given = {"districts": self.district, "provinces": self.province}
        names: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        if not names and self.top is None and self.by is None:
            raise MarchlandError(
                "The place is empty. Give district, province or top, or leave the place out."
            )
        return Place(**names, top=self.top, by=self.by, every=self.every)


class TriggerSettings(Settings):
    """A level past which an intervention acts on a district, from the next step."""

    field: str
    """The field, concept or table column that is watched."""
    above: float | None = None
    """It fires where the field is higher than this."""
    below: float | None = None
    """It fires where the field is lower than this."""


class ColumnSettings(Settings):
    """Amounts by district, and by date if the table has dates. With no value, nothing is done."""

    table: str
    """The name of a `[tables.NAME]`."""
    column: str
    """Its column."""

    def schedule(self, tables: Mapping[str, Table], calendar: Calendar, steps: int) -> Array:
        """The values, shape (step, district). An undated table gives one row, for every step."""
        if self.table not in tables:
            raise unknown("table", self.table, tables)
        table = tables[self.table]
        if table.dated:
            return table.series(self.column, calendar, steps + 1)
        return table.values(self.column, complete=False)[None]


def _amount(value: Any) -> Any:
    return validated(ColumnSettings, value) if isinstance(value, Mapping) else value


Amount = Annotated[float | ColumnSettings | None, BeforeValidator(_amount)]


class InterventionSettings(Settings):
    """One arm beside the baseline: one action, or a combination of other interventions.

    A rule may add further keys, its ``details``.
    """

    model_config = ConfigDict(extra="allow")

    target: str | None = None
    """A concept, field, column, `event_rate`, `activity`, or a parameter as `rule.name`."""
    push: Amount = None
    """Add this at every step. On a concept it is the weight of an extra input held at 1."""
    scale: Amount = None
    """Multiply by this at every step."""
    hold: Amount = None
    """Fix the target at this value."""
    cut: list[tuple[str, str]] = Field([])
    """Pairs of districts whose link is removed."""
    add: list[tuple[str, str]] = Field([])
    """Pairs of districts to link."""
    isolate: bool = False
    """Cut every link that leaves `where`."""
    layer: str = BORDERS
    """The network that `cut`, `add` and `isolate` change."""
    weight: float = Field(1.0, gt=0)
    """The weight of added links."""
    where: PlaceSettings | None = None
    """The place. By default everywhere."""
    start: When = 1
    """The first step or date whose recorded values it changes."""
    end: When | None = None
    """The last step or date on which it acts. By default it never ends."""
    when: TriggerSettings | None = None
    """Act on a district only after a field passes a level there."""
    lasts: int = Field(1, ge=1)
    """With `when`: for how many steps it then acts."""
    cost: float = Field(0.0, ge=0)
    """The cost of each district and step on which it acts."""
    combine: list[str] = Field([])
    """Names of other interventions, to apply together. It stands alone."""

    @model_validator(mode="after")
    def _combine_stands_alone(self) -> Self:
        if self.combine and self.model_fields_set != {"combine"}:
            raise ValueError("combine takes no other keys. Put them in the interventions it names.")
        return self

    def build(
        self, rules: Iterable[Rule], tables: Mapping[str, Table], calendar: Calendar, steps: int
    ) -> Intervention:
        """The intervention, unless this is a combination."""
        apart = {"where", "when", "combine", *(self.model_extra or ())}
        keys = {key: value for key, value in self if key not in apart and value is not None}
        keys["details"] = self._details(rules)
        for action in ACTIONS:
            if isinstance(column := keys.get(action), ColumnSettings):
                keys |= {action: 1.0, "schedule": column.schedule(tables, calendar, steps)}
                if action != "push" and tables[column.table].flow:
                    raise MarchlandError(
                        f"The table {column.table!r} holds amounts that are zero without a row, "
                        f'which would {action} everything else at zero. Give it kind = "level".'
                    )
                if np.isnan(keys["schedule"][-steps:]).all():
                    raise MarchlandError(f"{column.column!r} has no value for any step of the run.")
        when = Trigger(**dict(self.when)) if self.when else None
        return Intervention(**keys, when=when, where=self.where.build() if self.where else Place())

    def _details(self, rules: Iterable[Rule]) -> Details | None:
        """The further keys, as those of the first rule that takes them all.

        They may belong to a type of rule that the scenario lacks, which is then refused by name.
        """
        given = {key: value for key, value in (self.model_extra or {}).items() if value is not None}
        if not given:
            return None
        known = list(type(self).model_fields)
        for details in all_details(rules):
            section = details_section(details)
            if given.keys() <= section.model_fields.keys():
                return details(**dict(validated(section, given)))
            known += section.model_fields
        for key in sorted(given.keys() - known):
            raise KeyedError(f"{key}: Unknown key. {suggestion(key, known)}")
        raise MarchlandError(f"No one rule takes all of {', '.join(given)}. Give them apart.")


class ScenarioSettings(Settings):
    """A whole scenario file. Paths start from its folder."""

    format_version: int = FORMAT_VERSION
    """The version of this file format."""
    title: str = "Scenario"
    """The heading of reports."""
    note: str = ""
    """A caution shown at the top of reports, such as that the data are invented."""
    districts: DistrictSettings
    """The districts and their borders."""
    layers: dict[str, LayerSettings] = Field({})
    """Further networks, such as roads or kinship."""
    history: HistorySettings | None = None
    """The events or counts that rules are fitted to."""
    tables: dict[str, TableSettings] = Field({})
    """Values by district, fixed or dated."""
    run: RunSettings = Field({}, validate_default=True)
    """Steps, replicates and outcomes."""
    rules: dict[str, Any] = Field(min_length=1)
    """The rules by name. Each has a `type` and that type's keys."""
    interventions: dict[str, InterventionSettings] = Field({})
    """The arms beside the baseline, by name."""
    sweep: dict[str, Any] = Field({})
    """The design that `marchland sweep` runs."""
    calibrate: dict[str, Any] = Field({})
    """The keys that `marchland calibrate` fits, and what it fits them to."""

    @field_validator("format_version")
    @classmethod
    def _known_format(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"This file has the newer format {version}. Upgrade marchland.")
        return version


def build_arms(
    sections: Mapping[str, InterventionSettings],
    rules: Collection[Rule],
    tables: Mapping[str, Table],
    calendar: Calendar,
    steps: int,
) -> dict[str, tuple[Intervention, ...]]:
    """Each arm's interventions. One that a combination reaches twice applies once."""
    if BASELINE in sections:
        raise MarchlandError(f"interventions.{BASELINE}: That name is taken. Choose another.")
    arms: dict[str, tuple[Intervention, ...]] = {}

    def build(name: str, within: tuple[str, ...]) -> tuple[Intervention, ...]:
        if name not in arms:
            section = sections[name]
            with located(f"interventions.{name}"):
                for part in section.combine:
                    if part not in sections:
                        raise unknown("intervention", part, sections)
                    if part in (*within, name):
                        raise MarchlandError(f"Combining {part!r} goes round in a circle.")
                own = [] if section.combine else [section.build(rules, tables, calendar, steps)]
            parts = [each for part in section.combine for each in build(part, (*within, name))]
            arms[name] = tuple(dict.fromkeys(own + parts))
        return arms[name]

    return {BASELINE: (), **{name: build(name, ()) for name in sections}}


def check_arms(
    arms: Arms,
    wiring: Wiring,
    world: World,
    calendar: Calendar,
    steps: int,
    outcomes: Sequence[str],
) -> None:
    """Raise now what would otherwise fail, or silently do nothing, in the middle of a run."""
    used = {*outcomes, *(name for rule in wiring.rules.values() for name in rule.reads)}
    used |= {each.when.field for arm in arms.values() for each in arm if each.when}
    checked: set[Intervention] = set()
    for name in sorted(arms, key=lambda name: len(arms[name])):
        with located(f"interventions.{name}"):
            for intervention in set(arms[name]) - checked:
                entries = bind(intervention, wiring, world, calendar)
                for when in (intervention.start, intervention.end) if calendar.dated else ():
                    if isinstance(when, int) and when >= FIRST_YEAR and when > steps:
                        raise MarchlandError(
                            f'{when} would be a step number. Write a date as "{when}-01".'
                        )
                if calendar.step_of(intervention.start) > steps:
                    raise MarchlandError(
                        f"It starts at {intervention.start}, after the last step, "
                        f"{calendar.label(steps)}. Start it earlier, or raise run.steps."
                    )
                if all(each.type == "input" and each.target not in used for each in entries):
                    raise MarchlandError(
                        f"No rule reads the column {intervention.target!r}, so changing it would "
                        "do nothing. Add a link with it as the source."
                    )
                checked.add(intervention)
