"""Counted loops whose checks are affine in the counter, and pass by the narrowest margin.

This is where the removal, hoisting and versioning of checks go wrong. Some runs take one step too many.
"""

from __future__ import annotations

from collections.abc import Callable

from assay.oracle.generate.scope import Scope
from assay.oracle.generate.statements.control import MOST_REPEATS, counted_loop
from assay.oracle.generate.statements.memory import load_or_store, stored_type
from assay.oracle.generate.statements.pointers import reach_of, some_pointer
from assay.spec.ir.graph import Constant, Value
from assay.spec.ir.types import I64, READ, WRITE, Type


def _over(s: Scope, type: Type, low: int, high: int, risky: bool, body: Callable[[Value], None]) -> None:
    """Loop between two positive numbers. If `risky`, either end may be an input that overshoots."""
    rng = s.rng
    step = rng.among(1, 1, 1, -1, -1, 2)
    first, last = (low + (high - low) % step, high) if step > 0 else (high, low)
    inclusive, sign = rng.percent(40), rng.among("u", "s")
    predicate = sign + ("l" if step > 0 else "g") + ("e" if inclusive else "t")
    stop = last + (0 if inclusive else step // abs(step))
    start: Value = Constant(type, first)
    limit: Value = Constant(type, stop)
    if risky and rng.percent(80):
        limit = s.input_from(type, (stop, stop, stop - step, first - step), (stop + step,))
    if risky and rng.percent(35):
        start = s.input_from(type, (first, first, last), (first - step,))
    counted_loop(s, start, limit, step, predicate, high - low + 1, body)


def array_loop(s: Scope) -> None:
    rng, type = s.rng, stored_type(s)
    write = rng.percent(50)
    base = some_pointer(s, 8, WRITE if write else READ)
    if base is None or s.repeats > MOST_REPEATS:
        return
    reach = reach_of(s, base)
    counter = rng.among(I64, *(each for each in s.style.integers if each.bits >= 16))
    stride = rng.among(type.size, type.size, 1, 8)
    last = (reach.room - type.size) // stride
    span = min(last, rng.between(1, 5))
    least = rng.among(0, last - span, last - span)  # the elements touch one end of the array, or the other
    low = rng.among(least, least, least + 1, least + 3, 2)
    low += 2 * (low < 2)  # so that a step too far downwards cannot wrap
    backwards, risky = rng.percent(15), reach.fenced and s.can_add_input(2) and rng.percent(75)
    mode = rng.among("", "", ".checked.s", *[".unchecked.s"] * ("unchecked" in s.features and not risky))

    def body(index: Value) -> None:
        if backwards:
            index = s.emit(f"sub{mode}", Constant(counter, least + span + low), index)
        elif low != least:
            index = s.emit(f"add{mode}", index, Constant(counter, least - low))
        narrow = rng.percent(40)
        index = index if narrow else s.convert(index, I64)
        if stride > 1:
            name, amount = rng.among(("mul", stride), ("shl", stride.bit_length() - 1))
            index = s.emit(name, index, Constant(index.type, amount))
        at = s.note(s.emit("offset", base, s.convert(index, I64)), s.traits(base))
        load_or_store(s, at, type, write, safe=not risky and rng.percent(50))

    _over(s, counter, low, low + span, risky, body)


def overflow_loop(s: Scope) -> None:
    rng = s.rng
    type = rng.choice(s.style.integers)
    if type.bits == 1 or s.repeats > MOST_REPEATS:
        return
    low, sign = rng.between(2, 9), rng.among("s", "u")
    high, top = low + rng.between(1, 4), type.mask >> (sign == "s")
    name, other = rng.among(("add", top - high), ("mul", top // high), ("sub", low))

    def body(counter: Value) -> None:
        s.offer(s.emit(f"{name}.checked.{sign}", counter, Constant(type, other)))

    _over(s, type, low, high, s.can_add_input(2) and rng.percent(70), body)
