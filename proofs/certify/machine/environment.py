"""The inputs of a run, and how each looks to machine code.

Each object lies at an unknown address, apart from the others. An input is poison, or a piece of a host
pointer, only in a module that can tell. In any other, a number in its place makes the IR no less
defined, so the code that is right for every number is right for those too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from itertools import combinations
from typing import NamedTuple, assert_never

from assay.proofs.certify.x86.cpu import Cpu
from assay.proofs.core.state.environment import NOTHING, Assumed, Environment
from assay.proofs.core.state.memory import Address, Byte, Bytes, Tags, address, cut
from assay.proofs.core.state.values import Object, OutsideModel, Sort, Value, halves_of
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Kind, Node, Truth, terms_of
from assay.spec.abi.image import Image
from assay.spec.abi.layout import Placement, layout_of, tag_pattern
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Global, Module, Region
from assay.spec.ir.types import Type
from assay.spec.ops import table

LOWEST, HIGHEST = 1 << 12, (1 << 63) - 1  # of the addresses that objects have
LOWEST_STACK = 1 << 32  # of the stack pointer, so that a frame's size cannot wrap it
_MOST_CASES = 64
_SMALL = 1 << 24  # bytes

Case = tuple[Truth, Node | None, Node]  # when an address is so far from this base, or from none


class _Distinctions(NamedTuple):
    """What a module's instructions can tell from a number."""

    poison: bool
    pointers: bool  # their pieces, in host objects
    pointers_in_spaces: bool
    mixtures: bool  # of the pieces of a pointer that the run stored, and of one that it found


def _distinctions(module: Module) -> _Distinctions:
    """An invariant load tells all: poison over poison is no change, where two numbers would be one."""
    every = module.instructions()
    loads = any(each.op.opcode is table.LOAD and each.type.is_host for each in every)
    stores = any(each.op.opcode is table.STORE and each.operands[0].type.is_host for each in every)
    copied = [
        each.operands[1].type
        for each in every
        if each.op.opcode is table.COPY and each.operands[0].type.is_host
    ]
    watched = (each.operands[0].type for each in every if each.op.invariant)
    watches = any(type.is_host or not module.spaces[type.space].readonly for type in watched)
    return _Distinctions(
        poison=watches,
        pointers=watches or loads,
        pointers_in_spaces=watches or (loads and not all(type.is_host for type in copied)),
        mixtures=loads and stores and bool(copied),
    )


def private_regions(image: Image, module: Module) -> dict[str, Placement]:
    """The compiler's own, which are the counters of tiered code."""
    return {name: each for name, each in image.layout.regions.items() if name not in module.regions}


