"""The instructions that move data or control."""

from __future__ import annotations

from functools import partial

from iced_x86 import OpKind

from assay.proofs.certify.x86.cpu import RAX, RBP, RCX, RDI, RSI, RSP, condition
from assay.proofs.certify.x86.step import Handler, Jump, Step
from assay.proofs.core.terms.node import TRUE, Node, Truth

_CONDITIONS = ("o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g")


def _holds(s: Step, code: int) -> Truth:
    return condition(s.a, s.cpu.flags, code)


def _exchange(s: Step) -> None:
    x, y = s.pair()
    s.put(0, y)
    s.put(1, x)


def _move_if(s: Step, code: int) -> None:
    """It reads its source and writes its target whatever the flags say."""
    old, new = s.pair()
    s.put(0, s.g.choose(_holds(s, code), new, old))


def _set_if(s: Step, code: int) -> None:
    s.put(0, s.g.zext(s.g.bit(_holds(s, code)), 8))


def _target(s: Step) -> Node:
    direct = s.instruction.op_kind(0) == OpKind.NEAR_BRANCH64
    return s.in_code(s.instruction.near_branch_target) if direct else s.get(0)


def _jump_if(s: Step, code: int) -> Jump:
    return Jump(_target(s), _holds(s, code))


def _call(s: Step) -> Jump:
    target = _target(s)
    s.push(s.in_code(s.instruction.next_ip))
    s.cpu.uppers.clear()
    return Jump(target)


def _leave(s: Step) -> None:
    s.cpu.words[RSP] = s.cpu.words[RBP]
    s.cpu.words[RBP] = s.pop()


def _direction(s: Step, backwards: bool) -> None:
    s.cpu.backwards = backwards


def _advance(s: Step, number: int, count: Node) -> Node:
    """Step a string's pointer over so many bytes, and give the lowest address of those."""
    start = s.cpu.words[number]
    s.cpu.words[number] = s.g.subtract(start, count) if s.cpu.backwards else s.g.add(start, count)
    return s.g.add(s.cpu.words[number], 1) if s.cpu.backwards else start


def _string(s: Step, copies: bool) -> None:
    count, s.cpu.words[RCX] = s.cpu.words[RCX], s.g.word(0, 64)
    if copies:
        s.bus.move(_advance(s, RDI, count), _advance(s, RSI, count), count, s.cpu.backwards)
    else:
        s.bus.fill(_advance(s, RDI, count), count, s.register(RAX, 8))


def _sign_extend(s: Step) -> None:
    s.put(0, s.g.sext(s.get(1), s.width()))


HANDLERS: dict[str, Handler] = {
    "mov": lambda s: s.put(0, s.get(1, s.width())),
    "movzx": lambda s: s.put(0, s.g.zext(s.get(1), s.width())),
    "movsx": _sign_extend,
    "movsxd": _sign_extend,
    "lea": lambda s: s.put(0, s.g.extract(s.address(), 0, s.width())),
    "xchg": _exchange,
    "push": lambda s: s.push(s.get(0, 64)),
    "pop": lambda s: s.put(0, s.pop()),
    "leave": _leave,
    "jmp": lambda s: Jump(_target(s)),
    "call": _call,
    "ret": lambda s: Jump(s.pop()),
    "nop": lambda s: None,
    "ud2": lambda s: s.bus.fault(TRUE, "an invalid instruction"),
    "int3": lambda s: s.bus.fault(TRUE, "a breakpoint"),
    "cld": partial(_direction, backwards=False),
    "std": partial(_direction, backwards=True),
    "movsb": partial(_string, copies=True),
    "stosb": partial(_string, copies=False),
    **{
        f"{stem}{name}": partial(handler, code=code)
        for stem, handler in (("cmov", _move_if), ("set", _set_if), ("j", _jump_if))
        for code, name in enumerate(_CONDITIONS)
    },
}
