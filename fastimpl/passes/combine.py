"""The combiner: applies rewrite rules to the value graph, and folds constants.

Works in either stage, and changes no edge. Instructions are visited after their operands, and what
a rule creates is visited at once, so one sweep is enough. Each instruction of the input pays for at
most `STEP_LIMIT` rewrites, which ends any cycle of rules and keeps the work linear.

What a rewrite leaves unused is erased on the spot, so use counts are true, and its debug records
are salvaged. No decision here reads a location or a debug record.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from assay.fastimpl.analysis.loops import CONTROL_FLOW, DOMINATORS
from assay.fastimpl.config import Fate
from assay.fastimpl.passes.manager import Context, Pass
from assay.fastimpl.rewrite.graph_view import GraphView
from assay.fastimpl.rewrite.lane_view import match_lanes
from assay.fastimpl.rewrite.ruleset import SHIPPED, RuleSet, compile_rules
from assay.spec.ir.effects import possible_traps
from assay.spec.ir.graph import Function, Instruction, Value, definition
from assay.spec.ir.location import Locations, merge_locations
from assay.spec.ir.types import FLOW, I1
from assay.spec.ops import table
from assay.spec.ops.opcode import Opcode, Role

STEP_LIMIT = 32
_EXPANDS_REMAINDERS = frozenset(("urem_by_constant",))

# Those whose rules are found by the operands' type, which is not the result's.
_BY_OPERAND = frozenset(
    op
    for op in table.OPS.values()
    if op.opcode.meaning and (Role.COND in op.opcode.results or len(op.opcode.results) > 1)
)


def _erase_unused(instructions: Sequence[Instruction]) -> list[Locations]:
    """Erase these, last first, and whatever only they used. Gives the locations of the latter."""
    locations = []
    operands: list[Value] = []
    for instruction in reversed(instructions):
        operands += instruction.operands
        instruction.erase()
    while operands:
        value = operands.pop()
        dead = None if value.uses else definition(value)
        if dead and dead.block and dead.op.removable and not dead.op.opcode.pinned and not dead.is_used:
            locations.append(dead.locations)
            operands += dead.operands
            dead.erase()
    return locations


class _Combiner:
    def __init__(
        self,
        context: Context,
        rule_sets: Sequence[RuleSet],
        *,
        erases_unused: bool,
        waiting: frozenset[str] = frozenset(),
    ) -> None:
        self._context = context
        self._tables = [each.combine for each in rule_sets]
        self._erases_unused = erases_unused  # even what was unused to begin with
        self._view = GraphView(context.module, context.config.disabled_rules | waiting)

    def run(self, function: Function, only: Opcode | None = None) -> bool:
        view, tables, erases_unused = self._view, self._tables, self._erases_unused
        changed = False
        pending: list[Instruction] = []
        for block in self._context.get(DOMINATORS, function).order:
            for at in (
                block.instructions if only is None else [each for each in block if each.op.opcode is only]
            ):
                steps = STEP_LIMIT
                while True:
                    op = at.op
                    if at.type is FLOW:  # a rule may use it as a value; a later pass marks flow again
                        at.type = I1
                        changed = True
                    if at.block is None:
                        pass
                    elif erases_unused and not at.uses and op.pure and not at.is_used:
                        _erase_unused((at,))
                        changed = True
                    else:
                        key = at.operands[0].type if op in _BY_OPERAND else at.type
                        for matchers in tables:
                            match = matchers[op][key.lane]
                            if match is not None and steps:
                                view.anchor = at
                                result = (
                                    match_lanes(match, view) if key.is_vector else match(view, *at.operands)
                                )
                                if result is not None:
                                    pending += self._replace(at, result)
                                    changed = True
                                    steps -= 1
                                    self._context.count("combine.step_limit", not steps)
                                    break
                    if not pending:
                        break
                    at = pending.pop()
        return changed

    def _replace(self, anchor: Instruction, result: Any) -> list[Instruction]:
        """Gives what to visit next, last first."""
        view = self._view
        created, rule = view.created, view.rule
        roots, removed = view.roots or (anchor,), view.removed or (anchor,)
        view.created, view.rule, view.roots, view.removed = [], None, (), ()
        self._report(rule, removed, created)
        position = removed[0]
        for instruction in created:
            instruction.insert_before(position)
        if created and position.debug:
            created[0].debug, position.debug = position.debug, ()
        old = [value for root in roots for value in root.results]
        new: Sequence[Any] = result if type(result) is tuple else (result,)
        if len(new) < len(old):
            new = [part for each in new for part in (each.results if each in created else (each,))]
        for before, after in zip(old, new, strict=True):
            if not after.name and definition(after) in created:
                after.name = before.name
            view.known.forget(before)
            before.replace_all_uses_with(after)
        locations = [each.locations for each in removed] + _erase_unused(removed)
        merged = locations[0] if len(locations) == 1 else merge_locations(locations)
        loads = []
        for instruction in created:
            instruction.locations = merged
            for operand in instruction.operands:  # a rule that starts at a load has a new user to look at
                if type(operand) is Instruction and operand.op.reads and len(operand.uses) == 1:
                    loads.append(operand)
        return [*loads, *reversed(created)]

    def _report(
        self, rule: str | None, removed: Sequence[Instruction], created: Sequence[Instruction]
    ) -> None:
        context = self._context
        stats = context.config.stats
        if stats is None and context.config.remarks is None:
            return
        if rule is None:
            context.count("combine.constants")
        elif stats is not None:
            stats.rules[rule] += 1
        reason = f"by the rule {rule}" if rule else "its operands are constants"
        checks = [each for each in removed if each.op.traps and possible_traps(each, context.module)]
        left = [each for each in created if each.op.traps]
        trap = next((each.attr for each in left if each.op.opcode is table.CHECK), None)
        if trap is not None:
            fate, settled = Fate.FAILS, checks[:1]
        else:
            fate, settled = Fate.MERGED if left else Fate.REMOVED, checks[len(left) :]
        for check in settled:
            context.remark(check, fate, reason, trap)


def _rule_sets(context: Context) -> tuple[RuleSet, ...]:
    """A user's rules are tried before ours."""
    own = tuple(context.config.rules)
    return (compile_rules(own), SHIPPED) if own else (SHIPPED,)


def combine(function: Function, context: Context) -> bool:
    waiting = _EXPANDS_REMAINDERS if REMAINDERS.name in context.scheduled else frozenset()
    return _Combiner(context, _rule_sets(context), erases_unused=True, waiting=waiting).run(function)


def expand_remainders(function: Function, context: Context) -> bool:
    """It waits for the removal of checks, since its result hides the range of `hash % size`."""
    return _Combiner(context, _rule_sets(context), erases_unused=False).run(function, table.UREM)


def apply_user_rules(function: Function, context: Context) -> bool:
    """Only a user's rules, and no folding, so that they meet the function as it was written."""
    own = tuple(context.config.rules)
    return bool(own) and _Combiner(context, (compile_rules(own),), erases_unused=False).run(function)


COMBINE = Pass("combine", combine, CONTROL_FLOW)
REMAINDERS = Pass("remainders", expand_remainders, CONTROL_FLOW)
USER_RULES = Pass("user-rules", apply_user_rules, CONTROL_FLOW)
