"""PyTorch has no sparse factorisation, so on a device none is ever worth planning."""

import math

from ..tensors import Csr


def rough_work(matrix: Csr) -> float:
    return math.inf
