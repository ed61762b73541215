"""What ``study_map`` returns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from marchland.analysis.cognitive_maps.fitting import MapFit
from marchland.analysis.cognitive_maps.running import MapRun
from marchland.analysis.cognitive_maps.structure import Structure
from marchland.analysis.results.result import Result
from marchland.scenarios.readers.maps.read import MapFile
from marchland.scenarios.readers.maps.write import edge_list


@dataclass(frozen=True, kw_only=True, eq=False)
class MapStudy(Result):
    """What :func:`study_map` found. After a fit, all but ``weights`` describe the fitted map.

    Attributes
    ----------
    weights
        A row for each link, with the experts' disagreement where there are several.
    run
        The map from its starting values; from their first draw, if some are random.
    draws
        How many draws of the starts were run: 1 unless some are random.
    concepts
        Each concept's place in the structure, and its ``final`` value. With random starts that is
        the mean, and ``final_low`` and ``final_high`` hold 90% of the draws.
    resting_states
        Where random starts end; the index is each state's share of them.
    what_ifs
        A row for each what-if and concept. With random starts or several experts, ``low`` and
        ``high`` hold 90% of the differences over draws of the starts and of the panel.
    """

    COMMAND = "map"
    TABLES: ClassVar = {
        **{name: f"{name}.csv" for name in ("weights", "concepts", "loops", "what_ifs")},
        "trajectory": "trajectory.csv",
        "fitted_links": "fit.csv",
        "fitted_map": "fitted_map.csv",
    }

    file: MapFile
    preset: str
    weights: pd.DataFrame
    structure: Structure
    run: MapRun
    draws: int
    concepts: pd.DataFrame
    resting_states: pd.DataFrame
    what_ifs: pd.DataFrame
    fit: MapFit | None

    @property
    def loops(self) -> pd.DataFrame:
        """The feedback loops, strongest first."""
        return self.structure.loops

    @property
    def trajectory(self) -> pd.DataFrame:
        """Every concept at each update of ``run``."""
        return self.run.trajectory.reset_index(allow_duplicates=True)

    @property
    def fitted_links(self) -> pd.DataFrame | None:
        """Each fitted weight with its prior and its interval."""
        return None if self.fit is None else self.fit.links

    @property
    def fitted_map(self) -> pd.DataFrame | None:
        """The fitted map as an edge list."""
        return None if self.fit is None else edge_list(self.fit.map)

    @property
    def finding(self) -> str:
        measures, top = self.structure.measures, self.structure.concepts.concept[0]
        return (
            f"The map has {measures['concepts']} concepts and {measures['links']} links, and "
            f"'{top}' is the most central. {self.behavior()}"
        )

    def behavior(self) -> str:
        """How the map ends and, with random starts, how much that depends on the draw."""
        if self.draws == 1:
            return self.run.sentence()
        table = self.concepts.set_index("concept")
        table = table.loc[list(self.run.rule.driven or table.index)]
        widest = table.loc[(table.final_high - table.final_low).idxmax()]
        return (
            f"Some starts are random, so final values are means of {self.draws} draws. "
            f"'{widest.name}' varies most: it ends at {widest.final:.2f}, and 90% of draws lie "
            f"from {widest.final_low:.2f} to {widest.final_high:.2f}. In the first draw, it"
            f"{self.run.sentence().removeprefix('It')}"
        )

    def largest_changes(self) -> list[str]:
        """A line for each what-if, with the three concepts that it moves most."""
        lines = []
        for name, rows in self.what_ifs.groupby("what_if", sort=False):
            free = rows[~rows.held & (rows.difference.round(3) != 0)]
            top = free.sort_values(
                "difference", key=lambda each: each.round(3).abs(), ascending=False
            )
            moved = ", ".join(
                f"{row.concept} {row.difference:+.3f}"
                + (f" ({row.low:+.3f} to {row.high:+.3f})" if "low" in rows else "")
                for row in top.head(3).itertuples()
            )
            lines.append(f"{name}: {moved or 'nothing else changes'}")
        return lines

    def summary(self) -> dict[str, Any]:
        """The result as plain values and tables, for JSON."""
        run, concepts = self.run, self.concepts.set_index("concept")
        return {
            **self.file.summary(),
            "weights": self.weights,
            "measures": self.structure.measures,
            "centrality": self.structure.concepts,
            "loops": self.structure.loops,
            "preset": self.preset,
            "ending": run.ending,
            "iterations": run.iterations,
            "period": run.period,
            "draws": self.draws,
            **concepts.loc[list(run.rule.map.concepts)].filter(like="final").to_dict(),
            "what_ifs": self.what_ifs,
            "fit": self.fit and {"links": self.fit.links, "errors": self.fit.errors},
        }
