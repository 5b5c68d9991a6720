"""The grammar of instructions and debug records."""

from __future__ import annotations

from collections.abc import Callable

from assay.spec import limits
from assay.spec.diagnostics import Fault, counted
from assay.spec.ir.location import Locations
from assay.spec.ir.types import FLOW, I64, Signature, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, Opcode, Role, Stage
from assay.spec.syntax.tree import (
    LABEL_SIGIL,
    Operand,
    ParsedDebug,
    ParsedOp,
    Typed,
    op_named,
    trap_kind_named,
)
from assay.spec.text.tokens import END, Tokens

STOPS = frozenset((END, "!", "}"))  # what may follow an instruction
TAG_OPCODES = (table.GETTAG, table.SETTAG)  # these name a type without having a T


def _untyped(tokens: Tokens) -> str:
    sigil = tokens.tokens[tokens.at][:1]
    return sigil + tokens.name(sigil) if sigil == "%" or sigil == "@" else tokens.literal("an operand")


def _operand(tokens: Tokens) -> Operand:
    if tokens.at_type():
        return Typed(tokens.type(), _untyped(tokens))
    return _untyped(tokens)


def _label(tokens: Tokens) -> str:
    if tokens.peek()[:1] == "%":
        raise Fault("syntax", "a label has no `%`", suggestion=tokens.peek()[1:] or None)
    return LABEL_SIGIL + tokens.word("a label")


def _target(tokens: Tokens, op: Op) -> Type | None:
    opcode = op.opcode
    if opcode.target is not None:
        tokens.expect("to")
        return tokens.type()
    if Role.COND in opcode.results and tokens.take("to"):
        tokens.expect("flow")
        return FLOW
    if opcode is table.PTRTOINT and tokens.take("to"):
        tokens.expect(I64.name)
    return None


def _regular(tokens: Tokens, step: ParsedOp, op: Op) -> None:
    if op.opcode.domain is not None or op.opcode in TAG_OPCODES:
        step.type = tokens.type()
    if tokens.tokens[tokens.at] not in STOPS:
        step.operands.append(_operand(tokens))
        while tokens.take(","):
            step.operands.append(_operand(tokens))
    step.target = _target(tokens, op)


def _phi(tokens: Tokens, step: ParsedOp, stage: Stage) -> None:
    step.type = tokens.type()
    more = tokens.peek() not in STOPS
    while more:
        tokens.expect("[")
        step.operands.append(_operand(tokens))
        tokens.expect(",")
        step.operands.append(_label(tokens))
        tokens.expect("]")
        more = tokens.take(",")


def _branch(tokens: Tokens, step: ParsedOp, stage: Stage) -> None:
    if tokens.peek(1) not in STOPS:
        step.operands.append(_operand(tokens))
        tokens.expect(",")
        step.operands.append(_label(tokens))
        tokens.expect(",")
    step.operands.append(_label(tokens))


def _switch(tokens: Tokens, step: ParsedOp, stage: Stage) -> None:
    def case() -> str:
        literal = tokens.literal("a case's value")
        tokens.expect(":")
        step.operands.append(_label(tokens))
        return literal

    step.type = tokens.type()
    step.operands.append(_operand(tokens))
    tokens.expect(",")
    step.operands.append(_label(tokens))
    step.attr = tokens.enclosed("[", "]", case)


def _call(tokens: Tokens, step: ParsedOp, stage: Stage) -> None:
    def typed_argument() -> Type:
        type = tokens.type()
        if stage is Stage.SOURCE or not type.is_fat:
            step.operands.append(_untyped(tokens))
            return type
        words = tokens.enclosed("(", ")", lambda: _untyped(tokens))
        if len(words) != len(type.words):
            raise Fault("operand-count", f"{type} has {counted(len(type.words), 'word')}", type.name)
        step.operands += words
        return type

    step.operands.append(_operand(tokens))
    if step.op is table.CALL.bare:
        step.operands += tokens.enclosed("(", ")", lambda: _operand(tokens))
    else:
        step.attr = Signature(tuple(tokens.enclosed("(", ")", typed_argument)), tokens.results())


def _slot(tokens: Tokens, step: ParsedOp, stage: Stage) -> None:
    step.attr = tokens.count("a size in bytes")


def _field(tokens: Tokens, step: ParsedOp, stage: Stage) -> None:
    step.operands.append(_operand(tokens))
    tokens.expect(",")
    record = tokens.name("@")
    tokens.expect(",")
    step.attr = (record, tokens.word("a field's name"))


def _trap(tokens: Tokens, step: ParsedOp, stage: Stage) -> None:
    step.attr = trap_kind_named(tokens.literal("a trap kind"))
    if step.op is table.CHECK.bare:
        step.operands.append(_operand(tokens))


_IRREGULAR: dict[Opcode, Callable[[Tokens, ParsedOp, Stage], None]] = {
    table.PHI: _phi,
    table.BR: _branch,
    table.SWITCH: _switch,
    table.CALL: _call,
    table.SLOT: _slot,
    table.FIELD: _field,
    table.TRAP: _trap,
    table.CHECK: _trap,
}


def _op(tokens: Tokens) -> Op:
    token = tokens.tokens[tokens.at]
    if not (token[:1].isalpha() and token.isascii()):
        raise tokens.expected("an operation")
    if token not in table.OPS and (dotted := f"{token}.{tokens.tokens[tokens.at + 1]}") in table.OPS:
        raise Fault("illegal-flags", f"`{token}` is joined to its flags by a dot", suggestion=dotted)
    op = op_named(token)
    tokens.at += 1
    return op


def read_instruction(tokens: Tokens, step: ParsedOp, stage: Stage) -> None:
    """Fills in the step. After a fault it has the names that were read, and no `op`."""
    if tokens.tokens[tokens.at][0] == "%":
        names = step.names = [tokens.name("%")]
        while tokens.take(","):
            names.append(tokens.name("%"))
        tokens.expect("=")
    op = step.op = _op(tokens)
    try:
        if op.opcode in _IRREGULAR:
            _IRREGULAR[op.opcode](tokens, step, stage)
        else:
            _regular(tokens, step, op)
        if tokens.tokens[tokens.at]:
            step.locations += tokens.locations()
            if tokens.peek() not in STOPS:
                raise tokens.expected("`,` or " * bool(op.opcode.operands) + "the end of the line")
    except Fault:
        step.op = None
        raise


def _expression(tokens: Tokens, depth: int) -> Operand:
    if tokens.peek() != "(":
        return _operand(tokens)
    if depth >= limits.NESTING:
        raise Fault("nesting-too-deep", f"a debug expression may nest {limits.NESTING} deep")
    tokens.expect("(")
    op = _op(tokens)
    if op.opcode.meaning is None:
        raise Fault("bad-debug", f"`{op}` cannot be part of a debug expression", op.name)
    step = ParsedOp(op)
    step.type = tokens.type()
    step.operands = tokens.separated(lambda: _expression(tokens, depth + 1))
    step.target = _target(tokens, op)
    tokens.expect(")")
    return step


def read_debug(tokens: Tokens, locations: Locations) -> ParsedDebug:
    tokens.expect("debug")
    name, type = tokens.string(), tokens.type()
    expression = None if tokens.take("unavailable") else _expression(tokens, 0)
    tokens.finish()
    return ParsedDebug(name, type, expression, locations)
