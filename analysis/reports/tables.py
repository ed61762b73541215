"""A page's tables, and the figures on its district cards, as text."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from marchland.analysis.reports.pictures import Chart, rounded
from marchland.analysis.reports.wording import Format, formatted, isolated, number
from marchland.scenarios.geography.districts import Districts

PHONE_LETTERS = 48  # How many fit across a phone, with two for each gap between columns.
LONG_CELL = 24
LISTED_FIGURES = 6


def table_block(
    frame: pd.DataFrame, formats: Mapping[str, Format], bars: Collection[str]
) -> dict[str, Any]:
    """A table's columns and rows of text, and the form that it takes if too wide for a phone."""
    columns, cells, widths = [], [], []
    for place, (name, values) in enumerate(frame.items()):
        texts = [formatted(value, formats.get(str(name))) for value in values]
        numeric = pd.api.types.is_numeric_dtype(values) or (place > 0 and _are_figures(texts))
        long = max(map(len, texts), default=0) > LONG_CELL
        unbroken = texts if numeric else " ".join(texts).split()
        widths.append(2 + 10 * long + max(map(len, [*unbroken, *str(name).split()]), default=0))
        shares = rounded(values / (values.abs().max() or 1), 3) if name in bars else None
        kind = "number" if numeric else "long" if long else ""
        columns.append({"name": name, "kind": kind, "bars": shares})
        cells.append(texts)
    rows = [list(row) for row in zip(*cells, strict=True)]
    narrow = ""
    if sum(widths) > PHONE_LETTERS and len(columns) > 2:
        main = _main_columns(frame, widths, bars)
        narrow = "brief" if main else "stacked"
        for place, column in enumerate(columns):
            column["minor"] = bool(main) and place not in main
    across = min(len(columns) - 1, 4 if max(widths[1:], default=0) <= PHONE_LETTERS / 4 else 3)
    return {"columns": columns, "rows": rows, "narrow": narrow, "across": across}


def _main_columns(frame: pd.DataFrame, widths: Sequence[int], bars: Collection[str]) -> list[int]:
    """What names a row, the first column with bars, and as many after it as fit; or else none."""
    first = next((place for place, name in enumerate(frame.columns) if name in bars), None)
    if first is None:
        return []
    main = sorted({0, int(not frame.iloc[:, 0].is_unique), first})
    room = PHONE_LETTERS - sum(widths[place] for place in main)
    after = np.cumsum(widths[first + 1 :]) <= room
    return [*main, *range(first + 1, first + 1 + after.sum())] if room >= 0 else []


def _are_figures(texts: Iterable[str]) -> bool:
    """Whether texts are ranges or chances, which line up as numbers do."""
    words = {word.strip("0123456789.,%+-\N{EN DASH}") for text in texts for word in text.split()}
    return words <= {"", "to", "under", "over"}


def _pooled(values: Iterable[Hashable]) -> dict[str, list[Any]]:
    """Each distinct value once, and each district's place among them. Quiet ones are much alike."""
    pool: dict[Hashable, int] = {}
    places = [pool.setdefault(value, len(pool)) for value in values]
    return {"pool": list(pool), "at": places}


def _pooled_rows(values: ArrayLike) -> dict[str, list[Any]]:
    return _pooled(map(tuple, rounded(values, 3)))


@dataclass(frozen=True)
class Cards:
    """Every district's sentences, figures and charts. ``Page.cards`` describes them."""

    figures: Mapping[str, pd.DataFrame]
    formats: Mapping[str, Format]
    sentences: Sequence[Sequence[str]]
    charts: Sequence[Chart]

    def described(self) -> dict[str, Any]:
        """For the drawing code."""
        sections = [
            {
                "heading": isolated(heading),
                "columns": [
                    {"name": isolated(str(name)), "values": self._texts(str(name), values)}
                    for name, values in frame.items()
                ],
            }
            for heading, frame in self.figures.items()
        ]
        return {
            "sections": sections,
            "sentences": [_pooled(map(isolated, each)) for each in self.sentences],
            "charts": [chart.described(_pooled_rows) for chart in self.charts],
        }

    def _texts(self, name: str, values: pd.Series) -> dict[str, list[Any]]:
        """A column's texts. A missing number is a dash, and a missing or empty text is left out."""
        places, distinct = pd.factorize(values)
        texts = [isolated(formatted(each, self.formats.get(name))) or None for each in distinct]
        texts.append(number(np.nan) if pd.api.types.is_numeric_dtype(values) else None)
        return _pooled(texts[place] for place in places)


def listing(cards: Mapping[str, Any], districts: Districts) -> dict[str, Any]:
    """The first figures of all described cards, as a table that needs no script."""
    world = districts.world
    columns = [column for section in cards["sections"][:1] for column in section["columns"]]
    columns = columns[:LISTED_FIGURES]
    texts = [[each["values"]["pool"][at] or "" for at in each["values"]["at"]] for each in columns]
    around = world.provinces or districts.countries or ("",) * len(world)
    rows = [
        (number, world.names[number], around[number], [each[number] for each in texts])
        for number in sorted(range(len(world)), key=lambda each: world.names[each].casefold())
    ]
    return {"columns": [column["name"] for column in columns], "rows": rows}
