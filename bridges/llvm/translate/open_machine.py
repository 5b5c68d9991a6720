"""The machine of a translation for a proof, in which the caller, memory and the callees are unknown."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.read.types import PTR, Float, Int, Scalar, Unmodelled, lane_types
from assay.bridges.llvm.translate import attributes, memory
from assay.bridges.llvm.translate.attributes import (
    READS,
    WRITES,
    Effect,
    Use,
    forbidden_effects,
    forbidden_uses,
)
from assay.bridges.llvm.translate.calls import argument_attributes
from assay.bridges.llvm.translate.emitter import bits_of
from assay.bridges.llvm.translate.known_functions import KNOWN_TO_LLVM
from assay.bridges.llvm.translate.machine import (
    Description,
    Gap,
    Lane,
    Lanes,
    Machine,
    Pointer,
    Status,
    number,
    places_of,
    pointer,
    words_of,
)
from assay.bridges.llvm.translate.primitives import FROM_NUMBER, Callee, Cell, OpenFunction, Primitive, Site
from assay.bridges.llvm.translate.wide_integers import Word, container
from assay.spec.ir.graph import Constant, Function
from assay.spec.ir.types import I1, I32, I64, Signature, Type

_EXACT_BYTES = 8  # of a string or a comparison of unknown length; an unknown function does the rest
_MOST_COMPARED = 64
_OPAQUE_INTRINSICS = re.compile(
    r"llvm\.((ubsan|debug)?trap|sideeffect|va_.*|experimental\.constrained\..*|prefetch.*)"
)
_NOT_FUNCTIONS = re.compile(
    r"llvm\.(objectsize|is\.constant|allow\.|.*address|launder|strip|coro|eh\.|experimental)"
)
_FLAGS = frozenset(("nsz", "reassoc", "arcp", "contract", "afn", "fast"))
# The attributes that follow from a function's model: its own, those of its result, and of each argument.
_IMPLIED: Mapping[str, Sequence[str]] = {
    "malloc": ('allocsize(0) allockind("alloc,uninitialized")', "noalias"),
    "calloc": ('allocsize(0,1) allockind("alloc,zeroed")', "noalias"),
    "realloc": ('allocsize(1) allockind("realloc")', "noalias", "allocptr"),
    "free": ('allockind("free")', "", "allocptr"),
    "memcpy": ("", "", "noalias returned", "noalias"),
    "memmove": ("", "", "returned"),
    "memset": ("", "", "returned"),
}


class Context(NamedTuple):
    """What the functions of one translation share. `objects` numbers the globals and functions."""

    translation: OpenFunction
    module: syntax.Module
    objects: Mapping[str, int | str]  # or says why one has no model
    followed: dict[str, Function]
    opaque: Mapping[str, syntax.Function]
    has_numbers_as_pointers: bool
    in_both: Container[str]  # the functions that both modules define
    redeclared: Container[str]  # those whose declarations differ, as if more were known of them


class OpenMachine(Machine):
    runs = False
    pointer_words = 3

    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, 1 << 16, context.module, True)
        self._context = context
        self._judged = context.translation.source
        self.forbidden = forbidden_effects(self._judged.attributes)
        self._described: dict[tuple[object, Word], Description] = {}
        self._has_frame = False
        self._computed: dict[tuple[object, ...], Word] = {}

    def op(self, name: str, *operands: Word | int, to: Type | None = None) -> Word:
        """Checks repeat, so a block computes each just once."""
        key = (self.block, name, to, *((x.type, x.bits) if isinstance(x, Constant) else x for x in operands))
        if key not in self._computed:
            self._computed[key] = super().op(name, *operands, to=to)
        return self._computed[key]

    def primitive(
        self,
        primitive: Primitive,
        operands: Sequence[Word] = (),
        results: Sequence[Type] = (),
        detail: Any = None,
    ) -> Sequence[Word]:
        translation = self._context.translation
        signature = Signature(tuple(each.type for each in operands), tuple(results))
        extern = Function(f"{primitive}.{len(translation.sites)}", signature, external=True)
        translation.module.functions[extern.name] = extern
        translation.sites[extern] = Site(primitive, detail, self.instruction, self.module.file)
        if primitive in (Primitive.SET_ALIVE, Primitive.CALL):
            self._described.clear()
        return self.emit("call", extern, *operands).results

    def _through(self, primitive: Primitive, lanes: Lanes, *before: Word, detail: Any = None) -> Lanes:
        words = words_of(lanes)
        if all(bits_of(each) is not None for each in words):
            return lanes
        results = self.primitive(primitive, [*before, *words], [each.type for each in words], detail)
        rest = iter(old if bits_of(old) is not None else new for old, new in zip(words, results, strict=True))
        return [
            Pointer(next(rest), next(rest), next(rest)) if isinstance(x, Pointer) else next(rest)
            for x in lanes
        ]

    def require(self, condition: Word, reason: str) -> None:
        if bits_of(condition) != 1:
            self.primitive(Primitive.REQUIRE, [condition], detail=reason)

    def undef(self, type: Type) -> Word:
        return self.primitive(Primitive.UNDEF, results=[type])[0]

    def padding(self) -> Word:
        return self.primitive(Primitive.PADDING, results=[container(8)])[0]

    def choice(self, type: Type) -> Word:
        return self.primitive(Primitive.CHOICE, results=[type])[0]

    def use(self, lanes: Lanes) -> Lanes:
        return self._through(Primitive.USE, lanes)

    def defined(self, lanes: Lanes, what: str, when: Word | None = None) -> Lanes:
        return self._through(
            Primitive.DEFINED, lanes, when or self.truth(True), detail=f"{what} is poison or undef"
        )

    def freeze(self, lanes: Lanes) -> Lanes:
        frozen = self._through(Primitive.FREEZE, lanes, detail=[isinstance(each, Pointer) for each in lanes])
        return [memory.moved(self, x, 0) if isinstance(x, Pointer) else x for x in frozen]

    def without_poison(self, x: Word) -> Word:
        return number(self._through(Primitive.WITHOUT_POISON, [x])[0])

    def chosen_nan(self, type: Float, result: Word, operands: Sequence[Word]) -> Word:
        return self.primitive(Primitive.NAN, [result, *operands], [result.type], type)[0]

    def gap(
        self, kind: Gap, what: str, key: object, words: Sequence[Word] = (), when: Word | None = None
    ) -> None:
        if when is None or bits_of(when) != 0:
            self.primitive(Primitive.GAP, [when or self.truth(True), *words], detail=(kind, what, key, False))

    def gap_here(self, kind: Gap, what: str, key: object, operands: Sequence[Lanes]) -> None:
        key = (self.instruction.callee, key, *(each.type for each in self.instruction.operands))
        self.primitive(
            Primitive.GAP, [self.truth(True), *places_of(operands)], detail=(kind, what, key, True)
        )

    def tainted(self, lane: Lane, key: object, words: Sequence[Word], when: Word | None = None) -> Lane:
        if when is not None and bits_of(when) == 0:
            return lane
        (breaks,) = self.primitive(Primitive.BREAKS, [when or self.truth(True), *words], [I1], key)
        return self.poisoned(breaks, lane, "a flag does not hold")

    def refuse(self, what: str) -> None:
        self.primitive(Primitive.REFUSE, [self.truth(True)], detail=what)
        self.emit("unreachable")

    def symbol(self, name: str) -> Pointer:
        if isinstance(found := self._context.objects[name], str):
            raise Unmodelled(found)
        return self.plain_pointer(self.word(0), self.word(found))

    def describe(self, object: Word) -> Description:
        if (self.block, object) not in self._described:
            self._described[self.block, object] = Description(
                *self.primitive(Primitive.DESCRIBE, [object], [I64] * 3)
            )
        return self._described[self.block, object]

    def from_address(self, address: Word) -> Pointer:
        return self.plain_pointer(address, self.word(FROM_NUMBER))

    def is_from_number(self, p: Pointer) -> Word:
        return (
            self.op("icmp.eq", p.object, FROM_NUMBER)
            if self._context.has_numbers_as_pointers
            else self.truth(False)
        )

    def resolved(self, p: Pointer) -> Pointer:
        if bits_of(made := self.is_from_number(p)) == 0:
            return p
        self.gap(Gap.UNSPECIFIC, "which object a pointer made from a number may reach", None, when=made)
        (object,) = self.primitive(Primitive.RESOLVE, [p.offset], [I64])
        offset = self.wrapped(self.op("sub", p.offset, self.describe(object).base))
        return pointer(
            self.select(made, Pointer(offset, object, self.word(Use.FROM_ARGUMENT | Use.NOALIAS)), p)
        )

    def expose(self, p: Pointer) -> None:
        self.primitive(Primitive.EXPOSE, p[1:])

    def allocate(self, size: Word, alignment: int, status: Status, lifetimes: bool = False) -> Pointer:
        self._has_frame |= status is Status.STACK
        (object,) = self.primitive(Primitive.ALLOCATE, [size], [I64], (alignment, status, not lifetimes))
        return self.plain_pointer(self.word(0), object)

    def set_alive(self, p: Pointer, alive: bool, when: Word) -> None:
        self.primitive(Primitive.SET_ALIVE, [when, p.object], detail=alive)

    def read(self, p: Pointer, size: int, is_pointer: bool, alignment: int = 1) -> Lane:
        types = [I64] * 3 if is_pointer else [container(8 * size)]
        words = self.primitive(
            Primitive.READ, p, types, Cell(size, is_pointer, not alignment % size, self.instruction.tag)
        )
        return Pointer(*words) if is_pointer else words[0]

    def write(self, p: Pointer, size: int, value: Lane, alignment: int = 1) -> None:
        cell = Cell(size, isinstance(value, Pointer), not alignment % size, self.instruction.tag)
        self.primitive(Primitive.WRITE, words_of([p, value]), detail=cell)

    def copy(self, target: Pointer, source: Pointer, size: Word) -> None:
        self.primitive(Primitive.COPY, [*target, *source, size])

    def fill(self, target: Pointer, byte: Word, size: Word) -> None:
        self.primitive(Primitive.FILL, [*target, byte, size])

    def concurrent(self, instruction: syntax.Instruction) -> None:
        raise Unmodelled(
            "an atomic operation" if "atomic" in instruction.flags else "a volatile `memcpy` or `memset`"
        )

    def volatile(self, p: Pointer, types: Sequence[Scalar], stored: Lanes | None) -> Lanes | None:
        p = pointer(self.defined([p], "the address")[0])
        self.gap(
            Gap.UNSPECIFIC,
            "a volatile access to a local object",
            None,
            when=self.has(self.describe(p.object).status, Status.LOCAL),
        )
        self.require(
            self.negate(memory.is_misaligned(self, p, self.instruction.alignment)),
            "the address is not aligned",
        )
        self.require(
            self.negate(memory.is_forbidden(self, p, stored is not None)), "an attribute forbids this access"
        )
        hidden = Effect.READS_INACCESSIBLE | Effect.WRITES_INACCESSIBLE | Effect.SYNCHRONISES
        name = "a volatile load" if stored is None else "a volatile store"
        passed = [PTR, *(() if stored is None else types)]
        limits = [attributes.ANY_USE, *(Use.READ | Use.WRITE for each in passed[1:] if each == PTR)]
        callee = Callee(name, tuple(types), passed, types if stored is None else (), ~hidden, limits)
        if self.forbidden & hidden:
            self.gap(
                Gap.PROMISE, "a volatile access where attributes forbid it", int(self.forbidden & hidden)
            )
        return self._ask(callee, None, [p, *(stored or ())])[2]

    # Calls.

    def declaration(self, name: str) -> syntax.Function | None:
        return self._context.opaque.get(name) or self.module.functions.get(name)

    def _ask(self, callee: Callee, address: Word | None, lanes: Lanes) -> tuple[Word, Sequence[Word], Lanes]:
        """What an unknown function does: its effects, its use of each pointer, and its results."""
        types = [I64] * (1 + len(callee.limits)) + self.packed_types(callee.results)
        effects, *rest = self.primitive(
            Primitive.CALL, [address or self.word(0), *words_of(lanes)], types, callee
        )
        return effects, rest[: len(callee.limits)], self.unpacked(callee.results, rest[len(callee.limits) :])

    def _note_attributes(
        self,
        call: syntax.Instruction,
        declared: syntax.Function | None,
        arguments: Sequence[Lanes],
        *handled: str,
        implied: Sequence[str] = (),
    ) -> None:
        """An attribute of the declaration holds at every call, and one of the call only here."""
        name = declared.name if declared else ""
        groups = [[call.attributes], [call.result_attributes], *argument_attributes(call, declared)]
        if declared:
            groups[0].append(declared.attributes)
            groups[1].append(declared.result_attributes)
        for place, group in enumerate(groups):
            known = handled if place else (*handled, "nofree")
            everywhere = [each for one in group[1:] for each in attributes.unmodelled(one, *known)]
            for spelt in (*attributes.unmodelled(group[0], *known), *everywhere):
                if place < len(implied) and spelt.replace(" ", "") in implied[place].split():
                    continue
                kind = Gap.UNSPECIFIC if spelt.startswith("allockind") else Gap.PROMISE
                for each in {kind, Gap.PROMISE}:
                    if spelt in everywhere:
                        self.gap(each, f"the attribute `{spelt}`", (name, place, spelt))
                    else:
                        self.gap_here(each, f"the attribute `{spelt}`", (place, spelt), arguments)

    def modelled_call(
        self, call: syntax.Instruction, declared: syntax.Function, arguments: Sequence[Lanes]
    ) -> None:
        if declared.name.startswith("llvm."):  # LLVM itself gives the declaration its attributes
            implied = _IMPLIED["memcpy"] if declared.name.startswith("llvm.memcpy") else ()
            self._note_attributes(call, None, arguments, implied=implied)
        else:
            self._note_attributes(call, declared, arguments, implied=_IMPLIED.get(declared.name, ()))
            forbidden = forbidden_effects(call.attributes, declared.attributes)
            if declared.name.endswith(("alloc", "free")) and forbidden & Effect.WRITES_INACCESSIBLE:
                self.gap_here(
                    Gap.PROMISE, "an allocator whose attributes forbid its effects", forbidden, arguments
                )

    def _follow(
        self, call: syntax.Instruction, declared: syntax.Function, arguments: Sequence[Lanes]
    ) -> Lanes:
        """The callee's own attributes are judged with it. Those of the call are promises without a model."""
        if declared.variadic:
            raise Unmodelled("a variable number of arguments")
        self._note_attributes(call, None, arguments)
        self._note_flags(call, arguments)
        stated = forbidden_effects(call.attributes) & ~forbidden_effects(declared.attributes)
        limits = [forbidden_uses([each.attributes], Effect(0)) for each in call.operands[1:]]
        tail = "tail" in call.flags and self._has_frame
        recurs = declared is self._judged and "norecurse" in declared.attributes
        abi = attributes.abi(call.result_attributes) - attributes.abi(
            declared.attributes, declared.result_attributes
        )
        if stated or any(limits) or tail or recurs or abi:
            self.gap_here(
                Gap.PROMISE,
                f"the attributes of a call of @{declared.name}",
                (stated, *limits, tail, recurs, abi),
                arguments,
            )
        own = [
            name
            for each in declared.parameters
            for name in each.attributes
            if name not in attributes.ON_VALUES
        ]
        if own or forbidden_effects(declared.attributes):
            if declared.name not in self._context.in_both:  # then nothing else judges them
                self.gap(Gap.PROMISE, f"the attributes of @{declared.name}", object())
            self.gap(
                Gap.UNSPECIFIC, f"what the attributes of @{declared.name} forbid within a call of it", None
            )
        self._described.clear()
        words = words_of([lane for lanes in arguments for lane in lanes])
        return self.unpacked(
            lane_types(call.subject), self.emit("call", self._context.followed[declared.name], *words).results
        )

    def _check_use(self, p: Pointer, uses: Word, limits: Use, is_tail: bool) -> None:
        broken = self.either(
            self.has(uses, limits), self.has(self.op("and", uses, p.limits), Use.CAPTURE | Use.ADDRESS)
        )
        for use in (Use.READ, Use.WRITE):
            broken = self.either(
                broken, self.both(self.has(uses, use), memory.is_forbidden(self, p, use is Use.WRITE))
            )
        if is_tail:
            in_frame = self.has(self.describe(p.object).status, Status.FRAME)
            broken = self.either(broken, self.both(self.has(uses, Use.READ | Use.WRITE), in_frame))
        self.require(
            self.negate(self.without_poison(broken)), "the callee uses a pointer as an attribute forbids"
        )
        kept = self.both(
            self.has(p.limits, Use.READ | Use.WRITE | Use.RETURN), self.has(uses, Use.CAPTURE | Use.RETURN)
        )
        self.gap(Gap.PROMISE, "a callee that keeps a pointer that has attributes", "kept", p[1:], kept)

    def _frees(self, effects: Word, pointers: Sequence[Pointer], uses: Sequence[Word]) -> Word:
        """A callee can free only what it may write, so a caller that passes it constants is `nofree`."""
        through = (
            self.both(self.has(made, Use.WRITE), self.has(self.describe(p.object).status, Status.HEAP))
            for p, made in zip(pointers, uses, strict=True)
        )
        return self.both(
            self.has(effects, Effect.FREES),
            self.either(self.has(effects, WRITES & ~Effect.WRITES_ARGUMENTS), *through),
        )

    def _note_callee(
        self,
        call: syntax.Instruction,
        name: str,
        declared: syntax.Function | None,
        arguments: Sequence[Lanes],
    ) -> None:
        self._note_attributes(call, declared, arguments, "returned", "speculatable", "nocreateundeforpoison")
        if "returns_twice" in call.attributes or (declared and "returns_twice" in declared.attributes):
            raise Unmodelled("`returns_twice`")
        if name.startswith("llvm.") and not _OPAQUE_INTRINSICS.fullmatch(name):
            assert declared is not None
            if READS | WRITES not in forbidden_effects(declared.attributes) or _NOT_FUNCTIONS.match(name):
                raise Unmodelled(f"`@{name}`")
        if (
            "speculatable" in call.attributes
            or name in self._context.opaque
            or name in self._context.redeclared
            or KNOWN_TO_LLVM.fullmatch(name)
            or (name.startswith("llvm.") and call.operands[1:])
        ):
            self.gap(Gap.UNSPECIFIC, f"what @{name} does", None)
        if any("noalias" in each.attributes for each in self._judged.parameters):
            self.gap(Gap.PROMISE, "what `noalias` forbids a callee", "noalias")
        self._note_flags(call, arguments)

    def _note_flags(self, call: syntax.Instruction, arguments: Sequence[Lanes]) -> None:
        for flag in call.flags & _FLAGS:
            self.gap_here(Gap.PROMISE, f"the flag `{flag}`", flag, arguments)

    def call(
        self, call: syntax.Instruction, name: str, callee: Pointer | None, arguments: Sequence[Lanes]
    ) -> Lanes:
        declared = self.declaration(name) if callee is None else None
        if declared and name in self._context.followed:
            return self._follow(call, declared, arguments)
        operands = [*arguments, [callee]] if callee else arguments
        self._note_callee(call, name, declared, operands)
        is_tail, own = bool(call.flags & {"tail", "musttail"}), declared.attributes if declared else {}
        stated = forbidden_effects(
            call.attributes, own, {"mustprogress": ""} if "mustprogress" in self._judged.attributes else {}
        )
        forbidden = stated | self.forbidden & ~(Effect.READS_ARGUMENTS | Effect.WRITES_ARGUMENTS)
        if call.opcode == "invoke":
            forbidden &= ~Effect.UNWINDS | stated
        forbidden |= Effect.TOUCHES_FRAME * is_tail
        lanes, types, limits, copies, returned = list[Lane](), list[Scalar](), list[Use](), [], None
        groups = argument_attributes(call, declared)
        for passed, operand, group in zip(arguments, call.operands[1:], groups, strict=True):
            uses = forbidden_uses(group, stated)
            if by_value := next((each for each in group if "byval" in each), None):
                passed, uses = (
                    [memory.private_copy(self, pointer(passed[0]), by_value)],
                    Use.CAPTURE | Use.RETURN,
                )
                copies.append(passed[0])
            if any("returned" in each for each in group):
                returned = self.use(passed)
                what, key = "the attribute `returned`", (name, "returned", len(lanes))
                if any("returned" in each for each in group[1:]):
                    self.gap(Gap.WEAK_PROMISE, what, key)
                else:
                    self.gap_here(Gap.WEAK_PROMISE, what, key, operands)
            lanes += passed
            types += lane_types(operand.type) if passed else ()
            limits += [uses for each in passed if isinstance(each, Pointer)]
        texts = [each.value for each in call.operands[1:] if isinstance(each.value, str)]
        convention = {key for key, _ in attributes.abi(call.result_attributes) if key.endswith("cc")}
        if declared and convention != {key for key, _ in attributes.abi(own)}:
            self.gap(Gap.PROMISE, "a call with another convention than its callee's", name)
        shape = (
            *types,
            call.subject,
            call.fixed_arguments,
            *texts,
            *convention,
            *(attributes.abi(*each) for each in groups),
        )
        description = Callee(
            name, shape, types, lane_types(call.subject), forbidden, limits, "speculatable" in own
        )
        if callee is None and declared and not name.startswith("llvm."):
            callee = self.symbol(name)
        elif callee is not None:
            self.require(self.negate(memory.is_null(self, callee)), "the callee is null")
            self.gap(
                Gap.UNSPECIFIC,
                "an indirect call of a function of the module",
                None,
                when=self.both(
                    self.op("icmp.ne", callee.object, 0),
                    self.op("icmp.ule", callee.object, len(self._context.objects)),
                ),
            )
        effects, uses_made, results = self._ask(description, callee and self.address(callee), lanes)
        pointers = [each for each in lanes if isinstance(each, Pointer)]
        only_ours = forbidden & ~stated & Effect.FREES
        broken = self.has(effects, forbidden & ~(attributes.CHECKED_BY_POINTER | only_ours))
        if only_ours:
            broken = self.either(broken, self._frees(effects, pointers, uses_made))
        self.require(self.negate(broken), "the callee does what an attribute forbids")
        for p, made, limit in zip(pointers, uses_made, limits, strict=True):
            self._check_use(p, made, limit, is_tail and p not in copies)
        if call.opcode == "invoke":
            self.primitive(
                Primitive.REFUSE, [self.has(effects, Effect.UNWINDS)], detail="unwinding to a landing pad"
            )
        self.primitive(Primitive.END, [effects])
        for each in copies:
            self.set_alive(each, False, self.truth(True))
        for flag in sorted(call.flags & _FLAGS) if Effect.WRITES_OTHER in forbidden else ():
            results = [self.tainted(each, (name, flag), places_of(operands)) for each in results]
        return results if returned is None else returned

    def _beyond(self, name: str, pointers: Lanes, size: Word, result: Int, when: Word) -> Word:
        """What an unknown function makes of the bytes that are not looked at one by one."""
        join = self.function.add_block()
        phi = self.phi(join, container(result.bits))
        self.jump(join, [phi], [self.constant(phi.type, 0)], self.negate(when))
        self.gap(Gap.UNSPECIFIC, f"`{name}` of more than {_EXACT_BYTES} bytes", None)
        types: list[Scalar] = [*(PTR for _ in pointers), Int(64)]
        only_reads = [attributes.ANY_USE & ~Use.READ] * len(pointers)
        callee = Callee(f"{name} ", None, types, [result], ~Effect.READS_ARGUMENTS, only_reads)
        self.jump(
            join, [phi], [self.without_poison(number(self._ask(callee, None, [*pointers, size])[2][0]))]
        )
        self.block = join
        return phi

    def _string_length(self, p: Pointer, count: int) -> Word:
        p, goes_on, length = pointer(self.defined([p], "the string")[0]), self.truth(True), self.word(0)
        for at in range(count):
            place = memory.reach(self, memory.moved(self, p, at), self.word(1), 1, False, goes_on)
            (more,) = self.defined(
                [self.op("icmp.ne", number(self.read(place, 1, False)), 0)], "a character", goes_on
            )
            goes_on = self.both(goes_on, number(more))
            length = self.op("add", length, self.resize(goes_on, I64))
        rest = self._beyond("strlen", [p], self.word(count), Int(self.layout.pointer_bits - 2), goes_on)
        return self.op(
            "add", length, self.op("and", self.resize(rest, I64), (1 << self.layout.pointer_bits - 2) - 1)
        )

    def _compare_bytes(self, name: str, x: Pointer, y: Pointer, size: Word) -> Word:
        """Only the sign of the result is defined, and for `bcmp` only whether it is zero."""
        some, known = self.op("icmp.ne", size, 0), bits_of(size)
        x, y = (memory.reach(self, each, size, 1, False, some) for each in (x, y))
        count = known if known is not None and known <= _MOST_COMPARED else _EXACT_BYTES
        order = self.constant(I32, 0)
        if count != known:
            order = self._beyond("memcmp", [x, y], size, Int(32), self.op("icmp.ugt", size, count))
        for at in reversed(range(count)):
            p, q = (
                self.resize(number(self.read(memory.moved(self, each, at), 1, False)), I32) for each in (x, y)
            )
            differ = self.both(self.op("icmp.ugt", size, at), self.op("icmp.ne", p, q))
            order = self.op("select", differ, self.op("sub", p, q), order)
        chosen = self.choice(I32)
        agrees = (
            self.op("icmp.sge", self.op("xor", chosen, order), 0) if name == "memcmp" else self.truth(True)
        )
        return self.op(
            "select",
            self.both(self.op("icmp.ne", order, 0), self.op("icmp.ne", chosen, 0), agrees),
            chosen,
            order,
        )

    def library(self, call: syntax.Instruction, name: str, arguments: Sequence[Lanes]) -> Lanes | None:
        first = pointer(arguments[0][0])
        if name != "strlen":
            size = self.resize(number(self.defined(arguments[2], "the size")[0]), I64)
            return [self._compare_bytes(name, first, pointer(arguments[1][0]), size)]
        value = call.operands[1].value
        text = self.module.globals.get(value.name) if isinstance(value, syntax.Symbol) else None
        count = (
            min(self.layout.size(text.type), 4 * _MOST_COMPARED)
            if text and text.fixed_value
            else _EXACT_BYTES
        )
        return [self.resize(self._string_length(first, count), container(self.layout.pointer_bits))]
