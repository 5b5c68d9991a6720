"""The opcode table. Passes ask it what an operation may do; none keeps a list of its own."""

from collections.abc import Callable
from typing import Any

from assay.spec.ops.opcode import Domain, OnPoison, Op, Opcode, Relation, Role, Stage, TrapKind, Variant
from assay.spec.ops.variants import (
    ARITHMETIC,
    BLOCK_ACCESS,
    CALLS,
    FCMP_PREDICATES,
    ICMP_PREDICATES,
    LEFT_SHIFT,
    RIGHT_SHIFT,
    TO_INTEGER,
    access,
    division,
)
from assay.spec.semantics import floats, integers

OPCODES: dict[str, Opcode] = {}
OPS: dict[str, Op] = {}  # by every accepted spelling

T, U, COND, POINTER, VARIES = Role.T, Role.U, Role.COND, Role.POINTER, Role.VARIES
INT, FLOAT = Domain.INT, Domain.FLOAT
SOURCE_ONLY, LOWERED_ONLY = (Stage.SOURCE,), (Stage.LOWERED,)
Meaning = Callable[..., Any]


def record(name: str, operands: list[Role], results: list[Role], prose: str, **fields: Any) -> Opcode:
    opcode = OPCODES[name] = Opcode(name, operands, results, prose, **fields)
    OPS.update((spelling, op) for op in opcode.ops for spelling in (op.name, *op.aliases))
    return opcode


def unary(name: str, domain: Domain, meaning: Meaning, prose: str, **fields: Any) -> Opcode:
    return record(name, [T], [T], prose, domain=domain, meaning=meaning, **fields)


def binary(name: str, domain: Domain, meaning: Meaning, prose: str, **fields: Any) -> Opcode:
    return record(name, [T, T], [T], prose, domain=domain, meaning=meaning, **fields)


def cast(name: str, domain: Domain, target: Domain, meaning: Meaning, prose: str, **fields: Any) -> Opcode:
    return record(name, [T], [U], prose, domain=domain, target=target, meaning=meaning, **fields)


def on_lanes(
    name: str, operands: list[Role], result: Role, domain: Domain, prose: str, **fields: Any
) -> Opcode:
    return record(name, operands, [result], prose, domain=domain, on_poison=OnPoison.BY_LANE, **fields)


_SIGNS = (Variant("s"), Variant("u"))
_DIVIDES = division(TrapKind.DIV_ZERO)
_DIVIDES_SIGNED = division(TrapKind.DIV_ZERO, TrapKind.OVERFLOW)

# fmt: off
# ruff: noqa: E501

