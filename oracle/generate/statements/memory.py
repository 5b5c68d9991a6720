"""Accesses. An unchecked one stays within the pointer's reach; a checked one may be aimed past it.

Poison and host pointers are stored only in cells, which no other pointer reaches, so whatever is
loaded from anywhere else is a plain number.
"""

from __future__ import annotations

from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.statements.arithmetic import clamped
from assay.oracle.generate.statements.control import join, sometimes
from assay.oracle.generate.statements.pointers import (
    address,
    bounded,
    constant_space,
    displaced,
    fattened,
    granted,
    new_slot,
    paged_space,
    reach_of,
    some_pointer,
    some_space,
)
from assay.oracle.generate.traits import ANYTHING, OPEN_NAN, PLAIN
from assay.spec.features import features_of_op
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.module import PAGE, Global, Space
from assay.spec.ir.types import CODE, I1, I8, I32, I64, READ, WRITE, Type, pointer
from assay.spec.ops import table
from assay.spec.ops.opcode import Mode, Op, Opcode


def stored_type(s: Scope) -> Type:
    type = s.style.type(s.rng) if s.rng.percent(70) else s.rng.choice(s.style.types)
    return I8 if type is I1 else type


def stored_value_type(s: Scope) -> Type:
    """It may be a vector's."""
    return s.style.vector(s.rng) if s.style.vectors and s.rng.percent(60) else stored_type(s)


def access_op(s: Scope, opcode: Opcode, *, safe: bool, invariant: bool = False, fat: bool = False) -> Op:
    """`safe` says that the access cannot fail, and `fat` that it is of more than one word."""
    found = [
        op
        for op in opcode.ops
        if features_of_op(op) <= s.features and (safe or op.mode is not Mode.UNCHECKED)
        if invariant >= op.invariant and not (op.volatile and (fat or s.pure))
        for _ in range(1 if op.volatile else 6 if op.invariant else 3)
    ]
    return s.rng.choice(found)


def load_or_store(s: Scope, at: Value, type: Type, write: bool, *, safe: bool = True) -> None:
    if write:
        s.emit(access_op(s, table.STORE, safe=safe, fat=type.is_vector), s.operand(type, PLAIN), at)
        return
    invariant = safe and reach_of(s, at).invariant
    loaded = s.emit(
        access_op(s, table.LOAD, safe=safe, invariant=invariant, fat=type.is_vector), at, type=type
    )
    wider = s.rng.choice(s.style.integers)
    s.offer(s.convert(loaded, wider) if type.is_int and s.rng.percent(30) else loaded)


def access(s: Scope) -> None:
    rng, type = s.rng, stored_value_type(s)
    write = rng.percent(50)
    if (base := some_pointer(s, type.size, WRITE if write else READ)) is not None:
        load_or_store(s, displaced(s, base, type.size), type, write)


def overlap(s: Scope) -> None:
    """An access, something that may or may not change its bytes, and the access again."""
    rng, type, other = s.rng, stored_value_type(s), stored_value_type(s)
    base = some_pointer(s, max(8, type.size, other.size), READ | WRITE)
    if base is None:
        return
    at = displaced(s, base, type.size)
    load_or_store(s, at, type, rng.percent(60))
    reach = reach_of(s, at)
    by = rng.between(max(-other.size, -reach.back), max(min(type.size, reach.room - other.size), -reach.back))
    if rng.percent(50) and by + other.size <= reach.room:
        s.emit(
            access_op(s, table.STORE, safe=True, fat=other.is_vector),
            s.operand(other, PLAIN),
            s.emit("offset", at, Constant(I64, by)),
        )
    elif rng.percent(50):
        load_or_store(s, displaced(s, base, other.size), other, rng.percent(75))
    s.body(rng.among(0, 0, 1, 2))
    load_or_store(s, at, type if rng.percent(75) or other.size > reach.room else other, rng.percent(20))


