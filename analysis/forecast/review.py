"""The brief's look back: what changed since the previous forecast, and how forecasts have done."""

import numpy as np
import pandas as pd

from marchland.analysis.forecast.areas import span
from marchland.analysis.forecast.cards import named
from marchland.analysis.forecast.previous import Comparison
from marchland.analysis.forecast.result import Forecast
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import Chart, Line, Map
from marchland.analysis.reports.wording import between, percent, spoken, titled
from marchland.analysis.results.backtest import NEIGHBORHOOD, OURS, YEAR, origins
from marchland.scenarios.data.receipt import counted, listed
from marchland.simulation.rules.exposure.rule import EXPOSED

MOVERS, MISSES = 8, 5
#: A gain in skill of less than this is within the noise of the draws.
LEAST_GAIN = 0.002
MODEL_NAMES: dict[str, str] = {
    OURS: "This forecast",
    "all_zero": "All quiet",
    "last_value": "As just before",
    "last_12_months": "As last year",
    NEIGHBORHOOD: "As last year, with neighbors",
}


def add_changes(page: Page, result: Forecast) -> None:
    """The biggest movers, the source's revisions, and the old forecast beside what happened."""
    if (since := result.comparison) is None:
        return
    page.heading("What changed")
    text = f"The previous forecast used data to {span([since.origin])}. "
    if since.changed_options:
        text += f"These options differ now: {listed(list(map(spoken, since.changed_options)))}. "
    both = since.changes.dropna(subset="previous")
    if not since.shared_months:
        page.text(f"{text}The two forecasts have no month in common.")
    else:
        page.text(text + since.sentence)
        movers, columns = both.head(MOVERS), ["previous", "current", "change"]
        table = named(movers, "district", result).join(movers[columns].rename(columns=titled))
        change = since.changes.set_index("district")["change"].loc[list(result.world.ids)]
        page.maps(
            f"This forecast less the previous one, {span(since.shared_months)}.",
            Map("Change in expected events", change, scale="change", unit="Events"),
        )
        formats = {"Previous": ",.1f", "Current": ",.1f", "Change": "+,.1f"}
        caption = "The biggest movers, in expected events over those months."
        page.table(table, caption, formats, districts=movers["district"], bars=["Change"])
    _add_revisions(page, result, since)
    _add_score(page, result, since)


def _add_revisions(page: Page, result: Forecast, since: Comparison) -> None:
    page.heading("What the source revised", 3)
    if (revisions := since.revisions).empty:
        page.text("No district's count of a past month has changed.")
        return
    events, deaths = (
        revisions[f"{name}_current"] - revisions[f"{name}_previous"]
        for name in ("events", "deaths")
    )
    page.text(
        f"Counts changed in {counted(len(revisions), 'district-month')}: "
        f"{counted(events.clip(0).sum(), 'event')} added and {(-events).clip(0).sum():,.0f} removed"
        + f", and {deaths.sum():+,.0f} deaths in all" * bool(deaths.count())
        + "."
    )
    if since.straddling:
        page.text(
            "Not all of this need be the source's doing. The previous forecast could not count "
            f"{counted(since.straddling, 'record')} whose range of dates ran past its last month."
        )
    largest = revisions.iloc[np.lexsort((-deaths.abs().fillna(0), -events.abs()))[:MISSES]]
    table = named(largest, "district", result).assign(Month=largest["month"])
    for name in result.futures.draws:
        table[f"{titled(name)}, then"] = largest[f"{name}_previous"]
        table[f"{titled(name)}, now"] = largest[f"{name}_current"]
    page.table(table, "The largest revisions.", districts=largest["district"])


