"""`assay check`: parse and verify modules, and warn of checks that always fail."""

import argparse

from assay.bridges.loading import load_module
from assay.cli.arguments import files_under
from assay.cli.common import Exit, add_json_flag, diagnostic_json, note, print_json, show_diagnostic
from assay.spec.diagnostics import counted
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="a module, a folder of .air files, or - for standard input"
    )
    add_json_flag(parser)


def _warnings(module: Module) -> list[Diagnostic]:
    from assay.fastimpl.compiler import failing_checks

    return [
        Diagnostic(
            "always-fails",
            f"in @{spell_name(each.function)}, this always fails and traps `{each.check}`: {each.reason}",
            each.location,
        )
        for each in failing_checks(module)
    ]


def run(options: argparse.Namespace) -> int:
    files = []
    diagnostics: list[Diagnostic] = []
    warnings: list[Diagnostic] = []
    for path in files_under(options.files, ".air"):
        found: tuple[Diagnostic, ...] = ()
        try:
            for warning in _warnings(load_module(path)):
                where = f"{warning.location}: " if warning.location else ""
                note(f"{where}warning[{warning.code}]: {warning.message}")
                warnings.append(warning)
        except InvalidInput as error:
            found = error.diagnostics
        for diagnostic in found:
            show_diagnostic(diagnostic)
        files.append({"path": path, "valid": not found})
        diagnostics += found
    invalid = sum(not each["valid"] for each in files)
    if options.json:
        found_json, warnings_json = (list(map(diagnostic_json, each)) for each in (diagnostics, warnings))
        print_json({"files": files, "diagnostics": found_json, "warnings": warnings_json})
    elif files and not invalid:
        print(f"{counted(len(files), 'module')} valid")
    return Exit.INVALID if invalid else Exit.OK if files else Exit.CANNOT
