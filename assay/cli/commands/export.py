"""`assay export`: a module in another language, with the same meaning."""

import argparse
import importlib.util
import os
import sys

from assay.cli.common import Exit, usage_error
from assay.loading import load_module
from assay.spec.errors import ToolError
from assay.spec.files import write_atomically


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a module, or - for standard input")
    parser.add_argument("--to", required=True, choices=("llvm", "c", "wasm", "json"), help="the target")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="where to write (default: standard output); WebAssembly is text unless OUT ends in .wasm",
    )


def _binary(text: str) -> bytes:
    if importlib.util.find_spec("wasmtime") is None:
        raise ToolError("writing binary WebAssembly needs wasmtime; install it with: pip install wasmtime")
    import wasmtime

    return bytes(wasmtime.wat2wasm(text))


def run(options: argparse.Namespace) -> int:
    module = load_module(options.file)
    paths = options.file, options.output
    if all(path not in (None, "-") and os.path.isfile(path) for path in paths) and os.path.samefile(*paths):
        raise usage_error(f"{options.output} is the input, which the export would replace")
    if options.to == "json":
        from assay.spec.json_form.writer import print_json_form

        text = print_json_form(module)
    else:
        from assay.oracle.export.targets import TARGETS

        text = TARGETS[options.to].export(module)
    if options.output in (None, "-"):
        sys.stdout.write(text)
    else:
        binary = options.to == "wasm" and options.output.lower().endswith(".wasm")
        write_atomically(options.output, _binary(text) if binary else text)
    return Exit.OK
