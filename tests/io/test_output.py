import signal
import subprocess
import sys

from lrcore.io.output import atomic_output

KILLED_WRITER = """
import os, sys
from lrcore.io.output import atomic_output
with atomic_output(sys.argv[1]) as temporary:
    temporary.write_text("half")
    os.kill(os.getpid(), 9)
"""


def test_killed_writers_leave_no_pile_of_files(tmp_path):
    for night in range(2):
        done = subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / f"{night}.npz"])
        assert done.returncode == -signal.SIGKILL and len(list(tmp_path.iterdir())) == 1
    (tmp_path / ".lrcore-notes").touch()
    with atomic_output(tmp_path / "model.npz") as temporary:
        temporary.write_text("whole")
    assert {path.name for path in tmp_path.iterdir()} == {".lrcore-notes", "model.npz"}


def test_a_living_writer_keeps_its_file(tmp_path):
    with atomic_output(tmp_path / "slow") as slow:
        slow.write_text("slow")
        with atomic_output(tmp_path / "quick") as quick:
            quick.write_text("quick")
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["quick", "slow"]
