"""Where the generator's choices come from.

A program is decoded from a tape of slots. Each slot seeds the dice of one statement, and an empty
slot emits nothing, so emptying one leaves the choices of the others as they were. That is what lets
Hypothesis shrink a tape. The dice depend on nothing but their seed, whatever the Python version.
"""

from collections.abc import Sequence
from hashlib import blake2b, shake_128
from typing import TypeVar

Item = TypeVar("Item")
Tape = Sequence[bytes]

SLOT_BYTES = 4
EMPTY = bytes(SLOT_BYTES)
_LOW = 1 << 96  # with less state than this, a 64-bit draw would be biased


class Dice:
    __slots__ = ("_seed", "_state")

    def __init__(self, seed: bytes) -> None:
        self._seed = seed
        self._state = 0

    def below(self, limit: int) -> int:
        if self._state < _LOW:
            self._seed = blake2b(self._seed).digest()
            self._state = int.from_bytes(self._seed, "little")
        self._state, drawn = divmod(self._state, limit)
        return drawn

    def between(self, least: int, most: int) -> int:
        return least + self.below(most - least + 1)

    def percent(self, chance: int) -> bool:
        return self.below(100) < chance

    def choice(self, items: Sequence[Item]) -> Item:
        return items[self.below(len(items))]

    def among(self, *items: Item) -> Item:
        return items[self.below(len(items))]

    def shuffled(self, items: Sequence[Item]) -> list[Item]:
        rest = list(items)
        return [rest.pop(self.below(len(rest))) for _ in items]

    def data(self, size: int) -> bytes:
        return shake_128(self.below(1 << 64).to_bytes(8, "little")).digest(size)

    def tape(self, slots: int) -> Tape:
        data = self.data(slots * SLOT_BYTES)
        return [data[at : at + SLOT_BYTES] for at in range(0, len(data), SLOT_BYTES)]
