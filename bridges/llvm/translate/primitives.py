"""The external calls through which a translation for a proof reaches objects, `undef` and unknown callees.

Each is an `extern` of its own, with a `Site` that says what it does. Poison may be passed to one, and a
pointer is its three words. `proofs/llvm` gives them their meanings.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.read.types import Scalar
from assay.bridges.llvm.translate.attributes import Effect, Use
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module

FROM_NUMBER = 1 << 12  # the object of a pointer that `inttoptr` made; those of the environment are below it


class Primitive(StrEnum):
    ARGUMENT = auto()  # -> a lane of an argument
    RESULT = auto()  # the lanes of the result
    REQUIRE = auto()  # a condition
    UNDEF = auto()
    PADDING = auto()  # -> a byte that holds no value
    CHOICE = auto()
    USE = auto()
    DEFINED = auto()  # a condition, and words -> the words
    FREEZE = auto()
    WITHOUT_POISON = auto()
    NAN = auto()  # a result, and the operands -> the result
    GAP = auto()  # a condition, and words
    BREAKS = auto()  # words -> whether they break a promise that has no model
    REFUSE = auto()  # a condition
    DESCRIBE = auto()
    RESOLVE = auto()  # an address -> the object that holds it
    EXPOSE = auto()
    ALLOCATE = auto()  # a size -> an object
    SET_ALIVE = auto()  # a condition, and an object
    READ = auto()
    WRITE = auto()
    COPY = auto()
    FILL = auto()
    CALL = auto()  # the callee, and lanes -> its effects, its use of each pointer, and lanes
    END = auto()  # the effects of a call, which may end the run


class Site(NamedTuple):
    primitive: Primitive
    detail: Any
    instruction: syntax.Instruction
    file: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.instruction.line}"


class Cell(NamedTuple):
    """The detail of a read or a write. It `is_aligned` if its address must be a multiple of its size."""

    size: int
    is_pointer: bool
    is_aligned: bool
    tag: syntax.AccessTag | None


class Callee(NamedTuple):
    """The detail of a call. `name` is empty if it is indirect, and `shape` has how the values are passed."""

    name: str
    shape: object
    arguments: Sequence[Scalar]
    results: Sequence[Scalar]
    forbidden: Effect
    limits: Sequence[Use]  # of each pointer among the arguments
    speculatable: bool = False


class GlobalObject(NamedTuple):
    """A global or a function. `data` is None where the module does not fix it.

    One that `may_be_larger` gets its definition from the linker. Its `size` is None if it states none.
    """

    name: str
    size: int | None
    alignment: int
    writable: bool
    data: bytes | None = None
    may_be_larger: bool = False


@dataclass
class OpenFunction:
    """`entry` takes its arguments from primitives, calls the function, and gives its result to one."""

    source: syntax.Function
    module: Module = field(default_factory=Module)
    sites: dict[Function, Site] = field(default_factory=dict)

    @property
    def entry(self) -> Function:
        return self.module.functions["entry"]

    def details(self, primitive: Primitive) -> list[Any]:
        return [site.detail for site in self.sites.values() if site.primitive is primitive]
