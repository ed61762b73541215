"""XML and JSON, parsed within limits of size and nesting and with no entities or DTDs."""

import io
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, ParseError, tostring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from marchland.scenarios.readers.sources import intact, sources
from marchland.simulation.errors import MarchlandError

if TYPE_CHECKING:
    import networkx as nx

MAX_BYTES = 50_000_000
MAX_DEPTH = 32
MAX_ELEMENTS = 1_000_000


def check_size(path: Path) -> None:
    """Refuse a file that is far larger than any real map or network."""
    if path.stat().st_size > MAX_BYTES:
        raise MarchlandError(
            f"{path.name} is over {MAX_BYTES // 10**6} MB, the limit for a map or a network. "
            "Check that it is the right file."
        )


def parse_xml(text: str, name: str) -> Element:
    """The root of an XML document."""
    depth = 0
    events = iterparse(io.StringIO(text.strip()), ("start", "end"), forbid_dtd=True)
    try:
        with intact(name, ParseError):
            for count, (event, _) in enumerate(events):
                depth += 1 if event == "start" else -1
                if depth > MAX_DEPTH or count > 2 * MAX_ELEMENTS:
                    raise MarchlandError(
                        f"{name} has over {MAX_DEPTH} levels or {MAX_ELEMENTS:,} elements. "
                        "Check that it is the right file."
                    )
    except DefusedXmlException:
        raise MarchlandError(
            f"{name} declares a DOCTYPE, which is not read. Remove it, or save the table as CSV."
        ) from None
    return events.root


def parse_json(text: str, name: str) -> Any:
    """A JSON document, with its numbers left as text."""
    with intact(name, json.JSONDecodeError):
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str)


def read_graphml(path: Path) -> "nx.Graph":
    """A network in GraphML."""
    import networkx as nx

    check_size(path)
    source = sources(path)[0]
    with intact(path.name, nx.NetworkXError, KeyError, ValueError):
        return nx.parse_graphml(tostring(parse_xml(source.text(), path.name), encoding="unicode"))
