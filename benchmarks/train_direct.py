"""Train the direct model's network, and write ``analysis/forecast/direct/weights.toml``.

    python benchmarks/train_direct.py [--cases FILE.npz]

The loss is the negative log likelihood of events and of deaths by district and month, which needs
fewer wars than the CRPS to learn as much. ``--cases`` keeps the cases between runs. It needs JAX
and Optax, and takes about four minutes.
"""

import timing  # noqa: F401  # isort: skip

import argparse
from itertools import pairwise
from pathlib import Path

from training_cases import HORIZON, cases, descended, standardized  # isort: skip

import jax.numpy as jnp
import numpy as np

from marchland.analysis.forecast.direct import distribution
from marchland.analysis.forecast.direct.distribution import KNOTS, PARAMETERS, counts, network
from marchland.analysis.forecast.direct.draws import rates
from marchland.analysis.forecast.direct.inputs import inputs
from marchland.simulation.rules.events.course import knot_weights

HIDDEN, STEPS, BATCH = (64, 24), 4000, 256
STEP_SIZE, PENALTY, KEPT = 3e-3, 6e-5, 0.75
#: A history counts by its usual error to this power less than 1, so that large wars do not rule.
EVENNESS = 0.7
#: A district counts by its rate to this power, as busy ones do in a forecast's score.
FOCUS = 0.4
KNOT_WEIGHTS = np.array([knot_weights(month, KNOTS) for month in range(1, HORIZON + 1)])


def describe(model, past, world):
    found = inputs(past, world, model)
    tolls = np.column_stack([found["toll log"], found["toll any"]])
    return found, {"rates": rates(past, model, HORIZON).T, "tolls": tolls}


def layers(net):
    """The last layer is a part that the knots share, and each one's departure from it."""
    shared = jnp.tile(net["shared"], len(KNOTS))
    return [*net["hidden"], (net["apart"] + shared, net["start"])]


def loss(net, batch, months, dropout):
    at = np.arange(BATCH)[:, None], months
    outputs = jnp.asarray(KNOT_WEIGHTS)[months] @ network(layers(net), batch["inputs"], dropout)
    foreseen = counts(outputs, batch["rates"][at], *batch["tolls"].T[..., None])
    total = 0
    for each, observed in zip(foreseen, (batch["events"][at], batch["deaths"][at]), strict=True):
        count = jnp.nan_to_num(observed)
        chance = jnp.where(count > 0, each.above(jnp.maximum(count - 1, 0)), 1) - each.above(count)
        surprise = -jnp.log(jnp.maximum(chance, 0) + 1e-6) * jnp.isfinite(observed)
        total += (surprise * batch["weight"][:, None]).mean() / 2
    weights = [*(weights for weights, _ in net["hidden"]), net["apart"], 2 * net["shared"] / 3]
    return total + PENALTY * sum(jnp.sum(each**2) for each in weights)


def trained(rows, seed=0):
    """The layers, from cases drawn by their likely error."""
    random, rate = np.random.default_rng(seed), rows["rate"] + 0.01
    weight = rows["weight"] / (rows["usual_errors"][:, 0] + 4) ** EVENNESS
    need = weight * np.sqrt(rate) * np.maximum(rate, 1) ** 0.25
    rows = {**rows, "weight": 0.6 * weight * rate**FOCUS / need}
    rows = {name: values.astype(np.float32) for name, values in rows.items()}
    sizes = rows["inputs"].shape[1], *HIDDEN
    net = {
        "hidden": [
            (random.normal(0, 0.7 / before**0.5, (before, after)), random.normal(0, 0.3, after))
            for before, after in pairwise(sizes)
        ],
        "shared": np.zeros((HIDDEN[-1], PARAMETERS)),
        "apart": np.zeros((HIDDEN[-1], len(KNOTS) * PARAMETERS)),
        "start": np.zeros(len(KNOTS) * PARAMETERS),
    }
    batches = (
        (
            {name: values[taken] for name, values in rows.items()},
            random.integers([0, 2, 5, 9], [2, 5, 9, HORIZON], (BATCH, 4)),
            (random.random((BATCH, HIDDEN[0])) < KEPT) / KEPT,
        )
        for taken in random.choice(len(need), (STEPS, BATCH), p=need / need.sum())
    )
    return layers(descended(loss, net, batches, STEPS, STEP_SIZE))


def written(layers, names, ranges, center, size):
    """The weights, for inputs in their own units, as TOML."""

    def numbers(values):
        return f"[{', '.join(f'{value:.4f}' for value in np.asarray(values))}]"

    first = layers[0][0] / size[:, None]
    lines = ["# The direct model's network, as benchmarks/train_direct.py wrote it.", "[ranges]"]
    lines += [f'"{name}" = {numbers(ends)}' for name, ends in zip(names, ranges.T, strict=True)]
    for weights, bias in [(first, layers[0][1] - center @ first), *layers[1:]]:
        lines += ["", "[[layers]]", f"bias = {numbers(bias)}", "weights = ["]
        lines += [*(f"  {numbers(row)}," for row in weights), "]"]
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path)
    rows = cases(describe, parser.parse_args().cases)
    names = rows.pop("names")
    rows["inputs"], *units = standardized(rows["inputs"])
    text = written(trained(rows), names, *units)
    Path(distribution.__file__).with_name("weights.toml").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
