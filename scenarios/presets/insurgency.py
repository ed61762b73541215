"""A reconstruction of the sample scenario in Giabbanelli (2014).

The paper gives its map only as figures, which were not available. The 24 concepts here are named
in its prose. Of the 44 links, the prose states 17 and implies 9; the other 18 are assumed. Two
weights follow from ratings that it reports, and every other is an assumed 0.5.
"""

from typing import TYPE_CHECKING, Any

from marchland.scenarios.readers.maps.fuzzy import RatingSettings
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

if TYPE_CHECKING:
    from marchland.scenarios.scenario import Scenario

NOTE = (
    "The map is a reconstruction, not the author's. Its 24 concepts come from the paper's prose, "
    "which states 17 of the 44 links and implies 9. The other 18 links, and 42 of the weights, "
    "are assumed. It describes no real place."
)
ASSUMED_WEIGHT = 0.5
# By how well the prose supports them: each concept, and what raises (+) or lowers (-) it.
CAUSES = {
    "stated": {
        "rebelliousness": "+socioeconomic_advantage +opportunity",
        "socioeconomic_advantage": "+insurgent_control +insurgent_discrimination "
        "-government_discrimination -economic_development +lootable_resources "
        "+youth_unemployment +household_poverty",
        "opportunity": "+organisation_strength",
        "organisation_strength": "+institutional_weakness",
        "institutional_weakness": "+inhospitable_terrain +lack_of_representation",
        "insurgent_control": "+inhospitable_terrain",
        "geographic_enabler": "+lootable_resources",
        "fractionalisation": "+territorial_dispute",
        "excluded_group": "+lack_of_representation",
    },
    "implied": {
        "opportunity": "+rebelliousness +previous_civil_war",
        "economic_development": "-rebelliousness",
        "organisation_strength": "+demographic_precursors +foreign_diaspora",
        "demographic_precursors": "+fractionalisation +foreign_military +excluded_group",
        "baseline_tension": "+previous_civil_war",
    },
    "assumed": {
        "socioeconomic_advantage": "-institutional_trust",
        "opportunity": "+geographic_enabler",
        "organisation_strength": "-institutional_trust",
        "institutional_weakness": "-economic_development",
        "institutional_trust": "+government_discrimination -institutional_weakness",
        "insurgent_control": "+organisation_strength -government_discrimination",
        "insurgent_discrimination": "+insurgent_control",
        "economic_development": "+lootable_resources -insurgent_control",
        "youth_unemployment": "-economic_development",
        "household_poverty": "-economic_development +youth_unemployment",
        "geographic_enabler": "+inhospitable_terrain",
        "demographic_precursors": "+baseline_tension",
        "baseline_tension": "+territorial_dispute",
        "excluded_group": "+fractionalisation",
    },
}
RATINGS = {
    ("inhospitable_terrain", "institutional_weakness"): (
        *("medium", "medium", "high", "high", "very high"),
    ),
    ("lootable_resources", "geographic_enabler"): ("strong", "weak"),
}
# The prose states these two links, but not which way they act.
ASSUMED_SIGNS = (
    ("government_discrimination", "socioeconomic_advantage"),
    ("inhospitable_terrain", "insurgent_control"),
)


def insurgency_links() -> list[tuple[str, str, float, str]]:
    """Each link as source, target, weight, and whether it is stated, implied or assumed."""
    scale, links = RatingSettings().scale(), []
    for status, effects in CAUSES.items():
        for target, causes in effects.items():
            for cause in causes.split():
                size = ASSUMED_WEIGHT
                if chosen := [scale.number(word) for word in RATINGS.get((cause[1:], target), ())]:
                    votes = tuple(chosen.count(term) for term in range(len(scale.terms)))
                    size = scale.weight(votes, len(chosen))
                links.append((cause[1:], target, size if cause[0] == "+" else -size, status))
    return links


def insurgency_map() -> ConceptMap:
    """The reconstructed map."""
    return ConceptMap.from_links(link[:3] for link in insurgency_links())


def insurgency_document() -> dict[str, Any]:
    """The scenario as the contents of a file. The 15 starts that the paper leaves open are 0."""
    development = {"target": "economic_development"}
    society = {
        "type": "cognitive_map",
        "links": [list(link[:3]) for link in insurgency_links()],
        "default_initial": 0.0,
        "initial": {
            "lootable_resources": {"normal": [0.7, 0.4]},
            "inhospitable_terrain": {"normal": [0.3, 0.5]},
            "economic_development": {"same_as": "lootable_resources"},
            # The paper's "inversely proportional" would be unbounded.
            "youth_unemployment": {"opposite_of": "lootable_resources"},
            "rebelliousness": 0.1,
            "socioeconomic_advantage": 0.1,
            "opportunity": 0.2,
            "insurgent_control": 0.2,
            "government_discrimination": 0.7,
        },
        "couplings": [
            {
                "type": "threshold_impact",
                "source": "economic_development",
                **development,
                "threshold": 0.05,
                "impact": 0.05,
            },
            {"type": "rate", "source": "insurgent_control", **development, "rate": -0.1},
        ],
    }
    outcomes = ["rebelliousness", "economic_development", "youth_unemployment", "insurgent_control"]
    return {
        "format_version": 1,
        "title": "An insurgency in a resource economy (a reconstruction)",
        "note": NOTE,
        "districts": {"generate": {"type": "planar_small_world", "rounds": 5}},
        "run": {"steps": 100, "replicates": 100, "outcomes": outcomes},
        "rules": {"society": society},
        "interventions": {
            "economic": {**development, "push": 0.5},
            "security": {"target": "insurgent_control", "push": -0.5},
            "both": {"combine": ["economic", "security"]},
        },
    }


def insurgency_scenario() -> "Scenario":
    """The scenario, ready to run or to change with ``with_settings``."""
    from marchland.scenarios.scenario import Scenario

    return Scenario(insurgency_document())
