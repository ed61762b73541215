"""One replicate of one arm, kept step by step so that a timeline can go to any of them."""

from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from marchland.analysis.app.agents import Markers, few_agents
from marchland.analysis.app.turns import give_way
from marchland.simulation.agents.population import Population
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Engine, Setup
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import Intervention

BOOKMARK_EVERY = 12
CROWD = 50_000
RECENT = 3  # The step in view, the one before it, and the one that the page asks for ahead.


class Track:
    """Takes steps when they are first asked for.

    Attributes
    ----------
    fields
        The names of the rows of :meth:`values`. Those that are ``withheld`` are not kept.
    """

    def __init__(
        self,
        setup: Setup,
        replicate: int,
        interventions: Sequence[Intervention],
        withheld: Collection[str],
    ) -> None:
        self.interventions = interventions
        self._head = setup.engine([replicate], interventions)
        self.fields = {name: f for name, f in self._head.fields.items() if name not in withheld}
        if not self.fields:
            raise MarchlandError("Every field would show where groups are. Add --show-groups.")
        self.rows = {name: row for row, name in enumerate(self.fields)}
        self._weights = [
            1 if f.count or f.stock else 1 / len(setup.world) for f in self.fields.values()
        ]
        # A bookmark holds every agent, so a crowded model has fewer.
        self._every = BOOKMARK_EVERY * (1 + setup.size // CROWD)
        self._bookmarks: list[Engine] = []
        self._values: list[Array] = []
        self._totals: list[Array] = []
        self._few: list[dict[str, Population]] = []
        self._targeted: list[Array] = []
        self._recent = deque[Engine](maxlen=RECENT)
        self._keep()

    def values(self, step: int) -> Array:
        """Every field at a step, in single precision, shape (field, district)."""
        self._reach(step)
        return self._values[step]

    def stretch(self, first: int, last: int) -> Array:
        """Every field over some steps, shape (step, field, district)."""
        self._reach(last)
        return np.array(self._values[first : last + 1])

    def history(self, row: int, district: int, first: int, last: int) -> list[float]:
        """One field in one district over some steps."""
        self._reach(last)
        return [values[row, district] for values in self._values[first : last + 1]]

    def totals(self, first: int, last: int) -> Array:
        """Counts and stocks summed over districts, other fields averaged; shape (step, field)."""
        self._reach(last)
        return np.reshape(self._totals[first : last + 1], (-1, len(self.fields)))

    def targeted(self, step: int) -> list[int]:
        """The districts that the interventions have acted on by a step."""
        self._reach(step)
        return self._targeted[step].tolist()

    def engine(self, step: int) -> Engine:
        """An engine as it stood after a step, for the caller to keep or change."""
        self._reach(step)
        nearest = self._bookmarks[step // self._every]
        known = (each for each in (nearest, *self._recent) if each.number <= step)
        engine = max(known, key=lambda each: each.number).fork()
        while engine.number < step:
            give_way()
            engine.step()
            self._recent.append(engine.fork())
        return engine

    def trace(self, first: int, last: int, markers: Markers) -> dict[str, Any]:
        """What charts and trails need of some steps: totals by field, and agents' places."""
        totals = self.totals(first, last).T
        known = np.where(np.isfinite(totals), totals, np.array(None)).tolist()
        steps = [markers.of(few) for few in self._few[first : last + 1]]
        names = {key: name for _, named in steps for key, name in named.items()}
        return {"totals": known, "agents": [each for each, _ in steps], "names": names}

    def crowds(self, step: int, markers: Markers) -> list[dict[str, Any]]:
        """Each kind that has too many agents for markers, with its head count by district."""
        values = self.values(step)
        many = [kind for kind in markers.kinds if kind in self.rows.keys() - self._few[step]]
        return [
            {"kind": kind, "counts": values[self.rows[kind]].astype(int).tolist()} for kind in many
        ]

    def _reach(self, step: int) -> None:
        while self._head.number < step:
            give_way()
            self._head.step()
            self._keep()

    def _keep(self) -> None:
        engine, state = self._head, self._head.state
        values = np.array([state[name][:, 0] for name in self.fields])
        self._values.append(values.astype(np.float32))
        self._totals.append(values.sum(axis=1) * self._weights)
        self._targeted.append(np.flatnonzero(engine.targeted(self.interventions)))
        self._few.append(few_agents(engine))
        self._recent.append(engine.fork())
        if engine.number % self._every == 0:
            self._bookmarks.append(engine.fork())
