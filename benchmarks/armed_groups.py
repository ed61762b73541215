"""How well the armed groups foretell real events. Under a minute of one core in all.

    python benchmarks/armed_groups.py [endings] [who] [clashes] [paper] [extensions]

Each function states its method. Scores are CRPS, so lower is better.
"""

from timing import SHARED, print_table  # isort: skip

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu
from skill import THREE, grid, three

import marchland
from marchland import ArmedGroups, Engine, EventProcess, Intervention
from marchland.analysis.results.scores import crps
from marchland.scenarios.data.history import event_log
from marchland.simulation.calendar import Calendar
from marchland.simulation.distance import haversine_km
from marchland.simulation.panel import Panel
from marchland.simulation.recording import record_run
from marchland.simulation.rule import fit_rules
from marchland.simulation.rules.armed_groups.chronicle import Chronicle
from marchland.simulation.rules.armed_groups.details import GroupDetails
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.fit import Objective, best_delta
from marchland.simulation.rules.armed_groups.projection import Projection
from marchland.simulation.rules.armed_groups.roster import GROUP, sides_of
from marchland.simulation.rules.armed_groups.rule import THEATER
from marchland.simulation.rules.armed_groups.tracks import DAYS_PER_MONTH

DRAWS = 200
BANDS_KM = (0, 50, 100, 200, 400, 21_000)


def started(panel, world, replicates=DRAWS):
    rules = fit_rules({"groups": ArmedGroups(), "violence": EventProcess()}, panel, world)
    return Engine(world, rules, calendar=panel.future, replicates=replicates, seed=1)


def world_events():
    events = pd.read_csv(SHARED / "data/world/events.csv.gz")
    return events.assign(month=pd.to_datetime(events["date_start"]).dt.to_period("M").astype(int))


def real_endings(events, size, left):
    """Every group that stopped, with its name for a page, its country and its first month of peace.

    A group stopped if it had ``size`` or more events in one country in a year, a tenth of ``size``
    in that year's last quarter, and then in two years at most the share ``left`` of them anywhere.
    The month is the first that fits, from 1992 on. Left out are joint labels, which UCDP's actor
    list lacks, and groups that it says joined another or an alliance.
    """
    parts = events.melt(["country", "month"], ["side_a", "side_b"], value_name="group")
    listed = pd.read_csv(SHARED / "data/world/ucdp_actors.csv", dtype=str)
    listed = listed.query("Org in ('1', '2', '3') and JoinGroup != '1' and Alliance != '1'")
    organized = set(listed.query("Org == '1'")["NameData"])
    first, last = (pd.Period(month, "M").ordinal for month in ("1992-01", "2019-01"))
    for group, own in parts[parts["group"].isin(listed["NameData"])].groupby("group"):
        for month in range(max(own["month"].min(), first), last + 1) if len(own) >= size else ():
            age = month - own["month"].to_numpy()
            year = (age > 0) & (age <= 12)
            if year.sum() >= size and np.sum((age <= 0) & (age > -24)) <= left * year.sum():
                countries = own["country"][year].value_counts()
                here = (own["country"] == countries.index[0]).to_numpy()
                if countries.iloc[0] >= size and np.sum(year & here & (age <= 3)) >= size / 10:
                    name = group if group in organized else "An unnamed group"
                    yield pd.Period(ordinal=month, freq="M"), group, name, countries.index[0]
                    break


def carried_on():
    """The actors that UCDP's list gives a change of name, or names as another's predecessor."""
    listed = pd.read_csv(SHARED / "data/world/ucdp_actors.csv", dtype=str)
    succeeded = listed["ActorId"].isin(listed["ActorIdPrev"].str.split(", ").explode())
    return set(listed["NameData"][succeeded | (listed["NameChange"] == "1")])


