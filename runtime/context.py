"""An instance's context as the host sees it: its spaces and globals, and whether the rest is intact."""

from __future__ import annotations

import mmap

from assay.runtime.machine import whole_pages
from assay.spec.abi.layout import GAP, GUARDED_BEFORE, Layout, Placement
from assay.spec.ir.module import PAGE, Module, Region
from assay.spec.run.memory import Memory, Quota
from assay.spec.zeroed import commit, protect, reserved_pages

CANARY = bytes(range(0x81, 0x81 + GAP))
_MOST_SCANNED = 1 << 16  # of the room that a space has yet to grow into


class _Growth:
    """Hands out the bytes that spaces grow into. Under a quota, only one space has any in advance."""

    def __init__(self, module: Module, layout: Layout, pages: mmap.mmap, limit: int | None) -> None:
        self._pages = pages
        self._header = header = memoryview(pages)[: layout.header_size].cast("Q")
        self.paged = layout.regions[layout.paged] if layout.paged else None
        places = layout.regions.values()
        self.places = {each.withheld_word: each for each in places if each.withheld_word is not None}
        self._quota = Quota(module, limit, lambda: (header[each.size_word // 8] for each in places))

    def commit(self, place: Placement, start: int, end: int) -> bool:
        return all(commit(self._pages, at + start, at + end) for at in (place.start, place.shadow) if at)

    def withhold_all(self) -> None:
        for word, place in self.places.items():
            self._header[word // 8] = place.reserved - self._header[place.size_word // 8]

    def grant(self, word: int, spare: int) -> bool:
        """Whether the space with this withheld word may now grow until `spare` bytes remain."""
        place, header = self.places[word], self._header
        size, wanted = header[place.size_word // 8], place.reserved - spare
        if self._quota.limit is not None:
            self.withhold_all()
        ahead = () if place is self.paged else (min(wanted + wanted // 8 + PAGE, place.reserved),)
        for end in (*ahead, wanted):
            if self._quota.allows(end - size) and self.commit(place, size, end):
                header[word // 8] = place.reserved - end
                if place is self.paged:  # it has grown, even if the run ends before the code says so
                    header[place.size_word // 8] = end
                return True
        return False


class RegionMemory(Memory):
    def __init__(self, context: memoryview, place: Placement, region: Region, growth: _Growth) -> None:
        super().__init__(region)
        self.start = place.start
        self.room = context[place.start : place.start + place.reserved]
        self._shadow = None if place.shadow is None else context[place.shadow : place.shadow + place.reserved]
        self._size = context[place.size_word : place.size_word + 8].cast("Q")
        self._size[0] = region.size
        self.pages = context[place.start : place.end] if region.shared else None
        self._place = place
        self._growth = growth
        self._context = context
        self._guard()
        if not growth.commit(place, 0, region.size):
            raise MemoryError
        for data in region.data:
            self.room[data.offset : data.offset + len(data.payload)] = data.payload

    def _guard(self) -> None:
        place = self._place
        ranges = ((place.start - GUARDED_BEFORE, place.start), (place.start + self._size[0], place.end))
        if place is self._growth.paged and not all(protect(self._context, *each, 0) for each in ranges):
            raise MemoryError

    def map_pages(self, pages: mmap.mmap) -> None:
        super().map_pages(pages)
        self._guard()

    def _present(self) -> memoryview:
        return self.room[: self._size[0]]

    def _store(self, span: slice, data: bytes) -> None:
        self.room[span] = data
        if self._shadow is not None:
            self._shadow[span] = bytes(len(data))

    def _extend(self, amount: int) -> bool:
        assert self._place.withheld_word is not None
        size = self._size[0]
        granted = self._growth.grant(self._place.withheld_word, len(self.room) - size - amount)
        self._size[0] = size + amount * granted
        return granted

    def catch_up(self, size: int) -> None:
        if size > self._size[0]:
            if not self._growth.commit(self._place, self._size[0], size):
                raise MemoryError
            self._size[0] = size
            self._growth.withhold_all()

    def damage(self) -> str | None:
        size = self._size[0]
        if not self.region.size <= size <= len(self.room):
            return f"the code set the size of {self.name} to {size}"
        for part in () if self._place is self._growth.paged else (self.room, self._shadow):
            beyond = b"" if part is None else bytes(part[size : size + _MOST_SCANNED])
            if beyond != bytes(len(beyond)):
                return f"the code wrote past the present size of {self.name}"
        return None


def gaps(layout: Layout) -> list[range]:
    """The offsets that belong to nothing. Each gap has at least `GAP` bytes."""
    used = [(0, layout.header_size)]
    for name, place in layout.regions.items():
        used.append((place.start - GUARDED_BEFORE * (name == layout.paged), place.end))
        if place.shadow is not None:
            used.append((place.shadow, place.shadow + place.reserved))
    used.sort()
    starts = [start for start, _ in used[1:]] + [layout.size]
    return [range(end, start) for (_, end), start in zip(used, starts, strict=True)]


class Context:
    """Fresh memory for one instance. If `guarded`, every gap is filled with a canary."""

    def __init__(self, module: Module, layout: Layout, guarded: bool, limit: int | None) -> None:
        self.pages = reserved_pages(whole_pages(layout.size))
        view = memoryview(self.pages)
        fenced = gaps(layout) if guarded else []
        own = [
            place for name, place in layout.regions.items() if name not in module.regions
        ]  # the compiler's
        needed = (
            range(layout.header_size),
            *fenced,
            *(range(at.start, at.start + at.reserved) for at in own),
        )
        if not all(commit(self.pages, each.start, each.stop) for each in needed):
            raise MemoryError
        self.growth = _Growth(module, layout, self.pages, limit)
        self.header = view[: layout.header_size].cast("Q")
        self.regions = {
            name: RegionMemory(view, layout.regions[name], region, self.growth)
            for name, region in module.regions.items()
        }
        self.growth.withhold_all()
        self._canaries = []
        for gap in fenced:
            view[gap.start : gap.stop] = pattern = (CANARY * (len(gap) // GAP + 1))[: len(gap)]
            self._canaries.append((gap, pattern))

    def damage(self) -> str | None:
        """A trace of a stray write, if there is one."""
        for gap, pattern in self._canaries:
            if self.pages[gap.start : gap.stop] != pattern:
                return f"the code wrote between regions, at offsets {gap.start}..{gap.stop} of the context"
        return next(filter(None, (memory.damage() for memory in self.regions.values())), None)
