import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import lrcore
from lrcore.cli import COMMANDS
from lrcore.cli.models import EMBEDDINGS, RECOMMENDERS
from lrcore.cli.tables import TABLE_MODELS

FIT = "fit ratings.csv --model item-knn --param n_neighbors=7 -o model.npz"


def test_help_imports_nothing_heavy():
    code = "import sys, lrcore.cli; lrcore.cli.main(['--help']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "Examples" in printed
    assert not {"numpy", "pyarrow", "typer"} & set(printed.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_shows_an_example(run, command):
    assert f"\n    lrcore {command}" in run(f"{command} --help").out


def test_evaluate_reports_what_the_library_does(run):
    ratings = lrcore.read_ratings("ratings.csv")
    train, test = lrcore.model_selection.holdout(ratings)
    expected = lrcore.evaluate(lrcore.Baseline().fit(train), test)
    baseline, popular = json.loads(run("evaluate ratings.csv -m baseline -m popular --json").out)
    assert {name: baseline[name] for name in expected} == expected
    assert (popular["model"], popular["rmse"]) == ("popular", None)

    train.to_frame().to_csv("train.csv", index=False)
    test.to_frame().to_parquet("test.parquet")
    table = run("evaluate train.csv --test test.parquet -m baseline").out
    assert f"{expected['rmse']:.4f}" in table

    [folds] = json.loads(run("evaluate ratings.csv -m baseline --folds 3 --json").out)
    expected = lrcore.model_selection.cross_validate(lrcore.Baseline(), ratings, 3)
    assert folds["rmse"] == pytest.approx(expected["rmse"].mean())


def test_every_model_has_a_name():
    classes = {name for name in lrcore.__all__ if hasattr(getattr(lrcore, name), "fit")}
    named = {*RECOMMENDERS.values(), *EMBEDDINGS.values(), *TABLE_MODELS.values()}
    assert classes == named | {"SpectralClustering", "MatrixCompletion"}


def test_evaluate_picks_models_that_suit_the_data(run):
    rated = {one["model"] for one in json.loads(run("evaluate ratings.csv --json").out)}
    clicked = {one["model"] for one in json.loads(run("evaluate ratings.csv --clicks --json").out)}
    assert {"baseline", "popular", "mcsvd", "als", "ease"} <= rated
    assert clicked == {"popular", "linear-ranker", "implicit-als", "ease"}


def test_a_user_known_only_from_a_graph_gets_recommendations(run):
    Path("friends.csv").write_text("source,target\n99,1\n99,2\n3,4\n")
    assert not run("fit ratings.csv -m als --user-graph friends.csv -o model.npz").err
    assert len(json.loads(run("recommend model.npz --user 99 --json").out)) == 10


def test_in_the_demo_each_method_beats_its_plain_alternative(run):
    results = {one["method"].split()[0]: one["value"] for one in json.loads(run("demo --json").out)}
    assert results["LinearRanker"] > results["Popular"]
    assert results["MCSVD"] < results["Baseline"]
    assert results["Nystrom"] < results["Random"]
    assert results["ManifoldMF"] > results["PCA"]


def test_fit_predict_recommend_similar_and_info(run):
    run(FIT)
    model, ratings = lrcore.load("model.npz"), lrcore.read_ratings("ratings.csv")
    assert json.loads(run("info model.npz --json").out)["parameters"]["n_neighbors"] == 7
    assert json.loads(run("info ratings.csv --json").out)["n_rows"] == 1200
    assert "isa" in run("info").out

    predicted = pd.read_csv(io.StringIO(run("predict model.npz ratings.csv").out))
    assert predicted["prediction"].to_numpy() == pytest.approx(model.predict(ratings))
    for line, expected in {
        "recommend model.npz --user 3 --user 5 -n 4": model.recommend([3, 5], n=4),
        "recommend model.npz --liked 3 --exclude 4": model.recommend_new([3], exclude=[4]),
        "similar model.npz 3 --item 5": model.similar_items([3, 5]),
    }.items():
        assert json.loads(run(f"{line} --json").out) == expected.to_frame().to_dict("records")


def test_titles_stay_text_everywhere(run, monkeypatch):
    titles = ["=1+1", "[bold]x[/]\x1b[31m", "@a;b", "-5", '+1\nUp, "up"']
    pd.DataFrame({"movieId": range(40), "title": titles * 8}).to_csv("movies.csv", index=False)
    run(FIT)
    line = "recommend model.npz --titles movies.csv"
    for name in "top.csv", "top.tsv.gz", "top.parquet", "top.jsonl":
        run(f"{line} -o {name}")
    guarded = {"'=1+1", titles[1], "'@a;b", "-5", "'" + titles[4]}
    assert set(pd.read_csv("top.csv").title) == guarded
    assert set(pd.read_csv("top.tsv.gz", sep="\t").title) == guarded
    assert set(pd.read_parquet("top.parquet").title) == set(titles)
    assert set(pd.read_json("top.jsonl", lines=True).title) == set(titles)
    for terminal in False, True:
        monkeypatch.setattr(sys.stdout, "isatty", lambda terminal=terminal: terminal)
        printed = run(line).out
        assert "[bold]x[/]\\x1b[31m" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("evaluate *.csv -m baseline", 1, "*.csv: No such file"),
        ("evaluate ratings.csv -m magic", 2, "baseline, popular"),
        ("evaluate ratings.csv --test ratings.csv --folds 2", 2, "not both"),
        ("evaluate ratings.csv -m baseline --user-column who", 1, "--user-column 'who'"),
        (
            "evaluate bad.csv -m baseline",
            1,
            "line 2, column 'rating': 'x' is not a number; pass --missing",
        ),
        ("fit ratings.csv -m item-knn -p depth=3 -o x.npz", 2, "n_neighbors"),
        ("fit ratings.csv -m item-knn -p n_neighbors=0 -o x.npz", 1, "n_neighbors"),
        ("fit ratings.csv -m baseline -o ./ratings.csv", 1, "also uses it"),
        ("predict model.npz ratings.csv -o link.csv", 1, "also uses it"),
        ("recommend model.npz -o nowhere/top.csv", 1, "folder"),
        ("recommend model.npz -o top.xlsx", 1, ".parquet"),
        ("recommend model.npz --user nobody -o bad.csv", 1, "'nobody'"),
        ("recommend model.npz --candidates stock.csv", 1, "stock.csv: No such file"),
        ("recommend model.npz --exclude bad.csv -o bad.csv", 1, "also uses it"),
        ("recommend model.npz --exclude 3 --exclude bad.csv", 2, "ids, or one file"),
        ("recommend model.npz --max-per-group 2", 2, "together"),
        ("recommend model.npz --groups ratings.csv --max-per-group 2", 2, "--group-column"),
        ("evaluate ratings.csv --split latest", 2, "random, time"),
        ("evaluate ratings.csv --split last --folds 2", 2, "--folds goes with"),
        ("update model.npz bad.csv", 1, "not a number"),
        ("update model.npz ratings.csv -o ratings.csv", 1, "also uses it"),
        ("forget model.npz", 2, "--user or --item"),
        ("export model.npz -o vectors.csv", 1, "no dot product"),
        ("recommend ratings.csv", 1, "cannot load ratings.csv"),
        ("recommend", 2, "MODEL"),
        ("train", 2, "fit"),
    ],
)
def test_errors_take_one_line_and_change_no_file(run, line, code, message):
    run(FIT)
    os.symlink("ratings.csv", "link.csv")
    Path("bad.csv").write_text("user,item,rating\n1,2,x\n")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    out, err = run(line, code)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_info_tells_a_model_from_another_zip_file_by_its_content(run):
    run("fit ratings.csv --model popular -o model.zip")
    assert "Popular" in run("info model.zip").out
    with zipfile.ZipFile("ratings.zip", "w") as archive:
        archive.write("ratings.csv")
    assert "unpack it" in run("info ratings.zip", 1).err


def test_no_rows_make_no_json_lines(run):
    run("fit ratings.csv --model popular -o model.npz")
    Path("none.txt").touch()
    run("recommend model.npz --candidates none.txt -o lists.jsonl")
    assert Path("lists.jsonl").read_text() == ""


def test_seen_items_are_listed_and_tested_on_request(run):
    Path("again.csv").write_text("user,item\nann,milk\nbob,milk\nbob,tea\ncy,milk\ncy,jam\n")
    run("fit again.csv -m popular -o m.npz")
    assert "milk" not in run("recommend m.npz --user ann -n 1").out
    assert "milk" in run("recommend m.npz --user ann -n 1 --include-seen").out
    scored = run("evaluate again.csv --test again.csv -m popular --include-seen --json").out
    assert json.loads(scored)[0]["recall"] == 1


def test_a_measure_of_new_items_can_be_the_one_tested(run):
    line = "evaluate ratings.csv -m popular --metric new_item_recall --json"
    assert "new_item_recall_low" in json.loads(run(f"{line} --split cold-items").out)[0]
    assert "new_item_recall" in run(line, 1).err
