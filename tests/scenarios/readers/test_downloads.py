"""The services are mocks on this machine, and every row and secret is invented."""

import json
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from time import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pandas as pd
import pytest

from marchland.scenarios.data.history import read_history
from marchland.scenarios.files import replacing
from marchland.scenarios.readers.events import read_events
from marchland.scenarios.services import session
from marchland.scenarios.services.ucdp import country_number
from marchland.simulation.errors import MarchlandError

SECRETS = {"ACLED_USERNAME": "a@example.org", "ACLED_PASSWORD": "hush", "UCDP_ACCESS_TOKEN": "psst"}
TOKEN = {"access_token": "first-token", "refresh_token": "spare-token", "expires_in": 86400}
LIMIT = {"date_recency": {"quantity": 12, "unit": "Months", "date": "2020-03-22"}, "countries": []}


@pytest.fixture
def service(monkeypatch, command):
    """A server that gives a list of replies in turn, then 404, and records what it was asked."""
    mock = SimpleNamespace(replies=[], asked=[], waits=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
            fields = dict(parse_qsl(url.query + self.rfile.read(size).decode()))
            mock.asked.append(SimpleNamespace(path=url.path, fields=fields, headers=self.headers))
            reply = mock.replies.pop(0) if mock.replies else (404, "Not found")
            status, body, *headers = reply if isinstance(reply, tuple) else (200, reply)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *words):
            pass

    def fetch(name, replies, *words, country="Niger"):
        mock.replies = list(replies)
        return command("fetch", name, "--country", country, "--url", mock.url, *words)

    for name, secret in SECRETS.items():
        monkeypatch.setenv(name, secret)
    monkeypatch.setattr(session, "time", SimpleNamespace(sleep=mock.waits.append, time=time))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        mock.url, mock.fetch = f"http://127.0.0.1:{server.server_port}", fetch
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        server.shutdown()


def page(*numbers, cursor=None, country="Niger", **more):
    row = {"country": country, "latitude": "-1.5", "longitude": "30.5", "notes": "=1+1"}
    rows = [
        {"event_id_cnty": f"{country}{n}", "event_date": f"2020-{n:02}-15", "fatalities": n, **row}
        for n in numbers
    ]
    return {"status": 200, "success": True, "data": rows, "next_cursor": cursor, **more}


def result(*events, link=""):
    row = {"type_of_violence": 1, "country": "Niger"}
    rows = [
        {"id": n, "date_start": f"{day}T00:00:00", "best": best, **row} for n, day, best in events
    ]
    return {"Result": rows, "NextPageUrl": link}


def test_cursor_paging_renews_the_token_once_and_gives_every_row_once(service):
    renewed = {**TOKEN, "access_token": "second-token"}
    replies = [TOKEN, page(1, 2, cursor=7, total_count=5), (401, {}), renewed]
    replies += [page(2, 3, 4, cursor="x"), page(5, country="Nigeria")]

    done = service.fetch("acled", replies, "--since", "2020-01", "--until", "2020-06")

    events = read_events("acled-niger.csv")
    reads = [each for each in service.asked if each.path == "/api/acled/read"]
    assert events.frame["deaths"].tolist() == [1, 2, 3, 4]
    assert events.frame["latitude"].eq(-1.5).all()
    assert [each.fields["cursor"] for each in reads] == ["0", "7", "7", "x"]
    assert reads[0].fields["event_date"] == "2020-01-01|2020-06-30"
    assert reads[-1].headers["Authorization"] == "Bearer second-token"
    assert service.asked[3].fields["refresh_token"] == "spare-token"
    saved = Path("acled-niger.csv").read_text(encoding="utf-8")
    assert ",'=1+1" in saved
    assert not any(secret in done.output + saved for secret in ("-token", "hush", "example.org"))


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([(400, {"error": "invalid_grant"})], "refused the e-mail address or password"),
        ([TOKEN, (403, {"message": "Access denied"})], "lacks API rights"),
        ([TOKEN, (403, "error code: 1010")], "firewall"),
        ([TOKEN, (401, {}), TOKEN, (401, {})], "newly renewed token"),
        ([TOKEN, page(1, cursor=1), page(1, cursor=1)], "the same page twice"),
        ([TOKEN, page(1, 2, total_count=3)], "2 of the 3 events"),
        ([TOKEN, page(1, cursor=1), *[(503, "")] * 5], "busy"),
        ([TOKEN, (429, "", ("Retry-After", "7200"))], "in 120 minutes"),
        ([TOKEN, page(1, cursor=1), (200, '{"data": [{"ev')], "unexpected reply"),
        ([TOKEN, (302, "", ("Location", "/elsewhere"))], "HTTP 302"),
        ([TOKEN, {"success": False, "messages": ["bad first-token, hush"]}], "bad ***, ***"),
        ([TOKEN, page(data_query_restrictions=LIMIT)], "12 months old up to 2020-03-22"),
    ],
)
def test_a_failed_download_names_the_cause_and_keeps_the_earlier_file(service, replies, message):
    with replacing("mine.csv") as earlier:
        earlier.write_bytes(b"earlier")

    done = service.fetch("acled", replies, "--out", "mine.csv")

    assert (done.exit_code, len(service.asked)) == (1, len(replies))
    assert message in done.stderr
    assert Path("mine.csv").read_bytes() == b"earlier"


