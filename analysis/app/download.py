"""What is in view, as files for `marchland run`."""

import io
from zipfile import ZIP_DEFLATED, ZipFile

import tomli_w

from marchland.analysis.app.session import Session


def scenario_file(session: Session, with_data: bool) -> tuple[str, bytes]:
    """The name and contents of a scenario, zipped with its data if it has any that may be shared.

    ``with_data`` is for the invented country and a visitor's own uploads, never the server's files.
    """
    scenario = session.scenario
    beside = "" if with_data or not scenario.files else "# Save it beside the original scenario.\n"
    text = (
        "# Run this file with `marchland run`. "
        f"The app showed its replicate {session.replicate}.\n{beside}"
        + tomli_w.dumps(session.document())
    )
    if beside or not scenario.files:
        return "from_the_app.toml", text.encode()
    packed = io.BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
        archive.writestr("scenario.toml", text)
        for file in scenario.files:
            archive.write(file, file.relative_to(scenario.folder).as_posix())
    return "from_the_app.zip", packed.getvalue()
