"""The keywords that say how to read files, for signatures such as ``**options: Unpack[...]``.

Each means what the key of the same name does in a scenario's ``[history]`` or ``[districts]``.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from typing import Literal, TypedDict

from marchland.simulation.errors import MarchlandError


class ChoiceNeededError(MarchlandError):
    """A file leaves open what one of the keywords would settle, so a form can ask for it.

    Attributes
    ----------
    question
        The question alone, in plain words.
    key
        The keyword that answers it. It is dotted within a mapping, as in ``columns.date``.
    choices
        The values that it may take.
    """

    def __init__(
        self, message: str, question: str = "", key: str = "", choices: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.question, self.key, self.choices = question, key, list(choices)


class EventOptions(TypedDict, total=False):
    """How to read event files, and which rows to keep."""

    columns: Mapping[str, str]
    outcomes: Mapping[str, str] | Sequence[str] | str
    date_order: Literal["day-first", "month-first"] | None
    countries: str | Sequence[str]
    types: str | Sequence[str]
    since: int | str | date | None
    until: int | str | date | None
    actor_list: str | PathLike[str] | None


class PlacementOptions(TypedDict, total=False):
    """How rows are given their districts."""

    snap_km: float | None
    vague: Literal["set_aside", "keep"]
    match: Mapping[str, str]


class DistrictOptions(TypedDict, total=False):
    """How to read districts, and which to link."""

    id: str | None
    name: str | None
    province: str | None
    layer: str | None
    crs: str | None
    level: Literal["district", "province"] | None
    tolerance_km: float | None
    nearest: int | None
    within_km: float | None
    edges: str | PathLike[str] | None
    links: Sequence[tuple[str, str]] | None
    add: Sequence[tuple[str, str]]
    cut: Sequence[tuple[str, str]]
    closed_borders: str | Sequence[str]


class HistoryOptions(EventOptions, PlacementOptions, DistrictOptions, total=False):
    """How to read events and districts, and count the one by the other."""

    step: Literal["month", "week"]
