"""Giabbanelli's (2014) sample scenario on a reconstructed map, beside the paper's findings."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from marchland.analysis.cognitive_maps.report import add_map, label
from marchland.analysis.replications.cognitive_maps import experiments
from marchland.analysis.replications.cognitive_maps.experiments import (
    ARMS,
    DEVELOPMENT,
    ENABLER,
    REBELLION,
    RULE,
    falls,
    final,
    modes,
)
from marchland.analysis.replications.frame import Claim, Replication
from marchland.analysis.reports.figures import panels
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import Chart, Line, Map
from marchland.analysis.reports.wording import titled
from marchland.analysis.results.washout import Washout, find_washout
from marchland.analysis.results.workers import progress_bar
from marchland.scenarios.geography.measures import space_measures
from marchland.scenarios.presets.insurgency import (
    ASSUMED_SIGNS,
    insurgency_links,
    insurgency_scenario,
)
from marchland.scenarios.scenario import Scenario
from marchland.simulation.recording import BASELINE, Recording
from marchland.simulation.rule import Basis

RUNS = 10_000
REPLICATES = 100
WEIGHT_DRAWS = 100
OPEN_STARTS = (0.0, 0.25, 0.5)  # For the 15 concepts whose start the paper does not give.
HIGH = 0.7


@dataclass(frozen=True)
class _Case:
    """The experiments from one common start of the concepts that the paper leaves open."""

    scenario: Scenario
    alone: Recording
    arms: dict[str, Recording]


@dataclass(frozen=True)
class _Checks:
    """How much rests on the assumed weights, the couplings, and interventions that never end."""

    redrawn: dict[float, pd.DataFrame]
    coupled: float
    lasting: float
    washouts: list[Washout]


def replicate(
    data: Path | None = None, *, seed: int = 0, progress: bool = False, draws: int = WEIGHT_DRAWS
) -> Replication:
    """Run the paper's scenario. It needs no data, so ``data`` is not read."""
    scenario = insurgency_scenario().with_settings({"run.seed": seed})
    cases: dict[float, _Case] = {}
    redrawn = {}
    with progress_bar("Running the map", len(OPEN_STARTS) + 2, progress) as advance:
        for start in OPEN_STARTS:
            each = scenario.with_settings({f"rules.{RULE}.default_initial": start})
            alone = experiments.without_space(each, RUNS, whole=not cases)
            cases[start] = _Case(each, alone, experiments.on_the_network(each, REPLICATES))
            advance(1)
        for start in (OPEN_STARTS[0], OPEN_STARTS[-1]):
            redrawn[start] = experiments.redrawn_weights(cases[start].scenario, draws, seed)
            advance(1)
    main = cases[OPEN_STARTS[0]]
    economic, security, both = falls(main.arms)
    last = cases[OPEN_STARTS[-1]].scenario
    checks = _Checks(
        redrawn=redrawn,
        coupled=experiments.neighbors_effect(main.scenario, 16),
        lasting=experiments.after_withdrawal(main.scenario, 16),
        washouts=find_washout(last.setup, last.settings.run.steps, [REBELLION]),
    )
    return Replication(
        claims=_claims(main),
        remark="The map is a reconstruction of the paper's. Economic and security support cut "
        f"rebelliousness by {economic:.1f}% and {security:.1f}% alone and by {both:.1f}% together, "
        "where the paper has almost 10%. The verdicts depend on starting values that it leaves "
        "open.",
        reporter=partial(_report, cases, checks),
    )


