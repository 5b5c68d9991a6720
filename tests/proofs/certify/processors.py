"""Running one instruction from a given state: on the real processor, in unicorn, and in the model.

One block of memory holds a harness and its data, so the same bytes at the same address serve all three.
"""

import ctypes
import mmap
from functools import cache
from struct import pack_into, unpack_from
from typing import NamedTuple

import keystone
import unicorn
from unicorn import x86_const

from assay.proofs.certify.x86.cpu import NAMES, WORDS, XMM, Cpu, Flag, condition
from assay.proofs.certify.x86.step import Step
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import TRUE
from assay.proofs.core.terms.samples import Model, Samples
from assay.runtime.trampoline import KEPT
from assay.spec.zeroed import address_of

FLAG_BITS = {Flag.CARRY: 0, Flag.PARITY: 2, Flag.ZERO: 6, Flag.SIGN: 7, Flag.OVERFLOW: 11}
DIRECTION = 10
_SHOWN_FLAGS = sum(1 << bit for bit in (*FLAG_BITS.values(), DIRECTION))

# The instruction ends at END. What follows sets a mark, which a jump to LANDING skips.
END, LANDING = 0x400, 0x407
_WORDS, _FLAGS, _MARK, _OWN_STACK = 0x1000, 0x1200, 0x1208, 0x1210
MEMORY, MEMORY_SIZE, _STACK_TOP, _SIZE = 0x9000, 512, 0xA000, 0xB000


class Machine(NamedTuple):
    words: list[int]
    flags: int
    memory: bytes
    jumped: bool = False


def _assembled(statements, start):
    """`@N` stands for the address N bytes into the block."""
    ks, code = keystone.Ks(keystone.KS_ARCH_X86, keystone.KS_MODE_64), b""
    for statement in statements:
        before, marked, rest = statement.partition("@")
        offset, _, after = rest.partition("]")
        piece = bytes(ks.asm(f"{before}rip + 0x55667788]{after}" if marked else statement)[0])
        if marked:
            distance = int(offset) - (start + len(code) + len(piece))
            piece = piece.replace(bytes.fromhex("88776655"), distance.to_bytes(4, "little"))
        code += piece
    return code


