"""The encoder's bytes, as iced-x86 decodes them."""

import itertools
import struct

import pytest
from iced_x86 import Decoder, Mnemonic, OpKind, Register

from assay.fastimpl.x86 import encode as x
from tests.fastimpl.backend.compiling import spelled

_LOW = ("ax", "cx", "dx", "bx", "sp", "bp", "si", "di")
NAMES = {
    8: ["al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil", *(f"r{n}b" for n in range(8, 16))],
    16: [*_LOW, *(f"r{n}w" for n in range(8, 16))],
    32: [*(f"e{name}" for name in _LOW), *(f"r{n}d" for n in range(8, 16))],
    64: [*(f"r{name}" for name in _LOW), *(f"r{n}" for n in range(8, 16))],
}
PAIRS = list(itertools.product(range(16), repeat=2))
CONDITIONS = ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"]
DIGITS = {"add": x.ADD, "or": x.OR, "and": x.AND, "sub": x.SUB, "xor": x.XOR, "cmp": x.CMP}


def one(code):
    (instruction,) = Decoder(64, code)
    return instruction


def text(code):
    return spelled([one(code)])[0]


def number(value):
    return str(value) if abs(value) < 10 else hex(value)


def register(name):
    return getattr(Register, name.upper())


@pytest.mark.parametrize("displacement", [0, 1, 127, 128, -128, -129, 2**31 - 1, -(2**31)])
def test_every_address(displacement):
    indices = [x.NO_REGISTER, *(each for each in range(16) if each != x.RSP)]
    for base, index, shift in itertools.product([None, *range(16)], indices, range(4)):
        if index < 0 and (shift or base is None):
            continue
        operand = (
            x.scaled(index, shift, displacement) if base is None else x.at(base, displacement, index, shift)
        )
        for code in (x.LOAD[64].of(x.R9, operand), x.vex(x.SHLX, 64, x.R9, operand, x.RCX)):
            found = one(code)
            assert found.op0_register == Register.R9
            assert found.memory_base == (Register.NONE if base is None else register(NAMES[64][base]))
            assert found.memory_index == (Register.NONE if index < 0 else register(NAMES[64][index]))
            assert found.memory_index_scale == 1 << shift
            assert found.memory_displacement == displacement % 2**64


def test_a_relative_operand_counts_from_the_end_of_its_instruction():
    code = x.LOAD_FLOAT[64].of(x.XMM0 + 9, x.RELATIVE)
    assert (one(code).memory_base, one(code).ip_rel_memory_address) == (Register.RIP, len(code))


@pytest.mark.parametrize("width", NAMES)
def test_every_pair_of_registers_at_every_width(width):
    names = NAMES[width]
    forward = {"mov": x.LOAD, **{name: x.INTO_REGISTER[digit] for name, digit in DIGITS.items()}}
    backward = {
        "mov": x.STORE,
        "test": x.TEST,
        **{name: x.INTO_OPERAND[digit] for name, digit in DIGITS.items()},
    }
    if width > 8:
        forward |= {"imul": x.IMUL, "bsf": x.BSF, "bsr": x.BSR, "tzcnt": x.TZCNT, "lzcnt": x.LZCNT}
        forward |= {
            "popcnt": x.POPCNT,
            **{f"cmov{name}": x.CMOV[code] for code, name in enumerate(CONDITIONS)},
        }
    for reg, rm in PAIRS:
        for name, form in forward.items():
            assert text(form[width].between(reg, rm)) == f"{name} {names[reg]}, {names[rm]}"
        for name, form in backward.items():
            assert text(form[width].between(reg, rm)) == f"{name} {names[rm]}, {names[reg]}"


def test_extensions_and_byte_registers():
    for reg, rm in PAIRS:
        for source in (8, 16):
            assert (
                text(x.ZERO_EXTEND[source].between(reg, rm)) == f"movzx {NAMES[32][reg]}, {NAMES[source][rm]}"
            )
            for target in (32, 64):
                expected = f"movsx {NAMES[target][reg]}, {NAMES[source][rm]}"
                assert text(x.SIGN_EXTEND[source][target].between(reg, rm)) == expected
        assert text(x.SIGN_EXTEND[32][64].between(reg, rm)) == f"movsxd {NAMES[64][reg]}, {NAMES[32][rm]}"
        assert text(x.SET[reg].between(0, rm)) == f"set{CONDITIONS[reg]} {NAMES[8][rm]}"
        assert one(x.STORE[8].of(reg, x.at(rm))).op1_register == register(
            NAMES[8][reg].replace("b", "l", reg > 7)
        )


@pytest.mark.parametrize("width", NAMES)
def test_immediates(width):
    limit = 1 << min(width, 32) - 1
    for value in (
        each for each in (0, 1, -1, 127, -128, 128, -129, limit - 1, -limit) if -limit <= each < limit
    ):
        for reg in range(16):
            operand = x.DIRECT[reg]
            codes = {name: x.with_immediate(digit, width, operand, value) for name, digit in DIGITS.items()}
            codes |= {
                "test": x.test_immediate(width, operand, value),
                "mov": x.store_immediate(width, operand, value),
            }
            for name, code in codes.items():
                assert text(code).startswith(f"{name} {NAMES[width][reg]}, ")
                assert one(code).immediate(1) % 2**width == value % 2**width
            if width >= 32:
                expected = f"imul {NAMES[width][15 - reg]}, {NAMES[width][reg]}, {number(value)}"
                assert text(x.multiply_immediate(width, 15 - reg, operand, value)) == expected


