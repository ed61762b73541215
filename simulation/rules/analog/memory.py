"""What the analog rule keeps of the past, and its one-step forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Basis
from marchland.simulation.rules.analog.layout import Layout, Weights
from marchland.simulation.rules.analog.library import Library, observed_vectors
from marchland.simulation.rules.analog.nearest import Matcher, Queries
from marchland.simulation.rules.analog.search import Search
from marchland.simulation.world import World


@dataclass(frozen=True, kw_only=True, eq=False)
class Memory:
    """A library with its weights.

    Attributes
    ----------
    weights, searches
        By outcome. There is no search where the weights were given.
    last
        The outcomes in the last period, shape (district,).
    """

    layout: Layout
    library: Library
    calendar: Calendar
    weights: Mapping[str, Weights]
    searches: Mapping[str, Search]
    match_zeros: bool
    last: Arrays

    @cached_property
    def matchers(self) -> dict[str, Matcher]:
        """The nearest-row search for each outcome."""
        layout = self.layout
        return {
            name: Matcher(
                self.library, name, layout.block_weights(weights)[layout.blocks], self.match_zeros
            )
            for name, weights in self.weights.items()
        }

    @cached_property
    def peak(self) -> dict[str, float]:
        """The largest count of each outcome."""
        before, after = self.library.before, self.library.after
        return {name: float(max(before[name].max(), after[name].max())) for name in before}

    def per_event(self, outcome: str) -> float:
        """The mean count of an outcome for each event."""
        return float(self.library.after[outcome].sum() / (self.library.after["events"].sum() or 1))

    def shares(self, columns: Sequence[str]) -> dict[str, float]:
        """Each column's past share of their total. Sectors are named as ``total:sector``."""
        own = self.library.vectors[:, 2:]
        sums = {name: float(np.abs(own[:, self.layout.own.index(name)]).sum()) for name in columns}
        sectors = [name for name in columns if ":" in name]
        whole = max(*sums.values(), sum(sums[name] for name in sectors))
        shares = {name: sums[name] / whole if whole else 1 / len(sectors) for name in sectors}
        return {name: shares.get(name, 1.0) for name in columns}

    def one_step(self, panel: Panel, world: World, first: int) -> dict[str, Array]:
        """Predict each period from ``first`` on from the observed one before it, unrounded.

        The library stays as it was fitted. Results have the shape (period, district), and are
        NaN where the month before was not fully observed.
        """
        periods = np.arange(first - 1, len(panel) - 1)
        vectors = observed_vectors(self.layout, panel, world, periods)
        known = np.isfinite(vectors).all(axis=-1)
        size = int(known.sum())
        queries = Queries(
            vectors=vectors[known],
            districts=np.nonzero(known)[1],
            varying=np.empty(0, np.int64),
            values=np.empty((0, size, 1)),
            uniform=np.zeros((size, 1)),
        )
        predicted = {name: np.full(known.shape, np.nan) for name in self.matchers}
        for name, matcher in self.matchers.items():
            counts = panel.series[name][periods][known][:, None]
            predicted[name][known] = matcher.match(queries, counts).predicted[:, 0]
        return predicted

    def describe(self, outcome: str, row: int, rivals: int, world: World, *, drawn: bool) -> str:
        """One match, in words."""
        library = self.library
        before, after = library.before[outcome][row], library.after[outcome][row]
        change = f"stayed at {after:g}" if before == after else f"went from {before:g} to {after:g}"
        sentence = (
            f"{outcome.capitalize()}: like {world.names[library.district[row]]} in "
            f"{self.calendar.label(int(library.period[row]))}, where {outcome} then {change}."
        )
        if before > 0 and before != after:
            sentence += " That change is applied as a ratio."
        if drawn:
            return f"{sentence} It was drawn from the {rivals} closest matches."
        if rivals > 1:
            return f"{sentence} The changes of {rivals} equally close matches were averaged."
        return sentence

    def basis(self) -> list[Basis]:
        """Where the library and the weights come from."""
        first, last = (self.calendar.label(int(self.library.period[end])) for end in (0, -1))
        library = (
            f"{len(self.library):,} district-{self.calendar.unit}s from {first} to {last}, each "
            f"described by {np.count_nonzero(self.library.scale)} columns that vary."
        )
        items = [Basis("observed", "Library of analogs", library)]
        for name, weights in self.weights.items():
            subject = f"Analog weights for {name}"
            listed = ", ".join(f"{key.replace('_', ' ')} {w:g}" for key, w in weights.items())
            if name in self.searches:
                search = self.searches[name]
                sample = f"a sample of {search.scored:,} of " * (search.scored < search.offered)
                detail = (
                    f"The best of {len(search.errors):,} settings on {sample}the last "
                    f"{search.offered:,} district-{self.calendar.unit}s: {listed}."
                )
                items.append(Basis("fitted", subject, detail))
            else:
                items.append(Basis("assumed", subject, f"Given: {listed}."))
        return items


def validation_split(
    layout: Layout, panel: Panel, world: World, validation: int, window: int | None
) -> tuple[Library, Library]:
    """An earlier library, and the rows that lead into the last ``validation`` usable periods.

    A short history gives at most half of its periods to validation.
    """
    periods = np.unique(Library.from_panel(layout, panel, world, window).period)
    if len(periods) < 2:
        raise MarchlandError(
            "The weight search needs three or more observed periods. "
            'Give a longer history, or set weights = "standardized".'
        )
    first = int(periods[-min(validation, len(periods) // 2)])
    return (
        Library.from_panel(layout, panel.before(first + 1), world, window),
        Library.from_panel(layout, panel, world, len(panel) - 1 - first),
    )
