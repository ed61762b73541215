"""Who owns each field and who hears each signal, checked once when an engine is built."""

import re
from collections.abc import Collection, Iterable, Mapping

from marchland.simulation.agents.population import Kind
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, suggestion, unknown
from marchland.simulation.rule import Rule, Signal, field_names, has_fit
from marchland.simulation.state import Field


class Wiring:
    """The rules of a run and their declarations.

    Attributes
    ----------
    rules
        Sorted by name, so that nothing depends on how they were listed. One that revises a field
        comes straight after its owner.
    owned
        Each rule's fields by name.
    owner
        The rule that owns each field or part.
    parts
        For each part, its field and row.
    visible
        The field behind each name that users see, inputs included.
    signals
        The signals that some rule receives.
    kinds
        The kinds of agent by name.
    observers
        The rules that measure each new state.
    revisers
        The rules that revise each field.
    fitted
        The rules that are fitted to a history.
    settling
        The rules that are also run undisturbed, because another rule compares with their fields.
    """

    def __init__(
        self, rules: Iterable[Rule] | Mapping[str, Rule], inputs: Iterable[str], calendar: Calendar
    ) -> None:
        self.inputs = tuple(inputs)
        self.rules = dict(sorted(joined_rules(rules, self.inputs).items()))
        self.owned = {
            name: {field.name: field for field in rule.writes} for name, rule in self.rules.items()
        }
        self.sends = {name: {s.name for s in rule.sends} for name, rule in self.rules.items()}
        self.receives = {name: {s.name for s in rule.receives} for name, rule in self.rules.items()}
        self.signals: dict[str, Signal] = {
            signal.name: signal for rule in self.rules.values() for signal in rule.receives
        }
        self.owner: dict[str, str] = {}
        self.parts: dict[str, tuple[str, int]] = {}
        self.visible: dict[str, Field] = {}
        for name, rule in self.rules.items():
            for field in rule.writes:
                self._claim(name, field)
        self.visible.update({name: Field(name) for name in self.inputs})
        self.kinds = {f.label: f for f in self.visible.values() if isinstance(f, Kind)}
        for name, rule in self.rules.items():
            self._check(name, rule, calendar)
        self.revisers: dict[str, list[str]] = {}
        for name, rule in self.rules.items():
            for revised in filter(self.owner.__contains__, rule.revises):
                self.revisers.setdefault(revised, []).append(name)
        self.rules = {name: self.rules[name] for name in sorted(self.rules, key=self._turn)}
        self.observers = [n for n, r in self.rules.items() if type(r).observe is not Rule.observe]
        self.fitted = {name for name, rule in self.rules.items() if has_fit(rule)}
        self.settling = self._settling()

    def _turn(self, name: str, within: tuple[str, ...] = ()) -> tuple[str, ...]:
        """What a rule is sorted by."""
        if name in within:
            raise MarchlandError(
                f"The rule {name!r} revises a field that its own update waits for."
            )
        owners = [self.owner[each] for each in self.rules[name].revises if each in self.owner]
        return (*max((self._turn(each, (*within, name)) for each in owners), default=()), name)

    def _settling(self) -> tuple[str, ...]:
        observed = {name for name in self.fitted if self.rules[name].starts_at_rest}
        upstream: set[str] = set()
        settling: set[str] = set()
        for name, rule in self.rules.items():
            sources = {self.owner[each] for each in rule.compares if each in self.owner}
            # A rule that starts from the history is as observed, whatever it reads.
            upstream |= self._upstream(sources, without=observed)
            # But if it feeds its own rate, one noisy period is no measure of what is usual.
            loop = self._upstream(sources)
            factors = {signal.name for signal in rule.sends if signal.factor}
            if any(factors & self.receives[each] for each in loop & observed):
                settling |= loop
                unpaired = sorted(each for each in loop if not self.rules[each].stays_paired)
                if unpaired and any(_split(signal)[1] != "factor" for signal in factors):
                    raise MarchlandError(
                        f"The rule {name!r} feeds the events of {unpaired[0]!r} back to their own "
                        "rate, which would multiply their noise. Let the events push a concept, "
                        "and link that to the rate."
                    )
        settling |= {name for name in upstream if not self.rules[name].starts_at_rest}
        for _ in upstream:
            settling |= {name for name in upstream if self._sources(name) & settling}
        return tuple(name for name in self.rules if name in settling)

    def _upstream(self, rules: set[str], without: Collection[str] = ()) -> set[str]:
        """These rules and all that act on them."""
        found: set[str] = set()
        while rules := rules - found - {*without}:
            found |= rules
            rules = {source for name in rules for source in self._sources(name)}
        return found

    def _sources(self, name: str) -> set[str]:
        """The rules that act directly on one, but for those that pass on only disturbances."""
        rule = self.rules[name]
        return {self.owner[each] for each in (*rule.reads, *rule.meets) if each in self.owner} | {
            other
            for other, each in self.rules.items()
            if (self.sends[other] & self.receives[name] and not each.compares)
            or name in map(self.owner.get, (*each.meets, *each.revises))
        }

    def _claim(self, rule: str, field: Field) -> None:
        for name in (field.name, *field.parts):
            if name in self.owner or name in self.inputs:
                other = f"the rule {self.owner[name]!r}" if name in self.owner else "an input"
                raise MarchlandError(
                    f"Both {other} and the rule {rule!r} supply {name!r}. "
                    "A field has one owner: rename one, or drop a rule."
                )
            self.owner[name] = rule
        self.parts.update({part: (field.name, row) for row, part in enumerate(field.parts)})
        self.visible.update(dict.fromkeys(field.names, field))

    def _check(self, name: str, rule: Rule, calendar: Calendar) -> None:
        for wanted in rule.reads:
            if wanted not in self.owner and wanted not in self.inputs:
                raise MarchlandError(
                    f"The rule {name!r} reads {wanted!r}, which no rule or input supplies. "
                    + suggestion(wanted, self.visible)
                )
        for kind in set(rule.meets) - self.kinds.keys():
            raise unknown("kind of agent", kind, self.kinds)
        for signal in rule.sends:
            if signal.name not in self.signals:
                target, action = _split(signal.name)
                heard = (name for name, act in map(_split, self.signals) if act in (action, ""))
                raise MarchlandError(
                    f"The rule {name!r} acts on {target!r}, to which no rule responds. "
                    + suggestion(target, heard)
                )
        if rule.unit not in (None, calendar.unit):
            raise MarchlandError(
                f"The rule {name!r} was fitted to {rule.unit}s, but the run's unit is "
                f"{calendar.unit!r}. Run it on the calendar that it was fitted to."
            )


