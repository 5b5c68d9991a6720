"""Loops whose branches, cases, callees and addresses change from turn to turn.

They are for whatever carries a fact from one place or turn to another: a trace's guards, the second copy
of a loop, ranges around a cycle. The body keeps asking about the same few values, the previous turn's
among them, so that one answer nearly settles the next. Every answer and every path goes into a digest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from assay.oracle.generate.boundaries import near, number
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.series import ValueSet, consecutive, scattered, series
from assay.oracle.generate.statements.calls import MOST_DEPTH, arguments_for, returning
from assay.oracle.generate.statements.control import MOST_REPEATS, add_phi, counter_type
from assay.oracle.generate.statements.memory import access_op
from assay.oracle.generate.statements.pointers import new_slot, reach_of, reaching, some_pointer
from assay.oracle.generate.statements.table_loops import bits_of
from assay.oracle.generate.traits import PLAIN, Reach
from assay.spec.ir.graph import Block, Constant, Value
from assay.spec.ir.module import Data, Space
from assay.spec.ir.types import I1, I8, I64, READ, WRITE, Type
from assay.spec.ops import table

_STARTS = 4  # rows of a table at which a run may begin
_LOOP_SLOTS = 3  # of the tape, for the instructions that make a loop go round
_TWO_ENTRIES = 25  # percent of loops
_UNDER_PRESSURE = 7  # percent of these loops
_LONG = (
    15  # percent of these loops: they hold a good part of the program, for long traces with many live values
)


@dataclass
class _Body:
    """What the steps of a loop work on, there or in a function that it calls."""

    s: Scope
    digest: Value
    turn: Value
    turns: ValueSet
    subjects: Sequence[Value]  # the first is this turn's
    spread: ValueSet

    def mix(self, value: Value) -> None:
        s = self.s
        self.digest = s.emit(
            s.rng.among("xor", "add", "sub"), self.digest, bits_of(s, value, self.digest.type)
        )

    def mark_path(self) -> None:
        """Make it matter that this place was reached, and when."""
        s, type = self.s, self.digest.type
        odd = Constant(type, 2 * s.rng.between(1, 60) + 1)
        self.digest = s.emit(s.rng.among("mul", "add", "rotl", "xor"), self.digest, odd)

    def run(self, slots: int, only: Callable[[_Body], None] | None = None) -> None:
        """Emit steps from the next slots. What they offer is out of reach afterwards."""
        s, mark = self.s, len(self.s.visible)
        for _ in s.slots(slots):
            (only or s.rng.choice(_STEPS))(self)
        for value in s.unused(s.visible[mark:]):
            if not s.traits(value).poison:
                self.mix(value)
        del s.visible[mark:]

    def subject(self) -> Value:
        rng = self.s.rng
        return self.subjects[0] if rng.percent(40) else rng.choice(self.subjects)

    def integer(self) -> tuple[Value, ValueSet]:
        return (self.subject(), self.spread) if self.spread.type.is_int else (self.turn, self.turns)

    def test(self, value: Value | None = None) -> Value:
        s, rng = self.s, self.s.rng
        if value is None and rng.percent(12):
            return _turn_test(s, self.turn, self.turns)
        left, type = value or self.subject(), self.spread.type
        right: Value = Constant(type, near(rng, rng.choice(self.spread.marks), type))
        if rng.percent(20) and (other := rng.choice(self.subjects)) is not left:
            right = other
        elif type.is_int and rng.percent(15) and (resized := counter_type(s)) is not type:
            bits = near(rng, type.signed(rng.choice(self.spread.marks)), resized)
            left, right = s.convert(left, resized), Constant(resized, bits)
        operands = (left, right) if rng.percent(85) else (right, left)
        return s.emit(rng.choice((table.FCMP if type.is_float else table.ICMP).ops), *operands)

    def low_bits(self, mask: int) -> Value:
        """An offset that changes with the turn."""
        s = self.s
        value = self.turn if s.rng.percent(60) else self.integer()[0]
        return s.emit("and", s.convert(value, I64), Constant(I64, mask))


def _turn_test(s: Scope, turn: Value, turns: ValueSet) -> Value:
    """A condition that holds until some turn, or on one turn, or periodically."""
    rng, type = s.rng, turn.type
    if rng.percent(50):
        return s.emit(
            rng.among("icmp.ult", "icmp.sgt", "icmp.ne"), turn, Constant(type, rng.choice(turns.marks))
        )
    name, amount = rng.among(("and", 1), ("and", 2), ("and", 3), ("urem", 3))
    return s.emit("icmp.ne", s.emit(name, turn, Constant(type, amount)), Constant(type, 0))


# Steps.


def _retest(b: _Body) -> None:
    s, type = b.s, b.spread.type
    if type.is_int and s.rng.percent(15):
        b.mix(s.emit(s.rng.among("ashr", "lshr"), b.subject(), Constant(type, type.bits - 1)))
    else:
        b.mix(b.test())


def _ordinary(b: _Body) -> None:
    b.s.state.statement(b.s)


def _arms(b: _Body, arms: Sequence[Block], after: Block, fill: Callable[[], object]) -> None:
    s, digest = b.s, b.digest
    ends = [(digest, s.block)] * (after in s.block.successors)
    for arm in arms:
        s.block, b.digest = arm, digest
        b.mark_path()
        fill()
        s.emit("br", after)
        ends.append((b.digest, s.block))
    s.block, b.digest = after, _phi(s, after, ends)


def _phi(s: Scope, block: Block, incoming: Sequence[tuple[Value, Block]]) -> Value:
    phi = add_phi(s, block, incoming[0][0].type, PLAIN)
    for value, source in incoming:
        phi.add_incoming(value, source)
    return phi


def _guard(b: _Body) -> None:
    s, rng = b.s, b.s.rng
    test = b.test(b.subjects[0] if rng.percent(60) else None)
    if rng.percent(12):
        test = s.emit(rng.among("and", "or", "xor"), test, b.test())
    arms, after = [s.add_block() for _ in range(rng.among(1, 1, 2))], s.add_block()
    s.emit("br", test, *rng.shuffled([*arms, after][:2]))

    def fill() -> None:
        if rng.percent(60):
            _retest(b)
        b.run(rng.among(0, 1, 1, 2))

    s.skip(len(arms))
    _arms(b, arms, after, fill)


def _live_values(b: _Body, count: int) -> list[Value]:
    """Values that change with the turn, and that cannot be computed again cheaply."""
    s, rng, held = b.s, b.s.rng, [b.digest]
    for _ in range(count):
        other = rng.choice([*held[:-1], Constant(b.digest.type, 2 * rng.between(1, 60) + 1)])
        held.append(s.emit(rng.among("add", "sub", "mul", "rotl"), held[-1], other))
    s.skip(count // 3)
    return held[1:]


def _register_pressure(b: _Body) -> None:
    """More values than registers, live across a branch whose arms need yet more."""
    s, rng = b.s, b.s.rng
    held, arms, after = _live_values(b, rng.between(12, 16)), [s.add_block(), s.add_block()], s.add_block()

    def gather(values: Sequence[Value]) -> None:
        for value in rng.shuffled(values):
            b.mix(value)

    s.emit("br", _turn_test(s, b.turn, b.turns), *arms)
    _arms(b, arms, after, lambda: gather(_live_values(b, rng.between(0, 4))))
    gather(held)


def _switch(b: _Body) -> None:
    s, rng = b.s, b.s.rng
    value, spread = b.integer()
    reach, share = rng.among(1, 2, 4), rng.among(40, 60, 85)
    around = [mark + step for mark in spread.marks for step in range(-reach, reach + 1)]
    drawn = (each & spread.type.mask for each in (*around, *spread.values) if rng.percent(share))
    cases = tuple(dict.fromkeys(drawn))
    arms, after = [s.add_block() for _ in range(min(rng.between(2, 3), len(cases) + 1))], s.add_block()
    rest = [rng.choice([*arms, after]) for _ in range(len(cases) + 1 - len(arms))]
    s.emit("switch", value, *rng.shuffled([*arms, *rest]), attr=cases)
    s.skip(1)
    _arms(b, arms, after, lambda: b.run(rng.among(0, 0, 1)))


def _passing_up_to(b: _Body, value: Value, edge: int, signed: bool, upwards: bool) -> None:
    """A check that fails beyond `edge`, or as near to that as one operation can."""
    top = value.type.mask >> signed
    name, amount = ("add", top - edge) if upwards else ("sub", edge + (top + 1) * signed)
    b.mix(b.s.emit(f"{name}.checked.{'us'[signed]}", value, Constant(value.type, min(amount, top))))


def _check(b: _Body) -> None:
    """It passes on every usual value, and on no more."""
    (value, spread), signed, upwards = b.integer(), b.s.rng.percent(50), b.s.rng.percent(50)
    _passing_up_to(b, value, spread.ends(signed)[upwards], signed, upwards)


def _guarded_check(b: _Body, leaky: bool = False) -> None:
    """A check under a guard that makes it redundant. A `leaky` guard is one off, or of another turn."""
    s, rng, (value, spread) = b.s, b.s.rng, b.integer()
    type, signed, upwards = spread.type, rng.percent(50), rng.percent(60)
    bits = rng.choice(spread.values)
    edge, tested = type.signed(bits) if signed else bits, value
    if leaky and value in b.subjects and len(b.subjects) > 1 and rng.percent(80):
        tested, value = b.subjects[:2]
    elif leaky:
        edge += -1 if upwards else 1
    predicate = "us"[signed] + ("le" if upwards else "ge")
    inside, after = s.add_block(), s.add_block()
    s.emit("br", s.emit(f"icmp.{predicate}", tested, Constant(type, bits)), inside, after)
    s.skip(1)
    _arms(b, [inside], after, lambda: _passing_up_to(b, value, edge, signed, upwards))


def _aliased_accesses(b: _Body) -> None:
    """A place that stays where it is, read around a write that reaches it on some turns, or in part."""
    s, rng = b.s, b.s.rng
    base = some_pointer(s, 16, READ | WRITE)
    if base is None:
        return
    seen, written = counter_type(s), counter_type(s)
    watched = s.emit("offset", base, Constant(I64, rng.below(8)))

    def watch() -> None:
        if rng.percent(80):
            b.mix(s.emit(access_op(s, table.LOAD, safe=True), watched, type=seen))

    watch()
    at = s.emit("offset", base, b.low_bits(7) if rng.percent(60) else Constant(I64, rng.below(9)))
    if "block_memory" in s.features and rng.percent(12):
        s.emit("fill", at, s.convert(b.digest, I8), b.low_bits(7))
    else:
        s.emit(access_op(s, table.STORE, safe=True), s.convert(b.digest, written), at)
    s.skip(2)
    b.run(rng.among(0, 0, 1))
    watch()


def _handler(b: _Body, inner: Scope, pointer: Value | None) -> None:
    """The body of a function. It may keep its digest in a slot, which it may pass to a callee."""
    s, rng = b.s, b.s.rng
    digest, turn, *subjects = inner.function.params[: 2 + len(b.subjects)]
    own = replace(b, s=inner, digest=digest, turn=turn, subjects=subjects)
    inner.offer(subjects[0])
    own.mark_path()
    if pointer is not None:
        param = inner.function.params[2 + len(subjects)]
        inner.offer(reaching(inner, param, reach_of(s, pointer)._replace(local=False)))
        inner.emit("store", own.digest, inner.emit("offset", param, Constant(I64, rng.below(8))))
    slot = new_slot(inner, rng.among(16, 24, 136)) if "slots" in s.features and rng.percent(50) else None
    if slot is not None:
        for at in (slot, inner.emit("offset", slot, Constant(I64, 8))):
            inner.emit("store", inner.convert(digest, I64), at)
        inner.offer(reaching(inner, slot, Reach(16, local=True)))
        inner.skip(1)
        if rng.percent(35):
            _dispatch(own, slot)
    own.run(rng.among(0, 1, 1, 2))
    if slot is not None:
        own.mix(inner.emit("load", inner.emit("offset", slot, own.low_bits(7)), type=I64))
    inner.visible = [own.digest]


def _dispatch(b: _Body, pointer: Value | None = None) -> None:
    """A call of one of several functions. Each takes the inputs that any of them needs."""
    s, rng = b.s, b.s.rng
    if "calls" not in s.features or s.depth >= MOST_DEPTH:
        return
    if pointer is None and rng.percent(25):
        pointer = some_pointer(s, 16, READ | WRITE)
    given = [b.digest, b.turn, *b.subjects, *([pointer] if pointer else [])]
    family: list[Scope] = []
    for _ in range(rng.among(1, 2, 2, 2, 3) if "indirect_calls" in s.features else 1):
        inner = Scope(s.state, s.state.name("f"), rng, depth=s.depth + 1)
        inner.end, inner.repeats = s.end, s.repeats
        for value in given:
            inner.add_param(value.type)
        for entry_input in family[-1].entry_inputs if family else ():
            inner.param_for(entry_input)
        s.skip(1)
        _handler(b, inner, pointer)
        callee = returning(inner, inner.visible)
        s.cost += inner.cost
        family.append(inner)
    target: Value = callee.function
    for other in family[:-1]:
        for entry_input in family[-1].entry_inputs:
            other.param_for(entry_input)
        other.function.signature = callee.function.signature
        target = s.emit("select", b.test(), other.function, target)
    arguments = arguments_for(s, callee, dict(zip(callee.function.params, given, strict=False)))
    assert arguments is not None
    if len(family) > 1:
        b.digest = s.emit("call.indirect", target, *arguments, attr=callee.function.signature)
    else:
        b.digest = s.emit("call", target, *arguments)


def _nested(b: _Body) -> None:
    """A short loop, whose length changes with the outer one's turn."""
    s, rng, type = b.s, b.s.rng, b.turn.type
    if s.repeats > MOST_REPEATS:
        return
    turns = consecutive(rng, type, 0, 3)

    def fill(turn: Value, digest: Value, carried: Sequence[Value]) -> Sequence[Value]:
        inner = replace(b, digest=digest, turn=turn, turns=turns)
        inner.mark_path()
        inner.run(rng.between(1, 3))
        return [inner.digest]

    limit = s.emit("and", b.turn, Constant(type, 3))
    b.digest = _loop(s, limit, 3, [b.digest], rng.percent(_TWO_ENTRIES), fill)


