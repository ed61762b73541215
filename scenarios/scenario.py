"""A scenario file, checked, loaded and fitted: ready to run."""

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from marchland.scenarios import registry
from marchland.scenarios.archive import unpacked
from marchland.scenarios.data.table_values import table_inputs, table_series
from marchland.scenarios.document import Document, read_document, with_changes
from marchland.scenarios.draws import STUDIES, drawn_keys, draws_of, labeled
from marchland.scenarios.files import PathLike, file_stamps, note_input
from marchland.scenarios.geography.layers import add_layers
from marchland.scenarios.registry import Context, RuleSettings, settings_for
from marchland.scenarios.schema import ScenarioSettings, build_arms, check_arms
from marchland.scenarios.settings import located, validated
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.engine import Engine, Setup
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.hindcast import fit_after_hindcast, hindcast_rules
from marchland.simulation.recording import BASELINE
from marchland.simulation.rule import Basis, Rule, has_fit
from marchland.simulation.wiring import Wiring, joined_rules

if TYPE_CHECKING:
    from marchland.simulation.mesa_model import ConflictModel

REMEMBERED = 64
Value = TypeVar("Value")


@dataclass
class _Memory:
    """The reads and fits that a scenario shares with its variants, and the files behind them."""

    values: OrderedDict[tuple, Any] = field(default_factory=OrderedDict)
    stamps: dict[Path, Any] = field(default_factory=dict)

    def outdated(self) -> bool:
        return file_stamps(self.stamps) != self.stamps


