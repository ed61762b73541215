"""The paper's 357 columns and its published weights (Tables 1 and 2)."""

from marchland.simulation.rules.analog.layout import CONTEXT_DIVISOR, OUTCOME_DIVISOR, Layout

SECTORS = (
    "agriculture",
    "capacity_building",
    "commerce_and_industry",
    "community_development",
    "education",
    "emergency_assistance",
    "energy",
    "environment",
    "gender",
    "governance",
    "health",
    "security",
    "transport",
    "water_and_sanitation",
)
ACTIVITIES = range(1, 7)  # The paper does not list them.

LAYOUT = Layout(
    outcomes=("deaths", "wounded", "hijacked", "events"),
    context={
        "aid": tuple(
            f"{measure}_{sector}_{activity}"
            for measure in ("budget", "projects")
            for sector in SECTORS
            for activity in ACTIVITIES
        ),
        "population": (
            "population",
            "urban_male",
            "urban_female",
            "rural_male",
            "rural_female",
            "density",
        ),
    },
    own_only=("density",),
)

WEIGHTS = {
    outcome: dict(zip((*LAYOUT.groups, CONTEXT_DIVISOR, OUTCOME_DIVISOR), weights, strict=True))
    for outcome, weights in {
        "deaths": (0.4, 0.1, 0.9, 0.4, 0.1, 0.4, 3, 2),
        "wounded": (0.1, 0.1, 0.1, 0.9, 0.1, 0.4, 3, 3),
        "hijacked": (0.1, 0.4, 0.1, 0.9, 0.9, 0.1, 1, 2),
        "events": (0.1, 0.9, 0.1, 0.1, 0.1, 0.4, 2, 3),
    }.items()
}
