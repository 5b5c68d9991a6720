"""Steps that read and write memory."""

from collections.abc import Sequence
from struct import Struct
from typing import Any

from assay.spec.interpreter.access import Checker, change, checked, checker, permit, promise_invariant
from assay.spec.interpreter.body import StepFunction
from assay.spec.interpreter.steps.numbers import evaluate
from assay.spec.interpreter.storage import TAGGED, Storage
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Chosen, Poison, Registers, Stop
from assay.spec.ir.graph import Instruction
from assay.spec.ir.module import PAGE, Module, Space
from assay.spec.ir.types import I8, I64
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.run.outcome import VolatileAccess

_LAYOUTS = {size: Struct(f"<{code}") for size, code in ((1, "B"), (2, "H"), (4, "I"), (8, "Q"))}
_UNCHECKED = table.OPS["load.unchecked"]


class Site:
    """One pointer operand of an instruction. `space` is the register of its space, 0 for the host's."""

    __slots__ = ("check", "pointer", "space", "write")

    def __init__(
        self, module: Module, instruction: Instruction, index: int, pointer: int, space: int
    ) -> None:
        type = instruction.operands[index].type
        op = instruction.op
        self.write = op.writes and not (op.opcode is table.COPY and index == 1)
        readonly = not type.is_host and module.spaces[type.space].readonly
        self.check: Checker = checker(op if op.traps else _UNCHECKED, type, self.write, readonly)
        self.pointer = pointer
        self.space = space

    def checked(self, r: Registers, size: int) -> tuple[Storage, int, Any]:
        return checked(self.check, r[self.pointer], r[self.space] if self.space else None, size)

    def reach(self, r: Registers, size: int) -> tuple[Storage, int]:
        storage, at, promise = self.checked(r, size)
        permit(r[0], storage, at, promise, size, self.write)
        return storage, at


def _report_volatile(thread: Thread, storage: Storage, at: int, size: int, write: bool) -> None:
    thread.forbid_in_pure("makes a volatile access")
    instance = thread.instance
    if instance.on_volatile is not None:
        region = instance.region_names.get(storage)
        instance.on_volatile(VolatileAccess(write, size, region, 0 if region is None else at))


def load_step(
    instruction: Instruction, sites: Sequence[Site], sources: Sequence[int], to: int
) -> StepFunction:
    (site,) = sites
    op, stored = instruction.op, instruction.form.type
    size = stored.size
    cast = table.EXTENSION_OF.get(op.opcode)
    extension = cast and Form(cast.bare, stored, instruction.type)

    def general(r: Registers) -> None:
        thread: Thread = r[0]
        storage, at = site.reach(r, size)
        if op.volatile:
            _report_volatile(thread, storage, at, size, False)
        if op.invariant:
            promise_invariant(thread, storage, at, stored)
        value = storage.load(at, stored, instruction)
        if type(value) is Chosen and not stored.is_number:
            value = thread.settled(value, "the pointer")
            if stored.is_host or stored.is_fat:
                value = storage.pointer_from(value, at, stored, instruction)
        r[to] = evaluate(thread, instruction, extension, (value,))[0] if extension else value

    if not site.space or size not in _LAYOUTS or extension or op.volatile or op.invariant:
        return general
    check, pointer, space, unpack = site.check, site.pointer, site.space, _LAYOUTS[size].unpack_from

    def plain(r: Registers) -> None:
        at, storage = r[pointer], r[space]
        if (
            type(at) is not int
            or storage.states is not None
            or r[0].pure_floor
            or check(size, storage.size, at)
        ):
            general(r)
        else:
            r[to] = unpack(storage.data, at)[0]

    return plain


def store_step(
    instruction: Instruction, sites: Sequence[Site], sources: Sequence[int], to: int
) -> StepFunction:
    (site,) = sites
    source, stored = sources[0], instruction.operands[0].type
    size = stored.size

    def general(r: Registers) -> None:
        storage, at = site.reach(r, size)
        if instruction.op.volatile:
            _report_volatile(r[0], storage, at, size, True)
        change(r[0], storage, at, size, lambda: storage.store(at, r[source], stored))

    if not site.space or size not in _LAYOUTS or instruction.op.volatile:
        return general
    check, pointer, space, pack = site.check, site.pointer, site.space, _LAYOUTS[size].pack_into

    def plain(r: Registers) -> None:
        thread, value, at, storage = r[0], r[source], r[pointer], r[space]
        certain = type(at) is int and type(value) is int and storage.states is None
        if certain and not (thread.pure_floor or thread.tracks_changes or check(size, storage.size, at)):
            pack(storage.data, at, value)
        else:
            general(r)

    return plain


def copy_step(
    instruction: Instruction, sites: Sequence[Site], sources: Sequence[int], to: int
) -> StepFunction:
    target_site, source_site = sites

    def step(r: Registers) -> None:
        thread: Thread = r[0]
        size = thread.settled(r[sources[2]], "the length")
        if type(r[target_site.pointer]) is Poison:  # undefined even where the source's check would trap
            target_site.checked(r, size)
        source, start, source_promise = source_site.checked(r, size)
        target, at, target_promise = target_site.checked(r, size)
        permit(thread, source, start, source_promise, size, False)
        permit(thread, target, at, target_promise, size, True)
        change(thread, target, at, size, lambda: target.copy_from(at, source, start, size))

    return step


def fill_step(
    instruction: Instruction, sites: Sequence[Site], sources: Sequence[int], to: int
) -> StepFunction:
    def step(r: Registers) -> None:
        size = r[0].settled(r[sources[2]], "the length")
        storage, at = sites[0].reach(r, size)
        change(r[0], storage, at, size, lambda: storage.fill(at, size, r[sources[1]], I8))

    return step


def tag_step(
    instruction: Instruction, sites: Sequence[Site], sources: Sequence[int], to: int
) -> StepFunction:
    capability = instruction.attr

    def get(r: Registers) -> None:
        storage, at = sites[0].reach(r, capability.size)
        r[to] = int(storage.whole(at, TAGGED, capability) is not None)

    def set(r: Registers) -> None:
        storage, at = sites[0].reach(r, capability.size)
        # A poison capability has a poison flag, and its bytes are poison whatever their tag.
        valid = type(r[sources[1]]) is not Poison and r[0].settled(r[sources[1]], "the flag")
        if valid and not storage.snapshot(at, capability.size).unknown:
            storage.mark(at, TAGGED, None, capability)

    return set if instruction.op.writes else get


def size_step(instruction: Instruction, sources: Sequence[int], targets: Sequence[int]) -> StepFunction:
    """`size`, which is growth by nothing, and `grow`."""
    space = instruction.operands[0]
    name, unit = space.name, PAGE if isinstance(space, Space) and space.paged else 1

    def step(r: Registers) -> None:
        r[0].forbid_in_pure("reads or changes a space's size")
        amount = r[0].settled(r[sources[1]], "the amount") if len(sources) > 1 else 0
        if amount % unit:
            raise Stop(None, f"a paged space grows by {amount} bytes, which is no multiple of {PAGE}")
        r[targets[0]] = r[0].instance.memory(name).grow(amount) & I64.mask if amount else r[sources[0]].size

    return step
