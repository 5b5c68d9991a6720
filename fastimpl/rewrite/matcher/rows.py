"""One instance of a rule as one Python function: match, check the guard, build the result.

The function tests everything below its operation and type for itself. The tree above it only
chooses which functions to call, so a fault there could lose a rewrite but not make a wrong one.
"""

import keyword
import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

from assay.fastimpl.rewrite.model import (
    POINTER,
    RANGES_AND_BITS,
    Apply,
    Call,
    Fact,
    Instance,
    Literal,
    Node,
    Question,
    Rule,
    Trap,
    Variable,
    walk,
)
from assay.spec.ir.types import NUMBER_NAMED, Type
from assay.spec.ops.opcode import Form, Op, Role
from assay.spec.semantics.apply import Term, apply
from assay.spec.semantics.concrete import CONCRETE, FALSE, Code

# Every other name that generated code uses has an underscore in it.
_RESERVED = frozenset(
    (
        *keyword.kwlist,
        *NUMBER_NAMED,
        "view",
        "type",
        "int",
        "ieee",
        "alike",
        "POINTER",
        "TrapKind",
    )
)

_NUMBER = re.compile(r"\d+|\(-?\d+\)|True|False")


class Globals:
    """The names that a generated module defines before its functions."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def name(self, name: str, definition: str) -> str:
        self.definitions[name] = definition
        return name

    def op(self, op: Op) -> str:
        return self.name("op_" + op.name.replace(".", "_"), f"OPS[{op.name!r}]")

    def type(self, type: Type) -> str:
        return self.name(type.name, f"NUMBER_NAMED[{type.name!r}]")


def _render(code: Code) -> str:
    """What depends only on literals is worked out here."""
    if not code.parts:
        return code.template
    parts = [_render(part) for part in code.parts]
    text = code.template.format(*parts)
    if all(_NUMBER.fullmatch(part) for part in parts) and "ieee" not in text:
        value = eval(text, {})
        return f"({value})" if value < 0 else str(value)
    return text


def _negation(condition: str) -> str:
    """Of an `i1`, which a comparison makes from a truth as `(1 if TRUTH else 0)`."""
    if condition.startswith("(1 if ") and condition.endswith(" else 0)"):
        condition = condition.removeprefix("(1 if ").removesuffix(" else 0)")
    return f"not {condition}"


@cache
def _meaning(form: Form, literals: tuple[int | None, ...]) -> tuple[list[str], str]:
    """Format strings over the operands: each condition under which there is no value, and the value."""
    operands = [
        Term(Code(f"{{{at}}}" if bits is None else str(bits)), FALSE) for at, bits in enumerate(literals)
    ]
    (result,), faults = apply(CONCRETE, form, operands)
    failures = (*(fault.condition for fault in faults), result.poison)
    return [text for text in map(_render, failures) if text != "False"], _render(result.bits)


def hides_operand_type(op: Op) -> bool:
    """Whether the type of the result leaves that of the operands open."""
    return Role.T in op.opcode.operands and op.opcode.results[0] is not Role.T


def needs_graph(instance: Instance) -> bool:
    """Whether it asks for more than the linear buffer knows."""
    return (
        instance.local
        or instance.lowered_only
        or any(len(root.result_types) > 1 for root in instance.roots)
        or any(isinstance(node, Fact) for node in instance.computed)
        or any(node.type is POINTER for node in instance.pattern)
    )


def _height(node: Node) -> int:
    heights: dict[Node, int] = {}
    for each in walk((node,)):
        heights[each] = max((heights[operand] + 1 for operand in each.operands), default=0)
    return heights[node]


def _steps_down(top: Node, target: Node) -> int:
    """The length of a path from `top` to a node below it."""
    return (
        0 if top is target else 1 + _steps_down(next(e for e in top.operands if target in walk((e,))), target)
    )


class _Writer:
    def __init__(self, instance: Instance, names: Globals) -> None:
        self._instance = instance
        self._globals = names
        self._lines: list[str] = []
        self._loops = 0
        self._count = 0
        self._refs: dict[Node, str] = {}  # the matched or created value
        self._bits: dict[Node, str] = {}  # the value of a constant
        self._facts: dict[Node, str] = {}
        self._visited: set[Node] = set()
        later = [*instance.guards, *instance.results]
        self._read = {
            operand for node in (*instance.computed, *instance.created) for operand in node.operands
        }
        self._read |= {*later, *(node.subject for node in instance.computed if isinstance(node, Fact))}
        operands = [operand for node in instance.pattern for operand in node.operands]
        self._repeated = {node for node in operands if operands.count(node) > 1}

    def _line(self, text: str) -> None:
        self._lines.append("    " * (self._loops + 1) + text)

    def _give_up_if(self, condition: str) -> None:
        self._line(f"if {condition}: {'continue' if self._loops else 'return None'}")

    def _loop(self, targets: str, over: str) -> None:
        self._line(f"for {targets} in {over}:")
        self._loops += 1

    def _temporary(self, hint: str = "t") -> str:
        self._count += 1
        return f"{hint}_{self._count}"

    def _spelled(self, variable: Variable) -> str:
        return self._temporary() if "_" in variable.name or variable.name in _RESERVED else variable.name

    def _name_for(self, node: Node, typed: bool) -> str:
        first = node not in self._visited
        self._visited.add(node)
        if isinstance(node, Variable) and not node.constant and first:
            wanted = typed or node in self._read or node in self._repeated
            return self._spelled(node) if wanted else self._temporary("_")
        return self._temporary(node.form.op.opcode.name if isinstance(node, Apply) else "t")

    def _operand_names(self, node: Apply) -> list[str]:
        typed = hides_operand_type(node.form.op) or node.form.op.reads
        return [self._name_for(each, typed and not index) for index, each in enumerate(node.operands)]

    def _match(self, node: Node, ref: str) -> None:
        if isinstance(node, Literal):
            self._give_up_if(f"view.shape({ref}) != {node.bits}")
        elif node in self._refs:
            exact = not node.operands or node in self._instance.removed
            pair = f"{self._refs[node]}, {ref}"
            self._give_up_if(
                f"not view.same({pair})" if exact else f"not alike(view, {pair}, {_height(node)})"
            )
        elif isinstance(node, Apply):
            self._match_operation(node, ref)
        elif isinstance(node, Variable):
            self._refs[node] = ref
            if node.constant and node in self._read:
                bits = self._bits[node] = self._spelled(node)
                self._line(f"{bits} = view.shape({ref})")
                self._give_up_if(f"type({bits}) is not int")
            elif node.constant:
                self._give_up_if(f"type(view.shape({ref})) is not int")

    def _match_operation(self, node: Apply, ref: str, *, found: bool = False) -> None:
        """`found`: nothing is known of it, not even its type."""
        op = node.form.op
        self._refs[node] = ref
        if found:
            self._give_up_if(f"not view.is_a({ref}, {self._globals.op(op)}, {self._type(node.type)})")
        else:
            self._give_up_if(f"view.shape({ref}) is not {self._globals.op(op)}")
        names = self._operand_names(node)
        if op.commutative and node.operands[0] is not node.operands[1]:
            self._loop(", ".join(names), f"both_ways(view.operands({ref}))")
        else:
            self._line(f"{', '.join(names)}{',' * (len(names) == 1)} = view.operands({ref})")
        self._match_operands(node, names, hides_operand_type(op))

    def _match_operands(self, node: Apply, names: Sequence[str], check_type: bool) -> None:
        if check_type:
            self._give_up_if(f"view.type({names[0]}) is not {self._type(node.form.type)}")
        if node.form.op.reads:
            self._give_up_if(f"view.type({names[0]}).is_fat")
            if node.form.target:
                self._give_up_if(f"view.loaded({self._refs[node]}) is not {self._type(node.form.type)}")
        # The cheap tests first.
        for operand, name in sorted(
            zip(node.operands, names, strict=True), key=lambda pair: bool(pair[0].operands)
        ):
            self._match(operand, name)

    def _type(self, type: Type) -> str:
        return "POINTER" if type is POINTER else self._globals.type(type)

    def _value(self, node: Node) -> str:
        """An expression for a constant's bits."""
        if isinstance(node, Literal):
            return str(node.bits)
        if node not in self._bits:
            expression = self._compute(node)
            self._bits[node] = self._temporary("k")
            self._line(f"{self._bits[node]} = {expression}")
        return self._bits[node]

    def _compute(self, node: Node) -> str:
        operands = [self._value(each) for each in node.operands]
        if isinstance(node, Call):
            name, width = node.helper.name, node.operands[0].type.bits
            helper = self._globals.name(f"{name}_{width}", f"helper_evaluator({name!r}, {width})")
            return f"{helper}({', '.join(operands)})"
        if isinstance(node, Fact):
            return self._ask(node)
        assert isinstance(node, Apply)
        failures, value = _meaning(
            node.form, tuple(e.bits if isinstance(e, Literal) else None for e in node.operands)
        )
        for failure in failures:
            self._give_up_if(failure.format(*operands))
        return value.format(*operands)

    def _ask(self, fact: Fact) -> str:
        subject = fact.subject
        ref = self._refs.get(subject) or self._build(subject)
        if fact.question not in RANGES_AND_BITS:
            return f"int(view.{'one_use' if fact.question is Question.ONE_USE else 'in_bounds'}({ref}))"
        if subject not in self._facts:
            self._facts[subject] = self._temporary("facts")
            self._line(f"{self._facts[subject]} = view.facts({ref})")
        return f"{self._facts[subject]}[{RANGES_AND_BITS.index(fact.question)}]"

    def _build(self, node: Node) -> str:
        if node.constant:
            return f"view.constant({self._type(node.type)}, {self._value(node)})"
        if node in self._refs:
            return self._refs[node]
        operands = [self._build(each) for each in node.operands]
        type = self._pointer_types()[0] if node.type is POINTER else self._type(node.type)
        if isinstance(node, Trap):
            expression = f"view.trap(TrapKind.{node.kind.name}, {type})"
        else:
            assert isinstance(node, Apply)
            op = node.form.op
            loaded = f", loaded={self._type(node.form.type)}" if op.reads and node.form.target else ""
            expression = f"view.emit({self._globals.op(op)}, {type}, {', '.join(operands)}{loaded})"
        self._refs[node] = self._temporary("new")
        self._line(f"{self._refs[node]} = {expression}")
        return self._refs[node]

    def _pointer_types(self) -> list[str]:
        pointers = (each for each in self._instance.variables if each.type is POINTER)
        return [f"view.type({self._refs[each]})" for each in pointers]

    def _listed(self, nodes: Iterable[Node]) -> str:
        return f"[{', '.join(self._refs[node] for node in nodes)}]"

    def _find_roots(self, anchor: Apply) -> None:
        for root in self._instance.roots:
            if root is not anchor:
                name = self._temporary("root")
                above = anchor in walk((root,))
                self._loop(name, f"view.users({_steps_down(root, anchor)})" if above else "view.nearby()")
                self._match_operation(root, name, found=True)

    def write(self, rule: Rule, anchor: Apply, function: str) -> str:
        instance = self._instance
        self._refs[anchor] = "view.anchor"
        params = self._operand_names(anchor)
        if instance.lowered_only:
            self._give_up_if("not view.lowered")
        self._match_operands(anchor, params, anchor.form.target is not None and not anchor.form.op.reads)
        self._find_roots(anchor)
        if len(instance.roots) > 1:  # one root's own typing makes its pointers agree
            for first, second in pairwise(self._pointer_types()):
                self._give_up_if(f"{first} is not {second}")
        for guard in instance.guards:
            shared = guard in self._bits or isinstance(guard, Literal)
            self._give_up_if(_negation(self._value(guard) if shared else self._compute(guard)))
        for node in walk(instance.results):
            if node.constant and node not in instance.pattern:
                self._value(node)
        if instance.private:
            self._give_up_if(f"not view.in_block({self._listed(instance.private)})")
        if instance.local:
            parts = (instance.roots, instance.removed, instance.inner, instance.needed)
            self._give_up_if(f"not view.gather({', '.join(map(self._listed, parts))})")
        self._give_up_if(f"not view.fires({rule.name!r})")
        self._line(f"return {', '.join([self._build(each) for each in instance.results])}")
        comment = [f"    # {line}" for line in rule.text.split("\n")]
        return "\n".join((f"def {function}(view, {', '.join(params)}):", *comment, *self._lines))


def write_row(rule: Rule, instance: Instance, anchor: Apply, function: str, names: Globals) -> str:
    """The function takes the operands of `anchor`: a root, or the start."""
    return _Writer(instance, names).write(rule, anchor, function)
