"""One instruction being carried out: its operands, and what it needs of memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import iced_x86 as iced
from iced_x86 import OpKind, Register, RegisterExt

from assay.proofs.certify.x86.cpu import REAL_FLAGS, RSP, XMM, Cpu, Flag, Flags, Lazy, undefined
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import TRUE, Node, Truth


class Bus(Protocol):
    """All that lies outside the processor. `code` is the address of the code's first byte."""

    code: Node

    def read(self, address: Node, size: int) -> Node: ...
    def write(self, address: Node, value: Node) -> None: ...
    def fill(self, address: Node, count: Node, byte: Node) -> None: ...
    def fault(self, condition: Truth, what: str) -> None: ...

    def segment(self) -> Node:
        """The base of `gs`."""

    def move(self, target: Node, source: Node, count: Node, backwards: bool) -> None:
        """One byte after another. Both addresses are the lowest of their ranges."""

    def nan(self, width: int, *causes: object) -> Node:
        """The bits of a NaN that an operation makes: unknown, but the same for the same causes."""


class Jump(NamedTuple):
    target: Node
    condition: Truth = TRUE


class Step:
    """Operands are numbered as Intel's syntax lists them."""

    def __init__(self, a: Terms, cpu: Cpu, bus: Bus, instruction: Any) -> None:
        self.a = a
        self.g = a.graph
        self.cpu = cpu
        self.bus = bus
        self.instruction = instruction

    def is_memory(self, index: int) -> bool:
        return bool(self.instruction.op_kind(index) == OpKind.MEMORY)

    def is_vector(self, index: int) -> bool:
        return not self.is_memory(index) and RegisterExt.is_xmm(self.instruction.op_register(index))

    def width(self, index: int = 0) -> int:
        if self.is_memory(index):
            return 8 * iced.MemorySizeExt.size(self.instruction.memory_size)
        return 8 * RegisterExt.size(self.instruction.op_register(index))

    def number(self, index: int) -> int:
        """Of a register's word, or of the low one of its two."""
        register = self.instruction.op_register(index)
        if RegisterExt.is_vector_register(register):
            return XMM + 2 * RegisterExt.number(register)
        return int(RegisterExt.number(RegisterExt.full_register(register)))

    def in_code(self, offset: int) -> Node:
        return self.g.add(self.bus.code, offset)

    def address(self) -> Node:
        instruction = self.instruction
        if instruction.memory_base == Register.RIP:
            return self.in_code(instruction.memory_displacement)
        parts = ((instruction.memory_base, 1), (instruction.memory_index, instruction.memory_index_scale))
        terms = [(self.cpu.words[RegisterExt.number(each)], scale) for each, scale in parts if each]
        if instruction.segment_prefix != Register.GS:
            return self.g.sum(terms, instruction.memory_displacement, 64)
        narrow = [(self.g.extract(word, 0, 32), scale) for word, scale in terms]
        offset = self.g.sum(narrow, instruction.memory_displacement, 32)
        return self.g.sum(((self.bus.segment(), 1), (self.g.zext(offset, 64), 1)), 0, 64)

    def register(self, number: int, width: int) -> Node:
        words = self.cpu.words
        return (
            self.g.concat(words[number : number + 2])
            if width > 64
            else self.g.extract(words[number], 0, width)
        )

    def set_register(self, number: int, value: Node) -> None:
        """32 bits of a general register clear the rest. Anything else keeps it."""
        g, words, width = self.g, self.cpu.words, value.width
        self.cpu.uppers.pop(number & ~1, None)
        if width > 64:
            words[number : number + 2] = g.extract(value, 0, 64), g.extract(value, 64, 64)
        elif width == 64 or (width == 32 and number < XMM):
            words[number] = g.zext(value, 64)
        else:
            words[number] = g.concat((value, g.extract(words[number], width, 64 - width)))

    def get(self, index: int, width: int = 0) -> Node:
        """An immediate needs the width, which is otherwise the operand's own."""
        kind = self.instruction.op_kind(index)
        if kind == OpKind.MEMORY:
            return self.bus.read(self.address(), (width or self.width(index)) // 8)
        if kind == OpKind.REGISTER:
            return self.register(self.number(index), width or self.width(index))
        return self.g.word(self.instruction.immediate(index), width)

    def put(self, index: int, value: Node) -> None:
        if self.is_memory(index):
            self.bus.write(self.address(), value)
        else:
            self.set_register(self.number(index), value)

    def pair(self) -> tuple[Node, Node]:
        return self.get(0), self.get(1, self.width())

    def push(self, value: Node) -> None:
        top = self.cpu.words[RSP] = self.g.add(self.cpu.words[RSP], -8)
        self.bus.write(top, value)

    def pop(self) -> Node:
        value = self.bus.read(self.cpu.words[RSP], 8)
        self.cpu.words[RSP] = self.g.add(self.cpu.words[RSP], 8)
        return value

    def flags(self, defined: Flags, *kept: Flag) -> Flags:
        """Any that is neither defined nor kept is undefined."""
        old = self.cpu.flags
        rest = {
            flag: old[flag] if flag in kept else undefined(self.a)
            for flag in REAL_FLAGS
            if flag not in defined
        }
        return {**rest, **defined}

    def set_flags(self, defined: Flags, *kept: Flag) -> None:
        self.cpu.flags = self.flags(defined, *kept)

    def of_result(self, result: Node) -> dict[Flag, Lazy]:
        g = self.g

        def even() -> Truth:
            return g.is_zero(g.sum([(g.extract(result, place, 1), 1) for place in range(8)], 0, 1))

        return {
            Flag.ZERO: lambda: g.is_zero(result),
            Flag.SIGN: lambda: g.is_set(result, result.width - 1),
            Flag.PARITY: even,
        }


class ThreeOperandStep(Step):
    """An AVX instruction as its SSE namesake: the first source is copied to the result, and then skipped."""

    def __init__(self, step: Step) -> None:
        super().__init__(step.a, step.cpu, step.bus, step.instruction)
        self._before = Step(step.a, step.cpu.copy(), step.bus, step.instruction)
        self.put(0, self._before.get(1))

    def is_memory(self, index: int) -> bool:
        return self._before.is_memory(index + 1 if index else 0)

    def is_vector(self, index: int) -> bool:
        return self._before.is_vector(index + 1 if index else 0)

    def width(self, index: int = 0) -> int:
        return self._before.width(index + 1 if index else 0)

    def get(self, index: int, width: int = 0) -> Node:
        return self._before.get(index + 1, width) if index else super().get(0, width)


Handler = Callable[[Step], Jump | None]
