"""The forecast as a brief that an analyst can forward."""

import numpy as np
import pandas as pd

from marchland.analysis.forecast.areas import span
from marchland.analysis.forecast.cards import add_cards, add_reasons, named, outlook_chart, reason
from marchland.analysis.forecast.escalation import MORE
from marchland.analysis.forecast.result import QUIET_MONTHS, RISE, WORTH_LISTING, Forecast, about
from marchland.analysis.forecast.review import MODEL_NAMES, add_changes, add_track_record
from marchland.analysis.forecast.sides import CIVILIANS
from marchland.analysis.reports.disclosure import UNNAMED
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import Map
from marchland.analysis.reports.wording import between, chance, number, percent, titled
from marchland.analysis.results.backtest import OURS, YEAR
from marchland.scenarios.data.receipt import counted, listed
from marchland.simulation.rule import Basis
from marchland.simulation.rules.exposure.rule import EXPOSED, Exposure

LISTED, CHARTED_COUNTRIES = 10, 6
FILES = {
    "summary": "every area and month, with ranges and chances",
    "districts": "the districts, for QGIS",
    "reasons": "each district's expected events, in parts",
    "actors": "the outlook by side",
    "escalation": "each district's chance of a sharp rise",
    "covariates": "what each covariate added",
    "changes": "each district's previous and current outlook",
    "scored": "the previous forecast beside what happened",
    "revisions": "the counts that the source revised",
    "rising": "quiet districts whose risk is rising",
    "unplaced": "the futures of events that no district holds",
    "backtest": "the scores on past months",
}


def brief(result: Forecast) -> Page:
    """The outlook, the places, the sides, what changed, the track record and what is assumed."""
    past, months = result.past, span(result.months)
    title = f"{result.place}: conflict outlook" if result.place else "Conflict outlook"
    page = Page(
        f"{title}, {months}", result.finding, kind="Forecast brief", districts=past.districts
    )
    _add_highlights(page, result)
    for caution in (*_lost_tests(result), *gaps(result)):
        page.caution(caution)
    _add_places(page, result)
    _add_outlook(page, result)
    add_changes(page, result)
    _add_rises(page, result)
    _add_sides(page, result)
    add_reasons(page, result, LISTED)
    add_track_record(page, result)
    add_cards(page, result)
    recorded = (
        "The forecast is of events as this source records them. Violence that goes unreported "
        "is not in it, nor is any news that is not yet in the data. Events that no district holds "
        "are forecast by province or country, and count only in those totals."
    )
    basis = [Basis("observed", "What is counted", recorded), *result.futures.basis]
    if result.exposed is not None:
        sites = result.exposed.sites
        basis += Exposure(residents=sites.residents, sites=sites).basis()
    page.basis(basis)
    page.files({"forecast.xlsx": "a workbook, with a sheet a level and a guide to its columns"})
    page.files({"draws.parquet": "every simulated future", "history.parquet": "the past counts"})
    page.files({result.TABLES[k]: v for k, v in FILES.items() if getattr(result, k) is not None})
    page.receipt("The events", past.receipt.facts())
    page.receipt("The districts", past.districts.facts())
    return page


def _add_highlights(page: Page, result: Forecast) -> None:
    whole = result.totals("all").iloc[0]
    labels = {name: f"Expected {name}" for name in result.futures.draws}
    if result.exposed is not None:
        labels[EXPOSED] = f"People within {result.settings.radius_km:g} km of an event"
    for name, label in labels.items():
        mean, low, high = (about(whole[f"{name}_{end}"]) for end in ("mean", "q05", "q95"))
        note = f"90% range {low} to {high}"
        if not np.isnan(before := whole[f"{name}_before"]):
            shown = about(before) if name == EXPOSED else number(before)
            note += f". Last {counted(len(result.months), 'month')}: {shown}"
        page.highlight(label, mean, note)


def _lost_tests(result: Forecast) -> list[str]:
    notes = []
    for outcome, winner in result.winning_benchmarks.items():
        ours = result.scores.set_index(["outcome", "model"]).loc[(outcome, OURS)]
        what, rival = outcome.replace(EXPOSED, "people exposed"), MODEL_NAMES[winner["model"]]
        notes.append(
            f'A benchmark wins on {what}. On this history, assuming "{rival.lower()}" had an '
            f"error of {number(winner['crps'])}, against {number(ours['crps'])} for this method. "
            f"Give that assumption at least as much weight as the forecast of {what} below."
        )
    return notes


