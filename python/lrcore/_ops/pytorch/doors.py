"""PyTorch's devices, their memory, and the only two functions that copy to one and back."""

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
    # PyTorch would read the number modulo 256.
    index, count = name.partition(":")[2], torch.cuda.device_count()
    if int(index or 0) >= count:
        cause = f"sees {count} GPUs" if torch.version.cuda else "was built without CUDA"
        raise ValueError(
            f"device={name!r} is not available: PyTorch {torch.__version__} {cause}. "
            "Use device='cpu'"
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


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
    dtype = array.dtype.newbyteorder("=")
    if dtype not in TORCH_DTYPES:
        dtype = np.dtype(np.float64 if dtype.kind == "f" else np.int64)
    # Columns, as a dataframe keeps them, travel as they lie: a device transposes much sooner.
    by_column = array.ndim == 2 and array.flags.f_contiguous
    source = np.require(array.T if by_column else array, dtype, ("C", "A"))

    def copy() -> Tensor:
        # Unlike from_numpy, this takes read-only arrays. Flat, they have no backward stride.
        flat = np.frombuffer(source, dtype)
        tensor = torch.tensor(flat, device=torch_device(name)).view(source.shape or -1)
        return tensor.T.contiguous() if by_column else tensor

    return run_form(copy)


def download(array: DeviceArray) -> np.ndarray:
    """Into NumPy's own memory, whose large pages take fewer faults to fill than PyTorch's."""
    result = np.empty(array.shape, array.dtype)
    torch.from_numpy(result).copy_(array.tensor)
    return result


def adopt(tensor: Tensor, name: str | None) -> Any:
    """A caller's tensor, in place if it is dense and on that device; otherwise on the host."""
    tensor = tensor.detach()
    if tensor.is_complex():
        raise ValueError("Complex data not supported")
    if tensor.dtype not in NUMPY_DTYPES:
        tensor = tensor.to(torch.float32 if tensor.itemsize <= 2 else torch.int64)
    if tensor.layout != torch.strided:
        pairs = tensor.cpu().to_sparse_coo().coalesce()
        values = pairs.values().float() if pairs.dtype == torch.float16 else pairs.values()
        return sp.coo_array((values.numpy(), pairs.indices().numpy()), pairs.shape)
    if name is not None and tensor.device == torch_device(name):
        return DeviceArray(tensor)
    return tensor.numpy() if tensor.is_cpu else download(DeviceArray(tensor))
