"""Figures 2 to 4 of Macis and colleagues (2024), and those that go with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.dates import AutoDateLocator
from matplotlib.ticker import MaxNLocator

from marchland.analysis.reports.figures import COLORS, DIVERGING, GRAY, panels
from marchland.analysis.reports.page import Page
from marchland.analysis.warning.explanations import Explanation
from marchland.analysis.warning.outlook import Outlook
from marchland.analysis.warning.series import Weekly

SHOWN_WEEKS = 48
TOP_FEATURES = 10
BOXES: dict[str, Any] = {
    "patch_artist": True,
    "boxprops": {"facecolor": "#d5e9f6", "edgecolor": GRAY},
    "medianprops": {"color": COLORS[0], "linewidth": 2},
    "whiskerprops": {"color": GRAY},
    "showcaps": False,
    "flierprops": {"marker": ".", "markersize": 2, "markeredgecolor": GRAY},
}


def forecast_figure(
    page: Page, outlook: Outlook, places: Sequence[str], observed: Weekly | None = None
) -> None:
    """Figure 2: past deaths, then the median and band. ``observed`` may run past the origin."""
    observed = observed or outlook.series
    bands = outlook.bands().groupby(observed.level)
    weeks = np.arange(len(observed))[max(len(outlook.series) - SHOWN_WEEKS, 0) :]
    ahead = np.array(outlook.weeks, dtype="datetime64[D]")
    caption = "Deaths by week: recorded (blue), and the forecast's median with its 5-95% band."
    with panels(page, caption, len(places), height=2.4) as grid:
        for axes, place in zip(grid, places, strict=True):
            band, deaths = bands.get_group(place), observed.deaths[observed.find(place), weeks]
            axes.fill_between(ahead, band.low, band.high, color=COLORS[1], alpha=0.2, linewidth=0)
            axes.plot(observed.calendar.first_day(weeks), deaths, color=COLORS[0], linewidth=1)
            axes.plot(ahead, band["median"], color=COLORS[1])
            axes.set(title=observed.name(place), ylim=(0, None))
            axes.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=6))
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def feature_figure(page: Page, features: pd.DataFrame) -> None:
    """Figure 3: the most important features, as boxes over places."""
    top = features.iloc[:, :TOP_FEATURES].iloc[:, ::-1]
    caption = (
        "Importance of each feature, where a place's most important one is 1. Boxes span the "
        f"middle half of the {len(features):,} places."
    )
    with panels(page, caption, height=0.9 + 0.3 * top.shape[1]) as (axes,):
        axes.boxplot(top, tick_labels=top.columns, orientation="horizontal", widths=0.6, **BOXES)
        axes.set(xlabel="Importance", xlim=(0, 1.02))


def lag_figure(page: Page, lags: pd.DataFrame) -> None:
    """Figure 4: the importance of each past week, oldest first, as boxes over places."""
    caption = "Importance of each past week, where a place's most important one is 1."
    with panels(page, caption) as (axes,):
        axes.boxplot(lags, positions=lags.columns, manage_ticks=False, widths=0.7, **BOXES)
        axes.set(ylabel="Importance", ylim=(0, 1.02))
        _lag_axis(axes, lags.shape[1])


def signed_figure(page: Page, explanation: Explanation) -> None:
    """One forecast's attributions by feature and past week."""
    grid = explanation.by_lag.head(TOP_FEATURES)
    caption = f"{explanation.place}: deaths that each feature in each past week adds or takes away."
    with panels(page, caption, height=1.0 + 0.25 * len(grid)) as (axes,):
        mesh = axes.pcolormesh(grid.columns, grid.index, grid, cmap=DIVERGING, norm=CenteredNorm())
        axes.figure.colorbar(mesh, ax=axes, label="Deaths", aspect=10, pad=0.02)
        axes.invert_yaxis()
        _lag_axis(axes, grid.shape[1])


def _lag_axis(axes: Axes, lookback: int) -> None:
    ticks = [1, *range(0, lookback + 1, max(lookback // 12, 2))[1:]]
    axes.set(xlim=(lookback + 0.5, 0.5), xticks=ticks, xlabel="Weeks back (1 is the last observed)")
