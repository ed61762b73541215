"""A country's events, from UCDP or ACLED, as one table."""

import re
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from marchland.scenarios.data.receipt import Receipt
from marchland.scenarios.files import PathLike, check_replaceable, replacing, write_csv
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.dates import window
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
    country
        Its name, or for UCDP also its ISO code or UCDP's number for it.
    since, until
        The first and last month or day.
    release, candidates
        UCDP's release, and whether to add the monthly Candidate releases after a yearly one.
    url
        The service's address, if not the usual one. Credentials are sent only there.
    out
        A CSV file, or a folder to put one in. It replaces only an earlier download.
    progress
        Whether to report each page on standard error.

    Returns
    -------
    Download
        The ``rows``, their ``receipt``, and the ``path`` written.

    Examples
    --------
    >>> marchland.fetch("ucdp", "Nigeria", since="2020-01", out=".")  # doctest: +SKIP
    """
    if service not in _URLS:
        raise unknown("service", service, _URLS)
    if not fold(country):
        raise MarchlandError("Name the country to download.")
    if service == "acled" and release:
        raise MarchlandError("ACLED has no numbered releases. Leave out --release.")
    first, last = (None if day is None else str(day) for day in window(since, until))
    query = Query(country=country.strip(), since=first, until=last)
    path = None if out is None else Path(out)
    if path is not None and path.suffix.lower() != ".csv":
        path /= f"{service}-{fold(country)}.csv"
    if path is not None:
        check_replaceable(path)

    def say(message: str) -> None:
        if progress:
            sys.stderr.write(message + "\n")

    session = Session(service.upper(), url or _URLS[service], say)
    with session.client, nullcontext() if path is None else replacing(path) as scratch:
        if service == "acled":
            records, notes = acled.download(session, query)
        else:
            records, notes = ucdp.download(session, query, release or ucdp.RELEASE, candidates)
        if not records:
            raise MarchlandError(
                f"{service.upper()} gave no events for {country!r}, so nothing was saved. "
                f"{' '.join(notes)} Check the country's spelling and the dates."
            )
        rows = pd.DataFrame(records, dtype=object).map(_signed_number).astype(object)
        rows.attrs["source"] = f"{service.upper()}'s reply" if path is None else path.name
        receipt = read_events(rows).noting(*notes).receipt
        if scratch is not None:
            write_csv(rows, scratch)
    return Download(rows, receipt, path)


def _signed_number(cell: Any) -> Any:
    """A southern latitude sent as text would otherwise be guarded like a formula."""
    return float(cell) if isinstance(cell, str) and re.fullmatch(r"-\d*\.?\d+", cell) else cell
