"""The report of ``marchland map``, and a picture of a map."""

from textwrap import shorten

import numpy as np
import pandas as pd

from marchland.analysis.cognitive_maps.fitting import MapFit
from marchland.analysis.cognitive_maps.result import MapStudy
from marchland.analysis.reports.concept_layout import DRAWN_CONCEPTS, add_concepts
from marchland.analysis.reports.figures import COLORS, DIVERGING, GRAY, panels
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import Chart, Line
from marchland.analysis.reports.wording import spoken, titled
from marchland.simulation.rule import Basis
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

ROWS = 15
NAMED = ("concept", "source", "target", "outcome", "loop")
LINES = 6
MAX_CHARTS = 8
PRESET_NAMES = {"paper": "Giabbanelli (2014)", "fcmpy": "FCMpy", "mental_modeler": "Mental Modeler"}
MAX_LABELS = 60


def map_report(study: MapStudy) -> Page:
    """One page on a map."""
    page = Page(study.file.name, study.finding, kind="Cognitive map")
    page.receipt("What was read", study.file.facts())
    page.heading("The map")
    add_map(page, study.run.rule.map)
    if study.fit is not None:
        _fit(page, study.fit)
    _behavior(page, study)
    _what_ifs(page, study)
    _structure(page, study)
    _weights(page, study.weights)
    rule = study.run.rule
    start = rule.default_initial
    usual = start[0] if isinstance(start, np.ndarray) else start
    basis = [
        Basis(
            "assumed",
            "Links",
            "The links and their weights are the judgments in the file. What-ifs follow from "
            "those judgments, and are not estimates of real effects.",
        ),
        Basis(
            "assumed",
            "Dynamics",
            f"The preset for {PRESET_NAMES[study.preset]}, with {rule.inference} inference, a "
            f"{label(rule.transfer)} transfer, memory {rule.memory:g} and gain {rule.gain:g}. "
            f"A run stops once an update changes nothing by over {rule.tolerance:g}. "
            f"Drivers {'keep their starting values' if rule.hold_drivers else 'are not held'}. "
            f"{len(rule.map.concepts) - len(rule.initial)} concepts start at "
            f"{f'{usual:g}' if isinstance(usual, float) else 'a drawn value'}.",
        ),
    ]
    page.basis([*basis, *([study.fit.basis()] if study.fit else [])])
    return page


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    shown = table.head(ROWS).round(3)
    names = {key: shown[key].map(spoken) for key in NAMED if key in shown}
    shown = shown.assign(**names).rename(columns=titled)
    return shown.replace(-0.0, 0.0)


def _rest(table: pd.DataFrame, file: str) -> str:
    return f" These are {ROWS} of {len(table):,}; all are in {file}." if len(table) > ROWS else ""


def _weights(page: Page, weights: pd.DataFrame) -> None:
    page.heading("Weights")
    if "error" not in weights:
        strongest = weights.sort_values("weight", key=abs, ascending=False, kind="stable")
        page.table(_shown(strongest), f"Links, strongest first.{_rest(weights, 'weights.csv')}")
        return
    split = weights[(weights.positive > 0) & (weights.negative > 0)]
    if len(split):
        page.caution(
            f"Experts disagree on the sign of {len(split)} of the links, such as that from "
            f"'{split.source.iloc[0]}' to '{split.target.iloc[0]}'. A small weight there means a "
            "dispute, not a weak effect."
        )
    page.table(
        _shown(weights.sort_values("error", ascending=False, kind="stable").drop(columns="error")),
        "Links, most disputed first, with the number of experts who gave each kind of answer. "
        "Entropy is 0 when all say the same. Low and high hold 90% of the weights from redrawn "
        f"panels.{_rest(weights, 'weights.csv')}",
    )


def _fit(page: Page, fit: MapFit) -> None:
    page.heading("Fit to the cases")
    page.text("The figures, what-ifs and structure on this page use the fitted weights.")
    if fit.ignored:
        page.text(f"Columns that name no concept were not used: {', '.join(fit.ignored)}.")
    if fit.assumed:
        page.caution(
            f"The cases give no values for the drivers {', '.join(fit.assumed)}, so every case "
            "takes their mean starting values. The fitted weights rest on that assumption."
        )
    for outcome in fit.errors.outcome[fit.errors.held_out > fit.errors.before]:
        page.caution(f"On held-out cases, the fit predicts '{outcome}' worse than the prior does.")
    flipped = fit.links[fit.links.prior * fit.links.fitted < 0]
    if len(flipped):
        links = ", ".join(flipped.source[:5] + " → " + flipped.target[:5])
        page.caution(f"The fit reverses the sign of {len(flipped)} of the links: {links}.")
    page.table(
        _shown(fit.errors),
        "Root mean square errors before and after fitting, and with each case held out in turn.",
    )
    page.table(
        _shown(fit.links.sort_values("learned", ascending=False, kind="stable")),
        "Weights with 95% intervals. Learned is the share of the prior's variance that the cases "
        f"removed.{_rest(fit.links, 'fit.csv')}",
        {"Learned": ".0%"},
    )


def _structure(page: Page, study: MapStudy) -> None:
    page.heading("Structure")
    structure = study.structure
    measures, loops = structure.measures, structure.loops
    reinforcing = int((loops.kind == "reinforcing").sum())
    within = "" if structure.longest is None else f" of up to {structure.longest} links (and more)"
    page.text(
        f"Drivers: {measures['drivers']}. Receivers: {measures['receivers']}. Ordinary concepts: "
        f"{measures['ordinary']}. Links per concept: {measures['links_per_concept']:.2f}. "
        f"Feedback loops{within}: {len(loops):,} ({reinforcing:,} reinforcing)."
    )
    concepts, notes = structure.concepts.copy(), study.file.annotations.concepts
    if any("notes" in each for each in notes.values()):
        concepts["notes"] = [
            label(notes.get(name, {}).get("notes", ""), 80) for name in concepts.concept
        ]
    page.table(
        _shown(concepts),
        "Centrality adds the sizes of incoming and outgoing weights. Reach counts the concepts "
        f"downstream.{_rest(concepts, 'concepts.csv')}",
    )
    if len(loops):
        page.table(_shown(loops.head(8)), "The strongest loops, by the product of their weights.")


