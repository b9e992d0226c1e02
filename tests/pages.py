"""Runs the examples of the docs. `python -m tests.pages` redraws the tutorials' pictures."""

import contextlib
import re
import shlex
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

from lrcore.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIALS = [page for page in PAGES if page.parent.name == "tutorials"]


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(page):
    """Runs a page's examples in order, in the current folder, and returns the names they define."""
    plt.switch_backend("agg")
    names = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), names)
    plt.close("all")
    return names


def run_commands(page):
    """Runs the `lrcore` commands of a page, in order, in the current folder."""
    for command in re.findall(r"^lrcore (.*)", "".join(examples(page, "sh")), re.MULTILINE):
        assert main(shlex.split(command)) == 0, command


def redraw(page):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run(page)
        for picture in Path().glob("*.png"):
            # Plots have few colours, so a palette shrinks the file at no visible cost.
            small = Image.open(picture).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
            small.save(page.parent / "pictures" / picture.name, optimize=True)


if __name__ == "__main__":
    for tutorial in TUTORIALS:
        redraw(tutorial)
