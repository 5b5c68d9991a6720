"""The parser of the text form.

A statement is one line, unless a list is left open at its end. After a fault the parser goes on with the
next statement, so one run reports several. Assertions are read last, when the signatures are known.
"""

from __future__ import annotations

from collections.abc import Callable

from assay.spec.collector import collector_paused
from assay.spec.diagnostics import AlreadyReported, Fault, Reporter, counted
from assay.spec.ir.graph import Direction
from assay.spec.ir.location import Location, Locations
from assay.spec.ir.module import Global, Module, Space
from assay.spec.ir.types import Signature, Type
from assay.spec.ops.opcode import Stage
from assay.spec.syntax.resolve import resolve
from assay.spec.syntax.tree import (
    ParsedBlock,
    ParsedData,
    ParsedDebug,
    ParsedFunction,
    ParsedModule,
    ParsedOp,
    ParsedParameter,
    ParsedRecord,
)
from assay.spec.text.assertions import AssertionReader
from assay.spec.text.instructions import read_debug, read_instruction
from assay.spec.text.literals import read_payload
from assay.spec.text.source import check_size, split_lines
from assay.spec.text.statements import KEYWORDS, statements
from assay.spec.text.tokens import Tokens, assertion_start, locator, scan
from assay.spec.verify.assertions import check_runs

_DIRECTIONS = {direction.value: direction for direction in Direction}
_STAGES = {stage.value: stage for stage in Stage}


