"""Name and type inference: a plain rule becomes a tree of terms over type unknowns.

Everything that can be wrong with a rule whatever its typing is reported here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from assay.fastimpl.rewrite.helpers import HELPERS
from assay.fastimpl.rewrite.language.syntax import Expr, RuleError, RuleSyntax, Syntax, Token
from assay.fastimpl.rewrite.language.unknowns import EVERY_TYPE, Constraint, Unknown
from assay.fastimpl.rewrite.model import POINTER, Question, may_appear
from assay.spec.diagnostics import Fault, closest, counted, shown
from assay.spec.ir.types import FLOATS, I1, I64, INTEGERS, NUMBER_NAMED, NUMBERS, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, Role, TrapKind
from assay.spec.text.numbers import parse_number

TYPE_PREDICATES: dict[str, tuple[int, Callable[..., bool]]] = {
    "wider": (2, lambda first, second: first.bits > second.bits),
    "is_integer": (1, lambda type: type.is_int),
    "is_float": (1, lambda type: type.is_float),
}
LIMITS: dict[str, Callable[[Type], int]] = {
    "MIN": lambda type: -1 << (type.bits - 1),
    "MAX": lambda type: type.mask >> 1,
    "WIDTH": lambda type: type.bits,
}
_TYPE_NAMES = {
    **{name: (type,) for name, type in NUMBER_NAMED.items()},
    **{"int": INTEGERS, "float": FLOATS, "ptr": (POINTER,)},
}
_QUESTIONS = {question.value: question for question in Question}
BUILT_IN = frozenset((*table.OPS, *HELPERS, *_QUESTIONS, *TYPE_PREDICATES))


class Kind(Enum):
    VARIABLE = auto()  # what: its name
    NUMBER = auto()  # what: its bits at each type that it fits
    LIMIT = auto()  # what: a function of the subject type
    OPERATION = auto()  # what: the Op; the subject type is T
    HELPER = auto()
    FACT = auto()  # what: the Question; the operand is its subject
    PREDICATE = auto()  # what: a function of the subject types
    TRAP = auto()


@dataclass(eq=False)
class Term:
    kind: Kind
    what: Any
    expr: Expr
    type: Unknown
    operands: tuple[Term, ...] = ()
    subjects: tuple[Unknown, ...] = ()
    constant: bool = True
    matched: bool = False  # it is written in the pattern

    @property
    def count(self) -> int:
        """How many values it gives."""
        return len(self.what.opcode.results) if self.kind is Kind.OPERATION else 1

    def subterms(self) -> Iterator[Term]:
        seen: set[Term] = set()
        pending = [self]
        while pending:
            term = pending.pop()
            if term not in seen:
                seen.add(term)
                yield term
                pending += term.operands if term.kind is not Kind.FACT else ()


def computable(op: Op) -> bool:
    """Whether it gives a constant when its operands are constants. A constant is one value."""
    return op.opcode.meaning is not None and len(op.opcode.results) == 1


def _misuse(message: str, expr: Expr | Token) -> RuleError:
    return RuleError("rule-form", message, expr.at)


def _need_operands(expr: Expr, count: int, types: int = 0) -> None:
    if len(expr.operands) != count:
        raise _misuse(f"`{expr.text}` takes {counted(count, 'operand')}, not {len(expr.operands)}", expr)
    if len(expr.types) > types:
        raise _misuse(f"`{expr.text}` takes {f'at most {types}' if types else 'no types'} in `<>`", expr)


class Inference:
    def __init__(self, rule: RuleSyntax, pattern_names: frozenset[str]) -> None:
        self._pattern_names = pattern_names
        self._matching = True
        self._type_variables: dict[str, Unknown] = {}
        self._open: set[str] = set()
        self.names: dict[str, Term] = {}
        self.unknowns: list[Unknown] = []
        self.constraints: list[Constraint] = []
        self.guards: list[Term] = []
        self._bindings: dict[str, Expr] = {}
        for root in rule.roots:
            self._find_bindings(root)
        self.roots = [self._term(root, whole=True) for root in rule.roots]
        self.matched_unknowns = list(self.unknowns)
        self._matching = False
        self.results = [self._term(result, whole=True) for result in rule.results]
        for guard in rule.guards:
            self._guard(guard)
        self.start = self._named(rule.start.text, rule.start) if rule.start else None
        self._pair_results(rule)

    def _find_bindings(self, expr: Expr) -> None:
        if expr.kind is Syntax.BIND and str(self._bindings.setdefault(expr.text, expr)) != str(expr):
            raise _misuse(f"`{expr.text}` already names something else", expr)
        for operand in expr.operands:
            self._find_bindings(operand)

    def _pair_results(self, rule: RuleSyntax) -> None:
        for root in self.roots:
            if root.kind is not Kind.OPERATION:
                raise _misuse("a root of the pattern must be an operation", root.expr)
        old = [root for root in self.roots for _ in range(root.count)]
        new = [result for result in self.results for _ in range(result.count)]
        if len(old) != len(new):
            message = f"the pattern gives {counted(len(old), 'value')}, but the result gives {len(new)}"
            raise _misuse(message, rule.results[0])
        for root, result in zip(old, new, strict=True):
            result.type.unify(root.type, result.expr.at)

    def _guard(self, expr: Expr) -> None:
        if expr.kind is Syntax.CALL and expr.text == "and" and len(expr.operands) == 2 and not expr.types:
            for operand in expr.operands:
                self._guard(operand)
            return
        guard = self._term(expr)
        guard.type.restrict((I1,), expr.at)
        self._need_constant(guard, "a guard", expr)
        if guard.kind is Kind.PREDICATE:
            self.constraints.append((guard.subjects, guard.what))
        else:
            self.guards.append(guard)

    @staticmethod
    def _need_constant(term: Term, what: str, where: Expr) -> None:
        if not term.constant:
            value = next(each for each in term.subterms() if each.matched and not each.constant)
            message = f"{what} reads only constants; ask about {shown(str(value.expr))} with a fact"
            raise _misuse(f"{message}, such as `known_zeros`", where)

    def _unknown(self, types: tuple[Type, ...] = EVERY_TYPE) -> Unknown:
        self.unknowns.append(Unknown(types))
        return self.unknowns[-1]

    def _type(self, token: Token | Expr) -> Unknown:
        """A type's name, a matched value, which stands for its type, or a type variable."""
        name = token.text
        if name in _TYPE_NAMES:
            return self._unknown(_TYPE_NAMES[name])
        if name in self.names:
            return self.names[name].type
        if not name[:1].isupper():
            raise RuleError(
                "unknown-type", f"{shown(name)} is not a type", token.at, closest(name, _TYPE_NAMES)
            )
        if name not in self._type_variables:
            self._type_variables[name] = self._unknown()
        return self._type_variables[name]

    def _named(self, name: str, where: Expr | Token) -> Term:
        if name not in self.names:
            message = f"{shown(name)} is not a name that the pattern binds"
            raise RuleError("undefined-value", message, where.at, closest(name, (*self.names, *LIMITS)))
        return self.names[name]

    def _term(self, expr: Expr, *, whole: bool = False) -> Term:
        match expr.kind:
            case Syntax.PIN:
                term = self._term(expr.operands[0], whole=whole)
                term.type.unify(self._type(expr.types[0]), expr.types[0].at)
            case Syntax.BIND:
                if not self._matching:
                    raise _misuse("only the pattern can bind a name", expr)
                term = self._bound(expr, whole)
            case Syntax.NUMBER:
                term = self._number(expr)
            case Syntax.NAME:
                term = self._name(expr)
            case _:
                term = self._call(expr, whole)
        if term.count > 1 and not whole:
            raise _misuse(f"`{term.expr.text}` has several results, so it cannot be an operand", expr)
        return term

    def _bound(self, binding: Expr, whole: bool) -> Term:
        name = binding.text
        if not name[0].islower() or name in self._open:
            raise _misuse(f"`{name}` must be in lower case, and not part of what it names", binding)
        if name not in self.names:
            self._open.add(name)
            self.names[name] = self._term(binding.operands[0], whole=whole)
            self._open.remove(name)
        return self.names[name]

    def _number(self, expr: Expr) -> Term:
        bits: dict[Type, int] = {}
        faults = []
        for type in NUMBERS:
            try:
                bits[type] = parse_number(expr.text, type)
            except Fault as fault:
                faults.append(fault)
        if not bits:
            raise RuleError(faults[-1].code, str(faults[-1]), expr.at)
        return Term(Kind.NUMBER, bits, expr, self._unknown(tuple(bits)))

    def _name(self, expr: Expr) -> Term:
        name = expr.text
        _need_operands(expr, 0, name in LIMITS)
        if name in LIMITS:
            type, value = self._unknown(INTEGERS), LIMITS[name]
            subject = self._type(expr.types[0]) if expr.types else type
            subject.restrict(NUMBERS if name == "WIDTH" else INTEGERS, expr.at)
            self.constraints.append(
                ((subject, type), lambda of, to: LIMITS["MIN"](to) <= value(of) <= to.mask)
            )
            return Term(Kind.LIMIT, value, expr, type, subjects=(subject,))
        if self._matching and name in self._bindings:
            return self._bound(self._bindings[name], False)
        if self._matching and name not in self.names:
            if not name.isidentifier() or name in _TYPE_NAMES or name in self._type_variables:
                raise _misuse(f"{shown(name)} cannot be the name of a value", expr)
            constant = name[0].isupper()
            type = self._unknown(NUMBERS if constant else EVERY_TYPE)
            self.names[name] = Term(Kind.VARIABLE, name, expr, type, constant=constant, matched=True)
        return self._named(name, expr)

    def _call(self, expr: Expr, whole: bool) -> Term:
        name = expr.text
        if name == "trap" and whole and not self._matching:
            return self._trap(expr)
        if name in table.OPS:
            return self._operation(expr, table.OPS[name])
        if name not in BUILT_IN:
            known = (*BUILT_IN, *self._pattern_names)
            message = f"{shown(name)} is not an operation, a helper or a named pattern"
            raise RuleError("unknown-opcode", message, expr.at, closest(name, known))
        if name in _QUESTIONS:
            return self._fact(expr, _QUESTIONS[name])
        if self._matching:
            raise _misuse(f"`{name}` cannot be matched; use it in a guard or a result", expr)
        if name in TYPE_PREDICATES:
            count, holds = TYPE_PREDICATES[name]
            _need_operands(expr, count)
            subjects = tuple(
                self._type(each) if each.kind is Syntax.NAME else self._term(each).type
                for each in expr.operands
            )
            return Term(Kind.PREDICATE, holds, expr, self._unknown((I1,)), subjects=subjects)
        helper = HELPERS[name]
        _need_operands(expr, helper.arity)
        type = self._unknown(INTEGERS)
        operands = tuple(map(self._term, expr.operands))
        for operand in operands:
            operand.type.unify(type, expr.at)
            self._need_constant(operand, f"`{name}`", expr)
        return Term(Kind.HELPER, helper, expr, self._unknown((I1,)) if helper.predicate else type, operands)

    def _trap(self, expr: Expr) -> Term:
        _need_operands(expr, 1)
        kind, kinds = expr.operands[0], [each.value for each in TrapKind]
        if kind.kind is not Syntax.NAME or kind.text not in kinds:
            message = f"{shown(str(kind))} is not a kind of trap"
            raise RuleError("rule-form", message, kind.at, closest(kind.text, kinds))
        return Term(Kind.TRAP, TrapKind(kind.text), expr, self._unknown(), constant=False)

    def _fact(self, expr: Expr, question: Question) -> Term:
        _need_operands(expr, 1)
        if self._matching and question is not Question.ONE_USE:
            raise _misuse(f"`{question}` cannot be matched; use it in a guard or a result", expr)
        subject = self._term(expr.operands[0])
        if not subject.matched:
            raise _misuse(f"`{question}` asks about a matched value; name one, as in `v = add(x, y)`", expr)
        if question is Question.IN_BOUNDS and not (subject.kind is Kind.OPERATION and subject.what.reads):
            raise _misuse("`in_bounds` asks about a load", expr)
        type = self._unknown((I1,) if question in (Question.ONE_USE, Question.IN_BOUNDS) else INTEGERS)
        if question not in (Question.ONE_USE, Question.IN_BOUNDS):
            subject.type.unify(type, expr.at)
        fact = Term(Kind.FACT, question, expr, type, (subject,))
        if self._matching:
            self.guards.append(fact)
        return subject if self._matching else fact

    def _operation(self, expr: Expr, op: Op) -> Term:
        opcode = op.opcode
        if not may_appear(op):
            raise _misuse(
                f"`{op}` cannot stand here: only operations on numbers, plain loads and `offset`", expr
            )
        _need_operands(expr, len(opcode.operands), 2 if opcode.target else 1)
        takes_pointers = opcode in (table.SELECT, table.OFFSET)
        domain = opcode.domain
        subject = self._unknown(
            tuple(each for each in (EVERY_TYPE if takes_pointers else NUMBERS) if domain.admits(each))
            if domain
            else (POINTER,)
        )
        roles = {Role.T: subject}
        if opcode.target is not None:
            roles[Role.U] = self._unknown(tuple(filter(opcode.target.admits, NUMBERS)))
            self.constraints.append(((subject, roles[Role.U]), opcode.accepts))
        fixed = {Role.COND: I1, Role.I64: I64, Role.POINTER: POINTER}
        *wanted, type = (
            roles[role] if role in roles else self._unknown((fixed[role],))
            for role in (*opcode.operands, opcode.results[0])
        )
        operands = tuple(map(self._term, expr.operands))
        for operand, written, needed in zip(operands, expr.operands, wanted, strict=True):
            operand.type.unify(needed, written.at)
        for token, unknown in zip(reversed(expr.types), (type, subject), strict=False):
            self._type(token).unify(unknown, token.at)
        constant = computable(op) and all(operand.constant for operand in operands)
        return Term(
            Kind.OPERATION,
            op,
            expr,
            type,
            operands,
            (subject,),
            constant and not self._matching,
            self._matching,
        )
