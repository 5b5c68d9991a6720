"""`assay test`: check the assertions of files on several engines."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from assay.cli.checking import check_file
from assay.cli.common import add_json_flag, progress
from assay.cli.engine_flags import add_engine_flags, engine_specs
from assay.cli.rule_flags import add_rule_flags, jit_config
from assay.cli.tally import Tally
from assay.oracle.engines.choice import BUILT_IN

_SUFFIXES = (".air", ".wast")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", help="a file, or a folder of .air and .wast files"
    )
    add_engine_flags(parser, repeatable=True)
    add_rule_flags(parser)
    add_json_flag(parser)


def _files(path: str) -> Iterator[str]:
    if path != "-" and Path(path).is_dir():
        yield from sorted(str(each) for each in Path(path).rglob("*") if each.suffix in _SUFFIXES)
    else:
        yield path


def run(options: argparse.Namespace) -> int:
    config = jit_config(options)
    engines = [spec.make(config) for spec in engine_specs(options, BUILT_IN)]
    files = [file for path in options.paths for file in _files(path)]
    tally = Tally(options.json)
    with progress("testing", len(files)) as advance:
        for file in files:
            check_file(file, engines, tally)
            advance()
    return tally.finish()
