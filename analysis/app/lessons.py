"""The five lessons: their scenarios, and answer keys worked out from the scenario's seed."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from marchland.analysis.app.ensemble import REPLICATES, summarize
from marchland.analysis.app.loader import Loaded
from marchland.analysis.app.requests import edit
from marchland.analysis.app.session import Session
from marchland.analysis.app.stage import reach
from marchland.analysis.app.work import Extras, Work, as_written
from marchland.analysis.reports.drawing import short
from marchland.analysis.reports.wording import number, spoken
from marchland.analysis.results.scores import quantiles
from marchland.analysis.warning.gradients import integrated_gradients
from marchland.scenarios import presets
from marchland.scenarios.document import read_document
from marchland.scenarios.presets.fictional import demo_scenario
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.likelihood import poisson_regression
from marchland.simulation.recording import BASELINE

FEATURES = ("aid", "events here", "events next door")
MONTHS = 6
PENALTY = 1e-3
WARNING = 4
Number = Annotated[int, Field(ge=0, le=WARNING)]


class Answer(NamedTuple):
    """The position of the right choice, and the figures that show it."""

    choice: int
    reason: str


class WarningRegression:
    """Next month's expected events, from six months of a district's events, neighbors and aid.

    It is a Poisson regression, so it trains in a moment and needs no JAX.
    """

    def __init__(self, scenario: Scenario) -> None:
        assert scenario.history is not None
        panel, self.world = scenario.history.panel, scenario.setup.world
        self._events = panel.series["events"]
        self.ahead = scenario.settings.run.steps
        aid = scenario.tables["aid"].series("amount", panel.calendar, len(panel) + self.ahead)
        self._aid = aid / aid[aid > 0].mean()
        past = self._features(self._events)
        self._usual = past.mean(axis=0)
        windows = sliding_window_view(past[:-1], MONTHS, axis=0).swapaxes(-1, -2)
        inputs = windows.reshape(-1, MONTHS * len(FEATURES))
        fitted = poisson_regression(inputs, self._events[MONTHS:].ravel(), PENALTY * len(inputs))
        self.intercept, self.weights = fitted[0], fitted[1:].reshape(MONTHS, -1)

    def forecast(self, window: Array) -> Array:
        """The expected events after windows shaped (..., month, feature)."""
        return np.exp(self.intercept + (window * self.weights).sum(axis=(-2, -1)))

    def windows(self, simulated: Array) -> Array:
        """Each district's last months, after the history and ``simulated`` (month, district)."""
        return self._features(np.vstack([self._events, simulated]))[-MONTHS:].swapaxes(0, 1)

    def explain(self, windows: Array, district: int, reference: str) -> dict[str, Any]:
        """A district's warning, shared among its inputs.

        The reference is ``"calm"``, with no events and no aid, or the district's ``"usual"`` month.
        """
        window = windows[district]
        baseline = self._usual[district] * (reference == "usual")
        forecast, usual = self.forecast(window), self.forecast(baseline)
        parts = integrated_gradients(
            lambda points: self.forecast(points)[:, None, None] * self.weights,
            window,
            baseline,
            forecast - usual,
        )
        return {
            "features": FEATURES,
            "forecast": float(forecast),
            "reference": float(usual),
            "parts": short(parts.T),
        }

    def _features(self, events: Array) -> Array:
        nearby = self.world.neighbor_mean(events[..., None])[..., 0]
        return np.log1p(np.stack([self._aid[: len(events)], events, nearby], axis=-1))


@cache
def texts() -> list[dict[str, Any]]:
    """Each lesson's idea, question, steps and changes to the invented country's scenario."""
    return read_document(Path(presets.__file__).with_name("lessons.toml"))["lessons"]


@cache
def scenario_of(lesson: int) -> Scenario:
    """A lesson's scenario. Lessons are numbered from 0."""
    text = texts()[lesson]
    title = f"Lesson {lesson + 1}: {text['title']}"
    return demo_scenario().with_settings({**text["changes"], "title": title, "sweep": None})


@edit
def open_lesson(now: Loaded, number: Number) -> Work:
    """Open a lesson's scenario. The visitor's own files stay in their form."""
    extras = Extras(source="invented", lesson=number, data=now.work.extras.data)
    return Work(as_written(scenario_of(number).document), extras)


@cache
def answer_key(lesson: int) -> Answer:
    """A lesson's answer, for its scenario as it opens."""
    session = Session(scenario_of(lesson), texts()[lesson].get("arm"))
    choice, reason = _KEYS[lesson](session)
    return Answer(int(choice), f"With seed {session.setup.seed}: {reason}")


@cache
def warning_model() -> WarningRegression:
    """The last lesson's model."""
    return WarningRegression(scenario_of(WARNING))


def shown(
    lesson: int, session: Session, step: int, district: int | None, reference: str
) -> dict[str, Any]:
    """What a lesson adds to a step's picture: the figures that its question is about."""
    if not 0 <= lesson <= WARNING or session.setup.world.ids != demo_scenario().setup.world.ids:
        return {}
    if not {*scenario_of(lesson).outcomes} <= session.tracks[0].rows.keys():
        return {}
    if lesson == WARNING:
        return {"warning": _warning(session, step, district, reference)}
    table = _TABLES.get(lesson)
    return {"figure": table(session, step)} if table and session.arm else {}


