"""--item-features and --user-features."""

import json
from pathlib import Path

import lrcore


def write(name, header, ids):
    Path(name).write_text("\n".join([header, *(f"{id},kind{id % 3}" for id in ids)]))


def test_features_join_at_fit_and_at_update(run):
    write("items.csv", "item,kind", range(42))
    write("users.csv", "user,kind", range(61))
    write("later.csv", "item,kind", [77])
    run("fit ratings.csv -m als --item-features items.csv --user-features users.csv -o model.npz")
    run("update model.npz --item-features later.csv")
    model = lrcore.load("model.npz")
    assert set(model.recommend(60, candidates=[41, 77]).items) == {41, 77}
    assert (
        "features need" in run("fit ratings.csv -m ease --item-features items.csv -o x.npz", 2).err
    )
    assert "give FILE" in run("update model.npz", 2).err


def test_evaluate_gives_features_to_the_models_that_take_them(run):
    write("items.csv", "item,kind", range(40))
    line = "evaluate ratings.csv -m als -m baseline --split cold-items --item-features items.csv"
    als, baseline = json.loads(run(f"{line} --json").out)
    assert als["n_cold_rows"] == 0 < baseline["n_cold_rows"]
