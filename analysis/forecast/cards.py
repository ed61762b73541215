"""What the brief says of each district: its card, its reasons and its chart."""

import numpy as np
import pandas as pd

from marchland.analysis.forecast.areas import span
from marchland.analysis.forecast.result import Forecast
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import Chart, Line
from marchland.analysis.reports.wording import Format, between, chance, titled
from marchland.scenarios.data.receipt import counted
from marchland.simulation.rules.events.covariates import PREFIX

PAST_MONTHS = 36
_REASONS = {"groups": "Armed groups", "analog": "The analog model"}


def reason(name: str) -> str:
    """The heading of a part of the expected events."""
    return _REASONS.get(name, titled(name.removeprefix(PREFIX)))


def named(areas: pd.DataFrame, level: str, result: Forecast) -> pd.DataFrame:
    """The first columns of a table of areas: each one's name, and what it lies in."""
    table = pd.DataFrame({level.capitalize(): areas["name"]})
    if level == "district" and areas["province"].notna().any():
        table["Province"] = areas["province"]
    if level != "country" and "country" in areas and result.regional:
        table["Country"] = areas["country"]
    return table


def outlook_chart(
    result: Forecast, level: str, outcome: str, at: int | slice = slice(None), name: str = ""
) -> Chart:
    """The past and the forecast of one area of a level, or of them all."""
    panel, areas = result.past.panel, result.areas
    past = areas.recorded(panel, outcome)[areas.at(level), -PAST_MONTHS:]
    shown = past.shape[1]
    months = [panel.future.label(step) for step in range(1 - shown, len(result.months) + 1)]
    mean, low, high = (result.monthly(level, f"{outcome}_{end}") for end in ("mean", "q05", "q95"))
    lines = [
        Line("Recorded", past[at], kind="bars" if level == "district" else "observed"),
        Line("Forecast", mean[at].round(2), low=low[at], high=high[at], at=shown),
    ]
    title = f"{name}: {outcome} a month" if name else f"{outcome.capitalize()} a month"
    return Chart(title, months, lines, covers=(0, 1), band_name="9 futures in 10")


def _parts(result: Forecast) -> pd.DataFrame:
    """The expected events of each district by reason, without reasons that are nowhere."""
    parts = result.reasons.loc[:, "own_history":]
    return parts.loc[:, parts.any()].rename(columns=reason)


def add_reasons(page: Page, result: Forecast, listed: int) -> None:
    """The stories of the districts with the most expected events, and their reasons in numbers."""
    worst = result.districts.nlargest(listed, "events_mean")
    parts = _parts(result).loc[worst.index].round(1) + 0.0
    parts = parts.loc[:, parts.any()]
    page.heading("Why")
    page.bullets(worst["name"].head(listed // 2) + ": " + worst["summary"].head(listed // 2))
    table = pd.DataFrame({"District": worst["name"], "Expected events": worst["events_mean"]})
    caption = (
        "Expected events, split by what they go with. The parts add up from zero, and one below "
        "zero lowers the forecast. Neighbors includes the trend in the districts around. These "
        "are patterns in the data, not causes."
    )
    formats = {"Expected events": ",.1f"} | dict.fromkeys(parts, "+,.1f")
    table = pd.concat([table, parts], axis=1)
    page.table(table, caption, formats, districts=worst["district"])


def add_cards(page: Page, result: Forecast) -> None:
    """Every district's history, forecast, people exposed and reasons."""
    rows, stretch = result.districts, counted(len(result.months), "month")

    def ranges(outcome: str) -> list[str]:
        return list(map(between, rows[f"{outcome}_q05"], rows[f"{outcome}_q95"]))

    outlook = {
        "Expected events": rows["events_mean"],
        "Chance of any event": rows["events_chance_1"],
        "Events, 90% range": ranges("events"),
        "Chance of a sharp rise": rows["escalation_chance"],
    }
    past = {"Events": rows["events_before"]}
    if "deaths" in result.futures.draws:
        outlook["Expected deaths"] = rows["deaths_mean"]
        outlook["Deaths, 90% range"] = ranges("deaths")
        outlook["Chance of 25+ deaths"] = rows["deaths_chance_25"]
        past["Deaths"] = rows["deaths_before"]
    people = {"Population": rows["population"]} if "population" in rows else {}
    if result.exposed is not None:
        outlook = (
            dict(list(outlook.items())[:2]) | {"People exposed": rows["exposed_mean"]} | outlook
        )
        people["Exposed, 90% range"] = ranges("exposed")
        people[f"Exposed, last {stretch}"] = rows["exposed_before"]
    reasons = _parts(result).round(2) + 0.0
    sections = {
        span(result.months): outlook,
        f"Recorded in the last {stretch}": past,
        "People": people,
        "The expected events go with": reasons,
        **_since_previous(result),
    }
    formats: dict[str, Format] = {name: chance for name in outlook if name.startswith("Chance")}
    formats |= {"People exposed": ",.0f"} | dict.fromkeys(reasons, "+,.2f")
    page.cards(
        {heading: pd.DataFrame(each) for heading, each in sections.items() if len(each)},
        formats,
        sentences=[list(rows["summary"])],
        charts=[outlook_chart(result, "district", "events")],
    )


def _since_previous(result: Forecast) -> dict[str, dict[str, np.ndarray]]:
    if result.comparison is None or not (months := result.comparison.shared_months):
        return {}
    changes = result.comparison.changes.set_index("district").loc[list(result.world.ids)]
    figures = {"Previous forecast": changes["previous"], "This forecast": changes["current"]}
    return {f"Expected events, {span(months)}": {k: v.to_numpy() for k, v in figures.items()}}
