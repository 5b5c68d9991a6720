"""The reference compiler: each instruction becomes its opcode's template, in order, and nothing more.

It exists to be believed, not to be fast. `frame.py` says where values live and how functions call
each other; `spec/abi/image.py` says how the outside calls in.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from assay.refimpl import templates
from assay.refimpl.assembler import Label
from assay.refimpl.emitter import Emitter
from assay.refimpl.frame import INCOMING, WORD, Frame, aligned, word_count
from assay.spec.abi import layout
from assay.spec.abi.image import ABORTED, RETURNED, Image, Options, Symbol
from assay.spec.errors import Unsupported
from assay.spec.ir.graph import Function
from assay.spec.ir.location import best_location
from assay.spec.ir.module import Module
from assay.spec.ops.opcode import Stage

DEFAULT = Options()


def _body(e: Emitter, function: Function) -> None:
    e.frame = Frame(function)
    e.place(e.label(function))
    e.emit("push rbp", "mov rbp, rsp")
    e.emit_with("lea rax, [rsp + {}]", -e.frame.size)
    e.check_stack("rax")
    e.emit("mov rsp, rax")
    e.read_words(function.params, "rbp", INCOMING)
    for e.block in function.blocks:
        e.place(e.label(e.block))
        for instruction in e.block:
            e.location = instruction.location
            templates.write(e, instruction)


def _extern(e: Emitter, function: Function) -> None:
    """Called like any function, it hands its caller's outgoing words to the host."""
    e.place(e.label(function))
    e.emit("push rbp", "mov rbp, rsp")
    e.emit_with("mov esi, {}", e.indices[function])
    e.emit("mov rdi, rbx", f"lea rdx, [rbp + {INCOMING}]")
    e.emit(f"call qword ptr [rbx + {layout.HOST_CALL}]", "test eax, eax", f"mov eax, {ABORTED}")
    e.refer("jnz", e.leave)
    e.emit("leave", "ret")


def _entry(e: Emitter, function: Function) -> None:
    """`entry(context, words)`. The unwind word keeps this frame, for `_leave` to find."""
    params, results = map(word_count, function.signature)
    e.emit("push rbp", "push rbx", f"push qword ptr [rdi + {layout.UNWIND}]", "push rsi")
    e.emit("mov rbx, rdi", "mov rbp, rsp", f"mov [rbx + {layout.UNWIND}], rbp")
    e.emit(f"sub rsp, {aligned(WORD * max(params, results)) + WORD}")
    for at in range(0, WORD * params, WORD):
        e.emit_with("mov rax, [rsi + {}]", at)
        e.emit_with("mov [rsp + {}], rax", at)
    e.refer("call", e.label(function))
    e.emit("mov rsi, [rbp]")
    for at in range(0, WORD * results, WORD):
        e.emit_with("mov rax, [rsp + {}]", at)
        e.emit_with("mov [rsi + {}], rax", at)
    e.emit(f"mov eax, {RETURNED}")
    e.refer("jmp", e.leave)


def _leave(e: Emitter) -> None:
    e.place(e.leave)
    e.emit(f"mov rsp, [rbx + {layout.UNWIND}]")
    e.emit("pop rsi", f"pop qword ptr [rbx + {layout.UNWIND}]", "pop rbx", "pop rbp", "ret")


def _trap_exits(e: Emitter) -> None:
    for status, label in e.trap_exits.items():
        e.place(label)
        e.emit_with("mov eax, {}", status)
        e.refer("jmp", e.leave)
    e.trap_exits.clear()


def _dispatchers(e: Emitter) -> None:
    """For each signature that is called indirectly: from an index in rcx to its code in rax, or 0."""
    candidates: dict[Label, list[Function]] = {label: [] for label in e.dispatchers.values()}
    for function in e.indices:
        if function.signature in e.dispatchers:
            candidates[e.dispatchers[function.signature]].append(function)
    for label, functions in candidates.items():
        e.place(label)
        for function in functions:
            e.emit_with("cmp rcx, {}", e.indices[function])
            with e.skipped_if("jne"):
                e.refer("lea rax", e.label(function))
                e.emit("ret")
        e.emit("mov eax, 0", "ret")


def compile_module(module: Module, options: Options = DEFAULT) -> Image:
    """The module must be verified. Raises `ToolError` where keystone is absent."""
    if module.stage is not Stage.SOURCE:
        raise Unsupported("the reference compiler takes the source stage, and this module is lowered")
    e = Emitter(module, options)
    symbols: list[Symbol] = []
    entries: dict[str, int] = {}

    @contextmanager
    def symbol(name: str, function: str | None = None) -> Iterator[None]:
        start = e.offset
        yield
        _trap_exits(e)
        if e.offset > start:
            symbols.append(Symbol(name, start, e.offset - start, function))

    for name, function in module.functions.items():
        e.location = best_location(function.locations)
        if function.external:
            with symbol(f"{name}.extern"):
                _extern(e, function)
        else:
            with symbol(name, name):
                _body(e, function)
            entries[name] = e.offset
            with symbol(f"{name}.entry"):
                _entry(e, function)
    with symbol(".dispatch"):
        _dispatchers(e)
    with symbol(".leave"):
        _leave(e)
    return Image(e.finish(), entries, tuple(symbols), tuple(e.statuses), e.layout, tuple(e.volatile_sites))
