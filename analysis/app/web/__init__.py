"""What runs in the browser: plain JavaScript, so that a replay file needs no library."""

import re
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.M)


@cache
def script(entry: str) -> str:
    """One module holding ``entry`` and all that it imports. Top-level names must be unique."""
    parts: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in parts:
            text = (FOLDER / name).read_text(encoding="utf-8")
            for needed in _IMPORT.findall(text):
                add(needed)
            parts[name] = _IMPORT.sub("", text)

    add(entry)
    return "\n".join(parts.values())


@cache
def styles() -> str:
    """Every style sheet."""
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.css")))
