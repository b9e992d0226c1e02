"""Loads the compiled module for this CPU, and lends it SciPy's BLAS."""

import importlib
import importlib.util
import os
import re

from scipy.linalg import cython_blas, cython_lapack

from .._native import probe

_LEVELS = {"baseline": "baseline", "x86-64-v3": "v3", "x86-64-v4": "v4"}


def _module_name(level: str) -> str:
    return f"lrcore._native.kernels_{_LEVELS[level]}"


def usable_levels() -> list[str]:
    """The instruction sets that are built and that this CPU runs, lowest first."""
    supported = list(_LEVELS)[: probe.highest_level() + 1]
    return [level for level in supported if importlib.util.find_spec(_module_name(level))]


def _choose_level() -> str:
    order = list(_LEVELS)
    ceiling = os.environ.get("LRCORE_ISA", "").lower() or order[-1]
    ceiling = {short: name for name, short in _LEVELS.items()}.get(ceiling, ceiling)
    if ceiling not in order:
        raise ImportError(f"LRCORE_ISA must be one of {', '.join(order)}; got {ceiling!r}")
    levels = [level for level in usable_levels() if order.index(level) <= order.index(ceiling)]
    if not levels:
        raise ImportError(f"this build of lrcore has no module for this CPU at or below {ceiling}")
    return levels[-1]


def _blas_capsule(name: str) -> object:
    capsule = cython_blas.__pyx_capi__.get(name) or cython_lapack.__pyx_capi__[name]
    # A capsule's name is its C signature; wider integers would corrupt every call.
    if not re.search(r"[( ]int \*", repr(capsule)):
        raise ImportError(f"lrcore needs a SciPy whose BLAS takes 32-bit integers; got {capsule}")
    return capsule


def _start_openmp() -> None:
    """LLVM's runtime restarts in a forked child unless this variable, read once, says otherwise.

    Importing scikit-learn sets it to FALSE, and a child would then wait for its parent's threads.
    """
    setting = os.environ.pop("KMP_INIT_AT_FORK", None)
    kernels.default_threads()
    if setting is not None:
        os.environ["KMP_INIT_AT_FORK"] = setting


isa = _choose_level()
kernels = importlib.import_module(_module_name(isa))
kernels.load_blas(_blas_capsule)
_start_openmp()