def gaps(result: Forecast) -> list[str]:
    """What the data lack, which a reader must know before relying on the forecast."""
    past, names = result.past, np.array(result.world.names)
    panel, notes = past.panel, list(filter(None, [past.districts.left_out]))
    known = np.isfinite(panel.series["events"])
    if (months := known.any(axis=1).sum()) < YEAR:
        notes.append(
            f"The history has only {counted(months, 'month')}, so the forecast rests mostly on "
            "patterns from other conflicts."
        )
    for country, seen in pd.DataFrame(known.T).groupby(list(past.countries[: len(names)])):
        if len(seen := np.flatnonzero(seen.any())) and (late := len(panel) - 1 - seen[-1]):
            notes.append(
                f"The data for {country} end in {span([panel.calendar.label(seen[-1])])}, "
                f"{counted(late, 'month')} before the others. Its forecast knows nothing later."
            )
    if not panel.observed.all():
        notes.append(
            f"There are no counts for {listed(list(names[~panel.observed]))}. Each is forecast as "
            "an average district, which says nothing about its own risk, and is left out of the "
            "totals."
        )
    silent = pd.Series(np.nansum(panel.series["events"], axis=0))
    silent = silent.groupby(list(result.world.provinces or [""] * len(names))).sum() == 0
    if len(silent) > 1 and silent.mean() > 0.5:
        notes.append(
            f"The data have no event in {silent.sum()} of the {len(silent)} provinces. If the "
            "download left those out, their low figures mean nothing: give only the boundaries "
            "that it covers."
        )
    if "deaths" not in result.futures.draws:
        notes.append("The data give no deaths, so deaths are not forecast.")
    if result.exposed is not None:
        residents = result.exposed.sites.residents
        notes += [residents.source] * residents.approximate
        if len(unknown := names[np.isnan(residents.totals)]):
            notes.append(f"People exposed leave out {listed(list(unknown))}: population unknown.")
    return notes + result.record.get("covariate_notes", [])


def _add_places(page: Page, result: Forecast) -> None:
    districts, stretch = result.totals("district"), counted(len(result.months), "month")
    maps = [
        Map("Expected events", districts["events_mean"], unit=f"Events in {stretch}"),
        Map("Chance of any event", districts["events_chance_1"], scale="chance"),
    ]
    if result.exposed is not None:
        near = f"People within {result.settings.radius_km:g} km of an event"
        maps.append(Map("People exposed", districts["exposed_mean"], unit=near))
    elif "deaths" in result.futures.draws:
        maps.append(Map("Chance of 25+ deaths", districts["deaths_chance_25"], scale="chance"))
    page.heading("Where")
    page.maps(f"{span(result.months)}, in total.", *maps)
    countries, provinces = result.totals("country"), result.totals("province")
    if len(countries) > 1:
        _add_ranking(page, result, countries, "country", "Each country")
    level = result.past.districts.level
    _add_ranking(page, result, districts, level, f"The {level}s with the most expected events")
    if 1 < len(provinces) < len(districts):
        _add_ranking(
            page, result, provinces, "province", "The provinces with the most expected events"
        )


def _add_ranking(page: Page, result: Forecast, areas: pd.DataFrame, level: str, what: str) -> None:
    areas = areas.nlargest(len(areas) if level == "country" else LISTED, "events_mean")
    page.heading(f"By {level}", 3)
    table = named(areas, level, result)
    table[f"Events, last {counted(len(result.months), 'month')}"] = areas["events_before"]
    formats: dict = {"Chance of 25+ deaths": chance, "People exposed": about}
    for outcome in result.futures.draws:
        table[f"Expected {outcome}"] = areas[f"{outcome}_mean"]
        table[f"Range, {outcome}"] = list(
            map(between, areas[f"{outcome}_q05"], areas[f"{outcome}_q95"])
        )
        formats[f"Expected {outcome}"] = ",.0f" if areas[f"{outcome}_mean"].min() >= 2 else ",.1f"
    ids = areas["district"] if areas["district"].notna().all() else None
    if result.exposed is not None:
        table["People exposed"] = areas["exposed_mean"]
        ends = areas[["exposed_q05", "exposed_q95"]].map(about).to_numpy()
        table["Range, people"] = [low if low == high else f"{low} to {high}" for low, high in ends]
    elif "deaths" in result.futures.draws and ids is not None:
        table["Chance of 25+ deaths"] = areas["deaths_chance_25"]
    caption = f"{what}. Ranges hold 90% of the simulated futures."
    if ids is not None and "deaths" in result.futures.draws:
        caption += " A few very deadly futures can lift expected deaths above the usual outcome."
    page.table(table, caption, formats, districts=ids, bars=["Expected events"])


