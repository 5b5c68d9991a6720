"""Proving that a function which loops or recurs refines another, for every trip count.

Callees that loop are inlined. A function's calls of itself become calls of one unknown function.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.translate.pair import Pair, Side, translate_pair
from assay.bridges.llvm.translate.primitives import OpenFunction, Primitive
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.llvm.induction.product import Model, TranslatedProduct
from assay.proofs.llvm.induction.progress import progress_of, require_no_new_promise
from assay.proofs.llvm.induction.recursion import calls_itself, without_recursion
from assay.proofs.llvm.induction.segments import TranslatedSide, body_of
from assay.proofs.loops.attempts import PACINGS, Attempts
from assay.proofs.loops.calls import CallGraph, inline_all
from assay.proofs.loops.control_flow import cuts_after_tests, headers
from assay.proofs.loops.simulation import Pacing

_MOST_INSTRUCTIONS = 40_000
_ON_MEMORY = (Primitive.READ, Primitive.WRITE, Primitive.CALL)
_Plan = tuple[list[TranslatedSide], bool, Pacing]  # with whether memory is read by words


def repeats(pair: Pair) -> bool:
    return any(CallGraph(each.module).repeats(each.entry) for each in (pair.source, pair.target))


def _flatten(translation: OpenFunction) -> None:
    graph, body = CallGraph(translation.module), body_of(translation)
    if translation.details(Primitive.ALLOCATE):
        raise OutsideModel("it does not cover `malloc`, or an `alloca` that is more than a variable")
    if any(map(graph.recurs, graph.below(translation.entry))):
        raise OutsideModel("it does not cover recursion through another function")
    inline_all(body, {each for each in graph.below(body) if graph.repeats(each)}, _MOST_INSTRUCTIONS)


class Induction:
    """Raises `OutsideModel` or `Unmodelled`. A call of one of `opaque` is not followed."""

    def __init__(self, source: Side, target: Side, opaque: Mapping[str, syntax.Function]) -> None:
        sides, recurs = [source, target], calls_itself(source) or calls_itself(target)
        if recurs and "norecurse" in target.function.attributes:
            raise OutsideModel("the source calls itself, and the target is `norecurse`")
        if recurs:
            sides = [without_recursion(each, target.function) for each in sides]
        self._pair = pair = translate_pair(sides[0], sides[1], opaque)
        ours, theirs = (
            progress_of(side, each, recurs, each is pair.target)
            for side, each in zip(sides, pair[:2], strict=True)
        )
        require_no_new_promise(ours, theirs, bool(pair.source.details(Primitive.CALL)))
        self._must_progress = ours.in_each_cycle
        for each in pair[:2]:
            _flatten(each)
        self._found: list[_Plan] = []
        self._cuts = [
            list({tuple(cuts): None for cuts in (headers(body), cuts_after_tests(body))})
            for body in map(body_of, pair[:2])
        ]

    def _plans(self) -> Iterator[_Plan]:
        """The leader is cut at its headers."""
        pair = self._pair
        has_memory = any(map(pair.source.details, _ON_MEMORY)) and not pair.layout.big_endian
        for pacing, by_words in product(PACINGS, (True, False) if has_memory else (False,)):
            leader, follower = self._cuts[:: -1 if pacing.target_leads else 1]
            for cuts in follower[:: 1 if leader[1:] else -1]:  # a rotated loop has no test at its top
                ours, theirs = (cuts, leader[0]) if pacing.target_leads else (leader[0], cuts)
                yield (
                    [TranslatedSide(pair.source, ours, False), TranslatedSide(pair.target, theirs, True)],
                    by_words,
                    pacing,
                )

    def proves(self, undef: bool, attempts: Attempts) -> bool:
        """With `undef`, it must follow a proof without, and uses the same plan."""
        for sides, by_words, pacing in self._found if undef else self._plans():
            made = partial(TranslatedProduct, self._pair, sides, Model(undef, by_words), self._must_progress)
            if attempts.succeeds(made, pacing):
                self._found = [(sides, by_words, pacing)]
                return True
        return False
