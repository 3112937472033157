"""The docs' code runs, and the reference says what each public name takes and gives."""

import annotationlib
import doctest
import importlib
import inspect
import re
import shutil
import subprocess

import numpy as np
import pytest
from places import ROOT
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser, SkipParser

PACKAGES = {
    name: importlib.import_module(name)
    for name in ("stitchmark", "frontier", "ganmark", "detect", "cloak", "protect")
}
PUBLIC = [(package, name) for package, module in PACKAGES.items() for name in module.__all__]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent in (ROOT, ROOT / "docs" / "guides")]


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    shutil.copy(ROOT / "stitchmark/samples/coffee.jpg", tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)


def documented(package, name):
    """A public function, or a public class with its own public methods."""
    value = getattr(PACKAGES[package], name)
    members = [getattr(value, m) for m in vars(value) if m[0] != "_"] if inspect.isclass(value) else []
    return [it for it in (value, *members) if callable(it)]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guides_code_runs_in_an_empty_folder(page, empty_folder):
    for example in Sybil([PythonCodeBlockParser(), SkipParser()]).parse(page):
        example.evaluate()


@pytest.mark.parametrize("package", PACKAGES)
def test_the_docstrings_examples_run(package, empty_folder):
    runner, parser = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), doctest.DocTestParser()
    for name in PACKAGES[package].__all__:
        for it in documented(package, name):
            names = {**vars(inspect.getmodule(it)), **PACKAGES, "np": np}
            runner.run(parser.get_doctest(inspect.getdoc(it) or "", names, it.__qualname__, None, 0))
    assert runner.tries and not runner.failures


@pytest.mark.parametrize(("package", "name"), PUBLIC)
def test_a_public_name_says_what_it_takes_and_returns(package, name):
    for it in documented(package, name):
        text = inspect.getdoc(it)
        assert text, it
        if inspect.isroutine(it) and name == it.__name__:
            signature = inspect.signature(it, annotation_format=annotationlib.Format.STRING)
            assert not re.search(r"\bAny\b", str(signature))
            assert signature.return_annotation == "None" or re.search("Returns:|Yields:", text)
            assert [p for p in signature.parameters if not re.search(rf"\b{p}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_a_secret_made_as_the_readme_says_cannot_be_committed():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    made = re.findall(r"stitchmark (?:keygen|identity) (\S+)", "".join(page.read_text() for page in GUIDES))
    names = sorted({name for name in made if "." in name})
    ignored = subprocess.run(["git", "check-ignore", *names], cwd=ROOT, capture_output=True, text=True)
    assert names and ignored.stdout.split() == names
