"""What a rule means: one typed DAG for each of its typings and alternatives.

The prover and the rule compiler both read these instances and nothing else, so the JIT applies
exactly what was proved. Nodes compare by identity, and equal expressions are one node. A result
that is a node of the pattern is the matched value itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import permutations

from assay.fastimpl.rewrite.helpers import Helper
from assay.spec.ir.location import Location
from assay.spec.ir.types import Type, pointer
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Op, Stage, TrapKind
from assay.spec.text.numbers import format_number

# Stands for every thin data pointer. A rule that loads has one such variable, so there is one memory.
POINTER = pointer("memory")


def may_appear(op: Op) -> bool:
    """Whether a rule may use it. No proof covers what `volatile` and `invariant` mean."""
    known = op.opcode.meaning is not None or op.opcode in (table.LOAD, table.OFFSET, *table.EXTENSION_OF)
    return known and not (op.volatile or op.invariant)


class Node:
    """`constant` says that the value is worked out when the rule fires, and is never poison."""

    type: Type
    operands: tuple[Node, ...] = ()
    constant: bool = True

    @property
    def result_types(self) -> tuple[Type, ...]:
        return (self.type,)


@dataclass(eq=False)
class Variable(Node):
    name: str
    type: Type
    constant: bool = False

    def __str__(self) -> str:
        return f"{self.name}: {'ptr' if self.type is POINTER else self.type}"


@dataclass(eq=False)
class Literal(Node):
    bits: int
    type: Type

    def __str__(self) -> str:
        return f"{format_number(self.bits, self.type)}: {self.type}"


@dataclass(eq=False)
class Apply(Node):
    """An operation of the table. Only a root or a whole result may have two results.

    If it is `constant` and traps, is undefined or is poison, the rule does not fire.
    """

    form: Form
    type: Type
    operands: tuple[Node, ...] = ()
    constant: bool = False

    @property
    def result_types(self) -> tuple[Type, ...]:
        return (self.type,) * len(self.form.op.opcode.results)

    def __str__(self) -> str:
        form = self.form
        types = [form.type] * form.op.reads + [self.type] * (form.target is not None)
        shown = f"<{', '.join(map(str, types))}>" if types else ""
        return f"{form.op}{shown}({', '.join(map(str, self.operands))})"


@dataclass(eq=False)
class Call(Node):
    """A helper, applied to constants of one type."""

    helper: Helper
    type: Type
    operands: tuple[Node, ...] = ()

    def __str__(self) -> str:
        return f"{self.helper.name}({', '.join(map(str, self.operands))})"


class Question(StrEnum):
    """What a guard may ask about a matched value. The first six are the fields of `Facts`."""

    ZEROS = "known_zeros"
    ONES = "known_ones"
    UMIN = "known_umin"
    UMAX = "known_umax"
    SMIN = "known_smin"
    SMAX = "known_smax"
    ONE_USE = "one_use"  # says nothing about the value
    IN_BOUNDS = "in_bounds"  # 1 only if the subject, a load, cannot trap


RANGES_AND_BITS = tuple(Question)[:6]


@dataclass(eq=False)
class Fact(Node):
    """An analysis's answer: a constant such that the subject is poison, or the fact holds of it."""

    question: Question
    subject: Node
    type: Type

    def __str__(self) -> str:
        return f"{self.question}({self.subject})"


@dataclass(eq=False)
class Trap(Node):
    """A whole result: the run ends here."""

    kind: TrapKind
    type: Type
    constant: bool = False

    def __str__(self) -> str:
        return f"trap({self.kind})"


def walk(tops: Iterable[Node]) -> list[Node]:
    """Each node once, after its operands, left to right: the order in which results are emitted."""
    found: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in found:
            for operand in node.operands:
                visit(operand)
            found[node] = None

    for top in tops:
        visit(top)
    return list(found)


