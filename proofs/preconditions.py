"""A user's conditions on a function's arguments, such as `lo <= hi`.

They become a test at the start of the source, which has undefined behaviour where one fails. So every proof,
sample and replay leaves those runs out, and a condition that nothing meets gives the usual warning.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import reduce

from assay.proofs.loops.calls import CallGraph
from assay.spec.diagnostics import closest
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.clone import copy_module
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Function, Value
from assay.spec.ir.module import Module
from assay.spec.ir.types import I1, I64, Type, spell_name
from assay.spec.ops import table
from assay.spec.ops.opcode import Role
from assay.spec.semantics import ieee
from assay.spec.verify.module import verify

_OPERATORS: dict[type[ast.AST], str] = {
    **{
        ast.Add: "add",
        ast.Sub: "sub",
        ast.Mult: "mul",
        ast.BitAnd: "and",
        ast.BitOr: "or",
        ast.BitXor: "xor",
    },
    **{ast.And: "and", ast.Or: "or", ast.Eq: "icmp.eq", ast.NotEq: "icmp.ne"},
    **{ast.Lt: "icmp.slt", ast.LtE: "icmp.sle", ast.Gt: "icmp.sgt", ast.GtE: "icmp.sge"},
}
_PREFIX = "value_"  # in place of `%`, which Python's syntax does not allow
_LONGEST = 1000  # characters
_Operand = Value | int | float


class _Unusable(Exception):
    """Its text says why."""


class _Translation:
    def __init__(self, function: Function, at: Cursor) -> None:
        self._params = {each.name: each for each in function.params}
        self._at = at

    def _constant(self, number: int | float, type: Type) -> Value:
        if type.is_float:
            return Constant(type, ieee.encode(float(number), type.bits))
        if (
            isinstance(number, float)
            or not -(1 << type.bits - 1) <= number <= type.mask
            or (number and not type.is_int)
        ):
            raise _Unusable(f"{number} is no value of the type {type.name}")
        return Constant(type, number)

    def _emit(self, name: str, *operands: _Operand) -> Value:
        op = table.OPS.get(name)
        if op is None or (op.opcode.meaning is None and op.opcode not in (table.LENGTH, table.PTRDIFF)):
            raise _Unusable(f"`{name}` is no operation on numbers")
        roles = op.opcode.operands
        if (
            op.traps
            or len(operands) != len(roles)
            or len(op.opcode.results) != 1
            or op.opcode.results[0] is Role.U
        ):
            raise _Unusable(f"`{name}` cannot be used so")
        type = next((each.type for each in reversed(operands) if isinstance(each, Value)), I64)
        return self._at.emit(op, *(x if isinstance(x, Value) else self._constant(x, type) for x in operands))

    def _parameter(self, name: str) -> Value:
        if name not in self._params:
            near = closest(name, self._params)
            raise _Unusable(f"it has no parameter %{name}" + (f"; did you mean %{near}?" if near else ""))
        return self._params[name]

    def operand(self, node: ast.expr) -> _Operand:
        match node:
            case ast.Constant(int(number) | float(number)):
                return number
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                return -number
            case ast.Name() | ast.Attribute():
                return self._parameter(ast.unparse(node).removeprefix(_PREFIX))
            case ast.UnaryOp(ast.Not(), inner):
                return self._emit("xor", self.condition(inner), 1)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._emit(_OPERATORS[type(op)], self.operand(left), self.operand(right))
            case ast.BoolOp(op, parts):
                return reduce(lambda p, q: self._emit(_OPERATORS[type(op)], p, q), map(self.condition, parts))
            case ast.Compare(left, ops, rest) if all(type(op) in _OPERATORS for op in ops):
                xs = [self.operand(each) for each in (left, *rest)]
                tests = (self._emit(_OPERATORS[type(op)], *xs[at : at + 2]) for at, op in enumerate(ops))
                return reduce(lambda p, q: self._emit("and", p, q), tests)
            case ast.Call(callee, arguments, []):
                return self._emit(ast.unparse(callee), *map(self.operand, arguments))
        raise _Unusable(f"`{ast.unparse(node).replace(_PREFIX, '%')}` is not part of a condition")

    def condition(self, node: ast.expr) -> Value:
        if not isinstance(value := self.operand(node), Value) or value.type is not I1:
            raise _Unusable(f"`{ast.unparse(node).replace(_PREFIX, '%')}` is not true or false")
        return value


def _require(module: Module, function: Function, text: str) -> None:
    if len(text) > _LONGEST:
        raise _Unusable(f"it has more than {_LONGEST} characters")
    if CallGraph(module).recurs(function):
        raise _Unusable("it may call itself, and those calls need not meet the condition")
    at = Cursor(next(each for each in function.entry if each.op.opcode is not table.SLOT), module.stage)
    try:
        tree = ast.parse(re.sub(r"%(?=\w)", _PREFIX, text.strip()), mode="eval")
        at.emit("udiv.unchecked", Constant(I1, 1), _Translation(function, at).condition(tree.body))
        verify(module)
    except (SyntaxError, ValueError, RecursionError, OverflowError):
        raise _Unusable("it is not an expression") from None
    except InvalidInput as error:
        raise _Unusable(error.diagnostics[0].message) from None


def with_preconditions(module: Module, conditions: Sequence[str], name: str) -> Module:
    """A copy in which this function requires them all. Raises `InvalidInput`."""
    module = copy_module(module) if conditions else module
    for text in conditions:
        try:
            _require(module, module.functions[name], text)
        except _Unusable as error:
            message = f"cannot assume `{text[:_LONGEST]}` of @{spell_name(name)}: {error}"
            raise InvalidInput([Diagnostic("usage", message, None)]) from None
    return module
