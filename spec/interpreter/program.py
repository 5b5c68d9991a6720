"""The interpreter as a `Program` and as an `Engine`. It runs a verified module of either stage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any

from assay.spec.interpreter import calls, marshalling
from assay.spec.interpreter.access import change
from assay.spec.interpreter.body import Body
from assay.spec.interpreter.execute import Halted, execute, halted
from assay.spec.interpreter.storage import CHANGED, INVARIANT, Pointer, Storage
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.translate import translate_block
from assay.spec.interpreter.values import Chosen, Registers, Stop
from assay.spec.interpreter.watch import Watcher, Watching
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module, Region, Space
from assay.spec.ir.types import spell_name
from assay.spec.run.assertions import Run
from assay.spec.run.data import Datum, every_lane
from assay.spec.run.engine import Externals
from assay.spec.run.memory import Memory, Quota
from assay.spec.run.outcome import Ending, Observation, Outcome, Snapshot, VolatileAccess
from assay.spec.run.script import observe
from assay.spec.zeroed import zeroed

DEFAULT_FUEL = 50_000_000


class Interpreter:
    """`fuel` is the number of instructions that one call may execute; None is no limit.

    The module must not be edited while this is in use.
    """

    def __init__(
        self,
        module: Module,
        fuel: int | None = DEFAULT_FUEL,
        watcher: Watcher | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self.memory_limit = memory_limit
        self.module = module
        self.fuel = fuel
        self.watching = Watching(watcher) if watcher else None
        self.indices = module.function_indices()
        self.by_index = list(self.indices)
        self._bodies: dict[Function, Body] = {}

    @cached_property
    def has_invariant_loads(self) -> bool:
        built = (function for function in self.by_index if not function.deferred)  # a deferred body has none
        return any(each.op.invariant for function in built for each in function.instructions())

    def body(self, function: Function) -> Body:
        if function not in self._bodies:
            body = Body(function, self.indices)
            for block in function.blocks:
                translate_block(self.module, body, block, self.watching)
            self._bodies[function] = body
        return self._bodies[function]

    def instantiate(self, externals: Externals | None = None) -> InterpretedInstance:
        return InterpretedInstance(self, externals)


class InterpretedMemory(Memory):
    def __init__(self, region: Region, quota: Quota, thread: Thread, storage: Storage) -> None:
        super().__init__(region)
        self._quota = quota
        self._thread = thread
        self._storage = storage
        self.pages = memoryview(storage.data) if region.shared else None

    def _present(self) -> memoryview:
        return memoryview(self._storage.data)[: self._storage.size]

    def _store(self, span: slice, data: bytes) -> None:
        storage = self._storage
        change(self._thread, storage, span.start, len(data), lambda: storage.write(span.start, data))

    def _extend(self, amount: int) -> bool:
        return self._quota.allows(amount) and self._storage.extend(amount)

    def catch_up(self, size: int) -> None:
        storage = self._storage
        storage.states, storage.pieces, storage.tables = None, {}, {}  # the bytes may no longer be those
        if not storage.extend(size - storage.size):
            raise MemoryError

    def read(self, offset: int, size: int) -> bytes:
        data = super().read(offset, size)
        self._thread.marked |= self._storage.shows_choice(offset, size)
        return data

    def snapshot(self, offset: int, size: int) -> Snapshot:
        return self._storage.snapshot(self._span(offset, size).start, size)


def _initial_storage(region: Region) -> Storage:
    contents = zeroed(region.size, region.max, paged=region.shared)
    storage = Storage(f"@{spell_name(region.name)}", contents, region.size)
    storage.readonly, storage.tagged = region.readonly, region.tagged
    for data in region.data:
        storage.write(data.offset, data.payload)
    return storage


class InterpretedInstance:
    """After a call, `steps` counts its instructions, and `halted` or `results` tell how it ended.

    Another thread may set `interrupted` to end a call as if its fuel had run out.
    """

    sees_volatile = True
    embedded = False

    def __init__(self, program: Interpreter, externals: Externals | None) -> None:
        self.program = program
        self.module = program.module
        self.by_index = program.by_index
        self.externals = externals
        self.specials: dict[str, int] = {}
        self.on_volatile: Callable[[VolatileAccess], None] | None = None
        self.interrupted = False
        self.steps = 0
        self.halted: Halted | None = None
        self.observed_choice = False
        self.results: Sequence[Any] = ()
        storages: dict[str, Storage] = {}
        self._storages = storages
        self._quota = Quota(
            self.module, program.memory_limit, lambda: (each.size for each in storages.values())
        )
        storages.update((name, _initial_storage(region)) for name, region in self.module.regions.items())
        self.region_names = {storage: name for name, storage in self._storages.items()}
        self._thread = Thread(self, program.has_invariant_loads)
        self._prepared: dict[Function, tuple[Body, Registers]] = {}

    def must_stop(self) -> bool:
        """This stays uncompiled: only bytecode gives other threads and signal handlers their turn."""
        return self.interrupted

    def prepared(self, function: Function) -> tuple[Body, Registers]:
        """A function's code, and its registers as they are before a call."""
        if function not in self._prepared:
            body = self.program.body(function)
            template = [self._thread, *body.template[1:]]
            for index, region in body.regions:
                storage = self._storages[region.name]
                template[index] = storage if isinstance(region, Space) else Pointer(storage, (0,))
            self._prepared[function] = body, template
        return self._prepared[function]

    def memory(self, name: str) -> InterpretedMemory:
        return InterpretedMemory(self.module.regions[name], self._quota, self._thread, self._storages[name])

    def call(self, function: str, args: Sequence[Datum]) -> Outcome:
        thread = self._thread
        outer_base, thread.base = thread.base, len(thread.frames)
        try:
            outcome = self._run(self.module.functions[function], args)
        finally:
            while len(thread.frames) > thread.base:
                calls.pop(thread)
            thread.base = outer_base
            if not thread.frames:
                self._finish()
        return outcome._replace(depends_on_choice=True) if thread.marked else outcome

    def _run(self, function: Function, args: Sequence[Datum]) -> Outcome:
        thread = self._thread
        params, results = function.signature
        arguments = marshalling.inward(thread, args, params, "passed as an argument")
        self.halted, self.steps, self.results = None, 0, ()
        try:
            if function.external:
                thread.results = calls.call_external(thread, function, arguments)
            else:
                calls.push(thread, function, arguments)
                self.halted, self.steps = execute(thread, self.program.fuel)
        except Stop as stop:
            self.halted = halted(thread, stop, None)
        if self.halted is not None:
            ending, trap, reason, _, stack, _ = self.halted
            frames = tuple((each.name, at.location) for each, at in stack) if self.embedded else ()
            return Outcome(ending, (), trap, stack[0][1].location if stack else None, reason, stack=frames)
        self.results = marshalling.regrouped(thread, thread.results, results)
        thread.marked |= any(type(lane) is Chosen for lane in every_lane(self.results))
        as_datum = partial(marshalling.as_embedded_result, thread) if self.embedded else marshalling.as_datum
        return Outcome(Ending.VALUES, tuple(map(as_datum, self.results, results)))

    def _finish(self) -> None:
        """The outermost call is over. A mark stays: later calls start from this memory."""
        thread = self._thread
        self.observed_choice = thread.marked  # rather than only left one in memory
        for storage in (*self._storages.values(), *thread.buffers.values()):
            thread.marked |= storage.shows_choice(0, storage.size)
            storage.tables.pop(CHANGED, None)
            storage.tables.pop(INVARIANT, None)
        for buffer, storage in thread.buffers.items():
            buffer.unknown = (
                frozenset() if storage.states is None else storage.snapshot(0, storage.size).unknown
            )
            storage.live = False
            storage.data = bytearray()  # a dangling pointer must not keep the caller's bytes exported
        thread.buffers = {}


class SpecEngine:
    name = "spec"
    detects_undefined = True
    isolation = None

    def __init__(
        self, fuel: int | None = DEFAULT_FUEL, watcher: Watcher | None = None, memory_limit: int | None = None
    ) -> None:
        self._settings = fuel, watcher, memory_limit

    def loaded(self, module: Module) -> nullcontext[Interpreter]:
        return nullcontext(Interpreter(module, *self._settings))

    def observe(self, module: Module, runs: Sequence[Run], *, memory: bool = False) -> list[Observation]:
        return observe(Interpreter(module, *self._settings), runs, memory=memory)
