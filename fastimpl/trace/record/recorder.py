"""The recorder: follows a stopped program along one path, and emits that path as a trace.

It reads the baseline's placed code, whose values are those that the points name. Each gets the bits
that the specification computes for it, and a reference in the trace. The bits only choose the path.
Every choice becomes a guard, so the trace is right even where they are not the machine's, as with a
NaN's payload or a slot that was never written.

A recording ends at the first loop header that it reaches. If that is where it began, the trace is a
loop. Otherwise it links to that header, and so to any trace that starts there.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE, Cases
from assay.fastimpl.linear.flow import Block, Edge
from assay.fastimpl.linear.ops import BITS, I1, I32, I64, IN_FRAME, MASKS
from assay.fastimpl.trace.baseline import Baseline
from assay.fastimpl.trace.points import NOWHERE, SPILL_BYTES, Origin, Point, Routine, Snapshot, frame_bases
from assay.fastimpl.trace.record.builder import Builder
from assay.fastimpl.trace.record.meanings import meaning, types_of
from assay.fastimpl.trace.record.memory import Access
from assay.fastimpl.trace.record.peel import close_loop
from assay.fastimpl.trace.record.stopped import StoppedProgram
from assay.fastimpl.trace.report import GiveUp, Reason

Value = tuple[int, int]  # a reference in the trace, and the bits
_LONGEST_BLOCK = 4096  # bytes of a copy or a fill
_MULTIPLIER, _INCREMENT = 1664525, 1013904223  # of the sequence that times forced exits
_FORCED_BELOW = 1 << 29  # one time in eight


class _Frame:
    """`base` is its distance from the trace's `rsp`. `caller` is suspended at the point `returns_to`."""

    __slots__ = ("base", "caller", "depth", "returns_to", "routine", "values")

    def __init__(self, routine: Routine, base: int, caller: _Frame | None, returns_to: Point | None) -> None:
        self.routine = routine
        self.base = base
        self.caller = caller
        self.returns_to = returns_to
        self.depth: int = 0 if caller is None else caller.depth + 1
        self.values: dict[int, Value] = {}


def cases_around(cases: Cases, bits: int, greatest: int) -> tuple[int, int, int]:
    """The edge that a `switch` takes, and the ends of the widest range around the value that takes it."""
    rows = cases.cases
    low = high = bisect_left(rows, (bits, 0))
    if low == len(rows) or rows[low][0] != bits:
        return 0, rows[low - 1][0] + 1 if low else 0, rows[low][0] - 1 if low < len(rows) else greatest
    edge = rows[low][1]
    while low and rows[low - 1] == (rows[low][0] - 1, edge):
        low -= 1
    while high + 1 < len(rows) and rows[high + 1] == (rows[high][0] + 1, edge):
        high += 1
    return edge, rows[low][0], rows[high][0]


