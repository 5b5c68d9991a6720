"""`assay reduce`: shrink a program while an engine still gets it wrong, or while a command accepts it."""

import argparse
import math
import os
import sys
import time

from assay.cli.arguments import add_output_flag, duration
from assay.cli.common import Exit, add_json_flag, note, print_json, progress, usage_error
from assay.cli.fuzzing.equiv_flags import triage_of
from assay.cli.fuzzing.reproducer_flags import add_reproducer_flags, subjects_for
from assay.oracle.engine_spec import DEFAULT_SECONDS
from assay.oracle.triage.finding import Finding
from assay.oracle.triage.reproducer import Reproducer
from assay.spec.diagnostics import printable
from assay.spec.errors import ToolError
from assay.spec.files import write_atomically
from assay.spec.text.printer import print_module


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a finding, or any module with assertions")
    add_output_flag(parser)
    add(
        "--test",
        metavar="CMD",
        help="a shell command that exits 0 if the file at {}, or added last, is of interest",
    )
    add("--time", type=duration, metavar="TIME", help="stop after so long, with the smallest so far")
    add_reproducer_flags(parser)
    add_json_flag(parser)


def _reduced(
    options: argparse.Namespace, output: str | None, deadline: float
) -> tuple[int, int, str, bool, Finding | None, str | None]:
    """The sizes before and after, the text, whether it is finished, the finding and its stand-alone file."""
    reproducer = Reproducer(options.file, options.fuel)
    case, before = reproducer.case(), reproducer.module.instruction_count()
    if case.discarded and not case.runs:
        raise ToolError(f"no run of {reproducer.name} is defined and conclusive, so nothing can be kept so")
    if options.test is not None:
        seconds = options.timeout or DEFAULT_SECONDS
        with progress("reducing", None) as advance:
            case, finished = reproducer.reduce_by_command(options.test, seconds, case, deadline, advance)
        return before, case.module.instruction_count(), print_module(case.asserted()), finished, None, None
    subjects, standalone = subjects_for(reproducer, options), None
    with progress("reducing", None) as advance:
        finding, attached = reproducer.reduce_on(subjects, case, deadline, advance)
    if attached and output and not os.path.lexists(beside := os.path.splitext(output)[0] + attached[0]):
        write_atomically(standalone := beside, attached[1])
    return before, finding.instructions, finding.text(output or "FILE"), finding.reduced, finding, standalone


def run(options: argparse.Namespace) -> int:
    deadline = time.monotonic() + (options.time or math.inf)
    output = None if options.output == "-" else options.output
    if options.test is not None and (options.engines or not options.test.strip()):
        raise usage_error("--test takes a command, which stands in place of any engine")
    if output and (os.path.isdir(output) or not os.path.isdir(os.path.dirname(output) or ".")):
        raise usage_error(f"-o: no file can be written at {output}")
    finding: Finding | None
    if triage := triage_of(options.file, options):
        if options.test is not None:
            raise usage_error("--test does not take LLVM IR; `llvm-reduce` does")
        before, finding, standalone = triage.instructions, triage.reduced_again(deadline), None
        text, after, finished = finding.text(output or "FILE"), finding.instructions, finding.reduced
    else:
        before, after, text, finished, finding, standalone = _reduced(options, output, deadline)
    if output:
        write_atomically(output, text)
    if options.json:
        names = (finding.pass_name, finding.rule, finding.trigger) if finding else ("", "", "")
        at_fault = {key: name or None for key, name in zip(("pass", "rule", "trigger"), names, strict=True)}
        sizes = {"instructions_before": before, "instructions": after, "reduced": finished}
        print_json({"path": output, **sizes, **at_fault, "standalone": standalone, "text": text})
    else:
        sys.stdout.write("" if output else text)
        title = f"; {finding.title}" if finding else ""
        note(printable(f"{before} instructions reduced to {after}{title}"))
    return Exit.OK if finished else Exit.INCONCLUSIVE
