"""A file's bytes, unpacked, and the errors that point into it."""

import bz2
import codecs
import functools
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import pyarrow as pa

from ..._runtime.memory import require_memory
from ...data.tables.cells import PlacedError

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": functools.partial(pa.CompressedInputStream, compression="zstd"),
    rb"\x04\x22\x4d\x18": functools.partial(pa.CompressedInputStream, compression="lz4"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException)
File: TypeAlias = str | os.PathLike[str] | IO[str] | IO[bytes]
# So many bytes tell a file's format.
_START = 512
_CHUNK = 2**24
# Reading text takes about this many times its size.
_OVERHEAD = 2


class NoRows(ValueError):
    """An empty file, which is an error unless it is one of several parts."""


@dataclass
class Source:
    """A path, or the content of something that can be read only once, such as a pipe."""

    name: str
    path: Path | None
    content: bytes = b""

    @classmethod
    def of(cls, file: File) -> "Source":
        if hasattr(file, "read"):
            content = file.read()
            content = content.encode() if isinstance(content, str) else content
            return cls(str(getattr(file, "name", "the file")), None, content)
        name = os.fsdecode(file)
        path = Path(os.path.expanduser(name))
        if path.is_file() or path.is_dir():
            return cls(name, path)
        with path.open("rb") as stream:
            return cls(name, None, _read_all(stream, name))

    def open(self) -> IO[bytes]:
        return self.path.open("rb") if self.path else io.BytesIO(self.content)

    def for_arrow(self) -> pa.NativeFile:
        return pa.OSFile(str(self.path)) if self.path else pa.BufferReader(self.content)

    @functools.cached_property
    def _start(self) -> bytes:
        if self.path and self.path.is_dir():
            return b""
        with self.open() as stream:
            return stream.read(_START)

    def starts_with(self, magic: bytes) -> bool:
        return re.match(magic, self._start) is not None

    def unpacked(self) -> "Source":
        """What a compressed file holds; any other file itself."""
        if not self.starts_with(b"|".join(_UNPACKERS)):
            return self
        unpack = next(unpack for magic, unpack in _UNPACKERS.items() if self.starts_with(magic))
        with self.open() as stream:
            return Source(self.name, None, _read_all(unpack(stream), self.name))

    def whole(self) -> bytes:
        if not self.path:
            return self.content
        require_memory(_OVERHEAD * self.path.stat().st_size, f"reading {self.name}")
        return self.path.read_bytes()

    def text(self, encoding: str) -> bytes:
        return _as_utf8(self.whole(), encoding, self.name)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Puts the file's name into whatever a parser has to say about its content."""
        try:
            yield
        except (PlacedError, FileNotFoundError, PermissionError, MemoryError):
            raise
        except (ValueError, OverflowError, RecursionError, *_DAMAGE) as error:
            raise PlacedError(f"{self.name}: {error}") from None


def _read_all(stream: IO[bytes], name: str) -> bytes:
    content = io.BytesIO()
    while content.write(stream.read(_CHUNK)):
        require_memory(_OVERHEAD * content.tell(), f"unpacking {name}")
    return content.getvalue()


def _as_utf8(content: bytes, encoding: str, name: str) -> bytes:
    """Text as UTF-8 without a byte-order mark, in lines that end in a line feed."""
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("this is a zip archive or a workbook; unpack it, or save it as CSV")
    try:
        if codecs.lookup(encoding).name != "utf-8" or not content.isascii():
            content = content.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not a known text encoding") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PlacedError(
            f"{name}, line {line}: this is not {encoding} text; pass encoding= with the file's "
            "encoding, such as latin-1, cp1252 or utf-16"
        ) from None
    if b"\r" in content:
        content = re.sub(rb"\r+\n", b"\n", content) if b"\r\r\n" in content else content
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not re.search(rb"\S", content):
        raise NoRows("the file is empty")
    return content if content.endswith(b"\n") else content + b"\n"
