"""The tutorials run as pasted, and what their text says of the results is true."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from pytest import approx

from tests.pages import ROOT, run, run_commands


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a tutorial's Python and then its commands, and checks that it draws what it shows."""
    monkeypatch.chdir(tmp_path)

    def following(name):
        page = ROOT / "docs" / "tutorials" / f"{name}.md"
        names = run(page)
        shown = re.findall(r"\]\(pictures/(.*?)\)", page.read_text())
        assert sorted(shown) == sorted(path.name for path in Path().glob("*.png"))
        run_commands(page)
        return names

    return following


def test_clicks(follow):
    names = follow("clicks")
    table, results = names["table"], names["results"]
    assert table["ndcg"].idxmax() == "NextItem"
    assert table.loc["NextItem", "hit_rate"] == approx(1 / 6, abs=0.025)
    assert table["p_value"].drop("NextItem").max() < 0.01
    assert results[0.2]["coverage"] > 1.25 * results[0]["coverage"]
    assert results[0.2]["ndcg"] == approx(results[0]["ndcg"], rel=0.08)
    assert results[0.6]["ndcg"] < 0.8 * results[0]["ndcg"]

    client = TestClient(names["app"])
    listed = names["served"].recommend(7, n=5, novelty=0.2).items.tolist()
    assert client.get("/recommend?user=7").json() == {"items": listed}
    assert len(client.get("/recommend?user=nobody").json()["items"]) == 5
    assert len(pd.read_csv("lists.csv")) == 5 * len(np.unique(names["clicks"].users))


def test_table(follow):
    names = follow("table")
    scores, errors = names["scores"], names["errors"]
    assert names["model"].score(names["X_test"], names["y_test"]) == approx(0.35, abs=0.05)
    assert [scores["kernel"], scores["linear"]] == approx([0.5, 0.5], abs=0.05)
    assert scores["trees"] < min(scores["kernel"], scores["linear"])
    assert names["covered"] == approx(0.9, abs=0.06)
    assert set(names["importances"].index[-2:]) == {"bmi", "s5"}
    assert errors["completion"] < 0.8 * errors["median"]
    assert names["accuracy"] == approx(0.75, abs=0.06)
    written = pd.read_csv("predictions.csv").to_numpy()
    assert written == approx(np.c_[names["mean"], names["std"]], rel=1e-4)


def test_images(follow):
    names = follow("images")
    agreement, scores = names["agreement"], names["scores"]
    assert agreement["PCA"] < 2 / 3 and agreement["ManifoldMF"] > 4 / 5
    assert scores["spectral"] == approx(0.8, abs=0.08) and scores["k-means"] < 0.7
    purities = pd.crosstab(names["labels"], names["y"], normalize="index").max(axis=1)
    assert (purities > 0.9).sum() > 5
    assert names["places"].shape == (200, 2) and names["groups"].shape == (200,)

    Path("mine").mkdir()
    for shade in (0, 200):
        Image.new("RGB", (50, 40 + shade), (shade,) * 3).save(f"mine/{shade}.png")
    assert np.array_equal(names["read_pictures"]("mine"), np.repeat([[0], [200]], 32 * 32, axis=1))
