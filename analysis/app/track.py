"""One replicate of one arm, kept step by step so that a timeline can go to any of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marchland.analysis.app.drawing import Drawing, short
from marchland.analysis.results.records import plain
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Engine, Setup
from marchland.simulation.interventions import Intervention

BOOKMARK_EVERY = 12


class Track:
    """Takes steps when they are first asked for.

    Attributes
    ----------
    fields
        The names of the rows of :meth:`values`.
    """

    def __init__(
        self, setup: Setup, replicate: int, interventions: Sequence[Intervention] = ()
    ) -> None:
        self.interventions = interventions
        self._head = setup.engine([replicate], interventions)
        self.fields = self._head.fields
        self.rows = {name: row for row, name in enumerate(self.fields)}
        self._weights = [1 if each.count else 1 / len(setup.world) for each in self.fields.values()]
        self._bookmarks: list[Engine] = []
        self._values: list[Array] = []
        self._totals: list[Array] = []
        self._groups: list[tuple[Array, Array | None]] = []
        self._targeted: list[Array] = []
        self._recent = self._head.fork()
        self._keep()

    def values(self, step: int) -> Array:
        """Every field at a step, in single precision, shape (field, district)."""
        self._reach(step)
        return self._values[step]

    def stretch(self, first: int, last: int) -> Array:
        """Every field over some steps, shape (step, field, district)."""
        self._reach(last)
        return np.array(self._values[first : last + 1])

    def totals(self, first: int, last: int) -> Array:
        """Counts summed and other fields averaged over districts, shape (step, field)."""
        self._reach(last)
        return np.reshape(self._totals[first : last + 1], (-1, len(self.fields)))

    def targeted(self, step: int) -> list[int]:
        """The districts that the interventions have acted on by a step."""
        self._reach(step)
        return self._targeted[step].tolist()

    def engine(self, step: int) -> Engine:
        """An engine as it stood after a step, for the caller to keep or change."""
        self._reach(step)
        nearest = self._bookmarks[step // BOOKMARK_EVERY]
        engine = (self._recent if nearest.number < self._recent.number <= step else nearest).fork()
        engine.step(step - engine.number)
        self._recent = engine
        return engine.fork()

    def trace(self, first: int, last: int, drawing: Drawing, groups: list[int]) -> dict[str, Any]:
        """What charts and trails need of some steps: totals by field, and these groups' places."""
        totals = self.totals(first, last)
        points = []
        for district, position in self._groups[first : last + 1]:
            point = drawing.points[district]
            if position is not None:
                point = np.where(np.isnan(position.T), point, drawing.project(position[::-1].T))
            points.append(np.where(district[:, None] < 0, np.nan, point)[groups])
        homes = [district[groups].tolist() for district, _ in self._groups[first : last + 1]]
        return {"totals": plain(totals.T), "groups": short(points, 4), "homes": homes}

    def _reach(self, step: int) -> None:
        while self._head.number < step:
            self._head.step()
            self._keep()

    def _keep(self) -> None:
        engine, state = self._head, self._head.state
        values = np.array([state[name][:, 0] for name in self.fields])
        self._values.append(values.astype(np.float32))
        self._totals.append(values.sum(axis=1) * self._weights)
        self._targeted.append(np.flatnonzero(engine.targeted(self.interventions)))
        district = state["group_district"][:, 0] if engine.groups else np.empty(0)
        located = engine.groups and engine.world.centers is not None and "group_position" in state
        self._groups.append(
            (district.astype(int), state["group_position"][..., 0] if located else None)
        )
        if engine.number % BOOKMARK_EVERY == 0:
            self._bookmarks.append(engine.fork())
