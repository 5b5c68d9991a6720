"""Loads, stores, and the checks that read the context."""

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS
from assay.fastimpl.linear.memory import MARGIN
from assay.fastimpl.linear.ops import I64
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.convention import LIMIT
from assay.fastimpl.x86.fragments import SlowCheck, Volatile
from assay.fastimpl.x86.linkage import Pinned
from assay.fastimpl.x86.select.integers import DIGITS
from assay.fastimpl.x86.select.operands import WIDTHS, Handler, Selector
from assay.spec.abi.layout import STACK_LIMIT

_BELOW_LIMIT = [
    x.INTO_REGISTER[x.CMP][64].between(register, LIMIT) + x.JUMP_IF[x.ABOVE_EQUAL] for register in range(16)
]


def set_limit(pinned: Pinned) -> bytes:
    """Bring the register `LIMIT` up to date."""
    if pinned.guarded is None:
        return b""
    return (
        x.LOAD[64].of(LIMIT, pinned.at(pinned.guarded.size_word))
        + x.with_immediate(x.SUB, 64, x.DIRECT[LIMIT], MARGIN)
        + x.unless(x.ABOVE_EQUAL, x.INTO_REGISTER[x.XOR][32].between(LIMIT, LIMIT))
    )


def compare_with_stack_limit(register: int, pinned: Pinned) -> bytes:
    return x.INTO_REGISTER[x.CMP][64].of(register, pinned.at(STACK_LIMIT))


def _load(s: Selector, ref: int) -> None:
    type = s.types[ref]
    if type == ops.V256:
        s.emit(x.LOAD_VECTOR.in_avx(s.result(ref), 0, s.address(s.first[ref]), True))
        return
    form = (x.ZERO_EXTEND if type <= I64 else x.LOAD_FLOAT)[WIDTHS[type]]
    s.emit(form.of(s.result(ref), s.address(s.first[ref])))


def _store(s: Selector, ref: int) -> None:
    address, value, type = s.first[ref], s.second[ref], s.types[ref] >> 4
    width = WIDTHS[type]
    if type == ops.V256:
        s.emit(x.STORE_VECTOR.in_avx(s.use(value), 0, s.address(address), True))
        return
    if value < BIAS and s.types[value] == type and type != ops.V128:
        number = ops.signed(s.bits[value], type)
        if -(1 << 31) <= number < 1 << 31:
            s.emit(x.store_immediate(width, s.address(address), number))
            return
    if not (s.opcodes[value] in DIGITS and s.opcodes[ref] == ops.STORE and _update(s, address, value, type)):
        s.emit((x.STORE if type <= I64 else x.STORE_FLOAT)[width].of(s.use(value), s.address(address)))


def _update(s: Selector, address: int, value: int, type: int) -> bool:
    """Do the arithmetic in memory, if the value is computed from what it overwrites."""
    opcode, left, right = s.opcodes[value], s.first[value], s.second[value]
    if not s.fusable(value, opcode, type):
        return False
    for old, other in ((left, right), (right, left))[: 1 if opcode == ops.SUB else 2]:
        if s.is_load(old, type):
            source = s.first[old]
            if all(column[source] == column[address] for column in (s.opcodes, s.first, s.second)):
                digit, width = DIGITS[opcode], WIDTHS[type]
                address = source if source in s.sites else address
                if other in s.immediates:
                    s.emit(x.with_immediate(digit, width, s.address(address), s.immediates[other]))
                else:
                    s.emit(x.INTO_OPERAND[digit][width].of(s.use(other), s.address(address)))
                return True
    return False


def _volatile(s: Selector, ref: int) -> None:
    (_load if s.opcodes[ref] == ops.LOAD_VOLATILE else _store)(s, ref)
    s.link(Volatile())


def _guard(s: Selector, ref: int) -> None:
    register = s.use(s.first[ref])
    offset, size = divmod(s.bits[s.second[ref]], 1 << 16)
    s.link(SlowCheck(register, offset, size, s.sites[ref]))
    if s.opcodes[ref] == ops.GUARD:
        s.emit(_BELOW_LIMIT[register])
    else:
        guarded = s.linkage.pinned.guarded
        assert guarded is not None
        last = guarded.initial_size - offset - size
        s.emit(x.with_immediate(x.CMP, 64, x.DIRECT[register], last) + x.JUMP_IF[x.ABOVE])


def _grown(s: Selector, ref: int) -> None:
    s.emit(set_limit(s.linkage.pinned))


def _poll(s: Selector, ref: int) -> None:
    s.exit_if(x.BELOW, ref)
    s.emit(compare_with_stack_limit(x.RSP, s.linkage.pinned))


def _count(s: Selector, ref: int) -> None:
    s.emit(x.with_immediate(x.ADD, 32, s.linkage.pinned.at(s.bits[s.first[ref]]), 1))


HANDLERS: dict[int, Handler] = {
    ops.LOAD: _load,
    ops.STORE: _store,
    ops.LOAD_VOLATILE: _volatile,
    ops.STORE_VOLATILE: _volatile,
    ops.GUARD: _guard,
    ops.GUARD_INITIAL: _guard,
    ops.GROWN: _grown,
    ops.POLL: _poll,
    ops.COUNT: _count,
}
