"""The loop vectoriser, for counted loops of one block that store to memory or reduce integers.

It looks at a round of several iterations as straight code, and packs neighbouring stores, or the terms
of a reduction, with all that they are computed from. So a body that a front end has already unrolled, or
that works on the fields of a record, is no different. A round makes all its loads, and then its stores.

With AVX2 a round has an even number of vectors of each kind, which the back end does two at a time.

A float is never reduced, since that would reassociate it.
"""

from __future__ import annotations

from contextlib import suppress
from functools import partial, reduce
from math import gcd, lcm
from typing import NamedTuple

from assay.fastimpl.passes.editing.edges import PHI
from assay.fastimpl.passes.loops.main_loop import MainLoop, add_main_loops
from assay.fastimpl.passes.loops.packs import (
    CHEAP,
    VECTOR_BYTES,
    Address,
    Lane,
    Lanes,
    Operand,
    Pack,
    Packer,
    Unpackable,
)
from assay.fastimpl.passes.loops.streams import Stream
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.graph import Constant, Function, Instruction, Value
from assay.spec.ir.types import I8, I32, I64, VECTOR_OF, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Opcode

_MOST_INSTRUCTIONS = 160
_MOST_ALIAS_TESTS = 8
_MOST_VECTORS = 8  # stored or reduced in a round, as all wait in registers
_FEWEST_LANES_IN_ALL = 8  # for the guard to pay
_MOST_PAIRED_ITERATIONS = 16  # in a round; more would leave the original loop too many
_IDEMPOTENT = (table.AND, table.OR, table.SMIN, table.SMAX, table.UMIN, table.UMAX)
_ASSOCIATIVE = (table.ADD, table.XOR, *_IDEMPOTENT)
_PART: dict[int, Type] = {4: I32, 8: I64}  # the scalar that stores part of a vector


class _Reduction(NamedTuple):
    """Each iteration combines the phi with the terms."""

    phi: Instruction
    opcode: Opcode
    terms: list[Value]


class _Plan(NamedTuple):
    width: int  # the lanes in use
    factor: int
    packer: Packer
    stores: list[tuple[Address, Operand]]
    terms: list[list[Operand]]  # for each reduction


def _reduction(phi: Instruction, main: MainLoop) -> _Reduction:
    following = main.following(phi)
    if not isinstance(following, Instruction) or following.op.opcode not in _ASSOCIATIVE:
        raise Unpackable
    opcode, terms, pending = following.op.opcode, list[Value](), [following]
    while pending and len(terms) < _MOST_INSTRUCTIONS:
        for each in pending.pop().operands:
            inner = isinstance(each, Instruction) and each.op.opcode is opcode and _leads_to(each, phi)
            if isinstance(each, Instruction) and inner:
                pending.append(each)
            else:
                terms.append(each)
    if pending or terms.count(phi) != 1 or phi.type not in CHEAP[opcode.name]:
        raise Unpackable
    terms.remove(phi)
    order: dict[Value, int] = {each: place for place, each in enumerate(main.instructions)}
    return _Reduction(phi, opcode, sorted(terms, key=lambda each: order.get(each, -1)))


def _leads_to(value: Instruction, phi: Instruction) -> bool:
    """Whether a chain of this opcode does."""
    seen, pending = {value}, [value]
    while pending:
        for each in pending.pop().operands:
            if each is phi:
                return True
            alike = isinstance(each, Instruction) and each.op.opcode is value.op.opcode
            if alike and isinstance(each, Instruction) and each.block is phi.block and each not in seen:
                seen.add(each)
                pending.append(each)
    return False


def _in_order(main: MainLoop, factor: int) -> bool:
    """Whether no access of a round touches a byte that an earlier store of its stream wrote."""
    written: set[tuple[Stream, int]] = set()
    for iteration in range(factor):
        for access, member in main.streams.members.items():
            if member.stream.writes:
                touched = {(member.stream, member.at(iteration) + k) for k in range(member.size)}
                if touched & written:
                    return False
                if access.op.writes:
                    written |= touched
    return True


def _chunks(lanes: list[Lane], width: int) -> list[Lanes]:
    return [tuple(lanes[at : at + width]) for at in range(0, len(lanes), width)]