def _warning(session: Session, step: int, district: int | None, reference: str) -> dict[str, Any]:
    """Every district's warning for the month after ``step``, and one district's attributions."""
    model, track = warning_model(), session.tracks[-1]
    if step > model.ahead:
        last = session.setup.calendar.label(model.ahead)
        return {"none": f"No aid is planned after {last}, so there is no later warning."}
    windows = model.windows(track.stretch(0, step)[1:, track.rows["events"]])
    found = {
        "month": session.setup.calendar.label(step + 1),
        "values": short(model.forecast(windows)),
        "reach": reach(model.forecast(model.windows(np.empty((0, len(windows)))))),
    }
    return found if district is None else found | model.explain(windows, district, reference)


def _change_around(session: Session, step: int) -> dict[str, Any]:
    """The change in rebelliousness inside the targeted area, next to it and beyond."""
    baseline, arm = (track.engine(step) for track in session.tracks)
    change = (arm.state["rebelliousness"] - baseline.state["rebelliousness"])[:, 0]
    inside = np.array(arm.world.provinces)[:, None] == "Highmoor"
    bordering = (arm.world.neighbor_sum(inside) > 0) & ~inside
    areas = {
        "Highmoor": inside,
        f"The {bordering.sum()} districts that border it": bordering,
        "Elsewhere": ~inside & ~bordering,
    }
    rows = [[name, round(change[area[:, 0]].mean(), 4)] for name, area in areas.items()]
    return {"header": ["Where", "Change in rebelliousness"], "rows": rows}


def _events_so_far(session: Session, step: int) -> dict[str, Any]:
    totals = (track.totals(1, step)[:, track.rows["events"]].sum() for track in session.tracks)
    names = ("Baseline", f"With “{spoken(str(session.arm))}”")
    return {
        "header": ["Arm", "Events so far"],
        "rows": [*map(list, zip(names, totals, strict=True))],
    }


def _borders_leak(session: Session) -> tuple[int, str]:
    rows = _change_around(session, session.steps)["rows"]
    within, beside, beyond = (-change for _, change in rows)
    return (beside > 0) + (beside >= within) * 1, (
        f"in run 0, rebelliousness ends {within:.3g} lower in Highmoor, {beside:.3g} lower in "
        f"{rows[1][0].lower()}, and {beyond:.3g} lower elsewhere."
    )


def _past_as_guide(session: Session) -> tuple[int, str]:
    usual, doubled = (total for _, total in _events_so_far(session, session.steps)["rows"])
    return usual == doubled, (
        f"the year has {number(usual)} events with aid as planned, and {number(doubled)} with aid "
        "doubled. The true effect is zero."
    )


def _events_around(session: Session, step: int) -> dict[str, Any]:
    """The events so far in Westshore and outside it, in each arm."""
    inside = np.array(session.setup.world.provinces) == "Westshore"
    totals = [each.stretch(0, step)[1:, each.rows["events"]].sum(axis=0) for each in session.tracks]
    rows = [
        [name, *(float(each[area].sum()) for each in totals)]
        for name, area in (("In Westshore", inside), ("Outside it", ~inside))
    ]
    return {"header": ["Events so far", "Baseline", f"With “{session.arm}”"], "rows": rows}


def _groups_move(session: Session) -> tuple[int, str]:
    inside, outside = (row[1:] for row in _events_around(session, session.steps)["rows"])
    fall, rise = inside[0] - inside[1], outside[1] - outside[0]
    return (rise > 0) + (rise >= fall) * 1, (
        f"in run 0, Westshore goes from {number(inside[0])} events to {number(inside[1])}, and the "
        f"rest of the country from {number(outside[0])} to {number(outside[1])}."
    )


def _many_futures(session: Session) -> tuple[int, str]:
    years = summarize(session, ["events"]).paired(BASELINE, "all", "events")[0]
    enough = quantiles(years, [0.95])[0]
    exceeded = int((years > years.mean()).sum())
    return (exceeded >= 40) + (exceeded > 160), (
        f"the average year has {number(years.mean())} events, and {exceeded} of {REPLICATES} "
        f"futures have more. To last through 19 futures in 20 takes {number(enough)} kits."
    )


def _why_this_warning(session: Session) -> tuple[int, str]:
    world = session.setup.world
    highest = int(np.argmax(_warning(session, 0, None, "calm")["values"]))
    found = _warning(session, 0, highest, "calm")
    parts = np.sum(found["parts"], axis=1)
    shares = ", ".join(
        f"{name} {round(part, 2) + 0:+.2f}"
        for name, part in zip(found["features"], parts, strict=True)
    )
    return int(parts.argmax()), (
        f"{world.names[highest]} has the highest warning, {found['forecast']:.3g} events against a "
        f"calm {found['reference']:.3g}. The gap is shared as {shares}."
    )


_TABLES = {0: _change_around, 1: _events_so_far, 2: _events_around}
_KEYS: tuple[Callable[[Session], tuple[int, str]], ...] = (
    _borders_leak,
    _past_as_guide,
    _groups_move,
    _many_futures,
    _why_this_warning,
)
