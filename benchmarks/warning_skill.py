"""Skill and speed of the weekly warnings on UCDP's events, over rolling origins.

    python benchmarks/warning_skill.py [--paper] [--years 2018 2020] [--seed 0] [--events FILE]

Origins are 12 weeks apart. Each model is trained anew at the first origin of each year, on the
weeks before it, and applied unchanged at that year's other origins. --paper takes several minutes.
"""

import argparse
from itertools import groupby

import pandas as pd
from timing import SHARED, best_of, print_table

from marchland.analysis.warning.backtest import score_origins, summarize
from marchland.analysis.warning.gradients import TOLERANCE
from marchland.analysis.warning.model import WarningModel
from marchland.analysis.warning.outlook import Escalation
from marchland.analysis.warning.presets import design_of
from marchland.analysis.warning.reading import read_weekly

FORMATS = {
    "crps": ".3f",
    "skill": "+.1%",
    "mae": ".2f",
    "coverage": ".1%",
    "width": ".0f",
    "total_coverage": ".1%",
    "escalation_brier": ".4f",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", default=SHARED / "data/world/events.csv.gz")
    parser.add_argument("--years", type=int, nargs=2, default=(2018, 2020))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--paper", action="store_true", help="also score the paper preset")
    given = parser.parse_args()

    series, _ = read_weekly(given.events, until=f"{given.years[1]}-12")
    presets = ["default", "paper"] if given.paper else ["default"]
    designs = {name: design_of(name) for name in presets}
    designs |= {f"{name}, skip alone": design.skip_alone() for name, design in designs.items()}
    origins = range(series.calendar.step_of(f"{given.years[0]}-01-07"), len(series) - 11, 12)

    years, models, seconds = {}, {}, {name: [] for name in designs}
    for year, group in groupby(origins, lambda origin: series.calendar.label(origin)[:4]):
        chosen = list(group)
        for name, design in designs.items():
            taken, models[name] = train(series.before(chosen[0]), design, given.seed)
            seconds[name].append(taken)
        years[year] = score_origins(series, models, chosen, Escalation(), given.seed)

    backtest = pd.concat(years.values(), ignore_index=True)
    first, last = backtest["origin"].iloc[[0, -1]]
    print(f"{len(origins)} origins, with last observed weeks from {first} to {last}\n")
    summary = summarize(backtest).set_index("model")
    print_table(
        ["model", *FORMATS],
        [
            [name, *map(format, row[list(FORMATS)], FORMATS.values())]
            for name, row in summary.iterrows()
        ],
    )
    print()
    skills = {year: summarize(table).set_index("model")["skill"] for year, table in years.items()}
    print_table(
        ["skill", *years],
        [[name, *(f"{s[name]:+.1%}" for s in skills.values())] for name in designs],
    )
    print()
    print_table(
        ["preset", "longest training (s)", "attributions (s)", "countries", "worst shortfall"],
        [[name, f"{max(seconds[name]):.0f}", *explain(models[name], series)] for name in presets],
    )


def train(series, design, seed):
    return best_of(1, lambda: WarningModel.train(series, design, seed))


def explain(model, series):
    ready = model.ready(series)
    seconds, reasons = best_of(1, lambda: model.attribute(ready))
    assert reasons.shortfall() <= TOLERANCE, "the attributions do not add up"
    return f"{seconds:.1f}", len(ready.places), f"{reasons.shortfall():.2%}"


if __name__ == "__main__":
    main()
