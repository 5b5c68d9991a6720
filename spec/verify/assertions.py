"""The rules for assertions: each must fit its signature, and ask only for what a run can do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from assay.spec.diagnostics import Fault, Reporter, counted, shown
from assay.spec.ir.graph import Function
from assay.spec.ir.location import Location
from assay.spec.ir.module import Module
from assay.spec.ir.types import I64, READ, TAG, WRITE, Type, spell_symbol
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import SPECIALS
from assay.spec.run.assertions import Bytes, Growth, Run, ScriptedCall
from assay.spec.run.data import Buffer, Datum, Lanes, Marker
from assay.spec.run.outcome import Ending
from assay.spec.verify.common import check_payload


def _is_bits(datum: object, mask: int) -> bool:
    return isinstance(datum, int) and 0 <= datum <= mask


def _check_datum(datum: Datum, type: Type, incoming: bool) -> None:
    if datum is Marker.POISON:
        return
    if type.is_host:
        if datum == 0 or (isinstance(datum, Buffer) if incoming else datum is Marker.POINTER):
            return
        if incoming:
            raise Fault("bad-assertion", "a host pointer is given as `null` or `bytes 01ff`", "ptr")
        raise Fault("bad-assertion", "a host pointer is expected as `null` or `ptr`", "bytes")
    if isinstance(datum, Lanes):
        fits = type.is_vector and len(datum.lanes) == type.lanes
        for lane in datum.lanes if fits else ():
            _check_datum(lane, type.lane, incoming)
    elif type.is_fat and isinstance(datum, tuple):
        masks = [I64.mask] * (len(type.words) - type.cap) + [READ | WRITE | TAG] * type.cap
        fits = len(datum) == len(masks) and all(map(_is_bits, datum, masks))
    else:
        fits = not type.is_fat and _is_bits(datum, type.mask)
    if not fits:
        raise Fault("type-mismatch", f"a value is not one of {type}")


def _check_data(data: Sequence[Datum], types: Sequence[Type], noun: str, incoming: bool) -> None:
    if len(data) != len(types):
        code = "operand-count" if noun == "argument" else "result-count"
        raise Fault(code, f"the function has {counted(len(types), noun)}, not {len(data)}")
    for datum, type in zip(data, types, strict=True):
        _check_datum(datum, type, incoming)


def _function(module: Module, name: str, external: bool) -> Function:
    spelled = spell_symbol(name)
    if name not in module.functions:
        raise Fault("undefined-symbol", f"there is no function {shown(spelled)}", spelled)
    if module.functions[name].external != external:
        problem = "is not an extern" if external else "is an extern, so the module has no code to run"
        raise Fault("wrong-kind", f"{shown(spelled)} {problem}", spelled)
    return module.functions[name]


def _check_run(module: Module, run: Run, first: bool) -> None:
    params, results = _function(module, run.function, False).signature
    if first and not run.fresh:
        raise Fault("bad-assertion", "`then` must follow a `run`")
    _check_data(run.args, params, "argument", True)
    expected = run.expected
    if expected is not None and expected.ending is Ending.VALUES:
        _check_data(expected.values, results, "result", False)
    if expected is not None and (expected.ending is Ending.TRAP) != isinstance(expected.trap, TrapKind):
        raise Fault("bad-trap-kind", "a trap, and only a trap, has a kind")
    for name, bits in run.specials:
        if all(name != special.name for special in SPECIALS) or not _is_bits(bits, I64.mask):
            raise Fault("bad-assertion", f"{shown(name)} is not a special value with 64 bits")


def _check_bytes(module: Module, place: Bytes, room: Callable[[int], int], write: bool, grown: bool) -> None:
    """`room` gives the bytes behind an argument. A space that may have `grown` has up to its max."""
    check_payload(module, place.payload, place.type)
    if isinstance(place.target, int):
        size = room(place.target)
    else:
        spelled = spell_symbol(place.target)
        region = module.spaces.get(place.target) or module.globals.get(place.target)
        if region is None:
            raise Fault("undefined-symbol", f"there is no space or global {shown(spelled)}", spelled)
        if write and region.readonly:
            raise Fault("bad-assertion", f"{shown(spelled)} is readonly", spelled)
        size = region.max if grown else region.size
    if not 0 <= place.offset <= size - len(place.payload):
        raise Fault("bad-assertion", f"these bytes do not lie within the {size} that are there", "at")


def _buffer_room(run: Run, index: int) -> int:
    buffer = run.args[index] if 0 <= index < len(run.args) else None
    if not isinstance(buffer, Buffer):
        raise Fault("bad-assertion", f"argument {index} of the run is not a buffer", f"%{index}")
    return len(buffer.data)


def _pointer_room(call: ScriptedCall, index: int) -> int:
    if not 0 <= index < len(call.args) or call.args[index] is not Marker.POINTER:
        raise Fault("bad-assertion", f"argument {index} of the call is not `ptr`", f"%{index}")
    return 1 << 32  # which object it points into is known only when it runs


def _check_call(module: Module, call: ScriptedCall) -> None:
    params, results = _function(module, call.function, True).signature
    _check_data(call.args, params, "argument", False)
    if call.trap is None:
        _check_data(call.results, results, "result", True)
    elif not isinstance(call.trap, TrapKind):
        raise Fault("bad-trap-kind", f"{shown(str(call.trap))} is not a trap kind")


def _check_effect(module: Module, call: ScriptedCall, effect: Bytes | Growth) -> None:
    if isinstance(effect, Bytes):
        _check_bytes(module, effect, partial(_pointer_room, call), True, True)
    elif effect.space not in module.spaces:
        raise Fault("undefined-symbol", f"there is no space {shown(spell_symbol(effect.space))}")
    elif not _is_bits(effect.amount, I64.mask):
        raise Fault("literal-range", "an amount of growth has 64 bits")


def check_runs(module: Module, reporter: Reporter) -> None:
    def attempt(where: Location | None, check: Callable[..., None], *arguments: object) -> None:
        try:
            check(module, *arguments)
        except Fault as fault:
            reporter.report(fault, where or run.location, f"in assertion {index + 1}")

    for index, run in enumerate(module.runs):
        attempt(run.location, _check_run, run, index == 0)
        for write in run.given:
            attempt(write.location, _check_bytes, write, partial(_buffer_room, run), True, not run.fresh)
        for call in run.calls:
            attempt(call.location, _check_call, call)
            for effect in call.effects:
                attempt(effect.location, _check_effect, call, effect)
        for check in run.checks:
            attempt(check.location, _check_bytes, check, partial(_buffer_room, run), False, True)
