"""Finding where a sheet's table starts, and which layout it has."""

from marchland.scenarios.readers.maps.contents import Contents
from marchland.scenarios.readers.maps.lists import read_bare_list, read_list, read_wide
from marchland.scenarios.readers.maps.matrices import read_matrix
from marchland.scenarios.readers.maps.sheet import Sheet, filled
from marchland.scenarios.readers.sources import Grid

MAX_TITLE_ROWS = 30


def read_grid(grid: Grid, contents: Contents, expert: str, file: str) -> bool:
    """Add a sheet to ``contents``, and say whether it was laid out as a map at all."""
    rows = [(number, row) for number, row in enumerate(grid, 1) if any(row)]
    if not any(any(row[1:]) or "->" in row[0] for _, row in rows):
        # As cuda-hybrid writes edge lists: three words a line.
        rows = [(number, row[0].split()) for number, row in rows if len(row[0].split()) == 3]
    used = [at for at, cells in enumerate(zip(*(r for _, r in rows), strict=True)) if any(cells)]
    if rows and len(used) < len(rows[0][1]):
        rows = [(number, [row[at] for at in used]) for number, row in rows]
    for read in (read_list, read_wide, read_bare_list, read_matrix):
        for at, (_, row) in enumerate(rows[:MAX_TITLE_ROWS]):
            body = rows[at + (read is not read_bare_list) :]
            title = filled(row) == 1 < len(row)
            headed = any(filled(above) > 1 for _, above in rows[:at])
            if not title and read(Sheet(contents, expert, file, row, body, headed)):
                return True
    return False
