"""ACLED's API: a token, pages by cursor, and the limits of the account."""

from datetime import date
from typing import Any

import httpx

from marchland.scenarios.geography.names import fold
from marchland.scenarios.services.session import Pages, Query, Row, Session, json_object
from marchland.simulation.errors import MarchlandError, suggestion

URL = "https://acleddata.com"
PAGE_ROWS = 5000
FIRST_DAY = "1997-01-01"


class _Account:
    """Signs requests, and renews the token once when it is refused."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.password = {
            "username": session.credential("ACLED_USERNAME", "your ACLED e-mail address").strip(),
            "password": session.credential("ACLED_PASSWORD", "your ACLED password"),
            "grant_type": "password",
            "scope": "authenticated",
        }
        self.tokens = self._ask(self.password)

    def get(self, parameters: dict[str, Any]) -> dict[str, Any]:
        reply = self._signed(parameters)
        if reply.status_code == 401:
            renewal = {
                "grant_type": "refresh_token",
                "refresh_token": self.tokens.get("refresh_token"),
            }
            self.tokens |= self._ask(renewal if renewal["refresh_token"] else self.password)
            reply = self._signed(parameters)
        if reply.status_code == 401:
            raise MarchlandError("ACLED refused a newly renewed token. Nothing was saved.")
        return self._body(reply)

    def _signed(self, parameters: dict[str, Any]) -> httpx.Response:
        headers = {"Authorization": f"Bearer {self.tokens['access_token']}"}
        url = self.session.address("/api/acled/read")
        return self.session.send("GET", url, params=parameters, headers=headers)

    def _ask(self, form: dict[str, Any]) -> dict[str, str]:
        url = self.session.address("/oauth/token")
        reply = self.session.send("POST", url, data={**form, "client_id": "acled"})
        if reply.status_code in (400, 401):
            raise MarchlandError(
                "ACLED refused the e-mail address or password. Check ACLED_USERNAME and "
                "ACLED_PASSWORD."
                if form is self.password
                else "ACLED would not renew the token. Nothing was saved. Run the command again."
            )
        body = self._body(reply)
        tokens = {key: str(body[key]) for key in ("access_token", "refresh_token") if body.get(key)}
        if "access_token" not in tokens:
            raise MarchlandError("ACLED's reply to signing in held no token. Try again later.")
        self.session.secrets |= {*tokens.values()}
        return tokens

    def _body(self, reply: httpx.Response) -> dict[str, Any]:
        if reply.status_code == 403 and json_object(reply) is None:
            raise MarchlandError(
                "ACLED's firewall refused the request (HTTP 403). Ask ACLED about access from your "
                "network, or export a file from acleddata.com."
            )
        if reply.status_code == 403:
            raise MarchlandError(
                "ACLED refused access (HTTP 403): the account lacks API rights, has not accepted "
                "the terms, or has an incomplete profile. Check it at acleddata.com. Every account "
                "can download the weekly totals, which marchland also reads."
            )
        return self.session.body(reply)


def download(session: Session, query: Query) -> tuple[list[Row], list[str]]:
    """A country's events, and notes on the account's limits."""
    account, pages, notes = _Account(session), Pages("ACLED", "event_id_cnty"), []
    asked: dict[str, Any] = {"_format": "json", "country": query.country, "limit": PAGE_ROWS}
    if query.since or query.until:
        days = f"{query.since or FIRST_DAY}|{query.until or date.today()}"
        asked |= {"event_date": days, "event_date_where": "BETWEEN"}
    cursor: Any = 0
    total, limits = None, dict[str, Any]()
    while cursor not in (None, ""):
        body = account.get({**asked, "with_total": "true", "cursor": cursor})
        said = body.get("messages") or body.get("error")
        if body.get("success") is False:
            raise MarchlandError(
                f"ACLED reported a failure: {session.quote(said)}. Nothing was saved."
            )
        notes += [f"ACLED says: {session.quote(said)}."] if said else []
        cursor, total = body.get("next_cursor"), total or body.get("total_count")
        pages.add(body.get("data"), more=cursor not in (None, ""))
        if "next_cursor" not in body and total is None and len(body["data"]) >= PAGE_ROWS:
            raise pages.broken("a full page with no way to the next")
        if isinstance(body.get("data_query_restrictions"), dict):
            limits |= body["data_query_restrictions"]
        session.say(f"ACLED: {len(pages.rows):,} events so far.")
    rows = pages.finish(total)
    # ACLED may match part of a name, and so answer Niger with Nigeria too.
    own = [row for row in rows if fold(str(row.get("country"))) == fold(query.country)]
    if rows and not own:
        notes.append(suggestion(query.country, {str(row.get("country")) for row in rows}))
    cutoff = _cutoff(limits)
    own = [{**row, "access_until": cutoff} for row in own] if cutoff else own
    return own, [*dict.fromkeys(notes), *_in_words(limits, cutoff, session)]


def _cutoff(limits: dict[str, Any]) -> str | None:
    try:
        return str(date.fromisoformat(limits["date_recency"]["date"][:10]))
    except (KeyError, TypeError, ValueError):
        return None


def _in_words(limits: dict[str, Any], cutoff: str | None, session: Session) -> list[str]:
    notes = []
    recency = limits.get("date_recency")
    if isinstance(recency, dict) and (cutoff or recency.get("quantity")):
        age = session.quote(f"{recency.get('quantity')} {recency.get('unit')}").lower()
        old = f" at least {age} old" if recency.get("quantity") else ""
        up_to = f" up to {cutoff}" if cutoff else ""
        notes.append(
            f"This account gets only events{old}{up_to}. Later months are unobserved, not peaceful."
        )
    for key, value in limits.items():
        if value and key != "date_recency":
            notes.append(
                session.quote(f"This account is limited in {key.replace('_', ' ')}: {value}.")
            )
    return notes
