"""What one function is made with: the release's vocabulary, a few types, and constants that are related."""

from __future__ import annotations

import math
from functools import cache
from types import CodeType
from typing import Any

from assay.bridges.llvm.read.lines import shape_of
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.validation.constants import Lane, bits_of_real, corners, real_of, signed, spelt

# The first release that has each.
OPAQUE_POINTERS, IS_CLASS, THREE_WAY = 15, 15, 19
_NOFPCLASS, _POISON_MASKS, _VECTOR_RANGES, _RANGE_ATTRIBUTE, _FLOAT_CASTS = 17, 17, 17, 19, 20
_WRAPS = (("nsw", 0), ("nuw", 0))
# The flags of each opcode, each with the first release that has it.
_FLAGS = {
    **dict.fromkeys(("add", "sub", "mul", "shl"), _WRAPS[::-1]),
    **dict.fromkeys(("udiv", "sdiv", "lshr", "ashr"), (("exact", 0),)),
    "or": (("disjoint", 18),),
    "zext": (("nneg", 18),),
    "uitofp": (("nneg", 19),),
    "trunc": (("nuw", 19), ("nsw", 19)),
    "icmp": (("samesign", 20),),
    "getelementptr": (("inbounds", 0), ("nuw", 19)),
}
_FAST_MATH = ("nnan", "ninf", "nsz")
_REWRITING = ("reassoc", "arcp", "contract")
_WIDTHS = (8, 8, 8, 8, 8, 8, 8, 4, 4, 4, 2, 3, 5, 6, 7, 9, 16, 16, 32, 32, 32, 64, 13, 33, 1, 128, 12, 24)
_CLASSES = ("nan", "inf", "ninf", "pinf", "zero", "nzero", "pzero", "sub", "nnorm nsub nzero ninf", "nan inf")


@cache
def _compiled(expression: str) -> CodeType:
    return compile(expression.replace("[", "(").replace("]", ")"), "<idiom>", "eval")


def flags_of(opcode: str, type: str, release: int) -> tuple[str, ...]:
    """Those that it may have. `type` is that of its result, or of a comparison's operands."""
    if shape_of(type).is_float and opcode not in ("uitofp", "sitofp"):
        plain = opcode in ("bitcast", "freeze", "load") or opcode.endswith(("element", "vector"))
        return () if plain or (opcode in ("fpext", "fptrunc") and release < _FLOAT_CASTS) else _FAST_MATH
    return tuple(flag for flag, first in _FLAGS.get(opcode, ()) if release >= first)


