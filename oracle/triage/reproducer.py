"""A file to replay or reduce: a finding, or any module with assertions."""

import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence

from assay.bridges.loading import Format, module_from, read_source
from assay.fastimpl.rewrite.library import parse_rules
from assay.fastimpl.rewrite.model import Rule
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.generate.expect import Case, expect
from assay.oracle.reduce.command import run_on
from assay.oracle.reduce.reducer import reduce_case
from assay.oracle.triage.finding import Finding, read_finding
from assay.oracle.triage.localisation import attachment, check_isolated, hang_timeout_of, reduce_failure
from assay.oracle.triage.oracles import Failure, Kind, Subject, Variant
from assay.spec.diagnostics import printable
from assay.spec.errors import ToolError
from assay.spec.interpreter.program import DEFAULT_FUEL, Interpreter, SpecEngine
from assay.spec.run.judge import Status, check_assertions
from assay.spec.text.printer import print_module


class Reproducer:
    """`fuel` is the interpreter's. Each `deadline` is a `time.monotonic()`."""

    def __init__(self, path: str, fuel: int | None) -> None:
        source = read_source(path)
        self.name = source.name
        self.finding = read_finding(source.text, source.name) if source.format is Format.AIR else None
        self.module = module_from(source)
        self._fuel = fuel or DEFAULT_FUEL

    def case(self) -> Case:
        return expect(Interpreter(self.module, self._fuel), self.module.runs)

    def subjects(self, specs: Sequence[EngineSpec], rules: tuple[Rule, ...]) -> list[Subject]:
        """Without other rules, a finding has its own, unproved: it is there to show what they do."""
        if self.finding and not rules:
            rules = tuple(rule for text in self.finding.user_rules for rule in parse_rules(text, self.name))
        variant = self.finding.variant if self.finding else Variant.STANDARD
        return [Subject(spec, rules, variant) for spec in specs]

    def _hang_timeout(self, subject: Subject) -> float:
        return hang_timeout_of(subject.spec.seconds, self.module.instruction_count())

    def replay(self, subjects: Sequence[Subject]) -> Iterator[tuple[str, Failure | None]]:
        """How each engine fails. The interpreter comes first, if it disagrees with the file."""
        case = self.case()
        for verdict in check_assertions(self.module, SpecEngine(self._fuel)):
            if verdict.status is Status.FAILED:
                detail = f"{verdict.subject}: the file expects {verdict.expected}, got {verdict.actual}"
                yield "spec", Failure(Kind.WRONG_OUTCOME, detail)
                break
        if not case.runs:
            raise ToolError(f"no run of {self.name} is defined and conclusive, so nothing was compared")
        for subject in subjects:
            yield subject.spec.label, check_isolated(subject, case, self._hang_timeout(subject))

    def reduce_on(
        self, subjects: Sequence[Subject], case: Case, deadline: float, tick: Callable[[], None]
    ) -> tuple[Finding, tuple[str, str] | None]:
        """For the first engine that fails: the finding, and its `attachment`."""
        origin = self.finding.origin if self.finding else self.name
        for subject in subjects:
            if failure := check_isolated(subject, case, seconds := self._hang_timeout(subject)):
                finding = reduce_failure(subject, case, failure, origin, deadline, seconds, tick)
                return finding, attachment(subject, finding)
        raise ToolError(f"no engine gets {self.name} wrong, so there is nothing to reduce")

    def reduce_by_command(
        self, command: str, seconds: float, case: Case, deadline: float, tick: Callable[[], None]
    ) -> tuple[Case, bool]:
        with tempfile.TemporaryDirectory(prefix="assay-reduce-") as folder:

            def test(candidate: Case) -> tuple[bool, str]:
                tick()
                return run_on(
                    command, print_module(candidate.asserted()), folder, hang_timeout_of(seconds, 0)
                )

            accepted, output = test(case)
            if not accepted:
                said = f"; it said: {printable(output[-300:])}" if output else ""
                raise ToolError(f"{shlex.quote(command)} does not exit 0 on {self.name} itself{said}")
            return reduce_case(case, lambda candidate: test(candidate)[0], deadline)
