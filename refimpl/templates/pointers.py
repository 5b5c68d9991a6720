"""Making and moving pointers.

A pointer's words are its address, then start and end if it has bounds, then its rights if it is a
capability. In a space they are offsets. For the host they are real addresses, and bounds are
compared as if they started at 2**63, so that where an object happens to lie never shows.
"""

from assay.refimpl.emitter import Emitter
from assay.spec.ir.graph import Instruction, Value
from assay.spec.ir.types import READ, TAG, WRITE, Type

ADDRESS, START, END = 0, 1, 2


def rights_word(type: Type) -> int:
    return len(type.words) - 1


def load_bounds(e: Emitter, pointer: Value) -> None:
    """The address in rax, the start in rcx and the end in rdx, each moved up by r8 for comparison."""
    type = pointer.type
    e.load("rax", pointer, ADDRESS)
    if type.bounds:
        e.load("rcx", pointer, START)
        e.load("rdx", pointer, END)
    else:
        e.emit("mov rcx, rax" if type.is_host else "mov ecx, 0")
    if type.is_host:
        e.number("r8", 1 << 63)
        e.emit("sub r8, rcx", "add rax, r8", "add rcx, r8", "add rdx, r8")
    else:
        e.emit("mov r8d, 0")
    if not type.bounds:
        e.emit("mov rdx, -1")


def _copy(e: Emitter, i: Instruction, words: range) -> None:
    for word in words:
        e.load("rax", i.operands[0], word)
        e.store(i, "rax", word)


def slot(e: Emitter, i: Instruction) -> None:
    e.emit_with("lea rax, [rbp + {}]", e.frame.objects[i])
    e.store(i, "rax")


def move(e: Emitter, i: Instruction) -> None:
    if i.op.opcode.name == "field":
        e.number("rcx", i.attr.offset)
    else:
        e.load("rcx", i.operands[1])
    e.load("rax", i.operands[0], ADDRESS)
    e.emit("add rax, rcx")
    e.store(i, "rax", ADDRESS)
    _copy(e, i, range(1, len(i.type.words)))


def bound(e: Emitter, i: Instruction) -> None:
    pointer, size = i.operands
    load_bounds(e, pointer)
    e.emit("cmp rcx, rax", "cmovb rcx, rax")  # the later start
    e.load("rsi", size)
    e.emit("add rsi, rax", "cmovc rsi, rdx", "cmp rsi, rdx", "cmovb rdx, rsi")  # the earlier end
    e.emit("cmp rdx, rcx", "cmovb rdx, rcx")  # empty bounds end where they start
    for word, register in ((ADDRESS, "rax"), (START, "rcx"), (END, "rdx")):
        e.emit(f"sub {register}, r8")
        e.store(i, register, word)
    if i.type.cap:
        e.load("rax", pointer, rights_word(pointer.type))
        e.store(i, "rax", rights_word(i.type))


def grant(e: Emitter, i: Instruction) -> None:
    pointer, last = i.operands[0], rights_word(i.type)
    _copy(e, i, range(last))
    e.number("rax", TAG | READ * ("r" in i.op.suffix) | WRITE * ("w" in i.op.suffix))
    if pointer.type.cap:
        e.load("rcx", pointer, last)
        e.emit("and rax, rcx")
    e.store(i, "rax", last)


def length(e: Emitter, i: Instruction) -> None:
    load_bounds(e, i.operands[0])
    e.emit("mov esi, 0", "sub rdx, rax", "cmovb rdx, rsi", "cmp rax, rcx", "cmovb rdx, rsi")
    e.store(i, "rdx")


TEMPLATES = {"slot": slot, "offset": move, "field": move, "bound": bound, "grant": grant, "length": length}