def _report(cases: dict[float, _Case], checks: _Checks, result: Replication) -> Page:
    main = cases[OPEN_STARTS[0]]
    page = result.start_page(
        "Networked cognitive maps: Giabbanelli (2014)",
        "The paper's figures and table were not available, so these are its words. Here high "
        f"means over {HIGH}, little under 5%, and almost 10% from 8% to 10%. The 15 starting "
        "values that it leaves open are 0; other choices follow below.",
    )
    page.districts = main.scenario.districts
    note = main.scenario.settings.note
    page.caution(f"{note} So this tests the method, and does not reproduce the paper's Table 1.")
    _without_space(page, main.alone)
    _on_the_network(page, main, checks)
    _assumptions(page, cases, checks)
    _the_map(page, main.scenario)
    page.basis(
        [
            Basis("assumed", "The map", note),
            Basis(
                "assumed",
                "Dynamics",
                "One update a step for 100 steps. The transfer is max(0, tanh), since tanh itself "
                "leaves the paper's range of 0 to 1. Concepts with no incoming link keep their "
                "values, and couplings use the mean of the neighbors.",
            ),
            Basis(
                "assumed",
                "Space",
                "A planar small world grown by five rounds of edge iteration. The paper credits "
                "its generator to Zhang and others; that it is this one is not confirmed.",
            ),
        ]
    )
    return page


def _claims(case: _Case) -> list[Claim]:
    rebellion, development = (
        case.alone.values[c].mean(axis=(1, 2)) for c in (REBELLION, DEVELOPMENT)
    )
    found, enabled = modes(final(case.alone, REBELLION)), np.mean(final(case.alone, ENABLER) > HIGH)
    level = final(case.arms[BASELINE], REBELLION).mean()
    economic, security, both = falls(case.arms)
    rows = [
        (
            "Insurgency grows (Figure 9a)",
            "Rises gradually",
            f"From {rebellion[0]:.2f} to {rebellion[-1]:.2f}",
            rebellion[-1] > rebellion[0],
        ),
        (
            "It impairs development (Figure 9b)",
            "Falls",
            f"From {development[0]:.2f} to {development[-1]:.2f}",
            development[-1] < development[0],
        ),
        (
            "Two equally likely outcomes (Figure 9c)",
            "Two equal modes",
            f"{found.share:.0%} near {found.lower:.2f}, the rest near {found.upper:.2f}",
            found.two and 0.4 <= found.share <= 0.6,
        ),
        (
            "The lower outcome is intermediate",
            "Intermediate",
            f"{found.lower:.2f}",
            found.lower <= HIGH,
        ),
        (
            "Geographic enablers are high (Figure 9d)",
            "In most runs",
            f"In {enabled:.0%} of runs",
            enabled > 0.5,
        ),
        ("On the network, insurgency settles high", "High", f"{level:.2f}", level > HIGH),
        (
            "One intervention does little (Table 1)",
            "Little",
            f"Cuts of {economic:.1f}% and {security:.1f}%",
            max(economic, security) < 5,
        ),
        ("Both together cut rebelliousness", "Almost 10%", f"{both:.1f}%", 8 <= both <= 10),
        (
            "Both together beat the sum of the parts",
            "By far",
            f"{both:.1f}% against {economic + security:.1f}%",
            both > economic + security,
        ),
    ]
    return [
        Claim(finding, published, ours, bool(holds)) for finding, published, ours, holds in rows
    ]


def _without_space(page: Page, alone: Recording) -> None:
    page.heading(f"The map by itself, {RUNS:,} times")
    caption = (
        "The counterpart of the paper's Figure 9: the runs over their first 40 steps, and then "
        "their values after 100 steps."
    )
    steps, edges = alone.steps[:41].tolist(), np.linspace(0, 1, 51)
    middles = [f"{middle:.2f}" for middle in edges[:-1] + 0.01]
    charts = [
        Chart(
            titled(c),
            steps,
            [Line.of_draws("Mean", alone.values[c][:41, 0])],
            x_name="Step",
            covers=(0, 1),
        )
        for c in (REBELLION, DEVELOPMENT)
    ]
    for concept in (REBELLION, ENABLER):
        bars = Line("", np.histogram(final(alone, concept), edges)[0], kind="bars")
        title = f"Runs by their final {label(concept)}"
        charts.append(Chart(title, middles, [bars], x_name=titled(concept)))
    page.charts(caption, *charts)


