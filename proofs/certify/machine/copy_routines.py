"""Routines that copy or fill `rcx` bytes at `rdi`, proved to do so once for each length.

Followed like other code, such a routine gives a claim with many overlapping writes. With the length
fixed it makes a few accesses at known distances from its two pointers, and plain simulation can check
those at every overlap. A call may then be replaced by one move. Code that does anything else gets no
summary, and is followed.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from iced_x86 import Mnemonic

from assay.proofs.certify.x86.cpu import RAX, RCX, RDI, RSI, RSP, Cpu
from assay.proofs.certify.x86.decode import decode
from assay.proofs.certify.x86.step import Step
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Kind, Node, Truth, cone, known
from assay.proofs.core.terms.samples import Model, Samples

LONGEST = 160  # bytes
_MOST_STEPS = 600


class _NotACopyOrFill(Exception):
    """The routine does something else."""


class _Transfer(NamedTuple):
    """A read from the source, or a write to the target."""

    writes: bool
    offset: int
    bytes: list[Node]


class _Recorder:
    """A bus. The target lies `gap` bytes above the source, and each byte that is read is a new unknown."""

    def __init__(self, a: Terms, length: int) -> None:
        self._a, self._length = a, length
        self.code, self.source, self.gap = (a.havoc(64) for _ in range(3))
        self.target = a.graph.add(self.source, self.gap)
        self.transfers: list[_Transfer] = []

    def _transfer(self, writes: bool, address: Node, value: Node) -> None:
        g, size = self._a.graph, value.width // 8
        offset = known(g.subtract(address, self.target if writes else self.source))
        if offset is None or offset + size > self._length:
            raise _NotACopyOrFill
        self.transfers.append(_Transfer(writes, offset, [g.extract(value, 8 * at, 8) for at in range(size)]))

    def read(self, address: Node, size: int) -> Node:
        self._transfer(False, address, value := self._a.havoc(8 * size))
        return value

    def write(self, address: Node, value: Node) -> None:
        self._transfer(True, address, value)

    def fill(self, address: Node, count: Node, byte: Node) -> None:
        raise _NotACopyOrFill

    def move(self, target: Node, source: Node, count: Node, backwards: bool) -> None:
        raise _NotACopyOrFill

    def fault(self, condition: Truth, what: str) -> None:
        raise _NotACopyOrFill

    def segment(self) -> Node:
        raise _NotACopyOrFill

    def nan(self, width: int, *causes: object) -> Node:
        raise _NotACopyOrFill


def _paths(a: Terms, code: bytes, bus: _Recorder, start: Cpu) -> Iterator[tuple[Truth, Cpu, list[_Transfer]]]:
    """Each way to a `ret`, with the stack untouched."""
    pending = [(TRUE, 0, start.copy(), list[_Transfer]())]
    for _ in range(_MOST_STEPS):
        if not pending:
            return
        truth, at, cpu, bus.transfers = pending.pop()
        instruction, handler = decode(code, at, ())
        if handler is None or cpu.words[RSP] is not start.words[RSP]:
            raise _NotACopyOrFill
        if instruction.mnemonic == Mnemonic.RET:
            yield truth, cpu, bus.transfers
            continue
        jump = handler(Step(a, cpu, bus, instruction))
        taken = FALSE if jump is None else jump.condition
        if jump is not None and taken is not FALSE:
            if (target := known(a.graph.subtract(jump.target, bus.code))) is None:
                raise _NotACopyOrFill
            pending.append((a.both(truth, taken), target, cpu.copy(), list(bus.transfers)))
        if taken is not TRUE:
            pending.append((a.unless(truth, taken), instruction.next_ip, cpu, bus.transfers))
    raise _NotACopyOrFill


def _copies(transfers: list[_Transfer], length: int, gap: int) -> bool:
    """Memory holds, for each byte, the place that it came from. The source starts at `length`."""
    memory, held = list(range(3 * length)), dict[Node, int]()
    for writes, offset, bytes in transfers:
        start = length + offset + gap * writes
        if writes:
            memory[start : start + len(bytes)] = [held.get(each, -1) for each in bytes]
        else:
            held.update(zip(bytes, memory[start:], strict=False))
    return memory[length + gap : 2 * length + gap] == list(range(length, 2 * length))


def _fills(transfers: list[_Transfer], length: int, byte: Node) -> bool:
    written = {offset + at for _, offset, bytes in transfers for at in range(len(bytes))}
    return len(written) == length and all(each.writes and set(each.bytes) == {byte} for each in transfers)


def _gaps(truth: Truth, gap: Node, length: int) -> list[int]:
    """Those overlaps that a path may have, and one that stands for none."""
    gaps = range(1 - length, length)
    if all(each is gap for each in cone((truth,)) if each.kind is Kind.VARIABLE):
        samples = Samples(lambda index, *_: gaps[index], [Model({})] * len(gaps))
        return [*(gaps[index] for index in samples.where(truth)), length]
    return [*gaps, length]


@lru_cache(maxsize=4096)
def clobbered(code: bytes, length: int, fills: bool) -> frozenset[int] | None:
    """The words of the processor that the routine may change, if it does its job at this length.

    A copy is from `rsi`, as if through a buffer. For a fill, every byte of `rax` is the value.
    """
    a = Terms()
    bus, start, byte, changed = _Recorder(a, length), Cpu.unknown(a), a.havoc(8), set[int]()
    start.words[RCX], start.words[RDI] = a.word(length, 64), bus.target
    start.words[RAX if fills else RSI] = a.joined([byte] * 8) if fills else bus.source
    try:
        for truth, cpu, transfers in _paths(a, code, bus, start):
            copies = (_copies(transfers, length, gap) for gap in _gaps(truth, bus.gap, length))
            if cpu.backwards or not (_fills(transfers, length, byte) if fills else all(copies)):
                return None
            changed |= {number for number, word in enumerate(cpu.words) if word is not start.words[number]}
    except _NotACopyOrFill:
        return None
    return frozenset(changed)
