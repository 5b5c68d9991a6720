"""Jumps, calls and returns.

An edge writes each phi's value to a second home, and the phi then copies it to its own. So no edge
overwrites a value that another phi of the same block has yet to read.
"""

from assay.refimpl.assembler import Label
from assay.refimpl.emitter import Emitter
from assay.refimpl.frame import INCOMING
from assay.spec.ir.graph import Block, Instruction, Value
from assay.spec.ops.opcode import TrapKind


def _go_to(e: Emitter, target: Value) -> None:
    assert isinstance(target, Block)
    for each in target.phis:
        e.write_words([e.frame.inputs[each, e.block]], "rbp", e.frame.arrivals[each])
    if e.options.interruptible:
        e.check_stack("rsp")
    e.refer("jmp", e.label(target))


def phi(e: Emitter, i: Instruction) -> None:
    e.read_words([i], "rbp", e.frame.arrivals[i])


def branch(e: Emitter, i: Instruction) -> None:
    if len(i.operands) == 3:
        e.load("rax", i.operands[0])
        e.emit("test rax, rax")
        with e.skipped_if("jz"):
            _go_to(e, i.operands[1])
    _go_to(e, i.operands[-1])


def switch(e: Emitter, i: Instruction) -> None:
    value, default, *targets = i.operands
    edges = {target: Label() for target in (default, *targets)}
    e.load("rax", value)
    for case, target in zip(i.attr, targets, strict=True):
        e.number("rcx", case)
        e.emit("cmp rax, rcx")
        e.refer("je", edges[target])
    for target, edge in edges.items():  # the default's comes first
        e.place(edge)
        _go_to(e, target)


def call(e: Emitter, i: Instruction) -> None:
    callee, *arguments = i.operands
    e.write_words(arguments, "rsp", 0)
    if i.callee is not None:
        e.refer("call", e.label(i.callee))
    else:
        e.load("rcx", callee)
        e.refer("call", e.dispatchers.setdefault(i.attr, Label()))
        e.emit("test rax, rax")
        e.trap("jz", TrapKind.SIGNATURE)
        e.emit("call rax")
    e.read_words(i.results, "rsp", 0)


def ret(e: Emitter, i: Instruction) -> None:
    e.write_words(i.operands, "rbp", INCOMING)
    e.emit("leave", "ret")


def trap(e: Emitter, i: Instruction) -> None:
    e.trap("jmp", i.attr)


def unreachable(e: Emitter, i: Instruction) -> None:
    """Anything is right, and a trap spares the process."""
    e.trap("jmp", TrapKind.USER)


TEMPLATES = {
    "phi": phi,
    "br": branch,
    "switch": switch,
    "call": call,
    "ret": ret,
    "trap": trap,
    "unreachable": unreachable,
}
