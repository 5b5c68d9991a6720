"""Why a run ended as it did, in words and as data."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from assay.spec.interpreter.marshalling import as_datum
from assay.spec.interpreter.program import InterpretedInstance
from assay.spec.interpreter.storage import NULL, Pointer
from assay.spec.interpreter.values import Chosen, Poison
from assay.spec.interpreter.watch import View, Watcher
from assay.spec.ir.graph import DebugRecord, Function, Instruction, Parameter, Result, Value
from assay.spec.ir.location import Location
from assay.spec.ir.types import I64, READ, WRITE, Type, quote, spell_name
from assay.spec.ops.table import CALL
from assay.spec.run.data import Datum, every_lane
from assay.spec.run.outcome import Ending, Outcome
from assay.spec.text.literals import format_datum
from assay.spec.text.printer import format_instruction

_INNER_FRAMES, _OUTER_FRAMES = 12, 4  # a deeper stack loses its middle


def show_value(value: Any, type: Type) -> str:
    if isinstance(value, Pointer) and value.object is not None:
        at, *rest = map(I64.signed, value.words)
        text = "null" if value.object is NULL and not at else f"{value.object.name} at {at}"
        if type.bounds:
            text += f" within {rest[0]}..{rest[1]}"
        if type.cap:
            text += " granted " + ("r" * (rest[-1] & READ) + "w" * bool(rest[-1] & WRITE) or "none")
        return text
    return format_datum(as_datum(value, type), type) + (
        " (an open choice)" if any(isinstance(each, Chosen) for each in every_lane([value])) else ""
    )


def _named(values: Sequence[Value], read: Callable[[int], Any]) -> dict[str, str]:
    """Those that are computed at run time, each with what it holds."""
    return {
        f"%{spell_name(value.name)}" if value.name else f"#{index}": show_value(read(index), value.type)
        for index, value in enumerate(values)
        if isinstance(value, Instruction | Parameter | Result)
    }


def _listed(named: dict[str, str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in named.items())


class Point(NamedTuple):
    """An instruction, and its operands' values when it ran."""

    instruction: Instruction
    values: tuple[Any, ...]

    @property
    def operands(self) -> dict[str, str]:
        return _named(self.instruction.operands, self.values.__getitem__) if self.values else {}

    def lines(self) -> Iterator[str]:
        where = f"{self.instruction.location}: " if self.instruction.location else ""
        yield f"  {where}{format_instruction(self.instruction).strip()}"
        if self.operands:
            yield f"  with {_listed(self.operands)}"

    def as_json(self) -> dict[str, object]:
        return {
            "instruction": format_instruction(self.instruction).strip(),
            "location": location_json(self.instruction.location),
            "operands": self.operands,
        }


def location_json(location: Location | None) -> dict[str, object] | None:
    return location and {"file": location.file, "line": location.line, "column": location.column}


class Explanation:
    """Of an instance's last call."""

    def __init__(self, instance: InterpretedInstance, outcome: Outcome) -> None:
        self.outcome = outcome
        halted = instance.halted
        self.stack: Sequence[tuple[Function, Instruction]] = halted.stack if halted else ()
        self.point = Point(halted.stack[0][1], halted.operands) if halted and halted.stack else None
        candidates = [halted.poison] if halted else every_lane(instance.results)
        self.poisons = list(dict.fromkeys(value for value in candidates if isinstance(value, Poison)))

    def _frames(self) -> tuple[Sequence[tuple[Function, Instruction]], int]:
        hidden = max(len(self.stack) - _INNER_FRAMES - _OUTER_FRAMES, 0)
        return (*self.stack[:_INNER_FRAMES], *self.stack[_INNER_FRAMES + hidden :]), hidden

    def lines(self) -> Iterator[str]:
        outcome = self.outcome
        if outcome.ending is not Ending.VALUES:
            heads = {Ending.TRAP: f"trap {outcome.trap}", Ending.UNDEFINED: "undefined behaviour"}
            yield f"{heads.get(outcome.ending, 'stopped')}: {outcome.reason}"
        if self.point:
            yield from self.point.lines()
        for poison in self.poisons:
            yield f"the poison arose because {poison.reason}"
            if poison.origin:
                yield from Point(poison.origin, poison.operands).lines()
        frames, hidden = self._frames()
        if frames:
            yield "call stack, innermost first:"
        for depth, (function, instruction) in enumerate(frames):
            if hidden and depth == _INNER_FRAMES:
                yield f"  ... {hidden} more"
            yield f"  @{spell_name(function.name)}" + (
                f" at {instruction.location}" if instruction.location else ""
            )
        if outcome.depends_on_choice:
            yield "this outcome may depend on an open choice: a frozen poison, or the bits of a NaN"

    def as_json(self) -> dict[str, object]:
        return {
            "at": self.point and self.point.as_json(),
            "poison": [
                {"reason": each.reason, "at": each.origin and Point(each.origin, each.operands).as_json()}
                for each in self.poisons
            ],
            "stack": [
                {"function": function.name, "location": location_json(instruction.location)}
                for function, instruction in self._frames()[0]
            ],
            "depth": len(self.stack),
        }


class Tracer(Watcher):
    """Writes one line for each step."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._indent = ""

    def _line(self, instruction: Instruction, view: View, values: Sequence[Value], text: str) -> None:
        assert instruction.block is not None
        self._indent = "  " * min(view.depth - 1, 20)
        named = _named(values, lambda index: view.raw(values[index]))
        place = f"@{spell_name(instruction.block.function.name)} {spell_name(instruction.block.name)}"
        self._write(f"{self._indent}{place}: {text}" + (f"  ; {_listed(named)}" if named else ""))

    def executing(self, instruction: Instruction, view: View) -> None:
        if not instruction.results or instruction.op.opcode is CALL:
            self._line(instruction, view, instruction.operands, format_instruction(instruction).strip())

    def executed(self, instruction: Instruction, view: View) -> None:
        if instruction.results:
            text = "returned" if instruction.op.opcode is CALL else format_instruction(instruction).strip()
            self._line(instruction, view, instruction.results, text)

    def debug(self, record: DebugRecord, value: Datum | None) -> None:
        shown = "unavailable" if value is None else format_datum(value, record.type)
        self._write(f"{self._indent}debug {quote(record.name)} = {shown}")
