"""An intervention in plain words."""

from collections.abc import Callable

from marchland.analysis.reports.disclosure import Disclosure
from marchland.analysis.reports.wording import number, spoken
from marchland.scenarios.data.receipt import counted, listed
from marchland.simulation.calendar import Calendar
from marchland.simulation.interventions import Intervention, Place
from marchland.simulation.world import World


def in_words(
    intervention: Intervention,
    calendar: Calendar,
    disclosure: Disclosure,
    world: World | None = None,
) -> str:
    """What an intervention does, where and when.

    Without a world, districts are as the user gave them.
    """

    def name(district: str) -> str:
        return district if world is None else world.names[world.number(district)]

    start, end = intervention.start, intervention.end
    when = f"from {_date(start, calendar)}" + ("" if end is None else f" to {_date(end, calendar)}")
    when += disclosure.redacted(_trigger(intervention, calendar))
    if intervention.cost:
        when += f", at a cost of {number(intervention.cost)} for each district and {calendar.unit}"
    where = _place(intervention.where, calendar, disclosure, name)
    if (details := intervention.details) is not None:
        shown = disclosure.maps([intervention])
        own = details.in_words(name if shown else lambda _: "another district")
        words = [_change(intervention)] if intervention.target else []
        words.append(disclosure.redacted(own))
        if intervention.where != Place():
            words.append(f"in {where if shown else 'some districts'}")
        return f"{' '.join(words)}, {when}"
    if intervention.relinks:
        pairs = {"cuts": intervention.cut, "adds": intervention.add}
        actions = [
            f"{verb} {counted(len(links), 'link')}" for verb, links in pairs.items() if links
        ]
        actions += [f"cuts the links around {where}"] if intervention.isolate else []
        return f"{' and '.join(actions)} in the network of {spoken(intervention.layer)}, {when}"
    return f"{_change(intervention)} in {where}, {when}"


def _change(intervention: Intervention) -> str:
    verb, joint = {
        "push": ("pushes", "by"),
        "scale": ("multiplies", "by"),
        "hold": ("holds", "at"),
    }[intervention.action]
    amount = "amounts by district" if intervention.amount.ndim else f"{intervention.amount:g}"
    if intervention.schedule is not None:
        amount = "amounts from a table"
    return f"{verb} {_target(str(intervention.target))} {joint} {amount}"


def _target(name: str) -> str:
    """A rule's parameter or a kind's attribute, or else a field, which may be "U.S. aid"."""
    owner, _, own = name.removeprefix("rules.").partition(".")
    plain = not own or ". " in name or name.endswith(".")
    return spoken(name if plain else f"the {own.replace('.', ' ')} of {owner}")


def _trigger(intervention: Intervention, calendar: Calendar) -> str:
    if (trigger := intervention.when) is None:
        return ""
    levels = {"above": trigger.above, "below": trigger.below}
    past = " and ".join(f"{side} {level:g}" for side, level in levels.items() if level is not None)
    length, unit = counted(intervention.lasts, calendar.unit), calendar.unit
    return f", but only for {length} after each {unit} with {spoken(trigger.field)} {past} there"


def _date(when: int | str, calendar: Calendar) -> str:
    return calendar.label(calendar.step_of(when)) if calendar.dated else f"step {when}"


def _place(
    place: Place, calendar: Calendar, disclosure: Disclosure, name: Callable[[str], str]
) -> str:
    named = listed([*place.provinces, *map(name, place.districts)])
    if place.by is None:
        return named or "every district"
    top = f"the top {counted(place.top, 'district')} by {spoken(disclosure.redacted(place.by))}"
    top += f" of {named}" * bool(named)
    if place.every is None:
        return top
    every = calendar.unit if place.every == 1 else counted(place.every, calendar.unit)
    return f"{top} (chosen anew every {every})"
