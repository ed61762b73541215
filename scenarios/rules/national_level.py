"""The keys of a ``national_level`` rule, and the reading of a stored warning."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from marchland.scenarios.files import FORMAT_KEY, RESULTS_FORMAT
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.sources import intact
from marchland.scenarios.registry import Context, RuleSettings
from marchland.scenarios.settings import InputFile
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, suggestion
from marchland.simulation.rules.events.national_level import NationalLevel
from marchland.simulation.rules.events.process import EventProcess


class NationalLevelSettings(RuleSettings):
    """Takes the national level of an event process from the draws of a weekly warning."""

    warning: InputFile
    """A folder that ``marchland warn`` wrote by country."""
    country: str = ""
    """The country, if the warning has several."""
    share: float | None = Field(None, ge=0, le=100)
    """The districts' part of the warning's deaths. By default, their part in the last 24 months."""

    def build(self, context: Context) -> NationalLevel:
        names = [name for name, rule in context.rules.items() if rule.type == "event_process"]
        if not names:
            raise MarchlandError(
                'This sets the level of a rule with type = "event_process". Add one.'
            )
        draws, past = (
            self._rows(self.warning / f"{name}.parquet") for name in ("draws", "history")
        )
        paths = draws.pivot(index="week", columns="draw", values="deaths")
        return NationalLevel(
            weeks=Calendar("week", paths.index[0]),
            draws=paths.to_numpy(dtype=float),
            past=past.sort_values("week")["deaths"].to_numpy(dtype=float),
            # The twin shares the shocks, to cancel them. Other settings act on top of the level.
            process=EventProcess(shocks=dict(context.rules[names[0]])["shocks"]),
            process_name=names[0],
            share=self.share,
        )

    def _rows(self, path: Path) -> pd.DataFrame:
        """The country's rows of one of the warning's tables."""
        with intact(str(path), pa.ArrowException):
            schema = pq.read_schema(path) if path.is_file() else pa.schema([])
            if not {"country", "week", "deaths"} <= set(schema.names):
                raise MarchlandError(
                    f"{self.warning} holds no warning by country. Give the --out folder of "
                    "marchland warn, run without --districts."
                )
            version = int((schema.metadata or {}).get(FORMAT_KEY.encode(), 0))
            if version > RESULTS_FORMAT:
                raise MarchlandError(f"{path} has the newer format {version}. Upgrade marchland.")
            countries = pq.read_table(path, columns=["country"])["country"].unique().to_pylist()
            found = [name for name in countries if fold(self.country) in ("", fold(name))]
            if len(found) != 1:
                hint = suggestion(self.country, countries)
                raise MarchlandError(f"Set country to one that the warning forecasts. {hint}")
            return pd.read_parquet(path, filters=[("country", "=", found[0])])
