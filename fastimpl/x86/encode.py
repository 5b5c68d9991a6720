"""The x86-64 encoder. It has the legacy encodings, and VEX.

A register is 0 to 15, or 16 to 31 for `xmm0` to `xmm15`. An `Operand` is a register or an address,
split into the seven bits that reach the prefix and the ModRM byte, and the bytes that follow those.
A `Form` remembers the head of each instruction that it has made, so encoding is one look-up and one
concatenation.

Immediates and displacements are signed, and one that does not fit its field raises `struct.error`.
"""

from struct import Struct

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 = range(16)
XMM0 = 16
NO_REGISTER = -1

# Condition codes. Flipping the lowest bit negates one.
OVERFLOW, NO_OVERFLOW, BELOW, ABOVE_EQUAL, EQUAL, NOT_EQUAL, BELOW_EQUAL, ABOVE = range(8)
SIGN, NO_SIGN, PARITY, NO_PARITY, LESS, GREATER_EQUAL, LESS_EQUAL, GREATER = range(8, 16)

int8, int16, int32, uint32, uint64 = (Struct(f"<{code}").pack for code in "bhiIQ")

Operand = tuple[int, bytes]
DIRECT: list[Operand] = [((number >> 3 & 1) << 5 | 0b11_000 | number & 7, b"") for number in range(32)]
RELATIVE: Operand = (0b00_101, bytes(4))  # to the end of the instruction; the linker fills it in


def at(base: int, displacement: int = 0, index: int = NO_REGISTER, shift: int = 0) -> Operand:
    """`[base + (index << shift) + displacement]`. The index is not `rsp`."""
    low = base & 7
    if not displacement and low != RBP:
        key, tail = (base & 8) << 2, b""
    elif -128 <= displacement < 128:
        key, tail = (base & 8) << 2 | 0b01_000, int8(displacement)
    else:
        key, tail = (base & 8) << 2 | 0b10_000, int32(displacement)
    if index >= 0:
        return key | (index & 8) << 3 | RSP, _BYTES[shift << 6 | (index & 7) << 3 | low] + tail
    return key | low, b"\x24" + tail if low == RSP else tail


def scaled(index: int, shift: int, displacement: int = 0) -> Operand:
    """`[(index << shift) + displacement]`."""
    return (index & 8) << 3 | RSP, _BYTES[shift << 6 | (index & 7) << 3 | RBP] + int32(displacement)


def in_segment(address: Operand) -> Operand:
    """`gs:[address]`, where the address has 32 bits and wraps."""
    return address[0] | _IN_SEGMENT, address[1]


_IN_SEGMENT, _SEGMENT_PREFIXES = 1 << 12, b"\x65\x67"  # the bit lies above a `Form`'s register
_BYTES = [bytes((value,)) for value in range(256)]


class Form(dict[int, bytes]):
    """An opcode with a ModRM byte. `narrow` says which of its fields, `reg` and `rm`, name byte registers."""

    __slots__ = ("_narrow", "_opcode", "_prefix", "_wide")

    def __init__(self, opcode: str, *, prefix: str = "", wide: bool = False, narrow: str = "") -> None:
        self._opcode = bytes.fromhex(opcode)
        self._prefix = bytes.fromhex(prefix)
        self._wide = wide
        self._narrow = narrow

    def __missing__(self, fields: int) -> bytes:
        reg, extensions, mode, rm = fields >> 7 & 15, fields >> 5 & 3, fields >> 3 & 3, fields & 7
        rex = self._wide << 3 | reg >> 3 << 2 | extensions
        # Without a prefix, the byte registers from 4 up are `ah` to `bh`.
        needed = (
            rex or ("reg" in self._narrow and reg >= 4) or ("rm" in self._narrow and mode == 3 and rm >= 4)
        )
        modrm = _BYTES[mode << 6 | (reg & 7) << 3 | rm]
        prefix = (_SEGMENT_PREFIXES if fields & _IN_SEGMENT else b"") + self._prefix
        head = self[fields] = prefix + (_BYTES[0x40 | rex] if needed else b"") + self._opcode + modrm
        return head

    def of(self, reg: int, operand: Operand) -> bytes:
        """`reg` is a register, or the digit that completes the opcode."""
        return self[reg << 7 | operand[0]] + operand[1]

    def in_avx(self, reg: int, left: int, operand: Operand, long: bool = False) -> bytes:
        """The same operation, with a first operand apart from its result. An unused `left` is 0.

        If `long`, it works on 256 bits.
        """
        table = 1 if len(self._opcode) == 2 else 2 if self._opcode[1] == 0x38 else 3
        prefix = b"\x66\xf3\xf2".index(self._prefix) + 1 if self._prefix else 0
        return vex(
            (table, long << 2 | prefix, self._opcode[-1]), 64 if self._wide else 32, reg, operand, left
        )

    def between(self, reg: int, rm: int) -> bytes:
        return self[reg << 7 | DIRECT[rm][0]]


