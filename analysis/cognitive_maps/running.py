"""One map without space: where it comes to rest, and how what-ifs move that point.

The map runs in the engine as a world of one district, so it behaves exactly as it does in a run.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from marchland.simulation.arrays import Array
from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import Intervention
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap
from marchland.simulation.rules.cognitive_map.starts import Uniform
from marchland.simulation.world import World

ONE_PLACE = World.from_edges([], ids=["the map"])
TO_THE_LIMIT: dict[str, Any] = {
    "settle": True,
    "watch": (),
    "tolerance": 1e-10,
    "patience": 2,
    "max_iterations": 5000,
}
LONGEST_CYCLE = 100
SAME_STATE = 0.02
DRAWS = 200
MIDDLE_90 = (0.05, 0.95)
SHORT = 0.01  # A run that stops farther than this from its limit has stopped short.
Ending = Literal["fixed point", "cycle", "no convergence"]


def concept_values(engine: Engine, concepts: Sequence[str]) -> Array:
    """An engine's concepts now, shape (concept, district, replicate)."""
    return np.array([engine.state[name] for name in concepts])


def draws_of(rule: CognitiveMap) -> int:
    """How many draws show the spread of a map's starts: one, unless some are random."""
    engine = Engine(ONE_PLACE, [replace(rule, settle_first=False)], replicates=DRAWS)
    return DRAWS if np.ptp(concept_values(engine, rule.map.concepts), axis=-1).any() else 1


class MapRun:
    """A map iterated until its stopping rule is met, or its ``max_iterations`` run out.

    Attributes
    ----------
    values
        Each concept where the run stopped, shape (concept,).
    iterations
        The number of updates.
    settled
        Whether the stopping rule was met.
    seed, draw
        Which draw of any random starts this is.
    """

    def __init__(
        self,
        rule: CognitiveMap,
        interventions: Sequence[Intervention] = (),
        seed: int = 0,
        draw: int = 0,
    ) -> None:
        self.rule = rule if rule.settle else replace(rule, settle=True)
        self._interventions, self.seed, self.draw = interventions, seed, draw
        engine = self._engine(self.rule)
        engine.step()
        self.values = self._values(engine)
        self.iterations = int(engine.state[rule.keys["iterations"]].item())
        self.settled = not engine.state[rule.keys["unsettled"]].item()

    @property
    def final(self) -> pd.Series:
        """Each concept where the run stopped."""
        return pd.Series(self.values, index=list(self.rule.map.concepts))

    @cached_property
    def trajectory(self) -> pd.DataFrame:
        """A row for the start and for each update, and a column for each concept."""
        rows = self._walk(self._engine(replace(self.rule, settle=False)), self.iterations)
        return pd.DataFrame(rows, columns=list(self.rule.map.concepts)).rename_axis("iteration")

    @cached_property
    def period(self) -> int | None:
        """The length of the cycle that the map ends in, however long it takes; 1 if it rests."""
        tail = self._long_run
        for period in range(1, LONGEST_CYCLE + 1):
            # With tanh, a concept that nothing feeds creeps toward 0 by 2e-6 an update even now.
            if np.abs(tail[period:] - tail[:-period]).max() <= 1e-5:
                return period
        return None

    @cached_property
    def ending(self) -> Ending:
        """Whether the map comes to rest, repeats itself, or does neither."""
        if self.period == 1:
            return "fixed point" if self.settled else "no convergence"
        return "cycle" if self.period else "no convergence"

    @property
    def drift(self) -> float:
        """How far some concept still moves from where the run stopped, if it goes on."""
        return float(np.abs(self._long_run - self.values).max())

    def sentence(self) -> str:
        """How the run ended, and what to do about it."""
        if self.ending == "fixed point":
            short = f" That is short of the limit by up to {self.drift:.2f}: lower the tolerance."
            return (
                f"It reaches a fixed point after {self.iterations} updates."
                f"{short if self.drift > SHORT else ''}"
            )
        if self.period == 1:
            return f"It has not converged after {self.iterations} updates: raise max_iterations."
        how = f"ends in a cycle of {self.period} states" if self.period else "never converges"
        return (
            f"It {how}, so its last values are a snapshot. A lower gain or steepness may calm it."
        )

    @cached_property
    def _long_run(self) -> Array:
        far = self._engine(replace(self.rule, **TO_THE_LIMIT))
        # A displaced driver starts from its own value again, or a push would count twice.
        initial = {name: far.state[name] for name in self.rule.drivers}
        far.step()
        initial |= {name: far.state[name] for name in self.rule.driven}
        engine = self._engine(replace(self.rule, settle=False, settle_first=False, initial=initial))
        rested = not far.state[self.rule.keys["unsettled"]].item()
        return self._walk(engine, 2 if rested else 2 * LONGEST_CYCLE)[1:]

    def _walk(self, engine: Engine, steps: int) -> Array:
        rows = [self._values(engine)]
        for _ in range(steps):
            engine.step()
            rows.append(self._values(engine))
        return np.array(rows)

    def _engine(self, rule: CognitiveMap) -> Engine:
        return Engine(
            ONE_PLACE,
            [rule],
            seed=self.seed,
            replicates=[self.draw],
            interventions=self._interventions,
        )

    def _values(self, engine: Engine) -> Array:
        return concept_values(engine, self.rule.map.concepts).ravel()


