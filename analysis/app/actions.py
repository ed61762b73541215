"""One tab's requests and their answers. These actions are all that a browser can do."""

import json
import logging
import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from weakref import WeakKeyDictionary

from pydantic import Base64Bytes, Field

from marchland.analysis.app import editors, lessons, limits, own_data, saving
from marchland.analysis.app.controls import describe_controls
from marchland.analysis.app.cost import check_cost
from marchland.analysis.app.ensemble import bands
from marchland.analysis.app.forecasting import ForecastJob, Output
from marchland.analysis.app.loader import Loaded, Loader, Opening
from marchland.analysis.app.requests import Offered, edit
from marchland.analysis.app.session import Session
from marchland.analysis.app.turns import give_way, giving_way, taking_turns
from marchland.analysis.app.uploads import MissingFilesError
from marchland.analysis.app.why import Phases, explain
from marchland.analysis.app.wording import in_page_words
from marchland.analysis.app.work import OwnData, Work
from marchland.analysis.reports.drawing import short
from marchland.analysis.results.records import plain
from marchland.analysis.results.washout import find_washout
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError, unknown

Count = Annotated[int, Field(ge=0, le=2**31)]
Answer = TypeVar("Answer")
action = Offered("action")
SHARED_ANSWERS = 32
#: Costly answers, for all tabs that opened on one scenario. A class asks the same things.
_answers = WeakKeyDictionary[Scenario, dict[str, Any]]()


