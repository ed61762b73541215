"""Write scenario-reference.md from the schema. Run it after changing a key."""

import ast
import inspect
import json
import textwrap
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from marchland.scenarios.draws import DrawSettings
from marchland.scenarios.registry import all_details, details_section, rule_types, settings_for
from marchland.scenarios.rules.agents import AgentSettings
from marchland.scenarios.rules.cognitive_map import coupling_section
from marchland.scenarios.schema import ScenarioSettings
from marchland.scenarios.sweep import CalibrateSettings, SweepSettings
from marchland.simulation.rules.cognitive_map.couplings import COUPLINGS

PAGE = Path(__file__).with_name("scenario-reference.md")
INTRODUCTION = """# Scenario reference

Every key of a scenario file. [Scenarios](scenarios.md) explains how they fit together.
`python docs/reference.py` writes this page from the schema.
"""
WORDS = {int: "whole number", float: "number", str: "text", bool: "true or false", Path: "path"}
LIMITS = {"ge": "from", "gt": "above", "le": "to", "lt": "below"}


def reference() -> str:
    """The text of the page."""
    headings: dict[type, str] = {}
    parts = [INTRODUCTION, *section(ScenarioSettings, "", headings)]
    for name in rule_types():
        parts += section(settings_for(name), "rules.NAME", headings, name)
    for details in all_details([]):
        parts += section(details_section(details), "interventions.NAME", headings, further=True)
    for name in COUPLINGS:
        parts += section(coupling_section(name), "rules.NAME.couplings", headings, name)
    parts += section(AgentSettings, "rules.NAME", headings, "YourAgent")
    parts += section(SweepSettings, "sweep", headings)
    parts += section(CalibrateSettings, "calibrate", headings)
    return "\n".join([*parts, *section(DrawSettings, "ANY.NUMBER", headings)])


def section(
    model: type[BaseModel],
    key: str,
    headings: dict[type, str],
    kind: str = "",
    further: bool = False,
) -> list:
    """A heading and table for one section, followed by those of the sections inside it."""
    if model in headings:
        return []
    model.model_rebuild()
    headings[model] = key
    title = (f"`[{key}]`" if key else "Top level") + (f' with `type = "{kind}"`' if kind else "")
    title += ": further keys" * further
    about = inspect.getdoc(model) or ""
    rows = ["| Key | Takes | Default | Meaning |", "| --- | --- | --- | --- |"]
    inner, docstrings = [], attribute_docstrings(getattr(model, "make", None))
    for name, field in model.model_fields.items():
        if kind and name == "type":
            continue
        name = field.alias or name
        for nested, suffix in nested_sections(field.annotation):
            inner += section(nested, f"{key}.{name}{suffix}".lstrip("."), headings)
        limits = [
            f"{word} {getattr(limit, bound):,.12g}"
            for limit in field.metadata
            for bound, word in LIMITS.items()
            if hasattr(limit, bound)
        ]
        takes = " ".join([spelled(field.annotation, headings), *limits])
        default = "required" if field.is_required() else shown(field.default)
        meaning = one_line(field.description or docstrings.get(name, ""))
        rows.append(f"| `{name}` | {takes} | {default} | {meaning} |")
    summary = one_line(about.split("\n\n")[0])
    return [f"## {title}\n\n{summary}\n\n" + "\n".join(rows) + "\n", *inner]


def nested_sections(annotation, suffix: str = ""):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation, suffix
    for argument in get_args(annotation):
        yield from nested_sections(argument, suffix + ".NAME" * (get_origin(annotation) is dict))


def spelled(annotation, headings: dict[type, str]) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in arguments)
    inner = [spelled(each, headings) for each in arguments if each not in (NoneType, ...)]
    if origin is Annotated:
        return inner[0]
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(inner))
    if origin is tuple and ... not in arguments:
        return f"[{', '.join(inner)}]"
    if origin is not None:
        return "table" if len(inner) == 2 else f"list of {inner[0]}"
    if isinstance(annotation, type) and annotation in headings:
        return f"`[{headings[annotation]}]`"
    return WORDS.get(annotation, "value") if isinstance(annotation, type) else "value"


def shown(default) -> str:
    plain = isinstance(default, str | int | float) or (
        isinstance(default, list | tuple) and default
    )
    return f"`{json.dumps(default)}`" if plain and default != "" else ""


def one_line(text: str) -> str:
    return " ".join(text.replace("``", "`").replace("|", "\\|").split())


def attribute_docstrings(dataclass) -> dict[str, str]:
    """The docstring under each attribute of a dataclass and of its bases."""
    found = {}
    for base in reversed(getattr(dataclass, "__mro__", ())[:-1]):
        body = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body
        for attribute, following in pairwise(body):
            if isinstance(attribute, ast.AnnAssign) and isinstance(following, ast.Expr):
                found[attribute.target.id] = following.value.value
    return found


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
