"""What stays the same while a scenario plays: its map, its fields' scales and its observed past."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from marchland.analysis.app import limits
from marchland.analysis.app.agents import Markers
from marchland.analysis.app.track import Track
from marchland.analysis.app.wording import in_page_words
from marchland.analysis.reports.concept_layout import column
from marchland.analysis.reports.drawing import drawing_of, short
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.rule import Rule
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap
from marchland.simulation.state import Field

LOOK_AHEAD = 36  # Steps that are run to choose a scale, which then stays fixed.
PAST = 12


def describe_stage(
    scenario: Scenario, baseline: Track, steps: int, markers: Markers
) -> dict[str, Any]:
    """A scenario for the browser, with scales that suit the first steps of its baseline."""
    disclosure, ahead = markers.disclosure, min(steps, LOOK_AHEAD)
    values, totals = baseline.stretch(0, ahead), baseline.totals(0, ahead)
    past = observed(scenario)
    facts = scenario.districts.facts()
    if scenario.history is not None:
        facts = {**facts, **scenario.history.receipt.facts()}
    if disclosure.note:
        facts = {**facts, "Armed groups": disclosure.note}
    return {
        "unit": scenario.setup.calendar.unit,
        "districts": _districts(scenario.districts),
        "fields": [
            {
                "name": name,
                "summed": field.count or field.stock,
                "unit": _unit(field, scenario.setup.calendar.unit),
                "scale": _scale(field, values[:, row]),
                "range": _span(totals[:, row]),
                "past": _past_totals(past[name]) if name in past and field.count else [],
            }
            for row, (name, field) in enumerate(baseline.fields.items())
        ],
        "kinds": markers.kinds,
        "trails": markers.trails(),
        "past": [scenario.setup.calendar.label(step) for step in range(-_past_length(scenario), 0)],
        "facts": {name: in_page_words(text) for name, text in facts.items()},
    }


@lru_cache(maxsize=16)
def _districts(districts: Districts) -> dict[str, Any]:
    """Their drawing, with provinces also as a scenario writes them."""
    return drawing_of(districts).description | {"province_keys": districts.world.provinces}


def observed(scenario: Scenario) -> dict[str, Array]:
    """The last periods before step 0, shape (period, district)."""
    series = scenario.history.panel.series if scenario.history else {}
    return {name: values[-PAST - 1 : -1] for name, values in series.items()}


def concept_maps(rules: Mapping[str, Rule]) -> list[dict[str, Any]]:
    """Each cognitive map that is small enough to draw, laid out for a narrow panel."""
    maps = [rule.map for rule in rules.values() if isinstance(rule, CognitiveMap)]
    return [column(each) for each in maps if len(each.concepts) <= limits.CONCEPTS]


def reaches(baseline: Track, arm: Track, first: int, last: int) -> dict[str, list[float]]:
    """For each field, the ends of the scales of a difference: by district, and in total."""
    gaps = arm.stretch(first, last) - baseline.stretch(first, last)
    totals = arm.totals(first, last) - baseline.totals(first, last)
    return {
        name: [reach(gaps[:, row]), reach(totals[:, row])] for name, row in baseline.rows.items()
    }


def reach(values: Array) -> float:
    """A round number no smaller than the largest size among the values."""
    largest = float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
    unit = 10.0 ** np.floor(np.log10(largest))
    return float(f"{next(n for n in (1, 2, 4, 6, 8, 10) if n * unit >= largest * 0.999) * unit:g}")


def _scale(field: Field, values: Array) -> dict[str, Any]:
    low, high = field.bounds or (np.nan, np.nan)
    if np.isfinite(low) and np.isfinite(high):
        return {"low": low, "high": high, "root": False, "open": False}
    high = reach(values)
    signed = bool((values < 0).any())
    skewed = field.count or field.stock or np.isinf(field.bounds or 0).any()
    return {"low": -high if signed else 0, "high": high, "root": bool(skewed), "open": True}


def _unit(field: Field, step: str) -> str:
    if field.stock:
        return "total in the district"
    if field.count:
        return f"number in the {step}"
    low, high = field.limits
    return f"index from {low:g} to {high:g}" if np.isfinite([low, high]).all() else "model's units"


def _span(values: Array) -> list[float]:
    finite = values[np.isfinite(values)]
    return [float(finite.min()), float(finite.max())] if len(finite) else [0, 1]


def _past_totals(past: Array) -> list[float | None]:
    """Each period's total over the districts that have any count."""
    covered = np.isfinite(past).any(axis=0)
    return short(past[:, covered].sum(axis=1)) if covered.any() else []


def _past_length(scenario: Scenario) -> int:
    return min(PAST, len(scenario.history.panel) - 1) if scenario.history else 0
