import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import lrcore


def named(values):
    rows, columns = (
        [f"{stem}{at}" for at in range(size)] for stem, size in zip("gs", values.shape, strict=True)
    )
    return pd.DataFrame(values, pd.Index(rows, name="gene"), columns)


def test_embed_keeps_names_and_draws(run):
    table = named(np.random.default_rng(0).random((30, 12)))
    table.to_csv("genes.tsv", sep="\t")
    line = "embed genes.tsv --transpose --method truncated-svd -k 3"
    run(f"{line} -o points.csv --plot points.png")
    run(f"{line} -o points.npy")
    points = pd.read_csv("points.csv", index_col=0)
    assert points.index.tolist() == table.columns.tolist()
    expected = lrcore.TruncatedSVD(3).fit_transform(table.T.to_numpy())
    assert points.to_numpy() == pytest.approx(expected)
    assert np.load("points.npy") == pytest.approx(expected)
    assert Path("points.png").read_bytes().startswith(b"\x89PNG")


def test_cluster_keeps_the_labels_out_of_the_features(run):
    points, labels = make_moons(300, noise=0.04, random_state=0)
    pd.DataFrame(points, columns=["x", "y"]).assign(label=labels).to_csv("moons.csv", index=False)
    found = pd.DataFrame(json.loads(run("cluster moons.csv -k 2 --json --plot moons.svg").out))
    assert found["label"].tolist() == labels.tolist()
    assert adjusted_rand_score(found["cluster"], labels) == 1


@pytest.mark.parametrize("option", ["", "--transpose"])
def test_complete_keeps_the_layout_and_the_known_cells(run, option):
    observed, whole = lrcore.datasets.make_low_rank(60, 40, 2, missing=0.2)
    named(observed).to_csv("gaps.csv")
    run(f"complete gaps.csv {option} -o filled.csv")
    filled = lrcore.read_matrix("filled.csv")
    pd.testing.assert_frame_equal(
        filled.where(~np.isnan(observed)), named(observed), check_exact=True
    )
    assert np.abs(filled.to_numpy() - whole).mean() < 0.05


def test_complete_adds_no_header_to_a_bare_table(run):
    np.savetxt("gaps.csv", lrcore.datasets.make_low_rank(20, 8, 1, missing=0.1)[0], delimiter=",")
    run("complete gaps.csv -o filled.csv")
    assert np.isfinite(np.loadtxt("filled.csv", delimiter=",")).sum() == 160


def test_complete_fills_categories_and_keeps_the_columns_in_place(run):
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=200)
    table = pd.DataFrame({"name": [f"row {at}" for at in range(200)], "x": rng.normal(8 * kind)})
    table = table.assign(kind=np.array(["small", "large"])[kind], y=rng.normal(-8 * kind))
    table.mask(np.arange(800).reshape(200, 4) % 20 == 2).to_csv("gaps.csv", index=False)
    run("complete gaps.csv -o filled.csv")
    pd.testing.assert_frame_equal(pd.read_csv("filled.csv"), table)


def test_cluster_finds_the_number_of_clusters(run):
    np.savetxt("moons.csv", make_moons(300, noise=0.04, random_state=0)[0], delimiter=",")
    found = pd.DataFrame(json.loads(run("cluster moons.csv -k auto --json").out))
    assert set(found["cluster"]) == {0, 1}
