"""The machine of a program that runs. Its globals, stack and heap lie in one space, in that order.

With checks, an object is the offset of its first byte, and the 8 bytes before that hold its size and its
status. An address has its object in the upper half, so it survives any trip through integers and memory.
Without checks, an address is just an offset. The heap is never reused, and a frame is cleared on return.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.read.types import Unmodelled, lane_types
from assay.bridges.llvm.translate import floats, integers, intrinsics, memory
from assay.bridges.llvm.translate.emitter import bits_of, flattened
from assay.bridges.llvm.translate.machine import (
    Description,
    Lane,
    Lanes,
    Machine,
    Pointer,
    Status,
    number,
    pointer,
)
from assay.bridges.llvm.translate.wide_integers import Word, container
from assay.spec.errors import Unsupported
from assay.spec.ir.graph import Constant, Function, Instruction, Value
from assay.spec.ir.module import Module, Space
from assay.spec.ir.types import I8, I32, I64, Signature, Type
from assay.spec.ops.opcode import TrapKind

HEADER = 8
STACK_POINTER, STACK_LIMIT, SCRATCH, FIRST_GLOBAL = 8, 16, 32, 64  # the header at 0 is that of no object
FRAME_ALIGNMENT = 64
_MOST_UNDEF_BYTES = 1 << 16  # of a new object; the rest are plain zeros
_BOTH_HALVES = (1 << 32) + 1
_NO_REGISTERS_LEFT = 48 | 304 << 32  # the start of a `va_list` on x86-64
_WITHOUT_EFFECT = ("va_end", "sideeffect", "prefetch", "invariant.end")


def usual_alignment(size: int, alignment: int) -> int:
    """An aggregate mostly gets more than it asks for, and C code with packed structs counts on that."""
    return max(alignment, 16) if size > 8 else alignment


@dataclass
class Image:
    """What the functions of a program share. `objects` has each global's size and status by its offset."""

    module: Module
    space: Space
    checks: bool
    undef_bits: int
    offsets: dict[str, int] = field(default_factory=dict)
    objects: dict[int, tuple[int, int]] = field(default_factory=dict)
    indices: dict[str, int] = field(default_factory=dict)
    declarations: dict[str, syntax.Function] = field(default_factory=dict)


