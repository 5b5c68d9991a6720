"""From bytes to an instruction's handler. Whatever the model does not spell out is refused here."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import iced_x86 as iced
from iced_x86 import Code, CpuidFeature, EncodingKind, Mnemonic, OpKind, Register, RegisterExt

from assay.proofs.certify.x86 import floats, halves, integers, movement, vectors
from assay.proofs.certify.x86.step import Handler, ThreeOperandStep

_LONGEST = 15


def _mnemonics(names: str) -> frozenset[int]:
    return frozenset(getattr(Mnemonic, name.upper()) for name in names.split())


HANDLERS: dict[int, Handler] = {
    getattr(Mnemonic, name.upper()): handler
    for name, handler in (integers.HANDLERS | floats.HANDLERS | vectors.HANDLERS | movement.HANDLERS).items()
}
# Of AVX, the forms that have a result apart from their sources.
_UNARY = ("pabs", "pmov", "pshufd", "pshufl", "pshufh", "pextr", "pinsr", "sqrt", "round", "cvt", "movmsk")
_SCALARS = {stem + size: floats.HANDLERS[stem + size] for stem in floats.ARITHMETIC for size in ("ss", "sd")}


def _with_three_operands(handler: Handler) -> Handler:
    return lambda step: handler(ThreeOperandStep(step))


HANDLERS[Mnemonic.VPBLENDVB] = vectors.blend_bytes
HANDLERS |= {
    getattr(Mnemonic, f"V{name.upper()}"): _with_three_operands(handler)
    for name, handler in (vectors.HANDLERS | _SCALARS).items()
    if not name.startswith(_UNARY)
}
WIDE_HANDLERS = {getattr(Mnemonic, name.upper()): handler for name, handler in halves.HANDLERS.items()}
_BY_IMMEDIATE, _FROM_MEMORY = (
    _mnemonics(" ".join(each)) for each in (halves.BY_IMMEDIATE, halves.FROM_MEMORY)
)
_STRINGS = (Code.MOVSB_M8_M8, Code.STOSB_M8_AL)
# With memory, these need alignment, take a lock, or reach beyond their operand.
_REGISTERS_ONLY = _mnemonics("vinsertps movaps andps orps xorps xchg bt btc btr bts")
# These need their 16 bytes aligned, which is known only of the code's own constants.
ALIGNED = _mnemonics(" ".join(name for name in vectors.HANDLERS if not name.startswith("pinsr")))
_COMPARISONS = _mnemonics("cmpps cmppd vcmpps vcmppd")
_NEVER_16_BITS = _mnemonics("push pop leave jmp call ret bswap movsxd")
_STRANGE = frozenset(
    code
    for name, code in vars(Code).items()
    if name.startswith(("RETNQ_IMM", "CALL_M16", "JMP_M16", "MOVSXD_R32"))
    or name.endswith(("_F6R1", "_F7R1"))
)
_OPTIONAL = {
    CpuidFeature.SSE4_2: "sse4.2",
    CpuidFeature.AVX: "avx",
    CpuidFeature.AVX2: "avx2",
    CpuidFeature.POPCNT: "popcnt",
    CpuidFeature.LZCNT: "lzcnt",
    CpuidFeature.BMI1: "bmi1",
    CpuidFeature.BMI2: "bmi2",
}
_OPERAND_SIZE = 0x66
_PREFIXES = bytes((_OPERAND_SIZE, 0xF2, 0xF3, *range(0x40, 0x50)))
_IN_SEGMENT = bytes.fromhex("65 67")  # `gs`, with an address of 32 bits
_NO_DATA = _mnemonics("lea nop jmp call push pop")
_OTHER_PREFIXES = bytes.fromhex("67 f0 26 2e 36 3e 64 65")
_IMMEDIATES = frozenset(kind for name, kind in vars(OpKind).items() if name.startswith("IMMEDIATE"))


class Decoded(NamedTuple):
    """Without a handler, the model lacks it."""

    instruction: Any
    handler: Handler | None


def _is_plain_operand(instruction: Any, index: int) -> bool:
    kind = instruction.op_kind(index)
    if kind == OpKind.REGISTER:
        register = instruction.op_register(index)
        high_byte = Register.AH <= register <= Register.BH
        return RegisterExt.is_vector_register(register) or (RegisterExt.is_gpr(register) and not high_byte)
    if kind == OpKind.MEMORY and instruction.mnemonic in ALIGNED:
        whole = iced.MemorySizeExt.size(instruction.memory_size) == 16
        return bool(
            whole and instruction.is_ip_rel_memory_operand and instruction.memory_displacement % 16 == 0
        )
    if kind == OpKind.MEMORY:
        return instruction.mnemonic not in _REGISTERS_ONLY
    return kind == OpKind.NEAR_BRANCH64 or kind in _IMMEDIATES


def _has_data_in_memory(instruction: Any) -> bool:
    return (
        any(instruction.op_kind(index) == OpKind.MEMORY for index in range(instruction.op_count))
        and not instruction.is_ip_rel_memory_operand
        and instruction.mnemonic not in _NO_DATA
    )


def _is_modelled(instruction: Any, raw: bytes, features: Collection[str]) -> bool:
    if raw.startswith(_IN_SEGMENT) and "gsbase" in features and _has_data_in_memory(instruction):
        raw = raw.removeprefix(_IN_SEGMENT)
    rest = raw.lstrip(_PREFIXES)
    if instruction.code in _STRANGE or not rest or rest[0] in _OTHER_PREFIXES or instruction.has_repne_prefix:
        return False
    if instruction.mnemonic in _COMPARISONS and instruction.immediate(instruction.op_count - 1) > 7:
        return False
    if instruction.encoding not in (EncodingKind.LEGACY, EncodingKind.VEX):
        return False
    if instruction.code in _STRINGS:
        return bool(instruction.has_rep_prefix)
    sized = _OPERAND_SIZE in raw[: len(raw) - len(rest)]
    return (
        not instruction.has_rep_prefix
        and not (sized and (instruction.mnemonic in _NEVER_16_BITS or instruction.is_jcc_short_or_near))
        and all(_OPTIONAL[each] in features for each in instruction.cpuid_features() if each in _OPTIONAL)
        and all(_is_plain_operand(instruction, index) for index in range(instruction.op_count))
    )


def _handler(instruction: Any) -> Handler | None:
    mnemonic, kinds = instruction.mnemonic, [instruction.op_kind(at) for at in range(instruction.op_count)]
    registers = [instruction.op_register(at) for at, kind in enumerate(kinds) if kind == OpKind.REGISTER]
    if mnemonic != Mnemonic.VZEROUPPER and not any(map(RegisterExt.is_ymm, registers)):
        return HANDLERS.get(mnemonic)
    if mnemonic in _BY_IMMEDIATE and kinds[-1] not in _IMMEDIATES:
        return None
    return None if mnemonic in _FROM_MEMORY and kinds[-1] != OpKind.MEMORY else WIDE_HANDLERS.get(mnemonic)


def decode(code: bytes, offset: int, features: Collection[str]) -> Decoded:
    """Addresses count from the start of the code. An instruction that needs another feature is refused."""
    raw = code[offset : offset + _LONGEST]
    instruction = iced.Decoder(64, raw, ip=offset).decode()
    handler = _handler(instruction)
    return Decoded(instruction, handler if handler and _is_modelled(instruction, raw, features) else None)
