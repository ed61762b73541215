"""The server's gate, and the widget in a notebook."""

import json
import re
import socket

import pytest

from marchland.analysis.app import web
from marchland.analysis.app.gate import allowed
from marchland.analysis.app.server import patient_client
from marchland.analysis.app.view import view
from marchland.simulation.errors import MarchlandError


@pytest.mark.parametrize(
    ("data", "passes"),
    [
        ({"method": "custom", "content": {"event": "ask", "data": {"id": 1}}}, True),
        ({"method": "custom", "content": {"event": "other", "data": {"id": 1}}}, False),
        (
            {
                "method": "custom",
                "content": {"event": "ask", "data": {"id": 1}, "create_widget": []},
            },
            False,
        ),
        ({"method": "custom", "content": {"update_ref": {}}}, False),
        ({"method": "update", "state": {}}, False),
        (None, False),
    ],
)
def test_only_the_pages_requests_pass_the_gate(data, passes):
    message = {"header": {"msg_type": "comm_msg"}, "content": {"data": data}}
    assert allowed(json.dumps(message)) == passes
    assert not allowed(None)


def test_a_busy_port_is_a_message(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = command("app", "--port", taken.getsockname()[1])
    assert result.exit_code == 1
    assert "Choose another --port" in result.output


def test_a_solara_client_that_cannot_be_patched_is_refused():
    assert patient_client("(new Error('app-status timeout')), 500);").endswith("60000);")
    with pytest.raises(MarchlandError, match="tested version"):
        patient_client("(new Error('app-status timeout')), LIMIT);")


def test_the_notebook_view_answers_once_and_hands_back_its_scenario(monkeypatch):
    widget, sent = view(settings={"run.steps": 6}), []
    monkeypatch.setattr(widget, "send", sent.append)
    change = {"target": "jobs", "push": 0.1, "start": 2}
    request = {
        "id": 1,
        "action": "change",
        "args": {"name": "intervene", "arguments": {"change": change}},
    }
    for each in (request, request, {"id": 1}, {"id": 2}):
        widget.vue_ask(each)

    replies = [each["args"][1] for each in sent]
    assert replies[0] == replies[1] == replies[2] and replies[3] is None
    assert list(widget.scenario.arms) == ["baseline", "jobs", "patrols", "both", "jobs_2"]


@pytest.mark.parametrize("entry", ["live.js", "recorded.js"])
def test_joined_modules_share_no_name(recorded, entry):
    script = web.script(entry)
    names = re.findall(r"^(?:export )?(?:async )?(?:const|function|class) (\w+)", script, re.M)
    assert len(names) == len(set(names)) > 30
    assert not re.search(r"^import |</script", script, re.M)