def _past(s: Scope, at: Value, size: int) -> Value:
    """A distance from a fenced pointer: an input, at or just beyond either end of its reach."""
    reach = reach_of(s, at)
    last = reach.room - size
    far = s.rng.among(1 << 32, 1 << 63, -size, (1 << 63) - 1, 1 << 31)
    type = s.rng.among(I64, *(each for each in s.style.integers if each.bits >= 16))
    if s.rng.percent(30):  # a range that an analysis can see, and that is just one too wide
        distance = clamped(s, s.input_from(type, (last, 0), (last + 1,)), last + 1)
    elif type is I64:
        distance = s.input_from(I64, (last, last, 0, -reach.back), (last + 1, last + 1, -reach.back - 1, far))
    else:
        distance = s.input_from(type, (last, 0), (last + 1, last + 1, -1))
    return s.convert(distance, I64)


def risky_access(s: Scope) -> None:
    """Checked accesses that some runs push out of bounds, perhaps under a test that nearly prevents it."""
    rng, type = s.rng, stored_value_type(s)
    write = rng.percent(50)
    base = some_pointer(s, 8, WRITE if write else READ)
    if base is None or not s.can_add_input():
        return
    if not reach_of(s, base).fenced:
        if "bounds" not in s.features:
            return
        base = bounded(s, base)
    reach, extra = reach_of(s, base), rng.among(0, 0, 1, type.size)
    if reach.room < type.size:
        return
    extra = min(extra, reach.room - type.size)
    distance = _past(s, base, type.size + extra)
    skipped, after, mark = None, s.block, len(s.visible)
    if rng.percent(25):
        limit = Constant(I64, reach.room - type.size - extra + rng.among(0, 1, 1, 2))
        inside, after = s.add_block(), s.add_block()
        skipped = s.leave(
            s.emit(rng.among("icmp.ult", "icmp.ule", "icmp.slt"), distance, limit), inside, after
        )
        s.block = inside
    at = s.emit("offset", base, distance)
    load_or_store(s, at, type, write, safe=False)
    if extra:  # a second check, which may be merged with the first only if nothing shows it
        both = reach.rights == READ | WRITE
        load_or_store(
            s,
            s.emit("offset", at, Constant(I64, extra)),
            type,
            rng.percent(50) if both else write,
            safe=False,
        )
    if skipped is not None:
        join(s, after, [skipped, s.leave(after)], mark)


def near_the_end(s: Scope) -> None:
    """Accesses at 32-bit addresses, as WebAssembly makes them. Each value is used after some others."""
    if s.pure or not s.can_add_input() or I32 not in s.style.types:
        return
    rng, space, loaded = s.rng, paged_space(s), []
    is_narrowed = rng.percent(20)  # one load, of which only the first byte is used
    types = [I32] if is_narrowed else [stored_value_type(s) for _ in range(rng.between(1, 4))]
    offsets = [rng.among(0, 0, 1, 4, 24) for _ in types]
    last = PAGE - max(type.size + offset for type, offset in zip(types, offsets, strict=True))
    failing = (last + 1, last + 1, last + 2, PAGE - 1, PAGE, space.max, -1, 1 << 31)
    scale, bias, is_sum = rng.below(4), rng.among(0, 0, 8, -8, 1 << 31), rng.percent(50)

    def setter(rng: RandomSource, fail: bool) -> list[int]:
        """The sum often wraps. If the access fails, so does a later division."""
        step = rng.among(0, 1, -1, 5000, 1 << 30, 1 << 31) * is_sum
        address = rng.choice(failing if fail else (last, last, last - 8, 0))
        return [address - bias - (step << scale) & I32.mask, step & I32.mask, int(not fail)]

    base, step, divisor = s.add_inputs([I32, I32, I32], setter)
    for type, offset in zip(types, offsets, strict=True):
        wraps = rng.percent(50)
        terms: list[Value] = [Constant(I32, bias + offset * wraps & I32.mask)]
        if is_sum:
            terms.append(s.emit("shl", step, Constant(I32, scale)) if scale else step)
        start: Value = base
        for term in rng.shuffled(terms):
            start = s.emit("add", start, term)
        wide = s.emit("zext", start, type=I64)
        if rng.percent(8):  # far beyond the guard pages, if it fails
            beyond = s.emit("zext", s.emit("xor", divisor, Constant(I32, 1)), type=I64)
            wide = s.emit("add", wide, s.emit("shl", beyond, Constant(I64, rng.among(32, 33, 40))))
        at = s.emit("addr", space, wide)
        at = s.emit("offset", at, Constant(I64, offset)) if offset and not wraps else at
        if is_narrowed:
            s.offer(s.emit("and", s.emit("load", at, type=type), Constant(type, 0xFF)))
        elif rng.percent(25):
            s.emit("store", s.operand(type, PLAIN), at)
        else:
            loaded.append((s.emit("load", at, type=type), at))
    s.body(rng.among(0, 0, 0, 1))
    for value, at in rng.shuffled(loaded):
        if value.type.is_int and value.type is not I1 and rng.percent(20):
            quotient = s.emit("udiv", Constant(I32, 100), divisor)
            value = s.emit("xor", value, s.convert(quotient, value.type))
        if value.type.lane.is_int and rng.percent(75):
            mask = Constant(value.type, value.type.repeated(rng.among(1, 0xFF)))
            value = s.emit(
                rng.among("and", "and", "add"),
                value,
                mask if rng.percent(50) else s.operand(value.type, PLAIN),
            )
            if rng.percent(30):
                s.emit("store", value, at)
                continue
        if rng.percent(85):
            s.offer(s.convert(value, I8) if value.type.is_int and rng.percent(25) else value)


