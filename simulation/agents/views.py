"""What users' code sees when it runs as plain Python. ``typed_views`` is the compiled twin."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from math import cos, isfinite, log, sqrt, tau
from numbers import Real
from traceback import walk_tb
from typing import Any, TypeVar

import numpy as np

from marchland.simulation.agents.population import (
    BORN,
    DEATHS,
    DISTRICT,
    ID,
    LANE,
    REMOVED,
    ROSTER,
    Draft,
    Kind,
    Population,
)
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.kernels.streams import child_id, stream_of, uniform_at, uniform_of
from marchland.simulation.rule import Step
from marchland.simulation.world import BORDERS, World

Item = TypeVar("Item")
#: What a district has besides its fields. A field of the same name comes before any of the facts.
TAKEN_NAMES = {"id", "name", "province", "step", "random"}
NUMBER_FACTS = ("step", "year", "month", "latitude", "longitude")
OTHER_FACTS = ("date", "center", "neighbors", "weights")


def choice(items: Sequence[Item], u: float = 0.0) -> Item:
    """The item at the quantile ``u``."""
    if len(items) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return items[int(u * len(items))]


def randint(a: int, b: int, u: float = 0.0) -> int:
    """The whole number from ``a`` to ``b``, both included, at the quantile ``u``."""
    if b < a or a != int(a) or b != int(b):
        raise ValueError("randint takes two whole numbers, the lower first")
    return int(a) + int(u * (b - a + 1))


def uniform(a: float, b: float, u: float = 0.0) -> float:
    """The number between ``a`` and ``b`` at the quantile ``u``."""
    return a + (b - a) * u


def gauss(mu: float = 0.0, sigma: float = 1.0, u: float = 0.5, v: float = 0.5) -> float:
    """A normal number from two uniform ones, by the Box-Muller transform."""
    return mu + sigma * sqrt(-2 * log(u)) * cos(tau * v)


class AgentRandom:
    """The random numbers of the agent whose turn it is, with the methods of ``random.Random``."""

    def __init__(self, stream: int = 0) -> None:
        self.stream, self.draws, self.births = stream, 0, 0

    def random(self) -> float:
        """A number between 0 and 1."""
        self.draws += 1
        return float(uniform_of(self.stream, self.draws))

    def choice(self, items: Sequence[Item]) -> Item:
        """One of the items."""
        return choice(items, self.random())

    def randint(self, a: int, b: int) -> int:
        """A whole number from ``a`` to ``b``, both included."""
        return randint(a, b, self.random())

    def uniform(self, a: float, b: float) -> float:
        """A number between ``a`` and ``b``."""
        return uniform(a, b, self.random())

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        """A normal number with this mean and standard deviation."""
        return gauss(mu, sigma, self.random(), self.random())


def district_values(step: Step, name: str) -> Array:
    """A field or a numeric fact, to broadcast to (district, replicate). Head counts are whole."""
    if name == "step":
        return np.array(step.number)
    if name in NUMBER_FACTS and name not in step.state:
        if name in ("year", "month"):
            day = step.calendar.first_day(step.number).item()
            return np.array(getattr(day, name))
        if step.world.centers is None:
            raise MarchlandError("These districts have no centers. Read them from a map.")
        return step.world.centers[:, [int(name == "longitude")]]
    values, field = step.state[name], step.fields.get(name)
    return values.astype(np.int64) if isinstance(field, Kind) and field.is_whole(name) else values


def kinds_of(which: type | str, kinds: Mapping[str, Kind]) -> list[str]:
    """The kinds that a class, or a rule's name, stands for."""
    if isinstance(which, str):
        if which not in kinds:
            raise unknown("kind of agent", which, kinds)
        return [which]
    found = [name for name, kind in kinds.items() if issubclass(kind.agent_class or object, which)]
    if not found:
        raise MarchlandError(f"No rule has agents of the class {which.__name__}. Add one.")
    return found