@cache
def block():
    homes = [(name, "mov", _WORDS + 8 * number) for number, name in enumerate(NAMES)]
    homes += [(f"xmm{number}", "movups", _WORDS + 8 * XMM + 16 * number) for number in range(16)]
    before = [f"push {name}" for name in KEPT]
    before += [f"mov [@{_OWN_STACK}], rsp", f"push qword ptr [@{_FLAGS}]", "popfq"]
    before += [f"{move} {name}, [@{at}]" for name, move, at in homes]
    after = [f"mov byte ptr [@{_MARK}], 1", *(f"{move} [@{at}], {name}" for name, move, at in homes)]
    after += [f"mov rsp, [@{_OWN_STACK}]", "pushfq", f"pop qword ptr [@{_FLAGS}]", "cld"]
    after += [*(f"pop {name}" for name in reversed(KEPT)), "ret"]
    code = _assembled(before, 0).ljust(END, b"\x90") + _assembled(after, END)
    pages = mmap.mmap(-1, _SIZE, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    pages[: len(code)] = code
    return pages, address_of(pages), len(code) - 1


def _run(raw, state, go):
    pages = block()[0]
    pages[END - 16 : END] = raw.rjust(16, b"\x90")
    pack_into(f"<{WORDS}Q", pages, _WORDS, *state.words)
    pack_into("<2Q", pages, _FLAGS, state.flags, 0)
    pages[MEMORY : MEMORY + MEMORY_SIZE] = state.memory
    go()
    flags, mark = unpack_from("<2Q", pages, _FLAGS)
    words = list(unpack_from(f"<{WORDS}Q", pages, _WORDS))
    return Machine(words, flags & _SHOWN_FLAGS, pages[MEMORY : MEMORY + MEMORY_SIZE], not mark)


def segment_base():
    """The memory lies at the far end of the segment's 4 GiB."""
    return block()[1] + MEMORY + MEMORY_SIZE - (1 << 32)


def natively(raw, state):
    return _run(raw, state, ctypes.CFUNCTYPE(None)(block()[1]))


@cache
def _emulator():
    _, base, _ = block()
    emulator = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
    emulator.ctl_set_tcg_buffer_size(1 << 26)
    emulator.mem_map_ptr(base, _SIZE, unicorn.UC_PROT_ALL, base)
    emulator.reg_write(x86_const.UC_X86_REG_RSP, base + _STACK_TOP)
    emulator.reg_write(x86_const.UC_X86_REG_MXCSR, 0x1F80)
    return emulator, emulator.context_save()


def in_unicorn(raw, state):
    """None if the instruction faults."""
    (emulator, clean), (_, base, last) = _emulator(), block()

    def go():
        emulator.context_restore(clean)
        emulator.ctl_remove_cache(base, base + last)
        emulator.emu_start(base, base + last)

    try:
        return _run(raw, state, go)
    except unicorn.UcError:
        return None


class _Bus:
    """Memory is a list of terms, and addresses take their values in the one sample."""

    def __init__(self, a, value, memory):
        self._a, self._value, self.memory, self.faulted = a, value, memory, False
        self.code = a.word(block()[1], 64)

    def _span(self, address, size):
        start = self._value(address) - block()[1] - MEMORY
        assert not size or 0 <= start <= MEMORY_SIZE - size
        return range(start, start + size)

    def read(self, address, size):
        return self._a.joined([self.memory(at) for at in self._span(address, size)])

    def write(self, address, value):
        for index, at in enumerate(self._span(address, value.width // 8)):
            self.memory.written[at] = self._a.byte(value, index)

    def segment(self):
        return self._a.word(segment_base(), 64)

    def fill(self, address, count, byte):
        self.memory.written |= dict.fromkeys(self._span(address, self._value(count)), byte)

    def move(self, target, source, count, backwards):
        pairs = list(zip(*(self._span(each, self._value(count)) for each in (target, source)), strict=True))
        for to, origin in reversed(pairs) if backwards else pairs:
            self.memory.written[to] = self.memory(origin)

    def fault(self, condition, what):
        self.faulted |= bool(self._value(condition))

    def nan(self, width, *causes):
        return self._a.havoc(width)


class _Bytes:
    def __init__(self, given, data):
        self._given, self._data, self.written = given, data, {}

    def __call__(self, at):
        return self.written.get(at) or self._given(self._data[at], 8)


def in_model(decoded, state, rng):
    """The state afterwards with all undefined bits clear, and with all set; None if it faults.

    Most inputs are variables. Some are constants, which the normal form folds.
    """
    a, values = Terms(), {}
    samples = Samples(lambda index, node, keys: values.get(node.data, -index), [Model({})] * 2)

    def given(bits, width):
        if rng.random() < 0.2:
            return a.word(bits, width)
        values[name := f"input!{len(values)}"] = bits
        return a.variable(name, width)

    truths = {flag: a.graph.is_set(given(state.flags >> bit & 1, 1)) for flag, bit in FLAG_BITS.items()}
    flags = {flag: lambda truth=truth: truth for flag, truth in truths.items()}
    cpu = Cpu([given(word, 64) for word in state.words], flags, bool(state.flags >> DIRECTION & 1))
    bus = _Bus(a, lambda term: samples.column(term)[0], _Bytes(given, state.memory))
    jump = decoded.handler(Step(a, cpu, bus, decoded.instruction))
    if bus.faulted:
        return None
    jumped = bool(jump and samples.column(jump.condition)[0])
    assert not jumped or samples.column(jump.target)[0] == block()[1] + LANDING
    plain = {flag: cpu.flags[flag] for flag in FLAG_BITS}
    for code in range(16):  # a condition that an instruction spells out must be what the flags give
        assert samples.column(condition(a, cpu.flags, code)) == samples.column(condition(a, plain, code))
    found = []
    for index in (0, 1):
        bits = sum(samples.column(cpu.flags[flag]())[index] << bit for flag, bit in FLAG_BITS.items())
        memory = bytearray(state.memory)
        for at, byte in bus.memory.written.items():
            memory[at] = samples.column(byte)[index]
        words = [samples.column(word)[index] for word in cpu.words]
        found.append(Machine(words, bits | cpu.backwards << DIRECTION, bytes(memory), jumped))
    assert jump is None or jump.condition is TRUE or decoded.instruction.is_jcc_short_or_near
    return found
