"""Running a function on one input. Each instruction becomes a closure over a table of values.

A vector or a structure is a tuple, and a pointer is its address. Where LLVM leaves a choice, the run takes
the bits in `choice` and notes that it is open.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import repeat
from typing import Any

from assay.bridges.llvm.read.lines import TERMINATORS, Body, Line, Use, shape_of
from assay.oracle.validation.constants import infinity, lanes_of, signed
from assay.oracle.validation.screen.memory import Memory, offset_of, size_of
from assay.oracle.validation.screen.operations import (
    DIVISIONS,
    FLOAT_CLASSES,
    ON_SIGNS,
    Operation,
    Undefined,
    Unscreened,
    class_of,
    operation_for,
)

_MOST_BLOCKS = 24  # in one run
_REWRITING = frozenset(("fast", "reassoc", "arcp", "contract", "afn"))
_PROMISE = re.compile(
    r"(range|nofpclass|nonnull|align|noundef|dereferenceable\b)(?:\((.*?)\)| !\{(.*?)\}| (\d+))?"
)
_SHOW_BITS = ("bitcast", "copysign", "store")


class Run(dict[str, Any]):
    """The values by name, and all else that changes."""

    __slots__ = ("choice", "events", "has_nan", "is_open", "memory")
    choice: int
    events: list[tuple[str, list[Use], list[Any]]]  # calls: the callee, the operands and their values
    has_nan: bool  # arithmetic has given one, whose sign and payload are open
    is_open: bool
    memory: Memory

    def chosen(self, type: str) -> int:
        self.is_open = True
        return self.choice % (1 << (shape_of(type).bits or 64))


class TooLong(Exception):
    """The run may never end."""


Step = Callable[[Run], None]
Compute = Callable[..., Any]  # from a run and the operands


def _lanes(value: Any) -> Sequence[Any]:
    return value if type(value) is tuple else (value,)


def _defined(value: Any) -> Any:
    if None in _lanes(value):
        raise Undefined
    return value


def _holds(name: str, argument: str, bits: int) -> Callable[[int], Any]:
    numbers = [
        int(x) for x in re.findall(r"(?<![\w-])-?\d+", argument.replace("true", "1").replace("false", "0"))
    ]
    if name == "range":
        spans = [
            (low, (high - low) % (1 << bits)) for low, high in zip(numbers[::2], numbers[1::2], strict=True)
        ]
        return lambda x: any((x - low) % (1 << bits) < size for low, size in spans)
    if name == "nofpclass":
        classes = sum(FLOAT_CLASSES[each] for each in argument.split())
        return lambda x: not class_of(x, bits) & classes
    return (lambda x: x % numbers[0] == 0) if name == "align" else bool


def _promised(type: str, promises: str) -> Compute | None:
    """What these attributes and this metadata make of a value."""
    found = [(each[1], each[2] or each[3] or each[4] or "") for each in _PROMISE.finditer(promises)]
    if not found:
        return None
    shape, names = shape_of(type), dict(found)
    tests = [_holds(*each, shape.bits) for each in found if each[0] not in ("noundef", "dereferenceable")]

    def compute(run: Run, value: Any) -> Any:
        if tests:
            lanes = [x if x is not None and all(test(x) for test in tests) else None for x in _lanes(value)]
            value = tuple(lanes) if shape.lanes else lanes[0]
        if "dereferenceable" in names:
            run.memory.check(value, int(names["dereferenceable"]), 1)
        return _defined(value) if "noundef" in names else value

    return compute


def _float_lane(line: Line, operation: Operation) -> Compute:
    """With the fast-math flags, and the choices that floats leave."""
    shapes = [shape_of(each.type) for each in line.operands] if line.opcode not in ("select", "phi") else []
    result, places = shape_of(line.type), [(at, x.bits) for at, x in enumerate(shapes) if x.is_float]
    banned = FLOAT_CLASSES["nan"] * ("nnan" in line.flags) | FLOAT_CLASSES["inf"] * ("ninf" in line.flags)
    ignores_sign = ("nsz" in line.flags and result.is_float) or line.opcode in ("minnum", "maxnum")
    rounds = bool(places) and line.opcode not in ON_SIGNS
    sign, top = (1 << result.bits - 1, infinity(result.bits)) if result.is_float else (0, 0)

    def compute(run: Run, *operands: Any) -> Any:
        if shapes and None in operands:
            return None
        if banned and any(class_of(operands[at], bits) & banned for at, bits in places):
            return None
        if ignores_sign and any(not operands[at] % (1 << bits - 1) for at, bits in places):
            run.is_open = True
        value = operation(*operands)
        if value is None or not sign:
            return value
        if banned and class_of(value, result.bits) & banned:
            return None
        if rounds and value & sign - 1 > top:
            run.has_nan = True
        elif "nsz" in line.flags and not value & sign - 1:
            return value ^ sign & run.chosen(line.type)
        return value

    return compute


def _lane(line: Line) -> Compute:
    first, result = shape_of(line.operands[0].type), shape_of(line.type)
    if line.opcode in ("select", "phi"):
        select: Operation = (
            (lambda x: x) if line.opcode == "phi" else lambda c, x, y: None if c is None else x if c else y
        )
        return _float_lane(line, select) if line.flags else lambda run, *operands: select(*operands)
    if line.opcode == "freeze":
        return lambda run, x: run.chosen(line.type) if x is None else x
    operation = operation_for(line.opcode, line.flags, first.element, result.element)
    if first.is_float:
        return _float_lane(line, operation)
    if line.opcode in DIVISIONS:
        return lambda run, x, y: operation(x, y)
    return lambda run, *operands: None if None in operands else operation(*operands)


def _by_lanes(line: Line) -> Compute:
    lane, is_vector = _lane(line), [bool(shape_of(each.type).lanes) for each in line.operands]
    if not any(is_vector):
        return lane
    if all(is_vector):
        return lambda run, *operands: tuple(map(lane, repeat(run), *operands))
    return lambda run, *operands: tuple(
        map(
            lane,
            repeat(run),
            *(x if whole else repeat(x) for x, whole in zip(operands, is_vector, strict=True)),
        )
    )


def _bitcast(line: Line) -> Compute:
    first, result = shape_of(line.operands[0].type), shape_of(line.type)
    if first.lanes == result.lanes:
        return lambda run, x: x

    def compute(run: Run, x: Any) -> Any:
        whole = sum((each or 0) << at * first.bits for at, each in enumerate(_lanes(x)))
        poison = sum(
            (1 << first.bits) - 1 << at * first.bits for at, each in enumerate(_lanes(x)) if each is None
        )
        mask, lows = (1 << result.bits) - 1, range(0, (result.lanes or 1) * result.bits, result.bits)
        lanes = tuple(None if poison >> low & mask else whole >> low & mask for low in lows)
        return lanes if result.lanes else lanes[0]

    return compute


def _element_pointer(line: Line) -> Compute:
    if any(shape_of(each.type).lanes for each in line.operands):
        raise Unscreened
    steps = offset_of(line.subject, len(line.operands) - 1)
    widths = [shape_of(each.type).bits for each in line.operands[1:]]

    def compute(run: Run, address: Any, *indices: Any) -> Any:
        if address is None or None in indices:
            return None
        for step, index, bits in zip(steps, indices, widths, strict=True):
            offset = signed(index, bits) * step
            if line.flags and not -(1 << 63) * ("nuw" not in line.flags) <= offset < 1 << 63:
                return None
            if offset and "inbounds" in line.flags and not run.memory.spans(address, offset):
                return None
            address = (address + offset) % (1 << 64)
        return address

    return compute


def _on_memory(line: Line) -> Compute | None:
    alignment = int(found[1]) if (found := re.search(r", align (\d+)", line.text)) else 1
    match line.opcode:
        case "getelementptr":
            return _element_pointer(line)
        case "alloca" if not line.operands:
            size = size_of(line.subject)
            return lambda run: run.memory.allocate(line.name, size)
        case "load" | "store" if not line.flags:
            shape = shape_of(line.type or line.operands[0].type)
            if not shape.bits or shape.bits % 8:
                raise Unscreened
            if line.opcode == "load":
                return lambda run, address: run.memory.load(address, shape, alignment)
            return lambda run, value, address: run.memory.store(address, _lanes(value), shape.bits, alignment)
        case "memset":
            return lambda run, address, byte, size, _: run.memory.fill(address, byte, _defined(size))
        case "memcpy" | "memmove":
            overlaps = line.opcode == "memmove"
            return lambda run, to, source, size, _: run.memory.copy(to, source, _defined(size), overlaps)
    return None


def _call(line: Line) -> Compute:
    if any(not shape_of(each.type).bits for each in line.operands) or line.type != "void":
        raise Unscreened
    return lambda run, *operands: run.events.append((line.subject, list(line.operands), list(operands)))


def _assume(run: Run, condition: int | None) -> None:
    if not condition:
        raise Undefined


def _compute(line: Line) -> Compute:
    if found := _on_memory(line):
        return found
    if line.opcode == "call":
        return _call(line)
    if not line.operands or not line.type or not _REWRITING.isdisjoint(line.flags):
        raise Unscreened
    first = shape_of(line.operands[0].type)
    match line.opcode:
        case "assume" if "[" not in line.text:
            return _assume
        case "bitcast":
            return _bitcast(line)
        case "extractelement":
            return lambda run, x, at: None if at is None or at >= len(x) else x[at]
        case "insertelement":
            return lambda run, x, y, at: (
                (None,) * len(x) if at is None or at >= len(x) else (*x[:at], y, *x[at + 1 :])
            )
        case "shufflevector":
            places = lanes_of(*line.operands[2][:2])
            return lambda run, x, y: tuple([None if isinstance(at, str) else (x + y)[at] for at in places])
        case "extractvalue" if "<" not in line.text:
            at = int(line.text.rpartition(" ")[2])
            return lambda run, x: x and x[at]
    if line.opcode.startswith("vector.reduce."):
        lane = _lane(line._replace(opcode=line.opcode.rpartition(".")[2]))
        return lambda run, x: reduce(lambda p, q: lane(run, p, q), x)
    if line.type[0] == "{" and (first.lanes or not line.opcode.endswith("overflow")):
        raise Unscreened
    return _by_lanes(line)


class Evaluation:
    """Of one function. `addresses` are those of the globals. Raises `Unscreened`."""

    def __init__(self, body: Body, addresses: Mapping[str, int]) -> None:
        self.constants: dict[str, Any] = dict(addresses)
        self._undefs: dict[str, Use] = {}
        self._parameters = [(x.value, _promised(x.type, x.attributes)) for x in body.header.uses]
        self._result = _promised(body.header.result, body.header.before)
        self._blocks: dict[
            str, tuple[list[tuple[str, dict[str, str], Compute]], list[Step], Line, list[str]]
        ] = {}
        label, phis, steps = "", list[tuple[str, dict[str, str], Compute]](), list[Step]()
        try:
            for line in body.lines:
                if line.opcode == "label":
                    label, phis, steps = line.name, [], []
                elif line.opcode == "phi":
                    incoming = dict(zip(line.labels, map(self._key, line.operands), strict=True))
                    phis.append((line.name, incoming, _by_lanes(line._replace(operands=line.operands[:1]))))
                elif line.opcode in TERMINATORS:
                    if (
                        not line.operands
                        and line.text not in ("ret void", "unreachable")
                        and len(line.labels) != 1
                    ):
                        raise Unscreened
                    self._blocks[label] = phis, steps, line, list(map(self._key, line.operands))
                else:
                    steps += self._steps(line)
        except (ValueError, LookupError):
            raise Unscreened from None

    def _key(self, use: Use) -> str:
        if use.value[0] == "%" or use.value in self.constants:
            return use.value
        key, lanes = f"{use.type} {use.value}", lanes_of(use.type, use.value)
        if "undef" in lanes:
            self._undefs[key] = use
        values = tuple(None if isinstance(each, str) else each for each in lanes)
        self.constants[key] = values if shape_of(use.type).lanes else values[0]
        return key

    def _steps(self, line: Line) -> list[Step]:
        operands = line.operands[:2] if line.opcode == "shufflevector" else line.operands
        keys, steps = list(map(self._key, operands)), list[Step]()
        for at, use in enumerate(operands):
            if use.attributes and (promised := _promised(use.type, use.attributes)):
                steps.append(_step(f"argument {at}", promised, keys[at : at + 1]))
                keys[at] = f"argument {at}"
        if line.opcode in _SHOW_BITS and operands and shape_of(operands[0].type).is_float:
            steps.append(_show_bits)
        steps.append(_integer_step(line, keys) or _step(line.name, _compute(line), keys))
        if line.promises and (promised := _promised(line.type, line.promises)):
            steps.append(_step(line.name, promised, [line.name]))
        return steps

    def start(self, memory: Memory, choice: int) -> Run:
        run = Run(self.constants)
        run.choice, run.events, run.has_nan, run.is_open, run.memory = choice, [], False, False, memory
        for key, use in self._undefs.items():
            lanes = [
                run.chosen(use.type) if x == "undef" else None if x == "poison" else x
                for x in lanes_of(*use[:2])
            ]
            run[key] = tuple(lanes) if shape_of(use.type).lanes else lanes[0]
        return run

    def finish(self, run: Run, arguments: Sequence[Any]) -> Any:
        """The result. Raises `Undefined` or `TooLong`."""
        for (name, promised), value in zip(self._parameters, arguments, strict=True):
            run[name] = promised(run, value) if promised else value
        before, label = "", next(iter(self._blocks))
        for _ in range(_MOST_BLOCKS):
            phis, steps, last, keys = self._blocks[label]
            if phis:
                run.update([(name, lane(run, run[incoming[before]])) for name, incoming, lane in phis])
            for step in steps:
                step(run)
            if last.opcode == "ret":
                value = run[keys[0]] if keys else 0
                return self._result(run, value) if self._result else value
            if last.opcode == "unreachable":
                raise Undefined
            at = 0
            if keys:
                value, *cases = (run[each] for each in keys)
                _defined(value)
                at = 1 - value if last.opcode == "br" else cases.index(value) + 1 if value in cases else 0
            before, label = label, last.labels[at]
        raise TooLong


def _show_bits(run: Run) -> None:
    run.is_open |= run.has_nan


def _step(name: str, compute: Compute, keys: Sequence[str]) -> Step:
    def step(run: Run) -> None:
        run[name] = compute(run, *[run[each] for each in keys])

    return step


def _integer_step(line: Line, keys: Sequence[str]) -> Step | None:
    """The commonest instructions, with fewer calls."""
    name, type = line.name, line.operands[0].type if line.operands else "void"
    if type[0] != "i" or type[-1] == "*" or line.type[:1] != "i" or line.opcode in DIVISIONS:
        return None
    if line.opcode == "select":
        condition, one, other = keys

        def select(run: Run) -> None:
            run[name] = None if (c := run[condition]) is None else run[one if c else other]

        return select
    if len(keys) != 2 or line.opcode == "call":
        return None
    operation, (first, second) = operation_for(line.opcode, line.flags, type, line.type), keys

    def binary(run: Run) -> None:
        x, y = run[first], run[second]
        run[name] = None if x is None or y is None else operation(x, y)

    return binary
