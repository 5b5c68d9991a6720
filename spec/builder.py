"""Building a module from Python.

Each call is checked as it is made, so a mistake raises `InvalidInput` at the line that made it, and leaves
the module as it was. What needs the whole function, such as dominance, waits for `Builder.finish`.
Instructions remember the Python line that made them, so a trap can name it.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, TypeAlias

from assay.spec import limits
from assay.spec.diagnostics import Fault, closest, counted, shown
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.cursor import result_types
from assay.spec.ir.graph import (
    Block,
    Constant,
    DebugRecord,
    Direction,
    Function,
    Instruction,
    Parameter,
    PoisonConstant,
    Result,
    Value,
)
from assay.spec.ir.location import Location, Locations
from assay.spec.ir.module import Data, Global, Module, Record, Region, Space
from assay.spec.ir.types import CODE, I1, PTR, Signature, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import FIXED_TYPES, Form, Op, Role
from assay.spec.semantics import ieee
from assay.spec.syntax.tree import op_named, trap_kind_named
from assay.spec.text.literals import parse_bits, spells_payloads
from assay.spec.text.printer import print_module
from assay.spec.text.tokens import Tokens, check_name, scan
from assay.spec.verify import definitions
from assay.spec.verify.common import check_locations, check_size, check_value_type
from assay.spec.verify.instruction import check_form, check_instruction, derives_pointer
from assay.spec.verify.module import verify

TypeName: TypeAlias = str | Type  # as the text form spells it, or a value's `type`
Types: TypeAlias = Iterable[TypeName] | TypeName  # one may stand for a list of one
# A string is spelled as in the text form, such as "poison". A list or a tuple has a vector's lanes.
Literal: TypeAlias = int | float | str | Sequence[int | float | str]
Operand: TypeAlias = "Value | FunctionBuilder | Literal"

_OWN_METHOD = (table.PHI, table.CALL, table.BR, table.SWITCH, table.RET, table.TRAP, table.SLOT, table.FIELD)
_NAME = re.compile(r"(?!(?:poison|null|inf|nan)$)[%@A-Za-z_][\w.$]*")  # and no literal


def _caller() -> Location:
    frame = sys._getframe(1)
    while frame.f_globals is globals() and frame.f_back is not None:
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno, 1)


class _Checking:
    """Surrounds each public method, and turns a fault into an error at the caller's line."""

    finished = False

    def __enter__(self) -> None:
        if self.finished:
            raise InvalidInput([Diagnostic("malformed-graph", "the module is already finished", _caller())])

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, Fault):
            raise InvalidInput(
                [Diagnostic(error.code, str(error), _caller(), None, error.suggestion)]
            ) from None


def _constant(literal: Literal, type: Type) -> Value:
    if literal == "poison":
        return PoisonConstant(type)
    if type.is_vector and isinstance(literal, list | tuple):
        return Constant(
            type, parse_bits(f"<{', '.join(_spelled(each, type.lane) for each in literal)}>", type)
        )
    return Constant(type, parse_bits(_spelled(literal, type), type))


def _spelled(literal: Literal, type: Type) -> str:
    if isinstance(literal, float) and not type.is_float:
        raise Fault("bad-literal", f"{literal!r} is not a literal of type {type}")
    if isinstance(literal, int):
        return str(int(literal)) if literal.bit_length() <= 128 else hex(literal)
    if isinstance(literal, float):
        return ieee.hexadecimal(literal)
    if not isinstance(literal, str):
        raise Fault("wrong-kind", f"{shown(repr(literal))} is neither a value nor a literal")
    return literal


def _integer(number: object, code: str) -> int:
    """Here, because a compiled class would refuse it with a bare `TypeError`, or take a `bool`."""
    if type(number) is not int:
        raise Fault(code, f"{shown(repr(number))} is not an `int`")
    return number


def _mapping(pairs: Mapping[Any, Any]) -> Mapping[Any, Any]:
    if not isinstance(pairs, Mapping):
        raise Fault("wrong-kind", f"{shown(repr(pairs))} is not a mapping")
    return pairs


def _only_a_name(name: str) -> Fault:
    return Fault("wrong-kind", f"{shown(name)} is only a name; give the object that its definition returned")


