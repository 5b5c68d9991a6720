"""Reading and writing memory. Throughout, r9 holds the number of bytes of the access."""

from assay.refimpl.emitter import PARTS, Emitter
from assay.refimpl.frame import WORD, word_count
from assay.refimpl.templates.pointers import load_bounds, rights_word
from assay.spec.abi import layout
from assay.spec.abi.image import ABORTED, COMMIT
from assay.spec.ir.graph import Instruction, Value
from assay.spec.ir.types import READ, TAG, WRITE
from assay.spec.ops.opcode import Mode, TrapKind

READS = {1: "movzx eax, byte ptr", 2: "movzx eax, word ptr", 4: "mov eax,", 8: "mov rax,"}


def _must_end_within(e: Emitter) -> None:
    """Trap unless r9 bytes from rax end at or before rdx."""
    e.emit("add rax, r9")
    e.trap("jc", TrapKind.BOUNDS)
    e.emit("cmp rax, rdx")
    e.trap("ja", TrapKind.BOUNDS)


def _check(e: Emitter, pointer: Value, write: bool) -> None:
    type = pointer.type
    if type.cap:
        e.load("rax", pointer, rights_word(type))
        e.emit(f"test rax, {TAG}")
        e.trap("jz", TrapKind.TAG)
        e.emit(f"test rax, {WRITE if write else READ}")
        e.trap("jz", TrapKind.PERMISSION)
    if write and not type.is_host and e.module.spaces[type.space].readonly:
        e.trap("jmp", TrapKind.PERMISSION)
    if type.bounds:
        load_bounds(e, pointer)
        e.emit("cmp rax, rcx")
        e.trap("jb", TrapKind.BOUNDS)
        _must_end_within(e)
    if not type.is_host:
        e.load("rax", pointer)
        e.emit(f"mov rdx, [rbx + {e.layout.regions[type.space].size_word}]")
        _must_end_within(e)


def _reach(e: Emitter, i: Instruction, register: str, pointer: Value, write: bool) -> None:
    """Check the access, and put its real address in rsi or rdi."""
    if i.op.mode is Mode.CHECKED:
        _check(e, pointer, write)
    e.load(register, pointer)
    if not pointer.type.is_host:
        e.in_context("rax", e.layout.regions[pointer.type.space].start)
        e.emit(f"add {register}, rax")


def _shadow(e: Emitter, pointer: Value) -> bool:
    """If the pointer's space is tagged, put the address of its shadow in rdi."""
    start = None if pointer.type.is_host else e.layout.regions[pointer.type.space].shadow
    if start is not None:
        e.load("rdi", pointer)
        e.in_context("rax", start)
        e.emit("add rdi, rax")
    return start is not None


def _clear_tags(e: Emitter, pointer: Value) -> None:
    if _shadow(e, pointer):
        e.emit("mov eax, 0", "mov rcx, r9", "rep stosb")


def _access(e: Emitter, i: Instruction, statement: str) -> None:
    if i.op.volatile:
        e.volatile_sites.append(e.offset)
    e.emit(statement)


def load(e: Emitter, i: Instruction) -> None:
    (pointer,), type = i.operands, i.type
    e.number("r9", type.size)
    _reach(e, i, "rsi", pointer, write=False)
    for word in range(word_count([type])):
        _access(e, i, f"{READS[min(type.size, WORD)]} [rsi + {WORD * word}]")
        e.store(i, "rax", word)
    if type.cap:  # memory holds only the permissions; the tag is there if the shadow is intact
        e.load("rdx", i, rights_word(type))
        e.emit(f"and rdx, {READ | WRITE}")
        if not type.is_host and _shadow(e, pointer):
            e.emit("mov ecx, 0")
            for word, pattern in enumerate(layout.tag_pattern(e.module, type)):
                e.number("rax", pattern)
                e.emit(f"xor rax, [rdi + {WORD * word}]", "or rcx, rax")
            with e.skipped_if("jnz"):
                e.emit(f"or rdx, {TAG}")
        e.store(i, "rdx", rights_word(type))


