"""Integer arithmetic. Every result is zero-extended: an instruction on 8 or 16 bits keeps the zeros."""

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS
from assay.fastimpl.linear.ops import ADD, I1, I32, I64, MASKS
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.encode import DIRECT, RAX, RCX, RDX
from assay.fastimpl.x86.select.operands import WIDTHS, Handler, Selector

DIGITS = {ADD: x.ADD, ops.SUB: x.SUB, ops.AND: x.AND, ops.OR: x.OR, ops.XOR: x.XOR}
_SIGNED, _UNSIGNED, _BOTH = (x.OVERFLOW,), (x.BELOW,), (x.OVERFLOW, x.BELOW)
_CHECKED = {
    ops.ADD_S: (x.ADD, _SIGNED), ops.ADD_U: (x.ADD, _UNSIGNED), ops.ADD_SU: (x.ADD, _BOTH),
    ops.SUB_S: (x.SUB, _SIGNED), ops.SUB_U: (x.SUB, _UNSIGNED), ops.SUB_SU: (x.SUB, _BOTH),
}  # fmt: skip
_SHIFTS = {ops.SHL: x.SHL, ops.LSHR: x.SHR, ops.ASHR: x.SAR, ops.ROTL: x.ROL, ops.ROTR: x.ROR}
_FREE_SHIFTS = {ops.SHL: x.SHLX, ops.LSHR: x.SHRX, ops.ASHR: x.SARX}  # the count in any register
_COUNTS = {
    ops.CLZ: x.LZCNT,
    ops.CTZ: x.TZCNT,
    ops.POPCNT: x.POPCNT,
    ops.HIGHEST_BIT: x.BSR,
    ops.LOWEST_BIT: x.BSF,
}
_LOW_BITS = {0xFF: 8, 0xFFFF: 16, 0xFFFF_FFFF: 32}
_BY_LEA = {3: 1, 5: 2, 9: 3}
_QUOTIENTS = {ops.SREM: ops.SDIV, ops.UREM: ops.UDIV}
_WIDE = {
    ops.UMULH: (x.MUL, RDX), ops.UDIV: (x.DIV, RAX), ops.UREM: (x.DIV, RDX),
    ops.SMULH: (x.IMUL_WIDE, RDX), ops.SDIV: (x.IDIV, RAX), ops.SREM: (x.IDIV, RDX),
}  # fmt: skip
_PAIR, _COUNTED = 1 << RAX | 1 << RDX, 1 << RAX | 1 << RCX


def fixed_registers(s: Selector) -> dict[int, int]:
    """The instructions that destroy particular registers, each with those."""
    every = s.placed.buffer.every
    found = {ref: _PAIR for opcode in _WIDE for ref in every(opcode)}
    for opcode in _SHIFTS:
        if not _shifts_freely(s, opcode):
            found.update((ref, _COUNTED) for ref in every(opcode) if s.second[ref] >= BIAS)
    return found


def two_address(s: Selector, ref: int, form: x.Form, register: int, commutes: bool) -> None:
    """`register` is the locked result."""
    left, right, type = s.first[ref], s.second[ref], s.types[ref]
    if left == right:
        s.emit(form.between(register, register))
    else:
        if commutes:
            left, right = s.commuted(left, right, type, register)
        s.emit(form.of(register, s.operand(right, type) if type <= I64 else s.float_operand(right, type)))
    s.left(left, register)


def _arithmetic(s: Selector, ref: int, digit: int, register: int) -> None:
    width, value = WIDTHS[s.types[ref]], s.immediates.get(s.second[ref])
    if value is None:
        two_address(s, ref, x.INTO_REGISTER[digit][width], register, digit != x.SUB)
    else:
        s.emit(x.with_immediate(digit, width, DIRECT[register], value))
        s.left(s.first[ref], register)


