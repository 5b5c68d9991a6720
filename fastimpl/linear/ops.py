"""The opcodes and types of the linear IR, as the small integers that its columns hold.

The set is what a machine does directly. There are no modes, no poison and no pointer types: an
unchecked operation is the wrapping one, and an address is an `i64`.

An instruction's type byte has the result's type in its low half. A cast, a comparison and a store
have the operand's type in the high half.

An integer is always held zero-extended to 64 bits. `zext` therefore costs nothing, and placement
drops it: afterwards an operand may be narrower than the instruction that reads it.
"""

from assay.spec.ir.types import CODE, FLOW, I8X16, NUMBERS, VECTORS, Type
from assay.spec.ir.types import VOID as NO_TYPE

VOID, I1, I8, I16, I32, I64, F32, F64, V128 = range(9)
# After placement, an address at a fixed distance from the frame's slots or the context is a constant.
IN_FRAME, IN_CONTEXT = 9, 10
V256 = 11  # two vectors, which placement has paired

TYPE_NAMES = ("void", "i1", "i8", "i16", "i32", "i64", "f32", "f64", "v128", "frame", "context", "v256")
BITS = (0, 1, 8, 16, 32, 64, 32, 64, 128, 64, 64, 256)
MASKS = tuple((1 << bits) - 1 for bits in BITS)
SOURCE_TYPES: tuple[Type, ...] = (NO_TYPE, *NUMBERS, I8X16)


class _TypeCodes(dict[Type, int]):
    def __missing__(self, pointer: Type) -> int:
        if pointer.is_fat or not (pointer.is_pointer or pointer is CODE):
            raise KeyError(f"the linear IR has no type for {pointer}")
        return I64


TYPE_CODES = _TypeCodes({**{type: code for code, type in enumerate(SOURCE_TYPES)}, FLOW: I1})
TYPE_CODES.update(dict.fromkeys(VECTORS, V128))


def signed(bits: int, type: int) -> int:
    return bits - (bits >> (BITS[type] - 1) << BITS[type])


NAMES: list[str] = []
HAS_EFFECT: list[bool] = []  # kept even when unused


def _op(name: str, *, effect: bool = False) -> int:
    NAMES.append(name)
    HAS_EFFECT.append(effect)
    return len(NAMES) - 1


def _ops(names: str, *, prefix: str = "", effect: bool = False) -> list[int]:
    return [_op(prefix + name, effect=effect) for name in names.split()]


CONSTANT = _op("constant")
CARG = _op("carg")  # the list so far, and one more value. A list of one is that value, and of none `NONE`.

# Control. A `BRANCH` or a `SWITCH` comes right after one `EDGE` for each way out.
BLOCK = _op("block")  # labelled, if it is a loop's header, with the number of the first block past the loop
PARAM = _op("param", effect=True)
PHI = _op("phi")
EDGE = _op("edge")  # the inputs of the target's phis; labelled with the target's number
JUMP = _op("jump")  # its own edge
BRANCH = _op("branch", effect=True)  # a condition; the first edge is for 1
SWITCH = _op("switch", effect=True)  # a value; its cases are in `Buffer.switches`
RET = _op("ret", effect=True)  # the results
TRAP = _op("trap", effect=True)
UNREACHABLE = _op("unreachable", effect=True)
CHECK = _op("check", effect=True)  # traps unless its condition is 1
POLL = _op("poll", effect=True)  # traps if the stack limit has been raised
COUNT = _op("count", effect=True)  # adds 1 to the 32 bits at a constant offset of the context

# Each takes a list of arguments. A `RESULT` follows for every result.
CALL = _op("call", effect=True)  # and the function's index
CALL_INDIRECT = _op("call.indirect", effect=True)  # the last argument is an index; and a signature's number
COPY, FILL = _ops("copy fill", effect=True)  # on machine addresses
COMMIT = _op("commit", effect=True)  # before growth, on the two words of `abi.image.COMMIT`
RESULT = _op("result", effect=True)

