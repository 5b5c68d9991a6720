"""The IR module that a translation fills: its names, and the spaces that hold small things."""

from __future__ import annotations

from assay.bridges.wasm.binary.syntax import Binary, Import, Sort
from assay.bridges.wasm.refusal import check_limit
from assay.bridges.wasm.translate.items import Cell
from assay.spec import limits
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Data, Module, Space
from assay.spec.ir.types import Signature

START = "wasm.start"
_CELL_BYTES = 8


class Declarations:
    """Exports choose their names first. `indices` gets the index of each function."""

    def __init__(self, binary: Binary, indices: dict[Function, int]) -> None:
        self.module = Module()
        self.externs: dict[str, Import] = {}  # by their names in the IR
        self._suffixes: dict[str, int] = {}  # the last one tried for each name that is taken
        self._indices = indices
        self._pools: dict[str, Space] = {}
        names = sorted((each.name for each in binary.exports), reverse=True)
        self.export_names = {name: self.claim(name) for name in names}
        self.start_name = self.claim(START)
        self.exported = {
            (each.sort, each.number): self.export_names[each.name] for each in binary.exports[::-1]
        }

    def claim(self, wanted: str) -> str:
        """A name that nothing else has: the one wanted, if it is free."""
        name = wanted = wanted or "wasm.unnamed"
        while name in self._suffixes:
            self._suffixes[wanted] += 1
            name = f"{wanted}.{self._suffixes[wanted]}"
        self._suffixes[name] = 0
        return name

    def name(self, sort: Sort, index: int, default: str) -> str:
        return self.exported.get((sort, index)) or self.claim(default)

    def add(self, function: Function) -> Function:
        """It needs its name only by the end."""
        self._indices[function] = len(self._indices) + 1
        return function

    def function(self, wanted: str, signature: Signature) -> Function:
        return self.add(Function(self.claim(wanted), signature))

    def extern(self, wanted: Import, signature: Signature) -> Function:
        function = self.function(f"{wanted.module}.{wanted.name}", signature)
        function.external, self.externs[function.name] = True, wanted
        return function

    def space(self, claimed: str, size: int, most: int | None = None) -> Space:
        space = self.module.spaces[claimed] = Space(claimed, size, max=most)
        return space

    def _append(self, pool: str, payload: bytes) -> Cell:
        if pool not in self._pools:
            self._pools[pool] = self.space(self.claim(pool), 0)
        space = self._pools[pool]
        cell = Cell(space, space.size)
        if any(payload):
            space.data.append(Data(space.size, payload))
        space.size = space.max = space.size + len(payload)
        return cell

    def variables(self, payload: bytes) -> Cell:
        return self._append("wasm.state", payload)

    def variable(self, bits: int, size: int = _CELL_BYTES) -> Cell:
        return self.variables(bits.to_bytes(max(size, _CELL_BYTES), "little"))

    def constant(self, payload: bytes) -> Cell:
        cell = self._append("wasm.segments", payload)
        cell.space.readonly = True
        return cell

    def finish(self) -> Module:
        """Growth may always fail, so memories give up room until all of them fit the IR's limit."""
        self.module.functions = {function.name: function for function in self._indices}
        spaces = self.module.spaces.values()
        check_limit(0, len(spaces), limits.SPACES, "memories and tables")
        used = check_limit(0, sum(space.size for space in spaces), limits.TOTAL_BYTES, "bytes of memory")
        spare = limits.TOTAL_BYTES - used
        growing = sorted(
            (each for each in spaces if each.max > each.size), key=lambda each: each.size - each.max
        )
        while growing:
            share, space = spare // len(growing), growing.pop()
            space.max = min(space.max, space.size + share)
            spare -= space.max - space.size
        return self.module