_WEIGHTS = {
    _guard: 7,
    _retest: 2,
    _switch: 3,
    _check: 1,
    _guarded_check: 1,
    _aliased_accesses: 3,
    _dispatch: 4,
    _nested: 1,
    _ordinary: 6,
}
_STEPS: list[Callable[[_Body], None]] = [step for step, weight in _WEIGHTS.items() for _ in range(weight)]


# The loop.


def _loop(
    s: Scope, limit: Value, most: int, initial: Sequence[Value], two_entries: bool,
    fill: Callable[[Value, Value, Sequence[Value]], Sequence[Value]],
) -> Value:  # fmt: skip
    """Gives the last digest, which is the first variable. `fill` gives the variables' next values.

    With `two_entries`, a jump to its end may skip the first turn, so that the cycle is irreducible.
    """
    rng, type = s.rng, limit.type
    initial = [Constant(type, 0), *initial]
    header, after = s.add_block(), s.add_block()
    latch = s.add_block() if two_entries else None
    before = (s.leave(s.condition(), *rng.shuffled((header, latch))) if latch else s.leave(header)).block
    phis = [add_phi(s, header, each.type, PLAIN) for each in initial]
    outer, mark = (s.repeats, s.exits), len(s.visible)
    s.block, s.repeats, s.exits = header, s.repeats * most, []
    s.skip(_LOOP_SLOTS)
    values = [phis[0], *fill(phis[0], phis[1], phis[2:])]
    if latch:
        last, s.block = s.leave(latch).block, latch
        values = [_phi(s, latch, ((x, before), (y, last))) for x, y in zip(initial, values, strict=True)]
    values[0] = s.emit("add", values[0], Constant(type, 1))
    s.emit("br", s.emit(rng.among("icmp.ult", "icmp.slt"), values[0], limit), header, after)
    for phi, first, following in zip(phis, initial, values, strict=True):
        phi.add_incoming(first, before)
        phi.add_incoming(following, s.block)
    s.block, (s.repeats, s.exits) = after, outer
    del s.visible[mark:]
    return values[1]


