"""`assay check`: parse and verify modules."""

import argparse

from assay.cli.common import Exit, add_json_flag, diagnostic_json, print_json, show_diagnostic
from assay.loading import load_module
from assay.spec.diagnostics import counted
from assay.spec.errors import Diagnostic, InvalidInput


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help="a module, or - for standard input")
    add_json_flag(parser)


def run(options: argparse.Namespace) -> int:
    files = []
    diagnostics: list[Diagnostic] = []
    for path in options.files:
        found: tuple[Diagnostic, ...] = ()
        try:
            load_module(path)
        except InvalidInput as error:
            found = error.diagnostics
        for diagnostic in found:
            show_diagnostic(diagnostic)
        files.append({"path": path, "valid": not found})
        diagnostics += found
    invalid = sum(not each["valid"] for each in files)
    if options.json:
        print_json({"files": files, "diagnostics": list(map(diagnostic_json, diagnostics))})
    elif not invalid:
        print(f"{counted(len(files), 'module')} valid")
    return Exit.INVALID if invalid else Exit.OK
