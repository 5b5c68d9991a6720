"""Translating a source and a target function for a proof, over the same globals."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import permutations
from typing import NamedTuple

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.read.types import PTR, Array, DataLayout, Other, Unmodelled, element_of, lane_types
from assay.bridges.llvm.translate import attributes, floats, memory, values
from assay.bridges.llvm.translate.attributes import Use, forbidden_uses, numbers
from assay.bridges.llvm.translate.body import Body, parameter_lanes
from assay.bridges.llvm.translate.initializes import keeps_initializes
from assay.bridges.llvm.translate.known_functions import KNOWN_TO_LLVM
from assay.bridges.llvm.translate.machine import Gap, Lane, Lanes, Pointer, Status, pointer, words_of
from assay.bridges.llvm.translate.open_machine import Context, OpenMachine
from assay.bridges.llvm.translate.primitives import FROM_NUMBER, GlobalObject, OpenFunction, Primitive
from assay.bridges.llvm.translate.promotion import promoted
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import I8, Signature

_MOST_DATA = 1 << 16
_OF_THE_CALLER = (
    "noalias",
    "writable",
    "dead_on_unwind",
    "dead_on_return",
)  # what the caller promises or allows


class Side(NamedTuple):
    module: syntax.Module
    function: syntax.Function

    def reachable(self, opaque: Mapping[str, syntax.Function]) -> list[str]:
        """What a global holds at the start is unknown, unless it is a constant."""
        variables = (name for name, each in self.module.globals.items() if not each.fixed_value)
        return self.module.reachable([self.function.name], [*opaque, *variables])


class Pair(NamedTuple):
    """The object of `objects[n]` is n + 1."""

    source: OpenFunction
    target: OpenFunction
    objects: list[GlobalObject]
    layout: DataLayout
    null_is_valid: bool


def _object(module: syntax.Module, name: str) -> GlobalObject:
    if (found := module.globals.get(name)) is None:
        if "extern_weak" in module.functions[name].attributes:
            raise Unmodelled(f"`extern_weak` on @{name}")
        return GlobalObject(name, 1, 1, False)
    if found.problem:
        raise Unmodelled(found.problem)
    layout, writable = module.layout, "constant" not in found.words
    if found.initialiser is None and (isinstance(found.type, Other) or not layout.size(found.type)):
        return GlobalObject(name, None, found.alignment or 1, writable)
    size, data = layout.size(found.type), None
    if found.fixed_value:
        if size > _MOST_DATA:
            raise Unmodelled(f"a constant of more than {_MOST_DATA} bytes")
        data = bytearray(size)
        for offset, piece in values.initial_pieces(layout, found.fixed_value):
            if isinstance(piece, bytes):
                data[offset : offset + len(piece)] = piece
    return GlobalObject(
        name,
        size,
        found.alignment or layout.alignment(found.type),
        writable,
        None if data is None else bytes(data),
        not found.is_final,
    )


def _shared_object(name: str, source: syntax.Module, target: syntax.Module) -> GlobalObject:
    """A definition may gain alignment. A declaration that claims more gets no more."""
    ours, *theirs = (
        _object(each, name) for each in (source, target) if name in each.globals or name in each.functions
    )
    for other in theirs:
        if other._replace(alignment=0) != ours._replace(alignment=0) or other.alignment < ours.alignment:
            raise Unmodelled(f"a change to the definition of @{name}")
        if name in target.globals and target.globals[name].initialiser:
            return other
    return ours


def _write_constants(m: OpenMachine, names: list[str]) -> None:
    """The parts of constants that are no plain bytes."""
    for variable in (m.module.globals[name] for name in names if name in m.module.globals):
        m.at(syntax.Instruction("constant", line=variable.line))
        for offset, piece in (
            values.initial_pieces(m.layout, variable.fixed_value) if variable.fixed_value else ()
        ):
            if not isinstance(piece, bytes):
                at = memory.moved(m, m.symbol(variable.name), offset)
                memory.write_value(m, at, piece.type, values.constant(m, piece))


def _argument(m: OpenMachine, function: syntax.Function, index: int, parameter: syntax.Parameter) -> Lanes:
    lanes: list[Lane] = []
    for at, type in enumerate(lane_types(parameter.type)):
        lanes += m.unpacked(
            [type], m.primitive(Primitive.ARGUMENT, (), m.packed_types([type]), (index, at, type))
        )
    own = parameter.attributes
    for spelt in attributes.unmodelled(own, *_OF_THE_CALLER, "returned", "initializes"):
        m.gap(Gap.PROMISE, f"the attribute `{spelt}`", (index, spelt) if spelt == "nofree" else object())
    for name in own.keys() & _OF_THE_CALLER:
        m.gap(Gap.WEAK_PROMISE, f"the attribute `{name}`", (index, name))
    if "byval" in own:
        return [pointer(lanes[0])._replace(limits=m.word(Use.FROM_ARGUMENT))]
    limits = int(forbidden_uses([own], m.forbidden) | Use.FROM_ARGUMENT) | (index % 254 + 1 << 8) * (
        "noalias" in own
    )
    lanes = [each._replace(limits=m.word(limits)) if isinstance(each, Pointer) else each for each in lanes]
    if "sret" in own:
        size, natural = numbers(own["sret"])
        implied = {"align": own.get("align", str(natural)), "dereferenceable": str(size)}
        lanes = list(memory.constrained(m, lanes, parameter.type, [implied], f"%{parameter.name}"))
    if "writable" in own and own.keys() & {"dereferenceable", "sret"}:
        status = m.describe(pointer(lanes[0]).object).status
        m.require(m.has(status, Status.WRITABLE), f"%{parameter.name} is not `writable`")
    if "initializes" in own and not keeps_initializes(m.module, function, parameter):
        m.gap(Gap.PROMISE, "the attribute `initializes`", object())
    return lanes


def _finish(m: OpenMachine, function: syntax.Function, arguments: list[Lanes], results: Lanes) -> None:
    for parameter, lanes in zip(function.parameters, arguments, strict=True):
        if "returned" in parameter.attributes:
            pairs = zip(words_of(lanes), words_of(results), strict=True)
            differ = [m.op("icmp.ne", *(floats.as_bits(m, each) for each in pair)) for pair in pairs]
            m.gap(
                Gap.PROMISE, "a result that is not the `returned` argument", object(), when=m.either(*differ)
            )
        if "dead_on_return" in parameter.attributes:
            p = pointer(lanes[0])
            size = m.describe(p.object).size
            m.gap(Gap.UNSPECIFIC, "how far `dead_on_return` reaches", None)
            stated = numbers(parameter.attributes["dead_on_return"])
            m.fill(
                p,
                m.poison(I8),
                m.word(stated[0]) if stated else m.op("sub", size, m.op("umin", p.offset, size)),
            )
    for lane in results:
        if isinstance(lane, Pointer):
            limited = m.without_poison(m.has(lane.limits, Use.RETURN))
            forbidden = m.both(limited, m.without_poison(m.has(lane.limits, Use.ADDRESS)))
            m.require(m.negate(forbidden), "it returns a pointer that an attribute forbids it to")
            m.gap(Gap.PROMISE, "returning a pointer without its provenance", "returned", lane[1:2], limited)
    m.primitive(Primitive.RESULT, words_of(results), detail=lane_types(function.result))


def _translate(
    side: Side,
    objects: Mapping[str, int | str],
    opaque: Mapping[str, syntax.Function],
    casts: bool,
    in_both: set[str],
    redeclared: set[str],
) -> OpenFunction:
    module, judged = side
    translation, names = OpenFunction(judged, Module()), side.reachable(opaque)
    context = Context(translation, module, objects, {}, opaque, casts, in_both, redeclared)
    entry = translation.module.functions["entry"] = Function("entry", Signature((), ()))
    m = OpenMachine(entry, context)
    functions = (module.functions[name] for name in names if name in module.functions and name not in opaque)
    bodies = [each for each in functions if each.is_final or each is judged]
    for function in bodies:
        types = (
            tuple(m.packed_types(lanes)) for lanes in (parameter_lanes(function), lane_types(function.result))
        )
        own = context.followed[function.name] = Function(f"@{function.name}", Signature(*types))
        translation.module.functions[own.name] = own
    for function in bodies:
        inner = OpenMachine(context.followed[function.name], context)
        inner.at(syntax.Instruction("define", line=function.line))
        for group in (function.attributes, function.result_attributes):
            for spelt in attributes.unmodelled(group, "null_pointer_is_valid", "nofree"):
                inner.gap(Gap.PROMISE, f"the attribute `{spelt}`", object())
        runs_once = function is judged and judged.name not in module.reachable(judged.references)
        Body(inner, promoted(function), runs_once).translate()
    _write_constants(m, [name for name in names if not isinstance(objects[name], str)])
    m.at(syntax.Instruction("define", line=judged.line))
    if KNOWN_TO_LLVM.fullmatch(judged.name):
        m.gap(Gap.UNSPECIFIC, f"what the C library says of @{judged.name}", None)
    arguments = [_argument(m, judged, index, each) for index, each in enumerate(judged.parameters)]
    passed = words_of([lane for lanes in arguments for lane in lanes])
    results = m.unpacked(
        lane_types(judged.result), m.emit("call", context.followed[judged.name], *passed).results
    )
    _finish(m, judged, arguments, results)
    m.emit("ret")
    return translation


def _interface(function: syntax.Function) -> object:
    passing = [(each.type, attributes.abi(each.attributes)) for each in function.parameters]
    results = function.result, attributes.abi(function.attributes, function.result_attributes)
    return passing, results, function.variadic, "null_pointer_is_valid" in function.attributes


def _promises(function: syntax.Function) -> object:
    own = [each.attributes for each in function.parameters]
    return attributes.forbidden_effects(function.attributes), function.result_attributes, own


def _makes_pointers(operand: syntax.Operand | syntax.Instruction | None) -> bool:
    """Whether it has an `inttoptr`."""
    if isinstance(operand, syntax.Instruction):
        return operand.opcode == "inttoptr" or any(map(_makes_pointers, operand.operands))
    value = operand and operand.value
    inner = value if isinstance(value, tuple) else (value,) if isinstance(value, syntax.Instruction) else ()
    return any(map(_makes_pointers, inner))


def _sees_addresses(x: syntax.Instruction) -> bool:
    inner = (each.value for each in x.operands if isinstance(each.value, syntax.Instruction))
    compares = x.opcode == "icmp" and any(element_of(each.type) == PTR for each in x.operands)
    return compares or x.opcode in ("ptrtoint", "ptrtoaddr") or any(map(_sees_addresses, inner))


def _may_merge(layout: DataLayout, x: syntax.Global, y: syntax.Global) -> bool:
    """A linker also lets a string be the end of another."""
    assert x.fixed_value and y.fixed_value
    if x.fixed_value == y.fixed_value:
        return True
    if not (isinstance(x.type, Array) and isinstance(y.type, Array) and x.type.element == y.type.element):
        return False
    ours, theirs = (bytearray(layout.size(each.type)) for each in (x, y))
    for data, value in ((ours, x.fixed_value), (theirs, y.fixed_value)):
        for offset, piece in values.initial_pieces(layout, value):
            if not isinstance(piece, bytes):
                return False
            data[offset : offset + len(piece)] = piece
    return ours.endswith(theirs) or theirs.endswith(ours)


def _check_distinct(side: Side, opaque: Mapping[str, syntax.Function]) -> None:
    """Objects have distinct addresses here, but one that is `unnamed_addr` may be merged with its like."""
    module, names = side.module, side.reachable(opaque)
    bodies = [module.functions[name] for name in names if name in module.functions and name not in opaque]
    if not any(_sees_addresses(x) for each in bodies for x in each.instructions()):
        return
    constants = [x for name in names if (x := module.globals.get(name)) and x.fixed_value]
    small = [each for each in constants if not each.problem and module.layout.size(each.type) <= _MOST_DATA]
    taken = [name for each in bodies for x in each.instructions() for name in x.addresses()]
    taken += (name for each in constants for name in each.references)
    functions = [module.functions[name] for name in dict.fromkeys(taken) if name in module.functions]
    merged = [
        *((x.name, y.name) for x, y in permutations(functions, 2) if "unnamed_addr" in x.attributes),
        *(
            (x.name, y.name)
            for x, y in permutations(small, 2)
            if "unnamed_addr" in x.words and _may_merge(module.layout, x, y)
        ),
    ]
    for one, other in merged:
        raise Unmodelled(f"whether `unnamed_addr` merges @{one} with @{other}")


def translate_pair(source: Side, target: Side, opaque: Mapping[str, syntax.Function]) -> Pair:
    """A call of one of `opaque` is not followed, and has that function's attributes. Raises `Unmodelled`."""
    if source.module.layout.text != target.module.layout.text:
        raise Unmodelled("a change of the data layout")
    if _interface(source.function) != _interface(target.function):
        raise Unmodelled("a change of the signature")
    _check_distinct(target, opaque)
    numbered, objects, casts = dict[str, int | str](), list[GlobalObject](), False
    for module, name in ((each.module, name) for each in (source, target) for name in each.reachable(opaque)):
        if name in module.globals:
            casts |= _makes_pointers(module.globals[name].fixed_value)
        elif name not in opaque:
            casts |= any(map(_makes_pointers, module.functions[name].instructions()))
        try:
            if name not in numbered and not name.startswith("llvm."):
                objects.append(_shared_object(name, source.module, target.module))
                numbered[name] = len(objects)
            numbered.setdefault(name, f"the address of @{name}")
        except Unmodelled as error:
            numbered[name] = str(error)
    if len(objects) > FROM_NUMBER // 2:
        raise Unmodelled(f"a function that reaches more than {FROM_NUMBER // 2} globals")
    defined = [{name for name, x in each.module.functions.items() if x.blocks} for each in (source, target)]
    declared = [[x.module.functions.get(name) for x in (source, target)] for name in numbered]
    redeclared = {x.name for x, y in declared if x and y and not x.blocks and _promises(x) != _promises(y)}
    ours, theirs = (
        _translate(each, numbered, opaque, casts, defined[0] & defined[1], redeclared)
        for each in (source, target)
    )
    return Pair(
        ours, theirs, objects, source.module.layout, "null_pointer_is_valid" in source.function.attributes
    )
