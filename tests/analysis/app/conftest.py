"""The app's model, asked as the page asks it."""

import base64
import gzip
import io
import json
import re
import zipfile

import pytest

from marchland import demo_scenario
from marchland.analysis.app.actions import Tab
from marchland.analysis.app.saving import opened


@pytest.fixture
def in_a_row():
    """The worked example of the cognitive-map rule: three districts in a row."""
    return {
        "districts": {"links": [["1", "2"], ["2", "3"]]},
        "rules": {
            "society": {
                "type": "cognitive_map",
                "links": [["D", "R", -0.3], ["K", "R", 0.3], ["R", "D", -0.2]],
                "initial": {
                    name: {
                        "value": values[0],
                        "areas": [
                            {"district": d, "start": v} for d, v in zip("123", values, strict=True)
                        ],
                    }
                    for name, values in {
                        "D": (0.8, 0.5, 0.49),
                        "K": (0.1, 0.2, 0.6),
                        "R": (0.1, 0.1, 0.3),
                    }.items()
                },
                "couplings": [
                    {"type": "threshold_impact", "source": "D", "target": "D"},
                    {"type": "rate", "source": "K", "target": "D", "rate": -0.1},
                ],
            }
        },
    }


class Page:
    def __init__(self, scenario=None):
        self.tab = Tab(opened(scenario))

    def answer(self, action, /, **arguments):
        return json.loads(self.tab.answer(action, arguments))

    def ask(self, action, /, **arguments):
        reply = self.answer(action, **arguments)
        assert "error" not in reply, reply
        return reply

    def edit(self, name, /, **arguments):
        return self.ask("change", name=name, arguments=arguments)

    def refusal(self, name, /, **arguments):
        return self.answer("change", name=name, arguments=arguments)["error"]

    @property
    def document(self):
        return self.tab.now.work.document

    def frame(self, step, field, **more):
        query = dict.fromkeys(["district", "agent", "signal"]) | {"known": 0, "phases": False}
        query |= {"reference": "calm", "revision": self.tab.revision}
        return self.ask("frame", step=step, field=field, **query | more)

    def upload(self, file, data=None):
        data = base64.b64encode(file.read_bytes() if data is None else data).decode()
        return self.answer("upload", name=getattr(file, "name", file), data=data)

    def give(self, slot, *file):
        self.edit("set_files", slot=slot, files=self.upload(*file)["files"])
        return self.ask("describe_data")

    def open(self, *files):
        sent = {name: key for file in files for name, key in self.upload(file)["files"].items()}
        return self.answer("change", name="open_files", arguments={"files": sent})

    def saved(self, folder, with_events=False):
        file = self.ask("download", view={"step": 3}, with_events=with_events)
        (folder / file["name"]).write_bytes(base64.b64decode(file["data"]))
        return folder / file["name"]


@pytest.fixture(scope="session")
def new_page():
    return Page


@pytest.fixture
def page():
    return Page(demo_scenario())


@pytest.fixture(scope="session")
def zipped():
    """Gives the bytes of a zip of some members."""

    def pack(members):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return packed.getvalue()

    return pack


@pytest.fixture(scope="session")
def recorded():
    """Gives what a replay file holds."""

    def read(path):
        packed = re.search('data-recording="(.*?)"', path.read_text("utf-8"))[1]
        return json.loads(gzip.decompress(base64.b64decode(packed)))

    return read
