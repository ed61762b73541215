"""Write python.md from the docstrings of the public names. Run it after changing one."""

import inspect
import re
from pathlib import Path
from typing import get_args, is_typeddict

import marchland

PAGE = Path(__file__).with_name("python.md")
INTRODUCTION = """# Python reference

Every name in `marchland`. The examples run in a folder where `marchland.write_country(".")` has put
the invented country's files. `python docs/python_reference.py` writes this page from docstrings.
"""
LAYERS = {"analysis": "Jobs and results", "scenarios": "Inputs", "simulation": "Models"}
LISTS = ("Parameters", "Attributes", "Returns", "Raises")
LINE = 88


def reference() -> str:
    """The text of the page."""
    parts = [INTRODUCTION]
    for layer, title in LAYERS.items():
        names = [
            name
            for name in sorted(marchland.__all__, key=str.lower)
            if getattr(marchland, name).__module__.split(".")[1] == layer
        ]
        parts += [f"## {title}\n", " · ".join(f"[{n}](#{n.lower()})" for n in names) + "\n"]
        parts += [entry(name, getattr(marchland, name)) for name in names]
    return "\n".join(parts)


def sections(thing) -> dict[str, str]:
    """A NumPy docstring's sections by title. The opening text has the empty title."""
    opening, *rest = re.split(r"^(\w+)\n-{3,}\n", inspect.getdoc(thing) or "", flags=re.M)
    return {"": opening, **dict(zip(rest[::2], rest[1::2], strict=True))}


def entry(name: str, thing) -> str:
    parts = [f"### {name}"]
    if not (inspect.isclass(thing) and issubclass(thing, Exception)):
        parts.append(f"```text\n{signature(name, thing)}\n```")
    for title, text in sections(thing).items():
        if title == "Examples":
            parts.append(f"```pycon\n{text.strip()}\n```")
        else:
            parts += [f"**{title}**"] * bool(title)
            parts.append(bullets(text) if title in LISTS else markdown(text).strip())
    if members := list(own_members(thing)):
        parts += ["**Methods and properties**", "\n".join(members)]
    return "\n\n".join(parts) + "\n"


def arguments(thing) -> list[str]:
    """The arguments with their defaults. Typed keywords are spelled out."""
    written = []
    for each in inspect.signature(thing).parameters.values():
        if each.name == "self" or each.name.startswith("_"):
            continue
        if each.kind is each.KEYWORD_ONLY and not any(word[0] == "*" for word in written):
            written.append("*")
        options = next(filter(is_typeddict, get_args(each.annotation)), None)
        if options is not None:
            written += [f"{key}=..." for key in options.__annotations__]
            continue
        text = str(each.replace(annotation=each.empty))
        plain = len(text) < 40 and "<" not in text
        written.append(text if plain else f"{each.name}=...")
    return written


def signature(name: str, thing) -> str:
    lines = [f"{name}("]
    for argument in arguments(thing):
        if len(lines[-1]) + len(argument) > LINE:
            lines[-1] = lines[-1].rstrip()
            lines.append("    ")
        lines[-1] += f"{argument}, "
    return "\n".join(lines).removesuffix(", ") + ")"


def own_members(thing):
    for name, member in vars(thing).items() if inspect.isclass(thing) else ():
        function = inspect.isfunction(member) or isinstance(member, classmethod)
        described = function or hasattr(member, "fget") or hasattr(member, "attrname")
        if described and member.__doc__ and not name.startswith("_"):
            call = f"({', '.join(arguments(getattr(thing, name)))})" if function else ""
            summary = markdown(inspect.getdoc(member).split("\n\n")[0])
            yield f"- `{name}{call}`: {' '.join(summary.split())}"


def bullets(text: str) -> str:
    rows = []
    for item in re.split(r"\n(?=\S)", text.strip()):
        name, _, about = item.partition("\n")
        about = " ".join(markdown(about).split())
        rows.append(f"- `{name}`: {about}" if about else f"- {markdown(name)}")
    return "\n".join(rows)


def markdown(text: str) -> str:
    return re.sub(r":\w+:`", "`", text).replace("``", "`")


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
