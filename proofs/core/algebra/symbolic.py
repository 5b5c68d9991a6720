"""What the z3 algebras share: truths, variables, open choices, and the case that is being proved."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote

import z3

from assay.spec.semantics.algebra import Algebra

Expr: TypeAlias = Any  # z3 has no annotations

TRUE, FALSE = z3.BoolVal(True), z3.BoolVal(False)


class OutOfReach(Exception):
    """This algebra has no way to say that."""


class Case(NamedTuple):
    """One branch of a case split: the values of some variables, and of some shifts' counts.

    Shifts are numbered in the order that they are asked for.
    """

    variables: tuple[tuple[str, int], ...] = ()
    counts: tuple[tuple[int, int], ...] = ()


class Entry(NamedTuple):
    """A word under some 64-bit keys of a named table. A model gives the values of every entry."""

    table: str
    keys: tuple[Any, ...]
    word: Any
    width: int


class Symbolic(Algebra[Any]):
    """An algebra serves one query, and collects what that query must state besides its goal."""

    def __init__(self, case: Case | None = None) -> None:
        case = case or Case()
        self._fixed_variables = dict(case.variables)
        self.fixed_counts = dict(case.counts)
        self._settled: dict[Hashable, tuple[Any, int]] = {}  # holds each count, so that its key stays its own
        self._shifts = 0
        self.variables: dict[str, Any] = {}
        self.widths: dict[str, int] = {}
        self.lookups: list[Entry] = []  # of tables that are inputs
        self.notes: list[Entry] = []  # of tables that only report
        self.choices: list[str] = []  # the variables that are open choices
        self.facts: list[Expr] = []  # true whatever the inputs: ranges, definitions and lemmas
        self.assumptions: list[Expr] = []  # what singles out this case
        self.count_errors: list[Expr] = []  # when a count leaves its range, and nothing can be concluded
        self.open_counts: list[tuple[int, int]] = []  # each shift that a split could fix, and its `most`

    @abstractmethod
    def entry(self, table: str, keys: Sequence[Any], width: int) -> Any: ...
    @abstractmethod
    def _fresh(self, name: str, width: int) -> Any: ...
    @abstractmethod
    def _identity(self, exact: Any) -> Hashable: ...
    @abstractmethod
    def term_of(self, word: Any) -> Expr:
        """A z3 term whose value is the word's bits, modulo 2**width."""

    @abstractmethod
    def same(self, x: Any, y: Any, width: int) -> Expr:
        """The truth that two words are equal."""

    @abstractmethod
    def split(self, address: Any) -> tuple[int, Any, int]:
        """A 64-bit word as a base plus a constant: the base's identity, the base, and the constant."""

    @abstractmethod
    def byte(self, word: Any, width: int, index: int) -> Any:
        """Counting from the least significant."""

    @abstractmethod
    def joined(self, bytes: Sequence[Any]) -> Any:
        """The word with these bytes, the least significant first."""

    def lookup(self, table: str, keys: Sequence[Any], width: int) -> Any:
        """An input that is a function of some 64-bit words, as initial memory is of an address."""
        self.lookups.append(Entry(table, tuple(keys), self.entry(table, keys, width), width))
        return self.lookups[-1].word

    def note(self, table: str, keys: Sequence[Any], word: Any, width: int) -> None:
        """Have a model report the value of a word."""
        self.notes.append(Entry(table, tuple(keys), word, width))

    def variable(self, name: str, width: int) -> Any:
        """The word of this name."""
        if name not in self.variables:
            fixed = self._fixed_variables.get(name)
            self.variables[name] = self._fresh(name, width) if fixed is None else self.word(fixed, width)
            self.widths[name] = width
        return self.variables[name]

    def any_word(self, width: int) -> Any:
        self.choices.append(f"choice!{len(self.choices)}")
        return self.variable(self.choices[-1], width)

    def _count(self, count: Any, most: int) -> Any:
        """A shift's count: a number, if this case fixes it."""
        place, self._shifts = self._shifts, self._shifts + 1
        outside = self.either(self.less(count, self.number(0)), self.less(self.number(most), count))
        if outside is not FALSE:
            self.count_errors.append(outside)
        if place in self.fixed_counts:
            value = self.fixed_counts[place]
            self.assumptions.append(self.either(outside, self.equal(count, self.number(value))))
            self._settled[self._identity(count)] = count, value
            return self.number(value)
        if count.low == count.high:
            return count
        if settled := self._settled.get(self._identity(count)):
            return self.number(settled[1])
        self.open_counts.append((place, most))
        return count

    def truth(self, value: bool) -> Expr:
        return TRUE if value else FALSE

    def both(self, p: Expr, q: Expr) -> Expr:
        if p is FALSE or q is FALSE:
            return FALSE
        return q if p is TRUE or p is q else p if q is TRUE else _connect(z3.Z3_mk_and, p, q)

    def either(self, p: Expr, q: Expr) -> Expr:
        if p is TRUE or q is TRUE:
            return TRUE
        return q if p is FALSE or p is q else p if q is FALSE else _connect(z3.Z3_mk_or, p, q)

    def all_of(self, truths: Iterable[Expr]) -> Expr:
        return reduce(self.both, truths, TRUE)

    def any_of(self, truths: Iterable[Expr]) -> Expr:
        return reduce(self.either, truths, FALSE)

    def unless(self, p: Expr, q: Expr) -> Expr:
        """p and not q."""
        return FALSE if p is FALSE or p is q else self.both(p, self.negate(q))

    def just_one(self, p: Expr, q: Expr) -> Expr:
        return self.either(self.unless(p, q), self.unless(q, p))

    def negate(self, p: Expr) -> Expr:
        if p is TRUE or p is FALSE:
            return self.truth(p is FALSE)
        return z3.BoolRef(z3.Z3_mk_not(p.ctx_ref(), p.ast))

    def opposite(self, p: Expr, q: Expr) -> bool:
        """Whether one is written as the other's negation."""
        return any(x.decl().name() == "not" and x.arg(0).eq(y) for x, y in ((p, q), (q, p)))


