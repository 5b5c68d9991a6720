"""Types, data, outcomes and runs in the JSON form, in both directions. The adapter protocol shares these.

Bit patterns are hexadecimal strings, since many languages read a JSON number as a double.
"""

import re
from collections.abc import Sequence
from typing import Any

from assay.spec.diagnostics import Fault, closest, counted, shown
from assay.spec.ir.module import Module
from assay.spec.ir.types import CODE, FLOW, I64, NUMBER_NAMED, VECTOR_NAMED, Signature, Type, pointer
from assay.spec.json_form.nodes import Node
from assay.spec.run.assertions import Bytes, Growth, Run, ScriptedCall
from assay.spec.run.data import AnyNaN, Buffer, Datum, Lanes, Marker, vector_of
from assay.spec.run.outcome import Ending, Outcome
from assay.spec.semantics import ieee
from assay.spec.syntax.tree import trap_kind_named
from assay.spec.text.literals import concrete
from assay.spec.text.tokens import check_name

Json = dict[str, Any]

_TYPES = {**NUMBER_NAMED, **VECTOR_NAMED, CODE.name: CODE, FLOW.name: FLOW}
_BITS = re.compile(r"0x[0-9a-fA-F]{1,32}")
_BYTES = re.compile(r"[0-9a-fA-F]*")


def type_to_json(type: Type) -> str | Json:
    if not type.is_pointer:
        return type.name
    return {"space": None if type.is_host else type.space, "bounds": type.bounds, "cap": type.cap}


def type_from_json(value: object) -> Type:
    if isinstance(value, str):
        if value not in _TYPES:
            raise Fault("unknown-type", f"{shown(value)} is not a type", "", closest(value, _TYPES))
        return _TYPES[value]
    with Node(value, "a type") as node:
        space = node.get("space", str | None)
        space = None if space is None else check_name(space)
        return pointer(space, node.get("bounds", bool, False), node.get("cap", bool, False))


def signature_to_json(signature: Signature) -> Json:
    params, results = ([type_to_json(type) for type in types] for types in signature)
    return {"params": params, "results": results}


def signature_from_json(value: object) -> Signature:
    with Node(value, "a signature") as node:
        return Signature(node.each("params", type_from_json), node.each("results", type_from_json))


def bits_from_json(value: object, type: Type = I64) -> int:
    if not isinstance(value, str) or not _BITS.fullmatch(value):
        raise Fault("bad-literal", f'{shown(str(value))} is not a string of bits, such as "0x2a"')
    if int(value, 16) > type.mask:
        raise Fault("literal-range", f"{value} does not fit {type}")
    return int(value, 16)


def bytes_from_json(node: Node) -> bytes:
    digits = node.get("bytes", str)
    if len(digits) % 2 or not _BYTES.fullmatch(digits):
        raise Fault("bad-literal", f"{shown(digits)} is not pairs of hexadecimal digits, such as 01ff")
    return bytes.fromhex(digits)


def datum_to_json(datum: Datum, type: Type) -> Json:
    value: object
    if isinstance(datum, Buffer):
        value = {"bytes": bytes(datum.data).hex()}
    elif isinstance(datum, tuple):
        value = list(map(hex, datum))
    elif isinstance(datum, Lanes):
        value = [datum_to_json(each, type.lane)["value"] for each in datum.lanes]
    elif isinstance(datum, int):
        value = "nan" if isinstance(datum, AnyNaN) else hex(datum)
    else:
        value = (datum if isinstance(datum, Marker) else Marker.POINTER).value
    return {"type": type_to_json(type), "value": value}


def datum_from_json(json: object, type: Type) -> Datum:
    """A datum of this type. Its `type` member may be left out."""
    with Node(json, "a value") as node:
        stated = node.get("type", object, None)
        if stated is not None and type_from_json(stated) is not type:
            raise Fault("type-mismatch", f"the value must be {type}, not {type_from_json(stated)}")
        value = node.get("value", object)
        if value == "poison":
            return Marker.POISON
        if value == "nan" and type.is_float:
            return AnyNaN(ieee.QUIET_NAN[type.bits])
        if type.is_host:
            if isinstance(value, dict):
                with Node(value, "a buffer") as buffer:
                    return Buffer(bytearray(bytes_from_json(buffer)))
            if value != "ptr" and bits_from_json(value):
                raise Fault("bad-literal", 'a host pointer is "0x0", "ptr" or a buffer')
            return Marker.POINTER if value == "ptr" else 0
        if type.is_vector and isinstance(value, list):
            if len(value) != type.lanes:
                raise Fault("bad-literal", f"a {type} has {type.lanes} lanes, not {len(value)}")
            vector: Datum = vector_of([datum_from_json({"value": each}, type.lane) for each in value], type)
            return vector
        if not type.is_fat:
            return bits_from_json(value, type)
        if not isinstance(value, list) or len(value) != len(type.words):
            raise Fault("bad-literal", f"a {type} is a list of {len(type.words)} words")
        return tuple(map(bits_from_json, value))


