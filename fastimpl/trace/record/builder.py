"""Emitting a trace. The recorder and the second copy of a loop both come through here.

An instruction passes the proved rules, the facts and the sharing before it is stored. An operand may
be narrower or wider than its user, as in placed code, and is resized here.

A guard is a `CHECK` with a snapshot in place of a trap site. Its second operand lists those of the
snapshot's values that no earlier guard lists, which keeps them alive and in order through placement.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE, Buffer
from assay.fastimpl.linear.emit import Unit
from assay.fastimpl.linear.fold import Folder
from assay.fastimpl.linear.numbers import MEANINGS, Numbers
from assay.fastimpl.linear.ops import CHECK, I1, I64, VOID
from assay.fastimpl.linear.rules import Rules
from assay.fastimpl.trace.points import Origin, Snapshot
from assay.fastimpl.trace.record.facts import NEGATED, Facts
from assay.fastimpl.trace.record.meanings import types_of
from assay.fastimpl.trace.record.memory import TraceMemory
from assay.spec.abi.image import TrapSite
from assay.spec.ops.opcode import TrapKind


class _TraceFolder(Folder):
    """What may trap gets `site`: that of the instruction that is being followed."""

    def __init__(self, buffer: Buffer, facts: Facts) -> None:
        super().__init__(buffer)
        self.site: TrapSite | None = None
        self._facts = facts

    def compare(self, opcode: int, type: int, first: int, second: int) -> int:
        known = self._facts.decide(opcode, type, first, second)
        return super().compare(opcode, type, first, second) if known is None else self.number(I1, known)

    def may_trap(self, ref: int, kind: TrapKind) -> int:
        assert self.site is not None
        self.buffer.sites.setdefault(ref, self.site)
        return ref

    def check(self, condition: int, kind: TrapKind) -> None:
        condition = self._facts.resolve(condition)
        super().check(condition, kind)
        if condition >= BIAS:
            self._facts.learn(condition)


class Builder:
    """`params` are the values that the trace starts with."""

    def __init__(self, unit: Unit) -> None:
        self.buffer = buffer = Buffer()
        self.facts = Facts(buffer)
        self.folder = _TraceFolder(buffer, self.facts)
        self.numbers = Numbers(self.folder, unit.config.options.features)
        self.memory = TraceMemory(self.numbers, unit.spaces, self.facts)
        self.params: dict[int, Origin] = {}
        self.guards: dict[int, Snapshot] = {}
        self.end = NONE  # of a trace that does not loop: the guard that always exits
        self._rules = Rules(self.numbers, unit.config)
        self._listed: set[int] = set()
        self.folder.open_block()

    def param(self, origin: Origin) -> int:
        """These come before all else."""
        ref = self.buffer.append(ops.PARAM, origin.type)
        self.params[ref] = origin
        self._listed.add(ref)
        return ref

    def operand(self, ref: int, type: int) -> int:
        ref = self.facts.resolve(ref)
        if self.buffer.types[ref] & 15 != type:
            ref = self.numbers.resize(ref, type)
            ref = self.facts.resolve(ref)
        return ref

    def operate(self, opcode: int, type: int, x: int, y: int) -> int:
        """An operation on numbers. `type` is the type byte."""
        if opcode == ops.VECTOR:
            return self.folder.vector(type, self.facts.resolve(x), y and self.facts.resolve(y))
        source, target = types_of(type)
        x, y = self.operand(x, source), y and self.operand(y, source)
        op = MEANINGS[opcode]
        # A remainder's divisor has been made harmless already.
        if op is None or (opcode == ops.SREM and y >= BIAS):
            return self.folder.share(opcode, type, x, y)
        return self._rules.operate(op, source, target, x, y)

    def select(self, type: int, condition: int, if_set: int, if_clear: int) -> int:
        arms = self.operand(if_set, type), self.operand(if_clear, type)
        return self._rules.select(type, self.operand(condition, I1), *arms)

    def check(self, condition: int) -> None:
        assert self.folder.site is not None
        self.folder.check(self.operand(condition, I1), self.folder.site.kind)

    def effect(self, opcode: int, arguments: Sequence[int] = ()) -> None:
        """A poll, a growth, or a call of a routine."""
        chain = self.buffer.chain([self.operand(each, I64) for each in arguments])
        ref = self.buffer.append(opcode, VOID, chain)
        if opcode == ops.POLL:
            self.folder.may_trap(ref, TrapKind.STACK)
        elif opcode in ops.WRITES:
            self.memory.contents = {}

    # Guards.

    def negated(self, condition: int) -> int:
        buffer, condition = self.buffer, self.operand(condition, I1)
        opcode = buffer.opcodes[condition]
        if opcode in NEGATED:
            operands = buffer.first[condition], buffer.second[condition]
            return self.numbers.compare(NEGATED[opcode], buffer.types[condition] >> 4, *operands)
        return self.numbers.compare(ops.EQ, I1, condition, self.folder.number(I1, 0))

    def guard(self, condition: int, snapshot: Callable[[], Snapshot]) -> int:
        """Leave the trace unless the condition is 1. Gives `NONE` if it is known to be."""
        buffer, constants = self.buffer, self.facts.constants
        condition = self.operand(condition, I1)
        if buffer.bits.get(condition):
            return NONE
        points, values = snapshot()
        # A parameter may be in its place already.
        values = tuple(each if each in self.params else constants.get(each, each) for each in values)
        fresh = [each for each in dict.fromkeys(values) if each >= BIAS and each not in self._listed]
        self._listed.update(fresh)
        ref = buffer.append(CHECK, VOID, condition, buffer.chain(fresh))
        self.guards[ref] = Snapshot(points, values)
        if condition >= BIAS:
            self.facts.learn(condition)
        return ref

    def finish(self, snapshot: Snapshot) -> None:
        """End by leaving."""
        self.end = self.guard(self.folder.number(I1, 0), lambda: snapshot)
        self.buffer.append(ops.UNREACHABLE, VOID)
