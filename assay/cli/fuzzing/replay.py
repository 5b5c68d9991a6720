"""`assay replay`: whether findings still fail, under every oracle."""

import argparse
from collections.abc import Iterable

from assay.cli.common import Exit, add_json_flag, print_json
from assay.cli.fuzzing.equiv_flags import triage_of
from assay.cli.fuzzing.flags import finding_files
from assay.cli.fuzzing.reproducer_flags import add_reproducer_flags, subjects_for
from assay.oracle.campaign.finding_store import ORIGINAL_SUFFIX
from assay.oracle.triage.oracles import Failure, Kind
from assay.oracle.triage.reproducer import Reproducer
from assay.spec.diagnostics import printable
from assay.spec.errors import ToolError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="PATH", help="a finding, any module with assertions, or a folder of them"
    )
    add_reproducer_flags(parser)
    add_json_flag(parser)


def run(options: argparse.Namespace) -> int:
    results, paths = [], list(finding_files(options.files, ORIGINAL_SUFFIX))
    if not paths:
        raise ToolError("there are no findings, so nothing was compared")
    for path, file in [(path, triage_of(path, options) or Reproducer(path, options.fuel)) for path in paths]:
        outcomes: Iterable[tuple[str, Failure | None]]
        if isinstance(file, Reproducer):
            name, outcomes = file.name, file.replay(subjects_for(file, options))
        else:
            name, outcomes = path, [(file.label, file.replayed())]
        for engine, failure in outcomes:
            kind, detail, site = failure or (None, None, None)
            result = {"engine": engine, "failed": bool(failure), "kind": kind, "detail": detail}
            results.append({"path": name, **result})
            if not options.json:
                after = f" after {site}" if site and kind is not Kind.COMPILER_ERROR else ""
                verdict = f"{kind}{after}: {detail}" if failure else "passes"
                print(printable(f"{name}: {engine}: {verdict}"))
    if options.json:
        print_json({"results": results})
    return Exit.FAILED if any(each["failed"] for each in results) else Exit.OK