def _one_of(s: Scope, spread: ValueSet, risky: bool = False) -> Value:
    """One of the values: another in each run, if there is room for an input."""
    if s.can_add_input() and s.rng.percent(60):
        return s.input_from(spread.type, spread.values, [spread.outlier(s.rng)] * risky)
    return Constant(spread.type, s.rng.choice(spread.values))


def _from_table(s: Scope, turn: Value, trips: int, spread: ValueSet, risky: bool) -> Value:
    """Runs begin at different rows. One that is aimed to fail gets as far as an outlier."""
    rng, size = s.rng, spread.type.size
    rows = [*series(rng, spread.values, trips + _STARTS - 1), spread.outlier(rng), spread.values[0]]
    space = Space(s.state.name("d"), len(rows) * size, readonly=True)
    space.data.append(Data(0, b"".join(each.to_bytes(size, "little") for each in rows)))
    s.state.module.spaces[space.name] = space
    s.state.tables.add(space)
    row = s.convert(turn, I64)
    if s.can_add_input():
        row = s.emit("add", row, s.input_from(I64, range(_STARTS), [_STARTS + 1] * risky))
    at = s.emit("mul", row, Constant(I64, size)) if size > 1 else row
    return s.emit("load", s.emit("addr", space, at), type=spread.type)


