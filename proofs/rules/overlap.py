"""Warnings about overlapping rules: one that an earlier rule shadows, and rules that undo each other.

Shapes are matched first, up to commutativity. The solver is asked only about the constants that a
match leaves. Both warnings are advice: a query that runs out of budget gives none.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

from assay.fastimpl.rewrite.model import Apply, Fact, Instance, Literal, Node, Rule, Variable
from assay.proofs.core.solving.solver import Solver, Status
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Truth
from assay.proofs.rules.constants import Constants
from assay.spec.ops.opcode import Form

_WORK = 300_000
_SECONDS = 60


class _Match(NamedTuple):
    """What each node of a pattern stands for, and the pairs of constants that must also be equal."""

    bound: dict[Node, Node]
    equal: tuple[tuple[Node, Node], ...] = ()


def _matches(pairs: Sequence[tuple[Node, Node]], match: _Match, rigid: bool = False) -> Iterator[_Match]:
    """Each pair is a pattern and a subject. If `rigid`, a variable matches only itself."""
    if not pairs:
        yield match
        return
    (pattern, subject), *rest = pairs
    if rigid:
        while pattern in match.bound:
            pattern = match.bound[pattern]
    known = pattern if rigid else match.bound.get(pattern)
    if pattern.type is not subject.type:
        return
    if known is subject:
        yield from _matches(rest, match, rigid)
    elif isinstance(pattern, Variable) and known is None:
        if subject.constant or not pattern.constant:
            yield from _matches(rest, match._replace(bound={**match.bound, pattern: subject}))
    elif (known or pattern).constant and subject.constant:
        left = known or pattern
        if not (isinstance(left, Literal) and isinstance(subject, Literal) and left.bits != subject.bits):
            yield from _matches(rest, match._replace(equal=(*match.equal, (left, subject))), rigid)
    elif isinstance(pattern, Apply) and isinstance(subject, Apply) and pattern.form == subject.form:
        if subject.constant or pattern.constant or not (rigid or known is None):
            return
        match = match if rigid else match._replace(bound={**match.bound, pattern: subject})
        for operands in (subject.operands, subject.operands[::-1])[: 1 + pattern.form.op.commutative]:
            yield from _matches([*zip(pattern.operands, operands, strict=True), *rest], match, rigid)


class _OverlapChecker:
    def __init__(self) -> None:
        self._solver = Solver(_SECONDS)

    def _ask(self, first: Instance, second: Instance, match: _Match, *, implied: bool) -> Status:
        """Whether `first` can fire while `second` does too, or while it does not if `implied`."""
        a = Terms()
        constants = Constants(a, aliases=match.bound)
        fires = constants.fires(first)
        equal: list[Truth] = [a.same(constants.word(x), constants.word(y)) for x, y in match.equal]
        also = a.all_of((constants.fires(second), *equal))
        return self._solver.check(a.both(fires, a.negate(also) if implied else also), _WORK).status

    def covers(self, earlier: Instance, later: Instance) -> bool:
        if (
            earlier.lowered_only > later.lowered_only
            or earlier.start
            or len(earlier.roots) != len(later.roots)
        ):
            return False
        matches = _matches(list(zip(earlier.roots, later.roots, strict=True)), _Match({}))
        return any(self._ask(later, earlier, match, implied=True) is Status.UNSAT for match in matches)

    def undoes(self, first: Instance, second: Instance) -> bool:
        """Whether `second` can turn what `first` makes back into what `first` matched."""
        if {len(each) for each in (first.roots, first.results, second.roots, second.results)} != {1}:
            return False
        return any(
            self._ask(first, second, back, implied=False) is Status.SAT
            for match in _matches([(second.roots[0], first.results[0])], _Match({}))
            for back in _matches([(second.results[0], first.roots[0])], match, rigid=True)
        )


def warnings(rules: Sequence[Rule]) -> dict[str, list[str]]:
    """By the rule's name. Earlier rules are tried first."""
    checker, found = _OverlapChecker(), dict[str, list[str]]()
    by_root: dict[Form, list[tuple[Rule, Instance]]] = {}
    for rule in rules:
        shadows: dict[str, None] = {}
        for instance in rule.instances:
            rivals = by_root.get(instance.roots[0].form, ())
            if (
                name := next((other.name for other, each in rivals if checker.covers(each, instance)), None)
            ) is None:
                break
            shadows[name] = None
        else:
            found[rule.name] = [
                f"it is shadowed by {', '.join(f'`{name}`' for name in shadows)}, which is tried first"
            ]
        for instance in rule.instances:
            by_root.setdefault(instance.roots[0].form, []).append((rule, instance))
    told: set[frozenset[str]] = set()
    for rule in rules:
        for instance in rule.instances:
            made = instance.results[0]
            for other, each in (
                by_root.get(made.form, ()) if isinstance(made, Apply) and not made.constant else ()
            ):
                pair = frozenset((rule.name, other.name))
                if pair not in told and checker.undoes(instance, _fresh(each) if each is instance else each):
                    told.add(pair)
                    text = "it undoes itself" if other is rule else f"it and `{other.name}` undo each other"
                    found.setdefault(rule.name, []).append(text)
    return found


def _fresh(instance: Instance) -> Instance:
    """The same instance made of other nodes, to be matched against itself."""
    made: dict[Node, Node] = {}

    def counterpart(node: Node) -> Any:
        if node not in made:
            made[node] = copy(node)
            made[node].operands = tuple(map(counterpart, node.operands))
            if isinstance(fact := made[node], Fact):
                fact.subject = counterpart(fact.subject)
        return made[node]

    roots, results, guards = (
        tuple(map(counterpart, nodes)) for nodes in (instance.roots, instance.results, instance.guards)
    )
    return Instance(
        roots, results, guards, instance.start and counterpart(instance.start), instance.typing, ()
    )