def _add_outlook(page: Page, result: Forecast) -> None:
    page.heading("The months ahead")
    page.charts(
        f"The whole area: the recorded past, then the mean of {result.settings.draws:,} simulated "
        "futures and the range that holds 90% of them.",
        *(outlook_chart(result, "all", name, 0) for name in result.futures.draws),
    )
    if len(countries := result.totals("country")) > 1:
        worst = countries.nlargest(CHARTED_COUNTRIES, "events_mean")["name"]
        charts = (outlook_chart(result, "country", "events", *each) for each in worst.items())
        page.charts("The countries with the most events, each on its own scale.", *charts)


def _add_rises(page: Page, result: Forecast) -> None:
    page.heading("Where it may get worse")
    rises, stretch = result.track_record.rises, counted(len(result.months), "month")
    text = (
        f"A sharp rise is at least twice the events of the last {stretch}, and at least "
        f"{MORE} more. "
    )
    if not rises:
        text += "Such a list was not tested on this history."
    else:
        text += (
            f"In past tests, {rises['hits']} of the {rises['listed']} districts on such lists had "
            f"one: a hit rate of {percent(rises['hit_rate'])}, where the chances foretold "
            f"{percent(rises['mean_chance'])}. The base rate was {percent(rises['base_rate'])} in "
            f"all districts, and {percent(rises['active_base_rate'])} in those with an event in "
            "the year before."
        )
    page.text(text)
    if len(likeliest := result.escalation[result.escalation["listed"]]):
        table = named(likeliest, "district", result)
        table["Chance of a sharp rise"] = likeliest["chance"]
        table[f"Events, last {stretch}"] = likeliest["events_before"]
        table["A sharp rise is"] = likeliest["threshold"].map("{:,.0f} or more".format)
        formats = {"Chance of a sharp rise": chance}
        caption = "The districts likeliest to see one."
        page.table(table, caption, formats, districts=likeliest["district"], bars=formats)
    _add_quiet(page, result)


def _add_quiet(page: Page, result: Forecast) -> None:
    page.heading("Quiet districts whose risk is rising", 3)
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
    table = named(rising, "district", result)
    table["Chance of an event"] = rising["events_chance_1"]
    table["Times the earlier risk"] = rising["times_earlier"]
    table["What rose most"] = rising["main_reason"].map(reason)
    shown = f"The first {LISTED} of {len(result.rising)}" if len(result.rising) > LISTED else "The"
    formats: dict = {"Times the earlier risk": ".1f", "Chance of an event": chance}
    page.table(table, f"{shown} districts with {rule}.", formats, districts=rising["district"])


def _add_sides(page: Page, result: Forecast) -> None:
    if result.actors is None or result.actors.empty:
        return
    sides = result.actors.head(LISTED)
    table = pd.DataFrame(
        {
            "Side": sides["actor"].replace(CIVILIANS, f"against {CIVILIANS}").map(titled),
            f"Events, last {counted(len(result.months), 'month')}": sides["events_before"],
            "Expected events": sides["events_mean"],
            "Range": list(map(between, sides["events_q05"], sides["events_q95"])),
            "Main other side": sides["main_opponent"].map(titled, na_action="ignore"),
        }
    )
    page.heading("Who is fighting")
    caption = (
        "Each district's expected events, shared out as its own and its neighbors' recent ones "
        "were. An event counts for both its sides, and does not say who began it. Only governments "
        f"and organized groups are named; the rest count as {UNNAMED}."
    )
    page.table(table, caption, {"Expected events": about}, bars=["Expected events"])
