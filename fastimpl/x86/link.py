"""Linking: fragments get their addresses, jumps their sizes, and the cold paths their code.

A jump to an empty fragment goes straight to where that leads, and a jump to the next fragment is left
out. Every other jump starts short and grows if it must. Traps and slow checks lie after all the
functions, then the data.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from struct import Struct
from typing import NamedTuple

from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.encode import ALWAYS
from assay.fastimpl.x86.fragments import Fragment, Label, Link, MayFault, SlowCheck, Table, Volatile
from assay.fastimpl.x86.linkage import Linkage
from assay.spec.abi.image import FIRST_SITE, Image, Symbol, TrapSite
from assay.spec.abi.layout import Layout

_FUNCTION_ALIGNMENT = 16
_WINDOWS = ((64, 128), (32, 256))  # each with the largest loop that is worth aligning to it
_MOST_PADDING = 36
_MOST_THREADED = 8  # empty fragments in a row; there may be a cycle of them
_MOST_ROUNDS = 8  # after which every jump is long
_SHORT = 2
_BREAKPOINT = b"\xcc"
_patch = Struct("<i").pack_into


class Patch(NamedTuple):
    offset: int
    code: bytes


def jump_at(offset: int, target: int) -> Patch:
    return Patch(offset, x.near_jump(ALWAYS, target - offset - len(x.JUMP)))


class _Jump:
    __slots__ = ("condition", "end", "size", "target")

    def __init__(self, condition: int, target: Fragment) -> None:
        self.condition = condition
        self.target = target
        self.size = _SHORT
        self.end = 0


def _threaded(fragment: Fragment) -> Fragment:
    for _ in range(_MOST_THREADED):
        if fragment.code or fragment.taken is not None or fragment.next is None:
            break
        if fragment.aligned:
            fragment.next.aligned = True
        fragment = fragment.next
    return fragment


def _jumps(fragments: Sequence[Fragment]) -> list[tuple[Fragment, tuple[_Jump, ...]]]:
    """The fragments that remain, each with the jumps that end it."""
    reached = {fragments[0]}
    ways = []
    for fragment in fragments:
        taken = fragment.taken and _threaded(fragment.taken)
        following = fragment.next and _threaded(fragment.next)
        ways.append((fragment, taken, following))
        reached.update(each for each in (taken, following) if each)
        if fragment.table:
            reached.update(map(_threaded, fragment.table.targets))
    ways = [way for way in ways if way[0] in reached]
    found = []
    for (fragment, taken, following), adjacent in zip(
        ways, (*(way[0] for way in ways[1:]), None), strict=True
    ):
        condition = fragment.condition
        if taken is not None and taken is adjacent:
            condition, taken, following = condition ^ 1, following, taken
        jumps: tuple[_Jump, ...] = () if taken is None or taken is following else (_Jump(condition, taken),)
        if following is not None and following is not adjacent:
            jumps += (_Jump(ALWAYS, following),)
        found.append((fragment, jumps))
    return found


def _loop_sizes(laid_out: list[tuple[Fragment, tuple[_Jump, ...]]]) -> dict[Fragment, int]:
    """From each aligned fragment to the last jump back to it, if all jumps are short."""
    starts, sizes, offset = {}, {}, 0
    for fragment, jumps in laid_out:
        if fragment.aligned:
            starts[fragment] = offset
        offset += len(fragment.code)
        for jump in jumps:
            offset += _SHORT
            if jump.target in starts:
                sizes[jump.target] = offset - starts[jump.target]
    return sizes


def _padding(offset: int, size: int) -> int:
    """The processor fetches by windows. A loop is aligned to one if it then spans fewer."""
    for window, largest in _WINDOWS:
        spare = -size % window
        if 0 < size <= largest and offset % window > spare and -offset % window <= _MOST_PADDING:
            return -offset % window
    return 0


def _size_jumps(laid_out: list[tuple[Fragment, tuple[_Jump, ...]]], start: int) -> None:
    short = [jump for _, jumps in laid_out for jump in jumps]
    sizes = _loop_sizes(laid_out)
    rounds = 0
    while True:
        offset = start
        for fragment, jumps in laid_out:
            if fragment.aligned:
                offset += _padding(offset, sizes.get(fragment, 0))
            fragment.offset = offset
            offset += len(fragment.code)
            for jump in jumps:
                jump.end = offset = offset + jump.size
        far = [jump for jump in short if not -128 <= jump.target.offset - jump.end < 128]
        if not far:
            return
        rounds += 1
        for jump in far if rounds < _MOST_ROUNDS else short:
            jump.size = len(x.JUMP if jump.condition == ALWAYS else x.JUMP_IF[0])
        short = [jump for jump in short if jump.size == _SHORT]


@lru_cache(maxsize=1024)
def _exact_check(register: int, offset: int, size: int, size_word: x.Operand) -> bytes:
    """Ends in the jump back, and skips to just past it if the access is out of bounds."""
    direct = x.DIRECT[register]
    back = x.with_immediate(x.SUB, 64, direct, offset + size) + x.JUMP
    end = x.with_immediate(x.ADD, 64, direct, size) + x.INTO_REGISTER[x.CMP][64].of(register, size_word)
    return x.with_immediate(x.ADD, 64, direct, offset) + x.unless(x.SIGN, end + x.unless(x.ABOVE, back))


class Linker:
    """Takes the code in order. `finish` comes last."""

    def __init__(self, linkage: Linkage) -> None:
        self.code = bytearray()
        self.symbols: list[Symbol] = []
        self.trap_sites: list[TrapSite] = []
        self.volatile_sites: list[int] = []
        self.fault_sites: list[tuple[int, int]] = []
        self.resume(linkage)

    def resume(self, linkage: Linkage) -> None:
        """Go on from the end of the code, after `finish`."""
        self._linkage = linkage
        self._links: list[tuple[int, Link]] = []
        self._tables: list[Table] = []

    def _align(self, alignment: int) -> int:
        self.code += _BREAKPOINT * (-len(self.code) % alignment)
        return len(self.code)

    def _name(self, name: str, start: int, function: str | None = None, is_data: bool = False) -> None:
        if len(self.code) > start:
            self.symbols.append(Symbol(name, start, len(self.code) - start, function, is_data))

    def add(self, name: str, fragments: Sequence[Fragment], function: str | None = None) -> None:
        """Only the first fragment may be reached from outside."""
        code, start = self.code, self._align(_FUNCTION_ALIGNMENT)
        laid_out = _jumps(fragments)
        _size_jumps(laid_out, start)
        for fragment, jumps in laid_out:
            offset = fragment.offset
            if fragment.aligned:
                code += x.nops(offset - len(code))
            code += fragment.code
            for jump in jumps:
                encode = x.short_jump if jump.size == _SHORT else x.near_jump
                code += encode(jump.condition, jump.target.offset - jump.end)
            if fragment.links:
                self._links += [(offset + position, target) for position, target in fragment.links]
            if fragment.table:
                self._tables.append(fragment.table)
        self._name(name, start, function)

    def finish(self, leave: Label, rows: Sequence[tuple[int, Label]]) -> None:
        """A trap jumps to `leave` with its status in `eax`. `rows` are signatures with their functions."""
        self._cold_paths(leave)
        self._data(rows)
        for end, target in self._links:
            if isinstance(target, Label):
                _patch(self.code, end - 4, target.offset - end)
            elif isinstance(target, Volatile):
                self.volatile_sites.append(end)
            elif isinstance(target, MayFault):
                self.fault_sites.append((end, FIRST_SITE + len(self.trap_sites)))
                self.trap_sites.append(target.site)

    def image(self, entries: Mapping[str, int], layout: Layout, leave: Label) -> Image:
        """It shares its parts with this object, and so grows with it."""
        return Image(
            self.code,
            entries,
            self.symbols,
            self.trap_sites,
            layout,
            self.volatile_sites,
            self.fault_sites,
            leave.offset,
        )

    def _cold_paths(self, leave: Label) -> None:
        code, pinned, start = self.code, self._linkage.pinned, len(self.code)
        for end, target in self._links:
            if isinstance(target, TrapSite | SlowCheck):
                _patch(code, end - 4, len(code) - end)
                if isinstance(target, SlowCheck):
                    assert pinned.guarded is not None
                    register, offset, size, target = target
                    code += _exact_check(register, offset, size, pinned.at(pinned.guarded.size_word))
                    _patch(code, len(code) - 4, end - len(code))
                code += x.move_immediate(x.RAX, FIRST_SITE + len(self.trap_sites)) + x.JUMP
                _patch(code, len(code) - 4, leave.offset - len(code))
                self.trap_sites.append(target)
        self._name("cold", start)

    def _data(self, rows: Sequence[tuple[int, Label]]) -> None:
        code, linkage, start = self.code, self._linkage, self._align(8)
        for data, label in linkage.pool.items():
            label.offset = self._align(len(data))
            code += data
        if linkage.calls_indirectly and rows:
            table = linkage.function_table.offset = len(code)
            code += bytes(8)  # index 0 has no signature
            code += b"".join(x.int32(signature) + x.int32(label.offset - table) for signature, label in rows)
        for each in self._tables:
            each.offset = len(code)
            code += b"".join([x.int32(_threaded(target).offset - each.offset) for target in each.targets])
        self._name("data", start, is_data=True)
