"""Output files that are never left half written."""

import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._runtime.interrupts import interruptible


@contextmanager
def atomic_output(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if target.exists() and not target.is_file():
        yield target  # a pipe or a device must be written to, not replaced
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    _remove_abandoned(target.parent)
    with _claimed_temporary(target) as (temporary, descriptor):
        yield temporary
        interruptible(os.fsync, descriptor)
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


@contextmanager
def _claimed_temporary(target: Path) -> Iterator[tuple[Path, int]]:
    """A new file beside `target`, under a lock that ends with this process, however it ends."""
    while True:
        path = target.with_name(f".lrcore-{uuid.uuid4().hex}{''.join(target.suffixes[-2:])}")
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600 if target.exists() else 0o666)
        try:
            with suppress(OSError):  # a file system without locks: nothing is removed there
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if path.exists():  # or else another writer took it for abandoned, before the lock
                yield path, descriptor
                return
        finally:
            path.unlink(missing_ok=True)
            os.close(descriptor)


def _remove_abandoned(folder: Path) -> None:
    """Remove the temporary files of writers that were killed."""
    for path in folder.glob(".lrcore-" + "[0-9a-f]" * 32 + "*"):
        with suppress(OSError), path.open("rb+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()
