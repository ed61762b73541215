"""One HTML file that plays a replicate of every arm, with no Python and no network."""

import base64
import gzip
import json
from pathlib import Path

import jinja2

from marchland.analysis.app import web
from marchland.analysis.app.drawing import short
from marchland.analysis.app.session import Session
from marchland.analysis.app.stage import concept_maps
from marchland.analysis.results.records import plain
from marchland.scenarios.files import PathLike, replacing
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.recording import BASELINE

MAX_VALUES = 4_000_000


def write_replay(scenario: PathLike | Scenario, path: PathLike, replicate: int = 0) -> None:
    """Write a page that plays one replicate of the baseline and of each intervention.

    It holds every field if they fit in four million values, and otherwise the outcomes. A run that
    is still too long is cut short, and the page says so.
    """
    session = Session(load_scenario(scenario), replicate)
    scenario, stage, fields = session.scenario, session.stage, session.tracks[0].rows
    each_step = len(scenario.arms) * len(scenario.setup.world)
    whole = each_step * len(fields) * (session.steps + 1) <= MAX_VALUES
    kept = {name: row for name, row in fields.items() if whole or name in scenario.outcomes}
    steps = min(session.steps, max(1, MAX_VALUES // (each_step * len(kept)) - 1))
    arms = []
    for name in scenario.arms:
        shown = session.with_arm(None if name == BASELINE else name)
        track = shown.tracks[-1]
        values, trace = track.stretch(0, steps), track.trace(0, steps, session.drawing)
        arms.append(
            {
                "name": None if name == BASELINE else name,
                "values": [short(values[:, row]) for row in kept.values()],
                "totals": [trace["totals"][row] for row in kept.values()],
                "groups": trace["groups"],
                "homes": trace["homes"],
                "targeted": [track.targeted(step) for step in range(steps + 1)],
                "settings": {"starts": shown.starts, "reaches": shown.reaches},
            }
        )
    notes = [stage["note"], f"This page plays run {replicate}, one of many possible futures."]
    if steps < scenario.settings.run.steps:
        notes.append(f"It holds the first {steps:,} of {scenario.settings.run.steps:,} steps.")
    recording = {
        "stage": stage
        | {
            "fields": [each for each in stage["fields"] if each["name"] in kept],
            "note": " ".join(notes).strip(),
        },
        "settings": session.description | {"steps": steps, "most_steps": steps, "rules": []},
        "maps": concept_maps(session.setup.rules),
        "arms": arms,
    }
    text = json.dumps(recording, separators=(",", ":"), allow_nan=False, default=plain)
    template = (web.FOLDER / "replay.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        title=scenario.settings.title,
        styles=web.styles(),
        script=web.script("recorded.js"),
        recording=base64.b64encode(gzip.compress(text.encode(), 3, mtime=0)).decode(),
    )
    with replacing(Path(path)) as scratch:
        scratch.write_text(page, encoding="utf-8")
