"""`assay reduce`: shrink a program while an engine still gets it wrong, or while a command accepts it."""

import argparse
import math
import os
import shlex
import sys
import time

from assay.cli.arguments import add_output_flag, duration
from assay.cli.common import Exit, add_json_flag, note, print_json, progress, usage_error
from assay.cli.fuzzing.reproducer import Reproducer, add_reproducer_flags, hang_timeout_of, read_reproducer
from assay.oracle.generate.expect import Case
from assay.oracle.reduce.command import CommandTest
from assay.oracle.reduce.reducer import reduce_case
from assay.oracle.report.progress import printable
from assay.oracle.triage.finding import Finding
from assay.oracle.triage.localisation import attachment, check_isolated, reduce_failure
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


def _by_command(
    reproducer: Reproducer, case: Case, options: argparse.Namespace, deadline: float
) -> tuple[Case, bool]:
    with (
        CommandTest(options.test, hang_timeout_of(options, 0)) as test,
        progress("reducing", None) as advance,
    ):

        def interesting(candidate: Case) -> bool:
            advance()
            return test.accepts(print_module(candidate.asserted()))

        if not interesting(case):
            said = f"; it said: {printable(test.output[-300:])}" if test.output else ""
            raise ToolError(f"{shlex.quote(options.test)} does not exit 0 on {reproducer.name} itself{said}")
        return reduce_case(case, interesting, deadline)


def _by_engine(
    reproducer: Reproducer, case: Case, options: argparse.Namespace, deadline: float
) -> tuple[Finding, tuple[str, str] | None]:
    hang_timeout = reproducer.hang_timeout(options)
    for subject in reproducer.subjects(options):
        if failure := check_isolated(subject, case, hang_timeout):
            origin = reproducer.finding.origin if reproducer.finding else reproducer.name
            with progress("reducing", None) as advance:
                finding = reduce_failure(subject, case, failure, origin, deadline, hang_timeout, advance)
            return finding, attachment(subject, finding)
    raise ToolError(f"no engine gets {reproducer.name} wrong, so there is nothing to reduce")


def run(options: argparse.Namespace) -> int:
    deadline, output = time.monotonic() + (options.time or math.inf), options.output
    if options.test is not None and (options.engines or not options.test.strip()):
        raise usage_error("--test takes a command, which stands in place of any engine")
    if output and (os.path.isdir(output) or not os.path.isdir(os.path.dirname(output) or ".")):
        raise usage_error(f"-o: no file can be written at {output}")
    reproducer = read_reproducer(options.file)
    case, before = reproducer.case(options), reproducer.module.instruction_count()
    if case.discarded and not case.runs:
        raise ToolError(f"no run of {reproducer.name} is defined and conclusive, so nothing can be kept so")
    finding = standalone = None
    if options.test is not None:
        case, finished = _by_command(reproducer, case, options, deadline)
        text, after = print_module(case.asserted()), case.module.instruction_count()
    else:
        finding, attached = _by_engine(reproducer, case, options, deadline)
        text, after, finished = (
            finding.text(output or "FILE"),
            finding.module.instruction_count(),
            finding.reduced,
        )
        if attached and output and not os.path.lexists(beside := os.path.splitext(output)[0] + attached[0]):
            write_atomically(standalone := beside, attached[1])
    if output:
        write_atomically(output, text)
    if options.json:
        at_fault = {
            "pass": finding and finding.pass_name,
            "rule": finding and finding.rule,
            "trigger": finding and finding.trigger,
        }
        sizes = {"instructions_before": before, "instructions": after, "reduced": finished}
        print_json(
            {
                "path": output,
                **sizes,
                **{k: v or None for k, v in at_fault.items()},
                "standalone": standalone,
                "text": text,
            }
        )
    else:
        sys.stdout.write("" if output else text)
        note(
            printable(f"{before} instructions reduced to {after}" + (f"; {finding.title}" if finding else ""))
        )
    return Exit.OK if finished else Exit.INCONCLUSIVE
