"""Small random changes to a module or to its machine code. Some show only in a late round of a loop."""

import iced_x86 as iced

from assay.proofs.loops.control_flow import headers, reachable
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, PoisonConstant
from assay.spec.ir.types import I1, I8, I32, I64
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind


def one_instruction(module, rng):
    """Drop an effect, move an instruction up, or change a mode or an operand. Effects are favoured."""
    instructions = [each for function in module.functions.values() for each in function.instructions()]
    chosen = rng.choice(instructions + [each for each in instructions if each.op.reads or each.op.writes] * 4)
    kind, numbers = rng.randrange(4), [at for at, each in enumerate(chosen.operands) if each.type.is_int]
    if kind == 0 and not chosen.is_used:
        chosen.erase()
    elif kind == 1 and (before := chosen.prev):
        chosen.detach().insert_before(before)
    elif kind == 2:
        chosen.op = rng.choice(chosen.op.opcode.ops)
    elif numbers:
        old = chosen.operands[at := rng.choice(numbers)]
        chosen.set_operand(at, Constant(old.type, getattr(old, "bits", 0) + 1))


def _in_round(header, number):
    """A new flag, which is set in one round of the header's loop, counting from 0."""
    inside = reachable([header])
    counter = Cursor(header.first).emit("phi", type=I32)
    at = Cursor(header.instructions[len(header.phis)])
    following = at.emit("add", counter, Constant(I32, 1))
    for source in header.predecessors:
        counter.add_incoming(following if source in inside else Constant(I32, 0), source)
    return at.emit("icmp.eq", counter, Constant(I32, number))


def _late_flag(module, rng):
    """With the instructions in a cycle with its header. Half of the flags wait for longer than unrolling."""
    bodies = (each for each in module.functions.values() if not each.external)
    header = rng.choice([block for each in bodies for block in headers(each)])
    later = reachable([header])
    cycle = [each for block in header.function.blocks if block in later for each in block]
    return _in_round(header, rng.choice((1, 2, 3, 9, 9, 12, rng.randrange(9, 200)))), header, cycle


def _spoil_operand(flag, instruction, rng):
    if numbers := [at for at, each in enumerate(instruction.operands) if each.type.is_int]:
        old, cursor = instruction.operands[at := rng.choice(numbers)], Cursor(instruction)
        wrong = (
            PoisonConstant(old.type) if rng.random() < 0.2 else cursor.emit("xor", old, Constant(old.type, 1))
        )
        instruction.set_operand(at, cursor.emit("select", flag, wrong, old))


def late_value(module, rng):
    flag, _, cycle = _late_flag(module, rng)
    _spoil_operand(flag, rng.choice([each for each in cycle if each.op.opcode is not table.PHI]), rng)


def _overwrite_if(flag, module, block, rng):
    if regions := [each for each in module.regions.values() if each.size and not each.readonly]:
        region, at = rng.choice(regions), Cursor(block.terminator)
        offset = Constant(I64, rng.randrange(region.size))
        place = at.emit("addr" if region.name in module.spaces else "offset", region, offset)
        at.emit("fill", place, Constant(I8, 0xA5), at.emit("zext", flag, type=I64))


def late_store(module, rng):
    """A byte of a space or a global is overwritten in one round."""
    flag, header, _ = _late_flag(module, rng)
    _overwrite_if(flag, module, header, rng)


def _leave_if(flag, header):
    """An empty block, to which the header goes where the flag is set."""
    rest, away = (header.function.add_block(name) for name in ("rest", "away"))
    for phi in (phi for each in header.successors for phi in each.phis):
        phi.set_operands([rest if each is header else each for each in phi.operands])
    rest.append(header.terminator.detach())
    Cursor(header).emit("br", flag, away, rest)
    return away


def late_spin(module, rng):
    flag, header, _ = _late_flag(module, rng)
    away = _leave_if(flag, header)
    Cursor(away).emit("br", away)


def trap_kind(module, rng):
    """A trap has another kind, or a checked sum tests for overflow in its own way and traps `user`."""
    traps = [each for each in module.instructions() if isinstance(each.attr, TrapKind)]
    sums = [each for each in module.instructions() if each.op.name in ("add.checked.u", "sub.checked.u")]
    if (chosen := rng.choice([*traps, *sums, None])) in traps:
        chosen.attr = TrapKind.TAG if chosen.attr is TrapKind.USER else TrapKind.USER
    elif chosen:
        at, (x, y) = Cursor(chosen), chosen.operands
        limit = at.emit("xor", x, Constant(x.type, -1)) if chosen.op.opcode is table.ADD else x
        at.emit("udiv", Constant(I1, 1), at.emit("icmp.ule", y, limit))


def stuck_counter(module, rng):
    """A phi keeps its value."""
    bodies = (each for each in module.functions.values() if not each.external)
    if phis := [phi for each in bodies for block in headers(each) for phi in block.phis]:
        phi = rng.choice(phis)
        phi.set_operand(2 * rng.randrange(len(phi.incoming)), phi)


def extra_store(module, rng):
    """A byte of a space or a global is overwritten at the entry."""
    function = rng.choice([each for each in module.functions.values() if not each.external])
    _overwrite_if(Constant(I1, 1), module, function.entry, rng)


OF_ANY_FUNCTION = (one_instruction, one_instruction, one_instruction, extra_store, trap_kind)
OF_LOOPS = (one_instruction, late_value, late_value, late_store, trap_kind, late_spin, stuck_counter)


# Of an image. Each gives a changed one.


def instructions_of(image):
    for _, offset, size, _, is_data in image.symbols:
        yield from () if is_data else iced.Decoder(64, image.code[offset : offset + size], ip=offset)


_TO_KERNEL = (iced.Mnemonic.SYSCALL, iced.Mnemonic.SYSENTER, iced.Mnemonic.INT)  # a mutant may run natively


def machine_instruction(image, rng):
    """One instruction is dropped, or one of its bits flipped, which changes its operation or an operand."""
    instructions = list(instructions_of(image))
    while True:
        old = rng.choice(instructions)
        new = b"\x90" * old.len
        if rng.random() < 0.85:
            bits = int.from_bytes(image.code[old.ip : old.next_ip], "little") ^ 1 << rng.randrange(
                8 * old.len
            )
            new = bits.to_bytes(old.len, "little")
            changed = iced.Decoder(64, new, ip=old.ip).decode()
            if (
                changed.is_invalid
                or changed.len != old.len
                or str(changed) == str(old)
                or changed.mnemonic in _TO_KERNEL
            ):
                continue
        return image._replace(code=image.code[: old.ip] + new + image.code[old.next_ip :])


def trap_table(image, rng):
    """Every site of one kind of trap gets another."""
    kind = rng.choice([each.kind for each in image.trap_sites] or [None])
    other = TrapKind.TAG if kind is TrapKind.USER else TrapKind.USER
    return image._replace(
        trap_sites=[x._replace(kind=other) if x.kind is kind else x for x in image.trap_sites]
    )


def volatile_table(image, rng):
    """A site is left out, or an ordinary instruction is listed."""
    site = rng.choice([*image.volatile_sites, rng.choice(list(instructions_of(image))).ip])
    return image._replace(volatile_sites=sorted({*image.volatile_sites} ^ {site}))


OF_IMAGES = (*[machine_instruction] * 6, trap_table, volatile_table)
