"""The IR module that WebAssembly modules are instantiated into: its names, and its shared spaces.

A program is one instance in a store. A test script may put several in one, and then an import is
simply the exporter's function or space, which is why linked modules run on every engine.
"""

from __future__ import annotations

from assay.bridges.wasm.refusal import check_limit
from assay.bridges.wasm.translate.items import Cell
from assay.spec import limits
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Data, Module, Space
from assay.spec.ir.types import Signature

_CELL_BYTES = 8


class Store:
    def __init__(self) -> None:
        self.module = Module()
        self._suffixes: dict[str, int] = {}  # the last one tried for each name that is taken
        self._indices: dict[Function, int] = {}
        self._pools: dict[str, Space] = {}

    def claim(self, wanted: str) -> str:
        """A name that nothing else has: the one wanted, if it is free."""
        name = wanted = wanted or "wasm.unnamed"
        while name in self._suffixes:
            self._suffixes[wanted] += 1
            name = f"{wanted}.{self._suffixes[wanted]}"
        self._suffixes[name] = 0
        return name

    def function(self, claimed: str, signature: Signature, *, external: bool = False) -> Function:
        function = self.module.functions[claimed] = Function(claimed, signature, external=external)
        self._indices[function] = len(self.module.functions)
        return function

    def index(self, function: Function) -> int:
        return self._indices[function]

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

    def variable(self, bits: int) -> Cell:
        return self._append("wasm.state", bits.to_bytes(_CELL_BYTES, "little"))

    def constant(self, payload: bytes) -> Cell:
        cell = self._append("wasm.segments", payload)
        cell.space.readonly = True
        return cell

    def finish(self) -> Module:
        """Growth may always fail, so memories give up room until all of them fit the IR's limit."""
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
