"""`assay test`: check the assertions of files on several engines."""

import argparse

from assay.cli.arguments import files_under
from assay.cli.common import add_json_flag, progress
from assay.cli.engine_flags import add_engine_flags, engine_specs
from assay.cli.rule_flags import add_rule_flags, jit_config
from assay.cli.running.verdict_report import VerdictReport
from assay.oracle.engines import engine_for
from assay.runtime.engine_names import BUILT_IN


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="+",
        help="a module, a .wast script, or a folder of .air and .wast files",
    )
    add_engine_flags(parser, repeatable=True, default=", ".join(BUILT_IN))
    add_rule_flags(parser)
    add_json_flag(parser)


def run(options: argparse.Namespace) -> int:
    specs = engine_specs(options, BUILT_IN)
    config = jit_config(options, specs)
    engines = [engine_for(spec, config) for spec in specs]
    files = list(files_under(options.paths, ".air", ".wast"))
    report = VerdictReport(options.json)
    with progress("testing", len(files)) as advance:
        for file in files:
            report.check_file(file, engines)
            advance()
    return report.finish()
