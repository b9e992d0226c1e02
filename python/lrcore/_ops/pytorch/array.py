"""An array on a device that answers NumPy's calls, so that a solver runs there as it is written.

It never turns into a host array or meets one: that would be a hidden copy, and raises. A result
without axes comes back as a NumPy scalar, which waits for the device; `keepdims` avoids that.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from torch import Tensor

from ..csr import wrap
from ..devices import each_part
from .numpy_calls import CREATIONS, FUNCTIONS, elementwise
from .precision import full_precision
from .tensors import NUMPY_DTYPES, Csr, torch_dtype

_METHODS = {
    *("all", "any", "argmax", "argmin", "argsort", "clip", "copy", "cumsum", "diagonal", "max"),
    *("mean", "min", "nonzero", "ravel", "repeat", "std", "sum", "swapaxes", "take", "trace"),
    "var",
}
# Most arguments are of these types, which hold no array. A GPU waits while the others are searched.
_PLAIN = {bool, float, int, slice, str, type, type(None), np.ufunc}


def _tensors(value: Any) -> Any:
    if isinstance(value, DeviceArray):
        return value.tensor
    if type(value) in _PLAIN:
        return value
    if type(value) is tuple:
        return tuple(map(_tensors, value))
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError(f"a host array of shape {value.shape} met an array on a device")
    if isinstance(value, sp.csr_array):
        buffers = _tensors((value.data, value.indices, value.indptr))
        return Csr(buffers[0], buffers[1], buffers[2], value.shape)
    return each_part(_tensors, value)


def _arrays(value: Any) -> Any:
    if isinstance(value, Tensor):
        return DeviceArray(value) if value.ndim else NUMPY_DTYPES[value.dtype].type(value.item())
    if isinstance(value, Csr):
        buffers = _arrays((value.data, value.indices.int(), value.indptr.int()))
        return wrap(buffers[0], buffers[1], buffers[2], value.shape)
    return each_part(_arrays, value)


def run_form(form: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """`form` on the tensors inside its arguments, with its own tensors returned as arrays."""
    options = {name: _tensors(value) for name, value in options.items()}
    try:
        with full_precision():
            return _arrays(form(*map(_tensors, args), **options))
    except torch.OutOfMemoryError as error:
        raise MemoryError(f"the device ran out of memory: {error}") from None
    except torch.linalg.LinAlgError as error:
        raise np.linalg.LinAlgError(str(error)) from error


def _forwards(key: Any) -> tuple[tuple[Any, ...], list[int]]:
    """A key without backward slices, which PyTorch lacks, and the axes to flip first."""
    parts = [p.item() if isinstance(p, np.generic) else p for p in np.index_exp[key]]
    if any(isinstance(part, list) for part in parts):
        raise TypeError("a list as an index would be copied to the device; use an array there")
    backward = [i for i, part in enumerate(parts) if isinstance(part, slice) and part.step == -1]
    for axis in backward:
        if parts[axis] != slice(None, None, -1) or not all(type(p) is slice for p in parts[:axis]):
            raise TypeError("on a device, only whole leading axes can be reversed")
        parts[axis] = slice(None)
    return tuple(parts), backward


def _get(tensor: Tensor, key: Any) -> Tensor:
    key, backward = _forwards(key)
    return (tensor.flip(backward) if backward else tensor)[key]


def _set(tensor: Tensor, key: Any, value: Any) -> None:
    key, backward = _forwards(key)
    if backward:
        raise TypeError("on a device, a reversed slice cannot be assigned to")
    if not isinstance(value, Tensor):
        value = np.asarray(value, NUMPY_DTYPES[tensor.dtype]).item()
    elif value.untyped_storage().data_ptr() == tensor.untyped_storage().data_ptr():
        value = value.clone()  # NumPy allows the two to overlap
    tensor[key] = value.to(tensor.dtype) if isinstance(value, Tensor) else value


class DeviceArray(NDArrayOperatorsMixin):
    """Slices and transposes share memory, as NumPy's do. A reversed axis is a copy."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    lives_on = property(lambda self: str(self.tensor.device).replace("cpu", "torch:cpu"))
    shape = property(lambda self: tuple(self.tensor.shape))
    ndim = property(lambda self: self.tensor.ndim)
    size = property(lambda self: self.tensor.numel())
    dtype = property(lambda self: NUMPY_DTYPES[self.tensor.dtype])
    itemsize = property(lambda self: self.tensor.itemsize)
    nbytes = property(lambda self: self.tensor.nbytes)
    T = property(lambda self: DeviceArray(self.tensor.permute(*reversed(range(self.ndim)))))
    mT = property(lambda self: DeviceArray(self.tensor.mT))

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.lives_on!r})"

    def __len__(self) -> int:
        return len(self.tensor)

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError(f"{self!r} was used as a host array")

    def __getitem__(self, key: Any) -> Any:
        return run_form(_get, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        run_form(_set, self, key, value)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _METHODS:
            raise AttributeError(f"an array on a device has no {name}")
        return functools.partial(getattr(np, name), self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            return NotImplemented
        return run_form(elementwise, ufunc, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in CREATIONS:
            options = {name: value for name, value in options.items() if name != "device"}
            return run_form(CREATIONS[function], self.tensor.device, *args, **options)
        if function in FUNCTIONS:
            return run_form(FUNCTIONS[function], *args, **options)
        return NotImplemented

    def astype(self, dtype: Any, order: str = "K", copy: bool = True) -> "DeviceArray":
        return run_form(Tensor.to, self, torch_dtype(dtype), copy=copy)

    def reshape(self, *shape: Any) -> "DeviceArray":
        return run_form(torch.reshape, self, np.ravel(shape).tolist())
