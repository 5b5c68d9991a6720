"""Resolving one function's names, and giving literals their types.

A value may be used above its definition, so every instruction is first made without operands. Most
results have a type that the instruction states. `offset`, `field`, `bound` and `grant` take theirs from
a pointer operand, and those chains are followed in a second pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from assay.spec.diagnostics import AlreadyReported, Fault, Reporter, closest, counted, shown
from assay.spec.ir.cursor import result_types
from assay.spec.ir.graph import (
    Computed,
    Constant,
    DebugRecord,
    Expression,
    Function,
    Instruction,
    PoisonConstant,
    Value,
)
from assay.spec.ir.location import Locations
from assay.spec.ir.module import Record, Space
from assay.spec.ir.types import (
    CODE,
    FLOW,
    I1,
    LABEL,
    PTR,
    SYMBOL,
    Signature,
    Type,
    pointer,
    spell_name,
    spell_symbol,
)
from assay.spec.ops import table
from assay.spec.ops.opcode import FIXED_TYPES, Form, Op, Role, Stage
from assay.spec.syntax.symbols import Symbols
from assay.spec.syntax.tree import LABEL_SIGIL, Operand, ParsedDebug, ParsedFunction, ParsedOp, Typed
from assay.spec.text.literals import parse_bits
from assay.spec.verify.instruction import check_form, derives_pointer

_UNSETTLED = SYMBOL  # the type of a derived pointer until the second pass; no result really has it


def _spelled(reference: str) -> str:
    return reference[0].replace(LABEL_SIGIL, "") + spell_name(reference[1:])


def _bare(operand: Operand) -> Operand | int:
    return operand.operand if isinstance(operand, Typed) else operand


class BodyResolver:
    def __init__(
        self, parsed: ParsedFunction, function: Function, symbols: Symbols, reporter: Reporter
    ) -> None:
        self._parsed = parsed
        self._function = function
        self._symbols = symbols
        self._reporter = reporter
        self._lowered = symbols.module.stage is Stage.LOWERED
        self._values: dict[str, Value] = {}  # by sigil and name
        self._damaged: set[str] = set()
        self._whole = not parsed.damaged

    def run(self) -> bool:
        """Whether the function is whole enough to be verified."""
        for param in self._function.params:
            self._define("%", param.name, param, self._parsed.locations)
        made: dict[Instruction, ParsedOp] = {}
        for parsed in self._parsed.blocks:
            block = self._function.add_block(parsed.label)
            block.locations = parsed.locations
            self._define(LABEL_SIGIL, parsed.label, block, parsed.locations)
            for step in parsed.steps:
                try:
                    made[block.append(self._declare(step))] = step
                except (Fault, AlreadyReported) as fault:
                    self._give_up(step, fault)
        for instruction in [each for each in made if each.type is _UNSETTLED]:
            self._settle(instruction, made)
        for instruction, step in made.items():
            try:
                self._complete(instruction, step)
            except (Fault, AlreadyReported) as fault:
                self._report(fault, step.locations)
                self._whole = False
            if step.debug:
                instruction.debug = tuple(map(self._debug_record, step.debug))
        return self._whole

    def _report(self, fault: Fault | AlreadyReported, locations: Locations) -> None:
        if isinstance(fault, Fault):
            self._reporter.report(fault, locations[0])

    def _give_up(self, step: ParsedOp, fault: Fault | AlreadyReported) -> None:
        self._report(fault, step.locations)
        self._whole = False
        for name in step.names:
            self._damaged.add("%" + name)

    def _define(self, sigil: str, name: str, value: Value, locations: Locations) -> None:
        value.name = name
        if self._values.setdefault(sigil + name, value) is not value:
            spelled = _spelled(sigil + name)
            self._report(Fault("duplicate-name", f"{shown(spelled)} is defined twice", spelled), locations)
            self._whole = False

    # The first pass: results.

    def _signature(self, step: ParsedOp) -> Signature:
        if step.attr is not None:
            signature: Signature = step.attr
            for type in (*signature.params, *signature.results):
                self._symbols.check_type(type)
        else:
            signature = self._symbols.find(self._symbol_name(step, "a function"), Function).signature
        return signature.flattened if self._lowered else signature

    @staticmethod
    def _symbol_name(step: ParsedOp, what: str) -> str:
        first = _bare(step.operands[0]) if step.operands else None
        if not isinstance(first, str) or first[0] != "@":
            hint = "; to call through a pointer, use `call.indirect`" * (step.op is table.CALL.bare)
            raise Fault("wrong-kind", f"`{step.op}` needs the @name of {what} first{hint}")
        return first[1:]

    def _result_types(self, op: Op, step: ParsedOp) -> Sequence[Type]:
        opcode = op.opcode
        if opcode is table.CALL:
            return self._signature(step).results
        if opcode.domain is not None:
            assert step.type is not None
            self._symbols.check_type(step.type)
            form = Form(op, step.type, step.target if opcode.target else None)
            check_form(form)
            return (FLOW,) if step.target is FLOW else form.result_types
        if Role.POINTER not in opcode.results:
            return [FIXED_TYPES[role] for role in opcode.results]
        if opcode is table.ADDR:
            return (pointer(self._symbols.find(self._symbol_name(step, "a space"), Space).name),)
        return (_UNSETTLED if derives_pointer(op) else CODE if opcode is table.FUNCADDR else PTR,)

    def _declare(self, step: ParsedOp) -> Instruction:
        op = step.op
        if op is None:
            raise AlreadyReported
        roles = op.opcode.operands
        if len(step.operands) != len(roles) and Role.VARIES not in roles:
            raise Fault(
                "operand-count", f"`{op}` takes {counted(len(roles), 'operand')}, not {len(step.operands)}"
            )
        types = self._result_types(op, step)
        if len(step.names) != len(types) and (step.names or op.opcode is not table.CALL):
            raise Fault(
                "result-count", f"this `{op}` has {counted(len(types), 'result')}, not {len(step.names)}"
            )
        instruction = Instruction(op, types, (), None, step.locations)
        for name, result in zip(step.names, instruction.results, strict=False):
            self._define("%", name, result, step.locations)
        return instruction

    # The second pass: the types of derived pointers.

    def _settle(self, instruction: Instruction, made: dict[Instruction, ParsedOp]) -> None:
        chain: dict[Instruction, None] = {}
        at: Value | None = instruction
        while isinstance(at, Instruction) and at.type is _UNSETTLED and at in made and at not in chain:
            chain[at] = None
            operand = made[at].operands[0]
            at = self._values.get(operand) if isinstance(operand, str) else None
        circular = at in chain
        for each in reversed(chain):
            step = made[each]
            try:
                if circular:
                    circular = False
                    raise Fault("dominance", "this pointer is derived from itself")
                base = step.operands[0]
                type = base.type if isinstance(base, Typed) else self._operand(base, None).type
                if not type.is_pointer:
                    raise Fault("type-mismatch", f"`{each.op}` needs a data pointer, not {type}")
                each.type = cast("Type", result_types(each.op, [Value(type)]))
            except (Fault, AlreadyReported) as fault:
                self._give_up(made.pop(each), fault)

    # The third pass: operands.

    def _named(self, reference: str) -> Value:
        if reference[0] == "@":
            return self._symbols.find(reference[1:], Value)
        value = self._values.get(reference)
        if reference in self._damaged and (value is None or value.type is _UNSETTLED):
            raise AlreadyReported
        if value is not None:
            return value
        is_label = reference[0] == LABEL_SIGIL
        if is_label and self._parsed.damaged:
            raise AlreadyReported
        spelled = _spelled(reference)
        suggestion = closest(spelled, (_spelled(each) for each in self._values if each[0] == reference[0]))
        if is_label:
            raise Fault("undefined-label", f"no block has the label {shown(spelled)}", spelled, suggestion)
        raise Fault("undefined-value", f"{shown(spelled)} is not defined", spelled, suggestion)

    def _operand(self, operand: Operand, type: Type | None) -> Value:
        """`type` is None where any data pointer, or a space, may stand."""
        if isinstance(operand, str):
            if operand[0] in "%^@":
                value = self._named(operand)
                if value.type is not type and type is not None and (value.type, type) != (FLOW, I1):
                    spelled = _spelled(operand)
                    if isinstance(value, Space) or LABEL in (type, value.type):
                        raise Fault("wrong-kind", f"{shown(spelled)} is not a value of type {type}", spelled)
                    raise Fault("type-mismatch", f"{shown(spelled)} is {value.type}, not {type}", spelled)
                return value
            if operand == "poison":
                return PoisonConstant(type or PTR)
            if (
                "%" + operand in self._values
                and operand[0].isalpha()
                and operand not in ("null", "inf", "nan")
            ):
                raise Fault("bad-literal", f"{shown(operand)} is not a literal", operand, "%" + operand)
            return Constant(type or PTR, parse_bits(operand, type or PTR))
        if isinstance(operand, ParsedOp):
            raise Fault("syntax", "only a debug record takes a nested expression")
        stated, inner = operand
        self._symbols.check_type(stated)
        if type is not None and stated is not type and (stated, type) != (FLOW, I1):
            raise Fault("type-mismatch", f"this operand must be {type}, not {stated}", stated.name)
        return Constant(stated, inner) if isinstance(inner, int) else self._operand(inner, stated)

    def _operand_types(self, op: Op, step: ParsedOp) -> Sequence[Type | None]:
        count = len(step.operands)
        types: Sequence[Type | None]
        match op.opcode:
            case table.PHI:
                types = (step.type, LABEL) * (count // 2)
            case table.BR:
                types = (LABEL,) if count == 1 else (I1, LABEL, LABEL)
            case table.SWITCH:
                types = (step.type, *(LABEL,) * (1 + len(step.attr)))
            case table.CALL:
                types = (CODE, *self._signature(step).params)
                if len(types) != count and count:
                    message = f"the callee takes {counted(len(types) - 1, 'argument')}, not {count - 1}"
                    raise Fault("operand-count", message)
            case table.RET:
                signature = self._function.signature
                types = (signature.flattened if self._lowered else signature).results
                if len(types) != count:
                    message = f"the function returns {counted(len(types), 'value')}, not {count}"
                    raise Fault("operand-count", message)
            case _:
                return [Form(op, step.type or PTR).wanted(role) for role in op.opcode.operands]
        if len(types) != count:
            raise Fault("operand-count", f"this `{op}` takes {counted(len(types), 'operand')}, not {count}")
        return types

    def _attr(self, op: Op, step: ParsedOp) -> Any:
        match op.opcode:
            case table.SWITCH:
                assert step.type is not None
                return tuple(
                    each if isinstance(each, int) else parse_bits(each, step.type) for each in step.attr
                )
            case table.FIELD:
                record, name = self._symbols.find(step.attr[0], Record), step.attr[1]
                if name not in record.fields:
                    message = f"{shown(spell_symbol(record.name))} has no field {shown(name)}"
                    raise Fault("undefined-field", message, name, closest(name, record.fields))
                return record.fields[name]
            case table.ZLOAD | table.SLOAD | table.GETTAG | table.SETTAG:
                self._symbols.check_type(step.type)
                return step.type
        return step.attr

    def _complete(self, instruction: Instruction, step: ParsedOp) -> None:
        op = instruction.op
        for operand, type in zip(step.operands, self._operand_types(op, step), strict=True):
            try:
                value = self._operand(operand, type)
            except Fault as fault:
                if type is None or type is LABEL or op is table.CALL.bare:
                    self._whole = False
                self._report(fault, step.locations)
                value = PoisonConstant(type or PTR)  # a stand-in, so that the verifier can look at the rest
            instruction.add_operand(value)
        if step.attr is not None or step.type is not None:
            instruction.attr = self._attr(op, step)
        for claim, result in zip(step.claims, instruction.results, strict=False):
            if claim is not result.type:
                raise Fault("type-mismatch", f"the result of this `{op}` is {result.type}, not {claim}")

    # Debug records. The readers have bounded their nesting.

    def _expression(self, operand: Operand, type: Type) -> Expression:
        if not isinstance(operand, ParsedOp):
            return self._operand(operand, type)
        op = operand.op
        assert op is not None
        if op.opcode.meaning is None or operand.type is None or operand.target is FLOW:
            raise Fault("bad-debug", f"`{op}` cannot be part of a debug expression", op.name)
        form = Form(op, operand.type, operand.target)
        check_form(form)
        types = form.operand_types
        if len(operand.operands) != len(types):
            raise Fault("operand-count", f"`{op}` takes {counted(len(types), 'operand')}", op.name)
        if form.result_types[0] is not type:
            raise Fault("type-mismatch", f"`{form}` gives {form.result_types[0]}, not {type}", op.name)
        return Computed(form, tuple(map(self._expression, operand.operands, types)))

    def _debug_record(self, parsed: ParsedDebug) -> DebugRecord:
        expression = None
        try:
            if parsed.expression is not None:
                expression = self._expression(parsed.expression, parsed.type)
        except (Fault, AlreadyReported) as fault:
            self._report(fault, parsed.locations)
        return DebugRecord(parsed.name, parsed.type, expression)