@dataclass(frozen=True, kw_only=True)
class WhatIf:
    """A change to one map.

    Parameters
    ----------
    push
        Weights from an extra input to these concepts: FCMpy's continuous intervention.
    effectiveness
        The value of that input.
    hold
        Values at which concepts are fixed: Mental Modeler's scenario.
    shock
        Other starting values: FCMpy's single shot.
    """

    push: Mapping[str, float] = field(default_factory=dict)
    effectiveness: float = 1.0
    hold: Mapping[str, float] = field(default_factory=dict)
    shock: Mapping[str, float] = field(default_factory=dict)

    def run(self, baseline: MapRun, preset: str = "paper") -> MapRun:
        """Run the changed map by a tool's own procedure.

        ``paper`` starts afresh, as an arm of a scenario does. ``fcmpy`` adds a concept and goes
        on from the baseline's end. ``mental_modeler`` holds only from the first update on.
        """
        rule, push, seed, draw = baseline.rule, self.push, baseline.seed, baseline.draw
        self._check(rule)
        initial = {**rule.initial, **self.shock}
        if preset == "fcmpy" and push:
            names = rule.map.concepts
            extra = f"intervention{' ' * (1 + max(map(len, names)))}"
            initial = {**dict(zip(names, baseline.values, strict=True)), **self.shock}
            initial[extra] = self.effectiveness
            links = [*rule.map.links(), *((extra, *pushed) for pushed in push.items() if pushed[1])]
            rule, push = replace(rule, map=ConceptMap.from_links(links, (*names, extra))), {}
        elif preset == "mental_modeler":
            first = MapRun(replace(rule, initial=initial, max_iterations=1), (), seed, draw)
            initial = dict(zip(rule.map.concepts, first.values, strict=True))
        changes = [
            *(Intervention(target=name, push=self.effectiveness * by) for name, by in push.items()),
            *(Intervention(target=name, hold=value) for name, value in self.hold.items()),
        ]
        return MapRun(replace(rule, initial=initial), changes, seed, draw)

    def _check(self, rule: CognitiveMap) -> None:
        if not 0 <= self.effectiveness <= 1:
            raise MarchlandError(f"effectiveness lies between 0 and 1, not {self.effectiveness}.")
        for action in ("push", "hold", "shock"):
            low = -1 if action == "push" else rule.bounds[0]
            for name, value in getattr(self, action).items():
                rule.map.number(name)
                if not low <= value <= 1:
                    raise MarchlandError(
                        f"Cannot {action} {name!r} at {value:g}: give {low:g} to 1."
                        + (" For concepts from -1, set signed." if -1 <= value < 0 else "")
                    )


