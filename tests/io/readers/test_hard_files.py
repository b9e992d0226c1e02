"""Files that have two readings, or that carry their storage along with their data."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import lrcore
from lrcore import read_matrix, read_ratings, read_titles
from lrcore.data.ids import IdIndex
from lrcore.data.tables.titles import titles_by_code
from tests.io.readers.test_ratings_files import read, rows

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FRAME = pd.DataFrame({"user": ["a", "b", "a"], "item": [1, 1, 2], "rating": [5, 3, 4]})
ROWS = [("a", 1, 5), ("b", 1, 3), ("a", 2, 4)]


@pytest.mark.parametrize("write", ["to_parquet", "to_feather", "to_csv"])
@pytest.mark.parametrize("ids", [list("pqrs"), [9, 7, 8, 6]])
def test_a_stored_index_is_no_feature(write, ids, tmp_path):
    frame = pd.DataFrame({"id": ids, "x": [1.0, 2, 3, 4], "y": [5.0, 6, 7, 8]}).iloc[[0, 1, 3]]
    getattr(frame, write)(tmp_path / "table")
    assert read_matrix(tmp_path / "table").to_dict() == frame.set_index("id").to_dict()


def test_a_stored_index_is_no_rating_but_may_hold_the_users(tmp_path):
    FRAME.iloc[[2, 0, 1], :2].to_parquet(tmp_path / "clicks")
    assert not read_ratings(tmp_path / "clicks").has_values
    FRAME.set_index("user").to_parquet(tmp_path / "indexed")
    assert rows(read_ratings(tmp_path / "indexed")) == ROWS
    FRAME.iloc[:, 1:].rename_axis("user").to_parquet(tmp_path / "range")
    assert read_ratings(tmp_path / "range").users.tolist() == [0, 1, 2]


def test_parts_may_differ_in_type_and_are_read_in_natural_order(tmp_path):
    for number in range(12):
        part = {"user": [number], "item": ["x" if number else 7], "rating": [number or 0.5]}
        pd.DataFrame(part).to_parquet(tmp_path / f"part.{number}.parquet")
    assert rows(read_ratings(tmp_path)) == [(0, "7", 0.5), *((n, "x", n) for n in range(1, 12))]
    FRAME.iloc[:, :2].to_parquet(tmp_path / "part.12.parquet")
    with pytest.raises(ValueError, match=r"part\.12\.parquet lacks the column 'rating'"):
        read_ratings(tmp_path)


def test_unrelated_files_are_not_joined(tmp_path):
    for name in ("train", "test"):
        FRAME.to_csv(tmp_path / f"{name}.csv")
    with pytest.raises(ValueError, match="parts of one table"):
        read_ratings(tmp_path)


def test_an_unused_category_is_no_item(tmp_path):
    items = pa.DictionaryArray.from_arrays([0, 2], ["7", "unused", "8"])
    stars = pa.DictionaryArray.from_arrays([0, 0], ["4", "bad"])
    pq.write_table(pa.table({"user": [1, 2], "item": items, "rating": stars}), tmp_path / "file")
    assert read_ratings(tmp_path / "file").item_index.ids.tolist() == [7, 8]


def test_a_delta_table_is_refused_once_rows_were_replaced(tmp_path):
    FRAME.to_parquet(tmp_path / "old.parquet")
    (log := tmp_path / "_delta_log").mkdir()
    (log / f"{0:020}.json").write_text(json.dumps({"add": {"path": "old.parquet"}}))
    assert rows(read_ratings(tmp_path)) == ROWS
    FRAME.assign(rating=1).to_parquet(tmp_path / "new.parquet")
    actions = [{"remove": {"path": "old.parquet"}}, {"add": {"path": "new.parquet"}}]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    for reader in (read_ratings, read_matrix):
        with pytest.raises(ValueError, match="Delta Lake"):
            reader(tmp_path)


@pytest.mark.parametrize("orient", [None, "index", "values"])
def test_json_from_pandas(orient):
    assert rows(read(FRAME.to_json(orient=orient))) == ROWS


def test_json_of_ratings_by_user_is_not_read_as_columns():
    with pytest.raises(ValueError, match=r"not a table"):
        read(json.dumps({"ann": {"Up": 5}, "bob": {"Heat": 3}, "cy": {"Up": 1}}))
    with pytest.raises(ValueError, match=r"wide"):
        read(json.dumps({user: {"Up": 5, "Heat": 3} for user in ("ann", "bob", "cy")}))


def test_clicks_with_iso_times_and_no_header():
    clicks = read("1,10,2024-01-31T10:00:00Z\n")
    assert not clicks.has_values and clicks.times == np.datetime64("2024-01-31T10:00")


@pytest.mark.parametrize(
    ("cell", "time_format", "expected"),
    [
        ("31/01/2024 10:00:01.250", "%d/%m/%Y %H:%M:%S.%f", "2024-01-31T10:00:01.25"),
        ("01/03/2024 10:00 +0100", "%d/%m/%Y %H:%M %z", "2024-03-01T09:00"),
        ("20240229", "%Y%m%d", "2024-02-29"),
        ("31/01/2024 10:00:01.250", None, "2024-01-31T10:00:01.25"),
        ("1/31/2024 12:30:00 PM", None, "2024-01-31T12:30"),
        ("Tue Oct 31 10:00:00 -0700 2017", None, "2017-10-31T17:00"),
        ("March 4, 2021", None, "2021-03-04"),
        ("04-Mar-21", None, "2021-03-04"),
        ("2024-01-31T10:00:00.123456789+05:30", None, "2024-01-31T04:30:00.123456"),
        ("30/02/2024", "%d/%m/%Y", None),
        ("31/04/2024 10:00", "%d/%m/%Y %H:%M", None),
        ("29 Feb 2023", None, None),
        ("2024-02-30T10:00:00Z", None, None),
        ("2024-01-31 25:00", None, None),
    ],
)
def test_times_are_the_same_from_a_file_and_a_frame(cell, time_format, expected):
    frame = pd.DataFrame({"user": [1], "item": [2], "time": [cell]})
    for reader, given in ((read, frame.to_csv()), (lrcore.Ratings.from_frame, frame)):
        if expected:
            assert reader(given, time_format=time_format).times == np.datetime64(expected)
        else:
            with pytest.raises(ValueError, match="not a real date"):
                reader(given, time_format=time_format)


@pytest.mark.parametrize("missing", [-1, -1.0, "-1", [-1, "?"]])
def test_a_number_marks_missing_ratings_and_no_ids(missing):
    frame = pd.DataFrame({"user": [-1, 2], "item": [3, 4], "rating": [-1.5, -1.0]})
    for content in (frame.to_csv(), frame.to_csv(sep=";", decimal=","), frame.to_parquet()):
        with pytest.warns(UserWarning, match="1 of 2 rows"):
            assert rows(read(content, missing=missing)) == [(-1, 3, -1.5)]
        assert np.isnan(read_matrix(io.StringIO("a,b\n1,-1.00\n"), missing=missing)["b"][0])


@pytest.mark.parametrize(
    "content",
    [
        "user,Up,Heat\nann,5,3\n",
        "user,Up,Heat,Alien\nann,5,3,\n",
        ",Up,Heat,Alien\nann,5,3,\nbob,,,\n",
        "name,Up,Heat\nann,5,3\nbob,,\n",
    ],
)
def test_a_wide_table_is_refused_until_it_is_stated(content):
    with pytest.raises(ValueError, match='layout="wide"'):
        read(content, header=True)
    assert rows(read(content, layout="wide")) == [("ann", "Up", 5), ("ann", "Heat", 3)]


@pytest.mark.parametrize(
    "content", ["0 12 7 31\n1 7 3 2\n", "0 12 7 31\n1 7\n2\n", "0,12,31\n1,7,14\n", "0 1 2 3 4\n"]
)
def test_lists_of_items_are_refused_until_they_are_stated(content):
    with pytest.raises(ValueError, match='layout="lists"'):
        read(content)
    lines = [list(map(int, line.replace(",", " ").split())) for line in content.splitlines()]
    expected = [(user, item, 1) for user, *items in lines for item in items]
    assert rows(read(content, layout="lists")) == expected


def test_one_rating_for_each_user_is_not_a_list():
    assert rows(read("0\t25\t5\t978824351\n1\t133\t3\t978300174\n"))[1] == (1, 133, 3, 978300174)
    assert rows(read("0 25 500\n1 133 30\n", layout="long"))[1] == (1, 133, 30)


@pytest.mark.parametrize("gap", ["", "NA", "\\N", "None"])
def test_rows_without_a_customer_are_counted_and_can_be_left_out(gap):
    content = f"CustomerID,StockCode\n1,a\n{gap},b\n2.0,c\n3,c\n"
    with pytest.raises(ValueError, match=r"line 3.*1 of 4 rows.*drop_missing=True"):
        read(content)
    with pytest.warns(UserWarning, match="1 of 4 rows"):
        assert rows(read(content, drop_missing=True)) == [(1, "a", 1), (2, "c", 1), (3, "c", 1)]


def test_the_plain_title_is_preferred_in_files_and_frames():
    frame = pd.DataFrame({"original_title": ["Là-haut"], "title": ["Up"], "movieId": [7]})
    assert read_titles(io.StringIO(frame.to_csv())) == {7: "Up"}
    for table in (frame, frame.set_index("movieId"), pa.table(frame)):
        assert titles_by_code(table, IdIndex([3, 7])).tolist() == [None, "Up", None]


@pytest.mark.parametrize("names", [("train.svm", "test.svm"), ("a9a.t", "a9a")])
def test_libsvm_files_of_one_set_share_their_columns(names, tmp_path):
    (tmp_path / names[0]).write_text("1 0:1 2:3\n")
    (tmp_path / names[1]).write_text("1 1:2 3:4\n")
    (tmp_path / "other.svm").write_text("1 1:2 9:4\n")
    found = [read_matrix(tmp_path / name).toarray().tolist() for name in names]
    assert found == [[[1, 0, 3, 0]], [[0, 2, 0, 4]]]
    alone = read_matrix(io.StringIO("1 1:2\n"), n_features=3, zero_based=True)
    assert alone.toarray().tolist() == [[0, 2, 0]]
    with pytest.raises(ValueError, match="n_features=3"):
        read_matrix(tmp_path / "other.svm", n_features=3)


def test_libsvm_with_several_labels():
    matrix, labels = read_matrix(io.StringIO("1,4 3:0.5\n 1:2\n2 2:1\n"), return_labels=True)
    assert matrix.toarray().tolist() == [[0, 0, 0.5], [2, 0, 0], [0, 1, 0]]
    assert labels.tolist() == [(1, 4), (), (2,)]


def test_a_table_between_lines_that_start_with_an_exclamation_mark():
    notes = '!Sample_title\t"a"\t"b"\n\n' * 150 + "!table_begin\n"
    content = notes + '"ID_REF"\t"A"\t"B"\n"p1"\t1\t2\n"p2"\t3\t4\n!table_end\n'
    assert read_matrix(io.StringIO(content)).loc["p2"].to_dict() == {"A": 3, "B": 4}
    assert read("!!!,a\nb,c\n").users.tolist() == ["!!!", "b"]


def test_the_numbers_that_pandas_gives_unnamed_columns_are_no_row():
    assert rows(read(FRAME.set_axis(range(3), axis=1).to_csv(index=False))) == ROWS
    assert rows(read(FRAME.set_axis(range(3), axis=1).to_csv())) == ROWS
    assert len(read("0,1,2\n0,2,5\n")) == 2


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("name", ["user", None])
def test_a_saved_pivot_with_numbered_items_is_wide(name, turned):
    wide = FRAME.assign(item=[10, 10, 20]).pivot(index="user", columns="item", values="rating")
    content = (wide.T if turned else wide.rename_axis(name)).to_csv()
    with pytest.raises(ValueError, match=r"wide|header"):
        read(content)
    found = rows(read(content, layout="wide"))
    assert sorted(found) == [("a", 10, 5), ("a", 20, 4), ("b", 10, 3)]


@pytest.mark.parametrize(
    "content",
    [
        "0\t12,7\n1\t5,6\n",
        'user,items\n0,"[12, 7]"\n1,"[5, 6]"\n',
        "0,12 7\n1,5 6\n",
        "0 12 7\n1 5 6\n",
    ],
)
def test_lists_of_items_in_other_dress(content):
    with pytest.raises(ValueError, match='layout="lists"'):
        read(content)
    assert rows(read(content, layout="lists")) == [(0, 12, 1), (0, 7, 1), (1, 5, 1), (1, 6, 1)]


@pytest.mark.parametrize(
    "content",
    [
        "id,user_id,item_id\n8,1,2\n9,1,3\n",
        "user,item\n1,2\nuser,item\n1,3\n",
        '"user" "item"\n"1" 1 2\n"2" 1 3\n',
        "1.000e+00 2.000e+00\n1.000e+00 3.000e+00\n",
    ],
)
def test_what_an_export_adds_is_no_data(content):
    assert rows(read(content)) == [(1, 2, 1), (1, 3, 1)]


def test_rounded_ids_are_announced():
    with pytest.warns(UserWarning, match="line 2.*rounded"):
        read("user,isbn\n1,9.78E+12\n2,123\n")
    with pytest.warns(UserWarning, match="rounded"):
        lrcore.Ratings.from_frame(pd.DataFrame({"user": [2.0**60], "item": [1]}))


def test_a_column_of_lists_is_refused_by_name():
    with pytest.raises(ValueError, match="item ids must be one column"):
        read(pd.DataFrame({"user": [1], "item": [[2, 3]]}).to_parquet())


def test_a_header_may_name_a_column_0():
    counts = FRAME.groupby(["user", "item"]).size().reset_index()
    for index in (False, True):
        with pytest.warns(UserWarning, match="'0' is taken as the rating"):
            assert rows(read(counts.to_csv(index=index))) == [("a", 1, 1), ("a", 2, 1), ("b", 1, 1)]


def test_numbered_columns_above_numbers():
    frame = pd.DataFrame([[1, 10, 5], [2, 11, 3]])
    assert rows(read(frame.to_csv())) == [(1, 10, 5), (2, 11, 3)]
    with pytest.warns(UserWarning, match="header="):
        read(frame.to_csv(index=False))


def test_days_without_separators_are_no_ratings():
    clicks = read("1,10,20240131\n1,11,20240201\n")
    assert not clicks.has_values and clicks.times.tolist() == [20240131, 20240201]


def test_a_held_out_rating_for_each_user_is_not_a_list():
    expected = [(user, 100 + user, 1 + user % 5) for user in range(30)]
    assert rows(read("".join("{} {} {}\n".format(*row) for row in expected))) == expected


def test_ids_with_exponents():
    assert read("user,item\n99999,1\n1e+05,1\n").users.tolist() == [99999, 100000]
    with pytest.warns(UserWarning, match="rounded"):
        read("user,item\n99999,1\n1.23457e+06,1\n")


def test_ids_with_fractions_in_a_typed_file():
    assert read(FRAME.assign(item=[1.5, 2, 2]).to_parquet()).items.tolist() == ["1.5", "2", "2"]


def test_copies_and_failed_writes_add_no_rows(tmp_path):
    FRAME.to_parquet(tmp_path / "part.0.parquet")
    FRAME.to_parquet(tmp_path / "part.0.parquet.bak")
    with pytest.warns(UserWarning, match=r"left out.*\.bak"):
        assert rows(read_ratings(tmp_path)) == ROWS
    (log := tmp_path / "_delta_log").mkdir()
    (log / f"{0:020}.json").write_text(json.dumps({"add": {"path": "part.0.parquet"}}))
    FRAME.to_parquet(tmp_path / "never-committed.parquet")
    with pytest.raises(ValueError, match="Delta Lake"):
        read_ratings(tmp_path)


@pytest.mark.parametrize("multilabel", [False, True])
def test_libsvm_agrees_with_scikit_learn(multilabel, monkeypatch):
    monkeypatch.setattr("lrcore.io.readers.libsvm._RUN_BYTES", 40)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 9)) * (rng.random((60, 9)) < 0.3) * 10.0 ** rng.integers(-9, 9, 9)
    y = rng.integers(2, size=(60, 3)) if multilabel else rng.normal(size=60)
    options = {"multilabel": multilabel, "zero_based": True}
    dump_svmlight_file(
        X,
        y,
        file := io.BytesIO(),
        comment="a\n" * 50,
        query_id=None if multilabel else range(60),
        **options,
    )
    content = file.getvalue() + b"\n+1\t2:+.5  3:1e3 # 4:1\r\n"
    expected, labels = load_svmlight_file(io.BytesIO(content), **options)
    found, found_labels = read_matrix(io.BytesIO(content), return_labels=True)
    assert np.array_equal(found.toarray(), expected.toarray())
    assert found_labels.tolist() == list(labels)


@pytest.mark.parametrize("line", ["1 3:1 2:1", "1 2:1 2:1", "1 -2:1", "1 2:1 3", "1 2:x", "x 2:1"])
def test_damaged_libsvm_is_refused(line):
    with pytest.raises(ValueError, match="the file"):
        read_matrix(io.StringIO(f"1 1:1\n{line}\n"))


def test_a_column_named_as_an_id_is_no_item_of_a_wide_table():
    assert rows(read("userID,friendID,w\n1,2,5\n2,3,4\n")) == [(1, 2, 5), (2, 3, 4)]
