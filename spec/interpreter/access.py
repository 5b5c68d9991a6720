"""An access to memory: the checks that trap, then the conditions whose breach is undefined behaviour."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from assay.spec.interpreter.storage import NULL, PIECE, TAGGED, Piece, Storage
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Loan, Pointer, Poison, Stop, in_force
from assay.spec.ir.types import I64, Type
from assay.spec.ops.opcode import Form, Op
from assay.spec.semantics import pointers
from assay.spec.semantics.algebra import Step
from assay.spec.semantics.concrete import CONCRETE, Code, Failure, function_of, parameters
from assay.spec.zeroed import Zeroed, zeroed

Checker = Callable[..., Failure | None]

_ZERO_OR_ONE = b"\0".ljust(256, b"\1")


@cache
def checker(op: Op, type: Type, write: bool, readonly: bool) -> Checker:
    """A function of the access's size, the space's size and the pointer's words."""
    params = parameters(2 + len(type.words))
    step = Step(CONCRETE, Form(op, I64))
    size, space_size, *words = params
    pointers.check_access(step, type, words, size, write=write, readonly=readonly, space_size=space_size)
    return function_of(params, step.faults, Code("None"))


def checked(
    check: Checker, pointer: Any, space: Storage | None, size: int
) -> tuple[Storage, int, Loan | None]:
    """Where a pointer leads, once its checks have passed."""
    if isinstance(pointer, Poison):
        raise Stop(None, "the address is poison", pointer)
    object, words, loan = pointer if isinstance(pointer, Pointer) else (None, (pointer,), None)
    storage = object or space
    assert storage is not None
    if failure := check(size, storage.size, *words):
        raise Stop(*failure)
    return storage, words[0], loan


def permit(thread: Thread, storage: Storage, at: int, loan: Loan | None, size: int, write: bool) -> None:
    if not storage.live:
        raise Stop(None, "the pointer is null" if storage is NULL else f"{storage.name} no longer exists")
    if at + size > storage.size:
        raise Stop(None, f"the access is outside {storage.name}, which has {storage.size} bytes")
    if storage.serial < thread.pure_floor:
        raise Stop(None, f"a pure function accesses {storage.name}, which is not one of its own slots")
    if loan is not None and size and (loan := in_force(loan)):
        _honour(loan, range(at, at + size), write)


def _honour(loan: Loan, offsets: range, write: bool) -> None:
    out = loan.out
    if not write:
        if out is not None and not out.written.issuperset(offsets):
            raise Stop(None, "it reads through an `out` parameter before writing there")
    elif loan.forbids_writes:
        raise Stop(None, "it writes through an `in` parameter")
    while write and out is not None and not out.written.issuperset(offsets):
        out.written.update(offsets)
        out = out.outer and out.outer.out


def _number(data: bytes | bytearray | memoryview) -> int:
    """So that one operator works on every byte of a range."""
    return int.from_bytes(data, "little")


class _Contents(NamedTuple):
    """Of a range: equal at a byte exactly when a load could not tell the difference."""

    data: int
    states: int
    pieces: dict[int, Piece]  # by the place in the range


def _contents(storage: Storage, at: int, size: int) -> _Contents:
    states = b"" if storage.states is None else storage.states[at : at + size]
    pieces = {}
    if PIECE in states or TAGGED in states:
        pieces = {i: storage.pieces[at + i] for i, state in enumerate(states) if state in (PIECE, TAGGED)}
    return _Contents(_number(storage.data[at : at + size]), _number(states), pieces)


def _changes(before: _Contents, after: _Contents, size: int) -> int:
    """A byte for each of the range, 1 if it differs."""
    differs = bytearray((before.data ^ after.data | before.states ^ after.states).to_bytes(size, "little"))
    for place, piece in before.pieces.items():
        differs[place] |= after.pieces.get(place) != piece
    return _number(differs.translate(_ZERO_OR_ONE))


def _flags(table: dict[Storage, Zeroed], storage: Storage) -> Zeroed:
    if storage not in table:
        table[storage] = zeroed(len(storage.data))
    return table[storage]


def change(thread: Thread, storage: Storage, at: int, size: int, write: Callable[[], None]) -> None:
    """Perform a write, holding it against the invariant loads of this run."""
    if not (thread.tracks_changes and thread.frames):
        write()
        return
    before = _contents(storage, at, size)
    write()
    changes, span = _changes(before, _contents(storage, at, size), size), slice(at, at + size)
    if storage in thread.invariant and changes & _number(thread.invariant[storage][span]):
        raise Stop(None, "it changes bytes that an invariant load has read")
    changed = _flags(thread.changed, storage)
    changed[span] = (changes | _number(changed[span])).to_bytes(size, "little")


def promise_invariant(thread: Thread, storage: Storage, at: int, size: int) -> None:
    span = slice(at, at + size)
    if storage in thread.changed and any(thread.changed[storage][span]):
        raise Stop(None, "the bytes of an invariant load have changed during the run")
    _flags(thread.invariant, storage)[span] = b"\1" * size