def _subject_type(s: Scope) -> Type:
    floats = [each for each in s.style.types if each.is_float]
    type = s.rng.choice(floats) if floats and s.rng.percent(15) else s.style.type(s.rng)
    return counter_type(s) if type is I1 else type


def varying_loop(s: Scope) -> None:
    rng = s.rng
    if s.pure or s.repeats > 3 or s.end - s.state.position <= _LOOP_SLOTS:
        return
    trips, type, risky = rng.between(6, 11), _subject_type(s), rng.percent(20)
    counts = type.is_int and rng.percent(20)
    turns = consecutive(rng, type if counts else counter_type(s), 0, trips)
    first = rng.among(0, -trips // 2, number(rng, type) - trips // 2)
    spread = consecutive(rng, type, first, trips) if counts else scattered(rng, type)
    widest = max((turns.type, *(each for each in s.style.types if each.is_int)), key=lambda each: each.bits)
    two_entries = rng.percent(_TWO_ENTRIES)
    remembers = rng.percent(90 if two_entries else 45)
    initial = [s.operand(widest), *[Constant(type, rng.choice(spread.values))] * remembers]

    def fill(turn: Value, digest: Value, previous: Sequence[Value]) -> Sequence[Value]:
        if counts:
            now = s.emit("add", turn, Constant(type, first)) if first else turn
        elif "spaces" in s.features and rng.percent(80):
            now = _from_table(s, turn, trips, spread, risky)
        else:
            now = _one_of(s, spread, risky)
            for value in rng.shuffled(spread.values)[: rng.between(1, 2)]:
                now = s.emit(
                    "select", _turn_test(s, turn, turns), *rng.shuffled((now, Constant(type, value)))
                )
        steady = [s.input_from(type, spread.values)] if s.can_add_input() and rng.percent(25) else []
        body = _Body(s, digest, turn, turns, [now, *previous, *steady], spread)
        body.digest = s.emit("mul", digest, Constant(widest, 0x01000193))
        s.offer(turn, *previous, body.digest, now)
        rng.among(_guard, _guard, _guard, _guard, _switch, _dispatch)(body)
        if rng.percent(_UNDER_PRESSURE):
            _register_pressure(body)
        if risky:
            _check(body)
        if rng.percent(_LONG):
            body.run(rng.between(8, 20), _ordinary)
        else:
            body.run(rng.among(1, 2, 4, 6, 9))
        if rng.percent(40 if two_entries else 8):
            _guarded_check(body, leaky=True)
        return [body.digest, *[now] * len(previous)]

    digest = _loop(s, Constant(turns.type, trips), trips, initial, two_entries, fill)
    s.offer(s.emit("rotl", digest, Constant(widest, 1)))
