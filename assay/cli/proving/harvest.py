"""`assay harvest`: find and prove rules that would make a user's modules cheaper."""

import argparse

from assay.bridges.loading import load_module
from assay.cli.arguments import add_jobs_flag, add_output_flag, add_timeout_flag
from assay.cli.common import Exit, add_json_flag, note, positive, print_json, progress
from assay.cli.modules.output import deliver, refuse_overwriting
from assay.oracle.harvest.campaign import harvest, heaviest
from assay.oracle.harvest.expressions import gather
from assay.runtime.processes import cores
from assay.spec.diagnostics import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help="a module, or - for standard input")
    parser.add_argument(
        "--top",
        type=positive,
        default=200,
        metavar="N",
        help="how many expressions to search, the most often run first (default: %(default)s)",
    )
    add_timeout_flag(parser, "the CPU time for each proof", 3)
    add_jobs_flag(parser, cores())
    add_output_flag(parser)
    add_json_flag(parser)


def run(options: argparse.Namespace) -> int:
    for path in options.files:
        refuse_overwriting(path, options.output)
    weights = gather([load_module(path) for path in options.files])
    chosen = heaviest(weights, options.top)
    with progress("searching", len(chosen)) as advance:
        rules = harvest(weights, chosen, options.timeout, options.jobs, advance)
    report = deliver(
        "".join(f"rule {name}: {rule}  ; weight {weight}\n" for name, rule, weight in rules), options
    )
    if options.json:
        counts = {"expressions": len(weights), "searched": len(chosen)}
        print_json({**counts, "rules": [each._asdict() for each in rules], **report})
    else:
        searched = f"searched {len(chosen)} of {counted(len(weights), 'expression')}"
        note(f"{searched}, and proved {counted(len(rules), 'rule')}")
    return Exit.OK
