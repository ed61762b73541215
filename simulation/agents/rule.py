"""The rule that runs a class of agents."""

import dis
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any, Self

import numpy as np

from marchland.simulation.agents.compiler import Program
from marchland.simulation.agents.population import (
    DISTRICT,
    ID,
    LANE,
    Kind,
    Population,
    check_size,
    first_ids,
    shuffled,
)
from marchland.simulation.agents.views import Attribute, Turn, users_line
from marchland.simulation.arrays import Array, Arrays, frozen
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.rule import Basis, Parameter, Rule, Step, Values, field_names
from marchland.simulation.state import Field

EXPLAINED_AGENTS = 5
LIBRARIES = {"marchland", "mesa", "numpy", "pandas", "scipy", *sys.stdlib_module_names}


class Setting:
    """A parameter of a kind. An agent reads the value that is in force where it is."""

    def __init__(self, declared: Parameter) -> None:
        self.declared = declared

    def __get__(self, agent: Any, owner: type | None = None) -> Any:
        return self if agent is None else agent._turn.parameter(agent, self.declared.name)

    def __set__(self, agent: Any, value: Any) -> None:
        raise MarchlandError(
            f"{self.declared.name!r} is a parameter of the whole kind. Change it by an "
            "intervention or by engine.set_parameter, or declare it as a plain attribute."
        )

    def checked(self, value: Any) -> Any:
        """The value in the parameter's type, which must lie in its range."""
        declared = self.declared
        if np.ndim(value):
            return np.array([self.checked(each) for each in value])
        value = Attribute(declared.name, declared.value).checked(value)
        if not declared.low <= value <= declared.high:
            raise MarchlandError(
                f"{declared.name} must lie between {declared.low:g} and {declared.high:g}, "
                f"not {value!r}."
            )
        return value


def members_of(agent_class: type) -> dict[str, Any]:
    """All that a class defines or inherits."""
    return {name: each for base in agent_class.__mro__[::-1] for name, each in vars(base).items()}


def declared_in(agent_class: type) -> dict[str, Attribute | Setting]:
    """A class's attributes and parameters."""
    members = members_of(agent_class).items()
    return {name: each for name, each in members if isinstance(each, Attribute | Setting)}


