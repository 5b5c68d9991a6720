"""Entering and leaving functions. Frames live in a list, so recursion never uses Python's stack."""

from collections.abc import Sequence
from typing import Any

from assay.spec import limits
from assay.spec.errors import ToolError
from assay.spec.interpreter import marshalling
from assay.spec.interpreter.storage import Pointer
from assay.spec.interpreter.thread import Frame, Thread
from assay.spec.interpreter.values import Chosen, Poison, Promise, Stop, in_force
from assay.spec.ir.graph import Function
from assay.spec.ir.types import Signature, spell_name
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.data import AnyNaN, Datum, Marker, lanes_of
from assay.spec.run.engine import Halt

_REGISTER_BYTES = 8


def push(thread: Thread, function: Function, arguments: list[Any]) -> None:
    body, template = thread.instance.prepared(function)
    frame_bytes = _REGISTER_BYTES * len(template)
    if len(thread.frames) >= limits.CALL_DEPTH:
        raise Stop(TrapKind.STACK, f"calls are nested more than {limits.CALL_DEPTH} deep")
    if thread.register_bytes + frame_bytes > limits.STACK_BYTES:
        raise Stop(TrapKind.STACK, f"the values of all frames exceed {limits.STACK_BYTES} bytes")
    thread.register_bytes += frame_bytes
    frame = Frame(body, template.copy(), thread.pure_floor)
    for index, direction in body.promises:
        argument = arguments[index]
        if not isinstance(argument, Poison):
            object, words, outer = argument if isinstance(argument, Pointer) else (None, (argument,), None)
            frame.promises.append(Promise(direction, in_force(outer)))
            arguments[index] = Pointer(object, words, frame.promises[-1])
    for index, argument in enumerate(arguments):
        frame.registers[1 + index] = argument
    if function.pure:
        thread.pure_floor = thread.slot_count + 1
    thread.frames.append(frame)


def pop(thread: Thread) -> None:
    frame = thread.frames.pop()
    thread.pure_floor = frame.outer_floor
    thread.register_bytes -= _REGISTER_BYTES * len(frame.registers)
    for slot in frame.slots:
        slot.live = False
        thread.slot_bytes -= slot.size
    for promise in frame.promises:
        promise.active = False


def resolve(thread: Thread, index: Any, expected: Signature) -> Function:
    """The target of an indirect call."""
    functions = thread.instance.by_index
    index = thread.settled(index, "the callee")
    if not 1 <= index <= len(functions):
        raise Stop(TrapKind.SIGNATURE, f"no function has the index {index}")
    function: Function = functions[index - 1]
    if function.signature != expected:
        raise Stop(TrapKind.SIGNATURE, f"@{spell_name(function.name)} has another signature")
    return function


def call_external(thread: Thread, function: Function, arguments: Sequence[Any]) -> list[Any]:
    thread.forbid_in_pure("makes an external call")
    params, results = function.signature
    name = f"@{spell_name(function.name)}"
    data: list[Datum] = []
    for value, type in zip(marshalling.regrouped(thread, arguments, params), params, strict=True):
        for lane in lanes_of(value, type):
            if isinstance(lane, Poison):
                raise Stop(None, "an argument of an external call is poison", lane)
            thread.marked |= isinstance(lane, Chosen | AnyNaN)
        datum = marshalling.as_datum(value, type)
        data.append(marshalling.HostReference(thread, value, type) if datum is Marker.POINTER else datum)
    instance = thread.instance
    if instance.externals is None:
        raise ToolError(f"nothing supplies the external function {name}")
    try:
        returned = instance.externals(instance, function, data)
    except Halt as halt:
        raise Stop(halt.kind, f"{name} ended the run") from None
    return marshalling.inward(thread, returned, results, f"returned by {name}")
