"""The machine's state along some of its paths, and the merging of those that meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from assay.proofs.certify.machine.word_memory import WordMemory, merged
from assay.proofs.certify.x86.cpu import Cpu, either_flags
from assay.proofs.core.state.paths import Path, join
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Node


class Exit(Enum):
    """Why the code must now leave, with no further effect."""

    ABORTED = "an external call ended the run"
    OVERFLOW = "the stack's limit was reached"
    UNWOUND = "a callee ended the run"


class Frame(NamedTuple):
    """A call in progress. Frames decide only when paths merge and when a recursion is cut off."""

    routine: int
    site: int  # in the caller


@dataclass
class Thread:
    """Offsets in the stack count from the stack pointer at the entry."""

    path: Path
    cpu: Cpu
    stack: WordMemory
    words: WordMemory
    unwind: Node
    room: int  # the depth that is known to be above the stack's limit
    at: int
    frames: tuple[Frame, ...]
    top: int = 0  # the stack pointer
    exit: Exit | None = None
    rounds: dict[tuple[int, int], tuple[int, Path]] = field(default_factory=dict)  # by depth and loop header

    def fork(self, path: Path) -> Thread:
        cpu, stack, words = self.cpu.copy(), self.stack.copy(), self.words.copy()
        return replace(self, path=path, cpu=cpu, stack=stack, words=words, rounds=dict(self.rounds))

    @property
    def place(self) -> tuple[object, ...]:
        """Only threads at one place merge."""
        return self.at, self.frames, self.top, self.exit, self.cpu.backwards


def merge(a: Terms, threads: Sequence[Thread]) -> Thread:
    if len(threads) == 1:
        return threads[0]
    path, selectors = join([each.path for each in threads])
    threads, conditions = [threads[at] for at in selectors], list(selectors.values())
    flags, rounds = threads[-1].cpu.flags, dict[tuple[int, int], tuple[int, Path]]()
    for condition, each in zip(conditions[-2::-1], threads[-2::-1], strict=True):
        flags = either_flags(a, condition, each.cpu.flags, flags)
    for each in threads:
        rounds |= {
            loop: made
            for loop, made in each.rounds.items()
            if loop not in rounds or made[0] > rounds[loop][0]
        }
    columns = zip(*(each.cpu.words for each in threads), strict=True)
    return replace(
        threads[0],
        path=path,
        cpu=Cpu([merged(a, conditions, column) for column in columns], flags, threads[0].cpu.backwards),
        stack=WordMemory.merged(a, conditions, [each.stack for each in threads]),
        words=WordMemory.merged(a, conditions, [each.words for each in threads]),
        unwind=merged(a, conditions, [each.unwind for each in threads]),
        room=min(each.room for each in threads),
        rounds=rounds,
    )
