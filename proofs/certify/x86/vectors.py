"""The SSE instructions that work on every lane of a register, written from Intel's manual."""

from collections.abc import Callable, Sequence
from functools import partial

from assay.proofs.certify.x86.floats import ARITHMETIC, extreme, real, rounding, whole_part
from assay.proofs.certify.x86.step import Handler, Step
from assay.proofs.core.terms.algebra import Exact
from assay.proofs.core.terms.node import Kind, Node, Truth
from assay.spec.semantics.algebra import value_range

_WIDTHS = {"b": 8, "w": 16, "d": 32, "q": 64}
_FLOAT_WIDTHS = {"ps": 32, "pd": 64}

Lane = Callable[..., Node]  # of the step, and of one lane of each operand


def _split(s: Step, whole: Node, width: int) -> list[Node]:
    return [s.g.extract(whole, low, width) for low in range(0, whole.width, width)]


def _lanes(s: Step, index: int, width: int) -> list[Node]:
    return _split(s, s.get(index), width)


def _put(s: Step, lanes: Sequence[Node]) -> None:
    """With zeros above them."""
    s.put(0, s.g.zext(s.g.concat(lanes), 128))


def _binary(width: int, lane: Lane) -> Handler:
    return lambda s: _put(
        s, [lane(s, *pair) for pair in zip(_lanes(s, 0, width), _lanes(s, 1, width), strict=True)]
    )


def _unary(width: int, lane: Lane, count: int = 16) -> Handler:
    return lambda s: _put(s, [lane(s, each) for each in _lanes(s, 1, width)[:count]])


def _mask(s: Step, truth: Truth, width: int) -> Node:
    return s.g.sext(s.g.bit(truth), width)


def _immediate(s: Step) -> int:
    return int(s.instruction.immediate(s.instruction.op_count - 1)) & 255


# Integers.


def _saturated(s: Step, x: Node, width: int, signed: bool) -> Node:
    """A wider signed word, as the nearest of this width."""
    least, greatest = (s.g.word(each, x.width) for each in value_range(width, signed))
    x = s.g.choose(s.g.less(x, least), least, x)
    return s.g.extract(s.g.choose(s.g.less(x, greatest), x, greatest), 0, width)


def _widened(s: Step, x: Node, signed: bool, width: int = 32) -> Node:
    return (s.g.sext if signed else s.g.zext)(x, width)


def _saturating(s: Step, x: Node, y: Node, adds: bool, signed: bool) -> Node:
    exact = (s.g.add if adds else s.g.subtract)(_widened(s, x, signed), _widened(s, y, signed))
    return _saturated(s, exact, x.width, signed)


def _product(s: Step, x: Node, y: Node, signed: bool, width: int = 32) -> Node:
    return s.g.multiply(_widened(s, x, signed, width), _widened(s, y, signed, width))


def _low_product(s: Step, x: Node, y: Node, signed: bool) -> Node:
    return _product(s, s.g.extract(x, 0, 32), s.g.extract(y, 0, 32), signed, 64)


def _high_product(s: Step, x: Node, y: Node, signed: bool) -> Node:
    read: Callable[[Node, int], Exact] = s.a.signed if signed else s.a.unsigned
    return s.a.wrap(s.a.shift_down(s.a.times(read(x, 16), read(y, 16)), s.a.number(16), 16), 16)


def _sum_of_products(s: Step, x: Node, y: Node) -> Node:
    low, high = (_product(s, s.g.extract(x, at, 16), s.g.extract(y, at, 16), True) for at in (0, 16))
    return s.g.add(low, high)


def _extreme(s: Step, x: Node, y: Node, least: bool, signed: bool) -> Node:
    less = (s.g.less if signed else s.g.below)(x, y)
    found: Node = s.g.choose(less, x, y) if least else s.g.choose(less, y, x)
    return found


def _absolute(s: Step, x: Node) -> Node:
    return _extreme(s, x, s.g.subtract(s.g.word(0, x.width), x), False, True)


def _average(s: Step, x: Node, y: Node) -> Node:
    return s.g.extract(s.g.add(s.g.add(_widened(s, x, False), _widened(s, y, False)), 1), 1, x.width)


def _shift(s: Step, width: int, kind: Kind) -> None:
    """A count that is not below the width shifts every bit out."""
    g, count = s.g, s.get(1, 64) if s.is_memory(1) or s.is_vector(1) else s.g.word(_immediate(s), 64)
    within, places = g.below(count, g.word(width, 64)), g.extract(count, 0, width.bit_length() - 1)

    def shifted(x: Node) -> Node:
        rest = g.sext(g.extract(x, width - 1, 1), width) if kind is Kind.ASHR else g.word(0, width)
        lane: Node = g.choose(within, g.shift(kind, x, places), rest)
        return lane

    _put(s, [shifted(each) for each in _lanes(s, 0, width)])


