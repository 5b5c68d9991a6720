"""A module of LLVM IR as it was read. Names are spelt as in the text, without the `@` or `%`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, TypeAlias

from assay.bridges.llvm.read.types import VOID, DataLayout, Type

Attributes: TypeAlias = Mapping[str, str]  # each with the text of its argument; for a type, with its size
# Flags for what others mean in other releases.
ALWAYS_IN_BOUNDS, ON_BOTH_ARMS, ONLY_OPERANDS = "inbounds at 0", "on both arms", "nsz of operands"
_REPLACEABLE = frozenset(("weak", "linkonce", "common", "extern_weak", "externally_initialized"))


class Special(Enum):
    UNDEF = "undef"
    POISON = "poison"
    ZERO = "zeroinitializer"


@dataclass(frozen=True)
class Local:
    name: str


@dataclass(frozen=True)
class Symbol:
    name: str


@dataclass(frozen=True)
class Operand:
    """A number is its bits, and an `Instruction` is a constant expression. Text is metadata or assembly."""

    type: Type
    value: Local | Symbol | Special | int | bytes | str | tuple[Operand, ...] | Instruction
    attributes: Attributes = field(default_factory=dict)


@dataclass(frozen=True)
class AccessTag:
    """That of `!tbaa`: its type and offset, and then those of each parent, up to the root."""

    path: tuple[tuple[str, int], ...]

    def implies(self, other: AccessTag | None) -> bool:
        return other is not None and other.path[0] in self.path

    def excludes(self, other: AccessTag | None) -> bool:
        if other is None or self.path[-1] != other.path[-1]:
            return False
        return not (self.implies(other) or other.implies(self))


@dataclass(eq=False)
class Instruction:
    """`flags` include a predicate. `subject` is the type allocated, indexed, converted to or returned.

    A call's first operand is the callee. A phi has a label for each operand, and a `switch` one for each
    but the first, after its default. `problem` names what could not be read.
    """

    opcode: str
    name: str = ""
    line: int = 0
    flags: frozenset[str] = frozenset()
    subject: Type = VOID
    operands: list[Operand] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    indices: list[int] = field(default_factory=list)
    alignment: int = 1
    metadata: dict[str, str] = field(default_factory=dict)
    tag: AccessTag | None = None  # of a plain load or store; any other `!tbaa` is among the metadata
    attributes: Attributes = field(default_factory=dict)
    result_attributes: Attributes = field(default_factory=dict)
    fixed_arguments: int | None = None  # of a call with a variable number
    bundles: list[tuple[str, list[Operand]]] = field(default_factory=list)
    problem: str = ""

    @property
    def callee(self) -> str:
        """The name that a direct call has."""
        target = self.operands[0].value if self.operands and self.opcode in ("call", "invoke") else None
        return target.name if isinstance(target, Symbol) else ""

    def addresses(self) -> list[str]:
        """The symbols that it uses otherwise than as its callee."""
        found, pending = [], self.operands[bool(self.callee) :]
        for value in (each.value for each in pending):
            if isinstance(value, Symbol):
                found.append(value.name)
            pending += (
                value.operands
                if isinstance(value, Instruction)
                else value
                if isinstance(value, tuple)
                else ()
            )
        return found

    def locals(self) -> list[str]:
        """The names of the values that it uses, as often as it does."""
        operands = (*self.operands, *(each for _, bundle in self.bundles for each in bundle))
        return [each.value.name for each in operands if isinstance(each.value, Local)]


class Parameter(NamedTuple):
    name: str
    type: Type
    attributes: Attributes


@dataclass(eq=False)
class Function:
    """A declaration has no blocks. `attributes` include the linkage and the calling convention."""

    name: str
    line: int
    result: Type
    parameters: Sequence[Parameter]
    variadic: bool
    attributes: Attributes
    result_attributes: Attributes
    blocks: dict[str, list[Instruction]] = field(default_factory=dict)
    references: dict[str, None] = field(default_factory=dict)

    @property
    def is_final(self) -> bool:
        """Whether it has a body that linking cannot replace."""
        return bool(self.blocks) and _REPLACEABLE.isdisjoint(self.attributes)

    def instructions(self) -> list[Instruction]:
        return [each for block in self.blocks.values() for each in block]


@dataclass(eq=False)
class Global:
    name: str
    line: int
    words: frozenset[str]  # its linkage, and `constant`, `global`, `alias` or `ifunc`
    type: Type = VOID
    initialiser: Operand | None = None
    alignment: int = 0
    references: dict[str, None] = field(default_factory=dict)
    problem: str = ""

    @property
    def is_final(self) -> bool:
        return self.initialiser is not None and _REPLACEABLE.isdisjoint(self.words)

    @property
    def fixed_value(self) -> Operand | None:
        return self.initialiser if "constant" in self.words and self.is_final else None


@dataclass(eq=False)
class Module:
    """`lines` are those of the user's file, or for bitcode of its disassembly."""

    file: str
    lines: Sequence[str]
    layout: DataLayout
    functions: dict[str, Function] = field(default_factory=dict)
    globals: dict[str, Global] = field(default_factory=dict)

    def reachable(self, roots: Iterable[str], opaque: Iterable[str] = ()) -> list[str]:
        """These symbols, and all that they mention. It does not look into the opaque ones."""
        found = list(roots)
        seen, closed = set(found), set(opaque)
        for name in found:
            mentioned = () if name in closed else (self.functions.get(name) or self.globals[name]).references
            found += [each for each in mentioned if each not in seen]
            seen.update(mentioned)
        return found
