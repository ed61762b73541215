"""The paper's figures of locations."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from marchland.analysis.groups.expanding_window import BASELINES, MODELS, year_of
from marchland.analysis.groups.study import GroupStudy
from marchland.analysis.reports.figures import COLORS, GRAY, MISSING, panels
from marchland.analysis.reports.maps import DistrictMap
from marchland.analysis.reports.page import Page
from marchland.simulation.distance import haversine_km
from marchland.simulation.rules.armed_groups.projection import wrapped

METHODS = dict(
    zip(
        (*MODELS, *BASELINES),
        ("One parameter", "Four parameters", "Actor's centroid", "Last event", "Overall centroid"),
        strict=True,
    )
)
MAPPED_YEARS = 12
MAPPED_EVENTS = 400
BOX_PAIRS = 2000
CROWDED = 0.03  # As a share of the map's width.


class Backdrop:
    """The districts if there are any, and otherwise the events' sites in gray."""

    def __init__(self, study: GroupStudy) -> None:
        districts = study.districts
        located = districts is not None and districts.world.centers is not None
        self.map = DistrictMap(districts.world, districts.shapes) if districts and located else None
        self.sites = np.unique(wrapped(study.encounters.points).round(2), axis=1)

    def draw(self, axes: Axes, title: str = "") -> None:
        """Draw the ground, to plot longitudes and latitudes over."""
        if self.map is not None:
            self.map.backdrop(axes, title)
            return
        axes.plot(*self.sites[::-1], ".", color=MISSING, markersize=3, zorder=0)
        axes.set_aspect(1 / np.cos(np.radians(self.sites[0].mean())), adjustable="datalim")
        axes.set_axis_off()
        axes.set_title(title)


def latest_map(page: Page, active: pd.DataFrame, numbered: int, ground: Backdrop) -> None:
    """Active actors at the end of the data, the first few numbered."""
    caption = (
        "Active actors' projected locations, sized by their past events and numbered as in the "
        "table. Orange marks governments, which act in many places at once."
    )
    with panels(page, caption, height=5.5) as (axes,):
        ground.draw(axes)
        size = 30 + 400 * np.sqrt(active["past_events"] / active["past_events"].max())
        color = np.where(active["kind"] == "government", COLORS[1], COLORS[0])
        x, y = active["longitude"], active["latitude"]
        axes.scatter(x, y, size, color, alpha=0.45, edgecolors="white")
        points = np.column_stack([x, y])[:numbered]
        crowd = CROWDED * np.ptp(ground.sites, axis=1).max()
        # Actors too close together for separate labels share the label of the first.
        host = np.argmax(np.abs(points[:, None] - points).max(axis=2) <= crowd, axis=1)
        for first in np.unique(host[host]):
            label = ", ".join(map(str, np.flatnonzero(host[host] == first) + 1))
            axes.annotate(label, points[first], ha="center", va="center", size=8, weight="bold")


def parameters_by_year(page: Page, study: GroupStudy) -> None:
    """The paper's figure 1."""
    fits = study.parameters.query("year.notna() and not assumed")
    if fits.empty:
        return
    shown = [
        (MODELS[0], "alpha"),
        *((MODELS[1], name) for name in ("alpha", "beta", "gamma", "eta")),
    ]
    shown.append((MODELS[1], "opponent_share"))
    caption = (
        "Parameters fitted to the years before each year. The band spans the bootstraps. Beta, "
        "gamma and eta are drawn only where opponents have a share, since elsewhere any value fits."
    )
    with panels(page, caption, len(shown), height=2.4) as grid:
        for axes, (model, name) in zip(grid, shown, strict=True):
            rows = fits[fits["model"] == model].astype({"year": int})
            if name in ("beta", "gamma", "eta"):
                rows = rows.assign(**{name: rows[name].where(rows["identified"].astype(bool))})
            span = rows[rows["sample"] > 0].groupby("year")[name].agg(["min", "max"])
            axes.fill_between(span.index, span["min"], span["max"], color=MISSING, linewidth=0)
            axes.plot("year", name, ".-", data=rows[rows["sample"] == 0], color=COLORS[0])
            axes.set_title(f"{METHODS[model]}: {name.replace('_', ' ')}")
            axes.set_xlim(fits["year"].min() - 0.5, fits["year"].max() + 0.5)
            whole_years(axes, 4)


