"""Full precision while lrcore computes, whatever the caller has told PyTorch."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

_PRODUCTS = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]


class _Float32Products:
    """Turns TF32 and its like off. The setting is global, so the last thread out restores it."""

    def __init__(self) -> None:
        self.lock, self.inside = threading.Lock(), 0
        self.lowered: dict[Any, str] = {}

    def __enter__(self) -> None:
        with self.lock:
            self.inside += 1
            for products in _PRODUCTS:
                if (precision := products.fp32_precision) not in ("none", "ieee"):
                    self.lowered[products] = precision
                    products.fp32_precision = "ieee"

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.inside -= 1
            while self.lowered and not self.inside:
                products, precision = self.lowered.popitem()
                # A setting that came from `torch.backends.fp32_precision` goes on following it.
                products.fp32_precision = "none"
                if products.fp32_precision != precision:
                    products.fp32_precision = precision


_float32_products = _Float32Products()


@contextmanager
def _without_autocast() -> Iterator[None]:
    with (
        _float32_products,
        torch.autocast("cuda", enabled=False),
        torch.autocast("cpu", enabled=False),
    ):
        yield


def full_precision() -> AbstractContextManager[None]:
    casts = torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu")
    return _without_autocast() if casts else _float32_products
