"""`assay reduce`: shrink a program while an engine still gets it wrong, or while a command accepts it."""

import argparse
import math
import os
import sys
import time

from assay.cli.arguments import add_output_flag, duration
from assay.cli.common import Exit, add_json_flag, note, print_json, progress, usage_error
from assay.cli.fuzzing.reproducer_flags import add_reproducer_flags, subjects_for
from assay.oracle.engine_spec import DEFAULT_SECONDS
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


def run(options: argparse.Namespace) -> int:
    deadline = time.monotonic() + (options.time or math.inf)
    output = None if options.output == "-" else options.output
    if options.test is not None and (options.engines or not options.test.strip()):
        raise usage_error("--test takes a command, which stands in place of any engine")
    if output and (os.path.isdir(output) or not os.path.isdir(os.path.dirname(output) or ".")):
        raise usage_error(f"-o: no file can be written at {output}")
    reproducer = Reproducer(options.file, options.fuel)
    case, before = reproducer.case(), reproducer.module.instruction_count()
    if case.discarded and not case.runs:
        raise ToolError(f"no run of {reproducer.name} is defined and conclusive, so nothing can be kept so")
    finding = standalone = None
    if options.test is not None:
        seconds = options.timeout or DEFAULT_SECONDS
        with progress("reducing", None) as advance:
            case, finished = reproducer.reduce_by_command(options.test, seconds, case, deadline, advance)
        text, after = print_module(case.asserted()), case.module.instruction_count()
    else:
        subjects = subjects_for(reproducer, options)
        with progress("reducing", None) as advance:
            finding, attached = reproducer.reduce_on(subjects, case, deadline, advance)
        text, after = finding.text(output or "FILE"), finding.module.instruction_count()
        finished = finding.reduced
        if attached and output and not os.path.lexists(beside := os.path.splitext(output)[0] + attached[0]):
            write_atomically(standalone := beside, attached[1])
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
