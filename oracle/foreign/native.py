"""The interface that the C and LLVM exports share, reached through ctypes."""

import ctypes
from collections.abc import Callable, Sequence
from pathlib import Path

from assay.oracle.foreign.crashes import Rejected
from assay.oracle.foreign.instance import STACK_BUDGET, Host
from assay.spec.errors import ToolError
from assay.spec.ir.module import Module, Region
from assay.spec.ir.types import in_words
from assay.spec.ops.table import SPECIALS

_ON_WORDS = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint32, ctypes.c_void_p)


def bytes_at(address: int, size: int) -> memoryview:
    if not size:
        return memoryview(bytearray())
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


class NativeExport:
    """`symbol` gives the address of a name, and keeps the code alive."""

    def __init__(self, module: Module, symbol: Callable[[str], int]) -> None:
        self._symbol = symbol
        self._call = _ON_WORDS(symbol("assay_call"))
        self._reset = ctypes.CFUNCTYPE(ctypes.c_int)(symbol("assay_reset"))
        self._specials = {each.name: self._word(symbol(f"assay_{each.name}")) for each in SPECIALS}
        self._rows = {name: symbol("assay_regions") + 24 * row for row, name in enumerate(module.regions)}
        self._widths = [
            max(len(in_words(types)) for types in each.signature) for each in module.functions.values()
        ]
        self._kept: list[object] = []
        self._word(symbol("assay_stack")).value = STACK_BUDGET

    @staticmethod
    def _word(address: int) -> ctypes.c_uint64:
        return ctypes.c_uint64.from_address(address)

    def reset(self, host: Host) -> None:
        def serve(index: int, words: int) -> int:
            return host(index, bytes_at(words, 8 * max(self._widths[index - 1], 1)).cast("Q"))

        callback = _ON_WORDS(serve)
        self._kept = [callback]
        self._word(self._symbol("assay_host")).value = ctypes.cast(callback, ctypes.c_void_p).value or 0
        if self._reset():
            raise ToolError("there is too little memory for the module's spaces")

    def call(self, function: int, words: list[int], specials: dict[str, int]) -> tuple[int, Sequence[int]]:
        for name, word in self._specials.items():
            word.value = specials.get(name, 0)
        array = (ctypes.c_uint64 * len(words))(*words)
        return self._call(function, array), list(array)

    def allocate(self, size: int) -> int:
        room = ctypes.create_string_buffer(size + 1)
        self._kept.append(room)
        return ctypes.addressof(room)

    def host_bytes(self, address: int, size: int) -> memoryview:
        return bytes_at(address, size)

    def _size(self, region: Region) -> ctypes.c_uint64:
        return self._word(self._word(self._rows[region.name] + 16).value)

    def region_bytes(self, region: Region, *, tags: bool = False) -> memoryview:
        return bytes_at(self._word(self._rows[region.name] + 8 * tags).value, self._size(region).value)

    def grow(self, region: Region, amount: int) -> None:
        self._size(region).value += amount


def load_library(module: Module, path: Path) -> NativeExport:
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise Rejected(str(error).replace(f"{path.parent}/", "")) from None
    return NativeExport(module, lambda name: ctypes.addressof(ctypes.c_char.in_dll(library, name)))
