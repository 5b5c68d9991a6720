"""A space or a global as the host sees it. What the host may do is the same on every engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from mmap import mmap

from assay.spec.errors import ToolError
from assay.spec.ir.module import PAGE, Module, Region
from assay.spec.ir.types import spell_symbol
from assay.spec.run.outcome import Snapshot
from assay.spec.zeroed import map_again


class Quota:
    """A limit, or None, on the present sizes of one instance's spaces and globals together."""

    def __init__(self, module: Module, limit: int | None, sizes: Callable[[], Iterable[int]]) -> None:
        self.limit = limit
        self._sizes = sizes
        if limit is not None and (initial := sum(each.size for each in module.regions.values())) > limit:
            raise ToolError(f"the module starts with {initial} bytes of memory, and the limit is {limit}")

    def allows(self, amount: int) -> bool:
        return self.limit is None or sum(self._sizes()) + amount <= self.limit


class Memory(ABC):
    """It belongs to one instance. A range outside it is an `IndexError`."""

    pages: memoryview | None = None  # all that is reserved for a shared space, if that may be mapped anew

    def __init__(self, region: Region) -> None:
        self.region = region

    @property
    def name(self) -> str:
        return spell_symbol(self.region.name)

    @property
    def size(self) -> int:
        return len(self._present())

    @abstractmethod
    def _present(self) -> memoryview:
        """The bytes up to the present size."""

    @abstractmethod
    def _store(self, span: slice, data: bytes) -> None: ...

    @abstractmethod
    def _extend(self, amount: int) -> bool:
        """Whether the instance's limit and the system allowed it."""

    def map_pages(self, pages: mmap) -> None:
        """Put shareable pages in place of its own."""
        assert self.pages is not None
        map_again(pages, self.pages)

    def catch_up(self, size: int) -> None:
        """Another instance has used this shared space, and left it this large. No limit applies."""
        self.grow(size - self.size)

    def _span(self, offset: int, size: int) -> slice:
        if not 0 <= offset <= offset + size <= self.size:
            raise IndexError(f"{size} bytes at {offset} are outside {self.name}")
        return slice(offset, offset + size)

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self._present()[self._span(offset, size)])

    def snapshot(self, offset: int, size: int) -> Snapshot:
        return Snapshot(self.read(offset, size))

    def write(self, offset: int, data: bytes) -> None:
        """As an ordinary store: it clears tags."""
        if self.region.readonly:
            raise PermissionError(f"{self.name} is readonly")
        self._store(self._span(offset, len(data)), data)

    def grow(self, amount: int) -> int:
        """The old size, or -1 past `max`, for part of a page if it is paged, or if memory is refused."""
        if amount < 0:
            raise ValueError("a space cannot shrink")
        if self.region.paged and amount % PAGE:
            return -1
        old = self.size
        return old if not amount or (old + amount <= self.region.max and self._extend(amount)) else -1

    def view(self) -> memoryview:
        """The present bytes, without a copy. On a built-in engine it stays valid across growth.

        It is read-only for a readonly or tagged space.
        """
        view = self._present()
        return view.toreadonly() if self.region.readonly or self.region.tagged else view
