"""An armed group as Mesa sees it."""

from typing import Any

from marchland.simulation.agents.agent import Agent
from marchland.simulation.errors import MarchlandError


def _column(name: str, about: str) -> Any:
    return property(lambda group: group._draft.columns[name].item(group._row), doc=about)


class ArmedGroup(Agent):
    """An armed group, in the cell of the district where it is projected. Dormant, it has none.

    Setting ``activity``, which is 1 as fitted, multiplies its events. ``remove`` ends them, and
    ``move_to`` centers them on a district from then on.

    Parameters
    ----------
    model, cell, **attributes
        A model makes its own groups, from the history and by splits.
    """

    activity: float = 1.0

    events = _column("events", "The last step's events of which it was a side.")
    deaths = _column("deaths", "The deaths in those events, on all sides.")
    pace = _column("pace", "Its recent events a month.")
    reach_km = _column("reach_km", "The usual distance from its location to its events.")

    @property
    def active(self) -> bool:
        """Whether the group is on the map."""
        return self.cell is not None

    @property
    def district(self) -> str | None:
        """The id of its district."""
        return self._turn.world.ids[self.cell.coordinate] if self.active else None

    @property
    def location(self) -> tuple[float, ...]:
        """Its projected latitude and longitude."""
        columns = self._draft.columns
        return columns["latitude"].item(self._row), columns["longitude"].item(self._row)

    def spawn(self, **attributes: float) -> Any:
        """Refused: a group divides by an intervention with ``split``."""
        raise MarchlandError(
            f"Divide it by an intervention with GroupDetails(group={self.name!r}, split=0.5)."
        )

    def __repr__(self) -> str:
        return f"ArmedGroup({self.name!r})"
