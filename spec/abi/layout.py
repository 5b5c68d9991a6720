"""Where everything of an instance lives.

An instance is one zeroed block, the *context*: a header, then every global and space at a fixed
offset with room for its `max`. One register therefore addresses all of them, memory never moves,
and growth raises a size word. Regions are placed smallest first, so that all but the largest
have offsets that fit a 32-bit displacement; compilers must handle those that do not.

A space that can grow also has a *withheld* word: how many of its last bytes the host has yet to make
writable. Growth into those must first ask the host, as `image.py` says. A host that commits the whole
context at once leaves the word at 0.

With guard pages, one `paged` space comes last. It starts on a page, and has `GUARDED_BYTES` to itself,
and `GUARDED_BEFORE` more before its start.

A shared space starts at a page boundary, and nothing else lies in its last page.

A tagged space has a shadow of the same size. A store or copy zeroes the shadow of the bytes that
it writes; storing a valid capability writes `tag_pattern` there instead, and a load finds the tag
only if the whole pattern is intact.
"""

from mmap import PAGESIZE
from typing import NamedTuple

from assay.spec.ir.module import Module, Space
from assay.spec.ir.types import Type
from assay.spec.ops.table import SPECIALS

# The header's 8-byte words.
STACK_LIMIT = 0  # the lowest address that frames may use
UNWIND = 8  # compiled code's own: where a trap cuts the stack back to
HOST_CALL = 16  # the address of `host_call`
HOST_DATA = 24  # the embedder's own
SPECIAL_AT = {opcode.name: 32 + 8 * index for index, opcode in enumerate(SPECIALS)}
_FIXED_WORDS_END = 64

GUARDED_BYTES = 5 << 30  # any 32-bit address, and a displacement
GUARDED_BEFORE = 1 << 16  # for a negative displacement
GAP = 64  # unused bytes before each region, which is also aligned to this


class Placement(NamedTuple):
    """Offsets from the start of the context."""

    start: int
    reserved: int  # the region's `max`
    size_word: int  # holds the present size; it changes only if the space can grow
    withheld_word: int | None  # for a space that can grow
    shadow: int | None  # for a tagged space
    end: int  # of the bytes from `start` that nothing else may use


class Layout(NamedTuple):
    regions: dict[str, Placement]
    header_size: int
    size: int
    paged: str | None = None  # the space that has guard pages


def paged_space(module: Module) -> Space | None:
    """The one that gets guard pages, if the host has them."""
    suitable = (each for each in module.spaces.values() if not (each.tagged or each.readonly))
    return next((each for each in suitable if each.paged), None)


def layout_of(module: Module, guard_pages: bool = False) -> Layout:
    paged = paged_space(module) if guard_pages else None
    regions = sorted(module.regions.values(), key=lambda region: (region is paged, region.max))
    growing = [region for region in regions if region.max > region.size]
    withheld = {region: _FIXED_WORDS_END + 8 * index for index, region in enumerate(growing, len(regions))}
    header_size = end = _FIXED_WORDS_END + 8 * (len(regions) + len(growing))

    def reserve(size: int, alignment: int = GAP) -> int:
        nonlocal end
        start = end + GAP + -(end + GAP) % alignment
        end = start + size
        return start

    placements = {}
    for index, region in enumerate(regions):
        end += GUARDED_BEFORE + PAGESIZE if region is paged else 0
        room = GUARDED_BYTES if region is paged else region.max + -region.max % PAGESIZE
        start = reserve(room, PAGESIZE) if region.shared or region is paged else reserve(region.max)
        stop = end
        shadow = reserve(region.max) if region.tagged else None
        size_word = _FIXED_WORDS_END + 8 * index
        placements[region.name] = Placement(start, region.max, size_word, withheld.get(region), shadow, stop)
    return Layout(placements, header_size, end + GAP, paged.name if paged else None)


def tag_pattern(module: Module, capability: Type) -> tuple[int, ...]:
    """The shadow words of a valid capability.

    Each byte reveals its own position in the pattern, so overlapping stores
    cannot assemble one. The first two name the type.
    """
    identity = 2 * list(module.spaces).index(capability.space) + capability.bounds
    pattern = bytes((0x40 | identity & 0x3F, 0x80 | identity >> 6, *range(2, capability.size)))
    return tuple(int.from_bytes(pattern[at : at + 8], "little") for at in range(0, len(pattern), 8))
