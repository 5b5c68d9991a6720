"""One instance of a rule, as a claim for the portfolio and as two functions for the interpreter.

The inner operations stay in the program, so they run once, before either side. That they did not fail
is a premise, and their open choices are inputs, since other users see them too. Only one that a
`one_use` guard covers may choose afresh for each side.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from assay.fastimpl.analysis.transfer import Words, holds
from assay.fastimpl.rewrite.model import (
    POINTER,
    Apply,
    Call,
    Fact,
    Instance,
    Literal,
    Node,
    Question,
    Trap,
    Variable,
    walk,
)
from assay.proofs.core.solving.claim import Claim
from assay.proofs.core.state import values
from assay.proofs.core.state.environment import Domain, Environment
from assay.proofs.core.state.execution import Behaviour, State
from assay.proofs.core.state.values import Value, is_set
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, Truth
from assay.proofs.core.terms.node import Node as Word
from assay.proofs.ir.access import Accesses
from assay.proofs.ir.operations import perform
from assay.proofs.ir.refinement import refines
from assay.proofs.rules.constants import Constants
from assay.spec import limits
from assay.spec.ir import graph
from assay.spec.ir.graph import Function, Instruction
from assay.spec.ir.module import Module, Space
from assay.spec.ir.types import PTR, Signature, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Stage
from assay.spec.semantics.algebra import Algebra

FUNCTION = "rule"


def one_fact(a: Algebra[Any], field: str, answer: Any, value: Any, width: int) -> Truth:
    """What one field of `Facts` says of a value that is not poison."""
    return holds(a, width, Words(a, width).unknown._replace(**{field: answer}), value)


class Obligation(NamedTuple):
    """`order` is that of the removed operations, and `pointer` is what the rule's pointer is taken to be."""

    instance: Instance
    order: tuple[Apply, ...]
    pointer: Type = POINTER

    @property
    def typing(self) -> str:
        instance = self.instance
        types = ", ".join(f"{name}: {self.type_of(type)}" for name, type in instance.typing.items())
        parts = [types, *(f"as {each}" for each in instance.alternatives)]
        if len(instance.roots) > 1:
            parts.append("in the order " + ", ".join(node.form.op.name for node in self.order))
        return "; ".join(part for part in parts if part)

    def type_of(self, type: Type) -> Type:
        return self.pointer if type is POINTER else type

    @property
    def params(self) -> tuple[Type, ...]:
        return tuple(self.type_of(variable.type) for variable in self.instance.variables)

    @property
    def results(self) -> tuple[Type, ...]:
        return tuple(self.type_of(type) for root in self.instance.roots for type in root.result_types)

    def module(self) -> Module:
        """With no function yet. It is lowered, since there every opcode of a rule is legal."""
        module = Module(Stage.LOWERED)
        if any(type is POINTER for type in self.params):
            module.spaces[POINTER.space] = Space(POINTER.space, 64, max=limits.SPACE_BYTES)
        return module

    def instruction(self, node: Apply, operands: Iterable[graph.Value]) -> Instruction:
        attr = node.form.type if node.form.op.opcode in table.EXTENSION_OF else None
        return Instruction(node.form.op, [self.type_of(type) for type in node.result_types], operands, attr)


def obligations(instance: Instance) -> list[Obligation]:
    pointers = (POINTER, PTR) if POINTER in instance.typing.values() else (POINTER,)
    return [Obligation(instance, order, pointer) for pointer in pointers for order in instance.orders()]


class _Side:
    """Runs operations one after another, each after the operands that are not yet known."""

    def __init__(
        self,
        encoder: Encoder,
        environment: Environment,
        known: Mapping[Node, Sequence[Value]],
        constants: Constants,
    ) -> None:
        self._encoder = encoder
        self._constants = constants
        self.state = State(environment, encoder.module)
        self.path = self.state.root
        self.known = dict(known)
        self._memory = Accesses(self.state)

    def run(self, node: Node) -> Sequence[Value]:
        if node in self.known:
            return self.known[node]
        results: Sequence[Value]
        if node.constant:
            results = [Value((self._constants.word(node),))]
        elif isinstance(node, Trap):
            self.path = self.state.trap(self.path, node.kind)
            results = [values.poison(self.state.algebra, node.type)]
        else:
            operands = [self.run(operand)[0] for operand in node.operands]
            instruction = self._encoder.instructions[node]
            self.path, results = perform(self.state, self._memory, self.path, instruction, operands)
        self.known[node] = results
        return results

    @property
    def passes(self) -> Truth:
        return self.state.algebra.unless(self.path.truth, self.state.undefined)

    def behaviour(self, tops: Sequence[Node], types: Sequence[Type]) -> Behaviour:
        results = [value for top in tops for value in self.run(top)]
        if self.path.dead:
            results = [values.poison(self.state.algebra, type) for type in types]
        return Behaviour(self.state, self.path.truth, results, types)


