"""Vectors, one lane at a time. A vector rests in its home as it would in memory.

A lane-wise operation is its scalar template, run on the frame's spare homes. The others first lay their
operands out in the frame's scratch bytes, where a lane can be read by its index.
"""

from collections.abc import Callable, Mapping

from assay.refimpl.emitter import PARTS, Emitter
from assay.refimpl.frame import WORD
from assay.refimpl.templates.memory import READS
from assay.spec.ir.graph import Instruction, Value
from assay.spec.ir.types import I1, Type

Template = Callable[[Emitter, Instruction], None]


def _lay_out(e: Emitter, *vectors: Value) -> None:
    e.write_words(vectors, "rbp", e.frame.scratch)


def _read(e: Emitter, lane: Type, index: int, signed: bool = False) -> None:
    """Into rax, from the scratch bytes."""
    e.emit_with(f"{READS[lane.size]} [rbp + {{}}]", e.frame.scratch + index * lane.size)
    if signed:
        e.sign_extend("rax", lane)


def _write(e: Emitter, i: Instruction, index: int) -> None:
    """From rax, into the result."""
    lane = i.type.lane
    e.emit_with(f"mov [rbp + {{}}], {PARTS['rax'][lane.bits]}", e.frame.homes[i] + index * lane.size)


def _address(e: Emitter, lane: Type) -> None:
    """From a lane's index in rcx, its address in rsi."""
    e.emit_with("lea rsi, [rbp + {}]", e.frame.scratch)
    e.emit(f"shl rcx, {lane.size.bit_length() - 1}", "add rsi, rcx")


def lanewise(e: Emitter, i: Instruction, templates: Mapping[str, Template]) -> None:
    name, type = i.op.opcode.name, i.operands[0].type
    if name in ("bitcast", "freeze"):
        e.write_words(i.operands, "rbp", e.frame.homes[i])
        return
    compares = name in ("icmp", "fcmp")
    scalar = Instruction(i.op, I1 if compares else i.type.lane, [Value(type.lane) for _ in i.operands])
    for place, value in enumerate((scalar, *scalar.operands)):
        e.frame.homes[value] = e.frame.spare + WORD * place
    _lay_out(e, *i.operands)
    for index in range(i.type.lanes):
        e.emit("mov eax, 0")
        if index < type.lanes:
            for place, operand in enumerate(scalar.operands):
                _read(e, type.lane, place * type.lanes + index)
                e.store(operand, "rax")
            templates[name](e, scalar)
            (e.load_signed if compares else e.load)("rax", scalar)
        _write(e, i, index)


def splat(e: Emitter, i: Instruction) -> None:
    e.load("rax", i.operands[0])
    for index in range(i.type.lanes):
        _write(e, i, index)


def _indexed(e: Emitter, i: Instruction) -> None:
    """Lay the vector out, and point rsi to the lane that the last operand names."""
    type = i.operands[0].type
    _lay_out(e, i.operands[0])
    e.load("rcx", i.operands[-1])
    e.emit(f"and rcx, {type.lanes - 1}")
    _address(e, type.lane)


def extract(e: Emitter, i: Instruction) -> None:
    _indexed(e, i)
    e.emit(f"{READS[i.type.size]} [rsi]")
    e.store(i, "rax")


def insert(e: Emitter, i: Instruction) -> None:
    _indexed(e, i)
    e.load("rax", i.operands[1])
    e.emit(f"mov [rsi], {PARTS['rax'][i.type.lane.bits]}")
    e.read_words([i], "rbp", e.frame.scratch)


def shuffle(e: Emitter, i: Instruction) -> None:
    lane, count = i.type.lane, i.type.lanes
    _lay_out(e, *i.operands)
    for index in range(count):
        _read(e, lane, 2 * count + index)
        e.emit("mov rdx, rax", "mov rcx, rax", f"and rcx, {2 * count - 1}")
        _address(e, lane)
        e.emit(f"{READS[lane.size]} [rsi]", "mov ecx, 0", f"cmp rdx, {2 * count}", "cmovae rax, rcx")
        _write(e, i, index)


def blend(e: Emitter, i: Instruction) -> None:
    lane, count = i.type.lane, i.type.lanes
    _lay_out(e, *i.operands)
    for index in range(count):
        _read(e, lane, index, True)
        e.emit("mov rdx, rax")
        _read(e, lane, count + index)
        e.emit("mov rcx, rax")
        _read(e, lane, 2 * count + index)
        e.emit("test rdx, rdx", "cmovs rax, rcx")
        _write(e, i, index)


def bitmask(e: Emitter, i: Instruction) -> None:
    type = i.operands[0].type
    _lay_out(e, i.operands[0])
    e.emit("mov edx, 0")
    for index in range(type.lanes):
        _read(e, type.lane, index)
        e.emit(f"shr rax, {type.lane.bits - 1}", f"shl rax, {index}", "or rdx, rax")
    e.store(i, "rdx")


def _saturate(e: Emitter, lane: Type, signed: bool) -> None:
    """Clamp rax, which is read as signed."""
    greatest = lane.mask >> signed
    e.emit(f"mov rcx, {greatest}", "cmp rax, rcx", "cmovg rax, rcx")
    e.emit(f"mov rcx, {~greatest if signed else 0}", "cmp rax, rcx", "cmovl rax, rcx")


def _pair(e: Emitter, type: Type, index: int, signed: bool) -> None:
    """One lane of both operands, in rax and rcx."""
    _read(e, type.lane, type.lanes + index, signed)
    e.emit("mov rcx, rax")
    _read(e, type.lane, index, signed)


_EXACT = {
    "addsat": ("add rax, rcx",),
    "subsat": ("sub rax, rcx",),
    "average": ("lea rax, [rax + rcx + 1]", "shr rax, 1"),
    "mulq": ("imul rax, rcx", "add rax, 16384", "sar rax, 15"),
}


def saturating(e: Emitter, i: Instruction) -> None:
    name = i.op.opcode.name
    signed = i.op.signed or name == "mulq"
    _lay_out(e, *i.operands)
    for index in range(i.type.lanes):
        _pair(e, i.type, index, signed)
        e.emit(*_EXACT[name])
        _saturate(e, i.type.lane, signed)
        _write(e, i, index)


def dot(e: Emitter, i: Instruction) -> None:
    _lay_out(e, *i.operands)
    for index in range(i.type.lanes):
        _pair(e, i.operands[0].type, 2 * index, True)
        e.emit("imul rax, rcx", "mov rdx, rax")
        _pair(e, i.operands[0].type, 2 * index + 1, True)
        e.emit("imul rax, rcx", "add rax, rdx")
        _write(e, i, index)


def narrow(e: Emitter, i: Instruction) -> None:
    _lay_out(e, *i.operands)
    for index in range(i.type.lanes):
        _read(e, i.operands[0].type.lane, index, True)
        _saturate(e, i.type.lane, i.op.signed)
        _write(e, i, index)


TEMPLATES = {
    **dict.fromkeys(_EXACT, saturating),
    "splat": splat,
    "extract": extract,
    "insert": insert,
    "shuffle": shuffle,
    "blend": blend,
    "bitmask": bitmask,
    "dot": dot,
    "narrow": narrow,
}
