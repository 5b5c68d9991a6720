"""An image on a machine, as a `Program`: calls, external calls, and the checks of the ABI.

Code always starts with junk wherever the ABI promises nothing, and what it must keep is compared
whenever it comes back. A broken promise ends the run as a `CRASH`.

The stack, from its top: the trampoline's link; then for each call in progress a canary, its words, a
second canary, the link's address, and the code's own frames. A call made from within an external
call starts below the frame of the suspended one.
"""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections.abc import Callable, Sequence
from ctypes import ArgumentError
from struct import Struct, pack_into, unpack_from
from typing import NamedTuple

from assay.runtime import trampoline
from assay.runtime.context import CANARY, Context, RegionMemory
from assay.runtime.machine import Machine, Processor, Stopped
from assay.runtime.marshalling import ONES, Marshaller, data_of, junk
from assay.runtime.trampoline import FRAME, Frame
from assay.spec import limits
from assay.spec.abi import layout
from assay.spec.abi.image import ABORTED, COMMIT, FAULTED, FIRST_SITE, RETURNED, Image
from assay.spec.errors import ToolError
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import F64, I8, I16, I32, I64, Type, in_words, spell_name
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.data import Datum
from assay.spec.run.engine import Externals, Halt
from assay.spec.run.outcome import Ending, Outcome, VolatileAccess

