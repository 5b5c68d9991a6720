"""Copying a term into another algebra, so that a case split can fix its variables and its shifts' counts."""

from collections.abc import Container
from typing import Any

from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import SHIFTS, Kind, Node, Truth, cone

_WIDEST_COUNT = 6  # bits


def _copied(a: Terms, node: Node, args: list[Any]) -> Any:
    match node.kind:
        case Kind.CONSTANT:
            return a.word(node.data, node.width)
        case Kind.VARIABLE:
            return a.variable(node.data, node.width)
        case Kind.ENTRY:
            return a.lookup(node.data, args, node.width)
    if node.kind in SHIFTS and (width := args[1].width) <= _WIDEST_COUNT:
        args[1], _, _ = a.shift_count(a.unsigned(args[1], width), (1 << width) - 1)
    return a.graph.make(node.kind, node.width, args, node.data)


def copy_truth(a: Terms, truth: Truth, free: Container[Node]) -> Truth:
    """Each of `free` becomes a variable, of which only its bound is known."""
    g, images, bounds = a.graph, dict[Node, Any](), []
    for node in cone((truth,), free):
        if node in free:
            word = a.variable(f"term!{node.id}", node.width or 1)
            images[node] = word if node.width else g.is_set(word)
        else:
            images[node] = _copied(a, node, [images[each] for each in node.args])
        if node.width and (node in free or node.has_lemma):
            bounds.append(g.negate(g.below(a.word(node.most, node.width), images[node])))
    return a.all_of((*bounds, images[truth])) if type(truth) is Node else truth
