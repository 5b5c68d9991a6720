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
_WITH_AVX = (Shape.BINARY, Shape.COMMUTATIVE, Shape.SHIFT, Shape.BLEND, Shape.HALF)
# In memory, these may leave some bytes of their last operand unread.
_READ_LESS = frozenset(name for name in sse.NAMED if name.startswith(("punpckl", "psll", "psr", "insertps")))
_INTEGER_TYPES = {ops.BITS[type]: type for type in (ops.I8, ops.I16, ops.I32, ops.I64)}


def _link_wide_constant(s: Selector, ref: int) -> x.Operand:
    s.link(s.linkage.pooled(s.bits[s.first[ref]].to_bytes(32, "little")))
    return x.RELATIVE


def _source(s: Selector, ref: int, immediate: bytes) -> x.Operand:
    """A distance to the pool must end the instruction."""
    if ref < BIAS and s.types[ref] == ops.V128 and not immediate:
        return s.float_operand(ref, ops.V128)
    if s.opcodes[ref] == ops.WIDE_CONSTANT and not immediate:
        return _link_wide_constant(s, ref)
    return s.address(ref) if s.opcodes[ref] in ops.ADDRESSES else x.DIRECT[s.use(ref)]


def _with_avx(s: Selector, ref: int, instruction: sse.Instruction, immediate: bytes) -> None:
    form, shape, left, right = _FORMS[instruction.number], instruction.shape, s.first[ref], s.second[ref]
    register, long = s.result(ref), s.types[ref] & 15 == ops.V256
    if shape is Shape.SHIFT:
        s.emit(form.in_avx(instruction.digit, register, x.DIRECT[s.use(left)], long) + immediate)
    elif shape is Shape.HALF:
        s.emit(form.in_avx(s.use(left), 0, x.DIRECT[register], True) + immediate)
    elif shape is Shape.UNARY:
        s.emit(form.in_avx(register, 0, _source(s, left, immediate), long) + immediate)
    elif shape is Shape.BLEND:
        mask, if_set, if_clear = s.use(left), s.use(s.first[right]), s.use(s.second[right])
        s.emit(form.in_avx(register, if_clear, x.DIRECT[if_set], long) + bytes(((mask & 15) << 4,)))
    else:
        type = ops.V256 if long and instruction.name != "inserti128" else ops.V128
        if shape is Shape.COMMUTATIVE and s.is_load(left, type):
            left, right = right, left
        first, whole = s.use(left), s.types[right] & 15 == type and instruction.name not in _READ_LESS
        anywhere = whole and right >= BIAS and s.opcodes[right] != ops.WIDE_CONSTANT
        source = s.operand(right, type) if anywhere else _source(s, right, immediate)
        s.emit(form.in_avx(register, first, source, long) + immediate)


def _wide_constant(s: Selector, ref: int) -> None:
    s.emit(x.LOAD_VECTOR.in_avx(s.result(ref), 0, _link_wide_constant(s, ref), True))


def _clear_uppers(s: Selector, ref: int) -> None:
    s.emit(x.VZEROUPPER)


def _vector(s: Selector, ref: int) -> None:
    instruction, number = sse.unpacked(s.types[ref])
    form, shape, left, right = _FORMS[instruction.number], instruction.shape, s.first[ref], s.second[ref]
    immediate = bytes((number,)) if instruction.immediate else b""
    if s.types[ref] & 15 == ops.V256 or (shape in _WITH_AVX and "avx" in s.linkage.features):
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


HANDLERS: dict[int, Handler] = {
    ops.VECTOR: _vector,
    ops.WIDE_CONSTANT: _wide_constant,
    ops.CLEAR_UPPERS: _clear_uppers,
}
