"""A trained model: its networks and scaling, its forecasts and attributions, and its file."""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile
from zlib import error as ZlibError

import equinox as eqx
import jax
import numpy as np

from marchland.analysis.results.workers import progress_bar
from marchland.analysis.warning.explanations import Attributions
from marchland.analysis.warning.gradients import TOLERANCE, integrated_gradients, shortfall
from marchland.analysis.warning.network import Network, new_network
from marchland.analysis.warning.outlook import draw_weeks, error_correlation, join_weeks
from marchland.analysis.warning.presets import Design
from marchland.analysis.warning.series import Scaling, TooShortError, Weekly, Windows
from marchland.analysis.warning.training import predict, train_network
from marchland.scenarios.files import PathLike, note_input, replacing
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.streams import Random

FORMAT_VERSION = 1
CORRELATION_WINDOWS = 1024
CORRELATION_DRAWS = 100
PER_PLACE = ("low", "span", "baseline")


@dataclass(frozen=True, kw_only=True, eq=False)
class WarningModel:
    """Networks trained on one history, ready for the same or later weeks.

    Attributes
    ----------
    places, scaling
        The places that it was trained on, and their scaling.
    last_week
        The first day of the last week that it saw.
    correlation
        Between its errors in the weeks ahead, shape (horizon, horizon).
    losses
        For each network, the validation loss after each round.
    """

    design: Design
    features: tuple[str, ...]
    places: tuple[str, ...]
    source: str
    last_week: str
    scaling: Scaling
    networks: tuple[Network, ...]
    correlation: Array
    losses: list[list[float]]

    @classmethod
    def train(
        cls,
        series: Weekly,
        design: Design,
        seed: int = 0,
        progress: bool = False,
        label: str = "Training",
    ) -> Self:
        """Train on ``series``. Its last weeks only decide when to stop."""
        split = len(series) - design.validation
        series = series.only(np.any(series.deaths[:, : max(split, 0)] > 0, axis=1))
        if len(series) < design.weeks_needed or not series.places:
            raise TooShortError(design)
        series = series.with_features(series.before(split).occurring())
        uncounted = np.any((series.values < 0) | (series.values % 1 > 0), axis=(0, 1))
        counts = ~uncounted & (design.head == "mixture")
        scaling = Scaling.fit(series.values[:, :split], counts)
        windows = Windows(series, scaling, design)
        training, validation = windows.origin + design.horizon <= split, windows.origin >= split
        if not (training.any() and validation.any()):
            raise TooShortError(design)
        networks, losses = [], []
        with progress_bar(label, design.networks * design.rounds, progress) as advance:
            for number in range(design.networks):
                random = np.random.default_rng([seed, number])
                network = new_network(tuple(counts.tolist()), design, random)
                network, loss = train_network(
                    network, windows, training, validation, design, random, advance
                )
                if loss and not np.isfinite(loss).any():
                    raise MarchlandError("Training diverged. Set a lower learning_rate.")
                networks.append(network)
                losses.append(loss)
        model = cls(
            design=design,
            features=series.features,
            places=series.places,
            source=series.source,
            last_week=series.calendar.label(len(series) - 1),
            scaling=scaling,
            networks=tuple(networks),
            correlation=np.eye(design.horizon),
            losses=losses,
        )
        inputs, scales, deaths = windows[
            windows.sample(training | validation, CORRELATION_WINDOWS, random)
        ]
        labels = [str(row) for row in range(len(inputs))]
        draws = model._draws(inputs, scales, labels, _random(seed, CORRELATION_DRAWS))
        return replace(model, correlation=error_correlation(draws, deaths, random))

    def ready(self, series: Weekly) -> Weekly:
        """The model's features, in the places that have seen a death and have a whole lookback."""
        lacking = [name for name in self.features if name not in series.features]
        if series.source != self.source or (lacking and series.source == "panel"):
            raise MarchlandError(
                f"The model was trained on {self.source} data with {', '.join(self.features)}; "
                f"this is {series.source} data with {', '.join(series.features)}. "
                "Give the same kind of file, or train a new model."
            )
        if series.calendar.label(len(series) - 1) < self.last_week:
            raise MarchlandError(
                f"The model has seen the weeks up to {self.last_week}, which are later than the "
                "origin, so this would be no forecast. Give later events, or train a new model."
            )
        series = series.violent(self.places).with_features(self.features)
        _check_counts(series, self.scaling.logged)
        whole = np.all(np.isfinite(series.values[:, -self.design.lookback :]), axis=(1, 2))
        return series.only(whole & (len(series) >= self.design.lookback))

    def draws(self, series: Weekly, count: int, seed: int = 0) -> Array:
        """Paths of deaths after a series that is :meth:`ready`, shape (place, horizon, draw)."""
        scaling, inputs = self._inputs(series)
        random = _random(seed, count)
        weeks = self._draws(inputs, scaling.deaths, [f"weeks:{p}" for p in series.places], random)
        for row, place in enumerate(series.places):
            weeks[row] = join_weeks(weeks[row], self.correlation, random, f"paths:{place}")
        return weeks

    def attribute(self, series: Weekly, progress: bool = False) -> Attributions:
        """Integrated gradients of each week's mean deaths, after a series that is :meth:`ready`."""
        scaling, inputs = self._inputs(series)
        scales = scaling.deaths
        flat = np.broadcast_to(scaling.baseline[:, None].astype(np.float32), inputs.shape)
        means = np.array(
            [[predict(n, x, scales).expected() for n in self.networks] for x in (inputs, flat)]
        )
        values = np.empty((*means.shape[1:], *inputs.shape[1:]), np.float32)
        with progress_bar("Explaining", values[..., 0, 0, 0].size, progress) as advance:
            for n, row in np.ndindex(values.shape[:2]):
                change = means[0, n, row] - means[1, n, row]
                values[n, row] = _attribute(
                    self.networks[n], scales[row], inputs[row], flat[row], change
                )
                advance(1)
        return Attributions(
            series=series,
            values=values[..., ::-1, :],
            expected=means[0],
            reference=means[1],
            usual=scaling.unscaled(scaling.baseline),
        )

    def save(self, path: PathLike) -> None:
        """Write the model as plain arrays in one ``.npz`` file, which holds no code."""
        about = {
            "format_version": FORMAT_VERSION,
            "design": self.design.model_dump(),
            **{key: getattr(self, key) for key in ("features", "places", "source", "last_week")},
            "losses": self.losses,
        }
        weights = jax.tree.leaves(eqx.filter(self.networks, eqx.is_array))
        arrays = {"about": json.dumps(about), "correlation": self.correlation, **vars(self.scaling)}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, *weights, **arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model that :meth:`save` wrote, or the one in a folder of warnings."""
        path = Path(path, "model.npz") if Path(path).is_dir() else path
        note_input(path)
        try:
            with np.load(path, allow_pickle=False) as file:
                about = json.loads(str(file["about"]))
                version = about.pop("format_version")
                if version <= FORMAT_VERSION:
                    return cls._from(about, file)
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile, ZlibError):
            raise MarchlandError(
                f"{path} is damaged or is no warning model. Give a model.npz that warn wrote."
            ) from None
        raise MarchlandError(f"{path} has the newer format {version}. Upgrade marchland.")

    @classmethod
    def _from(cls, about: dict, file: np.lib.npyio.NpzFile) -> Self:
        design = Design.model_validate(about.pop("design"))
        scaling = Scaling(*(file[key] for key in ("logged", *PER_PLACE)))
        blank = new_network(tuple(scaling.logged.tolist()), design, np.random.default_rng(0))
        weights, structure = eqx.partition((blank,) * design.networks, eqx.is_array)
        leaves, tree = jax.tree.flatten(weights)
        leaves = [file[f"arr_{n}"].reshape(leaf.shape) for n, leaf in enumerate(leaves)]
        return cls(
            **{**about, "features": tuple(about["features"]), "places": tuple(about["places"])},
            design=design,
            scaling=scaling,
            networks=eqx.combine(jax.tree.unflatten(tree, jax.device_put(leaves)), structure),
            correlation=file["correlation"],
        )

    def _inputs(self, series: Weekly) -> tuple[Scaling, Array]:
        """The scaling and the last window. A place new to the model is scaled by its own past."""
        scaling = Scaling.fit(series.values, self.scaling.logged)
        _, here, there = np.intersect1d(series.places, self.places, return_indices=True)
        for key in PER_PLACE:
            getattr(scaling, key)[here] = getattr(self.scaling, key)[there]
        return scaling, scaling.scaled(series.values[:, -self.design.lookback :])

    def _draws(self, inputs: Array, scales: Array, labels: list[str], random: Random) -> Array:
        """Draws of each week on its own, from all networks' components as one mixture."""
        each = [predict(network, inputs, scales) for network in self.networks]
        columns = [0] * (each[0].mean.shape[-1] - 1) + [-1]
        parts = [(np.exp(one.log_weight), one.mean, one.spread[..., columns]) for one in each]
        weight, mean, spread = np.concatenate(parts, axis=-1, dtype=float)
        gaussian = self.design.head == "gaussian"
        return np.array(
            [
                draw_weeks(weight[row], mean[row], spread[row], gaussian, random, label)
                for row, label in enumerate(labels)
            ]
        )


def _attribute(network: Network, scale: Array, window: Array, flat: Array, change: Array) -> Array:
    """All weeks ahead in one pass, then each that does not add up on a finer path of its own."""
    found = integrated_gradients(
        partial(_gradient, network, scale, np.arange(len(change))), window, flat
    )
    for week in np.flatnonzero(shortfall(found, change) > TOLERANCE):
        gradient = partial(_gradient, network, scale, np.array(week))
        found[week] = integrated_gradients(gradient, window, flat, change[week])
    return found


@eqx.filter_jit
def _gradient(network: Network, scale: Any, weeks: Array, points: Array) -> Array:
    return jax.vmap(jax.jacrev(lambda window: network(window, scale).expected()[weeks]))(points)


def _random(seed: int, draws: int) -> Random:
    return Random(seed, "warning", 0, np.arange(draws), 1)


def _check_counts(series: Weekly, counts: Array) -> None:
    for place, week, feature in np.argwhere((series.values < 0) & counts)[:1]:
        raise MarchlandError(
            f"{series.features[feature]} is negative in {series.places[place]} in the week of "
            f"{series.calendar.label(week)}, but was a count in the weeks trained on. "
            "Correct it, or train on weeks in which it is negative too."
        )
