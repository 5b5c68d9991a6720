"""The constants of a rule: its guards and what it computes, as terms."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from assay.fastimpl.analysis.transfer import exactly
from assay.fastimpl.rewrite.model import Apply, Call, Fact, Instance, Literal, Node, Question, Variable
from assay.proofs.core.state.values import is_set
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, Truth
from assay.proofs.core.terms.node import Node as Word
from assay.spec.semantics.apply import Term, apply


class Constants:
    """An analysis's answer and an opaque helper's result are variables, which `unknowns` names.

    A variable of the rule has the word that `words` gives it, or else a new one. `aliases` makes the
    nodes of one pattern stand for those of another.
    """

    def __init__(
        self, algebra: Terms, words: Mapping[Node, Word] = {}, aliases: Mapping[Node, Node] = {}
    ) -> None:
        self._a = algebra
        self._words: dict[Node, Word] = dict(words)
        self._aliases = aliases
        self._names: dict[Hashable, str] = {}
        self._conditions: list[Truth] = []
        self.unknowns: dict[Node, str] = {}

    def _unknown(self, node: Node, key: Hashable) -> Word:
        name = self.unknowns[node] = self._names.setdefault(key, f"unknown!{len(self._names)}")
        return self._a.variable(name, node.type.bits)

    def word(self, node: Node) -> Word:
        if node not in self._words:
            self._words[node] = self._compute(node)
        return self._words[node]

    def _compute(self, node: Node) -> Any:
        a = self._a
        match node:
            case _ if node in self._aliases:
                return self.word(self._aliases[node])
            case Literal():
                return a.word(node.bits, node.type.bits)
            case Variable():
                return self._unknown(node, node)
            case Fact():
                subject = self._aliases.get(node.subject, node.subject)
                if (
                    subject is not node.subject
                    and subject.constant
                    and node.question not in (Question.ONE_USE, Question.IN_BOUNDS)
                ):
                    return getattr(exactly(a, node.type.bits, self.word(subject)), node.question.name.lower())
                return self._unknown(node, (node.question, subject))
            case Call() if node.helper.meaning is not None:
                return node.helper.meaning(a, node.operands[0].type.bits, *map(self.word, node.operands))
            case Call():
                for operand in node.operands:  # which may fail
                    self.word(operand)
                return self._unknown(
                    node, (node.helper.name, *(self._aliases.get(x, x) for x in node.operands))
                )
            case Apply():
                (result,), faults = apply(
                    a, node.form, [Term(self.word(each), FALSE) for each in node.operands]
                )
                self._conditions.append(
                    a.negate(a.any_of((result.poison, *(fault.condition for fault in faults))))
                )
                return result.bits
        raise ValueError(f"{node} is no constant")

    def fires(self, instance: Instance) -> Truth:
        """The truth that every guard is 1, and that no constant computed since the last call fails."""
        for node in instance.computed:
            self.word(node)
        guards = [is_set(self._a, self.word(guard)) for guard in instance.guards]
        conditions, self._conditions = self._conditions, []
        return self._a.all_of((*conditions, *guards))
