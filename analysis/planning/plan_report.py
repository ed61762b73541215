"""The supply plan as a brief."""

import numpy as np
import pandas as pd

from marchland.analysis.planning.advice import CURRENT, PLAN, SHORTEST
from marchland.analysis.planning.plan_result import HELD_OUT, PAST, RISKY, Plan, stretch
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import COLORS, GRAY, Map, Markers
from marchland.analysis.reports.wording import chance, in_a_row, number, percent, titled
from marchland.scenarios.data.receipt import counted, listed, stated
from marchland.simulation.recording import BASELINE
from marchland.simulation.rule import Basis

NAMED = 6
WHO_COUNTS = {
    "people": ". A resident counts once for each period in which their district has an event.",
    "exposed": ". Each person who lives near an event counts once.",
}
FILES = {
    "sites.csv": "each depot's place, stock and risk",
    "assignments.csv": "the depot that serves each district",
    "scores.csv": "the plan beside its rivals",
}


def plan_page(plan: Plan) -> Page:
    """The whole report."""
    futures, tested = plan.planner.futures, plan.tested(plan.advice)
    title = f"Supplies for {stretch(futures.periods)}"
    if countries := sorted(set(futures.districts.countries or ()) - {""}):
        title = f"{in_a_row(countries, 4)}: s{title[1:]}"
    page = Page(title, plan.finding, kind="Supply plan", districts=futures.districts)
    page.highlight("Stock", number(plan.sites["stock"].sum()), f"{plan.stock_unit} in all")
    page.highlight("Average trip", f"{number(tested['mean_distance'])} {plan.unit}", "to the need")
    page.highlight("Need met on time", percent(tested["need_met"]), "in simulated futures")
    if note := futures.record.get("settings", {}).get("note"):
        page.caution(note)
    for gap in futures.record.get("gaps", ()):
        page.caution(f"From the {futures.record['command']}: {gap}")
    _depots(page, plan)
    if futures.world.centers is not None:
        _maps(page, plan)
    if plan.moves is not None:
        _moves(page, plan, plan.moves)
    _rivals(page, plan)
    _cards(page, plan)
    _basis(page, plan)
    _receipts(page, plan)
    page.files(FILES)
    return page


def _depots(page: Page, plan: Plan) -> None:
    page.heading("Depots and stock")
    planner, sites = plan.planner, plan.sites
    within = "country" if sites["country"].nunique() > 1 else "province"
    columns = {
        "site": "Depot",
        within: titled(within),
        "stock": f"Stock ({plan.stock_unit})",
        "baseline_stock": "For the baseline",
        "usual_order": "Usual order",
        "capacity": "Capacity",
        "chance_enough": "Chance that it lasts",
        "risk": "Own risk",
        "expected_need": "Expected need",
        "districts_served": "Districts served",
        "mean_distance": f"Average trip ({plan.unit})",
    }
    risk = f" A depot's own risk is the chance of {planner.risk_of} in its district."
    page.table(
        sites.filter(list(columns)).dropna(axis="columns", how="all").rename(columns=columns),
        "Each depot's stock comes from the summed need of its districts in each future."
        + (risk if planner.risk_of else ""),
        {"Chance that it lasts": chance, "Own risk": chance},
        districts=sites["district"],
    )
    if (sites["risk"] >= RISKY).any() and planner.settings.max_risk is None:
        page.caution(
            "A depot in a dangerous district may be cut off or looted. "
            f"--max-risk {RISKY} plans with safer sites only."
        )
    if len(full := sites[sites["stock"] >= sites["capacity"]]):
        page.caution(
            f"Depots filled to capacity: {len(full)} of {len(sites)}. The tightest lasts in "
            f"{full['chance_enough'].min():.0%} of futures."
        )
    if (spare := int(planner.settings.total_stock or 0) - sites["stock"].sum()) > 0:
        page.caution(f"{spare:,} of the stock is not placed: it does not fit, or is never needed.")
    if not plan.record["settings"]["travel"]:
        page.caution(
            "Distances are straight lines to district centers. Roads, rivers and checkpoints may "
            "change the answer: give travel times with --travel."
        )


