"""Train the network of ``simulation/rules/events/course.py``, and write ``course_weights.py``.

    python benchmarks/train_course.py [--cases FILE.npz]

The loss is the CRPS of events and deaths by district and month. The event process is
followed in the mean along seven paths of its noise, and scored through characteristic functions:

    CRPS = 1 / pi * integral from 0 to pi of |phi(t) - exp(i t y)|^2 / (2 - 2 cos t) dt.

``--cases`` keeps the cases between runs. It needs JAX and Optax, and takes about two minutes.
"""

import timing  # noqa: F401  # isort: skip

import argparse
from pathlib import Path

from training_cases import HORIZON, cases, descended, standardized  # isort: skip

import jax
import jax.numpy as jnp
import numpy as np

from marchland.simulation.rules.events import course, course_weights
from marchland.simulation.rules.events import equations as eq
from marchland.simulation.rules.events.situation import USUAL_DEATHS

HIDDEN, STEPS, BATCH, FREQUENCIES = 12, 2000, 256, 4
STEP_SIZE, PENALTY, ANCHOR = 6e-3, 4e-4, 0.002
#: The part of each knot's shift that is kept. At short range, the full simulation of the
#: development cases did best with little of it.
SHIFT_KEPT = np.array([0.25, 0.25, 1.0])
#: A history counts by its usual error to this power less than 1, so that large wars do not rule.
EVENNESS = 0.4
#: Deaths per event are binned, and each bin stands at one of these values.
EDGES = np.r_[np.arange(8) - 0.5, np.geomspace(7.5, 3000, 25)]
TOLLS = np.r_[np.arange(8), np.round(np.sqrt(EDGES[8:-1] * EDGES[9:]))]
MONTHS = np.arange(1, HORIZON + 1)
KNOT_WEIGHTS = np.array([course.knot_weights(month) for month in MONTHS]).T
# The best seven-point stand-in for a normal variable (Max, 1960), with its variance restored.
PATHS = np.array([-2.033, -1.188, -0.561, 0, 0.561, 1.188, 2.033]) * 1.023
CHANCES = np.array([0.0536, 0.1373, 0.1987, 0.2208, 0.1987, 0.1373, 0.0536])
START = {
    **{f"shift {month}": 0 for month in course.KNOTS},
    **dict(zip((f"spread {m}" for m in course.KNOTS), np.log([0.08, 0.25, 0.45]), strict=True)),
    "tail": 0,
}


def describe(model, past, world):
    """What the process starts from in each district, before any course is applied."""
    coefficients = model.coefficients
    weights = np.exp(coefficients[eq.WEIGHTS] + coefficients[eq.LEVEL])
    tolls = np.tile(TOLLS == USUAL_DEATHS, (len(world), 1))
    if model.deaths is not None:
        bins = np.eye(len(TOLLS))[np.searchsorted(EDGES[1:-1], model.deaths.values)]
        tolls = model.deaths.chances @ bins
    shared = {
        "own_weights": weights[eq.OWN],
        "brake": -np.log(max(model.kept * np.delete(weights, eq.GROUPS).sum(), 1)),
        "shock": model.shock,
    }
    return model.course.situation, {
        **{name: np.repeat([value], len(world), axis=0) for name, value in shared.items()},
        "memory": model.sources[eq.OWN].T,
        "trend": coefficients[eq.TRENDS] @ model.trends,
        "dispersions": model.bursts[:, None] * np.exp(coefficients[[eq.DISPERSION, eq.CLUSTERING]]),
        "season": model.season[past.future.month_of_year(MONTHS)].T,
        "tolls": tolls,
    }


def rates(outputs, batch, national):
    """Expected events, shape (month, path, case). Half of the national variance lasts."""
    spread = jnp.sqrt(jnp.exp(2 * outputs[:, course.SPREAD] @ KNOT_WEIGHTS).T + national / 2)
    path = jnp.maximum(1 + spread[:, None] * PATHS[:, None] / 3, eq.LEAST_PATH) ** 3
    trend, brake = batch["trend"], batch["brake"]
    logs = jnp.stack(
        [eq.log_national_factor(h, trend * eq.trend_kept(h), brake, 0, 0) for h in MONTHS]
    )
    logs += (outputs[:, course.SHIFT] @ KNOT_WEIGHTS).T
    factors = path * (jnp.exp(logs) / (1 + spread**2 / 3))[:, None]
    weights, start = batch["own_weights"].T[:, None], batch["memory"].T[:, None]

    def month(memory, given):
        factor, season = given
        base = jnp.maximum(batch["rate"] + (weights * (memory - start)).sum(axis=0), 1e-6)
        rate = jnp.minimum(base * factor * season, 5000)
        # Roughly the mean of equation (1) over a month's counts.
        struck = rate / (1 + rate + 0.3 * rate / (1 + rate))
        further, room = rate / struck - 1, eq.BURST_FLOOR + eq.BURST_SLOPE * memory[eq.QUARTER]
        count = struck * (1 + further * room / (room + 1 + 1.3 * further)) / season
        return memory + eq.GAINS[:, None, None] * (count - memory), rate

    return jax.lax.scan(month, start.repeat(len(PATHS), 1), (factors, batch["season"].T))[1]


