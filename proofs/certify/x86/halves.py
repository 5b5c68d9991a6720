"""The instructions on 256 bits. Most do their SSE namesake once for each half of their registers.

An upper half is known only from the instruction that writes it until the register is next written, or until
a call or a join. That is less than the processor keeps, and enough for code that uses it within one block.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from iced_x86 import OpKind, RegisterExt

from assay.proofs.certify.x86 import vectors
from assay.proofs.certify.x86.step import Handler, Step
from assay.proofs.core.terms.node import Node

_HALF = 128
_WIDENING = ("pmovsx", "pmovzx", "cvtps2pd", "cvtdq2pd")
_UNMODELLED = ("pinsr", "pextr", "pmovmsk", "movmsk", "insertps", "cvtpd2ps", "cvttpd2dq")
_SHIFTS = ("psll", "psrl", "psra")
_UNARY = ("pabs", "pshufd", "pshufl", "pshufh", "sqrt", "round", "cvt")


class _Half(Step):
    """Its vector operands are given, and its result is kept."""

    def __init__(self, step: Step, operands: Sequence[Node]) -> None:
        super().__init__(step.a, step.cpu, step.bus, step.instruction)
        self._operands = operands
        self.result = operands[0]

    def is_memory(self, index: int) -> bool:
        return False

    def is_vector(self, index: int) -> bool:
        return index < len(self._operands)

    def get(self, index: int, width: int = 0) -> Node:
        return self.g.extract(self._operands[index], 0, width or _HALF)

    def put(self, index: int, value: Node) -> None:
        self.result = value


def _is_wide(s: Step, index: int) -> bool:
    return s.instruction.op_kind(index) == OpKind.REGISTER and RegisterExt.is_ymm(
        s.instruction.op_register(index)
    )


def _halves(s: Step, index: int) -> list[Node]:
    """A narrow source is spread over the bottoms of both."""
    if _is_wide(s, index):
        number = s.number(index)
        if number not in s.cpu.uppers:
            s.cpu.uppers[number] = s.a.havoc(_HALF)
        return [s.register(number, _HALF), s.cpu.uppers[number]]
    whole = s.get(index)
    half = whole.width // 2
    return [s.g.zext(s.g.extract(whole, low, half), _HALF) for low in (0, half)]


def _put(s: Step, low: Node, high: Node) -> None:
    if s.is_memory(0):
        s.put(0, s.g.concat((low, high)))
    else:
        s.set_register(s.number(0), low)
        s.cpu.uppers[s.number(0)] = high


def _by_halves(s: Step, handler: Handler, skips_result: bool) -> None:
    """An SSE instruction of two operands has its first source where AVX has only the result."""
    sources = [
        _halves(s, at) for at in range(1, s.instruction.op_count) if s.is_memory(at) or _is_wide(s, at)
    ]
    steps = [_Half(s, [each[half] for each in sources[:1] * skips_result + sources]) for half in (0, 1)]
    for step in steps:
        handler(step)
    _put(s, steps[0].result, steps[1].result)


def _broadcast(s: Step, width: int) -> None:
    half = s.g.concat([s.get(1, width)] * (_HALF // width))
    _put(s, half, half)


def _insert(s: Step) -> None:
    halves = _halves(s, 1)
    halves[s.instruction.immediate(3) & 1] = s.get(2)
    _put(s, *halves)


def _clear(s: Step) -> None:
    s.cpu.uppers.clear()


# These take an immediate in place of a count's vector, and only memory as a narrow source.
BY_IMMEDIATE = frozenset(f"v{name}" for name in vectors.HANDLERS if name.startswith(_SHIFTS))
FROM_MEMORY = frozenset(f"v{name}" for name in vectors.HANDLERS if name.startswith(_WIDENING))

HANDLERS: dict[str, Handler] = {
    **{
        f"v{name}": partial(_by_halves, handler=handler, skips_result=name.startswith(_UNARY + _WIDENING))
        for name, handler in vectors.HANDLERS.items()
        if not name.startswith(_UNMODELLED)
    },
    "vpblendvb": partial(_by_halves, handler=vectors.blend_bytes, skips_result=True),
    "vmovups": lambda s: _put(s, *_halves(s, 1)),
    "vbroadcastss": partial(_broadcast, width=32),
    "vbroadcastsd": partial(_broadcast, width=64),
    "vinserti128": _insert,
    "vextracti128": lambda s: s.put(0, _halves(s, 1)[s.instruction.immediate(2) & 1]),
    "vzeroupper": _clear,
}
