"""The ``analog`` section of a scenario."""

from typing import Any, Literal

from pydantic import Field

from marchland.scenarios.registry import Context, RuleSettings
from marchland.scenarios.settings import OneOrMore
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.rules.analog.layout import PAPER_LAYOUT, PAPER_WEIGHTS
from marchland.simulation.rules.analog.rule import Analog

_PAPER: dict[str, Any] = {
    "outcomes": PAPER_LAYOUT.outcomes,
    "columns": PAPER_LAYOUT.context,
    "own_only": PAPER_LAYOUT.own_only,
    "weights": PAPER_WEIGHTS,
    "match_zeros": False,
}


class AnalogSettings(RuleSettings):
    """Each district changes as did the past district-month that was most like it."""

    preset: Literal["paper"] | None = None
    """The paper's 357 columns, weights and matching. Other keys override it."""
    outcomes: OneOrMore[str] = Field(["events", "deaths"], min_length=1)
    """The counts to predict: the history's, with its `outcomes`, or columns of a dated table."""
    columns: dict[str, OneOrMore[str]] = Field({})
    """Named groups of table columns. A table's name stands for all its columns and sectors."""
    own_only: OneOrMore[str] = Field([])
    """Columns that are not summed over neighbors, such as a density."""
    simulated: OneOrMore[str] = Field([])
    """Columns that come from another rule rather than a table, such as `presence` or a
    concept."""
    weights: Literal["search", "standardized"] | dict[str, dict[str, float]] = "search"
    """Search every setting, make all 1, or give them as `weights.OUTCOME.GROUP`."""
    validation: int = Field(12, ge=1)
    """The number of last periods on which the search scores each setting."""
    window: int | None = Field(None, ge=1)
    """The number of latest periods in the library. By default all."""
    match_zeros: bool = True
    """Match districts at zero only with months at zero, so that no count acts as a ratio."""
    nearest: int = Field(1, ge=1, le=500)
    """1 follows the best analog. More draws at random among that many, so replicates differ."""
    ceiling: float = Field(2.0, ge=1, le=100)
    """The most that a count can reach, as a multiple of the largest observed."""

    def build(self, context: Context) -> Analog:
        keys = {key: value for key, value in self if key not in ("type", "preset")}
        if self.preset:
            keys |= {key: _PAPER[key] for key in _PAPER.keys() - self.model_fields_set}
        for key in ("outcomes", "own_only", "simulated"):
            keys[key] = tuple(keys[key])
        meanings = {name: table.columns for name, table in context.tables.items()}
        meanings |= {
            name: (name,) for names in (*meanings.values(), self.simulated) for name in names
        }
        groups = {}
        for group, names in keys["columns"].items():
            for name in names:
                if name not in meanings:
                    raise MarchlandError(
                        f"columns.{group}: {unknown('table or column', name, meanings)} "
                        "List another rule's field under simulated too."
                    )
            groups[group] = tuple(column for name in names for column in meanings[name])
        return Analog(**{**keys, "columns": groups})