class DistrictView:
    """One district as the last step left it. Fields are attributes, or items: ``d["Food aid"]``.

    It also has ``id``, ``name``, ``province``, ``center`` (``latitude``, ``longitude``), the
    ``step`` that is being worked out with its ``date``, ``year`` and ``month``, ``neighbors`` and
    their ``weights``.
    """

    _turn: Any
    _number: int
    _lane: int

    def _bind(self, number: int, lane: int, world: World) -> None:
        province = world.provinces and world.provinces[number]
        names = {"id": world.ids[number], "name": world.names[number], "province": province}
        self.__dict__.update(names, _number=number, _lane=lane)

    def __getitem__(self, name: str) -> Any:
        return self._turn.values(name).item(self._number, self._lane)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        step = self._turn.step
        if name not in OTHER_FACTS or name in step.state:
            return self[name]
        if name == "date":
            return step.calendar.label(step.number)
        if name == "center":
            return self["latitude"], self["longitude"]
        return self.neighbors_by(BORDERS) if name == "neighbors" else self.weights_by(BORDERS)

    def __setattr__(self, name: str, value: Any) -> None:
        raise MarchlandError(
            f"A rule cannot assign to a district's {name!r}: all must see the same past. "
            "Return the new value, or keep it in an agent's attribute."
        )

    def neighbors_by(self, layer: str) -> list[Any]:
        """The districts that a layer's links lead to from here."""
        numbers = self._turn.world.layer(layer).of(self._number).tolist()
        return [self._turn.district(number, self._lane) for number in numbers]

    def weights_by(self, layer: str) -> list[float]:
        """The weights of those links, in the same order."""
        links = self._turn.world.layer(layer)
        return links.weight[links.start[self._number] : links.start[self._number + 1]].tolist()

    def agents(self, kind: type | str) -> list[Any]:
        """The agents of a class or rule who were here when the turn began, and are still alive."""
        names = kinds_of(kind, self._turn.kinds)
        return [each for name in names for each in self._turn.members(name, self)]

    def random(self) -> float:
        """A number between 0 and 1 that is the same in every arm."""
        turn, place = self._turn, (self._number, self._lane)
        turn.district_draws[place] += 1
        random, index = turn.step.random, turn.district_draws[place]
        replicate = random.replicates[self._lane]
        return float(uniform_at(random.key("district"), random.step, replicate, place[0], index))

    def __repr__(self) -> str:
        return f"District({self.id!r})"


class Turn:
    """One rule's turn in plain Python: its views, and its drafts of the kinds that it meets."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.world = step.world
        self.changed = False
        self.random: Any = AgentRandom()
        self.drafts: dict[str, Draft] = {}
        self.district_draws: Counter[tuple[int, int]] = Counter()
        self._values: dict[str, Array] = {}
        self._views: dict[tuple, Any] = {}

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """The run's kinds by name."""
        return self.step.kinds

    def values(self, name: str) -> Array:
        """A field or numeric fact, shape (district, replicate)."""
        if name not in self._values:
            self._values[name] = np.broadcast_to(district_values(self.step, name), self.step.shape)
        return self._values[name]

    def parameter(self, agent: Any, name: str) -> float:
        """A kind's parameter where one of its agents is."""
        values = self.step.parameters[f"{agent._draft.kind.label}.{name}"]
        place = agent.district
        return np.broadcast_to(values, self.step.shape).item(place._number, place._lane)

    def district(self, number: int, lane: int) -> Any:
        """The one view of a district in a replicate."""
        if (number, lane) not in self._views:
            view = self._views[number, lane] = DistrictView()
            view._bind(number, lane, self.world)
            view.__dict__["_turn"] = self
        return self._views[number, lane]

    def draft(self, kind: str) -> Draft:
        """A kind's population as this turn has left it so far."""
        if kind not in self.drafts:
            population = self.step.agents(kind)
            self.drafts[kind] = Draft(population, population.columns)
        return self.drafts[kind]

    def agent(self, kind: str, row: int) -> Any:
        """The one view of an agent."""
        if (kind, row) not in self._views:
            draft = self.draft(kind)
            agent: Any = object.__new__(draft.kind.agent_class or record_class(draft.kind, Member))
            number = draft.columns[ID].item(row)
            agent.__dict__.update(_turn=self, _draft=draft, _row=row, unique_id=number)
            self._views[kind, row] = agent
        return self._views[kind, row]

    def members(self, kind: str, district: DistrictView) -> list[Any]:
        """A district's living agents of one kind."""
        draft = self.draft(kind)
        start, rows = draft.population.by_district
        cell = district._lane * len(self.world) + district._number
        here = rows[start[cell] : start[cell + 1]]
        return [
            self.agent(kind, row) for row in here[draft.columns[BORN][here] != REMOVED].tolist()
        ]

    def act(self, kind: str, method: str, order: Array) -> dict[str, Population]:
        """Call a method of each agent in turn, and give the populations that result."""
        draft, bases = self.draft(kind), self.step.random.bases("agents")
        for row in order.tolist():
            if draft.columns[BORN][row] < max(self.step.random.step, 1):
                agent = self.agent(kind, row)
                self.random = AgentRandom(
                    stream_of(bases[draft.columns[LANE][row]], agent.unique_id)
                )
                getattr(agent, method)()
        return {name: draft.finished() for name, draft in self.drafts.items()}

    def move(self, agent: Any, district: Any) -> None:
        """Put an agent in a district."""
        if not isinstance(district, DistrictView):
            raise MarchlandError(f"move_to takes a district, such as a neighbor, not {district!r}.")
        agent._draft.columns[DISTRICT][agent._row] = district._number

    def spawn(self, parent: Any) -> Any:
        """A copy of an agent, with an id of its own."""
        draft = parent._draft
        values = {name: column[parent._row] for name, column in draft.columns.items()}
        row = draft.add(values | {ROSTER: -1} | self.birth(parent.unique_id))
        return self.agent(draft.kind.label, row)

    def birth(self, parent: int) -> dict[str, int]:
        """A newborn's id and birth step."""
        self.random.births += 1
        number = child_id(self.random.stream, parent, self.random.births)
        return {ID: number, BORN: self.step.random.step}

    def reduced(self, agent: Any) -> tuple:
        """How an agent is copied."""
        raise MarchlandError("An agent cannot be copied or stored. Use spawn, or its unique_id.")

    def remove(self, agent: Any) -> None:
        """Take an agent out of the model."""
        agent._draft.columns[BORN][agent._row] = REMOVED
        agent._draft.counts[DEATHS] += 1