def crps(rate, dispersion, size, observed, scale, uniform):
    """Unbiased for the CRPS of each month, shape (month, case).

    ``size`` gives 1 - phi of one event, as real and imaginary parts, at frequencies (t, case).
    """
    span = jnp.log(np.pi * scale / 0.025)
    t = np.pi * jnp.exp(-span * uniform)
    real, imaginary = (dispersion * rate * part[:, None, None] for part in size(t))
    log_modulus = -jnp.log1p(2 * real + real**2 + imaginary**2) / (2 * dispersion)
    angle = jnp.arctan(imaginary / (1 + real)) / dispersion
    turned = t[:, None] * jnp.nan_to_num(observed)
    modulus = jnp.exp(log_modulus) * CHANCES[:, None]
    error = sum(((modulus * f(angle)).sum(axis=2) - f(turned)) ** 2 for f in (jnp.cos, jnp.sin))
    weight = t * span / np.pi / (4 * jnp.sin(t / 2) ** 2)
    return jnp.isfinite(observed) * (error * weight[:, None]).mean(axis=0)


def loss(net, batch, months, uniform):
    outputs = jnp.tanh(batch["inputs"] @ net["in"] + net["bias"]) @ net["out"] + net["start"]
    kept = eq.SHOCK_KEPT**2
    national = batch["shock"] ** 2 * (1 - kept ** MONTHS[:, None]) / (1 - kept)
    rate = rates(outputs, batch, national)[months]
    steady, clustered = batch["dispersions"].T
    dispersion = steady + (1 + steady) * national[months][:, None] / 2 + clustered / rate
    tolls = batch["tolls"] * (TOLLS + 3) ** -outputs[:, course.TAIL, None]
    tolls /= tolls.sum(axis=1, keepdims=True)

    def event(t):
        return 2 * jnp.sin(t / 2) ** 2, jnp.sin(t)

    def toll(t):
        return (jnp.einsum("cv,tcv->tc", tolls, part) for part in event(t[..., None] * TOLLS))

    scale, total = 1 + jnp.maximum(batch["rate"], batch["memory"][:, eq.QUARTER]), 0
    outcomes = ("events", event, 1), ("deaths", toll, 1 + batch["tolls"] @ TOLLS)
    for at, (name, size, unit) in enumerate(outcomes):
        errors = crps(rate, dispersion, size, batch[name].T[months], scale * unit, uniform[at])
        total += (errors * batch["weight"][:, at]).mean()
    # A spread near zero has no gradient to bring it back, so its constants are held near the start.
    total += ANCHOR * jnp.sum((net["start"] - np.array([*START.values()]))[course.SPREAD] ** 2)
    return total + PENALTY * (jnp.sum(net["in"] ** 2) + jnp.sum(net["out"] ** 2))


def trained(rows, seed=0):
    """The network, from cases drawn by their likely error."""
    random, inputs = np.random.default_rng(seed), rows["inputs"].shape[1]
    unit = np.array([1, 8])  # About the deaths in an event.
    weight = rows["weight"][:, None] / unit / (rows["usual_errors"] / unit + 4) ** EVENNESS
    error = np.sqrt(rows["rate"] + 0.01) * np.maximum(rows["rate"], 1) ** 0.25
    need = error * (weight[:, 0] + 0.7 * weight[:, 1] * (1 + rows["tolls"] @ TOLLS))
    rows = {**rows, "weight": 2 * weight / need[:, None]}
    rows = {name: values.astype(np.float32) for name, values in rows.items()}
    net = {
        "in": random.normal(0, 0.7 / inputs**0.5, (inputs, HIDDEN)),
        "bias": random.normal(0, 0.3, HIDDEN),
        "out": np.zeros((HIDDEN, len(START))),
        "start": np.array([*START.values()], dtype=float),
    }

    def batches():
        for taken in random.choice(len(need), (STEPS, BATCH), p=need / need.sum()):
            months = random.integers([0, 2, 4, 7], [2, 4, 7, HORIZON])
            uniform = (np.arange(FREQUENCIES)[:, None] + random.random((2, 1, BATCH))) / FREQUENCIES
            yield {name: values[taken] for name, values in rows.items()}, months, uniform

    return descended(loss, net, batches(), STEPS, STEP_SIZE)


def written(net, names, low, high, center, size):
    """The weights, for inputs in their own units, as a Python module."""
    weights, outputs = net["in"] / size[:, None], np.column_stack([net["start"], net["out"].T])
    outputs[course.SHIFT] *= SHIFT_KEPT[:, None]

    def numbers(values):
        return " ".join(f"{value:.4f}" for value in values)

    def table(keys, rows):
        lines = (f'    "{key}": "{numbers(row)}",\n' for key, row in zip(keys, rows, strict=True))
        return "{\n" + "".join(lines) + "}\n"

    return (
        '"""The course\'s network, as ``benchmarks/train_course.py`` wrote them."""\n'
        "\n# ruff: noqa: E501\n"
        "#: Each input's lowest and highest value, and its weight in each hidden unit.\n"
        f"INPUTS = {table(names, np.column_stack([low, high, weights]))}"
        f'BIAS = "{numbers(net["bias"] - center @ weights)}"\n'
        "#: Each output's constant, and the weight of each hidden unit in it.\n"
        f"OUTPUTS = {table(START, outputs)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path)
    rows = cases(describe, parser.parse_args().cases)
    names = rows.pop("names")
    rows["inputs"], ranges, center, size = standardized(rows["inputs"])
    text = written(trained(rows), names, *ranges, center, size)
    Path(course_weights.__file__).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
