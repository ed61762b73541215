"""The forecast as a brief that an analyst can forward."""

import numpy as np
import pandas as pd

from marchland.analysis.forecast.result import (
    QUIET_MONTHS,
    REASONS,
    RISE,
    WORTH_LISTING,
    Forecast,
    span,
)
from marchland.analysis.reports.figures import COLORS, GRAY, band, panels
from marchland.analysis.reports.maps import DistrictMap
from marchland.analysis.reports.page import Page, number
from marchland.analysis.results.backtest import OURS, YEAR, origins
from marchland.scenarios.data.receipt import counted, listed
from marchland.simulation.rule import Basis

LISTED, PAST_MONTHS = 10, 36
MODEL_NAMES = {
    OURS: "This forecast",
    "all_zero": "All quiet",
    "last_value": "As last month",
    "last_12_months": "As last year",
}
REASON_NAMES = {
    "own_history": "Own history",
    "neighbors": "Neighbors",
    "groups": "Armed groups",
    "season": "Season",
    "national_trend": "National trend",
}


def brief(result: Forecast) -> Page:
    """The outlook, the places, the reasons, the track record and what is assumed."""
    history = result.history
    page = Page(f"Conflict outlook, {span(result.months)}", result.finding, kind="Forecast brief")
    for caution in _cautions(result):
        page.caution(caution)
    page.facts("The data", history.receipt.facts())
    _add_outlook(page, result)
    _add_places(page, result)
    _add_rising(page, result)
    _add_reasons(page, result)
    _add_track_record(page, result)
    recorded = (
        "The forecast is of events as this source records them. Violence that goes unreported "
        "is not in it, nor is any news that is not yet in the data. Events that no district holds "
        "are forecast by province or country, and count only in those totals."
    )
    page.basis([Basis("observed", "What is counted", recorded), *result.futures.basis])
    page.facts("The districts", history.districts.facts())
    return page


def _cautions(result: Forecast) -> list[str]:
    """What a reader must know before relying on the forecast."""
    notes = []
    for outcome, winner in result.winning_benchmarks.items():
        ours = result.scores.set_index(["outcome", "model"]).loc[(outcome, OURS)]
        notes.append(
            f"A benchmark wins on {outcome}. On this history, assuming "
            f'"{MODEL_NAMES[winner["model"]].lower()}" had an error of {number(winner["crps"])}, '
            f"against {number(ours['crps'])} for this method. Give that assumption at least as "
            f"much weight as the forecast of {outcome} below."
        )
    known = np.isfinite(result.history.panel.series["events"])
    if (months := known.any(axis=1).sum()) < YEAR:
        notes.append(
            f"The history has only {counted(months, 'month')}, so the forecast rests mostly on "
            "patterns from other conflicts."
        )
    if (unseen := np.flatnonzero(~known.any(axis=0))).size:
        names = [result.world.names[each] for each in unseen]
        notes.append(
            f"There are no counts for {listed(names)}. Each is forecast as an average district, "
            "which says nothing about its own risk, and is left out of the totals."
        )
    recorded = pd.Series(np.nansum(result.history.panel.series["events"], axis=0))
    silent = recorded.groupby(list(result.world.provinces or [""] * len(recorded))).sum() == 0
    if len(silent) > 1 and silent.mean() > 0.5:
        notes.append(
            f"The data have no event in {silent.sum()} of the {len(silent)} provinces. If the "
            "download left those out, their low figures mean nothing: give only the boundaries "
            "that it covers."
        )
    if "deaths" not in result.futures.draws:
        notes.append("The data give no deaths, so deaths are not forecast.")
    return notes


