"""An access to memory: the checks that trap, then the conditions whose breach is undefined behaviour."""

from collections.abc import Callable
from functools import cache
from typing import Any

from assay.spec.interpreter.storage import NULL, UNWRITTEN, Storage
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Loan, Pointer, Poison, Stop, in_force
from assay.spec.ir.types import I64, Type
from assay.spec.ops.opcode import Form, Op
from assay.spec.semantics import pointers
from assay.spec.semantics.algebra import Step
from assay.spec.semantics.concrete import CONCRETE, Code, Failure, function_of, parameters

Checker = Callable[..., Failure | None]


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


def _contents(storage: Storage, at: int, size: int) -> list[object]:
    """Per byte, something that is equal exactly when a load could not tell the difference."""
    found: list[object] = list(storage.data[at : at + size])
    for index, state in enumerate(b"" if storage.states is None else storage.states[at : at + size]):
        if state:
            piece = storage.pieces.get(at + index)
            found[index] = (found[index], state, None if state == UNWRITTEN else piece)
    return found


def change(thread: Thread, storage: Storage, at: int, size: int, write: Callable[[], None]) -> None:
    """Perform a write, holding it against the invariant loads of this run."""
    if not (thread.tracks_changes and thread.frames):
        write()
        return
    before = _contents(storage, at, size)
    write()
    after = _contents(storage, at, size)
    changed = {at + index for index in range(size) if before[index] != after[index]}
    if not changed.isdisjoint(thread.invariant.get(storage, ())):
        raise Stop(None, "it changes bytes that an invariant load has read")
    thread.changed.setdefault(storage, set()).update(changed)


def promise_invariant(thread: Thread, storage: Storage, at: int, size: int) -> None:
    offsets = range(at, at + size)
    if not thread.changed.get(storage, set()).isdisjoint(offsets):
        raise Stop(None, "the bytes of an invariant load have changed during the run")
    thread.invariant.setdefault(storage, set()).update(offsets)
