"""The memory that code may touch, as the bus of the x86 model. Any other access is a fault.

An address is split into a base and an offset, which says what area it is meant for. Areas do not
overlap, so an access that stays within one changes no other, and each is kept on its own:

- a space, its shadow, a global or a buffer, up to its present size, in the IR's own form;
- the stack, from just below the stack pointer up to the return address, and the entry's words;
- the words of the context's header, and the image, which is only read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from assay.proofs.certify.machine.environment import MachineEnvironment
from assay.proofs.certify.machine.thread import Thread
from assay.proofs.certify.machine.value_sets import ValueSets
from assay.proofs.certify.machine.word_memory import WordMemory, merged
from assay.proofs.certify.x86.cpu import RSP
from assay.proofs.core.state.execution import Choice, State, Touch, Volatile
from assay.proofs.core.state.memory import Address, Byte, Bytes, Contents, address
from assay.proofs.core.state.paths import Path, Register
from assay.proofs.core.state.values import Object, OutsideModel, Sort, Value, keeps_pages, passes
from assay.proofs.core.terms.node import FALSE, TRUE, Kind, Node, Truth, cone, known, signed, terms_of
from assay.spec.abi import layout
from assay.spec.abi.image import STACK_SLACK, Image
from assay.spec.ir.types import I8, I16, I32, I64

RED_ZONE = 128  # bytes below the stack pointer that no signal's handler touches
OUTSIDE_MEMORY = "an access outside the function's own memory"
_TYPES = {1: I8, 2: I16, 4: I32, 8: I64}
_LONGEST_IN_STACK = 1 << 14  # of a block


class _Area(NamedTuple):
    """An object or its shadow."""

    object: Object
    contents: Contents
    writable: bool


class _Access(NamedTuple):
    """Where `truth` holds, it is at this offset of an area or, for a node, from that base."""

    truth: Truth
    area: _Area | Node
    offset: Node


class Memory:
    """`thread` is the one whose instruction is being carried out, and `volatile` says so of that."""

    thread: Thread

    def __init__(
        self,
        environment: MachineEnvironment,
        image: Image,
        value_sets: ValueSets,
        state: State,
        shadows: Mapping[Object, Bytes],
    ) -> None:
        """`shadows` has their first bytes, unless the run starts at the entry."""
        a = self._a = environment.algebra
        self._g = a.graph
        self._environment = environment
        self._image = image
        self._value_sets = value_sets
        self.state = state
        self.code = environment.code
        self.volatile = False
        self.word_count = 0
        self.depth = 0  # of the stack that the code uses
        self.faults: dict[str, Truth] = {}
        self.nans: dict[tuple[object, ...], Node] = {}
        self.host_call = a.variable("header!host call", 64)
        self.limits: set[Node] = set()  # each reading of the stack's limit, which another thread may raise
        self.unlisted: list[Touch] = []  # the accesses that the image does not list as volatile
        self.shadows: dict[Object, Contents] = {}
        self._regions: dict[int, _Area] = {}  # by their offset in the context
        self._size_words: dict[int, Object] = {}
        self._least_sizes: dict[Node, int] = {}  # for each size that the code has read
        self.withheld: dict[int, tuple[Object, Register]] = {}  # by the offset of each such word
        for name, object in environment.regions.items():
            place = environment.layout.regions[name]
            writable = not environment.module.regions[name].readonly
            self._regions[place.start] = _Area(object, self.state.contents(object), writable)
            self._size_words[place.size_word] = object
            if place.withheld_word is not None:
                self.withheld[place.withheld_word] = object, Register(a.word(0, 64))
            if place.shadow is not None:
                zero = Byte(a.word(0, 8))
                start = (
                    environment.shadow(object.label, a.word(0, 64))
                    if writable
                    else lambda at, zero=zero: zero
                )
                self.shadows[object] = Contents(
                    a, shadows.get(object, start), bits=environment.address_bits(object)
                )
                self._regions[place.shadow] = _Area(object, self.shadows[object], writable)
        self.withhold(self.state.root)

    def fault(self, condition: Truth, what: str) -> None:
        self.fault_in(self.thread.path.when(condition), what)

    def fault_in(self, truth: Truth, what: str) -> None:
        if truth is not FALSE:
            self.faults[what] = self._g.either(self.faults.get(what, FALSE), truth)

    def nan(self, width: int, *causes: object) -> Node:
        if causes not in self.nans:
            self.nans[causes] = self._a.havoc(width)
        return self.nans[causes]

    def may_act(self, truth: Truth = TRUE) -> bool:
        """Whether the thread may still use the state. If not, this use is a fault.

        Even a read is one: the state has neither what a call that ended the run wrote, nor only what
        came before an overflow.
        """
        if self.thread.exit is not None:
            self.fault(truth, f"an access or a call after {self.thread.exit.value}")
        return self.thread.exit is None

    def spare_bytes(self, path: Path, object: Object) -> Node:
        """By how many the space can still grow."""
        most = self._environment.module.regions[str(object.name)].max
        return self._g.subtract(self._g.word(most, 64), self.state.size(path, object))

    def implies(self, quick: Truth, exact: Truth) -> bool:
        """Whether these say `x < size - margin` and `x + reach <= size`, of a space never that small."""
        g, fails = self._g, self._g.negate(exact)
        if not all(
            type(x) is Node and x.kind is Kind.BELOW and x.args[0].width == 64 for x in (quick, fails)
        ):
            return False
        (x, limit), (size, end) = quick.args, fails.args
        margin, reach = known(g.subtract(size, limit)), known(g.subtract(end, x))
        return margin is not None and reach is not None and reach <= margin <= self._least_sizes.get(size, -1)

    def is_below_least_size(self, truth: Truth) -> bool:
        """Whether it says that a space is smaller than it ever is."""
        if type(truth) is not Node or truth.kind is not Kind.BELOW or (bound := known(truth.args[1])) is None:
            return False
        return bound <= self._least_sizes.get(truth.args[0], -1)

    def withhold(self, path: Path, granted: Mapping[int, Node] = {}) -> None:
        """The host withholds any part of each space's spare bytes, but no more than it has agreed to."""
        for offset, (object, word) in self.withheld.items():
            a, most = self._a, granted.get(offset) or self.spare_bytes(path, object)
            # A replay's host grants more than it is asked for, so samples leave this variable at 0.
            wanted = a.variable(f"withheld!{len(a.variables)}", 64) if granted else a.havoc(64)
            exact = object.name == self._environment.layout.paged  # which is never granted in advance
            word.set(path, most if exact else self._g.choose(self._g.below(wanted, most), wanted, most))

    def grant(self, offset: int, spare: Node) -> None:
        """A space that has guard pages grows there and then."""
        g, object, module = self._g, self.withheld[offset][0], self._environment.module
        self.withhold(self.thread.path, {offset: spare})
        if object.name == self._environment.layout.paged:
            space = module.spaces[str(object.name)]
            size = g.subtract(g.word(space.max, 64), spare)
            self.fault(g.negate(keeps_pages(self._a, space, size)), "a request for part of a page")
            self._resize(TRUE, object, size)

    def segment(self) -> Node:
        environment = self._environment
        if environment.layout.paged is None:
            self.fault(TRUE, "a segment that the host has not set")
            return self._a.havoc(64)
        return environment.origin({environment.regions[environment.layout.paged]: TRUE})[0]

    def touches_guard(self, pointer: Node, size: int) -> Truth:
        g, environment = self._g, self._environment
        object = environment.regions[environment.layout.paged or ""]
        offset = g.subtract(pointer, environment.origin({object: TRUE})[0])
        beyond = passes(self._a, offset, g.word(size, 64), self.state.size(self.thread.path, object))
        reserved = g.word(layout.GUARDED_BEFORE + layout.GUARDED_BYTES - size, 64)
        return g.both(beyond, g.below(g.add(offset, layout.GUARDED_BEFORE), reserved))

    def stack_offset(self, pointer: Node) -> int | None:
        bits = known(self._g.subtract(pointer, self._environment.stack))
        return None if bits is None else signed(bits, 64)

    # Result the area.

    def _distance(self, start: int, offset: int) -> int:
        reserved = self._environment.layout.regions[str(self._regions[start].object.name)].reserved
        return max(start - offset, offset - start - reserved, 0)

    def _is_scratch(self, offset: int, size: int = 1) -> bool:
        return any(offset in each and offset + size <= each.stop for each in self._environment.scratch)

    def _in_context(self, truth: Truth, offset: Node) -> Iterator[_Access]:
        g, constant = self._g, signed(terms_of(offset)[0], 64)
        if not self._regions or (
            known(offset) is not None
            and (constant < self._environment.layout.header_size or self._is_scratch(constant))
        ):
            yield _Access(truth, self._environment.context, offset)
            return
        seen = (
            set()
            if known(offset) is not None
            else self._value_sets.sampled(offset, self.thread.path.when(truth))
        )
        starts = [start for start in self._regions if any(not self._distance(start, each) for each in seen)]
        starts = sorted(starts) or [min(self._regions, key=lambda start: self._distance(start, constant))]
        for start in reversed(starts):
            here = TRUE if start == starts[0] else g.negate(g.below(offset, g.word(start, 64)))
            yield _Access(g.both(truth, here), self._regions[start], g.add(offset, -start))
            truth = g.both(truth, g.negate(here))

    def _bases(self, pointer: Node) -> Iterator[tuple[Truth, Node, Node]]:
        g = self._g
        for truth, base, offset in self._environment.cases(pointer):
            if base is None and offset.placed:  # it was taken apart and put together again
                parts = set(cone((offset,)))
                for each, (start, size) in self._environment.extents().items():
                    if each in parts:
                        inside = g.below(g.subtract(offset, start), size)
                        yield g.both(truth, inside), each, g.subtract(offset, each)
                        truth = g.both(truth, g.negate(inside))
            if base is None:
                self.fault(truth, OUTSIDE_MEMORY)
            else:
                yield truth, base, offset

    def _accesses(self, pointer: Node, size: Node, write: bool) -> Iterator[_Access]:
        """Those to an area are checked here."""
        g, environment = self._g, self._environment
        buffers = {environment.address_of(each): each for each in environment.buffers}
        for truth, base, offset in list(self._bases(pointer)):
            found = [_Access(truth, base, offset)]
            if base is environment.context:
                found = list(self._in_context(truth, offset))
            elif base in buffers:
                found = [
                    _Access(truth, _Area(buffers[base], self.state.contents(buffers[base]), True), offset)
                ]
            for access in found:
                if isinstance(area := access.area, _Area):
                    beyond = passes(
                        self._a, access.offset, size, self.state.size(self.thread.path, area.object)
                    )
                    wrong = TRUE if write and not area.writable else beyond
                    self.fault(
                        self._a.all_of((access.truth, g.negate(g.is_zero(size)), wrong)), OUTSIDE_MEMORY
                    )
                    if not self.may_act(access.truth) or (write and not area.writable):
                        continue
                    if not self.volatile and area.contents is self.state.contents(area.object):
                        self.unlisted.append(
                            Touch({area.object: self.thread.path.when(access.truth)}, access.offset, size)
                        )
                yield access

    def _owns(self, base: Node, offset: int, size: int, write: bool) -> bool:
        environment, thread = self._environment, self.thread
        if base is environment.stack:
            top = self.stack_offset(thread.cpu.words[RSP])
            lowest = max((thread.top if top is None else top) - RED_ZONE, -thread.room - STACK_SLACK)
            if owned := lowest <= offset <= (0 if write else 8) - size:
                self.depth = max(self.depth, -offset)
            return owned
        if base is environment.words:
            return 0 <= offset <= 8 * self.word_count - size
        if base is environment.code:
            return not write and 0 <= offset <= len(self._image.code) - size
        if base is environment.context and self._is_scratch(offset, size):
            return True
        writable = (layout.UNWIND, *self._size_words)
        readable = (
            *writable,
            layout.STACK_LIMIT,
            layout.HOST_CALL,
            *layout.SPECIAL_AT.values(),
            *self.withheld,
        )
        if write:
            return base is environment.context and size == 8 and offset in writable
        return base is environment.context and offset & -8 in readable and offset % 8 + size <= 8

    def _offsets(self, access: _Access, size: int, write: bool) -> list[tuple[Truth, int]]:
        """For an access from a base: each offset that it may have."""
        g, (truth, base, offset) = self._g, access
        assert isinstance(base, Node)
        values = self._value_sets.plain_values if base is self.code else self._value_sets.values
        guessed = values(offset, self.thread.path.when(truth))
        found = [(g.equal(offset, g.word(at, 64)), at) for at in guessed if self._owns(base, at, size, write)]
        self.fault(self._a.unless(truth, self._a.any_of(hit for hit, _ in found)), OUTSIDE_MEMORY)
        return found

    # Words.

    def _word_memory(self, base: Node) -> WordMemory:
        return self.thread.stack if base is self._environment.stack else self.thread.words

    def _header(self, offset: int) -> Node:
        if self.thread.exit is not None and (offset in self._size_words or offset in self.withheld):
            return self._a.havoc(64)  # as for `may_act`, the state does not know it
        if offset in self._size_words:
            object = self._size_words[offset]
            size = self.state.size(self.thread.path, object)
            self._least_sizes[size] = self._environment.module.regions[str(object.name)].size
            return size
        if offset in self.withheld:
            withheld: Node = self.withheld[offset][1].get(self.thread.path)
            return withheld
        if offset == layout.STACK_LIMIT:
            self.limits.add(limit := self._a.variable(f"header!limit!{len(self._a.variables)}", 64))
            return limit
        words = {layout.HOST_CALL: self.host_call, layout.UNWIND: self.thread.unwind}
        specials = {at: name for name, at in layout.SPECIAL_AT.items()}
        word: Node = words[offset] if offset in words else self._environment.special(specials[offset])
        return word

    def _read_scratch(self, offset: int, size: int) -> Node:
        """It may hold anything. A word is offered to the IR's `freeze` of poison that has the same offset."""
        value: Node = self._a.variable(f"scratch!{len(self._a.variables)}", 8 * size)
        if size == 8:
            start = next(each.start for each in self._environment.scratch if offset in each)
            self.state.choices.append(Choice(value, value, self._g.word(offset - start, 64)))
        return value

    def _read_from(self, base: Node, offset: int, size: int) -> Node:
        if base is self._environment.code:
            return self._g.word(int.from_bytes(self._image.code[offset : offset + size], "little"), 8 * size)
        if base is self._environment.context and self._is_scratch(offset):
            return self._read_scratch(offset, size)
        if base is self._environment.context:
            return self._g.extract(self._header(offset & -8), offset % 8 * 8, 8 * size)
        return self._word_memory(base).read(offset, size)

    def _resize(self, truth: Truth, object: Object, new: Node) -> None:
        """The bytes that a space gains are zero, since no access beyond its size is allowed."""
        g, path = self._g, self.thread.path.where(truth)
        old, most = self.state.size(path, object), self._environment.module.regions[str(object.name)].max
        wrong = g.either(g.below(new, old), g.below(g.word(most, 64), new))
        self.fault(g.both(truth, wrong), "a size that the region cannot have")
        for withheld in (word.get(path) for space, word in self.withheld.values() if space is object):
            too_far = g.below(g.subtract(g.word(most, 64), new), withheld)
            self.fault(g.both(truth, too_far), "growth into bytes that the host withholds")
        if object.sort is Sort.SPACE and self.may_act(truth):
            self.state.grow(path, str(object.name), g.subtract(new, old))
            if object in self.shadows:
                self.shadows[object].fill(
                    path, address(self._a, old), g.subtract(new, old), Byte(g.word(0, 8))
                )

    def _report(self, pointer: Node, size: int, stored: Node | None) -> None:
        """A block has the size 0."""
        if self.volatile and size not in _TYPES:
            self.fault(TRUE, "a volatile access of a size that no type has")
        elif self.volatile and self.may_act():
            self.state.report(
                self.thread.path,
                Volatile(Value((pointer,)), _TYPES[size], None if stored is None else Value((stored,))),
            )

    def read(self, address: Node, size: int) -> Node:
        self._report(address, size, None)
        cases = []
        for access in self._accesses(address, self._g.word(size, 64), False):
            truth, area, offset = access
            if isinstance(area, _Area):
                path, at = self.thread.path.where(truth), self._address(offset)
                parts = [
                    area.contents.number(path, at.moved(low), _TYPES[min(size, 8)])
                    for low in range(0, size, 8)
                ]
                cases.append((truth, self._g.concat([each.bits for each in parts])))
            elif found := self._offsets(access, size, False):
                words = [self._read_from(area, at, size) for _, at in found]
                cases.append((truth, merged(self._a, [hit for hit, _ in found], words)))
        return merged(self._a, *zip(*cases, strict=True)) if cases else self._a.havoc(8 * size)

    def write(self, address: Node, value: Node) -> None:
        g, thread, size = self._g, self.thread, value.width // 8
        self._report(address, size, value)
        for access in self._accesses(address, g.word(size, 64), True):
            truth, area, offset = access
            if isinstance(area, _Area):
                path, type = thread.path.where(truth), _TYPES[min(size, 8)]
                for low in range(0, size, 8):
                    part = Value((g.extract(value, 8 * low, type.bits),))
                    area.contents.store(path, self._address(offset).moved(low), part, type)
                continue
            for hit, at in self._offsets(access, size, True):
                if area is not self._environment.context:
                    self._word_memory(area).write_if(g.both(truth, hit), at, value)
                elif at == layout.UNWIND:
                    thread.unwind = g.choose(g.both(truth, hit), value, thread.unwind)
                elif at in self._size_words:
                    self._resize(g.both(truth, hit), self._size_words[at], value)

    # Blocks of bytes.

    def _address(self, offset: Node) -> Address:
        return address(self._a, offset)

    def _span(self, access: _Access, count: Node, write: bool) -> range:
        """The offsets in the stack that a block may cover."""
        a, g, (truth, base, offset) = self._a, self._g, access
        truth = a.unless(truth, g.is_zero(count))
        starts, ends = (
            self._value_sets.values(x, self.thread.path.when(truth)) for x in (offset, g.add(offset, count))
        )
        span = range(min(starts, default=0), max(ends, default=0))
        if base is not self._environment.stack or not (
            span and self._owns(base, span.start, span.stop - span.start, write)
        ):
            self.fault(truth, OUTSIDE_MEMORY)
            return range(0)
        if len(span) > _LONGEST_IN_STACK:
            raise OutsideModel(
                f"the code copies or fills more than {_LONGEST_IN_STACK} bytes of its stack at once"
            )
        self.fault(
            g.both(truth, passes(a, g.add(offset, -span.start), count, g.word(len(span), 64))), OUTSIDE_MEMORY
        )
        return span

    def _snapshot(self, span: range) -> Contents:
        g, bytes = self._g, {at: self.thread.stack.read(at, 1) for at in span} or {0: self._a.havoc(8)}

        def read(at: Address) -> Byte:
            word = at.word(self._a)
            if (bits := known(word)) is not None and signed(bits, 64) in bytes:
                return Byte(bytes[signed(bits, 64)])
            return Byte(
                merged(self._a, [g.equal(word, g.word(each, 64)) for each in bytes], list(bytes.values()))
            )

        return Contents(self._a, read)

    def _put(self, access: _Access, count: Node, source: Contents, start: Node, version: int) -> None:
        g, (truth, area, offset) = self._g, access
        path = self.thread.path.where(truth)
        if isinstance(area, _Area):
            area.contents.copy(path, self._address(offset), count, source, self._address(start), version)
            return
        for at in self._span(access, count, True):
            distance = g.subtract(g.word(at, 64), offset)
            byte = source.byte(path, self._address(g.add(start, distance)), version)
            self.thread.stack.write_if(g.both(truth, g.below(distance, count)), at, byte.bits)

    def fill(self, address: Node, count: Node, byte: Node) -> None:
        self._report(address, 0, None)
        for access in self._accesses(address, count, True):
            self._put(access, count, Contents(self._a, lambda at: Byte(byte)), access.offset, 0)

    def move(self, target: Node, source: Node, count: Node, backwards: bool | None) -> None:
        """With no direction, it is as if through a buffer."""
        self._report(target, 0, None)
        g, origins = self._g, []
        for origin in self._accesses(source, count, False):
            area = origin.area
            contents = (
                area.contents if isinstance(area, _Area) else self._snapshot(self._span(origin, count, False))
            )
            origins.append((origin, contents, contents.version))
        for access in self._accesses(target, count, True):
            for origin, contents, version in origins:
                if (truth := g.both(access.truth, origin.truth)) is FALSE:
                    continue
                if backwards is not None and access.area == origin.area:
                    lead = g.sum(
                        ((access.offset, -1 if backwards else 1), (origin.offset, 1 if backwards else -1)),
                        0,
                        64,
                    )
                    repeats = self._a.unless(g.below(lead, count), g.is_zero(lead))
                    self.fault(g.both(truth, repeats), "a copy that reads bytes which it has written")
                self._put(access._replace(truth=truth), count, contents, origin.offset, version)
