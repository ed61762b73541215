"""The keys of an ``exposure`` rule."""

from typing import Any

import numpy as np
from pydantic import Field

from marchland.scenarios.data.population import read_residents, spread_evenly
from marchland.scenarios.data.receipt import listed
from marchland.scenarios.readers.rasters import Unit
from marchland.scenarios.registry import Context, RuleSettings
from marchland.scenarios.settings import InputFile, OneOrMore
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.exposure.residents import RADIUS_KM
from marchland.simulation.rules.exposure.rule import Exposure


class ExposureSettings(RuleSettings):
    """Gives the outcome ``exposed``: the distinct people who live near a run's events."""

    population: OneOrMore[InputFile] = []  # noqa: RUF012
    """Population rasters, or tables by district. By default, a table's column ``population``."""
    column: str | None = None
    """A table's column of people, if several could be."""
    unit: Unit | None = None
    """Whether a raster holds people in each cell or per km², if its name does not say."""
    radius_km: float = Field(RADIUS_KM, ge=0.5, le=100)
    """How near to an event someone must live."""

    def build(self, context: Context) -> Exposure:
        districts, radius_km = context.districts, self.radius_km
        before: Any = context.calendar.first_day(1) if context.calendar.dated else None
        tables = [each for each in context.tables.values() if "population" in each.columns]
        if context.world.centers is None:
            raise MarchlandError("People exposed need districts from a map.")
        if self.population:
            residents = read_residents(
                self.population,
                districts,
                radius_km=radius_km,
                unit=self.unit,
                column=self.column,
                before=before,
            )
        elif tables:
            people = tables[0].values("population", before=before)
            residents = spread_evenly(people, districts, radius_km)
        else:
            raise MarchlandError('Say where people live, as in population = "people.tif".')
        if unknown := [context.world.names[n] for n in np.flatnonzero(np.isnan(residents.totals))]:
            raise MarchlandError(
                f"The population of {listed(unknown)} is unknown. Add a file that covers them, or "
                "read the table under [tables] with match or fill."
            )
        return Exposure(residents=residents)
