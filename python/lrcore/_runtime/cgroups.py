"""The limits that Linux's control groups put on this process: its own group's and those above."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIPS, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _words(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text().split()
    return []


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of its ancestors, in either version's layout."""
    for line in _words(_MEMBERSHIPS):
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            mount, group = _MOUNT / controller if controllers else _MOUNT, Path(name.lstrip("/"))
            yield from (mount / level for level in (group, *group.parents))


def cpu_quotas() -> Iterator[int]:
    """In cores, rounded up."""
    for group in _groups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        words = [word for file in files for word in _words(group / file)]
        if len(words) == 2 and words[0].isdigit():
            yield math.ceil(int(words[0]) / int(words[1]))


def memory_quotas() -> Iterator[int]:
    """In bytes."""
    for group in _groups("memory"):
        words = _words(group / "memory.max") + _words(group / "memory.limit_in_bytes")
        yield from map(int, filter(str.isdigit, words))
