import pytest
import torch

from lrcore._ops.pytorch import doors, tensors

from .watch import Watch

_CUDA = pytest.param(
    "cuda",
    marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")],
)


@pytest.fixture
def watch():
    with Watch() as watching:
        yield watching


@pytest.fixture(params=["torch:cpu", _CUDA])
def device(request, watch):
    """Each device that is there, under watch."""
    return request.param


@pytest.fixture
def shrink(monkeypatch):
    """shrink(n) leaves every device n bytes of memory, so that small inputs stream in tiles."""

    def to(n_bytes):
        monkeypatch.setattr(doors, "free_memory", lambda name: n_bytes)
        monkeypatch.setattr(tensors, "total_memory", lambda device: n_bytes)

    return to
