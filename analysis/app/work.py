"""The one document that a tab holds: a scenario, and what the app keeps beside it.

Its text is a scenario file whose last line, a comment, holds the rest. That text is what the
browser keeps, what Undo goes back to, what Download saves and what Open reads.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, StringConstraints

from marchland import __version__
from marchland.analysis.app import limits
from marchland.scenarios.document import Document, parse_document
from marchland.scenarios.settings import Settings, validated
from marchland.simulation.errors import MarchlandError

MARK = "# The app's own state: "
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
#: Each file's name, with the hash by which the browser and the server know its contents.
Files = Annotated[dict[str, str], Field(max_length=limits.FILES)]
Keys = Sequence[str | int]
Slot = Literal["districts", "events", "population"]
#: The sections that say where a model runs, and on what data.
SPACE = ("districts", "layers", "history", "tables")


class OwnData(Settings):
    """A visitor's files, and the answers that say how to read them."""

    files: dict[Slot, Files] = Field(default={})
    answers: dict[str, str] = Field(default={})
    horizon: int = Field(default=6, ge=1, le=limits.HORIZON)

    @property
    def key(self) -> str:
        """A hash of all that a forecast is made from, under which the browser keeps it."""
        return sha256(f"{__version__} {self.model_dump_json()}".encode()).hexdigest()


class Extras(Settings):
    """What the app keeps beside the scenario."""

    source: Literal["served", "invented", "uploaded"] = "served"
    """Whose files the scenario names: the server's, the invented country's, or ``files``."""
    files: Files = Field(default={})
    data: OwnData = OwnData()
    layout: dict[str, tuple[float, float]] = Field(default={})
    """Each concept's place in the editor, from 0 to 1."""
    arm: str | None = None
    replicate: int = Field(default=0, ge=0, le=limits.REPLICATE)
    lesson: int | None = None
    moved: dict[str, dict[str, float]] = Field(default={})
    """Where sliders stood before they were moved, by rule and parameter."""
    waiting: list[tuple[list[str], Any]] = Field(default=[])
    """Parts that another space or rule could not take, by their keys. They return when they can."""
    view: dict[str, Any] = Field(default={})
    """The page's step, field and the like, in a download."""


@dataclass(frozen=True)
class Work:
    """A scenario's contents with the app's extras. ``notes`` tell what the last edit left out."""

    document: Document
    extras: Extras
    notes: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def read(cls, text: str) -> Self:
        """The work in a scenario file's text, whether or not the app wrote it."""
        return cls(as_written(parse_document(text)), saved_extras(text))

    @cached_property
    def text(self) -> str:
        """A file for ``marchland run``, which :meth:`read` turns back into this work."""
        extras = json.dumps(self.extras.model_dump(exclude_defaults=True))
        shown = f"The app showed its replicate {self.extras.replicate}."
        head = f"# Run this file with `marchland run`, or open it in `marchland app`. {shown}"
        try:
            return f"{head}\n\n{tomli_w.dumps(self.document)}\n{MARK}{extras}\n"
        except TypeError:
            raise MarchlandError("A scenario cannot hold an empty value.") from None

    @property
    def model(self) -> tuple[Document, str, dict[str, str]]:
        """All that its scenario follows from."""
        return self.document, self.extras.source, self.extras.files

    def with_value(self, keys: Keys, value: Any) -> Self:
        """The work with one part of the scenario replaced, or removed if the value is None."""
        return replace(self, document=with_value(self.document, keys, value))

    def with_extras(self, **changes: Any) -> Self:
        """The work with some extras changed."""
        return replace(self, extras=self.extras.model_copy(update=changes))

    def taken(self, section: str) -> set[str]:
        """The names in a section, with those of the parts that wait to return to it."""
        waiting = {keys[1] for keys, _ in self.extras.waiting if keys[:-1] == [section]}
        return {*self.document.get(section, ()), *waiting}

    def noting(self, *notes: str) -> Self:
        """The work with more to tell."""
        return replace(self, notes=(*self.notes, *notes))


def saved_extras(text: str) -> Extras:
    """The extras in a scenario file's text. One that the app did not write has the defaults."""
    own = [line.removeprefix(MARK) for line in text.split("\n") if line.startswith(MARK)]
    try:
        return validated(Extras, json.loads(own[-1]) if own else {})
    except (ValueError, RecursionError):
        raise MarchlandError(f"The line that begins {MARK[:-2]!r} is damaged. Delete it.") from None


def with_value(holder: Any, keys: Keys, value: Any) -> Any:
    """Nested data with one value set, or removed if it is None. Names may hold any character."""
    if not keys:
        return value
    first, *rest = keys
    if isinstance(first, int):
        if not (isinstance(holder, list) and 0 <= first < len(holder)):
            raise MarchlandError("That is no longer in the model.")
        inner = with_value(holder[first], rest, value)
        return [*holder[:first], *([] if inner is None else [inner]), *holder[first + 1 :]]
    holder = holder if isinstance(holder, Mapping) else {}
    changed = {**holder, first: with_value(holder.get(first), rest, value)}
    return {name: item for name, item in changed.items() if item is not None}


def as_written(value: Any) -> Any:
    """Nested data as a file would give it back: lists, text for dates and paths, and no None."""
    if isinstance(value, Mapping):
        return {str(key): as_written(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [*map(as_written, value)]
    if hasattr(value, "tolist"):
        return as_written(value.tolist())
    return value if isinstance(value, str | int | float) else str(value)


def several(value: Any) -> list[Any]:
    """A key that takes one item or a list, as a list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def unused(name: str, taken: Collection[str]) -> str:
    """The name, or else the name with the first number that makes it new."""
    names = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(each for each in names if each not in taken)
