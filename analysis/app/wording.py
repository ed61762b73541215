"""Messages in the page's own words, where the readers speak of options and of a file's keys."""

import re

from marchland.analysis.reports.wording import spoken

#: The labels of the form for a visitor's data, by the key or option that each stands for.
LABELS = {
    "id": "Column of district ids",
    "name": "Column of district names",
    "province": "Column of provinces",
    "layer": "Layer",
    "crs": "Projection",
    "level": "Level",
    "date_order": "Order of dates",
    "countries": "Countries",
    "types": "Types of event",
    "since": "First month",
    "until": "Last month",
    "vague": "Vaguely placed events",
    "whole_map": "Provinces with no events",
    "match": "Names that differ",
    "population_column": "Column of people",
    "columns.id": "Column of event ids",
    "columns.date": "Column of dates",
    "columns.deaths": "Column of deaths",
    "columns.type": "Column of types",
    "columns.latitude": "Column of latitudes",
    "columns.longitude": "Column of longitudes",
    "columns.district": "Column of events' districts",
}
_OPTIONS = {"origin": "until", "country": "countries", "type": "types"}
_PLACES = {
    r"interventions\.([^:.]+)[^:]*": "The intervention “{}”: ",
    r"rules\.[^:.]+\.initial\.([^:.]+)[^:]*": "The start of “{}”: ",
    r"rules\.[^:.]+\.couplings[^:]*()": "A coupling: ",
    r"rules\.([^:.]+)[^:]*": "The rule “{}”: ",
    r"(?:run|districts\.generate)\.(\w+)": "The {}: ",
    r"(?:districts|history|tables|layers|[a-z_]+\.\w+)[\w.]*()": "",
}
_PLAIN = {
    r" \((?:in a scenario|for inspect)[^)]*\)": "",
    r"Input should be less than or equal to": "It can be at most",
    r"Input should be greater than or equal to": "It must be at least",
    r"Input should be a valid integer[^:]*?, not": "It must be a whole number, not",
    r"(?:Input|String|List|Dictionary) should": "It should",
    r"Start it earlier, or raise run\.steps": "Remove it first, or keep the run longer",
    r"(?:lower|raise) run\.steps": "change Steps, under Settings",
    r"run\.steps": "Steps",
    r"This rule is fitted to past events\.": "It needs past events, and this space has none.",
    r"Both .* supply ('.*')\. A field has one owner.*": r"The model already has a field \1.",
    r"Set ((?:\w+ = [\d.]+(?: and )?)+) in rules\.[^:]+": lambda found: (
        f"Under Settings, set {found[1].replace(' = ', ' to ')}"
    ),
    r"Give district values in rules\.\S+ to": "Under Build, give a start that varies to",
    r"\b(watts|barabasi|erdos)_(\w+)": lambda found: f"{found[1]}-{found[2]}".title() + " network",
}


def in_page_words(message: str) -> str:
    """A message with its keys and options put as the page puts them, or else left out."""
    return " ".join(filter(None, map(_line, message.splitlines())))


def _line(text: str) -> str:
    text = re.sub(r"^[^:]*\.toml: ", "", text)
    text = re.sub(r"(\w+): Unknown key\.", r"\1: Unknown key “\1”.", text)
    for key, words in _PLACES.items():
        if found := re.match(f"{key}: ", text):
            text = words.format(spoken(found[1])) + text[found.end() :]
            break
    for pattern, words in _PLAIN.items():  # type: ignore[assignment]
        text = re.sub(pattern, words, text)
    text = re.sub(r"(?:--column )?\b(\w+)=(?:NAME\b|(?=\.))|--column (\w+)=\w+", _column, text)
    text = re.sub(r"--([a-z-]+)(?: [A-Z]+[=A-Z-]*\b)?(?: or until)?", _option, text)
    first, *rest = re.split(r"(?<=[.?]) (?=[A-Z])", text)
    return " ".join([first, *(each for each in rest if not re.search(r"--\w| = |\[\w", each))])


def _column(found: re.Match[str]) -> str:
    label = LABELS.get(f"columns.{found[1] or found[2]}")
    return f"“{label}”" if label else found[0]


def _option(found: re.Match[str]) -> str:
    key = found[1].replace("-", "_")
    label = LABELS.get(_OPTIONS.get(key, key))
    return f"“{label}”" if label else found[0]
