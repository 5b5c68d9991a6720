"""The machine code of a module, which grows by one function at a time.

A *target* is what a call names: a function, by its index, or a continuation, by a higher number. Each has a
stub of its own. At first the stub asks the host to compile the target; then it becomes a jump to the newest
code. Optimised code is final, so later callers go straight to it and know which registers it touches.

The code is position-independent, and nothing in it is moved or freed. So it can be copied, to another
thread's memory or to the cache, and an old return address stays good.
"""

from __future__ import annotations

import marshal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from assay.fastimpl.config import Config
from assay.fastimpl.linear import ops
from assay.fastimpl.linear.emit import Emitter, Unit
from assay.fastimpl.linear.place import place
from assay.fastimpl.tiers.thresholds import Thresholds
from assay.fastimpl.tiers.workspace import Counted, Watch, Workspace
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86 import stubs
from assay.fastimpl.x86.backend import Stages, overflow_site, pinned_of, word_types
from assay.fastimpl.x86.fragments import Fragment
from assay.fastimpl.x86.link import Linker, Patch, jump_at
from assay.fastimpl.x86.linkage import Linkage
from assay.spec.abi.image import Image, Symbol, TrapSite
from assay.spec.collector import collector_paused
from assay.spec.errors import ToolError
from assay.spec.ir.graph import Block, Function
from assay.spec.ir.location import Location
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name
from assay.spec.ops.opcode import TrapKind

COMPILE_CALL = 0xFFFF_FFFE  # the host finds the target in the saved `r11`, and leaves its address there
_STUB_BYTES, _ROW_BYTES = 16, 8
_ROOM_PER_INSTRUCTION, _LEAST_ROOM, _MOST_ROOM = 2000, 1 << 18, (1 << 31) - 1


class _Calls(Linkage):
    """`addresses` has the offset to call for each target."""

    def __init__(self, shared: Linkage, addresses: Sequence[int]) -> None:
        super().__init__(shared.features, shared.pinned)
        self.routines, self.function_table, self.clobbers = (
            shared.routines,
            shared.function_table,
            shared.clobbers,
        )
        self._addresses = addresses

    def function(self, index: int) -> Fragment:
        if index not in self.functions:
            super().function(index).offset = self._addresses[index]
        return self.functions[index]


