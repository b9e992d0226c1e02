"""PyTorch's devices, their memory, and the only two functions that copy to one and back."""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from .array import DeviceArray
from .array import run_form as run_form
from .tensors import NUMPY_DTYPES, TORCH_DTYPES, total_memory

# A request below this is not worth a call to the driver.
_ALWAYS_FITS = 1 << 20


def torch_device(name: str) -> torch.device:
    if name == "torch:cpu":
        return torch.device("cpu")
    device, count = torch.device(name), torch.cuda.device_count()
    if (device.index or 0) >= count:
        cause = f"sees {count} GPUs" if torch.version.cuda else "was built without CUDA"
        raise ValueError(
            f"device={name!r} is not available: PyTorch {torch.__version__} {cause}. "
            "Use device='cpu'"
        )
    return torch.device("cuda", torch.cuda.current_device()) if device.index is None else device


def free_memory(name: str) -> int:
    device = torch_device(name)
    if device.type != "cuda":
        return total_memory(device)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def require_room(name: str, n_bytes: float, purpose: str) -> None:
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := free_memory(name)):
        raise MemoryError(
            f"{purpose} would need {n_bytes / 1e9:,.3g} GB, "
            f"but device={name!r} has {free / 1e9:,.3g} GB free"
        )


def empty(name: str) -> DeviceArray:
    return DeviceArray(torch.empty(0, device=torch_device(name)))


def upload(array: np.ndarray, name: str) -> Any:
    """A copy of a host array on the device. Text and objects stay where they are."""
    if array.dtype.kind not in "biuf":
        return array
    require_room(name, array.nbytes, f"an array of shape {array.shape}")
    if array.dtype not in TORCH_DTYPES:
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
    # Unlike from_numpy, this takes read-only arrays without a warning.
    copy = functools.partial(torch.tensor, np.ascontiguousarray(array), device=torch_device(name))
    return run_form(copy)


def download(array: DeviceArray) -> np.ndarray:
    return array.tensor.to("cpu", copy=True, memory_format=torch.contiguous_format).numpy()


def adopt(tensor: Tensor, name: str | None) -> Any:
    """A caller's tensor, in place if it is dense and on that device; otherwise on the host."""
    tensor = tensor.detach()
    if tensor.is_complex():
        raise ValueError("Complex data not supported")
    if tensor.dtype not in NUMPY_DTYPES:
        tensor = tensor.to(torch.float32 if tensor.is_floating_point() else torch.int64)
    if tensor.layout != torch.strided:
        pairs = tensor.cpu().to_sparse_coo().coalesce()
        return sp.coo_array((pairs.values().numpy(), pairs.indices().numpy()), pairs.shape)
    if name is not None and tensor.device == torch_device(name):
        return DeviceArray(tensor)
    return tensor.cpu().numpy()
