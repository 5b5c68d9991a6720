"""The rules for one instruction by itself: its stage, operands, results and attribute.

The table's roles settle the types of most opcodes. `_RULES` has what the others need besides.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

from assay.spec import limits
from assay.spec.diagnostics import Fault, counted, shown
from assay.spec.ir.cursor import result_types
from assay.spec.ir.graph import Function, Instruction, Value
from assay.spec.ir.module import Field, Module, Space
from assay.spec.ir.types import (
    CODE,
    FLOW,
    I1,
    LABEL,
    SYMBOL,
    VOID,
    Kind,
    Signature,
    Type,
    spell_name,
)
from assay.spec.ops import table
from assay.spec.ops.opcode import FIXED_TYPES, Form, Op, Opcode, Role, Stage, TrapKind
from assay.spec.verify.common import check_signature, check_size, check_value_type


def derives_pointer(op: Op) -> bool:
    """Whether the result is a pointer whose type follows from the first operand's."""
    return op.opcode.results == (Role.POINTER,) and op.opcode.operands[:1] == (Role.POINTER,)


def check_form(form: Form) -> None:
    op, type, target = form
    opcode = op.opcode
    if op.accepts(type, target):
        return
    if type.is_vector and opcode.meaning is not None and not op.lanewise:
        message = f"`{op}` does not exist at {type}: no operation on vectors traps or has undefined behaviour"
        raise Fault("illegal-type", message, "<")
    if op.lanewise and target is not None and type.is_vector != target.is_vector:
        raise Fault("illegal-type", f"`{op}` cannot go from {type} to {target}; only one is a vector", "to")
    if (
        opcode.domain is not None
        and opcode.domain.admits(type.lane if op.lanewise else type)
        and opcode.target is not None
    ):
        relation = "" if opcode.relation.name == "FREE" else f" ({opcode.relation})"
        message = f"`{op}` cannot go from {type} to {target}; its result is {opcode.target}{relation}"
        raise Fault("illegal-type", message, "to")
    raise Fault("illegal-type", f"`{op}` does not exist at {type}; its type is {opcode.domain}", type.name)


@lru_cache(maxsize=4096)
def _typing(op: Op, type: Type, target: Type | None) -> tuple[list[Type | None], list[Type]]:
    """The operands' types, None for any data pointer, and the results', where the roles settle them."""
    opcode = op.opcode
    if opcode.domain is not None:
        form = Form(op, type, target)
        check_form(form)
        return [form.wanted(role) for role in opcode.operands], list(form.result_types)
    known: dict[Role, Type] = {**FIXED_TYPES, Role.SPACE: SYMBOL}
    return [known.get(role) for role in opcode.operands], [
        known[role] for role in opcode.results if role in known
    ]


def spelled(value: Value) -> str:
    return (
        ("@" if isinstance(value, Function | Space) else "%") + spell_name(value.name) if value.name else ""
    )


def _mismatch(value: Value, wanted: object) -> Fault:
    name = spelled(value)
    if value.type is FLOW:
        return Fault("type-mismatch", "a flow value is only the condition of `br`, `select` or `check`", name)
    subject = shown(name) if name else "an operand"
    if value.type is SYMBOL:
        return Fault(
            "wrong-kind", f"{subject} is a space, not {wanted}; `addr` makes a pointer into it", name
        )
    return Fault("type-mismatch", f"{subject} is {value.type}, not {wanted}", name)


def _expect(
    instruction: Instruction, values: Sequence[Value], types: Sequence[Type | None], noun: str
) -> None:
    if len(values) != len(types):
        code = "result-count" if noun == "result" else "operand-count"
        raise Fault(code, f"this `{instruction.op}` needs {counted(len(types), noun)}, not {len(values)}")
    for value, type in zip(values, types, strict=True):
        if value.type is not type and (type is not None or not value.type.is_pointer):
            if noun == "result":
                raise Fault(
                    "type-mismatch", f"the result of this `{instruction.op}` is {type}, not {value.type}"
                )
            raise _mismatch(value, "a space" if type is SYMBOL else type or "a data pointer")


def _condition(instruction: Instruction) -> Type:
    return FLOW if instruction.operands and instruction.operands[0].type is FLOW else I1


def _check_roles(instruction: Instruction) -> None:
    op, operands = instruction.op, instruction.operands
    opcode = op.opcode
    if len(operands) != len(opcode.operands):
        raise Fault(
            "operand-count", f"`{op}` takes {counted(len(opcode.operands), 'operand')}, not {len(operands)}"
        )
    if opcode.domain is None:
        wanted, given = _typing(op, VOID, None)
    elif opcode in table.EXTENSION_OF and not isinstance(instruction.attr, Type):
        raise Fault("malformed-graph", f"`{op}` needs the type in memory")
    else:
        form = instruction.form
        if form.type is FLOW and operands:
            raise _mismatch(operands[opcode.operands.index(Role.T) if Role.T in opcode.operands else 0], FLOW)
        wanted, given = _typing(*form)
    if operands and operands[0].type is FLOW and opcode.operands[0] is Role.COND:
        wanted = [FLOW, *wanted[1:]]
    _expect(instruction, operands, wanted, "operand")
    if len(given) != len(opcode.results):
        type = result_types(op, operands)
        assert isinstance(type, Type)
        given = [type]
    elif instruction.type is FLOW and opcode.results == (Role.COND,) and given[0] is I1:
        return
    if len(given) != 1 or instruction.type is not given[0]:
        _expect(instruction, instruction.results, given, "result")


def _staged(module: Module, signature: Signature) -> Signature:
    return signature if module.stage is Stage.SOURCE else signature.flattened


