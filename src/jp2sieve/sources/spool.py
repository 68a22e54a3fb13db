"""What can only be read from front to back, kept so that it can be read in any order."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable
from typing import BinaryIO

from jp2sieve.errors import LimitError
from jp2sieve.sources import content as contents
from jp2sieve.sources.content import Content

_LONGEST_READ_BYTES = 1 << 30  # that one system call is sure to return whole


class Spool:
    """Large contents go to a temporary file without a name, which not even a kill leaves behind."""

    def __init__(self, name: str) -> None:
        self.name, self._size, self._room = name, 0, 0
        self._held: list[bytes] = []
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()

    def add(self, piece: bytes) -> None:
        self._held.append(piece)
        self._size += len(piece)
        if self._size <= contents.WHOLE_FILE_BYTES:
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self._room = shutil.disk_usage(tempfile.gettempdir()).free // 2
            weakref.finalize(self, self._file.close)
        if self._size > self._room:
            raise LimitError(self.name, "too large: would fill half the room for temporary files")
        self._file.writelines(self._held)
        self._file.flush()
        self._held.clear()

    def content(self) -> Content:
        if self._file is None:
            return Content(self.name, self._size, b"".join(self._held))
        return Content(self.name, self._size, fetch=self._fetch)

    def _fetch(self, offset: int, length: int) -> bytes:
        assert self._file is not None
        if hasattr(os, "pread") and length < _LONGEST_READ_BYTES:  # a fork shares the position
            return os.pread(self._file.fileno(), length, offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)


def spooled(name: str, pieces: Iterable[bytes]) -> Content:
    spool = Spool(name)
    for piece in pieces:
        spool.add(piece)
    return spool.content()
