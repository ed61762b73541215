"""The rule ``national_events``."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays, ordered_sum
from marchland.simulation.calendar import Unit
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.kernels.compile import kernel
from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.kernels.streams import stream_key, uniform_at
from marchland.simulation.panel import Panel
from marchland.simulation.rule import EVENT_RATE, Basis, Rule, Step, fitted, parameter
from marchland.simulation.rules.events.deaths import DeathsPerEvent
from marchland.simulation.rules.national_events.counts import (
    CEILING,
    CountModel,
    Form,
    fit_counts,
    gamma_mixed,
)
from marchland.simulation.rules.national_events.density import (
    NAMES,
    NO_LAND,
    Density,
    Kernel,
    Land,
    check_kernel,
    fit_density,
)
from marchland.simulation.state import Field
from marchland.simulation.world import World

Draws = Literal["negative_binomial", "poisson"]
#: A hidden field with the national counts before the last, latest first: (lag, replicate).
EARLIER = "national_counts"
SHARE_SAMPLES = 400_000
MAX_EVENTS = 1_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class NationalFit:
    """What the rule keeps of the past.

    Attributes
    ----------
    density
        None if there are no polygons or no events.
    shares
        Each district's share of the events.
    recent
        The last national counts, latest first.
    last
        The fields in the last period, shape (district,).
    deaths
        None if they are not simulated.
    """

    unit: Unit
    counts: CountModel
    density: Density | None
    shares: Array
    recent: Array
    last: Arrays
    deaths: DeathsPerEvent | None

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The draws that gave the shares, by district: where each district's start, and all.

        A district with none, in which only an intervention puts events, has a point on its land.
        """
        if self.density is None or self.density.land is None:
            raise MarchlandError("Events are located only in districts that are polygons.")
        land, drawn = self.density.land, self.density.propose(SHARE_SAMPLES, seed=0)
        found, bare = land.locate(drawn), np.flatnonzero(self.shares == 0)
        places, found = np.vstack([drawn, land.inner_points[bare]]), np.append(found, bare)
        order = np.argsort(found, kind="stable")
        return np.searchsorted(found[order], np.arange(len(self.shares) + 1)), places[order]


