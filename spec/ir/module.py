"""A module and its top-level definitions. Spaces, globals, records and functions share one namespace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from assay.spec.diagnostics import counted
from assay.spec.ir.graph import Function, Instruction, Value
from assay.spec.ir.location import Locations
from assay.spec.ir.types import PTR, SYMBOL, Type
from assay.spec.ops.opcode import Stage

if TYPE_CHECKING:
    from assay.spec.run.assertions import Run

PAGE = 4096


class Data(NamedTuple):
    """Initial bytes. `type` says how the text form spells them; None is `bytes`. Later data wins."""

    offset: int
    payload: bytes
    type: Type | None = None
    locations: Locations = ()


class Region(Value):
    """Named, zeroed memory that outlives a call."""

    __slots__ = ("data", "locations", "max", "paged", "readonly", "shared", "size", "tagged")

    def __init__(self, type: Type, name: str, size: int) -> None:
        super().__init__(type, name)
        self.size = size
        self.max = size
        self.readonly = False
        self.paged = False
        self.tagged = False
        self.shared = False  # it has whole pages to itself, which a host may give to another instance too
        self.data: list[Data] = []
        self.locations: Locations = ()


class Space(Region):
    """A declared space. It can grow if `max` is above `size`. Nobody can write a `readonly` one.

    The size of a `paged` one is always a multiple of `PAGE`.
    """

    __slots__ = ()

    def __init__(
        self,
        name: str,
        size: int,
        *,
        max: int | None = None,
        readonly: bool = False,
        tagged: bool = False,
        paged: bool = False,
    ) -> None:
        super().__init__(SYMBOL, name, size)
        self.paged = paged
        self.max = size if max is None else max
        self.readonly = readonly
        self.tagged = tagged


class Global(Region):
    """A host object. As an operand it is the `ptr` to its first byte."""

    __slots__ = ()

    def __init__(self, name: str, size: int) -> None:
        super().__init__(PTR, name, size)


class Field(NamedTuple):
    record: Record
    name: str
    type: Type | Record
    offset: int


class Record:
    """Named fields, laid out in order at their natural alignment (at most 8), as C would."""

    def __init__(self, name: str, fields: Sequence[tuple[str, Type | Record]]) -> None:
        self.name = name
        self.locations: Locations = ()
        self.fields: dict[str, Field] = {}
        self.alignment: int = 1
        end = 0
        for field_name, type in fields:
            alignment = type.alignment if isinstance(type, Record) else min(max(type.size, 1), 8)
            start = end + -end % alignment
            self.fields[field_name] = Field(self, field_name, type, start)
            self.alignment = max(self.alignment, alignment)
            end = start + type.size
        self.size: int = end + -end % self.alignment


class Module:
    """Each dictionary is by name, in the order of definition.

    A function's index is its place in `functions`, counting from 1, externs included. Any function
    can be called by index, so passes neither drop nor reorder them.
    """

    def __init__(self, stage: Stage = Stage.SOURCE) -> None:
        self.stage = stage
        self.spaces: dict[str, Space] = {}
        self.globals: dict[str, Global] = {}
        self.records: dict[str, Record] = {}
        self.functions: dict[str, Function] = {}
        self.runs: list[Run] = []  # the `;!` assertions
        self.digest: str | None = None  # of the file that it was loaded from, and that file's name
        self.front_end: object = None  # what one that defers its bodies knows beyond the IR
        self.spell: Callable[[Module], str] | None = None  # its `repr`, where that is not the usual one

    def __repr__(self) -> str:
        if self.spell is not None:
            return self.spell(self)
        return f"<assay.Module with {counted(len(self.functions), 'function')}>"

    @property
    def regions(self) -> dict[str, Region]:
        return {**self.spaces, **self.globals}

    def add_private_global(self, name: str, size: int) -> Global:
        """One that the program cannot name, for a compiler's own use."""
        while name in self.regions:
            name += "'"
        return self.globals.setdefault(name, Global(name, size))

    def function_indices(self) -> dict[Function, int]:
        public = [each for each in self.functions.values() if not each.private]
        return {function: index for index, function in enumerate(public, 1)}

    def instructions(self) -> list[Instruction]:
        return [each for function in self.functions.values() for each in function.instructions()]

    def instruction_count(self) -> int:
        return sum(len(block.instructions) for each in self.functions.values() for block in each.blocks)
