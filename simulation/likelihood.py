"""Maximum likelihood on SciPy's optimizer, and Poisson regression."""

from collections.abc import Callable

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

MAX_SEARCHES, MAX_STEPS = 20, 100
#: A fit has converged if it is within about this many standard errors of the maximum.
CONVERGED = 0.02

LogLikelihood = Callable[[Array], tuple[float, Array]]


def maximize(
    log_likelihood: LogLikelihood,
    information: Callable[[Array], Array],
    start: Array,
    subject: str,
    tolerance: float = CONVERGED,
) -> Array:
    """The coefficients at a maximum, by BFGS. A fit that stops short of it is an error.

    Parameters
    ----------
    log_likelihood
        Gives its value and its gradient.
    information
        Gives roughly its curvature. The search is scaled by it, and so runs in standard errors.
        One that stalls is scaled anew and taken up again.
    subject
        What is being fitted, for the error.
    tolerance
        The scaled gradient at which to stop, if rounding lets the search come so near.
    """
    for _ in range(MAX_SEARCHES):
        start, gradient = _search(log_likelihood, information(start), start, tolerance)
        if np.abs(gradient).max() <= CONVERGED:
            return start
    raise MarchlandError(
        f"The fit of {subject} did not converge. Check the history for mistyped counts, or fit "
        "other months with since or until."
    )


def _search(
    log_likelihood: LogLikelihood, information: Array, start: Array, tolerance: float
) -> tuple[Array, Array]:
    """Where one search ends, and the scaled gradient there."""
    from scipy.optimize import minimize  # Slow to import, and only fitting needs it.

    curvature, directions = np.linalg.eigh(information)
    known = curvature > 1e-14 * curvature.max()  # Collinear inputs leave some directions flat.
    scale = directions[:, known] / np.sqrt(curvature[known])

    def loss(move: Array) -> tuple[float, Array]:
        value, gradient = log_likelihood(start + scale @ move)
        return -value if np.isfinite(value) else np.inf, -gradient @ scale

    options = {"gtol": tolerance, "maxiter": MAX_STEPS}
    with np.errstate(all="ignore"):  # A trial step may overflow, and is then shortened.
        found = minimize(loss, np.zeros(known.sum()), jac=True, method="BFGS", options=options)
    return start + scale @ found.x, found.jac


def poisson_deviance(counts: Array, log_means: Array) -> float:
    """Twice the Poisson log likelihood that a perfect fit would gain."""
    seen = counts > 0
    log_ratio = np.log(counts[seen]) - log_means[seen]
    return float(2 * (counts[seen] @ log_ratio - (counts - np.exp(log_means)).sum()))


def poisson_regression(inputs: Array, counts: Array, penalty: float = 0.0) -> Array:
    """The intercept and slopes of log mean = b0 + inputs @ b, by maximum likelihood.

    ``inputs`` is (case, input). ``penalty`` times the sum of squared slopes is taken from the log
    likelihood. A constant input gets a slope of zero, and counts that are all zero an intercept of
    minus infinity.
    """
    coefficients = np.r_[-np.inf, np.zeros(inputs.shape[1])]
    if not counts.any():
        return coefficients
    coefficients[0] = np.log(counts.mean())
    free = np.r_[True, np.ptp(inputs, axis=0) > 0]
    design = np.column_stack([np.ones(len(counts)), inputs])[:, free]
    ridge = np.r_[0, np.full(free.sum() - 1, 2 * penalty)]

    def log_likelihood(trial: Array) -> tuple[float, Array]:
        log_means = design @ trial
        value = -(poisson_deviance(counts, log_means) + ridge @ trial**2) / 2
        return value, (counts - np.exp(log_means)) @ design - ridge * trial

    def information(trial: Array) -> Array:
        return design.T * np.exp(design @ trial) @ design + np.diag(ridge)

    start = coefficients[free]
    coefficients[free] = maximize(log_likelihood, information, start, "the counts", tolerance=1e-6)
    return coefficients
