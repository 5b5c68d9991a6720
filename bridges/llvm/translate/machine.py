"""What a translation needs beyond this IR's operations: objects, `undef`, and functions without a body.

A program that runs has them as ordinary code and memory (`linked_machine.py`). For a proof they are external
calls, which the prover answers (`primitives.py`). All else is translated once, for both.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from enum import Enum, IntFlag
from typing import NamedTuple, TypeAlias

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.read.types import Float, Int, Ptr, Scalar, Unmodelled
from assay.bridges.llvm.translate.attributes import Effect
from assay.bridges.llvm.translate.emitter import Emitter, bits_of, flattened
from assay.bridges.llvm.translate.wide_integers import Word, container
from assay.spec.ir.graph import Function, Value
from assay.spec.ir.location import Location
from assay.spec.ir.types import F32, F64, I64, Type


class Pointer(NamedTuple):
    """It is poison if its offset is. Object 0 is that of `null`. `limits` has each forbidden `Use`."""

    offset: Word
    object: Word
    limits: Word


Lane: TypeAlias = Word | Pointer
Lanes: TypeAlias = Sequence[Lane]


class Status(IntFlag):
    """What is true of an object. The run made a *local* one, and the present call a *frame's*."""

    ALIVE = 1
    WRITABLE = 2
    HEAP = 4
    STACK = 8
    LOCAL = 16
    FRAME = 32


class Description(NamedTuple):
    base: Word
    size: Word
    status: Word


class Gap(Enum):
    """How something that is not modelled bears on a verdict."""

    PROMISE = "promise"  # it may be undefined: the target needs it in the source, where it rules out refuting
    WEAK_PROMISE = "weak promise"  # likewise, but a counterexample stands
    UNSPECIFIC = "unspecific"  # the model allows more than can happen, so there is no refuting


def words_of(lanes: Lanes) -> list[Word]:
    return [word for lane in lanes for word in (lane if isinstance(lane, Pointer) else (lane,))]


def places_of(operands: Sequence[Lanes]) -> list[Word]:
    """Their words, without the limits of pointers."""
    return [word for lanes in operands for lane in lanes for word in words_of([lane])[:2]]


def number(lane: Lane) -> Word:
    assert not isinstance(lane, Pointer)
    return lane


def pointer(lane: Lane) -> Pointer:
    assert isinstance(lane, Pointer)
    return lane


def word_type(type: Scalar) -> Type:
    """An integer is held with zeros above it, and a float that the IR lacks as its bits."""
    if isinstance(type, Float) and type.bits > 16:
        return F32 if type.bits == 32 else F64
    return container(type.bits) if isinstance(type, Int | Float) else I64


