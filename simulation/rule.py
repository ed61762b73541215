"""The contract between a rule and the engine."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from marchland.simulation.agents.population import Kind, Population, state_key
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.calendar import Calendar, Unit
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.interventions import Details, Intervention, Order
from marchland.simulation.kernels.streams import Random
from marchland.simulation.panel import Panel
from marchland.simulation.state import Field, State
from marchland.simulation.world import World

#: Arrays by field, and populations by kind.
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Signal:
    """A (district, replicate) array that rules send to one another within a step.

    Parameters
    ----------
    name
        Such as ``event_rate``, or ``NAME:push`` for a concept.
    factor
        Multiply the signals of this name. Otherwise they are summed.
    """

    name: str
    factor: bool = False


EVENT_RATE = Signal("event_rate", factor=True)


@dataclass(frozen=True)
class Basis:
    """Where a part of a model comes from, in words for a report."""

    status: Literal["fitted", "assumed", "observed"]
    subject: str
    detail: str


@dataclass(frozen=True)
class AgentFacts:
    """What the app shows of one agent: numbers by label, whom it meets how often, and how far."""

    facts: dict[str, float]
    partners: list[tuple[str, float]]
    reach_km: float | None = None


@dataclass(frozen=True)
class Parameter:
    """A number that sliders and interventions may change, with its allowed range."""

    name: str
    value: float
    low: float
    high: float
    about: str


def parameter(
    default: float, low: float, high: float, about: str = "", *, refit: bool = True
) -> Any:
    """Declare a number that scenarios, sliders and interventions may change.

    Parameters
    ----------
    default
        Its value unless another is given.
    low, high
        The allowed range, which is also its slider's.
    about
        One sentence for the app and the reference.
    refit
        False if the rule's ``fit`` does not read it, so that a change needs no new fit.

    Returns
    -------
    dataclasses.Field
        To assign to an annotated attribute in a class body.
    """
    return field(default=default, metadata={"range": (low, high), "about": about, "refit": refit})


def fitted() -> Any:
    """Declare an attribute that ``fit`` fills in. It is None until then, and is not a setting."""
    return field(default=None, repr=False, compare=False, metadata={"fitted": True})


@dataclass(slots=True)
class Step:
    """What a rule may know while it works out step ``number``.

    Attributes
    ----------
    state
        The fields as the previous step left them, and this step's inputs.
    replicates
        The numbers of the replicates on the last axis.
    adjust
        ``adjust(name, values)`` applies other rules' revisions, and then the interventions in
        force, to one of the rule's fields. The engine does so anyway after ``update``. Call it
        first when other fields follow from this one, as deaths follow from events.
    undisturbed
        The state as it would be if nothing had changed since step 0 but the settling of rules
        that do not start at rest, and the course of a fitted rule that a link feeds back into. It
        is kept for the fields in the rule's ``compares``.
    random_step
        The step whose random numbers are drawn, if that is not ``number``.
    fields
        Every field and input, by the names that users see.
    parameters
        Every rule's ``local_parameters``, by ``rule.name``, to broadcast to (district, replicate).
    latest
        The state with the updates that rules have made so far in this step.
    orders
        The interventions in force that the rule ``carries_out``.
    """

    number: int
    state: State
    world: World
    calendar: Calendar
    replicates: Array
    seed: int
    rule: str
    adjust: Callable[[str, Array], Array]
    undisturbed: Arrays = field(default_factory=dict)
    random_step: int | None = None
    fields: Mapping[str, Field] = field(default_factory=dict)
    parameters: Arrays = field(default_factory=dict)
    orders: Sequence[Order] = ()
    latest: Values | None = None

    @property
    def kinds(self) -> dict[str, Kind]:
        """The kinds of agent by name."""
        return {each.label: each for each in self.fields.values() if isinstance(each, Kind)}

    def agents(self, kind: str) -> Population:
        """A kind's agents, with the changes of the rules whose names come before this one's."""
        source: Values = self.state if self.latest is None else self.latest
        if state_key(kind) not in source:
            raise unknown("kind of agent", kind, self.kinds)
        return source[state_key(kind)]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of districts and replicates."""
        return len(self.world.ids), len(self.replicates)

    @property
    def random(self) -> Random:
        """The only source of randomness that a rule may use."""
        number = self.number if self.random_step is None else self.random_step
        return Random(self.seed, self.rule, number, self.replicates, len(self.world))


