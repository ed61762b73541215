"""The app as one widget, which a notebook and the server both show."""

from collections.abc import Mapping
from typing import Any

import ipyvue
import traitlets

from marchland.analysis.app import web
from marchland.analysis.app.actions import Tab
from marchland.analysis.app.loader import Opening
from marchland.analysis.app.saving import opened, runnable
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario


class View(ipyvue.VueTemplate):
    """The live view of a scenario. Make one with :func:`view`."""

    template_file = (web.__file__, "host.vue")
    script = traitlets.Unicode().tag(sync=True)
    styles = traitlets.Unicode().tag(sync=True)
    height = traitlets.Unicode("100dvh").tag(sync=True)
    #: Whether the browser keeps the work. A notebook's kernel outlasts a reload by itself.
    kept = traitlets.Bool(False).tag(sync=True)
    opening = traitlets.Instance(Opening)

    def __init__(self, **traits: Any) -> None:
        super().__init__(script=web.script("live.js"), styles=web.styles(), **traits)
        self.tab = Tab(self.opening)
        self._answered: tuple[Any, str | None] = None, None

    @property
    def scenario(self) -> Scenario:
        """What is in view, with its sliders and interventions, ready for ``marchland.run``."""
        return self.tab.now.loader.load(runnable(self.tab.now.work))

    def close(self) -> None:
        """Close the widget, and let go of its model and any uploads."""
        if tab := self.__dict__.pop("tab", None):
            tab.close()
        super().close()

    def vue_ask(self, request: Mapping[str, Any]) -> None:
        """Answer a request, and only once however often it comes.

        An id alone asks after an earlier request. The reply is None if that never arrived.
        """
        key = request["id"]
        if key != self._answered[0] and "action" in request:
            self._answered = key, self.tab.answer(request["action"], request.get("args"))
        reply = self._answered[1] if key == self._answered[0] else None
        self.send({"method": "reply", "args": [key, reply]})


def view(
    scenario: PathLike | Scenario | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    height: int = 720,
) -> View:
    """The live app as a notebook widget.

    Parameters
    ----------
    scenario
        A file, a zip from the app, or a loaded scenario. By default the invented country.
    settings
        Dotted scenario keys to change.
    height
        In pixels.

    Returns
    -------
    View
        A widget, shown by ending a cell with it. Its ``scenario`` is what is in view.

    Examples
    --------
    >>> live = marchland.view("scenario.toml", settings={"run.steps": 6})
    >>> live.scenario.settings.run.steps
    6
    """
    return View(opening=opened(scenario, settings), height=f"{height}px")
