"""Reading the JSON form into the same syntax tree as the text form, and so through the same checks."""

from __future__ import annotations

from assay.spec import limits
from assay.spec.collector import collector_paused
from assay.spec.diagnostics import Fault, Reporter, shown
from assay.spec.ir.graph import Direction
from assay.spec.ir.location import Location, Locations
from assay.spec.ir.module import Global, Module, Region, Space
from assay.spec.ir.types import FLOW, SYMBOL, Signature, Type
from assay.spec.json_form import values
from assay.spec.json_form.nodes import Node, load
from assay.spec.json_form.values import bits_from_json, signature_from_json, type_from_json
from assay.spec.json_form.writer import FORMAT, VERSION
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, Role, Stage
from assay.spec.syntax.resolve import resolve
from assay.spec.syntax.tree import (
    LABEL_SIGIL,
    Operand,
    ParsedBlock,
    ParsedData,
    ParsedDebug,
    ParsedFunction,
    ParsedModule,
    ParsedOp,
    ParsedParameter,
    ParsedRecord,
    Typed,
    op_named,
    trap_kind_named,
)
from assay.spec.text.source import check_size, split_lines
from assay.spec.verify.assertions import check_runs

_SIGILS = {"value": "%", "global": "@", "function": "@"}
_OPERAND_KINDS = (*_SIGILS, "constant", "poison", "label", "space", "expression")


def _type(node: Node, key: str = "type") -> Type:
    return type_from_json(node.get(key, object))


def _declared(value: object) -> Location:
    with Node(value, "a location") as node:
        return Location(node.name("file"), node.count("line"), node.count("column"), True)


def _typing(node: Node, step: ParsedOp, op: Op) -> None:
    if op.opcode.domain is not None or op.opcode in (table.GETTAG, table.SETTAG):
        step.type = _type(node)
    if op.opcode.target is not None:
        step.target = _type(node, "to")


def _operand(value: object, depth: int = 0) -> Operand:
    with Node(value, "an operand") as node:
        match node.choice("kind", _OPERAND_KINDS):
            case "label":
                return LABEL_SIGIL + node.name()
            case "space":
                return Typed(SYMBOL, "@" + node.name())
            case "poison":
                return Typed(_type(node), "poison")
            case "constant":
                return Typed(_type(node), bits_from_json(node.get("bits", str), _type(node)))
            case "expression":
                if depth >= limits.NESTING:
                    raise Fault("nesting-too-deep", f"a debug expression may nest {limits.NESTING} deep")
                op = op_named(node.get("op", str))
                step = ParsedOp(op)
                _typing(node, step, op)
                step.operands = list(node.each("operands", lambda each: _operand(each, depth + 1)))
                return step
            case kind:
                return Typed(_type(node), _SIGILS[kind] + node.name())


def _result(value: object) -> tuple[str, Type]:
    with Node(value, "a result") as node:
        return node.name(), _type(node)


