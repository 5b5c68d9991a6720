"""Accesses of the same bytes with something between them that an optimiser must not overlook."""

from assay.oracle.generate.scope import Callee, Scope
from assay.oracle.generate.statements.calls import finish, invoke
from assay.oracle.generate.statements.control import sometimes
from assay.oracle.generate.statements.memory import access_op, load_or_store, stored_type
from assay.oracle.generate.statements.pointers import (
    bounded,
    displaced,
    new_slot,
    reach_of,
    reaching,
    some_pointer,
)
from assay.oracle.generate.traits import PLAIN, Reach
from assay.spec.ir.graph import Constant, Value
from assay.spec.ir.types import I8, I64, READ, WRITE, Type
from assay.spec.ops import table

_LARGE_FRAME = 1500  # bytes; no caller takes on so many by inlining


def _moved(s: Scope, base: Value, by: int) -> Value:
    at = s.emit("offset", base, Constant(I64, by)) if by else base
    return reaching(s, at, reach_of(s, base).moved(by, by))


def _writer(s: Scope, at: Value, type: Type, depth: int) -> tuple[Callee, dict[Value, Value]]:
    """A function that stores through its parameter, itself or by way of `depth` others."""
    inner = Scope(s.state, s.state.name("f"), s.rng, depth=s.depth + 1)
    param = reaching(inner, inner.add_param(at.type), reach_of(s, at)._replace(local=False))
    if "slots" in s.features and s.rng.percent(70):
        place = inner.emit("offset", new_slot(inner, _LARGE_FRAME), inner.at_most(I64, 1023))
        inner.emit("store", inner.constant(I8), place)
    if depth:
        invoke(inner, *_writer(inner, param, type, depth - 1))
    else:
        load_or_store(inner, param, type, True)
    return finish(inner), {param: at}


def clobber(s: Scope) -> None:
    """A write that only some paths make, or that a callee makes."""
    rng, type = s.rng, stored_type(s)
    if "slots" in s.features and rng.percent(40):  # of its own, so that it can be promoted
        at = reaching(s, new_slot(s, type.size), Reach(type.size, local=True))
        s.emit("store", s.operand(type, PLAIN), at)
    elif (base := some_pointer(s, 8, READ | WRITE)) is not None:
        at = displaced(s, base, type.size)
        load_or_store(s, at, type, rng.percent(50))
    else:
        return
    other = rng.choice([type, type, *(each for each in (I8, stored_type(s)) if each.size <= type.size)])
    target = _moved(s, at, rng.between(0, type.size - other.size))
    if "calls" in s.features and not s.pure and rng.percent(50):
        invoke(s, *_writer(s, target, other, rng.among(0, 0, 1)))
    elif rng.percent(50):
        sometimes(s, lambda: load_or_store(s, target, other, True))
    else:
        sometimes(s, lambda: sometimes(s, lambda: load_or_store(s, target, other, True)))
    load_or_store(s, at, type, False)


def update(s: Scope) -> None:
    """Read, modify and write, which a back end may do in one instruction."""
    rng, type = s.rng, s.rng.choice(s.style.integers)
    if type.bits == 1 or (base := some_pointer(s, 8, READ | WRITE)) is None:
        return
    at, other = displaced(s, base, type.size), s.operand(type)
    old = s.emit(access_op(s, table.LOAD, safe=True), at, type=type)
    new = s.emit(rng.among("add", "sub", "sub", "and", "or", "xor"), *rng.shuffled((old, other)))
    s.emit(access_op(s, table.STORE, safe=True), new, at)


def shift_bytes(s: Scope) -> None:
    """A copy onto itself, a little way up or down."""
    rng, base = s.rng, some_pointer(s, 16, READ | WRITE)
    if base is None:
        return
    by = rng.among(1, 3, 4, 8)
    most = reach_of(s, base).room - by
    size = rng.among(most, most, rng.between(1, most))
    length: Value = Constant(I64, size)
    if s.can_add_input() and rng.percent(40):
        length = s.emit("umin", s.input_from(I64, (size, most)), Constant(I64, most))
    s.emit("copy", *rng.shuffled((base, _moved(s, base, by))), length)
    load_or_store(s, _moved(s, base, max(0, by + size - I64.size)), I64, False)


def adjacent_accesses(s: Scope) -> None:
    """Checked accesses at small distances from one pointer. The furthest ends at the edge, or past it."""
    rng, base = s.rng, some_pointer(s, 16, READ | WRITE)
    if base is None or not s.can_add_input() or not (reach_of(s, base).fenced or "bounds" in s.features):
        return
    if not reach_of(s, base).fenced or ("bounds" in s.features and rng.percent(25)):
        base = bounded(s, base)
    room, places, offset = reach_of(s, base).room, [], 0
    for _ in range(rng.between(2, 4)):
        type = stored_type(s)
        if offset + type.size <= room:
            places.append((offset, type))
        offset += rng.among(0, type.size, type.size, 1)
    last = room - max(offset + type.size for offset, type in places)
    at = s.emit(
        "offset", base, s.input_from(I64, (last, last, 0), (last + 1, last + 1, last + rng.between(1, 8)))
    )
    writes, conditional = rng.among(0, 0, 50, 100), rng.among(0, 0, 60)
    for offset, type in places if rng.percent(70) else rng.shuffled(places):
        moved, write = s.emit("offset", at, Constant(I64, offset)) if offset else at, rng.percent(writes)
        if rng.percent(conditional):
            sometimes(s, lambda: load_or_store(s, moved, type, write, safe=False))  # noqa: B023
        else:
            load_or_store(s, moved, type, write, safe=False)
