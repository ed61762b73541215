"""Scientific figures, drawn by Matplotlib as inline SVG for wide screens and for phones."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import AxLine
from matplotlib.text import Text
from matplotlib.ticker import LogFormatterSciNotation

from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import COLORS, GRAY
from marchland.analysis.reports.wording import isolated

MISSING = "#c9ced4"
SEQUENTIAL = "YlOrBr"
DIVERGING = "RdBu_r"
WIDTH_INCHES, NARROW_INCHES = 9.0, 3.9
SMALLEST_POINTS = 9.0
TITLE_LETTERS, LABEL_LETTERS = 38, 18  # In a line of a narrow figure.
MOST_VERTICES = 1500  # A panel with more is smaller as pixels than as curves.
STYLE: Any = {
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans"],
    "svg.fonttype": "none",  # The browser sets the text, in any script that it has a font for.
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.edgecolor": GRAY,
    "axes.prop_cycle": cycler(color=COLORS),
    "date.converter": "concise",
    "legend.frameon": False,
    "text.parse_math": False,  # A name with dollar signs stays text.
}


class _Panel(Axes):
    """Axes whose legends keep a name that begins with an underscore, which Matplotlib hides."""

    def keep_names(self) -> None:
        artists: list[Any] = [*self.lines, *self.collections, *self.patches, *self.containers]
        for artist in artists:
            if re.match(
                r"_(?!(child\d+|container\d+|nolegend_)$)", label := artist.get_label() or ""
            ):
                artist.set_label("\N{ZERO WIDTH SPACE}" + label)

    def get_legend_handles_labels(self, legend_handler_map: Any = None) -> Any:
        self.keep_names()
        return super().get_legend_handles_labels(legend_handler_map)

    def legend(self, *entries: Any, **style: Any) -> Legend:
        self.keep_names()
        return super().legend(*entries, **style)


class _Figure(Figure):
    def legend(self, *entries: Any, **style: Any) -> Legend:
        for panel in self.findobj(_Panel):
            panel.keep_names()
        return super().legend(*entries, **style)


@contextmanager
def panels(
    page: Page, caption: str, count: int = 1, *, columns: int = 3, height: float = 3.0
) -> Iterator[list[Axes]]:
    """Yield axes to draw on, in rows ``height`` inches high, then add the figure to the page.

    The page also gets the figure as one narrow column, for phones.
    """
    columns = min(columns, count)
    rows = -(-count // columns)
    # The salt makes a figure's ids repeatable, and different from those of the page's others.
    with mpl.rc_context(STYLE | {"svg.hashsalt": str(len(page.blocks))}), warnings.catch_warnings():
        # Matplotlib only measures the text, so it needs no glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = _Figure(figsize=(WIDTH_INCHES, height * rows), layout="constrained")
        panels = [figure.add_subplot(rows, columns, n + 1, axes_class=_Panel) for n in range(count)]
        yield list(panels)
        for text in figure.findobj(Text):
            text.set_fontsize(max(float(text.get_fontsize()), SMALLEST_POINTS))
        for axes in figure.axes:
            _finish(axes)
        wide = _svg(figure, "wide")
        _stack(figure, panels, columns, height)
        mpl.rcParams["svg.hashsalt"] += "narrow"
        page.figure(wide + _svg(figure, "narrow"), caption)


def _finish(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        # A log axis labels itself in math text, which is switched off.
        if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    vertices = sum(len(line.get_path()) for line in axes.lines)
    for each in axes.collections:
        vertices += sum(map(len, each.get_paths())) + 5 * np.size(each.get_offsets())
    if vertices > MOST_VERTICES:
        for artist in (*axes.collections, *axes.lines):
            artist.set_rasterized(not isinstance(artist, AxLine))  # Which refuses, with a warning.


def _stack(figure: Figure, panels: Sequence[Axes], columns: int, height: float) -> None:
    """Lay a figure out anew for a phone: one panel to a row, wrapped words, and legends below."""
    shown = [axes for axes in panels if axes in figure.axes]
    grid = figure.add_gridspec(len(shown), 1)
    entries: dict[str, Any] = {}
    for place, axes in enumerate(shown):
        axes.set_subplotspec(grid[place])
        _borrow_labels(axes, panels[panels.index(axes) // columns * columns])
        axes.set_title(_wrapped(axes.get_title("left"), TITLE_LETTERS), loc="left")
        axes.set_xlabel(_wrapped(axes.get_xlabel(), TITLE_LETTERS))
        if any(len(name.get_text()) > LABEL_LETTERS for name in axes.get_yticklabels()):
            names = [_wrapped(name.get_text(), LABEL_LETTERS) for name in axes.get_yticklabels()]
            axes.set_yticks(axes.get_yticks(), names)
            height = max(height, 0.17 * sum(name.count("\n") + 1.3 for name in names) + 0.7)
    for legend in figure.findobj(Legend):
        names = [_wrapped(text.get_text(), TITLE_LETTERS) for text in legend.get_texts()]
        entries |= dict(zip(names, legend.legend_handles, strict=True))
        legend.remove()
    across = 2 if all(len(name) <= LABEL_LETTERS for name in entries) else 1
    if entries:
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=across)
    figure.set_size_inches(NARROW_INCHES, height * len(shown) + 0.2 * len(entries) / across)


def _borrow_labels(axes: Axes, first: Axes) -> None:
    """Give a panel the upright labels that it shared with the first of its row."""
    if np.array_equal(axes.get_yticks(), first.get_yticks()):
        axes.set_ylabel(axes.get_ylabel() or first.get_ylabel())
        names = [name.get_text() for name in first.get_yticklabels()]
        if names and not any(name.get_text() for name in axes.get_yticklabels()):
            axes.set_yticks(first.get_yticks(), names)
            axes.tick_params(labelleft=True)


def _wrapped(text: str, letters: int) -> str:
    """Lines that break at spaces, and within a dotted key after a dot."""
    lines = (re.sub(r"(?<=[a-z]\.)(?=[a-z])", "\0 ", line) for line in text.splitlines())
    wrapped = "\n".join(textwrap.fill(line, letters + 2) for line in lines)
    return wrapped.replace("\0 ", "").replace("\0", "")


def _svg(figure: Figure, layout: str) -> str:
    """The figure as an element of a page, which scrolls sooner than shrink its text too far."""
    file = io.StringIO()
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(
        file, format="svg", dpi=150, metadata=unsigned, bbox_inches="tight", pad_inches=0.03
    )
    svg = file.getvalue()
    svg = re.sub(r'(?<=<g) id="[^"]*"|(?<=>)\n *', "", svg[svg.index("<svg") :])
    svg = re.sub(r"(?<=>)[^<>]+(?=</text>)", lambda text: isolated(text[0]), svg)
    points = float(re.findall(r'width="([\d.]+)pt"', svg)[0])
    return f'<div class="plate {layout}" style="--points: {points:.0f}px">{svg}</div>'
