"""From an idiom to straight-line instructions: its leaves, its operators, vectors and memory."""

from __future__ import annotations

from collections.abc import Sequence

from assay.bridges.llvm.read.lines import shape_of
from assay.oracle.validation.generate.emitter import Emitter, Value
from assay.oracle.validation.generate.idioms import FAMILIES, LEAVES, Tree
from assay.oracle.validation.generate.style import OPAQUE_POINTERS, Style

TABLE_LENGTH, _TABLES, _SLOT_LENGTH = 8, 40, 6
_COMMUTATIVE = frozenset(
    ("add", "mul", "and", "or", "xor", "eq", "ne", "land", "lor", "fadd", "fmul", *FAMILIES["minmax"])
)
_SIBLINGS = {
    member: family
    for family, names in {
        "op": ("arith", "logic", "shift", "div", "rem", "minmax", "sat"),
        "cmp": ("eqne", "uorder", "sorder"),
        "unary": ("count", "swap"),
        "ext": ("ext",),
        "fop": ("fbin", "fminmax"),
    }.items()
    for name in names
    for member in FAMILIES[name]
}
_SHUFFLES = ("shuffle", "blend", "permute", "reverse")


def is_constant(tree: Tree) -> bool:
    return isinstance(tree, str) and not tree[0].islower()


