import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lrcore
from lrcore import model_selection
from lrcore.cli import lists, main


@pytest.fixture
def model(run):
    run("fit ratings.csv -m als -p n_components=3 -p alpha=0.3 -o model.npz")
    return lrcore.load("model.npz")


def records(top):
    return top.to_frame().to_dict("records")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("options", "split"),
    [
        ("--split time", model_selection.by_time),
        ("--split last", model_selection.leave_last_out),
        ("--split cold-items", model_selection.cold_items),
        ("--at 900", lambda ratings: model_selection.by_time(ratings, at=900)),
    ],
)
def test_evaluate_splits_and_compares_as_the_library_does(run, options, split):
    frame = pd.read_csv("ratings.csv")
    frame.assign(time=np.random.default_rng(0).permutation(len(frame))).to_csv(
        "log.csv", index=False
    )
    train, test = split(lrcore.read_ratings("log.csv"))
    models = {"baseline": lrcore.Baseline().fit(train), "item-knn": lrcore.ItemKNN().fit(train)}
    expected = lrcore.compare(models, test)
    line = f"evaluate log.csv -m baseline -m item-knn {options}"
    found = pd.DataFrame(json.loads(run(f"{line} --json").out)).set_index("model")
    pd.testing.assert_frame_equal(found[expected.columns].astype(float), expected.astype(float))
    assert f"{expected['rmse_low'].iloc[0]:.4f}" in run(line).out
    [rolling] = json.loads(run("evaluate log.csv -m baseline --split time --folds 2 --json").out)
    assert rolling["rmse_low"] < rolling["rmse"] < rolling["rmse_high"]


@pytest.mark.parametrize(
    "text",
    [
        "3\n5\n8\n",
        "item\n3\n5\n8\n",
        "id,name\n3,a b\n5,c\n8,d\n",
        "price;movieId\n1.5;3\n2.5;5\n3.5;8\n",
    ],
)
def test_candidates_come_from_a_file(run, model, text):
    Path("stock.txt").write_text(text)
    out, err = run("recommend model.npz --candidates stock.txt --exclude 5 --json")
    assert (json.loads(out), err) == (records(model.recommend(candidates=[3, 8])), "")


def test_ids_in_a_file_may_hold_blanks_and_an_empty_file_names_nothing(run):
    lrcore.Popular().fit([("ann", "red tea"), ("bob", "oat, rolled"), ("bob", "plum jam")]).save(
        "m.npz"
    )
    Path("stock.txt").write_text("plum jam\noat, rolled\n")
    Path("none.txt").write_text("")
    listed = json.loads(run("recommend m.npz --candidates stock.txt --exclude none.txt --json").out)
    assert [row["item"] for row in listed] == ["oat, rolled", "plum jam"]


@pytest.mark.parametrize("name", ["top.csv", "top.parquet", "top.json", "top.jsonl.gz"])
def test_lists_are_the_same_in_batches(run, model, monkeypatch, name):
    shown = model.recommend(n=2).to_frame()[["user", "item"]]
    pd.concat([shown, pd.DataFrame({"user": [0], "item": [999]})]).to_parquet("shown.parquet")
    pd.DataFrame({"item": range(40), "genre": list("abcd") * 10}).to_csv("genres.csv", index=False)
    pd.DataFrame({"item": [39], "title": ["last"]}).to_csv("titles.csv", index=False)
    monkeypatch.setattr(lists, "_BATCH_ROWS", 20)
    shaping = "--groups genres.csv --max-per-group 1 --novelty 0.3 --diversity 0.2"
    err = run(
        f"recommend model.npz -n 3 --exclude shown.parquet {shaping} --titles titles.csv -o {name}"
    ).err
    assert err.count("in exclude are unknown") == err.count("have no title") == 1
    groups = {item: item % 4 for item in range(40)}
    options = {"groups": groups, "max_per_group": 1, "novelty": 0.3, "diversity": 0.2}
    expected = model.recommend(n=3, exclude=shown, **options).to_frame()
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet, "json": pd.read_json}
    found = read.get(name[4:], lambda path: pd.read_json(path, lines=True))(name)
    pd.testing.assert_frame_equal(found.drop(columns="title"), expected)


def test_update_reads_columns_by_the_roles_of_the_fit(run):
    frame = pd.read_csv("ratings.csv").iloc[:, :3].set_axis(["who", "what", "mark"], axis=1)
    frame.to_csv("odd.csv", index=False)
    run("fit odd.csv -m baseline --user who --item what --rating mark -o model.npz")
    Path("today.csv").write_text("mark,what,who\n5,3,ann\n")
    expected = lrcore.load("model.npz").update([("ann", 3, 5)])
    run("update model.npz today.csv -o newer.npz")
    assert "ann" not in lrcore.load("model.npz").user_ids_.tolist()
    assert records(lrcore.load("newer.npz").recommend("ann")) == records(expected.recommend("ann"))
    assert pd.read_csv(io.StringIO(run("predict newer.npz today.csv").out)).user[0] == "ann"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_updates_of_one_file_queue(run, model):
    for user in "abcd":
        Path(f"{user}.csv").write_text(f"user,item,rating\n{user},3,5\n")
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(main, (["update", "model.npz", f"{user}.csv"] for user in "abcd")))
    assert set("abcd") < set(lrcore.load("model.npz").user_ids_.tolist())


def test_forget_rewrites_the_model(run, model):
    Path("leavers.csv").write_text("userId\n4\n7\n")
    facts = json.loads(run("forget model.npz --user leavers.csv --item 3 --json").out)
    assert (facts["n_users"], facts["n_items"]) == (58, len(model.item_ids_) - 1)
    assert records(lrcore.load("model.npz").recommend()) == records(
        model.forget([4, 7], [3]).recommend()
    )


def test_export_writes_the_vectors(run, model):
    users, items = model.vectors()
    run("export model.npz -o vectors.parquet")
    table = pd.read_parquet("vectors.parquet")
    assert table.kind.tolist() == ["user"] * len(users) + ["item"] * len(items)
    assert np.array_equal(np.stack(table.vector), np.vstack([users.matrix, items.matrix]))
    wide = pd.read_csv(io.StringIO(run("export model.npz --only items").out))
    assert wide.id.tolist() == items.ids.tolist()
    assert np.array_equal(wide.filter(like="v").to_numpy("f4"), items.matrix)
