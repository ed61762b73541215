"""The rules that a scenario file may name. A file names rules and never runs code."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache
from importlib.util import decode_source, module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, get_type_hints

import cloudpickle
from pydantic import ConfigDict, Field, create_model

from marchland.scenarios.files import PathLike
from marchland.scenarios.settings import Settings
from marchland.simulation.agents.compiler import Elementwise
from marchland.simulation.agents.syntax import remember_source
from marchland.simulation.agents.views import Member
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, unknown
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


class MadeSettings(Settings):
    """Keys that are made at run time, so that there is no source to search for their docstrings."""

    model_config = ConfigDict(use_attribute_docstrings=False)
    make: ClassVar[Callable[..., Any]]


class _PlainSettings(RuleSettings, MadeSettings):
    """Keys that pass straight to a rule's constructor."""

    def build(self, context: Context) -> Rule:
        return type(self).make(**{key: value for key, value in self if key != "type"})


_TYPES = {
    "analog": "marchland.scenarios.rules.analog:AnalogSettings",
    "armed_groups": "marchland.simulation.rules.armed_groups.rule:ArmedGroups",
    "cognitive_map": "marchland.scenarios.rules.cognitive_map:CognitiveMapSettings",
    "event_process": "marchland.simulation.rules.events.process:EventProcess",
    "exposure": "marchland.scenarios.rules.exposure:ExposureSettings",
    "link": "marchland.simulation.rules.links:Link",
    "national_events": "marchland.scenarios.rules.national_events:NationalEventsSettings",
    "national_level": "marchland.scenarios.rules.national_level:NationalLevelSettings",
}

#: What this program has registered. A pickled scenario takes those it names to its workers.
OWN_RULES: dict[str, Any] = {}
OWN_COUPLINGS: dict[str, Callable[[Array, Array], Array]] = {}
#: Rule files become modules with names that begin so, apart from any that the user can import.
FILE_MODULE = "rules_file_"
#: The source of each module that a rules file imported from beside it. An edit reloads them all.
_HELPERS: dict[str, bytes] = {}


def register(name: str, rule: type[Rule | RuleSettings | Member] | Rule) -> None:
    """Let scenarios loaded by this program say ``type = name``.

    Parameters
    ----------
    name
        The type's name. Registering it again replaces the first.
    rule
        An ``Agent`` or ``Rule`` subclass, or a function decorated with ``district_rule``.
    """
    if not _is_rule(rule):
        raise MarchlandError(
            f"{rule!r} cannot be registered. Give a subclass of marchland.Agent or marchland.Rule, "
            "or a function decorated with @district_rule(...)."
        )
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
        and its neighbors' value of the source. It may be written for numbers or for arrays.
    """
    OWN_COUPLINGS[name] = Elementwise(function)


def load_rules(path: PathLike) -> list[str]:
    """Run a Python file, and register its rules, agents and couplings under their own names.

    They travel to workers with each scenario that names them, so workers need not have the file.

    Parameters
    ----------
    path
        A file that you trust. Its couplings are the functions of ``(own, nearby)``. It may import
        the files beside it.

    Returns
    -------
    list of str
        The names that a scenario's ``type`` may now take.

    Examples
    --------
    >>> with open("mine.py", "w") as file:
    ...     _ = file.write("def catch_up(own, nearby): return 0.1 * (nearby - own)")
    >>> marchland.load_rules("mine.py")
    ['catch_up']
    """
    file = Path(path).resolve()
    before = [dict(OWN_RULES), dict(OWN_COUPLINGS)]
    for name, value in vars(_run_file(file)).items():
        home = getattr(getattr(value, "function", value), "__module__", None) or ""
        if name.startswith("_") or home.partition(".")[0] == "marchland":
            continue
        if _is_rule(value):
            register(name, value)
        elif inspect.isfunction(value) and [*inspect.signature(value).parameters] == [
            "own",
            "nearby",
        ]:
            register_coupling(name, value)
    pairs = zip(before, (OWN_RULES, OWN_COUPLINGS), strict=True)
    names = sorted(name for old, new in pairs for name in new if old.get(name) is not new[name])
    if not names:
        raise MarchlandError(
            f"{file.name} has no rules. Define a subclass of marchland.Agent or marchland.Rule, a "
            "@district_rule function, or a coupling, which is a function of (own, nearby)."
        )
    return names


def _run_file(file: Path) -> Any:
    """The file as a module that, like those it imports from beside it, is pickled by value."""
    spec = spec_from_file_location(FILE_MODULE + file.stem.replace(".", "_"), file)
    if spec is None or not file.is_file():
        raise MarchlandError(f"There is no Python file {str(file)!r}.")
    if any(kept != _source_beside(file, name) for name, kept in _HELPERS.items()):
        while _HELPERS:
            sys.modules.pop(_HELPERS.popitem()[0], None)
    known, unwritten = set(sys.modules), sys.dont_write_bytecode
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.insert(0, str(file.parent))
    # Python's cached bytecode would miss an edit that is made within the same second.
    sys.dont_write_bytecode = True
    try:
        exec(
            compile(decode_source(file.read_bytes()), file, "exec", dont_inherit=True), vars(module)
        )
    finally:
        sys.path.remove(str(file.parent))
        sys.dont_write_bytecode = unwritten
        sources = {name: _source_beside(file, name) for name in sys.modules.keys() - known}
        _HELPERS.update({name: source for name, source in sources.items() if source is not None})
    for name in {spec.name, *_HELPERS}:
        cloudpickle.register_pickle_by_value(sys.modules[name])
        for value in vars(sys.modules[name]).values():
            if getattr(value, "__module__", None) == name:
                remember_source(value)
    return module


def _source_beside(file: Path, name: str) -> bytes | None:
    """What an imported module's file holds now, if that lies beside a rules file."""
    path = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    beside = path.is_relative_to(file.parent / name.split(".")[0])
    beside = beside or path == file.parent / f"{name}.py"
    return path.read_bytes() if beside and path.is_file() else None


