"""The section of a scenario for a user's class of agents."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from marchland.scenarios.geography.names import Gazetteer, fold
from marchland.scenarios.readers.numbers import cell_ref, numbers
from marchland.scenarios.readers.table import column, read_table
from marchland.scenarios.registry import Context, MadeSettings, RuleSettings, made_section
from marchland.scenarios.settings import InputFile
from marchland.simulation.agents.population import MAX_AGENTS
from marchland.simulation.agents.rule import Setting, declared_in
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.rule import Rule

FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class AgentSettings(RuleSettings):
    """A kind of agent. Its parameters, and its attributes' starting values, are keys too."""

    count: int | None = Field(None, ge=0, le=MAX_AGENTS)
    """How many to start with, each in a district drawn at random."""
    by: str | None = None
    """A table's column or a field that each district's chance is in proportion to."""
    even: bool = False
    """Give each district its share of `count` to within one agent."""
    file: InputFile | None = None
    """In place of `count`: a table with a row an agent, of `district`, `name` and attributes."""
    shuffle: bool = False
    """Act in a seeded random order, not in order of creation."""
    compiled: bool = True
    """False runs the class as plain Python, for a debugger, with equal results."""

    make: ClassVar[Any]

    def build(self, context: Context) -> Rule:
        if (self.count is None) == (self.file is None):
            raise MarchlandError("Give either count, or a file with a row for each agent.")
        keys = {key: value for key, value in self if key not in ("type", "file")}
        return self.make.rule(**keys, table=self.file and self._table(context))

    def _table(self, context: Context) -> dict[str, Any]:
        declared = declared_in(self.make)
        attributes = {fold(k): k for k, each in declared.items() if not isinstance(each, Setting)}
        rows = read_table(self.file, expect=["district", "name", *attributes.values()])
        places = column(rows, "district")
        table = {"district": np.array(context.world.ids)[Gazetteer(context.world).find_all(places)]}
        for heading, cells in rows.drop(columns=places.name).items():
            if fold(heading) == "name":
                table["name"] = cells.to_numpy()
                continue
            if fold(heading) not in attributes:
                known = ("name", *attributes.values())
                raise MarchlandError(f"{rows.attrs['source']}: {unknown('column', heading, known)}")
            values = np.asarray(numbers(rows[heading].str.lower().replace(FLAGS)), dtype=float)
            for row, value in enumerate(values.tolist()):
                try:
                    declared[attributes[fold(heading)]].checked(value)
                except MarchlandError as error:
                    raise MarchlandError(f"{cell_ref(rows[heading], row)}: {error}") from None
            table[attributes[fold(heading)]] = values
        return table


def agent_section(name: str, agent_class: type) -> type[AgentSettings]:
    """The section whose keys include a class's own."""
    keys: dict[str, Any] = {}
    for key, each in declared_in(agent_class).items():
        if isinstance(each, Setting):
            given = each.declared
            checked = Field(given.value, ge=given.low, le=given.high, description=given.about)
            keys[key] = type(given.value), checked
        else:
            keys[key] = type(each.default), each.default
    return made_section(name, _ClassSettings, agent_class, keys)


class _ClassSettings(AgentSettings, MadeSettings):
    """The base of the sections that have a class's own keys."""
