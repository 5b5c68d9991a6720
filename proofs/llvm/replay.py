"""Replaying a counterexample on the interpreter, and saying it in LLVM's terms.

The model answers each primitive. The interpreter computes all else, checks on memory included, and must
pass each primitive just what the model says and end as it says. The model's answers are checked too: a read
must agree with a plain memory, and a callee must give both runs the same numbers.
"""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from assay.bridges.llvm.read.types import PTR, Float, Scalar, lane_types
from assay.bridges.llvm.translate.attributes import Effect
from assay.bridges.llvm.translate.primitives import FROM_NUMBER, Callee, Primitive, Site
from assay.proofs.core.state.values import Value
from assay.proofs.core.terms.node import Node, Truth, known, signed
from assay.proofs.core.terms.samples import Samples
from assay.proofs.llvm.calls import Call, Seen, query_names
from assay.proofs.llvm.environment import OBJECT_BITS
from assay.proofs.llvm.refinement import Difference, Refinement
from assay.proofs.llvm.replayed_memory import Byte, Place, ReplayedMemory
from assay.proofs.llvm.run import Run, Step
from assay.proofs.report import Counterexample
from assay.spec.interpreter.program import Interpreter
from assay.spec.interpreter.values import Poison
from assay.spec.interpreter.watch import View, Watcher
from assay.spec.ir.clone import copy_module
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Function, Instruction
from assay.spec.ir.types import VOID, Signature
from assay.spec.run.data import Datum, Marker
from assay.spec.run.engine import Instance
from assay.spec.run.outcome import Ending

_MOST_SHOWN = 8


class Departs(Exception):
    """The interpreter does not do what the model says."""


class _Ends(Exception):
    """Its text says how."""


class _Shared(NamedTuple):
    """What both runs must be given alike: the caller's bytes, and each event's results."""

    bytes: dict[Place, Byte]
    results: dict[object, Sequence[Datum]]


