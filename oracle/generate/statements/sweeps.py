"""Counted loops whose checks are affine in the counter, and pass by the narrowest margin.

This is where the removal, hoisting and versioning of checks go wrong. Some runs take one step too many.
"""

from __future__ import annotations

from collections.abc import Callable

from assay.oracle.generate.scope import Scope
from assay.oracle.generate.statements.control import MOST_REPEATS, counted_loop
from assay.oracle.generate.statements.memory import stored_type, touch
from assay.oracle.generate.statements.pointers import reach_of, some_pointer
from assay.spec.ir.graph import Constant, Value
from assay.spec.ir.types import I64, READ, WRITE, Type


def _over(s: Scope, type: Type, low: int, high: int, risky: bool, body: Callable[[Value], None]) -> None:
    """Loop between two positive numbers. If `risky`, either end may be an input that overshoots."""
    dice = s.dice
    step = dice.among(1, 1, 1, -1, -1, 2)
    first, last = (low + (high - low) % step, high) if step > 0 else (high, low)
    inclusive, sign = dice.percent(40), dice.among("u", "s")
    predicate = sign + ("l" if step > 0 else "g") + ("e" if inclusive else "t")
    stop = last + (0 if inclusive else step // abs(step))
    start: Value = Constant(type, first)
    limit: Value = Constant(type, stop)
    if risky and dice.percent(80):
        limit = s.dial(type, (stop, stop, stop - step, first - step), (stop + step,))
    if risky and dice.percent(35):
        start = s.dial(type, (first, first, last), (first - step,))
    counted_loop(s, start, limit, step, predicate, high - low + 1, body)


def array_sweep(s: Scope) -> None:
    dice, type = s.dice, stored_type(s)
    write = dice.percent(50)
    base = some_pointer(s, 8, WRITE if write else READ)
    if base is None or s.repeats > MOST_REPEATS:
        return
    reach = reach_of(s, base)
    counter = dice.among(I64, *(each for each in s.style.integers if each.bits >= 16))
    stride = dice.among(type.size, type.size, 1, 8)
    last = (reach.room - type.size) // stride
    span = min(last, dice.between(1, 5))
    least = dice.among(0, last - span, last - span)  # the elements touch one end of the array, or the other
    low = dice.among(least, least, least + 1, least + 3, 2)
    low += 2 * (low < 2)  # so that a step too far downwards cannot wrap
    backwards, risky = dice.percent(15), reach.fenced and s.can_aim(2) and dice.percent(75)
    mode = dice.among("", "", ".checked.s", *[".unchecked.s"] * ("unchecked" in s.features and not risky))

    def body(index: Value) -> None:
        if backwards:
            index = s.emit(f"sub{mode}", Constant(counter, least + span + low), index)
        elif low != least:
            index = s.emit(f"add{mode}", index, Constant(counter, least - low))
        narrow = dice.percent(40)
        index = index if narrow else s.convert(index, I64)
        if stride > 1:
            name, amount = dice.among(("mul", stride), ("shl", stride.bit_length() - 1))
            index = s.emit(name, index, Constant(index.type, amount))
        at = s.note(s.emit("offset", base, s.convert(index, I64)), s.traits(base))
        touch(s, at, type, write, safe=not risky and dice.percent(50))

    _over(s, counter, low, low + span, risky, body)


def overflow_sweep(s: Scope) -> None:
    dice = s.dice
    type = dice.choice(s.style.integers)
    if type.bits == 1 or s.repeats > MOST_REPEATS:
        return
    low, sign = dice.between(2, 9), dice.among("s", "u")
    high, top = low + dice.between(1, 4), type.mask >> (sign == "s")
    name, other = dice.among(("add", top - high), ("mul", top // high), ("sub", low))

    def body(counter: Value) -> None:
        s.offer(s.emit(f"{name}.checked.{sign}", counter, Constant(type, other)))

    _over(s, type, low, high, s.can_aim(2) and dice.percent(70), body)
