"""The rule ``armed_groups``."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.calendar import Unit
from marchland.simulation.distance import unit_vectors
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.compile import kernel
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Basis, Rule, Step, fitted, parameter
from marchland.simulation.rules.armed_groups.past import Past, study_past
from marchland.simulation.rules.armed_groups.projection import (
    blend,
    history_balance,
    mean_point,
    recency_weights,
    wrapped,
)
from marchland.simulation.rules.armed_groups.tracks import (
    ACTIVITY_HALF_LIFE_MONTHS,
    ACTIVITY_PER_ENCOUNTER,
    DAYS_PER_MONTH,
    DORMANT_MONTHS,
    Tracks,
)
from marchland.simulation.state import Field
from marchland.simulation.world import World

MEMORY_STEPS = 60  # Older simulated steps are pooled, so that a long run does not slow down.
HIDDEN = ("district", "position", "vector", "activity", "silence", "memory")


@dataclass(frozen=True, kw_only=True)
class ArmedGroups(Rule):
    """Armed groups that claim events, meet opponents and move by projected actor locations.

    A group's position at a step is projected from its encounters before that step. The rule owns
    ``presence``, which runs from 0 to 1 and is highest near active groups.

    Parameters
    ----------
    model, governments, dormant_after, roaming
        As the keys of a scenario's rule of the type ``armed_groups``.
    """

    model: Literal["four_parameter", "one_parameter"] = "four_parameter"
    """Whether opponents' locations pull on a group, or only its own past counts."""
    governments: bool = False
    """Move governments too. Otherwise they are opponents with a history but no position."""
    dormant_after: int = DORMANT_MONTHS
    """Months without an encounter after which a group leaves the map."""
    roaming: float = parameter(
        1.0, 0.1, 10.0, "Multiplies the distance over which groups claim simulated events."
    )
    past: Past | None = fitted()

    reads = ("events",)
    writes = (
        Field("presence", bounds=(0.0, 1.0)),
        *(Field(f"group_{name}", hidden=True, per_district=False) for name in HIDDEN),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dormant_after < 1:
            raise MarchlandError(
                f"dormant_after must be 1 month or more, not {self.dormant_after}."
            )

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups that are active at the end of the history."""
        past = self.past
        return () if past is None else tuple(past.tracks.names[row] for row in past.active)

    @property
    def unit(self) -> Unit | None:
        return None if self.past is None else self.past.tracks.calendar.unit

    @property
    def tracks(self) -> Tracks:
        """Every group's positions in the history."""
        return self._past.tracks

    @property
    def _past(self) -> Past:
        if self.past is None:
            raise MarchlandError(
                "armed_groups is fitted to past events. Add a [history] section, or call fit."
            )
        return self.past

    def fit(self, panel: Panel, world: World) -> Self:
        four = self.model == "four_parameter"
        past = study_past(panel, world, four, self.governments, self.dormant_after)
        return replace(self, past=past)

    def replay(self, panel: Panel, world: World) -> Arrays:
        return {"presence": self._past.presence(slice(len(panel))).T}

    def start(self, step: Step) -> Arrays:
        return self._observed(step)

    def influence(self, step: Step) -> Arrays:
        if step.number == 1:
            return {}  # Step 0's encounters are on record, so nobody needs to claim them.
        past, state = self._past, step.state
        sums, credit = past.rivalries.claim(
            step,
            past.ground,
            state["group_vector"],
            state["group_activity"],
            past.reach_km * self.roaming,
        )
        return {"encounters": sums, "credit": credit}

    def update(self, step: Step, signals: Arrays) -> Arrays:
        if step.number == 1:
            return self._observed(step)
        past, state = self._past, step.state
        months = past.days_per_step / DAYS_PER_MONTH
        activity = state["group_activity"] * 0.5 ** (months / ACTIVITY_HALF_LIFE_MONTHS)
        activity += signals["credit"] * ACTIVITY_PER_ENCOUNTER
        silence = np.where(signals["credit"] > 0, 0.0, state["group_silence"] + months)
        memory, position = self._project(
            step.number - 1, signals["encounters"], state["group_memory"]
        )
        position[:, silence >= self.dormant_after] = np.nan
        vectors = unit_vectors(position)
        return {
            "presence": past.ground.presence(vectors, activity, past.reach_km[:, None]),
            "group_district": past.ground.districts(vectors),
            "group_position": position,
            "group_vector": vectors,
            "group_activity": activity,
            "group_silence": silence,
            "group_memory": memory,
        }

    def basis(self) -> list[Basis]:
        return self._past.basis(self.dormant_after, self.roaming)

    def _observed(self, step: Step) -> Arrays:
        """Steps 0 and 1, which follow from the history alone."""
        past, tracks = self._past, self.tracks
        period = tracks.district.shape[1] - 2 + step.number

        def each(values: Array) -> Array:
            return np.repeat(values[..., past.active, period, None], len(step.replicates), axis=-1)

        position = each(tracks.position)
        return {
            "presence": past.presence(slice(period, period + 1)),
            "group_district": each(tracks.district),
            "group_position": position,
            "group_vector": unit_vectors(position),
            "group_activity": each(tracks.activity),
            "group_silence": each(tracks.silent_months),
            "group_memory": np.empty((0, 2, 3, *position.shape[1:])),
        }

    def _project(self, simulated: int, latest: Array, memory: Array) -> tuple[Array, Array]:
        """The memory of ``simulated`` steps' encounters, newest first, and the new positions."""
        past = self._past
        projection, outlook = past.fit.projection, past.outlook
        ages = np.arange(1, simulated + 1) * past.days_per_step
        weights = np.stack(
            [recency_weights(ages, projection.alpha), recency_weights(ages, projection.beta)]
        )
        if simulated > MEMORY_STEPS:
            weights[:, MEMORY_STEPS - 1] = weights[:, MEMORY_STEPS - 1 :].mean(axis=1)
        flat = (2, 3, latest[0, 0].size)
        kept, sums, counts = _remember(
            latest.reshape(flat), memory.reshape(len(memory), *flat), weights
        )
        sums, counts = sums.reshape(latest.shape), counts.reshape(latest[:, 0].shape)
        own = mean_point(sums[0] + outlook.own.sums(projection.alpha, simulated)[0, ..., None])
        others = mean_point(
            sums[1] + outlook.opponents.sums(projection.beta, simulated)[0, ..., None]
        )
        balance = history_balance(
            counts[0] + outlook.own.count[:, None], counts[1] + outlook.opponents.count[:, None]
        )
        position = wrapped(blend(own, others, projection.opponent_share(balance)))
        return kept.reshape(len(kept), *latest.shape), position


@kernel
def _remember(latest: Array, memory: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Age the memory by a step, and give its weighted sums and its plain counts."""
    rows, cells = min(len(memory) + 1, MEMORY_STEPS), latest.shape[2]
    kept = np.empty((rows, 2, 3, cells))
    sums, counts = np.zeros((2, 3, cells)), np.zeros((2, cells))
    for row in range(rows):
        for history in range(2):
            for part in range(3):
                source = memory[row - 1, history, part] if row else latest[history, part]
                target, total = kept[row, history, part], sums[history, part]
                for cell in range(cells):
                    target[cell] = source[cell]
                if row == len(memory) - 1 and row == rows - 1:
                    target += memory[row, history, part]
                for cell in range(cells):
                    total[cell] += weights[history, row] * target[cell]
            counts[history] += kept[row, history, 0]
    return kept, sums, counts
