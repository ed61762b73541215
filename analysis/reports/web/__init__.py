"""The drawing code that the app and the reports share: plain JavaScript, with no library."""

import re
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.M)


@cache
def script(entry: str, *folders: Path) -> str:
    """One module holding ``entry`` and all that it imports. Top-level names must be unique.

    A file is looked for in ``folders``, and then in this one.
    """
    parts: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in parts:
            path = next((each for each in folders if (each / name).exists()), FOLDER) / name
            text = path.read_text(encoding="utf-8")
            for needed in _IMPORT.findall(text):
                add(needed)
            parts[name] = _IMPORT.sub("", text)

    add(entry)
    return "\n".join(parts.values())


@cache
def styles(*names: str) -> str:
    """The style sheet of maps and charts, followed by any others of this folder."""
    return "\n".join((FOLDER / name).read_text(encoding="utf-8") for name in ("marks.css", *names))