@dataclass(eq=False)
class Instance:
    """The values of `results`, in order, replace those of `roots`, if every guard is 1.

    The roots and the `start` are removed, and the new instructions stand where the first of them
    stood. Every other operation of the pattern stays in the program, and has run before that.
    """

    roots: tuple[Apply, ...]
    results: tuple[Node, ...]
    guards: tuple[Node, ...]
    start: Apply | None
    typing: dict[str, Type]  # of each variable
    alternatives: tuple[str, ...]  # the text of each that was chosen

    @cached_property
    def pattern(self) -> list[Node]:
        return walk(self.roots)

    @property
    def variables(self) -> list[Variable]:
        return [node for node in self.pattern if isinstance(node, Variable)]

    @property
    def anchors(self) -> tuple[Apply, ...]:
        """Where a match may begin."""
        return (self.start,) if self.start else self.roots

    @cached_property
    def removed(self) -> tuple[Apply, ...]:
        """The start, what lies between it and the roots, and the roots: operands before users."""
        gone: list[Apply] = []
        for node in self.pattern:
            if isinstance(node, Apply) and (
                node in self.roots or node is self.start or any(each in gone for each in node.operands)
            ):
                gone.append(node)
        return tuple(gone)

    @property
    def inner(self) -> list[Apply]:
        """The operations that stay. A proof may assume that they did not fail."""
        return [node for node in self.pattern if isinstance(node, Apply) and node not in self.removed]

    @cached_property
    def private(self) -> list[Apply]:
        """The inner operations that hold an open choice which only the removed ones see.

        A proof lets the result make that choice anew, so they must run as often as the roots do.
        """
        once = {
            each.subject
            for each in self.guards
            if isinstance(each, Fact) and each.question is Question.ONE_USE
        }
        hidden = list(self.removed)
        for node in reversed(self.inner):
            users = (user for user in self.pattern if node in user.operands)
            if node in once and node.form.op.speculatable and all(user in hidden for user in users):
                hidden.append(node)
        found: list[Apply] = []
        for node in self.inner:
            if node in hidden and (
                not node.form.op.deterministic or any(each in found for each in node.operands)
            ):
                found.append(node)
        return found

    @property
    def needed(self) -> list[Node]:
        """The matched values that must exist before the first removed operation runs.

        A proof may fit the left side's open choices to any matched value, so none may depend on them.
        """
        chooses = self.private or not all(node.form.op.deterministic for node in self.removed)
        wanted = self.pattern if chooses else walk(self.results)
        return [
            node for node in self.pattern if node in wanted and not node.constant and node not in self.removed
        ]

    def orders(self) -> Iterator[tuple[Apply, ...]]:
        """Each order in which the program may run the removed operations."""
        for order in permutations(self.removed):
            if not any(later in node.operands for at, node in enumerate(order) for later in order[at:]):
                yield order

    @cached_property
    def computed(self) -> list[Node]:
        """Every constant node of the guards and results."""
        return [node for node in walk((*self.guards, *self.results)) if node.constant]

    @cached_property
    def created(self) -> list[Apply | Trap]:
        """The new instructions, in order."""
        nodes = (node for node in walk(self.results) if not node.constant and node not in self.pattern)
        return [node for node in nodes if isinstance(node, Apply | Trap)]

    @property
    def lowered_only(self) -> bool:
        opcodes = (table.CHECK if isinstance(node, Trap) else node.form.op.opcode for node in self.created)
        return any(Stage.SOURCE not in opcode.stages for opcode in opcodes)

    @property
    def local(self) -> bool:
        """Whether it fires only within one block, with no other effect among what it moves or loads."""
        loads = any(isinstance(node, Apply) and node.form.op.reads for node in (*self.pattern, *self.created))
        return loads or len(self.removed) > 1

    def __str__(self) -> str:
        """Rule text with every type spelled out."""
        text = f"{', '.join(map(str, self.roots))} => {', '.join(map(str, self.results))}"
        text += f" if {', '.join(map(str, self.guards))}" if self.guards else ""
        return text + (f" from {self.start}" if self.start else "")


@dataclass(frozen=True, eq=False)
class Rule:
    """`source` is `text` after the named patterns that it uses: a whole rule file."""

    name: str
    text: str
    source: str
    location: Location
    instances: tuple[Instance, ...]

    def __repr__(self) -> str:
        return f"<rule {self.name}>"
