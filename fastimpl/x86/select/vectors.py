"""Vectors. In memory, an SSE instruction needs an aligned operand, so only a constant is read from there."""

from assay.fastimpl.linear import ops, sse
from assay.fastimpl.linear.buffer import BIAS
from assay.fastimpl.linear.sse import Shape
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.select.operands import Handler, Selector

_FORMS = [
    x.Form(opcode, prefix=prefix, wide=each.width == 64)
    for each in sse.INSTRUCTIONS
    for prefix, opcode in [each.code.split(" ")]
]
_INTEGER_TYPES = {ops.BITS[type]: type for type in (ops.I8, ops.I16, ops.I32, ops.I64)}


def _source(s: Selector, ref: int, immediate: bytes) -> x.Operand:
    """A distance to the pool must end the instruction."""
    if ref < BIAS and s.types[ref] == ops.V128 and not immediate:
        return s.float_operand(ref, ops.V128)
    return x.DIRECT[s.use(ref)]


def _vector(s: Selector, ref: int) -> None:
    instruction, number = sse.unpacked(s.types[ref])
    form, shape, left, right = _FORMS[instruction.number], instruction.shape, s.first[ref], s.second[ref]
    immediate = bytes((number,)) if instruction.immediate else b""
    if shape is Shape.UNARY or shape is Shape.SIGNS:
        s.emit(form.between(s.result(ref), s.use(left)) + immediate)
    elif shape is Shape.TO_INTEGER:
        register = s.result(ref)
        s.emit(form.between(s.use(left), register) + immediate)
    elif shape is Shape.FROM_INTEGER and not right:
        s.emit(form.of(s.result(ref), s.operand(left, _INTEGER_TYPES[instruction.width])))
    else:
        register = s.early_result(ref)
        if shape is Shape.SHIFT:
            s.emit(form.between(instruction.digit, register) + immediate)
        elif shape is Shape.FROM_INTEGER:
            s.emit(form.of(register, s.operand(right, _INTEGER_TYPES[instruction.width])) + immediate)
        elif left == right:
            s.emit(form.between(register, register) + immediate)
        else:
            if shape is Shape.COMMUTATIVE:
                left, right = s.commuted(left, right, ops.VOID, register)
            s.emit(form.of(register, _source(s, right, immediate)) + immediate)
        s.left(left, register)


HANDLERS: dict[int, Handler] = {ops.VECTOR: _vector}
