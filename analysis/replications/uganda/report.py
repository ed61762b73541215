"""The report of a study of space-time events, with the paper's figures."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm

from marchland.analysis.replications.uganda.result import (
    AXES,
    LOG,
    RAW,
    THINNING,
    SamplerCheck,
    SpaceTimeStudy,
)
from marchland.analysis.reports.figures import SEQUENTIAL, panels
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import COLORS, GRAY, Chart, Line, Map, Markers
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.reports.wording import number, titled
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.rules.national_events.counts import CountModel
from marchland.simulation.rules.national_events.density import NAMES

GRID = 160
SHOWN = 1000


def study_page(study: SpaceTimeStudy) -> Page:
    """The whole report."""
    page = Page(study.scenario.settings.title, study.finding, kind="Space-time events")
    add_study(page, study)
    page.basis(study.rule.basis())
    return page


def add_study(page: Page, study: SpaceTimeStudy) -> None:
    """Add every section but the basis."""
    scenario, panel = study.scenario, study.history.panel
    page.districts = scenario.districts
    add_history(page, scenario)
    add_districts(page, scenario)
    add_time(page, panel.calendar, panel.series["events"].sum(axis=1), study.fits, study.models)
    add_space(page, study.check)
    add_futures(page, study)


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
    lines = [Line("Observed", counts, kind="observed")]
    lines += [Line(titled(name), fits[name].means) for name in (LOG, RAW)]
    labels = [calendar.label(step) for step in range(len(counts))]
    caption = "The national count, and each model's mean one step ahead."
    page.charts(caption, Chart(f"Events a {calendar.unit}", labels, lines))


def add_space(page: Page, check: SamplerCheck) -> None:
    """The density, its samples and the sampler's diagnostics."""
    density = check.density
    page.heading("Events in space")
    sites = density.plane.restore(density.sites.T)
    page.maps(
        f"Up to {SHOWN:,} of the places with the most past events, and as many slice samples.",
        _dots("Past events", "A place", sites[np.argsort(-density.shares, kind="stable")]),
        _dots("Samples", "A sample", check.chains[0]),
    )
    caption = (
        f"The density of past events ({NAMES[density.kernel]} kernel, "
        f"{number(density.length_km)} km) beside all the slice samples, on square-root scales."
    )
    samples = check.chains.reshape(-1, 2)
    up, across = np.linspace(samples.min(axis=0), samples.max(axis=0), GRID).T
    places = np.stack(np.meshgrid(up, across, indexing="ij"), axis=-1).reshape(-1, 2)
    edges = (up[::3], across[::3])
    grids = {
        "Density over land": (across, up, density.at(places).reshape(GRID, GRID)),
        "Histogram of the samples": (*edges[::-1], np.histogramdd(samples, bins=edges)[0]),
    }
    with panels(page, caption, len(grids), height=4.0) as pair:
        for axes, (title, (x, y, values)) in zip(pair, grids.items(), strict=True):
            shown = np.ma.masked_equal(values, 0)
            axes.pcolormesh(x, y, shown, cmap=SEQUENTIAL, norm=PowerNorm(0.5), rasterized=True)
            axes.set(title=title, xlabel="Longitude", ylabel="Latitude")
            axes.set_aspect(1 / np.cos(np.radians(up.mean())))
    _add_diagnostics(page, check)


def _dots(title: str, name: str, places: Array) -> Map:
    """A map of the first of some (latitude, longitude) pairs."""
    return Map(title, markers=[Markers(name, places[:SHOWN, ::-1], shape="speck", color=COLORS[1])])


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


def add_futures(page: Page, study: SpaceTimeStudy) -> None:
    """The simulated counts and where they fall."""
    panel, futures = study.history.panel, study.futures
    page.heading("Simulated futures")
    page.text(
        f"{study.finding} To place supplies for them, give the folder that marchland run "
        "writes for this scenario to marchland plan."
    )
    recent = panel.series["events"].sum(axis=1)[-4 * len(futures) :]
    labels = [panel.future.label(step) for step in range(1 - len(recent), 1 + len(futures))]
    lines = [
        Line("Observed", recent, kind="observed"),
        Line.of_draws("Simulated", futures.sum(axis=1), at=len(recent)),
    ]
    chart = Chart(f"Events a {panel.calendar.unit}", labels, lines, band_name="9 futures in 10")
    page.charts("The national count, and the mean of the futures.", chart)
    first = study.located_events.query("replicate == 0")[list(AXES)].to_numpy()
    page.maps(
        f"The futures' mean total, and up to {SHOWN:,} events of the first future.",
        Map("Events by district", futures.sum(axis=0).mean(axis=1), unit="Events"),
        _dots("One future", "A simulated event", first),
    )
