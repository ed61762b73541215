"""What a rule's events follow from, so that another rule can share them out in the same way."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Memories:
    """The fading means of past events whose weighted sum is a district's rate, up to a factor.

    A rule that makes ``events`` may offer this as its attribute ``memories``.

    Parameters
    ----------
    half_lives
        In months.
    own, nearby
        The weight of each memory of the district's own events, and of its mean neighbor's.
    background
        The term that every district has, in events a month. By default a tenth of the mean
        district's own terms.
    """

    half_lives: tuple[float, ...]
    own: tuple[float, ...]
    nearby: tuple[float, ...]
    background: float | None = None


#: Typical of many conflicts, for events whose rule does not say what they follow.
USUAL = Memories((0.7, 3.0, 12.0, 48.0), (0.02, 0.03, 0.73, 0.35), (0.0, 0.035, 0.0, 0.04))
#: For counts that go on from the last step's. The year before stands in where that was quiet.
LAST_STEP = Memories((0.1, 12.0), (1.0, 0.05), (0.0, 0.01))
