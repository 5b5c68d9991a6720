"""Integer operations. Every width is worked out in 64-bit registers, and `store` cuts the result.

An unchecked operation is its wrapping or its checked form: where they differ, anything is right.
"""

from assay.refimpl.assembler import Label
from assay.refimpl.emitter import PARTS, Emitter
from assay.refimpl.frame import word_count
from assay.spec.ir.graph import Instruction
from assay.spec.ir.types import Type
from assay.spec.ops.opcode import Mode, TrapKind

_CONDITIONS = {
    "eq": "e", "ne": "ne",
    "slt": "l", "sle": "le", "sgt": "g", "sge": "ge",
    "ult": "b", "ule": "be", "ugt": "a", "uge": "ae",
}  # fmt: skip


def _operands(e: Emitter, i: Instruction, signed: bool = False) -> None:
    """The first in rax and the second in rcx, extended to 64 bits."""
    load = e.load_signed if signed else e.load
    load("rax", i.operands[0])
    load("rcx", i.operands[1])


def _must_fit(e: Emitter, type: Type, signed: bool) -> None:
    """Trap unless rax is its own low bits, extended."""
    e.emit("mov rsi, rax")
    (e.sign_extend if signed else e.zero_extend)("rsi", type)
    e.emit("cmp rsi, rax")
    e.trap("jne", TrapKind.OVERFLOW)


def arithmetic(e: Emitter, i: Instruction) -> None:
    """The flags tell whether the exact result fits 64 bits, and `_must_fit` whether it fits fewer."""
    name = i.op.opcode.name
    as_signed = "imul rax, rcx" if name == "mul" else f"{name} rax, rcx"
    as_unsigned = "mul rcx" if name == "mul" else f"{name} rax, rcx"
    if i.op.mode is Mode.CHECKED and i.op.signed:
        _operands(e, i, signed=True)
        e.emit(as_signed)
        e.trap("jo", TrapKind.OVERFLOW)
        _must_fit(e, i.type, signed=True)
    _operands(e, i)
    e.emit(as_unsigned)
    if i.op.mode is Mode.CHECKED and i.op.unsigned:
        e.trap("jc", TrapKind.OVERFLOW)
        _must_fit(e, i.type, signed=False)
    e.store(i, "rax")


def multiply_high(e: Emitter, i: Instruction) -> None:
    signed = i.op.opcode.name == "smulh"
    _operands(e, i, signed)
    e.emit("imul rcx" if signed else "mul rcx")
    if i.type.bits < 64:  # then the whole product is in rax
        e.emit("mov rdx, rax", f"shr rdx, {i.type.bits}")
    e.store(i, "rdx")


def divide(e: Emitter, i: Instruction) -> None:
    name, type = i.op.opcode.name, i.operands[0].type
    signed = name.startswith("s")
    results = {"div": ("rax",), "rem": ("rdx",), "divrem": ("rax", "rdx")}[name[1:]]
    _operands(e, i, signed)
    e.emit("test rcx, rcx")
    e.trap("jz", TrapKind.DIV_ZERO)
    if signed:
        done = Label()
        e.emit("cmp rcx, -1")
        with e.skipped_if("jne"):  # `idiv` would fault on MIN: the quotient is -x and the remainder 0
            e.emit("mov edx, 0", "neg rax")
            if "rax" in results:
                e.trap("jo", TrapKind.OVERFLOW)
                _must_fit(e, type, signed=True)
            e.refer("jmp", done)
        e.emit("cqo", "idiv rcx")
        e.place(done)
    else:
        e.emit("mov edx, 0", "div rcx")
    for result, register in zip(i.results, results, strict=True):
        e.store(result, register)


def shift(e: Emitter, i: Instruction) -> None:
    name, checked = i.op.opcode.name, i.op.mode is Mode.CHECKED
    e.load("rcx", i.operands[1])
    if checked:
        e.emit(f"cmp rcx, {i.type.bits}")
        e.trap("jae", TrapKind.OVERFLOW)
    e.emit(f"and rcx, {i.type.bits - 1}")
    for wanted, load, extend, back in (
        (i.op.signed, e.load_signed, e.sign_extend, "sar"),
        (i.op.unsigned, e.load, e.zero_extend, "shr"),
    ):
        if checked and wanted:  # the value fits if shifting the result back restores it
            load("rax", i.operands[0])
            e.emit("mov rdx, rax", "shl rdx, cl")
            extend("rdx", i.type)
            e.emit(f"{back} rdx, cl", "cmp rdx, rax")
            e.trap("jne", TrapKind.OVERFLOW)
    (e.load_signed if name == "ashr" else e.load)("rax", i.operands[0])
    e.emit({"shl": "shl rax, cl", "lshr": "shr rax, cl", "ashr": "sar rax, cl"}[name])
    e.store(i, "rax")