class Scenario:
    """A model with its data and interventions. Every fault in it is raised when it is built.

    Parameters
    ----------
    document
        The contents of a scenario file, as nested dicts.
    folder
        Where its paths start.
    name
        What to call it in messages.

    Attributes
    ----------
    settings, rule_settings
        The validated keys.
    districts, history, tables
        The data that it names. ``history`` may be None.
    setup
        What engines are built from, with the rules fitted.
    arms
        The interventions of each arm, with the baseline first.
    outcomes
        What a run records.
    alarms
        Fields that count trouble, with the sentence that a report gives for each.
    drawn
        The keys that take a draw for each replicate. ``settings`` has their medians.
    registered
        The registered rules, and the registered couplings, that it names.
    """

    def __init__(self, document: Document, folder: PathLike = ".", name: str = "") -> None:
        self._load(document, Path(folder).resolve(), name, _Memory())

    def with_settings(self, changes: Mapping[str, Any]) -> "Scenario":
        """The scenario with dotted keys changed. Unaffected reads and fits are reused."""
        memory = _Memory() if self._memory.outdated() else self._memory
        return _loaded(with_changes(self.document, changes), self.folder, self.name, memory)

    def __reduce__(self) -> tuple:
        # Sections of rules belong to classes made at run time, so they are validated anew.
        values = OrderedDict(each for each in self._memory.values.items() if each[0][0])
        memory = replace(self._memory, values=values)
        return _unpickled, (*self.registered, self.document, self.folder, self.name, memory)

    def engine(self, arm: str = BASELINE, replicates: int | Iterable[int] = 1) -> Engine:
        """An engine at step 0 of one arm."""
        if arm not in self.arms:
            raise unknown("arm", arm, self.arms)
        return self.setup.engine(replicates, self.arms[arm])

    def model(self, arm: str = BASELINE, replicate: int = 0) -> "ConflictModel":
        """One replicate of one arm as a Mesa model."""
        from marchland.simulation.mesa_model import ConflictModel

        return ConflictModel(self.engine(arm, [replicate]))

    @property
    def files(self) -> tuple[Path, ...]:
        """The input files that it names."""
        data = (section for key, section in self.settings if key not in ("rules", *STUDIES))
        draws = (each.settings for each in self.drawn.values())
        return tuple(dict.fromkeys(_paths([*data, self.rule_settings, *draws])))

    @property
    def own_file(self) -> tuple[Path, ...]:
        """The scenario file, if it was read from one."""
        return (self.folder / self.name,) if (self.folder / self.name).is_file() else ()

    @property
    def population(self) -> Array | None:
        """People by district, if a fixed table has a column named ``population``."""
        tables = [each for each in self.tables.values() if "population" in each.columns]
        return next((each.values("population") for each in tables if not each.dated), None)

    def resolved(self) -> dict[str, Any]:
        """Every setting with its defaults filled in, and paths as the file would give them."""
        combined = {
            name: {"combine": section.combine} if section.combine else section
            for name, section in self.settings.interventions.items()
        }
        sections = {**dict(self.settings), "rules": self.rule_settings, "interventions": combined}
        draws = {key: each.settings for key, each in self.drawn.items()}
        return _plain(sections | ({"draws": draws} if draws else {}), self.folder)

    def basis(self) -> list[Basis]:
        """What is fitted and what assumed, rule by rule."""
        rules = {name: rule.basis() for name, rule in self.setup.rules.items()}
        return labeled(rules, {key: each.basis(key) for key, each in self.drawn.items()})

    def _load(self, document: Document, folder: Path, name: str, memory: _Memory) -> None:
        self.document, self.folder, self.name, self._memory = document, folder, name, memory
        with located(name, separator=": "):
            self.drawn = drawn_keys(document, folder)
            document = with_changes(document, {k: each.middle for k, each in self.drawn.items()})
            self.settings = settings = validated(ScenarioSettings, document, folder=self.folder)
            self.registered = registry.registered_in(document)
            self.rule_settings = {name: self._rule_section(name) for name in settings.rules}
            self._load_data()
            calendar = self._calendar()
            world, changes = self._once(
                ("districts", "layers"),
                lambda: add_layers(self.districts.world, settings.layers, calendar),
                calendar,
                self.districts.world.ids,
            )
            panel = self.history.panel if self.history else None
            context = Context(
                world=world,
                calendar=calendar,
                districts=self.districts,
                panel=panel,
                tables=self.tables,
                rules=self.rule_settings,
            )
            rules = self._rules(context)
            self.arms = build_arms(
                settings.interventions, rules.values(), self.tables, calendar, settings.run.steps
            )
            columns = {name for table in self.tables.values() for name in table.columns}
            rules = joined_rules(self._fitted(rules, context), columns, self._mentioned())
            inputs = table_inputs(
                self.tables, rules, self._mentioned(), calendar, settings.run.steps
            )
            wiring = Wiring(rules, inputs, calendar)
            self.outcomes = _outcomes(settings.run.outcomes, wiring)
            check_arms(self.arms, wiring, world, calendar, settings.run.steps, self.outcomes)
            self.alarms = {name: f.alarm for name, f in wiring.visible.items() if f.alarm}
            self.setup = Setup(
                world=world,
                rules=rules,
                inputs=inputs,
                calendar=calendar,
                seed=settings.run.seed,
                changes=changes,
            )
            if self.drawn:
                memory.stamps = file_stamps(self.files) | memory.stamps
                table = {key: each.values for key, each in self.drawn.items()}
                self.setup = replace(
                    self.setup, draws=draws_of(self, table, settings.run.replicates)
                )

    def _rule_section(self, name: str) -> RuleSettings:
        keys = self.settings.rules[name]
        with located(f"rules.{name}"):
            if not isinstance(keys, Mapping) or "type" not in keys:
                close = get_close_matches(name, self.settings.rules.keys() - {name}, n=1)
                hint = f" Did you mean the rule {close[0]!r}?" if close else ""
                raise MarchlandError(
                    f'A rule is a table with a type, as in type = "event_process".{hint}'
                )
            if "." in name:
                raise MarchlandError("A rule's name cannot hold a period.")
            section = settings_for(str(keys["type"]))
            return self._once(
                (), lambda: validated(section, keys, folder=self.folder), section, repr(keys)
            )

    def _load_data(self) -> None:
        settings = self.settings
        with located("districts"):
            self.districts = districts = self._once(("districts",), settings.districts.load)
        self.history = None
        if (history := settings.history) is not None:
            with located("history"):
                self.history = self._once(("districts", "history"), lambda: history.load(districts))
            self.districts = districts = self.history.districts

        def load_tables() -> dict[str, Any]:
            tables = {}
            for name, table in settings.tables.items():
                with located(f"tables.{name}"):
                    tables[name] = table.load(districts)
            return tables

        self.tables = self._once(("districts", "tables"), load_tables, districts.world.ids)

    def _calendar(self) -> Calendar:
        run = self.settings.run
        with located("run"):
            origin = None if run.origin is None else str(run.origin)
            if self.history is None:
                return Calendar(run.unit or ("month" if origin else "step"), origin)
            calendar = self.history.panel.future
            if run.unit not in (None, calendar.unit) or origin is not None:
                raise MarchlandError(
                    f"The history sets the calendar, which has {calendar.unit}s from "
                    f"{calendar.origin}. Remove unit and origin, or change them in [history]."
                )
            return calendar

    def _rules(self, context: Context) -> dict[str, Rule]:
        rules = {}
        for name, section in self.rule_settings.items():
            with located(f"rules.{name}"):
                rules[name] = section.build(context)
        return rules

    def _fitted(self, rules: dict[str, Rule], context: Context) -> dict[str, Rule]:
        unfitted = {name: rule for name, rule in rules.items() if has_fit(rule)}
        if not unfitted:
            return rules
        panel = context.panel
        if panel is None:
            raise MarchlandError(
                f"rules.{next(iter(unfitted))}: This rule is fitted to past events. "
                'Add a [history] section with files = ["events.csv"].'
            )

        assumed = hindcast_rules(rules)

        def fit() -> dict[str, Rule]:
            series = table_series(self.tables, (unfitted | assumed).values(), panel)
            return fit_after_hindcast(unfitted, assumed, panel.with_series(series), context.world)

        # A rule that holds a copy of another was built from that one's settings, whatever they are.
        nested = any(isinstance(v, Rule) for each in unfitted.values() for v in vars(each).values())
        free = {name: {} if nested else _not_fitted(rule) for name, rule in unfitted.items()}
        keys = {
            name: {k: v for k, v in self.settings.rules[name].items() if k not in free[name]}
            for name in unfitted
        } | {name: self.settings.rules[name] for name in assumed}
        data = ("districts", "layers", "history", "tables")
        for name, rule in self._once(data, fit, repr(keys), *map(type, unfitted.values())).items():
            for key, value in free[name].items():
                rule = rule if getattr(rule, key) == value else rule.with_parameter(key, value)
            rules[name] = rule
        return rules

    def _mentioned(self) -> set[str]:
        changes = [change for arm in self.arms.values() for change in arm]
        named = {name for change in changes for name in (change.target, change.where.by) if name}
        named |= {change.when.field for change in changes if change.when}
        return named | set(self.settings.run.outcomes)

    def _once(self, sections: tuple[str, ...], make: Callable[[], Value], *more: Hashable) -> Value:
        """``make()``, remembered for as long as those sections of the file stay the same."""
        key = (sections, *(repr(self.document.get(section)) for section in sections), *more)
        values = self._memory.values
        if key not in values:
            if sections:
                self._memory.stamps = file_stamps(self.files) | self._memory.stamps
            values[key] = make()
        values.move_to_end(key)
        while len(values) > REMEMBERED:
            values.popitem(last=False)
        return values[key]


