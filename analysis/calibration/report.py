"""A calibration as a report."""

import numpy as np
import pandas as pd

from marchland.analysis.calibration.observations import history_fields
from marchland.analysis.calibration.result import POSTERIOR, SCENARIO, Calibration
from marchland.analysis.reports.figures import panels
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import COLORS, GRAY, Chart, Line, Map
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.reports.wording import between, number, spoken, titled
from marchland.analysis.results.naming import Redaction, add_basis
from marchland.scenarios.data.receipt import listed
from marchland.scenarios.draws import labeled
from marchland.simulation.rule import Basis

DRAWN_KEYS, DRAWN_OUTCOMES, BINS = 9, 4, 40
TIED = 0.8
FILES = {
    SCENARIO: "the scenario, whose replicates use the posterior's draws",
    POSTERIOR: "a row for each draw",
    "keys.csv": "each key's median and interval",
    "fit.csv": "each observed value beside the runs",
}


def calibration_page(result: Calibration) -> Page:
    """The whole report."""
    scenario, observations = result.scenario, result.simulator.observations
    title, districts = scenario.settings.title, scenario.districts
    page = Page(title, result.finding, kind="Calibration", districts=districts)
    add_history(page, scenario)
    shown = Redaction(scenario)
    if result.inferred.missed:
        page.caution(
            f"None of the last round's runs reproduces {shown(listed(result.inferred.missed))}. "
            "The model lacks something there, or a key's range is too narrow."
        )
    _add_keys(page, result)
    page.heading("Simulated beside observed")
    page.text(
        f"The keys were fitted to these very values, from {observations.source}, so a close match "
        "does not show that the model predicts."
        + " To test that, use marchland backtest."
        * ("events" in history_fields(scenario))
    )
    if result.ignored:
        page.text(f"These columns were not used: {shown(listed(result.ignored, 12))}.")
    _add_errors(page, result, shown)
    for at in range(len(observations.fields[:DRAWN_OUTCOMES])):
        _add_outcome(page, result, at, shown)
    page.files(FILES)
    medians = {
        key: result.posterior[key].quantile(interpolation="higher") for key in result.keys["key"]
    }
    at_medians = scenario.with_settings(medians).setup
    rules = {name: rule.basis() for name, rule in at_medians.rules.items()}
    keys = {key: each.basis(key) for key, each in scenario.drawn.items()}
    for key, informed in zip(result.keys["key"], result.keys["informed"], strict=True):
        fitted = "Calibrated to these data, if the rest of the model is right. That shows no cause."
        idle = "The data do not clearly inform it, so its draws rest on the range that was given."
        name = f"The key {key}"
        keys[key] = Basis("fitted", name, fitted) if informed else Basis("assumed", name, idle)
    add_basis(page, scenario, labeled(rules, keys))
    add_districts(page, scenario)
    return page


def _add_keys(page: Page, result: Calibration) -> None:
    keys, posterior = result.keys, result.posterior
    page.heading("What the data say of each key")
    table = {
        "Key": keys["key"],
        "Median": keys["median"],
        "90% interval": list(map(between, keys["low"], keys["high"])),
        "Range given": list(map(between, keys["prior_low"], keys["prior_high"])),
        "Informed by the data": keys["informed"].map({True: "yes", False: "no"}),
    }
    page.table(
        pd.DataFrame(table), f"From {len(posterior):,} draws, and {result.inferred.runs:,} runs."
    )
    shown = keys.sort_values("learned", ascending=False, kind="stable")["key"][:DRAWN_KEYS]
    caption = "The posterior's draws (bars), and what was believed before the data (line)."
    with panels(page, caption, len(shown), height=2.2) as every:
        for axes, key in zip(every, shown, strict=True):
            prior = result.simulator.priors[key]
            values = prior.at((np.arange(4000) + 0.5) / 4000)
            bins = min(BINS, len(posterior) // 8)
            edges = np.linspace(min(values), max(values) + prior.integer, bins + 1)
            cuts = np.unique(edges.round() if prior.integer else edges).tolist()
            axes.hist(posterior[key], cuts, density=True, color=COLORS[0])
            axes.hist(values, cuts, density=True, histtype="step", color=GRAY)
            axes.set(xlabel=key.removeprefix("rules."), yticks=[])
            axes.spines["left"].set_visible(False)
    ties = posterior.corr("spearman").stack()
    pairs = [f"{a} and {b}" for (a, b), tie in ties.items() if a < b and abs(tie) > TIED]  # type: ignore[misc]
    if pairs:
        page.text(
            f"The data tell more of these together than of either alone: {listed(pairs, 5, '; ')}. "
            "Use whole rows of the posterior, and not each key's median."
        )


def _add_errors(page: Page, result: Calibration, shown: Redaction) -> None:
    rows, errors = [], result.errors.to_numpy()
    observations = result.simulator.observations
    for at, (outcome, own) in enumerate(shown.table(result.fit).groupby("outcome", sort=False)):
        inside = own["observed"].between(own["low"], own["high"]).mean()
        rows.append((titled(str(outcome)), len(own), *errors[at], inside))
        if noise := np.sqrt(result.inferred.noise[at]):
            roots = "the square roots of " * bool(observations.counts[at])
            page.text(
                f"Chance in the model cannot explain how far {spoken(str(outcome))} lies from the "
                f"runs. The fit therefore allows for noise of {number(noise)} in {roots}its values."
            )
    columns = ["Outcome", "Values", "Error before", "Error after", "Within 9 runs in 10"]
    page.table(
        pd.DataFrame(rows, columns=columns),
        "Root mean square errors of the runs' mean, with the scenario's own values and the fitted.",
        {columns[-1]: ".0%"},
    )


def _add_outcome(page: Page, result: Calibration, at: int, shown: Redaction) -> None:
    observations, calendar = result.simulator.observations, result.simulator.scenario.setup.calendar
    name, count = titled(shown(observations.fields[at])), observations.counts[at]
    seen = np.isfinite(observations.values[at])[..., None]
    values = (
        observations.values[at, ..., None],
        result.inferred.predicted[at],
        result.inferred.before[at],
    )

    def over(axis: int, total: bool) -> list[np.ndarray]:
        sizes = np.where(seen.any(axis), 1 if total else seen.sum(axis), np.nan)
        return [np.where(seen, each, 0).sum(axis) / sizes for each in values]

    if len(observations.steps) > 1:
        observed, after, before = over(1, count)
        lines = [
            Line.of_draws("Fitted", after),
            Line("Before fitting", before.mean(axis=1), kind="dashed"),
            Line("Observed", observed[:, 0], kind="observed"),
        ]
        labels = [calendar.label(step) for step in observations.steps.tolist()]
        chart = Chart(name, labels, lines, x_name="" if calendar.dated else "Step")
        page.charts(f"The {'sum' if count else 'mean'} over the observed districts.", chart)
    if observations.fields[at] in shown.disclosure.withheld:
        return
    observed, after, _ = (each.mean(axis=1) for each in over(0, False))
    maps = (
        Map(f"{name}, {title}", each, scale="count" if count else "level")
        for title, each in (("observed", observed), ("simulated", after))
    )
    page.maps("Each district's mean over the observed steps.", *maps, alike=True)
