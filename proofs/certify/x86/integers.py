"""Arithmetic, logic and shifts on the general registers, after the Intel and AMD manuals."""

from __future__ import annotations

from functools import partial

from assay.proofs.certify.x86.cpu import RAX, RDX, Flag, Lazy, either_flags, undefined
from assay.proofs.certify.x86.step import Handler, Step
from assay.proofs.core.terms.node import FALSE, Kind, Node, Truth, known
from assay.spec.semantics.algebra import does_not_fit

OVERFLOW, CARRY, ZERO, SIGN, PARITY = Flag.OVERFLOW, Flag.CARRY, Flag.ZERO, Flag.SIGN, Flag.PARITY


def _clear() -> Truth:
    return FALSE


def _sum(
    s: Step, x: Node, y: Node, subtracts: bool, carry: Node | None = None
) -> tuple[Node, dict[Flag, Lazy]]:
    a, g, width = s.a, s.g, x.width
    combine = a.minus if subtracts else a.plus

    def exact(signed: bool) -> object:
        read = a.signed if signed else a.unsigned
        total = combine(read(x, width), read(y, width))
        return total if carry is None else combine(total, a.unsigned(carry, 1))

    terms = (y,) if carry is None else (y, g.zext(carry, width))
    result = g.sum([(x, 1), *((each, -1 if subtracts else 1) for each in terms)], 0, width)
    flags = s.of_result(result)
    flags[OVERFLOW] = lambda: does_not_fit(a, exact(True), width, True)
    flags[CARRY] = lambda: does_not_fit(a, exact(False), width, False)
    if subtracts and carry is None:  # the same truths, as the IR would write them
        flags |= {
            ZERO: lambda: g.equal(x, y),
            CARRY: lambda: g.below(x, y),
            Flag.BELOW_OR_EQUAL: lambda: g.negate(g.below(y, x)),
            Flag.LESS: lambda: g.less(x, y),
            Flag.LESS_OR_EQUAL: lambda: g.negate(g.less(y, x)),
        }
    return result, flags


def _add(s: Step, *, subtracts: bool = False, carries: bool = False, writes: bool = True) -> None:
    result, flags = _sum(s, *s.pair(), subtracts, s.g.bit(s.cpu.flags[CARRY]()) if carries else None)
    s.set_flags(flags)
    if writes:
        s.put(0, result)


def _by_one(s: Step, subtracts: bool) -> None:
    result, flags = _sum(s, s.get(0), s.g.word(1, s.width()), subtracts)
    s.set_flags({flag: flags[flag] for flag in (OVERFLOW, ZERO, SIGN, PARITY)}, CARRY)
    s.put(0, result)


def _negate(s: Step) -> None:
    result, flags = _sum(s, s.g.word(0, s.width()), s.get(0), True)
    s.set_flags(flags)
    s.put(0, result)


def _inverse(s: Step, x: Node) -> Node:
    return s.g.bitwise(Kind.XOR, x, s.g.word(-1, x.width))


def _logic(s: Step, kind: Kind, writes: bool = True) -> None:
    result = s.g.bitwise(kind, *s.pair())
    s.set_flags({**s.of_result(result), OVERFLOW: _clear, CARRY: _clear})
    if writes:
        s.put(0, result)


def _and_not(s: Step) -> None:
    result = s.g.bitwise(Kind.AND, _inverse(s, s.get(1)), s.get(2))
    flags = s.of_result(result)
    s.set_flags({ZERO: flags[ZERO], SIGN: flags[SIGN], OVERFLOW: _clear, CARRY: _clear})
    s.put(0, result)


def _set_pair(s: Step, low: Node, high: Node) -> None:
    """`rdx:rax`, which at 8 bits is `ah:al`."""
    if low.width == 8:
        s.set_register(RAX, s.g.concat((low, high)))
    else:
        s.set_register(RAX, low)
        s.set_register(RDX, high)


