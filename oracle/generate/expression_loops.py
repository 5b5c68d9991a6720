"""Programs that are nothing but loops, each of which stores some deep expressions of a table's rows.

They cost little to compile for what they test: every result is compared, on many inputs. A loop over numbers
suits a loop vectoriser, and one that repeats its expression for adjacent elements suits an SLP vectoriser.
"""

from __future__ import annotations

from assay.oracle.generate.boundaries import near, number
from assay.oracle.generate.expect import Generated
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.scope import ProgramState, Scope
from assay.oracle.generate.settings import Settings, Style
from assay.oracle.generate.statements.control import add_phi
from assay.oracle.generate.statements.expressions import OPCODES, REDUCING, Expressions
from assay.oracle.generate.traits import PLAIN
from assay.spec.ir.graph import Constant, Function, Value
from assay.spec.ir.module import Data, Space
from assay.spec.ir.types import I1, I8, I32, I64, VECTOR_OF, Signature, Type
from assay.spec.run.assertions import Run

FEATURES = frozenset(("loops", "spaces", "calls"))
TYPES = frozenset((I8, I32, I64))
_COLUMNS = 3  # of each type
_NUMBERS, _VECTORS = 48, 12  # in a column
# For each run: the first row and the end of a loop over vectors or four numbers, and of any other.
_ROWS = ((0, 3, 0, 35), (3, 4, 35, 36), (4, 6, 36, 45), (6, 10, 45, 48))


class _Tables:
    def __init__(self, state: ProgramState, rng: RandomSource) -> None:
        self._rng = rng
        self._starts: dict[Type, int] = {}
        self.inputs = state.module.spaces["inputs"] = Space("inputs", 0, readonly=True)
        self.results = state.module.spaces["results"] = Space("results", 0)

    @staticmethod
    def _allocate(space: Space, type: Type) -> int:
        start = space.size
        space.size = space.max = start + type.size * (_VECTORS if type.is_vector else _NUMBERS)
        return start

    def _alike(self, type: Type, bits: int) -> int:
        """Another column's value, which in some lanes is the same or nearly."""
        rng, lane = self._rng, type.lane
        lanes = type.split(bits) if type.is_vector else [bits]
        mixed = [near(rng, each, lane) if rng.percent(25) else number(rng, lane) for each in lanes]
        return type.join(mixed) if type.is_vector else mixed[0]

    def column(self, type: Type, index: int) -> int:
        if type not in self._starts:
            self._starts[type] = self.inputs.size
            first = [number(self._rng, type) for _ in range(_VECTORS if type.is_vector else _NUMBERS)]
            for at in range(_COLUMNS):
                values = [self._alike(type, each) for each in first] if at else first
                payload = b"".join([each.to_bytes(type.size, "little") for each in values])
                self.inputs.data.append(Data(self._allocate(self.inputs, type), payload))
        return self._starts[type] + index * type.size * (_VECTORS if type.is_vector else _NUMBERS)

    def result(self, type: Type) -> int:
        return self._allocate(self.results, type)


