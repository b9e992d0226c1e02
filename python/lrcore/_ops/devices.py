"""Where arrays live, the only ways between the host and a device, and each operation's two forms.

An array on a device answers NumPy's calls, and is annotated as an ndarray. A sparse matrix there is
a CSR array over three of them. Neither mixes with a host array. PyTorch is imported on first use.
"""

import dataclasses
import functools
import importlib
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from .._runtime.memory import require_memory
from .._runtime.rules import Rule

HOST = "cpu"
DEVICE = Rule(
    "'cpu', 'cuda', 'cuda:N' or 'torch:cpu'",
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"(torch:)?cpu|cuda(:\d+)?", value)),
)
T = TypeVar("T")
Operation = TypeVar("Operation", bound=Callable[..., Any])
_PYTORCH = f"{__package__}.pytorch"
_DOORS = f"{_PYTORCH}.doors"
_module = functools.cache(importlib.import_module)


def _doors() -> ModuleType:
    try:
        return _module(_DOORS)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ImportError("a device other than 'cpu' needs PyTorch, lrcore's extra `gpu`") from None


def require_device(device: str) -> None:
    """Raise, with the cause, unless `device` can be used here."""
    if device != HOST:
        DEVICE.check("device", device)
        _doors().torch_device(device)


def require_host(device: str, option: str) -> None:
    """Refuse an option that only the compiled core has."""
    if device != HOST:
        raise ValueError(f"{option} is not available on device={device!r}; use device='cpu'")


def device_of(value: Any) -> str:
    """Where an array, a sparse matrix or streamed rows live. Anything else is on the host."""
    if type(value) is sp.csr_array:
        value = value.data
    return getattr(value, "lives_on", HOST)


def device_memory(device: str) -> int:
    """The bytes that are free on `device`."""
    return _doors().free_memory(device)


def require_room(device: str, n_bytes: float, purpose: str) -> None:
    """Raise MemoryError, with the size, if `purpose` needs more than is free on `device`."""
    if device == HOST:
        require_memory(n_bytes, purpose)
    else:
        _doors().require_room(device, n_bytes, purpose)


def each_part(each: Callable[[Any], Any], value: Any) -> Any:
    """A container or CSR array with `each` applied to what it holds; anything else as it is."""
    if isinstance(value, sp.csr_array):
        matrix = object.__new__(sp.csr_array)
        matrix.__dict__ = vars(value).copy()
        matrix.data, matrix.indices, matrix.indptr = each((value.data, value.indices, value.indptr))
        return matrix
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map(each, value))
    if isinstance(value, dict):
        return {key: each(part) for key, part in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value) if field.init)
        return dataclasses.replace(value, **{name: each(getattr(value, name)) for name in names})
    return value


def to_device(value: T, device: str) -> T:
    """`value` with its host arrays copied to `device`. For the host, it is `value` itself."""
    if device == HOST:
        return value
    if isinstance(value, np.ndarray):
        return _doors().upload(value, device)
    return each_part(lambda part: to_device(part, device), value)


def to_host(value: T) -> T:
    """`value` with its device arrays copied here."""
    if _DOORS not in sys.modules:
        return value
    doors = _doors()
    if isinstance(value, doors.DeviceArray):
        return doors.download(value)
    return each_part(to_host, value)


def beside(reference: object, value: T) -> T:
    """`value`, copied to where `reference` lives. In a loop, use NumPy's `like=` instead."""
    return to_device(value, device_of(reference))


def model_array(reference: object) -> np.ndarray:
    """An array to give as NumPy's `like=`, for a `reference` that may be sparse or partitioned."""
    device = device_of(reference)
    return np.empty(0) if device == HOST else _doors().empty(device)


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def from_tensor(tensor: Any, device: str) -> Any:
    """A caller's tensor as an array on `device`, in place if it is there. Sparse ones come here."""
    return _doors().adopt(tensor, None if device == HOST else device)


def arguments_on_host(
    args: tuple[Any, ...], options: dict[str, Any], but_rows: bool
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A call's arguments with tensors as host arrays: NumPy itself cannot read those on a GPU.

    With `but_rows`, a matrix that comes first or as `X` stays, to be used where it lies.
    """
    if "torch" not in sys.modules:
        return args, options

    def hosted(key: int | str, value: Any) -> Any:
        stays = not is_tensor(value) or (but_rows and key in (0, "X") and value.ndim == 2)
        return value if stays else from_tensor(value, HOST)

    named = {name: hosted(name, value) for name, value in options.items()}
    return tuple(map(hosted, range(len(args)), args)), named


def _holds_device_array(values: Any) -> bool:
    return any(
        _holds_device_array(value) if isinstance(value, tuple) else device_of(value) != HOST
        for value in values
    )


def two_forms(compiled: Operation) -> Operation:
    """Marks an operation with a PyTorch form, which runs if a positional argument is on a device.

    That form has the same name, in the same module under `pytorch`. It takes and returns tensors.
    """
    module = compiled.__module__.replace(f"{__package__}", _PYTORCH, 1)

    @functools.wraps(compiled)
    def operation(*args: Any, **options: Any) -> Any:
        if _DOORS in sys.modules and _holds_device_array(args):
            form = getattr(_module(module), compiled.__name__)
            return _doors().run_form(form, *args, **options)
        return compiled(*args, **options)

    return cast(Operation, operation)
