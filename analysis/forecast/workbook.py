"""``forecast.xlsx``: a sheet a level, a guide to the columns, and the credit."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from marchland.analysis.forecast.areas import KEYS, LEVELS, TOTAL

WORKBOOK = "forecast.xlsx"
#: What each column holds, by a pattern of its name. {0} is the pattern's first group, and so on.
_GUIDE = {
    "district": "The district's id in the boundary file: its P-code, if the file has those.",
    "name": "The area's name.",
    "province": "Its province.",
    "province_code": "The province's code in the boundary file, such as its P-code.",
    "country": "Its country.",
    "population": "The people who live there.",
    "summary": "Its trend, its type of violence and its sides, in words.",
    "escalation_chance": "The chance of twice the events of as many months before, and 3 more.",
    r"(\w+)_before": "The {0} recorded in as many months before the forecast.",
    r"(\w+)_mean": "The expected {0} over all the months: the mean of the simulated futures.",
    r"(\w+)_mean_(\d+-\d+)": "The expected {0} in {1} alone.",
    r"(\w+)_median": "Half of the futures have no more {0} than this.",
    r"(\w+)_q0?(\d+)": "{1}% of the futures have no more {0} than this.",
    r"(\w+)_chance_(\d+)": "The chance of {1} or more {0} over all the months.",
    r"(\w+)_per_100k": "The expected {0} for each 100,000 people.",
}
NOTE = (
    "A blank is unknown, not zero. Ranges and chances do not add up over areas or months, and "
    "people exposed do not add up over months. Events that no district holds count only in "
    "provinces, countries and the whole."
)


def level_sheets(summary: pd.DataFrame, more: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """For each level a row an area, with its totals and monthly means. ``more`` is by district."""
    sheets: dict[str, pd.DataFrame] = {}
    for level in LEVELS:
        rows = summary[summary["level"] == level]
        sheet = rows[rows["month"] == TOTAL].drop(columns=["level", "month"])
        sheet = sheet.reset_index(drop=True)
        if level == "district":
            sheet = sheet.join(more)
        elif level == "province" and "province_code" in more:
            codes = dict(zip(sheets["district"]["province"], more["province_code"], strict=True))
            sheet["province_code"] = sheet["name"].map(codes)
        monthly = {
            f"{name}_{month}": figures[name].to_numpy()
            for name in rows.filter(regex="_mean$")
            for month, figures in rows[rows["month"] != TOTAL].groupby("month")
        }
        sheet = sheet.join(pd.DataFrame(monthly)).dropna(axis=1, how="all")
        first = [name for name in (*KEYS[:3], "province_code", KEYS[3]) if name in sheet]
        if len(sheet):
            sheets[level] = sheet[[*first, *sheet.columns.drop(first)]]
    return sheets


def write_workbook(
    sheets: Mapping[str, pd.DataFrame], about: Mapping[str, str], path: Path
) -> None:
    """Write the sheets, then the guide and the facts. Text is never a formula, number or link."""
    import xlsxwriter

    columns = dict.fromkeys(str(name) for sheet in sheets.values() for name in sheet)
    guide = pd.DataFrame({"column": list(columns), "meaning": list(map(_meaning, columns))})
    facts = pd.DataFrame({**about, "Reading it": NOTE}.items(), columns=["about", "this forecast"])
    with xlsxwriter.Workbook(path) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # So that reruns give the same file.
        for name, table in {**sheets, "guide": guide, "about": facts}.items():
            _add_sheet(book, name, table, figures=name in sheets)


def _add_sheet(book: Any, title: str, table: pd.DataFrame, figures: bool) -> None:
    sheet, bold = book.add_worksheet(title), book.add_format({"bold": True, "bottom": 1})
    for column, (name, values) in enumerate(table.items()):
        known = values.dropna()
        style: dict[str, Any]
        if is_number := pd.api.types.is_numeric_dtype(values):
            whole = (known % 1 == 0).all() or known.mean() > 1000
            style = {"num_format": "0%" if "chance" in name else "#,##0" if whole else "#,##0.0"}
            width = 10
        else:
            style = {"num_format": "@"} if figures else {"text_wrap": True, "valign": "top"}
            width = min(max(map(len, known), default=0), 40 if figures else 100)
        sheet.set_column(column, column, max(width, len(name) + 2) + 2, book.add_format(style))
        sheet.write_string(0, column, name, bold)
        write = sheet.write_number if is_number else sheet.write_string
        for row, value in zip(known.index.tolist(), known.tolist(), strict=True):
            write(row + 1, column, value)
    if figures:
        sheet.freeze_panes(1, list(table).index("name") + 1)
        sheet.autofilter(0, 0, len(table), len(table.columns) - 1)


def _meaning(column: str) -> str:
    found = next(filter(None, (re.fullmatch(pattern, column) for pattern in _GUIDE)))
    words = [word.replace("exposed", "people exposed") for word in found.groups()]
    return _GUIDE[found.re.pattern].format(*words)