def _value(operand: Operand, type: Type) -> Value:
    if isinstance(operand, FunctionBuilder):
        return operand._function
    if isinstance(operand, str) and _NAME.fullmatch(operand):
        raise _only_a_name(operand)
    return operand if isinstance(operand, Value) else _constant(operand, type)


def _values(operands: Sequence[Operand], types: Sequence[Type], owner: str, noun: str) -> list[Value]:
    if len(operands) != len(types):
        raise Fault("operand-count", f"{owner} takes {counted(len(types), noun)}, not {len(operands)}")
    return list(map(_value, operands, types))


def _listed(types: Types) -> Iterable[TypeName]:
    return [types] if isinstance(types, str | Type) else types


class Builder:
    """Defines a module's spaces, globals, records and functions. Define a space before a type names it."""

    def __init__(self) -> None:
        self._module = Module()
        self._names: set[str] = set()
        self._checking = _Checking()

    def __str__(self) -> str:
        """The text form of what has been built so far, even if `finish` refuses it."""
        return print_module(self._module)

    def _type(self, type: TypeName) -> Type:
        if isinstance(type, str):
            tokens = Tokens(scan(type))
            type = tokens.type()
            tokens.finish()
        check_value_type(self._module, type)
        return type

    def _signature(self, params: Types, results: Types) -> Signature:
        return Signature(*(tuple(map(self._type, _listed(types))) for types in (params, results)))

    def _defines(self, symbol: Region | Function) -> bool:
        groups = (self._module.spaces, self._module.globals, self._module.functions)
        return any(group.get(symbol.name) is symbol for group in groups)

    def _define(self, group: dict[str, Any], definition: Region | Record | Function) -> None:
        if definition.name in self._names:
            raise Fault("duplicate-name", f"{shown('@' + definition.name)} is already defined")
        definition.locations = (_caller(),)
        definitions.check_definition(self._module, definition, {})
        self._names.add(definition.name)
        group[definition.name] = definition

    def space(
        self,
        name: str,
        size: int,
        *,
        max: int | None = None,
        readonly: bool = False,
        tagged: bool = False,
        paged: bool = False,
    ) -> Space:
        """A declared space: an operand of `addr`, `size` and `grow`."""
        with self._checking:
            for each in (size, size if max is None else max):
                check_size(each, limits.SPACE_BYTES, "a space")
            space = Space(
                check_name(name),
                size,
                max=max,
                readonly=bool(readonly),
                tagged=bool(tagged),
                paged=bool(paged),
            )
            self._define(self._module.spaces, space)
        return space

    def global_(self, name: str, size: int) -> Global:
        """A zeroed host object. As an operand it is the `ptr` to its first byte."""
        with self._checking:
            check_size(size, limits.GLOBAL_BYTES, "a global")
            region = Global(check_name(name), size)
            self._define(self._module.globals, region)
        return region

    def data(
        self,
        region: Region,
        offset: int,
        values: bytes | str | Iterable[Operand],
        type: TypeName | None = None,
    ) -> None:
        """Initial contents: bytes, a string, or literals of a type. A `ptr<code>` may be a function."""
        with self._checking:
            if not isinstance(region, Region) or not self._defines(region):
                raise Fault("wrong-kind", "data go into a space or a global of this module")
            element = None if type is None else self._type(type)
            if isinstance(values, str) and element is None:
                payload = values.encode()
            elif isinstance(values, bytes | bytearray | memoryview):
                payload = bytes(values)
            elif element is None or not spells_payloads(element):
                raise Fault(
                    "illegal-type", "give data as bytes or a string, or with a type that has plain bytes"
                )
            else:
                indices = self._module.function_indices() if element is CODE else {}
                payload = b"".join(_encoded(_value(each, element), element, indices) for each in values)
            data = Data(_integer(offset, "data-range"), payload, element, (_caller(),))
            definitions.check_data(self._module, region, data)
            region.data.append(data)

    def record(self, name: str, fields: Mapping[str, TypeName | Record]) -> Record:
        """A record's layout. The result has its `size`."""
        with self._checking:
            typed = [
                (check_name(key), each if isinstance(each, Record) else self._type(each))
                for key, each in _mapping(fields).items()
            ]
            record = Record(check_name(name), typed)
            self._define(self._module.records, record)
        return record

    def extern(self, name: str, params: Types = (), results: Types = ()) -> Function:
        """A function that the host supplies."""
        with self._checking:
            function = Function(check_name(name), self._signature(params, results), external=True)
            self._define(self._module.functions, function)
        return function

    def function(
        self,
        name: str,
        params: Mapping[str, TypeName] | Types = (),
        results: Types = (),
        *,
        pure: bool = False,
    ) -> FunctionBuilder:
        """`params` gives types, by name or in order. A direction goes before the type: `"in ptr"`."""
        with self._checking:
            names = list(map(check_name, params)) if isinstance(params, Mapping) else []
            stated = [
                _directed(each)
                for each in (params.values() if isinstance(params, Mapping) else _listed(params))
            ]
            signature = self._signature((type for _, type in stated), results)
            function = Function(check_name(name), signature, param_names=names, pure=bool(pure))
            for param, (direction, _) in zip(function.params, stated, strict=True):
                param.direction = direction
            self._define(self._module.functions, function)
        return FunctionBuilder(self, function)

    def finish(self) -> Module:
        """The verified module. Once this succeeds, nothing more can be added."""
        verify(self._module)
        self._checking.finished = True
        return self._module