class LinkedMachine(Machine):
    runs = True
    pointer_words = 1

    def __init__(self, function: Function, module: syntax.Module, image: Image) -> None:
        super().__init__(function, 64, module, image.checks)
        self._image = image
        self._described: dict[object, Description] = {}
        self._sizes: dict[Word, tuple[Word, bool]] = {}  # of each `alloca`, and whether it is always alive
        self._addresses: dict[tuple[Word, Word], Word] = {}
        self._frame: Word | None = None
        self._frame_size = 0
        self._at_entry: set[syntax.Instruction] = set()
        self._frame_end: Instruction | None = None

    def _at(self, offset: Word | int) -> Word:
        return self.emit("addr", self._image.space, self.word(offset) if isinstance(offset, int) else offset)

    def _load(self, offset: Word | int, type: Type) -> Word:
        return self.emit("load", self._at(offset), type=type)

    def _store(self, offset: Word | int, value: Word) -> None:
        self.emit("store", value, self._at(offset))

    def _end_unless(self, condition: Word, reason: str, trap: TrapKind | None = None) -> None:
        """The block that ends the run has the reason as its name."""
        failure, rest = self.function.add_block(f" {reason}"), self.function.add_block()
        self.emit("br", condition, rest, failure)
        self.block = failure
        self.emit("trap" if trap else "unreachable", attr=trap)
        self.block = rest

    def _move_stack(self, end: Word) -> None:
        self._end_unless(
            self.op("icmp.ule", end, self._load(STACK_LIMIT, I64)), "the stack is full", TrapKind.BOUNDS
        )
        self._store(STACK_POINTER, end)

    def enter(self, function: syntax.Function) -> None:
        """Make the frame, if it may need one. Its size grows as the body is translated."""
        passes_by_value = any("byval" in each.attributes for each in function.parameters)
        if passes_by_value or any(
            x.opcode == "alloca" or x.fixed_arguments is not None for x in function.instructions()
        ):
            self._frame = self._load(STACK_POINTER, I64)
            self._frame_end = self.emit("add", self._frame, self.word(0))
            self._move_stack(self._frame_end)
        self._at_entry = set(function.blocks[next(iter(function.blocks))])

    def _release(self, start: Word) -> None:
        if self.checks:
            self.emit(
                "fill",
                self._at(start),
                self.constant(I8, 0),
                self.op("sub", self._load(STACK_POINTER, I64), start),
            )
        self._store(STACK_POINTER, start)

    def leave(self) -> None:
        if self._frame is not None:
            self._release(self._frame)

    def require(self, condition: Word, reason: str) -> None:
        if self.checks and bits_of(condition) != 1:
            self._end_unless(condition, reason)

    def undef(self, type: Type) -> Word:
        """With checks it is an open choice, so that the interpreter notices where it is observed."""
        if not self.checks:
            return self.choice(type)
        return self.op("or", self.op("freeze", self.poison(type)), self._image.undef_bits)

    def choice(self, type: Type) -> Word:
        return self.constant(type, 0)

    def _forget(self, start: Word, size: Word) -> None:
        self.emit("fill", self._at(start), self.undef(I8), self.op("umin", size, _MOST_UNDEF_BYTES))

    def defined(self, lanes: Lanes, what: str, when: Word | None = None) -> Lanes:
        """A branch, and the checks on an access, notice poison themselves."""
        for lane in lanes if self.checks and what not in ("the address", "the condition") else ():
            word = floats.as_bits(self, lane.offset if isinstance(lane, Pointer) else lane)
            self.require(
                self.either(self.negate(when or self.truth(True)), self.op("icmp.eq", word, word)), what
            )
        return lanes

    def freeze(self, lanes: Lanes) -> Lanes:
        frozen = [self.op("freeze", word) for word in self.packed(lanes)]
        return [
            self.from_address(y) if isinstance(x, Pointer) else y for x, y in zip(lanes, frozen, strict=True)
        ]

    def without_poison(self, x: Word) -> Word:
        return self.op("freeze", x) if self.checks and bits_of(x) is None else x

    def refuse(self, what: str) -> None:
        raise Unsupported(f"{self.module.file}:{self.instruction.line}: {what} is not modelled")

    # Objects.

    def address(self, p: Pointer) -> Word:
        return self._addresses.get((p.offset, p.object)) or self.op(
            "add", self.op("mul", p.object, _BOTH_HALVES), p.offset
        )

    def packed(self, lanes: Lanes) -> list[Word]:
        return [self.address(each) if isinstance(each, Pointer) else each for each in lanes]

    def unpacked_pointer(self, values: Iterator[Value]) -> Pointer:
        return self.from_address(next(values))

    def from_address(self, address: Word) -> Pointer:
        if not self.checks:
            return self.plain_pointer(address)
        object = self.op("lshr", address, 32)
        p = self.plain_pointer(self.op("sub", address, self.op("mul", object, _BOTH_HALVES)), object)
        self._addresses[p.offset, p.object] = address
        return p

    def _start_of(self, start: Word) -> Pointer:
        return self.plain_pointer(self.word(0), start) if self.checks else self.plain_pointer(start)

    def symbol(self, name: str) -> Pointer:
        if name in self._image.indices:
            return self.plain_pointer(self.word(self._image.indices[name]))
        if name not in self._image.offsets:
            raise Unmodelled(self.module.globals[name].problem or f"the external global @{name}")
        return self._start_of(self.word(self._image.offsets[name]))

    def describe(self, object: Word) -> Description:
        if (start := bits_of(object)) is not None and (start in self._image.objects or not start):
            return Description(
                *map(self.word, (start * _BOTH_HALVES, *self._image.objects.get(start, (0, 0))))
            )
        if (key := (self.instruction, object)) not in self._described:
            size, always_alive = self._sizes.get(object, (None, False))
            header = self.op("sub", object, HEADER)
            if size is None:
                inside = self.op(
                    "icmp.ult", header, self.op("sub", self.emit("size", self._image.space), HEADER)
                )
                header = self.op("select", inside, header, 0)
                size = self.resize(self._load(header, I32), I64)
            usual = self.word(Status.ALIVE | Status.WRITABLE | Status.STACK)
            status = usual if always_alive else self.resize(self._load(self.op("add", header, 4), I8), I64)
            self._described[key] = Description(self.op("mul", object, _BOTH_HALVES), size, status)
        return self._described[key]

    def heap_size(self, p: Pointer) -> Word:
        return self.resize(
            self._load(self.op("sub", self.op("umax", self._offset(p), HEADER), HEADER), I32), I64
        )

    def _reserve(self, size: Word, alignment: int) -> Word:
        assert self._frame is not None and self._frame_end is not None
        fixed = bits_of(size)
        alignment = usual_alignment(fixed or 0, alignment)
        once = self.instruction in self._at_entry or self.instruction.opcode != "alloca"
        if fixed is not None and once and alignment <= FRAME_ALIGNMENT:
            start = self._frame_size + HEADER + -(self._frame_size + HEADER) % alignment
            self._frame_size = start + fixed
            self._frame_end.set_operand(
                1, Constant(I64, self._frame_size + -self._frame_size % FRAME_ALIGNMENT)
            )
            return self.op("add", self._frame, start)
        top = self.op(
            "and", self.op("add", self._load(STACK_POINTER, I64), HEADER + alignment - 1), -alignment
        )
        self._move_stack(
            self.op(
                "and",
                self.op("add", self.op("add", top, self.op("umin", size, 1 << 32)), FRAME_ALIGNMENT - 1),
                -FRAME_ALIGNMENT,
            )
        )
        return top

    def allocate(self, size: Word, alignment: int, status: Status, lifetimes: bool = False) -> Pointer:
        state = self.constant(I8, int(status | Status.WRITABLE | Status.ALIVE * (not lifetimes)))
        if status is Status.STACK:
            start = given = self._reserve(size, alignment)
            self._sizes[start] = size, not lifetimes
        else:
            old = self.emit(
                "grow",
                self._image.space,
                self.op("and", self.op("add", self.op("umin", size, 1 << 32), 31), -16),
            )
            fails = self.op("icmp.eq", old, -1)
            start = self.op("select", fails, SCRATCH, self.op("add", old, 16))
            given, size = self.op("select", fails, 0, start), self.op("select", fails, 0, size)
        if self.checks or status is Status.HEAP:
            self._store(self.op("sub", start, HEADER), self.resize(size, I32))
            self._store(self.op("sub", start, 4), state)
        if self.checks and not lifetimes:
            self._forget(start, size)
        return self._start_of(given)

    def set_alive(self, p: Pointer, alive: bool, when: Word) -> None:
        if self.checks:
            at = self.op("sub", self.op("select", when, p.object, SCRATCH), 4)
            self._store(at, self.op("or", self.op("and", self._load(at, I8), ~int(Status.ALIVE)), int(alive)))
            if alive:
                self._forget(p.object, self.describe(p.object).size)
            self._described.clear()

    def _offset(self, p: Pointer) -> Word:
        return self.op("add", p.object, p.offset)

    def _pieces(self, size: int) -> Iterator[tuple[int, Type]]:
        at = 0
        while at < size:
            length = min(1 << (size - at).bit_length() - 1, 8)
            yield at, container(8 * length)
            at += length

    def read(self, p: Pointer, size: int, is_pointer: bool, alignment: int = 1) -> Lane:
        value, start = self.constant(container(8 * size), 0), self._offset(p)
        for at, type in self._pieces(size):
            piece = self.resize(self._load(self.op("add", start, at), type), value.type)
            value = self.op("or", value, self.op("shl", piece, 8 * at))
        return self.from_address(value) if is_pointer else value

    def write(self, p: Pointer, size: int, value: Lane, alignment: int = 1) -> None:
        (word,), start = self.packed([value]), self._offset(p)
        for at, type in self._pieces(size):
            self._store(self.op("add", start, at), self.resize(self.op("lshr", word, 8 * at), type))

    def _block(self, p: Pointer, size: Word) -> Word:
        """An empty one may be anywhere."""
        return self._at(self.op("select", self.op("icmp.eq", size, 0), 0, self._offset(p)))

    def copy(self, target: Pointer, source: Pointer, size: Word) -> None:
        self.emit("copy", self._block(target, size), self._block(source, size), size)

    def fill(self, target: Pointer, byte: Word, size: Word) -> None:
        self.emit("fill", self._block(target, size), byte, size)

    # Calls.

    def declaration(self, name: str) -> syntax.Function | None:
        return self.module.functions.get(name)

    def _intrinsic(self, call: syntax.Instruction, name: str, arguments: Sequence[Lanes]) -> Lanes:
        types = lane_types(call.subject)
        match name:
            case "trap" | "debugtrap" | "ubsantrap":
                self._end_unless(self.truth(False), f"`llvm.{name}` was called", TrapKind.USER)
            case "stacksave":
                return [self.plain_pointer(self._load(STACK_POINTER, I64))]
            case "frameaddress":
                return [self._start_of(self._load(STACK_POINTER, I64))]
            case "stackrestore":
                self._release(self.address(pointer(arguments[0][0])))
            case "va_start":
                self.write(pointer(arguments[0][0]), 8, self.word(_NO_REGISTERS_LEFT))
                self.write(memory.moved(self, pointer(arguments[0][0]), 8), 8, self.function.params[-1])
            case "va_copy":
                memory.copy(self, pointer(arguments[0][0]), pointer(arguments[1][0]), self.word(24), True)
            case "fmuladd":
                rows = zip(*(map(number, each) for each in arguments), types, strict=True)
                return [
                    floats.arithmetic(
                        self, "fadd", (), [floats.arithmetic(self, "fmul", (), [x, y], t), z], t
                    )
                    for x, y, z, t in rows
                ]
            case "is.constant":
                return [self.truth(False)]
            case "objectsize":
                unknown = integers.resized(
                    self, self.negate(number(arguments[1][0])), 1, self.layout.bits(types[0]), True
                )
                return [unknown]
            case _ if name not in _WITHOUT_EFFECT:
                raise Unmodelled(f"`@llvm.{name}`")
        return []

    def _spread(self, call: syntax.Instruction, arguments: Sequence[Lanes], fixed: int) -> Word:
        """The arguments beyond the fixed ones go in memory, as on x86-64 when the registers are used up."""
        places, end = [], 0
        for operand in call.operands[1 + fixed :]:
            if "byval" in operand.attributes:
                raise Unmodelled("`byval` among a variable number of arguments")
            places.append(end + -end % max(self.layout.alignment(operand.type), 8))
            end = places[-1] + self.layout.size(operand.type)
        area = self.allocate(self.word(end + -end % 8), 16, Status.STACK)
        for at, operand, lanes in zip(places, call.operands[1 + fixed :], arguments[fixed:], strict=True):
            memory.write_value(self, memory.moved(self, area, at), operand.type, lanes)
        return self.address(area)

    def call(
        self, call: syntax.Instruction, name: str, callee: Pointer | None, arguments: Sequence[Lanes]
    ) -> Lanes:
        if name.startswith("llvm."):
            return self._intrinsic(call, intrinsics.base_name(name), arguments)
        if callee is None and name not in self._image.indices:
            raise Unmodelled("inline assembly")
        fixed, declared = call.fixed_arguments, self._image.declarations.get(name)
        if callee is None and declared:
            fixed = len(declared.parameters) if declared.variadic else None
        words = self.packed([lane for lanes in arguments[:fixed] for lane in lanes])
        words += [] if fixed is None else [self._spread(call, arguments, fixed)]
        types = lane_types(call.subject)
        signature = Signature(
            tuple(x.type for x in flattened(words)), self.value_types(self.packed_types(types))
        )
        if callee is not None:
            made = self.emit(
                "call.indirect", self.emit("funcaddr", self.address(callee)), *words, attr=signature
            )
        elif (function := self._image.module.functions[name.strip('"')]).signature == signature:
            made = self.emit("call", function, *words)
        else:
            raise Unmodelled(f"a call of @{name} with another type than it has")
        self._described.clear()
        return self.unpacked(types, made.results)
