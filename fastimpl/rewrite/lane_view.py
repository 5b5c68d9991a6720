"""Applying the scalar rules to vectors.

A rule that is proved for a lane's type holds in each lane. So a matcher is shown one lane, any lane: a
constant only if all lanes have it, an operation only if it works within its lane, and no facts.
"""

from collections.abc import Sequence
from typing import Any

from assay.fastimpl.analysis.facts import Known, unknown
from assay.fastimpl.rewrite.graph_view import GraphView
from assay.fastimpl.rewrite.matcher.runtime import Matcher
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.types import Type
from assay.spec.ops.opcode import Op, Role


class _NotLanewise(Exception):
    """The rule needs something that a vector does not have."""


def _within_lane(op: Op) -> bool:
    return op.lanewise and op.opcode.results == (Role.T,)


class LaneView:
    lowered = False  # so no rule makes a `check`

    def __init__(self, view: GraphView) -> None:
        self._view = view
        self._type = view.anchor.type
        self.same, self.operands, self.fires = view.same, view.operands, view.fires
        self.one_use, self.in_block = view.one_use, view.in_block

    def __getattr__(self, name: str) -> Any:
        """What only the rules on memory or with several roots ask for."""
        raise _NotLanewise

    def shape(self, value: Value) -> int | Op | None:
        if type(value) is Constant:
            lane = value.bits & self._type.lane.mask
            return lane if self._type.repeated(lane) == value.bits else None
        return value.op if type(value) is Instruction and _within_lane(value.op) else None

    def type(self, value: Value) -> Type:
        return value.type.lane

    def facts(self, value: Value) -> Known:
        return unknown(self._type.lane)

    def constant(self, type: Type, bits: int) -> Value:
        if type is not self._type.lane:
            raise _NotLanewise
        return Constant(self._type, self._type.repeated(bits))

    def emit(self, op: Op, result: Type, *operands: Value) -> Instruction:
        if not _within_lane(op) or result is not self._type.lane:
            raise _NotLanewise
        return self._view.emit(op, self._type, *operands)


def match_lanes(match: Matcher, view: GraphView) -> Any:
    """What `match` gives for the view's anchor, which is an operation on vectors."""
    operands: Sequence[Value] = view.anchor.operands
    try:
        return match(LaneView(view), *operands) if _within_lane(view.anchor.op) else None
    except _NotLanewise:
        for each in view.created:
            each.set_operands(())
        view.created, view.rule = [], None
        return None
