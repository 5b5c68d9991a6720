"""AVX2: doing two neighbouring vector instructions of a loop as one of 256 bits.

The search starts from stores that lie one after the other, and from the two operands of a reduction's step.
It goes back through operands that are alike, to loads that lie one after the other.

A wide value never leaves its block and is never spilled. So what comes from outside the loop is joined in
each round, and the allocator needs to know nothing of widths. A loop is widened whole or not at all, because
some processors stall on an SSE instruction while the upper halves are in use.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from assay.fastimpl.linear import ops, sse
from assay.fastimpl.linear.buffer import BIAS, NONE, Buffer
from assay.fastimpl.linear.flow import Block
from assay.fastimpl.linear.ops import CARG, LOAD, STORE, V128, V256, VECTOR, VOID
from assay.fastimpl.linear.sse import NAMED, Shape

_HALF = 16  # bytes
_MOST_LIVE = 9  # wide values at once, of 14 registers
_DEEPEST = 48
_SPLATS = {(0x00, 32): "broadcastss", (0x44, 64): "broadcastsd"}  # by a `pshufd`'s immediate, and the width
_ON_INTEGERS = frozenset((ops.ADD, ops.SUB, ops.POLL, CARG, *range(ops.EQ, ops.UGE + 1)))

Pair = tuple[int, int]


class _Wide(NamedTuple):
    """A planned instruction. An operand is another one's pair, or a reference of the source."""

    opcode: int
    type: int
    first: Pair | int
    second: Pair | int = NONE
    replaced: Sequence[int] = ()  # besides its pair


def _named(name: str, result: int = V256, immediate: int = 0) -> int:
    return sse.packed(NAMED[name], immediate, result)


