"""The supply plan as a brief."""

import pandas as pd

from marchland.analysis.planning.depots import (
    CURRENT,
    HELD_OUT,
    PAST,
    PLAN,
    TOP,
    Depots,
    Plan,
    Planner,
)
from marchland.analysis.reports.page import Page, number
from marchland.scenarios.data.receipt import counted, listed
from marchland.simulation.rule import Basis

NAMED = 6
RESIDENTS = ". A resident counts once for each period in which their district has an event."


def plan_finding(planner: Planner, depots: Depots, scores: pd.DataFrame, unit: str) -> str:
    """The plan and its test in a few sentences."""
    tested = scores[scores["tested_on"] == HELD_OUT].set_index("option")
    distance, rival = tested["mean_distance"], CURRENT if CURRENT in tested.index else TOP
    names = list(depots.sites["site"])
    where = f"Open {len(names)} depots, the largest at {names[0]}"
    if len(names) <= NAMED:
        where = f"Put stock at {' and '.join(filter(None, [', '.join(names[:-1]), names[-1]]))}"
    need, per_unit = planner.futures.unit, planner.settings.per_unit
    stock = f"enough for {counted(depots.stock.sum(), need)} in all"
    if per_unit != 1:
        stock = f"{counted(depots.stock.sum(), 'unit')} in all, at {per_unit:g} for each {need}"
    left_out = ""
    if share := planner.futures.unplaced:
        left_out = (
            f" It has no stock for {'deaths' if need == 'death' else 'events'} that no district "
            f"holds, which were {number(float(f'{100 * share:.2g}'))}% of recent ones."
        )
    return (
        f"{where}: {stock}. On futures that did not choose the "
        f"plan, need lies {number(distance[PLAN])} {unit} from its depot on average, against "
        f"{number(distance[rival])} for the {rival}, and the stock meets "
        f"{tested['need_met'][PLAN]:.1%} of it.{left_out}"
    )


def plan_page(plan: Plan) -> Page:
    """The whole report."""
    futures, asked = plan.planner.futures, plan.planner.settings
    by_road = bool(plan.record["settings"]["travel"])
    page = Page(f"Supplies for {_span(futures.periods)}", plan.finding, kind="Supply plan")
    barred = [futures.world.names[int(district)] for district in plan.no_go]
    if note := futures.record.get("settings", {}).get("note"):
        page.caution(note)
    if receipt := futures.record.get("receipt"):
        page.facts("The events", receipt)
    files = listed([each["file"] for each in futures.record.get("inputs", [])], NAMED)
    page.facts(
        "What the plan rests on",
        {
            "Source": f"A {futures.record['command']} from {files}" if files else "Given draws",
            "Futures": f"{futures.draws.shape[1]:,} simulated for {len(futures.world):,} "
            "districts: half to choose, half to test",
            "Units needed": f"{asked.per_unit:g} for each {futures.unit}"
            + (RESIDENTS if asked.weight == "people" else ""),
            "Candidates": f"{len(plan.candidates):,} sites"
            + (", current sites kept" if asked.keep else ""),
            "No-go districts": listed(barred, NAMED) or "none",
        },
    )
    if not by_road:
        page.caution(
            "Distances are straight lines to district centers. Roads, rivers and checkpoints may "
            "change the answer: give travel times with --travel."
        )
    _cautions(page, plan)
    page.heading("Depots and stock")
    if futures.world.centers is not None:
        _maps(page, plan)
    away = f"Mean distance ({plan.unit})"
    columns = {
        "site": "Site",
        "province": "Province",
        "districts_served": "Districts served",
        "expected_need": "Expected need",
        "stock": "Stock",
        "capacity": "Capacity",
        "chance_enough": "Chance that it lasts",
        "mean_distance": away,
    }
    page.table(
        plan.sites[list(columns)].dropna(axis="columns", how="all").rename(columns=columns),
        "Each depot's stock comes from the summed need of its districts in each future. The chance "
        "that it lasts is measured on the other half of the futures.",
        {"Chance that it lasts": ".0%"},
    )
    page.text(
        f"The mean distance is proved to be within {plan.gap:.2%} of the least possible."
        if plan.gap
        else "No other choice of sites gives a shorter mean distance on the futures that chose it."
    )
    _tests(page, plan, away)
    rule = f"Each depot holds enough for {asked.level * 100:g}% of futures, or all that fits."
    if asked.total_stock:
        rule = f"Up to {asked.total_stock:,.0f} units are shared out to leave the least need unmet."
    routes = "Your travel table; an unlisted pair takes the quickest chain of listed links."
    page.basis(
        [
            Basis(
                "fitted",
                "Futures",
                "Taken as they are. Their own report says how far to trust them.",
            ),
            Basis(
                "assumed",
                "Need",
                f"In proportion to {asked.weight}. No-go districts are served too.",
            ),
            Basis("assumed", "Stock", f"{rule} Depots neither share stock nor get more."),
            Basis("assumed", "Travel", routes if by_road else "Straight lines."),
        ]
    )
    return page