def _multiply(s: Step, signed: bool) -> None:
    a, g, width, count = s.a, s.g, s.width(), s.instruction.op_count
    x = s.register(RAX, width) if count == 1 else s.get(count - 2, width)
    y = s.get(count - 1, width)
    read = a.signed if signed else a.unsigned
    exact = a.times(read(x, width), read(y, width))
    s.set_flags(dict.fromkeys((OVERFLOW, CARRY), lambda: does_not_fit(a, exact, width, signed)))
    if count == 1:
        _set_pair(s, g.multiply(x, y), g.extract(a.wrap(exact, 2 * width), width, width))
    else:
        s.put(0, g.multiply(x, y))


def _sign_of(s: Step, x: Node) -> Node:
    return s.g.shift(Kind.ASHR, x, s.g.word(x.width - 1, 8))


def _divide(s: Step, signed: bool) -> None:
    a, g, width = s.a, s.g, s.width()
    divisor, low = s.get(0), s.register(RAX, width)
    high = g.extract(s.cpu.words[RAX], 8, 8) if width == 8 else s.register(RDX, width)
    read = a.signed if signed else a.unsigned
    extended = high is _sign_of(s, low) if signed else known(high) == 0
    x, y = read(low, width) if extended else read(g.concat((low, high)), 2 * width), read(divisor, width)
    quotient = a.quotient(x, y)
    too_large = does_not_fit(a, quotient, width, signed)
    if signed and extended:  # the same truth, with no divider in it
        too_large = a.both(a.equal(x, a.number(-(1 << width - 1))), a.equal(y, a.number(-1)))
    s.bus.fault(a.either(g.is_zero(divisor), too_large), "a divide error")
    s.set_flags({})
    _set_pair(s, a.wrap(quotient, width), a.wrap(a.remainder(x, y), width))


def _count(s: Step, index: int) -> Node:
    return s.g.extract(s.get(index, 8), 0, 6 if s.width() == 64 else 5)


def _finish_shift(s: Step, count: Node, result: Node, flags: dict[Flag, Lazy], *kept: Flag) -> None:
    """A count of 0 keeps the flags, and only a count of 1 defines the overflow."""
    g, by_one, otherwise = s.g, flags[OVERFLOW], undefined(s.a)
    flags[OVERFLOW] = lambda: g.choose(g.equal(count, g.word(1, count.width)), by_one(), otherwise())
    s.cpu.flags = either_flags(s.a, g.is_zero(count), s.cpu.flags, s.flags(flags, *kept))
    s.put(0, result)


def _shift(s: Step, kind: Kind) -> None:
    g, x, count, unknown = s.g, s.get(0), _count(s, 1), undefined(s.a)
    result, top = g.shift(kind, x, count), x.width - 1

    def carry() -> Truth:
        last_out = g.is_set(g.shift(kind, x, g.add(count, -1)), top if kind is Kind.SHL else 0)
        if kind is Kind.ASHR or x.width >= 32:
            return last_out
        return g.choose(g.below(count, g.word(x.width, count.width)), last_out, unknown())

    def overflow() -> Truth:
        return g.negate(g.equal(g.extract(x, top, 1), g.extract(result, top, 1)))

    _finish_shift(s, count, result, {**s.of_result(result), CARRY: carry, OVERFLOW: overflow})


def _rotated(s: Step, x: Node, count: Node, left: bool) -> Node:
    g = s.g
    places = g.extract(count, 0, x.width.bit_length() - 1)
    others = g.sum(((places, -1),), 0, places.width)
    up, down = (places, others) if left else (others, places)
    return g.bitwise(Kind.OR, g.shift(Kind.SHL, x, up), g.shift(Kind.LSHR, x, down))


def _rotate(s: Step, left: bool) -> None:
    g, x, count = s.g, s.get(0), _count(s, 1)
    result, top = _rotated(s, x, count, left), x.width - 1
    flags: dict[Flag, Lazy] = {
        CARRY: lambda: g.is_set(result, 0 if left else top),
        OVERFLOW: lambda: g.negate(g.equal(g.extract(x, top, 1), g.extract(result, top, 1))),
    }
    _finish_shift(s, count, result, flags, ZERO, SIGN, PARITY)


