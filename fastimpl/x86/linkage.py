"""What the code of one function needs to know about the image around it."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.convention import CONTEXT, EVERY_REGISTER, LIMIT
from assay.fastimpl.x86.fragments import Fragment, Label


class Guarded(NamedTuple):
    """The space that `GUARD` checks."""

    size_word: int
    initial_size: int


class Pinned(NamedTuple):
    """What the registers that are never allocated hold. `origin` and `segment` are offsets in the context.

    `CONTEXT` points to the space that has guard pages, if there is one: an address with no displacement is
    shorter, and on some processors loads a cycle sooner.
    """

    origin: int = 0  # of `CONTEXT`
    segment: int | None = None  # of `gs`
    guarded: Guarded | None = None  # the space that `LIMIT` is about

    def at(self, offset: int) -> x.Operand:
        return x.at(CONTEXT, offset - self.origin)


class Linkage:
    """If `recording`, fragments carry notes for the checker of allocations. Their code is the same."""

    def __init__(self, features: Collection[str], pinned: Pinned, recording: bool = False) -> None:
        self.features = features
        self.pinned = pinned
        self.recording = recording
        self.allocatable = EVERY_REGISTER & ~(1 << LIMIT if pinned.guarded else 0)
        self.functions: dict[int, Fragment] = {}  # by index: where a call goes
        self.clobbers: dict[int, int] = {}  # by index, for the functions that are already assembled
        self.function_table = Label()
        self.calls_indirectly = False
        self.routines: dict[int, Fragment] = {}  # by opcode: the copy and the fill, where they are used
        self.pool: dict[bytes, Label] = {}

    def function(self, index: int) -> Fragment:
        return self.functions.get(index) or self.functions.setdefault(index, Fragment())

    def routine(self, opcode: int) -> Fragment:
        return self.routines.get(opcode) or self.routines.setdefault(opcode, Fragment())

    def pooled(self, data: bytes) -> Label:
        """A constant, which is aligned to its size."""
        return self.pool.get(data) or self.pool.setdefault(data, Label())
