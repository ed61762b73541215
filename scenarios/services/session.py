"""Requests to a data service: patient with a busy server, and careful with secrets."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx

from marchland import __version__
from marchland.simulation.errors import MarchlandError

Row = dict[str, Any]

ATTEMPTS = 5
MAX_WAIT_SECONDS = 300
TIMEOUT_SECONDS = 120
MAX_ROWS = 5_000_000
_BUSY = (429, 500, 502, 503, 504)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True, kw_only=True)
class Query:
    """A country, and the first and last day wanted as ``YYYY-MM-DD``."""

    country: str
    since: str | None = None
    until: str | None = None


@dataclass
class Pages:
    """The rows of a paged reply by id, checked so that no part passes for the whole."""

    service: str
    key: str
    rows: dict[str, Row] = field(default_factory=dict)

    def add(self, page: Any, more: bool) -> None:
        """Take in a page, after which there are ``more`` or not."""
        if not isinstance(page, list) or not all(
            isinstance(r, dict) and self.key in r for r in page
        ):
            raise self.broken("a reply that is not a list of events")
        before = len(self.rows)
        self.rows |= {str(row[self.key]): row for row in page}
        if len(self.rows) == before and (page or more):
            raise self.broken("the same page twice" if page else "an empty page before the last")
        if len(self.rows) > MAX_ROWS:
            raise self.broken(f"over {MAX_ROWS:,} events")

    def finish(self, total: Any) -> list[Row]:
        """All the rows, if they are as many as the service announced."""
        if str(total).isdecimal() and len(self.rows) < int(total):
            raise self.broken(f"{len(self.rows):,} of the {int(total):,} events that it announced")
        return list(self.rows.values())

    def broken(self, what: str) -> MarchlandError:
        """The error for a reply that cannot be trusted."""
        return MarchlandError(f"{self.service} sent {what}. Nothing was saved. Try again later.")


class Session:
    """One service's address, and the secrets that must never appear in a message."""

    def __init__(self, service: str, url: str, say: Callable[[str], None]) -> None:
        self.service, self.say, self.secrets = service, say, set[str]()
        self.url = _parsed(url.rstrip("/"))
        local = self.url.host in _THIS_MACHINE
        if not (self.url.scheme == "https" or (local and self.url.scheme == "http")):
            raise MarchlandError(f"The address of {service} must start with https://.")
        agent = {"User-Agent": f"marchland/{__version__}"}
        self.client = httpx.Client(timeout=TIMEOUT_SECONDS, headers=agent, trust_env=not local)

    def credential(self, variable: str, what: str) -> str:
        """A secret from the environment."""
        if not (value := os.environ.get(variable, "")).strip():
            raise MarchlandError(f"Set the environment variable {variable} to {what}.")
        self.secrets |= {value, value.strip()}
        return value

    def address(self, path: str) -> httpx.URL:
        """The address of a path on the service."""
        return _parsed(str(self.url).rstrip("/") + path)

    def followed(self, link: str) -> httpx.URL:
        """An address that a reply gave, if credentials may be sent there."""
        url = _parsed(link)
        if (url.scheme, url.host, url.port) != (self.url.scheme, self.url.host, self.url.port):
            raise MarchlandError(
                f"{self.service} pointed to another host, {url.scheme}://{url.netloc.decode()}, "
                "which was not contacted. Nothing was saved."
            )
        return url

    def send(self, method: str, url: httpx.URL, **options: Any) -> httpx.Response:
        """A request, repeated while the server is busy. Redirects are not followed."""
        for attempt in range(1, ATTEMPTS + 1):
            wait = 2.0 ** (attempt - 1)
            try:
                reply = self.client.request(method, url, **options)
            except (httpx.LocalProtocolError, UnicodeError):
                raise MarchlandError(f"The {self.service} token has stray characters.") from None
            except httpx.RequestError as error:
                trouble = f"could not be reached ({self.quote(error)})"
            else:
                if reply.status_code not in _BUSY:
                    return reply
                trouble = f"is busy or limits your requests (HTTP {reply.status_code})"
                wait = _retry_after(reply.headers.get("Retry-After", ""), wait)
            if attempt == ATTEMPTS or wait > MAX_WAIT_SECONDS:
                break
            self.say(f"{self.service} {trouble}. Waiting {wait:.0f} s.")
            time.sleep(wait)
        when = f"in {wait / 60:.0f} minutes" if wait > MAX_WAIT_SECONDS else "later"
        raise MarchlandError(f"{self.service} {trouble}. Nothing was saved. Try again {when}.")

    def body(self, reply: httpx.Response) -> dict[str, Any]:
        """The JSON object of a successful reply."""
        body = json_object(reply)
        if reply.status_code != 200 or body is None:
            raise MarchlandError(
                f"{self.service} gave an unexpected reply (HTTP {reply.status_code}: "
                f"{self.quote(reply.text)}). Nothing was saved. Check the address, or try later."
            )
        return body

    def quote(self, said: Any) -> str:
        """The start of what a server said, without any secret that it echoed."""
        text = str(said)
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join("".join(c if c.isprintable() else " " for c in text[:300]).split())


def json_object(reply: httpx.Response) -> dict[str, Any] | None:
    """A reply's JSON, if it is an object."""
    try:
        body = reply.json()
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None


def _parsed(url: str) -> httpx.URL:
    try:
        return httpx.URL(url)
    except httpx.InvalidURL as error:
        raise MarchlandError(f"A service's address is not valid: {error}.") from None


def _retry_after(header: str, default: float) -> float:
    """The header holds seconds or a date (RFC 9110, section 10.2.3)."""
    if header.isdecimal():
        return float(header)
    moment = parsedate_tz(header)
    return default if moment is None else max(0.0, mktime_tz(moment) - time.time())
