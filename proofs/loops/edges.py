"""The ways in which a step reaches a pair of cuts, and what is known when it does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from assay.proofs.core.state import values
from assay.proofs.core.terms.node import TRUE, Kind, Node, Truth, cone, conjuncts
from assay.proofs.core.terms.samples import Samples
from assay.proofs.loops.product import Configuration, Cuts, Product

Context = tuple[Truth, ...]  # all hold, and the oldest comes first

_SHORT_CONTEXT = 24


@dataclass(eq=False)
class Edge:
    """`latest` is the part of the context that the last step added. Some of `samples` may take it."""

    cuts: Cuts
    configuration: Configuration
    context: Context
    latest: Truth
    samples: Samples


def extended(context: Context, *truths: Truth) -> Context:
    return tuple({id(x): x for x in (*context, *(x for each in truths for x in conjuncts(each)))}.values())


def _either(product: Product, one: Edge, other: Edge) -> Edge:
    """A new unknown says which of them was taken."""
    a, (x, y) = product.a, (one.configuration, other.configuration)
    p, common = values.is_set(a, a.havoc(1)), set(map(id, one.context)) & set(map(id, other.context))
    words = {
        key: values.choose(a, p, value, y.words[key]) for key, value in x.words.items() if key in y.words
    }
    memories = {
        key: memory if memory is y.memories[key] else product.either_memory(p, memory, y.memories[key])
        for key, memory in x.memories.items()
    }
    rests = (a.all_of(truth for truth in each.context if id(truth) not in common) for each in (one, other))
    context = extended(tuple(truth for truth in one.context if id(truth) in common), a.choose(p, *rests))
    return Edge(
        one.cuts, Configuration(words, memories), context, a.choose(p, one.latest, other.latest), one.samples
    )


def merged(product: Product, edges: Sequence[Edge]) -> Edge:
    """One edge with the runs of all, which lead to the same cuts."""
    return reduce(lambda one, other: _either(product, one, other), edges)


class _Entries:
    def __contains__(self, node: object) -> bool:
        return isinstance(node, Node) and node.kind is Kind.ENTRY


def unknowns_of(terms: Sequence[Truth]) -> set[Node]:
    """But for the sizes of spaces, which every check mentions."""
    inputs = (each for each in cone(terms, _Entries()) if each.kind in (Kind.VARIABLE, Kind.ENTRY))
    return {each for each in inputs if not each.data.startswith("growth!")}


def relevant_context(edge: Edge) -> Context:
    """Without the truths about earlier loops that no value which is still live depends on."""
    if len(edge.context) <= _SHORT_CONTEXT:
        return edge.context
    live = (value for location, value in edge.configuration.words.items() if not location.side.is_machine)
    wanted = unknowns_of([edge.latest, *(term for value in live for term in (value.bits, value.poison))])
    rest = {
        id(truth): found for truth in edge.context if truth is not TRUE and (found := unknowns_of([truth]))
    }
    while joined := [key for key, found in rest.items() if not found.isdisjoint(wanted)]:
        wanted.update(*map(rest.pop, joined))
    return tuple(truth for truth in edge.context if id(truth) not in rest)