def test_months_past_the_accounts_limit_cannot_be_declared_peaceful(service, write):
    done = service.fetch("acled", [TOKEN, page(1, 3, data_query_restrictions=LIMIT)])
    camps = write("camp,lat,lon\na,-1.5,30.5\n")

    assert "unobserved, not peaceful" in " ".join(done.stdout.split())
    assert len(read_history("acled-niger.csv", camps).panel) == 2
    with pytest.raises(MarchlandError, match="only those up to 2020-03-22"):
        read_history("acled-niger.csv", camps, until="2020-03")


def test_retry_after_is_honored_in_seconds_and_as_a_date(service):
    moment = ("Retry-After", formatdate(time() + 60, usegmt=True))
    replies = [TOKEN, (429, "", ("Retry-After", "17")), (429, "", moment), page(1)]

    assert service.fetch("acled", replies).exit_code == 0
    assert service.waits == [17, pytest.approx(60, abs=30)]


def test_ucdp_follows_pages_and_then_the_monthly_releases(service):
    replies = [
        result((1, "2019-05-01", 1), link=f"{service.url}/api/gedevents/20.1?page=1"),
        result((2, "2019-12-01", 2)),
        result((3, "2020-01-10", 30), (9, "2019-12-30", 900)),
        result((3, "2020-01-10", 3), (4, "2020-02-10", 4)),
    ]

    done = service.fetch("ucdp", replies, "--release", "20.1", "--json")

    releases = [each.path.rpartition("/")[2] for each in service.asked]
    assert releases == ["20.1", "20.1", "20.0.1", "20.0.2", "20.0.3"]
    assert service.asked[0].fields == {"Country": "436", "pagesize": "1000"}
    assert {each.headers["x-ucdp-access-token"] for each in service.asked} == {"psst"}
    assert json.loads(done.stdout)["deaths"] == read_events("ucdp-niger.csv").receipt.deaths == 10


def test_ucdp_sends_its_token_to_no_other_host(service):
    other_name = service.url.replace("127.0.0.1", "localhost")

    done = service.fetch("ucdp", [result((1, "2019-05-01", 1), link=f"{other_name}/next")])

    assert "another host" in done.stderr
    assert len(service.asked) == 1


def test_nothing_is_asked_without_credentials_or_a_known_country(service, monkeypatch):
    assert "Did you mean 'Nigeria'" in service.fetch("ucdp", [], country="Nigeriia").stderr
    monkeypatch.delenv("UCDP_ACCESS_TOKEN")
    assert "UCDP_ACCESS_TOKEN" in service.fetch("ucdp", []).stderr
    assert service.asked == []


def test_a_file_of_the_users_is_refused_before_anything_is_asked(service):
    Path("ucdp-niger.csv").write_bytes(b"mine")

    assert "did not write it" in service.fetch("ucdp", []).stderr
    assert service.asked == []


def test_an_event_that_began_before_since_makes_no_months_of_peace(service):
    rows = pd.read_csv(Path(__file__).parents[2] / "faults" / "ucdp-since" / "events.csv")
    served = {"Result": rows.query("date_end >= '2020-07'").to_dict("records")}

    done = service.fetch("ucdp", [served], "--since", "2020-07", "--no-candidates", "--json")

    found = json.loads(done.stdout)
    assert (found["events"], found["first_date"]) == (2, "2020-07-08")


def test_a_release_with_no_event_anywhere_is_unpublished(service):
    elsewhere = result((7, "2020-01-05", 1))
    replies = [result((1, "2019-05-01", 1)), result(), elsewhere, result(), result()]

    done = service.fetch("ucdp", replies, "--release", "20.1", "--json")

    assert "releases up to 20.0.1." in done.stdout
    assert "Country" not in service.asked[2].fields
    assert "no release 26.1" in service.fetch("ucdp", [result(), result()]).stderr


def test_the_whole_name_decides_the_country():
    numbers = {"Congo (Kinshasa)": 490, "Congo (DRC)": 490, "Congo, Dem. Rep.": 490, "COD": 490}
    numbers |= {"Congo, The Democratic Republic of the": 490, "Congo (Brazzaville)": 484}
    numbers |= {"Sudan (South)": 626, "Serbia": 345, "Guinea (Bissau)": 404, "cote d ivoire": 437}

    assert {name: int(country_number(name)) for name in numbers} == numbers
    for name in ("Sudan (Darfur)", "Niger (Nigeria)", "Korea"):
        with pytest.raises(MarchlandError, match="Unknown country"):
            country_number(name)


def test_every_country_has_the_number_that_ucdp_gives_it(shared):
    world = shared / "data" / "world"
    names = set(pd.read_csv(world / "events.csv.gz", usecols=["country"])["country"])
    actors = pd.read_csv(world / "ucdp_actors.csv", encoding_errors="replace")
    pairs = actors[actors["GWNOLoc"].str.fullmatch(r"\d+", na=False)]

    assert len(set(map(country_number, names))) == len(names) == 117
    assert pairs["Location"].map(country_number).tolist() == pairs["GWNOLoc"].tolist()
