"""Symbolic execution of a translated function: the IR's executor, with a meaning for each primitive."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from assay.bridges.llvm.read.types import PTR, Float, Int, Scalar
from assay.bridges.llvm.translate.attributes import Effect, Use
from assay.bridges.llvm.translate.machine import Gap, Status
from assay.bridges.llvm.translate.primitives import Cell, OpenFunction, Primitive, Site
from assay.proofs.core.state import environment as core
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Value
from assay.proofs.core.terms.node import FALSE, TRUE, Kind, Node, Truth
from assay.proofs.core.terms.samples import Model
from assay.proofs.ir.executor import Executor, Returned
from assay.proofs.llvm.aliasing import Access, Aliasing
from assay.proofs.llvm.calls import Outside, Seen, View
from assay.proofs.llvm.choices import Choices
from assay.proofs.llvm.contents import Datum
from assay.proofs.llvm.environment import OBJECT_BITS, Environment
from assay.proofs.llvm.memory import Memory
from assay.spec.ir.graph import Function


class Step(NamedTuple):
    """One call of a primitive, for the replay."""

    path: Path
    extern: Function
    operands: Sequence[Value]
    results: Sequence[Value]


class Unmodelled(NamedTuple):
    truth: Truth
    kind: Gap
    what: str
    key: object
    words: Sequence[Node]


def _terms(values: Sequence[Value]) -> list[Any]:
    return [term for each in values for term in (each.bits, each.poison)]


def _values(terms: Sequence[Any]) -> list[Value]:
    return [Value((bits,), poison) for bits, poison in zip(terms[::2], terms[1::2], strict=True)]


def model_of_arguments(arguments: Sequence[Sequence[int | None]]) -> Model:
    """From the bits of each lane of each, or None for poison."""
    variables = {}
    for index, lanes in enumerate(arguments):
        for lane, bits in enumerate(lanes):
            variables[f"argument!{index}!{lane}{'!poison' * (bits is None)}"] = 1 if bits is None else bits
    return Model(variables)


class Run(Executor):
    def __init__(
        self, environment: Environment, function: OpenFunction, unroll: int, choices: Choices | None = None
    ) -> None:
        super().__init__(core.Environment(environment.a, function.module), function.module, unroll)
        self.e, self._g = environment, environment.g
        self.function = function
        self._is_source = function is environment.pair.source
        self.choices = choices or Choices(self.a, "source" if self._is_source else "target")
        self.objects = Memory(environment, self.choices, self._is_source)
        self.outside = Outside(self.objects, self.choices)
        self.trace: list[Step] = []
        self.gaps: list[Unmodelled] = []
        self.arguments: list[
            tuple[int, Scalar, Datum, Truth]
        ] = []  # of each lane; the truth that it is undef
        self.results: list[Sequence[Seen]] = []
        self.final: View | None = None
        self.unwinds: list[tuple[Truth, View]] = []
        self.unseen_faults: list[tuple[Truth, str]] = []  # undefined behaviour that no one step shows
        self.aliasing = Aliasing(self.objects, self.state.root)
        self._stored: list[tuple[Truth, Datum, Cell]] = []  # where pointers went that are not to be captured
        self._described: dict[object, list[Value]] = {}  # since any object's life last began or ended
        self._has_noalias = any("noalias" in each.attributes for each in function.source.parameters)
        self._frames, self._frame_count = [0], 0
        self.returns: Truth = self.call(self.state.root, function.entry, [])[0].truth
        if self._has_noalias:
            self.unseen_faults += [
                (self.a.any_of(self.aliasing.breaks_noalias()), "since it breaks `noalias`")
            ]
        self.unseen_faults += [(self.outside.undefined, "since a `tail` call uses an `alloca` of its caller")]
        self.undefined = self.a.any_of((self.state.undefined, *(truth for truth, _ in self.unseen_faults)))

    def _captures(self, path: Path) -> Iterator[Truth]:
        """A pointer that has `captures(none)` may not be left where the caller can read it."""
        objects, e = self.objects, self.e
        for when, place, cell in self._stored:
            left = objects.read(path, place, cell._replace(tag=None))
            status = (objects.has_status(path, place.object, each) for each in (Status.ALIVE, Status.LOCAL))
            limited = (e.has(left.limits, each) for each in (Use.CAPTURE, Use.ADDRESS))
            yield self.a.unless(
                self.a.all_of((path.when(when), self.a.unless(*status), *limited)), left.poison
            )

    def call(self, path: Path, function: Function, arguments: Sequence[Value]) -> Returned:
        if (site := self.function.sites.get(function)) is not None:
            after, results = self._primitive(path, site, function, arguments)
            if site.primitive in (Primitive.SET_ALIVE, Primitive.CALL):
                self._described.clear()
            self.trace.append(Step(path, function, arguments, results))
            return after, results
        self._frame_count += 1
        self._frames.append(self._frame_count)
        after, results = super().call(path, function, arguments)
        frame = self._frames.pop()
        self._described.clear()
        for local in self.objects.locals.values():
            if local.frame == frame and local.status is Status.STACK:
                local.alive.set(path, FALSE)
        return after, results

    def _holds(self, value: Value) -> Truth:
        return self.a.unless(self._g.is_set(value.bits), value.poison)

    def _lanes(self, values: Sequence[Value], types: Sequence[Scalar]) -> list[Datum]:
        rest = iter(values)
        return [
            self._pointer([next(rest) for _ in range(3)]) if each == PTR else self._number(next(rest))
            for each in types
        ]

    def _pointer(self, words: Sequence[Value]) -> Datum:
        return Datum(words[0].bits, words[0].poison, words[1].bits, words[2].bits)

    def _number(self, value: Value) -> Datum:
        return self.objects.number(value.bits, value.poison)

    def _words(self, lanes: Sequence[Datum], types: Sequence[Scalar], extern: Function) -> list[Value]:
        found = []
        for lane, type in zip(lanes, types, strict=True):
            found += [Value((lane.bits,), lane.poison), *(Value((x,)) for x in lane[2:] if type == PTR)]
        wanted = extern.signature.results[len(extern.signature.results) - len(found) :]
        return [x._replace(words=(self._g.zext(x.bits, t.bits),)) for x, t in zip(found, wanted, strict=True)]

    def _argument(self, index: int, lane: int, type: Scalar) -> Datum:
        e, g, name = self.e, self._g, f"argument!{index}!{lane}"
        bits = e.table(name, e.pair.layout.bits(type))
        datum, is_undef = self.objects.number(bits, e.flag(f"{name}!poison")), FALSE
        e.plain.append(g.negate(datum.poison))
        if type == PTR:
            datum = datum._replace(object=e.some_object(e.table(f"{name}!object", OBJECT_BITS)))
        if e.undef_arguments and "noundef" not in e.pair.source.source.parameters[index].attributes:
            is_undef = e.flag(f"{name}!undef")
            datum = datum._replace(
                bits=g.choose(is_undef, self.choices.undef(bits.width, name), bits),
                object=g.choose(is_undef, e.word(0), datum.object),
            )
        self.arguments.append((index, type, datum._replace(bits=bits), is_undef))
        return datum

    def _defined(self, path: Path, site: Site, when: Value, values: Sequence[Value]) -> list[Value]:
        """Several values show in a pair of samples. The solver picks one, and the others make that rare."""
        a, g, choices = self.a, self._g, self.choices
        first = _values(choices.filled(terms := _terms(values), 0))
        broken = [each.poison for each in first]
        if choices.undefs(terms):
            for other in (choices.filled(terms, -1), choices.sample(terms, ("defined", first[0].bits))):
                pairs = zip(first, _values(other), strict=True)
                broken += [a.either(y.poison, g.negate(g.equal(x.bits, y.bits))) for x, y in pairs]
            self.unseen_faults.append(
                (path.when(a.both(self._holds(when), a.any_of(broken))), f"at {site.place}: {site.detail}")
            )
        else:
            self.state.undefine(path, a.both(self._holds(when), a.any_of(broken)))
        return [Value(each.words) for each in first]

    def _freeze(self, values: Sequence[Value], pointers: Sequence[bool]) -> Iterator[Value]:
        """A pointer that was poison has no object."""
        g, choices = self._g, self.choices
        group = ("freeze", choices.filled(terms := _terms(values), 0)[0])
        rest = iter(_values(choices.sample(terms, group)))
        for is_pointer in pointers:
            first = next(rest)
            chosen = first.bits if first.poison is FALSE else choices.fresh(first.bits.width, "frozen", group)
            yield Value((g.choose(first.poison, chosen, first.bits),))
            yield from (
                Value((g.choose(first.poison, self.e.word(0), next(rest).bits),))
                for _ in range(2 * is_pointer)
            )

    def _nan(self, type: Float, result: Value, operands: Sequence[Value]) -> Value:
        """It has any sign, and no payload or that of an operand, which it may make quiet."""
        a, g = self.a, self._g

        def size(x: Node) -> Node:
            return g.extract(x, 0, type.bits - 1)

        def is_nan(x: Node) -> Truth:
            return g.below(g.word(type.infinity, type.bits - 1), size(x))

        if is_nan(result.bits) is FALSE:
            return result
        chosen = self.choices.fresh(type.bits, "nan", ("nan",))
        nan = g.word(type.infinity | type.quiet, type.bits)
        allowed = g.equal(size(chosen), size(nan))
        for x in reversed([each.bits for each in operands]):
            quieted = g.bitwise(Kind.OR, x, g.word(type.quiet, type.bits))
            allowed = a.either(
                allowed, a.both(is_nan(x), a.any_of(g.equal(size(chosen), size(y)) for y in (x, quieted)))
            )
            nan = g.choose(is_nan(x), x, nan)
        self.choices.results[chosen] = nan = g.choose(allowed, chosen, nan)
        return Value((g.choose(is_nan(result.bits), nan, result.bits),), result.poison)

    def _describe(self, path: Path, object: Node) -> list[Value]:
        objects, g = self.objects, self._g
        if (key := (path, object, self._frames[-1])) not in self._described:
            bits = [g.bit(objects.has_status(path, object, each, self._frames[-1])) for each in Status]
            words = objects.base(object), objects.size(object), g.zext(g.concat(bits), 64)
            self._described[key] = [Value((each,)) for each in words]
        return self._described[key]

    def _access(self, path: Path, site: Site, words: Sequence[Value], size: Node, writes: bool) -> Datum:
        place, tag = self._pointer(words), site.instruction.tag
        if self._has_noalias or tag:
            truth, events = path.when(self._g.negate(self._g.is_zero(size))), self.outside.count.get(path)
            self.aliasing.accesses.append(Access(truth, place, size, writes, tag, events, site.place))
        return place

    def _on_memory(self, path: Path, site: Site, extern: Function, x: Sequence[Value]) -> list[Value]:
        objects, word = self.objects, self.e.word
        match site.primitive:
            case Primitive.DESCRIBE:
                return self._describe(path, x[0].bits)
            case Primitive.RESOLVE:
                return [Value((objects.resolve(path, x[0].bits),))]
            case Primitive.EXPOSE:
                objects.hold(path, None, x[0].bits)
                self.aliasing.escapes.append((path.truth, x[1].bits))
            case Primitive.ALLOCATE:
                return [Value((objects.allocate(path, self._frames[-1], x[0].bits, *site.detail),))]
            case Primitive.SET_ALIVE:
                objects.set_alive(path, x[1].bits, site.detail, self._holds(x[0]))
            case Primitive.READ:
                size, is_pointer = site.detail[:2]
                datum = objects.read(path, self._access(path, site, x, word(size), False), site.detail)
                datum = Datum(*self.choices.sample(datum, ("use",), True))
                return self._words([datum], [PTR if is_pointer else Int(8 * size)], extern)
            case Primitive.WRITE:
                value = self._pointer(x[3:]) if x[4:] else self._number(x[3])
                place = self._access(path, site, x, word(site.detail.size), True)
                self.aliasing.escapes += [(path.truth, value.limits)] * site.detail.is_pointer
                if (limited := self.e.has(value.limits, Use.CAPTURE)) is not FALSE:
                    self._stored.append((path.when(limited), place, site.detail))
                objects.write(path, place, site.detail, value)
            case Primitive.COPY:
                source = self._access(path, site, x[3:], x[6].bits, False)
                objects.copy(path, self._access(path, site, x, x[6].bits, True), source, x[6].bits)
            case Primitive.FILL:
                objects.fill(
                    path, self._access(path, site, x, x[4].bits, True), self._number(x[3]), x[4].bits
                )
        return []

    def _end(self, path: Path, effects: Node) -> Path:
        e = self.e
        if not e.refutes and (unwinds := e.has(effects, Effect.UNWINDS)) is not FALSE:
            last = self.outside.calls[-1]
            if Effect.UNWINDS not in last.site.detail.forbidden and (
                last.view is None or not Effect.READS_OTHER & e.effects(last.site.detail.name).certain
            ):
                where = path.where(unwinds)  # the caller then sees memory that the callee may not have
                self.unwinds.append((where.truth, self.outside.final_view(where, ())))
        return path.where(self.a.negate(e.has(effects, Effect.UNWINDS | Effect.HALTS)))

    def _primitive(self, path: Path, site: Site, extern: Function, x: Sequence[Value]) -> Returned:
        a, choices, detail = self.a, self.choices, site.detail
        match site.primitive:
            case Primitive.ARGUMENT:
                return path, self._words([self._argument(*detail)], detail[2:], extern)
            case Primitive.RESULT:
                lanes, captures = self._lanes(x, detail), a.any_of(self._captures(path))
                self.unseen_faults.append((captures, "since it captures a pointer that it promises not to"))
                self.final = self.outside.final_view(
                    path, [p for p, t in zip(lanes, detail, strict=True) if t == PTR]
                )
                self.results = [
                    self.outside.see(path, *pair, ("result", at))
                    for at, pair in enumerate(zip(lanes, detail, strict=True))
                ]
            case Primitive.REQUIRE:
                self.state.undefine(path, fails := a.negate(self._holds(x[0])))
                return path.where(FALSE) if fails is TRUE else path, []
            case Primitive.UNDEF:
                return path, [Value((choices.undef(extern.signature.results[0].bits),))]
            case Primitive.PADDING:
                byte = self.objects.unwritten()
                return path, [Value((byte.bits,), byte.poison)]
            case Primitive.CHOICE:
                return path, [
                    Value((choices.fresh(extern.signature.results[0].bits, "chosen", ("chosen",)),))
                ]
            case Primitive.USE:
                return path, _values(choices.sample(_terms(x), ("use",), True))
            case Primitive.DEFINED:
                return path, self._defined(path, site, x[0], x[1:])
            case Primitive.FREEZE:
                return path, list(self._freeze(x, detail))
            case Primitive.WITHOUT_POISON:
                return path, [Value((self._g.choose(x[0].poison, a.word(0, x[0].bits.width), x[0].bits),))]
            case Primitive.NAN:
                return path, [self._nan(detail, x[0], x[1:])]
            case Primitive.GAP if (truth := path.when(self._holds(x[0]))) is not FALSE:
                words = [each.bits for each in x[1:]]
                words = choices.filled(self.outside.occasion(path, site, words) if detail[3] else words, 0)
                self.gaps.append(
                    Unmodelled(truth, detail[0], f"{detail[1]} ({site.place})", detail[2], words)
                )
            case Primitive.BREAKS:
                if self.e.refutes:  # a counterexample must do without
                    return path, [Value((a.word(0, 1),))]
                breaks = self._g.is_set(self.e.function(f"breaks!{detail}", 1, *(y.bits for y in x[1:])))
                return path, [Value((self._g.bit(a.both(self._holds(x[0]), breaks)),))]
            case Primitive.REFUSE:
                return self.state.leave_model(
                    path, f"{detail} is not modelled ({site.place})", self._holds(x[0])
                ), []
            case Primitive.CALL:
                lanes = self._lanes(x[1:], detail.arguments)
                effects, uses, results = self.outside.call(path, site, x[0].bits, lanes, self._frames[-1])
                pointers = (each for each, type in zip(lanes, detail.arguments, strict=True) if type == PTR)
                for pointer, made in zip(pointers, uses, strict=True):
                    self.aliasing.escapes.append(
                        (path.when(self.e.has(made, Use.CAPTURE | Use.RETURN)), pointer.limits)
                    )
                return path, [
                    *(Value((each,)) for each in (effects, *uses)),
                    *self._words(results, detail.results, extern),
                ]
            case Primitive.END:
                return self._end(path, x[0].bits), []
            case _:
                return path, self._on_memory(path, site, extern, x)
        return path, []
