"""`read_features`."""

import io
import lzma

import numpy as np
import pandas as pd
import pytest

from lrcore import Features, read_features
from lrcore.data.features import encoded

FILMS = pd.DataFrame(
    {
        "movieId": [3, 1, 2, 7],
        "title": ["Léon (1994)", "Heat, The (1995)", "Up (2009)", "Alien (1979)"],
        "genres": ["Crime|Drama", "Crime|Drama", "Family|Comedy", "Horror|Drama"],
        "minutes": [110.5, 170, None, 117],
    }
)
EXPECTED = Features.from_frame(FILMS)


def joined(separator):
    rows = FILMS.astype(object).fillna("").astype(str).to_numpy()
    return "\n".join(map(separator.join, rows))


@pytest.mark.parametrize(
    "content",
    [
        FILMS.to_csv(index=False).encode(),
        FILMS.to_csv().encode(),
        FILMS.to_csv(index=False).replace("Crime", "Ｃrime", 1).encode() + b",,,\n",
        FILMS.to_csv(index=False, sep=";", decimal=",").encode("utf-8-sig"),
        FILMS[["title", "movieId", "genres", "minutes"]].to_csv(index=False, sep="\t").encode(),
        FILMS.to_json(orient="records", lines=True).encode(),
        FILMS.assign(genres=FILMS["genres"].str.split("|")).to_json(orient="records").encode(),
        FILMS.assign(genres=FILMS["genres"].str.split("|")).to_csv(index=False).encode(),
        FILMS.assign(genres=FILMS["genres"].str.split("|")).set_index("movieId").to_parquet(),
        joined("::").encode(),
        lzma.compress(joined("\t").encode()),
    ],
    ids=range(11),
)
def test_every_form_gives_the_same_features(content):
    found = read_features(io.BytesIO(content))
    assert found.ids.tolist() == [3, 1, 2, 7]
    np.testing.assert_allclose(found.matrix.toarray(), EXPECTED.matrix.toarray())


def test_another_encoding_is_named_and_not_guessed():
    content = joined("::").encode("latin-1")
    with pytest.raises(ValueError, match="encoding"):
        read_features(io.BytesIO(content))
    found = read_features(io.BytesIO(content), encoding="latin-1")
    np.testing.assert_allclose(found.matrix.toarray(), EXPECTED.matrix.toarray())


def test_bars_between_cells_and_between_tags():
    flags = read_features(io.StringIO("1|Up|01-Jan-1995||0|1\n2|Heat|05-Mar-1997||1|0\n"))
    assert {"column 4", "column 5", "column 2 near 1997-03-05"} <= set(flags.names)
    tags = read_features(io.StringIO("1,a|b|c\n2,a|b|d\n3,b|c|d\n"))
    assert tags.names == [f"column 1={tag}" for tag in "abcd"]


def test_a_header_of_unknown_words_is_said():
    with pytest.warns(UserWarning, match="is taken as a header"):
        assert len(read_features(io.StringIO("code,colour\nab,red\ncd,blue\n"))) == 2
    assert len(read_features(io.StringIO("ef,red\nab,red\ncd,blue\n"))) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a\n1,x\n2,y\n1,z\n", "line 4.*the id 1 is repeated"),
        ("id,a\n1,x\n,y\n", "line 3.*is no id"),
        ("id,a\n" + "".join(f"{at},0.5\n" for at in range(20)) + "20,#REF!", "id 20: '#REF!'"),
        ("id\n1\n2\n", "a column besides the ids"),
        ("id;a\n1;1.234\n2;2.345\n", "pass decimal="),
    ],
)
def test_unclear_files_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        read_features(io.StringIO(text))


@pytest.mark.parametrize("form", ["{} kg", "${}", "EUR {}", "{}%", "{} m²"])
def test_numbers_with_a_unit_are_numbers(form):
    cells = FILMS["minutes"].map(form.format, na_action="ignore")
    found = read_features(io.StringIO(FILMS.assign(minutes=cells).to_csv(index=False)))
    np.testing.assert_allclose(found.matrix.toarray(), EXPECTED.matrix.toarray())


def test_units_are_kept_apart():
    first = read_features(io.StringIO("id,weight\n1,2 kg\n2,500 g\n3,3kg\n4,\n"))
    named = [[first.names[at] for at in np.flatnonzero(row > 0)] for row in first.matrix.toarray()]
    assert named == [
        ["weight near 2 kg"],
        ["weight near 500 g"],
        ["weight in kg", "weight near 3 kg"],
        [],
    ]
    for cell in ("2 lb", "2"):
        with pytest.raises(ValueError, match=r"id 5: the cell has none of the units.*'g', 'kg'"):
            encoded(read_features(io.StringIO(f"id,weight\n5,{cell}\n")), first._fields)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("id,kind\n1,a\n2,b\nTotal,\n", [1, 2]),
        ("sku,price\nx,1.5\ny,2\nGrand Total,3.5\n", ["x", "y"]),
    ],
)
def test_a_row_of_totals_is_left_out(text, ids):
    with pytest.warns(UserWarning, match=r"line 4.*the last row holds totals"):
        assert read_features(io.StringIO(text)).ids.tolist() == ids


def test_an_item_may_be_called_total():
    assert read_features(io.StringIO("sku,price\nx,1.5\ny,2\nTotal,4\n")).ids[-1] == "Total"


def test_names_of_groups_may_stand_above_the_header():
    found = read_features(io.StringIO("Basics,,Details,\n" + FILMS.to_csv(index=False)))
    assert found.names == EXPECTED.names
