"""One cognitive map in every district, coupled across borders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, get_args

import numpy as np

from marchland.simulation.arrays import Array, Arrays, frozen
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.rule import Basis, Parameter, Rule, Signal, Step, fitted, parameter
from marchland.simulation.rules.cognitive_map import inference
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.couplings import Coupling
from marchland.simulation.rules.cognitive_map.inference import Dynamics, Inference, Terms, Transfer
from marchland.simulation.rules.cognitive_map.starts import Start, start_values
from marchland.simulation.state import Field, State

SETTLING_STEPS = 100
NOT_DISPLACED = frozen(np.full((1, 1, 1), np.nan))
_SETTLED_SIGMOID = {"transfer": "sigmoid", "settle": True, "patience": 1}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"settle": True},
    "fcmpy": {**_SETTLED_SIGMOID, "max_iterations": 50},
    "mental_modeler": {
        **_SETTLED_SIGMOID,
        "inference": "kosko",
        "tolerance": 1e-5,
        "max_iterations": 1000,
        "hold_drivers": False,
        "signed": True,
        "default_initial": 1.0,
    },
}


@dataclass(frozen=True, kw_only=True)
class CognitiveMap(Rule):
    """Giabbanelli's (2014) networked map: couplings across borders, then the local update.

    Two defaults depart from the paper. Its tanh leaves [0, 1], so ours is rectified. Drivers, the
    concepts with no incoming link, would fade away under its Eq. 1, so ours keep their values. An
    intervention displaces a driver only while it lasts.

    Parameters
    ----------
    map
        The concepts and their links.
    couplings
        How concepts next door move those at home.
    memory, gain, steepness, inference, transfer
        The local update, f(m C_i + g sum_j S_ji C_j): m, g, the slope of f, the form and f itself.
    hold_drivers
        Keep the values of concepts with no incoming link.
    initial, default_initial
        Starting values by concept, and for the concepts not named.
    settle
        Iterate the local map within each step, until the concepts in ``watch`` (by default all)
        have moved by at most ``tolerance`` for ``patience`` iterations in a row, or until
        ``max_iterations``.
    settle_first
        Take 100 coupled steps before step 0.
    signed
        Let concepts range from -1 even though the transfer function stays above 0.
    varied
        The weights that differ by replicate, by source and target. ``with_parameter`` sets them.
    """

    map: ConceptMap
    couplings: Sequence[Coupling] = ()
    initial: Mapping[str, Start] = field(default_factory=dict)
    default_initial: Start = field(default=0.5, metadata={"fixed": True})
    memory: float = parameter(1.0, 0, 1, "Weight of a concept's own last value (m).")
    gain: float = parameter(1.0, 0, 5, "Multiplies every link and push (g).")
    steepness: float = parameter(1.0, 0, 20, "Slope of the transfer function.")
    inference: Inference = "modified"
    transfer: Transfer = "rectified_tanh"
    hold_drivers: bool = True
    signed: bool = False
    settle: bool = False
    watch: Sequence[str] = ()
    tolerance: float = field(default=0.001, metadata={"fixed": True})
    patience: int = 2
    max_iterations: int = 100
    settle_first: bool = False
    varied: Mapping[tuple[str, str], Array] | None = fitted()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.transfer not in inference.TRANSFERS:
            raise unknown("transfer", self.transfer, inference.TRANSFERS)
        if self.inference not in get_args(Inference):
            raise unknown("inference", self.inference, get_args(Inference))
        if min(self.patience, self.max_iterations) < 1:
            raise MarchlandError("patience and max_iterations must be at least 1.")
        for concept in (*self.initial, *self.watch, *(each.target for each in self.couplings)):
            self.map.number(concept)

    @cached_property
    def drivers(self) -> tuple[str, ...]:
        """The concepts that the local update leaves alone."""
        return self.map.drivers if self.hold_drivers else ()

    @cached_property
    def driven(self) -> tuple[str, ...]:
        """The other concepts."""
        drivers = set(self.drivers)
        return tuple(name for name in self.map.concepts if name not in drivers)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The range of every concept."""
        return (-1.0 if self.signed or self.transfer in inference.SIGNED else 0.0, 1.0)

    @property
    def starts_at_rest(self) -> bool:
        return self.settle_first

    @cached_property
    def keys(self) -> dict[str, str]:
        """The names of this rule's arrays, which differ from those of any other map in the run."""
        kinds = ("driven", "drivers", "resting", "iterations", "unsettled")
        return {kind: f"{kind} in the map of {self.map.concepts[0]}" for kind in kinds}

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return tuple(each.source for each in self.couplings if each.source not in self.map.concepts)

    @cached_property
    def writes(self) -> tuple[Field, ...]:
        keys = self.keys
        concepts = [
            Field(keys[kind], parts=parts, bounds=self.bounds, keeps_bounds=True, hidden=not parts)
            for kind, parts in (("driven", self.driven), ("drivers", self.drivers))
        ]
        alarm = (
            f"the cognitive map had not settled after {self.max_iterations} iterations, so its "
            "values there are arbitrary. It may cycle: lower the gain, or raise max_iterations."
        )
        settling = [
            Field(keys["iterations"], hidden=True),
            Field(keys["unsettled"], count=True, alarm=alarm),
        ]
        return (*concepts, Field(keys["resting"], hidden=True), *(settling if self.settle else ()))

    @cached_property
    def receives(self) -> tuple[Signal, ...]:
        return (
            *(Signal(f"{name}:{act}") for name in self.map.concepts for act in ("push", "hold")),
            *(Signal(f"{name}:scale", factor=True) for name in self.drivers),
        )

    def start(self, step: Step) -> Arrays:
        names = (*self.driven, *self.drivers)
        values = np.empty((len(names), *step.shape))
        done: dict[str, bool] = {}
        by_name = dict(zip(names, values, strict=True))
        for name in names:
            self._started(step, by_name, done, name)
        arrays = {
            self.keys["driven"]: frozen(values[: len(self.driven)]),
            self.keys["drivers"]: frozen(values[len(self.driven) :]),
            self.keys["resting"]: NOT_DISPLACED,
        }
        others = {name: step.state[name] for name in self.reads}
        for _ in range(SETTLING_STEPS if self.settle_first else 0):
            early = replace(step, state=State({**others, **arrays}, step.state.parts))
            following = self.update(early, self.influence(early))
            arrays.update({name: frozen(array) for name, array in following.items()})
        return arrays

    def _started(self, step: Step, values: Arrays, done: dict[str, bool], name: str) -> Array:
        """A concept's start, which is written into ``values`` when it is first asked for."""
        if name not in values:
            return step.state[name]
        if name not in done:
            done[name] = False
            start, (low, high) = self.initial.get(name, self.default_initial), self.bounds
            if isinstance(start, int | float) and low <= start <= high:
                values[name][:] = start
            else:
                other = partial(self._started, step, values, done)
                start_values(start, step, name, other).clip(low, high, out=values[name])
            done[name] = True
        elif not done[name]:
            raise MarchlandError(f"The start of {name!r} depends on itself. Give it a value.")
        return values[name]

    def influence(self, step: Step) -> Arrays:
        increments: dict[str, Array] = {}
        for coupling in self.couplings:
            name, change = f"{coupling.target}:neighbors", coupling.increment(step)
            increments[name] = increments[name] + change if name in increments else change
        return increments

    def pushes(self, step: Step, district: int) -> dict[str, dict[int, float]]:
        found: dict[str, dict[int, float]] = {}
        for coupling in self.couplings:
            sums = found.setdefault(coupling.target, {})
            for neighbor, part in coupling.pushes(step, district).items():
                sums[neighbor] = sums.get(neighbor, 0.0) + part
        return found

    def update(self, step: Step, signals: Arrays) -> Arrays:
        keys, state = self.keys, step.state
        rows = self._unheard.copy()
        heard = [name for name in signals if name in self._cells]
        for row, name in enumerate(heard):
            rows[self._cells[name]] = row
        outside = _stacked([signals[name] for name in heard], step.shape)
        following = {}
        drivers = state[keys["drivers"]]
        if len(heard) < len(signals) or state[keys["resting"]].size > 1:
            drivers, following[keys["resting"]] = self._displaced(state, signals)
            following[keys["drivers"]] = frozen(drivers)
        following[keys["driven"]], taken = inference.advance(
            state[keys["driven"]], drivers, outside, rows, *self._program
        )
        if self.settle:
            following[keys["iterations"]] = np.abs(taken).reshape(step.shape)
            following[keys["unsettled"]] = (taken < 0).reshape(step.shape)
        return following

    def _displaced(self, state: State, signals: Arrays) -> tuple[Array, Array]:
        """The drivers under this step's signals, and what displaced ones will return to."""
        saved = state[self.keys["resting"]]
        resting = np.where(np.isnan(saved), state[self.keys["drivers"]], saved)
        shown = resting.copy()
        for row, name in enumerate(self.drivers):
            moved, scale, push, hold = (
                signals.get(f"{name}:{kind}") for kind in ("neighbors", "scale", "push", "hold")
            )
            if moved is not None:
                shown[row] = resting[row] = np.clip(resting[row] + moved, *self.bounds)
            if scale is not None:
                shown[row] = np.clip(shown[row] * scale, *self.bounds)
            if push is not None:
                shown[row] = np.clip(shown[row] + self.gain * push, *self.bounds)
            if hold is not None:
                shown[row] = np.where(np.isnan(hold), shown[row], np.clip(hold, *self.bounds))
        acted_on = any(not name.endswith(":neighbors") for name in signals.keys() - self._cells)
        return shown, np.where(shown == resting, np.nan, resting) if acted_on else NOT_DISPLACED

    @cached_property
    def _cells(self) -> dict[str, tuple[int, int]]:
        kinds = {"neighbors": inference.COUPLED, "push": inference.PUSHED, "hold": inference.HELD}
        return {
            f"{name}:{kind}": (row, column)
            for kind, row in kinds.items()
            for column, name in enumerate(self.driven)
        }

    @cached_property
    def _unheard(self) -> Array:
        return np.full((3, len(self.driven)), -1)

    def _terms(self) -> Terms:
        order = [self.map.number(name) for name in (*self.driven, *self.drivers)]
        weights = self.map.weights[np.ix_(order, order)]
        varied = self.varied or {}
        ends = [[order.index(self.map.number(link[end])) for link in varied] for end in (0, 1)]
        numbers = np.array(np.broadcast_arrays(self.memory, self.gain, *varied.values()), float)
        each = []
        for memory, gain, *own in np.atleast_2d(numbers.T):
            weights[*ends] = own
            each.append(
                inference.linear_terms(weights, len(self.driven), self.inference, memory, gain)
            )
        return inference.terms_by_replicate(each, len(order)) if each[1:] else each[0]

    @cached_property
    def _program(self) -> tuple[Array, tuple[tuple, tuple]]:
        watched = np.array(
            [not self.watch or name in self.watch for name in self.driven], dtype=bool
        )
        dynamics = Dynamics(
            transfer=inference.TRANSFERS.index(self.transfer),
            steepness=float(self.steepness),
            low=self.bounds[0],
            tolerance=float(self.tolerance),
            patience=self.patience if self.settle else 0,
            max_iterations=self.max_iterations,
        )
        return watched, (tuple(self._terms()), tuple(dynamics))

    def parameters(self) -> list[Parameter]:
        couplings = [
            replace(each, name=f"couplings.{number}.{each.name}")
            for number, coupling in enumerate(self.couplings)
            for each in coupling.parameters()
        ]
        values: dict[Any, Any] = {link[:2]: link[2] for link in self.map.links()}
        weights = [
            Parameter(f"weights.{source}.{target}", weight, -1, 1, f"Link: {source} to {target}.")
            for (source, target), weight in {**values, **(self.varied or {})}.items()
        ]
        return [*super().parameters(), *couplings, *weights]

    @cached_property
    def by_replicate(self) -> tuple[str, ...]:
        couplings = (
            f"couplings.{number}.{name}"
            for number, coupling in enumerate(self.couplings)
            for name in coupling.by_replicate
        )
        return ("memory", "gain", *couplings, *self._links)

    @cached_property
    def _links(self) -> dict[str, tuple[str, str]]:
        """Each link under the name of its parameter."""
        return {f"weights.{a}.{b}": (a, b) for a, b, _ in self.map.links()}

    def with_parameter(self, name: str, value: Any) -> Self:
        if name.startswith("couplings."):
            _, number, setting = name.split(".")
            couplings = list(self.couplings)
            couplings[int(number)] = couplings[int(number)].with_parameter(setting, value)
            return replace(self, couplings=tuple(couplings))
        if name not in self._links:
            return super().with_parameter(name, value)
        link = self._links[name]
        varied = {other: each for other, each in (self.varied or {}).items() if other != link}
        # The map takes the largest, and so checks them all.
        changed = self.map.with_weight(*link, np.ravel(value)[np.abs(value).argmax()])
        return replace(self, map=changed, varied=varied | ({link: value} if np.ndim(value) else {}))

    def basis(self) -> list[Basis]:
        across = "; ".join(coupling.in_words() for coupling in self.couplings)
        unnamed = len(self.map.concepts) - len(self.initial)
        return [
            Basis(
                "assumed",
                "Cognitive map",
                f"{len(self.map.concepts)} concepts and {len(self.map.links())} weighted links, as "
                f"given in the map, with memory {self.memory:g} and gain {self.gain:g}. "
                + (f"Across borders, {across}. " if across else "")
                + (f"{unnamed} concepts take the default start. " if unnamed else "")
                + ("The run starts from the map's resting state." if self.settle_first else ""),
            )
        ]


def _stacked(signals: Sequence[Array], shape: tuple[int, int]) -> Array:
    """Signals as one array of floats, shape (signal, district, replicate)."""
    if len(signals) == 1 and np.shape(signals[0]) == shape and signals[0].flags.carray:
        return np.asarray(signals[0], dtype=float)[None]  # The usual case needs no copy.
    stack = np.empty((len(signals), *shape))
    for row, signal in enumerate(signals):
        stack[row] = signal
    return stack
