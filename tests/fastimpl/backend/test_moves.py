"""The parallel-move resolver, by running its code in unicorn."""

import random

from unicorn import UC_ARCH_X86, UC_MODE_64, Uc, x86_const

from assay.fastimpl.x86.allocate.moves import parallel_move
from assay.fastimpl.x86.convention import STACK
from assay.oracle.allocation.effects import spell

CODE, FRAME, FLAGS = 0x1000, 0x2000, 0x8D7
REGISTERS = {
    each: getattr(x86_const, f"UC_X86_REG_{spell(each).upper()}") for each in (0, 1, 5, 12, 13, 16, 17, 29)
}
LOCATIONS = [*REGISTERS, STACK, STACK + 8, STACK + 128]


def test_each_target_gets_what_its_source_held_and_nothing_else_changes():
    rng, machine = random.Random(0), Uc(UC_ARCH_X86, UC_MODE_64)
    machine.mem_map(CODE, 0x2000)
    machine.reg_write(x86_const.UC_X86_REG_RSP, FRAME)

    def read(location):
        if location < STACK:
            return machine.reg_read(REGISTERS[location]) % 2**64
        return int.from_bytes(machine.mem_read(FRAME + location - STACK, 8), "little")

    for round in range(400):
        before = {location: rng.getrandbits(64) for location in LOCATIONS}
        for location, value in before.items():
            if location < STACK:
                machine.reg_write(REGISTERS[location], value)
            else:
                machine.mem_write(FRAME + location - STACK, value.to_bytes(8, "little"))
        among = LOCATIONS[: rng.choice((5, len(LOCATIONS)))]
        targets = rng.sample(among, rng.randrange(len(among) + 1))
        sources = rng.sample(targets, len(targets)) if round % 2 else rng.choices(among, k=len(targets))
        moves = dict(zip(targets, sources, strict=True))
        code = parallel_move(moves) + b"\x90"
        machine.mem_write(CODE, code)
        machine.ctl_remove_cache(CODE, FRAME)
        machine.reg_write(x86_const.UC_X86_REG_EFLAGS, FLAGS)
        machine.emu_start(CODE, CODE + len(code))
        assert {each: read(each) for each in LOCATIONS} == {
            each: before[moves.get(each, each)] for each in LOCATIONS
        }
        assert machine.reg_read(x86_const.UC_X86_REG_EFLAGS) == FLAGS


def test_a_move_to_itself_is_no_code():
    assert parallel_move({0: 0, STACK: STACK}) == b""
