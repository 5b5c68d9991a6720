"""Writing well-typed instructions. An operand of the wrong type is converted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from assay.bridges.llvm.read.lines import FLOAT_PREDICATES, INTEGER_PREDICATES, shape_of
from assay.bridges.llvm.read.parser import BINARY
from assay.oracle.validation.generate.style import IS_CLASS, OPAQUE_POINTERS, THREE_WAY, Style

_REALS = {16: "half", 32: "float", 64: "double"}
_WITH_A_FLAG = ("abs", "ctlz", "cttz")
_ON_FLOATS = frozenset((
    "fadd", "fsub", "fmul", "fdiv", "fneg", "fabs", "copysign", "minnum", "maxnum", "minimum", "maximum",
    "floor", "ceil", "ftrunc", "rint", "roundeven", "sqrt",
))  # fmt: skip
_POINTER = re.compile(r"(?:<[^<>]*>|\[[^][]*\]|\w+)\*")


class Value(NamedTuple):
    """A pointer's type is always spelt with what it points to."""

    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def mangled(type: str) -> str:
    lanes, element, bits, is_float = shape_of(type)
    return f"v{lanes}" * bool(lanes) + (f"f{bits}" if is_float else element)


class Emitter:
    """The names that it makes start with `prefix`."""

    def __init__(self, style: Style, prefix: str) -> None:
        self.style, self.rng = style, style.rng
        self.lines: list[str] = []
        self._prefix, self._count = prefix, 0

    def spelt(self, text: str) -> str:
        """For the release."""
        return _POINTER.sub("ptr", text) if "*" in text and self.style.release >= OPAQUE_POINTERS else text

    def fresh(self) -> str:
        self._count += 1
        return f"%{self._prefix}{self._count}"

    def emit(self, type: str, text: str) -> Value:
        value = Value(type, self.fresh())
        self.lines.append(f"{value.text} = {text}")
        if self.style.extra_uses and shape_of(type).bits and self.rng.percent(self.style.extra_uses):
            self.use(value)
        return value

    def flagged(self, opcode: str, type: str) -> str:
        return " ".join((opcode, *self.style.flags(opcode, type)))

    def constant(self, expression: str, type: str) -> Value:
        return Value(type, self.style.constant(expression, type))

    def use(self, value: Value) -> None:
        value = value if shape_of(value.type).bits else self.converted(value, "i64")
        self.lines.append(f"call void @use.{mangled(value.type)}({value})")

    def call(self, name: str, type: str, operands: Sequence[Value], *overloads: str) -> Value:
        style, callee = self.style, ".".join(("@llvm", name, *map(mangled, overloads or (type,))))
        start, listed = self.flagged("call", type), ", ".join(map(str, operands))
        attribute = style.attribute(type) if type[0] != "{" else ""
        metadata = "" if attribute or type[0] == "{" else style.metadata(type, False)
        return self.emit(type, f"{start} {attribute}{type} {callee}({listed}){metadata}")

    def cast(self, opcode: str, value: Value, element: str) -> Value:
        type = shape_of(value.type).of(element)
        return self.emit(type, f"{self.flagged(opcode, type)} {value} to {type}")

    def pointing_to(self, pointer: Value, type: str) -> Value:
        if self.style.release >= OPAQUE_POINTERS or pointer.type == f"{type}*":
            return Value(f"{type}*", pointer.text)
        return self.emit(f"{type}*", f"bitcast {pointer} to {type}*")

    def splat(self, value: Value, lanes: int) -> Value:
        type = f"<{lanes} x {value.type}>"
        first = self.emit(type, f"insertelement {type} poison, {value}, i64 0")
        return self.emit(type, f"shufflevector {first}, {type} poison, {self.style.mask([0] * lanes)}")

    def converted(self, value: Value, type: str) -> Value:
        if value.type == type:
            return value
        if type[-1] == "*" and value.type[-1] == "*":
            return self.pointing_to(value, type[:-1])
        if type[-1] == "*":
            return Value(type, "null")
        if value.type[-1] == "*":
            return self.converted(self.emit("i64", f"ptrtoint {value} to i64"), type)
        if value.type[0] == "{":
            return self.converted(self.member(value, 0), type)
        ours, wanted = shape_of(value.type), shape_of(type)
        if ours.lanes != wanted.lanes:
            if ours.lanes:
                value = self.emit(ours.element, f"extractelement {value}, i64 {self.rng.below(ours.lanes)}")
            value = self.converted(value, wanted.element)
            return self.splat(value, wanted.lanes) if wanted.lanes else value
        if ours.is_float != wanted.is_float:
            choices = ("fptosi", "fptoui") if ours.is_float else ("sitofp", "uitofp")
            return self.cast(self.rng.choice(choices), value, wanted.element)
        widens = ("fpext" if ours.is_float else self.rng.among("zext", "sext")) * (wanted.bits > ours.bits)
        return self.cast(widens or "fp" * ours.is_float + "trunc", value, wanted.element)

    def number(self, value: Value, is_float: bool = False) -> Value:
        """As an integer or as a float, or a vector of them."""
        shape = shape_of(value.type)
        if shape.bits and shape.is_float == is_float:
            return value
        return self.converted(value, shape.of(self.style.real if is_float else f"i{self.style.main}"))

    def member(self, pair: Value, at: int) -> Value:
        return self.emit(pair.type[2:-2].split(", ")[at], f"extractvalue {pair}, {at}")

    def _resized(self, name: str, x: Value) -> Value:
        style, bits = self.style, shape_of(x.type).bits
        if name != "trunc":
            widths = (style.main, style.main, style.wide) if bits == 1 else (style.main, style.wide)
            return self.cast(name, x, f"i{next((each for each in widths if each > bits), bits + 8)}")
        width = next((each for each in (style.main, style.narrow, 1) if each < bits), 0)
        return self.cast(name, x, f"i{width}") if width else x

    def _conversion(self, name: str, x: Value) -> Value | None:
        style, shape = self.style, shape_of(x.type)
        match name:
            case "zext" | "sext" | "trunc" if not shape.is_float:
                return self._resized(name, self.number(x))
            case "zext" | "sext" | "trunc" | "fcast":
                x = self.number(x, True)
                other = style.other_real if shape_of(x.type).element == style.real else style.real
                return self.converted(x, shape.of(other))
            case "bit":
                return self.converted(self.number(x), shape.of("i1"))
            case "sitofp" | "uitofp":
                return self.cast(name, self.number(x), style.real)
            case "fptosi" | "fptoui":
                return self.cast(name, self.number(x, True), f"i{style.main}")
            case "fptosi.sat" | "fptoui.sat":
                x, type = self.number(x, True), shape.of(f"i{style.main}")
                return self.call(name, type, [x], type, x.type)
            case "asint":
                x = self.number(x, True)
                return self.cast("bitcast", x, f"i{shape_of(x.type).bits}")
            case "asfloat":
                fits = shape.bits in _REALS and not shape.is_float
                return self.cast("bitcast", x, _REALS[shape.bits]) if fits else self.number(x, True)
            case "isclass":
                x, classes = self.number(x, True), self.rng.below(1024) & self.rng.below(1024)
                if style.release < IS_CLASS:
                    return self.operation("fcmp", [x, self.constant("INF", x.type)])
                classes = self.rng.among(classes, classes ^ 1023, 3, 96, 516, 519, 60, 960)
                return self.call("is.fpclass", shape.of("i1"), [x, Value("i32", str(classes))], x.type)
        return None

    def _comparison(self, name: str, x: Value, y: Value) -> Value:
        if name not in INTEGER_PREDICATES or shape_of(x.type).is_float:
            x = self.number(x, True)
            predicate = name[1:] if name[1:] in FLOAT_PREDICATES else self.rng.choice(FLOAT_PREDICATES)
            start = f"{self.flagged('fcmp', x.type)} {predicate}"
        else:
            start = f"{self.flagged('icmp', x.type)} {name}"
        y = self.converted(y, x.type)
        return self.emit(shape_of(x.type).of("i1"), f"{start} {x}, {y.text}")

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        y, lanes = self.converted(y, x.type), shape_of(condition.type).lanes
        condition = self.converted(condition, shape_of(x.type).of("i1") if lanes else "i1")
        return self.emit(x.type, f"{self.flagged('select', x.type)} {condition}, {x}, {y}")

    def operation(self, name: str, operands: Sequence[Value]) -> Value:
        """One that works lane by lane. On floats, some float operation stands in for one on integers."""
        rng, x = self.rng, operands[0]
        if x.type[0] == "{":
            x = self.member(x, 0)
        if name == "freeze":
            return self.emit(x.type, f"freeze {x}")
        if found := self._conversion(name, x):
            return found
        if name in (*INTEGER_PREDICATES, "fcmp") or (name[0] == "f" and name[1:] in FLOAT_PREDICATES):
            return self._comparison(name, x, operands[1])
        if name in ("land", "lor"):
            p, q = (self.converted(each, shape_of(x.type).of("i1")) for each in (x, operands[1]))
            fixed = self.constant(str(int(name == "lor")), p.type)
            return self.select(p, *((q, fixed) if name == "land" else (fixed, q)))
        if shape_of(x.type).is_float and name not in _ON_FLOATS and len(operands) < 3 and "." not in name:
            name = rng.among("fadd", "fsub", "fmul", "fdiv") if operands[1:] else rng.among("fneg", "fabs")
        x = self.number(x, name in _ON_FLOATS)
        rest, shape = [self.converted(each, x.type) for each in operands[1:]], shape_of(x.type)
        if name in ("not", "neg"):
            name, x, rest = (
                ("xor", x, [self.constant("-1", x.type)])
                if name == "not"
                else ("sub", self.constant("0", x.type), [x])
            )
        if name in BINARY or name == "fneg":
            return self.emit(
                x.type, ", ".join((f"{self.flagged(name, x.type)} {x}", *(y.text for y in rest)))
            )
        if name.endswith("overflow"):
            return self.call(name, f"{{ {x.type}, {shape.of('i1')} }}", [x, *rest], x.type)
        if name == "threeway":
            type, sign = shape.of(f"i{max(self.style.main, 2)}"), rng.among("s", "u")
            if self.style.release >= THREE_WAY:
                return self.call(f"{sign}cmp", type, [x, *rest], type, x.type)
            truths = (self._comparison(sign + each, x, rest[0]) for each in ("gt", "lt"))
            return self.operation("sub", [self.cast("zext", each, shape_of(type).element) for each in truths])
        name = "bitreverse" if name == "bswap" and shape.bits % 16 else "trunc" if name == "ftrunc" else name
        strict = [Value("i1", rng.among("true", "false"))] * (name in _WITH_A_FLAG)
        return self.call(name, x.type, [x, *rest, *strict])