class Builder(Emitter):
    """`known` has the values at hand, by their idioms. A leaf that is not among them becomes a parameter."""

    def __init__(self, style: Style, prefix: str = "v") -> None:
        super().__init__(style, prefix)
        self.known: dict[Tree, Value] = {}
        self.parameters: dict[str, Value] = {}
        self.prologue: list[str] = []
        self._primed: dict[str, str] = {}
        self._masks: dict[tuple[str, int], str] = {}

    def type_of(self, sort: str) -> str:
        style = self.style
        widths = {"main": style.main, "narrow": style.narrow, "wide": style.wide, "condition": 1}
        match sort:
            case "vector":
                return f"<{style.vector_lanes} x {style.element}>"
            case "element" | "pointer":
                return style.element + "*" * (sort == "pointer")
        element = {"float": style.real, "other float": style.other_real}.get(sort) or f"i{widths[sort]}"
        return f"<{style.lanes} x {element}>" if style.lanes else element

    def _object(self, name: str) -> Value:
        element = self.style.element
        if name == "table":
            type = f"[{TABLE_LENGTH} x i{shape_of(element).bits}]"
            whole = f"{type}* @table.i{shape_of(element).bits}.{self.rng.below(_TABLES)}"
            return Value(f"{type}*", whole.rpartition(" ")[2])
        outer, self.lines, type = self.lines, self.prologue, f"[{_SLOT_LENGTH} x {element}]"
        slot = self.emit(f"{type}*", f"alloca {type}, align 16")
        self._on_bytes("memset", slot, self.constant("C", "i8"), _SLOT_LENGTH * shape_of(element).bits // 8)
        self.lines = outer
        return slot

    def _leaf(self, name: str) -> Value:
        if name in ("slot", "table"):
            if name not in self.parameters:
                self.parameters[name] = self._object(name)
            return self.parameters[name]
        name = name if name in LEAVES else "x"
        return self.parameters.setdefault(name, Value(self.type_of(LEAVES[name]), f"%{self._prefix}{name}"))

    def arguments(self) -> list[Value]:
        return [value for name, value in sorted(self.parameters.items()) if name in LEAVES]

    def _chosen(self, operator: str) -> str:
        if operator[-1] == "'":
            return self._primed.get(operator) or self._primed.setdefault(
                operator, self._chosen(operator[:-1])
            )
        if "|" in operator:
            return self._chosen(self.rng.choice(operator.split("|")))
        return self._chosen(self.rng.choice(FAMILIES[operator])) if operator in FAMILIES else operator

    def value(self, tree: Tree, type: str = "") -> Value:
        """`type` is for a constant."""
        if isinstance(tree, str):
            tree = self._chosen(tree) if "|" in tree else tree
            if is_constant(tree):
                return self.constant(tree, type or self.type_of("main"))
            if tree in "xyz" and self.rng.percent(
                self.style.noise
            ):  # a near miss of an idiom that repeats it
                tree = self.rng.choice("xyz")
            return self.known.get(tree) or self._leaf(tree)
        if tree not in self.known or self.rng.percent(self.style.noise):
            self.known[tree] = self.computed(tree)
        return self.known[tree]

    def values(self, trees: Sequence[Tree], type: str = "") -> list[Value]:
        """The constants among them have the type of the first that is none."""
        trees = [self._chosen(each) if isinstance(each, str) and "|" in each else each for each in trees]
        found = {at: self.value(each) for at, each in enumerate(trees) if not is_constant(each)}
        type = next((each.type for each in found.values() if each.type[0] != "{"), type)
        return [found.get(at) or self.value(each, type) for at, each in enumerate(trees)]

    def computed(self, tree: tuple[Tree, ...]) -> Value:
        operator, *operands = tree
        name = self._chosen(str(operator))
        if (
            found := self.form(name, operands)
            or self._on_vectors(name, operands)
            or self._on_memory(name, operands)
        ):
            return found
        if name in _SIBLINGS and self.rng.percent(self.style.noise):
            name = self._chosen(_SIBLINGS[name])
        values = self.values(operands)
        swaps = self.rng.percent(35 if name in _COMMUTATIVE else self.style.noise) and not is_constant(
            operands[-1]
        )
        return self.operation(name, values[::-1] if swaps else values)

    def form(self, name: str, operands: Sequence[Tree]) -> Value | None:
        match name, operands:
            case "again", [tuple(inner)]:
                return self.computed(inner)
            case "seq", _:
                return [self.value(each) for each in operands][-1]
            case "use", [tree]:
                self.use(value := self.value(tree))
                return value
            case "assume", [condition, result]:
                self.lines.append(f"call void @llvm.assume({self.converted(self.value(condition), 'i1')})")
                return self.value(result)
            case "select", [condition, *arms]:
                x, y = self.values(arms[::-1] if self.rng.percent(40) else arms)
                return self.select(self.value(condition, shape_of(x.type).of("i1")), x, y)
            case "value" | "flag", [tree]:
                pair = self.value(tree)
                return self.member(pair, int(name == "flag")) if pair.type[0] == "{" else pair
        return None

    def _vector(self, tree: Tree) -> Value:
        value = self.value(tree, self.type_of("vector"))
        if not shape_of(value.type).bits:
            value = self.number(value)
        return value if shape_of(value.type).lanes else self.splat(value, self.style.vector_lanes)

    def _scalar(self, tree: Tree, type: str) -> Value:
        return self.converted(self.value(tree, type), type)

    def _index(self, trees: Sequence[Tree], lanes: int) -> Value:
        if not trees:
            return Value("i64", str(self.rng.below(lanes + self.rng.percent(3))))
        index = self.number(self.value(trees[0]))
        return self.converted(index, shape_of(index.type).element)

    def _shuffle(self, name: str, operands: Sequence[Tree]) -> Value:
        rng, x = self.rng, self._vector(operands[0])
        lanes, element, _, _ = shape_of(x.type)
        y = self._scalar(operands[1], x.type) if operands[1:] else Value(x.type, "poison")
        if (name, lanes) not in self._masks or rng.percent(35):
            count = rng.among(lanes, lanes, lanes, lanes, 2, 4)
            places = {
                "blend": [at + lanes * rng.below(2) for at in range(lanes)],
                "reverse": list(range(lanes))[::-1],
            }.get(name) or [rng.below(lanes * len(operands)) for _ in range(count)]
            in_order = name == "permute" and rng.percent(20)
            self._masks[name, lanes] = self.style.mask(
                [x % lanes for x in range(count)] if in_order else places
            )
        mask = self._masks[name, lanes]
        return self.emit(f"{mask.partition(' ')[0]} x {element}>", f"shufflevector {x}, {y}, {mask}")

    def _regrouped(self, value: Value) -> Value:
        lanes, _, bits, _ = shape_of(
            (value := value if shape_of(value.type).bits else self.number(value)).type
        )
        total = (lanes or 1) * bits
        counts = [each for each in (0, 2, 4, 8) if each != lanes and total % (each or 1) == 0]
        count = self.rng.choice(counts or [lanes])
        type = f"<{count} x i{total // count}>" if count else f"i{total}"
        return self.emit(type, f"bitcast {value} to {type}")

    def _lanewise(self, tree: Tree) -> Value:
        """The same idiom for each lane of the vectors, as vectorisers look for."""
        vectors, outer = [self._vector("u"), self._vector("v")], self.known
        result = None
        for at in range(lanes := min(shape_of(each.type).lanes for each in vectors)):
            lane = (self.emit(shape_of(x.type).element, f"extractelement {x}, i64 {at}") for x in vectors)
            self.known = dict(zip("st", lane, strict=True))
            value = self.value(tree)
            result = result or Value(f"<{lanes} x {shape_of(self.number(value).type).element}>", "poison")
            value = self.converted(value, shape_of(result.type).element)
            result = self.emit(result.type, f"insertelement {result}, {value}, i64 {at}")
        self.known = outer
        assert result
        return result

    def _on_vectors(self, name: str, operands: Sequence[Tree]) -> Value | None:
        if name in _SHUFFLES:
            return self._shuffle(name, operands)
        match name:
            case "splat":
                value = self.value(operands[0], self.style.element)
                return self.splat(
                    self.converted(
                        value, shape_of(value.type).element if shape_of(value.type).bits else "i8"
                    ),
                    self.style.vector_lanes,
                )
            case "insert":
                x = self._vector(operands[0])
                lanes, element, _, _ = shape_of(x.type)
                y, index = self._scalar(operands[1], element), self._index(operands[2:], lanes)
                return self.emit(x.type, f"insertelement {x}, {y}, {index}")
            case "extract" | "lane":
                x = self._vector(operands[name == "lane"])
                lanes, element, _, _ = shape_of(x.type)
                is_fixed = name == "lane"
                index = (
                    Value("i64", str(int(str(operands[0])) % lanes))
                    if is_fixed
                    else self._index(operands[1:], lanes)
                )
                return self.emit(element, f"extractelement {x}, {index}")
            case "regroup":
                return self._regrouped(self.value(operands[0]))
            case "lanewise":
                return self._lanewise(operands[0])
            case _ if name.startswith("vector.reduce"):
                x = self.number(self._vector(operands[0]))
                return self.call(name, shape_of(x.type).element, [x], x.type)
        return None

    def _pointer(self, tree: Tree) -> Value:
        """To a number or a vector."""
        value = self.value(tree, self.type_of("pointer"))
        if value.type[-1] != "*":
            return self._leaf("m")
        return self.pointing_to(value, value.type[:-2].partition(" x ")[2]) if value.type[0] == "[" else value

    def _alignment(self, type: str) -> str:
        size = max(shape_of(type).bits // 8, 1)
        return f", align {size if size.bit_count() == 1 and self.rng.percent(50) else 1}"

    def _on_bytes(self, name: str, target: Value, source: Value, size: int) -> Value:
        byte = "p0" if self.style.release >= OPAQUE_POINTERS else "p0i8"
        operands = self.pointing_to(target, "i8"), self.converted(source, "i8" if name == "memset" else "i8*")
        callee = ".".join((name, *[byte] * (1 + (name != "memset")), "i64"))
        self.lines.append(f"call void @llvm.{callee}({operands[0]}, {operands[1]}, i64 {size}, i1 false)")
        return target

    def _element_pointer(self, base: Tree, offset: Tree) -> Value:
        pointer, small = self.value(base, self.type_of("pointer")), f"[{offset}]%7-2"
        index = self.value(small, "i64") if offset in ("C", "D") else self._index([offset], 0)
        if is_constant(offset) and index.type != "i64":
            index = Value("i64", {"true": "1", "false": "0"}.get(index.text, index.text))
        pointer = pointer if pointer.type[0] == "[" else self._pointer(base)
        whole, start = pointer.type[:-1], self.flagged("getelementptr", "")
        if whole[0] == "[":
            return self.emit(
                f"{whole[:-1].partition(' x ')[2]}*", f"{start} {whole}, {pointer}, i64 0, {index}"
            )
        return self.emit(pointer.type, f"{start} {whole}, {pointer}, {index}")

    def _on_memory(self, name: str, operands: Sequence[Tree]) -> Value | None:
        rng, style = self.rng, self.style
        match name:
            case "gep":
                return self._element_pointer(*operands)
            case "cast":
                type = rng.among(
                    "i8", "i16", "i32", "i24", "i64", "float", "<2 x i8>", "<2 x i16>", "<4 x i8>"
                )
                return self.pointing_to(self._pointer(operands[0]), type)
            case "vectors":
                return self.pointing_to(self._pointer(operands[0]), self.type_of("vector"))
            case "address":
                return self.converted(self._pointer(operands[0]), "i64")
            case "load":
                type = (pointer := self._pointer(operands[0])).type[:-1]
                return self.emit(
                    type, f"load {type}, {pointer}{self._alignment(type)}{style.metadata(type, True)}"
                )
            case "store":
                type = (pointer := self._pointer(operands[1])).type[:-1]
                value = self._scalar(operands[0], type)
                self.lines.append(f"store {value}, {pointer}{self._alignment(type)}")
                return value
            case "memset" | "copy":
                target, size = self._pointer(operands[0]), rng.among(1, 2, 3, 4, 4, 6, 8, 8, 12, 16)
                if name == "memset":
                    return self._on_bytes(name, target, self._scalar(operands[1], "i8"), size)
                return self._on_bytes(
                    rng.among("memcpy", "memmove"), target, self._pointer(operands[1]), size
                )
        return None
