"""The transformer of Macis and colleagues (2024), figure 1.

A window has the shape (week, feature), with the oldest week first and deaths as the last feature.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from marchland.analysis.warning.heads import Mixture, MixtureHead, SingleHead
from marchland.analysis.warning.presets import Design

ACTIVATIONS = {"linear": lambda values: values, "relu": jax.nn.relu, "silu": jax.nn.silu}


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
    dropout: float = eqx.field(static=True)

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
        self.dropout = design.dropout

    def __call__(self, tokens: Array, key: Array | None) -> Array:
        drop = eqx.nn.Dropout(self.dropout, inference=key is None)
        kept = drop(jnp.ones((2, *tokens.shape)), key=key)
        tokens = jax.vmap(self.norms[0])(tokens + kept[0] * self.attention(tokens, tokens, tokens))
        return jax.vmap(self.norms[1])(tokens + kept[1] * jax.vmap(self.feed)(tokens))


class Transformer(eqx.Module):
    """Feature projection, encoder and temporal decoder: all but the skip from past deaths."""

    projection: Residual
    encoder: Encoder
    unflatten: eqx.nn.Linear
    decoder: Residual
    design: Design = eqx.field(static=True)

    def __init__(self, features: int, outputs: int, design: Design, key: Array) -> None:
        keys = jax.random.split(key, 4)
        patch, width, wide = design.patch, design.projection_width, design.decoder_width
        self.projection = Residual((patch * (features - 1), width, width), "linear", keys[0])
        self.encoder = Encoder(width + patch, design, keys[1])
        flat = design.lookback // patch * (width + patch)
        self.unflatten = eqx.nn.Linear(flat, design.horizon * wide, key=keys[2])
        self.decoder = Residual((wide, wide, outputs), design.activation, keys[3])
        self.design = design

    def __call__(self, window: Array, key: Array | None) -> Array:
        count = self.design.lookback // self.design.patch
        projected = self.projection(window[:, :-1].reshape(count, -1))
        projected += positional_encoding(*projected.shape)
        tokens = jnp.concatenate([projected, window[:, -1].reshape(count, -1)], axis=1)
        encoded = self.unflatten(self.encoder(tokens, key).ravel())
        return self.decoder(encoded.reshape(self.design.horizon, -1))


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
        head = MixtureHead(counts, design) if design.head == "mixture" else SingleHead(design)
        self.head = head
        self.transformer = (
            Transformer(len(counts), head.outputs, design, key) if design.attention else None
        )

    def __call__(self, window: Array, scale: Array, key: Array | None = None) -> Mixture:
        """Forecast from a scaled window and the low and span of deaths. A key turns dropout on."""
        decoded = 0.0 if self.transformer is None else self.transformer(window, key)
        return self.head(decoded, window, scale)


def positional_encoding(count: int, width: int) -> np.ndarray:
    """Sines and cosines of each token's place (Vaswani and colleagues, 2017)."""
    column = np.arange(width)
    angle = np.arange(count)[:, None] / 10_000 ** (column // 2 * 2 / width)
    return np.where(column % 2, np.cos(angle), np.sin(angle)).astype(np.float32)