def data_to_json(data: Sequence[Datum], types: Sequence[Type]) -> list[Json]:
    return list(map(datum_to_json, data, types))


def data_from_json(node: Node, key: str, types: Sequence[Type]) -> tuple[Datum, ...]:
    values = node.get(key, list, [])
    if len(values) != len(types):
        code = "operand-count" if key == "args" else "result-count"
        raise Fault(code, f"`{key}` needs {counted(len(types), 'value')}, not {len(values)}")
    return tuple(map(datum_from_json, values, types))


def outcome_to_json(outcome: Outcome, types: Sequence[Type]) -> Json:
    if outcome.ending is Ending.VALUES:
        return {"ending": "values", "values": data_to_json(outcome.values, types)}
    return {"ending": outcome.ending.value, **({"trap": outcome.trap.value} if outcome.trap else {})}


def outcome_from_json(value: object, types: Sequence[Type]) -> Outcome:
    with Node(value, "an outcome") as node:
        ending = Ending(node.choice("ending", ("values", "trap", "ub")))
        if ending is Ending.TRAP:
            return Outcome(ending, trap=trap_kind_named(node.get("trap", str)))
        return Outcome(ending, data_from_json(node, "values", types) if ending is Ending.VALUES else ())


def payload_to_json(offset: int, payload: bytes, type: Type | None) -> Json:
    return {"offset": offset, "bytes": payload.hex(), **({"type": type_to_json(type)} if type else {})}


def payload_from_json(node: Node) -> tuple[int, bytes, Type | None]:
    stated = node.get("type", object, None)
    return node.count("offset"), bytes_from_json(node), None if stated is None else type_from_json(stated)


def _effect_to_json(effect: Bytes | Growth) -> Json:
    if isinstance(effect, Growth):
        return {"grow": effect.space, "by": hex(effect.amount)}
    place = {"argument" if isinstance(effect.target, int) else "region": effect.target}
    return {**place, **payload_to_json(effect.offset, effect.payload, effect.type)}


def _place_from_json(value: object) -> Bytes:
    with Node(value, "a place in memory") as node:
        target = node.count("argument") if node.has("argument") else node.name("region")
        return Bytes(target, *payload_from_json(node), node.location)


def _effect_from_json(value: object) -> Bytes | Growth:
    if not (isinstance(value, dict) and "grow" in value):
        return _place_from_json(value)
    with Node(value, "a growth") as node:
        return Growth(node.name("grow"), bits_from_json(node.get("by", str)), node.location)


def _call_to_json(call: ScriptedCall, module: Module) -> Json:
    params, results = module.functions[call.function].signature
    answer = Outcome(Ending.TRAP if call.trap else Ending.VALUES, concrete(call.results), call.trap)
    return {
        "function": call.function,
        "args": data_to_json(call.args, params),
        "effects": list(map(_effect_to_json, call.effects)),
        "outcome": outcome_to_json(answer, results),
    }


def run_to_json(run: Run, module: Module) -> Json:
    """A run that expects nothing has no `outcome`."""
    params, results = module.functions[run.function].signature
    return {
        "function": run.function,
        "args": data_to_json(concrete(run.args), params),
        "fresh": run.fresh,
        "specials": {name: hex(bits) for name, bits in run.specials},
        "given": list(map(_effect_to_json, run.given)),
        "calls": [_call_to_json(call, module) for call in run.calls],
        **({"outcome": outcome_to_json(run.expected, results)} if run.expected else {}),
        "checks": list(map(_effect_to_json, run.checks)),
    }


def _callee(node: Node, module: Module) -> tuple[str, Signature]:
    name = node.name("function")
    if name not in module.functions:
        message = f"there is no function {shown(name)}"
        raise Fault("undefined-symbol", message, "", closest(name, module.functions))
    return name, module.functions[name].signature


def _call_from_json(value: object, module: Module) -> ScriptedCall:
    with Node(value, "an external call") as node:
        name, (params, results) = _callee(node, module)
        answer = outcome_from_json(node.get("outcome", dict), results)
        if answer.ending is Ending.UNDEFINED:
            raise Fault("bad-assertion", "an external call returns or traps")
        args, effects = data_from_json(node, "args", params), node.each("effects", _effect_from_json)
        return ScriptedCall(name, args, concrete(answer.values), answer.trap, effects, node.location)


def run_from_json(value: object, module: Module, *, needs_outcome: bool = True) -> Run:
    """The result is not verified yet."""
    with Node(value, "a run") as node:
        name, (params, results) = _callee(node, module)
        expects = needs_outcome or node.has("outcome")
        return Run(
            name,
            concrete(data_from_json(node, "args", params)),
            outcome_from_json(node.get("outcome", dict), results) if expects else None,
            node.get("fresh", bool, True),
            node.each("given", _place_from_json),
            tuple((key, bits_from_json(bits)) for key, bits in node.get("specials", dict, {}).items()),
            node.each("calls", lambda call: _call_from_json(call, module)),
            node.each("checks", _place_from_json),
            node.location,
        )
