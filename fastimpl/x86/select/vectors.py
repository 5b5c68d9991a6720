"""Vectors.

In memory, an SSE instruction needs an aligned operand, so only a constant is read from there. With AVX any
operand will do, and an instruction overwrites none.
"""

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
_WITH_AVX = (Shape.BINARY, Shape.COMMUTATIVE, Shape.SHIFT, Shape.BLEND)
# In memory, these may leave some bytes of their last operand unread.
_READ_LESS = frozenset(name for name in sse.NAMED if name.startswith(("punpckl", "psll", "psr", "insertps")))
_INTEGER_TYPES = {ops.BITS[type]: type for type in (ops.I8, ops.I16, ops.I32, ops.I64)}


def _source(s: Selector, ref: int, immediate: bytes) -> x.Operand:
    """A distance to the pool must end the instruction."""
    if ref < BIAS and s.types[ref] == ops.V128 and not immediate:
        return s.float_operand(ref, ops.V128)
    return x.DIRECT[s.use(ref)]


def _with_avx(s: Selector, ref: int, instruction: sse.Instruction, immediate: bytes) -> None:
    form, shape, left, right = _FORMS[instruction.number], instruction.shape, s.first[ref], s.second[ref]
    register = s.result(ref)
    if shape is Shape.SHIFT:
        s.emit(form.in_avx(instruction.digit, register, x.DIRECT[s.use(left)]) + immediate)
    elif shape is Shape.BLEND:
        mask, if_set, if_clear = s.use(left), s.use(s.first[right]), s.use(s.second[right])
        s.emit(form.in_avx(register, if_clear, x.DIRECT[if_set]) + bytes(((mask & 15) << 4,)))
    else:
        if shape is Shape.COMMUTATIVE and s.is_load(left, ops.V128):
            left, right = right, left
        first, whole = s.use(left), s.types[right] & 15 == ops.V128 and instruction.name not in _READ_LESS
        source = s.operand(right, ops.V128) if whole and right >= BIAS else _source(s, right, immediate)
        s.emit(form.in_avx(register, first, source) + immediate)


def _vector(s: Selector, ref: int) -> None:
    instruction, number = sse.unpacked(s.types[ref])
    form, shape, left, right = _FORMS[instruction.number], instruction.shape, s.first[ref], s.second[ref]
    immediate = bytes((number,)) if instruction.immediate else b""
    if shape in _WITH_AVX and "avx" in s.linkage.features:
        _with_avx(s, ref, instruction, immediate)
    elif shape is Shape.UNARY or shape is Shape.SIGNS:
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