def alone_and_together(**actions: Sequence[tuple[str, float]]) -> dict[str, WhatIf]:
    """A what-if for each ``push``, ``hold`` or ``shock`` of a concept, and one for them all.

    Two values for one action on one concept are alternatives, so then nothing is combined.
    """

    def what_if(chosen: Mapping[str, Sequence[tuple[str, float]]]) -> WhatIf:
        keys: dict[str, Any] = {action: dict(pairs) for action, pairs in chosen.items()}
        return WhatIf(**keys)

    changes = {
        f"{action} {name} = {value:g}": what_if({action: [(name, value)]})
        for action, pairs in actions.items()
        for name, value in pairs
    }
    if 1 < len(changes) == sum(len(dict(pairs)) for pairs in actions.values()):
        changes["all together"] = what_if(actions)
    return changes


def final_values(
    rules: Iterable[CognitiveMap], changes: Mapping[str, WhatIf], preset: str, seed: int
) -> Array:
    """Where the baseline and each what-if end, shape (draw, 1 + what-if, concept).

    Each of ``rules`` is one draw, in which every what-if has the baseline's starts.
    """
    values = []
    for draw, rule in enumerate(rules):
        baseline = MapRun(rule, seed=seed, draw=draw)
        runs = [baseline, *(change.run(baseline, preset) for change in changes.values())]
        values.append([run.values[: len(rule.map.concepts)] for run in runs])
    return np.array(values)


def what_ifs(
    rule: CognitiveMap,
    changes: Mapping[str, WhatIf],
    preset: str = "paper",
    seed: int = 0,
    redrawn: Iterable[ConceptMap] | None = None,
) -> pd.DataFrame:
    """Each what-if beside the baseline, with a row for each concept: means over random starts.

    ``difference`` is what Mental Modeler charts, and ``percent`` is FCMpy's comparison table,
    left empty where the baseline is 0 within the tolerance. ``ending`` is the what-if's.
    ``low`` and ``high`` hold 90% of the differences over any random starts and ``redrawn`` maps.
    """
    baseline = MapRun(rule, seed=seed)
    ends = final_values([rule] * (draws_of(rule) if changes else 1), changes, preset, seed)
    before, *after = ends.mean(axis=0)
    columns = ["what_if", "concept", "held", "baseline", "value", "ending"]
    rows = []
    for (name, change), values in zip(changes.items(), after, strict=True):
        ending = change.run(baseline, preset).ending
        for concept, *pair in zip(rule.map.concepts, before, values, strict=True):
            rows.append((name, concept, concept in change.hold, *pair, ending))
    table = pd.DataFrame(rows, columns=columns).astype({"baseline": float, "value": float})
    table.insert(5, "difference", table.value - table.baseline)
    size = table.baseline.abs()
    table.insert(6, "percent", 100 * table.difference / size.where(size > rule.tolerance))
    if redrawn is not None:
        ends = final_values((replace(rule, map=each) for each in redrawn), changes, preset, seed)
    if len(ends) > 1:
        differences = (ends[:, 1:] - ends[:, :1]).reshape(len(ends), -1)
        table["low"], table["high"] = np.quantile(differences, MIDDLE_90, axis=0)
    return table


def resting_states(rule: CognitiveMap, starts: int = 256, seed: int = 0) -> pd.DataFrame:
    """The states that random starts lead to, commonest first, with drivers as they are.

    The index is each state's share of the starts. Starts that never rest are in no state.
    """
    concepts, drivers = rule.map.concepts, MapRun(rule, seed=seed).final[list(rule.drivers)]
    anywhere = Uniform(*rule.bounds)
    keys = {
        **TO_THE_LIMIT,
        "tolerance": 1e-5,
        "initial": dict(drivers),
        "default_initial": anywhere,
    }
    engine = Engine(ONE_PLACE, [replace(rule, **keys)], seed=seed, replicates=starts)
    engine.step()
    rested = engine.state[rule.keys["unsettled"]][0] == 0
    left, shares, states = concept_values(engine, concepts)[:, 0, rested].T, [], []
    while len(left):
        same = np.abs(left - left[0]).max(axis=1) <= SAME_STATE
        shares.append(same.sum() / starts)
        states.append(left[same].mean(axis=0))
        left = left[~same]
    table = pd.DataFrame(states, index=pd.Index(shares, name="share"), columns=list(concepts))
    return table.sort_index(ascending=False, kind="stable")
