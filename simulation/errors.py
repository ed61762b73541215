"""The error that users see, and help with near misses."""

from collections.abc import Iterable
from difflib import get_close_matches

LISTED_CHOICES = 12


class MarchlandError(ValueError):
    """Bad input. The message names the value, its place and the remedy."""


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice closest to ``name``, or else lists some."""
    folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(str(name).casefold(), folded, n=1)
    if close:
        return f"Did you mean {folded[close[0]]!r}?"
    if not folded:
        return "There are none to choose from."
    listed = ", ".join(map(repr, list(folded.values())[:LISTED_CHOICES]))
    return f"Choose from {listed}{', ...' if len(folded) > LISTED_CHOICES else '.'}"


def unknown(what: str, name: str, choices: Iterable[str]) -> MarchlandError:
    """The error for a name that is not among ``choices``."""
    return MarchlandError(f"Unknown {what} {name!r}. {suggestion(name, choices)}")
