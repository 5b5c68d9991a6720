"""What a module's indices stand for in the IR.

A memory is a space, and a table is a space of `ptr<code>`. Mutable globals and the lengths of
passive segments are cells of one small space, and the segments' contents lie in a readonly one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from assay.bridges.wasm.binary.syntax import Binary, Limits
from assay.spec.ir.graph import Function
from assay.spec.ir.location import Locations
from assay.spec.ir.module import Space
from assay.spec.ir.types import Type

ENTRY_BITS = 3  # a table's entry is 8 bytes


class Cell(NamedTuple):
    """A place in a space."""

    space: Space
    offset: int


class Memory(NamedTuple):
    space: Space
    limits: Limits


class Table(NamedTuple):
    space: Space
    limits: Limits


class Global(NamedTuple):
    """An immutable one has no cell, and is always `bits`."""

    type: Type
    bits: int
    cell: Cell | None


class Segment(NamedTuple):
    """A passive segment. `length` is an i64 that counts bytes, and dropping the segment clears it."""

    contents: Cell
    length: Cell


Item = Function | Table | Memory | Global

# Where an instruction is, given its function's place among the bodies, if it is in one, and its offset.
Locator = Callable[[int | None, int], Locations]


@dataclass
class Scope:
    """A segment that is None is empty once the module is instantiated."""

    binary: Binary
    functions: list[Function] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)
    globals: list[Global] = field(default_factory=list)
    data: list[Segment | None] = field(default_factory=list)
    elements: list[Segment | None] = field(default_factory=list)
