"""The page and the figures that all reports share."""

import json
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely

from marchland.analysis.reports.drawing import Drawing
from marchland.analysis.reports.figures import panels
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import Chart, Line, Map, Markers
from marchland.analysis.reports.wording import isolated, percent, plain_words, signed_percent
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.world import World

FASHER, NYALA, NORTH_DARFUR = "الفاشر", "نيالا", "شمال دارفور"


def body(page):
    """What a reader without scripts gets."""
    return page.html().partition("<main>")[2].partition("</main>")[0]


def texts(page):
    return re.findall(r">([^<>]+)</text>", body(page))


def data(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page.html())[1])


def cells(columns, rows=1, names=None, provinces=None, countries=None):
    """Invented square districts, a tenth of a degree wide."""
    y, x = np.divmod(np.arange(columns * rows), columns)
    x, y = x / 10, y / 10
    world = World.from_edges(
        [],
        ids=[f"c{number}" for number in range(len(x))],
        names=names,
        provinces=provinces,
        centers=np.column_stack([y, x]) + 0.05,
    )
    return Districts(world, shapely.box(x, y, x + 0.1, y + 0.1), countries=countries)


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
    assert "<b>" not in body(page)


def test_names_in_other_scripts_pass_through_a_forecast_and_a_plan(command):
    folder = Path(__file__).parents[1] / "faults" / "other-scripts"
    data = (folder / "events.csv", "--districts", folder / "districts.geojson")
    assert command("forecast", *data, "--no-backtest", "--out", "brief").exit_code == 0
    assert command("plan", "brief", "--sites", 3, "--out", "plan").exit_code == 0

    for out in ("brief", "plan"):
        html = Path(out, "report.html").read_text(encoding="utf-8")
        shown = re.sub(r"<script.*?</script>", "", html, flags=re.S)
        drawn = " ".join(re.findall(r"<svg.*?</svg>", shown, flags=re.S))
        assert all(name in drawn for name in ("ደቡብ ጎንደር", "စစ်ကိုင်း", FASHER))
        assert f"<bdi>{FASHER}</bdi>" in shown
        assert re.findall(f"(?<!<bdi>)(?<!\u2067){FASHER}", re.sub(r'="[^"]*"', "", shown)) == []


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

    assert [text.strip("\u200b") for text in texts(page) if "_" in text] == [
        "_first",
        "_second",
    ] * 2


def test_a_crowded_figure_is_small_and_repeatable():
    pages = Page("Title", "Finding"), Page("Title", "Finding")
    for page in pages:
        with warnings.catch_warnings(action="error"), panels(page, "Points") as (axes,):
            axes.axline((0, 0), slope=1)
            axes.scatter(*np.random.default_rng(0).random((2, 20_000)))

    assert pages[0].html() == pages[1].html()
    assert len(pages[0].html()) < 500_000


def test_a_log_axis_has_plain_labels():
    page = Page("Title", "Finding")
    with panels(page, "Growth") as (axes,):
        axes.semilogy([1, 1000])

    assert {"1", "10", "1000"} < set(texts(page))


def test_a_figure_is_drawn_again_to_fit_a_phone():
    page = Page("Title", "Finding")
    with panels(page, "Bars", 2, columns=1) as figure:
        for axes in figure:
            axes.barh(["A name that is far too long for one line of a phone"], [1], label="First")
            axes.set_title("A title that is also far too long for one line of a phone")
        figure[0].legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=6)

    wide, narrow = map(int, re.findall(r"--points: (\d+)px", body(page)))
    smallest = min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", body(page))))
    assert wide > 600
    assert smallest * 358 / narrow >= 11  # A phone's 390 pixels, less the margins.


@pytest.mark.parametrize(
    ("share", "text"),
    [(-0.00015, "-0.015%"), (0.0123, "+1.2%"), (0.456, "+46%"), (0, "0%"), (12.5, "+1,250%")],
)
def test_small_percentages_keep_their_sign_and_size(share, text):
    assert signed_percent(share) == text


