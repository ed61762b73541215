"""The transformer of Macis and colleagues (2024), figure 1, and the heads that it feeds.

A window has the shape (week, feature), with the oldest week first and deaths as the last feature.
"""

from math import prod
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from jax.scipy.stats import norm

from marchland.analysis.warning.presets import Design
from marchland.analysis.warning.series import QUIET

ACTIVATIONS = {"linear": lambda values: values, "relu": jax.nn.relu, "silu": jax.nn.silu}
HALF_LIVES = np.array([[1.5], [4.0], [12.0], [48.0]])
TINY = 1e-4


class Mixture(NamedTuple):
    """Deaths in each week ahead. Arrays have the shape (horizon, component).

    ``spread`` is a negative binomial's a in variance = mean + a * mean**2, or a Gaussian's
    standard deviation. It has one column for all components but the last, and one for the last.
    """

    log_weight: Any
    mean: Any
    spread: Any

    def expected(self) -> Array:
        """The predictive mean of each week."""
        return (jnp.exp(self.log_weight) * self.mean).sum(axis=-1)

    def log_likelihood(self, deaths: Array, gaussian: bool) -> Array:
        """The log probability of each week's deaths."""
        count, others = deaths[..., None], self.mean.shape[-1] - 1

        def each(values: Array) -> Array:
            shared = jnp.repeat(values[..., :1], others, axis=-1)
            return jnp.concatenate([shared, values[..., -1:]], axis=-1)

        if gaussian:
            logs = norm.logpdf(count, self.mean, each(self.spread))
        else:
            size = 1 / self.spread
            ways = gammaln(count + size) - gammaln(size) - gammaln(count + 1)
            odds = self.mean / each(size)
            logs = each(ways) - each(size) * jnp.log1p(odds) - count * jnp.log1p(1 / odds)
        return jax.nn.logsumexp(self.log_weight + logs, axis=-1)


class SingleHead(eqx.Module):
    """The paper's head: a dense layer from past deaths is added to the decoder's location."""

    outputs = 2
    skip: Array
    bias: Array
    gaussian: bool = eqx.field(static=True)

    def __init__(self, design: Design) -> None:
        self.gaussian = design.head == "gaussian"
        self.skip = jnp.zeros((design.horizon, design.lookback))
        # A usual week lies near the bottom of its country's range, so training starts there.
        start = [0.0, -2.0] if self.gaussian else [-4.0, 2.0]
        self.bias = jnp.tile(jnp.array(start), (design.horizon, 1))

    def __call__(self, decoded: Array | float, window: Array, scale: Array) -> Mixture:
        location, spread = (self.bias + decoded).T[..., None]
        location += (self.skip @ window[:, -1])[:, None]
        low, span = scale
        spread = jax.nn.softplus(spread) + TINY
        if self.gaussian:
            return Mixture(jnp.zeros_like(spread), low + span * location, span * spread)
        return Mixture(jnp.zeros_like(spread), span * jax.nn.softplus(location) + TINY, spread)


class MixtureHead(eqx.Module):
    """A negative binomial around each past week's deaths, and one more for surprises.

    A massacre in the lookback then moves one component and not the whole forecast. The skip is
    linear in the logarithms of recent levels, and the decoder corrects it. Together they set
    eight numbers for each week ahead, which are bounded so that no input can blow them up.
    """

    outputs = 8
    skip: Array
    counts: tuple[bool, ...] = eqx.field(static=True)
    horizon: int = eqx.field(static=True)

    def __init__(self, counts: tuple[bool, ...], design: Design) -> None:
        self.skip = jnp.zeros((2, self.outputs, 11))
        self.counts, self.horizon = counts, design.horizon

    def __call__(self, decoded: Array | float, window: Array, scale: Array) -> Mixture:
        age = np.arange(len(window))[::-1]
        decay = 0.5 ** (age / HALF_LIVES)
        events = jnp.expm1(window[:, np.flatnonzero(self.counts[:-1])]).sum(axis=1)
        logs = jnp.stack([jnp.log1p(events), window[:, -1]], axis=1)
        # Typical weekly events and deaths at each half-life, shape (half-life, 2).
        levels = jnp.log(jnp.expm1(decay / decay.sum(axis=1, keepdims=True) @ logs) + QUIET)
        size = jnp.tanh(levels[-1] / 3)
        others = jnp.array([size[1] ** 2, jnp.tanh((levels[-1, 1] - levels[-1, 0]) / 2), 1.0])
        trends = 2 * (levels[:-1] - levels[-1]).ravel()
        constant, slope = self.skip @ jnp.concatenate([trends, size, others])
        linear = constant + np.linspace(-0.5, 0.5, self.horizon)[:, None] * slope
        numbers = 3 * jnp.tanh((linear + 0.3 * decoded) / 3)
        shift, echo, spread, fading, floor, share, height, width = numbers.T[..., None]

        level = levels[2, 1]
        past = jnp.log(jnp.expm1(window[:, -1]) + jnp.exp(level + floor - 2)) - level
        log_means = [0.3 * shift + jax.nn.sigmoid(echo + 1.5) * past, height + 0.5]
        distance = age + np.arange(1, self.horizon + 1)[:, None]
        recency = jax.nn.log_softmax(-0.7 * jnp.exp(fading) * np.log(distance))
        log_weights = [recency + jax.nn.log_sigmoid(1 - share), jax.nn.log_sigmoid(share - 1)]
        return Mixture(
            jnp.hstack(log_weights),
            jnp.exp(level + jnp.hstack(log_means)) + TINY,
            jnp.exp(jnp.hstack([spread - 1, width + 0.5])),
        )


