import shlex

import pytest

import lrcore
from lrcore.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds ratings.csv; returns its output and errors."""
    monkeypatch.chdir(tmp_path)
    lrcore.datasets.make_ratings(60, 40, 1200).to_frame().to_csv("ratings.csv", index=False)

    def run(line, code=0):
        found = main(shlex.split(line))
        captured = capsys.readouterr()
        assert found == code, captured.err
        return captured

    return run