def _add(s: Selector, ref: int) -> None:
    left, right, type = s.first[ref], s.second[ref], s.types[ref]
    if type >= I32 and ref != s.flags_from:
        value, where = s.immediates.get(right), s.where
        if value is not None:
            if where[left] >= 0 or s.resident.get(left, where[ref]) != where[ref]:
                s.emit(x.LEA[WIDTHS[type]].of(s.result(ref), x.at(s.use(left), value)))
                return
            if s.fusable(left, ADD, type) and _suits_lea(s, s.first[left], s.second[left], type):
                s.emit(
                    x.LEA[WIDTHS[type]].of(
                        s.result(ref), s.sum_of(s.first[left], s.second[left], type, value)
                    )
                )
                return
            if s.use_counts[left] == 1 and (shift := s.scale_of(left, type)):
                s.emit(x.LEA[WIDTHS[type]].of(s.result(ref), x.scaled(s.use(s.first[left]), shift, value)))
                return
        elif _suits_lea(s, left, right, type):
            s.emit(x.LEA[WIDTHS[type]].of(s.result(ref), s.sum_of(left, right, type, 0)))
            return
    _arithmetic(s, ref, x.ADD, s.early_result(ref))


def _suits_lea(s: Selector, left: int, right: int, type: int) -> bool:
    """Whether `lea` saves a move or a shift."""
    if s.where[left] >= 0 and s.where[right] >= 0:
        return True
    return any(
        s.opcodes[each] == ops.SHL and s.use_counts[each] == 1 and s.scale_of(each, type)
        for each in (left, right)
    )


def _sub(s: Selector, ref: int) -> None:
    register = s.early_result(ref)
    if s.immediates.get(s.first[ref]) == 0:
        s.emit(x.UNARY[WIDTHS[s.types[ref]]].between(x.NEG, register))
        s.left(s.second[ref], register)
    else:
        _arithmetic(s, ref, x.SUB, register)


def _and(s: Selector, ref: int) -> None:
    left, right, type = s.first[ref], s.second[ref], s.types[ref]
    if right < BIAS and s.types[right] == type:
        mask = s.bits[right]
        if mask in _LOW_BITS and ref != s.flags_from:
            s.emit(x.ZERO_EXTEND[_LOW_BITS[mask]].of(s.result(ref), s.low_bits(left, type)))
            return
        if mask <= MASKS[I32]:
            register = s.early_result(ref)
            s.emit(x.with_immediate(x.AND, 32, DIRECT[register], ops.signed(mask, I32)))
            s.left(left, register)
            return
    elif type >= I32 and "bmi1" in s.linkage.features:
        for inverse, other in ((left, right), (right, left)):
            if s.fusable(inverse, ops.XOR, type) and s.immediates.get(s.second[inverse]) == -1:
                register, inverted = s.result(ref), s.use(s.first[inverse])
                s.emit(x.vex(x.ANDN, WIDTHS[type], register, s.operand(other, type), inverted))
                return
    _arithmetic(s, ref, x.AND, s.early_result(ref))


def _or(s: Selector, ref: int) -> None:
    _arithmetic(s, ref, x.OR, s.early_result(ref))


def _xor(s: Selector, ref: int) -> None:
    register = s.early_result(ref)
    if s.immediates.get(s.second[ref]) == -1 and ref != s.flags_from:
        s.emit(x.UNARY[WIDTHS[s.types[ref]]].between(x.NOT, register))
        s.left(s.first[ref], register)
    else:
        _arithmetic(s, ref, x.XOR, register)


def _checked(s: Selector, ref: int) -> None:
    digit, failures = _CHECKED[s.opcodes[ref]]
    register = s.early_result(ref)
    for condition in failures:
        s.exit_if(condition, ref)
    _arithmetic(s, ref, digit, register)


def _mul(s: Selector, ref: int) -> None:
    left, type, value = s.first[ref], s.types[ref], s.immediates.get(s.second[ref])
    width, checked = WIDTHS[type], s.opcodes[ref] == ops.MUL_S
    register = s.early_result(ref) if value is None else s.result(ref)
    if checked:
        s.exit_if(x.OVERFLOW, ref)
    if value is None:
        two_address(s, ref, x.IMUL[width], register, True)
    elif value in _BY_LEA and not checked:
        source = s.use(left)
        s.emit(x.LEA[width].of(register, x.at(source, 0, source, _BY_LEA[value])))
    else:
        s.emit(x.multiply_immediate(width, register, s.operand(left, type), value))


