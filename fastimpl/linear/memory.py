"""Accesses to memory: machine addresses, the checks of spaces, tags, and the sharing of loads.

**Checks.** An access is split into a variable and a constant offset. In a space of fixed size its
check is one comparison with a constant. Of the spaces that grow, the module's busiest is *guarded*:
a register holds its size less `MARGIN`, and a variable below that passes at once for any small
offset. Any other variable takes a cold path, which makes the exact check and comes back. A space
never shrinks, so a stale register is safe, and a check that has passed need never be made again.

If the layout gives a space guard pages, an access whose variable cannot reach past them has no check. Its
address carries the trap site, and it is made even if nothing uses its value. No space is then guarded.

**Loads.** A load's second operand is the last write that may touch its region, so equal loads are
shared like any other instruction. A call stands in for every region, and so does the `BLOCK` of a
join.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE
from assay.fastimpl.linear.numbers import Numbers
from assay.fastimpl.linear.ops import ADD, AT_CONTEXT, AT_FRAME, AT_POINTER, BITS, I1, I8, I64, MASKS, VOID
from assay.spec.abi.layout import GUARDED_BEFORE, GUARDED_BYTES, Layout, tag_pattern
from assay.spec.ir.module import Module, Space
from assay.spec.ir.types import Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, TrapKind

MARGIN = 1024
NEAR = 1 << 30  # a displacement below this fits its field, whatever the frame adds to it
_MOST_INLINED = 32  # bytes of a copy or a fill
_DEPTH = 4  # of the search for a variable's greatest value
_TOP = MASKS[I64]
_BASES = {ops.FRAME: AT_FRAME, ops.CONTEXT: AT_CONTEXT}
_ACCESSES = frozenset((table.LOAD, table.STORE, *table.EXTENSION_OF))
_INDEXING = frozenset((ops.SHL, ops.MUL, ops.AND, ops.LSHR, ops.ZEXT))

Address = tuple[int, int, int]  # an `AT_` opcode, a variable or `NONE`, and a displacement
Region = Space | int | None  # a space's bytes, the word at an offset of the context, or the host's objects
Writes = tuple[int, dict[Region, int]]  # the last write to everything, and later ones by region


class Spaces(NamedTuple):
    """What every function of a module must agree on."""

    module: Module
    layout: Layout
    guarded: Space | None


def busiest_space(module: Module) -> Space | None:
    """The space that can grow and has the most checked accesses, if any has one."""
    growing = [space for space in module.spaces.values() if space.max > space.size]
    if len(growing) < 2:
        return growing[0] if growing else None
    accesses = Counter(
        instruction.operands[-1].type.space
        for function in module.functions.values()
        for instruction in function.instructions()
        if instruction.op.traps and instruction.op.opcode in _ACCESSES
    )
    return max(growing, key=lambda space: accesses[space.name])


class Memory:
    """Emits the accesses of one function. A `space` of None is the host's."""

    def __init__(self, numbers: Numbers, spaces: Spaces) -> None:
        self._numbers = numbers
        self._folder = folder = numbers.folder
        self._buffer = folder.buffer
        self._module, self._layout, self._guarded = spaces
        self._barrier = NONE
        self._faults = False  # the access that is being emitted is its own check
        self._written: dict[Region, int] = {}
        self._known: dict[tuple[Address, int, int], tuple[int, int]] = {}  # a value, and what found it
        self._passed: dict[tuple[Space, int], tuple[int, int, int]] = {}  # start, end and a witness

    # Order.

    def clobber(self, ref: int) -> None:
        """Any region may have changed at this instruction."""
        self._barrier, self._written = ref, {}

    @property
    def writes(self) -> Writes:
        return self._barrier, self._written

    def resume(self, writes: Writes) -> None:
        """Go on from the end of the only predecessor."""
        self._barrier, self._written = writes[0], dict(writes[1])

    # Addresses.

    def _split(self, pointer: int) -> tuple[int, int]:
        """A variable and an offset whose sum wraps to the pointer."""
        buffer = self._buffer
        if pointer < BIAS:
            return NONE, ops.signed(buffer.bits[pointer], I64)
        offset = 0
        for _ in range(_DEPTH):
            if buffer.opcodes[pointer] != ADD or buffer.second[pointer] >= BIAS:
                break
            offset += ops.signed(buffer.bits[buffer.second[pointer]], I64)
            pointer = buffer.first[pointer]
        return pointer, offset

    def _widened(self, variable: int, offset: int) -> tuple[int, int]:
        """Take a constant and a scale from under a `zext`, where the narrow arithmetic cannot wrap."""
        buffer, numbers = self._buffer, self._numbers
        if buffer.opcodes[variable] != ops.ZEXT:
            return variable, offset
        index = narrow = buffer.first[variable]
        largest, bits = MASKS[buffer.types[narrow] & 15], buffer.bits
        if buffer.opcodes[index] == ADD and buffer.second[index] < BIAS:
            step = bits[buffer.second[index]]
            if step < NEAR and self._greatest(buffer.first[index]) + step <= largest:
                index, offset = buffer.first[index], offset + step
        count = bits.get(buffer.second[index], 0) if buffer.opcodes[index] == ops.SHL else 0
        if 0 < count <= 3 and self._greatest(buffer.first[index]) << count <= largest:
            return numbers.by(ops.SHL, I64, numbers.resize(buffer.first[index], I64), count), offset
        return variable if index == narrow else numbers.resize(index, I64), offset

    def _plus(self, variable: int, offset: int) -> int:
        if not variable:
            return self._folder.number(I64, offset)
        return self._numbers.by(ADD, I64, variable, offset) if offset else variable

    def _near(self, base: int, variable: int, displacement: int) -> Address:
        if -NEAR < displacement < NEAR and (variable or base != AT_POINTER):
            return base, variable, displacement
        return base, self._plus(variable, displacement), 0

    def _host_address(self, pointer: int) -> Address:
        buffer = self._buffer
        variable, offset = self._split(pointer)
        base, index = variable, NONE
        if buffer.opcodes[variable] == ADD:
            base, index = buffer.first[variable], buffer.second[variable]
            base, more = self._split(base)
        else:
            more = 0
        if base and buffer.opcodes[base] in _BASES:
            index, within = self._split(index) if index else (NONE, 0)
            offset += buffer.bits[buffer.first[base]] + more + within
            return self._near(_BASES[buffer.opcodes[base]], index, offset)
        return self._near(AT_POINTER, variable, offset)

    def _at(self, address: Address) -> int:
        base, variable, displacement = address
        ref = self._buffer.append(base, VOID, variable, self._buffer.constant(I64, displacement & _TOP))
        if self._faults:
            self._faults = False
            self._folder.may_trap(ref, TrapKind.BOUNDS)
        return ref

    def in_context(self, offset: int) -> int:
        """A machine address, as a value."""
        near = offset if offset < NEAR else 0
        return self._plus(self._folder.share(ops.CONTEXT, I64, self._folder.number(I64, near)), offset - near)

    def in_frame(self, offset: int) -> int:
        return self._folder.share(ops.FRAME, I64, self._folder.number(I64, offset))

    # Checks.

    def _greatest(self, ref: int, depth: int = _DEPTH) -> int:
        """An upper bound on an integer, unsigned."""
        buffer = self._buffer
        if ref < BIAS:
            return buffer.bits[ref]
        opcode, type = buffer.opcodes[ref], buffer.types[ref] & 15
        first, second, bound = buffer.first[ref], buffer.second[ref], _TOP
        if depth and opcode == ops.ZEXT:
            return self._greatest(first, depth)
        if opcode == ops.AND and second < BIAS:
            return buffer.bits[second]
        if depth and opcode == ADD:
            bound = self._greatest(first, depth - 1) + self._greatest(second, depth - 1)
        elif depth and (opcode == ops.OR or opcode == ops.XOR):
            bound = (
                1 << (self._greatest(first, depth - 1) | self._greatest(second, depth - 1)).bit_length()
            ) - 1
        elif depth and second < BIAS and opcode in (ops.SHL, ops.LSHR):
            count, value = buffer.bits[second] % BITS[type], self._greatest(first, depth - 1)
            bound = value << count if opcode == ops.SHL else value >> count
        return min(bound, MASKS[type])

    def _fail(self, kind: TrapKind) -> None:
        self._folder.check(self._folder.number(I1, 0), kind)

    def _check(self, space: Space, pointer: int, size: int, may_fault: bool = False) -> tuple[int, int, bool]:
        """Check an access. Gives its variable, its offset, and whether a check has had to compute them."""
        numbers, folder = self._numbers, self._folder
        paged = may_fault and space.name == self._layout.paged
        variable, offset = self._split(pointer)
        if (
            paged
            and variable
            and -GUARDED_BEFORE <= offset < 0
            and self._greatest(variable) <= MASKS[ops.I32]
        ):
            self._faults = True
            return variable, offset, False
        if not 0 <= offset < NEAR or not variable:
            if not variable and 0 <= offset <= space.size - size:
                return NONE, offset, False
            variable, offset = pointer, 0
        end = offset + size
        passed = self._passed.get((space, variable))
        if passed and not folder.visible(passed[2]):
            passed = None
        if passed and passed[0] <= offset and end <= passed[1]:
            return variable, offset, not paged
        greatest = self._greatest(variable)
        if greatest + end <= space.size:
            return variable, offset, False
        wraps = greatest >> 63
        found = variable, offset
        self._faults = paged and variable >= BIAS and greatest + end <= GUARDED_BYTES
        if self._faults:
            pass
        elif space is self._guarded:
            found = self._guard(space, variable, offset, size)
        elif space.max > space.size:
            room = numbers.by(ops.SUB, I64, self.size(space), size - 1)
            if space.size < size:
                room = numbers.operate(table.SMAX.bare, I64, I64, room, folder.number(I64, 0))
            numbers.require(ops.ULT, I64, pointer, room, TrapKind.BOUNDS)
        else:
            compared, last = (pointer, space.size - size) if wraps else (variable, space.size - end)
            if last < 0:
                self._fail(TrapKind.BOUNDS)
            else:
                numbers.require(ops.ULE, I64, compared, folder.number(I64, last), TrapKind.BOUNDS)
        # Offsets are small, so if two accesses are inside the space then so is all between them.
        start = offset if wraps else 0
        if passed:
            start, end = min(start, passed[0]), max(end, passed[1])
        self._passed[space, variable] = (start, end, folder.block)
        return *found, not self._faults

    def _guard(self, space: Space, variable: int, offset: int, size: int) -> tuple[int, int]:
        buffer, opcode = self._buffer, ops.GUARD
        if offset + size > MARGIN:
            # An index into a table at a constant address stays within the size that the space starts with.
            source = buffer.first[variable] if buffer.opcodes[variable] == ops.ZEXT else variable
            if offset + size <= space.size < NEAR and buffer.opcodes[source] in _INDEXING:
                opcode = ops.GUARD_INITIAL
            else:
                variable, offset = self._plus(variable, offset), 0
        extent = buffer.constant(VOID, offset << 16 | size)
        self._folder.may_trap(buffer.append(opcode, VOID, variable, extent), TrapKind.BOUNDS)
        return variable, offset

    def _check_range(self, space: Space | None, pointer: int, length: int, write: bool) -> None:
        if space is None:
            return
        if write and space.readonly:
            self._fail(TrapKind.PERMISSION)
        if length < BIAS and 0 < self._buffer.bits[length] <= MARGIN:
            self._check(space, pointer, self._buffer.bits[length])
            return
        numbers, size = self._numbers, self.size(space)
        numbers.require(ops.ULE, I64, pointer, size, TrapKind.BOUNDS)
        numbers.require(ops.ULE, I64, length, numbers.plain(ops.SUB, I64, size, pointer), TrapKind.BOUNDS)

    # Loads and stores.

    def _address(self, space: Space | None, pointer: int, checked_size: int = 0) -> Address:
        if space is None:
            return self._host_address(pointer)
        if checked_size:
            variable, offset, compared = self._check(space, pointer, checked_size, True)
        else:
            variable, offset, compared = *self._split(pointer), False
        if variable and not compared:
            variable, offset = self._widened(variable, offset)
        return self._near(AT_CONTEXT, variable, self._layout.regions[space.name].start + offset)

    def _shadow(self, space: Space | None, pointer: int) -> Address | None:
        shadow = None if space is None else self._layout.regions[space.name].shadow
        if shadow is None:
            return None
        variable, offset = self._split(pointer)
        return self._near(AT_CONTEXT, variable, shadow + offset)

    def _read(self, region: Region, address: Address, type: int) -> int:
        write = self._written.get(region, self._barrier)
        key = (address, type, write)
        known = self._known.get(key)
        if known is not None and self._folder.visible(known[1]):
            self._faults = False
            return known[0]
        ref = self._buffer.append(ops.LOAD, type, self._at(address), write)
        self._known[key] = (ref, ref)
        return ref

    def _write(self, region: Region, address: Address, value: int, opcode: int = ops.STORE) -> None:
        buffer = self._buffer
        type = buffer.types[value] & 15
        source = buffer.first[value] if buffer.opcodes[value] == ops.TRUNC else value
        ref = self._written[region] = buffer.append(opcode, type << 4, self._at(address), source)
        if opcode == ops.STORE:
            self._known[address, type, ref] = (value, ref)

    def load(self, op: Op, space: Space | None, pointer: int, type: int) -> int:
        address = self._address(space, pointer, BITS[type] >> 3 if op.traps else 0)
        if op.volatile:
            return self._buffer.append(ops.LOAD_VOLATILE, type, self._at(address))
        return self._read(space, address, type)

    def store(self, op: Op, space: Space | None, pointer: int, value: int) -> None:
        type = self._buffer.types[value] & 15
        if space is not None and space.readonly:
            self._fail(TrapKind.PERMISSION)
            return
        address = self._address(space, pointer, BITS[type] >> 3 if op.traps else 0)
        if space is not None and space.tagged and (shadow := self._shadow(space, pointer)):
            self._write(space, shadow, self._folder.number(type - 2 if I64 < type < ops.V128 else type, 0))
        self._write(space, address, value, ops.STORE_VOLATILE if op.volatile else ops.STORE)

    def word(self, offset: int) -> int:
        """A word of the context's header."""
        return self._read(offset, (AT_CONTEXT, NONE, offset), I64)

    def size(self, space: Space) -> int:
        if space.max == space.size:
            return self._folder.number(I64, space.size)
        return self.word(self._layout.regions[space.name].size_word)

    def grow(self, space: Space, amount: int) -> int:
        numbers, folder, old = self._numbers, self._folder, self.size(space)
        place, room = (
            self._layout.regions[space.name],
            numbers.plain(ops.SUB, I64, folder.number(I64, space.max), old),
        )
        withheld, word = place.withheld_word, place.size_word
        if withheld is not None:
            # If the amount is too large, the difference wraps to more than is ever withheld.
            request = folder.number(I64, withheld), numbers.plain(ops.SUB, I64, room, amount)
            self._written[withheld] = self._buffer.append(ops.COMMIT, VOID, self._buffer.chain(request))
            room = numbers.plain(ops.SUB, I64, room, self.word(withheld))
        fits = numbers.compare(ops.ULE, I64, amount, room)
        if withheld is not None:
            new = folder.select(I64, fits, numbers.plain(ADD, I64, old, amount), old)
            self._write(word, (AT_CONTEXT, NONE, word), new)
            if space is self._guarded:
                self._buffer.append(ops.GROWN, VOID)
        return folder.select(I64, fits, old, folder.number(I64, -1))

    # Blocks of bytes.

    def _pieces(self, length: int) -> list[tuple[int, int]] | None:
        """The offsets and types of a few accesses that cover a constant length. They may overlap."""
        size = self._buffer.bits.get(length, _MOST_INLINED + 1)
        if size > _MOST_INLINED:
            return None
        if not size:
            return []
        type = I8 + min(size.bit_length() - 1, 3)
        step = BITS[type] >> 3
        return [(min(offset, size - step), type) for offset in range(0, size, step)]

    def _moved(self, address: Address, offset: int) -> Address:
        return address[0], address[1], address[2] + offset

    def _value_of(self, address: Address) -> int:
        base, variable, displacement = address
        if base == AT_POINTER:
            return self._plus(variable, displacement)
        near = max(displacement, 0)
        start = self.in_frame(near) if base == AT_FRAME else self.in_context(near)
        displacement -= near
        return self._plus(self._numbers.plain(ADD, I64, start, variable) if variable else start, displacement)

    def _fill(self, space: Space | None, address: Address, byte: int, length: int) -> None:
        numbers, buffer = self._numbers, self._buffer
        pieces = self._pieces(length)
        pattern = numbers.by(ops.MUL, I64, numbers.resize(byte, I64), _TOP // 0xFF)
        if pieces is None:
            arguments = buffer.chain((self._value_of(address), pattern, length))
            self._written[space] = buffer.append(ops.FILL, VOID, arguments)
        for offset, type in pieces or ():
            self._write(space, self._moved(address, offset), numbers.resize(pattern, type))

    def _clear_tags(self, space: Space | None, pointer: int, length: int) -> None:
        if shadow := self._shadow(space, pointer):
            self._fill(space, shadow, self._folder.number(I8, 0), length)

    def fill(self, space: Space | None, pointer: int, byte: int, length: int) -> None:
        self._check_range(space, pointer, length, True)
        self._clear_tags(space, pointer, length)  # first, since a signal's handler may end the call anywhere
        self._fill(space, self._address(space, pointer), byte, length)

    def copy(self, space: Space | None, pointer: int, origin: Space | None, source: int, length: int) -> None:
        self._check_range(origin, source, length, False)
        self._check_range(space, pointer, length, True)
        self._clear_tags(space, pointer, length)
        to, start, pieces = self._address(space, pointer), self._address(origin, source), self._pieces(length)
        if pieces is None:
            arguments = self._buffer.chain((self._value_of(to), self._value_of(start), length))
            self._written[space] = self._buffer.append(ops.COPY, VOID, arguments)
        else:
            values = [
                (offset, self._read(origin, self._moved(start, offset), type)) for offset, type in pieces
            ]
            for offset, value in values:
                self._write(space, self._moved(to, offset), value)

    # Tags.

    def get_tag(self, space: Space | None, pointer: int, capability: Type) -> int:
        numbers, shadow = self._numbers, self._shadow(space, pointer)
        if shadow is None:
            return self._folder.number(I1, 0)
        differs = NONE
        for index, expected in enumerate(tag_pattern(self._module, capability)):
            wrong = numbers.by(ops.XOR, I64, self._read(space, self._moved(shadow, 8 * index), I64), expected)
            differs = numbers.plain(ops.OR, I64, differs, wrong) if differs else wrong
        return numbers.compare(ops.EQ, I64, differs, self._folder.number(I64, 0))

    def set_tag(self, space: Space | None, pointer: int, valid: int, capability: Type) -> None:
        folder, shadow = self._folder, self._shadow(space, pointer)
        if shadow is not None:
            for index, pattern in enumerate(tag_pattern(self._module, capability)):
                address = self._moved(shadow, 8 * index)
                old = self._read(space, address, I64)
                self._write(space, address, folder.select(I64, valid, folder.number(I64, pattern), old))