# Memory. An address is an optional variable and a constant displacement, and has one user.
AT_POINTER, AT_FRAME, AT_CONTEXT = _ops("at.pointer at.frame at.context")
FRAME, CONTEXT = _ops("frame context")  # the machine address at a constant displacement
LOAD = _op("load")  # an address; until placement, also the last write that may touch it
STORE = _op("store", effect=True)  # an address and a value
LOAD_VOLATILE, STORE_VOLATILE = _ops("load.volatile store.volatile", effect=True)
# Bounds checks in the guarded space: a variable, and `offset << 16 | size`. See `memory.py`.
GUARD, GUARD_INITIAL = _ops("guard guard.initial", effect=True)
GROWN = _op("grown", effect=True)  # the guarded space has a new size

# For `pairs.py`.
WIDE_CONSTANT = _op("constant.wide")  # its bits, as a constant of no type
CLEAR_UPPERS = _op("vzeroupper", effect=True)

# Integers. Only `add sub and or xor` may be narrower than 32 bits, and only the last three `i1`.
ADD, SUB, MUL, AND, OR, XOR = _ops("add sub mul and or xor")
SHL, LSHR, ASHR, ROTL, ROTR = _ops("shl lshr ashr rotl rotr")
UMULH, SMULH = _ops("umulh smulh")
SDIV, UDIV, SREM, UREM = _ops("sdiv udiv srem urem")  # their checks come before them
CLZ, CTZ, POPCNT, BSWAP = _ops("clz ctz popcnt bswap")
HIGHEST_BIT, LOWEST_BIT = _ops("highest_bit lowest_bit")  # its index; anything for 0
ADD_S, ADD_U, ADD_SU = _ops("s u su", prefix="add.checked.", effect=True)
SUB_S, SUB_U, SUB_SU = _ops("s u su", prefix="sub.checked.", effect=True)
MUL_S = _op("mul.checked.s", effect=True)
ZEXT, SEXT, TRUNC, BITCAST = _ops("zext sext trunc bitcast")
SELECT = _op("select")  # a condition, and a `CARG` whose two operands are the arms

# Floats.
FADD, FSUB, FMUL, FDIV, FMIN, FMAX = _ops("fadd fsub fmul fdiv fmin fmax")
FSQRT, FCEIL, FFLOOR, FTRUNC, FNEAREST = _ops("fsqrt fceil ffloor ftrunc fnearest")
FAND, FOR, FXOR = _ops("fand for fxor")  # on the bits
FPEXT, FPTRUNC, SITOFP = _ops("fpext fptrunc sitofp")
TO_INTEGER = _op("to_integer")  # signed; anything if it does not fit

VECTOR = _op("vector")  # one of the instructions of `sse.py`

# Comparisons come last. Each is in the block of the instructions that it steers.
EQ, NE, SLT, SLE, SGT, SGE, ULT, ULE, UGT, UGE = _ops("eq ne slt sle sgt sge ult ule ugt uge", prefix="icmp.")
FOEQ, FONE, FOLT, FOLE, FOGT, FOGE, FORD = _ops("oeq one olt ole ogt oge ord", prefix="fcmp.")
FUEQ, FUNE, FULT, FULE, FUGT, FUGE, FUNO = _ops("ueq une ult ule ugt uge uno", prefix="fcmp.")
FIRST_COMPARISON, FIRST_FLOAT_COMPARISON = EQ, FOEQ

CODES = {name: code for code, name in enumerate(NAMES)}
ROUTINES = (COPY, FILL, COMMIT)
CALLS = frozenset((CALL, CALL_INDIRECT, *ROUTINES))
WRITES = CALLS | {STORE, STORE_VOLATILE}
ADDRESSES = frozenset((AT_POINTER, AT_FRAME, AT_CONTEXT))
