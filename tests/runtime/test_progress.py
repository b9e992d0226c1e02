import builtins

import pytest

from lrcore._runtime.progress import progress


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("notebook", [False, True])
def test_a_bar_goes_to_standard_error_only_when_asked_for(notebook, capsys, monkeypatch):
    if notebook:
        shell = type("ZMQInteractiveShell", (), {})
        monkeypatch.setattr(builtins, "get_ipython", shell, raising=False)
    assert list(progress(range(3), "Quiet", False)) == list(progress(range(3), "Shown", True))
    out, err = capsys.readouterr()
    assert not out and "Shown" in err and "3/3" in err and "Quiet" not in err


def test_a_bar_ends_full_when_the_loop_ends_early(capsys):
    for step in progress(range(200), "Early", True):
        if step == 15:
            break
    assert "16/16" in capsys.readouterr().err
