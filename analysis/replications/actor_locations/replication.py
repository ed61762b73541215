"""Kim, Liu and Desmarais (2023) on their Nigerian battles, or on the invented country."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from marchland.analysis.groups.expanding_window import BASELINES, MODELS
from marchland.analysis.groups.groups import locate_groups
from marchland.analysis.groups.regression import FORMS, NO_DISTANCE, PLAIN
from marchland.analysis.groups.report import add_study
from marchland.analysis.groups.study import LOG_FORM, GroupStudy
from marchland.analysis.replications.frame import Claim, Replication, data_files
from marchland.analysis.reports.page import Page
from marchland.scenarios.presets.fictional import country_folder

FILES = ("replication/pal_nigeria_events.csv", "replication/ame_nigeria_pairs.csv.gz")
OUTLINE = "nigeria/states.geojson"
SWEEPS = 10_000


def replicate(data: Path | None, *, seed: int = 0, progress: bool = False) -> Replication:
    """Rerun the paper's fits, evaluation and regression, and set its figures beside ours."""
    locate = partial(locate_groups, seed=seed, progress=progress)
    if data is None:
        files = (country_folder() / "events.csv", country_folder() / "districts.geojson")
        study = locate(*files, regression=True, sweeps=SWEEPS // 5)
    else:
        events, pairs = data_files(data, *FILES)
        outline = data / OUTLINE if (data / OUTLINE).exists() else None
        study = locate(events, outline, pairs=pairs, sweeps=SWEEPS)
    return Replication(
        claims=[*_locations(study), *_regression(study)],
        invented=data is None,
        remark=study.finding if data is None else "",
        reporter=partial(_report, study),
    )


def _report(study: GroupStudy, result: Replication) -> Page:
    page = result.start_page(
        "Projected actor locations, replicated",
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
            "The paper's figure 4 tracks a religious community. Ours names none.",
            "A missing distance takes the mean. The authors filled it in by regression.",
            "The chains are far shorter than the paper's ten million iterations, and the priors "
            "are ours.",
        ]
    )
    # The authors' table has none of the columns by which ACLED's files are recognized.
    receipt = study.receipt if result.invented else replace(study.receipt, provider="acled")
    page.districts = study.districts
    page.receipt("The events", receipt.facts())
    add_study(page, study)
    return page


def _locations(study: GroupStudy) -> list[Claim]:
    one, four = study.fits
    alpha = one.projection.alpha
    yearly = study.parameters.query("sample == 0 and model == @MODELS[0] and not assumed")
    yearly = yearly.dropna(subset="year")["alpha"].iloc[2:]
    ahead = study.predictions[[*MODELS, *BASELINES]].mean()
    return [
        Claim("One-parameter alpha", "1.2408", f"{alpha:.4f}", abs(alpha - 1.2408) < 5e-5),
        Claim(
            "Mean error",
            "147 km over 1,540 events",
            f"{one.mean_km:.3f} km over {one.events:,} events",
            (round(one.mean_km), one.events) == (147, 1540),
        ),
        Claim(
            "Gain from four parameters",
            "none (147 km)",
            f"{one.mean_km - four.mean_km:.1f} km ({four.mean_km:.0f} km)",
            one.mean_km - four.mean_km < 1,
        ),
        Claim(
            "Gain from four parameters, a year ahead",
            "none that is clear",
            f"{ahead[MODELS[1]]:.0f} km, against {ahead[MODELS[0]]:.0f} km from one",
            ahead[MODELS[1]] > 0.95 * ahead[MODELS[0]],
        ),
        Claim(
            "Yearly alpha",
            "about 0.9 after the first two years",
            f"{yearly.min():.1f} to {yearly.max():.1f}",
            abs(yearly.median() - 0.9) < 0.2,
        ),
    ]


def _regression(study: GroupStudy) -> list[Claim]:
    assert study.regression is not None
    found: list[Claim] = []
    for form, (_, term) in FORMS.items():
        published, within = (-0.15, 0.03) if term == "log_distance_m" else (-1.6e-6, 0.4e-6)
        row = study.coefficient(form, term)
        ours = f"{row['estimate']:.3g} (SE {row['se']:.2g})"
        close = abs(row["estimate"] - published) <= within
        found.append(Claim(f"Distance coefficient: {form}", f"about {published:g}", ours, close))
    scores = study.regression.scores.set_index("form")
    for form, roc, recall in ((PLAIN, 0.79, 0.15), (NO_DISTANCE, 0.92, 0.33)):
        ours = "{:.3f} and {:.3f}".format(*scores.loc[form])
        close = np.allclose(scores.loc[form], [roc, recall], rtol=0, atol=0.03)
        found.append(
            Claim(f"ROC and precision-recall areas: {form}", f"{roc} and {recall}", ours, close)
        )
    gains = scores.loc[list(FORMS)] - scores.loc[NO_DISTANCE]
    for column, name in (("roc_area", "ROC"), ("pr_area", "Precision-recall")):
        gain = gains[column]
        ours = f"{gain.min():+.3f} to {gain.max():+.3f}"
        ours += f"; {scores.loc[LOG_FORM, column]:.3f} for {LOG_FORM}"
        found.append(
            Claim(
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
        Claim("Chance of conflict at 50 and 500 km", stated, f"{near:.2g} and {far:.2g}", close),
    ]
