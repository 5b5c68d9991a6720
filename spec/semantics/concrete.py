"""The concrete algebra: each primitive is a Python expression on `int`.

Running a meaning over it gives the source of one small function per operation and typing, which
is compiled once. The interpreter, the constant folder and the CrossHair contracts all call those
functions, so none of them pays for the generality of the algebra.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from assay.spec.ops.opcode import Form, TrapKind
from assay.spec.semantics import ieee
from assay.spec.semantics.algebra import Fault, Rounding
from assay.spec.semantics.apply import Term, apply


class Failure(NamedTuple):
    """How an operation ended the run: in `trap`, or in undefined behaviour where that is None."""

    trap: TrapKind | None
    reason: str


class Code:
    """A Python expression: a format string over other expressions."""

    __slots__ = ("parts", "template")

    def __init__(self, template: str, *parts: Code) -> None:
        self.template = template
        self.parts = parts


class Real(Code):
    """An expression for the bits of a float."""

    __slots__ = ("width",)

    def __init__(self, width: int, template: str, *parts: Code) -> None:
        super().__init__(template, *parts)
        self.width = width


TRUE, FALSE = Code("True"), Code("False")


def _width(real: Code) -> int:
    assert isinstance(real, Real)
    return real.width


def _ieee(function: str, *reals: Code, more: str = "") -> Real:
    operands = "".join(f"{{{index}}}, " for index in range(len(reals)))
    return Real(_width(reals[0]), f"ieee.{function}({operands}{_width(reals[0])}{more})", *reals)


class Concrete:
    """Words are non-negative ints. Every open choice is 0, or the positive quiet NaN with no payload."""

    def word(self, bits: int, width: int) -> Code:
        return Code(str(bits))

    def bit_and(self, x: Code, y: Code, width: int) -> Code:
        return Code("({0} & {1})", x, y)

    def bit_or(self, x: Code, y: Code, width: int) -> Code:
        return Code("({0} | {1})", x, y)

    def bit_xor(self, x: Code, y: Code, width: int) -> Code:
        return Code("({0} ^ {1})", x, y)

    def leading_zeros(self, x: Code, width: int) -> Code:
        return Code(f"({width} - int.bit_length({{0}}))", x)

    def trailing_zeros(self, x: Code, width: int) -> Code:
        return Code(f"(({{0}} & -{{0}}).bit_length() - 1 if {{0}} else {width})", x)

    def count_ones(self, x: Code, width: int) -> Code:
        return Code("int.bit_count({0})", x)

    def any_word(self, width: int) -> Code:
        return Code("0")

    def unsigned(self, x: Code, width: int) -> Code:
        return x

    def signed(self, x: Code, width: int) -> Code:
        return Code(f"({{0}} - {1 << width} if {{0}} >= {1 << (width - 1)} else {{0}})", x)

    def wrap(self, x: Code, width: int) -> Code:
        return Code(f"({{0}} & {(1 << width) - 1})", x)

    def number(self, value: int) -> Code:
        return Code(f"({value})")

    def plus(self, x: Code, y: Code) -> Code:
        return Code("({0} + {1})", x, y)

    def minus(self, x: Code, y: Code) -> Code:
        return Code("({0} - {1})", x, y)

    def times(self, x: Code, y: Code) -> Code:
        return Code("({0} * {1})", x, y)

    def quotient(self, x: Code, y: Code) -> Code:
        return Code("(0 if {1} == 0 else {0} // {1} if ({0} < 0) == ({1} < 0) else -(-{0} // {1}))", x, y)

    def remainder(self, x: Code, y: Code) -> Code:
        return Code("(0 if {1} == 0 else {0} % {1} if ({0} < 0) == ({1} < 0) else -(-{0} % {1}))", x, y)

    def shift_up(self, x: Code, count: Code, most: int) -> Code:
        return Code("({0} << {1})", x, count)

    def shift_down(self, x: Code, count: Code, most: int) -> Code:
        return Code("({0} >> {1})", x, count)

    def equal(self, x: Code, y: Code) -> Code:
        return Code("({0} == {1})", x, y)

    def less(self, x: Code, y: Code) -> Code:
        return Code("({0} < {1})", x, y)

    def truth(self, value: bool) -> Code:
        return TRUE if value else FALSE

    def both(self, p: Code, q: Code) -> Code:
        return Code("({0} and {1})", p, q)

    def either(self, p: Code, q: Code) -> Code:
        return q if p is FALSE else p if q is FALSE else Code("({0} or {1})", p, q)

    def negate(self, p: Code) -> Code:
        return Code("(not {0})", p)

    def choose(self, p: Code, x: Code, y: Code) -> Code:
        return y if p is FALSE or x is y else Code("({1} if {0} else {2})", p, x, y)

    def decode(self, x: Code, width: int) -> Code:
        return Real(width, "{0}", x) if x.parts else Real(width, x.template)

    def encode(self, x: Code, width: int) -> Code:
        return x if _width(x) == width else _ieee("convert", x, more=f", {width}")

    def real(self, value: float, width: int) -> Code:
        return Real(width, str(ieee.encode(value, width)))

    def real_plus(self, x: Code, y: Code) -> Code:
        return _ieee("add", x, y)

    def real_minus(self, x: Code, y: Code) -> Code:
        return _ieee("subtract", x, y)

    def real_times(self, x: Code, y: Code) -> Code:
        return _ieee("multiply", x, y)

    def real_over(self, x: Code, y: Code) -> Code:
        return _ieee("divide", x, y)

    def real_root(self, x: Code) -> Code:
        return _ieee("square_root", x)

    def real_round(self, x: Code, rounding: Rounding) -> Code:
        return _ieee("round_to_whole", x, more=f", ieee.Rounding.{rounding.name}")

    def real_less(self, x: Code, y: Code) -> Code:
        return _ieee("less", x, y)

    def real_equal(self, x: Code, y: Code) -> Code:
        return _ieee("equal", x, y)

    def is_nan(self, x: Code) -> Code:
        return _ieee("is_nan", x)

    def nearest_float(self, x: Code, width: int) -> Code:
        return Code(f"ieee.nearest_float({{0}}, {width})", x)

    def real_to_word(self, x: Code, width: int, signed: bool) -> Code:
        return self.wrap(_ieee("whole_part", x), width)


CONCRETE = Concrete()


def tuple_of(parts: Sequence[Code]) -> Code:
    return Code("(" + "".join(f"{{{index}}}, " for index in range(len(parts))) + ")", *parts)


def function_of(params: Sequence[Code], faults: Sequence[Fault[Code]], result: Code) -> Callable[..., Any]:
    """Compile a function that returns the first fault's `Failure`, or else the result."""
    faults = [fault for fault in faults if fault.condition is not FALSE]
    mentions: Counter[Code] = Counter()

    def count(code: Code, times: int) -> None:
        if not mentions[code]:
            for index, part in enumerate(code.parts):
                count(part, code.template.count(f"{{{index}}}"))
        mentions[code] += times

    for root in (*(fault.condition for fault in faults), result):
        count(root, 1)

    lines: list[str] = []
    named: dict[Code, str] = {}

    def render(code: Code) -> str:
        if code in named:
            return named[code]
        text = code.template.format(*map(render, code.parts))
        if code.parts and mentions[code] > 1:
            named[code] = f"t{len(named)}"
            lines.append(f"{named[code]} = {text}")
        return named.get(code, text)

    scope: dict[str, Any] = {"ieee": ieee}
    for index, fault in enumerate(faults):
        scope[f"failure{index}"] = Failure(fault.trap, fault.reason)
        lines.append(f"if {render(fault.condition)}: return failure{index}")
    lines.append(f"return {render(result)}")
    header = f"def meaning({', '.join(param.template for param in params)}):"
    exec("\n    ".join((header, *lines)), scope)
    function: Callable[..., Any] = scope["meaning"]
    return function


def parameters(count: int) -> list[Code]:
    return [Code(f"x{index}") for index in range(count)]


def _compile(form: Form, params: Sequence[Code], operands: Sequence[Term[Code]]) -> Callable[..., Any]:
    results, faults = apply(CONCRETE, form, operands)
    bits = results[0].bits if len(results) == 1 else tuple_of([result.bits for result in results])
    return function_of(params, faults, CONCRETE.choose(results[0].poison, Code("None"), bits))


@cache
def evaluator(form: Form) -> Callable[..., Any]:
    """The operation as a function of bit patterns.

    It returns an `int`, a plain `tuple` of them for two results, None for poison, or a `Failure`.
    """
    params = parameters(len(form.op.opcode.operands))
    return _compile(form, params, [Term(param, FALSE) for param in params])


@cache
def poison_evaluator(form: Form) -> Callable[..., Any]:
    """Like `evaluator`, but an operand may be None, for poison."""
    params = parameters(len(form.op.opcode.operands))
    operands = [Term(Code("({0} or 0)", param), Code("({0} is None)", param)) for param in params]
    return _compile(form, params, operands)
