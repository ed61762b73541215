"""What runs in the browser: plain JavaScript, so that a replay file needs no library."""

from functools import cache
from pathlib import Path

from marchland.analysis.reports import web as shared

FOLDER = Path(__file__).parent


def script(entry: str) -> str:
    """One module holding ``entry`` and all that it imports, here or from the reports."""
    return shared.script(entry, FOLDER)


@cache
def styles() -> str:
    """Every style sheet."""
    own = (path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.css")))
    return "\n".join([shared.styles(), *own])