class _Parser:
    def __init__(self, lines: list[str], filename: str) -> None:
        self.lines = lines
        self.filename = filename
        self.reporter = Reporter(locator(lines, filename))
        self.parsed = ParsedModule()
        self._function: ParsedFunction | None = None  # the one whose body is open
        self._debug: list[ParsedDebug] = []  # waiting for their instruction
        self._started = False

    def start_of(self, number: int) -> Location:
        line = self.lines[number - 1]
        return Location(self.filename, number, len(line) - len(line.lstrip()) + 1)

    def report(self, fault: Fault, tokens: Tokens, where: Location) -> None:
        """A fault with a focus is about a token that has been read; any other is at the cursor."""
        self.reporter.report(fault, where if fault.focus else tokens.place(self.lines, where))

    def read_definitions(self) -> None:
        for number, _, words in statements(self.lines):
            tokens, where = Tokens(words), self.start_of(number)
            try:
                while words[tokens.at]:
                    if self._function is None:
                        self._definition(tokens, (where,))
                    else:
                        self._body_statement(self._function, tokens, (where,))
            except Fault as fault:
                self.report(fault, tokens, where)
                if self._function is not None:
                    self._function.damaged = True
                    if words[-2] == "}":
                        self._close()
        self._close_unfinished()

    # Definitions.

    def _definition(self, tokens: Tokens, locations: Locations) -> None:
        keyword = tokens.peek()
        if keyword not in KEYWORDS:
            fault = tokens.expected("a definition (func, extern, space, global, data or record)", KEYWORDS)
            self._skip_definition(tokens, tokens.peek(1)[1:], fault.suggestion != "record", locations)
            raise fault
        tokens.at += 1
        first, self._started = not self._started, True
        if keyword == "stage":
            if not first:
                raise Fault("syntax", "`stage` must come before every definition", keyword)
            if tokens.peek() not in _STAGES:
                raise tokens.expected("`source` or `lowered`", _STAGES)
            self.parsed.stage = _STAGES[tokens.literal("a stage")]
            tokens.finish()
            return
        name = ""
        try:
            name = tokens.name("@")
            _DEFINITIONS[keyword](self, tokens, name, locations)
        except Fault:
            self._skip_definition(tokens, name * (keyword != "data"), keyword == "func", locations, sure=True)
            raise

    def _skip_definition(
        self, tokens: Tokens, name: str, may_have_body: bool, locations: Locations, sure: bool = False
    ) -> None:
        """A body after a faulty header is still read for its own faults, and then dropped."""
        self.parsed.damaged.add(name)
        if may_have_body and (sure or "{" in tokens.tokens):
            self._function = ParsedFunction(name, Signature((), ()), (), locations)

    def _space(self, tokens: Tokens, name: str, locations: Locations) -> None:
        tokens.expect("size")
        space = Space(name, tokens.count("a size in bytes"))
        options = ["max", "readonly", "tagged", "paged"]
        while (option := tokens.peek()) in options:
            options.remove(option)
            tokens.at += 1
            if option == "max":
                space.max = tokens.count("a size in bytes")
        space.readonly, space.tagged = "readonly" not in options, "tagged" not in options
        space.paged = "paged" not in options
        space.locations = locations
        tokens.finish(options)
        self.parsed.definitions.append(space)

    def _global(self, tokens: Tokens, name: str, locations: Locations) -> None:
        tokens.expect("size")
        region = Global(name, tokens.count("a size in bytes"))
        region.locations = locations
        tokens.finish()
        self.parsed.definitions.append(region)

    def _data(self, tokens: Tokens, name: str, locations: Locations) -> None:
        tokens.expect("at")
        offset = tokens.count("an offset")
        type, items = read_payload(tokens)
        tokens.finish()
        self.parsed.data.append(ParsedData(name, offset, type, items, locations))

    def _record(self, tokens: Tokens, name: str, locations: Locations) -> None:
        def field() -> tuple[str, Type | str]:
            field_name = tokens.word("a field's name")
            tokens.expect(":")
            return field_name, tokens.name("@") if tokens.peek()[:1] == "@" else tokens.type()

        fields = tokens.enclosed("{", "}", field)
        tokens.finish()
        self.parsed.definitions.append(ParsedRecord(name, fields, locations))

    def _extern(self, tokens: Tokens, name: str, locations: Locations) -> None:
        def parameter() -> Type:
            if tokens.peek() in _DIRECTIONS:
                raise Fault("bad-promise", "an extern makes no promises")
            if tokens.peek()[:1] == "%":
                tokens.name("%")
                tokens.expect(":")
            return tokens.type()

        signature = Signature(tuple(tokens.enclosed("(", ")", parameter)), tokens.results())
        pure = tokens.take("pure")
        function = ParsedFunction(name, signature, (), locations + tokens.locations())
        function.external, function.pure = True, pure
        tokens.finish()
        self.parsed.definitions.append(function)

    def _func(self, tokens: Tokens, name: str, locations: Locations) -> None:
        params: list[ParsedParameter] = []
        lowered = self.parsed.stage is Stage.LOWERED

        def word() -> ParsedParameter:
            direction = _DIRECTIONS.get(tokens.peek())
            tokens.at += direction is not None
            return ParsedParameter(tokens.name("%"), direction)

        def parameter() -> Type:
            words = tokens.enclosed("(", ")", word) if lowered and tokens.peek() == "(" else [word()]
            tokens.expect(":")
            type = tokens.type()
            if lowered and len(words) != len(type.words):
                message = f"once lowered, {type} has {counted(len(type.words), 'word')} to name"
                raise Fault("operand-count", message, type.name)
            params.extend(words)
            return type

        signature = Signature(tuple(tokens.enclosed("(", ")", parameter)), tokens.results())
        pure = tokens.take("pure")
        if not tokens.take("{"):
            raise tokens.expected("`{`", ("pure",))
        function = ParsedFunction(name, signature, params, locations + tokens.locations())
        function.pure = pure
        self.parsed.definitions.append(function)
        self._function = function

    # Bodies.

    def _body_statement(self, function: ParsedFunction, tokens: Tokens, locations: Locations) -> None:
        first = tokens.tokens[tokens.at]
        if tokens.tokens[tokens.at + 1] == ":":
            if first[0] == "%":
                raise Fault("syntax", "a label has no `%`", suggestion=first[1:] or None)
            label = tokens.word("a label")
            tokens.at += 1
            self._drop_debug(function)
            function.blocks.append(ParsedBlock(label, [], locations + tokens.locations()))
        elif first == "}":
            tokens.at += 1
            self._close()
            tokens.finish()
        elif first in KEYWORDS:
            self._close_unfinished()
        elif not function.blocks:
            function.blocks.append(ParsedBlock("", [], locations))
            if function.damaged and first == "{":
                tokens.at += 1
                return
            fault = tokens.expected("a label, such as `entry:`")
            self.reporter.report(fault, tokens.place(self.lines, locations[0]))
            function.damaged = True
        elif first == "debug":
            self._debug.append(read_debug(tokens, locations))
        else:
            step = ParsedOp(None, (), locations)
            function.blocks[-1].steps.append(step)
            if self._debug:
                step.debug, self._debug = self._debug, []
            read_instruction(tokens, step, self.parsed.stage)

    def _drop_debug(self, function: ParsedFunction) -> None:
        if self._debug:
            steps = function.blocks[-1].steps
            if steps and steps[-1].op and steps[-1].op.terminator:  # if not, that is the fault to report
                fault = Fault("after-terminator", "a debug record follows the block's terminator")
                self.reporter.report(fault, self._debug[0].locations[0])
            self._debug = []

    def _close(self) -> None:
        assert self._function is not None
        self._drop_debug(self._function)
        self._function = None

    def _close_unfinished(self) -> None:
        if self._function is not None:
            if self._function.name not in self.parsed.damaged:
                fault = Fault("syntax", "this function has no closing `}`", "{")
                self.reporter.report(fault, self._function.locations[0])
            self._function.damaged = True
            self._close()

    def read_assertions(self, reader: AssertionReader) -> None:
        for number, line in enumerate(self.lines, 1):
            if ";!" in line and (start := assertion_start(line)):
                tokens, where = Tokens(scan(line, start)), self.start_of(number)
                try:
                    reader.read(tokens, where)
                except Fault as fault:
                    self.report(fault, tokens, where)
                except AlreadyReported:
                    pass


_DEFINITIONS: dict[str, Callable[[_Parser, Tokens, str, Locations], None]] = {
    "space": _Parser._space,
    "global": _Parser._global,
    "data": _Parser._data,
    "record": _Parser._record,
    "extern": _Parser._extern,
    "func": _Parser._func,
}


@collector_paused()
def parse_module(text: str, filename: str = "<text>") -> Module:
    """A verified module with its assertions. Raises `InvalidInput`."""
    check_size(len(text), filename)
    parser = _Parser(split_lines(text), filename)
    parser.read_definitions()
    symbols = resolve(parser.parsed, parser.reporter)
    module = symbols.module
    reader = AssertionReader(symbols)
    parser.read_assertions(reader)
    module.runs = reader.runs()
    check_runs(module, parser.reporter)
    parser.reporter.finish()
    return module
