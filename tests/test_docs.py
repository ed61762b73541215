"""Runs the Python and shell examples of each page, in a folder with the fictional country."""

import doctest
import inspect
import re
import runpy
import shlex
from pathlib import Path
from typing import Any

import pytest

import marchland
from marchland import write_country

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page):
    blocks = re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M
    )
    return [(kind, code) for kind, code in blocks if "-m venv" not in code]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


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
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8"))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("script", ["reference.py", "python_reference.py"])
def test_a_generated_page_is_current(script):
    names = runpy.run_path(str(ROOT / "docs" / script))
    written = names["PAGE"].read_text(encoding="utf-8")
    assert written == names["reference"](), f"Run: python docs/{script}"


@pytest.mark.parametrize("name", marchland.__all__)
def test_a_public_name_is_documented_and_its_example_runs(name, tmp_path, monkeypatch):
    thing = getattr(marchland, name)
    text = inspect.getdoc(thing)
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        assert [each for each in signature.parameters if not re.search(rf"\b{each}\b", text)] == []
        assert "Returns\n---" in text or signature.return_annotation is None
        assert "Examples\n---" in text or "out" not in signature.parameters
        assert Any not in [each.annotation for each in signature.parameters.values()]
    example = doctest.DocTestParser().get_doctest(text, {"marchland": marchland}, name, None, 0)
    if example.examples:
        monkeypatch.chdir(write_country(tmp_path).parent)
        assert doctest.DocTestRunner().run(example).failed == 0
