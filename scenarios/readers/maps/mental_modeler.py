"""Mental Modeler's files, which hold one tree as either XML or JSON."""

import json
import math
import re
from collections.abc import Callable, Collection
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from marchland.scenarios.readers.maps.contents import Annotations, Contents, number_in, same_name
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

LAYOUT = "Mental Modeler map"
LISTS = {"concepts": "concept", "relationships": "relationship", "scenarios": "scenario"}
CONCEPT_KEYS = {"notes": "", "units": "", "group": "0", "x": "", "y": "", "preferredState": "0"}
LINK_KEYS = {"notes": "", "confidence": "0"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
Tree = dict[str, Any]


def as_tree(element: Element) -> Tree:
    """An XML file's contents, shaped as in a JSON file."""
    tree: Tree = {}
    for child in element:
        if child.tag in LISTS:
            tree[child.tag] = [as_tree(item) for item in child]
        elif child.tag == "groupNames":
            tree[child.tag] = {item.get("index", ""): item.text or "" for item in child}
        else:
            tree[child.tag] = as_tree(child) if child.tag == "info" else child.text or ""
    return tree


def read_tree(tree: Tree, contents: Contents, expert: str, file: str) -> None:
    """Add one file's map to ``contents``. Links name their target by its id, not its name."""

    def listed(parent: Tree, key: str) -> list[Tree]:
        items = parent.get(key) or []
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise MarchlandError(f"{file}: {key} is not a list of entries. Save the map again.")
        return items

    notes, concepts = contents.annotations, listed(tree, "concepts")
    names: dict[str, str] = {}
    taken: set[str] = set()
    for concept in concepts:
        code = _text(concept, "id")
        if code in names:
            raise MarchlandError(f"{file}: two concepts have the id {code!r}. Redraw one of them.")
        name = _unused(_text(concept, "name") or "Unnamed", taken, same_name)
        taken.add(same_name(name))
        names[code] = contents.concept(expert, name)
        notes.concepts.setdefault(names[code], _kept(concept, CONCEPT_KEYS))
    for concept, source in zip(concepts, names.values(), strict=True):
        for link in listed(concept, "relationships"):
            code, answer = _text(link, "id"), _text(link, "influence") or "0"
            if code not in names:
                raise MarchlandError(
                    f"{file}: a link from {source!r} points to the id {code!r}, which no concept "
                    "has. Delete or redraw that link."
                )
            location = f"{file}, the link from {source!r} to {names[code]!r}"
            contents.add(expert, source, names[code], answer, location)
            notes.links.setdefault((source, names[code]), _kept(link, LINK_KEYS))
    for scenario in listed(tree, "scenarios"):
        title, held = _unused(_text(scenario, "name") or "Scenario", notes.scenarios), {}
        for concept in listed(scenario, "concepts"):
            value = number_in(_text(concept, "influence") or "0")
            if value is None or abs(value) > 1:
                raise MarchlandError(
                    f"{file}: the scenario {title!r} holds a concept at "
                    f"{_text(concept, 'influence')!r}. Give a number between -1 and 1."
                )
            # A deleted concept can linger in a scenario, and 0 means that it is not held.
            if value and _text(concept, "id") in names:
                held[names[_text(concept, "id")]] = value
        if held:
            notes.scenarios[title] = held
    notes.title = notes.title or _text(tree.get("info"), "name")
    if isinstance(groups := tree.get("groupNames"), dict):
        notes.groups |= {index: _text(groups, index) for index in groups}
    contents.layout, contents.zero_links = LAYOUT, True


def _text(entry: Any, key: str) -> str:
    value = entry.get(key) if isinstance(entry, dict) else None
    # JSON can spell half of a character, which no file can then hold.
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def _kept(entry: Tree, keys: Collection[str]) -> dict[str, str]:
    return {key: _text(entry, key) for key in keys if _text(entry, key)}


def _unused(name: str, taken: Collection[str], key: Callable[[str], str] = str) -> str:
    """The name, numbered if it is taken: Mental Modeler lets two concepts share one."""
    numbered = (f"{name} ({count})" if count > 1 else name for count in range(1, len(taken) + 2))
    return next(each for each in numbered if key(each) not in taken)


def _tree_of(cognitive_map: ConceptMap, notes: Annotations) -> Tree:
    ids = {name: str(number) for number, name in enumerate(cognitive_map.concepts, 1)}
    radius = max(200, 30 * len(ids))
    concepts: dict[str, Tree] = {}
    for number, (name, code) in enumerate(ids.items()):
        angle = 2 * math.pi * number / len(ids)
        x, y = (str(round(20 + radius * (1 + turn(angle)))) for turn in (math.sin, math.cos))
        details = {**CONCEPT_KEYS, "x": x, "y": y, **notes.concepts.get(name, {})}
        concepts[name] = {"id": code, "name": name, **details, "relationships": []}
    for source, target, weight in cognitive_map.links():
        details = {**LINK_KEYS, **notes.links.get((source, target), {})}
        link = {"id": ids[target], "name": target, **details, "influence": repr(weight)}
        concepts[source]["relationships"].append(link)
    scenarios = [
        {
            "name": title,
            "concepts": [
                {"selected": "true", "name": name, "id": code, "influence": repr(held.get(name, 0))}
                for name, code in ids.items()
            ],
        }
        for title, held in (notes.scenarios or {"Scenario": {}}).items()
    ]
    return {
        "info": {"name": notes.title or "Model", "author": "", "description": "", "version": "1.1"},
        "groupNames": notes.groups,
        "concepts": list(concepts.values()),
        "scenarios": scenarios,
    }


def as_json(cognitive_map: ConceptMap, notes: Annotations) -> str:
    """The map in the JSON form that Mental Modeler now saves."""
    return json.dumps(_tree_of(cognitive_map, notes), indent=2, ensure_ascii=False) + "\n"


def as_xml(cognitive_map: ConceptMap, notes: Annotations) -> str:
    """The map in Mental Modeler's XML, which it recognizes by the declaration."""

    def fill(element: Element, tree: Tree) -> None:
        for key, value in tree.items():
            child = SubElement(element, key)
            if key in LISTS:
                for item in value:
                    fill(SubElement(child, LISTS[key]), item)
            elif key == "groupNames":
                for index, name in value.items():
                    SubElement(child, "groupName", index=index).text = name
            elif key == "info":
                fill(child, value)
            else:
                child.text = value

    root = Element("mentalmodeler")
    fill(root, _tree_of(cognitive_map, notes))
    indent(root)
    body = _NOT_XML.sub("", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'
