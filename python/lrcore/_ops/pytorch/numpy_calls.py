"""The NumPy calls that solvers make, on tensors, with NumPy's arguments and result types.

Python numbers may stand where NumPy takes them. A call or an option that is not here is an error.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from .lapack import cholesky_factors
from .tensors import NUMPY_DTYPES, TORCH_DTYPES, torch_dtype

Axis = int | tuple[int, ...] | None
_RENAMED = {
    "absolute": "abs",
    "equal": "eq",
    "invert": "bitwise_not",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
    "vecdot": "linalg.vecdot",
}
# These take a number on the right as it is, which spares the launch that fills a tensor. Division
# is not among them: CUDA would multiply by the reciprocal, which rounds twice and can overflow.
_TAKE_NUMBERS = {
    np.add,
    np.multiply,
    np.equal,
    np.greater,
    np.greater_equal,
    np.less,
    np.less_equal,
}


def _alike(values: Sequence[Any], dtypes: Sequence[Any] | None = None) -> list[Tensor]:
    """Tensors and numbers as tensors of `dtypes`; by default, of NumPy's common one."""
    device = next(value.device for value in values if isinstance(value, Tensor))
    kinds = (NUMPY_DTYPES[value.dtype] if isinstance(value, Tensor) else value for value in values)
    dtypes = dtypes or [np.result_type(*kinds)] * len(values)
    return [
        value.to(dtype)
        if isinstance(value, Tensor)
        else torch.full((), np.asarray(value).item(), dtype=dtype, device=device)
        for value, dtype in zip(values, map(torch_dtype, dtypes), strict=True)
    ]


def _kind(value: Any) -> Any:
    if isinstance(value, Tensor):
        return NUMPY_DTYPES[value.dtype]
    return type(value) if type(value) in (int, float) else np.asarray(value).dtype


def _into(out: Tensor | None, result: Tensor, where: Tensor | Literal[True] = True) -> Tensor:
    if out is None:
        return result
    if where is True:
        return out.copy_(result)
    return torch.where(where, result.to(out.dtype), out, out=out)


@functools.lru_cache(maxsize=None, typed=True)  # untyped, `float` would equal float64
def _loop(ufunc: np.ufunc, dtype: Any, *kinds: Any) -> tuple[Any, tuple[np.dtype, ...]]:
    """PyTorch's function for `ufunc`, and the dtypes in which NumPy takes these kinds of input."""
    name = _RENAMED.get(ufunc.__name__, ufunc.__name__)
    signature = (None,) * ufunc.nin + (dtype and np.dtype(dtype),)
    dtypes = ufunc.resolve_dtypes((*kinds, None), signature=signature)
    return functools.reduce(getattr, name.split("."), torch), dtypes[:-1]


def elementwise(
    ufunc: np.ufunc, *inputs: Any, out: Any = (None,), where: Any = True, dtype: Any = None
) -> Tensor:
    function, dtypes = _loop(ufunc, dtype, *map(_kind, inputs))
    if ufunc in _TAKE_NUMBERS and not isinstance(inputs[1], Tensor):
        result = function(inputs[0].to(TORCH_DTYPES[dtypes[0]]), dtypes[1].type(inputs[1]).item())
    else:
        result = function(*_alike(inputs, dtypes))
    return _into(out[0], result, where)


def _floats(a: Tensor, dtype: Any = None) -> Tensor:
    return a.to(torch_dtype(dtype) or (a.dtype if a.is_floating_point() else torch.float64))


