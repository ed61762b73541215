"""The rule ``armed_groups``."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from marchland.simulation.agents.population import DISTRICT, LANE, ROSTER, Kind, Population
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.calendar import Unit
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import Intervention
from marchland.simulation.memories import USUAL, Memories
from marchland.simulation.panel import Panel
from marchland.simulation.rule import (
    AgentFacts,
    Basis,
    Parameter,
    Rule,
    Signal,
    Step,
    Values,
    fitted,
    parameter,
)
from marchland.simulation.rules.armed_groups import orders, wording
from marchland.simulation.rules.armed_groups.attribution import dealt, drawn, rescaled, sited
from marchland.simulation.rules.armed_groups.details import ACTIVITY, DEEDS, GroupDetails
from marchland.simulation.rules.armed_groups.fit import MAX_LOGIT
from marchland.simulation.rules.armed_groups.past import Model, Past, study_past
from marchland.simulation.rules.armed_groups.projection import MAX_DECAY, Projection, wrapped
from marchland.simulation.rules.armed_groups.roster import TYPES, sides_of
from marchland.simulation.rules.armed_groups.tallies import Tally, is_tally
from marchland.simulation.rules.armed_groups.theater import Theater
from marchland.simulation.rules.armed_groups.tracks import DORMANT_MONTHS, Tracks
from marchland.simulation.state import Field
from marchland.simulation.world import World

GROUPS, THEATER = "groups", "group_theater"
PROJECTED = ("alpha", "beta", "gamma", "eta", "zeta")
FITTED: Any = None
MAX_DELTA = 2.0
_setting = partial(parameter, refit=False)


@dataclass(frozen=True)
class Surroundings:
    """What the rule knows of those beside it.

    Attributes
    ----------
    simulated
        Whether a rule makes the events, which are otherwise an input.
    memories
        What those events follow. If they follow nothing, sides are remembered as they were drawn.
    deaths
        Whether deaths come with them.
    signals
        The links to groups' activity.
    """

    simulated: bool = False
    memories: Memories | None = None
    deaths: bool = False
    signals: tuple[Signal, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ArmedGroups(Rule):
    """Gives every event two sides, and moves the armed groups among them by their own events.

    The groups are the kind of agent ``groups``. Their ``activity`` is 1 as fitted, and the rule
    then leaves each district's events as another rule makes them. It owns ``presence``, which runs
    from 0 to 1 and is highest near active groups.

    Parameters
    ----------
    model, governments, dormant_after, roaming, alpha, beta, gamma, eta, zeta, delta, tallies
        As the keys of a scenario's rule of the type ``armed_groups``.
    """

    model: Model = "four_parameter"
    """Whether opponents' locations pull on a group. `extended` also fits `zeta` and `delta`.
    A parameter of the projection that is set takes the fitted one's place from step 1."""
    governments: bool = False
    """Move governments too. Otherwise they are sides with no position."""
    dormant_after: int = DORMANT_MONTHS
    """Months without an event after which a group leaves the map."""
    roaming: float = _setting(1.0, 0.1, 10.0, "Multiplies groups' reach.")
    alpha: float | None = _setting(FITTED, 0, MAX_DECAY, "How fast a group's own events fade.")
    beta: float | None = _setting(FITTED, 0, MAX_DECAY, "How fast its opponents' events fade.")
    gamma: float | None = _setting(
        FITTED, -MAX_LOGIT, MAX_LOGIT, "Log odds of opponents' share in its location."
    )
    eta: float | None = _setting(
        FITTED, -MAX_LOGIT, MAX_LOGIT, "How that share changes as its own history lengthens."
    )
    zeta: float | None = _setting(
        FITTED, -MAX_LOGIT, MAX_LOGIT, "How that share changes as its events spread out."
    )
    delta: float | None = field(default=None, metadata={"fixed": True})
    """An event weighs (1 + deaths) to this power in a location, from 0 to 2."""
    tallies: tuple[str, ...] = ()
    """Fields such as `events:NAME` to make, beyond those that outcomes, links and triggers name."""
    past: Past | None = fitted()
    surroundings: Surroundings | None = fitted()

    carries_out = (ACTIVITY, *DEEDS)
    details = GroupDetails

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dormant_after < 1:
            raise MarchlandError(
                f"dormant_after must be 1 month or more, not {self.dormant_after}."
            )
        if not 0 <= (self.delta or 0) <= MAX_DELTA:
            raise MarchlandError(f"delta must lie between 0 and {MAX_DELTA:g}, not {self.delta}.")

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups that are active at the end of the history."""
        past = self.past
        return () if past is None else tuple(past.tracks.names[row] for row in past.active)

    @property
    def tracks(self) -> Tracks:
        """Every group's positions in the history."""
        return self._past.tracks

    @property
    def projection(self) -> Projection:
        """The paper's parameters: as fitted, but for those that are set."""
        return replace(self._past.fit.projection, **self._given)

    @property
    def unit(self) -> Unit | None:
        return None if self.past is None else self.past.tracks.calendar.unit

    @property
    def reads(self) -> tuple[str, ...]:
        return ("events", "deaths") if self._around.deaths else ("events",)

    @property
    def revises(self) -> tuple[str, ...]:
        return self.reads

    @property
    def receives(self) -> tuple[Signal, ...]:
        return self._around.signals

    @property
    def writes(self) -> tuple[Field, ...]:
        return (
            Field("presence", bounds=(0.0, 1.0), keeps_bounds=True),
            self._kind,
            *(Field(name, count=True, follows=ACTIVITY) for name in self.tallies),
            Field(THEATER, hidden=True, per_district=False),
        )

    @property
    def _past(self) -> Past:
        if self.past is None:
            raise MarchlandError(
                "armed_groups is fitted to past events. Add a [history] section, or call fit."
            )
        return self.past

    @property
    def _around(self) -> Surroundings:
        return self.surroundings or Surroundings()

    @property
    def _given(self) -> dict[str, float]:
        return {name: value for name in PROJECTED if (value := getattr(self, name)) is not None}

    @cached_property
    def _kind(self) -> Kind:
        names = () if self.past is None else self.past.roster.names
        view = f"{__package__}.agent:ArmedGroup"
        return Kind(GROUPS, {ACTIVITY: 1.0}, names=names, mesa_class=view)

    def parameters(self) -> list[Parameter]:
        used = Projection(1.0) if self.past is None else self.projection
        values = {name: getattr(used, name) for name in PROJECTED} | self._given
        return [
            replace(each, value=max(values.get(each.name, each.value), each.low))
            for each in super().parameters()
        ]

    def fit(self, panel: Panel, world: World) -> Self:
        past = study_past(
            panel,
            world,
            model=self.model,
            delta=self.delta,
            governments=self.governments,
            dormant_after=self.dormant_after,
        )
        return replace(self, past=past)

    def replay(self, panel: Panel, world: World) -> Arrays:
        return {"presence": self._past.presence(slice(len(panel))).T}

    def offering(self, names: Collection[str]) -> Self:
        wanted = sorted(filter(is_tally, names))
        return replace(self, tallies=(*self.tallies, *wanted)) if wanted else self

    def beside(self, rules: Mapping[str, Rule], inputs: Collection[str]) -> Self:
        made = {name: {each.name for each in rule.writes} for name, rule in rules.items()}
        maker = next((name for name in rules if "events" in made[name]), None)
        sent = {each for rule in rules.values() for each in rule.sends}
        around = Surroundings(
            simulated=maker is not None,
            memories=None if maker is None else getattr(rules[maker], "memories", None),
            deaths="deaths" in (inputs if maker is None else made[maker]),
            signals=tuple(sorted((s for s in sent if s.name.endswith(f":{ACTIVITY}")), key=repr)),
        )
        past = self._past
        past.sides(around.memories or USUAL)  # Fitted here, so that workers need not.
        for signal in around.signals:
            past.roster.number(signal.name.rpartition(":")[0])
        for name in self.tallies:
            if Tally.named(name, past.roster).count == "deaths" and not around.deaths:
                raise MarchlandError(f"No rule simulates deaths, so there is no {name!r}.")
        return replace(self, surroundings=around)

    def check(self, intervention: Intervention, world: World) -> None:
        orders.check(intervention, self._past, world)
        if not self._around.simulated and orders.details_of(intervention).split is None:
            raise MarchlandError(
                "The events are an input, which groups cannot change. Add a rule that makes them, "
                "such as event_process."
            )

    def start(self, step: Step) -> Values:
        past = self._past
        sides = past.sides(self._around.memories or USUAL)
        theater = Theater.at_start(past, sides, self._kind, step.shape)
        return self._values(theater, past.presence(slice(-2, -1), self.roaming))

    def revise(self, step: Step, signals: Values, name: str, values: Array) -> Values:
        """Give the events their sides, and then thin, add and move them as those sides act.

        The deaths that follow are changed by how deadly the sides that remain are.
        """
        if name == "deaths":
            changed = THEATER in signals
            return (
                {name: rescaled(self._past, step, values, *signals[THEATER][1:])} if changed else {}
            )
        if self._conduct(self._theater(step), step, signals).as_fitted:
            return {}
        theater, fitted_events = drawn(self._begun(step), step, values)
        events = self._conduct(theater, step, signals).applied(fitted_events)
        return {name: events.total(events["events"]), THEATER: (theater, fitted_events, events)}

    def update(self, step: Step, signals: Values) -> Values:
        """Take the step's events in: remember who fought where, and add to the groups' trails."""
        latest = step.state if step.latest is None else step.latest
        if THEATER in signals:
            theater, remembered, events = signals[THEATER]
            theater, events = self._squared(theater, step, signals, events, latest["events"])
        else:
            theater, events = drawn(self._begun(step), step, latest["events"])
            remembered = events
        events = sited(theater, step, events, latest["deaths"] if self._around.deaths else None)
        following = theater.after(step, events, events if self._around.memories else remembered)
        return self._values(following, theater.presence(self.roaming))

    def _theater(self, step: Step) -> Theater:
        """The last step's state, with what users and other rules have since done to the groups."""
        theater: Any = step.state[THEATER]
        groups = step.agents(GROUPS)
        if groups is not theater.groups and (groups[ROSTER] < 0).any():
            raise MarchlandError(
                "An armed group cannot spawn. Divide it by an intervention's split."
            )
        return theater if groups is theater.groups else replace(theater, groups=groups)

    def _begun(self, step: Step) -> Theater:
        return orders.regrouped(self._theater(step).projected(step.number, self.projection), step)

    def _conduct(self, theater: Theater, step: Step, signals: Values) -> orders.Conduct:
        links = {each.name: signals[each.name] for each in self.receives if each.name in signals}
        return orders.Conduct(theater, step, links, self.roaming)

    def _squared(
        self, theater: Theater, step: Step, signals: Values, events: Population, counts: Array
    ) -> tuple[Theater, Population]:
        """The events brought to the counts that interventions on ``events`` have left."""
        totals = events.total(events["events"])
        if np.array_equal(totals, counts):
            return theater, events
        events = events.changed(events=dealt(step, events, counts))
        theater, added = drawn(theater, step, np.where(totals > 0, 0.0, counts))
        able = self._conduct(theater, step, signals).activity(added) > 0
        events = events.joined(added.changed(pair=added["pair"] * able).columns)
        return theater, events.select(events["events"] > 0)

    def _values(self, theater: Theater, presence: Array) -> Values:
        theater = theater if self._around.deaths else theater.changed(deaths=np.array(np.nan))
        roster = self._past.roster
        tallies = {
            each: Tally.named(each, roster).of(theater.events, roster) for each in self.tallies
        }
        return {"presence": presence, GROUPS: theater.groups, THEATER: theater, **tallies}

    def events(self, state: Values) -> dict[str, Array]:
        """The events of a state's last step, as columns for a data frame.

        They are ``lane`` and ``district`` (positions on those axes), ``side_a``, ``side_b`` (empty
        if unknown), ``type``, ``latitude``, ``longitude``, ``deaths``, and the number of ``events``
        that a row stands for. Deaths are a district's, shared by pairs' deadliness.
        """
        events, roster = state[THEATER].events, self._past.roster
        first, second = np.array([*roster.names, ""], dtype=object)[sides_of(events["pair"])]
        latitude, longitude = wrapped(np.stack([events["latitude"], events["longitude"]]))
        return {
            **{name: events[name] for name in (LANE, DISTRICT)},
            **{"side_a": first, "side_b": second},
            "type": np.array(TYPES)[roster.types(events["pair"])],
            **{"latitude": latitude, "longitude": longitude},
            **{name: events[name] for name in ("deaths", "events")},
        }

    def about(self, step: Step, kind: str, row: int) -> AgentFacts:
        theater, names = self._theater(step), (*self._past.roster.names, "unknown")
        group = {name: values[row] for name, values in theater.groups.columns.items()}
        rates = theater.recall.opponents(group[LANE], group[ROSTER])
        return AgentFacts(
            facts={
                "events in the last step": float(group["events"]),
                "recent events a month": float(group["pace"]),
                "months since its last event": float(group["silence"]),
            },
            partners=[(names[actor], rate) for actor, rate in rates],
            reach_km=float(group["reach_km"] * self.roaming),
        )

    def past_places(self, kind: str) -> Array:
        return self.tracks.position[::-1, self._past.active, :-2].T

    def why(self, step: Step, after: Values, district: int) -> list[str]:
        events = after[THEATER].events
        here = events.select((events[LANE] == 0) & (events[DISTRICT] == district))
        counts = np.bincount(self._past.roster.types(here["pair"]), here["events"], len(TYPES))
        told = ", ".join(f"{n:,.0f} {kind}" for kind, n in zip(TYPES, counts, strict=True) if n)
        return [f"Events by their sides: {told}."] if told else []

    def basis(self) -> list[Basis]:
        sides = self._past.sides(self._around.memories or USUAL)
        return wording.basis(self._past, sides, self._given, self.roaming)
