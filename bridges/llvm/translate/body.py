"""One function's blocks and instructions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from assay.bridges.llvm.read.syntax import Function, Instruction, Local, Operand, Symbol
from assay.bridges.llvm.read.types import Scalar, Unmodelled, lane_types
from assay.bridges.llvm.translate import integers, intrinsics, memory, values
from assay.bridges.llvm.translate.attributes import (
    ACCESSES,
    HARMLESS_METADATA,
    ON_VALUES,
    forbidden_effects,
    forbidden_uses,
)
from assay.bridges.llvm.translate.calls import translate_call, value_metadata
from assay.bridges.llvm.translate.emitter import bits_of
from assay.bridges.llvm.translate.machine import (
    Gap,
    Lanes,
    Machine,
    Pointer,
    Status,
    number,
    places_of,
    pointer,
)
from assay.bridges.llvm.translate.promotion import START
from assay.bridges.llvm.translate.wide_integers import Word
from assay.spec.ir import graph
from assay.spec.ir.types import I32, I64

_SCOPES = ("alias.scope", "noalias")
_TIMELESS_METADATA = (*_SCOPES, "tbaa", "tbaa.struct", "invariant.load", "fpmath")
_EXCHANGES = {"max": "smax", "min": "smin", "umax": "umax", "umin": "umin"}


def parameter_lanes(function: Function) -> list[Scalar]:
    return [lane for each in function.parameters for lane in lane_types(each.type)]


def _reverse_postorder(function: Function) -> list[str]:
    entry = next(iter(function.blocks))
    order, seen, stack = [], {entry}, [(entry, iter(function.blocks[entry][-1].labels))]
    while stack:
        following = next((each for each in stack[-1][1] if each not in seen), None)
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(function.blocks[following][-1].labels)))
    return order[::-1]


def _used_again(function: Function) -> set[str]:
    """The values that may be used more than once each time that they are defined."""
    uses, entry = Counter[str](), next(iter(function.blocks))
    homes = {each.name: label for label, block in function.blocks.items() for each in block}
    for label, block in function.blocks.items():
        for instruction in block:
            for name in instruction.locals():
                uses[name] += 1 if homes.get(name, entry) == label and instruction.opcode != "phi" else 2
    return {name for name, count in uses.items() if count > 1}


def _redeclares_scopes(function: Function) -> bool:
    """Whether a declaration of a scope may run after an access that names one."""
    first = takewhile(lambda x: x.metadata.keys().isdisjoint(_SCOPES), next(iter(function.blocks.values())))
    early = set(first)
    return any(
        x.callee == "llvm.experimental.noalias.scope.decl" and x not in early for x in function.instructions()
    )


class Body:
    """A block is translated only if a translated edge leads to it."""

    def __init__(self, machine: Machine, function: Function, runs_once: bool = False) -> None:
        # Each call and each declaration begins a scope anew. If that can recur, no other body shares one.
        self._scopes = None if runs_once and not _redeclares_scopes(function) else object()
        self._m = machine
        self._function = function
        self._values: dict[str, Lanes] = {}
        self._blocks: dict[str, graph.Block] = {}
        self._phis: dict[Instruction, list[Word]] = {}
        self._refreshed = _used_again(function)
        self._with_lifetimes = {x.operands[-1].value for x in function.instructions() if x.callee == START}

    def _operand(self, operand: Operand) -> Lanes:
        if not isinstance(operand.value, Local):
            return values.constant(self._m, operand)
        lanes = self._values[operand.value.name]
        return self._m.use(lanes) if operand.value.name in self._refreshed else lanes

    def _define(self, name: str, lanes: Lanes) -> None:
        self._values[name] = lanes
        for word in self._m.packed(lanes) if len(lanes) == 1 and not isinstance(lanes[0], Pointer) else ():
            if isinstance(word, graph.Instruction | graph.Parameter) and not word.name:
                word.name = name.strip('"')

    def translate(self) -> None:
        m, function = self._m, self._function
        m.at(Instruction("define", line=function.line))
        lanes = iter(m.unpacked(parameter_lanes(function), m.function.params))
        for name, type, attributes in function.parameters:
            own = [next(lanes) for _ in lane_types(type)]
            if "byval" in attributes:
                limits = forbidden_uses([attributes], forbidden_effects(function.attributes)) & ACCESSES
                copy = memory.private_copy(m, pointer(own[0]), attributes)
                own = [copy if m.runs else copy._replace(limits=m.word(limits))]
            self._define(name, memory.constrained(m, own, type, [attributes], f"%{name}"))
            if "noundef" in attributes:
                self._refreshed.discard(name)
        order = _reverse_postorder(function)
        self._blocks[order[0]] = m.block
        for label in (each for each in order if each in self._blocks):
            m.block = self._blocks[label]
            try:
                for instruction in function.blocks[label]:
                    m.at(instruction)
                    self._instruction(instruction, label)
            except Unmodelled as error:
                m.refuse(str(error))

    def _edges(self, label: str, targets: Sequence[str]) -> list[graph.Block]:
        m, fed = self._m, []
        for target in dict.fromkeys(targets):
            for phi in (each for each in self._function.blocks[target] if each.opcode == "phi"):
                if phi.problem:
                    raise Unmodelled(phi.problem)
                types = m.packed_types(lane_types(phi.subject))
                fed.append(
                    (target, phi, types, m.packed(self._operand(phi.operands[phi.labels.index(label)])))
                )
        for target in targets:
            if target not in self._blocks:
                self._blocks[target] = m.function.add_block(target.strip('"'))
        for target, phi, types, words in fed:
            if phi not in self._phis:
                self._phis[phi] = [m.phi(self._blocks[target], each) for each in types]
            m.feed(self._phis[phi], words)
        return [self._blocks[each] for each in targets]

    def _branch(self, instruction: Instruction, label: str) -> None:
        m, operands = self._m, instruction.operands
        if not operands:
            m.emit("br", *self._edges(label, instruction.labels))
            return
        value = number(m.defined(self._operand(operands[0]), "the condition")[0])
        cases = [bits_of(number(self._operand(each)[0])) or 0 for each in operands[1:]]
        if value.type.bits > 64:
            place = m.constant(I32, 0)
            for at, case in enumerate(cases, 1):
                place = m.op("select", m.op("icmp.eq", value, case), at, place)
            value, cases = place, list(range(1, len(cases) + 1))
        targets = self._edges(label, instruction.labels)
        m.emit(
            instruction.opcode, value, *targets, attr=tuple(cases) if instruction.opcode == "switch" else None
        )

    def _return(self, instruction: Instruction) -> None:
        m, function = self._m, self._function
        lanes = self._operand(instruction.operands[0]) if instruction.operands else []
        if "noreturn" in function.attributes:
            m.require(m.truth(False), "a `noreturn` function returns")
        words = m.packed(
            memory.constrained(m, lanes, function.result, [function.result_attributes], "the result")
        )
        m.leave()
        m.emit("ret", *words)

    def _note_metadata(self, instruction: Instruction, operands: Sequence[Lanes]) -> None:
        opcode, callee = instruction.opcode, instruction.callee
        calls = opcode in ("call", "invoke") and not callee.startswith("llvm.")
        for kind, node in instruction.metadata.items():
            if kind not in HARMLESS_METADATA and kind not in ON_VALUES:
                type = instruction.operands[0].type if opcode == "store" else instruction.subject
                extent = self._m.layout.store_size(type) if opcode in ("load", "store") else type
                scopes = self._scopes if kind in _SCOPES else None
                what, key = f"the metadata `!{kind}`", (kind, node, opcode, callee, extent, scopes)
                if calls or kind not in _TIMELESS_METADATA:
                    self._m.gap_here(Gap.PROMISE, what, key, operands)
                else:
                    self._m.gap(Gap.PROMISE, what, key, places_of(operands))

    def _approximated(self, instruction: Instruction, operands: Sequence[Lanes], results: Lanes) -> Lanes:
        if "fpmath" not in instruction.metadata:
            return results
        key = instruction.opcode, instruction.callee, instruction.metadata["fpmath"]
        return [self._m.tainted(each, key, places_of(operands)) for each in results]

    def _alloca(self, instruction: Instruction, operands: Sequence[Lanes]) -> Lanes:
        m = self._m
        if unmodelled := instruction.flags & {"inalloca", "swifterror"}:
            raise Unmodelled(f"`{min(unmodelled)}`")
        size = m.word(m.layout.size(instruction.subject))
        if operands:
            count = m.resize(number(m.defined(operands[0], "the count")[0]), I64)
            total = m.op("mul", size, count)
            fits = m.op("icmp.ult", total, 1 << m.layout.pointer_bits - 1)
            m.require(
                m.both(m.op("icmp.eq", m.op("umulh", size, count), 0), fits), "the `alloca` is too large"
            )
            size = total
        self._refreshed.discard(instruction.name)
        return [
            m.allocate(
                size, instruction.alignment, Status.STACK, Local(instruction.name) in self._with_lifetimes
            )
        ]

    def _access(self, instruction: Instruction, operands: Sequence[Lanes]) -> Lanes:
        m, p, stores = self._m, pointer(operands[-1][0]), instruction.opcode == "store"
        type = instruction.operands[0].type if stores else instruction.subject
        lanes = None
        if "volatile" in instruction.flags:
            lanes = m.volatile(p, lane_types(type), operands[0] if stores else None)
        if stores:
            if lanes is None:
                memory.store(m, p, type, operands[0], instruction.alignment)
            else:
                memory.write_value(m, p, type, operands[0])
            return []
        lanes = memory.load(m, p, type, instruction.alignment) if lanes is None else lanes
        return memory.constrained(m, lanes, type, [value_metadata(instruction)], "the loaded value")

    def _exchange(self, instruction: Instruction, operands: Sequence[Lanes]) -> Lanes:
        """`cmpxchg` and `atomicrmw`, where there is one thread."""
        m, p, type = self._m, pointer(operands[0][0]), instruction.operands[-1].type
        (old,), (new,) = memory.load(m, p, type, instruction.alignment), operands[-1]
        results = [old]
        if instruction.opcode == "cmpxchg":
            equal = m.op("icmp.eq", *m.packed([old, operands[1][0]]))
            new, results = m.select(equal, new, old), [old, equal]
        elif "xchg" not in instruction.flags:
            if not (
                name := min(instruction.flags & {*_EXCHANGES, "add", "sub", "and", "or", "xor"}, default="")
            ):
                raise Unmodelled("this operation of `atomicrmw`")
            pair, bits = (number(old), number(new)), m.layout.bits(type)
            new = integers.intrinsic(m, _EXCHANGES.get(name, ""), pair, bits, bits) or integers.binary(
                m, name, (), *pair, bits
            )
        memory.store(m, p, type, [new], instruction.alignment)
        return results

    def _call(self, call: Instruction) -> Lanes:
        target = call.operands[0].value
        is_direct = isinstance(target, str) or (
            isinstance(target, Symbol) and target.name in self._m.module.functions
        )
        callee = None if is_direct else pointer(self._operand(call.operands[0])[0])
        arguments = [self._operand(each) for each in call.operands[1:]]
        self._note_metadata(call, [*arguments, [callee]] if callee else arguments)
        for tag, operands in call.bundles if target == Symbol("llvm.assume") else ():
            intrinsics.assume(self._m, tag, [self._operand(each) for each in operands])
        results = translate_call(self._m, call, self._function, callee, arguments)
        return self._approximated(call, arguments, results)

    def _results(self, instruction: Instruction) -> Lanes:
        m, opcode = self._m, instruction.opcode
        if opcode == "phi":
            lanes = m.unpacked(lane_types(instruction.subject), self._phis[instruction])
            return values.flagged(m, instruction, lanes, instruction.subject)
        if opcode in ("call", "invoke"):
            return self._call(instruction)
        operands = [self._operand(each) for each in instruction.operands]
        if opcode == "copy":
            promised = [value_metadata(instruction)]
            return memory.constrained(m, operands[0], instruction.subject, promised, "the loaded value")
        self._note_metadata(instruction, operands[1:] if opcode == "store" else operands)
        if "atomic" in instruction.flags:
            m.concurrent(instruction)
        match opcode:
            case "alloca":
                return self._alloca(instruction, operands)
            case "load" | "store":
                return self._access(instruction, operands)
            case "cmpxchg" | "atomicrmw":
                return self._exchange(instruction, operands)
            case "fence":
                return []
        return self._approximated(instruction, operands, values.compute(m, instruction, operands))

    def _instruction(self, instruction: Instruction, label: str) -> None:
        m = self._m
        if instruction.problem:
            raise Unmodelled(instruction.problem)
        match instruction.opcode:
            case "br" | "switch":
                self._branch(instruction, label)
            case "ret":
                self._return(instruction)
            case "unreachable":
                m.require(m.truth(False), "`unreachable` was reached")
                m.emit("unreachable")
            case _:
                self._define(instruction.name, self._results(instruction))
                if instruction.opcode == "invoke":  # nothing unwinds, or else the machine has left the model
                    m.emit("br", *self._edges(label, instruction.labels[:1]))
