"""The checker of allocations passes the allocator as it is, and finds each fault that is planted in it."""

import pytest

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.fastimpl.x86 import linkage
from assay.fastimpl.x86.allocate import edges, moves, registers, slots, webs
from assay.fastimpl.x86.backend import assemble_module
from assay.fastimpl.x86.convention import mask_of
from assay.fastimpl.x86.encode import XMM0
from assay.fastimpl.x86.select import calls, integers
from assay.oracle.allocation.checker import check_module
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.spec.text.parser import parse_module

CONFIG = Config(passes=())
Allocator = registers.Allocator


@pytest.fixture(scope="module")
def programs():
    return [optimise(generate(5, index, Settings(size=120)).case().module, CONFIG) for index in range(16)]


@pytest.fixture(autouse=True)
def few_registers(monkeypatch):
    monkeypatch.setattr(linkage, "EVERY_REGISTER", mask_of((0, 1, 2, 3, 5, 6, 7, *range(XMM0, XMM0 + 4))))


def test_the_real_allocation_passes_and_notes_change_no_byte(programs):
    for program in programs:
        assert check_module(program, CONFIG) == []
        assert assemble_module(program, CONFIG, {}) == assemble_module(program, CONFIG)


def moves_in_any_order(pending):
    return b"".join(moves.move(target, source) for target, source in pending.items())


def forgets_to_reload(allocator, register):
    allocator.release(register)


def ignores_loops(self, ref, position, loop, preferred=0, allocate=slots.Slots.allocate):
    return allocate(self, ref, position, None, preferred)


def claims_nothing(allocator, ref, use=Allocator.use):
    register = use(allocator, ref)
    allocator.claims.pop()
    return register


FAULTS = {
    "a parallel move is made in sequence": (registers, "parallel_move", moves_in_any_order),
    "an evicted value is not reloaded": (Allocator, "evict", forgets_to_reload),
    "a slot is reused within a loop that needs it": (slots.Slots, "allocate", ignores_loops),
    "phis that are live together share a slot": (
        webs,
        "_conflicts",
        lambda placed, _: dict.fromkeys(placed.blocks, 0),
    ),
    "a result takes an operand's register too early": (Allocator, "early_result", Allocator.result),
    "a call is thought to destroy little": (calls, "clobbered_by", lambda *_: 0b1111),
    "a division is thought to keep rdx": (integers, "_PAIR", 1),
    "an edge does not store what it promised": (edges.Edges, "_store_on", lambda *_: 0),
    "a register is read without a claim": (Allocator, "use", claims_nothing),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(programs, monkeypatch, fault):
    monkeypatch.setattr(*FAULTS[fault])
    assert any(check_module(program, CONFIG) for program in programs)


@pytest.mark.parametrize("access", ["store f64 %x, %far\n  %y = fneg f64 %x", "%y = load f64 %far"])
def test_the_program_s_own_access_may_lie_outside_the_frame(access):
    module = parse_module(f"""
    func @f(%x: f64) -> f64 {{
    entry:
      %slot = slot 8
      %far = offset %slot, 1048576
      {access}
      br end
    end:
      %z = phi f64 [%y, entry], [%z, end]
      %same = fcmp.oeq f64 %z, %x
      br %same, end, done
    done:
      ret %z
    }}""")
    config = Config(passes=())
    assert check_module(optimise(module, config), config) == []
