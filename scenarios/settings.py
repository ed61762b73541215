"""The base of every scenario section, and validation errors in plain words."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError

from marchland.simulation.errors import MarchlandError, suggestion

_folder: ContextVar[Path | None] = ContextVar("folder", default=None)
_allowed: ContextVar[Collection[Path] | None] = ContextVar("allowed", default=None)


@contextmanager
def only_files(names: Collection[Path]) -> Iterator[None]:
    """Within the block a scenario may name these paths, as written, and no other is looked for."""
    token = _allowed.set(names)
    try:
        yield
    finally:
        _allowed.reset(token)


def _input_file(path: Path) -> Path:
    if (allowed := _allowed.get()) is not None and path not in allowed:
        raise ValueError(f"The file {str(path)!r} is not among those that came with it.")
    found = (_folder.get() or Path()) / path
    if not found.exists():
        raise ValueError(
            f"There is no file {str(found)!r}. Paths start from the scenario's folder."
        )
    return found.resolve()


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _date_as_text(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date) else value


Item = TypeVar("Item")
#: A file that a scenario reads. Every path in a section has this type, so that all get hashed.
InputFile = Annotated[Path, AfterValidator(_input_file)]
#: A list, or a single item that stands for a list of one.
OneOrMore = Annotated[list[Item], BeforeValidator(_listed)]
#: A step number, or a date with or without quotes.
When = Annotated[int | str, BeforeValidator(_date_as_text)]


class Settings(BaseModel):
    """A section of a scenario. The docstring under each key is its entry in the reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and cls.model_config["extra"] == "forbid":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    hint = {"key": str(key), "hint": suggestion(key, known)}
                    raise PydanticCustomError("unknown_key", "Unknown key. {hint}", hint)
        return data


class KeyedError(MarchlandError):
    """An error whose message begins with the dotted key that it is about."""


@contextmanager
def located(key: str, separator: str | None = None) -> Iterator[None]:
    """Put a scenario key, or with a ``separator`` a file's name, before errors raised within."""
    try:
        yield
    except MarchlandError as error:
        if not key:
            raise
        if isinstance(error, KeyedError):
            lines = [f"{key}{separator or '.'}{line}" for line in str(error).splitlines()]
            raise KeyedError("\n".join(lines)) from None
        raise KeyedError(f"{key}: {' '.join(str(error).splitlines())}") from None


Section = TypeVar("Section", bound=BaseModel)


def validated(
    section: type[Section], data: Any, key: str = "", folder: Path | None = None
) -> Section:
    """Check ``data`` against a section found at ``key``, reading paths from ``folder``."""
    token = _folder.set(folder or _folder.get())
    try:
        return section.model_validate(data)
    except ValidationError as error:
        problems = dict(_explain(problem, key) for problem in error.errors()[4::-1])
        if "" in problems:
            raise MarchlandError(problems[""]) from None
        raise KeyedError("\n".join(map(": ".join, reversed(problems.items())))) from None
    finally:
        _folder.reset(token)


def _explain(problem: Any, key: str) -> tuple[str, str]:
    # Pydantic also lists the member of a union that it tried, which is no key of the user's.
    tried = ("int", "float", "str", "bool", "constrained-int")
    path = [str(part) for part in problem["loc"] if part not in tried and "[" not in str(part)]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "unknown_key":
        path.append(problem["ctx"]["key"])
    elif problem["type"] == "missing":
        message = "This key is required."
    elif problem["type"] != "value_error":
        message += f", not {problem['input']!r:.80}."
    return ".".join(filter(None, [key, *path])), message
