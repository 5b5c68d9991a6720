"""What unrolling and vectorising share: a *main loop* in front of a counted loop of one block.

Each round of the main loop stands for several iterations. The original loop stays, unchanged, to do the
iterations that are left over, and to do them all if a guard fails. So whatever could trap in an access of
a stream still does, in the same iteration.

In the main loop each stream has a pointer of its own, which is strength reduction, and no check.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from assay.fastimpl.analysis.facts import KnownFacts
from assay.fastimpl.analysis.induction import Induction
from assay.fastimpl.analysis.loops import DOMINATORS, LOOPS, Loop
from assay.fastimpl.passes.control.cfg import simplify_cfg
from assay.fastimpl.passes.editing.builder import Builder
from assay.fastimpl.passes.editing.edges import (
    PHI,
    gather_edges,
    is_conditional,
    mark_unavailable,
    new_jump,
)
from assay.fastimpl.passes.loops.guard import Guard
from assay.fastimpl.passes.loops.preheaders import add_preheaders
from assay.fastimpl.passes.loops.spans import Need, Spans
from assay.fastimpl.passes.loops.streams import Stream, Streams
from assay.fastimpl.passes.manager import Context
from assay.fastimpl.passes.scalar.dead import remove_dead_code
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, DebugRecord, Function, Instruction, Value
from assay.spec.ir.types import I64
from assay.spec.ops import table
from assay.spec.ops.opcode import Stage

_SHORT = 8  # iterations
_BUDGET = 3000  # instructions that one function may gain, in its deepest loops first


class MainLoop:
    """Look at the loop, `open` a main loop, fill it through `setup`, `body` and `after`, and `close` it."""

    def __init__(self, loop: Loop, induction: Induction, function: Function, context: Context) -> None:
        self._function = function
        self._context = context
        self._preheader = loop.entries[0]
        self.header = loop.header
        self.instructions = [each for each in self.header.instructions[:-1] if each.op is not PHI]
        self.induction = induction
        self.build = Builder()
        self.spans = Spans(induction, self.build)
        self._guard = Guard(induction, self.spans, self.build)
        self.streams = Streams(induction, self.spans, self.build, function, context)
        self.streams.gather(self.instructions)
        self._pointers: dict[Stream, Value] = {}
        self.added = 0  # instructions

    @property
    def count(self) -> Value | None:
        """How many times the loop goes round: one less than its iterations."""
        return self._guard.count

    def following(self, phi: Instruction) -> Value:
        return phi.value_from(self.header)

    def start(self, phi: Instruction) -> Value:
        return phi.value_from(self._preheader)

    def live_out(self) -> list[Value]:
        header = self.header
        values = [value for each in header for value in each.results]
        return [each for each in values if any(user.block is not header for user, _ in each.uses)]

    def _block(self, role: str) -> Block:
        return self._function.add_block(f"{self.header.name}.{role}")

    def open(
        self, factor: int, least: int, needs: Iterable[Need], tests: Iterable[Value], finishes: bool
    ) -> bool:
        """Its rounds stand for `factor` iterations, a power of two, and it runs if there are `least`.

        It `finishes` the loop if it can do the last iteration too. False if the guard could never pass.
        """
        build, count = self.build, self.count
        if count is None or not all(self._guard.accept(need, False) for need in needs):
            return False
        self._factor = factor
        self._iterations = build("add", count, int(finishes))
        enough = build("icmp.uge", self._iterations, max(least, factor))
        conditions = dict.fromkeys((enough, *self._guard.exactness(), *self._guard.conditions(), *tests))
        if any(isinstance(each, Constant) and not each.bits for each in conditions):
            return False
        self._skip, at = self._block("skip"), self._preheader
        self._skip.append(new_jump(self.header))
        # A prover compares the main loop with the way round it, so that way stays even if it is never taken.
        tested = [each for each in conditions if not isinstance(each, Constant)]
        for condition in tested or [Cursor(at.terminator).emit("freeze", enough)]:
            self.added += build.insert(condition, at.terminator)
            passed = self._block("guard")
            passed.append(new_jump(self.header))
            at.terminator.set_operands((condition, passed, self._skip))
            at = passed
        self._entry, self._main, self._after = at, self._block("main"), self._block("after")
        at.terminator.set_operands((self._main,))
        self.setup = Cursor(at.terminator, Stage.LOWERED)
        self.body = Cursor(self._main, Stage.LOWERED)
        self.after = Cursor(self._after.append(new_jump(self.header)), Stage.LOWERED)
        self._steps: list[tuple[Instruction, str, Value]] = []
        self._finishes = finishes
        return True

    def before(self, value: Value) -> Value:
        """Have a value of `build` computed before the main loop."""
        self.added += self.build.insert(value, self._entry.terminator)
        return value

    def phi(self, start: Value) -> Instruction:
        """The caller must `carry` a value into it."""
        return self._main.prepend(Instruction(PHI, start.type, (start, self._entry)))

    def carry(self, phi: Instruction, value: Value) -> None:
        phi.add_incoming(value, self._main)

    def counter(self, start: Value, step: Value) -> Instruction:
        phi = self.phi(start)
        self._steps.append((phi, "offset" if start.type.is_pointer else "add", step))
        return phi

    def pointer(self, stream: Stream, distance: int) -> Value:
        """In this round."""
        if stream not in self._pointers:
            first, step = self.before(stream.first), Constant(I64, stream.stride * self._factor)
            self._pointers[stream] = self.counter(first, step) if stream.stride else first
        pointer = self._pointers[stream]
        return self.body.emit("offset", pointer, Constant(I64, distance)) if distance else pointer

    def _resumed(self, phi: Value, done: Value) -> Value:
        """An induction variable after so many iterations."""
        start, step, _ = self.induction.variables[phi]
        emit, kind = self.after.emit, I64 if start.type.is_pointer else start.type
        times = done if kind is I64 else emit("trunc", done, type=kind)
        travel = emit("mul", times, Constant(kind, step) if isinstance(step, int) else step)
        return emit("offset" if start.type.is_pointer else "add", start, travel)

    def close(self, last: dict[Value, Value]) -> None:
        """`last` has values as the main loop's last iteration leaves them.

        It needs what follows each phi that is no induction variable, and what is live out if it finishes.
        """
        header, build, live_out = self.header, self.build, self.live_out()
        done = self.before(build("and", self._iterations, -self._factor))
        left = self.phi(done)
        for phi, op, step in self._steps:
            self.carry(phi, self.body.emit(op, phi, step))
        fewer = self.body.emit("sub", left, Constant(I64, self._factor))
        self.carry(left, fewer)
        self.body.emit("br", self.body.emit("icmp.ne", fewer, Constant(I64, 0)), self._main, self._after)
        records = [DebugRecord(record.name, record.type, None) for each in header for record in each.debug]
        mark_unavailable(records, next(each for each in self._main if each.op is not PHI))
        done = self.after.emit("sub", done, fewer)  # `fewer` is 0, but so a prover needs no reasoning
        last = last | {each.next: self._resumed(phi, done) for phi, each in self.induction.variables.items()}
        for phi in header.phis:
            start, following = self.start(phi), self.following(phi)
            phi.remove_incoming(self._preheader)
            phi.add_incoming(start, self._skip)
            phi.add_incoming(last.get(following, following), self._after)
        if self._finishes:
            self._leave(live_out, last, self.after.emit("icmp.eq", done, self._iterations))
        self._context.finished_loops.update((header, self._main))
        self.added += len(self._main.instructions)

    def _leave(self, live_out: list[Value], last: dict[Value, Value], finished: Value) -> None:
        header = self.header
        (beyond,) = (each for each in header.successors if each is not header)
        join = gather_edges([header], beyond)
        self._after.terminator.set_operands((finished, join, header))
        merged: dict[Value, Value] = {}
        for value in live_out:
            users = [use for use in value.uses if use[0].block is not header]
            merged[value] = join.prepend(
                Instruction(PHI, value.type, (value, header, last[value], self._after), name=value.name)
            )
            for user, index in users:
                user.set_operand(index, merged[value])
        own = {record for each in header for record in each.debug}
        for value in (value for each in header for value in each.results):
            for record in [each for each in value.debug_uses or () if each not in own]:
                record.replace(value, merged.get(value))


def _is_simple(loop: Loop, most_instructions: int, context: Context) -> bool:
    header = loop.header
    return (
        loop.end - loop.start == 1
        and header not in context.finished_loops
        and is_conditional(header.terminator)
        and len(instructions := header.instructions) <= most_instructions
        and not any(each.op.opcode is table.CALL or each.op.opcode is table.GROW for each in instructions)
    )


def _is_short(induction: Induction) -> bool:
    """Also if it has no count. A front end that unrolls a loop leaves a short one for what is left over."""
    test, facts = induction.test, KnownFacts()
    if test is None or test.phi.type.is_pointer:
        return test is None
    ends = [facts.of(induction.variables[test.phi].start), facts.of(test.bound)]
    values = [test.phi.type.signed(bits) for each in ends for bits in (each.smin, each.smax)]
    return abs(test.step) == 1 and max(values) - min(values) < _SHORT


def add_main_loops(
    function: Function,
    context: Context,
    name: str,
    most_instructions: int,
    attempt: Callable[[MainLoop], bool],
) -> bool:
    """`attempt` says whether it made one. Those are counted under the `name` of the pass."""
    if len(function.blocks) == 1:
        return False
    if not any(_is_simple(each, most_instructions, context) for each in context.get(LOOPS, function).all):
        return False
    changed = add_preheaders(function, context)
    loops, dominators = context.get(LOOPS, function), context.get(DOMINATORS, function)
    budget = _BUDGET
    for loop in sorted(loops.all, key=lambda each: -each.depth):
        if budget > 0 and _is_simple(loop, most_instructions, context):
            induction = Induction(loop, loops, dominators)
            if not _is_short(induction):
                main = MainLoop(loop, induction, function, context)
                if attempt(main):
                    context.count(f"{name}.loops")
                    changed = True
                main.build.discard()
                budget -= main.added
    if changed:
        context.invalidate(function)
        remove_dead_code(function, context)
        simplify_cfg(function, context)
    return changed