def symbol(name: str) -> str:
    """Another for each name. z3 ends a symbol at a NUL, and SMT-LIB at a bar."""
    return quote(name, safe="!<>@,() ")


def _connect(connective: Any, p: Expr, q: Expr) -> Expr:
    """`z3.And` and `z3.Or` spend ten times as long as this on coercing their arguments."""
    return z3.BoolRef(connective(p.ctx_ref(), 2, (z3.Ast * 2)(p.ast, q.ast)))


def if_else(p: Expr, x: Expr, y: Expr) -> Expr:
    """`z3.If`, for terms of one sort."""
    if p is TRUE or x is y:
        return x
    if p is FALSE:
        return y
    kind = type(x)
    kind = {z3.BitVecNumRef: z3.BitVecRef, z3.IntNumRef: z3.ArithRef}.get(kind, kind)
    return kind(z3.Z3_mk_ite(p.ctx_ref(), p.ast, x.ast, y.ast))


def product_range(x: Any, y: Any) -> tuple[int, int]:
    corners = [left * right for left in (x.low, x.high) for right in (y.low, y.high)]
    return min(corners), max(corners)


def quotient_range(x: Any, y: Any) -> tuple[int, int]:
    """It includes 0, which is the quotient by 0."""
    largest = max(-x.low, x.high) // max(y.low, -y.high, 1)
    return 0 if x.low >= 0 and y.low >= 0 else -largest, largest


def remainder_range(x: Any, y: Any) -> tuple[int, int]:
    largest = max(-y.low, y.high, 1) - 1
    return max(min(x.low, 0), -largest), min(max(x.high, 0), largest)


def count_range(count: Any, most: int) -> tuple[int, int]:
    return min(max(count.low, 0), most), min(max(count.high, 0), most)
