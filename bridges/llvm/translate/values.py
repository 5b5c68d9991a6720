"""Constants, and the instructions that only compute. A constant expression is one of those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from assay.bridges.llvm.read.parser import BINARY
from assay.bridges.llvm.read.syntax import ON_BOTH_ARMS, Instruction, Operand, Special, Symbol
from assay.bridges.llvm.read.tokens import CASTS
from assay.bridges.llvm.read.types import (
    PTR,
    Array,
    DataLayout,
    Float,
    Int,
    Scalar,
    Struct,
    Type,
    Unmodelled,
    Vector,
    element_of,
    lane_types,
    member,
)
from assay.bridges.llvm.translate import floats, integers, memory
from assay.bridges.llvm.translate.attributes import Use
from assay.bridges.llvm.translate.emitter import bits_of
from assay.bridges.llvm.translate.machine import (
    Gap,
    Lane,
    Lanes,
    Machine,
    Pointer,
    number,
    pointer,
    word_type,
)
from assay.bridges.llvm.translate.wide_integers import Word, container
from assay.spec.ir.types import I64


def special(m: Machine, type: Scalar, value: Special) -> Lane:
    bits = m.layout.bits(type)
    if value is Special.UNDEF:
        word = floats.from_bits(m, m.undef(container(bits)), type) if isinstance(type, Float) else None
        word = word or integers.masked(m, m.undef(word_type(type)), bits)
    else:
        word = m.poison(word_type(type)) if value is Special.POISON else m.constant(word_type(type), 0)
    return m.plain_pointer(word) if type == PTR else word


def constant(m: Machine, operand: Operand) -> Lanes:
    match operand.value:
        case Special() as value:
            return [special(m, each, value) for each in lane_types(operand.type)]
        case int(bits):
            return [m.constant(word_type(element_of(operand.type)), bits)]
        case bytes(data):
            return [
                m.constant(container(8), byte) for _, byte in zip(lane_types(operand.type), data, strict=True)
            ]
        case Symbol(name):
            return [m.symbol(name)]
        case tuple(elements):
            return [lane for each in elements for lane in constant(m, each)]
        case Instruction() as expression:
            return compute(m, expression, [constant(m, each) for each in expression.operands])
    return []


def initial_pieces(
    layout: DataLayout, operand: Operand, offset: int = 0
) -> Iterator[tuple[int, bytes | Operand]]:
    """An initialiser, but for its zeros: plain bytes, and what must be computed."""
    type, value = operand.type, operand.value
    if isinstance(value, tuple) and isinstance(type, Struct | Array):
        for index, each in enumerate(value):
            yield from initial_pieces(layout, each, offset + layout.offset(type, index))
    elif isinstance(value, int):
        yield offset, value.to_bytes(layout.store_size(type), "big" if layout.big_endian else "little")
    elif value is not Special.ZERO:
        yield offset, value if isinstance(value, bytes) else operand


def _address_of(m: Machine, p: Pointer, kind: Gap) -> Word:
    m.gap(
        kind,
        "the address of a pointer that is not to be captured",
        "address",
        p[1:2],
        m.has(p.limits, Use.ADDRESS),
    )
    return m.address(p)


def _compare(m: Machine, flags: frozenset[str], x: Lane, y: Lane, bits: int) -> Word:
    (predicate,) = flags - {"samesign"}
    if isinstance(x, Pointer) and isinstance(y, Pointer):
        nulls = [bits_of(each.offset) == bits_of(each.object) == 0 for each in (x, y)]
        if predicate in ("eq", "ne") and any(nulls) and len(flags) == 1:
            p = y if nulls[0] else x
            what = "testing a pointer that is not to be captured for `null`"
            m.gap(Gap.WEAK_PROMISE, what, "null", p[1:2], m.has(p.limits, Use.NULLNESS))
            return m.op("xor", memory.is_null(m, p), int(predicate == "ne"))
        x, y = _address_of(m, x, Gap.WEAK_PROMISE), _address_of(m, y, Gap.WEAK_PROMISE)
        if predicate in ("eq", "ne") and len(flags) == 1:  # one base cancels itself
            return m.op(f"icmp.{predicate}", m.op("sub", x, y), 0)
    result = integers.compare(m, predicate, number(x), number(y), bits)
    if "samesign" in flags:
        differ = m.op("xor", *(integers.is_negative(m, number(each), bits) for each in (x, y)))
        return integers.poison_if(m, differ, result, "`samesign` does not hold")
    return result


def _cast(m: Machine, opcode: str, flags: frozenset[str], lane: Lane, type: Scalar, to: Scalar) -> Lane:
    bits, width = m.layout.bits(type), m.layout.bits(to)
    if isinstance(lane, Pointer):
        if opcode == "ptrtoint":
            m.expose(lane)
            memory.note_escape(m, lane, "converting")
        return integers.resized(m, _address_of(m, lane, Gap.PROMISE), 64, width)
    if isinstance(type, Float):
        if isinstance(to, Float):
            return floats.reformat(m, flags, lane, type, to)
        return floats.to_integer(m, lane, type, width, opcode == "fptosi")
    if "nneg" in flags:
        lane = integers.poison_if(m, integers.is_negative(m, lane, bits), lane, "`nneg` does not hold")
    if isinstance(to, Float):
        return floats.from_integer(m, lane, bits, opcode == "sitofp", to)
    result = integers.cast(m, opcode, flags, lane, bits, width)
    return m.from_address(m.resize(result, I64)) if to == PTR else result


def _bitcast(m: Machine, lanes: Lanes, type: Scalar, to: Scalar) -> Lanes:
    if type == to:
        return lanes
    words = [floats.as_bits(m, number(each)) for each in lanes]
    words = integers.regrouped(m, words, m.layout.bits(type), m.layout.bits(to), m.layout.big_endian)
    return [floats.from_bits(m, each, to) for each in words] if isinstance(to, Float) else words


def _span(type: Type, indices: Sequence[int]) -> slice:
    """The lanes of a member of an aggregate."""
    start = 0
    for index in indices:
        before = Struct(type.fields[:index]) if isinstance(type, Struct) else Array(index, member(type, 0))
        start, type = start + len(lane_types(before)), member(type, index)
    return slice(start, start + len(lane_types(type)))


def _on_elements(m: Machine, instruction: Instruction, operands: Sequence[Lanes]) -> Lanes:
    vector, type = operands[0], element_of(instruction.operands[0].type)
    nothing = special(m, type, Special.POISON)
    if instruction.opcode == "shufflevector":
        both = [*vector, *operands[1]]
        places = (bits_of(number(each)) for each in operands[2])
        return [nothing if at is None else both[at] for at in places]
    index = number(operands[-1][0])
    hits = [
        m.op("icmp.eq", index, at) if at <= index.type.mask else m.truth(False) for at in range(len(vector))
    ]
    if instruction.opcode == "extractelement":
        for hit, lane in zip(hits, vector, strict=True):
            nothing = m.select(hit, lane, nothing)
        return [nothing]
    beyond = m.op("icmp.ugt", index, min(len(vector) - 1, index.type.mask))
    lanes = (m.select(hit, operands[1][0], lane) for hit, lane in zip(hits, vector, strict=True))
    return [m.poisoned(beyond, each, "the index is outside the vector") for each in lanes]


def flagged(m: Machine, instruction: Instruction, lanes: Lanes, type: Type) -> Lanes:
    """The result of a `select` or a phi, under its fast-math flags."""
    return [
        floats.flagged(m, number(lane), each, instruction.flags) if isinstance(each, Float) else lane
        for lane, each in zip(lanes, lane_types(type), strict=True)
    ]


def _selected(m: Machine, select: Instruction, condition: Word, x: Lane, y: Lane) -> Lane:
    chosen = m.select(condition, x, y)
    classes = sum(floats.CLASSES[flag[1:]] for flag in ("nnan", "ninf") if select.flags & {flag, "fast"})
    if (
        ON_BOTH_ARMS in select.flags
        and classes
        and isinstance(type := element_of(select.operands[1].type), Float)
    ):
        broken = (m.without_poison(floats.in_classes(m, number(each), type, classes)) for each in (x, y))
        return m.poisoned(m.either(*broken), chosen, "an argument breaks a flag")
    return chosen


def _lane(m: Machine, instruction: Instruction, row: Sequence[Lane]) -> Lane:
    opcode, flags, type = instruction.opcode, instruction.flags, element_of(instruction.operands[0].type)
    if opcode == "getelementptr":
        widths = (m.layout.bits(element_of(each.type)) for each in instruction.operands[1:])
        indices = list(zip(map(number, row[1:]), widths, strict=True))
        return memory.element_pointer(m, flags, instruction.subject, pointer(row[0]), indices)
    if opcode in CASTS:
        return _cast(m, opcode, flags, row[0], type, element_of(instruction.subject))
    if opcode == "icmp":
        return _compare(m, flags, row[0], row[1], m.layout.bits(type))
    x, y = number(row[0]), number(row[-1])
    if isinstance(type, Int):
        return integers.binary(m, opcode, flags, x, y, type.bits)
    assert isinstance(type, Float)
    if opcode == "fcmp":
        return floats.compare(m, flags, x, y, type)
    return floats.arithmetic(m, opcode, flags, list(map(number, row)), type)


def compute(m: Machine, instruction: Instruction, operands: Sequence[Lanes]) -> Lanes:
    opcode, types = instruction.opcode, [each.type for each in instruction.operands]
    match opcode:
        case "freeze":
            lanes = zip(m.freeze(operands[0]), lane_types(types[0]), strict=True)
            return [integers.masked(m, number(x), t.bits) if isinstance(t, Int) else x for x, t in lanes]
        case "extractvalue":
            return operands[0][_span(types[0], instruction.indices)]
        case "insertvalue":
            span = _span(types[0], instruction.indices)
            return [*operands[0][: span.start], *operands[1], *operands[0][span.stop :]]
        case "extractelement" | "insertelement" | "shufflevector":
            return _on_elements(m, instruction, operands)
        case "bitcast":
            return _bitcast(m, operands[0], element_of(types[0]), element_of(instruction.subject))
        case "select":
            conditions = operands[0] if isinstance(types[0], Vector) else [*operands[0]] * len(operands[1])
            arms = zip(conditions, operands[1], operands[2], strict=True)
            chosen = [_selected(m, instruction, number(c), x, y) for c, x, y in arms]
            return flagged(m, instruction, chosen, types[1])
        case _ if opcode in BINARY or opcode in CASTS or opcode in ("fneg", "getelementptr"):
            count = max(map(len, operands))
            return [_lane(m, instruction, [each[at % len(each)] for each in operands]) for at in range(count)]
    raise Unmodelled(f"`{opcode}`")
