"""Floats. The bits of a vector register above the value are junk.

An instruction that writes only part of its result waits for the rest, so each works in place or
clears its result first.
"""

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.select.integers import two_address
from assay.fastimpl.x86.select.operands import WIDTHS, Handler, Selector

_ARITHMETIC = {ops.FADD: x.ADD_FLOAT, ops.FMUL: x.MUL_FLOAT, ops.FSUB: x.SUB_FLOAT, ops.FDIV: x.DIV_FLOAT}
_BITWISE = {ops.FAND: x.ANDPS, ops.FOR: x.ORPS, ops.FXOR: x.XORPS}
_EXTREMES = {ops.FMIN: (x.MIN_FLOAT, x.ORPS), ops.FMAX: (x.MAX_FLOAT, x.ANDPS)}
_ROUNDINGS = {ops.FNEAREST: b"\x08", ops.FFLOOR: b"\x09", ops.FCEIL: b"\x0a", ops.FTRUNC: b"\x0b"}
_IN_PLACE = {ops.FSQRT: x.SQRT, ops.FPEXT: x.REFORMAT, ops.FPTRUNC: x.REFORMAT} | dict.fromkeys(
    _ROUNDINGS, x.ROUND
)


def _arithmetic(s: Selector, ref: int) -> None:
    opcode = s.opcodes[ref]
    form = _ARITHMETIC[opcode][WIDTHS[s.types[ref]]]
    commutes, type, left, right = opcode in (ops.FADD, ops.FMUL), s.types[ref], s.first[ref], s.second[ref]
    if "avx" not in s.linkage.features:
        two_address(s, ref, form, s.early_result(ref), commutes)
        return
    if commutes and (left < BIAS or s.is_load(left, type)):
        left, right = right, left
    s.emit(form.in_avx(s.result(ref), s.use(left), s.float_operand(right, type)))


def _bitwise(s: Selector, ref: int) -> None:
    """These read 16 aligned bytes from memory, so both operands are registers."""
    register = s.early_result(ref)
    left, right = s.commuted(s.first[ref], s.second[ref], ops.VOID, register)
    s.emit(_BITWISE[s.opcodes[ref]].between(register, s.use(right)))
    s.left(left, register)


def _extreme(s: Selector, ref: int) -> None:
    """The processor's own gives its second operand for a NaN or for two zeros."""
    (ordinary, signs), width = _EXTREMES[s.opcodes[ref]], WIDTHS[s.types[ref]]
    register = s.early_result(ref)
    left, right = s.commuted(s.first[ref], s.second[ref], ops.VOID, register)
    other = s.use(right)
    code = ordinary[width].between(register, other)
    equal = signs.between(register, other) + x.short_jump(x.ALWAYS, len(code))
    quiet = x.ADD_FLOAT[width].between(register, other) + x.short_jump(x.ALWAYS, len(equal + code))
    special = x.unless(x.NO_PARITY, quiet) + equal
    s.emit(x.COMPARE_FLOAT[width].between(register, other) + x.unless(x.NOT_EQUAL, special) + code)
    s.left(left, register)


def _in_place(s: Selector, ref: int) -> None:
    opcode, register = s.opcodes[ref], s.early_result(ref)
    form = _IN_PLACE[opcode][WIDTHS[s.types[ref] >> 4 or s.types[ref]]]
    s.emit(form.between(register, register) + _ROUNDINGS.get(opcode, b""))
    s.left(s.first[ref], register)


def _to_float(s: Selector, ref: int) -> None:
    source, target = divmod(s.types[ref], 16)
    register = s.result(ref)
    convert = x.TO_FLOAT[WIDTHS[target]][WIDTHS[source]].of(register, s.operand(s.first[ref], source))
    s.emit(x.XORPS.between(register, register) + convert)


def _to_integer(s: Selector, ref: int) -> None:
    source, target = divmod(s.types[ref], 16)
    s.emit(x.TO_INTEGER[WIDTHS[source]][WIDTHS[target]].of(s.result(ref), s.operand(s.first[ref], source)))


def _bitcast(s: Selector, ref: int) -> None:
    target = s.types[ref] & 15
    register, source = s.result(ref), s.use(s.first[ref])
    if target > ops.I64:
        s.emit(x.TO_VECTOR[WIDTHS[target]].between(register, source))
    else:
        s.emit(x.FROM_VECTOR[WIDTHS[target]].between(source, register))


HANDLERS: dict[int, Handler] = {
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    **dict.fromkeys(_BITWISE, _bitwise),
    **dict.fromkeys(_EXTREMES, _extreme),
    **dict.fromkeys(_IN_PLACE, _in_place),
    ops.SITOFP: _to_float,
    ops.TO_INTEGER: _to_integer,
    ops.BITCAST: _bitcast,
}