def _behavior(page: Page, study: MapStudy) -> None:
    page.heading("Behavior")
    run, states = study.run, study.resting_states
    (page.text if run.ending == "fixed point" else page.caution)(study.behavior())
    if study.draws > 1:
        finals = study.concepts[["concept", "final", "final_low", "final_high"]]
        caption = f"Final values: the mean of {study.draws} draws, and the range of 90% of them."
        page.table(_shown(finals), caption + _rest(finals, "concepts.csv"))
        page.text("The rest of this section follows the first draw.")
    driven = run.final[list(run.rule.driven)]
    pinned = int(((driven > 0.95) | (driven < run.rule.bounds[0] + 0.05)).sum())
    if 2 * pinned > len(driven) and run.rule.transfer not in ("bivalent", "trivalent"):
        page.caution(
            f"{pinned} of the {len(driven)} concepts that can change end within 0.05 of a limit, "
            "where what-ifs barely move them. Lower memory and gain, as with --set memory=0.5 "
            "--set gain=0.5."
        )
    path = run.trajectory.head(101)
    moved = (path.max() - path.min()).nlargest(LINES).index
    lines = [Line(titled(label(concept)), path[concept]) for concept in moved]
    chart = Chart("Value", list(path.index), lines, x_name="Update")
    page.charts("The concepts that move most, at each update. All are in trajectory.csv.", chart)
    restless = 1 - states.index.to_numpy().sum()
    found = f"{len(states)} resting states" if len(states) != 1 else "one resting state"
    page.text(
        f"Random starts{' with the same drivers' if run.rule.drivers else ''} lead to {found}"
        + (f", and {restless:.0%} of them never rest." if restless > 1e-9 else ".")
    )
    if len(states) > 1:
        top = states.head(4).T
        top = top.loc[(top.max(axis=1) - top.min(axis=1)).nlargest(10).index]
        top.columns = [f"state {n} ({share:.0%})" for n, share in enumerate(top.columns, 1)]
        caption = "The commonest resting states, on the concepts in which they differ most."
        page.table(_shown(top.reset_index(names="concept")), caption)


def _what_ifs(page: Page, study: MapStudy) -> None:
    page.heading("What-ifs")
    table = study.what_ifs
    for name in study.file.annotations.scenarios:
        if name not in set(table.what_if):
            page.caution(
                f"'{name}' was not run: it holds a concept that this map lacks, or holds one "
                "below 0 while signed is not set."
            )
    if table.empty:
        page.text("None was asked for. Try --push CONCEPT=0.5 or --hold CONCEPT=1.")
    for name, rows in list(table.groupby("what_if", sort=False))[:MAX_CHARTS]:
        page.heading(str(name), 3)
        if rows.ending.iloc[0] != "fixed point" or study.run.ending != "fixed point":
            page.caution("This run or the baseline does not rest, so these are only snapshots.")
        free = rows[~rows.held & (rows.difference.abs() >= 0.0005)]
        free = free.sort_values("difference", key=abs, kind="stable").tail(12)
        if free.empty:
            page.text("No other concept changes by as much as 0.001.")
            continue
        drawn = "draws of the starts and of any" if study.draws > 1 else "redrawn"
        spread = f" Lines hold 90% of {drawn} panels of experts." if "low" in free else ""
        caption = f"The largest changes from the baseline; all are in what_ifs.csv.{spread}"
        with panels(page, caption, height=0.8 + 0.25 * len(free)) as (axes,):
            places, colors = range(len(free)), np.where(free.difference > 0, COLORS[1], COLORS[0])
            axes.barh(places, free.difference, color=colors, height=0.6)
            if spread:
                axes.hlines(places, free.low, free.high, color="black", linewidth=1)
            names = [
                f"{label(c)} ({d:+.3f})" for c, d in zip(free.concept, free.difference, strict=True)
            ]
            axes.set_yticks(places, names)
            axes.axvline(0, color=GRAY, linewidth=0.8)
            axes.set_xlabel("What-if minus baseline")
    if table.what_if.nunique() > MAX_CHARTS:
        page.text("The other what-ifs are in what_ifs.csv.")


def label(name: str, width: int = 40) -> str:
    """A concept's name, short enough for a figure."""
    words = spoken(name)
    return words if len(words) <= width else shorten(words, width, placeholder="") + "…"


def add_map(page: Page, concept_map: ConceptMap) -> None:
    """Add the concepts and their links: with a matrix if they are too many to draw."""
    add_concepts(page, concept_map)
    count = len(concept_map.concepts)
    if count <= DRAWN_CONCEPTS:
        return
    caption = "The weights, with a row for each source and a column for each target."
    with panels(page, caption, height=7.5) as (axes,):
        image = axes.imshow(concept_map.weights, cmap=DIVERGING, vmin=-1, vmax=1)
        axes.figure.colorbar(image, ax=axes, shrink=0.5)
        if count <= MAX_LABELS:
            names = [label(name) for name in concept_map.concepts]
            axes.set_xticks(range(count), names, rotation=90, fontsize=7)
            axes.set_yticks(range(count), names, fontsize=7)
