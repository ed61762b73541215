"""A kind of agent as a rule declares it, and its members as the state holds them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array, Arrays, frozen
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.kernels.compile import kernel
from marchland.simulation.kernels.streams import Random, child_id
from marchland.simulation.state import Field

MAX_AGENTS = 20_000_000
#: The columns that every kind has: the id, the position on the replicate axis, the district's
#: number or -1 while the agent is off the map, the step of birth, and the row in the kind's names.
ID, LANE, DISTRICT, BORN, ROSTER = "unique_id", "lane", "district", "birth_step", "roster"
#: The birth step of an agent that was removed during a turn.
REMOVED = np.iinfo(np.int32).max
SIZE, DEATHS, ROOM = range(3)


def state_key(kind: str) -> str:
    """The name under which a state holds a kind's population."""
    return f"{kind}:agents"


@dataclass(frozen=True, init=False)
class Kind(Field):
    """A kind of agent, for a rule's ``writes``. The rule returns a :class:`Population` for it.

    It is also district fields: ``NAME`` is the head count, and ``NAME_ATTRIBUTE`` an attribute's
    sum. ``NAME.ATTRIBUTE`` is a target for interventions.

    Parameters
    ----------
    name
        Such as ``"bands"``.
    attributes
        Each attribute's starting value, whose type (float, int or bool) it keeps.
    names
        The names that its agents may have, which the column ``roster`` points into.
    agent_class
        The :class:`Agent` subclass that other agents and Mesa see its members as.
    mesa_class
        Instead, one for Mesa alone, as ``"module:Class"``, so that other runs never import Mesa.
    """

    attributes: Mapping[str, float] = field(default_factory=dict, hash=False)
    roster: tuple[str, ...] = ()
    agent_class: type | None = None
    mesa_class: str = ""

    def __init__(
        self,
        name: str,
        attributes: Mapping[str, float] | None = None,
        *,
        names: Sequence[str] = (),
        agent_class: type | None = None,
        mesa_class: str = "",
    ) -> None:
        attributes = dict(attributes or {})
        if taken := attributes.keys() & {ID, LANE, DISTRICT, BORN, ROSTER}:
            raise MarchlandError(f"Every agent has a {min(taken)!r}. Name the attribute otherwise.")
        parts = (name, *(f"{name}_{each}" for each in attributes))
        targets = ", ".join(f"{name}.{each}" for each in attributes)
        follows = f"{targets} or a parameter" if targets else "a parameter"
        super().__init__(state_key(name), parts=parts, stock=True, follows=follows)
        self.__dict__.update(attributes=attributes, roster=tuple(names))
        self.__dict__.update(agent_class=agent_class, mesa_class=mesa_class)

    @property
    def label(self) -> str:
        """The kind's name."""
        return self.parts[0]

    def is_whole(self, part: str) -> bool:
        """Whether one of its district fields holds whole numbers."""
        return not isinstance((0, *self.attributes.values())[self.parts.index(part)], float)


