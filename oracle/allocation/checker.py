"""Checks a register allocation for all inputs, by running the machine code on the names of values.

The allocator only *claims* things: that an instruction finds a value in a place, that it leaves one
there, and which input a phi takes on an edge. How values get from place to place is read from the
bytes, and so is what each call destroys. The checker follows the set of values that each place is
sure to hold, takes the intersection where paths join, and iterates until nothing changes. Then:

- every claimed place holds its value, and lies within the frame;
- no instruction computes from a register that has neither been claimed nor just been written;
- no claimed register is overwritten before it is read.

It says nothing of whether an instruction computes the right thing.
"""

from collections.abc import Iterator
from heapq import heappop, heappush

from assay.fastimpl.config import Config
from assay.fastimpl.linear.buffer import BIAS
from assay.fastimpl.x86.backend import Record, assemble_module
from assay.fastimpl.x86.fragments import Defines, Fragment, Holds, Renames
from assay.oracle.allocation.effects import FRAME, STACK_POINTER, Effect, effects, spell
from assay.spec.ir.module import Module

_RESERVED = frozenset((STACK_POINTER, 14, 15))  # these may be read unclaimed, unless they are allocated
_EVERY_REGISTER = frozenset(range(FRAME)) - {STACK_POINTER}

Names = dict[int, frozenset[int]]  # by place; one that is absent holds nothing known
Step = tuple[int, Effect | Holds | Defines | Renames]


def _successors(fragment: Fragment) -> list[Fragment]:
    jumps = (fragment.taken, fragment.next, *(fragment.table.targets if fragment.table else ()))
    return [each for each in dict.fromkeys(jumps) if each is not None]


def _steps(fragment: Fragment) -> list[Step]:
    """Notes come before the instruction at their offset."""
    notes = [(at, note) for at, note in fragment.links if isinstance(note, Holds | Defines | Renames)]
    return sorted([*notes, *effects(fragment.code)], key=lambda step: step[0])


def _callee(fragment: Fragment, at: int, call: Effect) -> Fragment | None:
    """None for an indirect call."""
    return next(
        (link for end, link in fragment.links if end == at + call.size and isinstance(link, Fragment)), None
    )


def _destroyed(record: Record, steps: dict[Fragment, list[Step]]) -> dict[Fragment | None, frozenset[int]]:
    """The registers that a call of each function may write, through the functions that it calls too."""
    written: dict[Fragment | None, frozenset[int]] = {None: _EVERY_REGISTER}
    callers: dict[Fragment | None, set[Fragment]] = {}
    for fragments in record.values():
        own: set[int] = set()
        for fragment in fragments:
            for at, step in steps[fragment]:
                if isinstance(step, Effect):
                    own |= step.writes
                    if step.calls:
                        callers.setdefault(_callee(fragment, at, step), set()).add(fragments[0])
        written[fragments[0]] = _EVERY_REGISTER & own
    pending = list(written)
    while pending:
        callee = pending.pop()
        for caller in callers.get(callee, ()):
            if not written[callee] <= written[caller]:
                written[caller] |= written[callee]
                pending.append(caller)
    return written


def _spell_value(value: int) -> str:
    return f"%{value - BIAS}" if value >= BIAS else f"constant {-value}"