class Encoder:
    """States an obligation as terms. `unknowns` names the variables that are not the rule's own."""

    def __init__(self, obligation: Obligation) -> None:
        instance = obligation.instance
        self.obligation = obligation
        self.module = obligation.module()
        self.unknowns: dict[Node, str] = {}
        self.instructions: dict[Node, Instruction] = {
            node: obligation.instruction(
                node, [graph.Value(obligation.type_of(each.type)) for each in node.operands]
            )
            for node in (*instance.pattern, *instance.created)
            if isinstance(node, Apply)
        }

    def sides(self, a: Terms, domain: Domain = Domain.ALL) -> tuple[Truth, Behaviour, Behaviour]:
        """The truth that the rule fires, and what each side then does."""
        obligation, instance = self.obligation, self.obligation.instance
        environment = Environment(a, self.module, domain)
        known: dict[Node, Sequence[Value]] = {
            variable: [environment.argument(index, type, poison=not variable.constant)]
            for index, (variable, type) in enumerate(zip(instance.variables, obligation.params, strict=True))
        }
        constants = Constants(a, {node: found[0].bits for node, found in known.items()})
        premises = [constants.fires(instance)]
        self.unknowns = constants.unknowns
        inner = _Side(self, environment, known, constants)
        for node in instance.inner:
            if node not in instance.private:
                inner.run(node)
        premises.append(inner.passes)
        for fact in constants.unknowns:
            if isinstance(fact, Fact) and fact.question is not Question.ONE_USE:
                premises.append(
                    self._fact(
                        a, fact, constants.word(fact), _Side(self, environment, inner.known, constants)
                    )
                )
        source, target = (_Side(self, environment, inner.known, constants) for _ in range(2))
        for node in obligation.order:
            source.run(node)
        left = source.behaviour(instance.roots, obligation.results)
        right = target.behaviour(instance.results, obligation.results)
        return a.all_of(premises), left, right

    @staticmethod
    def _fact(a: Terms, fact: Fact, answer: Word, aside: _Side) -> Truth:
        """A subject that is removed has not run yet, so it is run aside, and may fail.

        `in_bounds` speaks only of the load's own check, at an address that exists and is not poison.
        """
        if fact.question is Question.IN_BOUNDS:
            aside.run(fact.subject.operands[0])
            reached = aside.path.truth
            aside.run(fact.subject)
            traps = a.unless(reached, a.either(aside.path.truth, aside.state.undefined))
            return a.negate(a.both(is_set(a, answer), traps))
        value = aside.run(fact.subject)[0]
        true = one_fact(a, fact.question.name.lower(), answer, value.bits, fact.subject.type.bits)
        return a.any_of((a.negate(aside.passes), value.poison, true))

    def claim(self, a: Terms, domain: Domain = Domain.ALL) -> Claim:
        fires, left, right = self.sides(a, domain)
        claim = refines(left, right)
        assert left.state.unfinished is FALSE and right.state.unfinished is FALSE
        variables = enumerate(self.obligation.instance.variables)
        constants = [f"argument!{index}!0" for index, variable in variables if variable.constant]
        if any(isinstance(node, Call) for node in self.unknowns):  # then a fixed constant settles little
            constants = []
        return claim._replace(premise=a.both(claim.premise, fires), constants=constants)


def as_function(
    obligation: Obligation, left: bool, constants: Mapping[Node, int]
) -> tuple[Module, dict[Node, Instruction]]:
    """One side after the inner operations, with the instruction of each node."""
    instance, module = obligation.instance, obligation.module()
    names = [variable.name for variable in instance.variables]
    function = module.functions[FUNCTION] = Function(
        FUNCTION, Signature(obligation.params, obligation.results), param_names=names
    )
    block = function.add_block("entry")
    made: dict[Node, Instruction] = {}
    known: dict[Node, Sequence[graph.Value]] = {
        v: [p] for v, p in zip(instance.variables, function.params, strict=True)
    }
    tops = instance.roots if left else instance.results
    for node in walk((*instance.inner, *(obligation.order if left else ()), *tops)):
        if isinstance(node, Trap):
            block.append(Instruction(table.TRAP.bare, (), (), node.kind))
            return module, made
        if isinstance(node, Apply) and not node.constant:
            made[node] = block.append(
                obligation.instruction(node, [known[each][0] for each in node.operands])
            )
            known[node] = made[node].results
        elif not isinstance(node, Variable):
            known[node] = [
                graph.Constant(node.type, node.bits if isinstance(node, Literal) else constants[node])
            ]
    block.append(Instruction(table.RET.bare, (), [value for top in tops for value in known[top]]))
    return module, made