@dataclass(frozen=True, eq=False)
class Population:
    """The agents of one kind in a block of replicates, as read-only columns with a row an agent.

    ``population["strength"]`` is a column. Every kind has ``unique_id``, ``lane`` (the position on
    the replicate axis), ``district`` (its number, or -1 off the map) and ``birth_step``. Rows are
    in order of lane, and then of creation. Each method gives a new population.

    Parameters
    ----------
    kind
        What the agents are.
    shape
        The numbers of districts and replicates.
    columns
        Arrays whose first axis is the agent. Those that are not attributes are bookkeeping.
    """

    kind: Kind
    shape: tuple[int, int]
    columns: Arrays = field(repr=False)
    _sums: dict[int, Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def placed(
        cls, kind: Kind, shape: tuple[int, int], districts: ArrayLike, **columns: ArrayLike
    ) -> Self:
        """First agents in these districts, given by number and shaped (agent, [replicate]).

        Each column has one value, or one for each agent of a replicate. Agents take the kind's
        names in turn.
        """
        places = np.asarray(districts)
        count, lanes = len(places), shape[1]
        check_size(kind, count * lanes)
        places = np.broadcast_to(places[:, None] if places.ndim == 1 else places, (count, lanes))
        each = np.tile(np.arange(count), lanes)
        made = {
            ID: first_ids(kind, count)[each],
            LANE: np.repeat(np.arange(lanes, dtype=np.int32), count),
            DISTRICT: np.zeros(len(each), np.int32),
            BORN: np.zeros(len(each), np.int32),
            **{name: np.full(len(each), value) for name, value in kind.attributes.items()},
        }
        if kind.roster:
            made[ROSTER] = np.where(each < len(kind.roster), each, -1)
        given = {name: np.asarray(v)[each] if np.ndim(v) else v for name, v in columns.items()}
        first = cls(kind, shape, {name: frozen(values) for name, values in made.items()})
        return first.changed(district=places.T.ravel(), **given)

    def __len__(self) -> int:
        return len(self.columns[ID])

    def __getitem__(self, key: str | int) -> Array:
        if isinstance(key, str):
            if key not in self.columns:
                raise unknown("attribute", key, self.columns)
            return self.columns[key]
        # A state asks for the kind's district fields by row, so only those in use are summed.
        if key not in self._sums:
            values = self.columns[list(self.kind.attributes)[key - 1]] if key else None
            self._sums[key] = self.total(values)
        return self._sums[key]

    @property
    def names(self) -> list[str]:
        """Each agent's name: the roster's, or else the kind's with the agent's id."""
        rows = self.columns.get(ROSTER, np.full(len(self), -1)).tolist()
        return [
            self.kind.roster[row] if row >= 0 else f"{self.kind.label} {number}"
            for row, number in zip(rows, self[ID].tolist(), strict=True)
        ]

    def total(self, values: Array | None = None) -> Array:
        """The sum of a value of each agent, or the head count, shape (district, replicate)."""
        sums = np.zeros(self.shape[::-1])
        _tally(self[LANE], self[DISTRICT], values, sums)
        return frozen(np.ascontiguousarray(sums.T))

    def at(self, values: ArrayLike) -> Array:
        """A field's value where each agent is. It is NaN, or False, for one off the map."""
        here = np.broadcast_to(values, self.shape)[self[DISTRICT], self[LANE]]
        return np.where(self[DISTRICT] >= 0, here, False if here.dtype == bool else np.nan)

    def uniform(self, random: Random, label: str) -> Array:
        """A number between 0 and 1 for each agent, which follows its id and not its row."""
        return random.by_id(label, self[ID], self[LANE])

    def changed(self, **columns: ArrayLike) -> Self:
        """The population with these columns replaced or added."""
        new, size = dict(self.columns), len(self)
        for name, given in columns.items():
            values = np.array(given)
            values = values if values.ndim else np.full(size, values)
            if len(values) != size:
                raise MarchlandError(f"{name!r} has {len(values)} values for {size} agents.")
            retyped = name in new and values.dtype != new[name].dtype
            new[name] = frozen(self._typed(name, values) if retyped else values)
        if DISTRICT in columns and ((new[DISTRICT] < -1) | (new[DISTRICT] >= self.shape[0])).any():
            raise MarchlandError(f"A district's number lies from 0 to {self.shape[0] - 1}.")
        return type(self)(self.kind, self.shape, new)

    def _typed(self, name: str, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            typed = values.astype(self.columns[name].dtype, copy=False)
        if typed.dtype.kind != "f" and np.any(typed != values):
            holds = "True or False" if typed.dtype == bool else "whole numbers"
            raise MarchlandError(f"{name!r} holds {holds}, not {values[typed != values][0]}.")
        return typed

    def select(self, rows: ArrayLike) -> Self:
        """Only these agents, given as a mask or as rows."""
        chosen = np.asarray(rows)
        return replace(self, columns={name: frozen(v[chosen]) for name, v in self.columns.items()})

    def spawned(self, parents: ArrayLike, random: Random, label: str, **columns: ArrayLike) -> Self:
        """The population with a child of each parent, given as a mask or as rows in order.

        A child is a copy but for ``columns``. Its id follows from its parent's, the step and the
        label, so arms stay paired though their births differ.
        """
        rows = np.arange(len(self))[np.asarray(parents)]
        check_size(self.kind, len(self) + len(rows))
        children = self.select(rows)
        nth = np.arange(len(rows)) - np.searchsorted(rows, rows)
        ids = _child_ids(random.bases(label)[children[LANE]], children[ID], nth)
        fresh: dict[str, ArrayLike] = {ID: ids, BORN: random.step}
        fresh |= {ROSTER: -1} if self.kind.roster else {}
        return self.joined(children.changed(**{**fresh, **columns}).columns)

    def joined(self, columns: Arrays) -> Self:
        """The population with further agents, given by all their columns."""
        order = np.argsort(np.concatenate([self[LANE], columns[LANE]]), kind="stable")
        both = {
            name: frozen(np.concatenate([values, columns[name]], dtype=values.dtype)[order])
            for name, values in self.columns.items()
        }
        return replace(self, columns=both)

    @cached_property
    def by_district(self) -> tuple[Array, Array]:
        """``start, rows``: with c = lane * districts + district, rows[start[c]:start[c + 1]]."""
        return _grouped(self[LANE], self[DISTRICT], *self.shape)


class Draft:
    """A population while a turn changes it. Rows keep their places until it is finished.

    Only the ``written`` columns are copied, or all if there is ``spare`` room for births.
    """

    def __init__(self, population: Population, written: Collection[str], spare: int = 0) -> None:
        self.population, self.kind = population, population.kind
        self.counts = np.array([len(population), 0, len(population)])
        self.columns = {
            name: values.copy() if name in written and not spare else values
            for name, values in population.columns.items()
        }
        if spare:
            self.grow(spare)

    def grow(self, spare: int) -> None:
        """Make room for more births, as far as the limit."""
        size = self.counts[SIZE]
        self.counts[ROOM] = room = min(size + spare, MAX_AGENTS)
        for name, values in self.columns.items():
            self.columns[name] = np.empty((room, *values.shape[1:]), values.dtype)
            self.columns[name][:size] = values[:size]

    def add(self, values: Mapping[str, ArrayLike]) -> int:
        """Append an agent, and give its row."""
        row = int(self.counts[SIZE])
        check_size(self.kind, row + 1)
        if row == self.counts[ROOM]:
            self.grow(row + 16)
        for name, column in self.columns.items():
            column[row] = values[name]
        self.counts[SIZE] += 1
        return row

    def finished(self) -> Population:
        """The population without the removed, and with the newborn in their replicates."""
        size, before = self.counts[SIZE], self.population
        whole = replace(
            before, columns={name: frozen(v[:size]) for name, v in self.columns.items()}
        )
        if size == len(before) and not self.counts[DEATHS]:
            return whole
        lanes = frozen(np.where(whole[BORN] == REMOVED, np.int32(-1), whole[LANE]))
        return whole.select(_grouped(frozen(np.zeros_like(lanes)), lanes, before.shape[1], 1)[1])


def first_ids(kind: Kind, count: int) -> Array:
    """The ids of a kind's first agents. Its name sets them apart from other kinds'."""
    return (1 + crc32(kind.label.encode()) % 10**6) * 10**8 + np.arange(1, count + 1)


def check_size(kind: Kind, size: int) -> None:
    """Refuse a population that has outgrown the limit."""
    if size > MAX_AGENTS:
        raise MarchlandError(
            f"There would be more than {MAX_AGENTS:,} {kind.label} in the replicates that run "
            "together. Start with fewer, let fewer be born, or run fewer steps."
        )


@kernel
def _tally(lanes: Array, districts: Array, values: Array | None, sums: Array) -> None:
    for row in range(len(lanes)):
        if districts[row] >= 0:
            value = 1.0 if values is None else values[row]
            sums[np.uint64(lanes[row]), np.uint64(districts[row])] += value


@kernel
def _grouped(major: Array, minor: Array, minors: int, majors: int) -> tuple[Array, Array]:
    """A stable counting sort by two keys, which leaves out rows whose minor key is negative."""
    start = np.zeros(majors * minors + 2, np.uint32)
    for row in range(len(major)):
        if minor[row] >= 0:
            start[np.uint64(major[row] * minors + minor[row] + 2)] += 1
    for cell in range(2, len(start)):
        start[cell] += start[cell - 1]
    rows = np.empty(start[-1], np.uint32)
    for row in range(len(major)):
        if minor[row] >= 0:
            at = np.uint64(major[row] * minors + minor[row] + 1)
            rows[start[at]] = row
            start[at] += 1
    return start[:-1], rows


@kernel
def _child_ids(bases: Array, parents: Array, nth: Array) -> Array:
    ids = np.empty(len(parents), np.int64)
    for row in range(len(ids)):
        ids[row] = child_id(bases[row], parents[row], nth[row])
    return ids


@kernel
def shuffled(lanes: Array, uniform: Array) -> Array:
    """The rows of each lane in rising order of ``uniform``, by a bucket sort."""
    if not len(lanes):
        return np.empty(0, np.uint32)
    buckets = len(lanes) // (lanes[-1] + 1) + 1
    rows = _grouped(lanes, (uniform * buckets).astype(np.int32), buckets, lanes[-1] + 1)[1]
    for place in range(1, len(rows)):
        row = rows[place]
        while place and lanes[rows[place - 1]] == lanes[row]:
            if uniform[rows[place - 1]] <= uniform[row]:
                break
            rows[place] = rows[place - 1]
            place -= 1
        rows[place] = row
    return rows