class _Function:
    def __init__(
        self,
        fragments: list[Fragment],
        steps: dict[Fragment, list[Step]],
        destroyed: dict[Fragment | None, frozenset[int]],
    ) -> None:
        self._fragments = fragments
        self._steps = steps
        self._destroyed = destroyed
        self._frame_end = FRAME + sum(
            step.lowers for _, step in steps[fragments[0]] if isinstance(step, Effect)
        )
        allocated = {
            step.location for each in fragments for _, step in steps[each] if isinstance(step, Defines)
        }
        self._reserved = _RESERVED - allocated

    def faults(self) -> Iterator[tuple[int, str]]:
        """Each with its offset in the image."""
        position = {fragment: index for index, fragment in enumerate(self._fragments)}
        entering: dict[Fragment, Names] = {self._fragments[0]: {}}
        found: dict[Fragment, list[tuple[int, str]]] = {}
        pending, queued = [0], {0}
        while pending:
            index = heappop(pending)
            queued.remove(index)
            fragment = self._fragments[index]
            names = dict(entering[fragment])
            found[fragment] = list(self._run(fragment, names))
            for successor in _successors(fragment):
                old = entering.get(successor)
                new = names if old is None else _common(old, names)
                if new != old:
                    entering[successor] = new
                    if position[successor] not in queued:
                        queued.add(position[successor])
                        heappush(pending, position[successor])
        for fragment, faults in found.items():
            yield from ((fragment.offset + at, fault) for at, fault in faults)
            yield from ((fragment.offset + at, fault) for at, fault in self._misuses(fragment))

    def _run(self, fragment: Fragment, names: Names) -> Iterator[tuple[int, str]]:
        for at, step in self._steps[fragment]:
            match step:
                case Holds(claims):
                    for place, value in claims:
                        if value not in names.get(place, ()):
                            yield at, f"{spell(place)} may not hold {_spell_value(value)}"
                case Defines(place, value):
                    if value >= BIAS:  # any other copy is from an earlier iteration
                        _forget(names, {value})
                    names[place] = frozenset((value,))
                case Renames(pairs):
                    gained = {
                        place: {phi for phi, value in pairs if value in held} for place, held in names.items()
                    }
                    _forget(names, {phi for phi, _ in pairs})
                    names.update((place, names[place] | phis) for place, phis in gained.items() if phis)
                case Effect():
                    copied = {target: names[source] for target, source in step.copies if source in names}
                    if STACK_POINTER in step.writes:
                        names.clear()
                    for place in self._destroyed[_callee(fragment, at, step)] if step.calls else step.writes:
                        names.pop(place, None)
                    names.update(copied)

    def _misuses(self, fragment: Fragment) -> Iterator[tuple[int, str]]:
        """The faults that show within one instruction's code, whatever the places hold."""
        usable: set[int] | None = None  # nothing is known before the first claims
        unread: set[int] = set()
        claimed_at = -1  # a move there is the program's own access, whose offset may be anything
        for at, step in self._steps[fragment]:
            if isinstance(step, Holds):
                claimed_at = at
                unread = {place for place, _ in step.claims}
                usable = unread | self._reserved
                yield from (
                    (at, f"{spell(place)} is outside the frame")
                    for place in unread
                    if place >= self._frame_end
                )
            elif isinstance(step, Effect):
                if usable is None:
                    continue
                beyond = at != claimed_at and any(
                    place >= self._frame_end for pair in step.copies for place in pair
                )
                if beyond and _successors(fragment):  # a return passes results above the frame
                    yield at, "a move reaches outside the frame"
                unread = set() if step.calls else unread - step.reads - step.cancels
                for place in sorted(unread & step.writes & _EVERY_REGISTER):
                    yield at, f"{spell(place)} is overwritten before it is read"
                if step.copies:
                    carried = {
                        target for target, source in step.copies if source in usable or source >= FRAME
                    }
                    usable = usable - step.writes | carried
                else:
                    for place in sorted(step.reads - usable):
                        yield at, f"{spell(place)} is read, but was not allocated to this instruction"
                    usable |= step.writes


def _forget(names: Names, values: set[int]) -> None:
    names.update([(place, held - values) for place, held in names.items() if not held.isdisjoint(values)])


def _common(first: Names, second: Names) -> Names:
    return {
        place: both for place, held in first.items() if (both := held.intersection(second.get(place, ())))
    }


def check_record(record: Record) -> list[str]:
    """The faults in the code that `assemble_module` recorded. There should be none."""
    steps = {fragment: _steps(fragment) for fragments in record.values() for fragment in fragments}
    destroyed = _destroyed(record, steps)
    return [
        f"{name}, at {offset:#x}: {fault}"
        for name, fragments in record.items()
        for offset, fault in _Function(fragments, steps, destroyed).faults()
    ]


def check_module(lowered: Module, config: Config) -> list[str]:
    """Assemble a lowered module, and give the faults of its allocation."""
    record: Record = {}
    assemble_module(lowered, config, record)
    return check_record(record)
