"""An access to memory: the checks that trap, then the conditions whose breach is undefined behaviour."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from assay.spec.interpreter.storage import (
    CHANGED,
    INVARIANT,
    NULL,
    PIECE,
    TAGGED,
    UNWRITTEN,
    Piece,
    Pointer,
    Storage,
)
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Poison, Promise, Stop, in_force
from assay.spec.ir.types import I64, Type
from assay.spec.ops.opcode import Form, Op
from assay.spec.semantics import pointers
from assay.spec.semantics.algebra import Step
from assay.spec.semantics.concrete import CONCRETE, Code, Failure, function_of, parameters

Checker = Callable[..., Failure | None]

_ZERO_OR_ONE = b"\0".ljust(256, b"\1")
_IS_UNWRITTEN = bytes(state == UNWRITTEN for state in range(256))
# What of a byte has changed, or is promised not to. `_CHOICE` is a value that another choice might change.
_VALUE, _TAG, _CHOICE = 1, 2, 4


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
) -> tuple[Storage, int, Promise | None]:
    """Where a pointer leads, once its checks have passed."""
    if isinstance(pointer, Poison):
        raise Stop(None, "the address is poison", pointer)
    object, words, promise = pointer if isinstance(pointer, Pointer) else (None, (pointer,), None)
    storage = object or space
    assert storage is not None
    if failure := check(size, storage.size, *words):
        raise Stop(*failure)
    return storage, words[0], promise


def permit(
    thread: Thread, storage: Storage, at: int, promise: Promise | None, size: int, write: bool
) -> None:
    if not storage.live:
        raise Stop(None, "the pointer is null" if storage is NULL else f"{storage.name} no longer exists")
    if at + size > storage.size:
        raise Stop(None, f"the access is outside {storage.name}, which has {storage.size} bytes")
    if storage.serial < thread.pure_floor:
        raise Stop(None, f"a pure function accesses {storage.name}, which is not one of its own slots")
    if promise is not None and size and (promise := in_force(promise)):
        _honour(promise, range(at, at + size), write)


def _honour(promise: Promise, offsets: range, write: bool) -> None:
    out = promise.out
    if not write:
        if out is not None and not out.written.issuperset(offsets):
            raise Stop(None, "it reads through an `out` parameter before writing there")
    elif promise.forbids_writes:
        raise Stop(None, "it writes through an `in` parameter")
    while write and out is not None and not out.written.issuperset(offsets):
        out.written.update(offsets)
        out = out.outer and out.outer.out


def _number(data: bytes | bytearray | memoryview) -> int:
    """So that one operator works on every byte of a range."""
    return int.from_bytes(data, "little")


class _Contents(NamedTuple):
    """Of a range. But for `choices`, equal at a byte exactly when a load could not tell the difference."""

    data: int
    poison: int
    pointers: dict[int, Piece]  # by the place in the range
    tags: dict[int, Piece]
    choices: set[int]


def _contents(storage: Storage, at: int, size: int) -> _Contents:
    states = b"" if storage.states is None else storage.states[at : at + size]

    def pieces(kind: int) -> dict[int, Piece]:
        if kind not in states:
            return {}
        return {i: storage.pieces[at + i] for i, state in enumerate(states) if state == kind}

    poison, pointers, choices = bytearray(states.translate(_IS_UNWRITTEN)), {}, set()
    for place, piece in pieces(PIECE).items():
        if isinstance(piece.value, Poison):
            poison[place] = 1
        elif isinstance(piece.value, Pointer):
            pointers[place] = piece.without_promise()
        else:
            choices.add(place)
    data = _number(storage.data[at : at + size])
    return _Contents(data, _number(poison), pointers, pieces(TAGGED), choices)


def _changes(before: _Contents, after: _Contents, size: int) -> int:
    """A byte of flags for each of the range."""
    bits = before.data ^ after.data | before.poison ^ after.poison
    differs = bytearray(bits.to_bytes(size, "little").translate(_ZERO_OR_ONE))
    for flag, old, new in ((_VALUE, before.pointers, after.pointers), (_TAG, before.tags, after.tags)):
        for place in old.keys() | new.keys():
            if old.get(place) != new.get(place):
                differs[place] |= flag
    for place in before.choices | after.choices:
        differs[place] |= _CHOICE
    return _number(differs)


def _hold(thread: Thread, clashes: int, size: int, breach: str) -> None:
    """`clashes` has the flags that are both changed and promised."""
    kinds = set(clashes.to_bytes(size, "little"))
    thread.marked |= any(kind & _CHOICE for kind in kinds)
    if kinds - {0, _CHOICE}:
        raise Stop(None, breach)


def _mark(storage: Storage, table: str, span: slice, flags: int) -> None:
    marks = storage.table(table)
    marks[span] = (flags | _number(marks[span])).to_bytes(span.stop - span.start, "little")


def change(thread: Thread, storage: Storage, at: int, size: int, write: Callable[[], None]) -> None:
    """Perform a write, holding it against the invariant loads of this run."""
    if not (thread.tracks_changes and thread.frames):
        write()
        return
    before = _contents(storage, at, size)
    write()
    changes, span = _changes(before, _contents(storage, at, size), size), slice(at, at + size)
    if clashes := changes & _number(storage.table(INVARIANT)[span]):
        _hold(thread, clashes, size, "it changes bytes that an invariant load has read")
    _mark(storage, CHANGED, span, changes)


def promise_invariant(thread: Thread, storage: Storage, at: int, type: Type) -> None:
    """Only the load of a capability reads tags."""
    span = slice(at, at + type.size)
    read = _number(bytes((_VALUE | _CHOICE | _TAG * type.cap,)) * type.size)
    if clashes := read & _number(storage.table(CHANGED)[span]):
        _hold(thread, clashes, type.size, "the bytes of an invariant load have changed during the run")
    _mark(storage, INVARIANT, span, read)
