"""Preparing one function of a module for the back end, without reading the others.

The workspace is a module that declares every function of the source as an extern. A body is copied in,
with those of the small callees that may be inlined, and is taken out again once it is compiled.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from struct import Struct

from assay.fastimpl.analysis.loops import LOOPS, Loops, remove_unreachable
from assay.fastimpl.compiler import drop_promises
from assay.fastimpl.config import Config
from assay.fastimpl.linear.emit import Unit
from assay.fastimpl.linear.memory import busiest_space
from assay.fastimpl.passes.control.inline import INLINE, MOST_INLINED
from assay.fastimpl.passes.editing.edges import slots_of
from assay.fastimpl.passes.flags import mark_flow
from assay.fastimpl.passes.lower import lower
from assay.fastimpl.passes.manager import Context
from assay.fastimpl.passes.memory.promote import promote_slots
from assay.fastimpl.passes.pipeline import schedule
from assay.fastimpl.tiers.thresholds import Thresholds
from assay.fastimpl.tiers.transfers import COUNTER_BYTES, Transfers
from assay.spec.ir.clone import copy_body, copy_declarations
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Block, Function
from assay.spec.ir.module import Module

_BLOCK_COUNTER = Struct("<I")
_LEAST_COUNTED, _COUNTED_PER_FUNCTION = 16_384, 48  # blocks; those that find no room are not counted
_MOST_CALLEES = 40  # whose bodies are brought in for one function
_MOST_SLOT_BYTES = 1 << 16  # a transfer doubles a frame, so a function with a larger one has no baseline


Counted = dict[str, tuple[int, int]]
Watch = Callable[[int, int, Function], None]  # it gets a function's index, -1 or a point's number, and the IR


class Workspace:
    """`target` numbers the continuation of a function's transfer point, as calls name it.

    `counted` has the offsets in `counters` at which the block counters of each function start and end. It
    outlasts the workspace, as the code does. The layout depends on no function's size, since that of a
    deferred body changes when something builds it. `watch` sees each function before the passes and after.
    """

    def __init__(
        self,
        source: Module,
        config: Config,
        target: Callable[[int, int], int],
        counted: Counted,
        watch: Watch,
    ) -> None:
        self._watch = watch
        self._config = config
        self._target = target
        self._stage = source.stage
        self._module, self._mapping = copy_declarations(source)
        self._sources = dict(zip(self._module.functions.values(), source.functions.values(), strict=True))
        for function in self._sources:
            function.external = True
        self._counted = counted
        self._first_counter = COUNTER_BYTES * (len(self._sources) + 1)
        room = _BLOCK_COUNTER.size * (_LEAST_COUNTED + _COUNTED_PER_FUNCTION * len(self._sources))
        self.counters = self._module.add_private_global("tiers.counters", self._first_counter + room)
        self._counts: bytes | memoryview = b""  # what `counters` holds, while a function is optimised
        # Counting accesses would build every deferred body. A front end lists its main memory first.
        busiest = busiest_space(self._module if source.front_end else source)
        self.unit = Unit.of(self._module, config, busiest and self._module.spaces[busiest.name])
        self._context = Context(self._module, config)
        self._filled: list[Function] = []

    def _fill(self, function: Function, source: Function) -> None:
        self._filled.append(function)
        function.external = False
        copy_body(source, function, self._mapping)
        drop_promises(function, self._stage)
        start, end = self._counted.get(source.name, (0, 0))
        if start < end <= len(self._counts) and _BLOCK_COUNTER.unpack_from(self._counts, start)[0]:
            places = range(start, end, _BLOCK_COUNTER.size)
            for block, place in zip(function.blocks, places, strict=False):
                (block.runs,) = _BLOCK_COUNTER.unpack_from(self._counts, place)

    def _empty(self, function: Function) -> None:
        function.discard_body()
        function.external = True
        self._context.forget(function)

    @contextmanager
    def _scratch(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._counts = b""
            while self._filled:
                self._empty(self._filled.pop())
            self._module.stage = self._stage

    def _transfers(self, function: Function, index: int) -> Transfers:
        """Baseline code and its continuations must agree on the points, so both start here."""

        def continuation(point: int) -> Function:
            callee = Function("", function.signature, external=True)
            self.unit.indices[callee] = self._target(index, point)
            return callee

        promote_slots(function, self._context)
        remove_unreachable(function, self._context)
        return Transfers(function, self._context.get(LOOPS, function), self._stage, continuation)

    def has_baseline(self, index: int) -> bool:
        """Not if a cycle has two entries: no loop would get a transfer point, however hot."""
        source = self._sources[self.unit.functions[index - 1]]
        return source.deferred is not None or (
            sum(each.attr for each in slots_of(source)) <= _MOST_SLOT_BYTES
            and not Loops(Dominators(source)).irreducible
        )

    @property
    def used_bytes(self) -> int:
        """Of `counters`."""
        return next(reversed(self._counted.values()), (0, self._first_counter))[1]

    def _count_blocks(self, function: Function) -> dict[Block, int]:
        """The offset in the context of each one's counter."""
        if function.name not in self._counted:
            end = min(self.used_bytes + _BLOCK_COUNTER.size * len(function.blocks), self.counters.size)
            self._counted[function.name] = self.used_bytes, end
        start, end = self._counted[function.name]
        origin = self.unit.spaces.layout.regions[self.counters.name].start
        return dict(
            zip(function.blocks, range(origin + start, origin + end, _BLOCK_COUNTER.size), strict=False)
        )

    @contextmanager
    def baseline(self, index: int, thresholds: Thresholds) -> Iterator[tuple[Function, dict[Block, int]]]:
        """The function with counters, lowered, and with no other pass."""
        function = self.unit.functions[index - 1]
        with self._scratch():
            self._fill(function, self._sources[function])
            counters = self._count_blocks(function)
            self._transfers(function, index).count(self.counters, index, thresholds)
            self._context.invalidate(function)
            self._watch(index, -1, function)
            lower(function, self._context)
            mark_flow(function, self._context)
            self._watch(index, -1, function)
            yield function, counters

    def _bring_callees(self) -> None:
        for function in self._filled:
            for instruction in function.instructions():
                callee = instruction.callee
                source = self._sources.get(callee) if callee and callee.external else None
                if len(self._filled) > _MOST_CALLEES:
                    return
                if callee and source and not source.external and source.size <= 2 * MOST_INLINED:
                    self._fill(callee, source)

    @contextmanager
    def optimised(self, index: int, point: int, counts: bytes | memoryview) -> Iterator[Function]:
        """The continuation of a point. That of the entry is the function itself."""
        function = declared = self.unit.functions[index - 1]
        with self._scratch():
            self._counts = counts
            if point:
                function = Function(declared.name, declared.signature)
                function.locations = declared.locations
            self._fill(function, self._sources[declared])
            if point:
                self._transfers(function, index).continue_from(point)
            self._watch(index, point, function)
            passes = schedule(self._config, self._stage)
            if INLINE in passes:
                self._bring_callees()
            context = Context(self._module, self._config, passes, self._filled)
            for each in passes:
                context.run(each)
                while each is INLINE and len(self._filled) > 1:
                    self._empty(self._filled.pop())
                    context.invalidate_module(())
            self._watch(index, point, function)
            yield function
