"""Executable memory, and what this processor can do."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterable
from functools import cache

from assay.runtime.machine import whole_pages
from assay.spec.errors import ToolError
from assay.spec.ir.module import PAGE
from assay.spec.zeroed import address_of, protect, reserved_pages

_BREAKPOINT = b"\xcc"

# void cpuid(uint32_t leaf, uint32_t registers[4]), with subleaf 0.
_CPUID = bytes.fromhex(
    "53 89f8 31c9 0fa2"  # push rbx; mov eax, edi; xor ecx, ecx; cpuid
    "8906 895e04 894e08 89560c"  # store eax, ebx, ecx and edx at rsi
    "5b c3"  # pop rbx; ret
)
_SAVED_STATE = bytes.fromhex("31c9 0f01d0 c3")  # xor ecx, ecx; xgetbv; ret
_HAS_XGETBV, _AVX_STATE = 1 << 27, 0b110
_AT_HWCAP2, _HWCAP2_FSGSBASE = 26, 2  # Linux lets a program use `wrgsbase`
_EBX, _ECX = 1, 2
_FEATURE_BITS = {  # leaf, register, bit
    "sse4.1": (1, _ECX, 19),
    "sse4.2": (1, _ECX, 20),
    "avx": (1, _ECX, 28),
    "avx2": (7, _EBX, 5),
    "popcnt": (1, _ECX, 23),
    "lzcnt": (0x8000_0001, _ECX, 5),
    "bmi1": (7, _EBX, 3),
    "bmi2": (7, _EBX, 8),
}


class Executable:
    """Code that is never writable and executable at once. It is freed with this object."""

    def __init__(self, code: bytes | bytearray, room: int = 0) -> None:
        self.size = whole_pages(len(code) + room)
        self._pages = reserved_pages(self.size)
        self.address = address_of(self._pages)
        self.patch([(0, bytes(code) + _BREAKPOINT * (-len(code) % PAGE))])

    def _protect(self, start: int, end: int, protection: int) -> None:
        if not protect(self._pages, start, end, mmap.PROT_READ | protection):
            raise ToolError("the system refuses to protect memory for code")

    def patch(self, changes: Iterable[tuple[int, bytes]]) -> None:
        """No thread may run the code meanwhile."""
        for start, code in changes:
            try:
                self._protect(start, start + len(code), mmap.PROT_WRITE)
                self._pages[start : start + len(code)] = code
            finally:
                self._protect(start, start + len(code), mmap.PROT_EXEC)


@cache
def host_features() -> frozenset[str]:
    """Those of `abi.image.NATIVE_FEATURES`, and `sse4.1`, that the host has. None but on x86-64 Linux."""
    if sys.platform != "linux" or os.uname().machine != "x86_64" or sys.maxsize < 1 << 32:
        return frozenset()
    code = Executable(_CPUID + _SAVED_STATE)
    saved_state = ctypes.CFUNCTYPE(ctypes.c_uint32)(code.address + len(_CPUID))
    function = ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_void_p)(code.address)

    def cpuid(leaf: int) -> list[int]:
        registers = (ctypes.c_uint32 * 4)()
        function(leaf, registers)
        return list(registers)

    system_has_avx = cpuid(1)[_ECX] & _HAS_XGETBV and saved_state() & _AVX_STATE == _AVX_STATE
    sets_segments = ctypes.CDLL(None).getauxval(_AT_HWCAP2) & _HWCAP2_FSGSBASE
    return frozenset(("gsbase",) if sets_segments else ()).union(
        name
        for name, (leaf, register, bit) in _FEATURE_BITS.items()
        if leaf <= cpuid(leaf & 0x8000_0000)[0] and cpuid(leaf)[register] >> bit & 1
        if not name.startswith("avx") or system_has_avx
    )


def runs_natively() -> bool:
    try:
        return "sse4.1" in host_features()
    except ToolError:  # the system forbids making memory executable
        return False


def has_addresses_to_spare() -> bool:
    """Whether each instance may reserve the gigabytes that guard pages take."""
    if not host_features():
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY
