"""Building words and truths, in a normal form.

Machine code spends most of its instructions on moving, widening and cutting values. The normal form
sees through that, so that it and the IR mostly arrive at the very same term: a sum is a set of
coefficients, truncation sinks to the leaves, and extension rises to the top, so that every costly
operation works at the narrowest width that its operands' structure allows.

Each rewrite here is an identity for all inputs, and every proof trusts that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from assay.proofs.core.terms.node import (
    BITWISE,
    FALSE,
    TRUE,
    Kind,
    Node,
    Truth,
    known,
    meaning,
    signed,
    terms_of,
)

_COMMUTING = (*BITWISE, Kind.PRODUCT, Kind.BOTH, Kind.EQUAL, Kind.FADD, Kind.FMUL, Kind.FEQUAL)
_POLL_EVERY = 256  # new terms


class WordGraph:
    """`poll` is called as the graph grows, and may raise to stop whatever is building it."""

    def __init__(self, poll: Callable[[], None] = lambda: None) -> None:
        self._poll = poll
        self.nodes: list[Node] = []
        self._held: dict[tuple[Any, ...], Node] = {}
        self._least: dict[Node, int] = {}
        self._extracts: dict[tuple[Node, int, int], Node] = {}

    def _node(self, kind: Kind, width: int, args: tuple[Node, ...], data: Any = None, most: int = -1) -> Any:
        if kind in _COMMUTING and args[0].id > args[1].id:
            args = args[::-1]
        key = (kind, width, args, data)
        if (node := self._held.get(key)) is not None:
            return node
        if args and kind is not Kind.ENTRY and all(each.kind is Kind.CONSTANT for each in args):
            bits = meaning(kind, width, tuple(each.width for each in args), data)(*(x.data for x in args))
            return self.word(bits, width) if width else TRUE if bits else FALSE
        mask = (1 << width) - 1
        node = self._held[key] = Node(
            len(self.nodes), kind, width, args, data, most if 0 <= most < mask else mask
        )
        self.nodes.append(node)
        if not len(self.nodes) % _POLL_EVERY:
            self._poll()
        return node

    def word(self, bits: int, width: int) -> Node:
        bits &= (1 << width) - 1
        node: Node = self._node(Kind.CONSTANT, width, (), bits, bits)
        return node

    def input(self, name: str, width: int, keys: Sequence[Node] = ()) -> Node:
        node: Node = self._node(Kind.ENTRY if keys else Kind.VARIABLE, width, tuple(keys), name)
        return node

    # Cutting and joining.

    def extract(self, x: Node, low: int, width: int) -> Node:
        if width == x.width:
            return x
        if (found := self._extracts.get((x, low, width))) is None:
            found = self._extracts[x, low, width] = self._extract(x, low, width)
        return found

    def _extract(self, x: Node, low: int, width: int) -> Any:
        kind, args = x.kind, x.args
        if kind is Kind.EXTRACT:
            return self.extract(args[0], x.data + low, width)
        if kind is Kind.CONCAT:
            parts, start = [], 0
            for part in args:
                first, end = max(low, start), min(low + width, start + part.width)
                parts += [self.extract(part, first - start, end - first)] if first < end else []
                start += part.width
            return self.concat(parts)
        if kind is Kind.SEXT:
            low = min(low, args[0].width - 1)
            return self.sext(self.extract(args[0], low, min(width, args[0].width - low)), width)
        if low == 0:
            if kind is Kind.SUM:
                constant, terms = terms_of(x)
                return self.sum(
                    [(self.extract(each, 0, width), times) for each, times in terms], constant, width
                )
            if kind is Kind.PRODUCT or kind in BITWISE:
                one, other = (self.extract(each, 0, width) for each in args)
                return self.multiply(one, other) if kind is Kind.PRODUCT else self.bitwise(kind, one, other)
            if kind is Kind.SHL:
                return self.shift(kind, self.extract(args[0], 0, width), args[1])
            if kind is Kind.CHOOSE:
                return self.choose(args[0], self.extract(args[1], 0, width), self.extract(args[2], 0, width))
        return self._node(Kind.EXTRACT, width, (x,), low, x.most >> low)

    def truncations(self, x: Node) -> Iterator[Node]:
        """Those that have been asked for."""
        return (self._extracts[x, 0, width] for width in range(1, x.width) if (x, 0, width) in self._extracts)

    def _rejoined(self, parts: Iterable[Node]) -> list[Node]:
        joined: list[Node] = []
        for part in parts:
            while joined:
                last = joined[-1]
                if last.kind is part.kind is Kind.CONSTANT:
                    part = self.word(last.data | part.data << last.width, last.width + part.width)
                elif (
                    part.kind is Kind.EXTRACT
                    and part.data >= last.width
                    and self.extract(part.args[0], part.data - last.width, last.width) is last
                ):
                    part = self.extract(part.args[0], part.data - last.width, last.width + part.width)
                else:
                    break
                joined.pop()
            joined.append(part)
        return joined

    def concat(self, parts: Sequence[Node]) -> Node:
        """The least significant first."""
        parts = self._rejoined(parts)
        if len(parts) > 1:
            parts = self._rejoined(
                x for each in parts for x in (each.args if each.kind is Kind.CONCAT else (each,))
            )
        if len(parts) == 1:
            return parts[0]
        width = most = 0
        for part in parts:
            width, most = width + part.width, most | part.most << width
        node: Node = self._node(Kind.CONCAT, width, tuple(parts), None, most)
        return node

    def zext(self, x: Node, width: int) -> Node:
        """Or truncate."""
        if width <= x.width:
            return self.extract(x, 0, width)
        return self.concat((x, self.word(0, width - x.width)))

    def sext(self, x: Node, width: int) -> Node:
        """Or truncate."""
        if width <= x.width or not x.most >> x.width - 1:
            return self.zext(x, width)
        node: Node = self._node(Kind.SEXT, width, (x.args[0] if x.kind is Kind.SEXT else x,))
        return node

    def narrow(self, x: Node) -> Node:
        """The word whose zero extension this one is seen to be."""
        if x.narrowed is None:
            top = x.args[-1] if x.kind is Kind.CONCAT else x
            spare = top.width - top.data.bit_length() if top.kind is Kind.CONSTANT else 0
            x.narrowed = self.extract(x, 0, max(x.width - spare, 1))
        return x.narrowed

    def narrow_signed(self, x: Node) -> Node:
        """The word whose sign extension this one is seen to be."""
        if x.kind is Kind.CONSTANT:
            value = signed(x.data, x.width)
            return self.word(value, max(value, ~value).bit_length() + 1)
        return (
            x.args[0] if x.kind is Kind.SEXT else self.extract(x, 0, min(self.narrow(x).width + 1, x.width))
        )

    def _narrow_both(self, x: Node, y: Node) -> tuple[Node, Node]:
        width = max(self.narrow(x).width, self.narrow(y).width)
        return self.extract(x, 0, width), self.extract(y, 0, width)

    def _narrow_both_signed(self, x: Node, y: Node) -> tuple[Node, Node]:
        width = max(self.narrow_signed(x).width, self.narrow_signed(y).width)
        return self.extract(x, 0, width), self.extract(y, 0, width)

    # Arithmetic.

    def sum(self, terms: Iterable[tuple[Node, int]], constant: int, width: int) -> Node:
        mask, total = (1 << width) - 1, dict[Node, int]()
        for term, times in terms:
            inner, parts = terms_of(term)
            constant += inner * times
            for part, each in parts:
                total[part] = total.get(part, 0) + each * times
        args = tuple(sorted((part for part in total if total[part] & mask), key=lambda part: part.id))
        constant, coefficients = constant & mask, tuple(total[part] & mask for part in args)
        if not args:
            return self.word(constant, width)
        if coefficients == (1,) and not constant:
            return args[0]
        for size in (8, 16) if len(args) == 1 and not constant else ():  # a multiplier that only repeats
            if coefficients[0] * ((1 << size) - 1) == mask and args[0].most < 1 << size:
                return self.concat([self.extract(args[0], 0, size)] * (width // size))
        most = constant + sum(part.most * times for part, times in zip(args, coefficients, strict=True))
        node: Node = self._node(Kind.SUM, width, args, (constant, coefficients), most)
        return node

    def add(self, x: Node, y: Node | int) -> Node:
        if isinstance(y, int):
            return self.sum(((x, 1),), y, x.width)
        return self.sum(((x, 1), (y, 1)), 0, x.width)

    def subtract(self, x: Node, y: Node) -> Node:
        return self.sum(((x, 1), (y, -1)), 0, x.width)

    def multiply(self, x: Node, y: Node) -> Node:
        width = x.width
        for one, other in ((x, y), (y, x)):
            if one.kind is Kind.CONSTANT:
                return self.sum(((other, one.data),), 0, width)
        for one, other in ((x, y), (y, x)):
            if one.kind is Kind.SUM and len(one.args) == 1 and not one.data[0]:
                return self.sum(((self.multiply(one.args[0], other), one.data[1][0]),), 0, width)
        for narrow, extend in ((self.narrow, self.zext), (self.narrow_signed, self.sext)):
            if (enough := narrow(x).width + narrow(y).width) < width:
                return extend(self.multiply(self.extract(x, 0, enough), self.extract(y, 0, enough)), width)
        node: Node = self._node(Kind.PRODUCT, width, (x, y), None, x.most * y.most)
        return node

    def divide(self, kind: Kind, x: Node, y: Node, width: int) -> Node:
        """The exact quotient or remainder, modulo 2**width."""
        quotient = kind is Kind.UDIV or kind is Kind.SDIV
        if (kind is Kind.SDIV or kind is Kind.SREM) and any(self.narrow(v).width == v.width for v in (x, y)):
            x, y = self.narrow_signed(x), self.narrow_signed(y)
            return self.sext(
                self._node(kind, x.width + 1 if quotient else min(x.width, y.width), (x, y)), width
            )
        x, y = self.narrow(x), self.narrow(y)
        if (divisor := known(y)) and divisor.bit_count() == 1:
            if quotient:
                return self.zext(self.shift(Kind.LSHR, x, self.word(divisor.bit_length() - 1, 16)), width)
            return self.zext(self.bitwise(Kind.AND, x, self.word(divisor - 1, x.width)), width)
        if quotient:
            return self.zext(self._node(Kind.UDIV, x.width, (x, y), None, x.most // (divisor or 1)), width)
        most = min(x.most, max(y.most - 1, 0))
        return self.zext(self._node(Kind.UREM, min(x.width, y.width), (x, y), None, most), width)

    def bitwise(self, kind: Kind, x: Node, y: Node) -> Node:
        width = x.width
        if x.kind is Kind.CONSTANT:
            x, y = y, x
        if x is y:
            return self.word(0, width) if kind is Kind.XOR else x
        if (mask := known(y)) == 0:
            return y if kind is Kind.AND else x
        if mask is not None and kind is Kind.AND and not mask & mask + 1:
            return self.zext(self.extract(x, 0, mask.bit_length()), width)
        if mask == (1 << width) - 1 and kind is Kind.OR:
            return y
        if width == 1:
            p, q = self.is_set(x), self.is_set(y)
            if kind is Kind.XOR:
                return self.bit(self.choose(p, self.negate(q), q))
            return self.bit(self.both(p, q) if kind is Kind.AND else self.either(p, q))
        if kind is Kind.XOR and mask == 1 << width - 1:  # host bounds are compared with this bias
            return self.add(x, mask)
        enough = (min if kind is Kind.AND else max)(self.narrow(x).width, self.narrow(y).width)
        if enough < width:
            return self.zext(
                self.bitwise(kind, self.extract(x, 0, enough), self.extract(y, 0, enough)), width
            )
        most = min(x.most, y.most) if kind is Kind.AND else (1 << (x.most | y.most).bit_length()) - 1
        node: Node = self._node(kind, width, (x, y), None, most)
        return node

    def shift(self, kind: Kind, x: Node, count: Node) -> Node:
        width, count = x.width, self.narrow(count)
        if (places := known(count)) is not None:
            if kind is Kind.ASHR:
                places = min(places, width - 1)
                return self.sext(self.extract(x, places, width - places), width)
            if places >= width:
                return self.word(0, width)
            if kind is Kind.SHL:
                return self.sum(((x, 1 << places),), 0, width)
            return self.zext(self.extract(x, places, width - places), width)
        if kind is not Kind.SHL and self.narrow(x).width < width:
            return self.zext(self.shift(Kind.LSHR, self.narrow(x), count), width)
        if kind is Kind.ASHR and x.kind is Kind.SEXT:
            return self.sext(self.shift(kind, x.args[0], count), width)
        node: Node = self._node(kind, width, (x, count), None, x.most if kind is Kind.LSHR else -1)
        return node

    def count(self, kind: Kind, x: Node) -> Node:
        inner = self.narrow(x)
        if kind is not Kind.CTZ and inner.width < x.width:
            return self.add(
                self.zext(self.count(kind, inner), x.width), (x.width - inner.width) * (kind is Kind.CLZ)
            )
        node: Node = self._node(kind, x.width, (x,), None, x.width)
        return node

    # Truths.

    def negate(self, p: Truth) -> Truth:
        if p is TRUE or p is FALSE:
            return TRUE if p is FALSE else FALSE
        return p.args[0] if p.kind is Kind.NOT else self._node(Kind.NOT, 0, (p,))

    def both(self, p: Truth, q: Truth) -> Truth:
        if p is FALSE or q is FALSE:
            return FALSE
        if p is TRUE or q is TRUE or p is q:
            return q if p is TRUE else p
        for one, other in ((p, q), (q, p)):
            if one.kind is Kind.NOT and (
                one.args[0] is other or (other.kind is Kind.BOTH and one.args[0] in other.args)
            ):
                return FALSE
            if one.kind is Kind.BOTH and other in one.args:
                return one
        return self._node(Kind.BOTH, 0, (p, q))

    def either(self, p: Truth, q: Truth) -> Truth:
        return self.negate(self.both(self.negate(p), self.negate(q)))

    def choose(self, p: Truth, x: Any, y: Any) -> Any:
        if p is TRUE or p is FALSE or x is y:
            return y if p is FALSE else x
        if x is TRUE or y is TRUE:
            return self.either(p, y) if x is TRUE else self.either(self.negate(p), x)
        if x is FALSE or not x.width:
            return self.either(self.both(p, x), self.both(self.negate(p), y))
        if p.kind is Kind.NOT:
            p, x, y = p.args[0], y, x
        if x.kind is Kind.CHOOSE and x.args[0] is p:
            return self.choose(p, x.args[1], y)
        if y.kind is Kind.CHOOSE and y.args[0] is p:
            return self.choose(p, x, y.args[2])
        if (pair := self._narrow_both(x, y))[0].width < x.width:
            return self.zext(self.choose(p, *pair), x.width)
        if x.width == 1 and known(x) == 1 and known(y) == 0 and p.kind is Kind.EQUAL:
            for one, other in (p.args, p.args[::-1]):
                if other is x:
                    return one
        least = p.kind is Kind.BELOW and all(
            self.narrow(v) is self.narrow(w) for v, w in zip(p.args, (x, y), strict=True)
        )
        return self._node(Kind.CHOOSE, x.width, (p, x, y), None, (min if least else max)(x.most, y.most))

    def bit(self, p: Truth) -> Node:
        node: Node = self.choose(p, self.word(1, 1), self.word(0, 1))
        return node

    def is_set(self, x: Node, place: int = 0) -> Truth:
        return self.equal(self.extract(x, place, 1), self.word(1, 1))

    def is_zero(self, x: Node) -> Truth:
        return self.equal(x, self.word(0, x.width))

    def equal(self, x: Node, y: Node) -> Truth:
        if x is y:
            return TRUE
        x, y = self._narrow_both_signed(*self._narrow_both(x, y))
        if x.kind is Kind.CONSTANT:
            x, y = y, x
        if (bits := known(y)) is not None:
            if bits > x.most:
                return FALSE
            if x.kind is Kind.CHOOSE and Kind.CONSTANT in (x.args[1].kind, x.args[2].kind):
                return self.choose(x.args[0], self.equal(x.args[1], y), self.equal(x.args[2], y))
            if x.kind is Kind.SUM and x.data[0]:
                return self.equal(self.add(x, -x.data[0]), self.add(y, -x.data[0]))
            if x.width == 1 and not bits:
                return self.negate(self.is_set(x))
        elif Kind.SUM in (x.kind, y.kind):
            gap = self.subtract(x, y)
            if gap.kind is Kind.CONSTANT or (x.placed and not gap.placed):
                return self.is_zero(gap)
        return self._node(Kind.EQUAL, 0, (x, y))

    def least(self, x: Node) -> int:
        """A bound from below."""
        return x.data if x.kind is Kind.CONSTANT else self._least.get(self.narrow(x), 0)

    def note_least(self, x: Node, least: int) -> None:
        """It must hold for all inputs."""
        self._least[self.narrow(x)] = least

    def below(self, x: Node, y: Node) -> Truth:
        if x is y or self.least(x) >= y.most:
            return FALSE
        if x.most < (known(y) or 0):
            return TRUE
        if x.width > 64 and not (x.most | y.most) >> 64:  # a check of bounds that cannot wrap
            x, y = self.extract(x, 0, 64), self.extract(y, 0, 64)
        return self._node(Kind.BELOW, 0, self._narrow_both(x, y))

    def less(self, x: Node, y: Node) -> Truth:
        if x is y or not (x.most | y.most) >> x.width - 1:
            return self.below(x, y)
        if known(y) == 0:
            return self.is_set(x, x.width - 1)
        return self._node(Kind.LESS, 0, self._narrow_both_signed(x, y))
