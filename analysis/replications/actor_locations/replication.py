"""Kim, Liu and Desmarais (2023) on their Nigerian battles, or on the invented country."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from marchland.analysis.groups.design import FORMS, NO_DISTANCE
from marchland.analysis.groups.expanding_window import BASELINES, MODELS
from marchland.analysis.groups.groups import locate_groups
from marchland.analysis.groups.regression import PLAIN
from marchland.analysis.groups.report import add_study
from marchland.analysis.groups.study import LOG_FORM, GroupStudy
from marchland.analysis.replications.papers import Replication, data_files
from marchland.analysis.reports.page import Page
from marchland.scenarios.presets.fictional import country_folder

FILES = ("replication/pal_nigeria_events.csv", "replication/ame_nigeria_pairs.csv.gz")
OUTLINE = "nigeria/states.geojson"
SWEEPS = 20_000
Finding = tuple[str, str, str, bool]


def replicate(data: Path | None, *, seed: int = 0, progress: bool = False) -> Replication:
    """Rerun the paper's fits, evaluation and regression, and set its figures beside ours."""
    inputs: tuple[Path, ...] = ()
    if data is None:
        events, districts = (
            country_folder() / name for name in ("events.csv", "districts.geojson")
        )
        study = locate_groups(
            events, districts, regression=True, sweeps=SWEEPS // 10, seed=seed, progress=progress
        )
    else:
        inputs = data_files(data, *FILES)
        outline = data / OUTLINE if (data / OUTLINE).exists() else None
        study = locate_groups(
            inputs[0], outline, pairs=inputs[1], sweeps=SWEEPS, seed=seed, progress=progress
        )
    table = pd.DataFrame(
        [*_locations(study), *_regression(study)],
        columns=["finding", "published", "ours", "verdict"],
    )
    if data is None:
        table["verdict"] = "not comparable: invented data"
        finding = f"This ran on an invented country, so it tests none of the paper. {study.finding}"
    else:
        missed = table["finding"][~table["verdict"]]
        finding = f"{len(table) - len(missed)} of {len(table)} published findings are reproduced."
        finding += f" Not reproduced: {'; '.join(missed)}." if len(missed) else ""
        table["verdict"] = np.where(table["verdict"], "reproduced", "not reproduced")
    page = Page("Projected actor locations, replicated", finding, kind="Replication")
    # The authors' table has none of the columns by which ACLED's files are recognized.
    receipt = study.receipt if data is None else replace(study.receipt, provider="acled")
    page.facts("The invented events" if data is None else "The events", receipt.facts())
    page.heading("Published and ours")
    page.table(
        table.rename(columns=str.capitalize),
        "Published figures are from Kim, Liu and Desmarais (2023), their palsr package and its "
        "notes, and for the areas from Dorff, Gallop and Minhas (2020).",
    )
    points = np.unique(study.encounters.points, axis=1).shape[1]
    page.bullets(
        [
            f"The {len(study.encounters):,} events lie at {points:,} distinct points.",
            "The offset of 0.01 is in the weights' denominator, as in the authors' code. The "
            "article prints it in the exponent.",
            "Opponents' weights sum to one and their events count once, as the article says. The "
            "authors' replication code does neither.",
            "The paper's figure 4 tracks a religious community. Ours tracks a government force.",
            "A missing distance takes the mean. The authors filled it in by regression.",
            "The chains are far shorter than the paper's ten million iterations, and the priors "
            "are ours.",
        ]
    )
    add_study(page, study, None)
    return Replication(page, table, inputs)


def _locations(study: GroupStudy) -> list[Finding]:
    one, four = study.fits
    alpha = one.projection.alpha
    yearly = study.parameters.query("sample == 0 and model == @MODELS[0] and not assumed")
    yearly = yearly.dropna(subset="year")["alpha"].iloc[2:]
    ahead = study.predictions[[*MODELS, *BASELINES]].mean()
    return [
        ("One-parameter alpha", "1.2408", f"{alpha:.4f}", abs(alpha - 1.2408) < 5e-5),
        (
            "Mean error",
            "147 km over 1,540 events",
            f"{one.mean_km:.3f} km over {one.events:,} events",
            (round(one.mean_km), one.events) == (147, 1540),
        ),
        (
            "Gain from four parameters",
            "none (147 km)",
            f"{four.mean_km:.3f} km",
            one.mean_km - four.mean_km < 1,
        ),
        (
            "Gain from four parameters, a year ahead",
            "none that is clear",
            f"{ahead[MODELS[1]]:.0f} km, against {ahead[MODELS[0]]:.0f} km from one",
            ahead[MODELS[1]] > 0.95 * ahead[MODELS[0]],
        ),
        (
            "Yearly alpha",
            "about 0.9 after the first two years",
            f"{yearly.min():.1f} to {yearly.max():.1f}",
            abs(yearly.median() - 0.9) < 0.2,
        ),
    ]


def _regression(study: GroupStudy) -> list[Finding]:
    assert study.regression is not None
    found: list[Finding] = []
    for form, (_, term) in FORMS.items():
        published, within = (-0.15, 0.03) if term == "log_distance_m" else (-1.6e-6, 0.4e-6)
        row = study.coefficient(form, term)
        ours = f"{row['estimate']:.3g} (SE {row['se']:.2g})"
        close = abs(row["estimate"] - published) <= within
        found.append((f"Distance coefficient: {form}", f"about {published:g}", ours, close))
    scores = study.regression.scores.set_index("form")
    for form, roc, recall in ((PLAIN, 0.79, 0.15), (NO_DISTANCE, 0.92, 0.33)):
        ours = "{:.3f} and {:.3f}".format(*scores.loc[form])
        close = np.allclose(scores.loc[form], [roc, recall], rtol=0, atol=0.03)
        found.append(
            (f"ROC and precision-recall areas: {form}", f"{roc} and {recall}", ours, close)
        )
    gains = scores.loc[list(FORMS)] - scores.loc[NO_DISTANCE]
    for column, name in (("roc_area", "ROC"), ("pr_area", "Precision-recall")):
        gain = gains[column]
        ours = f"{gain.min():+.3f} to {gain.max():+.3f}"
        ours += f"; {scores.loc[LOG_FORM, column]:.3f} for {LOG_FORM}"
        found.append(
            (
                f"{name} area with distance",
                "slightly higher in all four forms",
                ours,
                gain.min() > 0,
            )
        )
    curve = study.regression.by_distance.query("form == 'linear, four parameters'")
    near, far = np.interp([50, 500], curve["distance_km"], curve["chance"])
    stated = "0.01 to 0.02, and 0.001 or less"
    close = 0.01 <= near <= 0.02 and round(far, 3) <= 0.001
    return [
        *found,
        ("Chance of conflict at 50 and 500 km", stated, f"{near:.2g} and {far:.2g}", close),
    ]
