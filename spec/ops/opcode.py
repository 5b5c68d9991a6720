"""The shape of the opcode table.

An `Opcode` is one record, such as `add`. An `Op` is one legal spelling of it, such as
`add.checked.s`, with everything that a pass may ask already worked out. Each exists once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from assay.spec.ir.types import I1, I8, I8X16, I16X8, I32, I32X4, I64, NUMBERS, Kind, Type


class Stage(StrEnum):
    SOURCE = "source"
    LOWERED = "lowered"


class TrapKind(StrEnum):
    OVERFLOW = "overflow"
    DIV_ZERO = "div_zero"
    INVALID_CONVERSION = "invalid_conversion"
    BOUNDS = "bounds"
    PERMISSION = "permission"
    TAG = "tag"
    SIGNATURE = "signature"
    USER = "user"
    STACK = "stack"


class Mode(StrEnum):
    """What an operation does when it fails. `PLAIN` is for those that cannot."""

    PLAIN = "plain"
    WRAP = "wrap"
    CHECKED = "checked"
    UNCHECKED = "unchecked"
    SAT = "sat"


class Role(StrEnum):
    """What an operand or a result is."""

    T = "T"  # the type written after the opcode
    U = "U"  # the type written after `to`
    LANE = "lane"  # one of the vector T
    INTEGERS = "integers"  # a vector of as many integers as T has lanes
    COND = "cond"  # i1, or `flow` in the lowered stage; as the result of comparing vectors, like `INTEGERS`
    I1 = "i1"
    I8 = "i8"
    I32 = "i32"
    I64 = "i64"
    POINTER = "pointer"  # any data pointer; as a result, its type follows from the operands
    SPACE = "space"  # a declared space's name
    VARIES = "..."  # see `Instruction` for the layout


class Domain(StrEnum):
    """The types that T or U may be."""

    INT = "int"
    BYTES = "int of at least 8 bits"
    FLOAT = "float"
    NUMBER = "int or float"
    COMPARABLE = "int or pointer"
    ADDRESS = "pointer into a declared space, or code"
    STORABLE = "any but i1"
    ANY = "any"
    VECTOR = "vector"
    INT_VECTOR = "vector of int"
    SHORT_LANES = "vector of i8 or i16"
    MIDDLE_LANES = "vector of i16 or i32"
    I16_LANES = "vector of i16"

    def admits(self, type: Type) -> bool:
        any_pointer = type.is_pointer or type.kind is Kind.CODE
        match self:
            case Domain.INT:
                return type.is_int
            case Domain.BYTES:
                return type.is_int and type is not I1
            case Domain.FLOAT:
                return type.is_float
            case Domain.NUMBER:
                return type.is_number
            case Domain.COMPARABLE:
                return type.is_int or any_pointer
            case Domain.ADDRESS:
                return any_pointer and not type.is_host
            case Domain.STORABLE:
                return type is not I1 and Domain.ANY.admits(type)
            case Domain.ANY:
                return type.is_number or type.is_vector or any_pointer
            case Domain.VECTOR:
                return type.is_vector
            case Domain.INT_VECTOR:
                return type.is_vector and type.lane.is_int
            case Domain.SHORT_LANES:
                return type is I8X16 or type is I16X8
            case Domain.MIDDLE_LANES:
                return type is I16X8 or type is I32X4
            case Domain.I16_LANES:
                return type is I16X8


class Relation(StrEnum):
    """How U must stand to T."""

    FREE = "free"
    WIDER = "wider"
    NARROWER = "narrower"
    SAME_BITS = "same width, other kind"
    HALF_LANES = "lanes half as wide"
    DOUBLE_LANES = "lanes twice as wide"

    def holds(self, source: Type, target: Type) -> bool:
        match self:
            case Relation.FREE:
                return True
            case Relation.WIDER:
                return target.bits > source.bits
            case Relation.NARROWER:
                return target.bits < source.bits
            case Relation.SAME_BITS:
                return target.bits == source.bits and target is not source
            case Relation.HALF_LANES:
                return target.lanes == 2 * source.lanes
            case Relation.DOUBLE_LANES:
                return 2 * target.lanes == source.lanes


class OnPoison(StrEnum):
    """What a poison operand does. A stored value, an argument and a returned value only carry it."""

    PROPAGATES = "propagates"
    UNDEFINED = "undefined"
    CHOSEN_ARM = "chosen arm"
    FROZEN = "frozen"
    CARRIED = "carried"
    BY_LANE = "by lane"


class Variant(NamedTuple):
    """One legal set of flags. `suffix` is its canonical spelling; `aliases` are accepted too."""

    suffix: str = ""
    mode: Mode = Mode.PLAIN
    traps: tuple[TrapKind, ...] = ()
    poison: bool = False  # can make poison from operands that are not
    undefined: bool = False  # can have undefined behaviour on operands that are not poison
    commutative: bool = False
    aliases: tuple[str, ...] = ()


FIXED_TYPES = {Role.COND: I1, Role.I1: I1, Role.I8: I8, Role.I32: I32, Role.I64: I64}


class Opcode:
    """One record of the table.

    `meaning` is a function over the algebra for an operation on numbers. Operations on pointers,
    memory and control have None: `semantics/pointers.py` and the interpreter give theirs. So do those
    that exist only for vectors, in `semantics/vectors.py`.
    """

    def __init__(
        self,
        name: str,
        operands: Sequence[Role],
        results: Sequence[Role],
        prose: str,
        *,
        domain: Domain | None = None,
        target: Domain | None = None,
        relation: Relation = Relation.FREE,
        variants: Sequence[Variant] = (Variant(),),
        meaning: Callable[..., Any] | None = None,
        commutative: bool = False,
        deterministic: bool = True,
        on_poison: OnPoison | None = None,
        reads: bool = False,
        writes: bool = False,
        pinned: bool = False,
        terminator: bool = False,
        stages: Sequence[Stage] = tuple(Stage),
    ) -> None:
        self.name = name
        self.operands = tuple(operands)
        self.results = tuple(results)
        self.prose = prose
        self.domain = domain
        self.target = target
        self.relation = relation
        self.meaning = meaning
        self.commutative = commutative
        self.deterministic = deterministic  # False where the result can be an open choice
        self.on_poison = on_poison
        self.reads = reads
        self.writes = writes
        self.pinned = pinned  # its place or identity is part of its meaning: `phi` and `slot`
        self.terminator = terminator
        self.stages = tuple(stages)
        self.ops = tuple(Op(self, variant) for variant in variants)
        self.bare = self.ops[0]

    def __repr__(self) -> str:
        return self.name

    def accepts(self, type: Type, target: Type | None = None) -> bool:
        """Whether T, and U where there is one, are in its domain. `Op.accepts` adds the lane-wise forms."""
        if self.domain is None or not self.domain.admits(type):
            return False
        if self.target is None or target is None:
            return self.target is None and target is None
        return self.target.admits(target) and self.relation.holds(type, target)


class Op:
    """An opcode with its flags. The effects are upper bounds; `ir/effects.py` narrows them by type."""

    __slots__ = (
        "aliases", "commutative", "deterministic", "flags", "invariant", "lanewise", "may_be_undefined",
        "may_poison", "mode", "name", "on_poison", "opcode", "pure", "reads", "removable", "signed",
        "speculatable", "suffix", "terminator", "traps", "unsigned", "volatile", "writes",
    )  # fmt: skip

    def __init__(self, opcode: Opcode, variant: Variant) -> None:
        self.opcode = opcode
        self.suffix = variant.suffix  # for a comparison, its predicate
        self.name = f"{opcode.name}.{variant.suffix}" if variant.suffix else opcode.name
        self.aliases = tuple(f"{opcode.name}.{alias}" for alias in variant.aliases)
        self.flags = frozenset(variant.suffix.split(".")) - {""}
        self.mode = variant.mode
        self.signed = not self.flags.isdisjoint(("s", "su"))  # signed overflow is a failure
        self.unsigned = not self.flags.isdisjoint(("u", "su"))
        self.volatile = "volatile" in self.flags
        self.invariant = "invariant" in self.flags
        self.traps = variant.traps
        self.may_poison = variant.poison
        self.may_be_undefined = variant.undefined
        self.commutative = opcode.commutative or variant.commutative
        self.deterministic = opcode.deterministic
        self.reads = opcode.reads
        self.writes = opcode.writes
        self.terminator = opcode.terminator
        can_fail = bool(variant.traps) or variant.undefined
        self.on_poison = opcode.on_poison or (OnPoison.UNDEFINED if can_fail else OnPoison.PROPAGATES)
        # May be dropped when unused.
        self.removable = not (self.traps or self.writes or self.volatile or self.terminator)
        # Depends on its operands alone and has no effect, so equal ones may be shared.
        self.pure = self.removable and not (self.reads or opcode.pinned)
        # May also run where the program would not have run it.
        self.speculatable = self.pure and not self.may_be_undefined
        # Also takes vectors, and then works on each lane. `select` takes them whole.
        self.lanewise = self.speculatable and opcode.meaning is not None and opcode.domain is not Domain.ANY

    def __repr__(self) -> str:
        return self.name

    def accepts(self, type: Type, target: Type | None = None) -> bool:
        """Whether T, and U where there is one, are legal."""
        if not (self.lanewise and type.is_vector and (target is None or target.is_vector)):
            return self.opcode.accepts(type, target)
        if self.opcode.relation is Relation.SAME_BITS:
            return target is not None and target is not type
        return self.opcode.accepts(type.lane, target and target.lane)

    def forms(self, types: Sequence[Type] = NUMBERS) -> Iterator[Form]:
        """Every typing of this operation over these types."""
        targets: Sequence[Type | None] = types if self.opcode.target else (None,)
        for type in types:
            for target in targets:
                if self.accepts(type, target):
                    yield Form(self, type, target)


class Form(NamedTuple):
    """An operation at one typing: T, and U for a cast."""

    op: Op
    type: Type
    target: Type | None = None

    def __str__(self) -> str:
        return f"{self.op.name} {self.type.name}" + (f" to {self.target.name}" if self.target else "")

    def type_of(self, role: Role) -> Type:
        if role is Role.T:
            return self.type
        if role is Role.U and self.target is not None:
            return self.target
        if role is Role.LANE:
            return self.type.lane
        return self.type.integers if role is Role.INTEGERS else FIXED_TYPES[role]

    def wanted(self, role: Role) -> Type | None:
        """An operand's type, or None where any data pointer, or a space, may stand."""
        return None if role is Role.POINTER or role is Role.SPACE else self.type_of(role)

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return tuple(map(self.type_of, self.op.opcode.operands))

    @property
    def result_types(self) -> tuple[Type, ...]:
        roles = self.op.opcode.results
        return (
            (self.type.integers,)
            if self.type.is_vector and Role.COND in roles
            else tuple(map(self.type_of, roles))
        )
