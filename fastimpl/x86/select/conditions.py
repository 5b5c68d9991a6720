"""Comparisons, and the instructions that they steer.

A comparison in the same block is made again right before each instruction that it steers, and lives
only in the flags. It gets a register only if something wants it as a number. The steered
instruction emits its own code first, by `code_of`, and then calls `set_flags`.
"""

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS
from assay.fastimpl.linear.ops import FIRST_COMPARISON, FIRST_FLOAT_COMPARISON, HAS_EFFECT, I1, I32, I64
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.convention import INTEGERS
from assay.fastimpl.x86.select.operands import WIDTHS, Handler, Selector

_CODES = {
    ops.EQ: x.EQUAL, ops.NE: x.NOT_EQUAL,
    ops.SLT: x.LESS, ops.SLE: x.LESS_EQUAL, ops.SGT: x.GREATER, ops.SGE: x.GREATER_EQUAL,
    ops.ULT: x.BELOW, ops.ULE: x.BELOW_EQUAL, ops.UGT: x.ABOVE, ops.UGE: x.ABOVE_EQUAL,
    # An unordered result sets the flags of "below", "equal" and "parity" together.
    ops.FOGT: x.ABOVE, ops.FOGE: x.ABOVE_EQUAL, ops.FOLT: x.ABOVE, ops.FOLE: x.ABOVE_EQUAL,
    ops.FULT: x.BELOW, ops.FULE: x.BELOW_EQUAL, ops.FUGT: x.BELOW, ops.FUGE: x.BELOW_EQUAL,
    ops.FUEQ: x.EQUAL, ops.FONE: x.NOT_EQUAL, ops.FOEQ: x.EQUAL, ops.FUNE: x.NOT_EQUAL,
    ops.FORD: x.NO_PARITY, ops.FUNO: x.PARITY,
}  # fmt: skip
_SWAPPED = frozenset((ops.FOLT, ops.FOLE, ops.FUGT, ops.FUGE))
_UNORDERED_DIFFERS = x.unless(x.NO_PARITY, x.TEST[64].between(x.RSP, x.RSP))  # `rsp` is never zero
_SETS_ZERO_FLAG = frozenset((ops.ADD, ops.SUB, ops.AND, ops.OR, ops.XOR))


def _is_fused(s: Selector, condition: int) -> bool:
    return condition > s.block_start and s.opcodes[condition] >= FIRST_COMPARISON


def code_of(s: Selector, condition: int) -> int:
    """The condition code that holds after `set_flags` if the condition is 1."""
    return _CODES[s.opcodes[condition]] if _is_fused(s, condition) else x.NOT_EQUAL


def set_flags(s: Selector, condition: int) -> None:
    if _is_fused(s, condition):
        _compare(s, condition)
    elif not _test_for_zero(s, condition, I1):
        register = s.use(condition)
        s.emit(x.TEST[32].between(register, register))


def _previous(s: Selector) -> int:
    """The nearest instruction before the present one that may have code."""
    ref = s.position - 1
    while ref > s.block_start and not (HAS_EFFECT[s.opcodes[ref]] or s.wanted(ref)):
        if s.opcodes[ref] not in (ops.CARG, ops.EDGE) and s.opcodes[ref] < FIRST_COMPARISON:
            break
        ref -= 1
    return ref


def _compare(s: Selector, ref: int) -> None:
    opcode, type, left, right = s.opcodes[ref], s.types[ref] >> 4, s.first[ref], s.second[ref]
    width = WIDTHS[type]
    if opcode >= FIRST_FLOAT_COMPARISON:
        if opcode in _SWAPPED:
            left, right = right, left
        register = s.use(left)
        if opcode == ops.FOEQ or opcode == ops.FUNE:
            s.emit(x.COMPARE_FLOAT[width].of(register, s.operand(right, type)) + _UNORDERED_DIFFERS)
        else:
            s.emit(x.COMPARE_FLOAT[width].of(register, s.float_operand(right, type)))
        return
    value = s.immediates.get(right)
    if value == 0 and opcode <= ops.NE and _test_for_zero(s, left, type):
        return
    if value is None and s.is_load(left, type):
        s.emit(x.INTO_OPERAND[x.CMP][width].of(s.use(right), s.address(s.first[left])))
    elif value is None:
        s.emit(x.INTO_REGISTER[x.CMP][width].of(s.use(left), s.operand(right, type)))
    elif value or s.is_load(left, type):
        s.emit(x.with_immediate(x.CMP, width, s.operand(left, type), value))
    else:
        register = s.use(left)
        s.emit(x.TEST[width].between(register, register))


def _test_for_zero(s: Selector, value: int, type: int) -> bool:
    """Set the zero flag as part of computing the value, if that can be done."""
    if s.opcodes[value] not in _SETS_ZERO_FLAG or s.types[value] != type:
        return False
    if s.fusable(value, ops.AND, type):
        left, right = s.first[value], s.second[value]
        mask = s.immediates.get(right)
        if mask is None:
            s.emit(x.TEST[WIDTHS[type]].of(s.use(left), s.operand(right, type)))
        else:
            narrow = 0 <= mask < 128 and left - 1 not in s.sites  # a load that may fault reads all its bytes
            s.emit(x.test_immediate(8 if narrow else WIDTHS[type], s.operand(left, type), mask))
        return True
    if I1 < type < I32 or value != _previous(s):
        return False
    s.flags_from = value
    if not s.wanted(value):
        s.assign(value, s.pick(INTEGERS))
    return True


def _comparison(s: Selector, ref: int) -> None:
    register = s.result(ref)
    s.emit(x.SET[_CODES[s.opcodes[ref]]].between(0, register) + x.ZERO_EXTEND[8].between(register, register))
    s.finish()
    _compare(s, ref)


def _check(s: Selector, ref: int) -> None:
    condition = s.first[ref]
    if condition < BIAS:
        s.exit_if(x.ALWAYS, ref)
    else:
        s.exit_if(code_of(s, condition) ^ 1, ref)
        set_flags(s, condition)


def _select(s: Selector, ref: int) -> None:
    condition, arms, type = s.first[ref], s.second[ref], s.types[ref]
    code, register = code_of(s, condition), s.early_result(ref)
    chosen, default = s.first[arms], s.second[arms]
    if chosen < BIAS <= default and not s.dies_here(default):
        swap = True
    else:
        swap = s.commuted(default, chosen, type, register)[0] != default
    if swap:
        code, chosen, default = code ^ 1, default, chosen
    if type > I64:
        s.emit(x.unless(code ^ 1, x.MOVAPS.between(register, s.use(chosen))))
    else:
        s.emit(
            x.CMOV[code][max(WIDTHS[type], 32)].of(register, s.operand(chosen, type if type >= I32 else I1))
        )
    s.left(default, register, flags_dead=False)
    s.finish()
    before = _previous(s)
    if not (s.opcodes[before] == ops.SELECT and s.first[before] == condition and s.wanted(before)):
        set_flags(s, condition)


HANDLERS: dict[int, Handler] = {**dict.fromkeys(_CODES, _comparison), ops.CHECK: _check, ops.SELECT: _select}