def on_grid(events, months):
    """A panel from 1989 and its world. UCDP covers every month, so those of peace are zeros."""
    world, calendar = grid(events, 0.5).world, Calendar("month", "1989-01")
    log = event_log(marchland.read_events(events))
    cells = {tuple(cell): number for number, cell in enumerate(world.centers // 0.5)}
    points = np.column_stack([log.latitude, log.longitude]) // 0.5
    log = replace(log, district=np.array([cells[tuple(cell)] for cell in points]))
    counts = np.zeros((months, len(world)))
    np.add.at(counts, (calendar.steps_of(log.day), log.district), 1)
    return Panel(calendar=calendar, series={"events": counts}, log=log), world


def endings():
    """The next year's monthly events on the half-degree cells of a group's last year.

    The model is fitted up to the month before. The what-if holds the group's activity at 0.
    The first set stopped outright. The second adds smaller groups and less complete ends.
    Each is summed up whole, and then without the groups that may have fought on by another name.
    """
    events = world_events()
    outright = sorted(real_endings(events, 50, 0.02))
    seen = {group for _, group, *_ in outright}
    for found in (
        outright,
        [each for each in sorted(real_endings(events, 30, 0.1)) if each[1] not in seen],
    ):
        score_endings(events, found)


def score_endings(events, found):
    rows, scores, renamed = [], [], carried_on()
    for month, group, name, country in found:
        known = events[(events["country"] == country) & (events["month"] < month.ordinal + 12)]
        origin = month.ordinal - pd.Period("1989-01", "M").ordinal
        panel, world = on_grid(known.drop(columns="month"), origin + 12)
        past, log = panel.before(origin), panel.before(origin).log
        lately = past.calendar.steps_of(log.day) >= origin - 12
        own = (log.sides == log.actors.index(group)).any(axis=1)
        cells = np.unique(log.district[own & lately])
        observed, start = panel.series["events"][origin : origin + 12, cells], started(past, world)
        peace = Intervention(target="activity", hold=0, details=GroupDetails(group=group))
        runs = [record_run(start, 12, ["events"], "all", arm) for arm in ([], [peace])]
        draws = [run.values["events"][1:, cells] for run in runs]
        scores.append([np.nansum(crps(each, observed)) for each in draws])
        rows.append(
            (
                name + " †" * (group in renamed),
                country.partition(" (")[0],
                month,
                *(f"{each.sum() / DRAWS:,.0f}" for each in draws),
                f"{np.nansum(observed):,.0f}",
                f"{1 - scores[-1][1] / scores[-1][0]:.0%}",
            )
        )
    print_table(("Group", "Country", "From", "Baseline", "What-if", "Real", "CRPS cut"), rows)
    print_cuts(scores)
    print("Without those marked †, which have another name or a successor:")
    print_cuts([each for each, case in zip(scores, found, strict=True) if case[1] not in renamed])


def print_cuts(scores):
    baseline, what_if = np.transpose(scores)
    cuts = 1 - what_if / baseline
    print(
        f"Of {len(cuts)} groups, {np.sum(cuts >= 0.5)} halve the CRPS and {np.sum(cuts < 0)} "
        f"raise it. The cut is {1 - what_if.sum() / baseline.sum():.0%} summed, {cuts.mean():.0%} "
        f"on average and {np.median(cuts):.0%} at the median.\n"
    )


def who():
    """Each group's events over the next six months, from six origins six months apart.

    The groups are those with an event in the two years before. The benchmarks are a group's own
    last 12 months: sums of six drawn at random, and its seven runs of six. The last column compares
    districts' monthly events with those of an event process that is fitted without groups.
    """
    rows, skills, rng = [], [], np.random.default_rng(0)
    for country, panel, world in three():
        whole, scores, by_district = Chronicle.of(panel), [], np.zeros(2)
        counts = np.zeros((len(whole.roster.actors) + 1, len(panel)))
        first, second = sides_of(whole.pair)
        for side in (first, np.where(first == second, -1, second)):
            np.add.at(counts, (side, whole.period), 1)
        counts = counts[:-1] * (whole.roster.roles[: len(counts) - 1, None] == GROUP)
        for origin in range(len(panel) - 36, len(panel), 6):
            actors = np.flatnonzero(counts[:, origin - 24 : origin].any(axis=1))
            engine, ours = started(panel.before(origin), world), 0
            process = {"violence": EventProcess().fit(panel.before(origin), world)}
            alone = Engine(world, process, calendar=engine.calendar, replicates=DRAWS, seed=1)
            for month in panel.series["events"][origin : origin + 6]:
                engine.step()
                alone.step()
                by_district += [np.nansum(crps(e.state["events"], month)) for e in (engine, alone)]
                theater = engine.state[THEATER]
                ours += np.append(theater.groups["events"], 0)[theater.rows[:, actors].T]
            year = counts[actors, origin - 12 : origin]
            shuffled = year[:, rng.integers(12, size=(1000, 6))].sum(axis=-1)
            runs = np.lib.stride_tricks.sliding_window_view(year, 6, axis=1).sum(axis=-1)
            observed = counts[actors, origin : origin + 6].sum(axis=1)
            scores.append([crps(each, observed) for each in (ours, shuffled, runs)])
        ours, *others = np.hstack(scores).mean(axis=1)
        size = np.hstack(scores).shape[1]
        skills.append(1 - ours / min(others))
        change = f"{by_district[0] / by_district[1] - 1:+.1%}"
        rows.append((country, size, *np.round([ours, *others], 2), f"{skills[-1]:.0%}", change))
    header = (
        "Country",
        "Cases",
        "marchland",
        "Months at random",
        "Runs",
        "Skill",
        "Districts' CRPS",
    )
    print_table(header, rows)
    print(f"Mean skill: {np.mean(skills):.0%}.")


def clashes():
    """First clashes in a year between groups with an event in the two years before, worldwide.

    Groups are paired within a country, and located from earlier years at the paper's alpha, 0.9.
    """
    events, found = world_events(), []
    for _, own in events.groupby("country"):
        names, sides = np.unique(own[["side_a", "side_b"]].to_numpy(str), return_inverse=True)
        group = ~pd.Series(names).str.contains("Government of|^Civilians$|^XXX").to_numpy()
        sides, year = sides.reshape(-1, 2), own["year"].to_numpy()
        sides = np.where(group[sides], sides, -1)
        kept = sides[:, 0] != sides[:, 1]
        points, time = own[["latitude", "longitude"]].to_numpy().T, own["month"].to_numpy()
        encounters = Encounters(
            time=time[kept],
            sides=sides[kept],
            points=points[:, kept],
            actors=tuple(names),
            days_per_tick=DAYS_PER_MONTH,
        )
        met = np.full((len(names) + 1,) * 2, 9999)
        np.minimum.at(met, tuple(np.sort(sides, axis=1).T), year)
        for now in range(1991, 2021):
            active = np.setdiff1d(sides[kept & (year < now) & (year >= now - 2)], [-1])
            if len(active) > 1:
                january = np.full(len(active), 12 * (now - 1970))
                at = Projector(encounters, active, january).locations(Projection(0.9))
                one, other = np.triu_indices(len(active), 1)
                first = met[active[one], active[other]]
                km = haversine_km(*at[:, one], *at[:, other])
                found.append(np.stack([km, first == now])[:, first >= now])
    km, fought = np.hstack(found)
    pairs, firsts = (np.histogram(km, BANDS_KM, weights=each)[0] for each in (None, fought))
    rows = zip(BANDS_KM, pairs, firsts.astype(int), strict=False)
    header = ("From km", "Pair-years", "First clashes", "Share")
    print_table(header, [(low, f"{n:,}", k, f"{k / n:.2%}") for low, n, k in rows])
    near, far = km[fought > 0], km[fought == 0]
    print(f"Area under the ROC curve: {mannwhitneyu(far, near)[0] / len(far) / len(near):.2f}.")


def paper_history():
    events = pd.read_csv(SHARED / "data/replication/pal_nigeria_events.csv")
    return marchland.read_history(events, SHARED / "data/nigeria/states.geojson")


def paper():
    """120 months from the paper's Nigerian events: first clashes by distance, and the groups.

    A pair counts in a month if both are active and have never fought. 50 km stands for 35 to 70,
    and 500 km for 350 to 700.
    """
    history = paper_history()
    engine = started(history.panel, history.districts.world, 2 * DRAWS)
    past = engine.rules["groups"].past
    fought = set((np.arange(2 * DRAWS)[:, None] << 32 | past.pairs).ravel().tolist())
    exposed, clashed, active, apart, moved = np.zeros(3), np.zeros(3), [], [], []
    for _ in range(120):
        before = engine.state[THEATER]
        engine.step()
        now = engine.state[THEATER]
        groups, lane, actor = now.groups, now.groups["lane"], now.groups["roster"]
        was = before.rows[lane, actor]
        on = np.flatnonzero((groups["district"] >= 0) & (was >= 0))
        on = on[before.groups["district"][was[on]] >= 0]
        ends = np.searchsorted(lane[on], np.arange(2 * DRAWS + 1))
        pairs = [start + np.array(np.triu_indices(n, 1)) for start, n in zip(ends, np.diff(ends))]  # noqa: B905
        one, other = on[np.hstack(pairs)]
        km = haversine_km(*now.position[:, one], *now.position[:, other])
        keys = lane[one].astype(int) << 32 | past.roster.pairs(actor[np.stack([one, other])])
        fighting = now.events["lane"].astype(int) << 32 | now.events["pair"]
        fresh = ~np.isin(keys, list(fought))
        exposed += np.histogram(km[fresh], (35, 70, 350, 700))[0]
        clashed += np.histogram(km[fresh & np.isin(keys, fighting)], (35, 70, 350, 700))[0]
        fought.update(fighting.tolist())
        active.append(np.sum(groups["district"] >= 0) / (2 * DRAWS))
        apart.append(km.mean())
        moved.append(haversine_km(*now.position[:, on], *before.position[:, was[on]]).mean())
    near, _, far = 12 * clashed / exposed
    error = near / far * np.sqrt(1 / clashed[0] + 1 / clashed[2])
    print(
        f"First clashes a year: {near:.2%} at 50 km and {far:.2%} at 500, "
        f"{near / far:.1f} times, with a standard error of {error:.1f}."
    )
    print(f"The fitted slope is {past.onsets.slope:.2f}, on {past.onsets.clashes} first clashes.")
    position = past.tracks.position[..., -121:-1]
    one, other = np.triu_indices(position.shape[1], 1)
    recorded = (
        np.isfinite(position[0]).sum(axis=0),
        np.nanmean(haversine_km(*position[:, one], *position[:, other]), axis=0),
        np.nanmean(haversine_km(*position[..., 1:], *position[..., :-1]), axis=0),
    )
    labels = ("Active groups", "Mean distance apart, km", "Monthly movement, km")
    rows = [
        (label, *(f"{x:.0f}" for x in (np.mean(then), then[-1], min(ours), max(ours), ours[-1])))
        for label, then, ours in zip(labels, recorded, (active, apart, moved), strict=True)
    ]
    print_table(("", "History's mean", "Its end", "Run's least", "Most", "End"), rows)


def extensions():
    """Mean km from each of the last three years' events to its groups' projected locations.

    The parameters are fitted to earlier years, and each event is predicted from earlier months.
    """
    rows, history = [], paper_history()
    for country, panel, _ in [*three(), ("The paper's, with no deaths", history.panel, None)]:
        log, roles = panel.log, Chronicle.of(panel).roster.roles
        whole = Encounters.from_log(log, panel.calendar.steps_of(log.day), DAYS_PER_MONTH)
        sides, early = (
            np.where(roles[whole.sides] == GROUP, whole.sides, -1),
            whole.time < len(panel) - 36,
        )
        delta, cells = best_delta(whole.take(early), sides[early]) if country in THREE else 0, []
        for power, spread in ((0, False), (delta, False), (0, True)):
            encounters = replace(whole, delta=power)
            past, every = (
                Objective(encounters.take(early), sides=sides[early]),
                Objective(encounters, sides=sides),
            )
            fit = past.fit_four(past.fit_one())
            fit = past.fit_spread(fit) if spread else fit
            predicted = every.predictions(every.projector.unwrapped(fit.projection))
            km = haversine_km(*predicted, *whole.points[:, every.scored])[~early[every.scored]]
            cells.append(f"{km.mean():.1f}")
        rows.append((country, f"{len(km):,}", cells[0], f"{cells[1]} (δ = {delta:g})", cells[2]))
    print_table(("Events", "Scored", "Four parameters", "With deaths", "With spread"), rows)


if __name__ == "__main__":
    for part in (endings, who, clashes, paper, extensions):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n{part.__doc__.splitlines()[0]}\n")
            part()
