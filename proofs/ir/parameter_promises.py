"""The promises of `in` and `out` parameters, which the function can break, and so can the host.

The host gets a pointer by some *route*: as an argument of a call, or from memory that a call can read.
It may keep the pointer, and use it in any later call. What it does is an input that depends on the route
alone, so that two executions meet the same host whichever promises their pointers are under.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from assay.proofs.core.state.execution import State
from assay.proofs.core.state.memory import Address, Piece, address
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, OutsideModel, Sort, Value, below
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth, known
from assay.spec.ir.graph import Direction
from assay.spec.ir.types import Type
from assay.spec.semantics.algebra import is_zero

_MOST_PROMISED_BYTES = 256
_MOST_PLACES = 256


@dataclass(eq=False)
class Promise:
    """The promise of one `in` or `out` parameter. `written` says of each write if it covers an address."""

    direction: Direction
    active: bool = True
    written: list[Callable[[Node], Truth]] = field(default_factory=list)


class _HeldByHost(NamedTuple):
    """Where `truth` holds, the host has a pointer under this promise.

    It got it in the call that began `epoch`, from the argument or the address `place` of `holder`.
    """

    promise: Promise
    truth: Truth
    holder: str
    epoch: Node
    place: Node


class Promises:
    def __init__(self, state: State) -> None:
        self._state = state
        self._a = state.algebra
        self._held_by_host: list[_HeldByHost] = []
        # Wherever a word of a pointer under a promise may start.
        self._places: dict[Object, dict[tuple[int, int], Address]] = {}

    # The function's own accesses.

    def check_access(self, path: Path, pointer: Value, size: Node, write: bool) -> None:
        a, state = self._a, self._state
        for promise, under in pointer.promises.items():
            if not promise.active:
                continue
            if promise.direction is Direction.IN:
                state.undefine(path, a.unless(under, is_zero(a, size, 64)) if write else FALSE)
            elif write:
                promise.written.append(partial(self._covers, path.when(under), pointer.bits, size))
            else:
                state.undefine(path, a.unless(under, self._was_written(promise, pointer.bits, size)))

    def _covers(self, truth: Truth, start: Node, size: Node, at: Node) -> Truth:
        return self._a.both(truth, below(self._a, self._a.graph.subtract(at, start), size))

    def _was_written(self, promise: Promise, at: Node, size: Node) -> Truth:
        a, count = self._a, known(size)
        if count is None or count > _MOST_PROMISED_BYTES:
            raise OutsideModel("it copies a long or unknown range out of an `out` parameter")
        return a.all_of(
            a.any_of(covers(a.graph.add(at, index)) for covers in promise.written) for index in range(count)
        )

    # Pointers in memory.

    def _note(self, holder: Object, at: Address) -> None:
        self._places.setdefault(holder, {})[at.key, at.offset] = at
        if len(self._places[holder]) > _MOST_PLACES:
            raise OutsideModel("it stores or copies an `in` or `out` pointer to too many places")

    def stored(self, holder: Object, at: Address, value: Value, type: Type) -> None:
        """Each word counts, since lowering makes a pointer of each."""
        if type.is_host and any(promise.active for promise in value.promises):
            for low in range(0, type.size, 8):
                self._note(holder, at.moved(low))

    def copied(self, holder: Object, at: Address, size: Node, origin: Object, start: Address) -> None:
        a, contents = self._a, self._state.contents(origin)
        for place in list(self._places.get(origin, {}).values()):
            if below(a, contents.distance(place, start), size) is not FALSE:
                distance = a.graph.subtract(place.word(a), start.word(a))
                self._note(holder, address(a, a.graph.add(at.word(a), distance)))

    def _under(self, pieces: Iterable[Piece], promise: Promise) -> Truth:
        a = self._a
        return a.any_of(a.both(piece.truth, piece.pointer.promises.get(promise, FALSE)) for piece in pieces)

    # External calls.

    def _routes(self, path: Path, arguments: Sequence[Value]) -> Iterator[tuple[Promise, Truth, str, Node]]:
        a, state = self._a, self._state
        for index, argument in enumerate(arguments):
            for promise, under in argument.promises.items() if argument.objects else ():
                yield promise, under, "arguments", a.word(index, 64)
        escaped = state.expose(path, arguments) if self._places else {}
        for holder, places in self._places.items():
            seen = escaped.get(holder, FALSE) if holder.sort is Sort.SLOT else TRUE
            for at in places.values() if holder.live and seen is not FALSE else ():
                starts = [
                    each for each in state.contents(holder).byte(path, at).pieces if not each.position % 8
                ]
                for promise in {promise: None for piece in starts for promise in piece.pointer.promises}:
                    yield promise, a.both(seen, self._under(starts, promise)), state.label(holder), at.word(a)

    def call_host(self, path: Path, arguments: Sequence[Value]) -> None:
        """The call may write any bytes through each pointer that the host has, and then read one.

        That is enough, since nothing counts after the first breach.
        """
        a, state, environment = self._a, self._state, self._state.environment
        epoch = state.epoch.get(path)
        for promise, under, holder, place in self._routes(path, arguments):
            if under is not FALSE:
                self._held_by_host.append(_HeldByHost(promise, path.when(under), holder, epoch, place))
        self._held_by_host = [each for each in self._held_by_host if each.promise.active]
        for promise, truth, holder, *route in self._held_by_host:
            writes = a.both(truth, environment.host_does(f"writes!{holder}", epoch, *route))
            if promise.direction is Direction.IN:
                state.undefine(path, writes)
            else:
                promise.written.append(partial(self._host_writes, path.when(writes), holder, (epoch, *route)))
        for promise, truth, holder, *route in self._held_by_host:
            if promise.direction is Direction.OUT:
                reads = a.both(truth, environment.host_does(f"reads!{holder}", epoch, *route))
                at = a.lookup(f"read!{holder}", (epoch, *route), 64)
                state.undefine(path, a.unless(reads, self._was_written(promise, at, a.word(1, 64))))

    def _host_writes(self, truth: Truth, holder: str, keys: Sequence[Node], at: Node) -> Truth:
        return self._a.both(truth, self._state.environment.host_does(f"written!{holder}", *keys, at))