def _sum(a: Tensor, axis: Axis = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    return a.sum(axis, keepdims, dtype=torch_dtype(dtype))


def _mean(a: Tensor, axis: Axis = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    return _floats(a, dtype).mean(axis, keepdims)


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, *, keepdims=False: function(a, dim=axis, keepdim=keepdims)


def _extreme(reduce: Callable[..., Tensor], bound: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def extreme(
        a: Tensor, axis: Axis = None, keepdims: bool = False, initial: Any = None
    ) -> Tensor:
        if initial is None:
            return reduce(a, axis, keepdims)
        return bound(reduce(a, axis, keepdims), initial) if a.numel() else a.sum(axis) + initial

    return extreme


def _position(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return _reduction(lambda a, **where: find(a.byte() if a.dtype == torch.bool else a, **where))


def _flat_or(a: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (a.flatten(), 0) if axis is None else (a, axis)


def _sortable(a: Tensor) -> Tensor:
    """CUDA sorts a NaN whose sign bit is set first, where NumPy puts every NaN last."""
    return a.nan_to_num(math.nan, math.inf, -math.inf) if a.is_floating_point() else a


def _quantile(a: Tensor, q: float | Sequence[float], axis: int | None = None) -> Tensor:
    """By sorting, since PyTorch's own refuses large inputs."""
    if isinstance(q, Sequence):
        return torch.stack([_quantile(a, share, axis) for share in q])
    a, axis = _flat_or(a, axis)
    ordered, place = _sortable(_floats(a)).sort(axis).values, q * (a.shape[axis] - 1)
    below, above = (ordered.select(axis, end(place)) for end in (math.floor, math.ceil))
    return below + (above - below) * (place % 1)


def _argsort(a: Tensor, axis: int | None = -1, kind: str | None = None) -> Tensor:
    a, axis = _flat_or(a, axis)
    return _sortable(a).argsort(dim=axis, stable=True)


def _unique(a: Tensor, return_inverse: bool = False, return_counts: bool = False) -> Any:
    return torch.unique(a, return_inverse=return_inverse, return_counts=return_counts)


def _clip(a: Tensor, low: Any = None, high: Any = None, out: Tensor | None = None) -> Tensor:
    a = a if low is None else elementwise(np.maximum, a, low)
    return _into(out, a if high is None else elementwise(np.minimum, a, high))


def _joined(join: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda arrays, *axis, **named: join(_alike(arrays), *axis, **named)


def _pad(a: Tensor, widths: Sequence[Any], constant_values: float = 0) -> Tensor:
    pairs = np.broadcast_to(widths, (a.ndim, 2))[::-1]
    return torch.nn.functional.pad(a, pairs.ravel().tolist(), value=constant_values)


def _repeat(a: Tensor, repeats: Tensor | int, axis: int | None = None) -> Tensor:
    return a.repeat_interleave(repeats, axis)


def _take(a: Tensor, indices: Tensor, axis: int | None = None) -> Tensor:
    a, axis = _flat_or(a, axis)
    return a[(slice(None),) * (axis % a.ndim) + (indices,)]


def _bincount(a: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    return a.bincount(None if weights is None else weights.double(), minlength)


def _searchsorted(a: Tensor, values: Any, side: str = "left") -> Tensor:
    return torch.searchsorted(*(x.contiguous() for x in _alike([a, values])), side=side)


def _einsum(subscripts: str, *operands: Tensor, dtype: Any = None, casting: str = "") -> Tensor:
    return torch.einsum(subscripts, *_alike(operands, dtype and [dtype] * len(operands)))


def _norm(a: Tensor, *, axis: Axis = None, keepdims: bool = False) -> Tensor:
    return torch.linalg.vector_norm(_floats(a), dim=axis, keepdim=keepdims)


def _like(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def like(a: Tensor, dtype: Any = None, shape: Any = None) -> Tensor:
        size = a.shape if shape is None else _size(shape)
        return make(size, dtype=torch_dtype(dtype) or a.dtype, device=a.device)

    return like


def _size(shape: Any) -> list[int]:
    return np.atleast_1d(shape).tolist()


def _array(a: Tensor, dtype: Any = None, order: str = "C", copy: bool = True) -> Tensor:
    return a.to(torch_dtype(dtype) or a.dtype, copy=copy).contiguous()


def _cholesky(matrices: Tensor) -> Tensor:
    lower, failed = cholesky_factors(matrices)
    if failed.any():
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    return lower


def _linear(solve: Callable[..., Any]) -> Callable[..., Any]:
    def solved(*matrices: Tensor, **options: Any) -> Any:
        result = solve(*_alike(matrices), **options)
        return result if isinstance(result, Tensor) else tuple(result)

    return solved


FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.all: _reduction(torch.all),
    np.any: _reduction(torch.any),
    np.append: lambda a, values: torch.cat([x.flatten() for x in _alike([a, values])]),
    np.argmax: _position(torch.argmax),
    np.argmin: _position(torch.argmin),
    np.argpartition: lambda a, kth, axis=-1: _argsort(a, axis),
    np.argsort: _argsort,
    np.array_equal: lambda a, b: torch.equal(*_alike([a, b])),
    np.array_split: lambda a, count: a.tensor_split(int(count)),
    np.bincount: _bincount,
    np.broadcast_to: lambda a, shape: a.broadcast_to(_size(shape)),
    np.clip: _clip,
    np.column_stack: _joined(torch.column_stack),
    np.concatenate: _joined(torch.concatenate),
    np.copy: _array,
    np.count_nonzero: lambda a, axis=None: a.count_nonzero(axis),
    np.cumsum: lambda a, axis=None, dtype=None: torch.cumsum(
        *_flat_or(a, axis), dtype=torch_dtype(dtype)
    ),
    np.diag: torch.diag,
    np.diagonal: lambda a, axis1=0, axis2=1: a.diagonal(0, axis1, axis2),
    np.diff: lambda a, axis=-1: a.diff(dim=axis),
    np.einsum: _einsum,
    np.empty_like: _like(torch.empty),
    np.fill_diagonal: lambda a, values: a.diagonal().copy_(_alike([a, values])[1]),
    np.flatnonzero: lambda a: a.flatten().nonzero()[:, 0],
    np.hstack: _joined(torch.hstack),
    np.ix_: lambda rows, columns: (rows[:, None], columns[None]),
    np.linalg.cholesky: _cholesky,
    np.linalg.inv: _linear(torch.linalg.inv),
    np.linalg.norm: _norm,
    np.linalg.slogdet: _linear(torch.linalg.slogdet),
    np.linalg.solve: _linear(torch.linalg.solve),
    np.max: _extreme(torch.amax, torch.clamp_min),
    np.mean: _mean,
    np.median: lambda a, axis=None: _quantile(a, 0.5, axis),
    np.min: _extreme(torch.amin, torch.clamp_max),
    np.nan_to_num: torch.nan_to_num,
    np.nansum: _reduction(torch.nansum),
    np.ndim: torch.Tensor.dim,
    np.nonzero: lambda a: a.nonzero(as_tuple=True),
    np.ones_like: _like(torch.ones),
    np.outer: lambda a, b: torch.outer(*_alike([a, b])),
    np.pad: _pad,
    np.ptp: lambda a, axis=None: a.amax(axis) - a.amin(axis),
    np.quantile: _quantile,
    np.ravel: torch.ravel,
    np.repeat: _repeat,
    np.searchsorted: _searchsorted,
    np.shape: lambda a: tuple(a.shape),
    np.sort: lambda a, axis=-1: _sortable(a).sort(axis).values,
    np.split: lambda a, places, axis=0: list(a.tensor_split(np.asarray(places).tolist(), axis)),
    np.stack: _joined(torch.stack),
    np.std: lambda a, axis=None: _floats(a).std(axis, correction=0),
    np.sum: _sum,
    np.swapaxes: torch.swapaxes,
    np.take: _take,
    np.take_along_axis: lambda a, indices, axis: a.take_along_dim(indices.long(), axis),
    np.trace: lambda a: a.diagonal().sum(),
    np.tril: torch.tril,
    np.triu: torch.triu,
    np.unique: _unique,
    np.var: lambda a, axis=None: _floats(a).var(axis, correction=0),
    np.vdot: lambda a, b: torch.mul(*_alike([a.flatten(), b.flatten()])).sum(),
    np.vstack: _joined(torch.vstack),
    np.where: lambda where, a, b: torch.where(where, *_alike([where, a, b])[1:]),
    np.zeros_like: _like(torch.zeros),
}


def _filled(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda on, shape, dtype=None, order="C": make(
        _size(shape), dtype=torch_dtype(dtype or float), device=on
    )


def _full(on: torch.device, shape: Any, value: Any, dtype: Any = None, order: str = "C") -> Tensor:
    dtype = torch_dtype(dtype or _kind(value))
    if isinstance(value, Tensor):
        return value.to(dtype).broadcast_to(_size(shape)).clone()
    return torch.full(_size(shape), np.asarray(value).item(), dtype=dtype, device=on)


def _arange(on: torch.device, *ends: Any, dtype: Any = None) -> Tensor:
    dtype = torch_dtype(dtype or np.asarray(ends).dtype)
    return torch.arange(*np.asarray(ends).tolist(), dtype=dtype, device=on)


def _eye(on: torch.device, N: int, M: int | None = None, dtype: Any = float, **_: Any) -> Tensor:
    return torch.eye(N, N if M is None else M, dtype=torch_dtype(dtype), device=on)


# What `like=` reaches. Each takes the device first.
CREATIONS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    np.arange: _arange,
    np.array: lambda on, a, *args, **options: _array(a, *args, **options),
    np.asarray: lambda on, a, dtype=None: a.to(torch_dtype(dtype) or a.dtype),
    np.ascontiguousarray: lambda on, a, dtype=None: _array(a, dtype, copy=False),
    np.empty: _filled(torch.empty),
    np.eye: _eye,
    np.full: _full,
    np.ones: _filled(torch.ones),
    np.zeros: _filled(torch.zeros),
}
