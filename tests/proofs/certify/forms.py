"""Every form of instruction that the model accepts, with random operands and states to run it from."""

from random import Random
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import EncodingKind, MandatoryPrefix, Mnemonic, OpCodeTableKind, OpKind, Register, RegisterExt

from assay.proofs.certify.x86.cpu import RAX, RBP, RCX, RDI, RDX, RSI, RSP, XMM
from assay.proofs.certify.x86.decode import ALIGNED, HANDLERS, Decoded, decode
from assay.proofs.core.corner_values import draw
from assay.spec.abi.image import NATIVE_FEATURES
from assay.spec.ir.types import F32, F64, I8, I16, I32, I64
from tests.proofs.certify.processors import (
    DIRECTION,
    END,
    FLAG_BITS,
    LANDING,
    MEMORY,
    MEMORY_SIZE,
    Machine,
    block,
)

CODE_NAMES = {code: name for name, code in vars(iced.Code).items() if name.isupper()}
_PREFIXES = {MandatoryPrefix.P66: 1, MandatoryPrefix.PF3: 2, MandatoryPrefix.PF2: 3}
_TABLES = {OpCodeTableKind.T0F: 1, OpCodeTableKind.T0F38: 2, OpCodeTableKind.T0F3A: 3}
_IN_OPCODE = {kind for name, kind in vars(iced.OpCodeOperandKind).items() if name.endswith("_OPCODE")}
_TRIES = 60
_MASK = I64.mask


class Trial(NamedTuple):
    raw: bytes
    decoded: Decoded
    state: Machine


def has_memory(instruction):
    return any(instruction.op_kind(index) == OpKind.MEMORY for index in range(instruction.op_count))