def _maps(page: Page, plan: Plan) -> None:
    planner, depots, point = plan.planner, plan.depots, ["longitude", "latitude"]
    names = list(depots.sites["site"])
    markers = [Markers("Depot", depots.sites[point], names=names, shape="star")]
    if CURRENT in plan.options:
        given_up = plan.options[CURRENT].sites.drop(depots.sites.index, errors="ignore")
        if len(given_up):
            old = list(given_up["site"])
            markers.append(
                Markers("To close", given_up[point], names=old, shape="square", color=COLORS[1])
            )
    barred = [Markers("No-go", plan.no_go, shape="cross", color=GRAY)] if len(plan.no_go) else []
    maps = [
        Map(
            "Which depot serves where",
            np.where(depots.reached, depots.shares.argmax(axis=0), np.nan),
            categories=names,
            missing="Out of reach",
            markers=[*markers, *barred],
        ),
        Map(
            "Expected need",
            plan.expected_need,
            unit=titled(plan.stock_unit),
            missing="Population unknown",
            markers=markers[:1],
        ),
    ]
    if planner.risk_of:
        unit = f"Chance of {planner.risk_of}"
        maps.append(
            Map("Risk", planner.risk, unit=unit, scale="chance", named=(), markers=markers[:1])
        )
    closed = ["/".join(pair) for pair in planner.futures.districts.closed]
    caption = "A district that two depots share has the color of the one that gives most."
    caption = caption if ((depots.shares > 0).sum(axis=0) > 1).any() else ""
    caption += f" Closed to supplies: {listed(closed, 10)}." if closed else ""
    page.maps(f"Over {stretch(planner.futures.periods)}. {caption}".strip(), *maps)


def _moves(page: Page, plan: Plan, moves: pd.DataFrame) -> None:
    moves = moves[(moves["open"] != "") | (moves["close"] != "")].drop_duplicates(["open", "close"])
    if moves.empty:
        return
    page.heading("Is moving worth it?")
    least = plan.planner.settings.min_gain
    table = {
        "Option": moves["option"].map(titled),
        "Close": moves["close"],
        "Open": moves["open"],
        f"Average trip ({plan.unit})": moves["mean_distance"],
        "Distance saved": moves["gain"],
        "95% interval": [
            f"{percent(r.gain_low)} to {percent(r.gain_high)}" for r in moves.itertuples()
        ],
        "Chance that it is shorter": moves["closer_in"],
    }
    page.table(
        pd.DataFrame(table),
        f"Against your current sites. One move is advised if it saves over {percent(least)}, and "
        f"several over {percent(2 * least)}, with an interval above zero.",
        {"Distance saved": percent, "Chance that it is shorter": chance},
    )
    page.files({"moves.csv": "what each change of sites would gain"})


def _rivals(page: Page, plan: Plan) -> None:
    page.heading("How the plan compares")
    planner, futures = plan.planner, plan.planner.futures
    page.text(
        "The top districts are those with the greatest expected need. Every option is given "
        "districts and stock by the same rule as the plan."
    )
    captions = {HELD_OUT: f"On {len(planner.held_out):,} futures that did not place or stock them."}
    if futures.past_periods:
        captions[PAST] = (
            f"{titled(stretch(futures.past_periods))}, starting afresh every "
            f"{counted(len(futures.periods), futures.period)}. The futures were fitted to this "
            "past, so it is a check and no fresh test."
        )
    columns = {
        "option": "Option",
        "places": "Sites",
        "mean_distance": f"Average trip ({plan.unit})",
        "distance_90": f"90% of need within ({plan.unit})",
        "stock": f"Stock ({plan.stock_unit})",
        "need_met": "Need met",
        "no_shortage": "No depot runs out",
        "highest_risk": "Highest own risk",
    }
    if (plan.scores["out_of_reach"] > 0).any():
        columns["out_of_reach"] = "Need out of reach"
    formats = dict.fromkeys(("Need met", "No depot runs out", "Need out of reach"), percent)
    for test, caption in captions.items():
        page.heading("On the recorded past" if test == PAST else "In simulated futures", 3)
        rows = plan.scores.loc[plan.scores["tested_on"] == test, list(columns)]
        rows = rows.drop(columns=["places", "stock", "highest_risk"] if test == PAST else [])
        rows = rows.assign(option=rows["option"].map(titled)).dropna(axis="columns", how="all")
        page.table(rows.rename(columns=columns), caption, {**formats, "Highest own risk": chance})
    past = plan.scores[plan.scores["tested_on"] == PAST].set_index("option")
    if past.empty:
        page.text("There is no fully observed past of this need to score the plan on.")
    else:
        trips = past["mean_distance"][past["out_of_reach"] <= past["out_of_reach"][PLAN]]
        if trips.min() < (1 - planner.settings.min_gain) * past["mean_distance"][PLAN]:
            page.caution(f"On the recorded past, the {trips.idxmin()} did better than the plan.")
    shortest = f"{number(plan.tested(SHORTEST)['mean_distance'])} {plan.unit}"
    which = "the plan's sites" if plan.advice == SHORTEST else f"the sites that give {shortest}"
    if plan.gap < 1:
        bound = f" by more than {percent(plan.gap)}" if plan.gap else ""
        page.text(
            f"In the futures that chose them, no other choice of candidates beats {which} on the "
            f"average trip{bound}. That is proved."
        )
    else:
        page.text("Under these limits, it could not be proved that no other sites do much better.")