# Integers.
ADD = binary("add", INT, integers.add, "The sum.", variants=ARITHMETIC, commutative=True)
SUB = binary("sub", INT, integers.sub, "The difference.", variants=ARITHMETIC)
MUL = binary("mul", INT, integers.mul, "The product.", variants=ARITHMETIC, commutative=True)
UMULH = binary("umulh", INT, integers.umulh, "The high half of the unsigned product.", commutative=True)
SMULH = binary("smulh", INT, integers.smulh, "The high half of the signed product.", commutative=True)
SDIV = binary("sdiv", INT, integers.sdiv, "The signed quotient, rounded toward zero.", variants=_DIVIDES_SIGNED)
UDIV = binary("udiv", INT, integers.udiv, "The unsigned quotient, rounded down.", variants=_DIVIDES)
SREM = binary("srem", INT, integers.srem, "The signed remainder, with the dividend's sign; 0 for MIN and -1.", variants=_DIVIDES)
UREM = binary("urem", INT, integers.urem, "The unsigned remainder.", variants=_DIVIDES)
SDIVREM = record("sdivrem", [T, T], [T, T], "The signed quotient and remainder; fails as `sdiv` does.", domain=INT, meaning=integers.sdivrem, variants=_DIVIDES_SIGNED)
UDIVREM = record("udivrem", [T, T], [T, T], "The unsigned quotient and remainder; fails as `udiv` does.", domain=INT, meaning=integers.udivrem, variants=_DIVIDES)
SHL = binary("shl", INT, integers.shl, "Shift left.", variants=LEFT_SHIFT)
LSHR = binary("lshr", INT, integers.lshr, "Shift right, filling with zeros.", variants=RIGHT_SHIFT)
ASHR = binary("ashr", INT, integers.ashr, "Shift right, filling with the sign.", variants=RIGHT_SHIFT)
ROTL = binary("rotl", INT, integers.rotl, "Rotate left by the count modulo the width.")
ROTR = binary("rotr", INT, integers.rotr, "Rotate right by the count modulo the width.")
AND = binary("and", INT, integers.bit_and, "Bitwise and.", commutative=True)
OR = binary("or", INT, integers.bit_or, "Bitwise or.", commutative=True)
XOR = binary("xor", INT, integers.bit_xor, "Bitwise exclusive or.", commutative=True)
CLZ = unary("clz", INT, integers.clz, "The number of leading zeros; the width for 0.")
CTZ = unary("ctz", INT, integers.ctz, "The number of trailing zeros; the width for 0.")
POPCNT = unary("popcnt", INT, integers.popcnt, "The number of set bits.")
BSWAP = unary("bswap", Domain.BYTES, integers.bswap, "The bytes in reverse order.")
SMIN = binary("smin", INT, integers.smin, "The lesser, signed.", commutative=True)
SMAX = binary("smax", INT, integers.smax, "The greater, signed.", commutative=True)
UMIN = binary("umin", INT, integers.umin, "The lesser, unsigned.", commutative=True)
UMAX = binary("umax", INT, integers.umax, "The greater, unsigned.", commutative=True)
ICMP = record("icmp", [T, T], [COND], "Compare integers, or the addresses of pointers.", domain=Domain.COMPARABLE, meaning=integers.icmp, variants=ICMP_PREDICATES)
SELECT = record("select", [COND, T, T], [T], "The second operand if the first is 1, else the third.", domain=Domain.ANY, meaning=integers.select, on_poison=OnPoison.CHOSEN_ARM)
FREEZE = unary("freeze", Domain.NUMBER, integers.same_bits, "The operand, or some value if it is poison.", on_poison=OnPoison.FROZEN, deterministic=False)
ZEXT = cast("zext", INT, INT, integers.resize_unsigned, "Widen with zeros.", relation=Relation.WIDER)
SEXT = cast("sext", INT, INT, integers.resize_signed, "Widen with the sign.", relation=Relation.WIDER)
TRUNC = cast("trunc", INT, INT, integers.resize_unsigned, "Keep the low bits.", relation=Relation.NARROWER)
BITCAST = cast("bitcast", Domain.NUMBER, Domain.NUMBER, integers.same_bits, "The same bits, between an integer and a float, or two vectors.", relation=Relation.SAME_BITS)

# Floats. Those that are not deterministic choose their NaN.
FADD = binary("fadd", FLOAT, floats.fadd, "The rounded sum.", commutative=True, deterministic=False)
FSUB = binary("fsub", FLOAT, floats.fsub, "The rounded difference.", deterministic=False)
FMUL = binary("fmul", FLOAT, floats.fmul, "The rounded product.", commutative=True, deterministic=False)
FDIV = binary("fdiv", FLOAT, floats.fdiv, "The rounded quotient.", deterministic=False)
FSQRT = unary("fsqrt", FLOAT, floats.fsqrt, "The rounded square root.", deterministic=False)
FNEG = unary("fneg", FLOAT, floats.fneg, "Flip the sign bit.")
FABS = unary("fabs", FLOAT, floats.fabs, "Clear the sign bit.")
FCOPYSIGN = binary("fcopysign", FLOAT, floats.fcopysign, "The first operand with the sign bit of the second.")
FMIN = binary("fmin", FLOAT, floats.fmin, "The lesser, with -0.0 below 0.0; NaN if either is.", commutative=True, deterministic=False)
FMAX = binary("fmax", FLOAT, floats.fmax, "The greater, with -0.0 below 0.0; NaN if either is.", commutative=True, deterministic=False)
FCEIL = unary("fceil", FLOAT, floats.fceil, "Round up to a whole number.", deterministic=False)
FFLOOR = unary("ffloor", FLOAT, floats.ffloor, "Round down to a whole number.", deterministic=False)
FTRUNC = unary("ftrunc", FLOAT, floats.ftrunc, "Round toward zero to a whole number.", deterministic=False)
FNEAREST = unary("fnearest", FLOAT, floats.fnearest, "Round to the nearest whole number, ties to even.", deterministic=False)
FCMP = record("fcmp", [T, T], [COND], "Compare floats; a `u` predicate also holds if either is NaN.", domain=FLOAT, meaning=floats.fcmp, variants=FCMP_PREDICATES)
SITOFP = cast("sitofp", INT, FLOAT, floats.sitofp, "The float nearest to a signed integer.")
UITOFP = cast("uitofp", INT, FLOAT, floats.uitofp, "The float nearest to an unsigned integer.")
FPTOSI = cast("fptosi", FLOAT, INT, floats.fptosi, "The whole part, as a signed integer.", variants=TO_INTEGER)
FPTOUI = cast("fptoui", FLOAT, INT, floats.fptoui, "The whole part, as an unsigned integer.", variants=TO_INTEGER)
FPEXT = cast("fpext", FLOAT, FLOAT, floats.reformat, "Widen, exactly.", relation=Relation.WIDER, deterministic=False)
FPTRUNC = cast("fptrunc", FLOAT, FLOAT, floats.reformat, "Round to the narrower format.", relation=Relation.NARROWER, deterministic=False)

