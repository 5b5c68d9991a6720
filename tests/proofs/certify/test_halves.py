"""The model of instructions on 256 bits, against the real processor."""

import ctypes
from random import Random

import iced_x86 as iced
import pytest

from assay.fastimpl.linear import sse
from assay.fastimpl.x86 import encode as x
from assay.proofs.certify.x86.cpu import RDI, XMM, Cpu
from assay.proofs.certify.x86.decode import WIDE_HANDLERS, decode
from assay.proofs.certify.x86.step import Step
from assay.proofs.core.corner_values import draw
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.samples import Model, Samples
from assay.runtime.native.loader import Executable, host_features
from assay.spec.abi.image import NATIVE_FEATURES
from assay.spec.ir.types import F32, F64, I8, I16, I32, I64

ROWS = 5  # of 32 bytes: four registers, and the operand in memory
IN_MEMORY = x.at(x.RDI, 32 * (ROWS - 1))
_TABLES = {iced.OpCodeTableKind.T0F: 1, iced.OpCodeTableKind.T0F38: 2, iced.OpCodeTableKind.T0F3A: 3}
_PREFIXES = {iced.MandatoryPrefix.P66: 1, iced.MandatoryPrefix.PF3: 2, iced.MandatoryPrefix.PF2: 3}


def modelled_forms(rng):
    for name, code in vars(iced.Code).items():
        if (
            name.startswith("VEX_")
            and "YMM" in name
            and (info := iced.OpCodeInfo(code)).mnemonic in WIDE_HANDLERS
        ):
            opcode = _TABLES[info.table], 4 | _PREFIXES.get(info.mandatory_prefix, 0), info.op_code
            immediate = (
                rng.randrange(8) if "CMP" in name else rng.choice((rng.randrange(17), rng.getrandbits(8)))
            )
            immediate = rng.randrange(4) << 4 if "BLENDV" in name else immediate
            for operand in (x.DIRECT[rng.randrange(4)], IN_MEMORY):
                for third in (rng.randrange(1, 4), 0):
                    register = info.group_index if info.is_group else rng.randrange(4)
                    raw = x.vex(opcode, 32, register, operand, third) + bytes([immediate])
                    instruction, handler = decoded = decode(raw, 0, NATIVE_FEATURES)
                    if handler and instruction.code == code:
                        yield raw[: instruction.len], decoded
                        break


def natively(raw, rows):
    moves = [(at, 0, x.at(x.RDI, 32 * at), True) for at in range(ROWS - 1)]
    loads, stores = (
        b"".join(form.in_avx(*each) for each in moves) for form in (x.LOAD_VECTOR, x.STORE_VECTOR)
    )
    code = Executable(loads + raw + stores + x.VZEROUPPER + x.RET)
    data = ctypes.create_string_buffer(b"".join(row.to_bytes(32, "little") for row in rows), 32 * ROWS)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address)(data)
    return [int.from_bytes(data.raw[32 * at : 32 * at + 32], "little") for at in range(ROWS)]


class OneRow:
    def __init__(self, a, row):
        self._a, self.row = a, row

    def read(self, address, size):
        return self._a.graph.extract(self.row, 0, 8 * size)

    def write(self, address, value):
        rest = [self._a.graph.extract(self.row, 128, 128)] * (value.width == 128)
        self.row = self._a.graph.concat([value, *rest])

    def nan(self, width, *causes):
        return self._a.havoc(width)


def in_model(decoded, rows):
    """For each row, its bits when all that is unknown is clear, and when it is set."""
    a = Terms()
    g, cpu, bus = a.graph, Cpu.unknown(a), OneRow(a, a.word(rows[-1], 256))
    cpu.words[RDI] = a.word(0, 64)
    for at, row in enumerate(rows[:-1]):
        cpu.words[XMM + 2 * at : XMM + 2 * at + 2] = [a.word(row >> low & I64.mask, 64) for low in (0, 64)]
        cpu.uppers[XMM + 2 * at] = a.word(row >> 128, 128)
    decoded.handler(Step(a, cpu, bus, decoded.instruction))
    registers = [
        [*cpu.words[at : at + 2], cpu.uppers.get(at) or a.havoc(128)] for at in range(XMM, XMM + 8, 2)
    ]
    samples = Samples(lambda index, node, keys: -index, [Model({})] * 2)
    return [samples.column(each) for each in (*map(g.concat, registers), bus.row)]


def test_all_that_the_jit_pairs_is_modelled():
    tried = {decoded.instruction.mnemonic for _, decoded in modelled_forms(Random(0))}
    assert tried == set(WIDE_HANDLERS) - {iced.Mnemonic.VZEROUPPER}
    paired = {name.removesuffix(".i") for name in (*sse.BY_HALVES, *sse.WIDENING)}
    assert tried >= {getattr(iced.Mnemonic, f"V{name.upper()}") for name in paired}


@pytest.mark.skipif("avx2" not in host_features(), reason="needs x86-64 Linux, with AVX2")
def test_the_model_agrees_with_the_processor():
    rng, wrong = Random(1), []
    for raw, decoded in [each for _ in range(2) for each in modelled_forms(rng)]:
        lane = rng.choice((I8, I16, I32, I64, F32, F64))
        rows = [sum(draw(lane, rng) << low for low in range(0, 256, lane.bits)) for _ in range(ROWS)]
        pairs = zip(in_model(decoded, rows), natively(raw, rows), strict=True)
        wrong += [str(decoded.instruction) for (low, high), actual in pairs if (low ^ actual) & ~(low ^ high)]
    assert wrong == []


@pytest.mark.parametrize("between", ["c5f877", "c5f9efc0"])
def test_an_upper_half_is_not_known_after_vzeroupper_or_a_narrow_write(between):
    a = Terms()
    cpu = Cpu.unknown(a)
    cpu.uppers[XMM] = a.word(1, 128)
    instruction, handler = decode(bytes.fromhex(between), 0, NATIVE_FEATURES)
    handler(Step(a, cpu, None, instruction))
    assert XMM not in cpu.uppers
