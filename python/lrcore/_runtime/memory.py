"""Refuses requests that cannot fit, before anything is allocated."""

import functools
import os
import resource
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def _machine_limit() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    texts = [Path(path).read_text().strip() for path in _CGROUP_LIMITS if os.access(path, os.R_OK)]
    return min(limits + [int(text) for text in texts if text.isdigit()])


def memory_limit() -> int:
    """Bytes that this process may use: the least of RAM, its container's and its own limit."""
    own = resource.getrlimit(resource.RLIMIT_AS)[0]
    return _machine_limit() if own == resource.RLIM_INFINITY else min(own, _machine_limit())


def require_memory(n_bytes: float, purpose: str) -> None:
    """Raise MemoryError, with the size, if `purpose` needs more than this process may use."""
    if n_bytes > 1 << 26 and n_bytes > memory_limit():
        raise MemoryError(
            f"{purpose} would need {n_bytes / 1e9:,.1f} GB, "
            f"but this process may use {memory_limit() / 1e9:,.1f} GB"
        )
