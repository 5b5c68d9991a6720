"""The whole graph of terms: the normal form of floats over that of words, and remaking a term of any kind.

Each rewrite here is an identity for all inputs, and every proof trusts that.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from assay.proofs.core.terms.node import BITWISE, DIVISIONS, FALSE, FLOAT_KINDS, SHIFTS, Kind, Node, cone
from assay.proofs.core.terms.normal_form import WordGraph
from assay.spec.semantics import ieee
from assay.spec.semantics.algebra import Rounding


def _inner_limit(x: Node, bits: int) -> int | None:
    """The float that the operand of `x` is below exactly when `x` is below this one, in the easy cases."""
    if not ieee.is_finite(bits, x.width):
        return None
    if x.kind is Kind.REFORMAT and x.width == 64:
        nearest = ieee.convert(bits, 64, 32)
        return nearest + ieee.less(ieee.convert(nearest, 32, 64), bits, 64) * (-1 if bits >> 63 else 1)
    if x.kind is Kind.ROUND and x.data is Rounding.TOWARD_ZERO:
        limit = ieee.whole_part(bits, x.width)
        if ieee.equal(ieee.nearest_float(limit, x.width), bits, x.width):
            before = ieee.nearest_float(limit - 1, x.width)
            return before - 1 if limit <= 0 and ieee.whole_part(before, x.width) == limit - 1 else bits
    return None


class Graph(WordGraph):
    # Floats.

    def real(self, kind: Kind, width: int, *operands: Node, data: Any = None) -> Any:
        """An operation whose operands are floats. None of them can tell one NaN from another."""
        args = tuple(each.args[0] if each.kind is Kind.CHOOSE_NAN else each for each in operands)
        x = args[0]
        if kind is Kind.ROUND and x.kind is Kind.TO_FLOAT:
            return x
        widens = x.kind is Kind.REFORMAT and x.width == 64
        doubles = x.kind is Kind.FADD and x.args[0] is x.args[1]
        limit = (
            _inner_limit(x, args[1].data) if kind is Kind.FLESS and args[1].kind is Kind.CONSTANT else None
        )
        if limit is not None:
            return self.real(kind, 0, x.args[0], self.word(limit, x.args[0].width))
        if kind is Kind.IS_NAN and (doubles or x.kind in (Kind.ROUND, Kind.REFORMAT, Kind.TO_FLOAT)):
            return FALSE if x.kind is Kind.TO_FLOAT else self.real(kind, 0, x.args[0])
        if (kind is Kind.TO_SIGNED or kind is Kind.TO_UNSIGNED) and (
            widens or (x.kind is Kind.ROUND and x.data is Rounding.TOWARD_ZERO)
        ):
            return self.real(kind, width, x.args[0])
        if (kind is Kind.FLESS or kind is Kind.FEQUAL) and x is args[1]:
            return FALSE if kind is Kind.FLESS else self.negate(self.real(Kind.IS_NAN, 0, x))
        if kind is Kind.IS_NAN and x.most <= ieee.INFINITY[x.width]:
            return FALSE
        return self._node(kind, width, args, data)

    def to_float(self, x: Node, width: int) -> Node:
        """From 2**63 to 2**64, half of the number with its lowest bit kept rounds in the same way."""
        x = self.narrow_signed(x)
        if x.width == 65 and (whole := self.narrow(x)).width == 64:
            half = self.bitwise(
                Kind.OR, *(self.zext(self.extract(whole, *part), 64) for part in ((1, 63), (0, 1)))
            )
            large = self.is_set(whole, 63)
            real = self.to_float(self.choose(large, half, whole), width)
            node: Node = self.choose(large, self.real(Kind.FADD, width, real, real), real)
        else:
            node = self._node(Kind.TO_FLOAT, width, (x,))
        return node

    def choose_nan(self, x: Node, nan: Node) -> Node:
        node: Node = (
            x if self.real(Kind.IS_NAN, 0, x) is FALSE else self._node(Kind.CHOOSE_NAN, x.width, (x, nan))
        )
        return node

    # Any kind.

    def make(self, kind: Kind, width: int, args: Sequence[Any], data: Any = None) -> Any:
        """The term that `meaning` defines, for any kind that has operands."""
        match kind:
            case Kind.BOTH:
                return self.both(*args)
            case Kind.NOT:
                return self.negate(*args)
            case Kind.CHOOSE:
                return self.choose(*args)
            case Kind.ENTRY:
                return self.input(data, width, args)
            case Kind.SUM:
                return self.sum(zip(args, data[1], strict=True), data[0], width)
            case Kind.PRODUCT:
                return self.multiply(*args)
            case _ if kind in DIVISIONS:
                return self.divide(kind, args[0], args[1], width)
            case _ if kind in BITWISE:
                return self.bitwise(kind, *args)
            case _ if kind in SHIFTS:
                return self.shift(kind, *args)
            case Kind.CLZ | Kind.CTZ | Kind.POPCNT:
                return self.count(kind, *args)
            case Kind.EXTRACT:
                return self.extract(args[0], data, width)
            case Kind.CONCAT:
                return self.concat(args)
            case Kind.SEXT:
                return self.sext(args[0], width)
            case Kind.EQUAL:
                return self.equal(*args)
            case Kind.BELOW:
                return self.below(*args)
            case Kind.LESS:
                return self.less(*args)
            case Kind.TO_FLOAT:
                return self.to_float(args[0], width)
            case Kind.CHOOSE_NAN:
                return self.choose_nan(*args)
            case _ if kind in FLOAT_KINDS:
                return self.real(kind, width, *args, data=data)
        raise ValueError(f"a term of the kind {kind} cannot be made from operands")

    def remade(self, node: Node, images: Mapping[Node, Any]) -> Any:
        """The term with the image of each operand that has one."""
        args = [images.get(each, each) for each in node.args]
        if all(new is old for new, old in zip(args, node.args, strict=True)):
            return node
        return self.make(node.kind, node.width, args, node.data)

    def substituted(self, roots: Sequence[Any], images: Mapping[Node, Any]) -> list[Any]:
        found = dict(images)
        for node in cone(roots, images) if images else ():
            if node not in found:
                found[node] = self.remade(node, found)
        return [found.get(root, root) if type(root) is Node else root for root in roots]
