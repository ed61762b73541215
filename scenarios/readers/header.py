"""Finding a table's header among titles and notes, and the columns worth reading."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median_low

from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.sources import Grid

MAX_TITLE_ROWS = 30


@dataclass(frozen=True)
class Wanted:
    """What a reader knows of a table's columns beforehand.

    Parameters
    ----------
    names
        Folded names that mark the header row.
    only
        Whether to skip all other columns.
    headerless
        The columns of a layout that is sometimes published without its header.
    """

    names: Collection[str] = ()
    only: bool = False
    headerless: Sequence[str] = ()

    def kept(self, header: Sequence[str]) -> list[int]:
        """The positions of the columns to read."""
        known = [position for position, name in enumerate(header) if fold(name) in self.names]
        return known if self.only and known else list(range(len(header)))

    def header(self, head: Grid) -> tuple[int, list[str]]:
        """How many rows come before the data, and the names of the columns."""
        top = head[:MAX_TITLE_ROWS]
        known = [len({fold(cell[:80]) for cell in row} & {*self.names}) for row in top]
        if max(known) < 2 and len(top[0]) == len(self.headerless):
            return 0, list(self.headerless)
        filled = [sum(bool(cell.strip()) for cell in row) for row in head]
        usual = median_low([count for count in filled if count > 1] or [1])
        # The corner above row labels is often blank.
        full = [
            count >= usual or (count == usual - 1 > 1 and not row[0].strip())
            for count, row in zip(filled, top, strict=False)
        ]
        row = max(range(len(top)), key=lambda i: (known[i] > 1 and known[i], full[i] and known[i]))
        if not known[row]:
            row = full.index(True) if any(full) else 0
        return row + 1, head[row]
