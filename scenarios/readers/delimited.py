"""Delimited text of any size, streamed through Arrow's parser."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from marchland.scenarios.readers.limits import check_extent
from marchland.scenarios.readers.sources import (
    HEAD_BYTES,
    HEAD_ROWS,
    Grid,
    Source,
    encoding_of,
    find_separator,
    split,
)
from marchland.simulation.errors import MarchlandError

BLOCK_BYTES = 2**22
#: How much of a file shows its encoding.
SAMPLE_BYTES = 2**24
NOTE_CELLS = 3


class Delimited:
    """A CSV file or its like. Its encoding, ``separator`` and ``head`` of rows are read at once."""

    def __init__(self, source: Source) -> None:
        self.source = source
        with source.open() as stream:
            sample = stream.read(SAMPLE_BYTES)
            if rest := stream.readline(BLOCK_BYTES):  # End on a whole character, in UTF-16 too.
                sample += rest + bytes(len(rest) % 2)
        self.encoding = encoding_of(sample)
        start = sample[:HEAD_BYTES].decode(self.encoding, "replace")
        if start.count("\0") > 0.02 * len(start):
            raise MarchlandError(
                f"{source.name} is not text. Give a CSV, xlsx, JSON or Parquet file with its "
                "extension."
            )
        start = start.replace("\0", "")
        self.separator = find_separator(start)
        self.head: Grid = list(islice(split(start, self.separator), HEAD_ROWS))
        check_extent(source.name, len(self.head), max(map(len, self.head), default=0))
        self._spaced = bool(re.search(re.escape(self.separator) + ' +"[^"]', start))
        self._ends_a_line = False

    def columns(self, width: int, kept: list[int], skipped: int) -> list[pa.ChunkedArray]:
        """The trimmed cells at the ``kept`` positions among ``width``, after ``skipped`` rows."""
        # This row is added to the text. It comes back as a row unless a quote is left open.
        mark = "\N{END OF TEXT}" + self.separator * width
        uneven: dict[int, str] = {}

        def set_apart(row: arrow_csv.InvalidRow) -> str:
            uneven[row.number] = row.text
            return "skip"

        names = [str(position) for position in range(width)]
        kept_names = [names[position] for position in kept]
        batches, never_closes = [], False
        try:
            for batch in arrow_csv.open_csv(
                _Stream(self._blocks(len(kept), mark)),
                # A block may grow on its way to UTF-8.
                arrow_csv.ReadOptions(
                    column_names=names, block_size=8 * BLOCK_BYTES, use_threads=False
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_apart,
                ),
                arrow_csv.ConvertOptions(
                    include_columns=kept_names,
                    column_types=dict.fromkeys(names, pa.large_string()),
                ),
            ):
                batches.append(pa.table(list(map(self._trimmed, batch.columns)), kept_names))
        except pa.ArrowInvalid as error:
            if not (never_closes := "straddl" in str(error)):
                raise MarchlandError(
                    f"{self.source.name} is damaged, or mixes encodings ({str(error)[:120]}). "
                    "Save it as CSV in UTF-8."
                ) from None
        count = sum(map(len, batches)) + len(uneven)
        if never_closes or uneven.pop(count, None) != mark:
            raise MarchlandError(
                f"{self.source.name} looks truncated: a quote opens in row {count + never_closes} "
                "and never closes. Export or download it again, or close the quote."
            )
        rows = {number: next(split(text, self.separator), []) for number, text in uneven.items()}
        self._check_end(rows, count - 1, width)
        titles = sum(number <= skipped for number in rows)
        rows = {number: row for number, row in rows.items() if number > skipped}
        table = pa.concat_tables([*batches, self._padded(rows, width, kept)]).slice(
            skipped - titles
        )
        if rows:
            was_uneven = np.isin(np.arange(skipped + 1, count), list(rows))
            table = table.take(np.argsort(np.argsort(was_uneven, kind="stable")))
        return table.columns

    def _padded(self, uneven: dict[int, list[str]], width: int, kept: list[int]) -> pa.Table:
        """The kept cells of rows that may be short, but hold nothing past the header."""
        for number, row in uneven.items():
            if "".join(row[width:]).strip():
                raise MarchlandError(
                    f"{self.source.name}, row {number} has {len(row)} cells, but the header has "
                    f"{width}. Put quotes around text that holds {self.separator!r}, or name every "
                    "column."
                )
        cells = (
            [row[at].strip() if at < len(row) else "" for row in uneven.values()] for at in kept
        )
        return pa.table([pa.array(each, pa.large_string()) for each in cells], list(map(str, kept)))

    def _blocks(self, columns: int, mark: str) -> Iterator[bytes]:
        """The text in UTF-8, with ``mark`` in place of the line ends that close it."""
        lines, size, held = 0, 0, b""
        with self.source.open() as stream:
            blocks: Iterator[bytes] = iter(partial(stream.read, BLOCK_BYTES), b"")
            if self.encoding != "utf-8-sig":
                blocks = map(str.encode, codecs.iterdecode(blocks, self.encoding))
            for block in blocks:
                lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                check_extent(self.source.name, lines, columns, size := size + len(block))
                # The last row must end in the block that holds it, so that one is held back.
                if len(block) > BLOCK_BYTES / 4 or block.strip(b"\r\n"):
                    yield held
                    held = b""
                held += block.replace(b"\0", b"")
        self._ends_a_line = held.endswith((b"\r", b"\n"))
        yield held.rstrip(b"\r\n") + f"\n{mark}\n".encode()

    def _trimmed(self, cells: pa.Array) -> pa.Array:
        if self._spaced:  # Arrow takes a quote after a space for text.
            inner = pc.replace_substring_regex(cells, r'^ +"(.*)"\s*$', r"\1")
            cells = pc.if_else(
                pc.equal(inner, cells), cells, pc.replace_substring(inner, '""', '"')
            )
        return pc.utf8_trim_whitespace(cells)

    def _check_end(self, uneven: dict[int, list[str]], number: int, width: int) -> None:
        """Refuse a last row that is shorter than the header and unlike any other."""
        last = uneven.get(number, [])
        alike = sum(len(row) == len(last) for row in uneven.values())
        # A short note may end a file on purpose, but then a line end follows it.
        noted = self._ends_a_line and (len(last) <= NOTE_CELLS or width <= 2 * NOTE_CELLS)
        if "".join(last).strip() and len(last) < width and alike == 1 and not noted:
            raise MarchlandError(
                f"{self.source.name} looks truncated: it ends in the middle of row {number}, after "
                f"{len(last)} of {width} cells. Export or download it again, or remove that row."
            )


class _Stream(io.RawIOBase):
    """Blocks of bytes as a file for Arrow to read."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.blocks = filter(None, blocks)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return next(self.blocks, b"")