class _Replay(Watcher):
    """Poison cannot go to an `extern`, so each primitive gets a body that asks for its results."""

    def __init__(self, run: Run, world: Samples, shared: _Shared) -> None:
        self._run, self._world, self._shared = run, world, shared
        self.memory = ReplayedMemory(shared.bytes)
        self._events = 0
        self._queries = query_names(run.e)
        self._steps = deque(each for each in run.trace if world.where(each.path.truth))
        self._answer: list[Datum] = []
        self._sites = {extern.name: site for extern, site in run.function.sites.items()}

    def _datum(self, value: Value) -> Datum:
        return Marker.POISON if self._world.where(value.poison) else self._world.column(value.bits)[0]

    def executing(self, instruction: Instruction, view: View) -> None:
        if instruction.callee is None or (site := self._sites.get(instruction.callee.name)) is None:
            return
        operands = [
            Marker.POISON if isinstance(x, Poison) else int(x)
            for x in map(view.raw, instruction.operands[1:])
        ]
        step = self._steps.popleft() if self._steps else None
        if step is None or step.extern.name != instruction.callee.name:
            raise Departs
        expected = list(map(self._datum, step.operands))
        if any(x != y and y is not Marker.POISON for x, y in zip(operands, expected, strict=True)):
            raise Departs
        self._answer = list(map(self._datum, step.results))
        self._check(site, operands)
        if site.primitive is Primitive.CALL and site.detail.name not in self._queries:
            self._check_event(site.detail)
        else:
            self._follow_memory(site, step, [each if isinstance(each, int) else 0 for each in operands])

    def _bytes(self, words: Sequence[Value], size: int) -> list[Datum]:
        """Of a number or a pointer, in the order of memory."""
        objects, value = self._run.objects, words[0]
        if words[1:]:
            value = value._replace(
                words=(objects.address(objects.number(value.bits)._replace(object=words[1].bits)),)
            )
        if not isinstance(bits := self._datum(value), int):
            return [Marker.POISON] * size
        return list(
            (bits % (1 << 8 * size)).to_bytes(size, "big" if self._run.e.pair.layout.big_endian else "little")
        )

    def _follow_memory(self, site: Site, step: Step, x: Sequence[int]) -> None:
        match site.primitive:
            case Primitive.READ if not self.memory.can_read(
                (x[1], x[0]), self._bytes(step.results, site.detail.size)
            ):
                raise Departs
            case Primitive.WRITE | Primitive.FILL:
                stores = site.primitive is Primitive.WRITE
                value = step.operands[3:] if stores else step.operands[3:4]
                bytes = self._bytes(value, site.detail.size if stores else 1)
                varies = self._run.choices.undefs(
                    [term for each in value for term in (each.bits, each.poison)]
                )
                size = len(bytes) if stores else x[4]
                self.memory.write((x[1], x[0]), size, lambda at: None if varies else bytes[at % len(bytes)])
            case Primitive.COPY:
                self.memory.copy((x[1], x[0]), (x[4], x[3]), x[6])
            case Primitive.SET_ALIVE if x[0]:
                self.memory.restart(x[1])

    def _check_event(self, callee: Callee) -> None:
        run, self._events = self._run, self._events + 1
        if PTR not in callee.results:
            given = self._answer[1 + len(callee.limits) :]
            if self._shared.results.setdefault((self._events, callee.name, callee.shape), given) != given:
                raise Departs
        names = {known(x): each.name.get(run.state.root) for x, each in run.objects.locals.items()}
        self.memory.after_call(
            lambda object: object not in names or self._world.column(names[object])[0] != 0
        )

    def _check(self, site: Site, operands: Sequence[Datum]) -> None:
        broken = site.primitive is Primitive.REQUIRE and operands[0] != 1
        if site.primitive is Primitive.DEFINED and operands[0] == 1:
            broken = Marker.POISON in operands
        if broken:
            raise _Ends(f"undefined behaviour at {site.place}: {site.detail}")
        if (
            site.primitive is Primitive.END
            and isinstance(operands[0], int)
            and operands[0] & (Effect.HALTS | Effect.UNWINDS)
        ):
            raise _Ends(f"no result, since the call at {site.place} does not return")

    def _externals(
        self, instance: Instance, function: Function, arguments: Sequence[Datum]
    ) -> Sequence[Datum]:
        return self._answer

    def ending(self) -> str:
        """Empty if it returns. Raises `Departs`."""
        module = copy_module(self._run.function.module)
        for name in {each.extern.name for each in self._steps}:
            function = module.functions[name]
            answer = Function(f"answer {name}", Signature((), function.signature.results), external=True)
            module.functions[answer.name], function.external = answer, False
            at = Cursor(function.add_block("entry"))
            at.emit("ret", *at.emit("call", answer).results, type=VOID)
        undefined = bool(self._world.where(self._run.undefined))
        try:
            outcome = Interpreter(module, watcher=self).instantiate(self._externals).call("entry", [])
        except _Ends as ended:
            ending = str(ended)
        else:
            if outcome.ending not in (Ending.VALUES, Ending.UNDEFINED):
                raise Departs from None
            ending = f"undefined behaviour at {outcome.location}: {outcome.reason}" * (
                outcome.ending is Ending.UNDEFINED
            )
        unseen = next((what for truth, what in self._run.unseen_faults if self._world.where(truth)), "")
        ending = f"undefined behaviour {unseen}" if unseen and not ending.startswith("undefined") else ending
        if ending.startswith("undefined") != undefined or (
            not undefined and bool(ending) == bool(self._world.where(self._run.returns))
        ):
            raise Departs
        return ending