class Attribute:
    """An agent's own number, which lives in its kind's column."""

    def __init__(self, name: str, default: float) -> None:
        self.name, self.default = name, default

    def __get__(self, agent: Any, owner: type | None = None) -> Any:
        return self if agent is None else agent._draft.columns[self.name].item(agent._row)

    def __set__(self, agent: Any, value: Any) -> None:
        agent._draft.columns[self.name][agent._row] = self.checked(value)
        agent._turn.changed = True

    def checked(self, value: Any) -> float:
        """The value in the attribute's type, which must hold it exactly."""
        holds = type(self.default)
        number = isinstance(value, Real | np.bool_) and isfinite(value)
        if not number or (holds is not float and holds(value) != value):
            wanted = {float: "a finite number", int: "a whole number", bool: "True or False"}[holds]
            raise MarchlandError(f"{self.name!r} holds {wanted}, not {value!r}.")
        if holds is int and not -(2**63) <= int(value) < 2**63:
            raise MarchlandError(f"{self.name!r} holds 64 bits, not {value!r}. Make it a float.")
        return holds(value)


class Member:
    """What every agent can do, whichever kind of rule it belongs to."""

    _turn: Any
    _draft: Draft
    _row: int

    @property
    def district(self) -> Any:
        """The district that it is in, or None while it is off the map."""
        number, lane = (self._draft.columns[name].item(self._row) for name in (DISTRICT, LANE))
        return None if number < 0 else self._turn.district(number, lane)

    @property
    def name(self) -> str:
        """Its name in the kind's table, or else the kind's name and its id."""
        columns, kind = self._draft.columns, self._draft.kind
        row = columns[ROSTER][self._row] if ROSTER in columns else -1
        return kind.roster[row] if row >= 0 else f"{kind.label} {columns[ID][self._row]}"

    @property
    def random(self) -> AgentRandom:
        """Random numbers that are the same in every arm."""
        return self._turn.random

    def move_to(self, district: Any) -> None:
        """Go to a district at once."""
        self._turn.move(self, district)

    def spawn(self, **attributes: float) -> Any:
        """Add a copy of itself here, with these attributes changed. It first acts next step."""
        child = self._turn.spawn(self)
        for name, value in attributes.items():
            setattr(child, name, value)
        return child

    def remove(self) -> None:
        """Leave the model."""
        self._turn.remove(self)

    def __setattr__(self, name: str, value: Any) -> None:
        if not hasattr(getattr(type(self), name, None), "__set__"):
            raise AttributeError(
                f"{unknown('attribute', name, self._draft.kind.attributes)} Declare a new one in "
                f"the class, as in {name}: float = 0.0"
            )
        super().__setattr__(name, value)


@cache
def record_class(kind: Kind, base: type) -> type:
    """The class of agents whose rule works on whole columns."""
    attributes = {name: Attribute(name, value) for name, value in kind.attributes.items()}
    return type(kind.label, (base,), attributes)


@contextmanager
def users_line() -> Iterator[None]:
    """Put the user's file and line before the errors that are shown without a traceback."""
    try:
        yield
    except MarchlandError as error:
        frames = [
            f"{frame.f_code.co_filename}, line {line}"
            for frame, line in walk_tb(error.__traceback__)
            if not frame.f_globals.get("__name__", "").startswith("marchland.")
        ]
        error.args = (f"{frames[-1]}: {error}",) if frames else error.args
        raise