@dataclass(frozen=True, kw_only=True)
class NationalEvents(Rule):
    """A national count that follows its own past, placed by the density of past events.

    Follows Bull and Slavitt (2014), for whom time and space are independent. Each event's deaths
    are drawn as in the event process.

    Parameters
    ----------
    lags, form
        How many past counts the mean depends on, and whether as log(1 + x) or, as in the paper, x.
    draws
        The paper's Poisson counts, or counts as variable as the observed ones.
    kernel, length_km
        The smoothing of past events' places. The length is fitted unless given.
    deaths
        Whether the rule owns ``deaths`` as well as ``events``.
    rate
        Multiplies the expected number of events.
    land
        Without it, a district's share is its share of past events.
    """

    lags: int = 5
    form: Form = "log"
    draws: Draws = "negative_binomial"
    kernel: Kernel = "matern_3/2"
    length_km: float | None = field(default=None, metadata={"fixed": True})
    deaths: bool = True
    rate: float = parameter(1.0, 0, 5, "Multiplies the expected number of events.")
    land: Land | None = field(default=None, repr=False)
    model: NationalFit | None = fitted()

    receives = (EVENT_RATE,)
    by_replicate = ("rate",)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_kernel(self.kernel, self.length_km)
        if self.draws not in ("negative_binomial", "poisson"):
            raise unknown("kind of draws", self.draws, ("negative_binomial", "poisson"))

    @property
    def learned(self) -> NationalFit:
        """What ``fit`` stored."""
        if self.model is None:
            raise MarchlandError("National events need a past. Add a [history], or call fit.")
        return self.model

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The counts that the rule owns."""
        return ("events", "deaths") if self.deaths else ("events",)

    @property
    def writes(self) -> tuple[Field, ...]:
        counts = (Field(name, count=True) for name in self.outcomes)
        return (*counts, Field(EARLIER, hidden=True, per_district=False))

    @property
    def unit(self) -> Unit | None:
        return self.model.unit if self.model else None

    def fit(self, panel: Panel, world: World) -> Self:
        for name in self.outcomes:
            if name not in panel.series:
                raise unknown("series", name, panel.series)
        for number in np.flatnonzero(~panel.observed)[:1]:
            raise MarchlandError(
                f"The history has no counts for {world.names[number]!r}, so the national count "
                "is unknown. Fill them in, or take that district off the map."
            )
        events = panel.series["events"]
        national = events.sum(axis=1)
        counts = fit_counts(national, self.lags, self.form)
        recent = national[::-1][: max(self.lags, 1)]
        if np.isnan(recent).any():
            missing = panel.calendar.label(len(panel) - 1 - int(np.isnan(recent).argmax()))
            raise MarchlandError(
                f"The run starts from the last {len(recent)} national counts, but {missing} was "
                "not observed. Fill that gap, end the history before it, or use fewer lags."
            )
        density, totals = None, np.nansum(events, axis=0)
        if self.land is not None and totals.any():
            places, weights = _places(panel, world)
            density = fit_density(
                places,
                weights=weights,
                land=self.land,
                kernel=self.kernel,
                length_km=self.length_km,
            )
            found = self.land.locate(density.propose(SHARE_SAMPLES, seed=0))
            totals = np.bincount(found[found >= 0], minlength=len(world))
            if totals.sum() < SHARE_SAMPLES / 100:
                raise MarchlandError(NO_LAND)
        deaths = DeathsPerEvent.fit(panel, world) if self.deaths else None
        if self.deaths and deaths is None:
            raise MarchlandError("The history gives no event's deaths. Set deaths = false.")
        last = {name: panel.series[name][-1] for name in self.outcomes}
        if deaths is not None:  # As in the event process, unknown deaths start as usual ones.
            usual = np.round(last["events"] * deaths.mean)
            last["deaths"] = np.where(np.isnan(last["deaths"]), usual, last["deaths"])
        model = NationalFit(
            unit=panel.calendar.unit,
            counts=counts,
            density=density,
            shares=totals / (totals.sum() or 1),
            recent=recent,
            last=last,
            deaths=deaths,
        )
        return replace(self, model=model)

    def start(self, step: Step) -> Arrays:
        model = self.learned
        if len(model.shares) != len(step.world):
            raise MarchlandError("National events were fitted to other districts. Fit them again.")
        earlier = np.repeat(model.recent[1:, None], step.shape[1], axis=1)
        return {**{name: values[:, None] for name, values in model.last.items()}, EARLIER: earlier}

    def update(self, step: Step, signals: Arrays) -> Arrays:
        """Draw each district's events.

        A Poisson count whose events are placed independently is the same as a Poisson count in
        each district, and a gamma factor that all share makes their sum negative binomial. This
        way an intervention in one district leaves the others' draws alone.
        """
        model = self.learned
        recent = np.vstack([ordered_sum(step.state["events"]), step.state[EARLIER]])
        mean = model.counts.mean(recent[: self.lags])
        if self.draws == "negative_binomial":
            uniform = step.random.uniform("national", units=1)[0]
            mean = gamma_mixed(mean, model.counts.dispersion, uniform)
        means = self.rate * model.shares[:, None] * mean * signals.get(EVENT_RATE.name, 1.0)
        events = step.adjust("events", negative_binomial(step.random.uniform("events"), means))
        values = {"events": events, EARLIER: recent[:-1]}
        if events.max() > MAX_EVENTS:
            raise MarchlandError(
                f"A district has over {MAX_EVENTS:,} events in one step. Weaken the intervention "
                "or link that raises them."
            )
        if model.deaths is not None:
            values["deaths"] = model.deaths.draw(events, step.random)
        return values

    @property
    def locates(self) -> bool:
        """Whether :meth:`locate` can be used: there are polygons, and past events."""
        return self.learned.density is not None

    def locate(
        self, events: Array, steps: Sequence[int] | Array, replicates: Sequence[int], seed: int
    ) -> Arrays:
        """Give each simulated event a place, from the density within its district.

        Parameters
        ----------
        events
            Counts, shape (step, district, replicate).
        steps, replicates, seed
            Their numbers, which key the draws. Arms thus share the places of shared events.

        Returns
        -------
        dict
            Each event's ``replicate``, ``step``, ``district``, ``latitude`` and ``longitude``.
        """
        start, places = self.learned.places
        counts = np.moveaxis(events, -1, 0).astype(np.int64)
        cells = np.nonzero(counts)
        sizes = counts[cells]
        lane, row, district = (each.repeat(sizes) for each in cells)
        replicate, step = np.asarray(replicates, np.int64)[lane], np.asarray(steps, np.int64)[row]
        index = np.arange(len(district)) - (sizes.cumsum() - sizes).repeat(sizes)
        uniform = _uniforms(stream_key(seed, "density", "place"), step, replicate, district, index)
        chosen = start[district] + (uniform * np.diff(start)[district]).astype(int)
        located = dict(zip(("latitude", "longitude"), places[chosen].T, strict=True))
        return {"replicate": replicate, "step": step, "district": district, **located}

    def basis(self) -> list[Basis]:
        model = self.learned
        counts, density = model.counts, model.density
        if counts.peaceful:
            return [Basis("fitted", "National count", "No event was seen, so the rate is zero.")]
        time = (
            f"A Poisson regression of each {model.unit}'s count on the {self.lags} before it. "
            f"The variance is {counts.dispersion:.1f} times the mean, which the draws "
            + ("ignore." if self.draws == "poisson" else "follow.")
        )
        space = "Each district's share of past events."
        if density is not None:
            space = (
                f"Past events, smoothed over land by a {NAMES[self.kernel]} kernel of "
                f"{'given' if self.length_km else 'fitted'} length {density.length_km:.3g} km."
            )
        assumed = "Events fall where they fell over the whole history, whatever their number."
        if self.form == "log":
            assumed += f" The national mean never passes {CEILING:g} times the largest count."
        if self.deaths:
            assumed += " Each event is as deadly as a recent one nearby, drawn at random."
        return [
            Basis("fitted", "National count", time),
            Basis("fitted", "Where events fall", space),
            Basis("assumed", "Space and time are independent", assumed),
        ]


@kernel
def _uniforms(key: int, step: Array, replicate: Array, district: Array, index: Array) -> Array:
    values = np.empty(len(step))
    for at in range(len(step)):
        values[at] = uniform_at(key, step[at], replicate[at], district[at], index[at])
    return values


def _places(panel: Panel, world: World) -> tuple[Array, Array | None]:
    """Past events' places and weights. An event with no coordinates is at its district's center."""
    centers = np.full((len(world), 2), np.nan) if world.centers is None else world.centers
    if panel.log is None:
        totals = np.nansum(panel.series["events"], axis=0)
        return centers[totals > 0], totals[totals > 0]
    places = np.column_stack([panel.log.latitude, panel.log.longitude])
    return np.where(np.isnan(places), centers[panel.log.district], places), None