def _scan(s: Step, highest: bool) -> None:
    """For a source of 0 the whole register is undefined, as Intel has it."""
    g, x, number = s.g, s.get(1), s.number(0)
    place = (
        g.subtract(g.word(x.width - 1, x.width), g.count(Kind.CLZ, x)) if highest else g.count(Kind.CTZ, x)
    )
    s.put(0, place)
    s.cpu.words[number] = g.choose(g.is_zero(x), s.a.havoc(64), s.cpu.words[number])
    s.set_flags({ZERO: lambda: g.is_zero(x)})


def _count_zeros(s: Step, kind: Kind) -> None:
    g, x = s.g, s.get(1)
    result = g.count(kind, x)
    s.set_flags({CARRY: lambda: g.is_zero(x), ZERO: lambda: g.is_zero(result)})
    s.put(0, result)


def _count_ones(s: Step) -> None:
    x = s.get(1)
    s.set_flags({**dict.fromkeys((OVERFLOW, CARRY, SIGN, PARITY), _clear), ZERO: lambda: s.g.is_zero(x)})
    s.put(0, s.g.count(Kind.POPCNT, x))


def _test_bit(s: Step, change: Kind | None) -> None:
    g, x = s.g, s.get(0)
    place = g.extract(s.get(1, 8), 0, x.width.bit_length() - 1)
    s.set_flags({CARRY: lambda: g.is_set(g.shift(Kind.LSHR, x, place))})
    if change is not None:
        bit = g.shift(Kind.SHL, g.word(1, x.width), place)
        s.put(0, g.bitwise(change, x, _inverse(s, bit) if change is Kind.AND else bit))


def _swap_bytes(s: Step) -> None:
    x = s.get(0)
    s.put(0, s.g.concat([s.g.extract(x, low, 8) for low in reversed(range(0, x.width, 8))]))


HANDLERS: dict[str, Handler] = {
    "add": _add,
    "adc": partial(_add, carries=True),
    "sub": partial(_add, subtracts=True),
    "sbb": partial(_add, subtracts=True, carries=True),
    "cmp": partial(_add, subtracts=True, writes=False),
    "inc": partial(_by_one, subtracts=False),
    "dec": partial(_by_one, subtracts=True),
    "neg": _negate,
    "and": partial(_logic, kind=Kind.AND),
    "or": partial(_logic, kind=Kind.OR),
    "xor": partial(_logic, kind=Kind.XOR),
    "test": partial(_logic, kind=Kind.AND, writes=False),
    "not": lambda s: s.put(0, _inverse(s, s.get(0))),
    "andn": _and_not,
    "mul": partial(_multiply, signed=False),
    "imul": partial(_multiply, signed=True),
    "div": partial(_divide, signed=False),
    "idiv": partial(_divide, signed=True),
    "cdq": lambda s: s.set_register(RDX, _sign_of(s, s.register(RAX, 32))),
    "cqo": lambda s: s.set_register(RDX, _sign_of(s, s.register(RAX, 64))),
    "shl": partial(_shift, kind=Kind.SHL),
    "shr": partial(_shift, kind=Kind.LSHR),
    "sar": partial(_shift, kind=Kind.ASHR),
    "rol": partial(_rotate, left=True),
    "ror": partial(_rotate, left=False),
    "shlx": lambda s: s.put(0, s.g.shift(Kind.SHL, s.get(1), _count(s, 2))),
    "shrx": lambda s: s.put(0, s.g.shift(Kind.LSHR, s.get(1), _count(s, 2))),
    "sarx": lambda s: s.put(0, s.g.shift(Kind.ASHR, s.get(1), _count(s, 2))),
    "rorx": lambda s: s.put(0, _rotated(s, s.get(1), _count(s, 2), False)),
    "bsf": partial(_scan, highest=False),
    "bsr": partial(_scan, highest=True),
    "lzcnt": partial(_count_zeros, kind=Kind.CLZ),
    "tzcnt": partial(_count_zeros, kind=Kind.CTZ),
    "popcnt": _count_ones,
    "bt": partial(_test_bit, change=None),
    "btc": partial(_test_bit, change=Kind.XOR),
    "btr": partial(_test_bit, change=Kind.AND),
    "bts": partial(_test_bit, change=Kind.OR),
    "bswap": _swap_bytes,
}