STACK_BYTES = 1 << 25  # for frames; large slots get room besides
_LINK_BYTES = 16
_STALE = b"".join(junk(index).to_bytes(8, "little") for index in range(64, 2112))
_JUNK = Frame._make(FRAME.unpack(_STALE[-FRAME.size :]))
_START = Struct(f"<{FRAME.size}x3Q8x")  # a frame, then the entry, where it returns to, and the link
_LIMIT, _UNWIND, _HOST_CALL, _HOST_DATA = (
    offset // 8 for offset in (layout.STACK_LIMIT, layout.UNWIND, layout.HOST_CALL, layout.HOST_DATA)
)
_SPECIALS = [(name, offset // 8) for name, offset in layout.SPECIAL_AT.items()]
_FORMATS = {I8: "b7x", I16: "h6x", I32: "i4x", I64: "q", F64: "d"}
_MOST_NUMBERS = 64
_WORD, _ENDING = Struct("<Q"), Struct("<80xQ24xI")  # the second has a frame's `calling` and `eax`
_INTERRUPTED = Outcome(Ending.NO_FUEL, reason="the call was interrupted")


class _Shape(NamedTuple):
    """A function's signature in words."""

    params: int
    results: tuple[Type, ...]

    @classmethod
    def of(cls, function: Function) -> _Shape:
        return cls(len(in_words(function.signature.params)), in_words(function.signature.results))


class NumericCall:
    """A function whose arguments and results are numbers that `struct` can move, which is far quicker."""

    def __init__(self, function: Function) -> None:
        params, results = ("".join(_FORMATS[type] for type in types) for types in function.signature)
        self.function = function
        self.size = 8 * max(map(len, function.signature))
        self.size += -self.size % 16
        # A frame, the entry, where it returns to, and the link; then the words.
        self.start = Struct(f"<{FRAME.size - 24}x2Q8x3Q8x{params}")
        self.results = Struct(f"<{results}")
        self.floats = [index for index, type in enumerate(function.signature.params) if type.is_float]

    @staticmethod
    def suits(function: Function) -> bool:
        types = (*function.signature.params, *function.signature.results)
        return len(types) <= _MOST_NUMBERS and all(type in _FORMATS for type in types)


def _crash(reason: str) -> Stopped:
    return Stopped(Ending.CRASH, reason)


def _frame_at(processor: Processor, link: int) -> tuple[int, Frame]:
    """The frame that the code has come back with, and its offset."""
    stack, base = processor.stack, processor.stack_address
    at = _WORD.unpack_from(stack, link + 8 - base)[0] - base
    if not 0 <= at <= len(stack) - FRAME.size:
        raise _crash("the stack pointer left the stack")
    frame = Frame._make(FRAME.unpack_from(stack, at))
    if frame.flags & trampoline.DIRECTION_FLAG:
        raise _crash("the code left the direction flag set")
    return at, frame


def _halted(halt: Halt) -> Outcome:
    return Outcome(Ending.TRAP, trap=halt.kind, reason="an external call ended the run")


def _stack_bytes(module: Module) -> int:
    entries = (
        function.entry
        for function in module.functions.values()
        if not (function.external or function.deferred)
    )
    slots = sum(each.attr for entry in entries for each in entry if each.op.opcode is table.SLOT)
    return STACK_BYTES * (1 + round(min(slots, limits.STACK_BYTES) / STACK_BYTES))


class CompiledProgram:
    """If `audited`, every call also looks for traces of stray writes in the context.

    The code may grow by `room` bytes.
    """

    def __init__(
        self,
        module: Module,
        image: Image,
        machine: Machine,
        *,
        audited: bool = True,
        room: int = 0,
        memory_limit: int | None = None,
    ) -> None:
        self.memory_limit = memory_limit
        self.module = module
        self.image = image
        self.audited = audited
        self.sees_volatile = machine.sees_volatile
        self.code = machine.load(module, image, room)
        self.stack_bytes = _stack_bytes(module)
        self.externs = {index: each for each, index in module.function_indices().items() if each.external}
        self.shapes = {function: _Shape.of(function) for function in module.functions.values()}

    def patch(self, image: Image, changes: Sequence[tuple[int, bytes]]) -> None:
        self.image = image
        self.code.patch(image, changes)

    def instantiate(self, externals: Externals | None = None) -> CompiledInstance:
        return CompiledInstance(self, externals)


class CompiledInstance:
    """One thread at a time may call it. Another may set `interrupted`, if the image is interruptible."""

    embedded = False

    def __init__(self, program: CompiledProgram, externals: Externals | None) -> None:
        self.program = program
        self.module = program.module
        self.externals = externals
        self.sees_volatile = program.sees_volatile
        self.specials: dict[str, int] = {}
        self.on_volatile: Callable[[VolatileAccess], None] | None = None
        self._context = Context(program.module, program.image.layout, program.audited, program.memory_limit)
        self._interrupted = False
        self._marshaller: Marshaller | None = None  # during a call
        self._free = 0  # the stack is unused below this offset
        self.host_call = 0  # an address that stands in for the trampoline's

    @property
    def interrupted(self) -> bool:
        """While it is set, calls end as if their fuel had run out."""
        return self._interrupted

    @interrupted.setter
    def interrupted(self, value: bool) -> None:
        self._interrupted = value
        if value:
            self._context.header[_LIMIT] = ONES

    def memory(self, name: str) -> RegionMemory:
        return self._context.regions[name]

    def call(self, function: str, args: Sequence[Datum]) -> Outcome:
        callee, header = self.module.functions[function], self._context.header
        outer, free, unwind = self._marshaller, self._free, header[_UNWIND]
        marshaller = outer or Marshaller(
            self.program.code.borrow(self._context.pages, self.program.stack_bytes), self._context
        )
        try:
            if outer is None:
                self._marshaller = marshaller
                self._begin(marshaller.processor)
            outcome = self._run(marshaller, callee, args)
            if self.program.audited and (damage := self._context.damage()):
                raise _crash(damage)
            return outcome
        except Stopped as stopped:
            return Outcome(stopped.ending, reason=stopped.reason)
        finally:
            self._marshaller, self._free, header[_UNWIND] = outer, free, unwind
            if outer is None:
                marshaller.close()
                marshaller.processor.release()

    def call_numeric(self, call: NumericCall, args: Sequence[float]) -> tuple[float, ...] | Outcome | None:
        """An outermost call with no audit. Gives signed results, or None if an argument does not fit."""
        program, function = self.program, call.function
        entry = self._entry(function)
        processor = program.code.borrow(self._context.pages, program.stack_bytes)
        try:
            stack, base, free = processor.stack, processor.stack_address, self._begin(processor)
            words_at, returns_to = free - call.size, processor.trampoline_address + trampoline.RETURN
            start = words_at - _START.size
            try:
                call.start.pack_into(
                    stack, start, base + words_at, processor.context_address,
                    processor.code_address + entry, returns_to, base + free, *args,
                )  # fmt: skip
            except struct.error:
                return None
            processor.cross(base + free, base + start)
            calling, status = _ENDING.unpack_from(stack, _WORD.unpack_from(stack, free + 8)[0] - base)
            if calling:
                self._marshaller = Marshaller(processor, self._context)
                status = self._complete(self._marshaller, base + free)[1].rax & 0xFFFF_FFFF
            return call.results.unpack_from(stack, words_at) if status == RETURNED else self._failure(status)
        except Halt as halt:
            return _halted(halt)
        except Stopped as stopped:
            return Outcome(stopped.ending, reason=stopped.reason)
        finally:
            if self._marshaller is not None:
                self._marshaller.close()
                self._marshaller = None
            processor.release()

    def _begin(self, processor: Processor) -> int:
        """Gives the link's offset."""
        header = self._context.header
        self._free = free = len(processor.stack) - _LINK_BYTES
        if self.program.audited:  # so that reading a slot too early does not depend on earlier runs
            processor.stack[free - len(_STALE) : free] = _STALE
        header[_LIMIT] = processor.stack_limit
        header[_UNWIND] = _JUNK.rax
        header[_HOST_CALL] = self.host_call or processor.trampoline_address + trampoline.HOST_CALL
        header[_HOST_DATA] = processor.stack_address + free
        for name, index in _SPECIALS:
            header[index] = self.specials.get(name, 0)
        return free

    def _run(self, marshaller: Marshaller, function: Function, args: Sequence[Datum]) -> Outcome:
        params, results = function.signature
        words = marshaller.words(args, params)
        if self._interrupted:  # asked only now, since `_begin` may have overwritten the raised limit
            return _INTERRUPTED
        try:
            if function.external:
                words = self._external(marshaller, function, words)
                return Outcome(Ending.VALUES, data_of(words, results))
            status, words = self._enter(marshaller, function, words)
        except Halt as halt:
            return _halted(halt)
        if status is None:
            return Outcome(Ending.TRAP, trap=TrapKind.STACK)
        if status == RETURNED:
            for word, type in zip(words, self.program.shapes[function].results, strict=False):
                if word > type.mask:
                    raise _crash(f"the bits above an {type} result are not zero: {word:#x}")
            refer = marshaller.embedded_result if self.embedded else None
            return Outcome(Ending.VALUES, data_of(words, results, refer))
        return self._failure(status)

    def _failure(self, status: int) -> Outcome:
        sites, faults = self.program.image.trap_sites, self.program.image.fault_sites
        if status >= FAULTED and (at := bisect_left(faults, (status - FAULTED + 1, 0))) < len(faults):
            status = faults[at][1]
        if self._interrupted and status == ABORTED:
            return _INTERRUPTED
        if not 0 <= status - FIRST_SITE < len(sites):
            raise _crash(f"the entry returned the status {status}, which names no trap site")
        kind, location = sites[status - FIRST_SITE]
        if self._interrupted and kind is TrapKind.STACK:
            return _INTERRUPTED
        return Outcome(Ending.TRAP, (), kind, location)

    def _entry(self, function: Function) -> int:
        return self.program.image.entries[function.name]

    def _enter(
        self, marshaller: Marshaller, function: Function, words: list[int]
    ) -> tuple[int | None, list[int]]:
        """The entry's status and words. The status is None if the stack has no room even to start."""
        processor, header = marshaller.processor, self._context.header
        stack, base, link, unwind = (
            processor.stack,
            processor.stack_address,
            header[_HOST_DATA],
            header[_UNWIND],
        )
        count = max(len(words), len(self.program.shapes[function].results))
        words_at = (self._free - len(CANARY) - 8 * count) & -16
        below, above = words_at - len(CANARY), words_at + 8 * count
        start = below - _START.size
        if base + start - 16 * count < processor.stack_limit:
            return None, words
        stack[below:words_at] = stack[above : above + len(CANARY)] = CANARY
        pack_into(f"<{len(words)}Q", stack, words_at, *words)
        entry = processor.code_address + self._entry(function)
        _START.pack_into(stack, start, entry, processor.trampoline_address + trampoline.RETURN, link)
        FRAME.pack_into(stack, start, *_JUNK[:5], base + words_at, processor.context_address, _JUNK.rax)

        self._cross(marshaller, link, start)
        at, frame = self._complete(marshaller, link)
        if frame.kept != _JUNK.kept:
            changed = (
                name
                for i, name in enumerate(trampoline.KEPT)
                if frame.kept[8 * i :][:8] != _JUNK.kept[8 * i :][:8]
            )
            raise _crash(f"the code did not keep {', '.join(changed)}")
        if at != start + 16:
            raise _crash("the code did not keep the stack pointer")
        if header[_UNWIND] != unwind:
            raise _crash("the code did not restore the context's unwind word")
        if stack[below:words_at] != CANARY or stack[above : above + len(CANARY)] != CANARY:
            raise _crash("the code wrote to its caller's stack")
        return frame.rax & 0xFFFF_FFFF, list(unpack_from(f"<{count}Q", stack, words_at))

    def _complete(self, marshaller: Marshaller, link: int) -> tuple[int, Frame]:
        """Serve the code's calls until it returns, and give its last frame with that one's offset."""
        error: BaseException | None = None
        at, frame = _frame_at(marshaller.processor, link)
        while frame.calling and error is None:
            try:
                self._serve(marshaller, at, frame)
            except BaseException as raised:
                error = raised
            abort = error is not None or self._interrupted
            FRAME.pack_into(
                marshaller.processor.stack, at, frame.kept, *_JUNK[1:-1], _JUNK.rax << 32 & ONES | abort
            )
            self._cross(marshaller, link, at)
            at, frame = _frame_at(marshaller.processor, link)
        if frame.calling or (error is not None and frame.rax & 0xFFFF_FFFF != ABORTED):
            raise _crash("the code went on after an external call ended the run")
        if error is not None:
            try:
                raise error
            finally:
                error = None  # or this frame and the traceback would keep each other alive
        return at, frame

    def _cross(self, marshaller: Marshaller, link: int, at: int) -> None:
        """Run the code from the frame at a stack offset until it comes back."""
        processor = marshaller.processor
        try:
            processor.cross(link, processor.stack_address + at)
        except ArgumentError as error:  # how ctypes reports that Python's own stack ran out
            raise (RecursionError(str(error)) if "RecursionError" in str(error) else error) from None
        finally:
            if processor.volatile:
                self._report_volatile(marshaller)

    def _report_volatile(self, marshaller: Marshaller) -> None:
        for write, size, address in marshaller.processor.volatile if self.on_volatile else ():
            access = VolatileAccess(write, size, None, 0)
            for name, memory in self._context.regions.items():
                offset = address - marshaller.processor.context_address - memory.start
                if 0 <= offset < len(memory.room):
                    access = VolatileAccess(write, size, name, offset)
            assert self.on_volatile is not None
            self.on_volatile(access)
        marshaller.processor.volatile.clear()

    def _serve(self, marshaller: Marshaller, at: int, frame: Frame) -> None:
        """Make the external call that the code is suspended in."""
        processor = marshaller.processor
        if frame.rsi & 0xFFFF_FFFF == COMMIT:
            word, spare = unpack_from("<2Q", processor.stack, frame.rdx - processor.stack_address)
            if word not in self._context.growth.places:
                raise _crash("the code asked to grow what is no growing space")
            self._context.growth.grant(word, spare)
            return
        function = self.program.externs.get(frame.rsi & 0xFFFF_FFFF)
        if function is None or frame.rdi != processor.context_address:
            raise _crash("an external call names no external function, or another context")
        if (at + FRAME.size + 8) % 16:
            raise _crash("the stack is not aligned to 16 at an external call")
        shape, words_at = self.program.shapes[function], frame.rdx - processor.stack_address
        if not at + FRAME.size < words_at <= self._free - 8 * max(shape.params, len(shape.results)):
            raise _crash("the words of an external call are not in a live frame")
        free, self._free = self._free, at
        try:
            words = self._external(
                marshaller, function, unpack_from(f"<{shape.params}Q", processor.stack, words_at)
            )
        finally:
            self._free = free
        pack_into(f"<{len(words)}Q", processor.stack, words_at, *words)

    def _external(self, marshaller: Marshaller, function: Function, words: Sequence[int]) -> list[int]:
        if self.externals is None:
            raise ToolError(f"nothing supplies the external function @{spell_name(function.name)}")
        params, results = function.signature
        return marshaller.words(
            self.externals(self, function, data_of(words, params, marshaller.reference)), results
        )