def _loaded(*parts: Any) -> Scenario:
    scenario = Scenario.__new__(Scenario)
    scenario._load(*parts)
    return scenario


def _unpickled(rules: Mapping[str, Any], couplings: Mapping[str, Any], *parts: Any) -> Scenario:
    for name, rule in rules.items():
        registry.register(name, rule)
    registry.OWN_COUPLINGS.update(couplings)
    return _loaded(*parts)


def load_scenario(
    scenario: PathLike | Document | Scenario,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Scenario:
    """Read, check and fit a scenario.

    Parameters
    ----------
    scenario
        A TOML file, or its contents as nested dicts. A loaded scenario is taken as it is, unless
        a file or code that it names has changed since.
    settings
        New values by dotted key, such as ``{"run.steps": 6}``. None removes a key.
    seed
        Replaces ``run.seed``.

    Returns
    -------
    Scenario
        Ready to run.

    Examples
    --------
    >>> scenario = marchland.load_scenario("scenario.toml", {"run.steps": 6})
    >>> list(scenario.arms)
    ['baseline', 'jobs', 'patrols', 'both']
    """
    changes = {**(settings or {}), **({} if seed is None else {"run.seed": seed})}
    if isinstance(scenario, Scenario):
        same_code = all(
            now.get(name, entry) is entry
            for then, now in zip(
                scenario.registered, registry.registered_in(scenario.document), strict=True
            )
            for name, entry in then.items()
        )
        unchanged = not changes and same_code and not scenario._memory.outdated()
        loaded = scenario if unchanged else scenario.with_settings(changes)
    elif isinstance(scenario, Mapping):
        loaded = Scenario(with_changes(scenario, changes))
    elif not isinstance(scenario, str | os.PathLike):
        given = scenario if isinstance(scenario, type) else type(scenario)
        raise MarchlandError(
            f"This takes a scenario, not a {given.__name__}. A Mesa model runs by its own step() "
            "or by mesa.batch_run. For arms, sweeps and reports, register its rules or Agent "
            "classes with marchland.register, and name them in a scenario's [rules]."
        )
    else:
        path = unpacked(Path(scenario))
        loaded = Scenario(with_changes(read_document(path), changes), path.parent, path.name)
    for file in (*loaded.own_file, *loaded.files, *registry.rule_files(*loaded.registered)):
        note_input(file)
    return loaded


def _not_fitted(rule: Rule) -> dict[str, float]:
    """The values of the parameters that a rule's fit does not read."""
    free = (
        f for f in fields(rule) if f.name in rule.by_replicate or not f.metadata.get("refit", True)
    )
    return {each.name: getattr(rule, each.name) for each in free}


def _outcomes(chosen: list[str], wiring: Wiring) -> tuple[str, ...]:
    for outcome in chosen:
        if outcome not in wiring.visible:
            raise MarchlandError(f"run.outcomes: {unknown('outcome', outcome, wiring.visible)}")
    counts = [name for name in ("events", "deaths", "exposed") if name in wiring.owner]
    return tuple(dict.fromkeys(chosen or counts or list(wiring.visible)[:4]))


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel | dict | list | tuple):
        for item in value if isinstance(value, list | tuple) else dict(value).values():
            yield from _paths(item)


def _plain(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        return value.relative_to(folder).as_posix() if value.is_relative_to(folder) else value.name
    if isinstance(value, BaseModel | dict):
        return {key: _plain(item, folder) for key, item in dict(value).items() if item is not None}
    return [_plain(item, folder) for item in value] if isinstance(value, list | tuple) else value
