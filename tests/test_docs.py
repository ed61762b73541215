"""Runs the Python and shell examples of each page, in a folder with the fictional country."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from marchland import write_country

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page):
    blocks = re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M
    )
    return [(kind, code) for kind, code in blocks if "-m venv" not in code]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_the_examples_run(page, command, tmp_path):
    write_country(tmp_path)
    names = {"__name__": "__main__"}
    for kind, code in examples(page):
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                assert words[0] == "marchland", line
                result = command(*words[1:])
                assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_scenario_reference_matches_the_schema():
    written = (ROOT / "docs/scenario-reference.md").read_text(encoding="utf-8")
    reference = runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]
    assert written == reference(), "Run: python docs/reference.py"