def _phi(module: Module, instruction: Instruction) -> None:
    check_form(instruction.form)
    operands = instruction.operands
    _expect(instruction, operands, (instruction.type, LABEL) * (len(operands) // 2), "operand")


def _branch(module: Module, instruction: Instruction) -> None:
    types = (LABEL,) if len(instruction.operands) == 1 else (_condition(instruction), LABEL, LABEL)
    _expect(instruction, instruction.operands, types, "operand")


def _switch(module: Module, instruction: Instruction) -> None:
    cases, operands = instruction.attr, instruction.operands
    if not isinstance(cases, tuple) or not operands:
        raise Fault("malformed-graph", "a switch needs a value and a tuple of cases")
    check_form(instruction.form)
    type = operands[0].type
    _expect(instruction, operands, (type, *(LABEL,) * (1 + len(cases))), "operand")
    seen = set()
    for case in cases:
        if not isinstance(case, int) or not 0 <= case <= type.mask:
            raise Fault("literal-range", f"a case is not a bit pattern of {type}")
        if case in seen:
            raise Fault(
                "duplicate-case", f"the case {type.signed(case) if type.bits > 1 else case} is there twice"
            )
        seen.add(case)


def _call(module: Module, instruction: Instruction) -> None:
    operands = instruction.operands
    if instruction.op is not table.CALL.bare:
        check_signature(module, instruction.attr)
        signature = _staged(module, instruction.attr)
    elif operands and isinstance(operands[0], Function):
        signature = _staged(module, operands[0].signature)
    else:
        raise Fault("wrong-kind", "`call` needs a function; to call through a pointer, use `call.indirect`")
    _expect(instruction, operands, (CODE, *signature.params), "operand")
    _expect(instruction, instruction.results, signature.results, "result")


def _return(module: Module, instruction: Instruction) -> None:
    assert instruction.block is not None
    _expect(
        instruction,
        instruction.operands,
        _staged(module, instruction.block.function.signature).results,
        "value",
    )


def _trap(module: Module, instruction: Instruction) -> None:
    if not isinstance(instruction.attr, TrapKind) or instruction.attr is TrapKind.STACK:
        raise Fault("bad-trap-kind", f"`{instruction.op}` takes any trap kind but `stack`", TrapKind.STACK)


def _slot(module: Module, instruction: Instruction) -> None:
    check_size(instruction.attr, limits.SLOT_BYTES, "a slot")


def _field(module: Module, instruction: Instruction) -> None:
    field = instruction.attr
    if not isinstance(field, Field) or module.records.get(field.record.name) is not field.record:
        raise Fault("malformed-graph", "`field` needs a field of one of the module's records")


def _length(module: Module, instruction: Instruction) -> None:
    if not instruction.operands[0].type.bounds:
        raise _mismatch(instruction.operands[0], "a pointer with bounds")


def _is_tagged(module: Module, pointer: Type) -> bool:
    return pointer.kind is Kind.SPACE and module.spaces[pointer.space].tagged


def _access(module: Module, instruction: Instruction) -> None:
    op, type, pointer = instruction.op, instruction.form.type, instruction.operands[-1].type
    if type.size > 8 and op.volatile:
        raise Fault("illegal-type", "a volatile access cannot be of a fat pointer or a vector", op.name)
    if type.is_host and type.cap:
        raise Fault(
            "pointer-storage", "a host capability cannot be kept in memory, as no host object has tags"
        )
    if type.is_host and not pointer.is_host:
        raise Fault("pointer-storage", "a host pointer can be kept only in a host object")
    if type.cap and op.writes and not _is_tagged(module, pointer):
        raise Fault("pointer-storage", "a capability can be stored only in a `tagged` space")


def _difference(module: Module, instruction: Instruction) -> None:
    first, second = instruction.operands
    if second.type is not first.type:
        raise _mismatch(second, first.type)


def _tag(module: Module, instruction: Instruction) -> None:
    type = instruction.attr
    check_value_type(module, type)
    if not type.cap or type.is_host:
        raise Fault("illegal-type", f"`{instruction.op}` needs the type of a capability into a space")
    if not _is_tagged(module, instruction.operands[0].type):
        raise Fault("pointer-storage", "only a `tagged` space has tags")


_RULES: dict[Opcode, Callable[[Module, Instruction], None]] = {
    table.PHI: _phi,
    table.BR: _branch,
    table.SWITCH: _switch,
    table.CALL: _call,
    table.RET: _return,
    table.TRAP: _trap,
    table.CHECK: _trap,
    table.SLOT: _slot,
    table.FIELD: _field,
    table.LENGTH: _length,
    table.LOAD: _access,
    table.STORE: _access,
    table.PTRDIFF: _difference,
    table.GETTAG: _tag,
    table.SETTAG: _tag,
}


def check_staged_type(module: Module, type: Type) -> None:
    """For the type of a result or a constant."""
    if type is FLOW:
        if module.stage is not Stage.LOWERED:
            raise Fault("wrong-stage", "`flow` exists only in the lowered stage", FLOW.name)
        return
    check_value_type(module, type)
    if type.is_fat and module.stage is Stage.LOWERED:
        raise Fault("wrong-stage", f"the lowered stage has no fat pointers, such as {type}")


def check_instruction(module: Module, instruction: Instruction) -> None:
    """Its operands must be known to belong to the module, and to have types that do."""
    op = instruction.op
    opcode = op.opcode
    if module.stage not in opcode.stages:
        raise Fault("wrong-stage", f"`{op}` exists only in the {opcode.stages[0]} stage", op.name)
    if Role.VARIES not in opcode.operands:
        _check_roles(instruction)
    elif opcode.terminator and instruction.type is not VOID:
        raise Fault("result-count", f"`{op}` has no result")
    if opcode in _RULES:
        _RULES[opcode](module, instruction)