# Vectors. An operation on numbers takes them too, unless it can trap or have undefined behaviour.
SPLAT = on_lanes("splat", [Role.LANE], T, Domain.VECTOR, "The operand in every lane.")
EXTRACT = on_lanes("extract", [T, Role.I8], Role.LANE, Domain.VECTOR, "The lane at an index, modulo the number of lanes.")
INSERT = on_lanes("insert", [T, Role.LANE, Role.I8], T, Domain.VECTOR, "Replace the lane at an index, modulo the number of lanes.")
SHUFFLE = on_lanes("shuffle", [T, T, Role.INTEGERS], T, Domain.VECTOR, "The lanes of two vectors at the given indices; 0 past the last.")
BLEND = on_lanes("blend", [Role.INTEGERS, T, T], T, Domain.VECTOR, "The second operand's lane where the first's is negative, else the third's.")
BITMASK = on_lanes("bitmask", [T], Role.I32, Domain.INT_VECTOR, "The sign bit of each lane.")
ADDSAT = on_lanes("addsat", [T, T], T, Domain.SHORT_LANES, "The sum, or the nearest that fits.", variants=_SIGNS, commutative=True)
SUBSAT = on_lanes("subsat", [T, T], T, Domain.SHORT_LANES, "The difference, or the nearest that fits.", variants=_SIGNS)
AVERAGE = on_lanes("average", [T, T], T, Domain.SHORT_LANES, "Half the unsigned sum, rounded up.", commutative=True)
MULQ = on_lanes("mulq", [T, T], T, Domain.I16_LANES, "The product in Q15 fixed point, rounded, or the nearest that fits.", commutative=True)
DOT = on_lanes("dot", [T, T], U, Domain.I16_LANES, "The signed products, added in adjacent pairs.", target=Domain.INT_VECTOR, relation=Relation.DOUBLE_LANES, commutative=True)
NARROW = on_lanes("narrow", [T, T], U, Domain.MIDDLE_LANES, "The signed lanes of both vectors, each the nearest that fits.", target=Domain.INT_VECTOR, relation=Relation.HALF_LANES, variants=_SIGNS)

# Pointers.
SLOT = record("slot", [], [POINTER], "A new host object of constant size, poison until written.", pinned=True)
ADDR = record("addr", [Role.SPACE, Role.I64], [POINTER], "The pointer to an offset in a declared space.")
FUNCADDR = record("funcaddr", [Role.I64], [POINTER], "The `ptr<code>` with this function index.")
PTRTOINT = record("ptrtoint", [T], [Role.I64], "A pointer's offset in its declared space, or its function index.", domain=Domain.ADDRESS)
OFFSET = record("offset", [POINTER, Role.I64], [POINTER], "Move the address by some bytes, wrapping, and keep the rest.")
FIELD = record("field", [POINTER], [POINTER], "Move the address to a field of a record.", stages=SOURCE_ONLY)
BOUND = record("bound", [POINTER, Role.I64], [POINTER], "Intersect the bounds with so many bytes from the address.", stages=SOURCE_ONLY)
GRANT = record("grant", [POINTER], [POINTER], "Make a capability, or intersect the permissions of one.", variants=[Variant("r"), Variant("w"), Variant("rw")], stages=SOURCE_ONLY)
LENGTH = record("length", [POINTER], [Role.I64], "The bytes from a bounded pointer to the end of its bounds; 0 outside them.", stages=SOURCE_ONLY)

