"""The rules that a scenario file may name. A file names rules and never runs code."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, get_type_hints

from pydantic import ConfigDict, Field, create_model

from marchland.scenarios.settings import Settings
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import unknown
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Rule
from marchland.simulation.world import World

if TYPE_CHECKING:
    from marchland.scenarios.data.district_tables import Table
    from marchland.scenarios.geography.districts import Districts


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a scenario has loaded by the time that its rules are built."""

    world: World
    calendar: Calendar
    districts: "Districts"
    panel: Panel | None
    tables: Mapping[str, "Table"]
    rules: Mapping[str, "RuleSettings"]


class RuleSettings(Settings):
    """The keys of a ``[rules.NAME]`` section.

    Most rules need no subclass: their keys are their dataclass fields. Write one for a rule that
    is built from files or shapes.
    """

    type: str
    """The kind of rule."""

    def build(self, context: Context) -> Rule:
        """The rule, not yet fitted."""
        raise NotImplementedError


class _PlainSettings(RuleSettings):
    """Keys that pass straight to a rule's constructor."""

    # The keys are made at run time, so there is no source to search for their docstrings.
    model_config = ConfigDict(use_attribute_docstrings=False)
    make: ClassVar[Callable[..., Rule]]

    def build(self, context: Context) -> Rule:
        return type(self).make(**{key: value for key, value in self if key != "type"})


_TYPES = {
    "analog": "marchland.scenarios.rules.analog:AnalogSettings",
    "armed_groups": "marchland.simulation.rules.armed_groups.rule:ArmedGroups",
    "cognitive_map": "marchland.scenarios.rules.cognitive_map:CognitiveMapSettings",
    "event_process": "marchland.simulation.rules.events.process:EventProcess",
    "link": "marchland.simulation.rules.links:Link",
    "national_events": "marchland.scenarios.rules.national_events:NationalEventsSettings",
    "national_level": "marchland.scenarios.rules.national_level:NationalLevelSettings",
}

#: What this program has registered. A pickled scenario takes those it names to its workers.
OWN_RULES: dict[str, Any] = {}
OWN_COUPLINGS: dict[str, Callable[[Array, Array], Array]] = {}


def register(name: str, rule: type[Rule] | type[RuleSettings] | Rule) -> None:
    """Let scenarios loaded by this program say ``type = name``.

    Parameters
    ----------
    name
        The type's name. Registering it again replaces the first.
    rule
        A ``Rule`` subclass, or a function decorated with ``district_rule``.
    """
    OWN_RULES[name] = rule
    settings_for.cache_clear()


def register_coupling(name: str, function: Callable[[Array, Array], Array]) -> None:
    """Let a coupling say ``type = name``.

    Parameters
    ----------
    name
        The type's name.
    function
        ``function(own, nearby)`` returns the increment, from a district's own value of the target
        and its neighbors' value of the source.
    """
    OWN_COUPLINGS[name] = function


def registered_in(document: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The registered rules, and the registered couplings, that a scenario names as a ``type``."""
    named = set(_types_in(document))
    rules, couplings = (
        {name: own[name] for name in sorted(named & own.keys())}
        for own in (OWN_RULES, OWN_COUPLINGS)
    )
    return rules, couplings


def _types_in(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if str(key).rpartition(".")[2] == "type":  # A sweep lists types under a dotted key.
                values = item.get("values", ()) if isinstance(item, Mapping) else item
                yield from map(str, values if isinstance(values, list | tuple) else [values])
            yield from _types_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _types_in(item)


def rule_types() -> list[str]:
    """The names that ``type`` may take."""
    return sorted(_TYPES | OWN_RULES)


@cache
def settings_for(name: str) -> type[RuleSettings]:
    """The section that describes a kind of rule."""
    if name not in rule_types():
        raise unknown("rule type", name, rule_types())
    entry = OWN_RULES[name] if name in OWN_RULES else resolve_name(_TYPES[name])
    if isinstance(entry, type) and issubclass(entry, RuleSettings):
        return entry
    return typed_section(name, entry)


def typed_section(name: str, entry: Any, required: Collection[str] = ()) -> type[RuleSettings]:
    """A section with a ``type`` and the keys that a dataclass or a function rule is made from."""
    keys: dict[str, Any]
    if isinstance(entry, Rule):
        keys = {key: (Any, value) for key, value in getattr(entry, "settings", {}).items()}
        keys.update({each.name: (int | float, each.value) for each in entry.parameters()})
    else:
        keys = _keys_of(entry, required)
    section = create_model(name, __base__=_PlainSettings, __doc__=entry.__doc__, **keys)
    section.make = entry
    return section


def _keys_of(rule: Any, required: Collection[str]) -> dict[str, Any]:
    hints = get_type_hints(rule)
    keys = {}
    for each in fields(rule):
        if each.init and "fitted" not in each.metadata:
            low, high = each.metadata.get("range", (None, None))
            default = each.default if each.default_factory is MISSING else each.default_factory()
            about = each.metadata.get("about") or None
            needed = default is MISSING or each.name in required
            key = Field(... if needed else default, ge=low, le=high, description=about)
            keys[each.name] = (hints[each.name], key)
    return keys
