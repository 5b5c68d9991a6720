"""Classification of checks: each always passes, always fails, or is unknown. Needs the lowered stage.

One walk down the dominator tree gathers what branches, earlier checks and loop counters say. The first
kind loses its check, and the second becomes a trap in the same place. A branch whose outcome is known is
folded too, which settles the checks that a front end wrote as a branch to a `trap`. Code that the walk
shows cannot run is skipped, so a check there is never reported as failing.

Signed division by a constant corrects for the dividend's sign, so a sign that is known is folded as well.

Nothing is edited until the walk ends, since later reasoning leans on the checks that came before.
"""

from assay.fastimpl.analysis.conditions import THOROUGH, Conditions
from assay.fastimpl.analysis.induction import Induction
from assay.fastimpl.analysis.loops import CONTROL_FLOW, DOMINATORS, LOOPS, tree_walk
from assay.fastimpl.config import Fate
from assay.fastimpl.passes.checks.accesses import Coverage
from assay.fastimpl.passes.checks.arithmetic import (
    Verdict,
    classify_arithmetic,
    learn_from_passing,
)
from assay.fastimpl.passes.checks.counters import learn_counters
from assay.fastimpl.passes.control.cfg import simplify_cfg
from assay.fastimpl.passes.editing.edges import (
    as_block,
    branches_to_trap,
    end_in_trap,
    ends_in_trap,
    is_conditional,
    jump_to,
    sole_predecessor,
)
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Value
from assay.spec.ops import table
from assay.spec.ops.opcode import Mode, Role, TrapKind
from assay.spec.ops.table import without_check

_CHECK, _SWITCH = table.CHECK.bare, table.SWITCH.bare
_LSHR, _ASHR = table.LSHR.bare, table.ASHR.bare
_ACCESSES = frozenset(
    op
    for opcode in table.OPCODES.values()
    for op in opcode.ops
    if Role.POINTER in opcode.operands and op.mode in (Mode.CHECKED, Mode.UNCHECKED)
)
_RIGHTS = {TrapKind.TAG: "the capability is valid", TrapKind.PERMISSION: "the access is allowed"}
_WRONGS = {TrapKind.TAG: "the capability's tag is clear", TrapKind.PERMISSION: "the access is not allowed"}


class _Walk:
    def __init__(self, function: Function, context: Context) -> None:
        self._dominators = dominators = context.get(DOMINATORS, function)
        self._loops = context.get(LOOPS, function)
        self._known = known = Conditions(self._loops)
        self._coverage = coverage = Coverage(context.module, known)
        self.verdicts: list[tuple[Instruction, Verdict]] = []
        self.branches: list[tuple[Block, Block]] = []  # with the target that is always taken
        self.clear_signs: list[Instruction] = []  # shifts that give the sign of a value that has none
        self._live: set[Value] = {function.entry}
        marks: list[tuple[int, int]] = []
        for block, entering in tree_walk(dominators):
            if not entering:
                relations, covered = marks.pop()
                known.forget_since(relations)
                coverage.forget_since(covered)
                continue
            marks.append((known.mark(), coverage.mark()))
            if block in self._live:
                self._enter(block)
                if self._visit(block):
                    self._leave(block)

    def _enter(self, block: Block) -> None:
        loop = self._loops.innermost.get(block)
        heads_loop = loop is not None and loop.header is block
        if loop is not None and heads_loop:
            source = loop.entries[0] if len(loop.entries) == 1 else None
        else:
            source = sole_predecessor(block)
        if source is not None:
            branch = source.terminator
            operands = branch.operands
            if is_conditional(branch) and operands[1] is not operands[2]:
                self._known.assume(operands[0], operands[1] is block)
            elif branch.op is _SWITCH and not heads_loop:
                index = next(index for user, index in block.uses if user is branch)
                if index > 1:
                    self._known.relate(operands[0], "eq", Constant(operands[0].type, branch.attr[index - 2]))
        if loop is not None and heads_loop:
            learn_counters(Induction(loop, self._loops, self._dominators), self._known)

    def _explicit(self, check: Instruction) -> Verdict | None:
        passes = self._known.decide(check.operands[0])
        if passes is None:
            self._known.assume(check.operands[0], True)
            return None
        if passes:
            return Verdict(None, _RIGHTS.get(check.attr, "what is known here keeps it within its bounds"))
        return Verdict(check.attr, _WRONGS.get(check.attr, "what is known here makes it fail"))

    def _visit(self, block: Block) -> bool:
        """Says whether its end can be reached."""
        at = block.first
        while at is not None:
            op = at.op
            if op.traps or op.may_be_undefined:
                verdict = None
                if op in _ACCESSES:
                    verdict = self._coverage.classify(at)
                elif op is _CHECK:
                    verdict = self._explicit(at)
                elif op.traps and op.opcode.meaning is not None:
                    verdict = classify_arithmetic(at, self._known)
                    if verdict is None:
                        learn_from_passing(at, self._known)
                if verdict is not None and op.traps:
                    if verdict.trap is not None:
                        self.verdicts.append((at, verdict))
                        return False
                    if op is _CHECK or len(op.opcode.ops) > 1:  # `copy` and `fill` are always checked
                        self.verdicts.append((at, verdict))
            elif op is _LSHR or op is _ASHR:
                value, count = at.operands
                takes_sign = type(count) is Constant and count.bits == at.type.bits - 1
                if takes_sign and self._known.range(value, True)[0] >= 0:
                    self.clear_signs.append(at)
            at = at.next
        return True

    def _leave(self, block: Block) -> None:
        branch = block.terminator
        if is_conditional(branch):
            condition, *targets = branch.operands
            is_check = branches_to_trap(branch)
            if is_check or type(condition) is Constant or self._known.concerns(condition):
                taken = self._known.decide(condition, THOROUGH if is_check else 0)
                if taken is not None:
                    self.branches.append((block, as_block(targets[not taken])))
                    self._live.add(targets[not taken])
                    return
        self._live.update(branch.operands)


def _apply(instruction: Instruction, verdict: Verdict, context: Context) -> None:
    if verdict.trap is not None:
        context.remark(instruction, Fate.FAILS, verdict.reason, verdict.trap)
        end_in_trap(instruction, verdict.trap)
        return
    context.remark(instruction, Fate.REMOVED, verdict.reason)
    if instruction.op is _CHECK:
        instruction.erase()
    else:
        instruction.op = without_check(instruction.op)


def classify_checks(function: Function, context: Context) -> bool:
    walk = _Walk(function, context)
    for block, target in walk.branches:
        for other in block.successors:
            if other is not target and ends_in_trap(other):
                context.remark(
                    other.terminator, Fate.REMOVED, "what is known at its branch rules the trap out"
                )
        jump_to(block, target)
    for shift in walk.clear_signs:
        shift.replace_all_uses_with(Constant(shift.type, 0))
        shift.erase()
    for instruction, verdict in walk.verdicts:
        _apply(instruction, verdict, context)
    context.count("checks.branches", len(walk.branches))
    if walk.branches or any(verdict.trap for _, verdict in walk.verdicts):
        simplify_cfg(function, context)
        context.invalidate(function)
    return bool(walk.branches or walk.verdicts or walk.clear_signs)


CHECKS = Pass("checks", classify_checks, CONTROL_FLOW, needs_lowered=True)
