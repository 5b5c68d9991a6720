"""`assay fmt`: give modules the standard layout, in place.

A file never changes its format, so of WebAssembly the translation is printed.
"""

import argparse
import errno
import os
import sys

from assay.bridges.formatting import standard_layout
from assay.bridges.loading import Format, read_source
from assay.cli.arguments import files_under
from assay.cli.common import Exit, add_json_flag, diagnostic_json, note, print_json, refuse
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.files import write_atomically


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="a module to rewrite, a folder of .air files, or - to go from standard input to output;"
        " WebAssembly is left as it is, and its translation is printed",
    )
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if a file would change")
    add_json_flag(parser)


def _format(path: str, options: argparse.Namespace) -> dict[str, object]:
    source = read_source(path)
    formatted = standard_layout(source)
    ours = source.format in (Format.AIR, Format.JSON)
    entry: dict[str, object] = {"path": path, "changed": ours and formatted != source.data}
    if options.check:
        if entry["changed"] and not options.json:
            print(f"would reformat {source.name}")
    elif not ours or path == "-" or not os.path.isfile(path):  # a pipe cannot be rewritten either
        if options.json:
            entry["text"] = formatted.decode()
        else:
            sys.stdout.flush()
            sys.stdout.buffer.write(formatted)
    elif entry["changed"]:
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        write_atomically(path, formatted)
        note(f"reformatted {path}")
    return entry


def run(options: argparse.Namespace) -> int:
    files = []
    diagnostics: list[Diagnostic] = []
    unwritten = False
    for path in files_under(options.files, ".air"):
        try:
            files.append(_format(path, options))
        except InvalidInput as error:
            diagnostics += error.diagnostics
            refuse(error, as_json=False)
        except OSError as error:
            if isinstance(error, BrokenPipeError):
                raise
            unwritten = True
            note(f"error: {path} is unchanged, since it cannot be written: {error.strerror}")
    if options.json:
        print_json({"files": files, "diagnostics": list(map(diagnostic_json, diagnostics))})
    if diagnostics or unwritten or not files:
        return Exit.INVALID if diagnostics else Exit.CANNOT
    return Exit.FAILED if options.check and any(each["changed"] for each in files) else Exit.OK
