"""The idioms that need more than one block: `if`, `switch` and `loop`."""

from __future__ import annotations

from collections.abc import Sequence

from assay.bridges.llvm.read.lines import shape_of
from assay.oracle.validation.constants import spelt
from assay.oracle.validation.generate.builder import Builder, is_constant
from assay.oracle.validation.generate.emitter import Value
from assay.oracle.validation.generate.idioms import Tree
from assay.oracle.validation.generate.style import Style

ENTRY = "%entry"


class FunctionBuilder(Builder):
    def __init__(self, style: Style) -> None:
        super().__init__(style)
        self._block = ENTRY

    def _start(self, label: str) -> None:
        self._block = label
        self.lines.append(f"{label[1:]}:")

    def _phi(self, name: str, type: str, incoming: Sequence[tuple[Value, str]]) -> str:
        pairs = ", ".join(f"[ {value.text}, {label} ]" for value, label in incoming)
        return f"{name} = {self.flagged('phi', type)} {type} {pairs}"

    def _arms(self, terminator: str, arms: Sequence[Tree]) -> Value:
        """`terminator` has a `{}` for each arm's label. Equal arms share a block."""
        at, origin, outer, join = len(self.lines), self._block, self.known, self.fresh()
        self.lines.append("")
        labels, incoming, type = dict[Tree, str](), list[tuple[Value, str]](), ""
        for arm in sorted(dict.fromkeys(arms), key=is_constant):
            self.known, start = dict(outer), len(self.lines)
            self._start(labels.setdefault(arm, self.fresh()))
            if arm == "never":
                self.lines.append("unreachable")
                continue
            value = self.value(arm, type)
            type = type or (self.member(value, 0) if value.type[0] == "{" else value).type
            value = self.converted(value, type)
            if len(self.lines) == start + 1 and join not in labels.values() and self.rng.percent(70):
                labels[arm] = join
                incoming += [(value, origin)] * arms.count(arm)
                del self.lines[start:]
            else:
                incoming.append((value, self._block))
                self.lines.append(f"br label {join}")
        self.lines[at] = terminator.format(*(labels[each] for each in arms))
        self.known = outer
        self._start(join)
        self.lines.append(self._phi(name := self.fresh(), type, incoming))
        return Value(type, name)

    def _switch(self, subject: Tree, arms: Sequence[Tree]) -> Value:
        value = self._index([subject], 0)
        bits, rng = shape_of(value.type).bits, self.rng
        first, step = rng.among(0, 0, 1, -2, rng.below(1 << bits)), rng.among(1, 1, 1, 2, 4, 0)
        numbers = (first + at * step if step else rng.between(-4, 9) for at in range(len(arms) - 1))
        cases = [spelt(value.type, [x], 0) for x in dict.fromkeys(each % (1 << bits) for each in numbers)]
        listed = " ".join(f"{value.type} {each}, label {{}}" for each in cases)
        return self._arms(f"switch {value}, label {{}} [ {listed} ]", arms[: len(cases) + 1])

    def _loop(self, start: Tree, advance: Tree, first: Tree, update: Tree, condition: Tree) -> Value:
        """It tests at its end, or at its start. It gives the accumulator, or sometimes the counter."""
        initial = [self.number(self.value(each)) for each in (start, first)]
        origin, outer, head, body, end = self._block, self.known, self.fresh(), self.fresh(), self.fresh()
        self.lines.append(f"br label {head}")
        self._start(head)
        at, phis = len(self.lines), [Value(each.type, self.fresh()) for each in initial]
        self.known = {name: x for name, x in outer.items() if isinstance(name, str)}
        self.known |= {"i": phis[0], "r": phis[1]}
        tests_first = self.rng.percent(35)
        if tests_first:
            self.known["j"] = phis[0]
            self.lines.append(f"br {self.converted(self.value(condition), 'i1')}, label {body}, label {end}")
            self._start(body)
        total = self.converted(self.value(update), phis[1].type)
        following = self.known["j"] = self.converted(self.value(advance), phis[0].type)
        if tests_first:
            self.lines.append(f"br label {head}")
        else:
            self.lines.append(f"br {self.converted(self.value(condition), 'i1')}, label {head}, label {end}")
        self.lines[at:at] = (
            self._phi(phi.text, phi.type, [(before, origin), (after, self._block)])
            for phi, before, after in zip(phis, initial, (following, total), strict=True)
        )
        self.known = outer
        self._start(end)
        return (phis if tests_first else (following, total))[self.rng.percent(85)]

    def form(self, name: str, operands: Sequence[Tree]) -> Value | None:
        match name, operands:
            case "if", [condition, *arms]:
                test = self.converted(self.value(condition, "i1"), "i1")
                return self._arms(
                    f"br {test}, label {{}}, label {{}}", arms[::-1] if self.rng.percent(40) else arms
                )
            case "switch", [subject, *arms]:
                return self._switch(subject, arms)
            case "loop", _:
                return self._loop(*operands)
        return super().form(name, operands)
