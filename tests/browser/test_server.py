"""What the test's own server gives to clients other than its page."""

import json
import re
import uuid

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as opened:
        yield opened


def test_it_listens_on_loopback_and_answers_only_to_that_name(address, client):
    assert address.startswith("http://127.0.0.1:")
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    assert client.get("/", headers={"host": "school.example"}).status_code == 403


@pytest.mark.parametrize(
    "path",
    [
        "/scenario.toml",
        "/resourcez",
        "/static/public/page.py",
        "/static/%2e%2e/settings.py",
        "/_solara/cdn/not-shipped@1.0/index.js",
    ],
)
def test_only_the_pages_own_files_are_served(client, path):
    assert client.get(path).status_code == 404


def test_a_socket_opens_only_for_the_apps_own_page(address):
    socket = (
        f"{address.replace('http', 'ws')}/jupyter/api/kernels/{uuid.uuid4()}/channels?session_id=1"
    )
    with pytest.raises(InvalidStatus, match="403"):
        connect(socket, origin="http://school.example", proxy=None, open_timeout=60)
    with connect(socket, origin=address, proxy=None, open_timeout=60) as opened:
        for kind, content in [
            ("comm_open", {"comm_id": "1", "target_name": "jupyter.widget", "data": {}}),
            ("kernel_info_request", {}),
        ]:
            header = {"msg_type": kind, "msg_id": kind, "session": "1"}
            opened.send(json.dumps({"header": header, "content": content, "channel": "shell"}))
        # The kernel first turns busy for the second message, so it never saw the first.
        assert json.loads(opened.recv(60))["parent_header"]["msg_id"] == "kernel_info_request"


def test_scripts_and_styles_keep_their_types_whatever_the_machine_calls_them(client):
    files = re.findall(r'"(/[^"?]+\.(js|css))[?"]', client.get("/").text)
    found = {(suffix, client.get(path).headers["content-type"]) for path, suffix in files}
    assert found == {("js", "text/javascript; charset=utf-8"), ("css", "text/css; charset=utf-8")}
