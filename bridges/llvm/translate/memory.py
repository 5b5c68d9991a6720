"""Pointers and accesses to memory, with all that makes them poison or undefined."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import gcd

from assay.bridges.llvm.read.syntax import ALWAYS_IN_BOUNDS, Attributes
from assay.bridges.llvm.read.types import (
    PTR,
    Array,
    DataLayout,
    Float,
    Int,
    Scalar,
    Struct,
    Type,
    Vector,
    element_of,
    lane_types,
    member,
)
from assay.bridges.llvm.translate import floats, integers
from assay.bridges.llvm.translate.attributes import READS, WRITES, Effect, Use, numbers
from assay.bridges.llvm.translate.emitter import bits_of
from assay.bridges.llvm.translate.machine import Gap, Lane, Lanes, Machine, Pointer, Status, number, pointer
from assay.bridges.llvm.translate.wide_integers import Word, container
from assay.spec.ir.types import I64

_INACCESSIBLE = Effect.READS_INACCESSIBLE | Effect.WRITES_INACCESSIBLE


def moved(m: Machine, p: Pointer, distance: Word | int) -> Pointer:
    return p._replace(offset=m.wrapped(m.op("add", p.offset, distance)))


def is_null(m: Machine, p: Pointer) -> Word:
    """No object holds the address 0, which is quicker to see than where it lies."""
    is_zero = m.op("icmp.eq", m.address(p), 0)
    if m.runs:
        return is_zero
    real = m.both(m.op("icmp.ne", p.object, 0), m.negate(m.is_from_number(p)))
    return m.both(m.negate(m.both(m.op("icmp.ule", p.offset, m.describe(p.object).size), real)), is_zero)


def is_misaligned(m: Machine, p: Pointer, alignment: int) -> Word:
    return m.has(m.resize(m.address(p), container(max(alignment.bit_length(), 8))), alignment - 1)


def fits(m: Machine, p: Pointer, size: Word) -> Word:
    limit = m.describe(p.object).size
    return m.both(m.op("icmp.ule", size, limit), m.op("icmp.ule", p.offset, m.op("sub", limit, size)))


def is_dereferenceable(m: Machine, p: Pointer, size: Word) -> Word:
    p = m.resolved(p)
    return m.both(m.has(m.describe(p.object).status, Status.ALIVE), fits(m, p, size))


def is_forbidden(m: Machine, p: Pointer, write: bool) -> Word:
    """By an attribute of the pointer, or by the memory effects of the function."""
    forbidden = m.has(p.limits, Use.WRITE if write else Use.READ)
    if (Effect.WRITES_OTHER if write else Effect.READS_OTHER) not in m.forbidden:
        return forbidden
    status = m.describe(p.object).status
    exempt = m.either(m.has(p.limits, Use.FROM_ARGUMENT), m.has(status, Status.LOCAL))
    return m.either(forbidden, m.both(m.negate(exempt), m.has(status, Status.WRITABLE)))


def reach(
    m: Machine, p: Pointer, size: Word, alignment: int, write: bool, when: Word | None = None
) -> Pointer:
    """Check an access. A read of a dead `alloca` is left to give poison."""
    if not m.checks:
        return p
    skipped = m.truth(False) if when is None else m.negate(when)

    def require(condition: Word, reason: str) -> None:
        m.require(m.either(skipped, condition), reason)

    p = pointer(m.defined([p], "the address", when)[0])
    if places := m.forbidden & (WRITES if write else READS) & ~_INACCESSIBLE:
        what = "what `memory` forbids a pointer made from a number"
        m.gap(
            Gap.PROMISE,
            what,
            int(places),
            [p.offset, size],
            when=m.both(m.negate(skipped), m.is_from_number(p)),
        )
    p = m.resolved(p)
    status = m.describe(p.object).status
    require(m.has(status, Status.ALIVE | Status.STACK * (not write)), "the pointer is to no live object")
    require(fits(m, p, size), "the access is outside its object")
    require(m.negate(is_misaligned(m, p, alignment)), f"the address is not aligned to {alignment}")
    if write:
        require(m.has(status, Status.WRITABLE), "it writes to a constant")
    forbidden = is_forbidden(m, p, write)
    if not write and bits_of(forbidden) != 0:  # where it may write, it reads poison or what it wrote
        what = "a read of memory that is only to be written"
        hidden, forbidden = forbidden, m.both(forbidden, is_forbidden(m, p, True))
        m.gap(Gap.PROMISE, what, object(), when=m.both(m.negate(m.either(skipped, forbidden)), hidden))
    require(m.negate(forbidden), f"an attribute forbids this {'write' if write else 'read'}")
    return p


def _parts(layout: DataLayout, type: Type, offset: int = 0) -> Iterator[tuple[int, Scalar | Vector]]:
    """Each scalar with its offset. A vector stays whole if its elements are no whole bytes."""
    if isinstance(type, Struct | Array) or (isinstance(type, Vector) and not layout.bits(type.element) % 8):
        for index in range(len(type.fields) if isinstance(type, Struct) else type.count):
            yield from _parts(layout, member(type, index), offset + layout.offset(type, index))
    else:
        yield offset, type if isinstance(type, Vector) else element_of(type)


def load(m: Machine, p: Pointer, type: Type, alignment: int) -> Lanes:
    if not lane_types(type):
        return []
    p, lanes = reach(m, p, m.word(m.layout.store_size(type)), alignment, False), list[Lane]()
    for offset, part in _parts(m.layout, type):
        at, bits = moved(m, p, offset), m.layout.bits(part)
        lane = m.read(at, m.layout.store_size(part), part == PTR, gcd(alignment, offset))
        if bits % 8:  # it is defined only where the same type was stored
            m.gap(Gap.PROMISE, f"a load of {bits} bits", bits, [*at[:2], number(lane)])
        if isinstance(lane, Pointer) or isinstance(part, Float):
            lanes.append(floats.from_bits(m, number(lane), part) if isinstance(part, Float) else lane)
        else:
            whole = integers.resized(m, lane, bits + -bits % 8, bits)
            lanes += integers.regrouped(
                m, [whole], bits, m.layout.bits(element_of(part)), m.layout.big_endian
            )
    if not m.checks:
        return lanes
    dead = m.negate(m.has(m.describe(p.object).status, Status.ALIVE))
    return [m.poisoned(dead, each, "the object's lifetime is over") for each in lanes]


def note_escape(m: Machine, p: Pointer, how: str, uses: int = 0) -> None:
    """Whoever finds it could break its limits unseen, unless the function may make no such access anyway."""
    reads, writes = (each not in m.forbidden for each in (Effect.READS_OTHER, Effect.WRITES_OTHER))
    limited = m.has(p.limits, Use.READ * reads | Use.WRITE * writes | uses)
    m.gap(Gap.PROMISE, f"{how} a pointer that has attributes", how, p[1:], limited)


def write_value(m: Machine, p: Pointer, type: Type, lanes: Lanes, alignment: int = 1) -> None:
    """Without checks. Padding becomes `undef`."""
    rest, end = iter(lanes), 0
    for offset, part in (*_parts(m.layout, type), (m.layout.store_size(type), None)):
        for at in range(end, offset):
            m.write(moved(m, p, at), 1, m.padding())
        if part is None:
            break
        size, bits, own = (
            m.layout.store_size(part),
            m.layout.bits(part),
            [next(rest) for _ in lane_types(part)],
        )
        if not isinstance(value := own[0], Pointer):
            words = [floats.as_bits(m, number(each)) for each in own]
            (value,) = integers.regrouped(m, words, bits // len(own), bits, m.layout.big_endian)
            value = m.resize(value, container(8 * size))
            if bits % 8 and m.layout.big_endian and isinstance(part, Int):
                m.gap(Gap.UNSPECIFIC, f"where a big-endian target puts {bits} bits", None)
            if bits % 8 and not m.runs:
                value = m.op(
                    "or", value, integers.masked(m, m.op("shl", m.undef(value.type), bits), 8 * size)
                )
        m.write(moved(m, p, offset), size, value, gcd(alignment, offset))
        end = offset + size


def store(m: Machine, p: Pointer, type: Type, lanes: Lanes, alignment: int) -> None:
    if lanes:
        p = reach(m, p, m.word(m.layout.store_size(type)), alignment, True)
        for lane in lanes:
            if isinstance(lane, Pointer) and bits_of(lane.limits) != 0:
                note_escape(m, lane, "storing", Use.CAPTURE | Use.ADDRESS)
        write_value(m, p, type, lanes, alignment)


def copy(m: Machine, target: Pointer, source: Pointer, size: Word, may_overlap: bool) -> None:
    some = m.op("icmp.ne", size, 0)
    target, source = reach(m, target, size, 1, True, some), reach(m, source, size, 1, False, some)
    if m.checks and not may_overlap:
        gaps = (m.op("sub", x.offset, y.offset) for x, y in ((target, source), (source, target)))
        near = m.either(*(m.op("icmp.ult", m.op("sub", gap, 1), m.op("sub", size, 1)) for gap in gaps))
        overlap = m.both(some, m.op("icmp.eq", target.object, source.object), near)
        m.require(m.negate(overlap), "the ranges of `memcpy` overlap")
    m.copy(target, source, size)


def fill(m: Machine, target: Pointer, byte: Word, size: Word) -> None:
    m.fill(reach(m, target, size, 1, True, m.op("icmp.ne", size, 0)), byte, size)


def private_copy(m: Machine, p: Pointer, attributes: Attributes) -> Pointer:
    """What `byval` passes."""
    size, natural = numbers(attributes["byval"])
    own = m.allocate(m.word(size), int(attributes.get("align", natural)), Status.STACK)
    copy(m, own, p, m.word(size), True)
    return own


def element_pointer(
    m: Machine, flags: Collection[str], type: Type, p: Pointer, indices: Sequence[tuple[Word, int]]
) -> Pointer:
    """`getelementptr`. Each index comes with its width."""
    bits, inbounds = m.layout.pointer_bits, "inbounds" in flags
    wrapping = ["nsw"] * (inbounds or "nusw" in flags) + ["nuw"] * ("nuw" in flags) if m.checks else []
    outer: Type = Array(0, type)
    start = p.offset
    limit, total = m.describe(p.object).size, m.constant(container(bits), 0)
    moves, wraps = m.truth(ALWAYS_IN_BOUNDS in flags), m.truth(False)
    outside = m.op("icmp.ugt", p.offset, limit)
    for index, width in indices:
        assert isinstance(outer, Struct | Array | Vector)
        field = (bits_of(index) or 0) if isinstance(outer, Struct) else 0
        if isinstance(outer, Struct):
            step = m.constant(total.type, m.layout.offset(outer, field))
        else:
            step = integers.cast(m, "sext", wrapping if width > bits else (), index, width, bits)
            if (stride := m.layout.stride(outer)) != 1:
                step = integers.binary(m, "mul", wrapping, step, m.constant(total.type, stride), bits)
        outer = member(outer, field)
        if wrapping and not inbounds:
            total = integers.binary(m, "add", wrapping, total, step, bits)
            before = m.resize(m.address(p), total.type)
            carries = m.op("icmp.ult", m.op("add", before, step), before)
            for flag in wrapping:
                wraps = m.op(
                    "or", wraps, m.op("xor", carries, m.op("icmp.slt", step, 0)) if flag == "nsw" else carries
                )
        elif "nuw" in wrapping:
            wraps = m.op("or", wraps, m.op("icmp.slt", step, 0))
        p = moved(m, p, m.resize(step, I64))
        if inbounds and m.checks:
            moves = m.op("or", moves, m.op("icmp.ne", index, 0))
            outside = m.op("or", outside, m.op("icmp.ugt", p.offset, limit))
    if inbounds:
        p = pointer(m.poisoned(m.both(moves, outside), p, "`inbounds` does not hold"))
        m.gap(
            Gap.PROMISE,
            "`inbounds` on a pointer made from a number",
            "inbounds",
            [start, p.offset],
            m.is_from_number(p),
        )
        p = pointer(m.tainted(p, "inbounds", [start, p.offset], m.is_from_number(p)))
    return pointer(m.poisoned(wraps, p, "the address wraps"))


def _outside_ranges(m: Machine, x: Word, bits: int, ends: Sequence[int]) -> Word:
    outside = m.truth(True)
    for low, high in zip(ends[::2], ends[1::2], strict=True):
        above = integers.masked(m, m.op("sub", x, low), bits)
        outside = m.op("and", outside, m.op("icmp.uge", above, (high - low) % (1 << bits)))
    return outside


def _broken(m: Machine, lane: Lane, type: Scalar, name: str, argument: str) -> Word:
    """The truth that an attribute makes the value poison."""
    match name, type:
        case "nonnull", _:
            return is_null(m, pointer(lane))
        case "align", _:
            return is_misaligned(m, pointer(lane), numbers(argument)[0])
        case "range", Int(bits):
            return _outside_ranges(m, number(lane), bits, numbers(argument))
        case "nofpclass", Float():
            return floats.in_classes(
                m, number(lane), type, sum(floats.CLASSES[each] for each in argument.split())
            )
    return m.truth(False)


def constrained(m: Machine, lanes: Lanes, type: Type, groups: Sequence[Attributes], what: str) -> Lanes:
    """A value under the attributes or metadata that speak of it."""
    pairs = list(dict.fromkeys(pair for each in groups for pair in each.items())) if m.checks else []
    for name, argument in pairs:
        lanes = [
            m.poisoned(_broken(m, lane, each, name, argument), lane, f"`{name}` does not hold of {what}")
            for lane, each in zip(lanes, lane_types(type), strict=True)
        ]
    if any(name.startswith(("noundef", "dereferenceable")) for name, _ in pairs):
        lanes = m.defined(lanes, what)
    for name, argument in pairs:
        for lane in lanes if name.startswith("dereferenceable") else ():
            holds = is_dereferenceable(m, pointer(lane), m.word(numbers(argument)[0]))
            excused = is_null(m, pointer(lane)) if name.endswith("null") else m.truth(False)
            m.require(m.either(holds, excused), f"{what} is not `{name}({numbers(argument)[0]})`")
    return lanes