class _Describer:
    def __init__(self, refinement: Refinement, world: Samples) -> None:
        self._world, self._e = world, refinement.source.e
        self._source, self._target = refinement.source, refinement.target

    def _bits(self, term: Node | Truth) -> int:
        return self._world.column(term)[0]

    def _object(self, name: int) -> str:
        objects = self._e.pair.objects
        if 0 < name <= len(objects):
            return f"@{objects[name - 1].name}"
        return f"object {name}" if name < FROM_NUMBER else "a local object"

    def _lane(self, seen: Seen, type: Scalar) -> str:
        bits, width = self._bits(seen.bits), self._e.pair.layout.bits(type)
        if self._bits(seen.poison):
            return "poison"
        if isinstance(type, Float):
            if type.bits == 16 or bits & type.infinity == type.infinity:
                return f"{type.name} with the bits {bits:#x}"
            return repr(struct.unpack(">f" if width == 32 else ">d", bits.to_bytes(width // 8))[0])
        if type != PTR:
            return str(signed(bits, width)) if width > 1 else ("false", "true")[bits]
        if (name := self._bits(seen.name)) in (0, FROM_NUMBER):
            return f"inttoptr ({bits:#x})" if bits else "null"
        return f"{self._object(name)} + {signed(self._bits(seen.offset), width)} (address {bits:#x})"

    def _value(self, lanes: Sequence[Sequence[Seen]], types: Sequence[Scalar]) -> list[str]:
        return [
            " or ".join(dict.fromkeys(self._lane(x, type) for x in samples))
            for samples, type in zip(lanes, types, strict=True)
        ]

    def _call(self, call: Call) -> str:
        callee = call.site.detail
        name = (
            callee.name
            if " " in callee.name
            else f"@{callee.name}"
            if callee.name
            else f"{self._bits(call.address):#x}"
        )
        return f"{name}({', '.join(self._value(call.arguments, callee.arguments))})"

    def _calls(self, run: Run) -> str:
        made = [self._call(each) for each in run.outside.calls if self._bits(each.path.truth)]
        return (
            f"the calls {', '.join(made[:_MOST_SHOWN])}{', ...' * (len(made) > _MOST_SHOWN)}"
            if made
            else "no call"
        )

    def _seen(self, bits: Node, poison: Truth, object: Node, type: Scalar) -> str:
        address = (
            self._source.objects.address(self._source.objects.number(bits)._replace(object=object))
            if type == PTR
            else bits
        )
        return self._lane(Seen(address, poison, object, bits), type)

    def inputs(self) -> dict[str, str]:
        found, source, g = dict[str, str](), self._source, self._e.g
        for at, parameter in enumerate(source.function.source.parameters):
            lanes = [
                "undef"
                if self._bits(g.both(undef, g.negate(x.poison)))
                else self._seen(g.zext(x.bits, 64) if type == PTR else x.bits, x.poison, x.object, type)
                for index, type, x, undef in source.arguments
                if index == at
            ]
            found[f"%{parameter.name}"] = lanes[0] if len(lanes) == 1 else f"<{', '.join(lanes)}>"
        given = dict[str, str]()
        for step in source.trace:
            site = source.function.sites[step.extern]
            wanted = site.primitive in (Primitive.READ, Primitive.CALL) and site.instruction.name
            if (
                wanted
                and self._bits(step.path.truth)
                and len(types := lane_types(site.instruction.subject)) == 1
            ):
                value, *rest = step.results[-3 if types == [PTR] else -1 :]
                is_local = (
                    site.primitive is Primitive.READ and self._bits(step.operands[1].bits) > FROM_NUMBER
                )
                if not is_local and (site.primitive is Primitive.CALL or site.instruction.opcode == "load"):
                    shown = self._seen(
                        value.bits, value.poison, rest[0].bits if rest else self._e.word(0), types[0]
                    )
                    given.setdefault(f"%{site.instruction.name} (line {site.instruction.line})", shown)
        return found | dict(list(given.items())[:_MOST_SHOWN])

    def _probed(self) -> list[int]:
        parts = (("name", 64), ("object", OBJECT_BITS), ("offset", 64))
        return [self._bits(self._e.table(f"probe!{part}", width)) for part, width in parts]

    def outer_probe(self) -> Place | None:
        name, object, offset = self._probed()
        return None if name else (object, offset)

    def _probe(self, call: Call | None) -> str:
        name, object, offset = self._probed()
        return f"byte {offset} of {self._object(name or object)}" + (
            f" at the call at {call.site.place}" if call else ""
        )

    def _byte(self, seen: Seen) -> str:
        name = self._bits(seen.name)
        return (
            "poison"
            if self._bits(seen.poison)
            else f"{self._bits(seen.bits):#04x}" + f" of a pointer to {self._object(name)}" * bool(name)
        )

    def _ending(self, run: Run, ending: str) -> str:
        lanes = [] if ending else self._value(run.results, lane_types(run.function.source.result))
        return ending or (lanes[0] if len(lanes) == 1 else f"<{', '.join(lanes)}>" if lanes else "void")

    def outcomes(self, difference: Difference, endings: Sequence[str]) -> tuple[str, str]:
        match difference.kind:
            case "memory":
                ours, call = difference.ours
                return f"{self._byte(ours)} in {self._probe(call)}", self._byte(difference.theirs)
            case "freed":
                return f"a live {self._probe(difference.ours)}", "a dead one"
            case "call" | "calls":
                return self._calls(self._source), self._calls(self._target)
        return self._ending(self._source, endings[0]), self._ending(self._target, endings[1])


def replay(refinement: Refinement, world: Samples) -> Counterexample | None:
    try:
        shared = _Shared({}, {})
        replays = [_Replay(run, world, shared) for run in (refinement.source, refinement.target)]
        endings = [each.ending() for each in replays]
    except Departs:
        return None
    shown = [each for each in refinement.differences if world.where(each.truth)]
    difference = min(shown, key=lambda each: ("undefined", "call", "calls", "result").count(each.kind) == 0)
    describer = _Describer(refinement, world)
    if difference.kind == "memory" and difference.ours[1] is None and (place := describer.outer_probe()):
        for each, seen in zip(replays, (difference.ours[0], difference.theirs), strict=True):
            byte = Marker.POISON if world.where(seen.poison) else world.column(seen.bits)[0]
            if not each.memory.can_read(place, [byte]):
                return None
    return Counterexample(describer.inputs(), *describer.outcomes(difference, endings))
