"""A forecast of a visitor's data, made in the background while the page asks how far it is."""

import base64
import io
import logging
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any, Literal, get_args
from zipfile import ZIP_DEFLATED, ZipFile

from marchland.analysis.app import limits
from marchland.analysis.app.own_data import paths, question, reading_keys
from marchland.analysis.app.turns import Line
from marchland.analysis.app.uploads import Uploads
from marchland.analysis.app.work import OwnData, Slot
from marchland.simulation.errors import MarchlandError

Output = Literal["report.html", "forecast.xlsx", "forecast.zip"]
FORECASTS = Line(1)


class ForecastJob:
    """One forecast. It starts at once.

    Attributes
    ----------
    status
        Its ``label``, how much is ``done`` of a ``total``, and at last a ``finding`` or a
        ``problem``.
    """

    def __init__(self, data: OwnData, uploads: Uploads) -> None:
        files = {slot: paths(data, slot, uploads) for slot in get_args(Slot)}
        if not (files["events"] and files["districts"]):
            raise MarchlandError("Choose events and boundaries first.")
        people = {"population": files.pop("population")[0]} if files["population"] else {}
        keys = {**people, **reading_keys(data), "horizon": data.horizon}
        keys |= {"events": files["events"], "districts": files["districts"]}
        self.data, self._stopped = data, False
        self._began: float | None = None
        self.status: dict[str, Any] = {"label": "Waiting for its turn", "done": 0, "total": 0}
        self._scratch = TemporaryDirectory(prefix="marchland-")
        FORECASTS.join(self)
        threading.Thread(target=self._run, args=(keys,), daemon=True).start()

    def stop(self) -> None:
        """End it at its next report of progress, or at once if it is still waiting."""
        self._stopped = True
        if self._began is None:
            FORECASTS.leave(self)

    def file(self, name: Output) -> dict[str, str]:
        """The brief, the workbook, or a zip of everything, as ``name`` and base-64 ``data``."""
        if "finding" not in self.status:
            raise MarchlandError("The forecast is not ready.")
        folder, packed = Path(self._scratch.name), io.BytesIO()
        if name == "forecast.zip":
            with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
                for each in sorted(folder.iterdir()):
                    archive.write(each, each.name)
        else:
            packed.write((folder / name).read_bytes())
        return {"name": name, "data": base64.b64encode(packed.getvalue()).decode()}

    def _progress(self, label: str, done: int, total: int) -> None:
        if self._stopped:
            raise MarchlandError("The forecast was stopped.")
        seconds = monotonic() - (self._began or monotonic())
        if seconds > limits.FORECAST_SECONDS and FORECASTS.waiting:
            raise MarchlandError(
                f"This forecast had run for {limits.FORECAST_SECONDS} seconds, and others were "
                "waiting. Try again later, or use marchland forecast."
            )
        self.status = {"label": label, "done": done, "total": total}

    def _run(self, keys: dict[str, Any]) -> None:
        FORECASTS.wait(self)
        self._began = monotonic()
        try:
            from marchland.analysis.forecast.forecast import forecast

            self._progress("Reading the files", 0, 0)
            result = forecast(**keys, out=self._scratch.name, progress=self._progress)
            self.status = {"finding": result.finding}
        except MarchlandError as error:
            self.status = {"problem": question(error)}
        except Exception:
            logging.getLogger("marchland").exception("A forecast in the app failed.")
            self.status = {"problem": {"text": "That failed. The server's log says why."}}
        finally:
            FORECASTS.leave(self)
