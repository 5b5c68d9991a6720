"""What the readers produce: definitions in the order of the input, which refer to each other by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from assay.spec.diagnostics import Fault, closest, shown
from assay.spec.ir.graph import Direction
from assay.spec.ir.location import Locations
from assay.spec.ir.module import Region
from assay.spec.ir.types import Signature, Type
from assay.spec.ops.opcode import Op, Stage, TrapKind
from assay.spec.ops.table import OPCODES, OPS

LABEL_SIGIL = "^"


class Typed(NamedTuple):
    """An operand whose type is stated. An `int` is a constant's bits."""

    type: Type
    operand: str | int


# A string is `%` and a value's name, `@` and a symbol's, `^` and a label, `poison`, or a literal.
# A `ParsedOp` is an operand only in a debug expression.
Operand: TypeAlias = "str | Typed | ParsedOp"


class ParsedOp:
    """An instruction. `type` and `target` are the opcode's T and U.

    `attr` is as in the graph, except that a switch has its cases as operands and `field` has the names of
    its record and field. `op` is None if the instruction could not be read: then only `names` count.
    """

    __slots__ = ("attr", "claims", "debug", "locations", "names", "op", "operands", "target", "type")

    def __init__(self, op: Op | None, names: Sequence[str] = (), locations: Locations = ()) -> None:
        self.op = op
        self.names = names
        self.locations = locations
        self.type: Type | None = None
        self.target: Type | None = None
        self.operands: list[Operand] = []
        self.attr: Any = None
        self.claims: Sequence[Type] = ()  # the results' types, where the input states them
        self.debug: Sequence[ParsedDebug] = ()


class ParsedDebug(NamedTuple):
    name: str
    type: Type
    expression: Operand | None
    locations: Locations


class ParsedBlock(NamedTuple):
    label: str
    steps: list[ParsedOp]
    locations: Locations


class ParsedParameter(NamedTuple):
    name: str
    direction: Direction | None


class ParsedFunction:
    """`damaged` means that part of the body could not be read, so verifying it would only mislead."""

    def __init__(
        self, name: str, signature: Signature, params: Sequence[ParsedParameter], locations: Locations
    ) -> None:
        self.name = name
        self.signature = signature
        self.params = params  # in the lowered stage, one for each word; an extern may have none
        self.locations = locations
        self.external = self.pure = self.damaged = False
        self.blocks: list[ParsedBlock] = []


class ParsedRecord(NamedTuple):
    name: str
    fields: Sequence[tuple[str, Type | str]]  # a string names a record
    locations: Locations


class ParsedData(NamedTuple):
    region: str
    offset: int
    type: Type | None
    items: Sequence[str] | bytes
    locations: Locations


class ParsedModule:
    def __init__(self) -> None:
        self.stage = Stage.SOURCE
        self.definitions: list[Region | ParsedRecord | ParsedFunction] = []
        self.data: list[ParsedData] = []
        self.damaged: set[str] = set()  # symbols whose definitions could not be read


def op_named(spelling: str) -> Op:
    if spelling in OPS:
        return OPS[spelling]
    opcode = OPCODES.get(spelling.partition(".")[0])
    if opcode is None:
        raise Fault("unknown-opcode", f"{shown(spelling)} is not an operation", "", closest(spelling, OPS))
    names = [op.name for op in opcode.ops]
    message = f"{shown(spelling)} is not a form of `{opcode}`; it has {', '.join(names)}"
    raise Fault("illegal-flags", message, "", closest(spelling, names))


def trap_kind_named(word: str) -> TrapKind:
    try:
        return TrapKind(word)
    except ValueError:
        kinds = [kind.value for kind in TrapKind]
        message = f"{shown(word)} is not a trap kind; they are {', '.join(kinds)}"
        raise Fault("bad-trap-kind", message, word, closest(word, kinds)) from None