@dataclass(frozen=True, kw_only=True)
class Tunable:
    """Settings that are checked at once, and that sliders and interventions can find.

    Attributes
    ----------
    by_replicate
        The parameters that may also be arrays of shape (replicate,), each replicate then giving
        the same bits as its number alone. ``fit`` must not read them.
    """

    if TYPE_CHECKING:

        @property
        def by_replicate(self) -> tuple[str, ...]: ...
    else:
        by_replicate = ()

    def __post_init__(self) -> None:
        for setting in fields(self):
            if "range" in setting.metadata:
                low, high = setting.metadata["range"]
                value = getattr(self, setting.name)
                if value is not None and not np.all((low <= value) & (value <= high)):
                    raise MarchlandError(
                        f"{setting.name} must lie between {low:g} and {high:g}, not {value!r}."
                    )

    def parameters(self) -> list[Parameter]:
        """The numeric settings. Without a declared range, one is guessed from the value.

        A field with other metadata, such as ``{"fixed": True}``, is left out.
        """
        found = []
        for setting in fields(self):
            value = getattr(self, setting.name)
            if setting.type is float and isinstance(value, int):
                value = float(value)
            if "range" in setting.metadata:
                (low, high), about = setting.metadata["range"], setting.metadata["about"]
                found.append(Parameter(setting.name, value, low, high, about))
            elif isinstance(value, float) and not setting.metadata:
                found.append(guessed_parameter(setting.name, value))
        return found

    def with_parameter(self, name: str, value: Any) -> Self:
        """A copy with one of its ``parameters`` changed."""
        changes: dict[str, Any] = {name: value}
        return replace(self, **changes)


