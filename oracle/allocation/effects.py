"""What each machine instruction does to registers and to the frame, according to iced-x86.

A *place* is a register, 0 to 15 and then 16 to 31 for the vector registers, or `FRAME` plus a byte
offset from `rsp`, plus `WIDE` for the 16 bytes of a vector.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import iced_x86 as iced
from iced_x86 import Code, OpAccess, OpKind, Register, RegisterExt

FRAME = 32
WIDE = 1
STACK_POINTER = 4
_GENERAL = (
    "rax",
    "rcx",
    "rdx",
    "rbx",
    "rsp",
    "rbp",
    "rsi",
    "rdi",
    *(f"r{number}" for number in range(8, 16)),
)
_WHOLE_COPIES = frozenset((
    Code.MOV_R64_RM64, Code.MOV_RM64_R64, Code.MOVAPS_XMM_XMMM128, Code.MOVSD_XMM_XMMM64,
    Code.MOVSD_XMMM64_XMM, Code.MOVQ_XMM_RM64, Code.MOVQ_RM64_XMM, Code.MOVUPS_XMM_XMMM128,
    Code.MOVUPS_XMMM128_XMM,
))  # fmt: skip
_NOT_READING = (OpAccess.WRITE, OpAccess.NONE, OpAccess.NO_MEM_ACCESS)
_WRITING = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)


class Effect(NamedTuple):
    size: int
    copies: tuple[tuple[int, int], ...]  # targets with their sources, if it does nothing else
    reads: frozenset[int]  # registers
    cancels: frozenset[int]  # a register that is both operands; `psubd xmm0, xmm0` does not read it
    writes: frozenset[int]  # registers, and each place in the frame that it overwrites any byte of
    calls: bool
    skips: int  # the bytes after it that a short jump may pass over
    lowers: int  # the bytes that it takes from `rsp`


def spell(place: int) -> str:
    if place >= FRAME:
        return f"[rsp+{place - FRAME & ~WIDE}]"
    return _GENERAL[place] if place < len(_GENERAL) else f"xmm{place - len(_GENERAL)}"


def _register(register: Any) -> int:
    whole = RegisterExt.full_register(register)
    return RegisterExt.number(whole) + (0 if RegisterExt.is_gpr(whole) else len(_GENERAL))


def _in_frame(instruction: iced.Instruction) -> int | None:
    if instruction.memory_base == Register.RSP and instruction.memory_index == Register.NONE:
        return FRAME + instruction.memory_displacement
    return None


def _place(instruction: iced.Instruction, operand: int) -> int | None:
    if instruction.op_kind(operand) == OpKind.REGISTER:
        return _register(instruction.op_register(operand))
    cell = _in_frame(instruction)
    return cell and cell + WIDE * (iced.MemorySizeExt.size(instruction.memory_size) == 16)


@lru_cache(maxsize=1 << 14)
def _effect(code: bytes) -> Effect:
    instruction = iced.Decoder(64, code).decode()
    if instruction.is_invalid:
        raise ValueError(f"the bytes {code.hex()} are no instruction")
    copies: tuple[tuple[int, int], ...] = ()
    if instruction.code in _WHOLE_COPIES or instruction.code == Code.XCHG_RM64_R64:
        target, source = _place(instruction, 0), _place(instruction, 1)
        if target is not None and source is not None:
            copies = ((target, source), (source, target))[: 1 if instruction.code in _WHOLE_COPIES else 2]
    info = iced.InstructionInfoFactory().info(instruction)
    accessed = [each for each in info.used_registers() if not RegisterExt.is_segment_register(each.register)]
    if instruction.code == Code.VEX_VZEROUPPER:  # no value that has an upper half lives across it
        accessed = []
    used = [(_register(each.register), each.access) for each in accessed]
    writes = {place for place, access in used if access in _WRITING}
    cell = _in_frame(instruction)
    if cell is not None and instruction.op0_kind == OpKind.MEMORY and info.op0_access in _WRITING:
        end = cell + iced.MemorySizeExt.size(instruction.memory_size)
        for size, mark in ((8, 0), (16, WIDE)):
            writes.update(start + mark for start in range(max(cell - size + 8 & -8, FRAME), end, 8))
    calls = instruction.is_call_near or instruction.is_call_near_indirect
    short = instruction.is_jcc_short or instruction.is_jmp_short
    lowers = instruction.mnemonic == iced.Mnemonic.SUB and STACK_POINTER in writes
    registers = [at for at in range(instruction.op_count) if instruction.op_kind(at) == OpKind.REGISTER]
    named = [_register(instruction.op_register(at)) for at in registers]
    return Effect(
        len(code),
        copies,
        frozenset(place for place, access in used if access not in _NOT_READING),
        frozenset(named[-1:] if len(named) >= 2 and named[-1] == named[-2] else ()),
        frozenset(writes - {STACK_POINTER} if calls else writes),
        calls,
        instruction.near_branch_target - len(code) if short else 0,
        instruction.immediate(1) if lowers else 0,
    )


def effects(code: bytes) -> Iterator[tuple[int, Effect]]:
    """Each instruction with its offset. One that may be skipped also reads what it writes."""
    certain_from = 0
    for instruction in iced.Decoder(64, code):
        start, end = instruction.ip, instruction.next_ip
        effect = _effect(code[start:end])
        if start < certain_from:
            effect = effect._replace(copies=(), reads=effect.reads | effect.writes)
        certain_from = max(certain_from, end + effect.skips)
        yield start, effect
