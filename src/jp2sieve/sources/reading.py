"""Paths, bytes and binary files behind one interface."""

import os
import stat
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO, TypeAlias

from jp2sieve.errors import ReadError, read_error

ByteSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO

# Larger files are read by ranges, when and where they are needed. They are never mapped into
# memory, since a file that shrinks would then crash the process.
WHOLE_FILE_BYTES = 1 << 22


@dataclass(slots=True)
class Content:
    """The bytes of one file: `data` if they are in memory, and `fetch` if they are on disk."""

    name: str
    size: int
    data: bytes | None = None
    fetch: Callable[[int, int], bytes] | None = None

    def read(self, offset: int, length: int) -> bytes:
        """Exactly the bytes of the range, as far as it lies in the file."""
        length = max(0, min(length, self.size - offset))
        if self.data is not None:
            return self.data[offset : offset + length]
        assert self.fetch is not None
        try:
            data = self.fetch(offset, length)
        except ReadError:
            raise
        except OSError as error:
            raise read_error(self.name, error) from error
        if len(data) != length:
            raise _changed(self.name)
        return data


def _changed(name: str) -> ReadError:
    return ReadError(name, "changed while it was being read")


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _without_blocking(path: str, flags: int) -> int:
    """Opening a named pipe would otherwise wait for a writer."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


@dataclass(slots=True)
class _PathRanges:
    """Opens the file for each range, so that a million open images hold no descriptor."""

    name: str
    path: str
    identity: tuple[int, ...]

    def __call__(self, offset: int, length: int) -> bytes:
        with open(self.path, "rb", opener=_without_blocking) as file:
            file.seek(offset)
            data = file.read(length)
            if _identity(os.fstat(file.fileno())) != self.identity:
                raise _changed(self.name)
        return data


def _from_path(name: str) -> Content:
    with open(name, "rb", buffering=0, opener=_without_blocking) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ReadError(name, "cannot be read: not a regular file")
        ranges = _PathRanges(name, os.path.abspath(name), _identity(status))  # noqa: PTH100
        if status.st_size > WHOLE_FILE_BYTES:
            return Content(name, status.st_size, fetch=ranges)
        data = file.readall()
        if _identity(os.fstat(file.fileno())) != _identity(status):
            raise _changed(name)
    return Content(name, len(data), data, ranges)


def _from_file(name: str, file: BinaryIO) -> Content:
    if not isinstance(file.read(0), bytes):
        raise TypeError(f"{name} must be opened in binary mode")
    if not (hasattr(file, "seekable") and file.seekable()):
        data = file.read()
        return Content(name, len(data), data)
    start, lock = file.tell(), threading.Lock()

    def fetch(offset: int, length: int) -> bytes:
        with lock:
            if file.closed:
                raise ReadError(name, "was closed while it was still needed")
            position = file.tell()
            file.seek(start + offset)
            data = file.read(length)
            file.seek(position)
            return data

    file.seek(0, os.SEEK_END)
    content = Content(name, file.tell() - start, fetch=fetch)
    file.seek(start)  # so that the same file can be given again, as `fit` and `predict` do
    if content.size <= WHOLE_FILE_BYTES:
        return Content(name, content.size, content.read(0, content.size))
    return content


def name_of(source: object) -> str:
    """What messages and tables call a source."""
    if isinstance(source, str | os.PathLike):
        return str(os.fsdecode(source))
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else f"<{type(source).__name__}>"


def read_content(source: ByteSource, name: str | None = None) -> Content:
    """Start reading a source. A binary file is read from its position, and left there."""
    name = name or name_of(source)
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)  # a copy only if the caller could still change it
        return Content(name, len(data), data)
    try:
        if isinstance(source, str | os.PathLike):
            return _from_path(name)
        if hasattr(source, "read"):
            return _from_file(name, source)
    except ReadError:
        raise
    except OSError as error:
        raise read_error(name, error) from error
    raise TypeError(f"expected a path, bytes or a binary file, not {type(source).__name__}")
