"""Counters, and how a hot one reaches Python.

A counter is a stub on the way into a loop or out of a trace:

    stub:   inc [word]; cmp [word], threshold; jl cold
            call hot            ; saves every register, and calls the host with function index 0
            jmp stub
    cold:   ...

The host either lowers the word, or redirects the stub and every jump to it. The words lie in the
context, so code is never written while it runs.
"""

from __future__ import annotations

from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.fragments import Fragment, Label
from assay.fastimpl.x86.link import Patch, jump_at
from assay.fastimpl.x86.linkage import Pinned

HOT_CALL = 0  # no function has this index


def label_at(offset: int) -> Label:
    label = Label()
    label.offset = offset
    return label


def increment(word: int, pinned: Pinned) -> bytes:
    return x.with_immediate(x.ADD, 64, pinned.at(word), 1)


class Counter:
    """`jumps` has the end of each jump that leads to the stub."""

    def __init__(self, word: int, threshold: int, pinned: Pinned) -> None:
        self.word = word
        self.threshold = threshold
        self.failures = 0
        self.jumps: list[int] = []
        self._test = increment(word, pinned) + x.with_immediate(x.CMP, 64, pinned.at(word), threshold)
        self._again = x.short_jump(x.ALWAYS, 0)
        self._test += x.short_jump(x.LESS, len(x.CALL) + len(self._again))
        self.stub = Fragment()

    def start(self, hot: Label) -> Fragment:
        """The stub, to which the caller adds the cold path."""
        size = len(self._test) + len(x.CALL) + len(self._again)
        return self.stub.add(self._test, x.CALL, hot, x.short_jump(x.ALWAYS, -size))

    @property
    def return_offset(self) -> int:
        """Of its call of the hot routine."""
        return self.stub.offset + len(self._test) + len(x.CALL)

    @property
    def cold_offset(self) -> int:
        return self.return_offset + len(self._again)

    def redirect(self, target: int) -> list[Patch]:
        """Stop counting, and go there instead."""
        return [
            jump_at(self.stub.offset, target),
            *(Patch(end - 4, x.int32(target - end)) for end in self.jumps),
        ]

    def backed_off(self) -> int:
        """A value for the word after a failure. It lets at least one run pass."""
        return self.threshold - 2 - (self.failures - 1) ** 2 * (self.threshold // 16)