def _wide(s: Selector, ref: int) -> None:
    """The instructions that work on `rdx:rax`."""
    opcode, type, left, right = s.opcodes[ref], s.types[ref], s.first[ref], s.second[ref]
    (digit, output), width = _WIDE[opcode], WIDTHS[type]
    results, before = [(output, ref)], ref - 1
    if (s.opcodes[before], s.types[before], s.first[before], s.second[before]) == (
        _QUOTIENTS.get(opcode),
        type,
        left,
        right,
    ):
        results.append((RAX, before))
        s.position = before
    s.take_results(results, _PAIR)
    if digit == x.IDIV:
        high = x.SPREAD_SIGN[width]
    elif digit == x.DIV:
        high = x.INTO_REGISTER[x.XOR][32].between(RDX, RDX)
    else:
        high = b""
        if right < BIAS:
            left, right = right, left
    s.emit(high + x.UNARY[width].of(digit, s.operand(right, type)))
    s.give_arguments([(RAX, left)])


def _shifts_freely(s: Selector, opcode: int) -> bool:
    return opcode in _FREE_SHIFTS and "bmi2" in s.linkage.features


def _shift(s: Selector, ref: int) -> None:
    opcode, type, value, count = s.opcodes[ref], s.types[ref], s.first[ref], s.second[ref]
    width = WIDTHS[type]
    if count < BIAS and s.types[count] <= I64:
        places, kept = s.bits[count] % width, s.where[value] >= 0
        if kept and opcode == ops.SHL and 0 < places <= 3:
            register, source = s.result(ref), s.use(value)
            s.emit(
                x.LEA[width].of(
                    register, x.at(source, 0, source) if places == 1 else x.scaled(source, places)
                )
            )
        elif kept and opcode >= ops.ROTL and "bmi2" in s.linkage.features:
            rightwards = places if opcode == ops.ROTR else -places % width
            s.emit(x.vex(x.RORX, width, s.result(ref), DIRECT[s.use(value)]) + x.int8(rightwards))
        else:
            register = s.early_result(ref)
            s.emit(x.shift_immediate(_SHIFTS[opcode], width, register, places))
            s.left(value, register)
    elif _shifts_freely(s, opcode):
        register, counter = s.result(ref), s.use(count)
        s.emit(x.vex(_FREE_SHIFTS[opcode], width, register, s.operand(value, type), counter))
    else:
        s.take_results([(RAX, ref)], _COUNTED)
        s.emit(x.SHIFT_BY_CL[width].between(_SHIFTS[opcode], RAX))
        s.give_arguments([(RAX, value), (RCX, count)])


def _count(s: Selector, ref: int) -> None:
    """In place, since these wait for the old contents of their result on many processors."""
    register = s.early_result(ref)
    s.emit(_COUNTS[s.opcodes[ref]][WIDTHS[s.types[ref]]].between(register, register))
    s.left(s.first[ref], register)


def _swap_bytes(s: Selector, ref: int) -> None:
    register = s.early_result(ref)
    s.emit(x.swap_bytes(WIDTHS[s.types[ref]], register))
    s.left(s.first[ref], register)


def _sign_extend(s: Selector, ref: int) -> None:
    source, target = divmod(s.types[ref], 16)
    s.emit(x.SIGN_EXTEND[WIDTHS[source]][WIDTHS[target]].of(s.result(ref), s.operand(s.first[ref], source)))


def _truncate(s: Selector, ref: int) -> None:
    source, target = divmod(s.types[ref], 16)
    if target == I1:
        register = s.early_result(ref)
        s.emit(x.with_immediate(x.AND, 32, DIRECT[register], 1))
        s.left(s.first[ref], register)
    else:
        s.emit(x.ZERO_EXTEND[WIDTHS[target]].of(s.result(ref), s.low_bits(s.first[ref], source)))


HANDLERS: dict[int, Handler] = {
    **dict.fromkeys(_CHECKED, _checked),
    **dict.fromkeys(_WIDE, _wide),
    **dict.fromkeys(_SHIFTS, _shift),
    **dict.fromkeys(_COUNTS, _count),
    ADD: _add,
    ops.SUB: _sub,
    ops.AND: _and,
    ops.OR: _or,
    ops.XOR: _xor,
    ops.MUL: _mul,
    ops.MUL_S: _mul,
    ops.BSWAP: _swap_bytes,
    ops.SEXT: _sign_extend,
    ops.TRUNC: _truncate,
}
