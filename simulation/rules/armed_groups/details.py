"""The keys that armed groups add to an intervention."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import Details, LeftOut, name_list

ACTIVITY = "activity"
#: The keys that take the place of a target.
DEEDS = ("move_to", "split", "merge")


@dataclass(frozen=True, kw_only=True)
class GroupDetails(Details):
    """Whose `activity` an intervention changes, or else which groups move, split or merge.

    Parameters
    ----------
    group, opponent, relocate, move_to, split, merge
        As the keys of a scenario's intervention.
    """

    group: str | Sequence[str] = LeftOut()
    """The actors whose `activity` changes, or that `move_to`, `split` or `merge`."""
    opponent: str | Sequence[str] = LeftOut()
    """Change `activity` only against these actors, such as a government or `Civilians`."""
    relocate: float = 0.0
    """The share of the `activity` prevented in `where` that happens elsewhere within reach."""
    move_to: str | None = None
    """Center the group's events on this district, spread by its reach."""
    split: float | None = None
    """Hand this share of the group's activity to a new group, `NAME (splinter)`."""
    merge: str | None = None
    """Join the group of this name, and stop fighting it."""

    without_rule = (
        "No rule has groups to act on. Add one of the type armed_groups. It needs a history of "
        "single events with their actors, since totals do not say who fought."
    )

    def __post_init__(self) -> None:
        for key in ("group", "opponent"):
            if not isinstance(given := getattr(self, key), LeftOut):
                object.__setattr__(self, key, name_list(given))
                if not getattr(self, key):
                    raise MarchlandError(f"The list for {key} is empty. Name at least one.")
        if (self.deeds or self.opponent) and not self.group:
            raise MarchlandError(f"Give the group for {(*self.deeds, 'opponent')[0]}.")
        if not 0 <= self.relocate <= 1 or not 0 <= (self.split or 0) <= 1:
            raise MarchlandError("relocate and split are shares, from 0 to 1.")

    @property
    def deeds(self) -> list[str]:
        """Those of move_to, split and merge that are given."""
        return [key for key in DEEDS if getattr(self, key) is not None]

    def check(self, target: str | None) -> None:
        if len(self.deeds) + (target is not None) != 1:
            raise MarchlandError(
                'Give a group exactly one of target = "activity", move_to, split and merge.'
            )
        if target != ACTIVITY and (target or self.opponent or self.relocate):
            raise MarchlandError(
                'opponent and relocate go with target = "activity". So does group, unless it takes '
                "move_to, split or merge."
            )

    def in_words(self, district: Callable[[str], str]) -> str:
        who = " and ".join(self.group) or "every group"
        if self.move_to is not None:
            return f"centers the events of {who} on {district(self.move_to)}"
        if self.split is not None:
            return f"hands {self.split:.0%} of the activity of {who} to a splinter group"
        if self.merge is not None:
            return f"merges {who} into {self.merge}"
        against = f" against {' and '.join(self.opponent)}" * bool(self.opponent)
        moved = f" ({self.relocate:.0%} of what is prevented happens elsewhere)"
        return f"for {who}{against}{moved * bool(self.relocate)}"
