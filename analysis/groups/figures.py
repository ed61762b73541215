"""The paper's figures of locations."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from marchland.analysis.groups.expanding_window import BASELINES, MODELS, year_of
from marchland.analysis.groups.study import GroupStudy
from marchland.analysis.reports.figures import MISSING, panels
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import COLORS, GRAY, Chart, Line, Map, Markers
from marchland.analysis.reports.wording import spoken
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.arrays import Array
from marchland.simulation.distance import haversine_km
from marchland.simulation.rules.armed_groups.projection import wrapped
from marchland.simulation.world import World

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


def ground(study: GroupStudy) -> Districts:
    """What maps are drawn on: the districts, or else the events' sites, to a tenth of a degree."""
    if study.districts is not None and study.districts.world.centers is not None:
        return study.districts
    sites = np.unique(wrapped(study.encounters.points).round(1), axis=1).T
    ids = [f"Latitude {latitude:.1f}, longitude {longitude:.1f}" for latitude, longitude in sites]
    return Districts(World.from_edges([], ids=ids, centers=sites))


def _around(page: Page, points: Array) -> Array:
    """Which of a page's districts lie nearest to some longitudes and latitudes."""
    centers = page.districts.world.centers if page.districts else None
    assert centers is not None
    return np.isin(np.arange(len(centers)), KDTree(centers[:, ::-1]).query(points)[1])


def latest_map(page: Page, active: pd.DataFrame, named: int) -> None:
    """Active actors at the end of the data, the first few named."""
    active = active.assign(label=active["group"].where(np.arange(len(active)) < named, ""))
    markers = [
        Markers(
            "Governments" if governs else "Groups",
            rows[["longitude", "latitude"]],
            names=list(rows["label"]),
            shape="square" if governs else "dot",
            color=COLORS[int(governs)],
        )
        for governs, rows in active.groupby(active["kind"] == "government")
    ]
    caption = "A government acts in many places at once, so its location says little."
    focus = _around(page, active[["longitude", "latitude"]].to_numpy())
    page.maps(caption, Map("Active actors' projected locations", markers=markers, focus=focus))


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
    fits = fits.astype({"year": int})
    years, charts = range(fits["year"].min(), fits["year"].max() + 1), []
    for model, name in shown:
        rows = fits[fits["model"] == model]
        if name in ("beta", "gamma", "eta"):
            rows = rows.assign(**{name: rows[name].where(rows["identified"].astype(bool))})
        fitted = rows[rows["sample"] == 0].set_index("year")[name].reindex(years)
        span = rows[rows["sample"] > 0].groupby("year")[name].agg(["min", "max"]).reindex(years)
        line = Line("Fitted", fitted)
        if span["min"].notna().any():
            line = Line("Fitted", fitted, low=span["min"], high=span["max"])
        title = f"{METHODS[model]}: {spoken(name)}"
        if fitted.notna().any():
            charts.append(Chart(title, years, [line], band_name="Bootstraps"))
    page.charts(caption, *charts)


def errors_by_year(page: Page, study: GroupStudy) -> None:
    """The paper's figure 2 with baselines, and the box plots of its figure 3."""
    errors, rng = study.errors, np.random.default_rng(0)
    years = range(int(errors["year"].min()), int(errors["year"].max()) + 1)
    means = errors.set_index("year").reindex(years)
    lines = [
        Line(label, means[method], kind="solid" if method in MODELS else "dashed")
        for method, label in METHODS.items()
    ]
    page.charts("Each year is predicted from earlier years.", Chart("Mean error, km", years, lines))
    caption = (
        "The four-parameter errors (blue) beside the distances between that year's events (gray), "
        "without outliers."
    )
    with panels(page, caption) as (boxes,):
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
        boxes.set(ylabel="km", ylim=(0, None), xlim=(years[0] - 0.6, years[-1] + 0.6))
        boxes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        boxes.xaxis.set_major_formatter("{x:.0f}")


def error_maps(page: Page, study: GroupStudy) -> None:
    """The maps of the paper's figure 3."""
    focus = _around(page, study.predictions[["longitude", "latitude"]].to_numpy())
    maps = []
    for year, rows in list(study.predictions.groupby("year"))[-MAPPED_YEARS:]:
        title = f"{year}: {rows[MODELS[1]].mean():,.0f} km"
        rows = rows.sample(min(len(rows), MAPPED_EVENTS), random_state=0)
        columns = ["predicted_longitude", "predicted_latitude", "longitude", "latitude"]
        ends = rows[columns].to_numpy().reshape(-1, 2, 2)
        markers = [
            Markers("Event", ends[:, 1], shape="speck", color=COLORS[0], routes=list(ends)),
            Markers("Predicted place", ends[:, 0], shape="speck", color=COLORS[1]),
        ]
        maps.append(Map(title, markers=markers, focus=focus))
    caption = (
        "Lines run from predicted places to the events in the latest years, for up to "
        f"{MAPPED_EVENTS} events a year. Each title gives the year's mean error."
    )
    page.maps(caption, *maps, alike=True)


def track(page: Page, study: GroupStudy, name: str, label: str) -> None:
    """The paper's figure 4: one actor's events and projections, at up to eight dates."""
    encounters, yearly = study.encounters, study.yearly
    actor = encounters.actors.index(name)
    own = encounters.take((encounters.sides == actor).any(axis=1))
    # As (event, 2) and (sample, date, 2), in longitude and latitude.
    points = wrapped(own.points)[::-1].T
    located = np.moveaxis(yearly.located[:, 1, ::-1, actor], 1, -1)
    dates = np.flatnonzero(np.isfinite(located[0, :, 0]))
    focus, maps = _around(page, points), []
    for date in dates[np.unique(np.linspace(0, len(dates) - 1, 8).round().astype(int))]:
        cutoff = yearly.cutoffs[date : date + 1]
        age = cutoff - own.time
        markers = [
            Markers("Older events", points[age > 365], shape="speck", color=COLORS[5]),
            Markers(
                "Last year's", points[(age > 0) & (age <= 365)], shape="speck", color=COLORS[0]
            ),
            Markers("Bootstraps", located[1:, date], shape="speck", color=COLORS[4]),
            Markers(
                "Projection",
                located[:1, date],
                shape="star",
                color=COLORS[1],
                routes=[located[0, dates[dates <= date]]],
                route_name="Track so far",
            ),
        ]
        title = "Latest" if date == len(yearly.years) else str(year_of(cutoff)[0])
        maps.append(Map(title, markers=markers, focus=focus))
    page.maps(f"{label}: its earlier events, and its projected location.", *maps, alike=True)
