"""The experiments of Giabbanelli (2014) on the reconstructed map, and checks on its assumptions."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from marchland.analysis.cognitive_maps.running import ONE_PLACE
from marchland.scenarios.presets.insurgency import RATINGS
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.recording import BASELINE, Recording, record_run, simulate
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

RULE = "society"
REBELLION, DEVELOPMENT, ENABLER = "rebelliousness", "economic_development", "geographic_enabler"
ARMS = ("economic", "security", "both")
ASSUMED_RANGE = (0.25, 0.9)


def society(scenario: Scenario) -> CognitiveMap:
    """The scenario's map."""
    rule = scenario.setup.rules[RULE]
    assert isinstance(rule, CognitiveMap)
    return rule


def without_space(scenario: Scenario, runs: int, *, whole: bool = False) -> Recording:
    """Runs of the map by itself, as in the paper's Figure 9. ``whole`` keeps every step."""
    setup = replace(scenario.setup, world=ONE_PLACE)
    steps, outcomes = scenario.settings.run.steps, (REBELLION, DEVELOPMENT, ENABLER)
    return record_run(setup.engine(runs), steps, outcomes, "all" if whole else "final")


def on_the_network(scenario: Scenario, replicates: int) -> dict[str, Recording]:
    """The baseline and the three interventions, as in the paper's Table 1."""
    steps, outcomes = scenario.settings.run.steps, scenario.outcomes
    return simulate(
        scenario.setup, scenario.arms, replicates, steps=steps, outcomes=outcomes, record="final"
    )


def final(recording: Recording, concept: str) -> Array:
    """A concept's last values, in every district and replicate."""
    return recording.values[concept][-1].ravel()


def falls(arms: dict[str, Recording], *, mean: bool = False) -> Array:
    """Each intervention's cut in rebelliousness, in percent: at the end, or over the run."""
    levels = np.array(
        [
            arms[n].totals[REBELLION].mean() if mean else final(arms[n], REBELLION).mean()
            for n in (BASELINE, *ARMS)
        ]
    )
    return 100 * (1 - levels[1:] / np.where(levels[0] > 0, levels[0], np.nan))


@dataclass(frozen=True)
class Modes:
    """The lower and upper groups of some values, and the share in the lower one."""

    lower: float
    upper: float
    share: float
    two: bool


def modes(values: Array) -> Modes:
    """Split values where the variance between the two groups is greatest.

    They count as two modes if each holds a tenth of the values, they lie 0.02 apart, and Ashman's
    D exceeds 4. Splitting one normal or uniform hump in the middle gives 2.6 or 3.5.
    """
    ordered = np.sort(values)
    count, below = len(ordered), np.arange(1, len(ordered))
    gaps = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (count - below))
    low, high = np.split(ordered, [int(gaps.argmax()) + 1])
    apart, share = high.mean() - low.mean(), len(low) / count
    clear = apart > 4 * np.sqrt((low.var() + high.var()) / 2)
    two = bool(clear and apart >= 0.02 and 0.1 <= share <= 0.9)
    return Modes(float(low.mean()), float(high.mean()), share, two)


def redrawn_weights(scenario: Scenario, draws: int, seed: int) -> pd.DataFrame:
    """The findings again with every assumed weight's size drawn from U(0.25, 0.9); a row a draw."""
    random, rows = np.random.default_rng(seed), []
    links = society(scenario).map.links()
    for _ in range(draws):
        sizes = random.uniform(*ASSUMED_RANGE, len(links))
        drawn = [
            [
                source,
                target,
                weight if (source, target) in RATINGS else float(np.copysign(size, weight)),
            ]
            for (source, target, weight), size in zip(links, sizes, strict=True)
        ]
        changed = scenario.with_settings(
            {f"rules.{RULE}.links": drawn, "run.outcomes": [REBELLION]}
        )
        found = modes(final(without_space(changed, 400), REBELLION))
        rows.append((found.two, found.lower, *falls(on_the_network(changed, 2))))
    table = pd.DataFrame(rows, columns=["two_modes", "lower", *ARMS])
    return table.assign(beats_sum=table.both > table.economic + table.security)


def after_withdrawal(scenario: Scenario, replicates: int) -> float:
    """The percentage cut in rebelliousness that is left 50 steps after both interventions end."""
    steps = scenario.settings.run.steps
    ended = {f"interventions.{name}.end": steps for name in ARMS[:2]}
    longer = scenario.with_settings({**ended, "run.steps": steps + 50})
    return float(falls(on_the_network(longer, replicates))[-1])


def neighbors_effect(scenario: Scenario, replicates: int) -> float:
    """The mean size of the change in a district's final rebelliousness that couplings make."""
    apart = scenario.with_settings({f"rules.{RULE}.couplings": []})
    coupled, alone = (
        final(on_the_network(s, replicates)[BASELINE], REBELLION) for s in (scenario, apart)
    )
    return float(np.abs(coupled - alone).mean())
