"""Counting verdicts, showing those that need a look, and the exit code that follows."""

from collections import Counter
from collections.abc import Iterable, Sequence

from assay.bridges.loading import read_source
from assay.cli.common import Exit, diagnostic_json, note, print_json, refuse
from assay.oracle.assertions import check_source
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.run.engine import Engine
from assay.spec.run.judge import Status, Verdict


def counts_text(counts: Counter[Status]) -> str:
    shown = (status for status in Status if counts[status] or status in (Status.PASSED, Status.FAILED))
    return ", ".join(f"{counts[status]} {status.replace('_', ' ')}" for status in shown)


def counts_json(counts: Counter[Status]) -> dict[str, int]:
    return {status.value: counts[status] for status in Status}


def exit_for(counts: Counter[Status]) -> Exit:
    if counts[Status.FAILED]:
        return Exit.FAILED
    if counts[Status.INCONCLUSIVE]:
        return Exit.INCONCLUSIVE
    if not counts[Status.PASSED]:
        note("error: no assertion was checked")
        return Exit.CANNOT
    return Exit.OK


class VerdictReport:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._by_engine: dict[str, Counter[Status]] = {}
        self._results: list[dict[str, object]] = []
        self._causes: Counter[tuple[str, str]] = Counter()
        self._diagnostics: list[Diagnostic] = []

    def add(self, engine: str, verdicts: Iterable[Verdict]) -> None:
        counts = self._by_engine.setdefault(engine, Counter())
        for status, where, subject, expected, actual in verdicts:
            counts[status] += 1
            head = f"{where}: " if where else ""
            if status is Status.FAILED:
                note(f"{head}failed on {engine}: {subject}: expected {expected}, got {actual}")
            elif status is Status.INCONCLUSIVE:
                note(f"{head}inconclusive on {engine}: {subject}: {actual}")
            elif status is Status.UNSUPPORTED:
                self._causes[engine, actual] += 1
            if self._as_json:
                place = {"file": where and where.file, "line": where and where.line}
                texts = {"subject": subject, "expected": expected, "actual": actual}
                self._results.append({"engine": engine, "status": status, **place, **texts})

    def check_file(self, path: str, engines: Sequence[Engine]) -> None:
        """If it cannot be checked, the others still are."""
        try:
            for engine, verdicts in check_source(read_source(path), engines):
                self.add(engine, verdicts)
        except InvalidInput as error:
            self._diagnostics += error.diagnostics
            refuse(error, as_json=False)

    def finish(self) -> Exit:
        total = sum(self._by_engine.values(), Counter[Status]())
        for (engine, cause), count in self._causes.most_common():
            note(f"{count} unsupported on {engine}: {cause}")
        if self._as_json:
            engines = {engine: counts_json(counts) for engine, counts in self._by_engine.items()}
            diagnostics = list(map(diagnostic_json, self._diagnostics))
            print_json(
                {
                    **counts_json(total),
                    "engines": engines,
                    "results": self._results,
                    "diagnostics": diagnostics,
                }
            )
        elif self._by_engine:
            if len(self._by_engine) > 1:
                for engine, counts in self._by_engine.items():
                    print(f"{engine}: {counts_text(counts)}")
            print(counts_text(total))
        return Exit.INVALID if self._diagnostics else exit_for(total)
