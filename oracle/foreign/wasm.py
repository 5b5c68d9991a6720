"""wasmtime: compile our export, and instantiate it afresh at each reset."""

from collections.abc import Callable, Sequence
from pathlib import Path

from assay.bridges.export.plan import status_of
from assay.bridges.wasm.export.module import PAGE, WORDS, WasmPlan, wat_of
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.foreign.instance import Host, Loaded
from assay.oracle.foreign.native import bytes_at
from assay.oracle.foreign.wasmtime_library import Instance, Trap, library
from assay.spec.abi.image import RETURNED
from assay.spec.ir.module import Module, Region
from assay.spec.ir.types import I64
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import SPECIALS

_UNEXPLAINED = -1  # the status of a WebAssembly trap that the export did not ask for


class _WasmExport:
    def __init__(self, plan: WasmPlan, text: str, spec: EngineSpec, saved: Path | None) -> None:
        self._library = library(spec.package)
        self._engine = self._library.engine(spec)
        self._code = self._library.compile(self._engine, text)
        if saved:
            saved.write_bytes(self._library.object_file(self._code))
        self._plan = plan
        self._own = plan.prefix
        self._places = {name: place for place, name in enumerate(plan.memories)}

    def reset(self, host: Host) -> None:
        def serve(index: int) -> int:
            words = memoryview(bytearray(self._words())).cast("Q")  # the host may grow this memory
            status = host(index, words)
            self._words()[:] = words.cast("B")
            return status

        self._instance = Instance(self._library, self._engine, self._code, serve)

    def _view(self, memory: str, start: int, size: int) -> memoryview:
        address, length = self._instance.memory(self._own + memory)
        if not 0 <= start <= start + size <= length:
            raise IndexError(f"{size} bytes at {start} are outside the memory")
        return bytes_at(address + start, size)

    def _words(self) -> memoryview:
        return self.host_bytes(WORDS, self._plan.signatures_at - WORDS)

    def call(self, function: int, words: list[int], specials: dict[str, int]) -> tuple[int, Sequence[int]]:
        for special in SPECIALS:
            self._instance.set(self._own + special.name, I64.signed(specials.get(special.name, 0)))
        area = self._words().cast("Q")
        for place, word in enumerate(words[: len(area)]):
            area[place] = word
        try:
            self._instance.invoke(f"{self._own}call", [function])
        except Trap as trap:
            if trap.out_of_stack:
                return status_of(TrapKind.STACK), ()
            return self._instance.get(f"{self._own}status") or _UNEXPLAINED, ()
        return RETURNED, self._words().cast("Q")[: len(words)].tolist()

    def allocate(self, size: int) -> int:
        end = self._instance.memory(f"{self._own}host")[1]
        self._instance.grow(f"{self._own}host", size // PAGE + 1)
        return end

    def host_bytes(self, address: int, size: int) -> memoryview:
        return self._view("host", address, size)

    def region_bytes(self, region: Region, *, tags: bool = False) -> memoryview:
        if region.name in self._plan.global_at:
            return self.host_bytes(self._plan.global_at[region.name], region.size)
        place = self._places[region.name]
        size = self._instance.get(f"{self._own}size{place}")
        return self._view(f"tags{place}" if tags else f"memory{place}", 0, size)

    def grow(self, region: Region, amount: int) -> None:
        self._instance.invoke(f"{self._own}grow{self._places[region.name]}", [amount], wide=True, results=1)


def loader(module: Module, spec: EngineSpec, saved: Path | None) -> Callable[[], Loaded]:
    """Loading writes the code to `saved`."""
    plan = WasmPlan(module)
    text = wat_of(plan)
    return lambda: _WasmExport(plan, text, spec, saved)