def _add_outlook(page: Page, result: Forecast) -> None:
    panel, draws = result.history.panel, result.futures.draws
    shown = min(len(panel), PAST_MONTHS)
    days = panel.future.first_day(np.arange(1 - shown, len(result.months) + 1))
    page.heading("The months ahead")
    caption = (
        "The whole area: the recorded past in gray, then the mean of "
        f"{result.settings.draws:,} simulated futures and the range that holds 90% of them."
    )
    with panels(page, caption, len(draws), height=2.5) as figure:
        for axes, (outcome, values) in zip(figure, draws.items(), strict=True):
            whole = values.sum(axis=1, where=panel.observed[:, None])
            whole += result.unplaced_draws[outcome].sum(axis=1)
            axes.plot(days[:shown], panel.total(outcome)[-shown:], ".-", color=GRAY, ms=3)
            band(axes, days[shown:], whole, COLORS[0])
            axes.plot(days[shown:], whole.mean(axis=1), ".", color=COLORS[0], ms=4)
            axes.set(title=f"{outcome.capitalize()} a month", ylim=(0, None))


def _add_places(page: Page, result: Forecast) -> None:
    districts, provinces = (
        result.totals(level).assign(before=result.recent_events(level))
        for level in ("district", "province")
    )
    worst = list(result.futures.draws)[-1]
    maps = {"events_mean": "Expected events", "events_chance_1": "Chance of any event, %"}
    if result.population is not None:
        maps[f"{worst}_per_100k"] = f"{worst.capitalize()} per 100,000"
    elif worst == "deaths":
        maps["deaths_chance_25"] = "Chance of 25+ deaths, %"
    page.heading("Where")
    atlas = DistrictMap(result.world, result.history.districts.shapes)
    with panels(page, f"{span(result.months)}, in total.", len(maps), height=3.3) as figure:
        for axes, (column, title) in zip(figure, maps.items(), strict=True):
            if "chance" in column:
                atlas.draw(axes, 100 * districts[column].to_numpy(), title, limit=100)
            else:
                atlas.draw(axes, districts[column].to_numpy(), title, skewed=True)
    _add_ranking(page, result, districts, result.history.districts.level)
    if 1 < len(provinces) < len(districts):
        _add_ranking(page, result, provinces, "province")


def _add_ranking(page: Page, result: Forecast, areas: pd.DataFrame, level: str) -> None:
    areas = areas.nlargest(LISTED, "events_mean")
    table = _named(areas, level)
    table[f"Events, last {counted(len(result.months), 'month')}"] = areas["before"]
    formats = {}
    for outcome in result.futures.draws:
        ends = zip(areas[f"{outcome}_q05"], areas[f"{outcome}_q95"], strict=True)
        table[f"Expected {outcome}"] = areas[f"{outcome}_mean"]
        table[f"Range, {outcome}"] = [f"{low:,}\N{EN DASH}{high:,}" for low, high in ends]
        formats[f"Expected {outcome}"] = ",.0f" if areas[f"{outcome}_mean"].min() >= 2 else ",.1f"
    if "deaths" in result.futures.draws:
        table["Chance of 25+ deaths"] = areas["deaths_chance_25"].map(_chance)
        if result.population is not None:
            table["Deaths per 100,000"], formats["Deaths per 100,000"] = (
                areas["deaths_per_100k"],
                ",.1f",
            )
    caption = (
        f"The {level}s with the most expected events. Ranges hold 90% of the simulated futures. "
        "A few very deadly futures can lift expected deaths well above the usual outcome."
    )
    page.table(table, caption, formats)


def _add_rising(page: Page, result: Forecast) -> None:
    page.heading("Quiet districts whose risk is rising")
    if result.rising is None:
        page.text("The history is too short to tell.")
        return
    rule = (
        f"no event in the last {QUIET_MONTHS} months, a chance of one of at least "
        f"{WORTH_LISTING:.0%}, and at least {RISE:g} times the events expected "
        f"{QUIET_MONTHS} months ago, season aside"
    )
    if result.rising.empty:
        page.text(f"None has all of these: {rule}.")
        return
    rising = result.rising.head(LISTED)
    table = _named(rising, "district")
    table["Chance of an event"] = rising["events_chance_1"].map(_chance)
    table["Times the earlier risk"] = rising["times_earlier"]
    table["What rose most"] = rising["main_reason"].map(REASON_NAMES)
    shown = f"The first {LISTED} of {len(result.rising)}" if len(result.rising) > LISTED else "The"
    page.table(table, f"{shown} districts with {rule}.", {"Times the earlier risk": ".1f"})