class TieredCode:
    """One thread at a time may use it. `patches` lists every change to bytes that were already there."""

    def __init__(
        self,
        module: Module,
        config: Config,
        thresholds: Thresholds,
        stages: Stages | None = None,
        watch: Watch = lambda index, point, function: None,
    ) -> None:
        self._stages, self._watch = stages or Stages(), watch
        self._module = module
        self._config = config
        self._thresholds = thresholds
        self._functions = list(module.functions.values())
        self._indices = {function.name: index for index, function in enumerate(self._functions, 1)}
        self._counted: Counted = {}
        self.start_afresh()
        unit = self.unit
        pinned = pinned_of(unit)
        self._shared = Linkage(config.options.features, pinned)
        self._linker = linker = Linker(self._shared)
        self._leave = stubs.leave(pinned)
        linker.add("leave", [self._leave])
        for opcode in ops.ROUTINES:
            routine = stubs.routine(opcode, self._shared.routine(opcode), pinned, self._leave)
            linker.add(ops.NAMES[opcode], routine)
        suspend = stubs.suspend(COMPILE_CALL, pinned, self._leave)
        linker.add("suspend", suspend)
        self._request = Fragment().add(x.CALL, suspend[0], x.INDIRECT.between(x.JUMP_TO, x.R11))
        linker.add("compile", [self._request])
        linker.finish(self._leave, ())

        self.points: list[tuple[int, int]] = []  # by target: a function's index, and -1 or a point's number
        self._targets: dict[tuple[int, int], int] = {}
        self._stubs: list[int] = []
        self._addresses: list[int] = []
        self._compiled: dict[int, int] = {}  # by target, its newest code
        self._entries: dict[str, int] = {}
        self.patches: list[Patch] = []
        for index in range(len(self._functions) + 1):
            self._target(index, -1)
        table = self._shared.function_table.offset = len(linker.code)
        linker.code += bytes(_ROW_BYTES)  # index 0 has no signature
        for function, stub in zip(self._functions, self._stubs[1:], strict=True):
            linker.code += x.int32(unit.signatures[function.signature]) + x.int32(stub - table)
        self.counters = unit.spaces.layout.regions[self._workspace.counters.name]
        size = sum(function.size for function in self._functions)
        self.capacity = min(len(linker.code) + _LEAST_ROOM + _ROOM_PER_INSTRUCTION * size, _MOST_ROOM)

    def start_afresh(self) -> None:
        """Forget a compilation that was cut short. What it added to the code is never reached."""
        self._workspace = Workspace(self._module, self._config, self._target, self._counted, self._watch)

    @property
    def unit(self) -> Unit:
        return self._workspace.unit

    def stub(self, index: int, point: int) -> int:
        return self._stubs[self._targets[index, point]]

    def address(self, index: int) -> int:
        """That which new code would call for this function."""
        return self._addresses[index]

    @property
    def counted_bytes(self) -> int:
        """How many of `counters` are in use."""
        return self._workspace.used_bytes

    @property
    def image(self) -> Image:
        """It grows with this object."""
        return self._linker.image(self._entries, self.unit.spaces.layout, self._leave)

    def _target(self, index: int, point: int) -> int:
        if (index, point) not in self._targets:
            code, number = self._linker.code, len(self.points)
            stub = len(code)
            code += x.move_immediate(x.R11, number)
            code += jump_at(len(code), self._request.offset).code
            code += x.nops(stub + _STUB_BYTES - len(code))
            self._stubs[number:] = self._addresses[number:] = [stub]
            self.points.append((index, point))
            self._targets[index, point] = number
        return self._targets[index, point]

    @contextmanager
    def _linking(self) -> Iterator[_Calls]:
        linkage = _Calls(self._shared, self._addresses)
        self._linker.resume(linkage)
        with collector_paused():
            yield linkage
        self._linker.finish(self._leave, ())
        if len(self._linker.code) > self.capacity:
            raise ToolError(f"the module's machine code has outgrown its {self.capacity} bytes")

    def entry(self, name: str) -> None:
        """Give a function an entry in the image."""
        if name not in self._entries:
            index = self._indices[name]
            params, results = map(word_types, self._functions[index - 1].signature)
            with self._linking() as linkage:
                entry = stubs.entry(linkage.function(index), params, results, linkage.pinned, self._leave)
                self._linker.add(f"entry @{spell_name(name)}", [entry])
            self._entries[name] = entry.offset

    def _assemble(
        self,
        function: Function,
        name: str,
        start: Fragment,
        linkage: Linkage,
        counters: dict[Block, int] | None = None,
    ) -> int:
        """Gives the registers that the code may change."""
        emitter = Emitter(self.unit, function, counters)
        placed = place(emitter.run(), linkage.features)
        fragments, clobbers = self._stages.assembler(placed, linkage, emitter).run(
            start, overflow_site(function)
        )
        self._linker.add(name, fragments, function.name)
        return clobbers

    def compile(self, target: int, counts: bytes | memoryview = b"") -> int:
        """The offset of a target's code, which is compiled now if it has none. `counts` are in `counters`."""
        if target in self._compiled:
            return self._compiled[target]
        index, point = self.points[target]
        source, workspace, start, clobbers = self._functions[index - 1], self._workspace, Fragment(), None
        name = f"@{spell_name(source.name)}"
        with self._linking() as linkage:
            if source.external:
                params, results = map(word_types, source.signature)
                shape = index, params, results, linkage.pinned, self._leave, overflow_site(source)
                self._linker.add(name, stubs.external(start, *shape))
            elif point < 0 and workspace.has_baseline(index):
                with workspace.baseline(index, self._thresholds) as (function, counters):
                    self._assemble(function, f"baseline {name}", start, linkage, counters)
            elif point > 0:
                with workspace.optimised(index, point, counts) as function:
                    self._assemble(function, f"{name} from loop {point}", start, linkage)
            else:
                linkage.functions[index] = start
                with workspace.optimised(index, 0, counts) as function:
                    clobbers = self._assemble(function, name, start, linkage)
        # Each step from here leaves the code sound, should Ctrl-C come after it.
        if clobbers is not None or source.external:
            self._addresses[index] = start.offset
            table = self._shared.function_table.offset
            self._patch(Patch(table + _ROW_BYTES * index + 4, x.int32(start.offset - table)))
        if clobbers is not None:
            self._shared.clobbers[index] = clobbers
        for each in {target, index if point == 0 else target}:
            self._patch(jump_at(self._stubs[each], start.offset))
            self._compiled[each] = start.offset
        return start.offset

    def whole_image(self) -> Image:
        """With all the code that a run may come to, for a proof. Each function starts in its baseline."""
        starts = [self.compile(index) for index in range(1, len(self._functions) + 1)]
        for function in self._functions:
            if not function.external:
                self.entry(function.name)
        target = len(starts) + 1
        while target < len(self.points):
            self.compile(target)
            target += 1
        for index, start in enumerate(starts, 1):
            self._patch(jump_at(self._stubs[index], start))
        return self.image._replace(code=bytes(self._linker.code))

    def _patch(self, patch: Patch) -> None:
        self.patches.append(patch)
        self._linker.code[patch.offset : patch.offset + len(patch.code)] = patch.code

    def save(self) -> bytes:
        """All that has been compiled, for `load`."""
        linker = self._linker
        sites = [(kind.value, location and tuple(location)) for kind, location in linker.trap_sites]
        image = (
            bytes(linker.code),
            list(map(tuple, linker.symbols)),
            sites,
            linker.volatile_sites,
            linker.fault_sites,
            self._entries,
            self._counted,
        )
        return marshal.dumps(
            (image, self.points, self._stubs, self._addresses, self._compiled, self._shared.clobbers)
        )

    def load(self, saved: bytes) -> None:
        """From an object with the same module and settings, before this one is used."""
        image, self.points, self._stubs, self._addresses, self._compiled, self._shared.clobbers = (
            marshal.loads(saved)
        )
        linker, kinds = self._linker, {kind.value: kind for kind in TrapKind}
        linker.code[:], symbols, sites, linker.volatile_sites, linker.fault_sites, self._entries, counted = (
            image
        )
        self._counted.update(counted)
        linker.symbols = [Symbol(*each) for each in symbols]
        linker.trap_sites = [TrapSite(kinds[kind], where and Location(*where)) for kind, where in sites]
        self._targets = {point: number for number, point in enumerate(self.points)}
