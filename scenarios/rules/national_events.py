"""The ``national_events`` section of a scenario."""

from pydantic import Field

from marchland.scenarios.files import PathLike
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.readers.boundaries import read_features
from marchland.scenarios.registry import Context, RuleSettings
from marchland.scenarios.settings import InputFile
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.national_events.counts import MAX_LAGS, Form
from marchland.simulation.rules.national_events.density import (
    MAX_LENGTH_KM,
    MIN_LENGTH_KM,
    Kernel,
    Land,
)
from marchland.simulation.rules.national_events.rule import Draws, NationalEvents


class NationalEventsSettings(RuleSettings):
    """A national count that follows its own past, placed by the density of past events."""

    lags: int = Field(5, ge=0, le=MAX_LAGS)
    """How many past counts the next depends on."""
    form: Form = "log"
    """Lags as log(1 + count), which cannot explode, or raw, as in the paper."""
    draws: Draws = "negative_binomial"
    """Counts as variable as the observed ones, or Poisson counts, as in the paper."""
    kernel: Kernel = "matern_3/2"
    """The shape of the smoothing around each past event."""
    length_km: float | None = Field(None, ge=MIN_LENGTH_KM, le=MAX_LENGTH_KM)
    """The kernel's length. By default it is fitted, by leaving out one location at a time."""
    water: InputFile | None = None
    """Polygons of lakes, in which no event falls."""
    deaths: bool = True
    """Also simulate deaths, by giving each event those of a recent one nearby."""
    rate: float = Field(1.0, ge=0, le=5)
    """Multiplies the expected number of events."""

    def build(self, context: Context) -> NationalEvents:
        keys = {key: value for key, value in self if key not in ("type", "water")}
        return NationalEvents(**keys, land=read_land(context.districts, self.water))


def read_land(districts: Districts, water: PathLike | None = None) -> Land | None:
    """The districts without the lakes in a file, or None if they are not polygons."""
    if districts.shapes is None:
        if water is not None:
            raise MarchlandError("water needs districts that are polygons. Remove it.")
        return None
    return Land(districts.shapes, None if water is None else read_features(water).shapes)
