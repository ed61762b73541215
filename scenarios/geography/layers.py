"""Networks beside the borders, such as roads or kinship, whose links may open and close."""

from collections import defaultdict
from collections.abc import Mapping

from marchland.scenarios.readers.dates import DateOrder
from marchland.scenarios.readers.edges import read_edges
from marchland.scenarios.settings import InputFile, Settings, located
from marchland.simulation.calendar import Calendar
from marchland.simulation.interventions import Intervention
from marchland.simulation.world import World


class LayerSettings(Settings):
    """A network that couplings and interventions can name. One named `borders` replaces those."""

    edges: InputFile
    """A table of `source` and `target`, and optionally `weight`, `start` and `end`."""
    date_order: DateOrder | None = None
    """How to read `05/03/2024` where no date in the file settles it."""


def add_layers(
    world: World, layers: Mapping[str, LayerSettings], calendar: Calendar
) -> tuple[World, tuple[Intervention, ...]]:
    """The world with each layer as it stands at step 0, and the later changes to its links."""
    changes = []
    for name, layer in layers.items():
        standing = {}
        closing: dict[int, list] = defaultdict(list)
        opening: dict[tuple, list] = defaultdict(list)
        with located(f"layers.{name}"):
            edges = read_edges(layer.edges, world, date_order=layer.date_order)
            for source, target, weight, start, end in edges.itertuples(index=False):
                first = 0 if start is None else calendar.step_of(start)
                last = None if end is None else calendar.step_of(end)
                if first > 0:
                    opening[first, last, weight].append((source, target))
                elif last is None or last >= 0:
                    standing[source, target] = weight
                    if last is not None:
                        closing[last + 1].append((source, target))
            world = world.with_layer(name, standing, list(standing.values()))
        changes += [
            Intervention(cut=cut, layer=name, start=start) for start, cut in closing.items()
        ]
        changes += [
            Intervention(add=add, layer=name, weight=weight, start=start, end=end)
            for (start, end, weight), add in opening.items()
        ]
    return world, tuple(changes)
