"""Zeroed memory that never moves, and costs nothing until it is touched.

A space reserves addresses for its `max`, and commits pages as it grows. Only committed pages count
against the system's limits on writable memory.
"""

import mmap
import sys
from functools import cache
from typing import Any

Zeroed = bytearray | mmap.mmap

_SMALL = 1 << 17
_WHOLE = 1 << 20  # a reservation up to this size is committed at once
_LINUX = sys.platform == "linux"
_MAP_NORESERVE = 0x4000 if _LINUX else 0
_MREMAP_TO_ADDRESS = 3  # MREMAP_MAYMOVE | MREMAP_FIXED
CAN_SHARE = _LINUX


def zeroed_pages(size: int) -> mmap.mmap:
    if sys.platform == "win32":
        return mmap.mmap(-1, size)
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)


def address_of(data: Zeroed | memoryview) -> int:
    """Where writable bytes lie in this process. The caller must keep them alive and in place."""
    import ctypes

    return ctypes.addressof((ctypes.c_char * 0).from_buffer(data))


@cache
def _mprotect() -> Any:
    import ctypes

    function = ctypes.CDLL(None).mprotect
    function.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return function


def protect(data: Zeroed | memoryview, start: int, end: int, protection: int) -> bool:
    """Whether the system gave this protection to the pages that hold a range."""
    address = address_of(data) + start
    before = address % mmap.PAGESIZE
    return not _mprotect()(address - before, before + end - start, protection)


def reserved_pages(size: int) -> mmap.mmap:
    """They read as zeros. A write to a page that is not committed kills the process."""
    if size <= _WHOLE or not _LINUX:
        return zeroed_pages(size)
    # Python gives no writable view of a map that starts read-only, but a map that grows keeps its protection.
    pages = zeroed_pages(mmap.PAGESIZE)
    protect(pages, 0, mmap.PAGESIZE, mmap.PROT_READ)
    pages.resize(size)
    return pages


def commit(data: Zeroed | memoryview, start: int, end: int) -> bool:
    """Make a range of a reservation writable, unless the system refuses."""
    if len(data) <= _WHOLE or not _LINUX or start == end:
        return True
    return protect(data, start, end, mmap.PROT_READ | mmap.PROT_WRITE)


def zeroed(size: int, most: int, *, paged: bool = False) -> Zeroed:
    """`size` committed bytes, at the start of a reservation of `most`, which has whole pages if `paged`."""
    if paged:
        most += -most % mmap.PAGESIZE
    data = bytearray(most) if most <= (0 if paged else _SMALL) else reserved_pages(most)
    if not commit(data, 0, size):
        raise MemoryError
    return data


def shareable_copy(data: memoryview, size: int) -> mmap.mmap:
    """At least so many bytes, that start with these, for `map_again`. A forked child shares them too."""
    size += -size % mmap.PAGESIZE
    pages, zeros = mmap.mmap(-1, size, flags=mmap.MAP_SHARED | _MAP_NORESERVE), bytes(_SMALL)
    for start in range(0, len(data), _SMALL):
        if not zeros.startswith(part := bytes(data[start : start + _SMALL])):
            pages[start : start + len(part)] = part
    return pages


def map_again(pages: mmap.mmap, target: memoryview) -> None:
    """Put the same pages in place of the first whole pages of a reservation."""
    import ctypes

    remap, address = ctypes.CDLL(None).mremap, address_of(target)
    remap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
    remap.restype = ctypes.c_void_p
    assert len(pages) <= len(target)
    if remap(address_of(pages), 0, len(pages), _MREMAP_TO_ADDRESS, address) != address:
        raise MemoryError
