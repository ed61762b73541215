"""The page and the figures that all reports share."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

from marchland.analysis.reports.figures import panels
from marchland.analysis.reports.maps import DistrictMap
from marchland.analysis.reports.page import Page, isolated
from marchland.simulation.world import World

FASHER, NYALA, NORTH_DARFUR = "الفاشر", "نيالا", "شمال دارفور"


def texts(page):
    return re.findall(r">([^<>]+)</text>", page.html())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"at {FASHER}: 12 units", f"at [{FASHER}]: 12 units"),
        (f"{FASHER}, {NYALA} and Elm", f"[{FASHER}], [{NYALA}] and Elm"),
        (f"{FASHER} ({NORTH_DARFUR}) 12", f"[{FASHER}] ([{NORTH_DARFUR}]) 12"),
        (f"{NYALA} 2", f"[{NYALA} 2]"),
        ("Elm\u202e has 12", "Elm[\u202e] has 12"),
        ("ደቡብ ጎንደር 12", "ደቡብ ጎንደር 12"),
    ],
)
def test_each_right_to_left_name_stands_apart(text, expected):
    assert isolated(text, "[", "]") == expected


def test_names_stay_text_in_sentences_tables_and_figures():
    names = ["ደቡብ ጎንደር", "စစ်ကိုင်း", FASHER, "</text><b>$x$"]
    page = Page("Title", f"{FASHER}: 12 <b>")
    page.table(pd.DataFrame({"Name": names}))
    with warnings.catch_warnings(action="error"), panels(page, '"Names"') as (axes,):
        axes.barh(names, range(4))

    assert f"<bdi>{FASHER}</bdi>: 12 &lt;b&gt;" in page.html()
    assert f"<td><bdi>{FASHER}</bdi></td>" in page.html()
    assert {*names[:2], f"\u2067{FASHER}\u2069"} < set(texts(page))
    assert "<b>" not in page.html()


@pytest.mark.parametrize(
    "add_legend",
    [
        lambda axes: axes.legend(),
        lambda axes: axes.figure.legend(),
        lambda axes: axes.figure.legend(*axes.get_legend_handles_labels()),
    ],
)
def test_a_name_that_begins_with_an_underscore_stays_in_the_legend(add_legend):
    page = Page("Title", "Finding")
    with panels(page, "Lines") as (axes,):
        axes.plot([0, 1], label="_first")
        axes.bar([0], [1], label="_second")
        axes.plot([1, 0])
        axes.bar([1], [1])
        add_legend(axes)

    assert [text.strip("\u200b") for text in texts(page) if "_" in text] == ["_first", "_second"]


def test_a_crowded_figure_is_small_and_repeatable():
    pages = Page("Title", "Finding"), Page("Title", "Finding")
    for page in pages:
        with warnings.catch_warnings(action="error"), panels(page, "Points") as (axes,):
            axes.axline((0, 0), slope=1)
            axes.scatter(*np.random.default_rng(0).random((2, 20_000)))

    assert pages[0].html() == pages[1].html()
    assert len(pages[0].html()) < 300_000


def test_a_chance_of_99_percent_is_not_drawn_as_the_lowest():
    with panels(Page("Title", "Finding"), "Chances") as (axes,):
        DistrictMap(World.from_edges([("a", "b")])).draw(axes, np.array([99, 100]), limit=100)

    assert axes.collections[-1].get_clim() == (0, 100)
