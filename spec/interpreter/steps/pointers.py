"""Steps that make, move and compare pointers. The arithmetic comes from `semantics/pointers.py`."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from assay.spec import limits
from assay.spec.interpreter.body import StepFunction
from assay.spec.interpreter.storage import NULL, Pointer, Storage
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Chosen, Poison, Registers, Stop
from assay.spec.ir.graph import Instruction
from assay.spec.ir.types import I64, Type, spell_name
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Op, TrapKind
from assay.spec.semantics import pointers
from assay.spec.semantics.concrete import CONCRETE, evaluator, function_of, parameters, tuple_of


@cache
def _meaning(op: Op, type: Type) -> Callable[..., Any]:
    """A function of the second operand, or 0, and the pointer's words."""
    params = parameters(1 + len(type.words))
    amount, *words = params
    match op.opcode:
        case table.OFFSET | table.FIELD:
            result = tuple_of(pointers.offset(CONCRETE, words, amount))
        case table.BOUND:
            result = tuple_of(pointers.bound(CONCRETE, type, words, amount))
        case table.GRANT:
            result = tuple_of(pointers.grant(CONCRETE, type, words, pointers.GRANTED[op.suffix]))
        case table.LENGTH:
            result = pointers.length(CONCRETE, type, words)
    return function_of(params, (), result)


def _spread(value: Any) -> Pointer:
    return value if isinstance(value, Pointer) else Pointer(None, (value,))


def derive_step(instruction: Instruction, sources: Sequence[int], targets: Sequence[int]) -> StepFunction:
    """`offset`, `field`, `bound`, `grant` and `length`."""
    meaning = _meaning(instruction.op, instruction.operands[0].type)
    fixed = instruction.attr.offset if instruction.op.opcode is table.FIELD else 0
    source, to = sources[0], targets[0]
    second = sources[1] if len(sources) > 1 else 0
    gives_pointer, gives_fat = instruction.type.is_pointer, instruction.type.is_fat

    def step(r: Registers) -> None:
        pointer, amount = r[source], r[second] if second else fixed
        if type(pointer) is int and type(amount) is int and not gives_fat:
            r[to] = meaning(amount, pointer)[0]
        elif isinstance(pointer, Poison) or isinstance(amount, Poison):
            r[to] = pointer if isinstance(pointer, Poison) else amount
        else:
            object, words, promise = _spread(pointer)
            result = meaning(r[0].settled(amount, "the distance"), *words)
            r[to] = Pointer(object, result, promise) if gives_pointer else result

    return step


def convert_step(instruction: Instruction, sources: Sequence[int], targets: Sequence[int]) -> StepFunction:
    """`addr`, `funcaddr` and `ptrtoint`, which keep the bits."""
    source, to = sources[-1], targets[0]

    def step(r: Registers) -> None:
        value = r[source]
        if type(value) is Pointer:
            value = value.words[0]
        elif type(value) is Chosen:
            value = r[0].settled(value, "the address")
        r[to] = value

    return step


def _inside_or_null(pointer: Pointer) -> bool:
    object, at = pointer.object, pointer.words[0]
    return at == 0 if object is NULL else object is not None and object.live and at < object.size


def _compare(instruction: Instruction, x: Pointer, y: Pointer) -> Any:
    op = instruction.op
    left, right = x.words[0], y.words[0]
    if op.opcode is table.PTRDIFF:
        if x.object is not y.object:
            return Poison(instruction, "the pointers are into different objects", (x, y))
        return evaluator(Form(table.SUB.bare, I64))(left, right)
    if x.object is not y.object:
        if not op.commutative:
            return Poison(instruction, "pointers into different objects have no order", (x, y))
        if not (_inside_or_null(x) and _inside_or_null(y)):
            return Poison(instruction, "a pointer is neither null nor inside a live object", (x, y))
        left, right = 0, 1
    elif x.object is not None and not op.commutative and max(left, right) > x.object.size:
        return Poison(instruction, "a pointer outside its object has no order", (x, y))
    return evaluator(Form(op, I64))(left, right)


def compare_step(instruction: Instruction, sources: Sequence[int], targets: Sequence[int]) -> StepFunction:
    """`icmp` on pointers, and `ptrdiff`."""

    def step(r: Registers) -> None:
        x, y = r[sources[0]], r[sources[1]]
        if isinstance(x, Poison) or isinstance(y, Poison):
            r[targets[0]] = x if isinstance(x, Poison) else y
        else:
            r[targets[0]] = _compare(instruction, _spread(x), _spread(y))

    return step


def slot_step(instruction: Instruction, sources: Sequence[int], targets: Sequence[int]) -> StepFunction:
    size = instruction.attr
    name = f"slot %{spell_name(instruction.name)}" if instruction.name else "a slot"

    def step(r: Registers) -> None:
        thread: Thread = r[0]
        if thread.slot_bytes + size > limits.STACK_BYTES:
            raise Stop(TrapKind.STACK, f"the slots of all frames exceed {limits.STACK_BYTES} bytes")
        thread.slot_bytes += size
        thread.slot_count += 1
        slot = Storage(name, bytearray(size), size, thread.slot_count)
        thread.frames[-1].slots.append(slot)
        r[targets[0]] = Pointer(slot, (0,))

    return step
