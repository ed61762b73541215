"""A country's events, from UCDP or ACLED, as one table."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from marchland.scenarios.data.coverage import window
from marchland.scenarios.data.receipt import Receipt
from marchland.scenarios.files import PathLike, replacing, write_csv
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.events import read_events
from marchland.scenarios.services import acled, ucdp
from marchland.scenarios.services.session import Query, Session
from marchland.simulation.errors import MarchlandError, unknown

_URLS = {"ucdp": ucdp.URL, "acled": acled.URL}


@dataclass(frozen=True, eq=False)
class Download:
    """The rows as the service gave them, their receipt, and the file if one was written."""

    rows: pd.DataFrame
    receipt: Receipt
    path: Path | None


def fetch(
    service: str,
    country: str,
    *,
    since: str | None = None,
    until: str | None = None,
    release: str | None = None,
    candidates: bool = True,
    url: str | None = None,
    out: PathLike | None = None,
    progress: bool = False,
) -> Download:
    """Download a country's events. An incomplete download is an error, and writes nothing.

    Credentials come from ``UCDP_ACCESS_TOKEN``, or ``ACLED_USERNAME`` and ``ACLED_PASSWORD``.

    Parameters
    ----------
    service
        ``"ucdp"`` or ``"acled"``.
    since, until
        The first and last month or day.
    release, candidates
        UCDP's release, and whether to add the monthly Candidate releases after a yearly one.
    url
        The service's address, if not the usual one. Credentials are sent only there.
    out
        A CSV file, or a folder to put one in.
    """
    if service not in _URLS:
        raise unknown("service", service, _URLS)
    if not fold(country):
        raise MarchlandError("Name the country to download.")
    if service == "acled" and release:
        raise MarchlandError("ACLED has no numbered releases. Leave out --release.")
    first, last = (None if day is None else str(day) for day in window(since, until))
    query = Query(country=country.strip(), since=first, until=last)

    def say(message: str) -> None:
        if progress:
            sys.stderr.write(message + "\n")

    session = Session(service.upper(), url or _URLS[service], say)
    with session.client:
        if service == "acled":
            records, notes = acled.download(session, query)
        else:
            records, notes = ucdp.download(session, query, release or ucdp.RELEASE, candidates)
    if not records:
        reasons = " ".join(notes)
        raise MarchlandError(
            f"{service.upper()} gave no events for {country!r}, so nothing was saved. {reasons} "
            "Check the country's spelling and the dates."
        )
    rows = pd.DataFrame(records, dtype=object).map(_signed_number).astype(object)
    path = None if out is None else Path(out)
    if path is not None and path.suffix.lower() != ".csv":
        path /= f"{service}-{fold(country)}.csv"
    rows.attrs["source"] = f"{service.upper()}'s reply" if path is None else path.name
    receipt = read_events(rows).noting(*notes).receipt
    if path is not None:
        with replacing(path) as scratch:
            write_csv(rows, scratch)
    return Download(rows, receipt, path)


def _signed_number(cell: Any) -> Any:
    """A southern latitude sent as text would otherwise be guarded like a formula."""
    return float(cell) if isinstance(cell, str) and re.fullmatch(r"-\d*\.?\d+", cell) else cell