def test_only_the_whole_is_100_percent():
    assert [*map(percent, (0.9996, 1, np.nan))] == ["99.9%", "100%", "\N{EN DASH}"]


def test_fields_are_spoken_and_files_keep_their_names():
    text = "A rise in insurgent_control, from my_map.csv, scales event_rate. See rules.a_b.c_d."
    assert plain_words(text) == text.replace("t_c", "t c").replace("t_r", "t r")


def test_the_receipt_and_the_files_follow_the_results():
    page = Page("Title", "The finding")
    page.receipt("The events", {"Rows": "12 read"})
    page.files({"a b.csv": "each district"})
    page.files({"a b.csv": ""})
    page.text("A result")

    assert re.search(r'finding.*A result.*"./a%20b.csv".*each district.*12 read', body(page), re.S)


def test_maps_and_charts_show_without_scripts():
    districts = cells(4, names=["Ash", "Birch", "Cedar", "</script><i>"], provinces="WWEE")
    page = Page("Title", "Finding", districts=districts)
    depot = Markers("Depots", [[0.05, 0.05]], names=["Store"], shape="star")
    page.maps("Where", Map("Risk", [0.99, 1, np.nan, 0], scale="chance", markers=[depot]))
    page.charts("When", Chart("Events", ["2020-01", "2020-02"], [Line("Past", [3, np.nan])]))

    assert {"Store", "Birch", "2020-01", "2020-02"} < set(texts(page))
    assert all(words in body(page) for words in ("No data", "Depots", "Province", "100%", "Past"))
    # The darkest brown for 99% and 100%, gray for what is missing, and cream for 0.
    fills = re.findall(r'<path fill="([^"]+)" d="([^"]+)"', body(page))
    drawn = {fill: path.count("M") for fill, path in fills}
    assert drawn == {"rgb(110,40,7)": 2, "#b9c0c8": 1, "rgb(253,250,240)": 1}
    assert "<i>" not in page.html()
    assert page.html() == page.html()


def test_provinces_of_one_name_in_two_countries_stay_apart():
    districts = cells(
        8, provinces=["West"] * 2 + ["North"] * 4 + ["East"] * 2, countries="AAAABBBB"
    )
    described = Drawing(districts).description

    places = sorted((place["kind"], place["text"], place["room"]) for place in described["places"])
    provinces = [("province", name, 244) for name in ("East", "North", "North", "West")]
    assert places == [("country", "A", 488), ("country", "B", 488), *provinces]
    assert [described["borders"][kind].count("M") for kind in ("province", "country")] == [4, 2]


def test_maps_that_are_alike_share_a_scale_that_one_outlier_does_not_set():
    page = Page("Title", "Finding", districts=cells(20))
    small, large = np.linspace(-1, 0, 20), np.append(np.full(19, 4.0), 900)
    page.maps("", Map("A", small, scale="change"), Map("B", large, scale="change"), alike=True)

    scales = [picture["scale"] for picture in data(page)["pictures"]]
    assert scales == [{"low": -8, "high": 8, "root": True, "open": True}] * 2


def test_values_must_match_the_districts():
    page = Page("Title", "Finding", districts=cells(3))
    with pytest.raises(ValueError, match="one value for each district"):
        page.maps("", Map("Short", [1, 2]))
    with pytest.raises(ValueError, match="for each district"):
        page.cards({"": pd.DataFrame({"Events": [1, 2]})})


def test_every_district_is_listed_without_scripts_and_missing_is_not_zero():
    page = Page("Title", "Finding", districts=cells(3, names=["Yew", "<Ash>", "Elm"]))
    page.cards(
        {"Outlook": pd.DataFrame({"Events": [1234.5, 0, np.nan], "Depot": ["<u>", "", "B"]})}
    )

    assert re.findall(r'<tr id="district-(\d)"><td>(.*)', body(page)) == [
        ("1", "&lt;Ash&gt;<td>0<td>"),
        ("2", "Elm<td>\N{EN DASH}<td>B"),
        ("0", "Yew<td>1,234<td>&lt;u&gt;"),
    ]
