"""A map out, in a form that other tools open."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from marchland.scenarios.files import PathLike, replacing, write_csv
from marchland.scenarios.readers.maps.contents import Annotations
from marchland.scenarios.readers.maps.mental_modeler import as_json, as_xml
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

Layout = Literal["edges", "matrix", "xml", "json"]
LAYOUTS: dict[str, tuple[Layout, ...]] = {
    ".csv": ("edges", "matrix"),
    ".mmp": ("xml", "json"),
    ".xml": ("xml",),
    ".json": ("json",),
}


def edge_list(cognitive_map: ConceptMap) -> pd.DataFrame:
    """A row for each link. A concept with no link gets a row with no target and the weight 0."""
    linked = cognitive_map.linked
    alone = np.flatnonzero(~(linked | linked.T).any(axis=0))
    rows = [*cognitive_map.links(), *((cognitive_map.concepts[at], "", 0.0) for at in alone)]
    return pd.DataFrame(rows, columns=["source", "target", "weight"])


def matrix(cognitive_map: ConceptMap) -> pd.DataFrame:
    """The weights with a row for each source and a column for each target, as FCMpy takes them."""
    names = list(cognitive_map.concepts)
    return pd.DataFrame(cognitive_map.weights, index=names, columns=names, copy=True)


def write_map(
    cognitive_map: ConceptMap,
    path: PathLike,
    layout: Layout | None = None,
    annotations: Annotations | None = None,
) -> None:
    """Save a map as a CSV edge list or matrix, or as Mental Modeler's XML or JSON.

    Parameters
    ----------
    cognitive_map
        The map.
    path
        A ``.csv``, ``.mmp``, ``.xml`` or ``.json`` file.
    layout
        By default ``edges`` for a ``.csv`` file and ``xml`` for a ``.mmp`` file.
    annotations
        Notes, positions and scenarios to keep in a Mental Modeler file.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in LAYOUTS:
        raise MarchlandError(f"Cannot write {Path(path).name}. End it in {', '.join(LAYOUTS)}.")
    layout = layout or LAYOUTS[suffix][0]
    if layout not in LAYOUTS[suffix]:
        raise unknown(f"layout for a {suffix} file:", layout, LAYOUTS[suffix])
    with replacing(path) as scratch:
        if layout == "edges":
            write_csv(edge_list(cognitive_map), scratch)
        elif layout == "matrix":
            write_csv(matrix(cognitive_map).reset_index(names=""), scratch)
        else:
            spell = as_xml if layout == "xml" else as_json
            scratch.write_text(spell(cognitive_map, annotations or Annotations()), encoding="utf-8")
