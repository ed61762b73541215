"""One tab's requests and their answers. These actions are all that a browser can do."""

import json
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

from pydantic import Base64Bytes, ConfigDict, Field, create_model

from marchland.analysis.app import lessons, limits
from marchland.analysis.app.draft import Draft, coupling_templates, draft_of
from marchland.analysis.app.drawing import Layout, arranged, short
from marchland.analysis.app.session import Session, bands, scenario_file
from marchland.analysis.app.uploads import Kind, Uploads
from marchland.analysis.app.why import Phases, explain
from marchland.analysis.results.records import plain
from marchland.scenarios.presets.fictional import country_folder
from marchland.scenarios.scenario import Scenario
from marchland.scenarios.schema import InterventionSettings
from marchland.scenarios.settings import Settings, validated
from marchland.simulation.errors import MarchlandError, unknown

Count = Annotated[int, Field(ge=0, le=2**31)]
Method = TypeVar("Method", bound=Callable[..., Any])
_ACTIONS: dict[str, type[Settings]] = {}


class _Arguments(Settings):
    # Looking for the source of each generated class would delay the first picture by a second.
    model_config = ConfigDict(use_attribute_docstrings=False)


def action(method: Method) -> Method:
    """Let the page call a method. Its arguments are checked against their annotations."""
    hints = get_type_hints(method, include_extras=True)
    keys: Any = {name: (hint, ...) for name, hint in hints.items() if name != "return"}
    _ACTIONS[method.__name__] = create_model(method.__name__, __base__=_Arguments, **keys)
    return method


