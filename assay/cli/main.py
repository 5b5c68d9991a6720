"""The `assay` command.

The subcommand NAME lives in `JOB/NAME.py`, which has `configure(parser)` and `run(options)`.
Only the one that is asked for is imported.
"""

import importlib
import os
import sys
from argparse import RawDescriptionHelpFormatter
from collections.abc import Sequence

from assay.cli.arguments import Parser
from assay.cli.common import Exit, guarded
from assay.spec.diagnostics import closest

COMMANDS = {
    "run": ("running", "run one call, a WebAssembly program, or a file's assertions"),
    "test": ("running", "check assertions on several engines"),
    "check": ("modules", "parse and verify modules"),
    "fmt": ("modules", "format modules"),
    "ops": ("modules", "show the opcode table"),
    "compile": ("modules", "compile a module and show a stage of it"),
    "prove": ("proving", "prove rewrite rules"),
    "harvest": ("proving", "find and prove rules that would make modules cheaper"),
    "equiv": ("proving", "check that one module's functions refine another's"),
    "certify": ("proving", "prove that the machine code of each function refines its IR"),
    "gen": ("fuzzing", "write generated programs with their expected outcomes"),
    "fuzz": ("fuzzing", "compare engines on generated programs"),
    "reduce": ("fuzzing", "shrink a failing program"),
    "replay": ("fuzzing", "run a finding again"),
    "export": ("modules", "translate a module to LLVM IR, C, WebAssembly or JSON"),
    "conform": ("running", "grade an implementation with the conformance suite"),
    "adapter": ("running", "serve the interpreter over the adapter protocol"),
}


def command_parser(name: str) -> Parser:
    job, summary = COMMANDS[name]
    parser = Parser(prog=f"assay {name}", description=summary)
    command = importlib.import_module(f"assay.cli.{job}.{name}")
    command.configure(parser)
    parser.set_defaults(handler=command.run)
    return parser


def _overview() -> Parser:
    listed = "".join(f"\n  {name:9} {summary}" for name, (_, summary) in COMMANDS.items())
    parser = Parser(
        prog="assay",
        usage="assay COMMAND ...",
        description=f"An executable specification, and compilers held to it.\n\ncommands:{listed}",
        epilog="`assay COMMAND --help` describes one. `spec-run` says what a program means, and why.",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_version_flag()
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words:
        _overview().print_help(sys.stderr)
        return Exit.INVALID
    name, *rest = [*words[1:2], "--help"] if words[0] == "help" else words
    if name not in COMMANDS:
        overview = _overview()
        if name.startswith("-"):
            overview.parse([name])
        guess = f"assay run {name}" if os.path.isfile(name) else closest(name, COMMANDS)
        overview.error(f"there is no command `{name}`", guess)
    options = command_parser(name).parse(rest)
    return guarded(options.handler, options)
