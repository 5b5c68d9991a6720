"""A decoded module. Every `at` is a byte offset in the file. Imports come first in each index space."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from assay.bridges.wasm.binary.operators import Operator
from assay.bridges.wasm.binary.types import FunctionType, Reference, ValueType, function_type
from assay.spec.ir.types import Type

PAGE_BITS = 16
UNKNOWN_CALLEE = -1

Step = tuple[Operator, Any, int]  # an instruction: its operator, its immediates and its offset
Expression = list[Step]  # with its final `end`


class Sort(IntEnum):
    """What can be imported and exported. The values are the format's."""

    FUNCTION = 0
    TABLE = 1
    MEMORY = 2
    GLOBAL = 3
    TAG = 4  # of an exception. It is only ever linked, since no instruction here can use one.

    def __str__(self) -> str:
        return self.name.lower()


class Index(NamedTuple):
    at: int
    value: int


class Limits(NamedTuple):
    at: int
    min: int
    max: int | None
    address: Type  # i32 or i64


class Table(NamedTuple):
    limits: Limits
    type: Reference
    initial: Expression  # empty for an import, and where the entries start as null


class Global(NamedTuple):
    type: ValueType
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

    at: int
    type: Reference
    placement: Placement | None
    passive: bool
    items: Sequence[Expression]


class Data(NamedTuple):
    placement: Placement | None
    payload: bytes


class Body(NamedTuple):
    at: int
    locals: Sequence[tuple[int, ValueType]]  # runs: a count and a type
    start: int  # of its instructions, which are decoded each time that they are needed
    end: int


class Summary(NamedTuple):
    instructions: int
    most_carried: int  # an upper bound on the values that its translation passes to labels
    tail_callees: set[int]  # `UNKNOWN_CALLEE` stands for those that it calls through a table or a reference


@dataclass
class Binary:
    file: bytes
    types: list[FunctionType] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    functions: list[Index] = field(default_factory=list)  # of their types
    tables: list[Table] = field(default_factory=list)
    memories: list[Limits] = field(default_factory=list)
    globals: list[Global] = field(default_factory=list)
    tags: list[Index] = field(default_factory=list)  # of their types
    exports: list[Export] = field(default_factory=list)
    start: Index | None = None
    elements: list[Elements] = field(default_factory=list)
    data_count: int | None = None
    bodies: list[Body] = field(default_factory=list)
    data: list[Data] = field(default_factory=list)
    function_names: dict[int, str] = field(default_factory=dict)
    # What validation learns, so that nothing else need read the bodies before they run.
    summaries: list[Summary] = field(default_factory=list)
    declared_functions: set[int] = field(default_factory=set)  # those that `ref.func` may name
    grown_memories: set[int] = field(default_factory=set)
    grown_tables: set[int] = field(default_factory=set)
    filled_tables: set[int] = field(default_factory=set)  # growth fills too
    written_tables: set[int] = field(default_factory=set)  # in any way

    @property
    def first_body(self) -> int:
        """The index of the first function that is not imported."""
        return len(self.functions) - len(self.bodies)

    def of_sort(self, sort: Sort) -> list[Any]:
        spaces: tuple[list[Any], ...] = (self.functions, self.tables, self.memories, self.globals, self.tags)
        return spaces[sort]

    def type_of(self, function: int) -> FunctionType:
        return self.types[self.functions[function].value]

    def entry_type(self, sort: Sort, index: int) -> FunctionType:
        """Of an exported function, or of the function that reads an exported global."""
        return (
            self.type_of(index) if sort is Sort.FUNCTION else function_type((), (self.globals[index].type,))
        )

    def block_type(self, immediate: FunctionType | int) -> FunctionType:
        return self.types[immediate] if isinstance(immediate, int) else immediate
