"""Float operations. A float rests in its home as bits, and visits xmm0 or xmm1 to be worked on."""

from struct import pack

from assay.refimpl.assembler import Label
from assay.refimpl.emitter import Emitter
from assay.spec.ir.graph import Instruction, Value
from assay.spec.ir.types import F32, F64, Type
from assay.spec.ops.opcode import Mode, TrapKind

_SUFFIX = {F32: "ss", F64: "sd"}
_ROUNDING = {"fnearest": 0, "ffloor": 1, "fceil": 2, "ftrunc": 3}
_RELATIONS = {"eq": "e", "ne": "ne", "lt": "b", "le": "be", "gt": "a", "ge": "ae"}


def _load(e: Emitter, register: str, value: Value) -> None:
    e.load("rax", value)
    e.emit(f"movq {register}, rax")


def _operands(e: Emitter, i: Instruction) -> str:
    """The first in xmm0, and a second in xmm1. It gives the suffix for their type."""
    for register, operand in zip(("xmm0", "xmm1"), i.operands, strict=False):
        _load(e, register, operand)
    return _SUFFIX[i.operands[0].type]


def _result(e: Emitter, i: Instruction) -> None:
    e.emit("movq rax, xmm0")
    e.store(i, "rax")


def _double(e: Emitter, register: str, value: float) -> None:
    e.number("rcx", int.from_bytes(pack("<d", value), "little"))
    e.emit(f"movq {register}, rcx")


def arithmetic(e: Emitter, i: Instruction) -> None:
    e.emit(f"{i.op.opcode.name.removeprefix('f')}{_operands(e, i)} xmm0, xmm1")
    _result(e, i)


def square_root(e: Emitter, i: Instruction) -> None:
    e.emit(f"sqrt{_operands(e, i)} xmm0, xmm0")
    _result(e, i)


def whole(e: Emitter, i: Instruction) -> None:
    e.emit(f"round{_operands(e, i)} xmm0, xmm0, {_ROUNDING[i.op.opcode.name]}")
    _result(e, i)


def sign(e: Emitter, i: Instruction) -> None:
    name, top = i.op.opcode.name, i.type.bits - 1
    e.load("rax", i.operands[0])
    e.emit(f"btc rax, {top}" if name == "fneg" else f"btr rax, {top}")
    if name == "fcopysign":
        e.load("rcx", i.operands[1])
        e.emit(f"shr rcx, {top}", f"shl rcx, {top}", "or rax, rcx")
    e.store(i, "rax")


def extreme(e: Emitter, i: Instruction) -> None:
    """The processor's `min` and `max` are right only for ordered operands that differ."""
    suffix, least, done = _operands(e, i), i.op.opcode.name == "fmin", Label()
    e.emit(f"ucomi{suffix} xmm0, xmm1")
    with e.skipped_if("jnp"):  # a sum with a NaN is a quiet NaN
        e.emit(f"add{suffix} xmm0, xmm1")
        e.refer("jmp", done)
    with e.skipped_if("jne"):  # equal operands differ at most in the sign of a zero
        e.emit("orps xmm0, xmm1" if least else "andps xmm0, xmm1")
        e.refer("jmp", done)
    e.emit(f"{'min' if least else 'max'}{suffix} xmm0, xmm1")
    e.place(done)
    _result(e, i)


def compare(e: Emitter, i: Instruction) -> None:
    """The parity flag says that an operand is NaN."""
    predicate = i.op.suffix
    e.emit(f"ucomi{_operands(e, i)} xmm0, xmm1")
    if predicate in ("ord", "uno"):
        e.emit("setnp al" if predicate == "ord" else "setp al")
    else:
        e.emit(f"set{_RELATIONS[predicate[1:]]} al")
        e.emit(*(("setnp cl", "and al, cl") if predicate[0] == "o" else ("setp cl", "or al, cl")))
    e.store(i, "rax")


def from_signed(e: Emitter, i: Instruction) -> None:
    e.load_signed("rax", i.operands[0])
    e.emit(f"cvtsi2{_SUFFIX[i.type]} xmm0, rax")
    _result(e, i)


def from_unsigned(e: Emitter, i: Instruction) -> None:
    """From 2**63 on, convert half and double it. The bit shifted out is kept, so it rounds once."""
    suffix = _SUFFIX[i.type]
    e.load("rax", i.operands[0])
    e.emit(f"cvtsi2{suffix} xmm0, rax", "test rax, rax")
    with e.skipped_if("jns"):
        e.emit("mov rcx, rax", "and rcx, 1", "shr rax, 1", "or rax, rcx")
        e.emit(f"cvtsi2{suffix} xmm0, rax", f"add{suffix} xmm0, xmm0")
    _result(e, i)


def to_integer(e: Emitter, i: Instruction) -> None:
    """Take the whole part as an f64, which is exact, and compare it with powers of two, which are too."""
    target: Type = i.type
    signed, done = i.op.opcode.name == "fptosi", Label()
    lowest, beyond = (-(1 << target.bits - 1), 1 << target.bits - 1) if signed else (0, 1 << target.bits)

    def fail_if(jump: str, kind: TrapKind, saturated: int) -> None:
        if i.op.mode is Mode.CHECKED:
            e.trap(jump, kind)
        else:
            e.number("rax", saturated)
            e.refer(jump, done)

    if _operands(e, i) == "ss":
        e.emit("cvtss2sd xmm0, xmm0")
    e.emit("roundsd xmm0, xmm0, 3", "ucomisd xmm0, xmm0")
    fail_if("jp", TrapKind.INVALID_CONVERSION, 0)
    _double(e, "xmm1", lowest)
    e.emit("ucomisd xmm0, xmm1")
    fail_if("jb", TrapKind.OVERFLOW, lowest)
    _double(e, "xmm1", beyond)
    e.emit("ucomisd xmm0, xmm1")
    fail_if("jae", TrapKind.OVERFLOW, beyond - 1)
    _double(e, "xmm1", 1 << 63)
    e.emit("ucomisd xmm0, xmm1")
    with e.skipped_if("jb"):  # the conversion is signed, so take 2**64 off first: the bits are the same
        e.emit("subsd xmm0, xmm1", "subsd xmm0, xmm1")
    e.emit("cvttsd2si rax, xmm0")
    e.place(done)
    e.store(i, "rax")


def reformat(e: Emitter, i: Instruction) -> None:
    e.emit(f"cvt{_operands(e, i)}2{_SUFFIX[i.type]} xmm0, xmm0")
    _result(e, i)


TEMPLATES = {
    **dict.fromkeys(("fadd", "fsub", "fmul", "fdiv"), arithmetic),
    **dict.fromkeys(_ROUNDING, whole),
    **dict.fromkeys(("fneg", "fabs", "fcopysign"), sign),
    **dict.fromkeys(("fmin", "fmax"), extreme),
    **dict.fromkeys(("fptosi", "fptoui"), to_integer),
    **dict.fromkeys(("fpext", "fptrunc"), reformat),
    "fsqrt": square_root,
    "fcmp": compare,
    "sitofp": from_signed,
    "uitofp": from_unsigned,
}