def _pack(s: Step, width: int, signed: bool) -> None:
    _put(s, [_saturated(s, each, width // 2, signed) for at in (0, 1) for each in _lanes(s, at, width)])


def _integers(suffix: str, width: int) -> dict[str, Handler]:
    lanes: dict[str, Lane] = {
        "padd": lambda s, x, y: s.g.add(x, y),
        "psub": lambda s, x, y: s.g.subtract(x, y),
        "pcmpeq": lambda s, x, y: _mask(s, s.g.equal(x, y), width),
        "pcmpgt": lambda s, x, y: _mask(s, s.g.less(y, x), width),
    }
    for sign, signed in (("s", True), ("u", False)) if width < 64 else ():
        lanes[f"pmin{sign}"] = partial(_extreme, least=True, signed=signed)
        lanes[f"pmax{sign}"] = partial(_extreme, least=False, signed=signed)
        for name in ("add", "sub") if width < 32 else ():
            lanes[f"p{name}{'s' if signed else 'us'}"] = partial(
                _saturating, adds=name == "add", signed=signed
            )
    if width < 32:
        lanes["pavg"] = _average
    if 8 < width < 64:
        lanes["pmull"] = lambda s, x, y: s.g.multiply(x, y)
    found = {stem + suffix: _binary(width, lane) for stem, lane in lanes.items()}
    found[f"pinsr{suffix}"] = partial(_insert, width=width)
    found[f"pextr{suffix}"] = partial(_extract, width=width)
    if width < 64:
        found[f"pabs{suffix}"] = _unary(width, _absolute)
    for stem, kind in (("psll", Kind.SHL), ("psrl", Kind.LSHR), ("psra", Kind.ASHR))[: 2 + (width < 64)]:
        found |= {stem + suffix: partial(_shift, width=width, kind=kind)} if width > 8 else {}
    for other, wide in _WIDTHS.items():
        for sign in "sz" if wide > width else ():
            extend = partial(_widened, signed=sign == "s", width=wide)
            found[f"pmov{sign}x{suffix}{other}"] = _unary(width, extend, 128 // wide)
    return found


# Moving lanes.


def _insert(s: Step, width: int) -> None:
    lanes = _lanes(s, 0, width)
    lanes[_immediate(s) % len(lanes)] = s.get(1, width)
    _put(s, lanes)


def _extract(s: Step, width: int) -> None:
    lanes = _lanes(s, 1, width)
    s.put(0, s.g.zext(lanes[_immediate(s) % len(lanes)], s.width(0)))


def _insert_float(s: Step) -> None:
    lanes, control = _lanes(s, 0, 32), _immediate(s)
    lanes[control >> 4 & 3] = _lanes(s, 1, 32)[control >> 6]
    _put(s, [s.g.word(0, 32) if control >> at & 1 else each for at, each in enumerate(lanes)])


def _signs(s: Step, width: int) -> None:
    signs = [s.g.extract(each, width - 1, 1) for each in _lanes(s, 1, width)]
    s.put(0, s.g.zext(s.g.concat(signs), s.width(0)))


def _look_up(s: Step) -> None:
    g, table = s.g, _lanes(s, 0, 8)

    def byte(index: Node) -> Node:
        found = table[15]
        for at in range(15):
            found = g.choose(g.equal(g.extract(index, 0, 4), g.word(at, 4)), table[at], found)
        chosen: Node = g.choose(g.is_set(index, 7), g.word(0, 8), found)
        return chosen

    _put(s, [byte(each) for each in _lanes(s, 1, 8)])


def _by_fields(s: Step, sources: Sequence[Sequence[Node]]) -> list[Node]:
    """Each two bits of the immediate choose among four lanes."""
    return [lanes[_immediate(s) >> 2 * at & 3] for at, lanes in enumerate(sources)]


def _shuffle_words(s: Step, start: int) -> None:
    lanes = _lanes(s, 1, 16)
    lanes[start : start + 4] = _by_fields(s, [lanes[start : start + 4]] * 4)
    _put(s, lanes)


def _interleave(s: Step, width: int, half: int) -> None:
    lanes = [each for pair in zip(_lanes(s, 0, width), _lanes(s, 1, width), strict=True) for each in pair]
    _put(s, lanes[half * len(lanes) // 2 :][: len(lanes) // 2])


def _window(s: Step, bytes: list[Node], start: int) -> None:
    _put(s, [bytes[at] if 0 <= at < len(bytes) else s.g.word(0, 8) for at in range(start, start + 16)])


def _blend_words(s: Step) -> None:
    both = _lanes(s, 0, 16), _lanes(s, 1, 16)
    _put(s, [both[_immediate(s) >> at & 1][at] for at in range(8)])


def blend_bytes(s: Step) -> None:
    """`vpblendvb`."""
    rows = zip(*(_lanes(s, at, 8) for at in (1, 2, 3)), strict=True)
    _put(s, [s.g.choose(s.g.is_set(mask, 7), second, first) for first, second, mask in rows])


# Floats.


def _compare(s: Step, x: Node, y: Node) -> Node:
    a, predicate = s.a, _immediate(s)
    less, equal, unordered = a.real_less(x, y), a.real_equal(x, y), a.either(a.is_nan(x), a.is_nan(y))
    holds = (equal, less, a.either(less, equal), unordered)[predicate & 3]
    return _mask(s, a.negate(holds) if predicate & 4 else holds, x.width)


def _floats(suffix: str, width: int) -> dict[str, Handler]:
    other, count = "pd" if width == 32 else "ps", 128 // width
    lanes: dict[str, Lane] = {
        **{name: lambda s, x, y, kind=kind: real(s, kind, width, x, y) for name, kind in ARITHMETIC.items()},
        "min": partial(extreme, least=True),
        "max": partial(extreme, least=False),
        "cmp": _compare,
    }
    return {
        **{name + suffix: _binary(width, lane) for name, lane in lanes.items()},
        f"sqrt{suffix}": _unary(width, lambda s, x: real(s, Kind.FSQRT, width, x)),
        f"round{suffix}": _unary(width, lambda s, x: real(s, Kind.ROUND, width, x, data=rounding(s))),
        f"cvt{suffix}2{other}": _unary(width, lambda s, x: real(s, Kind.REFORMAT, 96 - width, x), 2),
        f"cvtdq2{suffix}": _unary(32, lambda s, x: s.g.to_float(x, width), count),
        f"cvtt{suffix}2dq": _unary(width, lambda s, x: whole_part(s, x, 32)),
        f"movmsk{suffix}": partial(_signs, width=width),
    }


def _bitwise(kind: Kind, inverts: bool = False) -> Handler:
    return _binary(64, lambda s, x, y: s.g.bitwise(kind, s.g.bitwise(Kind.XOR, x, s.g.word(-inverts, 64)), y))


HANDLERS: dict[str, Handler] = {
    **{name: handler for each in _WIDTHS.items() for name, handler in _integers(*each).items()},
    **{name: handler for each in _FLOAT_WIDTHS.items() for name, handler in _floats(*each).items()},
    **{
        f"punpck{'lh'[half]}{suffix}": partial(_interleave, width=8 << power, half=half)
        for half in (0, 1)
        for power, suffix in enumerate(("bw", "wd", "dq", "qdq"))
    },
    **{
        f"pack{sign}s{suffix}": partial(_pack, width=width, signed=sign == "s")
        for sign in "su"
        for suffix, width in (("wb", 16), ("dw", 32))
    },
    "pand": _bitwise(Kind.AND),
    "pandn": _bitwise(Kind.AND, True),
    "por": _bitwise(Kind.OR),
    "pxor": _bitwise(Kind.XOR),
    "pmulhw": _binary(16, partial(_high_product, signed=True)),
    "pmulhuw": _binary(16, partial(_high_product, signed=False)),
    "pmulhrsw": _binary(16, lambda s, x, y: s.g.extract(s.g.add(_product(s, x, y, True), 1 << 14), 15, 16)),
    "pmuldq": _binary(64, partial(_low_product, signed=True)),
    "pmuludq": _binary(64, partial(_low_product, signed=False)),
    "pmaddwd": _binary(32, _sum_of_products),
    "pmovmskb": partial(_signs, width=8),
    "pshufb": _look_up,
    "pshufd": lambda s: _put(s, _by_fields(s, [_lanes(s, 1, 32)] * 4)),
    "pshuflw": partial(_shuffle_words, start=0),
    "pshufhw": partial(_shuffle_words, start=4),
    "shufps": lambda s: _put(s, _by_fields(s, [_lanes(s, 0, 32)] * 2 + [_lanes(s, 1, 32)] * 2)),
    "psrldq": lambda s: _window(s, _lanes(s, 0, 8), _immediate(s)),
    "pslldq": lambda s: _window(s, _lanes(s, 0, 8), -_immediate(s)),
    "palignr": lambda s: _window(s, _lanes(s, 1, 8) + _lanes(s, 0, 8), _immediate(s)),
    "pblendw": _blend_words,
    "insertps": _insert_float,
}