class Style:
    """`main` is the width of most integers. With `lanes`, every number is a vector."""

    def __init__(self, rng: RandomSource, release: int, theme: str) -> None:
        self.rng, self.release = rng, release
        in_memory = theme == "memory"
        main = rng.among(8, 8, 16, 16, 32) if in_memory else rng.choice(_WIDTHS)
        self.main = main
        self.narrow = max(main // 2 if in_memory or rng.percent(60) else rng.between(1, main) - 1, 1)
        self.wide = 2 * main if in_memory or rng.percent(70) else main + rng.between(1, 2 * main)
        self.wide = max(self.wide, 256 * (not in_memory and rng.percent(3)))
        self.real, self.other_real = rng.shuffled(rng.among(("half", "float"), ("float", "double")))
        self.lanes = rng.among(2, 2, 2, 3, 4) * (theme in ("integers", "floats") and rng.percent(14))
        self.vector_lanes = self.lanes or rng.among(2, 2, 4, 4, 4, 3)
        self.element = self.real if theme == "vectors" and rng.percent(20) else f"i{main}"
        self.flag_percent = rng.among(0, 15, 30, 30, 55, 80)
        self.extra_uses = rng.among(0, 0, 0, 0, 12, 30)  # this and the rest are percentages
        self.promises = rng.among(0, 0, 0, 15, 45)
        self.noise = rng.among(0, 0, 6, 15)
        self._uneven = rng.among(0, 0, 40, 100) if self.lanes else 80
        self._holes, self._hole = rng.among(0, 0, 25), rng.among("poison", "poison", "undef")
        self._rewrites = rng.percent(2)
        self._bound: dict[tuple[str, int, bool], Any] = {}
        self.numbers: list[int] = []  # the integers so far

    def flags(self, opcode: str, type: str) -> list[str]:
        allowed, rng = flags_of(opcode, type, self.release), self.rng
        chosen = [each for each in allowed if rng.percent(self.flag_percent + 40 * (each == "inbounds"))]
        return [rng.choice(_REWRITING), *chosen] if self._rewrites and allowed == _FAST_MATH else chosen

    def _related(self, bits: int) -> int:
        rng = self.rng
        if self.numbers and rng.percent(50):
            x, y = rng.choice(self.numbers), rng.choice(self.numbers)
            power = 1 << x % bits
            return rng.among(
                x, x, x + 1, x - 1, -x, ~x, 2 * x, x >> 1, x + y, x - y, x * y, x ^ 1 << rng.below(bits),
                x & rng.below(1 << bits), x | rng.below(1 << bits), power, power - 1, -power, x << y % bits,
            )  # fmt: skip
        power = 1 << rng.below(bits)
        match rng.below(6):
            case 0 | 1:
                return rng.choice(corners(f"i{bits}"))
            case 2 | 3:
                return rng.among(power, power, power - 1, power - 1, -power, -power, ~power, power + 1)
            case 4:
                return rng.between(-8, 12)
        return rng.below(1 << bits)

    def _fresh(self, name: str, element: str) -> Any:
        rng, (_, _, bits, is_float) = self.rng, shape_of(element)
        if is_float:
            return real_of(rng.choice(corners(element)), bits)
        if name in "SR":
            number = rng.among(1, bits - 1, bits // 2, rng.below(bits), rng.below(bits), rng.below(bits))
        elif name in "PQM":
            number = (1 << rng.below(bits)) - (name == "M")
        else:
            number = rng.between(1, 4) if name == "L" else signed(self._related(bits) % (1 << bits), bits)
        self.numbers.append(number)
        return number

    def _lane(self, expression: str, element: str, lane: int) -> Lane:
        _, _, bits, is_float = shape_of(element)
        code, sign = _compiled(expression), 1 << bits - 1
        names: dict[str, Any] = {"W": bits, "N": self.narrow, "MIN": -sign, "MAX": sign - 1, "INF": math.inf}
        for name in (each for each in code.co_names if each not in names):
            if (key := (name, lane, is_float)) not in self._bound:
                self._bound[key] = self._fresh(name, element)
            names[name] = self._bound[key]
        try:
            value = eval(code, names)
            if is_float:
                return bits_of_real(float(value), bits)
            return (int(value) + (self.rng.among(1, -1) if self.rng.percent(self.noise) else 0)) % (1 << bits)
        except (TypeError, ValueError, OverflowError):  # it was meant for another type
            return self.rng.choice(corners(element))

    def constant(self, expression: str, type: str) -> str:
        count, element, bits, _ = shape_of(type)
        if not bits:
            return "null"
        lanes = [self._lane(expression, element, 0)] * (count or 1)
        if count and self.rng.percent(self._uneven):
            lanes[1:] = (self._lane(expression, element, at) for at in range(1, count))
        if count and self.rng.percent(2 * self._holes):
            lanes[self.rng.below(count)] = self._hole
        return spelt(type, lanes, self.release)

    def mask(self, places: list[int]) -> str:
        """Of a shuffle, with its type."""
        hole = "poison" if self.release >= _POISON_MASKS else "undef"
        type = f"<{len(places)} x i32>"
        lanes: list[Lane] = [hole if self.rng.percent(self._holes) else each for each in places]
        return f"{type} {spelt(type, lanes, self.release)}"

    def _span(self, element: str) -> tuple[str, str] | None:
        bits = shape_of(element).bits
        low = self.rng.among(0, 0, 1, self._related(bits))
        high = self.rng.among(bits, bits + 1, low + self.rng.between(1, 9), self._related(bits))
        ends = [spelt(element, [each % (1 << bits)], self.release) for each in (low, high)]
        return (ends[0], ends[1]) if bits > 1 and ends[0] != ends[1] else None

    def attribute(self, type: str) -> str:
        """Of a parameter or a result, and then a space. It is often none."""
        rng, (_, element, bits, is_float) = self.rng, shape_of(type)
        if not rng.percent(self.promises):
            return ""
        if rng.percent(35):
            return "noundef "
        if is_float:
            return f"nofpclass({rng.choice(_CLASSES)}) " * (self.release >= _NOFPCLASS)
        if not bits:
            return rng.among("nonnull ", "align 16 ", "dereferenceable(16) ", "align 8 dereferenceable(32) ")
        span = self.release >= _RANGE_ATTRIBUTE and self._span(element)
        return f"range({element} {span[0]}, {span[1]}) " if span else ""

    def metadata(self, type: str, is_load: bool) -> str:
        """Of a load or a call. It is often none."""
        lanes, element, bits, is_float = shape_of(type)
        is_integer = bits and not is_float and (not lanes or self.release >= _VECTOR_RANGES)
        span = self._span(element) if is_integer and self.rng.percent(self.promises) else None
        ranged = f", !range !{{{element} {span[0]}, {element} {span[1]}}}" if span else ""
        return ranged + ", !noundef !{}" * (is_load and self.rng.percent(self.promises // 2))