Sized = dict[int, Form]  # by the operands' width in bits


def _sized(opcode: str, byte_opcode: str = "", *, prefix: str = "", digit: bool = False) -> Sized:
    forms = {
        16: Form(opcode, prefix=f"66{prefix}"),
        32: Form(opcode, prefix=prefix),
        64: Form(opcode, prefix=prefix, wide=True),
    }
    if byte_opcode:
        forms[8] = Form(byte_opcode, narrow="rm" if digit else "reg rm")
    return forms


def _scalar(opcode: str) -> Sized:
    return {32: Form(opcode, prefix="f3"), 64: Form(opcode, prefix="f2")}


# The digits of the arithmetic group, of the shifts, and of the group with one operand.
ADD, OR, AND, SUB, XOR, CMP = 0, 1, 4, 5, 6, 7
ROL, ROR, SHL, SHR, SAR = 0, 1, 4, 5, 7
NOT, NEG, MUL, IMUL_WIDE, DIV, IDIV = range(2, 8)

INTO_REGISTER = [_sized(f"{8 * digit + 3:02x}", f"{8 * digit + 2:02x}") for digit in range(8)]
INTO_OPERAND = [_sized(f"{8 * digit + 1:02x}", f"{8 * digit:02x}") for digit in range(8)]
_WITH_BYTE, _WITH_FULL = _sized("83", "80", digit=True), _sized("81", "80", digit=True)
UNARY = _sized("f7", "f6", digit=True)
SHIFT_BY_CL, _SHIFT = _sized("d3"), _sized("c1")
LOAD, STORE, _STORE_IMMEDIATE = _sized("8b", "8a"), _sized("89", "88"), _sized("c7", "c6", digit=True)
LEA, TEST, EXCHANGE = _sized("8d"), _sized("85", "84"), _sized("87")
IMUL, _IMUL_BYTE, _IMUL_FULL = _sized("0faf"), _sized("6b"), _sized("69")
BSF, BSR = _sized("0fbc"), _sized("0fbd")
TZCNT, LZCNT, POPCNT = (_sized(opcode, prefix="f3") for opcode in ("0fbc", "0fbd", "0fb8"))
CMOV = [_sized(f"0f{0x40 + code:02x}") for code in range(16)]
SET = [Form(f"0f{0x90 + code:02x}", narrow="rm") for code in range(16)]
ZERO_EXTEND = {8: Form("0fb6", narrow="rm"), 16: Form("0fb7"), 32: LOAD[32], 64: LOAD[64]}  # by the source
SIGN_EXTEND = {  # by the source, then the target
    8: {width: Form("0fbe", wide=width == 64, narrow="rm") for width in (32, 64)},
    16: _sized("0fbf"),
    32: _sized("63"),
}
INDIRECT, CALL_TO, JUMP_TO, PUSH_FROM = Form("ff"), 2, 4, 6
GS_BASE, READ_BASE, WRITE_BASE = Form("0fae", prefix="f3", wide=True), 1, 3
POP_INTO = Form("8f")

LOAD_VECTOR, STORE_VECTOR, MOVAPS = Form("0f10"), Form("0f11"), Form("0f28")
LOAD_FLOAT, STORE_FLOAT = _scalar("0f10") | {128: LOAD_VECTOR}, _scalar("0f11") | {128: STORE_VECTOR}
LOAD_HIGH_HALF, STORE_HIGH_HALF = Form("0f16"), Form("0f17")
SQRT, ADD_FLOAT, MUL_FLOAT, REFORMAT = (_scalar(opcode) for opcode in ("0f51", "0f58", "0f59", "0f5a"))
SUB_FLOAT, MIN_FLOAT, DIV_FLOAT, MAX_FLOAT = (_scalar(opcode) for opcode in ("0f5c", "0f5d", "0f5e", "0f5f"))
ANDPS, ORPS, XORPS, MOVLHPS = Form("0f54"), Form("0f56"), Form("0f57"), Form("0f16")
COMPARE_FLOAT = {32: Form("0f2e"), 64: Form("0f2e", prefix="66")}
ROUND = {32: Form("0f3a0a", prefix="66"), 64: Form("0f3a0b", prefix="66")}
# `reg` is the vector register in both.
TO_VECTOR, FROM_VECTOR = (
    {width: Form(opcode, prefix="66", wide=width == 64) for width in (32, 64)} for opcode in ("0f6e", "0f7e")
)
# By the float's width, then the integer's.
TO_FLOAT, TO_INTEGER = (
    {32: _sized(opcode, prefix="f3"), 64: _sized(opcode, prefix="f2")} for opcode in ("0f2a", "0f2c")
)