def _on_the_network(page: Page, case: _Case, checks: _Checks) -> None:
    page.heading("Three interventions on the small world")
    world = case.scenario.setup.world
    page.receipt("The space", space_measures(world).facts())
    table = pd.DataFrame(
        {
            label(c): [final(arm, c).mean() for arm in case.arms.values()]
            for c in case.scenario.outcomes
        }
    ).round(3)
    table.insert(0, "arm", list(case.arms))
    table["cut at the end, %"] = [np.nan, *falls(case.arms).round(1)]
    table["cut over the run, %"] = [np.nan, *falls(case.arms, mean=True).round(1)]
    page.table(
        table.rename(columns=titled),
        f"The counterpart of the paper's Table 1: final means over {REPLICATES} replicates, and "
        "the cut in rebelliousness. Development and unemployment end near 0 in the baseline, so "
        "percentages of them would mislead.",
    )
    ends = {arm: case.arms[arm].values[REBELLION][-1, :, 0] for arm in (BASELINE, "both")}
    maps = (
        Map(titled(arm), ends[arm], unit="Rebelliousness", scale="level", named=()) for arm in ends
    )
    page.maps("Final rebelliousness in one replicate.", *maps, alike=True)
    page.text(
        "Couplings change a district's final rebelliousness by "
        f"{checks.coupled:.3f} on average. Fifty steps after both "
        f"interventions end, {checks.lasting:.1f}% is still cut."
    )


def _assumptions(page: Page, cases: dict[float, _Case], checks: _Checks) -> None:
    redrawn = checks.redrawn
    page.heading("How much rests on the assumptions")
    rows = [
        (
            start,
            final(case.arms[BASELINE], REBELLION).mean(),
            *falls(case.arms),
            "two" if modes(final(case.alone, REBELLION)).two else "one",
        )
        for start, case in cases.items()
    ]
    page.table(
        pd.DataFrame(rows, columns=["open start", "baseline", *ARMS, "modes"]),
        "Final rebelliousness and its cut in percent, by the common start of the 15 open concepts.",
        dict.fromkeys(ARMS, ".1f"),
    )
    caption = (
        "Each dot is one map with the 42 assumed weights drawn between 0.25 and 0.9. Above the "
        "line, the two interventions together beat the sum of their parts."
    )
    with panels(page, caption, len(redrawn), height=3.4) as pair:
        for axes, (start, table) in zip(pair, redrawn.items(), strict=True):
            axes.scatter(table.economic + table.security, table.both, s=12, alpha=0.7)
            axes.axline((0, 0), slope=1, color="black", linewidth=0.8)
            axes.set(
                title=f"Open start {start:g}",
                xlabel="Sum of the two cuts, %",
                ylabel="Cut by both, %",
            )
    page.bullets(
        f"From an open start of {start:g}, {table.two_modes.mean():.0%} of {len(table)} such maps "
        f"have two modes and {table.beats_sum.mean():.0%} beat the sum. In "
        f"{(table.two_modes & (table.lower <= HIGH)).mean():.0%}, a lower mode is intermediate."
        for start, table in redrawn.items()
    )
    for washout in checks.washouts:
        page.caution(f"With an open start of {OPEN_STARTS[-1]:g}: {washout.message}")


def _the_map(page: Page, scenario: Scenario) -> None:
    page.heading("The reconstructed map")
    add_map(page, experiments.society(scenario).map)
    rows = [
        (label(a), label(b), weight, status + " (sign assumed)" * ((a, b) in ASSUMED_SIGNS))
        for a, b, weight, status in insurgency_links()
    ]
    page.table(
        pd.DataFrame(rows, columns=["source", "target", "weight", "in the prose"]),
        "Only the weights from terrain to institutional weakness and from resources to the "
        "geographic enabler follow from ratings in the paper.",
    )
