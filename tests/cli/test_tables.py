import io
import json

import numpy as np
import pandas as pd
import pytest

import lrcore

FIT = "fit {} --model kernel-{} --label-column {} -o model.npz --json"


@pytest.fixture
def houses(run):
    rng = np.random.default_rng(0)
    size, town = rng.uniform(40, 200, 150).round(1), rng.choice(["Ayr", "007", "=Ely"], 150)
    frame = pd.DataFrame(
        {"name": [f"{number:04}" for number in range(150)], "size": size, "town": town}
    )
    frame["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=150), "D")
    frame["price"] = size * np.where(town == "Ayr", 2, 1) + rng.normal(size=150)
    frame.loc[3, ["size", "sold"]] = frame.loc[4, "price"] = None
    frame.to_csv("houses.csv")
    frame.to_parquet("houses.parquet")
    return frame


@pytest.mark.parametrize("file", ["houses.csv", "houses.parquet"])
def test_a_regressor_is_scored_saved_and_used(run, houses, file):
    fitted = run(FIT.format(file, "regressor", "price") + " --index-column name")
    facts = json.loads(fitted.out)
    assert "1 of 150 rows have no 'price'" in fitted.err
    assert facts["cv_rmse"] < facts["baseline_rmse"] / 4
    assert facts["baseline_rmse"] == pytest.approx(houses["price"].std(), rel=0.02)
    assert set(facts["importances"]) == {"size", "town", "sold"}

    later = houses[houses["town"] == "007"].iloc[:, -2::-1]
    later.to_csv("later.csv", index=False)
    found = pd.read_csv(
        io.StringIO(run("predict model.npz later.csv --index-column name").out), dtype={"name": str}
    )
    assert found["name"].tolist() == later["name"].tolist()
    expected = lrcore.load("model.npz").predict(later, return_std=True)
    np.testing.assert_allclose(found[["prediction", "std"]].T, expected)


def test_a_classifier_keeps_its_labels_as_they_are_spelt(run, houses):
    facts = json.loads(run(FIT.format("houses.csv", "classifier", "town") + " --folds 2").out)
    assert facts["cv_accuracy"] > facts["baseline_accuracy"] + 0.1
    rows = json.loads(run("predict model.npz houses.csv --json").out)
    assert list(rows[0]) == ["prediction", "probability_007", "probability_=Ely", "probability_Ayr"]
    assert {row["prediction"] for row in rows} == {"007", "=Ely", "Ayr"}


def test_files_without_a_header(run):
    X = np.random.default_rng(0).normal(size=(60, 2))
    np.savetxt("train.csv", np.c_[X[:, 1], X], delimiter=",")
    np.savetxt("bare.csv", X, delimiter=",")
    assert "cv_rmse" not in run(FIT.format("train.csv", "regressor", 0) + " --folds 0").out
    for file in ("train.csv", "bare.csv"):
        rows = json.loads(run(f"predict model.npz {file} --json").out)
        np.testing.assert_allclose([row["prediction"] for row in rows], X[:, 1], atol=0.05)


def test_mistakes_are_named(run, houses):
    assert "needs --label-column" in run("fit houses.csv -m kernel-regressor -o m.npz", 2).err
    assert "is for kernel" in run("fit ratings.csv -m als --label-column x -o m.npz", 2).err
    assert (
        "is for ratings" in run(FIT.format("houses.csv", "regressor", "price") + " --clicks", 2).err
    )
    assert "does not hold numbers" in run(FIT.format("houses.csv", "regressor", "town"), 1).err
    assert "names no single column" in run(FIT.format("houses.csv", "regressor", "cost"), 1).err
    houses.to_csv("marked.csv", na_rep="?")
    assert "--missing" in run(FIT.format("marked.csv", "regressor", "price"), 1).err
    run(FIT.format("marked.csv", "regressor", "price") + " --missing ? --folds 0")
    houses.drop(columns="size").to_csv("narrow.csv")
    assert "missing from X: ['size']" in run("predict model.npz narrow.csv", 1).err


@pytest.mark.parametrize(
    "names",
    [
        pd.date_range("2020", periods=150),
        pd.array([None, *range(2**60, 2**60 + 149)], "Int64"),
        pd.Categorical([None, *["=1+1"] * 149]),
    ],
)
def test_row_names_of_any_type_come_back_whole(run, houses, names):
    houses.assign(name=names).to_parquet("named.parquet")
    run(FIT.format("named.parquet", "regressor", "price") + " --index-column name --folds 0")
    line = "predict model.npz named.parquet --index-column name"
    assert str(json.loads(run(f"{line} --json").out)[-1]["name"]) == str(names[-1])
    guarded = str(names[-1]).replace("=", "'=")
    assert run(line).out.splitlines()[-1].startswith(guarded)


@pytest.mark.parametrize("file", ["gaps.csv", "gaps.parquet"])
def test_complete_keeps_the_index_and_passes_names_with_gaps(run, houses, file):
    frame = houses.assign(name=[None, *(f"house {number}" for number in range(149))])
    frame["town"] = frame["town"].replace("007", "Bath")
    frame.index = [f"row {number}" for number in range(150)]
    frame.to_csv("gaps.csv")
    frame.to_parquet("gaps.parquet")
    filled = pd.DataFrame(json.loads(run(f"complete {file} --json").out))
    assert filled["id"].tolist() == frame.index.tolist()
    assert filled["name"][1:].tolist() == frame["name"][1:].tolist()
    assert filled.isna().sum().to_dict() == {name: int(name == "name") for name in filled}


@pytest.mark.parametrize("file", ["gaps.csv", "gaps.parquet"])
def test_complete_keeps_long_integers_and_fills_days(run, houses, file):
    serials = pd.array([None, *range(2**60, 2**60 + 149)], "Int64")
    frame = houses.drop(columns="name").assign(serial=serials, sold=houses["sold"].dt.date)
    frame["town"] = frame["town"].replace("007", "Bath")
    frame.to_csv("gaps.csv")
    frame.to_parquet("gaps.parquet")
    rows = json.loads(run(f"complete {file} --json").out)
    assert [row["serial"] for row in rows[1:]] == serials[1:].tolist()
    assert rows[0]["sold"].startswith(str(frame["sold"][0]))
    assert "2020" <= rows[3]["sold"] < "2023"
