"""The reference's section on vectors. A lane-wise form takes its rows and answers from its scalar family."""

from collections.abc import Sequence
from itertools import cycle, islice

from assay.spec.conformance.generate import floats, integers
from assay.spec.conformance.generate.answers import Answer, Family, Row, limits_of, signed
from assay.spec.ir.types import I8, Type
from assay.spec.ops.opcode import Form, Role
from assay.spec.text.literals import format_datum

_MOST_ROWS = 4  # of a lane-wise form; each has a scalar row in every lane
_MIXED = 0x8E37_79B9_7F4A_7C15_F39C_C060_5CED_4834
_OTHER = 0x0123_4567_89AB_CDEF_7EDC_BA98_F654_3210


def _lanes(bits: int, type: Type) -> list[int]:
    data, size = bits.to_bytes(type.size, "little"), type.lane.size
    return [int.from_bytes(data[at : at + size], "little") for at in range(0, type.size, size)]


def _packed(lanes: Sequence[int], type: Type) -> int:
    data = b"".join((each % 2**type.lane.bits).to_bytes(type.lane.size, "little") for each in lanes)
    return int.from_bytes(data, "little")


def _in_lanes(rows: Sequence[Row], type: Type, used: int) -> list[Row]:
    """Scalar rows, spread evenly over the first `used` lanes of a few vectors."""
    count = min(-(-len(rows) // used), _MOST_ROWS)
    chosen = [rows[at * len(rows) // (count * used)] for at in range(count * used)]
    groups = (list(islice(cycle(chosen[at::count]), type.lanes)) for at in range(count))
    return [tuple(_packed(column, type) for column in zip(*group, strict=True)) for group in groups]


def lanewise(family: Family) -> Family:
    def scalar(form: Form) -> Form:
        return Form(form.op, form.type.lane, form.target and form.target.lane)

    def answer(form: Form, *operands: int) -> Answer:
        (result,), compares = form.result_types, Role.COND in form.op.opcode.results
        rows = zip(*(_lanes(each, form.type) for each in operands), strict=True)
        lanes = [*(family.answer(scalar(form), *row) for row in rows), *[0] * result.lanes][: result.lanes]
        texts = (
            format_datum((-each if compares else each) & result.lane.mask, result.lane, exact=True)
            if isinstance(each, int)
            else str(each)
            for each in lanes
        )
        return f"<{', '.join(texts)}>"

    def rows(form: Form) -> list[Row]:
        return _in_lanes(
            family.rows(scalar(form)), form.type, min(form.type.lanes, form.result_types[0].lanes)
        )

    rules = {"icmp": "vector.compare", "fcmp": "vector.compare", "resize": "vector.cast"}
    rule = (
        "vector.cast" if family.topic == "conversions" else rules.get(family.opcodes, rules.get(family.name))
    )
    name = f"{'float-' * (family in floats.FAMILIES)}{family.name}"
    return Family("vectors", name, family.opcodes, rule or "vector.lanewise", answer, rows)


def _nearest(number: int, width: int, is_signed: bool) -> int:
    least, greatest = limits_of(width, is_signed)
    return min(max(number, least), greatest)


def _arithmetic(form: Form, a: int, b: int) -> Answer:
    (result,), name, width = form.result_types, form.op.opcode.name, form.type.lane.bits
    is_signed = "u" not in form.op.flags and name != "average"
    xs, ys = (
        [signed(x, width) if is_signed or name == "narrow" else x for x in _lanes(v, form.type)]
        for v in (a, b)
    )
    pairs = list(zip(xs, ys, strict=True))
    if name == "dot":
        return _packed([xs[at] * ys[at] + xs[at + 1] * ys[at + 1] for at in range(0, len(xs), 2)], result)
    exact = {
        "addsat": [x + y for x, y in pairs],
        "subsat": [x - y for x, y in pairs],
        "average": [(x + y + 1) // 2 for x, y in pairs],
        "mulq": [(x * y + 2**14) // 2**15 for x, y in pairs],
        "narrow": [*xs, *ys],
    }
    return _packed([_nearest(each, result.lane.bits, is_signed) for each in exact[name]], result)


def _arithmetic_rows(form: Form) -> list[Row]:
    lane = form.type.lane
    least, half = 1 << lane.bits - 1, 1 << lane.bits // 2
    edges = [
        0,
        1,
        -1,
        least,
        least - 1,
        least + 1,
        least // 2,
        half,
        half - 1,
        half // 2,
        half // 2 - 1,
        -half // 2 - 1,
    ]
    shifted = (edges[step:] + edges[:step] for step in (0, 1, 2, 3, 5, 8))
    rows = [tuple(_packed((2 * each)[at : at + form.type.lanes], form.type) for each in (edges, other))
            for other in shifted for at in range(0, 8, form.type.lanes)]  # fmt: skip
    return [*rows, (_packed([least] * form.type.lanes, form.type),) * 2, (_MIXED, _OTHER)]


def _moved(form: Form, *operands: int) -> Answer:
    type, count = form.type, form.type.lanes
    match form.op.name, operands:
        case "splat", (x,):
            return _packed([x] * count, type)
        case "extract", (a, index):
            return _lanes(a, type)[index % count]
        case "insert", (a, x, index):
            return _packed(
                [x if at == index % count else old for at, old in enumerate(_lanes(a, type))], type
            )
        case "shuffle", (a, b, indices):
            both = dict(enumerate(_lanes(a, type) + _lanes(b, type)))
            return _packed([both.get(each, 0) for each in _lanes(indices, type)], type)
        case "blend", (mask, a, b):
            rows = zip(*(_lanes(each, type) for each in (mask, a, b)), strict=True)
            return _packed([x if signed(m, type.lane.bits) < 0 else y for m, x, y in rows], type)
        case "bitmask", (a,):
            return sum(2**at for at, each in enumerate(_lanes(a, type)) if signed(each, type.lane.bits) < 0)
    return operands[0]


def _moving_rows(form: Form) -> Sequence[Row]:
    type, count = form.type, form.type.lanes
    lanes, places = _lanes(_MIXED, type), (0, 1, count - 1, count + 1, I8.mask)
    orders = (range(count), range(2 * count - 1, 0, -2), range(2 * count + 1, count + 1, -1), [-1, 2**7] * 8)
    rows: dict[str, Sequence[Row]] = {
        "splat": [(lanes[0],), (lanes[-1],)],
        "extract": [(_MIXED, each) for each in places],
        "insert": [(_OTHER, lanes[-1], each) for each in places],
        "shuffle": [(_MIXED, _OTHER, _packed(each[:count], type)) for each in orders],
        "blend": [
            (_MIXED, _OTHER, _MIXED),
            (_OTHER, _MIXED, _OTHER),
            (_packed([1, -1] * 8, type) & type.mask, _MIXED, 0),
        ],
    }
    return rows.get(form.op.name, [(_MIXED,), (_OTHER,)])


def _moving(name: str, opcodes: str, rule: str) -> Family:
    return Family("vectors", name, opcodes, rule, _moved, _moving_rows)


FAMILIES = (
    *(
        lanewise(each)
        for each in (*integers.FAMILIES, *floats.FAMILIES)
        if each.topic != "division" and each.opcodes not in ("select", "bitcast")
    ),
    _moving("bitcast", "bitcast", "vector.bitcast"),
    _moving("lanes", "splat extract insert", "vector.lanes"),
    _moving("shuffle", "shuffle", "vector.shuffle"),
    _moving("masks", "blend bitmask", "vector.masks"),
    Family(
        "vectors",
        "saturating",
        "addsat subsat average mulq",
        "vector.saturate",
        _arithmetic,
        _arithmetic_rows,
    ),
    Family("vectors", "narrow", "narrow", "vector.narrow", _arithmetic, _arithmetic_rows),
    Family("vectors", "dot", "dot", "vector.dot", _arithmetic, _arithmetic_rows),
)
