"""The protocol of the VIEWS prediction challenge (Hegre and others, 2024) on ``data/world``.

    python benchmarks/views.py [YEAR ...] [--draws N] [--model NAME]

State-based deaths on half-degree cells in Africa and the Middle East. All twelve months of a year
are forecast from data up to the October before. Skill is 1 - CRPS / the best benchmark's CRPS.
"""

from timing import SHARED, print_table  # isort: skip

import argparse

import numpy as np
import pandas as pd
from skill import laid_on_grid

from marchland.analysis.forecast.models import POOL, pooled
from marchland.analysis.results.backtest import OURS, YEAR, all_zero, trailing
from marchland.analysis.results.scores import crps

YEARS, HORIZON = (2018, 2019, 2020), 14
# fmt: off
REGION = {
    "Algeria", "Angola", "Benin", "Botswana", "Burkina Faso", "Burundi", "Cameroon",
    "Central African Republic", "Chad", "Comoros", "Congo", "DR Congo (Zaire)", "Djibouti",
    "Egypt", "Equatorial Guinea", "Eritrea", "Ethiopia", "Gabon", "Gambia", "Ghana", "Guinea",
    "Guinea-Bissau", "Ivory Coast", "Kenya", "Kingdom of eSwatini (Swaziland)", "Lesotho",
    "Liberia", "Libya", "Madagascar (Malagasy)", "Malawi", "Mali", "Mauritania", "Morocco",
    "Mozambique", "Namibia", "Niger", "Nigeria", "Rwanda", "Senegal", "Sierra Leone", "Somalia",
    "South Africa", "South Sudan", "Sudan", "Tanzania", "Togo", "Tunisia", "Uganda", "Zambia",
    "Zimbabwe (Rhodesia)",
    "Bahrain", "Iran", "Iraq", "Israel", "Jordan", "Kuwait", "Lebanon", "Oman", "Qatar",
    "Saudi Arabia", "Syria", "Turkey", "United Arab Emirates", "Yemen (North Yemen)",
}
# fmt: on


def state_based(countries=REGION):
    events = pd.read_csv(SHARED / "data/world/events.csv.gz")
    return events[events["country"].isin(countries) & (events["type_of_violence"] == 1)]


def with_neighbors(recent, world):
    """A year of each cell and of the eight around it. Those left off the grid had no deaths."""
    draws = np.zeros((len(world), 9, YEAR))
    for cell, pool in enumerate(draws):
        cells = np.append(world.layer().of(cell), cell)
        pool[: len(cells)] = recent[:, cells].T
    return [draws.reshape(len(world), -1)] * YEAR


def scored(panel, world, year, pool=POOL, draws=1000):
    """The CRPS of each model, summed over the year's cells and months."""
    past = panel.before(panel.calendar.step_of(f"{year - 1}-11"))
    observed = panel.series["deaths"][len(past) :][HORIZON - YEAR : HORIZON]
    recent = past.series["deaths"][-YEAR:]
    forecasts = {
        OURS: pooled(past, world, HORIZON, draws, 0, pool).draws["deaths"][-YEAR:],
        "zero": all_zero(recent, YEAR),
        "conflictology": trailing(recent, YEAR),
        "conflictology_n": with_neighbors(recent, world),
    }
    return {
        name: sum(crps(*month).sum() for month in zip(values, observed, strict=True))
        for name, values in forecasts.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("years", nargs="*", type=int, default=YEARS)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--model")
    asked = parser.parse_args()
    panel, world = laid_on_grid(state_based(), "2020-12")
    pool = {asked.model: 1} if asked.model else POOL
    table = pd.DataFrame({y: scored(panel, world, y, pool, asked.draws) for y in asked.years}).T
    skill = 100 * (1 - table[OURS] / table.drop(columns=OURS).min(axis=1))
    print(f"CRPS summed over {len(world):,} cells and twelve months, and skill in percent\n")
    rows = [[y, *np.round(row).astype(int), f"{skill[y]:.1f}"] for y, row in table.iterrows()]
    print_table(["Year", *table, "Skill"], [*rows, ["Mean", *[""] * 4, f"{skill.mean():.1f}"]])


if __name__ == "__main__":
    main()
