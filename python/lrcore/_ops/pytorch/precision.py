"""Full precision while lrcore computes, whatever the caller has told PyTorch."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_PRODUCTS = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]


class _Float32Products:
    """Turns TF32 and its like off. The setting is global, so the last thread out restores it."""

    def __init__(self) -> None:
        self.lock, self.inside = threading.Lock(), 0
        self.restore = ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            self.inside += 1
            for products in _PRODUCTS:
                if (precision := products.fp32_precision) not in ("none", "ieee"):
                    self.restore.callback(setattr, products, "fp32_precision", precision)
                    products.fp32_precision = "ieee"

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.inside -= 1
            if not self.inside:
                self.restore.close()


_float32_products = _Float32Products()


@contextmanager
def full_precision() -> Iterator[None]:
    with _float32_products, ExitStack() as stack:
        for kind in filter(torch.is_autocast_enabled, ("cuda", "cpu")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield
