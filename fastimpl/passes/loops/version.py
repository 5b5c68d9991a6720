"""Loop versioning: one test before an innermost loop shows that its checks will all pass.

If it does, the loop runs without them. If not, a copy runs that has every check, so a trap happens in the
same iteration, at the same line and with the same memory as before. A test that is known to pass needs no
copy. Needs the lowered stage, and is best run after hoisting, since limits must be outside the loop.

A copy costs compile time, so a loop must be small and rich in checks, and a function has a budget.
"""

from assay.fastimpl.analysis.aliasing import locate
from assay.fastimpl.analysis.induction import NEGATED, SWAPPED, Induction
from assay.fastimpl.analysis.loops import DOMINATORS, LOOPS, Loop
from assay.fastimpl.config import Fate
from assay.fastimpl.passes.checks.accesses import narrow_index
from assay.fastimpl.passes.control.cfg import simplify_cfg
from assay.fastimpl.passes.editing.builder import Builder
from assay.fastimpl.passes.editing.duplicate import Duplicator
from assay.fastimpl.passes.editing.edges import (
    BR,
    as_block,
    block_of,
    branches_to_trap,
    ends_in_trap,
    is_conditional,
    jump_to,
    new_jump,
)
from assay.fastimpl.passes.loops.guard import Guard
from assay.fastimpl.passes.loops.preheaders import add_preheaders
from assay.fastimpl.passes.loops.spans import Need, Spans
from assay.fastimpl.passes.loops.streams import bounds_need
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.effects import accesses
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Value
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import without_check

_MOST_INSTRUCTIONS = 160
_BUDGET = 2000  # instructions that one function may gain, in its deepest loops first
_INSTRUCTIONS_PER_CHECK = 24
_FEWEST_ROUNDS = 3  # of a loop whose count is known, for a test to pay
_CHECK = table.CHECK.bare


class _Plan:
    """The checks of one loop that a test before it can settle."""

    def __init__(self, loop: Loop, function: Function, context: Context) -> None:
        self._function = function
        self._context = context
        self._loops, dominators = context.get(LOOPS, function), context.get(DOMINATORS, function)
        self._loop = loop
        self._induction = induction = Induction(loop, self._loops, dominators)
        self.build = Builder()
        self._spans = Spans(induction, self.build)
        self.guard = Guard(induction, self._spans, self.build)
        self.checks: dict[Instruction, None] = {}
        tested_in = induction.test and induction.test.block
        for block in self._loops.blocks(loop):
            # A check that some iterations skip may be meant to, and would make the test fail.
            if dominators.dominates(block, loop.latches[0]):
                after_test = tested_in is not None and not dominators.dominates(block, tested_in)
                for each in block.instructions:
                    if (condition := self._fixed_condition(each)) is not None:
                        self.guard.demand(condition)
                        self.checks[each] = None
                    elif (need := self._need(each)) and self.guard.accept(need, after_test):
                        self.checks.update(dict.fromkeys(() if after_test else need.span.exact))
                        self.checks[each] = None

    def _fixed_condition(self, instruction: Instruction) -> Value | None:
        """For a check that the loop does not change, a condition under which it passes."""
        op = instruction.op
        if op is _CHECK:
            return self._unchanged(instruction.operands[0])
        if TrapKind.DIV_ZERO in op.traps and op.opcode.meaning is not None:
            divisor = instruction.operands[1]
            if self._induction.is_invariant(divisor) and not isinstance(divisor, Constant):
                return self.build("icmp.sgt" if TrapKind.OVERFLOW in op.traps else "icmp.ne", divisor, 0)
        return None

    def _unchanged(self, condition: Value) -> Value | None:
        """Hoisting leaves a comparison beside its user, so one is made again."""
        if self._induction.is_invariant(condition):
            return condition
        if (
            type(condition) is Instruction
            and condition.op.opcode is table.ICMP
            and all(each.type.is_int and self._induction.is_invariant(each) for each in condition.operands)
        ):
            return self.build(condition.op.name, *condition.operands)
        return None

    def _need(self, instruction: Instruction) -> Need | None:
        if instruction.op is _CHECK:
            return self._comparison(instruction.operands[0], True)
        if is_conditional(instruction):
            condition, *targets = instruction.operands
            traps = [ends_in_trap(target) for target in targets]
            return self._comparison(condition, traps[1]) if traps[0] != traps[1] else None
        if instruction.op.traps and len(instruction.op.opcode.ops) > 1:
            for pointer, size, write in accesses(instruction):
                if isinstance(size, int) and not pointer.type.is_host:
                    return self._access(pointer, size, write)
        return None

    def _comparison(self, condition: Value, truth: bool) -> Need | None:
        if type(condition) is not Instruction or condition.op.opcode is not table.ICMP:
            return None
        (x, y), predicate = condition.operands, condition.op.suffix if truth else NEGATED[condition.op.suffix]
        if predicate == "ugt":
            x, y, predicate = y, x, SWAPPED[predicate]
        if predicate != "ult" or not x.type.is_int or not self._induction.is_invariant(y):
            return None
        span = self._spans.of(x)
        return span and Need(span, 1, self.build.widen(y))

    def _access(self, pointer: Value, size: int, write: bool) -> Need | None:
        space = self._context.module.spaces[pointer.type.space]
        if write and space.readonly:
            return None
        if space is self._context.paged and narrow_index(locate(pointer)) is not None:
            return None
        return bounds_need(pointer, size, self._spans, self.build, self._function, self._context)