@dataclass(frozen=True, kw_only=True, eq=False)
class AgentRule(Rule):
    """The rule that :meth:`Agent.rule` makes, which describes its arguments."""

    agent_class: type
    count: int | None = None
    by: str | None = None
    even: bool = False
    table: Mapping[str, Sequence[Any]] | None = field(default=None, repr=False)
    shuffle: bool = False
    compiled: bool = True
    settings: Mapping[str, float] = field(default_factory=dict)
    name: str = ""
    needed: tuple[str, ...] = ()
    others: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        declared = declared_in(self.agent_class)
        if strange := self.settings.keys() - declared.keys():
            raise unknown("setting", min(strange), declared)
        checked = {name: declared[name].checked(value) for name, value in self.settings.items()}
        object.__setattr__(self, "settings", checked)
        if (self.count is None) == (self.table is None) or (self.table and (self.by or self.even)):
            raise MarchlandError(
                f"Give {self.__name__} either a count, which by and even may go with, or a table."
            )
        if self.count is not None and not (self.count >= 0 and self.count == int(self.count)):
            raise MarchlandError(f"count is a whole number from 0, not {self.count!r}.")
        if self.table is not None:
            known = (DISTRICT, "name", *self.kind.attributes)
            if strange := self.table.keys() - set(known):
                raise unknown("column of agents", min(strange), known)
            if DISTRICT not in self.table or len(set(map(len, self.table.values()))) > 1:
                raise MarchlandError("A table of agents needs a district, and a row for each.")
        check_size(self.kind, self.first_count)

    @property
    def __name__(self) -> str:
        return self.agent_class.__name__

    @property
    def first_count(self) -> int:
        """The number of agents in a replicate at the start."""
        return len(self.table[DISTRICT]) if self.table else int(self.count or 0)

    @property
    def kind(self) -> Kind:
        """The kind, which has the rule's name."""
        attributes = {
            name: self.settings.get(name, each.default)
            for name, each in declared_in(self.agent_class).items()
            if isinstance(each, Attribute)
        }
        names = [str(each) for each in (self.table or {}).get("name", ())]
        return Kind(
            self.name or self.__name__, attributes, names=names, agent_class=self.agent_class
        )

    @property
    def writes(self) -> tuple[Field, ...]:
        return (self.kind,)

    @property
    def reads(self) -> tuple[str, ...]:
        return (*self.needed, *([self.by] if self.by else []))

    @property
    def may_read(self) -> frozenset[str]:
        """The names that the class's code looks up on anything but ``self``."""
        members = members_of(self.agent_class).values()
        functions = [getattr(each, "fget", getattr(each, "__func__", each)) for each in members]
        own = [each for each in functions if "__source__" in getattr(each, "__dict__", ())]
        return frozenset(names_used(own))

    @property
    def meets(self) -> tuple[str, ...]:
        return self.others

    @property
    def local_parameters(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.parameters())

    @property
    def by_replicate(self) -> tuple[str, ...]:
        return self.local_parameters

    def named(self, name: str) -> Self:
        return self if name == self.name else replace(self, name=name)

    def beside(self, rules: Mapping[str, Rule], inputs: Collection[str]) -> Self:
        fields = [each for rule in rules.values() for each in rule.writes]
        used, supplied = self.may_read, {*inputs, *field_names(rules.values())}
        kinds = [each.label for each in fields if isinstance(each, Kind) and "agents" in used]
        return replace(self, needed=tuple(sorted(used & supplied)), others=tuple(kinds))

    def parameters(self) -> list[Parameter]:
        return [
            replace(each.declared, value=self.settings.get(name, each.declared.value))
            for name, each in declared_in(self.agent_class).items()
            if isinstance(each, Setting)
        ]

    def with_parameter(self, name: str, value: Any) -> Self:
        if name not in self.local_parameters:
            raise unknown("parameter", name, self.local_parameters)
        return replace(self, settings={**self.settings, name: value})

    def start(self, step: Step) -> Values:
        kind = self.kind
        if self.table is None:
            first = Population.placed(kind, step.shape, self._places(step, kind))
        else:
            numbers = np.array([step.world.number(str(each)) for each in self.table[DISTRICT]], int)
            columns = {name: self.table[name] for name in kind.attributes if name in self.table}
            first = Population.placed(kind, step.shape, numbers, **columns)
        step.state[kind.name] = first  # type: ignore[assignment]  # Their start may look at them.
        return {kind.label: first, **self._turn(step, "start")}

    def update(self, step: Step, signals: Arrays) -> Values:
        return self._turn(step, "step")

    def _places(self, step: Step, kind: Kind) -> Array:
        """The first agents' districts, shape (agent, replicate)."""
        count = self.first_count
        check_size(kind, count * step.shape[1])
        weights = np.broadcast_to(step.state[self.by] if self.by else 1.0, step.shape)
        if not (np.all((weights >= 0) & np.isfinite(weights)) and weights.any(axis=0).all()):
            raise MarchlandError(
                f"To place agents by {self.by!r}, it must be 0 or more, not all 0."
            )
        ids, places = frozen(first_ids(kind, count)), np.empty((step.shape[1], count), np.int32)
        for lane, edges in enumerate(np.cumsum(weights, axis=0).T):
            quantiles = step.random.by_id("place", ids, frozen(np.full(count, lane, np.int32)))
            if self.even:
                quantiles = (np.arange(count) + quantiles[:1]) / count
            places[lane] = np.searchsorted(edges, quantiles * edges[-1])
        return places.T

    def _turn(self, step: Step, method: str) -> dict[str, Population]:
        function, members = getattr(self.agent_class, method), step.agents(self.name)
        if function.__module__ == f"{__package__}.agent":
            return {}
        order = None
        if self.shuffle:
            order = shuffled(members[LANE], members.uniform(step.random, "shuffle"))

        def plain() -> dict[str, Population]:
            rows = np.arange(len(members)) if order is None else order
            # The streams' arithmetic wraps round, which NumPy warns of when nothing is compiled.
            with users_line(), np.errstate(over="ignore"):
                return Turn(step).act(self.name, method, rows)

        if not self.compiled:
            return plain()
        program = Program.of(
            (function, self.agent_class),
            f"{self.__name__}.{method}",
            step.kinds,
            lambda code: code.add(function, self.agent_class),
        )
        return program.run(lambda: program.agents(step, self.name, order), plain)

    def why(self, step: Step, after: Values, district: int) -> list[str]:
        then, now = step.agents(self.name), after[self.kind.name]
        were, are = (
            each[ID][(each[DISTRICT] == district) & (each[LANE] == 0)] for each in (then, now)
        )
        came, went = np.setdiff1d(are, were), np.setdiff1d(were, are)
        arrived, left = np.isin(came, then[ID]).sum(), np.isin(went, now[ID]).sum()
        changes = {"arrived": arrived, "left": left}
        changes |= {"born": len(came) - arrived, "removed": len(went) - left}
        told = ", ".join(f"{count:,} {what}" for what, count in changes.items() if count)
        sentences = [f"{self.name}: {len(are):,} here" + (f" ({told})." if told else ".")]
        if hasattr(self.agent_class, "why"):
            turn = Turn(replace(step, latest=after))
            here = turn.district(district, 0).agents(self.name)[:EXPLAINED_AGENTS]
            sentences += [str(text) for each in here if (text := each.why())]
        return sentences

    def basis(self) -> list[Basis]:
        placed = "from a table" if self.table else f"placed by {self.by or 'chance'}"
        values = "".join(f", {each.name} = {each.value:g}" for each in self.parameters())
        detail = f"{self.first_count:,} agents of the class {self.__name__}, {placed}{values}."
        return [
            Basis("assumed", self.name or self.__name__, f"{detail} Their rules are the user's.")
        ]


def names_used(functions: Sequence[Any]) -> Iterator[str]:
    """The attributes and texts in functions and in their helpers, but for those of ``self``."""
    waiting, seen = list(functions), set()
    while waiting:
        function = waiting.pop()
        if function in seen or not isinstance(function, FunctionType):
            continue
        seen.add(function)
        if str(function.__module__).partition(".")[0] in LIBRARIES:
            continue
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        attributes = _attributes_in(function.__code__)
        found = [*map(function.__globals__.get, _globals_in(function.__code__)), *closure]
        modules = [each for each in found if isinstance(each, ModuleType)]
        found += [vars(module).get(name) for module in modules for name in attributes]
        waiting += [each for each in found if isinstance(each, FunctionType)]
        yield from (*attributes, *(each for each in found if isinstance(each, str)))


def _globals_in(code: CodeType) -> Iterator[str]:
    for each in dis.get_instructions(code):
        if each.opname == "LOAD_GLOBAL":
            yield each.argval
        elif isinstance(each.argval, CodeType):
            yield from _globals_in(each.argval)


def _attributes_in(code: CodeType) -> set[str]:
    names = {each for each in code.co_consts if isinstance(each, str)}
    for before, each in pairwise(dis.get_instructions(code)):
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD") and before.argval != "self":
            names.add(each.argval)
    inner = (_attributes_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return names.union(*inner)
