"""UCDP's API: a yearly release, followed by the monthly Candidate releases after it."""

import csv
import re
from collections.abc import Iterator
from datetime import date
from importlib.resources import files

from marchland.scenarios.geography.names import fold
from marchland.scenarios.services.session import Pages, Query, Row, Session
from marchland.simulation.errors import MarchlandError, suggestion

URL = "https://ucdpapi.pcr.uu.se"
RELEASE = "26.1"
PAGE_ROWS = 1000


def country_number(country: str) -> str:
    """The Gleditsch and Ward number by which UCDP knows a country."""
    if country.isdecimal():
        return country
    table = files(__package__).joinpath("countries.csv").read_text(encoding="utf-8")
    numbers = {name: number for number, *names in csv.reader(table.splitlines()) for name in names}
    for name, number in numbers.items():
        if fold(name) in (fold(country), fold(country.partition("(")[0])):
            return number
    raise MarchlandError(
        f"Unknown country {country!r}. {suggestion(country, numbers)} Its Gleditsch and Ward "
        "number, UCDP's country_id, also works."
    )


def download(
    session: Session, query: Query, release: str, candidates: bool
) -> tuple[list[Row], list[str]]:
    """A country's events, each at its latest revision, and a note of the releases read."""
    if not re.fullmatch(r"\d\d(\.\d{1,2}){1,3}", release):
        raise MarchlandError(f"{release!r} is not a UCDP release. Write it as 26.1 or 26.0.3.")
    asked = {"Country": country_number(query.country), "pagesize": str(PAGE_ROWS)}
    asked |= {"StartDate": query.since} if query.since else {}
    token = session.credential("UCDP_ACCESS_TOKEN", "the free token that UCDP gives on request")
    headers = {"x-ucdp-access-token": token.strip()}
    rows = _release(session, release, asked, headers)
    if rows is None:
        raise MarchlandError(f"UCDP has no release {release}. Name another with --release.")
    read, first_year = [release], 2000 + int(release[:2])
    latest = {str(row["id"]): row for row in rows}
    settled = set(latest)
    for monthly in _months(first_year, query) if candidates and release.count(".") == 1 else ():
        if (rows := _release(session, monthly, asked, headers)) is None:
            break
        read.append(monthly)
        # The yearly release has the last word on its own years.
        new = (row for row in rows if str(row.get("date_start")) >= str(first_year))
        latest |= {str(row["id"]): row for row in new if str(row["id"]) not in settled}
    # UCDP's own EndDate tests date_end, and would lose events that begin in time and end later.
    kept = [r for r in latest.values() if str(r.get("date_start"))[:10] <= (query.until or "9999")]
    monthly = f", and the provisional Candidate releases up to {read[-1]}" if len(read) > 1 else ""
    return kept, [f"Read UCDP release {release}{monthly}."]


def _months(first_year: int, query: Query) -> Iterator[str]:
    """The Candidate releases that can exist by today, in order."""
    today = date.today()
    for count in range(12 * first_year, 12 * today.year + today.month - 1):
        year, month = divmod(count, 12)
        if query.until is None or f"{year}-{month + 1:02}" <= query.until:
            yield f"{year % 100}.0.{month + 1}"


def _release(
    session: Session, release: str, asked: dict, headers: dict[str, str]
) -> list[Row] | None:
    """All the pages of one release, or None if it is not published."""
    pages, total = Pages("UCDP", "id"), None
    # Clients disagree on the first page's number, so none is sent.
    url = session.address(f"/api/gedevents/{release}").copy_merge_params(asked)
    while True:
        reply = session.send("GET", url, headers=headers)
        if reply.status_code in (401, 403):
            raise MarchlandError(
                f"UCDP refused the token ({session.quote(reply.text)}). Check UCDP_ACCESS_TOKEN. "
                "The files at ucdp.uu.se/downloads need no token."
            )
        if reply.status_code in (400, 404) and not pages.rows:
            return None
        body = session.body(reply)
        link, total = body.get("NextPageUrl"), total or body.get("TotalCount")
        pages.add(body.get("Result"), more=bool(link))
        session.say(f"UCDP {release}: {len(pages.rows):,} events so far.")
        if not link:
            return pages.finish(total)
        url = session.followed(str(link))
