"""Building z3 expressions, and what the two encodings share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from enum import Enum
from functools import cache
from typing import Any, TypeAlias
from urllib.parse import quote

import z3

from assay.proofs.core.terms.node import FALSE, TRUE, Entry, Node, Truth, cone

Expr: TypeAlias = Any  # z3 has no annotations


class Theory(Enum):
    """The tactics for each. None of them switches on elapsed time, as z3's defaults do."""

    BITS = ("simplify", "qfbv")
    TABLES = ("simplify", "qfufbv")
    FLOATS = ("simplify", "propagate-values", "fpa2bv", "simplify", "qfufbv")
    INTEGERS = ("simplify", "propagate-values", "solve-eqs", "smt")
    LINEAR = ("simplify", "propagate-values", "solve-eqs", "simplify", "smt")  # with the older simplex
    REALS = ("simplify", "purify-arith", "tseitin-cnf", "nlsat")
    QUANTIFIED = ("simplify", "smt")


class Encoding(ABC):
    """The terms of one query. Each of `free` is a *cut point*: a variable, of which only a bound is known."""

    def __init__(self, free: Container[Node]) -> None:
        self._free = free
        self.encoded: dict[Node, Any] = {}
        self.facts: list[Expr] = []  # true whatever the inputs: ranges, definitions and lemmas
        self.reported: list[Entry] = []  # the expressions whose values a model gives

    @property
    @abstractmethod
    def theory(self) -> Theory: ...
    @abstractmethod
    def _cut_point(self, node: Node) -> Any: ...
    @abstractmethod
    def _operation(self, node: Node, args: Sequence[Any]) -> Any: ...

    def __contains__(self, node: object) -> bool:
        """Whether its operands need no encoding."""
        return node in self.encoded or node in self._free

    def encode(self, root: Truth) -> Any:
        encoded = self.encoded
        for node in cone((root,), self):
            if node not in encoded and node in self._free:
                encoded[node] = self._cut_point(node)
            elif node not in encoded:
                encoded[node] = self._operation(node, [encoded[each] for each in node.args])
        return encoded[root] if type(root) is Node else root


def symbol(name: str) -> str:
    """Another for each name. z3 ends a symbol at a NUL, and SMT-LIB at a bar."""
    return quote(name, safe="!<>@,() ")


@cache
def literal(bits: int, width: int) -> Expr:
    return z3.BitVecVal(bits, width)


def resized(word: Expr, width: int, to: int, signed: bool = False) -> Expr:
    if to < width:
        return z3.Extract(to - 1, 0, word)
    return word if to == width else (z3.SignExt if signed else z3.ZeroExt)(to - width, word)


def conjunction(truths: Sequence[Expr]) -> Expr:
    """`z3.And` spends ten times as long as this on coercing its arguments."""
    kept = [truth for truth in truths if truth is not TRUE]
    if any(truth is FALSE for truth in kept):
        return FALSE
    if len(kept) < 2:
        return kept[0] if kept else TRUE
    asts = (z3.Ast * len(kept))(*(truth.ast for truth in kept))
    return z3.BoolRef(z3.Z3_mk_and(kept[0].ctx_ref(), len(kept), asts))


def negation(p: Expr) -> Expr:
    if p is TRUE or p is FALSE:
        return TRUE if p is FALSE else FALSE
    return z3.BoolRef(z3.Z3_mk_not(p.ctx_ref(), p.ast))


def if_else(p: Expr, x: Expr, y: Expr) -> Expr:
    """`z3.If`, for expressions of one sort."""
    if p is TRUE or x is y:
        return x
    if p is FALSE:
        return y
    kind = type(x)
    kind = {z3.BitVecNumRef: z3.BitVecRef, z3.IntNumRef: z3.ArithRef}.get(kind, kind)
    return kind(z3.Z3_mk_ite(p.ctx_ref(), p.ast, x.ast, y.ast))


@cache
def _function(name: str, widths: tuple[int, ...]) -> Any:
    return z3.Function(f"{symbol(name)}!{'!'.join(map(str, widths))}", *map(z3.BitVecSort, widths))


def uninterpreted(name: str, width: int, *operands: Expr) -> Expr:
    """A function of bit-vectors or, with no operands, a variable."""
    return _function(name, (*(each.size() for each in operands), width))(*operands)


def commutative(name: str, operands: Sequence[Expr], facts: list[Expr]) -> Expr:
    """An uninterpreted function. That its operands may swap goes into `facts`."""
    word, swapped = (uninterpreted(name, each[0].size(), *each) for each in (operands, operands[::-1]))
    facts.append(word == swapped)
    return word
