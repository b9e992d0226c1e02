"""Makes PyTorch's CPU device as strict as a GPU, and counts what would cross to the host."""

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from lrcore._ops.pytorch import doors

FEW = 16  # values that still count as scalars
_FACTORIES = {
    *("arange", "as_tensor", "asarray", "empty", "eye", "full", "linspace", "ones", "rand"),
    *("randint", "randn", "randperm", "sparse_coo_tensor", "sparse_csr_tensor", "tensor"),
    *("tril_indices", "triu_indices", "zeros"),
}
_EXITS = {"numpy", "cpu", "__array__"}
_WAITS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "equal"}
_UNFILLED = {"empty", "empty_like", "new_empty"}
_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "mv", "addmm", "baddbmm", "einsum"}


def _leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value]


class Watch(TorchFunctionMode):
    """`transfers` has the size of each array that was copied, and `waits` counts scalars read."""

    def __init__(self):
        super().__init__()
        self.transfers, self.waits, self._in_door = [], 0, False

    def _door(self, door):
        def counted(array, *args):
            if not isinstance(array, torch.Tensor):
                self.transfers += [array.size] * (array.size > FEW)
            self._in_door = True
            try:
                return door(array, *args)
            finally:
                self._in_door = False

        return counted

    def __enter__(self):
        self._doors = doors.upload, doors.download, doors.adopt
        doors.upload, doors.download, doors.adopt = map(self._door, self._doors)
        return super().__enter__()

    def __exit__(self, *error):
        doors.upload, doors.download, doors.adopt = self._doors
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), options=None):
        name, options = getattr(function, "__name__", ""), options or {}
        if not self._in_door:
            self._check(name, args, options)
        result = function(*args, **options)
        if name in _UNFILLED:  # fresh host memory is often zero, and a GPU's seldom is
            result.untyped_storage().fill_(1 if result.dtype == torch.bool else 0x7F)
        return result

    def _check(self, name, args, options):
        leaves = _leaves([args, options])
        assert not any(isinstance(leaf, np.ndarray) for leaf in leaves), f"{name} got a host array"
        assert name not in _EXITS, f"{name} leaves the device outside the doors"
        assert name not in _FACTORIES or options.get("device"), f"{name} was given no device"
        if name in _PRODUCTS:
            tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
            assert all(t.is_floating_point() for t in tensors), "CUDA has no product of integers"
        self.waits += name in _WAITS
        size = args[0].numel() if name == "tolist" else len(leaves) if name == "tensor" else 0
        self.transfers += [size] * (size > FEW)
