"""The SSE instructions, under the default MXCSR: round to nearest, keep subnormals, raise nothing.

An operation that gives NaN gives some quiet NaN. Processors and emulators differ in which.
"""

from __future__ import annotations

from functools import partial

from assay.proofs.certify.x86.cpu import Flag
from assay.proofs.certify.x86.step import Handler, Step
from assay.proofs.core.terms.node import FALSE, Kind, Node
from assay.spec.semantics.algebra import Rounding

_ROUNDINGS = (Rounding.NEAREST_EVEN, Rounding.DOWN, Rounding.UP, Rounding.TOWARD_ZERO)
_AS_MXCSR_SAYS = 4
ARITHMETIC = {"add": Kind.FADD, "sub": Kind.FSUB, "mul": Kind.FMUL, "div": Kind.FDIV}


def real(s: Step, kind: Kind, width: int, *operands: Node, data: Rounding | None = None) -> Node:
    result = s.g.real(kind, width, *operands, data=data)
    return s.g.choose_nan(result, s.bus.nan(width, kind, data, *operands))


def rounding(s: Step) -> Rounding:
    mode: int = s.instruction.immediate(2)
    return _ROUNDINGS[0 if mode & _AS_MXCSR_SAYS else mode & 3]


def extreme(s: Step, x: Node, y: Node, least: bool) -> Node:
    chosen: Node = s.g.choose(s.a.real_less(x, y) if least else s.a.real_less(y, x), x, y)
    return chosen


def whole_part(s: Step, x: Node, target: int) -> Node:
    """The least integer where it does not fit."""
    g = s.g
    whole = g.real(Kind.TO_SIGNED, 64, x)
    low = g.extract(whole, 0, target)
    chosen: Node = g.choose(g.equal(g.sext(low, 64), whole), low, g.word(1 << target - 1, target))
    return chosen


def _arithmetic(s: Step, kind: Kind, width: int) -> None:
    s.put(0, real(s, kind, width, s.get(0, width), s.get(1, width)))


def _root(s: Step, width: int) -> None:
    s.put(0, real(s, Kind.FSQRT, width, s.get(1, width)))


def _round(s: Step, width: int) -> None:
    s.put(0, real(s, Kind.ROUND, width, s.get(1, width), data=rounding(s)))


def _reformat(s: Step, width: int) -> None:
    s.put(0, real(s, Kind.REFORMAT, 32 if width == 64 else 64, s.get(1, width)))


def _extreme(s: Step, width: int, least: bool) -> None:
    s.put(0, extreme(s, s.get(0, width), s.get(1, width), least))


def _compare(s: Step, width: int) -> None:
    a, x, y = s.a, s.get(0, width), s.get(1, width)
    unordered = a.either(a.is_nan(x), a.is_nan(y))
    s.set_flags(
        {
            Flag.PARITY: lambda: unordered,
            Flag.ZERO: lambda: a.either(unordered, a.real_equal(x, y)),
            Flag.CARRY: lambda: a.either(unordered, a.real_less(x, y)),
            Flag.BELOW_OR_EQUAL: lambda: a.negate(a.real_less(y, x)),
            Flag.OVERFLOW: lambda: FALSE,
            Flag.SIGN: lambda: FALSE,
        }
    )


def _to_float(s: Step, width: int) -> None:
    s.put(0, s.g.to_float(s.get(1), width))


def _to_integer(s: Step, width: int) -> None:
    s.put(0, whole_part(s, s.get(1, width), s.width()))


def _move_scalar(s: Step, width: int) -> None:
    """From memory, it clears the rest of the register."""
    value = s.get(1, width)
    s.put(0, s.g.zext(value, 128) if s.is_memory(1) else value)


def _move_bits(s: Step, width: int) -> None:
    value = s.get(1, width)
    s.put(0, s.g.zext(value, 128) if s.is_vector(0) else value)


def _move_high_half(s: Step) -> None:
    if s.is_memory(0):
        s.put(0, s.register(s.number(1) + 1, 64))
    else:
        s.set_register(s.number(0) + 1, s.get(1))


def _bitwise(s: Step, kind: Kind) -> None:
    words, target, source = s.cpu.words, s.number(0), s.number(1)
    for half in (0, 1):
        words[target + half] = s.g.bitwise(kind, words[target + half], words[source + half])


def _scalar(suffix: str, other: str, width: int) -> dict[str, Handler]:
    return {
        **{
            f"{name}{suffix}": partial(_arithmetic, kind=kind, width=width)
            for name, kind in ARITHMETIC.items()
        },
        f"sqrt{suffix}": partial(_root, width=width),
        f"round{suffix}": partial(_round, width=width),
        f"min{suffix}": partial(_extreme, width=width, least=True),
        f"max{suffix}": partial(_extreme, width=width, least=False),
        f"ucomi{suffix}": partial(_compare, width=width),
        f"cvt{suffix}2{other}": partial(_reformat, width=width),
        f"cvtsi2{suffix}": partial(_to_float, width=width),
        f"cvtt{suffix}2si": partial(_to_integer, width=width),
        f"mov{suffix}": partial(_move_scalar, width=width),
    }


HANDLERS: dict[str, Handler] = {
    **_scalar("ss", "sd", 32),
    **_scalar("sd", "ss", 64),
    "movd": partial(_move_bits, width=32),
    "movq": partial(_move_bits, width=64),
    "movups": partial(_move_bits, width=128),
    "movaps": partial(_move_bits, width=128),
    "movlhps": lambda s: s.set_register(s.number(0) + 1, s.get(1, 64)),
    "movhps": _move_high_half,
    "andps": partial(_bitwise, kind=Kind.AND),
    "orps": partial(_bitwise, kind=Kind.OR),
    "xorps": partial(_bitwise, kind=Kind.XOR),
}
