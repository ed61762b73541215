"""The Solara page. Solara renders it once for each tab, so each has a model of its own."""

from typing import Any

import solara

from marchland.analysis.app.loader import Opening
from marchland.analysis.app.view import View

#: The scenario that the server was started with, and what the app had saved beside it.
served: list[Opening] = []


@solara.component
def Page() -> Any:
    """The live view."""
    return View.element(opening=served[0], kept=True)


@solara.component
def Layout(children: list[Any]) -> Any:
    """The page alone, without Solara's bars and margins."""
    return children[0]
