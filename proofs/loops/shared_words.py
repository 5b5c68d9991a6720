"""Giving the target the source's term for a word that both have computed, each in its own way.

Otherwise every later address and test that depends on the word would differ too, and need the solver.
"""

from __future__ import annotations

from dataclasses import replace

from assay.proofs.core.solving.solver import Status
from assay.proofs.core.state.values import Value
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, Node
from assay.proofs.loops.edges import Edge
from assay.proofs.loops.product import Cuts, Location
from assay.proofs.loops.questions import Questions

_SECONDS = 0.7  # for one word


def with_shared_words(
    questions: Questions, a: Terms, failed: set[tuple[Cuts, Location]], is_rehearsal: bool, edge: Edge
) -> Edge:
    """As in an invariant, the target may have had a value where the source has poison."""
    g, words = a.graph, dict(edge.configuration.words)
    examples = questions.where(edge.latest, questions.samples)
    if len(examples.rows) < 2:
        examples = questions.where(a.truth(True), questions.samples)

    def column(word: Node) -> tuple[int, ...]:
        return tuple(questions.column(examples, word))

    ours = [
        value for location, value in words.items() if location.may_be_poison and not location.side.is_target
    ]
    held, alike = {g.narrow(each.bits) for each in ours}, {column(each.bits): each for each in ours}
    for location, value in edge.configuration.words.items():
        if not location.side.is_target or not value.bits.args or g.narrow(value.bits) in held:
            continue
        if len(set(seen := column(value.bits))) < 2 or (other := alike.get(seen)) is None:
            continue
        if (other.poison is not FALSE and not location.may_be_poison) or (edge.cuts, location) in failed:
            continue
        shared = Value((g.zext(other.bits, value.bits.width),), other.poison)
        if is_rehearsal:
            words[location] = shared
            continue
        differs = a.unless(a.either(value.poison, a.negate(a.same(shared.bits, value.bits))), shared.poison)
        given = questions.nearest(a.all_of(edge.context), [differs])
        if questions.find(given, [differs], _SECONDS).status is Status.UNSAT:
            words[location] = shared
        else:
            failed.add((edge.cuts, location))
    return replace(edge, configuration=edge.configuration._replace(words=words))