RET, UD2, REP_MOVSB, REP_STOSB = b"\xc3", b"\x0f\x0b", b"\xf3\xa4", b"\xf3\xaa"
VZEROUPPER = b"\xc5\xf8\x77"
SPREAD_SIGN = {32: b"\x99", 64: b"\x48\x99"}  # `cdq` and `cqo`
# Each ends in a distance that is yet to be filled in.
CALL, JUMP = b"\xe8" + bytes(4), b"\xe9" + bytes(4)
JUMP_IF = [bytes((0x0F, 0x80 + code, 0, 0, 0, 0)) for code in range(16)]
ALWAYS = -1

_NOPS = [
    bytes.fromhex(digits)
    for digits in ("", "90", "6690", "0f1f00", "0f1f4000", "0f1f440000", "660f1f440000", "0f1f8000000000")
] + [bytes.fromhex(digits) for digits in ("0f1f840000000000", "660f1f840000000000")]
_IMMEDIATES = {8: int8, 16: int16, 32: int32, 64: int32}


def nops(size: int) -> bytes:
    whole, rest = divmod(size, len(_NOPS) - 1)
    return _NOPS[-1] * whole + _NOPS[rest]


def short_jump(condition: int, distance: int) -> bytes:
    return _BYTES[0xEB if condition == ALWAYS else 0x70 + condition] + int8(distance)


def near_jump(condition: int, distance: int) -> bytes:
    return (JUMP if condition == ALWAYS else JUMP_IF[condition])[:-4] + int32(distance)


def unless(condition: int, code: bytes) -> bytes:
    """A few instructions that are skipped if the condition holds."""
    return short_jump(condition, len(code)) + code


def with_immediate(digit: int, width: int, operand: Operand, value: int) -> bytes:
    if -128 <= value < 128:
        return _WITH_BYTE[width].of(digit, operand) + int8(value)
    return _WITH_FULL[width].of(digit, operand) + _IMMEDIATES[width](value)


def test_immediate(width: int, operand: Operand, value: int) -> bytes:
    return UNARY[width].of(0, operand) + _IMMEDIATES[width](value)


def store_immediate(width: int, operand: Operand, value: int) -> bytes:
    return _STORE_IMMEDIATE[width].of(0, operand) + _IMMEDIATES[width](value)


def multiply_immediate(width: int, reg: int, operand: Operand, value: int) -> bytes:
    if -128 <= value < 128:
        return _IMUL_BYTE[width].of(reg, operand) + int8(value)
    return _IMUL_FULL[width].of(reg, operand) + int32(value)


def shift_immediate(digit: int, width: int, reg: int, count: int) -> bytes:
    return _SHIFT[width].between(digit, reg) + _BYTES[count]


def _in_opcode(opcode: int, reg: int, wide: bool = False, escape: bytes = b"") -> bytes:
    rex = wide << 3 | reg >> 3
    return (_BYTES[0x40 | rex] if rex else b"") + escape + _BYTES[opcode | reg & 7]


def move_immediate(reg: int, bits: int) -> bytes:
    """The shortest way to set all 64 bits that keeps the flags."""
    if bits < 1 << 32:
        return _in_opcode(0xB8, reg) + uint32(bits)
    if -(1 << 31) <= bits - (1 << 64) < 0:
        return store_immediate(64, DIRECT[reg], bits - (1 << 64))
    return _in_opcode(0xB8, reg, True) + uint64(bits)


def push(reg: int) -> bytes:
    return _in_opcode(0x50, reg)


def pop(reg: int) -> bytes:
    return _in_opcode(0x58, reg)


def swap_bytes(width: int, reg: int) -> bytes:
    return _in_opcode(0xC8, reg, width == 64, b"\x0f")


# The opcode map, the implied prefix with the bit for 256 bits above it, and the opcode.
SHLX, SARX, SHRX, ANDN, RORX = (2, 1, 0xF7), (2, 2, 0xF7), (2, 3, 0xF7), (2, 0, 0xF2), (3, 3, 0xF0)


def vex(opcode: tuple[int, int, int], width: int, reg: int, operand: Operand, third: int = 0) -> bytes:
    table, prefix, byte = opcode
    key, tail = operand
    if key & _IN_SEGMENT:
        return _SEGMENT_PREFIXES + vex(opcode, width, reg, (key ^ _IN_SEGMENT, tail), third)
    inverted, last = ((reg & 8) >> 1 | key >> 5) ^ 7, (~third & 15) << 3 | prefix
    modrm = (key >> 3 & 3) << 6 | (reg & 7) << 3 | key & 7
    if table == 1 and inverted & 3 == 3 and width != 64:
        return bytes((0xC5, (inverted & 4) << 5 | last, byte, modrm)) + tail
    return bytes((0xC4, inverted << 5 | table, (width == 64) << 7 | last, byte, modrm)) + tail
