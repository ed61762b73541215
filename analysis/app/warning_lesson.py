"""A small warning model for the last lesson, explained by integrated gradients.

It is a Poisson regression, so it trains in a moment and needs no JAX.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import minimize

from marchland.analysis.app.wire import short
from marchland.analysis.warning.gradients import integrated_gradients
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array

FEATURES = ("aid", "events here", "events next door")
MONTHS = 6
PENALTY = 1e-3


class Forewarning:
    """Next month's expected events, from six months of a district's events, neighbors and aid."""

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
        inputs = np.column_stack([inputs, np.ones(len(inputs))])
        following = self._events[MONTHS:].ravel()

        def loss(weights: Array) -> tuple[float, Array]:
            log_mean = inputs @ weights
            mean = np.exp(log_mean)
            value = np.mean(mean - following * log_mean) + PENALTY * weights[:-1] @ weights[:-1]
            slope = (mean - following) @ inputs / len(inputs)
            return value, slope + 2 * PENALTY * np.append(weights[:-1], 0)

        fitted = minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
        self.weights, self.level = fitted[:-1].reshape(MONTHS, -1), fitted[-1]

    def forecast(self, window: Array) -> Array:
        """The expected events after windows shaped (..., month, feature)."""
        return np.exp(self.level + (window * self.weights).sum(axis=(-2, -1)))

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