def rotate(e: Emitter, i: Instruction) -> None:
    _operands(e, i)
    if i.type.bits > 1:
        part = PARTS["rax"][i.type.bits]
        e.emit(f"{'rol' if i.op.opcode.name == 'rotl' else 'ror'} {part}, cl")
    e.store(i, "rax")


def bitwise(e: Emitter, i: Instruction) -> None:
    _operands(e, i)
    e.emit(f"{i.op.opcode.name} rax, rcx")
    e.store(i, "rax")


def leading_zeros(e: Emitter, i: Instruction) -> None:
    """The width, less one, less the position of the highest set bit, which is -1 for none."""
    e.load("rcx", i.operands[0])
    e.emit("mov rdx, -1", "bsr rcx, rcx", "cmovz rcx, rdx", f"mov rax, {i.type.bits - 1}", "sub rax, rcx")
    e.store(i, "rax")


def trailing_zeros(e: Emitter, i: Instruction) -> None:
    e.load("rax", i.operands[0])
    e.emit(f"mov rdx, {i.type.bits}", "bsf rax, rax", "cmovz rax, rdx")
    e.store(i, "rax")


def count_ones(e: Emitter, i: Instruction) -> None:
    """Shift each bit into the carry, and add that. No input decides how long it takes."""
    again = Label()
    e.load("rcx", i.operands[0])
    e.emit("mov eax, 0", f"mov edx, {i.type.bits}")
    e.place(again)
    e.emit("shr rcx, 1", "adc rax, 0", "dec edx")
    e.refer("jnz", again)
    e.store(i, "rax")


def swap_bytes(e: Emitter, i: Instruction) -> None:
    e.load("rax", i.operands[0])
    e.emit("bswap rax", f"shr rax, {64 - i.type.bits}")
    e.store(i, "rax")


def extreme(e: Emitter, i: Instruction) -> None:
    name = i.op.opcode.name
    take_second = {"smin": "cmovg", "smax": "cmovl", "umin": "cmova", "umax": "cmovb"}[name]
    _operands(e, i, signed=name.startswith("s"))
    e.emit("cmp rax, rcx", f"{take_second} rax, rcx")
    e.store(i, "rax")


def compare(e: Emitter, i: Instruction) -> None:
    """Of a pointer it sees only the first word, the address."""
    _operands(e, i, signed=i.op.suffix.startswith("s"))
    e.emit("cmp rax, rcx", f"set{_CONDITIONS[i.op.suffix]} al")
    e.store(i, "rax")


def select(e: Emitter, i: Instruction) -> None:
    condition, if_one, if_zero = i.operands
    e.load("rdx", condition)
    for word in range(word_count([i.type])):
        e.load("rax", if_one, word)
        e.load("rcx", if_zero, word)
        e.emit("test rdx, rdx", "cmovz rax, rcx")
        e.store(i, "rax", word)


def same_bits(e: Emitter, i: Instruction) -> None:
    """The last operand's first word, cut or widened with zeros."""
    e.load("rax", i.operands[-1])
    e.store(i, "rax")


def widen_signed(e: Emitter, i: Instruction) -> None:
    e.load_signed("rax", i.operands[0])
    e.store(i, "rax")


TEMPLATES = {
    **dict.fromkeys(("add", "sub", "mul"), arithmetic),
    **dict.fromkeys(("umulh", "smulh"), multiply_high),
    **dict.fromkeys(("sdiv", "udiv", "srem", "urem", "sdivrem", "udivrem"), divide),
    **dict.fromkeys(("shl", "lshr", "ashr"), shift),
    **dict.fromkeys(("rotl", "rotr"), rotate),
    **dict.fromkeys(("and", "or", "xor"), bitwise),
    **dict.fromkeys(("smin", "smax", "umin", "umax"), extreme),
    **dict.fromkeys(("freeze", "zext", "trunc", "bitcast", "addr", "funcaddr", "ptrtoint"), same_bits),
    "clz": leading_zeros,
    "ctz": trailing_zeros,
    "popcnt": count_ones,
    "bswap": swap_bytes,
    "icmp": compare,
    "select": select,
    "sext": widen_signed,
}
