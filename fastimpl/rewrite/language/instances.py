"""A rule's instances: its terms, made into nodes once for each alternative and typing."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping

from assay.fastimpl.rewrite.language.expand import MOST_NODES, Expansion, expansions
from assay.fastimpl.rewrite.language.infer import Inference, Kind, Term, computable
from assay.fastimpl.rewrite.language.syntax import Family, RuleError, RuleSyntax
from assay.fastimpl.rewrite.language.unknowns import typings
from assay.fastimpl.rewrite.model import (
    POINTER,
    RANGES_AND_BITS,
    Apply,
    Call,
    Fact,
    Instance,
    Literal,
    Node,
    Rule,
    Trap,
    Variable,
    walk,
)
from assay.spec.ir.location import Location
from assay.spec.ops.opcode import Form
from assay.spec.semantics.concrete import evaluator

MOST_INSTANCES = 4096
MOST_COMMUTATIVE = 14  # each doubles the work of a match
MOST_REMOVED = 5  # each of their orders needs a proof


class _Builder:
    """Makes the nodes of one instance, under the typing that is being visited."""

    def __init__(self, inference: Inference) -> None:
        self._tops = inference.roots
        self._shared: dict[Hashable, Node] = {}
        self._of_term: dict[Term, Node] = {}

    def forget(self, removed: tuple[Apply, ...]) -> None:
        """A result that spells a removed operation again makes a new one."""
        self._shared = {key: node for key, node in self._shared.items() if node not in removed}

    def node(self, term: Term) -> Node:
        if term not in self._of_term:
            key, node = self._make(term, tuple(map(self.node, term.operands)))
            self._of_term[term] = self._shared.setdefault((key, node.type), node)
        return self._of_term[term]

    def _make(self, term: Term, operands: tuple[Node, ...]) -> tuple[Hashable, Node]:
        type, what = term.type.type, term.what
        subjects = [each.type for each in term.subjects]
        match term.kind:
            case Kind.VARIABLE:
                return ("variable", what), Variable(what, type, term.constant)
            case Kind.HELPER:
                return (what, operands), Call(what, type, operands)
            case Kind.FACT:
                return (what, operands), Fact(what, operands[0], type)
            case Kind.TRAP:
                return what, Trap(what, type)
            case Kind.NUMBER:
                bits = what[type]
            case Kind.LIMIT | Kind.PREDICATE:
                bits = what(*subjects) & type.mask
            case Kind.OPERATION:
                form = Form(what, subjects[0], type if what.opcode.target else None)
                literals = [each.bits for each in operands if isinstance(each, Literal)]
                foldable = computable(what) and what.deterministic and len(literals) == len(operands)
                bits = evaluator(form)(*literals) if foldable and term not in self._tops else None
                if not isinstance(bits, int):
                    constant = (
                        not term.matched and computable(what) and all(each.constant for each in operands)
                    )
                    return (form, operands, constant), Apply(form, type, operands, constant)
        return bits, Literal(bits, type)


def _check(instance: Instance, at: Location) -> None:
    """What depends on which expressions turned out to be the same node."""

    def need(holds: bool, message: str) -> None:
        if not holds:
            raise RuleError("rule-form", message, at)

    roots, removed = instance.roots, instance.removed
    operands = {operand for node in instance.pattern for operand in node.operands}
    need(len(set(roots)) == len(roots) and operands.isdisjoint(roots), "no root may be part of another")
    need(instance.start not in roots, "`from` names an inner instruction, not a root")
    need(len(removed) <= MOST_REMOVED, f"a rule can replace at most {MOST_REMOVED} instructions")
    need(set(walk(instance.results)).isdisjoint(removed), "the result uses a value that the rule removes")
    for node in instance.computed:
        if isinstance(node, Fact) and node.question in RANGES_AND_BITS:
            need(node.subject not in removed, f"`{node.question}` cannot ask about a value that is replaced")
    if any(isinstance(node, Apply) and node.form.op.reads for node in (*instance.pattern, *instance.created)):
        pointers = [each for each in instance.variables if each.type is POINTER]
        need(len(pointers) == 1, "a rule that loads must get all its addresses from one pointer")
    sizes: dict[Node, int] = {}
    for node in walk((*roots, *instance.results)):
        sizes[node] = 1 + sum(sizes[operand] for operand in node.operands)
    need(max(sizes.values()) <= MOST_NODES, "the rule is too large once its names are written out")
    commutative = sum(node.form.op.commutative for node in (*instance.inner, *removed))
    need(
        commutative <= MOST_COMMUTATIVE,
        f"a pattern can have at most {MOST_COMMUTATIVE} commutative operations",
    )
    reached = set(walk(roots[:1]))
    for root in roots[1:]:
        below = walk((root,))
        shares = any(node in reached and not node.constant for node in below)
        need(shares, "each root must share a value, other than a constant, with an earlier root")
        reached.update(below)


def _instances(expansion: Expansion, pattern_names: frozenset[str]) -> Iterator[Instance]:
    rule = expansion.rule
    at = rule.name.at
    inference = Inference(rule, pattern_names)
    seen = set()
    for _ in typings(inference.unknowns, inference.constraints, at):
        matched = tuple(each.type for each in inference.matched_unknowns)
        if matched in seen:
            message = (
                "the pattern does not settle a type in the result or the guard; pin it, as in `zext<i64>(x)`"
            )
            raise RuleError("ambiguous-type", message, at)
        seen.add(matched)
        builder = _Builder(inference)
        roots = tuple(root for root in map(builder.node, inference.roots) if isinstance(root, Apply))
        start = builder.node(inference.start) if inference.start else None
        if not isinstance(start, Apply | None):
            raise RuleError("rule-form", "`from` names an inner instruction, as in `v = load(p)`", at)
        builder.forget(Instance(roots, (), (), start, {}, ()).removed)
        results = tuple(map(builder.node, inference.results))
        guards = tuple(dict.fromkeys(map(builder.node, inference.guards)))
        typing = {
            name: term.type.type for name, term in inference.names.items() if term.kind is Kind.VARIABLE
        }
        instance = Instance(roots, results, guards, start, typing, expansion.alternatives)
        _check(instance, at)
        yield instance


def build_rule(syntax: RuleSyntax, patterns: Mapping[str, Family]) -> Rule:
    """An alternative that has no typing is left out, so long as another has one."""
    instances: list[Instance] = []
    definitions: dict[str, None] = {}
    at, names = syntax.name.at, frozenset(patterns)
    untypable = RuleError("no-typing", "the rule has no typing at which all its operations are legal", at)
    for expansion in expansions(syntax, patterns):
        definitions.update((family.text, None) for family in expansion.families)
        try:
            instances += _instances(expansion, names)
        except RuleError as error:
            if error.code != "no-typing":
                raise
            untypable = error
        if len(instances) > MOST_INSTANCES:
            raise RuleError("size-limit", f"the rule has more than {MOST_INSTANCES} typings", at)
    if not instances:
        raise untypable
    source = "\n".join((*definitions, syntax.text)) + "\n"
    return Rule(syntax.name.text, syntax.text, source, at, tuple(instances))