def _add_score(page: Page, result: Forecast, since: Comparison) -> None:
    page.heading("Was the previous forecast right?", 3)
    districts = since.scored[since.scored["level"] == "district"]
    if districts.empty:
        page.text("None of its months has been recorded yet.")
        return
    at_stake = districts[(districts["events_q95"] > 0) | (districts["events_observed"] > 0)]
    if len(at_stake):
        page.text(
            f"Of the {counted(len(at_stake), 'district-month')} in which it allowed for events or "
            f"any came, {percent((at_stake['events_outside'] == 0).mean())} were within its range."
        )
    whole = since.scored[since.scored["level"] == "all"]
    if len(whole):
        table = pd.DataFrame({"Month": whole["month"]})
        for name in result.futures.draws:
            table = table.join(_beside(whole, name))
        page.table(table, "The whole area: what it expected, and what was recorded.")
    misses = districts[districts["events_outside"].abs() > 0]
    misses = misses.sort_values("events_outside", key=abs, ascending=False, kind="stable")[:MISSES]
    if len(misses):
        table = named(misses, "district", result).assign(Month=misses["month"])
        caption = "Its worst misses: the counts farthest outside their 90% range."
        page.table(table.join(_beside(misses, "events")), caption, districts=misses["district"])


def _beside(rows: pd.DataFrame, outcome: str) -> pd.DataFrame:
    columns = {
        f"Expected {outcome}": rows[f"{outcome}_mean"],
        f"Range, {outcome}": list(map(between, rows[f"{outcome}_q05"], rows[f"{outcome}_q95"])),
        f"Recorded {outcome}": rows[f"{outcome}_observed"],
    }
    return pd.DataFrame(columns)


def add_track_record(page: Page, result: Forecast) -> None:
    """The backtest, and what each covariate added to it."""
    page.heading("How well it has done")
    if result.backtest.empty:
        needed = f"A test needs {YEAR + len(result.months)} months of history."
        page.text(needed if result.settings.backtest else "The test on past months was skipped.")
        return
    panel, scores = result.past.panel, result.scores
    tried = [panel.calendar.label(each) for each in origins(panel, len(result.months))]
    page.text(
        f"The method was refitted at {counted(len(tried), 'earlier date')} ({span(tried)}), using "
        "only the data up to each, and its forecasts were compared with what followed. So were "
        "the benchmarks of the VIEWS forecasting challenge. Conflict is hard to foresee, and a "
        "gain of a few percent over the best benchmark is usual for a good method."
    )
    if result.covariates is not None:
        page.bullets(_gain(*row) for row in result.covariates.itertuples(index=False))
    outcomes = scores["outcome"].replace(EXPOSED, "people exposed").map(titled)
    table = pd.DataFrame({"Outcome": outcomes, "Method": scores["model"].map(MODEL_NAMES)})
    headings = {
        "crps": "Error (CRPS)",
        "skill": "Gain on best benchmark",
        "coverage": "Districts in range",
        "national_coverage": "Totals in range",
    }
    caption = (
        "The error is a mean over districts and months, or for people over whole forecasts, and "
        "lower is better. The 90% ranges should hold 90% of the time, in recently active districts "
        'and in their sums. "As last year" takes any of a district\'s last 12 months as equally '
        "likely."
    )
    formats: dict = dict.fromkeys(list(headings.values())[2:], ".0%")
    formats[headings["skill"]] = lambda gain: f"{gain:+.1%}" if gain else "best benchmark"
    page.table(table.join(scores[list(headings)].rename(columns=headings)), caption, formats)
    if len(result.months) > 1:
        ours = result.backtest[result.backtest["model"] == OURS]
        skill = 100 * ours.pivot(index="horizon", columns="outcome", values="skill")
        lines = [Line(titled(name), skill[name]) for name in result.futures.draws if name in skill]
        chart = Chart(
            "Gain on the best benchmark, %", list(skill.index), lines, x_name="Months ahead"
        )
        page.charts("Above zero, the method beat every benchmark.", chart)


def _gain(name: str, *gains: float) -> str:
    known = {k: gain for k, gain in zip(("events", "deaths"), gains, strict=True) if gain == gain}
    figures = " and ".join(f"{100 * gain:+.1f} points on {k}" for k, gain in known.items())
    if not known:
        return f"The covariate {name} could not be tested."
    helped = np.mean(list(known.values())) >= LEAST_GAIN
    return f"The covariate {name} {'helped' if helped else 'brought no gain'}: {figures}."
