"""Zeroed memory that costs nothing until it is touched, so a space may reserve its `max`."""

import mmap
import sys

Zeroed = bytearray | mmap.mmap

_SMALL = 1 << 17
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0


def zeroed_pages(size: int) -> mmap.mmap:
    if sys.platform == "win32":
        return mmap.mmap(-1, size)
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)


def zeroed(size: int) -> Zeroed:
    return bytearray(size) if size <= _SMALL else zeroed_pages(size)