def _split(signal: str) -> tuple[str, str]:
    """A signal's target and action, as in ``jobs:push``. A concept's name may hold colons too."""
    target, colon, action = signal.rpartition(":")
    return (target, action) if colon else (signal, "")


def joined_rules(
    rules: Iterable[Rule] | Mapping[str, Rule], inputs: Collection[str], wanted: Iterable[str] = ()
) -> dict[str, Rule]:
    """Rules by name, each as it runs beside the others and these inputs.

    Fields that are ``wanted`` or read, and that nothing supplies, are asked of the rules.
    """
    named = named_rules(rules)
    missing = {*wanted, *(name for rule in named.values() for name in rule.reads)} - {*inputs}
    missing -= field_names(named.values())
    named = {name: rule.offering(missing) for name, rule in named.items()}
    return {name: rule.beside(named, inputs) for name, rule in named.items()}


def named_rules(rules: Iterable[Rule] | Mapping[str, Rule]) -> dict[str, Rule]:
    """Rules by name. In a list, ``EventProcess`` is named ``event_process``."""
    listed = [rules] if isinstance(rules, Rule | type) else rules
    named = {}
    for name, rule in listed.items() if isinstance(listed, Mapping) else (("", r) for r in listed):
        if not isinstance(rule, Rule):
            raise MarchlandError(
                f"{rule!r} is not a rule. Decorate a function with @district_rule(...), call a "
                "Rule class to make one, or call an Agent class's .rule(count=...)."
            )
        name = name or default_name(rule)
        if name in named:
            raise MarchlandError(f"Two rules are named {name!r}. Pass a dict of names to rules.")
        named[name] = rule.named(name)
    return named


def default_name(rule: Rule) -> str:
    """The name of a rule's class or function, in lower case with underscores."""
    spelled = getattr(rule, "__name__", type(rule).__name__)
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", spelled).lower()