def _cards(page: Page, plan: Plan) -> None:
    planner, depots, served = plan.planner, plan.depots, plan.assignments
    names = served["site"].where(
        served["share"] == 1, served["site"] + " (" + served["share"].map(percent) + ")"
    )
    depot = names.groupby(served["district"]).agg(", ".join).reindex(planner.futures.world.ids)
    figures = {
        "Depot": depot.fillna("None can reach it").to_numpy(),
        f"Trip ({plan.unit})": np.where(depots.reached, depots.trips, np.nan),
        f"Expected need ({plan.stock_unit})": plan.expected_need,
    }
    risk = f"Chance of {planner.risk_of}"
    if planner.risk_of:
        figures[risk] = planner.risk
    page.cards({"Supplies": pd.DataFrame(figures)}, {risk: chance})


def _basis(page: Page, plan: Plan) -> None:
    asked, futures = plan.planner.settings, plan.planner.futures
    rule = f"Each depot holds enough for {asked.level * 100:g}% of futures, or all that fits."
    if asked.total_stock:
        rule = f"Up to {asked.total_stock:,.0f} are shared out to leave the least need unmet."
    every, lead_time = asked.orders
    orders = "Depots neither share stock nor get more."
    if every:
        often = counted(every, futures.period).removeprefix("1 ")
        orders = (
            f"Depots do not share stock. Every {often} each orders what it was asked for, and all "
            f"of it comes in {counted(lead_time, futures.period)}."
        )
    routes = "Straight lines."
    if plan.record["settings"]["travel"]:
        routes = "Your travel table; an unlisted pair takes the quickest chain of listed links."
    elif futures.districts.closed:
        routes = "Straight lines, within a country or to one that shares an open border with it."
    source = Basis(
        "fitted", "Futures", "Taken as they are. Their own report says how far to trust them."
    )
    if futures.record.get("command") in ("run", "demo"):
        arm = "baseline" if asked.arm == BASELINE else f"what-if {asked.arm!r}"
        source = Basis(
            "assumed", "Futures", f"A scenario's {arm}. Its report says what it assumes."
        )
    page.basis(
        [
            source,
            Basis("assumed", "Need", f"In proportion to {futures.unit}s, no-go districts' too."),
            Basis("assumed", "Stock", f"{rule} {orders}"),
            Basis("assumed", "Travel", routes),
        ]
    )


def _receipts(page: Page, plan: Plan) -> None:
    futures, asked = plan.planner.futures, plan.planner.settings
    files = listed([each["file"] for each in futures.record.get("inputs", [])], NAMED)
    facts = {
        "Source": f"A {futures.record['command']} from {files}" if files else "Given draws",
        "Futures": f"{len(futures.draws):,} simulated for {len(futures.world):,} districts: half "
        "to choose, half to test",
        "Stock needed": f"{number(asked.per_unit)} for each {futures.unit}"
        + WHO_COUNTS.get(asked.weight, ""),
        "Candidates": counted(len(plan.candidates), "site") + ", current sites kept" * asked.keep,
        "Highest risk allowed": "" if asked.max_risk is None else percent(asked.max_risk),
        "No-go districts": listed([futures.world.names[int(at)] for at in plan.no_go], NAMED),
        "Closed borders": listed(plan.record["settings"]["closed_borders"], 10),
    }
    page.receipt("What the plan rests on", stated(facts))
    if receipt := futures.record.get("receipt"):
        page.receipt("The events", receipt)
