"""The rule compiler: a Python module for each operation and type, with a decision tree in it.

A branch of the tree is one dictionary look-up, on an operand's operation, value or type, so rules
that cannot match cost nothing. A leaf calls the rules that are left, in the order of their text.
A module defines `combine`, with every rule, and `at_emit`, with those that the buffer can serve.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from assay.fastimpl.rewrite.matcher.rows import Globals, hides_operand_type, needs_graph, write_row
from assay.fastimpl.rewrite.model import POINTER, Apply, Instance, Literal, Node, Rule
from assay.spec.ir.types import Type
from assay.spec.ops.opcode import Form, Op

FEW = 1  # so many rules are tried without another branch
MOST_BRANCHES = 2000  # in one module; past it, leaves are longer
_ANY_CONSTANT = "a constant"
_HEADER = """\
from assay.fastimpl.rewrite.helpers import helper_evaluator
from assay.fastimpl.rewrite.matcher.runtime import alike, both_ways, fold_constants, fold_failure, nothing
from assay.fastimpl.rewrite.model import POINTER
from assay.spec.ir.types import NUMBER_NAMED
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import OPS
from assay.spec.semantics import ieee
"""


def key_of(form: Form) -> tuple[Op, Type]:
    """The type is the result's for a cast, and otherwise the operation's own."""
    return form.op, form.target or form.type


class _Row(NamedTuple):
    """`tests` has what each probe, a Python expression, must give. A probe follows its parent's."""

    call: str
    tests: dict[str, str]
    needs_graph: bool


