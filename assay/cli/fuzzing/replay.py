"""`assay replay`: whether findings still fail, under every oracle."""

import argparse
from collections.abc import Iterator

from assay.cli.arguments import files_under
from assay.cli.common import Exit, add_json_flag, print_json
from assay.cli.fuzzing.reproducer import Reproducer, add_reproducer_flags, read_reproducer
from assay.oracle.campaign.finding_store import ORIGINAL_SUFFIX
from assay.oracle.report.progress import printable
from assay.oracle.triage.localisation import check_isolated
from assay.oracle.triage.oracles import Failure, Kind
from assay.spec.errors import ToolError
from assay.spec.interpreter.program import DEFAULT_FUEL, SpecEngine
from assay.spec.run.judge import Status, check_assertions


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="PATH", help="a finding, any module with assertions, or a folder of them"
    )
    add_reproducer_flags(parser)
    add_json_flag(parser)


def _replay(reproducer: Reproducer, options: argparse.Namespace) -> Iterator[tuple[str, Failure | None]]:
    subjects, case = reproducer.subjects(options), reproducer.case(options)
    for verdict in check_assertions(reproducer.module, SpecEngine(options.fuel or DEFAULT_FUEL)):
        if verdict.status is Status.FAILED:
            detail = f"{verdict.subject}: the file expects {verdict.expected}, got {verdict.actual}"
            yield "spec", Failure(Kind.WRONG_OUTCOME, detail)
            break
    if not case.runs:
        raise ToolError(f"no run of {reproducer.name} is defined and conclusive, so nothing was compared")
    for subject in subjects:
        yield subject.spec.label, check_isolated(subject, case, reproducer.hang_timeout(options))


def run(options: argparse.Namespace) -> int:
    results, paths = [], list(files_under(options.files, ".air", ORIGINAL_SUFFIX))
    if not paths:
        raise ToolError("there are no findings, so nothing was compared")
    for reproducer in [read_reproducer(path) for path in paths]:
        for engine, failure in _replay(reproducer, options):
            kind, detail, site = failure or (None, None, None)
            results.append(
                {
                    "path": reproducer.name,
                    "engine": engine,
                    "failed": bool(failure),
                    "kind": kind,
                    "detail": detail,
                }
            )
            if not options.json:
                after = f" after {site}" if site and kind is not Kind.COMPILER_ERROR else ""
                print(
                    printable(
                        f"{reproducer.name}: {engine}: "
                        + (f"{kind}{after}: {detail}" if failure else "passes")
                    )
                )
    if options.json:
        print_json({"results": results})
    return Exit.FAILED if any(each["failed"] for each in results) else Exit.OK