class Tab:
    """The work of one tab, which starts from the scenario that the app was given.

    Every change is an edit, which gives the next work, or a work that the browser kept. Either is
    loaded and started before it takes the place of the last, so a refused one spoils nothing.
    """

    def __init__(self, opening: Opening) -> None:
        loader = Loader(opening)
        self.now, self.revision = Loaded(loader.opening, loader.home, loader), 0
        self._session: Session | None = None
        self._phases: Phases | None = None
        self._staged: tuple[Any, dict[str, Any]] = None, {}
        self._examined: tuple[OwnData | None, dict[str, Any]] = None, {}
        self._forecast: ForecastJob | None = None

    @property
    def session(self) -> Session:
        """The scenario in play."""
        extras = self.now.work.extras
        self._session = self._session or Session(self.now.scenario, extras.arm, extras.replicate)
        return self._session

    def close(self) -> None:
        """Stop any forecast."""
        if self._forecast:
            self._forecast.stop()

    def answer(self, name: Any, arguments: Any) -> str:
        """The reply to a request, as JSON. A refusal is ``{"error": message}``."""
        try:
            with taking_turns():
                reply = action.call(name, self, arguments)
            text = json.dumps(reply, separators=(",", ":"), allow_nan=False, default=plain)
        except MarchlandError as error:
            missing = {"missing": error.files} if isinstance(error, MissingFilesError) else {}
            text = json.dumps({"error": in_page_words(self._discreet(str(error))), **missing})
        except Exception:
            # A traceback would show a visitor the server's paths and code.
            logging.getLogger("marchland").exception("The app could not answer %.40r.", name)
            text = json.dumps({"error": "That failed unexpectedly. The server's log says why."})
        return text

    def _discreet(self, message: str) -> str:
        """A message without the server's folders, or a name that may not be shown."""
        scratch = re.escape(str(Path(tempfile.gettempdir()).resolve()))
        home = self.now.loader.home.folder
        message = message.replace(str(home), "") if home.name else message
        message = self.session.disclosure.redacted(message)
        return re.sub(rf"{scratch}[^\s'\"]*[/\\]", "", message)

    @action
    def describe(self) -> dict[str, Any]:
        """All that the page shows of the work. ``home`` identifies the server's scenario."""
        home = sha256(self.now.loader.opening.text.encode()).hexdigest()[:16]
        return {
            **self._state(),
            "stage": self._staged[1],
            "home": home,
            "view": self.now.loader.view,
        }

    @action
    def change(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Make an edit."""
        return self._adopt(edit.call(name, self.now, arguments))

    @action
    def restore(self, text: str) -> dict[str, Any]:
        """Go back to a work that the browser kept."""
        return self._adopt(Work.read(self.now.loader.checked(text)))

    @action
    def upload(self, name: str, data: Base64Bytes) -> dict[str, Any]:
        """Take a file. The reply has its name and hash, or those of each file in a scenario."""
        give_way(long=True)
        return {"files": self.now.loader.uploads.add(name[-200:], data)}

    @action
    def download(self, view: dict[str, Any], with_events: bool) -> dict[str, str]:
        """The work, with those of its files that may be passed on."""
        return saving.download(self.now, view, with_events)

    @action
    def frame(
        self,
        revision: int,
        step: Count,
        field: str,
        known: Count,
        district: Count | None,
        agent: str | None,
        phases: bool,
        signal: str | None,
        reference: Literal["calm", "usual"],
    ) -> dict[str, Any]:
        """One step's picture. ``known`` is how many steps of the charts the page has already."""
        session = self.session
        if revision != self.revision:
            return {"outdated": True}
        self._check(step, field, district)
        row = session.tracks[0].rows[field]
        frame: dict[str, Any] = {
            "step": step,
            "field": field,
            "maps": [short(track.values(step)[row]) for track in session.tracks],
            "traces": session.traces(known, step),
            "crowds": [track.crowds(step, session.markers) for track in session.tracks],
            "targeted": session.tracks[-1].targeted(step),
        }
        if agent is not None:
            frame["agent"] = session.markers.details(session.tracks[-1].engine(step), agent)
        if district is not None:
            frame["why"] = explain(session, step, field, district)
        if phases:
            self._phases = self._phases or Phases(session)
            frame["phase"] = self._phases.at(step, field, signal)
        if (lesson := self.now.work.extras.lesson) is not None:
            frame |= lessons.shown(lesson, session, step, district, reference)
        return frame

    @action
    def ensemble(self, field: str) -> dict[str, Any]:
        """Run 200 times, for the outcomes and the field in view."""
        self._check(0, field, None)
        session, outcomes = self.session, list(dict.fromkeys([*self.session.outcomes, field]))
        return self._shared((session.arm, outcomes), lambda: bands(session, outcomes))

    @action
    def cautions(self) -> list[str]:
        """What is wrong with the model as it is set, such as a map that washes out."""
        setup, steps, outcomes = self.session.setup, self.session.steps, self.session.outcomes
        found = self._shared("cautions", lambda: find_washout(giving_way(setup), steps, outcomes))
        return [in_page_words(each.message) for each in found]

    @action
    def describe_map(self) -> dict[str, Any]:
        """The first two editors' values, with the map's structure and trial run."""
        return editors.describe_map(self.now) | {"examined": editors.examine_map(self.now)}

    @action
    def describe_space(self) -> dict[str, Any]:
        """The third editor's values."""
        return editors.describe_space(self.now)

    @action
    def describe_data(self) -> dict[str, Any]:
        """The form for a visitor's files, with their receipt."""
        data = self.now.work.extras.data
        if self._examined[0] != data or "missing" in self._examined[1]:
            give_way(long=True)
            self._examined = data, own_data.examine(data, self.now.loader.uploads)
        return self._examined[1]

    @action
    def start_forecast(self) -> dict[str, Any]:
        """Forecast from the form's files, in place of any forecast under way."""
        if problem := self.describe_data()["problem"]:
            raise MarchlandError(problem["text"])
        self.close()
        self._forecast = ForecastJob(self.now.work.extras.data, self.now.loader.uploads)
        return self.forecast_status(stop=False)

    @action
    def forecast_status(self, stop: bool) -> dict[str, Any]:
        """How far the forecast is. One of other files or answers than the form's is dropped."""
        if self._forecast and (stop or self._forecast.data != self.now.work.extras.data):
            self.close()
            self._forecast = None
        return self._forecast.status | {"key": self._forecast.data.key} if self._forecast else {}

    @action
    def forecast_file(self, name: Output) -> dict[str, str]:
        """One of the forecast's outputs."""
        if self._forecast is None:
            raise MarchlandError("Make a forecast first.")
        return self._forecast.file(name)

    @action
    def list_lessons(self) -> list[dict[str, Any]]:
        """The lessons' texts."""
        return lessons.texts()

    @action
    def answer_key(self, number: lessons.Number) -> dict[str, Any]:
        """A lesson's answer, worked out from its seed."""
        return lessons.answer_key(number)._asdict()

    def _shared(self, question: object, work_out: Callable[[], Answer]) -> Answer:
        """The answer to a question about the model, which any tab may have had worked out."""
        key = sha256(repr((self.now.work.model, question)).encode()).hexdigest()
        kept = _answers.get(self.now.loader.home, {})
        if key not in kept:
            answer = work_out()
            latest = [*_answers.get(self.now.loader.home, {}).items()][1 - SHARED_ANSWERS :]
            kept = _answers[self.now.loader.home] = dict(latest) | {key: answer}
        return kept[key]

    def _check(self, step: int, field: str, district: int | None) -> None:
        session = self.session
        limits.at_most(session.steps, step, "steps in this run", "Lengthen it under Settings.")
        limits.at_most(len(session.setup.world) - 1, district or 0, "as a district's number")
        if field not in session.tracks[0].fields:
            raise unknown("field", field, session.tracks[0].fields)

    def _adopt(self, work: Work) -> dict[str, Any]:
        view, work = work.extras.view, work.with_extras(view={})
        self.now.loader.checked(work.text)
        now, session = replace(self.now, work=replace(work, notes=())), self.session
        if work.model != self.now.work.model:
            now = replace(now, scenario=now.loader.load(work))
        shown = now.scenario, work.extras.arm, work.extras.replicate
        if shown != (session.scenario, session.arm, session.replicate):
            session = Session(*shown)
            check_cost(now, session)
            session.tracks[-1].values(1)  # A fault in a rule shows in its first step.
            _ = session.description
            self._phases, self.revision = None, self.revision + 1
        self.now, self._session, before = now, session, self._staged[1]
        reply = self._state() | {"notes": work.notes, "view": view}
        if (stage := self._staged[1]) is not before:
            same = stage["districts"] is before.get("districts")
            reply["stage"] = stage | {"districts": None} if same else stage
        return reply

    def _state(self) -> dict[str, Any]:
        """The work's text and settings. Scales stay as they are while the fields do."""
        now, session = self.now, self.session
        types = [each.type for each in now.scenario.rule_settings.values()]
        key = (
            now.scenario.districts,
            now.scenario.history,
            [*session.tracks[0].fields.items()],
            types,
        )
        if key != self._staged[0]:
            self._staged = key, session.stage
        more = {"lesson": now.work.extras.lesson, "real_events": saving.real_events(now)}
        return {
            "work": now.work.text,
            "revision": self.revision,
            "settings": session.description | describe_controls(now, session) | more,
        }
