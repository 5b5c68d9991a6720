"""The SSE instructions that a `VECTOR` of the linear IR may be. `pblendvb` needs AVX.

A `VECTOR` has no lane type. Its entry in the column of types holds its result's type, and above that
the instruction's number and its immediate.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache
from typing import NamedTuple

from assay.spec.ir.types import F32X4, F64X2, I8X16, I16X8, I32X4, I64X2, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form


class Shape(Enum):
    BINARY = "overwrites its first operand"
    COMMUTATIVE = "overwrites either operand"
    UNARY = "only writes its result"
    SHIFT = "overwrites its one operand, and has a digit in place of a second"
    BLEND = "has a mask, and a list of what to take where it is set and where it is clear"
    FROM_INTEGER = "has an integer as its last operand"
    TO_INTEGER = "names its result last"
    HALF = "names its result, a part of its operand, last"
    SIGNS = "names its result, an integer, first"


class Instruction(NamedTuple):
    """`code` is the prefix, a space and the opcode. `width` is that of an integer operand or result."""

    name: str
    number: int
    shape: Shape
    code: str
    immediate: bool
    width: int
    digit: int


INSTRUCTIONS: list[Instruction] = []
NAMED: dict[str, Instruction] = {}
DIRECT: dict[Form, tuple[Instruction, int]] = {}  # the forms that are one instruction, with its immediate
SUFFIXES = {I8X16: "b", I16X8: "w", I32X4: "d", I64X2: "q", F32X4: "ps", F64X2: "pd"}


def _define(shape: Shape, rows: str, immediate: bool = False, width: int = 0) -> None:
    """A row is a name and an opcode. The prefix is 66 unless one is given before a colon."""
    for row in rows.split(","):
        name, opcode, *digit = row.split()
        prefix, _, opcode = opcode.rpartition(":") if ":" in opcode else ("66", "", opcode)
        code, number = f"{prefix} 0f{opcode}", len(INSTRUCTIONS)
        NAMED[name] = Instruction(name, number, shape, code, immediate, width, int(digit[0]) if digit else 0)
        INSTRUCTIONS.append(NAMED[name])


_define(
    Shape.COMMUTATIVE,
    """paddb fc, paddw fd, paddd fe, paddq d4, paddsb ec, paddsw ed, paddusb dc, paddusw dd,
    pavgb e0, pavgw e3, pmullw d5, pmulld 3840, pmulhw e5, pmulhuw e4, pmuludq f4, pmuldq 3828,
    pmulhrsw 380b, pmaddwd f5,
    pminsb 3838, pminsw ea, pminsd 3839, pminub da, pminuw 383a, pminud 383b,
    pmaxsb 383c, pmaxsw ee, pmaxsd 383d, pmaxub de, pmaxuw 383e, pmaxud 383f,
    pcmpeqb 74, pcmpeqw 75, pcmpeqd 76, pcmpeqq 3829, pand db, por eb, pxor ef,
    addps :58, addpd 58, mulps :59, mulpd 59""",
)
_define(
    Shape.BINARY,
    """psubb f8, psubw f9, psubd fa, psubq fb, psubsb e8, psubsw e9, psubusb d8, psubusw d9, pandn df,
    pcmpgtb 64, pcmpgtw 65, pcmpgtd 66, pcmpgtq 3837, packsswb 63, packssdw 6b, packuswb 67, packusdw 382b,
    psllw f1, pslld f2, psllq f3, psrlw d1, psrld d2, psrlq d3, psraw e1, psrad e2, pshufb 3800,
    punpcklbw 60, punpcklwd 61, punpckldq 62, punpcklqdq 6c,
    punpckhbw 68, punpckhwd 69, punpckhdq 6a, punpckhqdq 6d,
    subps :5c, subpd 5c, divps :5e, divpd 5e, minps :5d, minpd 5d, maxps :5f, maxpd 5f""",
)
_define(Shape.BINARY, "cmpps :c2, cmppd c2, shufps :c6, palignr 3a0f, pblendw 3a0e, insertps 3a21", True)
_define(
    Shape.UNARY,
    """pabsb 381c, pabsw 381d, pabsd 381e, sqrtps :51, sqrtpd 51,
    pmovsxbw 3820, pmovsxbd 3821, pmovsxbq 3822, pmovsxwd 3823, pmovsxwq 3824, pmovsxdq 3825,
    pmovzxbw 3830, pmovzxbd 3831, pmovzxbq 3832, pmovzxwd 3833, pmovzxwq 3834, pmovzxdq 3835,
    cvtdq2ps :5b, cvtdq2pd f3:e6, cvttps2dq f3:5b, cvttpd2dq e6, cvtps2pd :5a, cvtpd2ps 5a""",
)
_define(Shape.UNARY, "pshufd 70, pshuflw f2:70, pshufhw f3:70, roundps 3a08, roundpd 3a09", True)
_define(
    Shape.SHIFT,
    """psllw.i 71 6, pslld.i 72 6, psllq.i 73 6, psrlw.i 71 2, psrld.i 72 2, psrlq.i 73 2,
    psraw.i 71 4, psrad.i 72 4, pslldq 73 7, psrldq 73 3""",
    True,
)
for _width, _insert, _extract in (
    (8, "3a20", "3a14"),
    (16, "c4", "3a15"),
    (32, "3a22", "3a16"),
    (64, "3a22", "3a16"),
):
    _suffix = "bwdq"[_width.bit_length() - 4]
    _define(Shape.FROM_INTEGER, f"pinsr{_suffix} {_insert}", True, _width)
    _define(Shape.TO_INTEGER, f"pextr{_suffix} {_extract}", True, _width)
    if _width >= 32:
        _define(Shape.FROM_INTEGER, f"mov{_suffix} 6e", width=_width)
_define(Shape.BLEND, "pblendvb 3a4c")
_define(Shape.SIGNS, "pmovmskb d7, movmskps :50, movmskpd 50")

# On 256 bits, these treat each half alike. Those that widen read twice so many bytes.
WIDENING = {
    name: 16 >> "bwdq".index(name[-1]) - "bwdq".index(name[-2])
    for name in NAMED
    if name.startswith(("pmovs", "pmovz"))
} | {"cvtps2pd": 8, "cvtdq2pd": 8}
BY_HALVES = frozenset(
    name
    for name, each in NAMED.items()
    if each.shape not in (Shape.FROM_INTEGER, Shape.TO_INTEGER, Shape.SIGNS)
    and name not in WIDENING
    and name not in ("insertps", "cvttpd2dq", "cvtpd2ps")
    and (each.shape is Shape.SHIFT or not name.startswith(("psll", "psr")))
)
_define(Shape.UNARY, "broadcastss 3818, broadcastsd 3819")  # these and the next exist only on 256 bits
_define(Shape.BINARY, "inserti128 3a38", True)
_define(Shape.HALF, "extracti128 3a39", True)

FLOAT_PREDICATES = ("oeq", "olt", "ole", "uno", "une", "uge", "ugt", "ord")  # by the immediate of `cmpps`


def _direct(op: str, name: str, type: Type, target: Type | None = None, immediate: int = 0) -> None:
    """In every mode: an unchecked operation is the wrapping one."""
    named = table.OPS[op]
    modes = [named] if named.suffix else [each for each in named.opcode.ops if each.accepts(type, target)]
    if name in NAMED:
        DIRECT.update((Form(each, type, target), (NAMED[name], immediate)) for each in modes)


_INTEGER_STEMS = {
    "add": "padd", "sub": "psub", "mul": "pmull", "smulh": "pmulh", "umulh": "pmulhu", "average": "pavg",
    "smin": "pmins", "umin": "pminu", "smax": "pmaxs", "umax": "pmaxu",
    "icmp.eq": "pcmpeq", "icmp.sgt": "pcmpgt",
    "addsat.s": "padds", "addsat.u": "paddus", "subsat.s": "psubs", "subsat.u": "psubus",
}  # fmt: skip
for _type in (I8X16, I16X8, I32X4, I64X2):
    for _op, _stem in _INTEGER_STEMS.items():
        _direct(_op, _stem + SUFFIXES[_type], _type)
    for _op in ("and", "or", "xor"):
        _direct(_op, f"p{_op}", _type)
    for _wide in (I16X8, I32X4, I64X2):
        for _op in ("sext", "zext"):
            _direct(_op, f"pmov{_op[0]}x{SUFFIXES[_type]}{SUFFIXES[_wide]}", _type, _wide)
for _type in (F32X4, F64X2):
    _suffix = SUFFIXES[_type]
    for _op in ("add", "sub", "mul", "div", "sqrt"):
        _direct(f"f{_op}", _op + _suffix, _type)
    for _mode, _op in enumerate(("fnearest", "ffloor", "fceil", "ftrunc"), 8):
        _direct(_op, f"round{_suffix}", _type, immediate=_mode)
    for _mode, _op in enumerate(FLOAT_PREDICATES):
        _direct(f"fcmp.{_op}", f"cmp{_suffix}", _type, immediate=_mode)
    _direct("sitofp", f"cvtdq2{_suffix}", I32X4, _type)
    _direct("fptosi.unchecked", f"cvtt{_suffix}2dq", _type, I32X4)
for _op in "su":
    _direct(f"narrow.{_op}", f"pack{_op}swb", I16X8, I8X16)
    _direct(f"narrow.{_op}", f"pack{_op}sdw", I32X4, I16X8)
_direct("fpext", "cvtps2pd", F32X4, F64X2)
_direct("fptrunc", "cvtpd2ps", F64X2, F32X4)
_direct("dot", "pmaddwd", I16X8, I32X4)
_direct("bitmask", "pmovmskb", I8X16)
_direct("bitmask", "movmskps", I32X4)
_direct("bitmask", "movmskpd", I64X2)


def packed(instruction: Instruction, immediate: int, result: int) -> int:
    return immediate << 16 | instruction.number << 8 | result


def unpacked(type: int) -> tuple[Instruction, int]:
    """The instruction and its immediate."""
    return INSTRUCTIONS[type >> 8 & 255], type >> 16


# A permutation says where each byte comes from: 0 to 15 in the first operand, 16 to 31 in the second.
ZERO = 32  # in place of an index
Permutation = tuple[int, ...]


def in_bytes(lanes: Sequence[int], size: int) -> Permutation:
    return tuple(min(lane * size + byte, ZERO) for lane in lanes for byte in range(size))


def _fields(immediate: int) -> list[int]:
    return [immediate >> place & 3 for place in range(0, 8, 2)]


def _interleaving(size: int, start: int) -> Callable[[int], Permutation]:
    count = 16 // size
    return lambda _: in_bytes([start // size + lane // 2 + lane % 2 * count for lane in range(count)], size)


PERMUTATIONS: dict[str, Callable[[int], Permutation]] = {  # from the immediate; the best come first
    "pshufd": lambda n: in_bytes(_fields(n), 4),
    "pshuflw": lambda n: in_bytes([*_fields(n), 4, 5, 6, 7], 2),
    "pshufhw": lambda n: in_bytes([0, 1, 2, 3, *(4 + each for each in _fields(n))], 2),
    "psrldq": lambda n: tuple(byte + n if byte + n < 16 else ZERO for byte in range(16)),
    "pslldq": lambda n: tuple(byte - n if byte >= n else ZERO for byte in range(16)),
    "pblendw": lambda n: in_bytes([lane + 8 * (n >> lane & 1) for lane in range(8)], 2),
    **{
        f"punpck{half}{suffix}": _interleaving(1 << power, 8 * (half == "h"))
        for half in "lh"
        for power, suffix in enumerate(("bw", "wd", "dq", "qdq"))
    },
    "shufps": lambda n: in_bytes([each + 4 * (lane > 1) for lane, each in enumerate(_fields(n))], 4),
    "palignr": lambda n: tuple(byte + n ^ 16 if byte + n < 32 else ZERO for byte in range(16)),
}


@cache
def permuting() -> dict[Permutation, tuple[str, int]]:
    """Each permutation that one instruction makes without a table, with its name and immediate."""
    found: dict[Permutation, tuple[str, int]] = {}
    for name, permutation in PERMUTATIONS.items():
        for immediate in range(256 if NAMED[name].immediate else 1):
            found.setdefault(permutation(immediate), (name, immediate))
    return found
