"""The docs' examples run, and their links resolve."""

import doctest
import importlib
import pkgutil
import re

import pytest

import lrcore
from tests.pages import PAGES, TUTORIALS, examples, run

GUIDES = [page for page in PAGES if examples(page) and page not in TUTORIALS]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(lrcore.__path__, "lrcore.")
    if not re.search(r"_native\.|__main__", module.name)
]
pytestmark = pytest.mark.filterwarnings("ignore:.*unknown user or item")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_examples_in_the_docs_run(page):
    assert len(run(page)) > 2


def test_links_between_pages_resolve():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_examples_in_docstrings_hold():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
