"""Names and numbers as a reader wants them, in any script."""

import re
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from marchland.scenarios.data.receipt import listed

#: A format such as ``",.1f"``, or a function that gives a value's text.
Format: TypeAlias = str | Callable[[Any], str]

# Hebrew, Arabic, Syriac, Thaana, N'Ko, Adlam and their like, and the marks that force a direction.
_LEFTWARD = (
    "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
    "\u200f\u202a-\u202e]"
)
_PHRASE = rf"{_LEFTWARD}(?:[ \d._/\-\u200c\u200d]*{_LEFTWARD})*"
_RIGHT_TO_LEFT = re.compile(rf"^{_PHRASE}[ \d.]*$|{_PHRASE}")


def isolated(text: str, before: str = "\u2067", after: str = "\u2069") -> str:
    """Text with each right-to-left phrase enclosed, so that it cannot reorder what is around it.

    The default marks are Unicode's invisible isolates.
    """
    return _RIGHT_TO_LEFT.sub(lambda phrase: before + phrase[0] + after, text)


def number(value: Any) -> str:
    """A value as a reader wants it: about three digits, and a dash where it is missing."""
    if pd.isna(value):
        return "\N{EN DASH}"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    if isinstance(value, Integral) or abs(float(value)) >= 100:
        return f"{value:,.0f}"
    if abs(float(value)) < 1e-6:
        return f"{float(value) + 0.0:.2g}"
    return np.format_float_positional(float(value), precision=3, fractional=False, trim="-")


def spoken(name: str) -> str:
    """A field's or column's name as words. ``events:IS`` becomes "events (IS)"."""
    return re.sub(r"^(\w+):(\S.*)", r"\1 (\2)", name).replace("_", " ")


def plain_words(text: str) -> str:
    """A sentence with its fields' names as words. File names and dotted keys stay as they are."""
    return re.sub(
        r"(?<![\w./-])[^\W_]+(_[^\W_]+)+(?![\w/]|\.\w)", lambda name: spoken(name[0]), text
    )


def titled(name: str) -> str:
    """A name as words that begin a line. Other capitals stay."""
    return name[:1].upper() + spoken(name)[1:]


def subject(text: str) -> str:
    """A heading as words. The key ``rules.unrest.half_life`` becomes "Half life (unrest)"."""
    if key := re.fullmatch(r"(?:The key )?(?:rules|interventions)\.([^.]+)\.(\S+)", text):
        return titled(f"{key[2].replace('.', ' ')} ({key[1]})")
    return titled(text)


def in_a_row(names: Sequence[str], most: int = 6) -> str:
    """Names as in "A, B and C", or the first of many."""
    if len(names) > most + 1:
        return listed(names, most)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def signed(value: float) -> str:
    """A change, with its sign."""
    return ("+" if value > 0 else "") + number(value)


def percent(share: float) -> str:
    """A share in percent, with two digits however small it is. Only the whole is 100%."""
    if pd.isna(share):
        return number(share)
    if 0.995 <= abs(share) < 1:
        return f"{np.trunc(1000 * share) / 10:g}%"
    return f"{number(round(100 * share) if abs(share) >= 0.1 else float(f'{100 * share:.2g}'))}%"


def signed_percent(share: float) -> str:
    """A relative change in percent, with its sign."""
    return ("+" if share > 0 else "") + percent(share)


def chance(share: float) -> str:
    """A chance that never claims certainty."""
    if pd.isna(share):
        return number(share)
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def between(low: float, high: float) -> str:
    """A range, or a dash if it is unknown."""
    return number(low) if pd.isna(low) else f"{number(low)} to {number(high)}"


def formatted(value: Any, spec: Format | None = None) -> str:
    """A value in a format, or as :func:`number` gives it."""
    if spec is None or pd.isna(value):
        return number(value)
    return spec(value) if callable(spec) else format(value, spec)