class Recorder:
    def __init__(self, baseline: Baseline, builder: Builder, program: StoppedProgram) -> None:
        self._baseline = baseline
        self._tuning = baseline.unit.config.tracing
        self._builder = builder
        self._program = program
        self._budget = self._tuning.most_instructions
        self._pays = not self._tuning.selective
        self._frame: _Frame

    def record(self, points: Sequence[Point], origins: Sequence[Origin], is_root: bool) -> None:
        """Raises `GiveUp`. A root trace starts at a loop's header, and a side trace at an exit."""
        start = points[-1]
        params = self._arrive(points, origins)
        block, position = start.block, start.position
        arrived, own_loop = False, range(start.block.number, start.block.loop_end) if is_root else None
        while not arrived:
            block, position, by_edge = self._follow(block, position)
            if own_loop and self._frame.caller is None and block.number not in own_loop:
                raise GiveUp(Reason.LEFT_LOOP)
            arrived = by_edge and block in self._frame.routine.headers
        if is_root and not self._pays:
            raise GiveUp(Reason.NO_GAIN)
        end = self._snapshot(self._frame.routine.entries[block])
        if is_root and end.points == (start,):
            pairs = zip(origins, end.values, strict=True)
            close_loop(self._builder, {params[each]: value for each, value in pairs if each in params})
        else:
            self._builder.finish(end)

    # Values.

    def _arrive(self, points: Sequence[Point], origins: Sequence[Origin]) -> dict[Origin, int]:
        """Make the frames, and give the parameters."""
        params = {
            each: self._builder.param(each) for each in dict.fromkeys(origins) if each.location != NOWHERE
        }
        remaining, frame, returns_to = iter(origins), None, None
        for point, base in zip(points, frame_bases(points), strict=True):
            frame = self._frame = _Frame(point.routine, base, frame, returns_to)
            returns_to = point
            for (_, ref), origin in zip(point.held, remaining, strict=False):
                if origin in params:
                    frame.values[ref] = params[origin], self._program.at(origin.location) & MASKS[origin.type]
                elif ref >= BIAS:
                    frame.values[ref] = self._constant(origin.type, origin.bits)
        return params

    def _constant(self, type: int, bits: int) -> Value:
        memory, program = self._builder.memory, self._program
        if type == IN_FRAME:
            return memory.in_frame(bits), program.rsp + bits
        if type == ops.IN_CONTEXT:
            return memory.in_context(bits), program.context + bits
        return self._builder.buffer.constant(type, bits), bits

    def _value(self, ref: int, frame: _Frame | None = None) -> Value:
        frame = frame or self._frame
        if ref not in frame.values:
            routine = frame.routine
            opcode, type, first, second = routine.decode(ref)
            if ref < BIAS:
                start = frame.base + routine.slots_at if type == IN_FRAME else 0
                frame.values[ref] = self._constant(type, start + routine.bits(ref))
            else:  # it comes before the trace's start, but the baseline leaves it to its user
                assert frame is self._frame and not ops.HAS_EFFECT[opcode] and opcode != ops.PHI
                _METHODS.get(opcode, Recorder._operation)(self, ref, opcode, type, first, second)
        return frame.values[ref]

    def _define(self, ref: int, value: int, bits: int) -> None:
        self._frame.values[ref] = value, self._builder.buffer.bits.get(value, bits)

    def _snapshot(self, point: Point, edge: Edge | None = None) -> Snapshot:
        """With an edge, the state is that after taking it."""
        inputs = {} if edge is None else dict(enumerate(edge.inputs, edge.target.start + 1))
        points, values = [point], [self._value(inputs.get(ref, ref))[0] for _, ref in point.held]
        frame = self._frame
        while frame.caller is not None and frame.returns_to is not None:
            points.insert(0, frame.returns_to)
            values[:0] = [self._value(ref, frame.caller)[0] for _, ref in frame.returns_to.held]
            frame = frame.caller
        return Snapshot(tuple(points), tuple(values))

    # Instructions.

    def _operation(self, ref: int, opcode: int, type: int, first: int, second: int) -> None:
        x, bits = self._value(first)
        y, other = self._value(second) if second else (NONE, 0)
        evaluate, mask = meaning(opcode, type), MASKS[ops.V128 if opcode == ops.VECTOR else types_of(type)[0]]
        result = evaluate(bits & mask, other & mask) if second else evaluate(bits & mask)
        if not isinstance(result, int):
            raise GiveUp(Reason.TRAP)
        self._define(ref, self._builder.operate(opcode, type, x, y), result)

    def _select(self, ref: int, _: int, type: int, first: int, second: int) -> None:
        condition, chosen = self._value(first)
        if_set, if_clear = map(self._value, self._frame.routine.decode(second)[2:])
        value = self._builder.select(type, condition, if_set[0], if_clear[0])
        self._define(ref, value, (if_set if chosen else if_clear)[1])

    def _check(self, ref: int, opcode: int, type: int, first: int, second: int) -> None:
        condition, holds = self._value(first)
        if not holds:
            raise GiveUp(Reason.TRAP)
        self._builder.check(condition)

    def _bounds(self, ref: int, opcode: int, type: int, first: int, second: int) -> None:
        builder, program, guarded = self._builder, self._program, self._baseline.linkage.pinned.guarded
        assert guarded is not None
        variable, bits = self._value(first)
        offset, size = divmod(self._frame.routine.bits(second), 1 << 16)
        if (bits + offset & MASKS[I64]) + size > program.load(program.context + guarded.size_word, 8):
            raise GiveUp(Reason.TRAP)
        builder.memory.check_guarded(builder.operand(variable, I64), offset, size)

    def _access(self, ref: int, address: int, type: int) -> tuple[Access, int]:
        """The access in the trace, and the machine's address."""
        builder, frame, program = self._builder, self._frame, self._program
        base, _, first, second = frame.routine.decode(address)
        variable, bits = self._value(first) if first else (NONE, 0)
        displacement = ops.signed(frame.routine.bits(second), I64)
        if base == ops.AT_FRAME:
            displacement += frame.base + frame.routine.slots_at
        start = {ops.AT_POINTER: 0, ops.AT_FRAME: program.rsp, ops.AT_CONTEXT: program.context}[base]
        where = base, variable and builder.operand(variable, I64), displacement
        if address in frame.routine.code.sites:
            layout = self._baseline.image.layout
            place = layout.regions[layout.paged or ""]
            last = program.load(program.context + place.size_word, 8) - (BITS[type] >> 3)
            if not 0 <= bits + displacement - place.start <= last:
                raise GiveUp(Reason.TRAP)
        access = builder.memory.access(frame.routine.regions.get(ref), where, type)
        return access, start + bits + displacement & MASKS[I64]

    def _load(self, ref: int, opcode: int, type: int, first: int, _: int) -> None:
        access, address = self._access(ref, first, type)
        bits = self._program.load(address, BITS[type] >> 3)
        self._define(
            ref, self._builder.memory.get(access, opcode, self._frame.routine.code.sites.get(first)), bits
        )

    def _store(self, ref: int, opcode: int, type: int, first: int, second: int) -> None:
        type >>= 4
        (access, address), (value, bits) = self._access(ref, first, type), self._value(second)
        self._program.write(address, (bits & MASKS[type]).to_bytes(BITS[type] >> 3, "little"))
        site = self._frame.routine.code.sites.get(first)
        self._builder.memory.put(access, self._builder.operand(value, type), opcode, site)

    def _effect(self, ref: int, opcode: int, type: int, first: int, second: int) -> None:
        arguments = [self._value(each) for each in self._frame.routine.unchain(first)]
        if opcode in (ops.COPY, ops.FILL):
            (_, target), (_, source), (_, size) = arguments
            if size > _LONGEST_BLOCK:
                raise GiveUp(Reason.LARGE_BLOCK)
            copies = opcode == ops.COPY and size
            self._program.write(
                target, self._program.read(source, size) if copies else bytes([source & 255]) * size
            )
        self._builder.effect(opcode, [value for value, _ in arguments])

    # Control.

    def _spend(self) -> None:
        if not self._budget:
            raise GiveUp(Reason.TOO_LONG)
        self._budget -= 1

    def _follow(self, block: Block, position: int) -> tuple[Block, int, bool]:
        """Go on to a call or to the end of the block. Gives where to next, and whether an edge led there."""
        routine, folder = self._frame.routine, self._builder.folder
        for ref in range(position, block.tail):
            opcode, type, first, second = routine.decode(ref)
            if opcode in _PASSIVE:
                continue
            self._spend()
            if ref in routine.dispatches:
                self._guard_callee(routine.dispatches[ref])
            folder.site = routine.code.sites.get(ref)
            if opcode in (ops.CALL, ops.CALL_INDIRECT):
                return *self._call(ref, opcode, first, second), False
            _METHODS.get(opcode, Recorder._operation)(self, ref, opcode, type, first, second)
        self._spend()
        opcode, type, first, second = routine.decode(block.last)
        if opcode == ops.RET:
            return *self._return(first), False
        if not block.edges:
            raise GiveUp(Reason.TRAP)
        if opcode == ops.SWITCH:
            edge = self._switch(block, type >> 4, first, routine.code.switches[block.last])
        else:
            edge = block.edges[0] if opcode == ops.JUMP else self._branch(block, first)
        self._frame.values.update(list(enumerate(map(self._value, edge.inputs), edge.target.start + 1)))
        return edge.target, edge.target.body, True

    def _force_exit(self, snapshot: Callable[[], Snapshot]) -> None:
        """Under stress, leave now and then by a guard whose snapshot lies on the recorded path."""
        if self._tuning.stress:
            builder, word = self._builder, self._baseline.counters[0]
            number, access = (
                partial(builder.folder.number, I32),
                Access(word, ops.AT_CONTEXT, NONE, word, I32),
            )
            scaled = builder.operate(ops.MUL, I32, builder.memory.get(access), number(_MULTIPLIER))
            state = builder.operate(ops.ADD, I32, scaled, number(_INCREMENT))
            builder.memory.put(access, state)
            builder.guard(builder.operate(ops.UGE, I32 << 4 | I1, state, number(_FORCED_BELOW)), snapshot)

    def _branch(self, block: Block, condition: int) -> Edge:
        builder, entries = self._builder, self._frame.routine.entries
        condition, holds = self._value(condition)
        taken, other = block.edges if holds else block.edges[::-1]
        expected = condition if holds else builder.negated(condition)
        builder.guard(expected, partial(self._snapshot, entries[other.target], other))
        if not holds and condition >= BIAS:
            builder.facts.constants[condition] = builder.folder.number(I1, 0)
        self._force_exit(partial(self._snapshot, entries[taken.target], taken))
        return taken

    def _guard_range(self, point: Point, type: int, value: int, low: int, high: int) -> None:
        """The exit makes the choice again, in baseline code or in a side trace."""
        builder, number, opcode = self._builder, partial(self._builder.folder.number, type), ops.EQ
        self._force_exit(partial(self._snapshot, point))
        if low < high:
            opcode = ops.ULE
            if low:
                value, high = builder.operate(ops.SUB, max(type, I32), value, number(low)), high - low
                type = max(type, I32)
        within = builder.operate(opcode, type << 4 | I1, value, builder.folder.number(type, high))
        builder.guard(within, partial(self._snapshot, point))

    def _switch(self, block: Block, type: int, operand: int, cases: Cases) -> Edge:
        value, bits = self._value(operand)
        edge, low, high = cases_around(cases, bits, MASKS[type])
        self._guard_range(self._frame.routine.dispatches[block.last], type, value, low, high)
        return block.edges[edge]

    def _guard_callee(self, point: Point) -> None:
        routine, call = point.routine, point.position
        while routine.decode(call)[0] != ops.CALL_INDIRECT:
            call += 1
        callee, index = self._value(routine.unchain(routine.decode(call)[2])[-1])
        self._guard_range(point, I64, callee, index, index)

    def _call(self, ref: int, opcode: int, first: int, second: int) -> tuple[Block, int]:
        caller, unit = self._frame, self._baseline.unit
        arguments, index = list(map(self._value, caller.routine.unchain(first))), caller.routine.bits(second)
        if opcode == ops.CALL_INDIRECT:
            signature, index, self._pays = index, arguments.pop()[1], True
            if (
                not 0 < index <= len(unit.functions)
                or unit.signatures[unit.functions[index - 1].signature] != signature
            ):
                raise GiveUp(Reason.TRAP)
        function = unit.functions[index - 1]
        routine = self._baseline.routines.get(function)
        if routine is None:
            raise GiveUp(Reason.EXTERNAL_CALL)
        if caller.depth == self._tuning.most_calls:
            raise GiveUp(Reason.TOO_DEEP)
        frame = _Frame(routine, caller.base - 8 - routine.frame_size, caller, caller.routine.returns[ref])
        if frame.base < SPILL_BYTES:
            raise GiveUp(Reason.LARGE_FRAME)
        frame.values.update(enumerate(arguments, BIAS + 1))
        self._frame = frame
        return routine.blocks[0], BIAS + 1

    def _return(self, results: int) -> tuple[Block, int]:
        frame, point = self._frame, self._frame.returns_to
        if frame.caller is None or point is None:
            raise GiveUp(Reason.RETURNED)
        frame.caller.values.update(
            enumerate(map(self._value, frame.routine.unchain(results)), point.position + 1)
        )
        self._frame = frame.caller
        return point.block, point.position + 1


_PASSIVE = frozenset((ops.CARG, ops.PARAM, ops.RESULT, *ops.ADDRESSES))  # their users read them
_METHODS: dict[int, Callable[[Recorder, int, int, int, int, int], None]] = {
    ops.SELECT: Recorder._select,
    ops.CHECK: Recorder._check,
    **dict.fromkeys((ops.GUARD, ops.GUARD_INITIAL), Recorder._bounds),
    **dict.fromkeys((ops.LOAD, ops.LOAD_VOLATILE), Recorder._load),
    **dict.fromkeys((ops.STORE, ops.STORE_VOLATILE), Recorder._store),
    **dict.fromkeys((ops.POLL, ops.GROWN, *ops.ROUTINES), Recorder._effect),
}
