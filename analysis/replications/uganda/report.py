"""The report of a study of space-time events, with the paper's figures."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from marchland.analysis.replications.uganda.result import (
    AXES,
    LOG,
    RAW,
    THINNING,
    SamplerCheck,
    SpaceTimeStudy,
)
from marchland.analysis.reports.figures import COLORS, GRAY, SEQUENTIAL, band, panels
from marchland.analysis.reports.maps import DistrictMap, outlines
from marchland.analysis.reports.page import Page, number
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.rules.national_events.counts import CountModel
from marchland.simulation.rules.national_events.density import NAMES, Density

GRID = 160
SHOWN = 1000
WATER = "#cfe5f5"


def study_page(study: SpaceTimeStudy) -> Page:
    """The whole report."""
    page = Page(study.scenario.settings.title, study.finding, kind="Space-time events")
    add_study(page, study)
    page.basis(study.rule.basis())
    return page


def add_study(page: Page, study: SpaceTimeStudy) -> None:
    """Add every section but the basis."""
    scenario, panel = study.scenario, study.history.panel
    districts = DistrictMap(scenario.setup.world, scenario.districts.shapes)
    add_history(page, scenario)
    add_districts(page, scenario)
    add_time(page, panel.calendar, panel.series["events"].sum(axis=1), study.fits, study.models)
    add_space(page, districts, study.check)
    add_futures(page, study, districts)


def add_time(
    page: Page,
    calendar: Calendar,
    counts: Array,
    fits: Mapping[str, CountModel],
    table: pd.DataFrame,
) -> None:
    """The count models and their fit."""
    page.heading("Events in time")
    page.table(
        table.rename(columns=str.capitalize),
        "Poisson regressions of the national count on its lags. B0 is the intercept. A lower "
        "deviance is a closer fit, and a Poisson count has a dispersion of 1. Diverging is the "
        "share of ten-year runs that explode, with no cap, after a spell at the observed peak.",
        {"Diverging": ".0%", "Deviance": ".1f"}
        | {column.capitalize(): ".4f" for column in table if column.startswith("b")},
    )
    with panels(page, "The national count, and each model's mean one step ahead.") as (axes,):
        days = calendar.first_day(np.arange(len(counts)))
        axes.plot(days, counts, color=GRAY, linewidth=0.8, label="observed")
        for name in (LOG, RAW):
            axes.plot(days, fits[name].means, linewidth=1.2, label=name)
        axes.set_ylabel(f"Events a {calendar.unit}")
        axes.legend()


def add_space(page: Page, districts: DistrictMap, check: SamplerCheck) -> None:
    """The density, its samples and the sampler's diagnostics."""
    density = check.density
    page.heading("Events in space")
    caption = (
        f"Past events, their density on a square-root scale ({NAMES[density.kernel]} kernel, "
        f"{number(density.length_km)} km), the first {SHOWN:,} slice samples, and all of them."
    )
    with panels(page, caption, 4, columns=2, height=4.0) as (past, smooth, first, counted):
        _backdrop(past, districts, density, "Places of past events")
        latitude, longitude = density.plane.restore(density.sites.T).T
        sizes = 2 + 150 * density.shares / density.shares.max()
        past.scatter(longitude, latitude, s=sizes, color=COLORS[1], alpha=0.6, linewidths=0)
        up, across = (np.linspace(*ends, GRID) for ends in (past.get_ylim(), past.get_xlim()))
        places = np.stack(np.meshgrid(up, across, indexing="ij"), axis=-1).reshape(-1, 2)
        edges = (up[::3], across[::3])
        counts = np.histogramdd(check.chains.reshape(-1, 2), bins=edges)[0]
        grids = {
            "Density over land": (smooth, across, up, density.at(places).reshape(GRID, GRID)),
            "Histogram of the samples": (counted, *edges[::-1], counts),
        }
        for title, (axes, x, y, values) in grids.items():
            _backdrop(axes, districts, density, title)
            axes.pcolormesh(
                x, y, np.ma.masked_equal(values, 0), cmap=SEQUENTIAL, norm=PowerNorm(0.5)
            )
        _backdrop(first, districts, density, "Samples")
        latitude, longitude = check.chains[0, :SHOWN].T
        first.scatter(longitude, latitude, s=4, color=COLORS[1], linewidths=0)
    _add_diagnostics(page, check)


def _backdrop(axes: Axes, districts: DistrictMap, density: Density, title: str) -> None:
    districts.backdrop(axes, title)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    if density.land is not None and density.land.water is not None:
        for rings in outlines(density.land.water):
            axes.fill(*rings[0].T, color=WATER, linewidth=0)


def _add_diagnostics(page: Page, check: SamplerCheck) -> None:
    chains, draws, _ = check.chains.shape
    names = ["Axis", "Autocorrelation at lag 1", "Gelman-Rubin", "Geweke", "Worst chain", "Gap"]
    page.table(
        check.table.set_axis(names, axis="columns"),
        f"{chains} slice-sampling chains of {draws:,} places, thinned by {THINNING}. The paper "
        f"asks for an autocorrelation below 0.1, which takes a thinning of {check.thinning_needed} "
        "here, a Gelman-Rubin factor below 1.1 and a Geweke score within 2. That score pools the "
        "chains, since one of eight separate scores passes 2 by chance three times in ten. The gap "
        "is the largest difference in cumulative share from the exact sampler, whose independent "
        "draws the simulations use.",
        {"Gelman-Rubin": ".4f"},
    )
    with panels(page, "Autocorrelation, and the start of one chain.", 3, height=2.4) as row:
        for axis, name in enumerate(AXES):
            row[0].plot(check.correlations[axis, :9], marker=".", label=name)
            row[1 + axis].plot(check.chains[0, :500, axis], linewidth=0.4, color=COLORS[axis])
            row[1 + axis].set(title=name.capitalize(), xlabel="Sample")
        row[0].axhline(0.1, color=GRAY, linewidth=0.6, linestyle="--")
        row[0].set(title="Autocorrelation", xlabel="Lag")
        row[0].legend()


def add_futures(page: Page, study: SpaceTimeStudy, districts: DistrictMap) -> None:
    """The simulated counts and where they fall."""
    panel, futures = study.history.panel, study.futures
    page.heading("Simulated futures")
    page.text(
        f"{study.finding} To place supplies for them, give the folder that marchland run "
        "writes for this scenario to marchland plan."
    )
    caption = "The national count with the mean and middle 90% of futures, and their mean total."
    with panels(page, caption, 2, height=3.6) as (line, where):
        recent = panel.series["events"].sum(axis=1)[-4 * len(futures) :]
        days = panel.future.first_day(np.arange(1 - len(recent), 1 + len(futures)))
        line.plot(days[: len(recent)], recent, color=GRAY, linewidth=0.8, label="observed")
        band(line, days[len(recent) :], futures.sum(axis=1), COLORS[0], "simulated")
        line.set_ylabel(f"Events a {panel.calendar.unit}")
        line.legend()
        districts.draw(where, futures.sum(axis=0).mean(axis=1), "Events by district", skewed=True)
