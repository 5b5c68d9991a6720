"""An instance's context as the host sees it: its spaces and globals, and whether the rest is intact."""

from __future__ import annotations

from assay.spec.abi.layout import GAP, Layout
from assay.spec.abi.machine import pages
from assay.spec.ir.module import Module, Region
from assay.spec.run.memory import Memory

CANARY = bytes(range(0x81, 0x81 + GAP))
_MOST_SCANNED = 1 << 16  # of the room that a space has yet to grow into


class RegionMemory(Memory):
    def __init__(self, context: memoryview, layout: Layout, region: Region) -> None:
        super().__init__(region)
        place = layout.regions[region.name]
        self.start = place.start
        self.room = context[place.start : place.start + place.reserved]
        self._shadow = None if place.shadow is None else context[place.shadow : place.shadow + place.reserved]
        self._size = context[place.size_word : place.size_word + 8].cast("Q")
        self._size[0] = region.size
        for data in region.data:
            self.room[data.offset : data.offset + len(data.payload)] = data.payload

    def _present(self) -> memoryview:
        return self.room[: self._size[0]]

    def _store(self, span: slice, data: bytes) -> None:
        self.room[span] = data
        if self._shadow is not None:
            self._shadow[span] = bytes(len(data))

    def _extend(self, amount: int) -> None:
        self._size[0] += amount

    def damage(self) -> str | None:
        size = self._size[0]
        if not self.region.size <= size <= len(self.room):
            return f"the code set the size of {self.name} to {size}"
        for part in (self.room, self._shadow):
            beyond = b"" if part is None else bytes(part[size : size + _MOST_SCANNED])
            if beyond != bytes(len(beyond)):
                return f"the code wrote past the present size of {self.name}"
        return None


def gaps(layout: Layout) -> list[range]:
    """The offsets that belong to nothing. Each gap has at least `GAP` bytes."""
    used = [(0, layout.header_size)]
    for place in layout.regions.values():
        used += [
            (start, start + place.reserved) for start in (place.start, place.shadow) if start is not None
        ]
    used.sort()
    starts = [start for start, _ in used[1:]] + [layout.size]
    return [range(end, start) for (_, end), start in zip(used, starts, strict=True)]


class Context:
    """Fresh memory for one instance. If `guarded`, every gap is filled with a canary."""

    def __init__(self, module: Module, layout: Layout, guarded: bool) -> None:
        self.pages = pages(layout.size)
        view = memoryview(self.pages)
        self.header = view[: layout.header_size].cast("Q")
        self.regions = {name: RegionMemory(view, layout, region) for name, region in module.regions.items()}
        self._canaries = []
        for gap in gaps(layout) if guarded else ():
            view[gap.start : gap.stop] = pattern = (CANARY * 2)[: len(gap)]
            self._canaries.append((gap, pattern))

    def damage(self) -> str | None:
        """A trace of a stray write, if there is one."""
        for gap, pattern in self._canaries:
            if self.pages[gap.start : gap.stop] != pattern:
                return f"the code wrote between regions, at offsets {gap.start}..{gap.stop} of the context"
        return next(filter(None, (memory.damage() for memory in self.regions.values())), None)
