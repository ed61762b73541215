"""Maximum likelihood on SciPy's optimizer, and Poisson regression."""

from collections.abc import Callable

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

MAX_ITERATIONS = 500
#: A fit has converged if it is within about this many standard errors of the maximum.
CONVERGED = 0.02


def maximize(
    log_likelihood: Callable[[Array], tuple[float, Array]],
    start: Array,
    information: Array,
    subject: str,
    tolerance: float = CONVERGED,
) -> Array:
    """The coefficients at a maximum, by BFGS. A search that stops short of it is an error.

    Parameters
    ----------
    log_likelihood
        Gives its value and its gradient.
    information
        Roughly its curvature at ``start``. The search is scaled by it, and so runs in standard
        errors. Directions without curvature, as among collinear inputs, are left alone.
    subject
        What is being fitted, for the error.
    tolerance
        The scaled gradient at which to stop, if rounding lets the search come so near.
    """
    from scipy.optimize import minimize  # Slow to import, and only fitting needs it.

    curvature, directions = np.linalg.eigh(information)
    known = curvature > 1e-14 * curvature.max()
    scale = directions[:, known] / np.sqrt(curvature[known])

    def loss(move: Array) -> tuple[float, Array]:
        value, gradient = log_likelihood(start + scale @ move)
        return -value if np.isfinite(value) else np.inf, -gradient @ scale

    options = {"gtol": tolerance, "maxiter": MAX_ITERATIONS}
    with np.errstate(all="ignore"):  # A trial step may overflow, and is then shortened.
        found = minimize(loss, np.zeros(known.sum()), jac=True, method="BFGS", options=options)
    if not np.abs(found.jac).max() <= CONVERGED:
        raise MarchlandError(
            f"The fit of {subject} did not converge in {found.nit} steps. Check the history for "
            "mistyped counts, or fit other months with since or until."
        )
    return start + scale @ found.x
