"""What this installation is made of."""

from importlib.metadata import version
from typing import Any

from .backend import isa, kernels, usable_levels
from .threads import blas_libraries, thread_count


def build_info() -> dict[str, Any]:
    """The version, the instruction set in use (`isa`), the default threads and the BLAS.

    Returns
    -------
    dict
        Those four, the instruction sets that this CPU runs (`usable_isas`), and the versions of
        the compiler, Eigen and OpenMP.

    Examples
    --------
    >>> build_info()["threads"] >= 1
    True
    """
    libraries = blas_libraries()
    # NumPy's wheel has a BLAS of its own; the kernels call SciPy's.
    ours = [library for library in libraries if "numpy" not in library.filepath] or libraries
    return {
        "version": version("lrcore"),
        "isa": isa,
        "usable_isas": usable_levels(),
        "threads": thread_count(),
        "blas": f"{ours[0].internal_api} {ours[0].version}" if ours else "unknown",
        **kernels.versions(),
    }
