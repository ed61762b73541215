"""The look that all figures share: sizes, color-blind-safe colors, and bands over time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation

from marchland.analysis.reports.page import Page
from marchland.simulation.arrays import Array

# Okabe and Ito's palette.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442")
GRAY = "#56616c"
MISSING = "#c9ced4"
SEQUENTIAL = "YlOrBr"
DIVERGING = "RdBu_r"
WIDTH_INCHES = 9.0
STYLE: Any = {
    "font.size": 9.5,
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


@contextmanager
def panels(
    page: Page, caption: str, count: int = 1, *, columns: int = 3, height: float = 3.0
) -> Iterator[list[Axes]]:
    """Yield axes to draw on, in rows ``height`` inches high, then add the figure to the page."""
    columns = min(columns, count)
    rows = -(-count // columns)
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(WIDTH_INCHES, height * rows), layout="constrained")
        yield [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            # A log axis labels itself in math text, which is switched off.
            if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("")
        page.figure(figure, caption)


def band(axes: Axes, x: Array | Sequence, draws: Array, color: str, label: str = "") -> None:
    """Plot the mean and the middle 90% of draws shaped (x, draw)."""
    low, high = np.quantile(draws, [0.05, 0.95], axis=1)
    axes.fill_between(x, low, high, color=color, alpha=0.15, linewidth=0)
    axes.plot(x, draws.mean(axis=1), color=color, label=label)
