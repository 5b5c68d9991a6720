"""The bytes of one space or host object, and what is known about each beyond its bits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from assay.spec.interpreter.values import Chosen, Poison, Promise
from assay.spec.ir.graph import Instruction
from assay.spec.ir.types import READ, TAG, WRITE, Type
from assay.spec.run.data import AnyNaN, Lanes, vector_of
from assay.spec.run.outcome import Snapshot
from assay.spec.zeroed import Zeroed, commit, zeroed

# A byte's state.
PLAIN = 0
UNWRITTEN = 1  # poison, with no more to say about it
PIECE = 2  # part of poison, of a host pointer, or of a value that depends on a choice
TAGGED = 3  # an ordinary byte that is also part of a valid capability

# Tables for a module with invariant loads: flags for each byte that has changed during the run, and for
# each that is promised not to.
CHANGED, INVARIANT = "changed", "invariant"

_WITHOUT_TAGS = bytes((PLAIN, UNWRITTEN, PIECE, PLAIN)).ljust(256)
_MOST_EXPLAINED = 4096  # a longer fill with poison forgets where the poison arose


class Pointer(NamedTuple):
    """A host pointer, a fat pointer, or one under a promise. In a host object the words are offsets."""

    object: Storage | None  # None for a pointer into a space
    words: tuple[int, ...]
    promise: Promise | None = None


class Piece(NamedTuple):
    value: Any
    type: Type
    position: int

    def without_promise(self) -> Piece:
        """A promise travels with a pointer, but is no part of its value."""
        if isinstance(self.value, Pointer) and self.value.promise is not None:
            return self._replace(value=self.value._replace(promise=None))
        return self


class Storage:
    """`states` is None while every byte is plain. `pieces` counts only where the state refers to it."""

    __slots__ = (
        "data", "holds_choice", "live", "name", "pieces", "readonly", "serial", "size", "states", "tables",
        "tagged",
    )  # fmt: skip

    def __init__(self, name: str, data: Zeroed | memoryview, size: int, serial: int = 0) -> None:
        self.name = name
        self.data = data
        self.size = size
        self.serial = serial  # slots count up from 1
        self.live = True
        self.readonly = self.tagged = self.holds_choice = False
        self.states: Zeroed | None = bytearray((UNWRITTEN,)) * size if serial else None
        self.pieces: dict[int, Piece] = {}
        self.tables: dict[str, Zeroed] = {}

    def table(self, name: str) -> Zeroed:
        """A zeroed byte for each of the object's, which grows with it."""
        if name not in self.tables:
            self.tables[name] = zeroed(self.size, len(self.data))
        return self.tables[name]

    def extend(self, amount: int) -> bool:
        """Whether the system had the memory."""
        granted = all(
            commit(each, self.size, self.size + amount) for each in (self.data, *self.tables.values())
        )
        self.size += amount * granted
        return granted

    def _all_states(self) -> Zeroed:
        if self.states is None:
            self.states = self.table("states")
        return self.states

    def _marked(self, at: int, size: int) -> Iterator[tuple[int, int]]:
        """The offset and state of each byte in a range that is not plain."""
        if self.states is not None:
            states = self.states[at : at + size]
            if states.count(PLAIN) != size:
                yield from ((offset, state) for offset, state in enumerate(states, at) if state)

    def mark(self, at: int, state: int, value: Any, type: Type) -> None:
        self._all_states()[at : at + type.size] = bytes((state,)) * type.size
        for position in range(type.size):
            self.pieces[at + position] = Piece(value, type, position)
        self.holds_choice |= isinstance(value, Chosen | AnyNaN)

    def whole(self, at: int, state: int, type: Type) -> Piece | None:
        """The first piece, if these bytes are exactly one value that was stored as `type`."""
        if self.states is None or self.states[at : at + type.size].count(state) != type.size:
            return None
        first = self.pieces[at]
        value = first.without_promise().value
        intact = all(
            self.pieces[at + index].without_promise() == (value, type, index) for index in range(type.size)
        )
        return first if intact else None

    def write(self, at: int, data: bytes) -> None:
        self.data[at : at + len(data)] = data
        if self.states is not None:
            self.states[at : at + len(data)] = bytes(len(data))

    def store(self, at: int, value: Any, type: Type) -> None:
        """`value` is never narrowed to an `int`, because mypyc would then drop its subclass."""
        if isinstance(value, Lanes):
            for place, lane in enumerate(value.lanes):
                self.store(at + place * type.lane.size, lane, type.lane)
        elif isinstance(value, Poison) or type.is_host:
            self.write(at, bytes(type.size))
            self.mark(at, PIECE, value, type)
        elif not isinstance(value, Pointer):
            self.write(at, value.to_bytes(type.size, "little"))
            if value.__class__ is not int:
                self.mark(at, PIECE, value, type)
        else:
            words = (*value.words[:-1], value.words[-1] & (READ | WRITE)) if type.cap else value.words
            self.write(at, b"".join(word.to_bytes(8, "little") for word in words))
            if type.cap and value.words[-1] & TAG:
                self.mark(at, TAGGED, None, type)

    def load(self, at: int, type: Type, origin: Instruction) -> Any:
        """A pointer whose bytes depend on a choice comes back as the `Chosen` of all its bytes."""
        if type.is_host and (stored := self.whole(at, PIECE, type)):
            return stored.value
        if type.is_vector and self.states is not None:
            places = range(at, at + type.size, type.lane.size)
            return vector_of([self.load(each, type.lane, origin) for each in places], type)
        bits, chosen = int.from_bytes(self.data[at : at + type.size], "little"), False
        for offset, state in self._marked(at, type.size):
            if state == UNWRITTEN:
                return Poison(origin, "it reads bytes that hold no value")
            if state == PIECE:
                value = self.pieces[offset].value
                if isinstance(value, Poison):
                    return value
                if isinstance(value, Pointer):
                    return Poison(origin, f"it reads the bytes of a host pointer as {type}")
                chosen = True
        if chosen:
            stored = self.whole(at, PIECE, type)
            return stored.value if stored else Chosen(bits)
        return self.pointer_from(bits, at, type, origin) if type.is_host or type.is_fat else bits

    def pointer_from(self, bits: int, at: int, type: Type, origin: Instruction) -> Any:
        words = [bits >> shift & type.mask for shift in range(0, 8 * type.size, 64)]
        if type.is_host:
            return Poison(origin, f"these bytes were not stored as {type}") if bits else null(type)
        if type.cap:
            words[-1] = words[-1] & (READ | WRITE) | (TAG if self.whole(at, TAGGED, type) else 0)
        return Pointer(None, tuple(words))

    def fill(self, at: int, size: int, value: Any, byte: Type) -> None:
        self.write(at, bytes((0 if isinstance(value, Poison) else value,)) * size)
        if isinstance(value, Poison) and size > _MOST_EXPLAINED:
            self._all_states()[at : at + size] = bytes((UNWRITTEN,)) * size
        elif value.__class__ is not int:
            self._all_states()[at : at + size] = bytes((PIECE,)) * size
            self.pieces.update(dict.fromkeys(range(at, at + size), Piece(value, byte, 0)))
            self.holds_choice |= isinstance(value, Chosen)

    def copy_from(self, at: int, source: Storage, start: int, size: int) -> None:
        states = bytes(size) if source.states is None else source.states[start : start + size]
        pieces = {}
        if PIECE in states:
            pieces = {at + i: source.pieces[start + i] for i, state in enumerate(states) if state == PIECE}
        self.write(at, bytes(source.data[start : start + size]))
        if pieces or UNWRITTEN in states:
            self._all_states()[at : at + size] = states.translate(_WITHOUT_TAGS)
            self.pieces.update(pieces)
            self.holds_choice |= source.holds_choice

    def _is_choice(self, offset: int, state: int) -> bool:
        return state == PIECE and isinstance(self.pieces[offset].value, int)

    def shows_choice(self, at: int, size: int) -> bool:
        if not self.holds_choice or self.states is None:
            return False
        states = self.states
        places = range(at, at + size) if size < len(self.pieces) else self.pieces
        return any(at <= each < at + size and self._is_choice(each, states[each]) for each in places)

    def snapshot(self, at: int, size: int) -> Snapshot:
        unknown = frozenset(
            offset - at
            for offset, state in self._marked(at, size)
            if state != TAGGED and not self._is_choice(offset, state)
        )
        return Snapshot(bytes(self.data[at : at + size]), unknown)


NULL = Storage("null", bytearray(), 0)
NULL.live = False


def null(type: Type) -> Pointer:
    return Pointer(NULL, (0,) * len(type.words))
