"""Where the generator's choices come from.

A program is decoded from a tape of slots. Each slot seeds the random choices of one statement, and an empty
slot emits nothing, so emptying one leaves the choices of the others as they were. That is what lets
Hypothesis shrink a tape. The choices depend on nothing but their seed, whatever the Python version.
"""

from collections.abc import Sequence
from hashlib import blake2b, shake_128
from struct import Struct
from typing import TypeVar

Item = TypeVar("Item")
Tape = Sequence[bytes]

SLOT_BYTES = 4
EMPTY = bytes(SLOT_BYTES)
_WORDS = Struct("<16I")
_FINE = 1 << 24  # one word is too coarse for a draw among more than this


class RandomSource:
    __slots__ = ("_seed", "_words")

    def __init__(self, seed: bytes) -> None:
        self._seed = seed
        self._words: list[int] = []

    def _refilled(self) -> list[int]:
        self._seed = blake2b(self._seed).digest()
        self._words = list(_WORDS.unpack(self._seed))
        return self._words

    def below(self, limit: int) -> int:
        drawn = (self._words or self._refilled()).pop()
        if limit > _FINE:
            for _ in range(limit.bit_length() // 32 + 1):
                drawn = drawn << 32 | (self._words or self._refilled()).pop()
        return drawn % limit

    def between(self, least: int, most: int) -> int:
        return least + self.below(most - least + 1)

    def percent(self, chance: int) -> bool:
        return (self._words or self._refilled()).pop() % 100 < chance

    def choice(self, items: Sequence[Item]) -> Item:
        return items[(self._words or self._refilled()).pop() % len(items)]

    def among(self, *items: Item) -> Item:
        return items[(self._words or self._refilled()).pop() % len(items)]

    def shuffled(self, items: Sequence[Item]) -> list[Item]:
        rest = list(items)
        return [rest.pop(self.below(len(rest))) for _ in items]

    def data(self, size: int) -> bytes:
        return shake_128(self.below(1 << 64).to_bytes(8, "little")).digest(size)

    def tape(self, slots: int) -> Tape:
        data = self.data(slots * SLOT_BYTES)
        return [data[at : at + SLOT_BYTES] for at in range(0, len(data), SLOT_BYTES)]
