"""The docs' examples run, and their links resolve."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_iris

import lrcore
from tests.pages import PAGES, ROOT, TUTORIALS, examples, run, run_commands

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


def test_the_commands_of_the_command_line_page_run():
    clicks = lrcore.datasets.make_clicks(100, 60, 1500).to_frame()
    points = load_iris(as_frame=True).data
    houses = points.assign(price=points.sum(axis=1))
    tables = {
        "ratings": clicks,
        "today": clicks[:9],
        "already-sent": clicks[["user", "item"]][:50],
        "movies": pd.DataFrame({"item": range(60), "title": "Up", "genres": list("abc") * 20}),
        "houses": houses,
        "new-houses": points[:5],
        "points": points,
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    Path("closed-accounts.txt").write_text("42\n43\n")
    Path("in-stock.txt").write_text("1\n2\n3\n")
    run_commands(ROOT / "docs" / "command-line.md")
    lists = pd.read_parquet("lists.parquet")
    assert set(lists["item"]) <= {1, 2, 3} and 42 not in set(lists["user"])


def test_links_between_pages_resolve():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_examples_in_docstrings_hold():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
