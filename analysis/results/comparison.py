"""Two versions of one file of results, compared number by number."""

from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from marchland.analysis.results.districts import read_geojson
from marchland.analysis.results.records import leaves
from marchland.scenarios.document import read_document
from marchland.scenarios.files import with_texts

#: Other processors and libraries round differently. This much, relative to a column's largest
#: value, is no difference.
TOLERANCE = 1e-9
#: Pages and workbooks only show what the tables hold.
VIEWS = (".html", ".xlsx")


def difference(stored: Path, rerun: Path) -> str:
    """The first way in which a rerun's file departs from the stored one, or ``""``.

    A column that only the rerun has is no departure.
    """
    old, new = _columns(stored), _columns(rerun)
    if not old:
        return "Its contents differ."
    for name, before in old.items():
        if name not in new:
            return f"The rerun has no {name!r}."
        if len(after := new[name]) != len(before):
            return f"It has {len(before):,} rows, and the rerun {len(after):,}."
        if len(rows := np.flatnonzero(~_alike(before, after))):
            return (
                f"{name!r} differs in {len(rows):,} of {len(before):,} rows. Row {rows[0] + 1:,} "
                f"has {before.iloc[rows[0]]}, and the rerun {after.iloc[rows[0]]}."
            )
    return ""


def _alike(before: pd.Series, after: pd.Series) -> Any:
    if all(each.dtype.kind in "biuf" for each in (before, after)):
        old, new = (each.to_numpy(float, na_value=np.nan) for each in (before, after))
        size = np.abs(old[np.isfinite(old)]).max(initial=0)
        return np.isclose(old, new, rtol=0, atol=TOLERANCE * size, equal_nan=True)
    old, new = (each.astype(str).fillna("").to_numpy() for each in (before, after))
    return old == new


def _columns(path: Path) -> dict[str, pd.Series]:
    """A file's contents as columns. A kind of file that is not understood has none."""
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return {name: pd.Series(arrays[name].ravel()) for name in arrays}
    if path.suffix == ".parquet":
        table = pd.read_parquet(path)
    elif path.suffix == ".csv" and path.read_bytes().strip():
        table = pd.read_csv(path, low_memory=False)
    elif path.suffix == ".geojson":
        table = read_geojson(path)
    elif path.suffix == ".toml":
        # A written scenario's paths depend on the folder that it was written in.
        document = with_texts(read_document(path), lambda text: PurePosixPath(text).name)
        return {key: pd.Series([value]) for key, value in leaves(document, dict | list)}
    else:
        return {}
    return {str(name): column for name, column in table.items()}