class Residual(eqx.Module):
    """Two dense layers beside a linear one, applied to each row."""

    first: eqx.nn.Linear
    second: eqx.nn.Linear
    skip: eqx.nn.Linear
    activation: str = eqx.field(static=True)

    def __init__(self, sizes: tuple[int, int, int], activation: str, key: Array) -> None:
        inputs, hidden, outputs = sizes
        keys = jax.random.split(key, 3)
        self.first = eqx.nn.Linear(inputs, hidden, key=keys[0])
        self.second = eqx.nn.Linear(hidden, outputs, key=keys[1])
        self.skip = eqx.nn.Linear(inputs, outputs, key=keys[2])
        self.activation = activation

    def __call__(self, rows: Array) -> Array:
        hidden = ACTIVATIONS[self.activation](jax.vmap(self.first)(rows))
        return jax.vmap(self.second)(hidden) + jax.vmap(self.skip)(rows)


class Encoder(eqx.Module):
    """One block of self-attention and a feed-forward layer, each followed by a layer norm."""

    attention: eqx.nn.MultiheadAttention
    feed: eqx.nn.MLP
    norms: tuple[eqx.nn.LayerNorm, eqx.nn.LayerNorm]

    def __init__(self, width: int, design: Design, key: Array) -> None:
        first, second = jax.random.split(key)
        size = design.head_size
        self.attention = eqx.nn.MultiheadAttention(
            design.heads, width, qk_size=size, vo_size=size, key=first
        )
        self.feed = eqx.nn.MLP(
            width, width, design.encoder_width, 1, ACTIVATIONS[design.activation], key=second
        )
        self.norms = (eqx.nn.LayerNorm(width), eqx.nn.LayerNorm(width))

    def __call__(self, tokens: Array, kept: Any) -> Array:
        tokens = jax.vmap(self.norms[0])(tokens + kept[0] * self.attention(tokens, tokens, tokens))
        return jax.vmap(self.norms[1])(tokens + kept[1] * jax.vmap(self.feed)(tokens))


class Transformer(eqx.Module):
    """Feature projection, encoder and temporal decoder: all but the skip from past deaths."""

    projection: Residual
    encoder: Encoder
    unflatten: eqx.nn.Linear
    decoder: Residual
    tokens: int = eqx.field(static=True)
    horizon: int = eqx.field(static=True)

    def __init__(self, features: int, outputs: int, design: Design, key: Array) -> None:
        keys = jax.random.split(key, 4)
        patch, width, wide = design.patch, design.projection_width, design.decoder_width
        self.projection = Residual((patch * max(features - 1, 1), width, width), "linear", keys[0])
        self.encoder = Encoder(width + patch, design, keys[1])
        self.unflatten = eqx.nn.Linear(prod(design.tokens), design.horizon * wide, key=keys[2])
        self.decoder = Residual((wide, wide, outputs), design.activation, keys[3])
        self.tokens, self.horizon = design.tokens[0], design.horizon

    def __call__(self, window: Array, kept: Any) -> Array:
        features = window[:, :-1] if window.shape[1] > 1 else window
        projected = self.projection(features.reshape(self.tokens, -1))
        projected += positional_encoding(*projected.shape)
        tokens = jnp.concatenate([projected, window[:, -1].reshape(self.tokens, -1)], axis=1)
        encoded = self.unflatten(self.encoder(tokens, kept).ravel())
        return self.decoder(encoded.reshape(self.horizon, -1))


class Network(eqx.Module):
    """A transformer and the head that adds the linear skip.

    Parameters
    ----------
    counts
        For each feature, whether it is scaled as log(1 + count).
    """

    transformer: Transformer | None
    head: MixtureHead | SingleHead

    def __init__(self, counts: tuple[bool, ...], design: Design, key: Array) -> None:
        self.head = head = _head(counts, design)
        self.transformer = (
            Transformer(len(counts), head.outputs, design, key) if design.attention else None
        )

    def __call__(self, window: Array, scale: Array, kept: Any = (1, 1)) -> Mixture:
        """Forecast from a scaled window and the low and span of deaths.

        In training, ``kept`` holds the two dropout masks of the encoder.
        """
        decoded = 0.0 if self.transformer is None else self.transformer(window, kept)
        return self.head(decoded, window, scale)


def new_network(counts: tuple[bool, ...], design: Design, random: np.random.Generator) -> Network:
    """An untrained network, with each dense layer uniform within 1 / sqrt(inputs) of zero.

    NumPy draws the weights, because JAX would spend seconds compiling its generator.
    """

    def filled(layer: Any) -> Any:
        if isinstance(layer, eqx.nn.LayerNorm):
            return eqx.nn.LayerNorm(layer.shape)
        if not isinstance(layer, eqx.nn.Linear):
            return layer
        bound = layer.weight.shape[1] ** -0.5
        return jax.tree.map(lambda w: random.uniform(-bound, bound, w.shape).astype(w.dtype), layer)

    outline = eqx.filter_eval_shape(lambda: Network(counts, design, jax.random.key(0)))
    layers = (eqx.nn.Linear, eqx.nn.LayerNorm)
    network = jax.tree.map(filled, outline, is_leaf=lambda node: isinstance(node, layers))
    return eqx.tree_at(lambda each: each.head, network, _head(counts, design))


def _head(counts: tuple[bool, ...], design: Design) -> MixtureHead | SingleHead:
    return MixtureHead(counts, design) if design.head == "mixture" else SingleHead(design)


def positional_encoding(count: int, width: int) -> np.ndarray:
    """Sines and cosines of each token's place (Vaswani and colleagues, 2017)."""
    column = np.arange(width)
    angle = np.arange(count)[:, None] / 10_000 ** (column // 2 * 2 / width)
    return np.where(column % 2, np.cos(angle), np.sin(angle)).astype(np.float32)
