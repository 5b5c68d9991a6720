"""Machine code before it has addresses: straight runs of bytes, and what they refer to."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from assay.fastimpl.x86.encode import ALWAYS
from assay.spec.abi.image import TrapSite


class Label:
    """A place in the image. The linker sets `offset`."""

    __slots__ = ("offset",)

    def __init__(self) -> None:
        self.offset = -1


class Table(Label):
    """A jump table: the 32-bit distance from itself to each target."""

    __slots__ = ("targets",)

    def __init__(self, targets: list[Fragment]) -> None:
        super().__init__()
        self.targets = targets


class SlowCheck(NamedTuple):
    """The exact check of `size` bytes at `register + offset` in the guarded space. It jumps back."""

    register: int
    offset: int
    size: int
    site: TrapSite


class MayFault(NamedTuple):
    """The last access before here may touch a guard page."""

    site: TrapSite


class Volatile:
    """Marks the start of an instruction that makes a volatile access."""


class Holds(NamedTuple):
    """The next instructions read these values, each from its location."""

    claims: tuple[tuple[int, int], ...]


class Defines(NamedTuple):
    """The instructions before have computed this value into this location."""

    location: int
    value: int


class Renames(NamedTuple):
    """An edge ends here: each phi takes the value of its input."""

    pairs: tuple[tuple[int, int], ...]


Note = Holds | Defines | Renames  # only for the checker of allocations
# A label, a trap or a slow check is the target of the 32-bit distance that ends at the link's position.
Link = Label | TrapSite | SlowCheck | MayFault | Volatile | Note


class Fragment(Label):
    """After `code`, control goes to `taken` if `condition` holds, and otherwise to `next`.

    Without a `next` the code ends in a jump of its own, through `table` if it has one.
    """

    __slots__ = ("aligned", "code", "condition", "links", "next", "table", "taken")

    def __init__(self, code: bytes = b"", next: Fragment | None = None) -> None:
        self.offset = -1
        self.code = code
        self.links: Sequence[tuple[int, Link]] = ()  # by position, in order
        self.next = next
        self.condition = ALWAYS
        self.taken: Fragment | None = None
        self.table: Table | None = None
        self.aligned = False

    def branch(self, condition: int, taken: Fragment, otherwise: Fragment) -> Fragment:
        self.condition, self.taken, self.next = condition, taken, otherwise
        return self

    def add(self, *parts: bytes | Link) -> Fragment:
        """Append code, forwards. A link follows the instruction that it belongs to."""
        for part in parts:
            if isinstance(part, bytes):
                self.code += part
            else:
                self.links = (*self.links, (len(self.code), part))
        return self


class Writer:
    """Collects one fragment's code backwards: each piece runs before those already emitted."""

    __slots__ = ("_links", "_pieces", "emit")

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._links: list[tuple[int, Link]] = []
        self.emit = self._pieces.append

    def link(self, target: Link) -> None:
        """Belongs to the end of the next piece, which is the start of the last."""
        self._links.append((len(self._pieces), target))

    def close(self, fragment: Fragment) -> None:
        pieces, links = self._pieces, self._links
        fragment.code = b"".join(reversed(pieces))
        if links:
            size, after = len(fragment.code), list(accumulate(map(len, pieces), initial=0))
            fragment.links = [(size - after[index], target) for index, target in reversed(links)]
            links.clear()
        pieces.clear()
