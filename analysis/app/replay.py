"""One HTML file that plays a replicate of every arm, with no Python and no network."""

import base64
import gzip
import json
from pathlib import Path
from typing import Any

import jinja2

from marchland.analysis.app import web
from marchland.analysis.app.session import Session
from marchland.analysis.app.stage import concept_maps
from marchland.analysis.reports.drawing import short
from marchland.analysis.results.records import plain
from marchland.scenarios.files import PathLike, replacing
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.recording import BASELINE

MAX_VALUES = 4_000_000


def write_replay(
    scenario: PathLike | Scenario, path: PathLike, replicate: int = 0, *, show_groups: bool = False
) -> None:
    """Write a page that plays one replicate of the baseline and of each intervention.

    It holds every field if they fit in four million values, and otherwise the outcomes. A run that
    is still too long is cut short, and the page says so. It names no community.

    Parameters
    ----------
    scenario
        A file or a loaded scenario.
    path
        The HTML file to write.
    replicate
        Which run to play.
    show_groups
        On real data, also hold organized groups' simulated positions, the field ``presence`` and
        the interventions that it aims.

    Returns
    -------
    None

    Examples
    --------
    >>> marchland.write_replay("scenario.toml", "replay.html", replicate=3)
    """
    with replacing(Path(path)) as scratch:
        recording = _recording(load_scenario(scenario), replicate, show_groups)
        text = json.dumps(recording, separators=(",", ":"), allow_nan=False, default=plain)
        template = (web.FOLDER / "replay.html").read_text(encoding="utf-8")
        page = jinja2.Template(template, autoescape=True).render(
            title=recording["settings"]["title"],
            styles=web.styles(),
            script=web.script("recorded.js"),
            recording=base64.b64encode(gzip.compress(text.encode(), 3, mtime=0)).decode(),
        )
        scratch.write_text(page, encoding="utf-8")


def _recording(scenario: Scenario, replicate: int, show_groups: bool) -> dict[str, Any]:
    """All that the page holds. What is withheld is left out here, and not merely hidden there."""
    session = Session(scenario, None, replicate, show_groups)
    stage, outcomes, played = session.stage, session.outcomes, session.arms
    rows = session.tracks[0].rows
    each_step = len(played) * len(scenario.setup.world)
    whole = each_step * len(rows) * (session.steps + 1) <= MAX_VALUES
    kept = {name: rows[name] for name in rows if whole or name in outcomes}
    steps = min(session.steps, max(1, MAX_VALUES // (each_step * len(kept)) - 1))
    arms = []
    for name in played:
        shown = session if name == BASELINE else Session(scenario, name, replicate, show_groups)
        track = shown.tracks[-1]
        values, trace = track.stretch(0, steps), shown.traces(0, steps)[-1]
        arms.append(
            {
                "name": None if name == BASELINE else name,
                "values": [short(values[:, row]) for row in kept.values()],
                "totals": [trace["totals"][row] for row in kept.values()],
                "agents": trace["agents"],
                "names": trace["names"],
                "crowds": [track.crowds(step, shown.markers) for step in range(steps + 1)],
                "targeted": [track.targeted(step) for step in range(steps + 1)],
                "settings": shown.comparison,
            }
        )
    notes = [
        session.description["note"],
        f"This page plays run {session.replicate}, one of many possible futures.",
    ]
    if steps < scenario.settings.run.steps:
        notes.append(f"It holds the first {steps:,} of {scenario.settings.run.steps:,} steps.")
    return {
        "stage": stage | {"fields": [each for each in stage["fields"] if each["name"] in kept]},
        "settings": session.description
        | {
            "steps": steps,
            "note": " ".join(notes).strip(),
        },
        "maps": concept_maps(session.setup.rules),
        "arms": arms,
    }
