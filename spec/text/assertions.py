"""The grammar of `;!` lines. The verifier checks what they ask for."""

from collections.abc import Sequence

from assay.spec.diagnostics import CODES, AlreadyReported, Fault, closest, counted, shown
from assay.spec.ir.graph import Function
from assay.spec.ir.location import Location
from assay.spec.ir.module import Region, Space
from assay.spec.ir.types import CODE, I64, Type, spell_symbol
from assay.spec.ops.table import SPECIALS
from assay.spec.run.assertions import Bytes, Growth, Run, ScriptedCall
from assay.spec.run.data import Datum
from assay.spec.run.outcome import Ending, Outcome
from assay.spec.syntax.symbols import Symbols
from assay.spec.syntax.tree import trap_kind_named
from assay.spec.text.literals import concrete, encode_payload, parse_datum, read_payload
from assay.spec.text.numbers import parse_integer
from assay.spec.text.tokens import END, Tokens

_KEYWORDS = ("run", "then", "given", "calls", "writes", "grows", "bytes", "reject")
_DATUM_ENDS = frozenset((END, ",", ")", "=>"))


class _OpenRun:
    """A run, and the lines that have followed it so far."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.given: list[Bytes] = []
        self.specials: dict[str, int] = {}
        self.calls: list[tuple[ScriptedCall | None, list[Bytes | Growth]]] = []  # None if it was faulty
        self.checks: list[Bytes] = []

    def closed(self) -> Run:
        if not (self.given or self.specials or self.calls or self.checks):
            return self.run
        return self.run._replace(
            given=tuple(self.given),
            specials=tuple(self.specials.items()),
            calls=tuple(call._replace(effects=tuple(effects)) for call, effects in self.calls if call),
            checks=tuple(self.checks),
        )


class AssertionReader:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._runs: list[_OpenRun] = []
        self._current: _OpenRun | None = None
        self._started = False

    def runs(self) -> list[Run]:
        return [each.closed() for each in self._runs]

    def read(self, tokens: Tokens, where: Location) -> None:
        keyword = tokens.peek()
        if keyword not in _KEYWORDS:
            self._current, self._started = None, True
            raise tokens.expected(f"one of {', '.join(_KEYWORDS)} after `;!`", _KEYWORDS)
        tokens.at += 1
        if keyword == "reject":
            self._reject(tokens)
        elif keyword in ("run", "then"):
            self._run(tokens, where, keyword == "run")
        elif self._current is not None:
            self._detail(self._current, keyword, tokens, where)
        elif self._started:
            raise AlreadyReported
        else:
            raise Fault("bad-assertion", f"`{keyword}` must follow a `run`", keyword)
        tokens.finish()

    def _reject(self, tokens: Tokens) -> None:
        if not tokens.peek():
            raise tokens.expected("a diagnostic code")
        code = "".join(tokens.tokens[tokens.at :])
        if code not in CODES:
            raise Fault("bad-assertion", f"{shown(code)} is not a diagnostic code", "", closest(code, CODES))
        tokens.at = len(tokens.tokens) - 1

    def _run(self, tokens: Tokens, where: Location, fresh: bool) -> None:
        first = not self._started
        self._current, self._started = None, True
        if first and not fresh:
            raise Fault("bad-assertion", "`then` must follow a `run`", "then", "run")
        function, args, expected = self._call(tokens)
        fresh = fresh or not self._runs
        self._current = _OpenRun(Run(function.name, concrete(args), expected, fresh, location=where))
        self._runs.append(self._current)

    def _detail(self, run: _OpenRun, keyword: str, tokens: Tokens, where: Location) -> None:
        if keyword == "bytes":
            run.checks.append(self._bytes(tokens, "=>", where))
        elif keyword == "given" and tokens.peek()[:1] in ("@", "%"):
            run.given.append(self._bytes(tokens, "=", where))
        elif keyword == "given":
            names = [special.name for special in SPECIALS]
            if (name := tokens.peek()) not in names:
                raise tokens.expected(f"a space, a global, an argument or {' or '.join(names)}", names)
            tokens.at += 1
            tokens.expect("=")
            run.specials[name] = parse_integer(tokens.literal("an integer"), I64)
        elif keyword == "calls":
            run.calls.append((None, []))
            function, args, outcome = self._call(tokens)
            if outcome.ending is Ending.UNDEFINED:
                raise Fault("bad-assertion", "an external call returns or traps", "ub")
            call = ScriptedCall(function.name, args, concrete(outcome.values), outcome.trap, location=where)
            run.calls[-1] = (call, [])
        elif not run.calls:
            raise Fault("bad-assertion", f"`{keyword}` must follow a `calls`", keyword)
        elif keyword == "writes":
            run.calls[-1][1].append(self._bytes(tokens, "=", where))
        else:
            space = self._symbols.find(tokens.name("@"), Space)
            tokens.expect("by")
            run.calls[-1][1].append(
                Growth(space.name, parse_integer(tokens.literal("an amount"), I64), where)
            )

    def _bytes(self, tokens: Tokens, separator: str, where: Location) -> Bytes:
        target: str | int
        if tokens.peek()[:1] == "%":
            digits = tokens.peek()[1:]
            if not (digits.isascii() and digits.isdigit() and len(digits) < 10):
                raise tokens.expected("an argument's place, such as `%0`")
            target = int(tokens.name("%"))
        else:
            target = self._symbols.find(tokens.name("@"), Region).name
        tokens.expect("at")
        offset = tokens.count("an offset")
        tokens.expect(separator)
        type, items = read_payload(tokens)
        self._symbols.check_type(type)
        return Bytes(target, offset, encode_payload(type, items, self._symbols.index_of), type, where)

    def _call(self, tokens: Tokens) -> tuple[Function, tuple[Datum, ...], Outcome]:
        function = self._symbols.find(tokens.name("@"), Function)
        params, results = function.signature
        args = self._data(tokens.enclosed("(", ")", lambda: self._item(tokens)), params, function, "argument")
        tokens.expect("=>")
        if tokens.take("ub"):
            return function, args, Outcome(Ending.UNDEFINED)
        if tokens.take("trap"):
            return function, args, Outcome(Ending.TRAP, trap=trap_kind_named(tokens.literal("a trap kind")))
        items = (
            [] if tokens.take("void") or not tokens.peek() else tokens.separated(lambda: self._item(tokens))
        )
        return function, args, Outcome(Ending.VALUES, self._data(items, results, function, "result"))

    @staticmethod
    def _item(tokens: Tokens) -> str:
        """The text of one datum, which may be several tokens."""
        if tokens.peek()[:1] == "@":
            return "@" + tokens.name("@")
        if tokens.peek() == "<":
            return tokens.literal("a value")
        words, start = tokens.tokens, tokens.at
        while words[tokens.at] not in _DATUM_ENDS:
            tokens.at += 1
        if tokens.at == start:
            raise tokens.expected("a value")
        if tokens.at == start + 1:
            return words[start]
        return " ".join(words[start : tokens.at]).replace(" : ", ":")

    def _data(
        self, items: Sequence[str], types: Sequence[Type], owner: Function, noun: str
    ) -> tuple[Datum, ...]:
        if len(items) != len(types):
            spelled = spell_symbol(owner.name)
            message = f"{shown(spelled)} has {counted(len(types), noun)}, not {len(items)}"
            raise Fault("operand-count" if noun == "argument" else "result-count", message, spelled)
        return tuple(
            self._symbols.index_of(item[1:]) if item[0] == "@" and type is CODE else parse_datum(item, type)
            for item, type in zip(items, types, strict=True)
        )
