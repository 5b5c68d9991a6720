"""How the JIT's functions call each other, as a contract for the body of each.

A body starts with its arguments, the context and the guarded space's limit in registers, and with some room
on the stack. It either returns its results, having kept every register that it does not *clobber*, or goes to
the image's way out with a status. A proof about a caller assumes this, and a proof about the body shows it.
Both use the same contract, so it does not matter that the contract is a guess.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from iced_x86 import FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, Register, RegisterExt

from assay.fastimpl.linear.memory import MARGIN
from assay.fastimpl.x86 import convention
from assay.fastimpl.x86.backend import origin_of, word_types
from assay.proofs.certify.x86.cpu import RSP, WORDS, XMM, Cpu
from assay.proofs.certify.x86.decode import decode
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Node
from assay.spec.abi.image import NATIVE_FEATURES, Image, Symbol
from assay.spec.ir.module import Module, Space
from assay.spec.ir.types import Type

CONTEXT, LIMIT = convention.CONTEXT, convention.LIMIT
ROOM = -128  # a body may start so far below the stack's limit
_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.NO_MEM_ACCESS, OpAccess.NONE)


class Contract(NamedTuple):
    """`clobbered` has places among a processor's words. `LIMIT` follows the size of the `guarded` space."""

    name: str
    start: int
    clobbered: frozenset[int]
    guarded: Space | None
    origin: int  # the offset in the context that `CONTEXT` points to


def _words_of(register: int) -> tuple[int, ...]:
    return (register,) if register < XMM else (2 * register - XMM, 2 * register - XMM + 1)


def _places(types: Sequence[Type]) -> Iterator[tuple[int, Type]]:
    for register, type in zip(convention.positions(word_types(types)), types, strict=True):
        yield from ((word, type) for word in _words_of(register)[: 1 + type.is_vector])


def read_values(a: Terms, cpu: Cpu, types: Sequence[Type]) -> list[Node]:
    """Their words. An integer's is whole, since the bits above it must be zero."""
    return [a.graph.zext(cpu.words[at], x.bits if x.is_float else 64) for at, x in _places(types)]


def write_values(a: Terms, cpu: Cpu, types: Sequence[Type], words: Sequence[Node]) -> None:
    """From words that have junk above a narrow value."""
    for (at, type), word in zip(_places(types), words, strict=True):
        cpu.words[at] = word if at >= XMM else a.graph.zext(a.graph.zext(word, min(type.bits, 64)), 64)


def limit_for(a: Terms, space: Space, size: Node) -> Node:
    g, limit = a.graph, a.graph.add(size, -MARGIN)
    return (
        limit if space.size >= MARGIN else g.choose(g.below(size, g.word(MARGIN, 64)), g.word(0, 64), limit)
    )


def _fits(types: Sequence[Type]) -> bool:
    return not any(each.is_fat for each in types) and all(
        each < convention.STACK for each in convention.positions(word_types(types))
    )


def _effects(image: Image, symbol: Symbol) -> tuple[set[int], set[int]]:
    """The words that its instructions write, and the offsets that they call."""
    written, called, factory, code = set[int](), set[int](), InstructionInfoFactory(), bytes(image.code)
    at = symbol.offset
    while at < symbol.offset + symbol.size:
        instruction = decode(code, at, NATIVE_FEATURES).instruction
        at = max(instruction.next_ip, at + 1)
        if instruction.mnemonic == Mnemonic.VZEROUPPER:  # it keeps every word
            continue
        if instruction.flow_control == FlowControl.INDIRECT_CALL:
            written.update(range(WORDS))
        elif instruction.flow_control == FlowControl.CALL:
            called.add(instruction.near_branch_target)
        for used in (
            each for each in factory.info(instruction).used_registers() if each.access not in _READS
        ):
            whole = RegisterExt.full_register(used.register)
            if Register.RAX <= whole <= Register.R15:
                written.add(whole - Register.RAX)
            elif Register.ZMM0 <= whole <= Register.ZMM15:
                written.update(_words_of(XMM + whole - Register.ZMM0))
    return written, called


class Contracts:
    """`module` is what the back end was given, and `guarded` the space whose limit it keeps at hand."""

    def __init__(
        self, module: Module, image: Image, guarded: Space | None, landing: Callable[[int], int]
    ) -> None:
        self._module = module
        self._guarded = None if image.layout.paged else guarded
        self._origin = origin_of(image.layout)
        self._landing = cache(landing)
        starts = {each.offset: each for each in image.symbols}
        self._effects = cache(lambda at: _effects(image, starts[at]) if at in starts else (set(), set()))

    def of(self, name: str, called_at: int) -> Contract | None:
        """None unless its arguments and results are thin, and all travel in registers."""
        params, results = self._module.functions[name].signature
        if not (_fits(params) and _fits(results)):
            return None
        clobbered, reached = {at for at, _ in _places(results)}, [self._landing(called_at)]
        for start in reached:
            written, called = self._effects(start)
            clobbered |= written
            reached += set(map(self._landing, called)).difference(reached)
        pinned = {RSP, CONTEXT, *[LIMIT] * (self._guarded is not None)}
        return Contract(name, reached[0], frozenset(clobbered - pinned), self._guarded, self._origin)
