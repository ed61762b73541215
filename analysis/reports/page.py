"""One offline HTML file, built from blocks. All text is escaped."""

import base64
import io
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd

from marchland import __version__
from marchland.scenarios.files import PathLike
from marchland.simulation.rule import Basis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
)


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

    def figure(self, figure: "Figure", caption: str) -> None:
        """Add a Matplotlib figure. The caption is also its text for screen readers."""
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=150, pil_kwargs={"compress_level": 3})
        data = base64.b64encode(image.getvalue()).decode("ascii")
        self.blocks.append({"type": "figure", "data": data, "caption": caption})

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
