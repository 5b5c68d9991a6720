"""The printer of the text form. Parsing what it prints gives the same module."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from assay.spec.ir.graph import (
    Block,
    Computed,
    Constant,
    DebugRecord,
    Expression,
    Function,
    Instruction,
    Parameter,
    PoisonConstant,
    Value,
)
from assay.spec.ir.location import Locations
from assay.spec.ir.module import Module, Record, Region, Space
from assay.spec.ir.types import FLOW, PTR, Type, quote, spell_name, spell_symbol
from assay.spec.ops import table
from assay.spec.ops.opcode import Role, Stage
from assay.spec.run.assertions import Bytes, Growth, Run
from assay.spec.run.data import Datum
from assay.spec.run.outcome import Ending, Outcome
from assay.spec.text.literals import format_bits, format_datum, format_outcome, format_payload, format_place
from assay.spec.text.names import unique_names
from assay.spec.verify.instruction import derives_pointer


def _locations(locations: Locations) -> str:
    return "".join(f" !{quote(each.file)}:{each.line}:{each.column}" for each in locations if each.declared)


def _results(types: Sequence[Type]) -> str:
    return " -> " + ", ".join(type.name for type in types) if types else ""


def _grouped(words: Sequence[str], types: Sequence[Type]) -> Iterator[tuple[str, Type]]:
    """Each type with its one word, or, for a lowered fat pointer, with its words in parentheses."""
    lowered, rest = len(words) > len(types), iter(words)
    for type in types:
        several = lowered and type.is_fat
        yield f"({', '.join(islice(rest, len(type.words)))})" if several else next(rest, "?"), type


class _Speller:
    """Spells the parts of one function. A value that `names` lacks goes by its hint."""

    def __init__(self, names: Mapping[Value, str]) -> None:
        self._names = names
        self.later: set[Value] = set()  # derived pointers that have not been printed yet

    def value(self, value: Value) -> str:
        if type(value) is Constant:
            return format_bits(value.bits, value.type)
        if type(value) is PoisonConstant:
            return "poison"
        name = spell_name(self._names.get(value) or value.name or "?")
        return name if type(value) is Block else ("@" if isinstance(value, Function | Region) else "%") + name

    def _pointer(self, value: Value) -> str:
        """Where any pointer may stand, the type is stated if a reader could not tell it."""
        is_literal = type(value) is Constant or type(value) is PoisonConstant
        stated = (is_literal and value.type is not PTR) or value in self.later
        return f"{value.type} {self.value(value)}" if stated else self.value(value)

    def _operation(self, instruction: Instruction) -> str:
        op, operands, attr = instruction.op, instruction.operands, instruction.attr
        opcode = op.opcode
        words = list(map(self.value, operands))
        if Role.POINTER in opcode.operands:
            for index, role in enumerate(opcode.operands[: len(operands)]):
                if role is Role.POINTER:
                    words[index] = self._pointer(operands[index])
        match opcode:
            case table.PHI:
                pairs = (f"[{value}, {label}]" for value, label in zip(words[::2], words[1::2], strict=True))
                return f"phi {instruction.type} {', '.join(pairs)}".rstrip()
            case table.SWITCH:
                type = operands[0].type
                cases = (f"{format_bits(bits, type)}: {to}" for bits, to in zip(attr, words[2:], strict=True))
                return f"switch {type} {words[0]}, {words[1]} [{', '.join(cases)}]"
            case table.CALL if op is table.CALL.bare:
                return f"call {words[0]}({', '.join(words[1:])})"
            case table.CALL:
                arguments = ", ".join(f"{type} {text}" for text, type in _grouped(words[1:], attr.params))
                return f"{op} {words[0]}({arguments}){_results(attr.results)}"
            case table.FIELD:
                return f"field {words[0]}, {spell_symbol(attr.record.name)}, {spell_name(attr.name)}"
            case table.SLOT | table.TRAP | table.CHECK | table.GETTAG | table.SETTAG:
                head = f"{op} {attr}"
            case _:
                head = f"{op.name} {instruction.form.type.name}" if opcode.domain else op.name
        target = f" to {instruction.type}" if opcode.target or instruction.type is FLOW else ""
        return f"{head} {', '.join(words)}{target}" if words else head

    def instruction(self, instruction: Instruction) -> str:
        results = instruction.results
        operation = self._operation(instruction)
        return f"{', '.join(map(self.value, results))} = {operation}" if results else operation

    def _expression(self, expression: Expression) -> str:
        if not isinstance(expression, Computed):
            return self.value(expression)
        op, type, target = expression.form
        operands = ", ".join(map(self._expression, expression.operands))
        return f"({op} {type} {operands}{f' to {target}' if target else ''})"

    def debug(self, record: DebugRecord) -> str:
        value = "unavailable" if record.expression is None else self._expression(record.expression)
        return f"debug {quote(record.name)} {record.type} {value}"

    def parameter(self, param: Parameter) -> str:
        return f"{param.direction} {self.value(param)}" if param.direction else self.value(param)


def format_instruction(instruction: Instruction, names: Mapping[Value, str] | None = None) -> str:
    """One line, without locations. To spell many, pass `unique_names(function)`."""
    if names is None and instruction.block is not None:
        values = (*instruction.results, *instruction.operands)
        if not all(value.name or isinstance(value, Constant | PoisonConstant) for value in values):
            names = unique_names(instruction.block.function)
    return _Speller(names or {}).instruction(instruction)


def format_function(function: Function) -> list[str]:
    params, results = function.signature
    name, locations = spell_symbol(function.name), _locations(function.locations)
    if function.external:
        return [f"extern {name}({', '.join(type.name for type in params)}){_results(results)}{locations}"]
    speller = _Speller(unique_names(function))
    speller.later = {
        each for each in function.instructions() if each.type.is_pointer and derives_pointer(each.op)
    }
    words = list(map(speller.parameter, function.params))
    formals = ", ".join(f"{text}: {type}" for text, type in _grouped(words, params))
    lines = [f"func {name}({formals}){_results(results)}{' pure' * function.pure} {{{locations}"]
    for block in function.blocks:
        lines.append(f"{speller.value(block)}:{_locations(block.locations)}")
        for instruction in block.instructions:
            if instruction.debug:
                lines += ("  " + speller.debug(record) for record in instruction.debug)
            lines.append(f"  {speller.instruction(instruction)}{_locations(instruction.locations)}")
            speller.later.discard(instruction)
        lines += ("  " + speller.debug(record) for record in block.trailing_debug)
    return [*lines, "}"]


def _call(function: Function, args: Iterable[Datum], exact: bool) -> str:
    pairs = zip(args, function.signature.params, strict=True)
    spelled = (format_datum(*pair, exact=exact) for pair in pairs)
    return f"{spell_symbol(function.name)}({', '.join(spelled)})"


def _bytes(place: Bytes, separator: str) -> str:
    where = format_place(place.target, place.offset)
    return f"{where} {separator} {format_payload(place.payload, place.type)}"


def format_run(run: Run, module: Module) -> list[str]:
    """A run that expects nothing that an assertion can spell comes out as plain comments."""
    function, expected = module.functions[run.function], run.expected
    lines = [f"{'run' if run.fresh else 'then'} {_call(function, run.args, False)}"]
    if expected is not None:
        lines[0] += f" => {format_outcome(expected, function.signature.results, exact=True)}"
    lines += (f"given {name} = {bits}" for name, bits in run.specials)
    lines += (f"given {_bytes(write, '=')}" for write in run.given)
    for call in run.calls:
        callee = module.functions[call.function]
        answer = Outcome(Ending.TRAP if call.trap else Ending.VALUES, call.results, call.trap)
        lines.append(
            f"calls {_call(callee, call.args, True)} => {format_outcome(answer, callee.signature.results)}"
        )
        for effect in call.effects:
            if isinstance(effect, Growth):
                lines.append(f"grows {spell_symbol(effect.space)} by {effect.amount}")
            else:
                lines.append(f"writes {_bytes(effect, '=')}")
    lines += (f"bytes {_bytes(check, '=>')}" for check in run.checks)
    asserts = expected is not None and expected.ending not in (Ending.NO_FUEL, Ending.CRASH)
    return [(";! " if asserts else "; ") + line for line in lines]


def _region(region: Region, functions: Sequence[str]) -> Iterator[str]:
    name = spell_symbol(region.name)
    head = f"{'space' if isinstance(region, Space) else 'global'} {name} size {region.size}"
    head += f" max {region.max}" * (region.max != region.size)
    yield head + " readonly" * region.readonly + " tagged" * region.tagged + " paged" * region.paged
    for data in region.data:
        yield f"data {name} at {data.offset} {format_payload(data.payload, data.type, functions)}"


def _record(record: Record) -> str:
    fields = ", ".join(
        f"{spell_name(name)}: {spell_symbol(type.name) if isinstance(type, Record) else type}"
        for _, name, type, _ in record.fields.values()
    )
    return f"record {spell_symbol(record.name)} {{{f' {fields} ' if fields else ''}}}"


def print_module(module: Module, runs: Sequence[Run] | None = None) -> str:
    """The runs, by default its own, stand above their function as far as that keeps them in order."""
    functions = list(map(spell_symbol, module.functions))
    paragraphs: list[list[str]] = [
        [f"stage {module.stage}"] * (module.stage is not Stage.SOURCE),
        [line for region in module.regions.values() for line in _region(region, functions)],
        list(map(_record, module.records.values())),
    ]
    waiting = list(reversed(module.runs if runs is None else runs))
    reached = set()
    after_extern = False
    for function in module.functions.values():
        reached.add(function.name)
        lines = []
        while waiting and waiting[-1].function in reached:
            lines += format_run(waiting.pop(), module)
        lines += format_function(function)
        if after_extern and function.external:
            paragraphs[-1] += lines
        else:
            paragraphs.append(lines)
        after_extern = function.external
    return "\n".join("".join(line + "\n" for line in lines) for lines in paragraphs if lines)