def forbidden_access(s: Scope) -> None:
    """An access that the pointer's rights deny, on a path that few runs take."""
    base = some_pointer(s, 8)
    if base is None or not s.can_add_input():
        return
    if "capabilities" in s.features:
        base = granted(s, base)
    reach = reach_of(s, base)
    if reach.promised or reach.rights == READ | WRITE:
        return

    def denied() -> None:
        beyond = reach.fenced and s.rng.percent(40)  # out of bounds as well, so the order of the checks shows
        at = s.emit("offset", base, Constant(I64, 1 << 20)) if beyond else base
        load_or_store(s, at, stored_type(s), not reach.rights & WRITE, safe=False)

    sometimes(s, denied, s.input_from(I1, (0,), (1,)))


def block_operation(s: Scope) -> None:
    rng = s.rng
    target = some_pointer(s, 1, WRITE)
    source = target if rng.percent(40) else some_pointer(s, 1, READ)
    if target is None:
        return
    copying = source is not None and bool(reach_of(s, source).rights & READ) and rng.percent(65)
    ends = [displaced(s, each, 1) for each in (target, source)[: 1 + copying] if each is not None]
    room = min(reach_of(s, each).room for each in ends)
    kind = rng.below(4)
    if kind == 0 and s.can_add_input() and all(reach_of(s, each).fenced for each in ends):
        length: Value = s.input_from(
            I64, (room, room, 0, room // 2), (room + 1, room + 1, -1, 1 << 63, 1 << 32)
        )
    else:
        length = (
            s.index(room) if kind == 1 else Constant(I64, min(room, rng.among(0, 1, 3, 8, 16, room, room)))
        )
    if copying:
        s.emit("copy", *ends, length)
    else:
        s.emit("fill", ends[0], s.operand(I8), length)
    if rng.percent(60) and reach_of(s, ends[0]).rights & READ:
        load_or_store(s, ends[0], I64 if room >= 8 else I8, False)


def growth(s: Scope) -> None:
    if s.pure:
        return
    rng, space = s.rng, some_space(s, growing=s.rng.percent(85))
    spare = space.max - space.size
    if rng.percent(40):
        s.offer(s.emit("size", space))
    amount = (
        s.index(9) if rng.percent(40) else Constant(I64, rng.among(0, 1, 8, spare, spare + 1, -1, 1 << 63))
    )
    if space.paged:
        amount = s.emit("shl", amount, Constant(I64, PAGE.bit_length() - 1))
    s.offer(s.emit("grow", space, amount))
    if rng.percent(70):
        type = stored_type(s)
        last = s.emit("addr", space, s.emit("sub", s.emit("size", space), Constant(I64, type.size)))
        load_or_store(s, last, type, not space.readonly and rng.percent(50), safe=False)


def cell(s: Scope) -> None:
    """A variable in a slot, as a front end would keep it."""
    rng = s.rng
    if s.cells and rng.percent(75):
        slot, type, traits = rng.choice(s.cells)
        if rng.percent(50):
            s.offer(s.note(s.emit(access_op(s, table.LOAD, safe=True, fat=True), slot, type=type), traits))
        elif (value := s.like(type, traits)) is not None:
            s.emit(access_op(s, table.STORE, safe=True, fat=True), value, slot)
        return
    kept = some_pointer(s) if rng.percent(25) else None
    if kept is None or kept.type.cap:
        traits = ANYTHING if rng.percent(15) else OPEN_NAN
        kept = s.operand(stored_value_type(s), traits)
        traits = traits._replace(nan=kept.type.lane.is_float)
    else:
        traits = s.traits(kept)
    slot = new_slot(s, kept.type.size)
    s.emit("store", kept, slot)
    s.cells.append((slot, kept.type, traits))
    s.body(rng.between(1, 6))
    s.cells.pop()
    s.offer(s.note(s.emit("load", slot, type=kept.type), traits))


def _home(s: Scope, type: Type) -> tuple[Value, Space | None]:
    """Somewhere that a value of this type can be kept for a moment."""
    if type.is_host or ("slots" in s.features and not type.cap and s.rng.percent(30)):
        return new_slot(s, type.size), None
    space = some_space(s, tagged=type.cap)
    return address(s, space, type.size + 8), space


def round_trip(s: Scope, value: Value) -> Instruction | None:
    """Store a pointer and load it again. A capability may lose its tag in between, in some runs."""
    rng, type = s.rng, value.type
    if s.pure or (type.is_host and type.cap) or not (type.is_host or "spaces" in s.features):
        return None
    home, space = _home(s, type)
    if space is not None and (space.readonly or reach_of(s, home).room < type.size):
        return None
    s.emit(access_op(s, table.STORE, safe=True, fat=type.is_fat), value, home)
    if space is None and "block_memory" in s.features and rng.percent(30):
        home, old = new_slot(s, type.size), home
        s.emit("copy", home, old, Constant(I64, type.size))
    if type.cap and s.can_add_input() and rng.percent(50):
        # Writing back a byte changes nothing but the tag. Any other run touches the bytes beside it.
        beside = [type.size] * (reach_of(s, home).room > type.size) + [-1] * (reach_of(s, home).back > 0)
        at = s.emit(
            "offset", home, s.input_from(I64, beside or [0], (0, type.size - 1, rng.below(type.size)))
        )
        s.emit("store", s.emit("load", at, type=I8), at)
        loaded = s.emit(access_op(s, table.LOAD, safe=True, fat=True), home, type=type)
        if (reach := reach_of(s, value)).rights and reach.room:
            load_or_store(s, loaded, I8, not reach.rights & READ, safe=False)
        return None
    loaded = s.emit(access_op(s, table.LOAD, safe=True, fat=type.is_fat), home, type=type)
    s.note(loaded, s.traits(value))
    return loaded


def stored_pointer(s: Scope) -> None:
    base = some_pointer(s, 8)
    if base is None or (loaded := round_trip(s, fattened(s, base))) is None:
        return
    s.offer(loaded)
    if reach_of(s, loaded).rights:
        load_or_store(s, loaded, I8, not reach_of(s, loaded).rights & READ)


def constant_entry(s: Scope) -> None:
    """A read from memory that never changes, as from a vtable. A pointer from there is only looked at."""
    rng = s.rng
    if s.pure:
        return
    shape = ("bounds" in s.features and rng.percent(50), "capabilities" in s.features and rng.percent(50))
    kinds = [stored_value_type(s), pointer(some_space(s).name, *shape)] * 2 + [CODE] * (
        "indirect_calls" in s.features
    )
    type = rng.choice(kinds)
    op = access_op(s, table.LOAD, safe=True, invariant=True, fat=type.size > 8)
    loaded = s.emit(op, address(s, constant_space(s), type.size), type=type)
    s.offer(
        loaded
        if type.lane.is_number
        else s.emit("length" if type.bounds and rng.percent(50) else "ptrtoint", loaded)
    )


def null_pointer(s: Scope) -> None:
    """Zero bytes load as `null`."""
    rng = s.rng
    if s.pure or "globals" not in s.features:
        return
    type = pointer(None, "bounds" in s.features and rng.percent(40))
    zeros = s.state.module.globals.setdefault(
        "zeros", Global("zeros", type.having(bounds=True, cap=False).size)
    )
    loaded = s.emit(access_op(s, table.LOAD, safe=True, invariant=True, fat=type.is_fat), zeros, type=type)
    s.offer(s.emit("icmp.eq", loaded, Constant(type, 0)))