def _add_reasons(page: Page, result: Forecast) -> None:
    rows = result.reasons.nlargest(LISTED, "expected_events").iloc[::-1]
    parts = rows.loc[:, REASONS[0] :]
    page.heading("Why")
    caption = (
        "Each district's expected events (the dot), split by what they go with. The parts add up "
        "from zero events, and a part left of zero lowers the forecast. Neighbors includes the "
        "trend in the districts around. These are patterns in the data, not causes."
    )
    places, ends = np.arange(len(rows)), np.zeros((2, len(rows)))
    with panels(page, caption, height=1.0 + 0.21 * len(rows)) as (axes,):
        for (name, values), color in zip(parts.items(), COLORS * 2, strict=False):
            side = (values < 0).to_numpy(dtype=int)
            label = REASON_NAMES.get(name, f"The {name} model")
            axes.barh(places, values, left=ends[side, places], color=color, label=label)
            ends[side, places] += values.to_numpy()
        axes.plot(rows["expected_events"], places, "o", color="black", mec="white", ms=6)
        axes.axvline(0, color=GRAY, linewidth=0.8)
        axes.set_yticks(places, list(rows["name"]))
        axes.use_sticky_edges = False
        axes.margins(0.02)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _add_track_record(page: Page, result: Forecast) -> None:
    page.heading("How well it has done")
    if result.backtest.empty:
        needed = f"A test needs {12 + len(result.months)} months of history."
        page.text(needed if result.settings.backtest else "The test on past months was skipped.")
        return
    panel, scores = result.history.panel, result.scores
    tried = [panel.calendar.label(each) for each in origins(panel, len(result.months))]
    page.text(
        f"The method was refitted at {counted(len(tried), 'earlier date')} ({span(tried)}), using "
        "only the events up to each, and its forecasts were compared with what followed. So were "
        "the three benchmarks of the VIEWS forecasting challenge. Conflict is hard to foresee, "
        "and a gain of a few percent over the best benchmark is usual for a good method."
    )
    headings = {
        "crps": "Error (CRPS)",
        "brier": "Error (Brier)",
        "skill": "Gain on best benchmark",
        "coverage": "Districts in range",
        "national_coverage": "Totals in range",
    }
    table = pd.DataFrame(
        {"Outcome": scores["outcome"].str.capitalize(), "Method": scores["model"].map(MODEL_NAMES)}
    ).join(scores[list(headings)].rename(columns=headings))
    caption = (
        "Errors are means over districts and months, and lower is better. CRPS is the error of the "
        "count, and Brier that of the chance of any at all. The 90% ranges should hold 90% of the "
        'months of recently active districts, and of their monthly sums. "As last year" takes any '
        "of a district's last 12 months as equally likely."
    )
    page.table(
        table,
        caption,
        dict(zip(headings.values(), (".3f", ".4f", "+.1%", ".0%", ".0%"), strict=True)),
    )
    by_outcome = result.backtest.groupby("outcome", sort=False)
    caption = "The error by months ahead. A benchmark far above the others is off the scale."
    with panels(page, caption, len(by_outcome), height=2.4) as figure:
        for axes, (outcome, rows) in zip(figure, by_outcome, strict=True):
            for (model, line), color in zip(
                rows.groupby("model", sort=False), COLORS, strict=False
            ):
                style = "o-" if model == OURS else ".--"
                axes.plot(
                    line["horizon"], line["crps"], style, color=color, label=MODEL_NAMES[model]
                )
            ours = rows["crps"][rows["model"] == OURS]
            axes.set_ylim(top=min(axes.get_ylim()[1], 1.6 * ours.max() or 1))
            axes.set(title=f"Error in {outcome} (CRPS)", xlabel="Months ahead")
            axes.locator_params("x", integer=True)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _named(areas: pd.DataFrame, level: str) -> pd.DataFrame:
    table = pd.DataFrame({level.capitalize(): areas["name"]})
    if level == "district" and areas["province"].notna().any():
        table["Province"] = areas["province"]
    return table


def _chance(share: float) -> str:
    """A chance that never claims certainty."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"