def _span(periods: list[str]) -> str:
    return periods[0] if len(periods) == 1 else f"{periods[0]} to {periods[-1]}"


def _cautions(page: Page, plan: Plan) -> None:
    full = plan.sites[plan.sites["stock"] >= plan.sites["capacity"]]
    if len(full):
        page.caution(
            f"Depots filled to capacity: {len(full)} of {len(plan.sites)}. The tightest lasts in "
            f"{full['chance_enough'].min():.0%} of futures."
        )
    spare = int(plan.planner.settings.total_stock or 0) - plan.sites["stock"].sum()
    if spare > 0:
        page.caution(f"{spare:,} units are not placed: they do not fit, or no future needs them.")
    past = plan.scores[plan.scores["tested_on"] == PAST].set_index("option")["mean_distance"]
    if past.notna().any() and past.min() < past[PLAN]:
        page.caution(f"On the real past, the {past.idxmin()} lay closer to the need than the plan.")


def _tests(page: Page, plan: Plan, away: str) -> None:
    page.heading("How the plan compares")
    page.text(
        "The top districts are those with the greatest expected need. Every option is given "
        "districts and stock by the same rule as the plan."
    )
    planner = plan.planner
    past = planner.futures.past_periods
    captions = {HELD_OUT: f"On {planner.held_out.shape[1]:,} futures that did not choose the plan."}
    if past:
        captions[PAST] = (
            f"On the real past, {_span(past)}, restocked every {len(planner.futures.periods)} "
            "periods. The futures were fitted to this past, so it is a check and no fresh test."
        )
    columns = {
        "option": "Option",
        "sites": "Sites",
        "stock": "Stock",
        "mean_distance": away,
        "distance_90": "90% of need within",
        "need_met": "Need met",
        "no_shortage": "No depot runs out",
    }
    for test, caption in captions.items():
        page.heading(test.capitalize(), 3)
        rows = plan.scores.loc[plan.scores["tested_on"] == test, list(columns)]
        page.table(
            rows.rename(columns=columns), caption, {"Need met": ".1%", "No depot runs out": ".0%"}
        )
    if not past:
        page.text("There is no fully observed past as long as the horizon to score the plan on.")


def _maps(page: Page, plan: Plan) -> None:
    from matplotlib.colors import to_rgba

    from marchland.analysis.reports.figures import COLORS, GRAY, panels
    from marchland.analysis.reports.maps import DistrictMap

    planner, options, banned = plan.planner, plan.options, plan.no_go
    depots = options[PLAN]
    drawing = DistrictMap(planner.futures.world, planner.futures.districts.shapes)
    caption = (
        "Expected need, and the districts that each depot mainly serves. Stars are the depots."
    )
    caption += " Squares are the current sites." if CURRENT in options else ""
    caption += " Crosses are no-go districts." if len(banned) else ""
    with panels(page, caption, 2, height=4.2) as (left, right):
        drawing.draw(left, planner.choosing.mean(axis=1), "Expected need, in units", skewed=True)
        tints = [
            to_rgba(COLORS[depot % len(COLORS)], 0.35) for depot in depots.shares.argmax(axis=0)
        ]
        drawing.backdrop(right, "Areas served").set_facecolor(tints)
        x, y = drawing.points[banned.astype(int)].T
        right.scatter(x, y, marker="x", s=8, c=GRAY, lw=0.6)
        for axes in (left, right):
            for name, marker, size, color in (
                (CURRENT, "s", 25, "white"),
                (PLAN, "*", 150, "black"),
            ):
                if name in options:
                    x, y = options[name].sites[["longitude", "latitude"]].to_numpy().T
                    edge = "black" if color == "white" else "white"
                    axes.scatter(x, y, size, color, marker=marker, edgecolors=edge, linewidths=0.7)
        for site in depots.sites.head(2 * NAMED).itertuples():
            right.annotate(
                site.site,
                (site.longitude, site.latitude),
                (0, 7),
                textcoords="offset points",
                ha="center",
                fontsize=8.5,
                bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.6},
            )
