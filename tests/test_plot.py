import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from lrcore import plot


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), dpi=30)


def test_embedding_shows_labels_as_written(ax):
    points = np.arange(9.0).reshape(3, 3)
    assert plot.embedding(points, ["$x^$", "_b", "_b"], ax=ax) is ax
    assert np.array_equal(ax.collections[0].get_offsets(), points[:, :2])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$x^\$", "_b"]


def test_many_numeric_labels_get_a_colour_bar(ax):
    plot.embedding(np.ones((50, 2)), np.arange(50), ax=ax)
    assert ax.get_legend() is None and len(ax.figure.axes) == 2


def test_spectrum_energy_is_of_squares(ax):
    plot.spectrum([4, 3], ax=ax)
    assert ax.figure.axes[1].lines[0].get_ydata().tolist() == [16 / 25, 1]


def test_convergence_draws_a_line_per_model(ax):
    plot.convergence({"a": [3, 2], "b": [5, 4, 1]}, ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[3, 2], [5, 4, 1]]


def test_comparison_puts_the_best_on_top(ax):
    plot.comparison(
        {"good": {"rmse": [0.8, 0.9]}, "poor": {"rmse": 1}, "ranker": {"rmse": np.nan}}, ax=ax
    )
    assert [label.get_text() for label in ax.get_yticklabels()] == ["poor", "good"]


def test_comparison_of_rankers_needs_no_metric(ax):
    plot.comparison({"good": {"rmse": np.nan, "ndcg": 0.3}, "poor": {"ndcg": 0.1}}, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["poor", "good"]


@pytest.mark.parametrize("width", [16, 48])
def test_components_form_a_grid(ax, width):
    plot.components(np.random.default_rng(0).normal(size=(5, width)), ax=ax)
    assert ax.images[0].get_array().shape == (11, 16, 3)


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="shape="):
        plot.components(np.ones((2, 7)))
    with pytest.raises(ValueError, match="3 labels"):
        plot.embedding(np.ones((3, 2)), [1])


def test_comparison_draws_the_intervals_of_a_table(ax):
    table = pd.DataFrame({"ndcg": [0.3], "ndcg_low": [0.25], "ndcg_high": [0.4]}, ["als"])
    table.attrs["metric"] = "ndcg"
    [[bar]] = [lines.get_segments() for lines in plot.comparison(table, ax=ax).collections]
    assert bar[:, 0] == pytest.approx([0.25, 0.4])


def test_tradeoff_joins_the_settings(ax):
    plot.tradeoff({0: {"novelty": 2, "ndcg": 0.3}, 0.5: {"novelty": 3, "ndcg": 0.2}}, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[2, 0.3], [3, 0.2]]


def test_only_drawing_needs_matplotlib():
    code = """
import pydoc, sys
sys.modules["matplotlib"] = None
import lrcore
from lrcore import *
print("LLE" in pydoc.render_doc(lrcore))
plot.spectrum([2, 1])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "True\n" and "pip install 'lrcore[plot]'" in done.stderr