class Machine(Emitter, ABC):
    """It emits one function. Without `checks`, it need not notice undefined behaviour or poison."""

    runs: bool  # the translation is for running, and not for a proof
    pointer_words: int

    def __init__(self, function: Function, widest: int, module: syntax.Module, checks: bool) -> None:
        super().__init__(function, widest)
        self.module = module
        self.layout = module.layout
        self.checks = checks
        self.forbidden = Effect(0)  # by the attributes of the function that is judged
        self.instruction = syntax.Instruction("")

    def at(self, instruction: syntax.Instruction) -> None:
        self.instruction = instruction
        self.locations = (Location(self.module.file, instruction.line, 1),) if self.module.file else ()

    def word(self, bits: int) -> Word:
        return self.constant(I64, int(bits))

    def plain_pointer(self, offset: Word, object: Word | None = None) -> Pointer:
        if self.layout.index_bits != self.layout.pointer_bits or self.layout.pointer_bits not in (16, 32, 64):
            raise Unmodelled("a pointer of this width")
        return Pointer(offset, object or self.word(0), self.word(0))

    def wrapped(self, x: Word) -> Word:
        return self.op("and", x, (1 << self.layout.pointer_bits) - 1)

    def address(self, p: Pointer) -> Word:
        return self.wrapped(self.op("add", self.describe(p.object).base, p.offset))

    def select(self, condition: Word, x: Lane, y: Lane) -> Lane:
        if not isinstance(x, Pointer):
            return self.op("select", condition, x, number(y))
        rest = (
            p if p is q or bits_of(p) == bits_of(q) is not None else self.op("select", condition, p, q)
            for p, q in zip(x[1:], pointer(y)[1:], strict=True)
        )
        return Pointer(self.op("select", condition, x.offset, pointer(y).offset), *rest)

    def poisoned(self, condition: Word, lane: Lane, reason: str) -> Lane:
        if not self.checks:
            return lane
        if isinstance(lane, Pointer):
            return lane._replace(offset=self.poison_if(condition, lane.offset, reason))
        return self.poison_if(condition, lane, reason)

    # How lanes pass through phis, arguments and results.

    def packed(self, lanes: Lanes) -> list[Word]:
        return words_of(lanes)

    def packed_types(self, types: Sequence[Scalar]) -> list[Type]:
        return [word_type(each) for each in types for _ in range(self.pointer_words if each == Ptr() else 1)]

    def unpacked(self, types: Sequence[Scalar], words: Sequence[Word]) -> Lanes:
        rest: Iterator[Value] = flattened(words)
        return [
            self.unpacked_pointer(rest) if each == Ptr() else self.gathered(word_type(each), rest)
            for each in types
        ]

    def unpacked_pointer(self, values: Iterator[Value]) -> Pointer:
        return Pointer(next(values), next(values), next(values))

    # Undefined behaviour, poison and open choices.

    @abstractmethod
    def require(self, condition: Word, reason: str) -> None:
        """The behaviour is undefined, for this reason, if the condition fails or is poison."""

    @abstractmethod
    def undef(self, type: Type) -> Word: ...

    @abstractmethod
    def choice(self, type: Type) -> Word: ...

    def padding(self) -> Word:
        return self.undef(container(8))

    def use(self, lanes: Lanes) -> Lanes:
        """With a fresh choice for each `undef` that went into them."""
        return lanes

    @abstractmethod
    def defined(self, lanes: Lanes, what: str, when: Word | None = None) -> Lanes:
        """The behaviour is undefined if they are poison or could have several values."""

    @abstractmethod
    def freeze(self, lanes: Lanes) -> Lanes: ...

    @abstractmethod
    def without_poison(self, x: Word) -> Word:
        """For an operation whose result is poison anyway if this is."""

    def chosen_nan(self, type: Float, result: Word, operands: Sequence[Word]) -> Word:
        """The bits of a result, with any NaN that LLVM allows for these operands."""
        return result

    def gap(
        self, kind: Gap, what: str, key: object, words: Sequence[Word] = (), when: Word | None = None
    ) -> None:
        """Something here is not modelled. It is the same thing in two runs if the key and the words are."""

    def gap_here(self, kind: Gap, what: str, key: object, operands: Sequence[Lanes]) -> None:
        """A gap of this call or access. Another run shares it only after the same writes and calls."""

    def tainted(self, lane: Lane, key: object, words: Sequence[Word], when: Word | None = None) -> Lane:
        """A result under a flag that has no model. As it may be poison, it replaces no plain one."""
        return lane

    @abstractmethod
    def refuse(self, what: str) -> None:
        """End the block at a construct that has no model."""

    # Objects. None of these checks anything.

    @abstractmethod
    def symbol(self, name: str) -> Pointer: ...

    @abstractmethod
    def describe(self, object: Word) -> Description: ...

    @abstractmethod
    def from_address(self, address: Word) -> Pointer: ...

    def resolved(self, p: Pointer) -> Pointer:
        """With the object that it reaches, if it was made from a number."""
        return p

    def is_from_number(self, p: Pointer) -> Word:
        return self.truth(False)

    def heap_size(self, p: Pointer) -> Word:
        return self.describe(p.object).size

    def expose(self, p: Pointer) -> None:
        """Its address has become a number."""

    @abstractmethod
    def allocate(self, size: Word, alignment: int, status: Status, lifetimes: bool = False) -> Pointer:
        """On the heap it may give `null`. With `lifetimes`, the object starts dead."""

    @abstractmethod
    def set_alive(self, p: Pointer, alive: bool, when: Word) -> None: ...

    @abstractmethod
    def read(self, p: Pointer, size: int, is_pointer: bool, alignment: int = 1) -> Lane: ...

    @abstractmethod
    def write(self, p: Pointer, size: int, value: Lane, alignment: int = 1) -> None: ...

    @abstractmethod
    def copy(self, target: Pointer, source: Pointer, size: Word) -> None: ...

    @abstractmethod
    def fill(self, target: Pointer, byte: Word, size: Word) -> None: ...

    def concurrent(self, instruction: syntax.Instruction) -> None:
        """The instruction is atomic, or a volatile operation on a block of memory."""

    def volatile(self, p: Pointer, types: Sequence[Scalar], stored: Lanes | None) -> Lanes | None:
        """What a volatile access gives, or None if it is an ordinary one here."""
        return None

    # Calls.

    @abstractmethod
    def declaration(self, name: str) -> syntax.Function | None:
        """The function whose attributes hold at a call of this name."""

    @abstractmethod
    def call(
        self, call: syntax.Instruction, name: str, callee: Pointer | None, arguments: Sequence[Lanes]
    ) -> Lanes:
        """`callee` is None for a direct call. The attributes of the values have been applied."""

    def library(self, call: syntax.Instruction, name: str, arguments: Sequence[Lanes]) -> Lanes | None:
        """A function of the C library that needs a loop. None leaves it to `call`."""
        return None

    def modelled_call(
        self, call: syntax.Instruction, declared: syntax.Function, arguments: Sequence[Lanes]
    ) -> None:
        """The call has been replaced by a model of its callee."""

    def leave(self) -> None:
        """The function is about to return."""
