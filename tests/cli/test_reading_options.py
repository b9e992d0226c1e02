from pathlib import Path

import pytest

import lrcore
from lrcore.cli.options import MatrixOptions


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("user,Up,Heat\nann,5,3\nbob,0,4\n", "--layout wide --missing 0"),
        ("0 12 7\n1 7\n", "--layout lists"),
        ("user,item\n1,a\n,b\n2,a\n2,b\n", "--drop-missing"),
    ],
)
def test_a_flag_settles_the_file(run, content, flags):
    Path("file").write_text(content)
    run("fit file --model popular -o model.npz", 1)
    run(f"fit file --model popular -o model.npz {flags}")
    assert lrcore.load("model.npz")._history.nnz == 3


def test_libsvm_options_reach_the_reader(tmp_path):
    (tmp_path / "file").write_text("1 1:2\n")
    found = MatrixOptions(n_features=3, zero_based=True).read(tmp_path / "file")
    assert found.values.toarray().tolist() == [[0, 2, 0]]
