"""What runs an image: the real processor, or an emulated one.

A machine only maps memory and executes the trampoline. Everything that the ABI says is carried out,
and checked, once for all machines, by `instance.py`.
"""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from assay.spec.abi.image import Image
from assay.spec.ir.module import PAGE, Module
from assay.spec.run.outcome import Ending
from assay.spec.zeroed import zeroed_pages


class Stopped(Exception):
    """The code did not come back over the trampoline: `CRASH` for a fault, `NO_FUEL` for a spent budget."""

    def __init__(self, ending: Ending, reason: str) -> None:
        super().__init__(reason)
        self.ending = ending
        self.reason = reason


class RawAccess(NamedTuple):
    write: bool
    size: int
    address: int


class Processor(Protocol):
    """A stack, with the code and one context in reach. An instance holds it during its outermost call."""

    stack: memoryview
    stack_address: int
    stack_limit: int  # the lowest address for frames; the slack lies below it
    trampoline_address: int
    code_address: int
    context_address: int
    volatile: list[RawAccess]  # since the caller last emptied it

    def expose(self, data: memoryview) -> int:
        """Put a caller's bytes in reach until `release`, and give their address."""

    def cross(self, link: int, frame: int) -> None:
        """Call the trampoline with these two addresses. May raise `Stopped`."""

    def release(self) -> None: ...


class LoadedCode(Protocol):
    def borrow(self, context: mmap.mmap, stack_bytes: int) -> Processor: ...

    def patch(self, image: Image, changes: Sequence[tuple[int, bytes]]) -> None:
        """Write bytes at offsets, while none of the code is running. `image` now describes it."""


class Machine(Protocol):
    @property
    def sees_volatile(self) -> bool: ...

    def load(self, module: Module, image: Image, room: int = 0) -> LoadedCode:
        """The code may grow by `room` bytes."""


def whole_pages(size: int) -> int:
    return max(size + -size % PAGE, PAGE)


def pages(size: int) -> mmap.mmap:
    """At least so many zeroed bytes, freed with their last reference."""
    return zeroed_pages(whole_pages(size))