def _is_rule(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, Rule | RuleSettings | Member)
    return isinstance(value, Rule) and callable(value)


def rule_files(*registered: Mapping[str, Any]) -> list[Path]:
    """The files from which :func:`load_rules` took any of these rules or couplings."""
    entries = (getattr(each, "__wrapped__", each) for own in registered for each in own.values())
    made = (getattr(each, "function", each) for each in entries)
    homes = {getattr(each, "__module__", None) or "" for each in made}
    loaded = (sys.modules.get(home) for home in sorted(homes) if home.startswith(FILE_MODULE))
    return [Path(str(module.__file__)) for module in loaded if module]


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
        error = unknown("rule type", name, rule_types())
        raise MarchlandError(f"{error} For a rule of your own, add --rules FILE.py.")
    entry = OWN_RULES[name] if name in OWN_RULES else resolve_name(_TYPES[name])
    if isinstance(entry, type) and issubclass(entry, RuleSettings):
        return entry
    if isinstance(entry, type) and issubclass(entry, Member):
        return resolve_name("marchland.scenarios.rules.agents:agent_section")(name, entry)
    return typed_section(name, entry)


def typed_section(name: str, entry: Any, required: Collection[str] = ()) -> type[RuleSettings]:
    """A section with a ``type`` and the keys that a dataclass or a function rule is made from."""
    keys: dict[str, Any]
    if isinstance(entry, Rule):
        keys = {key: (Any, value) for key, value in getattr(entry, "settings", {}).items()}
        keys.update({each.name: (int | float, each.value) for each in entry.parameters()})
        keys.setdefault("compiled", (bool, getattr(entry, "compiled", True)))
    else:
        keys = _keys_of(entry, required)
    return made_section(name, _PlainSettings, entry, keys)


def made_section(name: str, base: Any, make: Any, keys: Mapping[str, Any]) -> Any:
    """A subclass of :class:`MadeSettings` with further keys, which ``make`` takes."""
    section = create_model(name, __base__=base, __doc__=make.__doc__, **keys)
    section.make = make
    return section


def all_details(rules: Iterable[Rule]) -> Iterator[Any]:
    """The ``details`` of these rules, and then those of every type of rule."""
    yield from (rule.details for rule in rules if rule.details)
    for name in rule_types():
        details = getattr(getattr(settings_for(name), "make", None), "details", None)
        if isinstance(details, type):
            yield details


@cache
def details_section(details: Any) -> type[Settings]:
    """The section of the keys of a ``Details`` subclass."""
    return made_section(details.__name__, MadeSettings, details, _keys_of(details, ()))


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