class _Reader:
    def __init__(self, filename: str, reporter: Reporter) -> None:
        self.start = Location(filename, 1, 1)
        self.reporter = reporter
        self.parsed = ParsedModule()
        # What the input says of layouts: a record, a field or None for the whole size, and the number.
        self.layouts: list[tuple[str, str | None, int, Location]] = []

    def _here(self, node: Node) -> Locations:
        return (node.location or self.start,)

    def _locations(self, node: Node) -> Locations:
        return self._here(node) + node.each("locations", _declared)

    def _claim(self, node: Node, key: str, record: str, field: str | None) -> None:
        if node.has(key):
            self.layouts.append((record, field, node.count(key), self._here(node)[0]))

    def check_layouts(self, module: Module) -> None:
        for name, field, claimed, where in self.layouts:
            record = module.records.get(name)
            if record is not None and (field is None or field in record.fields):
                actual = record.size if field is None else record.fields[field].offset
                if claimed != actual:
                    what = f"the size of {shown(name)}" if field is None else f"the offset of {shown(field)}"
                    self.reporter.report(Fault("json-shape", f"{what} is {actual}, not {claimed}"), where)

    def module(self, value: object) -> list[object]:
        """Gives the runs, which can be read only once the signatures are known."""
        if not isinstance(value, dict) or value.get("format") != FORMAT:
            raise Fault("json-version", f'this is not a module, which is an object with "format": "{FORMAT}"')
        with Node(value, "a module") as node:
            node.get("format", str)
            if node.get("version", int) != VERSION:
                raise Fault("json-version", f"only version {VERSION} of the JSON form is known")
            node.get("$schema", str, "")
            self.parsed.stage = Stage(node.choice("stage", tuple(Stage), Stage.SOURCE))
            readers = (self._space, self._global, self._record, self._function)
            for key, read in zip(("spaces", "globals", "records", "functions"), readers, strict=True):
                for each in node.get(key, list, ()):
                    try:
                        with Node(each, f"a {key.removesuffix('s')}") as definition:
                            read(definition, definition.name())
                    except Fault as fault:
                        self.reporter.report(fault, self.start)
                        if isinstance(each, dict) and isinstance(each.get("name"), str):
                            self.parsed.damaged.add(each["name"])
            runs: list[object] = node.get("runs", list, [])
            return runs

    def _region(self, node: Node, region: Region) -> None:
        def data(value: object) -> ParsedData:
            with Node(value, "data") as item:
                offset, payload, type = values.payload_from_json(item)
                return ParsedData(region.name, offset, type, payload, self._here(item))

        region.locations = self._here(node)
        self.parsed.data += node.each("data", data)
        self.parsed.definitions.append(region)

    def _space(self, node: Node, name: str) -> None:
        size = node.count("size")
        space = Space(name, size, max=node.get("max", int, size))
        space.readonly, space.tagged = node.get("readonly", bool, False), node.get("tagged", bool, False)
        space.paged = node.get("paged", bool, False)
        self._region(node, space)

    def _global(self, node: Node, name: str) -> None:
        self._region(node, Global(name, node.count("size")))

    def _record(self, node: Node, name: str) -> None:
        def field(value: object) -> tuple[str, Type | str]:
            with Node(value, "a field") as item:
                self._claim(item, "offset", name, item.name())
                return item.name(), item.name("record") if item.has("record") else _type(item)

        self._claim(node, "size", name, None)
        self.parsed.definitions.append(ParsedRecord(name, node.each("fields", field), self._here(node)))

    def _function(self, node: Node, name: str) -> None:
        external = node.get("external", bool, False)

        def parameter(value: object) -> tuple[ParsedParameter, Type]:
            with Node(value, "a parameter") as item:
                direction = item.choice("direction", tuple(Direction), None)
                named = item.name() if item.has("name") or not external else ""
                return ParsedParameter(named, direction and Direction(direction)), _type(item)

        params = node.each("params", parameter)
        signature = stated = Signature(
            tuple(type for _, type in params), node.each("results", type_from_json)
        )
        if self.parsed.stage is Stage.LOWERED:
            signature = signature_from_json(node.get("signature", dict))
            if signature.flattened != stated:
                raise Fault("type-mismatch", "`params` and `results` must be the words of `signature`")
        function = ParsedFunction(name, signature, [param for param, _ in params], self._locations(node))
        function.external, function.pure = external, node.get("pure", bool, False)
        function.blocks = list(node.each("blocks", lambda each: self._block(each, function)))
        if external and function.blocks:
            raise Fault("json-shape", "an external function has no blocks")
        self.parsed.definitions.append(function)

    def _block(self, value: object, function: ParsedFunction) -> ParsedBlock:
        with Node(value, "a block") as node:
            block = ParsedBlock(node.name("label"), [], self._locations(node))
            for each in node.get("instructions", list):
                block.steps.append(step := ParsedOp(None, (), block.locations))
                try:
                    self._instruction(each, step)
                except Fault as fault:
                    step.op, function.damaged = None, True
                    self.reporter.report(fault, block.locations[0])
            return block

    def _debug(self, value: object) -> ParsedDebug:
        with Node(value, "a debug record") as node:
            expression = node.get("value", object)
            operand = None if expression is None else _operand(expression)
            return ParsedDebug(node.name(), _type(node), operand, self._here(node))

    def _instruction(self, value: object, step: ParsedOp) -> None:
        with Node(value, "an instruction") as node:
            results = node.each("results", _result)
            step.names, step.claims = [name for name, _ in results], [type for _, type in results]
            step.locations = self._locations(node)
            op = step.op = op_named(node.get("op", str))
            _typing(node, step, op)
            if step.claims == [FLOW] and Role.COND in op.opcode.results:
                step.target = FLOW
            step.operands = list(node.each("operands", _operand))
            step.debug = node.each("debug", self._debug)
            match op.opcode:
                case table.SWITCH:
                    step.attr = node.each("cases", bits_from_json)
                case table.CALL if op is not table.CALL.bare:
                    step.attr = signature_from_json(node.get("signature", dict))
                case table.TRAP | table.CHECK:
                    step.attr = trap_kind_named(node.get("trap", str))
                case table.SLOT:
                    step.attr = node.count("size")
                case table.FIELD:
                    step.attr = (node.name("record"), node.name("field"))
                    self._claim(node, "offset", *step.attr)


@collector_paused()
def parse_json(text: str, filename: str = "<json>") -> Module:
    """A verified module with its assertions. Raises `InvalidInput`."""
    check_size(len(text), filename)
    lines = split_lines(text)
    reporter = Reporter(lambda where, focus: (where, lines[where.line - 1]))
    reader = _Reader(filename, reporter)
    runs: list[object] = []
    try:
        runs = reader.module(load(lines, filename))
    except Fault as fault:
        reporter.report(fault, reader.start)
        reporter.finish()
    module = resolve(reader.parsed, reporter).module
    reader.check_layouts(module)
    reporter.finish()
    for each in runs:
        try:
            module.runs.append(values.run_from_json(each, module))
        except Fault as fault:
            reporter.report(fault, reader.start)
    reporter.finish()
    check_runs(module, reporter)
    reporter.finish()
    return module
