"""Noticing a map that erases the differences between districts, and finding what restores them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.engine import Setup
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

FLAT = 0.01  # A standard deviation across districts, on concepts that span 0 to 1.
DISTINCT = 0.02
REPLICATES = 4
MAX_STEPS = 200
DAMPINGS = (0.8, 0.7, 0.6, 0.5, 0.4, 0.3)
Cause = Literal["saturated", "drivers fade", "no lasting difference"]


@dataclass(frozen=True, kw_only=True)
class Washout:
    """A map under which districts that start apart end alike.

    Attributes
    ----------
    rule
        The rule's name.
    concepts
        The concepts that end alike.
    level, spread
        The first concept's final mean, and its standard deviation across districts.
    remedy
        Settings of the rule that were tried and keep districts distinct. Empty if none did.
    message
        All of this in words, with what to change.
    """

    rule: str
    concepts: tuple[str, ...]
    cause: Cause
    level: float
    spread: float
    remedy: dict[str, Any]
    message: str


def find_washout(setup: Setup, steps: int, outcomes: Sequence[str] = ()) -> list[Washout]:
    """Check each map in a setup by running four replicates of the baseline for up to 200 steps.

    A concept is washed out if districts start apart but its standard deviation across them ends
    under 0.01. Checked are the concepts among ``outcomes`` and those that other rules read. If
    there are none, a map is washed out when most of its concepts are.

    Parameters
    ----------
    setup
        A scenario's ``setup``.
    steps
        The length of the run.
    outcomes
        The fields that matter.

    Returns
    -------
    list of Washout
        One for each map that washes out, with its ``cause``, ``remedy`` and ``message``.
    """
    maps = {name: rule for name, rule in setup.rules.items() if isinstance(rule, CognitiveMap)}
    if len(setup.world) < 2:
        return []
    setup = replace(setup, draws=None)  # Drawn keys stand at their medians.
    found = (
        _check(setup, name, rule, min(steps, MAX_STEPS), outcomes) for name, rule in maps.items()
    )
    return [each for each in found if each is not None]


def _check(
    setup: Setup, name: str, rule: CognitiveMap, steps: int, outcomes: Sequence[str]
) -> Washout | None:
    def after(steps: int, **keys: Any) -> dict[str, Array]:
        engine = replace(setup, rules={**setup.rules, name: replace(rule, **keys)}).engine(
            REPLICATES
        )
        engine.step(steps)
        return {concept: engine.state[concept] for concept in rule.map.concepts}

    start = after(0, settle_first=False)
    varied = [concept for concept, values in start.items() if _spread(values) >= DISTINCT]
    if not varied or not rule.driven:
        return None
    read = [field for other in setup.rules.values() if other is not rule for field in other.reads]
    watched = [each for each in dict.fromkeys([*outcomes, *read]) if each in rule.driven]
    end = after(steps)
    flat = [each for each in watched or rule.driven if _spread(end[each]) < FLAT]
    if not flat or (not watched and 2 * len(flat) <= len(rule.driven)):
        return None

    def restored(keys: dict[str, Any]) -> float:
        values = after(steps, **keys)
        spreads = [_spread(values[each]) for each in flat]
        return min(spreads) if watched else float(np.median(spreads))

    lasting = [each for each in varied if each in rule.map.drivers]
    cause: Cause = "no lasting difference"
    if _downstream(rule, lasting) & set(flat):
        cause = "saturated" if rule.hold_drivers else "drivers fade"
    tried = ((keys, restored(keys)) for keys in _remedies(rule) if cause != "no lasting difference")
    remedy, gained = next((each for each in tried if each[1] >= DISTINCT), ({}, 0.0))
    level, spread = float(end[flat[0]].mean()), _spread(end[flat[0]])
    others = f", and {len(flat) - 1} more concepts are as even" if len(flat) > 2 else ""
    others = f", and so is {flat[1]}" if len(flat) == 2 else others
    message = (
        f"The map '{name}' washes out the differences between districts: after {steps} steps, "
        f"{flat[0]} is nearly the same everywhere (mean {level:.3f}, standard deviation "
        f"{spread:.2g}){others}. {_advice(name, rule, cause, remedy, gained, flat[0], level)}"
    )
    return Washout(
        rule=name,
        concepts=tuple(flat),
        cause=cause,
        level=level,
        spread=spread,
        remedy=remedy,
        message=message,
    )


def _spread(values: Array) -> float:
    return float(values.std(axis=0).mean())


def _downstream(rule: CognitiveMap, sources: list[str]) -> set[str]:
    """The concepts that these reach, through links or couplings."""
    links = [link[:2] for link in rule.map.links() if link[2]]
    links += [(each.source, each.target) for each in rule.couplings]
    reached = set(sources)
    while more := {target for source, target in links if source in reached} - reached:
        reached |= more
    return reached


def _remedies(rule: CognitiveMap) -> Iterator[dict[str, Any]]:
    """Changes to try, mildest first."""
    held = {} if rule.hold_drivers else {"hold_drivers": True}
    if held:
        yield held
    for level in DAMPINGS:
        lower = {key: level for key in ("memory", "gain") if getattr(rule, key) > level}
        if lower:
            yield {**held, **lower}
    if rule.transfer == "sigmoid" and rule.inference != "rescaled":
        yield {**held, "inference": "rescaled"}
    # Differences also fade along a chain of weak links, above all under a shallow sigmoid.
    for times in (2, 4):
        yield {**held, "steepness": min(times * rule.steepness, 20.0)}


def _advice(
    name: str,
    rule: CognitiveMap,
    cause: Cause,
    remedy: dict[str, Any],
    gained: float,
    concept: str,
    level: float,
) -> str:
    if cause == "no lasting difference":
        useful = [each for each in rule.map.drivers if concept in _downstream(rule, [each])]
        which = f"such as {' or '.join(useful[:2])}" if useful else "which you would have to add"
        return (
            "Only drivers, the concepts with no incoming link, keep their starting values. Give "
            f"district values in rules.{name}.initial to a driver that leads to it, {which}."
        )
    why = {
        "saturated": "Its inputs drown out those that differ, or press it against a limit.",
        "drivers fade": "The drivers that differ between districts are not held, and fade.",
    }[cause]
    if not remedy:
        return (
            f"{why} No memory, gain or steepness that was tried helps: strengthen the links from "
            f"the drivers that differ, or weaken those that hold it at {level:.2f}."
        )
    keys = " and ".join(f"{key} = {json.dumps(value)}" for key, value in remedy.items())
    return f"{why} Set {keys} in rules.{name}: the standard deviation is then {gained:.2g}."