def _encoded(value: Value, type: Type, indices: Mapping[Function, int]) -> bytes:
    if isinstance(value, Function) and value in indices:
        return indices[value].to_bytes(type.size, "little")
    if not isinstance(value, Constant) or value.type is not type:
        raise Fault("bad-literal", f"data are literals of type {type}")
    return value.bits.to_bytes(type.size, "little")


def _directed(type: TypeName) -> tuple[Direction | None, TypeName]:
    first, _, rest = type.strip().partition(" ") if isinstance(type, str) else ("", "", "")
    return (Direction(first), rest) if first in tuple(Direction) else (None, type)


class FunctionBuilder:
    """Appends instructions to `current`, which is `entry` at first. As an operand it is the function.

    An operand is a value that an earlier call returned, or a literal, which takes the type that is needed.
    """

    def __init__(self, builder: Builder, function: Function) -> None:
        self._builder = builder
        self._module = builder._module
        self._checking = builder._checking
        self._function = function
        self._declared: Locations = ()
        self._last_at_top: dict[tuple[Block, Op], Instruction] = {}  # of a block's slots, or its phis
        self.params: tuple[Value, ...] = tuple(function.params)
        self.entry = self.current = self.block("entry")

    def block(self, name: str = "") -> Block:
        """A new, empty block. Names need not be distinct."""
        with self._checking:
            block = self._function.add_block(check_name(name) if name else "")
            block.locations = (_caller(),)
        return block

    def _own(self, block: Block) -> Block:
        if not isinstance(block, Block) or block.function is not self._function:
            raise Fault("wrong-kind", f"{shown(repr(block))} is not a block of this function")
        return block

    def _check_operand(self, value: Value) -> None:
        if isinstance(value, Region | Function):
            belongs = self._builder._defines(value)
        else:
            source = value.instruction if isinstance(value, Result) else value
            home = source.block if isinstance(source, Instruction) else source
            belongs = not isinstance(home, Block | Parameter) or home.function is self._function
        if not belongs:
            raise Fault("malformed-graph", f"{shown(repr(value))} belongs to another function or module")
        if value.type.is_pointer:
            check_value_type(self._module, value.type)

    def at(self, block: Block) -> None:
        """Go on at the end of this block."""
        with self._checking:
            self.current = self._own(block)

    @property
    def terminated(self) -> bool:
        """Whether the current block has its terminator."""
        return self.current.last is not None and self.current.last.op.terminator

    def locate(self, file: str | None, line: int = 1, column: int = 1) -> None:
        """Declare the source location of the instructions that follow; None for no location."""
        with self._checking:
            line, column = _integer(line, "literal-range"), _integer(column, "literal-range")
            declared = () if file is None else (Location(check_name(file), line, column, True),)
            check_locations(declared)
            self._declared = declared

    def const(self, type: TypeName, literal: Literal) -> Value:
        """A literal as a value, for where nothing else settles its type."""
        with self._checking:
            return _constant(literal, self._builder._type(type))

    def _emit(
        self,
        op: Op,
        types: Type | Sequence[Type],
        operands: Sequence[Value],
        attr: object = None,
        name: str = "",
        block: Block | None = None,
    ) -> Any:
        """One result, a tuple of several, or None. With `block`, it goes after its kind at that one's top."""
        if block is None and self.terminated:
            raise Fault("after-terminator", "the current block has ended; move to another with `at`")
        for operand in operands:
            self._check_operand(operand)
        name = check_name(name) if name else ""
        instruction = Instruction(op, types, operands, attr, (_caller(), *self._declared), name)
        instruction.block = self.current
        try:
            check_instruction(self._module, instruction)
        except Fault:
            instruction.set_operands(())
            raise
        after = None
        if block is not None:
            previous = self._last_at_top.get((block, op))
            after = block.first if previous is None else previous.next
            self._last_at_top[block, op] = instruction
        if after is None:
            (block or self.current).append(instruction)
        else:
            instruction.insert_before(after)
        for result in instruction.several:
            result.name = name
        return instruction.several or (instruction if instruction.results else None)

    def op(
        self,
        op: str,
        *operands: Operand,
        type: TypeName | None = None,
        to: TypeName | None = None,
        name: str = "",
    ) -> Any:
        """Any operation without a method of its own, as `"add.checked.s"`. Gives a value, a tuple or None.

        `type` is the one that follows the opcode in the text form; it is needed only where no operand has it.
        """
        with self._checking:
            found = op_named(str(op))
            opcode, roles = found.opcode, found.opcode.operands
            if opcode in _OWN_METHOD:
                raise Fault("wrong-kind", f"`{found}` has its own method, `{found.name.replace('.', '_')}`")
            if self._module.stage not in opcode.stages:
                raise Fault("wrong-stage", f"`{found}` exists only in the {opcode.stages[0]} stage")
            if (type is not None and opcode.domain is None) or (to is None) != (opcode.target is None):
                wanted = "`type` and `to`" if opcode.target else "no `to`" if opcode.domain else "no type"
                raise Fault("illegal-type", f"`{found}` takes {wanted}")
            if opcode.domain is None:
                values = _values(
                    operands, [FIXED_TYPES.get(role, PTR) for role in roles], f"`{found}`", "operand"
                )
                if derives_pointer(found) and not values[0].type.is_pointer:
                    raise Fault("type-mismatch", f"`{found}` needs a data pointer, not {values[0].type}")
                return self._emit(found, result_types(found, values), values, name=name)
            form = Form(
                found, self._stated(found, operands, type), None if to is None else self._builder._type(to)
            )
            check_form(form)
            types = [form.wanted(role) or PTR for role in roles]
            values = _values(operands, types, f"`{found}`", "operand")
            for role, value in zip(roles, values, strict=True):
                if role is Role.T and value.type is not form.type:
                    raise Fault("type-mismatch", f"an operand of `{form}` is {value.type}")
            return self._emit(found, form.result_types, values, name=name)

    def _stated(self, op: Op, operands: Sequence[Operand], type: TypeName | None) -> Type:
        if type is not None:
            return self._builder._type(type)
        for role, operand in zip(op.opcode.operands, operands, strict=False):
            if role is Role.T and isinstance(operand, Value | FunctionBuilder):
                return _value(operand, CODE).type
        raise Fault("illegal-type", f"no operand settles the type of this `{op}`; give `type=`")

    def slot(self, size: int, name: str = "") -> Value:
        """It goes into the entry block, whichever block is current."""
        with self._checking:
            check_size(size, limits.SLOT_BYTES, "a slot")
            slot: Value = self._emit(table.SLOT.bare, PTR, (), size, name, self.entry)
        return slot

    def field(self, pointer: Value, record: Record, field: str, name: str = "") -> Value:
        with self._checking:
            if not isinstance(record, Record):
                raise Fault("wrong-kind", f"{shown(repr(record))} is not a record")
            if field not in record.fields:
                message = f"the record has no field {shown(str(field))}"
                raise Fault("undefined-field", message, "", closest(str(field), record.fields))
            base = _value(pointer, PTR)
            moved: Value = self._emit(table.FIELD.bare, base.type, (base,), record.fields[field], name)
        return moved

    def phi(self, type: TypeName, *incoming: tuple[Operand, Block], name: str = "") -> Value:
        """It goes after the current block's other phis. `incoming` can add more pairs later."""
        with self._checking:
            found = self._builder._type(type)
            operands = [
                each for value, block in incoming for each in (_value(value, found), self._own(block))
            ]
            phi: Value = self._emit(table.PHI.bare, found, operands, None, name, self.current)
        return phi

    def incoming(self, phi: Value, value: Operand, block: Block) -> None:
        with self._checking:
            if not isinstance(phi, Instruction) or phi.op.opcode is not table.PHI:
                raise Fault("wrong-kind", f"{shown(repr(phi))} is not a phi")
            assert phi.block is not None
            self._own(phi.block)
            found = _value(value, phi.type)
            self._check_operand(found)
            if found.type is not phi.type:
                raise Fault("type-mismatch", f"the phi is {phi.type}, and the value is {found.type}")
            phi.add_incoming(found, self._own(block))

    def call(self, function: Function | FunctionBuilder, *args: Operand, name: str = "") -> Any:
        """Gives a value, a tuple of several, or None."""
        with self._checking:
            callee = function._function if isinstance(function, FunctionBuilder) else function
            if isinstance(callee, str):
                raise _only_a_name(callee)
            if not isinstance(callee, Function):
                raise Fault("wrong-kind", "`call` needs a function; for a pointer, use `call_indirect`")
            params, results = callee.signature
            operands = (callee, *_values(args, params, "the callee", "argument"))
            return self._emit(table.CALL.bare, results, operands, None, name)

    def call_indirect(
        self,
        pointer: Operand,
        params: Types,
        results: Types,
        *args: Operand,
        name: str = "",
    ) -> Any:
        with self._checking:
            signature = self._builder._signature(params, results)
            operands = (_value(pointer, CODE), *_values(args, signature.params, "the callee", "argument"))
            return self._emit(table.OPS["call.indirect"], signature.results, operands, signature, name)

    def br(self, *operands: Operand) -> None:
        """`br(target)`, or `br(condition, if_1, if_0)`."""
        with self._checking:
            self._emit(table.BR.bare, (), [_value(each, I1) for each in operands])

    def switch(self, value: Value, default: Block, cases: Mapping[int, Block]) -> None:
        with self._checking:
            if not isinstance(value, Value) or not value.type.is_int:
                raise Fault("illegal-type", "`switch` needs an integer value")
            constants = [_constant(case, value.type) for case in _mapping(cases)]
            bits = tuple(each.bits if isinstance(each, Constant) else -1 for each in constants)
            self._emit(table.SWITCH.bare, (), (value, *map(self._own, (default, *cases.values()))), bits)

    def ret(self, *values: Operand) -> None:
        with self._checking:
            self._emit(
                table.RET.bare, (), _values(values, self._function.signature.results, "`ret`", "value")
            )

    def trap(self, kind: str = "user") -> None:
        with self._checking:
            self._emit(table.TRAP.bare, (), (), trap_kind_named(str(kind)))

    def debug(self, variable: str, value: Value | None, type: TypeName | None = None) -> None:
        """Record a source variable's value here. None, with a `type`, says that it is unavailable."""
        with self._checking:
            if self.terminated:
                raise Fault("after-terminator", "the current block has ended; move to another with `at`")
            found = self._builder._type(type) if type else value.type if isinstance(value, Value) else None
            if found is None or not found.is_number:
                raise Fault("bad-debug", "a variable needs an integer or float type")
            expression = None if value is None else _value(value, found)
            if expression is not None:
                self._check_operand(expression)
                if expression.type is not found:
                    raise Fault(
                        "type-mismatch", f"the variable is {found}, and the value is {expression.type}"
                    )
            self.current.trailing_debug += (DebugRecord(check_name(variable), found, expression),)
