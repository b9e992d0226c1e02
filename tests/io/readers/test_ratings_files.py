import bz2
import gzip
import io
import json
import lzma

import numpy as np
import pandas as pd
import pytest

from bench import data
from lrcore import read_ratings, read_titles

pytestmark = pytest.mark.filterwarnings("error")
ROWS = [("007", 10, 4.5, 978300760), ("7", 10, 0.0, 978300761), ("Zoë", 20, -3.0, 978300762)]
NAMES = ["user", "item", "rating", "time"]


def text(row="{},{},{},{}\n", header="userId,movieId,rating,timestamp\n"):
    return header + "".join(row.format(*cells) for cells in ROWS)


def read(content, **options):
    return read_ratings(
        io.BytesIO(content.encode() if isinstance(content, str) else content), **options
    )


def rows(ratings):
    columns = [ratings.users, ratings.items, ratings.values, ratings.times]
    return list(zip(*(column.tolist() for column in columns if column is not None), strict=True))


RECORDS = [dict(zip(NAMES, cells, strict=True)) for cells in ROWS]
SAME = {
    "clean": text(),
    "no header": text(header=""),
    "no header, time before rating": text("{0},{1},{3},{2}\n", ""),
    "tabs": text().replace(",", "\t"),
    "colons": text("{}::{}::{}::{}\n", ""),
    "bars": text().replace(",", "|"),
    "spaces": text("{} {} {} {}\n", ""),
    "aligned": text("  {:6}  {:4} {:6} {} \n", " user   item rating  time\n"),
    "aligned and quoted": text(' "{}"  {} {}   {} \n', '"user" "item" "rating" "time"\n'),
    "decimal commas": text().replace(",", ";").replace(".", ","),
    "quoted decimal commas": text('{},{},"{}",{}\n').replace(".", ","),
    "column order": text("{3},{2},{1},{0}\n", "DATE,Stars,Product ID,customer_id\n"),
    "extra columns": text('{},"a,\nb",{},{},{}\n', "user,review,item,rating,time\n"),
    "byte-order mark": "\ufeff" + text(),
    "windows": text().replace("\n", "\r\n"),
    "old mac": text().replace("\n", "\r"),
    "no last line end": text().rstrip(),
    "empty rows": text().replace("\n", "\n\n,,,\n  \n"),
    "title": "Ratings, March\n\n" + text(),
    "padded title": "Ratings,,,\nExported,2024,,\n,,,\n" + text(),
    "comments": "# made in 2024\n" + text("{} {} {} {}\n", ""),
    "commented header": text("{} {} {} {}\n", "# user item rating time\n"),
    "sep line": "sep=;\n" + text().replace(",", ";"),
    "padded": text(' "{}" , {} ,  {}, {}\n', "user , item, rating ,time\n"),
    "trailing separator": text("{},{},{},{},\n"),
    "row numbers": text("9,{},{},{},{}\n", ",user,item,rating,time\n"),
    "ids written as floats": text("{},{}.0,{},{}\n"),
    "gzip": gzip.compress(text().encode()),
    "bzip2": bz2.compress(text().encode()),
    "xz": lzma.compress(text().encode()),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json of mixed types": "\n".join(map(json.dumps, RECORDS)).replace('"7"', "7"),
    "json array": json.dumps(RECORDS, indent=1),
    "parquet": pd.DataFrame(RECORDS).to_parquet(),
    "parquet of categories": pd.DataFrame(RECORDS).astype("category").to_parquet(),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_form_gives_the_same_rows(content, tmp_path):
    file = tmp_path / "ratings [1]*.dat"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    assert rows(read_ratings(file)) == rows(read(content)) == ROWS


@pytest.mark.parametrize(
    "content", ["a,x\nb,y\n", "User\tItem\na\tx\nb\ty\n", "a x 978300760\nb y 978300761\n"]
)
def test_files_without_ratings_hold_clicks(content):
    clicks = read(content)
    assert not clicks.has_values
    assert [row[:3] for row in rows(clicks)] == [("a", "x", 1), ("b", "y", 1)]


def test_numbers_may_mix_tabs_and_spaces():
    assert rows(read("1 2\t3,5\n4\t5  6\n7 8\t9\n")) == [(1, 2, 3.5), (4, 5, 6), (7, 8, 9)]


def test_a_late_cell_is_not_retyped():
    ratings = read("7,1,4\n" * 5000 + f"007,{2**53 + 1},3.5\n")
    assert rows(ratings[-2:]) == [("7", 1, 4), ("007", 2**53 + 1, 3.5)]
    records = '{"user": 7, "item": 1, "rating": 4}\n' * 200
    assert rows(read(records + f'{{"user": {2**70}, "item": 1, "rating": 3.5}}')[-1]) == [
        (str(2**70), 1, 3.5)
    ]


def test_markers_and_quotation_marks_in_ids_are_text():
    assert read("user,item\nNA,null\n").users.tolist() == ["NA"]
    assert read('1\t"Weird Al" Yankovic\t3\n2\t12" mix\t4\n').items.tolist() == [
        '"Weird Al" Yankovic',
        '12" mix',
    ]


def test_empty_ratings_are_counted():
    with pytest.warns(UserWarning, match="3 of 4 rows .* line 3"):
        ratings = read("user,item,rating\n1,1,5\nx,2,\n3,3,NA\n4,4,?\n", missing="?")
    assert rows(ratings) == [(1, 1, 5)]


@pytest.mark.parametrize(
    "dates",
    [
        ("2021-03-14", "2021-01-02T00:00:00"),
        ("2021-03-14T01:00:00+01:00", "2021-01-02 00:00:00.000 UTC"),
        ("14/03/2021", "02/01/2021"),
        ("3/14/21 12:00 AM", "1/2/21 0:00"),
        ("14.03.2021", "02.01.2021"),
        ("14 Mar 2021", "2 Jan 2021"),
    ],
)
def test_dates(dates):
    ratings = read("user,item,rating,date\n" + "".join(f"1,2,3,{date}\n" for date in dates))
    assert (ratings.times == np.array(["2021-03-14", "2021-01-02"], "datetime64")).all()


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("u;i;plays\n1;2;1,234\n", "line 2.*'1,234'.*decimal=", {"decimal": "."}, (1, 2, 1234)),
        ("u;i;plays\n1;2;1.234\n", "line 2.*'1.234'.*decimal=", {"decimal": ","}, (1, 2, 1234)),
        (
            "1,2,3,01/02/2024\n",
            "line 1.*01/02/2024.*time_format=",
            {"time": False, "rating": 2},
            None,
        ),
        ("user,item,a,b\n1,2,3,4\n", "rating=", {"rating": "b"}, (1, 2, 4)),
        ("user,item,score,stars\n1,2,3,4\n", "'score' and 'stars'", {"rating": 3}, (1, 2, 4)),
        ("4.5,1,2\n", "'4.5'.*user=", {"user": 1, "item": 2}, (1, 2, 4.5)),
        ("ann,book\nbob,pen\n", "line 1.*header=", {"header": False}, ("ann", "book", 1)),
        ("é,1,2\n".encode("cp1252"), "line 1.*encoding=", {"encoding": "cp1252"}, ("é", 1, 2)),
        ("é,1,2\r\n".encode("utf-16"), "encoding=", {"encoding": "utf-16"}, ("é", 1, 2)),
        ("a~b~2\n", "sep=", {"sep": "~"}, ("a", "b", 2)),
    ],
)
def test_the_option_in_the_message_settles_it(content, message, options, expected):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert rows(read(content, **options))[0] == (expected or (1, 2, 3))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nuser,item,rating\n\n1,1,5\n2,2,good\n", "line 6, column 'rating': 'good'"),
        ("1,1,5\n" * 200 + "2,2\n", "line 201: '2,2' has 2 cells"),
        ("user,item,rating\n1,7,4,5\n2,8,3,5\n", "line 2.*4 cells"),
        ("1,1\n1,1,5\n2,2,5\n", "line 1"),
        ("user,item,rating\n1,,5\n", "line 2, column 'item'"),
        ("user,item,rating\n1,2,inf\n", "line 2.*finite"),
        ("u;i;r\n1;1;1,5\n2;2;2.5\n", "decimal mark"),
        ("1,a\n" * 200 + '2,"b\n3,c\n', "line 201: a quotation mark"),
        ("1,2,3,2021-02-30\n", "line 1.*real date"),
        ("1,2,3,30/02/2021\n", "line 1.*date"),
        ('{"user": 1, "item": 2}\n{"user": 1,\n', "line 2"),
        ("user,item,rating\n", "no rows"),
        ("\n", "empty"),
        (gzip.compress(b"1,2,3\n" * 99)[:-9], "ended"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_errors_name_the_file_and_the_place(content, message, tmp_path):
    file = tmp_path / "bad.csv"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(ValueError, match=f"bad.csv.*{message}"):
        read_ratings(file)


def test_guesses_are_announced():
    with pytest.warns(UserWarning, match="taken as a header"):
        assert len(read("who,what,how\n1,2,3\n")) == 1
    with pytest.warns(UserWarning, match="'price' is taken as the rating"):
        assert read("user,item,price\n1,2,3\n").values.tolist() == [3]
    with pytest.warns(UserWarning, match="line 2.*accents"):
        assert read("\u00e9,1\ne\u0301,1\n").n_users == 2


def test_matrix_market_keeps_the_files_numbers():
    banner = "%%MatrixMarket matrix coordinate {} general\n% note\n5 5 2\n"
    assert rows(read(banner.format("real") + "3 1 0\n1 2 4.5")) == [(3, 1, 0), (1, 2, 4.5)]
    assert not read(banner.format("pattern") + "3 1\n1 2\n").has_values
    with pytest.raises(ValueError, match="line 5"):
        read(banner.format("integer") + "3 1 0\n1 2 4.5\n")


def test_netflix_files_and_folders(tmp_path):
    movies = ["1:\n5,3,2005-09-06\n6,4,2005-05-13\n", "2:\r\n5,1,2004-01-02\r\n"]
    for number, movie in enumerate(movies):
        (tmp_path / f"mv_{number}.txt").write_bytes(movie.encode())
    folder = rows(read_ratings(tmp_path))
    assert [row[:3] for row in folder] == [(5, 1, 3), (6, 1, 4), (5, 2, 1)]
    assert rows(read("".join(movies))) == folder
    assert rows(read("1:\n5\n6\n")) == [(5, 1, 1), (6, 1, 1)]

    (tmp_path / "probe.txt").write_text("1:\n5\n")
    (tmp_path / "mv_2.txt").write_text("3:\n5,1,2004-01-02\n6,x,2004-01-02\n")
    with (
        pytest.warns(UserWarning, match="probe.txt"),
        pytest.raises(ValueError, match=r"mv_2.txt, line 3"),
    ):
        read_ratings(tmp_path)


def test_a_folder_of_parquet_parts(tmp_path):
    pd.DataFrame(RECORDS).to_parquet(tmp_path, partition_cols=["item"])
    assert sorted(rows(read_ratings(tmp_path))) == ROWS


def test_titles():
    for content in (
        'name,id\n"Up, up",1\n',
        "1|Up, up|1995\n2|Heat|1995\n",
        'movieId,title,genres\n1,"Up, up",A|B\n',
        'product_id,maker,label\n1,69,"Up, up"\n',
    ):
        assert read_titles(io.StringIO(content))[1] == "Up, up"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ml-100k/u.data", {"sep": "\t", "header": None}),
        ("ml-latest-small/ratings.csv", {}),
        ("filmtrust/ratings.txt", {"sep": " ", "header": None}),
        ("lastfm/user_artists.dat", {"sep": "\t"}),
    ],
)
def test_real_files_agree_with_pandas(name, options):
    expected = pd.read_csv(data.path(name), **options).to_numpy()
    assert np.array_equal(read_ratings(data.path(name)).to_frame().to_numpy(), expected)