# Memory.
LOAD = record("load", [POINTER], [T], "Read a value.", domain=Domain.STORABLE, variants=access("volatile", "invariant", poison=True), reads=True)
STORE = record("store", [T, POINTER], [], "Write a value.", domain=Domain.STORABLE, variants=access("volatile"), writes=True)
COPY = record("copy", [POINTER, POINTER, Role.I64], [], "Copy bytes to the first pointer from the second, which is checked first.", variants=BLOCK_ACCESS, reads=True, writes=True)
FILL = record("fill", [POINTER, Role.I8, Role.I64], [], "Set so many bytes to one value.", variants=BLOCK_ACCESS, writes=True)
SIZE = record("size", [Role.SPACE], [Role.I64], "A declared space's size in bytes.", reads=True)
GROW = record("grow", [Role.SPACE, Role.I64], [Role.I64], "Add zeroed bytes and give the old size, or give -1 past `max`.", reads=True, writes=True, on_poison=OnPoison.UNDEFINED)

# Special values: the caller supplies them, and they do not change during a run.
THREADPTR = record("threadptr", [], [Role.I64], "The thread pointer.")
SPECIALS = (THREADPTR,)

# Control.
PHI = record("phi", [VARIES], [T], "The value that belongs to the edge just taken.", domain=Domain.ANY, pinned=True, on_poison=OnPoison.CARRIED)
CALL = record("call", [VARIES], [VARIES], "Call a function; `.indirect` checks its index and signature.", variants=CALLS, reads=True, writes=True, deterministic=False)
BR = record("br", [VARIES], [], "Jump, or branch on a condition.", terminator=True, on_poison=OnPoison.UNDEFINED)
SWITCH = record("switch", [T, VARIES], [], "Jump to the case that equals the value, or to the default.", domain=INT, terminator=True, on_poison=OnPoison.UNDEFINED)
RET = record("ret", [VARIES], [], "Return the function's results.", terminator=True, on_poison=OnPoison.CARRIED)
TRAP = record("trap", [], [], "End the run in a trap of the given kind.", variants=[Variant(traps=tuple(TrapKind))], terminator=True)
UNREACHABLE = record("unreachable", [], [], "Undefined behaviour when reached.", variants=[Variant(undefined=True)], terminator=True)

# What the JIT lowers to.
CHECK = record("check", [COND], [], "Trap with the given kind unless the condition is 1.", variants=[Variant(traps=tuple(TrapKind))], stages=LOWERED_ONLY)
ZLOAD = record("zload", [POINTER], [U], "A `load` of T, then `zext` to U.", domain=Domain.BYTES, target=INT, relation=Relation.WIDER, variants=access(poison=True), reads=True, stages=LOWERED_ONLY)
SLOAD = record("sload", [POINTER], [U], "A `load` of T, then `sext` to U.", domain=Domain.BYTES, target=INT, relation=Relation.WIDER, variants=access(poison=True), reads=True, stages=LOWERED_ONLY)
PTRDIFF = record("ptrdiff", [POINTER, POINTER], [Role.I64], "The first address minus the second; poison across host objects.", variants=[Variant(poison=True)], stages=LOWERED_ONLY)
GETTAG = record("gettag", [POINTER], [Role.I1], "Whether a valid capability of the given type is stored here.", variants=[Variant(undefined=True)], reads=True, stages=LOWERED_ONLY)
SETTAG = record("settag", [POINTER, Role.I1], [], "If the flag is 1, mark the bytes here as a valid capability of the given type.", variants=[Variant(undefined=True)], writes=True, stages=LOWERED_ONLY)
# fmt: on

ON_LANES = tuple(opcode for opcode in OPCODES.values() if opcode.on_poison is OnPoison.BY_LANE)

# An extending load means a load and then this cast.
EXTENSION_OF = {ZLOAD: ZEXT, SLOAD: SEXT}


def without_check(op: Op) -> Op:
    """What a checked operation becomes where it cannot fail."""
    bare = op.opcode.bare
    return OPS[f"{bare.name}.unchecked.{op.suffix}".rstrip(".")] if bare.traps else bare
