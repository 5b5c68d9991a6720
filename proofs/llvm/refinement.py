"""How a target's run can fail to refine the source's.

For a proof, whatever is not known to be alike is a difference. To refute, only what surely differs is,
and a run counts only if no *doubt* hangs over it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from assay.bridges.llvm.translate.attributes import READS, WRITES, Effect
from assay.bridges.llvm.translate.machine import Gap
from assay.bridges.llvm.translate.primitives import FROM_NUMBER
from assay.proofs.core.terms.graph import Graph
from assay.proofs.core.terms.node import FALSE, TRUE, Kind, Node, Truth
from assay.proofs.llvm.calls import Call, Seen, View
from assay.proofs.llvm.run import Run

_OPEN = {
    "undefined": "the target may have undefined behaviour",
    "result": "the results may differ",
    "ending": "only one of the two may return",
    **dict.fromkeys(("call", "calls"), "the calls may differ"),
    **dict.fromkeys(("memory", "object", "freed"), "memory may differ"),
}


class Difference(NamedTuple):
    """`kind` says what differs, and `ours` and `theirs` are what each run has there."""

    truth: Truth
    kind: str
    ours: Any = None
    theirs: Any = None


def _conjuncts(truth: Truth) -> list[Truth]:
    found, pending = dict[int, Truth](), [truth]
    while pending:
        if id(each := pending.pop()) not in found:
            found[id(each)] = each
            pending += each.args if type(each) is Node and each.kind is Kind.BOTH else ()
    return [x for x in found.values() if x is not TRUE and (type(x) is not Node or x.kind is not Kind.BOTH)]


def _disjuncts(graph: Graph, truth: Truth) -> list[Truth]:
    """The oldest first, which is the order of the run."""
    found = (graph.negate(each) for each in _conjuncts(graph.negate(truth)))
    return sorted(found, key=lambda each: each.id if type(each) is Node else 0)


class Refinement:
    def __init__(self, source: Run, target: Run) -> None:
        self.source, self.target = source, target
        self._e, self._a, self._g = source.e, source.a, source.e.g
        self.doubts: list[tuple[Truth, str]] = [*source.outside.doubts]
        found = list(self._differences())
        unfinished = target.state.unfinished
        self.differences = [Difference(self._only_in_target(), "undefined")]
        self.differences += [each._replace(truth=self._a.unless(each.truth, unfinished)) for each in found]
        self.differences = [each for each in self.differences if each.truth is not FALSE]
        self.doubts += self._doubted_gaps()

    def _only_in_target(self) -> Truth:
        """The target's undefined behaviour, but for each case that is plainly one of the source's."""
        ours = [set(_conjuncts(each)) for each in _disjuncts(self._g, self.source.undefined)]
        theirs = ((each, set(_conjuncts(each))) for each in _disjuncts(self._g, self.target.undefined))
        return self._a.any_of(case for case, parts in theirs if not any(each <= parts for each in ours))

    def _is_constant(self, name: Node) -> Truth:
        objects = enumerate(self._e.pair.objects, 1)
        return self._a.any_of(
            self._g.equal(name, self._e.word(at)) for at, each in objects if each.data is not None
        )

    def _differs(self, x: Seen, y: Seen, when: Truth, is_byte: bool = False) -> Truth:
        """A pointer without an object may become any with its address.

        LLVM takes a pointer that equals `null` to be `null`, so that is no counterexample.
        """
        a, g, e = self._a, self._g, self._e
        if all(p is q for p, q in zip(x, y, strict=True)):
            return FALSE
        same_object = g.equal(x.name, y.name)
        if is_byte or not e.pair.null_is_valid:
            same_object = a.either(same_object, g.is_zero(x.name))
        alike = a.both(g.equal(x.bits, y.bits), same_object)
        if e.refutes:
            is_local = g.below(e.word(FROM_NUMBER), x.name)
            from_number = a.any_of(g.equal(each.name, e.word(FROM_NUMBER)) for each in (x, y))
            unsure = a.any_of((
                a.unless(is_local, a.both(g.is_zero(y.name), g.is_zero(y.bits)) if not is_byte else FALSE),
                a.both(a.either(from_number, g.is_zero(x.bits)), g.equal(x.bits, y.bits)),
                a.unless(a.both(self._is_constant(x.name), self._is_constant(y.name)), same_object),
            ))  # fmt: skip
            moved = a.unless(is_local, a.both(g.equal(x.name, y.name), g.equal(x.offset, y.offset)))
            if not is_byte:
                reason = "which local object of the target stands for which of the source"
                self.doubts.append(
                    (a.unless(a.all_of((when, unsure, moved)), a.either(x.poison, y.poison)), reason)
                )
            alike = a.either(alike, unsure)
        return a.unless(a.both(when, a.either(y.poison, g.negate(alike))), x.poison)

    def _values(
        self, when: Truth, kind: str, xs: Sequence[Sequence[Seen]], ys: Sequence[Sequence[Seen]], *calls: Call
    ) -> Iterator[Difference]:
        pairs = dict.fromkeys(pair for lanes in zip(xs, ys, strict=True) for pair in zip(*lanes, strict=True))
        truth = self._a.any_of(self._differs(x, y, when) for x, y in pairs)
        yield Difference(truth, kind, *(calls or (xs, ys)))

    def _memory(self, when: Truth, x: View, y: View, call: Call | None) -> Iterator[Difference]:
        a, e = self._a, self._e
        when = a.both(when, x.readable)
        if e.refutes:
            when = a.both(when, y.readable)
        elif not all(p is q for p, q in zip(x[:3], y[:3], strict=True)):
            kept = a.all_of((y.readable, a.implies(x.on_heap, y.on_heap)))
            yield Difference(
                a.both(
                    when, a.choose(x.alive, a.negate(kept), a.both(x.on_heap, a.both(y.readable, y.alive)))
                ),
                "object",
            )
        yield Difference(a.both(when, a.unless(x.alive, y.alive)), "freed", call)
        for ours, theirs in dict.fromkeys(zip(x.samples, y.samples, strict=True)):
            yield Difference(
                self._differs(ours, theirs, a.both(when, x.alive), True), "memory", (ours, call), theirs
            )

    def _same_callee(self, x: Call, y: Call) -> Truth:
        ours, theirs = x.site.detail, y.site.detail
        if ours.shape != theirs.shape:
            return FALSE
        if (ours.name and theirs.name) or (ours.name != theirs.name and not self._e.matches_indirect_calls):
            return self._a.truth(ours.name == theirs.name)
        same = self._g.equal(x.address, y.address)
        if ours.name != theirs.name and ours.forbidden != theirs.forbidden:
            self.doubts.append(
                (self._a.all_of((x.path.truth, y.path.truth, same)), "the attributes of an indirect callee")
            )
        return same

    def _events(self) -> Iterator[Difference]:
        a, g, e = self._a, self._g, self._e
        ours, theirs = (
            [each for each in run.outside.calls if each.view] for run in (self.source, self.target)
        )
        counts = [run.outside.count.get(run.state.root) for run in (self.source, self.target)]
        order = [Difference(g.negate(g.equal(*counts)), "calls")]
        for x in ours:
            for y in theirs:
                assert x.view and y.view and x.position and y.position
                if (
                    meet := a.all_of((g.equal(x.position, y.position), x.path.truth, y.path.truth))
                ) is not FALSE:
                    order.append(Difference(a.unless(meet, same := self._same_callee(x, y)), "call", x, y))
                    if same is not FALSE:
                        order += self._values(a.both(meet, same), "call", x.arguments, y.arguments, x, y)
                        yield from self._memory(a.both(meet, same), x.view, y.view, x)
        yield from order
        # Calls whose attributes keep them apart may be moved or dropped.
        limited = [x for x in ours if x.site.detail.forbidden & (READS | WRITES)]
        for x in (each for each in limited if not each.site.detail.name.startswith("a volatile")):
            shows = e.has(x.effects, Effect.HALTS | Effect.WRITES_INACCESSIBLE)
            alone = a.both(shows, a.truth(len(ours) == 1 and len(theirs) < 2))
            doubt = a.unless(a.both(x.path.truth, a.any_of(each.truth for each in order)), alone)
            self.doubts.append((doubt, f"whether the call at {x.site.place} may be moved or dropped"))

    def _queries(self) -> Iterator[Difference]:
        """One that the source does not make may have undefined behaviour."""
        a, g = self._a, self._g
        ours = [each for each in self.source.outside.calls if each.view is None]
        for y in (
            each
            for each in self.target.outside.calls
            if each.view is None and not each.site.detail.speculatable
        ):
            made = []
            for x in (each for each in ours if self._same_callee(each, y) is not FALSE):
                pairs = zip(
                    *((z for samples in call.arguments for z in samples) for call in (x, y)), strict=True
                )
                alike = (
                    a.choose(
                        p.poison,
                        q.poison,
                        a.unless(a.both(g.equal(p.bits, q.bits), g.equal(p.name, q.name)), q.poison),
                    )
                    for p, q in pairs
                )
                same_memory = TRUE if self._e.refutes else g.equal(x.keys[-1], y.keys[-1])
                made.append(a.all_of((x.path.truth, self._same_callee(x, y), same_memory, *alike)))
            yield Difference(a.unless(y.path.truth, a.any_of(made)), "call", None, y)

    def _differences(self) -> Iterator[Difference]:
        a, source, target = self._a, self.source, self.target
        yield from self._events()
        yield from self._queries()
        yield Difference(a.just_one(source.returns, target.returns), "ending")
        if source.final and target.final:
            both = a.both(source.returns, target.returns)
            yield from self._values(both, "result", source.results, target.results)
            yield from self._memory(both, source.final, target.final, None)
        unwinds = [a.any_of(truth for truth, _ in run.unwinds) for run in (source, target)]
        for ours, x in source.unwinds:
            for theirs, y in target.unwinds:
                yield from self._memory(a.both(ours, theirs), x, y, None)
        yield Difference(a.unless(*unwinds), "ending")

    def _doubted_gaps(self) -> Iterator[tuple[Truth, str]]:
        for run in (self.source, self.target):
            for gap in run.gaps:
                if gap.kind is Gap.UNSPECIFIC or (gap.kind is Gap.PROMISE and run is self.source):
                    yield gap.truth, gap.what
        if self._e.refutes:
            yield from self.source.aliasing.clashes()

    def cases(self) -> Iterator[tuple[Truth, str]]:
        """All that a proof must rule out, in small parts."""
        for difference in self.differences:
            for truth in _disjuncts(self._g, difference.truth):
                yield self._a.unless(truth, self.source.state.unfinished), _OPEN[difference.kind]
        yield from self.obstacles()

    def obstacles(self) -> Iterator[tuple[Truth, str]]:
        """What stands in the way of a proof, though it is no difference."""
        a, g = self._a, self._g
        for run in (self.source, self.target):
            yield from ((truth, reason) for reason, truth in run.state.outside.items())
        for y in (each for each in self.target.gaps if each.kind is not Gap.UNSPECIFIC):
            ours = (
                x for x in self.source.gaps if (x.kind, x.key, len(x.words)) == (y.kind, y.key, len(y.words))
            )
            shared = a.any_of(
                a.all_of(
                    (
                        x.truth,
                        *(g.equal(p, g.zext(q, p.width)) for p, q in zip(x.words, y.words, strict=True)),
                    )
                )
                for x in ours
            )
            yield (
                a.unless(y.truth, a.either(shared, self.source.state.unfinished)),
                f"{y.what} is not modelled",
            )
        for truth, what in self.target.aliasing.new_promises(self.source.aliasing):
            yield a.unless(truth, self.source.state.unfinished), f"{what} cannot be confirmed"
