"""Figures as inline SVG, in the sizes and color-blind-safe colors that all reports share."""

import io
import re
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
from matplotlib.ticker import LogFormatterSciNotation

from marchland.analysis.reports.page import Page, isolated
from marchland.simulation.arrays import Array

# Okabe and Ito's palette.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442")
GRAY = "#56616c"
MISSING = "#c9ced4"
SEQUENTIAL = "YlOrBr"
DIVERGING = "RdBu_r"
WIDTH_INCHES = 9.0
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
    """Yield axes to draw on, in rows ``height`` inches high, then add the figure to the page."""
    columns = min(columns, count)
    rows = -(-count // columns)
    # The salt makes a figure's ids repeatable, and different from those of the page's others.
    with mpl.rc_context(STYLE | {"svg.hashsalt": str(len(page.blocks))}), warnings.catch_warnings():
        # Matplotlib only measures the text, so it needs no glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = _Figure(figsize=(WIDTH_INCHES, height * rows), layout="constrained")
        yield [figure.add_subplot(rows, columns, n + 1, axes_class=_Panel) for n in range(count)]
        for axes in figure.axes:
            _finish(axes)
        page.figure(_svg(figure), caption)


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


def _svg(figure: Figure) -> str:
    """The figure as an element of a page."""
    file = io.StringIO()
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(file, format="svg", dpi=150, metadata=unsigned)
    svg = file.getvalue()
    svg = re.sub(r'(?<=<g) id="[^"]*"|(?<=>)\n *', "", svg[svg.index("<svg") :])
    return re.sub(r"(?<=>)[^<>]+(?=</text>)", lambda text: isolated(text[0]), svg)


def band(axes: Axes, x: Array | Sequence, draws: Array, color: str, label: str = "") -> None:
    """Plot the mean and the middle 90% of draws shaped (x, draw)."""
    low, high = np.quantile(draws, [0.05, 0.95], axis=1)
    axes.fill_between(x, low, high, color=color, alpha=0.15, linewidth=0)
    axes.plot(x, draws.mean(axis=1), color=color, label=label)
