"""UCDP's API: a yearly release, followed by the monthly Candidate releases after it."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Any

import httpx

from marchland.scenarios.data.receipt import counted
from marchland.scenarios.geography.names import countries, find_country
from marchland.scenarios.services.session import Pages, Query, Row, Session
from marchland.simulation.errors import MarchlandError, suggestion

URL = "https://ucdpapi.pcr.uu.se"
RELEASE = "26.1"
PAGE_ROWS = 1000


def country_number(country: str) -> str:
    """The Gleditsch and Ward number by which UCDP knows a country."""
    if country.isdecimal():
        return country
    if found := find_country(country):
        return found.number
    raise MarchlandError(
        f"Unknown country {country!r}. {suggestion(country, countries())} Its Gleditsch and Ward "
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
    # UCDP's own filters test date_end, so they pass events that begin too early and lose others.
    begun = [(str(row.get("date_start"))[:10], row) for row in latest.values()]
    kept = [row for day, row in begun if (query.since or "") <= day <= (query.until or "9999")]
    monthly = f", and the provisional Candidate releases up to {read[-1]}" if len(read) > 1 else ""
    notes = [f"Read UCDP release {release}{monthly}."]
    if early := sum(day < (query.since or "") for day, _ in begun):
        notes.append(
            f"Left out {counted(early, 'event')} that may have begun before {query.since}."
        )
    return kept, notes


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
    address = session.address(f"/api/gedevents/{release}")
    body = _page(session, address.copy_merge_params(asked), headers)
    if body is not None and body.get("Result") == [] and not body.get("NextPageUrl"):
        # A release with no event in this country has some elsewhere. An unpublished one has none.
        anywhere = _page(session, address.copy_merge_params({"pagesize": "1"}), headers)
        body = body if anywhere and anywhere.get("Result") else None
    if body is None:
        return None
    while True:
        link, total = body.get("NextPageUrl"), total or body.get("TotalCount")
        pages.add(body.get("Result"), more=bool(link))
        session.say(f"UCDP {release}: {len(pages.rows):,} events so far.")
        if not link:
            return pages.finish(total)
        if (body := _page(session, session.followed(str(link)), headers)) is None:
            raise pages.broken("a link to a page that is not there")


def _page(session: Session, url: httpx.URL, headers: dict[str, str]) -> dict[str, Any] | None:
    """One page, or None if there is no such page."""
    reply = session.send("GET", url, headers=headers)
    if reply.status_code in (401, 403):
        raise MarchlandError(
            f"UCDP refused the token ({session.quote(reply.text)}). Check UCDP_ACCESS_TOKEN. "
            "The files at ucdp.uu.se/downloads need no token."
        )
    return None if reply.status_code in (400, 404) else session.body(reply)
