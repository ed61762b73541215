"""One offline HTML file, built from blocks. All text is escaped."""

import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from marchland import __version__
from marchland.scenarios.files import PathLike
from marchland.simulation.rule import Basis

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


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
)
_TEMPLATES.filters["prose"] = lambda text: Markup(isolated(str(escape(text)), "<bdi>", "</bdi>"))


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
    """A field's or column's name as words."""
    return name.replace("_", " ")


class Page:
    """A report: a title, the finding in a sentence or two, then blocks in the order added."""

    def __init__(self, title: str, finding: str, *, kind: str = "") -> None:
        self.title, self.finding, self.kind = title, finding, kind
        self.blocks: list[dict[str, Any]] = []

    def heading(self, text: str, level: int = 2) -> None:
        """Start a section."""
        self.blocks.append({"type": "heading", "text": text, "level": level})

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self.blocks.append({"type": "text", "text": text})

    def caution(self, text: str) -> None:
        """Add a paragraph that the reader must not miss."""
        self.blocks.append({"type": "caution", "text": text})

    def bullets(self, items: Iterable[str]) -> None:
        """Add a list."""
        self.blocks.append({"type": "bullets", "entries": list(items)})

    def facts(self, title: str, facts: Mapping[str, str]) -> None:
        """Add a compact box of labeled facts, such as the receipt for the data."""
        self.blocks.append({"type": "facts", "title": title, "facts": dict(facts)})

    def table(
        self, frame: pd.DataFrame, caption: str = "", formats: Mapping[str, str] | None = None
    ) -> None:
        """Add a table without its index. ``formats`` gives columns a format such as ``.0%``."""
        specs = [(formats or {}).get(column) for column in frame.columns]
        rows = [
            [
                number(cell) if spec is None or pd.isna(cell) else format(cell, spec)
                for cell, spec in zip(row, specs, strict=True)
            ]
            for row in frame.itertuples(index=False)
        ]
        numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
        table = {"columns": list(frame.columns), "rows": rows, "numeric": numeric}
        self.blocks.append({"type": "table", "caption": caption, **table})

    def figure(self, svg: str, caption: str) -> None:
        """Add a figure that ``panels`` drew. The caption is also its text for screen readers."""
        self.blocks.append({"type": "figure", "svg": Markup(svg), "caption": caption})

    def basis(self, items: Iterable[Basis]) -> None:
        """Add the section that tells what was fitted from what was assumed."""
        self.heading("What is fitted and what is assumed")
        order = ("observed", "fitted", "assumed")
        entries = sorted(items, key=lambda item: order.index(item.status))
        self.blocks.append({"type": "basis", "entries": entries})

    def html(self) -> str:
        """The whole page."""
        return _TEMPLATES.get_template("page.html").render(page=self, version=__version__)

    def write(self, path: PathLike) -> None:
        """Save the page."""
        Path(path).write_text(self.html(), encoding="utf-8")
