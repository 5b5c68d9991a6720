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

from assay.proofs.algebra.symbolic import FALSE, TRUE, Expr
from assay.proofs.execution.memory import Address, Piece, address
from assay.proofs.execution.paths import Path
from assay.proofs.execution.state import State
from assay.proofs.execution.values import (
    Object,
    OutsideModel,
    Sort,
    Value,
    Word,
    add,
    below,
    number_of,
    subtract,
)
from assay.spec.ir.graph import Direction
from assay.spec.ir.types import Type
from assay.spec.semantics.algebra import is_zero

_MOST_PROMISED_BYTES = 256
_MOST_PLACES = 256


@dataclass(eq=False)
class Loan:
    """The promise of one `in` or `out` parameter. `written` says of each write if it covers an address."""

    direction: Direction
    active: bool = True
    written: list[Callable[[Word], Expr]] = field(default_factory=list)


class _Lent(NamedTuple):
    """Where `truth` holds, the host has a pointer under this loan.

    It got it in the call that began `epoch`, from the argument or the address `place` of `holder`.
    """

    loan: Loan
    truth: Expr
    holder: str
    epoch: Word
    place: Word


class Loans:
    def __init__(self, state: State) -> None:
        self._state = state
        self._a = state.algebra
        self._lent: list[_Lent] = []
        # Wherever a word of a pointer under a loan may start.
        self._places: dict[Object, dict[tuple[int, int], Address]] = {}

    # The function's own accesses.

    def honour(self, path: Path, pointer: Value, size: Word, write: bool) -> None:
        a, state = self._a, self._state
        for loan, under in pointer.loans.items():
            if not loan.active:
                continue
            if loan.direction is Direction.IN:
                state.undefine(path, a.unless(under, is_zero(a, size, 64)) if write else FALSE)
            elif write:
                loan.written.append(partial(self._covers, path.when(under), pointer.bits, size))
            else:
                state.undefine(path, a.unless(under, self._was_written(loan, pointer.bits, size)))

    def _covers(self, truth: Expr, start: Word, size: Word, at: Word) -> Expr:
        return self._a.both(truth, below(self._a, subtract(self._a, at, start), size))

    def _was_written(self, loan: Loan, at: Word, size: Word) -> Expr:
        a, count = self._a, number_of(self._a, size)
        if count is None or count > _MOST_PROMISED_BYTES:
            raise OutsideModel("it copies a long or unknown range out of an `out` parameter")
        return a.all_of(
            a.any_of(covers(add(a, at, index)) for covers in loan.written) for index in range(count)
        )

    # Pointers in memory.

    def _note(self, holder: Object, at: Address) -> None:
        self._places.setdefault(holder, {})[at.key, at.offset] = at
        if len(self._places[holder]) > _MOST_PLACES:
            raise OutsideModel("it stores or copies an `in` or `out` pointer to too many places")

    def stored(self, holder: Object, at: Address, value: Value, type: Type) -> None:
        """Each word counts, since lowering makes a pointer of each."""
        if type.is_host and any(loan.active for loan in value.loans):
            for low in range(0, type.size, 8):
                self._note(holder, at.moved(low))

    def copied(self, holder: Object, at: Address, size: Word, origin: Object, start: Address) -> None:
        a, contents = self._a, self._state.contents(origin)
        for place in list(self._places.get(origin, {}).values()):
            if below(a, contents.distance(place, start), size) is not FALSE:
                distance = subtract(a, place.word(a), start.word(a))
                self._note(holder, address(a, add(a, at.word(a), distance)))

    def _under(self, pieces: Iterable[Piece], loan: Loan) -> Expr:
        a = self._a
        return a.any_of(a.both(piece.truth, piece.pointer.loans.get(loan, FALSE)) for piece in pieces)

    # External calls.

    def _routes(self, path: Path, arguments: Sequence[Value]) -> Iterator[tuple[Loan, Expr, str, Word]]:
        a, state = self._a, self._state
        for index, argument in enumerate(arguments):
            for loan, under in argument.loans.items() if argument.objects else ():
                yield loan, under, "arguments", a.word(index, 64)
        escaped = state.expose(path, arguments) if self._places else {}
        for holder, places in self._places.items():
            seen = escaped.get(holder, FALSE) if holder.sort is Sort.SLOT else TRUE
            for at in places.values() if holder.live and seen is not FALSE else ():
                starts = [
                    each for each in state.contents(holder).byte(path, at).pieces if not each.position % 8
                ]
                for loan in {loan: None for piece in starts for loan in piece.pointer.loans}:
                    yield loan, a.both(seen, self._under(starts, loan)), state.label(holder), at.word(a)

    def lend(self, path: Path, arguments: Sequence[Value]) -> None:
        """The call may write any bytes through each pointer that the host has, and then read one.

        That is enough, since nothing counts after the first breach.
        """
        a, state, world = self._a, self._state, self._state.world
        epoch = state.epoch.get(path)
        for loan, under, holder, place in self._routes(path, arguments):
            if under is not FALSE:
                self._lent.append(_Lent(loan, path.when(under), holder, epoch, place))
        self._lent = [each for each in self._lent if each.loan.active]
        for loan, truth, holder, *route in self._lent:
            writes = a.both(truth, world.does(f"writes!{holder}", epoch, *route))
            if loan.direction is Direction.IN:
                state.undefine(path, writes)
            else:
                loan.written.append(partial(self._host_writes, path.when(writes), holder, (epoch, *route)))
        for loan, truth, holder, *route in self._lent:
            if loan.direction is Direction.OUT:
                reads = a.both(truth, world.does(f"reads!{holder}", epoch, *route))
                at = a.lookup(f"read!{holder}", (epoch, *route), 64)
                state.undefine(path, a.unless(reads, self._was_written(loan, at, a.word(1, 64))))

    def _host_writes(self, truth: Expr, holder: str, keys: Sequence[Word], at: Word) -> Expr:
        return self._a.both(truth, self._state.world.does(f"written!{holder}", *keys, at))