@dataclass(frozen=True, kw_only=True)
class Rule(Tunable):
    """One process, in two phases. Subclasses are frozen, keyword-only dataclasses.

    Set the attributes below in the class body without annotations, or as properties.

    Attributes
    ----------
    reads
        Names of other rules' fields and of inputs that this rule needs.
    writes
        The fields and kinds of agent that it alone owns.
    sends, receives
        Signals shared with other rules. A received signal is absent when nobody sent it. A signal
        from ``influence`` that is not listed in ``sends`` goes only to this rule's own ``update``.
    meets
        Other rules' kinds of agent that it looks at, and that it may return changed.
    local_parameters
        Parameters that it reads from ``step.parameters``, where they may differ by district. Of a
        rule with agents, only these can be changed in one place.
    targets
        Further names that interventions may target. :meth:`expand` says what each stands for.
    carries_out
        Targets and actions whose interventions it applies itself, from ``step.orders``.
    details
        The :class:`Details` subclass of the keys that it adds to interventions.
    revises
        Other rules' fields that it may :meth:`revise` as they are made. Its update follows their
        owners', and finds the new values in ``step.latest``.
    compares
        Those of its ``reads`` that it also looks up in ``step.undisturbed``.
    starts_at_rest
        Whether its fields start where they would stay, so that none of their change is a warming
        up. By default, whether the rule is fitted to a history.
    stays_paired
        Whether a small change leads to nearly the same draws. If not, no link may feed its events
        back to their rate.
    unit
        The step length that the rule was fitted to, if any. The engine refuses another.
    """

    if TYPE_CHECKING:
        # Properties to a type checker, so that subclasses may use constants or properties.
        @property
        def reads(self) -> tuple[str, ...]: ...
        @property
        def writes(self) -> tuple[Field, ...]: ...
        @property
        def sends(self) -> tuple[Signal, ...]: ...
        @property
        def receives(self) -> tuple[Signal, ...]: ...
        @property
        def meets(self) -> tuple[str, ...]: ...
        @property
        def local_parameters(self) -> tuple[str, ...]: ...
        @property
        def targets(self) -> tuple[str, ...]: ...
        @property
        def compares(self) -> tuple[str, ...]: ...
        @property
        def carries_out(self) -> tuple[str, ...]: ...
        @property
        def details(self) -> type[Details] | None: ...
        @property
        def revises(self) -> tuple[str, ...]: ...
        @property
        def unit(self) -> Unit | None: ...
    else:
        reads = writes = sends = receives = targets = compares = ()
        meets = local_parameters = carries_out = revises = ()
        details = unit = None

    stays_paired = True

    @property
    def starts_at_rest(self) -> bool:
        return has_fit(self)

    def named(self, name: str) -> Self:
        """The rule under its name in a model, if its declarations depend on that."""
        return self

    def offering(self, names: Collection[str]) -> Self:
        """The rule with those fields that it makes only on demand. Nothing else has these names."""
        return self

    def beside(self, rules: Mapping[str, "Rule"], inputs: Collection[str]) -> Self:
        """The rule as it runs beside these rules and inputs, if it depends on what they declare."""
        return self

    def expand(self, intervention: Intervention) -> tuple[Intervention, ...]:
        """The interventions that one on a name in ``targets`` stands for."""
        return (intervention,)

    def check(self, intervention: Intervention, world: World) -> None:
        """Refuse, before any step, an intervention that it could not carry out."""

    def start(self, step: Step) -> Values:
        """Values at step 0, for fields whose ``initial`` will not do.

        Other rules' starting values may be read from ``step.state``.
        """
        return {}

    def influence(self, step: Step) -> Arrays:
        """Phase 1: look outward, across borders or at opponents, and return signals."""
        return {}

    def revise(self, step: Step, signals: Arrays, name: str, values: Array) -> Values:
        """A field of ``revises`` as its owner has just made it, changed, under its name.

        Anything else that it returns joins the signals of its own update. The owner may ask again
        about other values, and only the first answer's signals are kept.
        """
        return {}

    def update(self, step: Step, signals: Arrays) -> Values:
        """Phase 2: return the next values of own fields. One that is left out keeps its value."""
        return {}

    def observe(self, step: Step) -> Arrays:
        """After all updates: own fields that measure the new state, which is ``step.state``."""
        return {}

    def fit(self, panel: Panel, world: World) -> Self:
        """A new rule that starts from the end of ``panel``. Most rules have nothing to fit."""
        return self

    def replay(self, panel: Panel, world: World) -> Arrays:
        """Past values of own fields, shape (period, district), for other rules to be fitted on.

        Row t may use only periods up to t.
        """
        return {}

    def why(self, step: Step, after: Values, district: int) -> list[str]:
        """Sentences on what the rule did in a district at ``step``, in the first replicate.

        ``after`` is the state that the step led to. The app shows them under Why.
        """
        return []

    def pushes(self, step: Step, district: int) -> dict[str, dict[int, float]]:
        """What each neighbor added to its fields in a district at ``step``, in the first replicate.

        By field, and then by the neighbor's number. The app shows them under Why.
        """
        return {}

    def about(self, step: Step, kind: str, row: int) -> AgentFacts | None:
        """What there is to say of one of its agents as ``step`` begins, beyond the attributes."""
        return None

    def past_places(self, kind: str) -> Array | None:
        """Its first agents' longitudes and latitudes before step 0, shape (period, agent, 2)."""
        return None

    def basis(self) -> list[Basis]:
        """What is fitted and what assumed."""
        values = ", ".join(f"{each.name} = {each.value:g}" for each in self.parameters())
        return [Basis("assumed", type(self).__name__, values or "Given by the user.")]


def has_fit(rule: Rule) -> bool:
    """Whether a rule learns from a history."""
    return type(rule).fit is not Rule.fit


def field_names(rules: Iterable[Rule]) -> set[str]:
    """The names under which users see these rules' fields."""
    return {name for rule in rules for each in rule.writes for name in each.names}


def guessed_parameter(name: str, value: float) -> Parameter:
    """A parameter whose slider spans 0 to 1, or twice the value if that lies beyond."""
    reach = 1.0 if abs(value) <= 1 else 2 * abs(value)
    return Parameter(name, value, -reach if value < 0 else 0.0, reach, "")


def fit_rules(rules: Mapping[str, Rule], panel: Panel, world: World) -> dict[str, Rule]:
    """Fit rules to one history. Those that replay their past go first, so the rest can use it."""
    done = {}
    for name in sorted(rules, key=lambda name: (type(rules[name]).replay is Rule.replay, name)):
        done[name] = rules[name].fit(panel, world)
        panel = panel.with_series(done[name].replay(panel, world))
    return {name: done[name] for name in rules}