class _Module:
    def __init__(self, op: Op, type: Type) -> None:
        self._op, self._type = op, type
        self._params = [f"v{index}" for index in range(len(op.opcode.operands))]
        self._arguments = ", ".join(("view", *self._params))
        self._globals = Globals()
        self._parts: list[str] = []
        self._rows: list[_Row] = []
        self._nodes: dict[object, str] = {}

    def add_folding(self) -> None:
        op, names = self._op, self._globals
        arguments = ", ".join(("view", names.op(op), names.type(self._type), *self._params))
        tests = {f"view.shape({param})": _ANY_CONSTANT for param in self._params}
        self._rows.append(_Row(f"fold_constants({arguments})", tests, len(op.opcode.results) > 1))
        if op.traps:
            self._rows.append(_Row(f"fold_failure({arguments})", tests, True))

    def add(self, rule: Rule, instance: Instance, anchor: Apply) -> None:
        function = f"rule_{re.sub(r'[^A-Za-z0-9]', '_', rule.name)}_{len(self._parts)}"
        self._parts.append(write_row(rule, instance, anchor, function, self._globals))
        both_ways = self._op.commutative and anchor.operands[0] is not anchor.operands[1]
        for params in (self._params, self._params[::-1])[: 1 + both_ways]:
            tests = dict(self._user_tests(instance, anchor))
            if anchor.form.target is not None and not self._op.reads:
                tests["view.type(v0)"] = self._globals.type(anchor.form.type)
            for param, operand in sorted(zip(params, anchor.operands, strict=True), key=lambda pair: pair[0]):
                tests.update(self._tests(operand, param, 3))
            self._rows.append(_Row(f"{function}(view, {', '.join(params)})", tests, needs_graph(instance)))

    def _user_tests(self, instance: Instance, anchor: Apply) -> Iterator[tuple[str, str]]:
        """Nothing outside the match may use a start, so any one of its users says what they all are."""
        users = {node.form.op for node in instance.removed if anchor in node.operands}
        if len(users) == 1:
            yield "view.some_user()", self._globals.op(users.pop())

    def _tests(self, node: Node, ref: str, depth: int) -> Iterator[tuple[str, str]]:
        if node.constant:
            yield f"view.shape({ref})", str(node.bits) if isinstance(node, Literal) else _ANY_CONSTANT
        elif isinstance(node, Apply):
            op = node.form.op
            yield f"view.shape({ref})", self._globals.op(op)
            if hides_operand_type(op):
                yield f"view.type(view.operands({ref})[0])", self._globals.type(node.form.type)
            if depth > 1 and not op.commutative:
                for index, operand in enumerate(node.operands):
                    yield from self._tests(operand, f"view.operands({ref})[{index}]", depth - 1)

    def _function(self, body: str) -> str:
        if body not in self._nodes:
            name = self._nodes[body] = f"node_{len(self._parts)}"
            self._parts.append(f"def {name}({self._arguments}):\n{body}")
        return self._nodes[body]

    def _leaf(self, rows: Sequence[_Row]) -> str:
        if not rows:
            return "nothing"
        function, _, arguments = rows[0].call.partition("(")
        if len(rows) == 1 and arguments == f"{self._arguments})":
            return function
        return self._function(
            "    return (\n        " + "\n        or ".join(row.call for row in rows) + "\n    )"
        )

    def _node(self, rows: Sequence[_Row]) -> str:
        key = tuple((row.call, *row.tests.items()) for row in rows)
        if key not in self._nodes:
            probes = [next(iter(row.tests)) for row in rows if row.tests]
            if len(rows) <= FEW or not probes or len(self._nodes) > MOST_BRANCHES:
                self._nodes[key] = self._leaf(rows)
            else:
                self._nodes[key] = self._branch(rows, min(probes, key=lambda probe: (len(probe), probe)))
        return self._nodes[key]

    def _branch(self, rows: Sequence[_Row], probe: str) -> str:
        def given(*answers: str) -> str:
            left = [row for row in rows if probe not in row.tests or row.tests[probe] in answers]
            return self._node(
                [row._replace(tests={k: v for k, v in row.tests.items() if k != probe}) for row in left]
            )

        answers = dict.fromkeys(row.tests[probe] for row in rows if probe in row.tests)
        otherwise = given()  # first, so that the commonest paths get their branches
        if _ANY_CONSTANT in answers:
            otherwise = f"{given(_ANY_CONSTANT)} if type(found) is int else {otherwise}"
        cases = {
            answer: given(answer, _ANY_CONSTANT) if answer.isdigit() else given(answer)
            for answer in answers
            if answer != _ANY_CONSTANT
        }
        if cases:
            entries = "{\n" + "".join(f"    {answer}: {node},\n" for answer, node in cases.items()) + "}"
            if entries not in self._nodes:
                self._nodes[entries] = f"cases_{len(self._parts)}"
                self._parts.append(f"{self._nodes[entries]} = {entries}")
            otherwise = f"{self._nodes[entries]}.get(found, {otherwise})"
        else:
            otherwise = f"({otherwise})"
        return self._function(f"    found = {probe}\n    return {otherwise}({self._arguments})")

    def source(self) -> str:
        entries = {"combine": self._rows, "at_emit": [row for row in self._rows if not row.needs_graph]}
        tail = "\n".join(f"{name} = {self._node(rows) if rows else None}" for name, rows in entries.items())
        type = "ptr" if self._type is POINTER else self._type
        title = f'"""Generated from the rules for {self._op} at {type}."""'
        definitions = "\n".join(f"{name} = {value}" for name, value in self._globals.definitions.items())
        return "\n\n".join((title, _HEADER + "\n" + definitions, *self._parts, tail)) + "\n"


def write_matcher(rules: Iterable[Rule], op: Op, type: Type, *, fold: bool) -> str:
    """With `fold`, an operation on constants is worked out before any rule is tried."""
    module = _Module(op, type)
    if fold and op.opcode.meaning and any(key_of(form) == (op, type) for form in op.forms()):
        module.add_folding()
    for rule in rules:
        for instance in rule.instances:
            for anchor in instance.anchors:
                if key_of(anchor.form) == (op, type):
                    module.add(rule, instance, anchor)
    return module.source()