class _Loop:
    """A function from a first row to an end. Each iteration does `copies` elements."""

    def __init__(self, state: ProgramState, tables: _Tables, rng: RandomSource) -> None:
        self._s = Scope(state, state.name("loop"), rng)
        self._tables = tables
        self._mode = ".unchecked" if "unchecked" in state.settings.features else ""
        self.on_vectors = bool(state.style.vectors) and rng.percent(85)
        self.copies = 1 if self.on_vectors else rng.among(1, 1, 4)
        self._row: Value = Constant(I64, 0)
        self._is_irregular = not self.on_vectors and rng.percent(50)  # its iterations are not independent
        self._carried: list[Value] = []  # from the last iteration
        self._copy = 0
        self._offsets: dict[int, Value] = {}
        self._loaded: dict[tuple[Type, int, int], Value] = {}

    def _pointer(self, space: Space, start: int, type: Type) -> Value:
        s, stride = self._s, type.size * self.copies
        if stride not in self._offsets:
            self._offsets[stride] = s.emit("mul", self._row, Constant(I64, stride))
        offset = s.emit("add", self._offsets[stride], Constant(I64, start + type.size * self._copy))
        return s.emit("addr", space, offset)

    def _leaf(self, type: Type, twin: int) -> Value:
        s, index = self._s, (self._s.rng.below(_COLUMNS) + twin) % _COLUMNS
        kind = s.rng.below(100) if self._is_irregular and not type.is_vector else 100
        carried = [each for each in self._carried if each.type is type]
        if kind < 20 and carried:
            return s.rng.choice(carried)
        if 20 <= kind < 28:
            return s.convert(self._row, type)
        if 28 <= kind < 36:  # the same in every iteration
            start = Constant(I64, self._tables.column(type, index) + type.size * s.rng.below(_NUMBERS))
            return s.emit(f"load{self._mode}", s.emit("addr", self._tables.inputs, start), type=type)
        if s.rng.percent(10) or (type, index, self._copy) not in self._loaded:
            pointer = self._pointer(self._tables.inputs, self._tables.column(type, index), type)
            self._loaded[type, index, self._copy] = s.emit(f"load{self._mode}", pointer, type=type)
        return self._loaded[type, index, self._copy]

    def _types(self) -> list[Type]:
        rng, style = self._s.rng, self._s.style
        allowed = style.vectors if self.on_vectors else [each for each in style.types if each is not I1]
        integers = [each for each in allowed if each.lane.is_int]
        found = [rng.choice(allowed if rng.percent(50) else integers) for _ in range(rng.among(1, 2, 3, 4))]
        if self.on_vectors:
            found += [each.integers for each in found] + [each.lane for each in found] + [I32]
        return list(dict.fromkeys(found))

    def _store_if(self, condition: Value, value: Value, pointer: Value) -> None:
        s = self._s
        inside, after = s.add_block(), s.add_block()
        s.emit("br", condition, inside, after)
        s.block = inside
        s.emit(f"store{self._mode}", value, pointer)
        s.emit("br", after)
        s.block = after

    def _store(self, types: list[Type]) -> None:
        s, rng = self._s, self._s.rng
        few = [rng.choice(OPCODES) for _ in range(rng.between(6, 16))]
        opcodes, depth = few if rng.percent(40) else list(OPCODES), rng.among(1, 2, 2, 3, 3, 4)
        type, seed = types[0] if rng.percent(60) else rng.choice(types), rng.data(8)
        start, odd = self._tables.result(type), rng.below(4 * self.copies)
        kind = rng.below(10) if self._is_irregular else 9
        for copy in rng.shuffled(range(self.copies)):
            s.rng, self._copy = RandomSource(seed), copy
            expressions = Expressions(s, types, opcodes, self._leaf)
            value = s.settled(expressions.value(type, max(1, depth - (copy == odd))))
            pointer = self._pointer(self._tables.results, start, type)
            pointer = s.emit("addr", self._tables.results, Constant(I64, start)) if kind == 0 else pointer
            if kind in (1, 2):
                self._store_if(expressions.value(I1, 1), value, pointer)
            else:
                s.emit(f"store{self._mode}", value, pointer)
        s.rng = rng

    def _next(self, phi: Value, types: list[Type]) -> Value:
        """A reduction, an induction, or any value for the next iteration to use."""
        s, rng = self._s, self._s.rng
        expressions, kind = Expressions(s, types, OPCODES, self._leaf), rng.below(6)
        if kind == 0:
            return s.emit("add", phi, expressions.constant(phi.type))
        value = expressions.value(phi.type, rng.below(3))
        value = s.emit(rng.choice(REDUCING), phi, value) if kind > 2 else value
        return s.emit("select", expressions.value(I1, 0), value, phi) if kind in (2, 3) else value

    def emit(self, most: int) -> Function:
        """`most` is about how many instructions it may have."""
        s, rng, types = self._s, self._s.rng, self._types()
        first, end = s.add_param(I64), s.add_param(I64)
        before, body, after = s.block, s.add_block(), s.add_block()
        s.emit("br", body)
        s.block = body
        self._row = row = add_phi(s, body, I64, PLAIN)
        kinds = rng.shuffled([each for each in types if each.is_int])[: rng.below(3) * self._is_irregular]
        phis = [add_phi(s, body, each, PLAIN) for each in kinds]
        self._carried = [each for each in phis if rng.percent(40)]
        wanted = min(most, rng.among(0, 15, 40, 80) * (1 + 2 * self.on_vectors))
        while s.cost < max(wanted, 0 if phis else 2):
            self._store(types)
        following = [self._next(each, types) for each in phis] + [s.emit("add", row, Constant(I64, 1))]
        s.emit("br", s.emit(rng.among("icmp.ult", "icmp.ne", "icmp.slt"), following[-1], end), body, after)
        for phi, value in zip([*phis, row], following, strict=True):
            phi.add_incoming(first if phi is row else Constant(phi.type, number(rng, phi.type)), before)
            phi.add_incoming(value, s.block)
        s.block = after
        for phi, value in zip(phis, following[:-1], strict=True):
            pointer = s.emit("addr", self._tables.results, Constant(I64, self._tables.result(phi.type)))
            s.emit(f"store{self._mode}", value if rng.percent(80) else phi, pointer)
        s.emit("ret")
        s.function.signature = Signature((I64, I64), ())
        return s.function


def expression_loops(rng: RandomSource, settings: Settings, entry: str) -> Generated:
    style = Style(rng, settings, rng.percent(settings.vector_percent))
    style.types = [each for each in settings.types if each.is_int or "floats" in settings.features]
    if style.vectors:
        found = [VECTOR_OF[each] for each in style.types if each is not I1]
        style.vectors = [each for each in found if each.integers.lane in style.types]
    state = ProgramState([], settings, style, lambda _: None)
    tables, main, functions = _Tables(state, rng), Scope(state, entry, rng), state.module.functions
    rows: list[Value] = [main.add_param(I64) for _ in _ROWS[0]]
    left = settings.size
    while left > 0:
        loop = _Loop(state, tables, rng)
        function = loop.emit(left)
        functions[function.name] = function
        main.emit("call", function, *(rows[:2] if loop.on_vectors or loop.copies > 1 else rows[2:]))
        left -= len(function.instructions())
    main.emit("ret")
    main.function.signature = Signature((I64,) * len(rows), ())
    functions[entry] = main.function
    return Generated(state.module, [Run(entry, each) for each in _ROWS[: settings.runs]])
