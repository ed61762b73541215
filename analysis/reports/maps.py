"""District maps: shapes where there are any, and otherwise dots on the network."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection, PathCollection
from matplotlib.colors import CenteredNorm, FuncNorm, Normalize, PowerNorm
from matplotlib.path import Path

from marchland.analysis.reports.figures import DIVERGING, GRAY, MISSING, SEQUENTIAL
from marchland.analysis.reports.page import number
from marchland.analysis.reports.shapes import layout, outlines
from marchland.simulation.arrays import Array
from marchland.simulation.world import World


class DistrictMap:
    """Draws values by district. Build it once and use it for each map in a report.

    Parameters
    ----------
    shapes
        Polygons in longitude and latitude, in the world's order, or None.
    """

    def __init__(self, world: World, shapes: Any = None) -> None:
        self.world = world
        self.points = layout(world)
        self.paths = None
        if shapes is not None:
            self.paths = [
                Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))
                for rings in outlines(shapes)
            ]

    def backdrop(self, axes: Axes, title: str = "") -> Collection:
        """Draw the districts in a light gray, to plot longitudes and latitudes over."""
        districts: Collection
        if self.paths is None:
            pairs, _ = self.world.layer().links()
            axes.add_collection(
                LineCollection(list(self.points[pairs]), color=MISSING, lw=0.5, zorder=0)
            )
            size = float(np.clip(5000 / len(self.world), 2, 200))
            x, y = self.points.T
            districts = axes.scatter(x, y, s=size, edgecolors=GRAY, linewidths=0.3)
            axes.margins(0.08)
        else:
            districts = PathCollection(self.paths, edgecolors="#9aa3ac", linewidths=0.15)
            axes.add_collection(districts)
            axes.margins(0.01)
            axes.autoscale_view()
        districts.set_facecolor("#f3f4f6")
        latitude = 0.0 if self.world.centers is None else self.points[:, 1].mean()
        axes.set_aspect(1 / np.cos(np.radians(latitude)))
        axes.set_axis_off()
        axes.set_title(title)
        return districts

    def draw(
        self,
        axes: Axes,
        values: Array,
        title: str = "",
        *,
        diverging: bool = False,
        skewed: bool = False,
        limit: float | None = None,
    ) -> None:
        """Color districts by ``values``, with a legend. Missing values are gray.

        Parameters
        ----------
        diverging
            Blue below zero and red above it.
        skewed
            A square-root scale from zero, for counts.
        limit
            The end of a scale from zero, so that several maps can share one.
        """
        finite = np.asarray(values, dtype=float)[np.isfinite(values)]
        reach = limit or float(np.abs(finite).max(initial=0)) or 1.0
        districts = self.backdrop(axes, title)
        districts.set_array(np.ma.masked_invalid(values))
        colors = mpl.colormaps[DIVERGING if diverging else SEQUENTIAL]
        districts.set_cmap(colors.with_extremes(bad=MISSING))
        if diverging and skewed:
            districts.set_norm(FuncNorm((_signed_root, _signed_square), -reach, reach))
        elif diverging:
            districts.set_norm(CenteredNorm(0, reach))
        elif skewed:
            districts.set_norm(PowerNorm(0.5, 0, reach))
        elif limit:
            districts.set_norm(Normalize(finite.min(initial=0), limit))
        legend = axes.figure.colorbar(districts, ax=axes, location="bottom", shrink=0.8, pad=0.02)
        legend.ax.tick_params(labelsize=8)
        legend.ax.locator_params(nbins=4)
        if skewed:
            shares = (-1, -0.25, 0, 0.25, 1) if diverging else (0, 0.1, 0.4, 1)
            ticks = [_rounded_down(share * reach) for share in shares]
            legend.set_ticks(ticks, labels=[number(tick) for tick in ticks])


def _signed_root(values: Array) -> Array:
    return np.sign(values) * np.sqrt(np.abs(values))


def _signed_square(values: Array) -> Array:
    return values * np.abs(values)


def _rounded_down(value: float) -> float:
    """Toward zero, to one significant digit."""
    unit = 10 ** np.floor(np.log10(abs(value) or 1))
    return float(np.trunc(value / unit) * unit)