class Tab:
    """The model of one tab, which starts from the scenario that the app was given."""

    def __init__(self, scenario: Scenario) -> None:
        self.home, self.revision = scenario, 0
        self.uploads = self._uploads_in_use = Uploads()
        self.lesson: int | None = None
        self._session: Session | None = None
        self._phases: Phases | None = None

    @property
    def session(self) -> Session:
        """The scenario in play."""
        self._session = self._session or Session(self.home)
        return self._session

    def answer(self, name: Any, arguments: Any) -> str:
        """The reply to a request, as JSON. A refusal is ``{"error": message}``."""
        try:
            if not isinstance(name, str) or name not in _ACTIONS:
                raise unknown("action", str(name), _ACTIONS)
            reply = getattr(self, name)(**dict(validated(_ACTIONS[name], arguments or {})))
            return json.dumps(reply, separators=(",", ":"), allow_nan=False, default=plain)
        except MarchlandError as error:
            message = str(error)
            for folder in (self.home.folder, Path(tempfile.gettempdir()).resolve()):
                message = message.replace(str(folder), "") if folder.name else message
            return json.dumps({"error": message})
        except Exception:
            # A traceback would show a visitor the server's paths and code.
            logging.getLogger("marchland").exception("The app could not answer %.40r.", name)
            return json.dumps({"error": "That failed unexpectedly. The server's log says why."})

    @action
    def describe(self) -> dict[str, Any]:
        """The scenario and its settings."""
        return {**self._settings(), "stage": self.session.stage, "lesson": self.lesson}

    @action
    def frame(
        self,
        revision: int,
        step: Count,
        field: str,
        known: Count,
        district: Count | None,
        phases: bool,
        signal: str | None,
    ) -> dict[str, Any]:
        """One step's picture. ``known`` is how many steps of the charts the page has already."""
        session = self.session
        if revision != self.revision:
            return {"outdated": True}
        self._check(step, [field], district)
        row = session.tracks[0].rows[field]
        frame: dict[str, Any] = {
            "step": step,
            "field": field,
            "maps": [short(track.values(step)[row]) for track in session.tracks],
            "traces": session.traces(known, step),
            "targeted": session.tracks[-1].targeted(step),
        }
        if district is not None:
            frame["why"] = explain(session, step, field, district)
        if phases:
            self._phases = self._phases or Phases(session.tracks[-1], session.starts, session.steps)
            frame["phase"] = self._phases.at(step, field, signal)
        return frame

    @action
    def set_parameter(self, rule: str, name: str, value: float) -> dict[str, Any]:
        """Move a slider."""
        return self._adopt(self.session.with_parameter(rule, name, value))

    @action
    def restore_parameters(self) -> dict[str, Any]:
        """Put every slider back."""
        return self._adopt(self.session.without_sliders())

    @action
    def set_run(self, steps: int, seed: Count, replicate: Count) -> dict[str, Any]:
        """Change the length or the random numbers."""
        limits.at_most(9999, replicate, "as a run's number", "Change the seed instead.")
        return self._adopt(self.session.with_run(steps, seed, replicate))

    @action
    def compare(self, arm: str | None) -> dict[str, Any]:
        """Show an arm beside the baseline, or none."""
        return self._adopt(self.session.with_arm(arm))

    @action
    def intervene(self, change: InterventionSettings) -> dict[str, Any]:
        """Start an intervention."""
        if not isinstance(change.start, int) or change.combine:
            raise MarchlandError("Give one action, and the step at which it starts.")
        keys = change.model_dump(exclude_unset=True) | {"start": change.start}
        return self._adopt(self.session.with_intervention(keys))

    @action
    def ensemble(self, field: str) -> dict[str, Any]:
        """Run 200 times, for the outcomes and the field in view."""
        self._check(0, [field], None)
        return bands(self.session, list(dict.fromkeys([*self.session.scenario.outcomes, field])))

    @action
    def cautions(self) -> list[str]:
        """What is wrong with the model as it is set, such as a map that washes out."""
        from marchland.analysis.results.washout import find_washout

        session = self.session
        found = find_washout(session.setup, session.steps, session.scenario.outcomes)
        return [each.message for each in found]

    @action
    def download(self) -> dict[str, str]:
        """The scenario, with those of its data that may be passed on."""
        own = self._uploads_in_use.scratch and self._uploads_in_use.folder
        shared = self.session.scenario.folder in (own, country_folder().resolve())
        return scenario_file(self.session, shared, self._uploads_in_use.latest)

    @action
    def start_over(self) -> dict[str, Any]:
        """Go back to the scenario that the app opened on."""
        return self._open(self.home)

    @action
    def draft(self) -> dict[str, Any]:
        """What the editors start from."""
        draft, note = draft_of(self.session)
        return {
            "draft": draft.model_dump(),
            "note": note,
            "templates": coupling_templates(),
            "has_events": self.session.scenario.history is not None,
            "limits": {"concepts": limits.CONCEPTS, "upload": limits.UPLOAD_BYTES},
        }

    @action
    def arrange(self, draft: Draft, layout: Layout) -> Any:
        """Positions for the draft's concepts."""
        return short(arranged(draft.map, layout))

    @action
    def examine_map(self, draft: Draft) -> dict[str, Any]:
        """The draft's structure and trial run."""
        from marchland.analysis.app.building import examine_map

        return examine_map(draft, self.session)

    @action
    def examine_space(self, draft: Draft) -> dict[str, Any]:
        """The draft's space."""
        from marchland.analysis.app.building import examine_space

        with limits.LONG_JOBS:
            return examine_space(draft, self.session, self.uploads)

    @action
    def upload(self, kind: Kind, name: str, data: Base64Bytes) -> dict[Kind, str]:
        """Take a file, if it can be read."""
        with limits.LONG_JOBS:
            uploads = self.uploads.with_file(kind, name[-200:], data)
            _ = uploads.scenario
        self.uploads = uploads
        return uploads.names

    @action
    def build(self, draft: Draft) -> dict[str, Any]:
        """Open the draft as a scenario."""
        from marchland.analysis.app.building import build

        with limits.LONG_JOBS:
            scenario, notes = build(draft, self.session, self.uploads)
        reply = self._open(scenario)
        if draft.space == "uploaded":
            self._uploads_in_use = self.uploads
        return {**reply, "notes": notes}

    @action
    def list_lessons(self) -> list[dict[str, Any]]:
        """The lessons' texts."""
        return lessons.texts()

    @action
    def open_lesson(self, number: lessons.Number) -> dict[str, Any]:
        """Open a lesson's scenario."""
        return self._open(lessons.scenario_of(number), number)

    @action
    def answer_key(self, number: lessons.Number) -> dict[str, Any]:
        """A lesson's answer, worked out from its seed."""
        return lessons.answer_key(number)._asdict()

    @action
    def warning(
        self, step: Count, district: Count, reference: Literal["calm", "usual"]
    ) -> dict[str, Any]:
        """The last lesson's warning for a district, with its attributions."""
        self._check(step, [], district)
        if self.lesson != lessons.WARNING:
            raise MarchlandError("Open the lesson on warnings first.")
        return lessons.warning(self.session, step, district, reference)

    def _check(self, step: int, fields: list[str], district: int | None) -> None:
        session = self.session
        limits.at_most(session.steps, step, "steps in this run", "Lengthen it under Settings.")
        limits.at_most(len(session.setup.world) - 1, district or 0, "as a district's number", "")
        for field in set(fields) - session.tracks[0].fields.keys():
            raise unknown("field", field, session.tracks[0].fields)

    def _settings(self) -> dict[str, Any]:
        return {"revision": self.revision, "settings": self.session.description}

    def _adopt(self, session: Session) -> dict[str, Any]:
        self._session, self._phases = session, None
        self.revision += 1
        return self._settings()

    def _open(self, scenario: Scenario, lesson: int | None = None) -> dict[str, Any]:
        self._adopt(Session(scenario))
        self.lesson = lesson
        return self.describe()
