"""What a guest's descriptor stands for: a file or directory of its own, or a stream that it was lent."""

from __future__ import annotations

import errno
import io
import os
from typing import Any

from assay.runtime.wasi import abi
from assay.runtime.wasi.abi import FileType, failure
from assay.runtime.wasi.metadata import FILESTAT, filestat


class Descriptor:
    """`host` is the host's descriptor. `inheritable` bounds the rights of what is opened through this."""

    def __init__(self, host: int, type: FileType, possible: int) -> None:
        self.host = host
        self.type = type
        self.possible = self.rights = possible
        self.inheritable = 0
        self.flags = 0
        self.granted_as: bytes | None = None
        self.entries: list[bytes] = []  # of a directory, as they were when the guest began to list it
        self.broken = False  # a write has found that nobody reads

    def refusal(self, right: int) -> OSError:
        """The error for a missing right: POSIX's, unless only WASI could have taken it away."""
        if right & abi.TRANSFER_RIGHTS:
            return failure(errno.EBADF)
        if right & self.possible:
            return failure(abi.ENOTCAPABLE)
        return failure(errno.ENOTDIR if right & abi.LOOKUP_RIGHTS else errno.EBADF)

    def read(self, vectors: list[memoryview]) -> int:
        return os.readv(self.host, vectors)

    def write(self, vectors: list[memoryview]) -> int:
        return os.writev(self.host, vectors)

    def filestat(self) -> bytes:
        return filestat(os.fstat(self.host))

    def close(self) -> None:
        os.close(self.host)


def opened(host: int) -> Descriptor:
    """It owns the host's descriptor, and has every right that suits the file's type."""
    type = abi.file_type(os.fstat(host))
    if type is not FileType.DIRECTORY:
        return Descriptor(host, type, abi.FILE_RIGHTS)
    directory = Descriptor(host, type, abi.DIRECTORY_RIGHTS)
    directory.inheritable = abi.ALL_RIGHTS
    return directory


class Stream(Descriptor):
    """A standard stream. The host shares it, so the guest cannot seek in it, change it or really close it."""

    def __init__(self, host: int, right: int) -> None:
        type = FileType.CHARACTER_DEVICE if os.isatty(host) else FileType.UNKNOWN
        super().__init__(host, type, right | abi.STREAM_RIGHTS)

    def refusal(self, right: int) -> OSError:
        return failure(errno.ESPIPE) if right & abi.POSITION_RIGHTS else super().refusal(right)

    def filestat(self) -> bytes:
        return FILESTAT.pack(0, 0, self.type, 0, 0, 0, 0, 0)

    def close(self) -> None:
        """It stays open for the host."""


class ObjectStream(Stream):
    """A binary file object. Its `fileno` is never used, since it may buffer or transform the bytes."""

    def __init__(self, file: Any, right: int) -> None:
        super().__init__(-1, right)
        self._file = file

    def read(self, vectors: list[memoryview]) -> int:
        data = getattr(self._file, "read1", self._file.read)(sum(map(len, vectors)))
        if data is None:
            raise failure(errno.EAGAIN)
        return sum(map(io.BytesIO(data).readinto, vectors))

    def write(self, vectors: list[memoryview]) -> int:
        data = b"".join(vectors)
        count: int | None = self._file.write(data)
        if count is None and isinstance(self._file, io.RawIOBase):
            raise failure(errno.EAGAIN)
        if hasattr(self._file, "flush"):
            self._file.flush()
        return len(data) if count is None else count