def _plan_at(
    width: int, in_pairs: bool, main: MainLoop, stores: list[list[Instruction]], reductions: list[_Reduction]
) -> _Plan:
    counts = [len(each) for each in stores] + [len(each.terms) for each in reductions]
    lanes = 2 * width if in_pairs else width
    factor = lcm(*(lanes // gcd(lanes, each) for each in counts))
    if sum(counts) * factor > _MOST_VECTORS * width or (in_pairs and factor > _MOST_PAIRED_ITERATIONS):
        raise Unpackable
    members, packer = main.streams.members, Packer(main, factor)
    plan = _Plan(width, factor, packer, [], [])
    for group in stores:
        placed = sorted(
            (members[each].at(k), place, k) for k in range(factor) for place, each in enumerate(group)
        )
        for chunk in _chunks([Lane(group[place], k) for _, place, k in placed], width):
            values = tuple(Lane(each.operands[0], k) for each, k in chunk if isinstance(each, Instruction))
            type = values[0].value.type
            if width * type.size != VECTOR_BYTES and (in_pairs or width * type.size not in _PART):
                raise Unpackable
            plan.stores.append((packer.address(chunk), packer.pack(values, type)))
    if not _in_order(main, factor):
        raise Unpackable
    backwards = all(each.stream.stride <= 0 for each in members.values())
    for reduction in reductions:
        terms = [Lane(each, k) for k in range(factor) for each in reduction.terms]
        chunks = _chunks(terms[::-1] if backwards else terms, width)
        plan.terms.append([packer.pack(chunk, reduction.phi.type) for chunk in chunks])
    return plan


def _plan(main: MainLoop, reductions: list[_Reduction], has_avx2: bool) -> _Plan:
    stores: dict[Stream, list[Instruction]] = {}
    for each in main.instructions:
        if (member := main.streams.members.get(each)) is None:
            if not each.op.removable or each.op.reads:
                raise Unpackable
        elif each.op.writes:
            stores.setdefault(member.stream, []).append(each)
    if not (stores or reductions):
        raise Unpackable
    for width in (16, 8, 4, 2):
        for in_pairs in (True, False) if has_avx2 else (False,):
            with suppress(Unpackable):
                return _plan_at(width, in_pairs, main, list(stores.values()), reductions)
    raise Unpackable


class _Emitter:
    def __init__(self, main: MainLoop) -> None:
        self._main = main
        self._made: dict[Pack, Value] = {}

    def value(self, operand: Operand) -> Value:
        main = self._main
        if isinstance(operand, Address):
            return main.pointer(operand.stream, operand.distance)
        if not isinstance(operand, Pack):
            return main.before(operand)
        if operand not in self._made:
            values = [self.value(each) for each in operand.operands]
            if operand.op is PHI:
                self._made[operand] = main.counter(values[0], values[1])
            else:
                cursor = main.setup if operand.fixed else main.body
                self._made[operand] = cursor.emit(operand.op, *values, type=operand.type)
        return self._made[operand]

    def store(self, vector: Value, address: Address, width: int) -> None:
        emit = self._main.body.emit
        if part := _PART.get(width * vector.type.lane.size):
            # Or one lane's poison would spread to its neighbours.
            whole = emit("bitcast", emit("freeze", vector), type=VECTOR_OF[part])
            vector = emit("extract", whole, Constant(I8, 0))
        emit("store.unchecked", vector, self.value(address))

    def reduce(self, reduction: _Reduction, terms: list[Operand], width: int) -> Value:
        """What the phi has become after the main loop."""
        main, op = self._main, reduction.opcode.bare
        start, vector = main.start(reduction.phi), VECTOR_OF[reduction.phi.type]
        neutral: Value = Constant(vector, 0)
        if reduction.opcode in _IDEMPOTENT:
            neutral = main.setup.emit("splat", start, type=vector)
        phi = main.phi(neutral)
        total = main.body.emit(op, phi, reduce(lambda x, y: main.body.emit(op, x, y), map(self.value, terms)))
        main.carry(phi, total)
        emit = main.after.emit
        while width > 1:
            width //= 2
            upper = Constant(
                vector.integers, vector.join((k + width) % vector.lanes for k in range(vector.lanes))
            )
            total = emit(op, total, emit("shuffle", total, total, upper))
        return emit(op, start, emit("extract", total, Constant(I8, 0)))


def _vectorise(has_avx2: bool, main: MainLoop) -> bool:
    variables, count = main.induction.variables, main.count
    try:
        reductions = [_reduction(phi, main) for phi in main.header.phis if phi not in variables]
        plan = _plan(main, reductions, has_avx2)
    except Unpackable:
        return False
    if count is None or len(tests := main.streams.apart(plan.factor, count)) > _MOST_ALIAS_TESTS:
        return False
    known = {each.next for each in variables.values()} | {main.following(each.phi) for each in reductions}
    needs = [need for each in main.streams.members.values() for need in each.needs] + plan.packer.needs
    least = min(_FEWEST_LANES_IN_ALL * plan.factor // plan.width, _FEWEST_LANES_IN_ALL)
    if not main.open(plan.factor, least, needs, tests, finishes=known.issuperset(main.live_out())):
        return False
    emitter = _Emitter(main)
    vectors = [emitter.value(value) for _, value in plan.stores]
    last = {
        main.following(each.phi): emitter.reduce(each, terms, plan.width)
        for each, terms in zip(reductions, plan.terms, strict=True)
    }
    for vector, (address, _) in zip(vectors, plan.stores, strict=True):
        emitter.store(vector, address, plan.width)
    main.close(last)
    return True


def vectorise_loops(function: Function, context: Context) -> bool:
    attempt = partial(_vectorise, "avx2" in context.config.options.features)
    return add_main_loops(function, context, "vectorise", _MOST_INSTRUCTIONS, attempt)


VECTORISE = Pass("vectorise", vectorise_loops, needs_lowered=True)
