"""``range = "experts"``: one key of a sweep or a calibration for every weight of a map."""

from collections.abc import Mapping
from typing import Any

from marchland.scenarios.readers.maps.read import MapFileSettings
from marchland.scenarios.scenario import Scenario
from marchland.scenarios.settings import located
from marchland.simulation.errors import MarchlandError


def weight_key(rule: str, source: str, target: str) -> str:
    """The dotted key of a link's weight."""
    ends = (f'"{name}"' if "." in name else name for name in (source, target))
    return ".".join(("rules", rule, "weights", *ends))


def with_expert_ranges(
    section: Mapping[str, Any], scenario: Scenario, title: str
) -> dict[str, Any]:
    """The section ``title``, with ``range = "experts"`` written out for each link under that key.

    A link keeps its weight if the experts agree on it, and a key of its own if it has one.
    """
    links: dict[str, Any] = {}

    def others(table: Mapping[str, Any], above: tuple[str, ...]) -> dict[str, Any]:
        kept = {}
        for name, value in table.items():
            key = ".".join((*above, name)).removeprefix("vary.")
            if not isinstance(value, Mapping) or not value:
                kept[name] = value
            elif str(value.get("range")) == "experts":
                with located(title, separator=": "):
                    ranges = _ranges(key, scenario)
                links.update({link: {**value, "range": ends} for link, ends in ranges.items()})
            elif inner := others(value, (*above, name)):  # TOML nests a key that has no quotes.
                kept[name] = inner
        return kept

    rest = others(section, ())
    if not links:
        return dict(section)
    vary = rest.get("vary", {})
    return rest | {"vary": links | vary if isinstance(vary, dict) else vary}


def _ranges(key: str, scenario: Scenario) -> dict[str, list[float]]:
    """The lowest and highest answer on each disputed link whose key is or lies under ``key``."""
    ranges, found = dict[str, list[float]](), False
    for name, section in scenario.rule_settings.items():
        if isinstance(section, MapFileSettings) and section.map is not None:
            for (source, target), (low, high) in section.open().panel.ranges().items():
                link = weight_key(name, source, target)
                under = f"{link}.".replace('"', "").startswith(f"{key}.".replace('"', ""))
                if under and key.startswith(f"rules.{name}.weights"):
                    found = True
                    ranges |= {link: [low, high]} if low < high else {}
    if not found:
        raise MarchlandError(
            f'{key!r} cannot have range = "experts". That is for the weights of a map that is '
            'read from a file, as in "rules.society.weights".'
        )
    if not ranges:
        raise MarchlandError(
            f"No two experts differ on {key!r}, so it has no range. Give ratings or a map for each "
            "of several experts, or give a weight its own range = [low, high]."
        )
    return ranges