def _drop_check(check: Instruction, fate: Fate, reason: str, context: Context) -> None:
    if check.op is BR:
        target, trap = sorted(block_of(check).successors, key=ends_in_trap)
        context.remark(trap.terminator, fate, reason)
        jump_to(block_of(check), target)
        return
    context.remark(check, fate, reason)
    if check.op is _CHECK:
        check.erase()
    else:
        check.op = without_check(check.op)


def _fork(loop: Loop, blocks: list[Block], passes: Value, duplicator: Duplicator) -> Block:
    """The loop is entered only if the test passes, and a copy of it otherwise. Gives the copy's header."""
    preheader, header = loop.entries[0], loop.header
    fast, slow = (header.function.add_block(f"{header.name}.{name}") for name in ("fast", "slow"))
    for phi in header.phis:
        start = phi.value_from(preheader)
        phi.remove_incoming(preheader)
        phi.add_incoming(start, fast)
        phi.add_incoming(start, slow)
    fast.append(new_jump(header))
    slow.append(new_jump(header))
    preheader.terminator.set_operands((passes, fast, slow))
    return as_block(duplicator.divert(slow, blocks)[header])


def _worth_planning(instructions: list[Instruction]) -> bool:
    """A call costs more than the checks around it."""
    return (
        len(instructions) <= _MOST_INSTRUCTIONS
        and not any(each.op.opcode is table.CALL for each in instructions)
        and any(each.op.traps or branches_to_trap(each) for each in instructions)
    )


def version_loops(function: Function, context: Context) -> bool:
    if len(function.blocks) == 1:
        return False
    changed = add_preheaders(function, context)
    loops = context.get(LOOPS, function)
    duplicator = Duplicator(function, context.get(DOMINATORS, function))
    edges_changed = False
    budget = _BUDGET
    for loop in sorted(loops.all, key=lambda each: -each.depth):
        if not loop.is_innermost or len(loop.latches) != 1 or duplicator.exhausted or budget < 0:
            continue
        blocks = loops.blocks(loop)
        instructions = [each for block in blocks for each in block.instructions]
        if not _worth_planning(instructions):
            continue
        plan = _Plan(loop, function, context)
        passes, count = plan.guard.condition(), plan.guard.count
        if isinstance(passes, Constant):
            chosen = bool(passes.bits and plan.checks)
            fate, reason = Fate.REMOVED, "it passes for every value that the loop's counters take"
        else:
            chosen = len(instructions) <= _INSTRUCTIONS_PER_CHECK * len(plan.checks) and not (
                isinstance(count, Constant) and count.bits < _FEWEST_ROUNDS
            )
            fate, reason = Fate.VERSIONED, "one test before the loop covers every iteration"
        budget -= plan.build.insert(passes, loop.entries[0].terminator) if chosen else 0
        plan.build.discard()
        if not chosen:
            continue
        if fate is Fate.VERSIONED:
            context.finished_loops.add(_fork(loop, blocks, passes, duplicator))
            budget -= len(instructions)
            context.count("version.loops")
            context.count("version.instructions", len(instructions))
        changed = True
        edges_changed |= fate is Fate.VERSIONED or any(check.op is BR for check in plan.checks)
        for check in plan.checks:
            _drop_check(check, fate, reason, context)
    if edges_changed:
        simplify_cfg(function, context)
        context.invalidate(function)
    return changed


VERSION = Pass("version", version_loops, (DOMINATORS, LOOPS), needs_lowered=True)
