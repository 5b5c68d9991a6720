"""A decoded module. Every `at` is a byte offset in the file. Imports come first in each index space."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from assay.bridges.wasm.binary.operators import Operator
from assay.spec.ir.types import Signature, Type

PAGE_BITS = 16
MOST_PAGES = 1 << 16

Step = tuple[Operator, Any, int]  # an instruction: its operator, its immediates and its offset
Expression = list[Step]  # with its final `end`


class Sort(IntEnum):
    """What can be imported and exported. The values are the format's."""

    FUNCTION = 0
    TABLE = 1
    MEMORY = 2
    GLOBAL = 3

    def __str__(self) -> str:
        return self.name.lower()


class Index(NamedTuple):
    at: int
    value: int


class Limits(NamedTuple):
    at: int
    min: int
    max: int | None


class Global(NamedTuple):
    type: Type
    mutable: bool
    initial: Expression  # empty for an import


class Import(NamedTuple):
    at: int
    module: str
    name: str
    sort: Sort
    number: int  # its index among those of its sort


class Export(NamedTuple):
    at: int
    name: str
    sort: Sort
    number: int


class Placement(NamedTuple):
    """Where an active segment goes."""

    target: Index
    offset: Expression


class Elements(NamedTuple):
    """A declarative segment is neither placed nor `passive`."""

    placement: Placement | None
    passive: bool
    items: Sequence[Expression]


class Data(NamedTuple):
    placement: Placement | None
    payload: bytes


class Body(NamedTuple):
    at: int
    locals: Sequence[tuple[int, Type]]  # runs: a count and a type
    start: int  # of its instructions, which are decoded each time that they are needed
    end: int


class Summary(NamedTuple):
    instructions: int
    most_carried: int  # an upper bound on the values that its translation passes to labels


@dataclass
class Binary:
    file: bytes
    types: list[Signature] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    functions: list[Index] = field(default_factory=list)  # of their types
    tables: list[Limits] = field(default_factory=list)
    memories: list[Limits] = field(default_factory=list)
    globals: list[Global] = field(default_factory=list)
    exports: list[Export] = field(default_factory=list)
    start: Index | None = None
    elements: list[Elements] = field(default_factory=list)
    data_count: int | None = None
    bodies: list[Body] = field(default_factory=list)
    data: list[Data] = field(default_factory=list)
    function_names: dict[int, str] = field(default_factory=dict)
    # What validation learns of the bodies, so that nothing else need read them before they run.
    summaries: list[Summary] = field(default_factory=list)
    grown_memories: set[int] = field(default_factory=set)
    written_tables: set[int] = field(default_factory=set)

    @property
    def first_body(self) -> int:
        """The index of the first function that is not imported."""
        return len(self.functions) - len(self.bodies)

    def of_sort(self, sort: Sort) -> list[Any]:
        spaces: tuple[list[Any], ...] = (self.functions, self.tables, self.memories, self.globals)
        return spaces[sort]

    def signature(self, function: int) -> Signature:
        return self.types[self.functions[function].value]

    def block_type(self, immediate: Signature | int) -> Signature:
        return self.types[immediate] if isinstance(immediate, int) else immediate
