"""Small random changes to any function, which keep its types right."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from assay.bridges.llvm.read.lines import (
    ATTRIBUTE,
    FLOAT_PREDICATES,
    INTEGER_PREDICATES,
    PREDICATES,
    TERMINATORS,
    Body,
    Use,
    shape_of,
)
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.validation.constants import lanes_of, signed
from assay.oracle.validation.generate.builder import Builder
from assay.oracle.validation.generate.emitter import Value
from assay.oracle.validation.generate.idioms import FAMILIES, LEAVES, idioms
from assay.oracle.validation.generate.style import Style, flags_of

_INTEGER_OPCODES = (
    "add",
    "sub",
    "mul",
    "and",
    "or",
    "xor",
    "shl",
    "lshr",
    "ashr",
    "udiv",
    "sdiv",
    "urem",
    "srem",
)
_ALIKE = {
    member: tuple(family)
    for family in (
        _INTEGER_OPCODES,
        FAMILIES["minmax"] + FAMILIES["sat"],
        ("abs", "ctlz", "cttz"),
        ("sitofp", "uitofp"),
        ("fptosi", "fptoui"),
        *(FAMILIES[each] for each in ("ext", "funnel", "checked", "fbin", "fminmax", "reduce")),
    )
    for member in family
}
_FIXED = ("switch", "alloca", "label", "getelementptr", "call")  # some of their operands must stay constants


class _Mutation:
    """Of one line. Each method gives the changed function, or None if it does not apply."""

    def __init__(self, body: Body, rng: RandomSource, release: int) -> None:
        self._body, self._rng, self._lines = body, rng, body.lines
        self._at = rng.choice([at for at, each in enumerate(self._lines) if each.opcode != "label"])
        self._line = line = self._lines[self._at]
        uses = line.operands[:2] if line.opcode == "shufflevector" else line.operands
        if line.opcode == "phi":  # two edges from one block must have one value
            uses = tuple(
                x for x, label in zip(uses, line.labels, strict=False) if line.labels.count(label) == 1
            )
        is_fixed = line.opcode in _FIXED or (bool(line.subject) and line.opcode != "load")
        self._uses = [
            each
            for each in uses
            if shape_of(each.type).bits and each.type != "bfloat"
            if each.value[0] == "%" or not is_fixed or (each.type == line.type and line.opcode not in _FIXED)
            if each.type != "i1" or each.value[0] == "%" or not is_fixed
        ]
        self._style = style = Style(rng, release, "")
        style.flag_percent = 30
        for use in (x for each in self._lines for x in each.operands if x.value[0] in "-0123456789<s"):
            with suppress(ValueError):
                if (shape := shape_of(use.type)).bits and not shape.is_float:
                    style.numbers += [
                        signed(x, shape.bits) for x in lanes_of(*use[:2])[:1] if isinstance(x, int)
                    ]

    def _with(self, *texts: str) -> Body:
        return self._body.spliced(self._at, 1, *texts)

    def _at_hand(self) -> list[Value]:
        """The numbers that surely dominate the line: the parameters, the entry block and its own block."""
        labels = [at for at, each in enumerate(self._lines[: self._at]) if each.opcode == "label"]
        entry = self._lines[: labels[1]] if labels[1:] else []
        own = self._lines[labels[-1] : self._at] if self._line.opcode != "phi" else []
        found = [Value(x.type, x.value) for x in self._body.header.uses]
        found += (Value(each.type, each.name) for each in (*entry, *own) if each.name)
        return [each for each in found if shape_of(each.type).bits and "bfloat" not in each.type]

    def flag(self) -> Body | None:
        line = self._line
        type = line.operands[0].type if line.opcode == "fcmp" and line.operands else line.type
        opcode = "call" if line.subject and line.opcode != "getelementptr" else line.opcode
        if not (type and (allowed := flags_of(opcode, type, self._style.release))):
            return None
        toggled = {self._rng.choice(allowed)} ^ set(line.flags)
        rest = (each for each in line.flags if each not in allowed)
        return self._with(line.with_flags([*(each for each in allowed if each in toggled), *rest]))

    def opcode(self) -> Body | None:
        line, rng = self._line, self._rng
        if line.opcode in ("icmp", "fcmp"):
            predicate = rng.choice(INTEGER_PREDICATES if line.opcode == "icmp" else FLOAT_PREDICATES)
            return self._with(line.with_flags([*(x for x in line.flags if x not in PREDICATES), predicate]))
        if line.opcode not in _ALIKE or not line.type:
            return None
        other = rng.choice(_ALIKE[line.opcode])
        if line.subject:
            return self._with(line.text.replace(f"@llvm.{line.opcode}.", f"@llvm.{other}."))
        return self._with(line.with_flags(self._style.flags(other, line.type), other))

    def constant(self) -> Body | None:
        constants = [each for each in self._uses if each.value[0] != "%"]
        if not (choices := constants if constants and self._rng.percent(85) else self._uses):
            return None
        use = self._rng.choice(choices)
        expression = "S" if self._line.opcode in FAMILIES["shift"] and self._rng.percent(80) else "C"
        return self._with(self._line.with_operand(use, self._style.constant(expression, use.type)))

    def operand(self) -> Body | None:
        if not self._uses or self._line.opcode in TERMINATORS:
            return None
        use, header = self._rng.choice(self._uses), self._body.header
        if others := [
            each.text for each in self._at_hand() if each.type == use.type and each.text != use.value
        ]:
            return self._with(self._line.with_operand(use, self._rng.choice(others)))
        header = header._replace(parameters=(f"{use.type} %new", *header.parameters))
        return self._with(self._line.with_operand(use, "%new"))._replace(header=header)

    def order(self) -> Body | None:
        line, uses = self._line, self._uses[-2:]
        if len(uses) < 2 or uses[0].type != uses[1].type or line.opcode == "phi":
            return None
        swapped = line._replace(text=line.with_operand(uses[1], uses[0].value))
        return self._with(swapped.with_operand(uses[0], uses[1].value))

    def logical(self) -> Body | None:
        """A bitwise `and` or `or` of conditions becomes a `select`, which stops poison."""
        line = self._line
        if line.opcode not in ("and", "or") or shape_of(line.type).element != "i1":
            return None
        p, q = (f"{x.type} {x.value}" for x in self._rng.shuffled(line.operands))
        fixed = f"{line.type} {self._style.constant(str(int(line.opcode == 'or')), line.type)}"
        return self._with(
            f"{line.name} = select {p}, " + (f"{q}, {fixed}" if line.opcode == "and" else f"{fixed}, {q}")
        )

    def _builder(self, use: Use) -> tuple[Builder, str]:
        """One whose leaves are values at hand, and the leaf that is this operand."""
        style, rng, shape = self._style, self._rng, shape_of(use.type)
        style.lanes, style.vector_lanes, style.element = shape.lanes, shape.lanes or 2, shape.element
        others = [shape_of(each.type).bits for each in self._at_hand() if not shape_of(each.type).is_float]
        style.main = (
            rng.choice([x for x in others if x > 1] or [8])
            if shape.is_float or shape.bits == 1
            else shape.bits
        )
        style.narrow, style.wide = max(style.main // 2, 1), 2 * style.main
        if shape.is_float:
            style.real, style.other_real = shape.element, "double" if shape.element == "float" else "float"
        builder, at_hand = Builder(style, "new"), self._at_hand()
        for leaf, sort in LEAVES.items():
            if (fitting := [x for x in at_hand if x.type == builder.type_of(sort)]) and rng.percent(85):
                builder.known[leaf] = rng.choice(fitting)
        builder.known[leaf := "f" if shape.is_float else "p" if shape.bits == 1 else "x"] = Value(*use[:2])
        return builder, leaf

    def _after(self, builder: Builder, text: str) -> Body:
        added = tuple(f"{x.type} {x.text}" for x in builder.arguments())
        header = self._body.header._replace(parameters=(*added, *self._body.header.parameters))
        return self._with(*builder.lines, text)._replace(header=header)

    def idiom(self) -> Body | None:
        """An operand goes through an idiom first. A function may come to return another type."""
        rng, line = self._rng, self._line
        if not self._uses or line.opcode == "phi":
            return None
        builder, leaf = self._builder(use := rng.choice(self._uses))
        theme = ("floats" if leaf == "f" else "integers") * rng.percent(20)
        tree = next(
            (x for _ in range(12) if f"'{leaf}'" in str(x := rng.choice(idioms(theme)))), ("freeze", leaf)
        )
        value = builder.value(tree)
        if line.opcode == "ret" and sum(each.opcode == "ret" for each in self._lines) == 1:
            body = self._after(builder, f"ret {value}")
            return body._replace(header=body.header.returning(value.type))
        return self._after(builder, line.with_operand(use, builder.converted(value, use.type).text))

    def extra(self) -> Body | None:
        """An operand gets another use, or something is assumed of it."""
        if not (named := [each for each in self._uses if each.value[0] == "%"]) or self._line.opcode == "phi":
            return None
        builder, leaf = self._builder(self._rng.choice(named))
        condition = ("fcmp" if leaf == "f" else "cmp", leaf, "C")
        builder.value(("use", leaf) if self._rng.percent(70) else ("assume", condition, leaf))
        return self._after(builder, self._line.text)

    def promise(self) -> Body | None:
        """An attribute of a parameter or of the result, or metadata."""
        style, header, line = self._style, self._body.header, self._line
        style.promises = 100
        if line.name and line.type and line.type[0] != "{" and (line.subject or line.opcode == "load"):
            is_plain = not line.promises and line.opcode != "getelementptr"
            return (
                self._with(line.text + style.metadata(line.type, line.opcode == "load")) if is_plain else None
            )
        at = self._rng.below(len(header.parameters) + 1)
        if at == len(header.parameters):
            before = re.sub(f"{ATTRIBUTE} ", "", header.before) + style.attribute(header.result)
            return (
                self._body._replace(header=header._replace(before=before))
                if shape_of(header.result).bits
                else None
            )
        if not shape_of((use := header.uses[at]).type).bits:
            return None
        changed = f"{use.type} {style.attribute(use.type)}{use.value}"
        return self._body._replace(
            header=header._replace(
                parameters=(*header.parameters[:at], changed, *header.parameters[at + 1 :])
            )
        )


_MUTATIONS: Sequence[Callable[[_Mutation], Body | None]] = (
    *[_Mutation.flag, _Mutation.constant, _Mutation.idiom] * 4,
    *[_Mutation.opcode, _Mutation.operand, _Mutation.logical] * 2,
    _Mutation.order,
    _Mutation.extra,
    _Mutation.promise,
)


def mutant(body: Body, rng: RandomSource, release: int, changes: int = 1) -> Body:
    """Of a function that has been `renamed`, as the result is."""
    for _ in range(8 * changes):
        if (changed := rng.choice(_MUTATIONS)(_Mutation(body, rng, release))) and changed != body:
            body, changes = changed.renamed() if "%new" in str(changed) else changed, changes - 1
            if not changes:
                break
    return body.without_dead_code()