def test_what_does_not_fit_is_refused_and_not_truncated():
    for encode in (
        lambda: x.at(x.RAX, 2**31),
        lambda: x.with_immediate(x.ADD, 64, x.DIRECT[0], 2**31),
        lambda: x.with_immediate(x.ADD, 8, x.DIRECT[0], 128),
        lambda: x.store_immediate(16, x.at(0), 2**15),
        lambda: x.short_jump(x.EQUAL, 128),
        lambda: x.move_immediate(0, 2**64),
    ):
        with pytest.raises(struct.error):
            encode()


@pytest.mark.parametrize(
    ("bits", "size"),
    [(0, 5), (2**32 - 1, 5), (2**32, 10), (2**64 - 2**31 - 1, 10), (2**64 - 2**31, 7), (2**64 - 1, 7)],
)
def test_a_constant_takes_its_shortest_move(bits, size):
    assert len(x.move_immediate(x.RAX, bits)) == size
    for reg in range(16):
        found = one(x.move_immediate(reg, bits))
        width = 32 if found.op1_kind == OpKind.IMMEDIATE32 else 64
        assert (found.op0_register, found.immediate(1)) == (register(NAMES[width][reg]), bits)


def test_instructions_with_one_register():
    unary = {"not": x.NOT, "neg": x.NEG, "mul": x.MUL, "imul": x.IMUL_WIDE, "div": x.DIV, "idiv": x.IDIV}
    shifts = {"rol": x.ROL, "ror": x.ROR, "shl": x.SHL, "shr": x.SHR, "sar": x.SAR}
    for reg, width in itertools.product(range(16), (32, 64)):
        name = NAMES[width][reg]
        assert text(x.swap_bytes(width, reg)) == f"bswap {name}"
        assert [text(x.push(reg)), text(x.pop(reg))] == [f"push {NAMES[64][reg]}", f"pop {NAMES[64][reg]}"]
        for mnemonic, digit in unary.items():
            assert text(x.UNARY[width].between(digit, reg)) == f"{mnemonic} {name}"
        for mnemonic, digit in shifts.items():
            assert text(x.shift_immediate(digit, width, reg, 5)) == f"{mnemonic} {name}, 5"
            assert text(x.SHIFT_BY_CL[width].between(digit, reg)) == f"{mnemonic} {name}, cl"


def test_three_registers():
    for (reg, rm), width in itertools.product(PAIRS, (32, 64)):
        third = (reg + 3 * rm + 1) % 16
        result, source, other = (NAMES[width][each] for each in (reg, rm, third))
        for name, opcode in {"shlx": x.SHLX, "shrx": x.SHRX, "sarx": x.SARX}.items():
            assert (
                text(x.vex(opcode, width, reg, x.DIRECT[rm], third)) == f"{name} {result}, {source}, {other}"
            )
        assert text(x.vex(x.ANDN, width, reg, x.DIRECT[rm], third)) == f"andn {result}, {other}, {source}"
        assert text(x.vex(x.RORX, width, reg, x.DIRECT[rm]) + b"\7") == f"rorx {result}, {source}, 7"


@pytest.mark.parametrize(("width", "suffix"), [(32, "ss"), (64, "sd")])
def test_floats(width, suffix):
    scalars = {
        "mov": x.LOAD_FLOAT,
        "add": x.ADD_FLOAT,
        "sub": x.SUB_FLOAT,
        "mul": x.MUL_FLOAT,
        "div": x.DIV_FLOAT,
    }
    scalars |= {"min": x.MIN_FLOAT, "max": x.MAX_FLOAT, "sqrt": x.SQRT, "ucomi": x.COMPARE_FLOAT}
    forms = {name + suffix: form[width] for name, form in scalars.items()}
    forms |= {"movaps": x.MOVAPS, "andps": x.ANDPS, "orps": x.ORPS, "xorps": x.XORPS, "movlhps": x.MOVLHPS}
    forms["cvtss2sd" if width == 32 else "cvtsd2ss"] = x.REFORMAT[width]
    for reg, rm in PAIRS:
        one_vector, other_vector, move = x.XMM0 + reg, x.XMM0 + rm, "movd" if width == 32 else "movq"
        for name, form in forms.items():
            assert text(form.between(one_vector, other_vector)) == f"{name} xmm{reg}, xmm{rm}"
        assert (
            text(x.ROUND[width].between(one_vector, other_vector) + b"\x09")
            == f"round{suffix} xmm{reg}, xmm{rm}, 9"
        )
        assert text(x.TO_VECTOR[width].between(one_vector, rm)) == f"{move} xmm{reg}, {NAMES[width][rm]}"
        assert text(x.FROM_VECTOR[width].between(one_vector, rm)) == f"{move} {NAMES[width][rm]}, xmm{reg}"
        for size in (32, 64):
            assert (
                text(x.TO_FLOAT[width][size].between(one_vector, rm))
                == f"cvtsi2{suffix} xmm{reg}, {NAMES[size][rm]}"
            )
            assert (
                text(x.TO_INTEGER[width][size].between(reg, other_vector))
                == f"cvtt{suffix}2si {NAMES[size][reg]}, xmm{rm}"
            )


def test_jumps():
    for condition, name in [(x.ALWAYS, "jmp"), *((code, f"j{name}") for code, name in enumerate(CONDITIONS))]:
        for encode, distance in ((x.short_jump, 127), (x.short_jump, -128), (x.near_jump, -(2**31))):
            code = encode(condition, distance)
            assert text(code).split()[0] == name
            assert one(code).near_branch_target == (len(code) + distance) % 2**64


def test_padding_is_exact_and_does_nothing():
    for size in range(40):
        assert len(x.nops(size)) == size
        assert all(each.mnemonic == Mnemonic.NOP for each in Decoder(64, x.nops(size)))