def store(e: Emitter, i: Instruction) -> None:
    value, pointer = i.operands
    type = value.type
    e.number("r9", type.size)
    _reach(e, i, "rdi", pointer, write=True)
    for word in range(word_count([type])):
        e.load("rax", value, word)
        if type.cap and word == rights_word(type):
            e.emit(f"and rax, {READ | WRITE}")
        _access(e, i, f"mov [rdi + {WORD * word}], {PARTS['rax'][min(type.bits, 64)]}")
    _clear_tags(e, pointer)
    if type.cap and _shadow(e, pointer):
        e.load("rax", value, rights_word(type))
        e.emit(f"test rax, {TAG}")
        with e.skipped_if("jz"):
            for word, pattern in enumerate(layout.tag_pattern(e.module, type)):
                e.number("rax", pattern)
                e.emit(f"mov [rdi + {WORD * word}], rax")


def copy(e: Emitter, i: Instruction) -> None:
    """Backwards if the target starts within the source."""
    target, source, size = i.operands
    e.load("r9", size)
    _reach(e, i, "rsi", source, write=False)
    _reach(e, i, "rdi", target, write=True)
    e.emit("mov rcx, r9", "mov rax, rdi", "sub rax, rsi", "cmp rax, rcx")
    with e.skipped_if("jae"):
        e.emit("lea rsi, [rsi + rcx + -1]", "lea rdi, [rdi + rcx + -1]", "std")
    e.emit("rep movsb", "cld")
    _clear_tags(e, target)


def fill(e: Emitter, i: Instruction) -> None:
    target, byte, size = i.operands
    e.load("r9", size)
    _reach(e, i, "rdi", target, write=True)
    e.load("rax", byte)
    e.emit("mov rcx, r9", "rep stosb")
    _clear_tags(e, target)


def size(e: Emitter, i: Instruction) -> None:
    e.emit(f"mov rax, [rbx + {e.layout.regions[i.operands[0].name].size_word}]")
    e.store(i, "rax")


def _commit(e: Emitter, place: layout.Placement, amount: Value) -> None:
    """An amount past `max` wraps to more spare bytes than are ever withheld."""
    e.load("rcx", amount)
    e.number("rdx", place.reserved)
    e.emit(f"sub rdx, [rbx + {place.size_word}]", "sub rdx, rcx", f"cmp rdx, [rbx + {place.withheld_word}]")
    with e.skipped_if("jnc"):
        e.emit("push rdx", f"mov eax, {place.withheld_word}", "push rax", "mov rdi, rbx", "mov rdx, rsp")
        e.number("rsi", COMMIT)
        e.emit(
            f"call qword ptr [rbx + {layout.HOST_CALL}]",
            "add rsp, 16",
            "test eax, eax",
            f"mov eax, {ABORTED}",
        )
        e.refer("jnz", e.leave)


def grow(e: Emitter, i: Instruction) -> None:
    """The bytes that are not withheld are there already, and zero."""
    space, amount = i.operands
    place = e.layout.regions[space.name]
    if place.withheld_word is not None:
        _commit(e, place, amount)
    e.load("rcx", amount)
    e.number("rdx", place.reserved)
    if place.withheld_word is not None:
        e.emit(f"sub rdx, [rbx + {place.withheld_word}]")
    e.emit("mov rax, -1", f"sub rdx, [rbx + {place.size_word}]", "cmp rcx, rdx")
    with e.skipped_if("ja"):
        e.emit(f"mov rax, [rbx + {place.size_word}]", f"add [rbx + {place.size_word}], rcx")
    e.store(i, "rax")


def special(e: Emitter, i: Instruction) -> None:
    e.emit(f"mov rax, [rbx + {layout.SPECIAL_AT[i.op.opcode.name]}]")
    e.store(i, "rax")


TEMPLATES = {
    **dict.fromkeys(layout.SPECIAL_AT, special),
    "load": load,
    "store": store,
    "copy": copy,
    "fill": fill,
    "size": size,
    "grow": grow,
}
