"""Load forwarding: what memory is known to hold, during the walk of value numbering.

Each load and store is remembered by its place and size. When a later load finds a dominating one, a
bounded walk back through the blocks between them looks for a write that may touch those bytes. Only
a match pays for a walk. An `invariant` load, and any load from a readonly space, needs none.

A checked load that is replaced needs no check: the same bytes were accessed before, and a space
never shrinks.
"""

from collections.abc import Callable
from typing import NamedTuple

from assay.fastimpl.analysis.aliasing import ALIASING, Place, locate
from assay.fastimpl.passes.editing.edges import block_of
from assay.fastimpl.passes.manager import Context
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Value
from assay.spec.ir.module import Module, Space
from assay.spec.ir.types import I64, Type
from assay.spec.ops import table

LOADS = frozenset(op for opcode in (table.LOAD, *table.EXTENSION_OF) for op in opcode.ops if not op.volatile)
STORES = frozenset(op for op in table.STORE.ops if not op.volatile)
_MOST_STEPS = 48  # blocks and writes that one walk may cross


class _Content(NamedTuple):
    value: Value  # its low bytes, if it is a wider integer
    block: Block
    writes_before: int  # of its block's writes
    invariant: bool


def stored_type(load: Instruction) -> Type:
    type: Type = load.attr or load.type
    return type


def _read_only_data(space: Space, offset: int, size: int) -> int | None:
    if not 0 <= offset <= space.size - size or len(space.data) > _MOST_STEPS:
        return None
    found = bytearray(size)
    for data in space.data:
        start, end = max(offset, data.offset), min(offset + size, data.offset + len(data.payload))
        if start < end:
            found[start - offset : end - offset] = data.payload[start - data.offset : end - data.offset]
    return int.from_bytes(found, "little")


def _converted(value: Value, load: Instruction) -> Value | None:
    """What the load gives, if memory holds the low bytes of `value`."""
    wanted = stored_type(load)
    emit = Cursor(load).emit
    if value.type is not wanted:
        if not all(each.lane.is_number for each in (value.type, wanted)):
            return None
        if value.type.bits == wanted.bits:
            value = emit("bitcast", value, type=wanted)
        elif not wanted.is_int:
            return None
        elif type(value) is Instruction and value.op.opcode is load.op.opcode and value.type is load.type:
            return value if value.attr is wanted else None
        else:
            value = emit("trunc", value, type=wanted)
    extension = table.EXTENSION_OF.get(load.op.opcode)
    return value if extension is None else emit(extension.bare, value, type=load.type)


class KnownMemory:
    """Hears of the instructions that read or write, in a preorder of the dominator tree."""

    def __init__(self, function: Function, context: Context, dominating: set[Block]) -> None:
        self._function = function
        self._context = context
        self._module: Module = context.module
        self._dominating = dominating  # the caller keeps this up to date
        self._contents: dict[object, _Content] = {}
        self._writes: dict[Block, list[Instruction]] = {}
        self._so_far: list[Instruction] = []

    def enter(self, block: Block) -> None:
        self._so_far = self._writes[block] = []

    def _all_writes(self, block: Block, current: Block) -> list[Instruction] | None:
        """None if they are too far to look for."""
        if block is not current and block in self._writes:
            return self._writes[block]
        found: list[Instruction] = []
        at = block.last
        for _ in range(4 * _MOST_STEPS):
            if at is None:
                if block is not current:
                    self._writes[block] = found
                return found
            if at.op.writes:
                found.append(at)
            at = at.prev
        return None

    def _survives(self, content: _Content, block: Block, clobbers: Callable[[Instruction], bool]) -> bool:
        own = self._writes[content.block]
        steps = _MOST_STEPS - (len(own) - content.writes_before)
        if steps < 0 or any(map(clobbers, own[content.writes_before :])):
            return False
        if content.block is block:
            return True
        steps -= len(self._so_far)
        if steps < 0 or any(map(clobbers, self._so_far)):
            return False
        seen = {content.block}
        pending = [block]
        for later in pending:
            if len(later.uses) > _MOST_STEPS:
                return False
            for earlier in later.predecessors:
                if earlier not in seen:
                    seen.add(earlier)
                    writes = self._all_writes(earlier, block)
                    if writes is None:
                        return False
                    steps -= 1 + len(writes)
                    if steps < 0 or any(map(clobbers, writes)):
                        return False
                    pending.append(earlier)
        return True

    def _remember(self, key: object, value: Value, block: Block, invariant: bool = False) -> None:
        self._contents[key] = _Content(value, block, len(self._so_far), invariant)

    def _recall(self, place: Place, size: int, block: Block, invariant: bool) -> _Content | None:
        content = self._contents.get((place, size))
        if content is None or content.block not in self._dominating:
            return None
        if invariant or content.invariant:
            return content
        aliasing = self._context.get(ALIASING, self._function)
        if self._survives(content, block, lambda write: aliasing.may_touch(write, place, size, True)):
            return content
        return None

    def load(self, load: Instruction) -> Value | None:
        """A value that can replace the load."""
        block, place, stored = block_of(load), locate(load.operands[0]), stored_type(load)
        space = self._module.spaces.get(place.space)
        readonly = space is not None and space.readonly
        if space is not None and readonly and place.base is None and place.index is None:
            bits = _read_only_data(space, place.offset, stored.size)
            if bits is not None:
                return _converted(Constant(stored, bits), load)
        invariant = readonly or load.op.invariant
        content = self._recall(place, stored.size, block, invariant)
        found = content and _converted(content.value, load)
        if content is None or found is None:
            self._remember((place, stored.size), load, block, invariant)
        else:
            self._remember((place, stored.size), content.value, block, invariant or content.invariant)
        return found

    def store(self, store: Instruction) -> bool:
        """Whether it is needless, as memory holds this value already."""
        block, (value, pointer) = block_of(store), store.operands
        place, size = locate(pointer), value.type.size
        content = self._contents.get((place, size))
        if content is not None and content.value is value and self._recall(place, size, block, False):
            space = self._module.spaces.get(place.space)
            if space is None or not (space.tagged or space.readonly):
                return True
        self._so_far.append(store)
        self._remember((place, size), value, block)
        return False

    def size(self, instruction: Instruction) -> Value | None:
        block, space = block_of(instruction), instruction.operands[0]
        assert type(space) is Space
        if space.max == space.size:
            return Constant(I64, space.size)
        content = self._contents.get(space)
        if content is not None and content.block in self._dominating:
            aliasing = self._context.get(ALIASING, self._function)
            if self._survives(content, block, lambda write: aliasing.may_grow(write, space)):
                return content.value
        self._remember(space, instruction, block)
        return None

    def other_write(self, instruction: Instruction) -> None:
        self._so_far.append(instruction)