class Pairs:
    """For a loop of one block. If it is `widened`, then `emit` stands in for the `replaced` instructions."""

    def __init__(self, source: Buffer, block: Block, live: list[bool]) -> None:
        self._source = source
        self._body = range(block.body, block.tail)
        self._refs = [ref for ref in self._body if live[ref] or source.opcodes[ref] == CARG]
        self._plans: dict[Pair, _Wide | None] = {}
        self._order: dict[Pair, _Wide] = {}
        self._stores: list[Pair] = []
        self._extracted: list[Pair] = []
        self.replaced: set[int] = set()
        self.widened = self._pair_stores() and self._pair_the_rest() and self._most_live() <= _MOST_LIVE

    # Planning.

    def _distance(self, low: int, high: int) -> int:
        """From one access to another, or 0 if that is not known."""
        source = self._source
        x, y = source.first[low], source.first[high]
        if source.opcodes[x] != source.opcodes[y] or source.first[x] != source.first[y]:
            return 0
        return source.bits[source.second[y]] - source.bits[source.second[x]]

    def _is_load(self, ref: int) -> bool:
        return self._source.opcodes[ref] == LOAD and ref in self._body

    def _plan(self, low: int, high: int, depth: int = 0) -> Pair | None:
        pair = low, high
        if pair not in self._plans:
            self._plans[pair] = self._wide(low, high, depth + 1) if depth < _DEEPEST else None
        return pair if self._plans[pair] else None

    def _wide(self, low: int, high: int, depth: int) -> _Wide | None:
        source = self._source
        opcode, type, first, second = source.opcodes[low], source.types[low], source.first, source.second
        if type & 15 != V128 and opcode != CARG:
            return None
        if source.types[high] != type and max(low, high) >= self._body.start:
            return None
        if low < BIAS and high < BIAS and source.types[high] == V128:
            return _Wide(
                ops.WIDE_CONSTANT, V256, source.constant(VOID, source.bits[high] << 128 | source.bits[low])
            )
        if max(low, high) < self._body.start:
            return (
                _Wide(VECTOR, _named("inserti128", V256, 1), low, high)
                if source.types[high] & 15 == V128
                else None
            )
        if opcode != source.opcodes[high] or min(low, high) < self._body.start:
            return None
        if opcode == LOAD:
            return _Wide(LOAD, V256, first[low]) if self._distance(low, high) == _HALF else None
        if opcode == VECTOR:
            instruction = sse.unpacked(type)[0]
            if low == high and instruction.name == "pshufd" and (splat := self._splat(low)):
                return splat
            if instruction.name in sse.WIDENING:
                x, y = first[low], first[high]
                loaded = self._is_load(x) and self._is_load(y) and source.types[x] == source.types[y] == V128
                if loaded and self._distance(x, y) == sse.WIDENING[instruction.name]:
                    return _Wide(VECTOR, type & ~15 | V256, first[x], NONE, (x, y))
            if instruction.name not in sse.BY_HALVES:
                return None
            type = type & ~15 | V256
        elif opcode != CARG:
            return None
        left = self._plan(first[low], first[high], depth)
        right = self._plan(second[low], second[high], depth) if second[low] else NONE
        return None if left is None or right is None else _Wide(opcode, type, left, right)

    def _splat(self, ref: int) -> _Wide | None:
        """Of a scalar that the loop loads."""
        source = self._source
        between = scalar = source.first[ref]
        if source.opcodes[scalar] == VECTOR and sse.unpacked(source.types[scalar])[0].name in (
            "movd",
            "movq",
        ):
            scalar = source.first[scalar]
        name = _SPLATS.get((sse.unpacked(source.types[ref])[1], ops.BITS[source.types[scalar] & 15]))
        if name is None or not self._is_load(scalar):
            return None
        return _Wide(VECTOR, _named(name), source.first[scalar], NONE, (between, scalar))

    def _adopt(self, pair: Pair | int) -> None:
        if isinstance(pair, tuple) and pair not in self._order:
            wide = self._plans[pair]
            assert wide is not None
            self._adopt(wide.first)
            self._adopt(wide.second)
            self._order[pair] = wide
            self.replaced.update(ref for ref in (*pair, *wide.replaced) if ref in self._body)

    def _pair_stores(self) -> bool:
        """The wide loads all come first, so the narrow ones must."""
        source = self._source
        accesses = [ref for ref in self._refs if source.opcodes[ref] == LOAD or source.opcodes[ref] == STORE]
        stores = [ref for ref in accesses if source.opcodes[ref] == STORE]
        if len(stores) % 2 or accesses[len(accesses) - len(stores) :] != stores:
            return False
        if any(ref - 1 in source.sites or source.first[ref - 1] in self._body for ref in accesses):
            return False
        for low, high in zip(stores[::2], stores[1::2], strict=True):
            value = self._plan(source.second[low], source.second[high])
            whole = source.types[low] == source.types[high] == V128 << 4
            if value is None or not whole or self._distance(low, high) != _HALF:
                return False
            self._adopt(value)
            self._stores.append((low, high))
        self.replaced.update(stores)
        return True

    def _pair_the_rest(self) -> bool:
        """What stays narrow must be an instruction of AVX, or count the rounds."""
        source, replaced = self._source, self.replaced
        first, second, inside = source.first, source.second, self._body.start
        used = set(first[self._body.stop : source.top] + second[self._body.stop : source.top])
        used -= {store for pair in self._stores for store in pair}  # a later load names the last write
        halves: set[int] = set()
        for ref in reversed(self._refs):
            opcode, x, y = source.opcodes[ref], first[ref], second[ref]
            if ref in replaced or opcode in ops.ADDRESSES:
                continue
            if opcode in _ON_INTEGERS:
                used.update((x, y))
                continue
            shape = sse.unpacked(source.types[ref])[0].shape if opcode == VECTOR else None
            if shape is not Shape.COMMUTATIVE and shape is not Shape.BINARY:
                return False
            if x != y and min(x, y) >= inside and (pair := self._plan(x, y) or self._plan(y, x)):
                self._adopt(pair)
                self._extracted.append(pair)
            halves.update((x, y))
        kept = {half for pair in self._extracted for half in pair}
        if not self._order or not replaced.isdisjoint(used | halves - kept):
            return False
        replaced.update([ref - 1 for ref in replaced if source.opcodes[ref - 1] in ops.ADDRESSES])
        return True

    def _most_live(self) -> int:
        live = {
            *self._extracted,
            *((self._source.second[x], self._source.second[y]) for x, y in self._stores),
        }
        most = len(live)
        for pair, wide in reversed(self._order.items()):
            live.discard(pair)
            live.update(each for each in (wide.first, wide.second) if isinstance(each, tuple))
            most = max(most, len(live) + 1)  # a list stands for two
        return most

    # Copying.

    def emit(self, target: Buffer, moved: list[int]) -> None:
        """Before any other instruction of the block but a poll."""
        source, made = self._source, dict[Pair, int]()

        def operand(each: Pair | int) -> int:
            if isinstance(each, tuple):
                return made[each]
            if source.opcodes[each] in ops.ADDRESSES:
                return target.append(
                    source.opcodes[each], VOID, moved[source.first[each]], source.second[each]
                )
            return each if each < BIAS else moved[each]

        for pair, wide in self._order.items():
            made[pair] = target.append(wide.opcode, wide.type, operand(wide.first), operand(wide.second))
        for low, high in self._stores:
            value = made[source.second[low], source.second[high]]
            target.append(STORE, V256 << 4, operand(source.first[low]), value)
        for pair in self._extracted:
            moved[pair[0]] = made[pair]  # an instruction of 128 bits reads its lower half
            moved[pair[1]] = target.append(VECTOR, _named("extracti128", V128, 1), made[pair])
