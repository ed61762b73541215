"""A reconstruction of the sample scenario in Giabbanelli (2014).

The paper gives its map only as figures, which were not available. The 24 concepts here are named
in its prose. Of the 44 links, the prose states 17 and implies 9; the other 18 are assumed. Two
weights follow from ratings that it reports, and every other is an assumed 0.5.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from marchland.scenarios.document import read_document
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

if TYPE_CHECKING:
    from marchland.scenarios.scenario import Scenario

FILE = Path(__file__).with_name("insurgency.toml")
#: How well the prose supports each link, in the file's order.
SUPPORT = ("stated",) * 17 + ("implied",) * 9 + ("assumed",) * 18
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
    links = insurgency_document()["rules"]["society"]["links"]
    return [(a, b, weight, support) for (a, b, weight), support in zip(links, SUPPORT, strict=True)]


def insurgency_map() -> ConceptMap:
    """The reconstructed map."""
    return ConceptMap.from_links(link[:3] for link in insurgency_links())


def insurgency_document() -> dict[str, Any]:
    """The contents of the scenario's file."""
    return read_document(FILE)


def insurgency_scenario() -> "Scenario":
    """The scenario, ready to run or to change with ``with_settings``."""
    from marchland.scenarios.scenario import Scenario

    return Scenario(insurgency_document())