def test_a_file_that_unpacks_past_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr("lrcore._runtime.memory.memory_limit", lambda: 2**26)
    with pytest.raises(MemoryError, match="unpacking"):
        read(gzip.compress(b"1,2,3\n" * 2**20, 1) * 8)


def test_a_header_of_unknown_words_above_text_is_never_a_click():
    names = ["ann", "bob", "cy", "di", "ed"]
    clicks = "".join(f"{name},{item}\n" for name in names for item in ("tea", "jam", "oat", "rye"))
    with pytest.warns(UserWarning, match="is taken as a header"):
        assert len(read_ratings(io.StringIO("who,what\n" + clicks))) == 20
    for text in ("Kunde,Artikel\n" + clicks, "Kunde,Artikel\nu1,p7\nu2,p9\n"):
        with pytest.raises(ValueError, match="may be a header or a row"):
            read_ratings(io.StringIO(text))
    assert len(read_ratings(io.StringIO("flo,fig\n" + clicks * 10 + "flo,tea\n"))) == 202
    assert len(read_ratings(io.StringIO("flo,fig\nann,tea\nann,jam\n"))) == 3


@pytest.mark.parametrize("late", ["007", "0x7", "+7", "9" * 20, "x"])
def test_one_late_id_that_is_no_plain_integer_keeps_all_as_text(late):
    rows = "".join(f"{user},0\n" for user in [*range(300), late])
    ratings = read_ratings(io.StringIO("user,item\n" + rows))
    assert ratings.users[[7, -1]].tolist() == ["7", late] and ratings.items.dtype == np.int64


def test_a_first_title_that_reads_like_a_heading_is_kept(tmp_path):
    (path := tmp_path / "movies.dat").write_text("1::The Name::Comedy\n2::Heat::Crime\n")
    assert read_titles(path) == {1: "The Name", 2: "Heat"}


@pytest.mark.parametrize("colon", [":", " : "])
def test_a_key_that_starts_late_in_json_lines_is_read(tmp_path, colon):
    records = [{"user": row, "item": row % 7} for row in range(3000)]
    records += [{"user": row, "item": 9, "rating": 4} for row in range(50)]
    lines = (json.dumps(record, separators=(",", colon)) for record in records)
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    with pytest.warns(UserWarning, match="3,000"):
        assert read_ratings(tmp_path / "log.jsonl").values.tolist() == [4] * 50
