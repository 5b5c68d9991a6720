"""The condition, tested once before a loop, under which its spans stay within their limits.

The count of iterations is an upper bound, since the loop may leave early by another way.

The guard branches on values that the loop might never have used, so it freezes them. Where one was
poison, the checks that depend on it are undefined if they run at all, and the others are still covered:
the guard holds for the first iteration whatever the count.
"""

from assay.fastimpl.analysis.conditions import limits
from assay.fastimpl.analysis.induction import Induction, Test
from assay.fastimpl.passes.editing.builder import Builder
from assay.fastimpl.passes.loops.spans import SMALL, Need, Spans
from assay.spec.ir.graph import Constant, Value
from assay.spec.ir.types import I1, I64


class Guard:
    """Gathers needs, and gives the condition under which all are met."""

    def __init__(self, induction: Induction, spans: Spans, build: Builder) -> None:
        self._build = build
        self._conditions: dict[Value, None] = {}
        self._groups: dict[tuple[Value, Value, Value, bool], tuple[int, int]] = {}
        self._counted: list[Value] = []  # what must hold for the count to be right
        self._entered: list[Value] = []  # and for it to be no more than that
        self.count: Value | None = None  # the most times that the loop goes round, as an i64
        test = induction.test
        if test is not None and not test.phi.type.is_pointer:
            self._count(test, induction.variables[test.phi].start, test.bound)
        elif test is not None and not test.phi.type.is_host:
            start = spans.distance(induction.variables[test.phi].start, None)
            self._count(test, start, spans.distance(test.bound, None))
        elif test is not None and test.predicate[0] == "u":  # only ordered host pointers share an object
            distance = spans.distance(test.bound, induction.variables[test.phi].start)
            self._count(test._replace(predicate="s" + test.predicate[1:]), build.constant(I64, 0), distance)

    def _frozen(self, value: Value) -> Value:
        return self._build("freeze", value)

    def _count(self, test: Test, start: Value, bound: Value) -> None:
        build, predicate = self._build, test.predicate
        size, rising = abs(test.step), test.step > 0
        if size >= min(SMALL, bound.type.mask >> 1):
            return
        first, bound = build("add", self._frozen(start), test.ahead), self._frozen(bound)
        last, more = bound, 0
        if predicate != "ne":
            last = build(predicate[0] + ("max" if rising else "min"), bound, first)
            more = size - (predicate[2] == "t")
            if predicate[2] == "e":
                self._entered.append(build(f"icmp.{predicate}", first, bound))
            if more:  # or the variable could step over the end of its range
                end = limits(bound.type, predicate[0] == "s")[rising]
                self._counted.append(
                    build(f"icmp.{predicate[:2]}e", bound, end - more if rising else end + more)
                )
        distance = build.widen(build("sub", last, first) if rising else build("sub", first, last))
        self._counted.append(build("icmp.ult", distance, SMALL))
        distance = build("add", distance, more)
        if size & (size - 1):
            self.count = build("udiv.unchecked", distance, size)
        else:
            self.count = build("lshr", distance, size.bit_length() - 1)
        if predicate == "ne" and size > 1:
            self._counted.append(build("icmp.eq", build("mul", self.count, size), distance))

    def _is_still(self, stride: Value) -> bool:
        return isinstance(stride, Constant) and not stride.bits

    def demand(self, condition: Value) -> None:
        self._conditions[self._frozen(condition)] = None

    def accept(self, need: Need, after_test: bool) -> bool:
        """`after_test`: the check does not run in the iteration that the test ends."""
        needs = (*need.span.needs, need)
        for span, size, _ in needs:
            stride = span.stride
            if self.count is None and not self._is_still(stride):
                return False
            if size >= SMALL or (
                isinstance(stride, Constant) and abs(stride.type.signed(stride.bits)) >= SMALL
            ):
                return False
        for span, size, limit in needs:
            kind = span.start.type
            low = kind.signed(span.constant & kind.mask)
            key = (span.start, self._build("add", span.stride, 0), limit, after_test)
            before = self._groups.get(key, (low, low))
            self._groups[key] = (min(before[0], low), max(before[1], low + span.spread + size))
        return True

    def _require(self, key: tuple[Value, Value, Value, bool], low: int, high: int) -> None:
        build, (start, stride, limit, after_test) = self._build, key
        lowest = build.widen(build("add", self._frozen(start), low))
        extent: Value = build.constant(I64, high - low)
        conditions: list[Value] = [build.constant(I1, high - low < 1 << 62)]
        may_be_huge = start.type is I64
        if not self._is_still(stride):
            assert self.count is not None
            conditions += self._counted
            count = build("sub", build("umax", self.count, 1), 1) if after_test else self.count
            stride = build.widen(self._frozen(stride), True)
            if not isinstance(stride, Constant):
                conditions.append(build("icmp.ult", stride, SMALL))
            elif I64.signed(stride.bits) < 0:
                stride, may_be_huge = build.constant(I64, -stride.bits), True
                lowest = build("sub", lowest, build("mul", count, stride))
            extent = build("add", build("mul", count, stride), extent)
        limit = self._frozen(limit)
        if may_be_huge:
            conditions += (
                build("icmp.ule", lowest, limit),
                build("icmp.ule", extent, build("sub", limit, lowest)),
            )
        else:
            conditions.append(build("icmp.ule", build("add", lowest, extent), limit))
        self._conditions.update(dict.fromkeys(conditions))

    def exactness(self) -> list[Value]:
        """The conditions under which a loop with no other way out goes round exactly `count` times."""
        return self._counted + self._entered

    def conditions(self) -> list[Value]:
        for key, (low, high) in self._groups.items():
            self._require(key, low, high)
        return list(self._conditions)

    def condition(self) -> Value:
        result: Value = self._build.constant(I1, 1)
        for each in self.conditions():
            if isinstance(each, Constant):
                if not each.bits:
                    return each
            else:
                result = each if isinstance(result, Constant) else self._build("and", result, each)
        return result
