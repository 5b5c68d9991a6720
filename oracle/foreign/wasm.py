"""wasmtime: compile our export with Cranelift, and instantiate it afresh at each reset."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import wasmtime

from assay.bridges.export.plan import status_of
from assay.bridges.wasm.export.module import PAGE, WORDS, WasmPlan, wat_of
from assay.oracle.foreign.instance import Host, Loaded, Rejected
from assay.oracle.foreign.native import bytes_at
from assay.spec.abi.image import RETURNED
from assay.spec.ir.module import Module, Region
from assay.spec.ir.types import I64
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import SPECIALS

_LEVELS = ("none", "speed", "speed", "speed_and_size")
_STACK_BYTES = 1 << 21  # with more, wasmtime's Python package crashes at the first compilation
_UNEXPLAINED = -1  # the status of a WebAssembly trap that the export did not ask for


class _WasmExport:
    def __init__(self, plan: WasmPlan, text: str, level: int) -> None:
        config = wasmtime.Config()
        config.cranelift_opt_level = _LEVELS[level]
        config.parallel_compilation = False
        config.max_wasm_stack = _STACK_BYTES
        self._engine = wasmtime.Engine(config)
        try:
            self._code = wasmtime.Module(self._engine, text)
        except wasmtime.WasmtimeError as error:
            raise Rejected(str(error)) from None
        self._plan = plan
        self._places = {name: place for place, name in enumerate(plan.memories)}

    def reset(self, host: Host) -> None:
        def serve(index: int) -> int:
            words = memoryview(bytearray(self._words())).cast("Q")  # the host may grow this memory
            status = host(index, words)
            self._words()[:] = words.cast("B")
            return status

        self._store = wasmtime.Store(self._engine)
        type = wasmtime.FuncType([wasmtime.ValType.i32()], [wasmtime.ValType.i32()])
        imports = [wasmtime.Func(self._store, type, serve) for _ in self._code.imports]
        self._exports = wasmtime.Instance(self._store, self._code, imports).exports(self._store)

    def _own(self, name: str) -> Any:
        return self._exports[self._plan.prefix + name]

    def _view(self, memory: Any, start: int, size: int) -> memoryview:
        if not 0 <= start <= start + size <= memory.data_len(self._store):
            raise IndexError(f"{size} bytes at {start} are outside the memory")
        return bytes_at(size and ctypes.addressof(memory.data_ptr(self._store).contents) + start, size)

    def _words(self) -> memoryview:
        return self.host_bytes(WORDS, self._plan.signatures_at - WORDS)

    def call(self, function: int, words: list[int], specials: dict[str, int]) -> tuple[int, Sequence[int]]:
        for special in SPECIALS:
            self._own(special.name).set_value(self._store, I64.signed(specials.get(special.name, 0)))
        area = self._words().cast("Q")
        for place, word in enumerate(words[: len(area)]):
            area[place] = word
        try:
            self._own("call")(self._store, function)
        except wasmtime.Trap as trap:
            if trap.trap_code is wasmtime.TrapCode.STACK_OVERFLOW:
                return status_of(TrapKind.STACK), ()
            return self._own("status").value(self._store) or _UNEXPLAINED, ()
        return RETURNED, self._words().cast("Q")[: len(words)].tolist()

    def allocate(self, size: int) -> int:
        return int(self._own("host").grow(self._store, size // PAGE + 1)) * PAGE

    def host_bytes(self, address: int, size: int) -> memoryview:
        return self._view(self._own("host"), address, size)

    def region_bytes(self, region: Region, *, tags: bool = False) -> memoryview:
        if region.name in self._plan.global_at:
            return self.host_bytes(self._plan.global_at[region.name], region.size)
        place = self._places[region.name]
        memory = self._own(f"tags{place}") if tags else self._own(f"memory{place}")
        return self._view(memory, 0, self._own(f"size{place}").value(self._store))

    def grow(self, region: Region, amount: int) -> None:
        self._own(f"grow{self._places[region.name]}")(self._store, amount)


def loader(module: Module, level: int) -> Callable[[], Loaded]:
    plan = WasmPlan(module)
    text = wat_of(plan)
    return lambda: _WasmExport(plan, text, level)