class MachineEnvironment(Environment):
    """`places` has, for each slot that external calls see, its distance from the first stack pointer.

    `scratch` has the parts of the context that are the compiler's own, such as the counters of baseline code.
    """

    def __init__(self, algebra: Terms, module: Module, image: Image, assumed: Assumed = NOTHING) -> None:
        """Raises `OutsideModel`."""
        super().__init__(algebra, module, assumed=assumed)
        self.layout, self._code_size = image.layout, len(image.code)
        own = private_regions(image, module)
        declared = copy(module)
        declared.globals = module.globals | {name: Global(name, each.reserved) for name, each in own.items()}
        if image.layout != layout_of(declared, image.layout.paged is not None):
            raise OutsideModel("the image has a layout that is not the ABI's")
        self.scratch = [range(each.start, each.start + each.reserved) for each in own.values()]
        self.registers = Cpu.unknown(algebra)  # these three are the host's, at the entry
        self.unwind, self.return_address = algebra.havoc(64), algebra.havoc(64)
        self.callee_status = algebra.havoc(32)  # with which a callee that is not followed ends the run
        self.context, self.stack, self.code, self.words = map(
            self._base, ("context", "stack", "code", "words")
        )
        self.places: dict[Object, int] = {}
        self._distinctions = _distinctions(module)
        if not self._distinctions.mixtures:  # one may be a whole pointer, and would be read as poison
            self.elsewhere = Object(Sort.NULL, "elsewhere", self.null.size, live=False)

    def _base(self, name: str) -> Node:
        base: Node = self.algebra.variable(f"address!{name}", 64)
        base.placed = True
        return base

    def address_bits(self, object: Object) -> int:
        """An access outside an object counts as nothing, so a small one needs few."""
        if object.sort is Sort.NULL or object.sort is Sort.BUFFER:
            return 64
        most = object.size.data if object.sort is Sort.SLOT else self.module.regions[str(object.name)].max
        return int(most.bit_length()) + 1 if most < _SMALL else 64

    def _narrowed(self, label: str, read: Bytes) -> Bytes:
        a = self.algebra
        bits = next((self.address_bits(each) for each in self.regions.values() if each.label == label), 64)
        return lambda at: read(address(a, cut(a, at.word(a), bits)))

    def any_bytes(self, label: str, epoch: Node) -> Bytes:
        """A run can make poison, though it is given none."""
        read, whole = self.bytes(label, epoch), super().bytes(label, epoch)
        return lambda at: read(at)._replace(poison=whole(at).poison)

    def bytes(self, label: str, epoch: Node) -> Bytes:
        distinctions, read = self._distinctions, self._narrowed(label, super().bytes(label, epoch))
        in_space = any(each.label == label and each.sort is Sort.SPACE for each in self.regions.values())
        pieces = distinctions.pointers_in_spaces if in_space else distinctions.pointers

        def distinguished(at: Address) -> Byte:
            byte = read(at)
            return Byte(
                byte.bits, byte.poison if distinctions.poison else FALSE, byte.foreign if pieces else FALSE
            )

        return distinguished

    def constant_bytes(self, region: Region) -> Bytes:
        return self._narrowed(self.regions[region.name].label, super().constant_bytes(region))

    def argument(self, index: int, type: Type, *, poison: bool = True) -> Value:
        return super().argument(index, type, poison=poison and self._distinctions.poison)

    def results(self, function: Function, epoch: Node) -> list[Value]:
        values = super().results(function, epoch)
        return values if self._distinctions.poison else [Value(each.words) for each in values]

    def is_tagged(self, shadow: Bytes, at: Address, type: Type) -> Truth:
        g, pattern = (
            self.algebra.graph,
            b"".join(x.to_bytes(8, "little") for x in tag_pattern(self.module, type)),
        )
        return self.algebra.all_of(
            g.equal(shadow(at.moved(index)).bits, g.word(byte, 8)) for index, byte in enumerate(pattern)
        )

    def shadow(self, label: str, epoch: Node) -> Bytes:
        a = self.algebra
        return self._narrowed(label, lambda at: Byte(a.lookup(f"shadow!{label}", (epoch, at.word(a)), 8)))

    def tags(self, label: str, epoch: Node) -> Tags:
        """Whatever a shadow holds, it stands for some tags."""
        return lambda at, type: self.is_tagged(self.shadow(label, epoch), at, type)

    # Addresses.

    def address_of(self, object: Object) -> Node | None:
        g = self.algebra.graph
        match object.sort:
            case Sort.NULL:
                return g.word(0, 64)
            case Sort.BUFFER:
                return self._base(object.label)
            case Sort.SLOT:
                return g.add(self.stack, self.places[object]) if object in self.places else None
            case Sort.SPACE | Sort.GLOBAL:
                return g.add(self.context, self.layout.regions[str(object.name)].start)
        assert_never(object.sort)

    def origin(self, objects: Mapping[Object, Truth]) -> tuple[Node, Truth]:
        """The address of a pointer's object, and the truth that it is a slot which has none."""
        g, cases, nowhere = self.algebra.graph, [], FALSE
        for object, truth in objects.items():
            if (address := self.address_of(object)) is None:
                nowhere = g.either(nowhere, truth)
            elif truth is not FALSE:
                cases.append((truth, address))
        found = cases.pop()[1] if cases else g.word(0, 64)
        for truth, address in reversed(cases):
            found = g.choose(truth, address, found)
        return found, nowhere

    def machine_words(self, value: Value, type: Type) -> list[tuple[Node, Truth]]:
        """Each with the truth that any bits will do."""
        g = self.algebra.graph
        if type.is_vector:
            return [(half, value.poison) for half in halves_of(self.algebra, value)]
        origin, nowhere = self.origin(value.objects)
        return [
            (g.add(origin, word), g.either(value.poison, nowhere)) if each.is_host else (word, value.poison)
            for word, each in zip(value.words, type.words, strict=True)
        ]

    def passed(self, values: Sequence[Value], types: Sequence[Type]) -> list[Node]:
        """As the host passes them, with arbitrary bits above a narrow value."""
        a, g = self.algebra, self.algebra.graph
        words = (word for pair in zip(values, types, strict=True) for word, _ in self.machine_words(*pair))
        return [word if word.width == 64 else g.concat((word, a.havoc(64 - word.width))) for word in words]

    def cases(self, address: Node, truth: Truth = TRUE) -> list[Case]:
        """The truths exclude each other, and one holds."""
        g, found, pending = self.algebra.graph, list[Case](), [(truth, address)]
        while pending:
            truth, address = pending.pop()
            placed = [(part, times) for part, times in terms_of(address)[1] if part.placed]
            bases = [part for part, times in placed if part.kind is Kind.VARIABLE and times == 1]
            fork = next((part for part, times in placed if part.kind is Kind.CHOOSE and times == 1), None)
            if bases:
                found.append((truth, bases[0], g.subtract(address, bases[0])))
            elif fork is not None and len(found) + len(pending) < _MOST_CASES:
                p, *arms = fork.args
                for side, arm in zip((p, g.negate(p)), arms, strict=True):
                    if (narrower := g.both(truth, side)) is not FALSE:
                        pending.append((narrower, g.sum(((address, 1), (fork, -1), (arm, 1)), 0, 64)))
            else:
                found.append((truth, None, address))
        return found

    def extents(self) -> dict[Node, tuple[Node, Node]]:
        """By its base, the start and size of each thing that a pointer may lead into."""
        g = self.algebra.graph
        depth = LOWEST_STACK - LOWEST
        found = {
            self.context: (self.context, g.word(self.layout.size, 64)),
            self.stack: (g.add(self.stack, -depth // 2), g.word(depth // 2, 64)),
        }
        return found | {(base := self._base(each.label)): (base, each.size) for each in self.buffers}

    def placement(self, terms: Sequence[Node], depth: int) -> Truth:
        """What is true of the addresses among these, given the depth of stack that the code has used."""
        a, g, bases = (
            self.algebra,
            self.algebra.graph,
            [each for each in terms if each.placed and not each.args],
        )
        extents = self.extents() | {self.stack: (g.add(self.stack, -depth), g.word(depth, 64))}
        extents[self.code] = self.code, g.word(self._code_size, 64)
        spans = [(extents[base][0], g.add(*extents[base])) for base in bases if base in extents]
        ordered = [(g.word(LOWEST_STACK, 64), self.stack)] * (self.stack in bases)
        for start, end in spans:
            ordered += [(g.word(LOWEST, 64), start), (start, end), (end, g.word(HIGHEST, 64))]
        apart = (
            g.negate(g.both(g.below(one[0], other[1]), g.below(other[0], one[1])))
            for one, other in combinations(spans, 2)
        )
        return a.all_of((*(g.negate(g.below(y, x)) for x, y in ordered), *apart))
