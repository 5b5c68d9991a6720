"""Decoding instructions. Their nesting is checked here, so later stages can rely on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from assay.bridges.wasm import refusal
from assay.bridges.wasm.binary.operators import (
    OPERATORS,
    OUT_OF_SCOPE,
    PREFIX,
    VECTOR_PREFIX,
    Family,
    Operator,
)
from assay.bridges.wasm.binary.reader import VALUE_TYPES, Reader
from assay.bridges.wasm.binary.syntax import Binary, Body, Expression
from assay.bridges.wasm.binary.types import NOTHING, FunctionType, function_type
from assay.bridges.wasm.binary.vector_operators import vector_operators
from assay.bridges.wasm.refusal import Cause, Refusal, malformed, unsupported
from assay.spec.ir.types import Type

_BLOCK_TYPES = {0x40: NOTHING, **{code: function_type((), (type,)) for code, type in VALUE_TYPES.items()}}
_HAS_MEMORY_INDEX = 0x40


def _block_type(reader: Reader) -> FunctionType | int:
    if reader.peek() in _BLOCK_TYPES:
        return _BLOCK_TYPES[reader.byte()]
    if reader.has_type_code():
        return function_type((), (reader.value_type(),))
    start, index = reader.at, reader.signed(33)
    if index < 0:
        raise malformed(start, "malformed block type")
    return index


def _access(reader: Reader) -> tuple[int, int, int]:
    """The memory, the logarithm of the alignment, and the offset."""
    start, flags = reader.at, reader.unsigned()
    if flags >= 2 * _HAS_MEMORY_INDEX:
        raise malformed(start, "malformed memop flags")
    memory = reader.unsigned() if flags & _HAS_MEMORY_INDEX else 0
    return memory, flags & ~_HAS_MEMORY_INDEX, reader.unsigned(64)


def _two_indices(reader: Reader) -> tuple[int, int]:
    return reader.unsigned(), reader.unsigned()


def _targets(reader: Reader) -> list[int]:
    """The default comes last."""
    return [*reader.vector(Reader.unsigned, refusal.BRANCH_TARGETS, "branch targets"), reader.unsigned()]


def _constant(type: Type) -> Callable[[Reader], int]:
    if type.is_int:
        return lambda reader: reader.signed(type.bits) & type.mask
    return lambda reader: int.from_bytes(reader.take(type.size), "little")


_BLOCKS = (Family.BLOCK, Family.LOOP, Family.IF)
_ONE_INDEX = (
    Family.BR, Family.BR_IF, Family.CALL, Family.LOCAL_GET, Family.LOCAL_SET, Family.LOCAL_TEE,
    Family.GLOBAL_GET, Family.GLOBAL_SET, Family.MEMORY_SIZE, Family.MEMORY_GROW, Family.MEMORY_FILL,
    Family.DATA_DROP, Family.TABLE_SIZE, Family.ELEM_DROP, Family.REF_FUNC, Family.TABLE_GET,
    Family.TABLE_SET, Family.TABLE_GROW, Family.TABLE_FILL, Family.BR_ON_NULL, Family.BR_ON_NON_NULL,
    Family.CALL_REF, Family.RETURN_CALL, Family.RETURN_CALL_REF,
)  # fmt: skip
_TWO_INDICES = (
    Family.CALL_INDIRECT, Family.MEMORY_INIT, Family.MEMORY_COPY, Family.TABLE_INIT, Family.TABLE_COPY,
    Family.RETURN_CALL_INDIRECT,
)  # fmt: skip
_IMMEDIATES: dict[Family, Callable[[Reader], Any]] = {
    **dict.fromkeys(_BLOCKS, _block_type),
    **dict.fromkeys(_ONE_INDEX, Reader.unsigned),
    **dict.fromkeys(_TWO_INDICES, _two_indices),
    **dict.fromkeys((Family.LOAD, Family.STORE, Family.LOAD_PART), _access),
    **dict.fromkeys((Family.LOAD_LANE, Family.STORE_LANE), lambda reader: (_access(reader), reader.byte())),
    **dict.fromkeys((Family.EXTRACT_LANE, Family.REPLACE_LANE), Reader.byte),
    Family.SHUFFLE: lambda reader: reader.take(16),
    Family.BR_TABLE: _targets,
    Family.TYPED_SELECT: lambda reader: reader.vector(Reader.value_type, refusal.RESULTS, "results"),
    Family.REF_NULL: Reader.heap_type,
}


def _entry(operator: Operator) -> tuple[Operator, Callable[[Reader], Any] | None, bool]:
    """With the reader of its immediates, and whether it opens, divides or closes a block."""
    family = operator.family
    read = _constant(operator.results[0]) if family is Family.CONST else _IMMEDIATES.get(family)
    return operator, read, family in _BLOCKS or family in (Family.ELSE, Family.END)


_ENTRIES = {code: _entry(operator) for code, operator in (OPERATORS | vector_operators()).items()}


def read_expression(reader: Reader, longest: int = refusal.CODE_BYTES) -> Expression:
    """Up to and including the `end` that closes it."""
    steps: Expression = []
    nesting = [Family.BLOCK]
    for _ in range(longest):
        at, code = reader.at, reader.byte()
        if code in (PREFIX, VECTOR_PREFIX):
            code = code << 32 | reader.unsigned()
        if code not in _ENTRIES:
            if code in OUT_OF_SCOPE:
                raise unsupported(at, OUT_OF_SCOPE[code])
            raise malformed(at, f"illegal opcode {reader.data[at : reader.at].hex(' ')}")
        operator, read, structural = _ENTRIES[code]
        steps.append((operator, read(reader) if read else None, at))
        if structural:
            if operator.family is Family.END:
                nesting.pop()
                if not nesting:
                    return steps
            elif operator.family is Family.ELSE and nesting.pop() is not Family.IF:
                raise malformed(at, "`else` without `if`")
            else:
                nesting.append(operator.family)
    raise Refusal(Cause.LIMIT, reader.at, f"an expression goes on past the limit of {longest} instructions")


def read_constant(reader: Reader) -> Expression:
    return read_expression(reader, refusal.CONSTANT_STEPS)


def read_body(binary: Binary, body: Body) -> Expression:
    reader = Reader(binary.file, body.start, body.end, binary.types)
    code = read_expression(reader)
    if reader.at != reader.end:
        raise malformed(reader.at, "section size mismatch: the function ends before its stated size")
    return code
