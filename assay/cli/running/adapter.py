"""`assay adapter`: the interpreter behind the adapter protocol."""

import argparse
import sys

from assay.cli.common import Exit
from assay.oracle.adapter.server import serve


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=("text", "json"), default="text", help="how it asks for modules (default: text)"
    )


def run(options: argparse.Namespace) -> int:
    for answer in serve(sys.stdin.buffer, options.format):
        print(answer, flush=True)
    return Exit.OK
