"""Loops that map and reduce arrays, as vectorisers and unrollers like them.

The arrays may overlap by any amount, and end where their space does, or one byte later. The number of
elements is an input on either side of each multiple of a vector's lanes.
"""

from __future__ import annotations

from typing import NamedTuple

from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.statements.control import add_phi, used_after
from assay.oracle.generate.statements.pointers import contents
from assay.oracle.generate.traits import PLAIN
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.module import Data, Global, Region, Space
from assay.spec.ir.types import I1, I32, I64, Type
from assay.spec.ops import table

_BYTES = 448
_MARGIN = 16  # the most by which a neighbour of an array is ahead of it or behind it
_ELEMENTS = (1, 3, 7, 8, 9, 12, 13, 15, 16, 17, 20, 24, 31, 32, 33, 36)
_GAPS = (0, 0, 1, 2, 4, 7, 8, 12, 15, 16, 17, 31, 32, 33, 64, 100, 200)
_ON_INTEGERS = ("add", "add", "sub", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax")
_ON_FLOATS = ("fadd", "fsub", "fmul", "fdiv", "fcopysign")
_REDUCING = ("add", "add", "xor", "and", "or", "smin", "smax", "umin", "umax", "sub", "mul")
_SLOTS = 6


class _Array(NamedTuple):
    type: Type
    base: Value
    shift: int = 0


class _Kernel:
    """Each iteration does `copies` elements, as if a front end had unrolled it."""

    def __init__(self, s: Scope, region: Region) -> None:
        rng, self._s, self._region = s.rng, s, region
        self._types = [each for each in s.style.types if each is not I1]
        self._favourite = rng.choice(self._types)
        self._index = rng.among(I32, I32, I64)
        self._counting = rng.among(0, 0, 30)  # percent of further leaves that are the element's number
        self.copies, self._step = rng.among(1, 1, 1, 2, 4), rng.among(1, 1, 1, -1)
        self._types_of_arrays = [self._type() for _ in range(rng.among(1, 2, 2, 3))]
        self._shifts = [rng.among(0, 0, 0, 0, -1, 1, 2) * each.size for each in self._types_of_arrays]
        inputs = [self._index] * (1 + len(self._shifts))
        given: list[Value] = [*s.add_inputs(inputs, self._inputs, isinstance(region, Space))]
        self._count, bases = given[0], given[1:]
        if isinstance(region, Global):  # nothing checks its bounds
            most = max(_ELEMENTS) // self.copies
            self._count = self._clamped(self._count, 1, most)
            bases = [
                self._clamped(base, _MARGIN, _BYTES - _MARGIN - max(_ELEMENTS) * type.size)
                for type, base in zip(self._types_of_arrays, bases, strict=True)
            ]
        self._arrays = [_Array(type, base) for type, base in zip(self._types_of_arrays, bases, strict=True)]
        self._arrays += [
            each._replace(shift=shift)
            for each, shift in zip(self._arrays, self._shifts, strict=True)
            if shift
        ]
        self._invariants = [s.operand(self._type(), PLAIN) for _ in range(2)]
        self._counter: Value = self._count
        self._copy = 0

    def _clamped(self, value: Value, least: int, most: int) -> Value:
        above = self._s.emit("umax", value, Constant(value.type, least))
        return self._s.emit("umin", above, Constant(value.type, most))

    def _type(self) -> Type:
        return self._favourite if self._s.rng.percent(70) else self._s.rng.choice(self._types)

    def _inputs(self, rng: RandomSource, fail: bool) -> list[int]:
        count, bases = max(1, rng.choice(_ELEMENTS) // self.copies), []
        near = rng.between(_MARGIN, 64)
        for type, shift in zip(self._types_of_arrays, self._shifts, strict=True):
            last = _BYTES - count * self.copies * type.size - max(shift, 0)
            bases.append(
                last + fail if rng.percent(70 if fail else 20) else min(last, near + rng.choice(_GAPS))
            )
        return [count, *bases]

    def _pointer(self, array: _Array, moving: bool = True) -> Value:
        s, kind, size = self._s, self._index, array.type.size
        place, more = array.base, array.shift
        if moving:
            place = s.emit("add", place, s.emit("mul", self._counter, Constant(kind, size * self.copies)))
            more += size * self._copy
        place = s.emit("add", place, Constant(kind, more)) if more else place
        place = place if kind is I64 else s.emit("zext", place, type=I64)
        return s.emit("addr" if isinstance(self._region, Space) else "offset", self._region, place)

    def _leaf(self, type: Type) -> Value:
        s, rng = self._s, self._s.rng
        kind = rng.below(12)
        if kind == 0 or rng.percent(self._counting):
            element = s.emit("mul", self._counter, Constant(self._index, self.copies))
            return s.convert(s.emit("add", element, Constant(self._index, self._copy)), type)
        if kind < 3:
            return s.convert(rng.choice(self._invariants), type)
        array = rng.choice(self._arrays)
        return s.convert(s.emit("load", self._pointer(array, moving=kind > 3), type=array.type), type)

    def _condition(self, depth: int) -> Value:
        s, type = self._s, self._type()
        op = s.rng.choice((table.FCMP if type.is_float else table.ICMP).ops)
        made = s.emit(op, self.expression(type, depth), self._leaf(type))
        return (
            s.emit(s.rng.among("and", "or", "xor"), made, self._condition(0)) if s.rng.percent(15) else made
        )

    def _promoted(self, type: Type) -> Value:
        """As C computes with narrow integers: in 32 bits, of which a shift picks some."""
        s, rng = self._s, self._s.rng
        x, y = (s.convert(self._leaf(type), I32) for _ in range(2))
        wide = s.emit(rng.among("add", "mul", "mul", "sub"), x, y)
        count = Constant(I32, rng.among(1, 2, 7, type.bits))
        return s.convert(s.emit(rng.among("lshr", "lshr", "ashr"), wide, count), type)

    def expression(self, type: Type, depth: int) -> Value:
        s, rng = self._s, self._s.rng
        kind = rng.below(20)
        if not depth or kind < 3:
            return self._leaf(type)
        if type.is_int and 1 < type.bits < I32.bits and rng.percent(30):
            return self._promoted(type)
        if kind < 6:
            return s.convert(self.expression(rng.choice(self._types), depth - 1), type)
        if kind == 6 and type.is_int:
            return s.convert(self._condition(depth - 1), type)
        x = self.expression(type, depth - 1)
        if kind < 9:
            return s.emit("select", self._condition(0), x, self._leaf(type))
        if kind < 12 and type.is_int:
            count = Constant(type, rng.among(1, 3, 7, 8, 15, 16, type.bits - 1))
            return s.emit(rng.among("shl", "shl", "lshr", "ashr", "rotl"), x, count)
        if kind < 12:
            return s.emit(rng.among("fneg", "fabs", "ffloor"), s.settled(x))
        if kind == 12 and type.is_int and rng.percent(30):
            return s.emit("add.checked.u", x, Constant(type, type.mask >> 6))
        name = rng.choice(_ON_FLOATS if type.is_float else _ON_INTEGERS)
        y = self.expression(type, depth - 1)
        return s.emit(name, x, s.settled(y) if name == "fcopysign" else y)

    def _element(self, totals: list[Value], stores: int) -> Value:
        s, rng = self._s, self._s.rng
        made = self._counter
        for _ in range(stores):
            array = rng.choice(self._arrays)
            made = s.settled(self.expression(array.type, rng.among(0, 1, 2, 2, 3)))
            s.emit("store", made, self._pointer(array))
        for place, total in enumerate(totals):
            made = self.expression(total.type, rng.below(3))
            totals[place] = s.emit(rng.choice(_REDUCING), total, made)
        return made

    def emit(self) -> None:
        s, rng, kind = self._s, self._s.rng, self._index
        types = [self._type() for _ in range(rng.among(0, 0, 1, 1, 2))]
        starts = [s.operand(type, PLAIN) for type in types]
        starts = [each for each in starts if each.type.is_int]
        stores, seed = rng.among(1, 1, 2) - bool(starts), rng.data(8)
        zero, last = Constant(kind, 0), s.emit("sub", self._count, Constant(kind, 1))
        ends = [("ne", self._count), ("ult", self._count), ("slt", self._count), ("sle", last)]
        predicate, end = rng.choice(ends if self._step > 0 else [("sge", zero), ("ne", Constant(kind, -1))])
        before, body, after = s.block, s.add_block(), s.add_block()
        s.emit("br", body)
        s.block, s.repeats = body, max(_ELEMENTS) // self.copies
        phis: list[Instruction] = [add_phi(s, body, each.type, PLAIN) for each in (zero, *starts)]
        made: Value = phis[0]
        self._counter = made
        totals: list[Value] = list(phis[1:])
        for copy in range(self.copies)[:: self._step]:
            s.rng, self._copy = RandomSource(seed), copy
            made = self._element(totals, stores)
        following = s.emit("add", self._counter, Constant(kind, self._step))
        s.emit("br", s.emit(f"icmp.{predicate}", following, end), body, after)
        firsts = (zero if self._step > 0 else last, *starts)
        for phi, first, value in zip(phis, firsts, (following, *totals), strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(value, body)
        s.block, s.repeats, s.rng = after, 1, rng
        results = totals + [rng.choice([following, made, phis[-1]])] * rng.percent(50)
        s.offer(*(used_after(s, each) for each in results))


def array_kernel(s: Scope) -> None:
    state = s.state
    if s.pure or s.repeats > 1 or s.depth or not {I32, I64} <= set(s.style.types):
        return
    name = state.name("k")
    region: Region
    if "globals" in s.features and s.rng.percent(25):
        region = state.module.globals[name] = Global(name, _BYTES)
    else:
        most = _BYTES * (2 if "growth" in s.features and s.rng.percent(40) else 1)
        region = state.module.spaces[name] = Space(name, _BYTES, max=most)
    region.data.append(Data(0, contents(s.rng, _BYTES)))
    state.tables.add(region)
    _Kernel(s, region).emit()
    s.skip(_SLOTS)
