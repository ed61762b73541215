"""The five lessons: their scenarios, and answer keys worked out from the scenario's seed."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from marchland.analysis.app.drawing import short
from marchland.analysis.app.session import REPLICATES, Session, summarize
from marchland.analysis.reports.page import number
from marchland.analysis.warning.gradients import integrated_gradients
from marchland.scenarios import presets
from marchland.scenarios.document import read_document
from marchland.scenarios.presets.fictional import demo_scenario
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.distance import haversine_km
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

    def explain(self, simulated: Array, district: int, reference: str) -> dict[str, Any]:
        """A district's warning after the history and ``simulated`` events (month, district).

        The reference is ``"calm"``, with no events and no aid, or the district's ``"usual"`` month.
        """
        window = self._features(np.vstack([self._events, simulated]))[-MONTHS:, district]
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


@cache
def answer_key(lesson: int) -> Answer:
    """A lesson's answer, for its scenario as it opens."""
    session = Session(scenario_of(lesson)).with_arm(texts()[lesson].get("arm"))
    choice, reason = _KEYS[lesson](session)
    return Answer(int(choice), f"With seed {session.setup.seed}: {reason}")


@cache
def warning_model() -> WarningRegression:
    """The last lesson's model."""
    return WarningRegression(scenario_of(WARNING))


def warning(session: Session, step: int, district: int, reference: str) -> dict[str, Any]:
    """A district's warning for the month after ``step``, with its attributions."""
    model, track = warning_model(), session.tracks[-1]
    step = min(step, model.ahead)  # No aid is planned beyond.
    simulated = track.stretch(0, step)[1:, track.rows["events"]]
    month = session.setup.calendar.label(step + 1)
    return {"month": month, **model.explain(simulated, district, reference)}


def _borders_leak(session: Session) -> tuple[int, str]:
    baseline, arm = (track.engine(session.steps) for track in session.tracks)
    fall = (baseline.state["rebelliousness"] - arm.state["rebelliousness"])[:, 0]
    inside = arm.targeted(session.tracks[1].interventions)
    bordering = (arm.world.neighbor_sum(inside) > 0) & ~inside
    within, beside, beyond = (
        fall[area[:, 0]].mean() for area in (inside, bordering, ~inside & ~bordering)
    )
    return (beside > 0) + (beside >= within) * 1, (
        f"in run 0, rebelliousness ends {within:.3f} lower in Highmoor, {beside:.3f} lower in the "
        f"{bordering.sum()} districts that border it, and {beyond:.3f} lower elsewhere."
    )


def _past_as_guide(session: Session) -> tuple[int, str]:
    usual, doubled = (
        track.totals(1, session.steps)[:, track.rows["events"]].sum() for track in session.tracks
    )
    return usual == doubled, (
        f"the year has {number(usual)} events with aid as planned, and {number(doubled)} with aid "
        "doubled. The true effect is zero."
    )


def _groups_move(session: Session) -> tuple[int, str]:
    setup, group = session.setup, session.setup.groups.index("Shore Guard")
    distances = []
    for track in session.tracks:
        engine = setup.engine(REPLICATES, track.interventions)
        start = engine.state["group_position"][:, group]
        engine.step(session.steps)
        distances.append(haversine_km(*start, *engine.state["group_position"][:, group]))
    usual, ceasefire = distances
    farther, gone = int((ceasefire > usual).sum()), int(np.isnan(ceasefire).sum())
    choice = 1 if gone > REPLICATES / 2 else 2 * (farther > REPLICATES * 2 / 3)
    return choice, (
        f"the ceasefire leaves the group farther from its start in {farther} of {REPLICATES} runs. "
        f"The median distance is {np.nanmedian(ceasefire):.0f} km with it, and "
        f"{np.nanmedian(usual):.0f} km without."
    )


def _many_futures(session: Session) -> tuple[int, str]:
    years = summarize(session, ["events"]).paired(BASELINE, "all", "events")[0]
    enough = np.quantile(years, 0.95, method="higher")
    exceeded = int((years > years.mean()).sum())
    return (exceeded >= 40) + (exceeded > 160), (
        f"the average year has {number(years.mean())} events, and {exceeded} of {REPLICATES} "
        f"futures have more. To last through 19 futures in 20 takes {number(enough)} kits."
    )


def _why_this_warning(session: Session) -> tuple[int, str]:
    world = session.setup.world
    warnings = [warning(session, 0, district, "calm") for district in range(len(world))]
    highest = int(np.argmax([each["forecast"] for each in warnings]))
    found = warnings[highest]
    parts = np.sum(found["parts"], axis=1)
    shares = ", ".join(
        f"{name} {round(part, 2) + 0:+.2f}"
        for name, part in zip(found["features"], parts, strict=True)
    )
    return int(parts.argmax()), (
        f"{world.names[highest]} has the highest warning, {found['forecast']:.2f} events against a "
        f"calm {found['reference']:.2f}. The gap is shared as {shares}."
    )


_KEYS: tuple[Callable[[Session], tuple[int, str]], ...] = (
    _borders_leak,
    _past_as_guide,
    _groups_move,
    _many_futures,
    _why_this_warning,
)
