"""`assay export`: a module in another language, with the same meaning."""

import argparse
import os

from assay.bridges.loading import load_module
from assay.bridges.wasm.text import to_binary
from assay.cli.arguments import add_output_flag
from assay.cli.common import Exit, add_json_flag, print_json, usage_error
from assay.cli.modules.output import deliver, refuse_overwriting

_SUFFIXES = {".ll": "llvm", ".c": "c", ".wat": "wasm", ".wasm": "wasm", ".json": "json"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a module, or - for standard input")
    parser.add_argument(
        "--to",
        choices=tuple(dict.fromkeys(_SUFFIXES.values())),
        help="the target; WebAssembly is text unless OUT ends in .wasm (default: as the suffix of OUT says)",
    )
    add_output_flag(parser)
    add_json_flag(parser)


def run(options: argparse.Namespace) -> int:
    suffix = os.path.splitext(options.output or "")[1].lower()
    target = options.to or _SUFFIXES.get(suffix)
    if target is None:
        raise usage_error(f"name the target with --to, or give -o a file that ends in {', '.join(_SUFFIXES)}")
    module = load_module(options.file)
    refuse_overwriting(options.file, options.output)
    if target == "json":
        from assay.spec.json_form.writer import print_json_form

        text = print_json_form(module)
    else:
        from assay.bridges.targets import TARGETS

        text = TARGETS[target].export(module)
    report = deliver(text, options, to_binary if (target, suffix) == ("wasm", ".wasm") else None)
    if options.json:
        print_json({"to": target, **report})
    return Exit.OK
