"""`assay replay`: whether findings still fail, under every oracle."""

import argparse

from assay.cli.arguments import files_under
from assay.cli.common import Exit, add_json_flag, print_json
from assay.cli.fuzzing.reproducer_flags import add_reproducer_flags, subjects_for
from assay.oracle.campaign.finding_store import ORIGINAL_SUFFIX
from assay.oracle.triage.oracles import Kind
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
    results, paths = [], list(files_under(options.files, ".air", ORIGINAL_SUFFIX))
    if not paths:
        raise ToolError("there are no findings, so nothing was compared")
    for reproducer in [Reproducer(path, options.fuel) for path in paths]:
        for engine, failure in reproducer.replay(subjects_for(reproducer, options)):
            kind, detail, site = failure or (None, None, None)
            result = {"engine": engine, "failed": bool(failure), "kind": kind, "detail": detail}
            results.append({"path": reproducer.name, **result})
            if not options.json:
                after = f" after {site}" if site and kind is not Kind.COMPILER_ERROR else ""
                verdict = f"{kind}{after}: {detail}" if failure else "passes"
                print(printable(f"{reproducer.name}: {engine}: {verdict}"))
    if options.json:
        print_json({"results": results})
    return Exit.FAILED if any(each["failed"] for each in results) else Exit.OK
