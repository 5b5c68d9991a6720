"""What a module's indices stand for in the IR.

A memory is a space, and a table is a space of 8-byte references. Mutable and imported globals and the lengths
of passive segments are cells of one small space, and the segments' contents lie in a readonly one.

A reference is an `i64`, and null is 0. An `externref` is whatever number the host chose. A `funcref` is the
function's index in the IR. In an *open* module, one that function references can enter or leave, the
instance's *base* is added: a multiple of `INSTANCE_SPAN` that no other instance has.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from assay.bridges.wasm.binary.syntax import Binary, Sort
from assay.bridges.wasm.binary.types import ValueType
from assay.spec.ir.graph import Function
from assay.spec.ir.location import Locations
from assay.spec.ir.module import Space
from assay.spec.ir.types import Signature, Type

ENTRY_BITS = 3  # a table's entry is 8 bytes
INSTANCE_SPAN = 1 << 32
SLOT_BYTES = 16  # room for a value of any type


class Cell(NamedTuple):
    """A place in a space."""

    space: Space
    offset: int

    def moved(self, distance: int) -> Cell:
        return Cell(self.space, self.offset + distance)


class Array(NamedTuple):
    """A memory or a table. For an imported one, the cell `most` has the bytes that its owner allows."""

    space: Space
    address: Type
    most: Cell | None


class Global(NamedTuple):
    """One without a cell is always `bits`, less the base if that is a function."""

    type: ValueType
    bits: int
    cell: Cell | None


class Segment(NamedTuple):
    """A passive segment. `length` is an i64 that counts bytes, and dropping the segment clears it."""

    contents: Cell
    length: Cell


class Transfer(NamedTuple):
    """Where the arguments and then the results lie, in a tail call or a call of another instance.

    `type` has the index of the type that the other instance's function must have.
    """

    type: Cell

    def slot(self, index: int) -> Cell:
        return self.type.moved(SLOT_BYTES * (1 + index))


class Opening(NamedTuple):
    """What an open module has. The host serves `call`, which takes a reference and uses the `Transfer`."""

    base: Cell
    call: Function


# Where an instruction is, given its function's place among the bodies, if it is in one, and its offset.
Locator = Callable[[int | None, int], Locations]


@dataclass
class Scope:
    """A segment that is None is empty once the module is instantiated. `calls.py` explains steps."""

    binary: Binary
    functions: list[Function] = field(default_factory=list)
    tables: list[Array] = field(default_factory=list)
    memories: list[Array] = field(default_factory=list)
    globals: list[Global] = field(default_factory=list)
    data: list[Segment | None] = field(default_factory=list)
    elements: list[Segment | None] = field(default_factory=list)
    indices: dict[Function, int] = field(default_factory=dict)  # in the IR
    fills: dict[Space, Function] = field(default_factory=dict)  # for each table, what fills a range of it
    steps: dict[int, Function] = field(default_factory=dict)  # by the index of their functions
    run_steps: Function | None = None
    transfer: Transfer | None = None
    opening: Opening | None = None
    relocations: list[tuple[Cell, int]] = field(default_factory=list)  # so many references that lack the base
    # For each index in the IR, two i32s: the number of the function's type, and the index of its step or 0.
    rows: Cell | None = None
    type_numbers: dict[str, int] = field(default_factory=dict)  # by name
    ambiguous: set[Signature] = field(default_factory=set)  # those that several types have in the IR

    def of_sort(self, sort: Sort) -> list[Any]:
        spaces: tuple[list[Any], ...] = (self.functions, self.tables, self.memories, self.globals)
        return spaces[sort]