def _encoding(code, memory, rng):
    info, prefix = iced.OpCodeInfo(code), _PREFIXES.get(iced.OpCodeInfo(code).mandatory_prefix, 0)
    table, opcode = _TABLES.get(info.table, 0), info.op_code
    modrm = (rng.randrange(3) if memory else 3) << 6 | rng.getrandbits(6)
    modrm = modrm & 0x38 | 5 if memory and info.mnemonic in ALIGNED else modrm  # relative to `rip`
    modrm = modrm & 0xC7 | info.group_index << 3 if info.is_group else modrm
    opcode += rng.randrange(8) * any(kind in _IN_OPCODE for kind in info.op_kinds())
    tail = draw(rng.choice((I8, I8, I32, I64)), rng).to_bytes(8, "little") + rng.randbytes(5)
    tail = rng.randbytes(13) if memory else tail
    rest = bytes((opcode, modrm))[: 1 + (memory or rng.random() < 0.8)] + tail
    if info.encoding == EncodingKind.VEX:
        third = rng.choice((15, rng.getrandbits(4)))
        rest = rest[:2] + bytes([rng.randrange(8)]) * 13 if "VCMP" in CODE_NAMES[code] else rest
        return bytes((0xC4, rng.getrandbits(3) << 5 | table, info.w << 7 | third << 3 | prefix)) + rest
    head = b"\x66" * (info.operand_size == 16) + (b"", b"\x66", b"\xf3", b"\xf2")[prefix]
    head += b"\xf3" * info.can_use_rep_prefix
    if info.operand_size == 64 or rng.random() < 0.7:
        extensions = rng.getrandbits(2 if info.is_group else 3)  # unicorn would extend a group's digit
        head += bytes((0x40 | (info.operand_size == 64) << 3 | extensions,))
    return head + (b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a")[table] + rest


def _word(rng, floats):
    if floats and rng.random() < 0.4:  # in lanes
        lane = rng.choice((I8, I16, I32, I64, F32))
        return sum(draw(lane, rng) << low for low in range(0, 64, lane.bits))
    type = rng.choice((F32, F64) if floats else (I8, I16, I32, I64, I64))
    return draw(type, rng) | (rng.getrandbits(64) << type.bits & _MASK if rng.random() < 0.7 else 0)


def _derive_pointer(raw, instruction, words, target, fixed):
    """The bytes of an instruction whose memory operand is at the target, with registers set to suit."""
    base, index = (
        RegisterExt.number(x) if x else None for x in (instruction.memory_base, instruction.memory_index)
    )
    decoder = iced.Decoder(64, raw)
    field = decoder.get_constant_offsets(decoder.decode())
    start, size = field.displacement_offset, field.displacement_size
    if instruction.memory_base == Register.RIP or size == 8:
        distance = target if size == 8 else target - block()[1] - END
        return raw[:start] + distance.to_bytes(size, "little") + raw[start + size :]
    if base in fixed and index is None and size < 4:
        return raw
    rest, scale = target - instruction.memory_displacement, instruction.memory_index_scale
    if base == index or fixed & {base, index} or (base is None and rest % scale):
        return None
    if base is None:
        words[index] = rest // scale & _MASK
    else:
        words[base] = rest - (0 if index is None else words[index] * scale) & _MASK
    return raw


def trial(code, memory, rng):
    """None if this attempt gave another form, or one that the model refuses."""
    raw, aligned = _encoding(code, memory, rng), memory and iced.OpCodeInfo(code).mnemonic in ALIGNED
    if aligned and (first := iced.Decoder(64, raw).decode()).is_ip_rel_memory_operand:
        raw = _derive_pointer(raw, first, [], block()[1] + END + -first.len % 16, set())
    instruction, handler = decode(raw, 0, NATIVE_FEATURES)
    if handler is None or instruction.code != code or has_memory(instruction) != memory:
        return None
    raw, mnemonic, origin = raw[: instruction.len], instruction.mnemonic, block()[1]
    floats = any(RegisterExt.is_xmm(instruction.op_register(x)) for x in range(instruction.op_count))
    words = [_word(rng, False) for _ in range(XMM)] + [_word(rng, True) if floats else 0 for _ in range(32)]
    data, at, landing = bytearray(rng.randbytes(MEMORY_SIZE)), rng.randrange(16, 64), origin + LANDING
    at -= (MEMORY + at) % 16 * aligned
    data[at : at + 8] = _word(rng, floats).to_bytes(8, "little")
    middle, fixed = origin + MEMORY + MEMORY_SIZE // 2, set()
    if rng.random() < 0.2:  # equal operands
        words = [words[0]] * XMM + [words[XMM]] * 32
    if mnemonic in (Mnemonic.DIV, Mnemonic.IDIV) and rng.random() < 0.6:
        words[RDX], words[RAX] = rng.choice((0, _MASK)), words[RAX] & ~rng.choice((0, 0xFF00))
    if instruction.is_stack_instruction or mnemonic == Mnemonic.LEAVE:
        fixed = {RBP if mnemonic == Mnemonic.LEAVE else RSP}
        words[min(fixed)] = middle
    if instruction.is_string_instruction:
        words[RCX], words[RSI], words[RDI] = (
            rng.randrange(40),
            *(middle + rng.randrange(-30, 30) for _ in "sd"),
        )
    if instruction.op0_kind == OpKind.NEAR_BRANCH64:
        size = 1 if instruction.is_jcc_short or instruction.is_jmp_short else 4
        raw = raw[:-size] + (LANDING - END).to_bytes(size, "little")
    elif mnemonic in (Mnemonic.JMP, Mnemonic.CALL, Mnemonic.RET):
        at = MEMORY_SIZE // 2 if mnemonic == Mnemonic.RET else at
        data[at : at + 8] = landing.to_bytes(8, "little")
        if Register.RSP in (instruction.op0_register, instruction.memory_base):
            return None
        if instruction.op0_register:
            words[RegisterExt.number(instruction.op0_register)] = landing
    if memory and mnemonic not in (Mnemonic.LEA, Mnemonic.NOP):
        raw = _derive_pointer(raw, instruction, words, origin + MEMORY + at, fixed)
    flags = sum(rng.getrandbits(1) << bit for bit in (*FLAG_BITS.values(), DIRECTION))
    return raw and Trial(
        raw,
        decode(raw.rjust(END, b"\0"), END - len(raw), NATIVE_FEATURES),
        Machine(words, flags, bytes(data)),
    )


def trials(each, seed=0):
    """So many for each form, by its code and whether it has a memory operand."""
    rng, found = Random(seed), {}
    for code in CODE_NAMES:
        info = iced.OpCodeInfo(code)
        if (
            info.mnemonic in HANDLERS
            and info.mode64
            and info.encoding in (EncodingKind.LEGACY, EncodingKind.VEX)
        ):
            for memory in (False, True):
                made = []
                for attempt in range(_TRIES * each):
                    if len(made) == each or (attempt == _TRIES and not made):
                        break
                    made += filter(None, [trial(code, memory, rng)])
                found |= {(code, memory): made} if made else {}
    return found
