"""The `assay` command.

The subcommand NAME lives in `commands/NAME.py`, which has `configure(parser)` and `run(options)`.
Only the one that is asked for is imported.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence

from assay.cli.arguments import Parser
from assay.cli.common import guarded

COMMANDS = {
    "run": "run one call, a WebAssembly program, or a file's assertions",
    "test": "check assertions on several engines",
    "check": "parse and verify modules",
    "fmt": "format modules",
    "ops": "show the opcode table",
    "compile": "compile a module and show a stage of it",
    "prove": "prove rewrite rules",
    "equiv": "check that one module's functions refine another's",
    "certify": "prove that the machine code of each function refines its IR",
    "gen": "write generated programs with their expected outcomes",
    "fuzz": "compare engines on generated programs",
    "reduce": "shrink a failing program",
    "replay": "run a finding again",
    "export": "translate a module to LLVM IR, C, WebAssembly or JSON",
    "conform": "grade an implementation with the conformance suite",
    "adapter": "serve the interpreter over the adapter protocol",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"assay {version('assay-ir')}")
        parser.exit()


def command_parser(name: str) -> Parser:
    parser = Parser(prog=f"assay {name}", description=COMMANDS[name])
    command = importlib.import_module(f"assay.cli.commands.{name}")
    command.configure(parser)
    parser.set_defaults(handler=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    top = Parser(prog="assay", description="An executable specification, and compilers held to it.")
    top.add_argument("--version", action=_Version, nargs=0, help="show the version")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    options = command_parser(top.parse_args(words[:1]).command).parse(words[1:])
    return guarded(options.handler, options)