def errors_by_year(page: Page, study: GroupStudy) -> None:
    """The paper's figure 2 with baselines, and the box plots of its figure 3."""
    errors, rng = study.errors, np.random.default_rng(0)
    caption = (
        "Above: each year's mean error, predicted from earlier years. Below: the four-parameter "
        "errors (blue) beside the distances between that year's events (gray), without outliers."
    )
    with panels(page, caption, 2, columns=1) as (means, boxes):
        for (method, label), style in zip(
            METHODS.items(), ("o-", ".--", ":", ":", ":"), strict=True
        ):
            means.plot(errors["year"], errors[method], style, label=label, markersize=4)
        means.legend(ncols=5, loc="lower left", bbox_to_anchor=(0, 1), columnspacing=1)
        for year, rows in study.predictions.groupby("year"):
            points = rows[["latitude", "longitude"]].to_numpy().T
            first, second = rng.integers(len(rows), size=(2, BOX_PAIRS))
            apart = haversine_km(*points[:, first], *points[:, second])[first != second]
            for km, shift, color in ((apart, -0.2, MISSING), (rows[MODELS[1]], 0.2, COLORS[5])):
                boxes.boxplot(
                    km,
                    positions=[year + shift],
                    widths=0.34,
                    showfliers=False,
                    showcaps=False,
                    patch_artist=True,
                    manage_ticks=False,
                    boxprops={"facecolor": color, "edgecolor": GRAY},
                    medianprops={"color": "black"},
                    whiskerprops={"color": GRAY},
                )
        for axes in (means, boxes):
            axes.set(ylabel="km", ylim=(0, None))
            axes.set_xlim(errors["year"].min() - 0.6, errors["year"].max() + 0.6)
            whole_years(axes, 10)


def error_maps(page: Page, study: GroupStudy, ground: Backdrop) -> None:
    """The maps of the paper's figure 3."""
    years = list(study.predictions.groupby("year"))[-MAPPED_YEARS:]
    caption = (
        "Lines run from predicted places (orange) to the events (blue) in the latest years, for "
        f"up to {MAPPED_EVENTS} events a year."
    )
    with panels(page, caption, len(years), columns=4, height=2.1) as grid:
        for axes, (year, rows) in zip(grid, years, strict=True):
            ground.draw(axes, f"{year}: {rows[MODELS[1]].mean():,.0f} km")
            rows = rows.sample(min(len(rows), MAPPED_EVENTS), random_state=0)
            columns = ["predicted_longitude", "predicted_latitude", "longitude", "latitude"]
            ends = rows[columns].to_numpy().reshape(-1, 2, 2)
            axes.add_collection(LineCollection(list(ends), color=GRAY, linewidth=0.4, alpha=0.5))
            for end, color in ((1, COLORS[0]), (0, COLORS[1])):
                axes.plot(*ends[:, end].T, ".", color=color, markersize=3)


def track(page: Page, study: GroupStudy, name: str, label: str, ground: Backdrop) -> None:
    """The paper's figure 4: one actor's events and projections, at up to eight dates."""
    encounters, yearly = study.encounters, study.yearly
    actor = encounters.actors.index(name)
    own = encounters.take((encounters.sides == actor).any(axis=1))
    points, located = wrapped(own.points), yearly.located[:, 1, :, actor]
    dates = np.flatnonzero(np.isfinite(located[0, 0]))
    dates = dates[np.unique(np.linspace(0, len(dates) - 1, 8).round().astype(int))]
    caption = (
        f"{label}: its earlier events (blue, fading with age), its track so far (black), and each "
        "bootstrap's projection (orange). The star is the projection from the events as observed."
    )
    with panels(page, caption, len(dates), columns=4, height=2.1) as grid:
        for axes, date in zip(grid, dates, strict=True):
            cutoff = yearly.cutoffs[date : date + 1]
            ground.draw(axes, "Latest" if date == len(yearly.years) else str(year_of(cutoff)[0]))
            earlier = own.time < cutoff
            fade = np.clip(365 / (cutoff - own.time[earlier]), 0.1, 0.8)
            latitude, longitude = points[:, earlier]
            axes.scatter(longitude, latitude, s=7, c=COLORS[0], alpha=fade, linewidths=0)
            axes.plot(*located[0, ::-1, : date + 1], color="black", linewidth=0.8)
            axes.plot(*located[1:, ::-1, date].T, ".", color=COLORS[4], markersize=5)
            axes.plot(*located[0, ::-1, date], "*", color=COLORS[1], mec="black", mew=0.5, ms=9)


def whole_years(axes: Axes, ticks: int) -> None:
    """Tick the horizontal axis in whole years."""
    axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:.0f}")
