"""Where the text that a command makes goes."""

import argparse
import os
import sys
from collections.abc import Callable

from assay.cli.common import usage_error
from assay.spec.files import write_atomically


def refuse_overwriting(source: str, output: str | None) -> None:
    if not output or "-" in (source, output):
        return
    if os.path.isfile(source) and os.path.isfile(output) and os.path.samefile(source, output):
        raise usage_error(f"{output} is the input, and would be overwritten")


def deliver(
    text: str, options: argparse.Namespace, convert: Callable[[str], bytes] | None = None
) -> dict[str, object]:
    """To the file of `-o`, converted, or else as it is. The result is its part of the JSON report."""
    if options.output not in (None, "-"):
        write_atomically(options.output, convert(text) if convert else text)
        return {"paths": [options.output]}
    if not options.json:
        sys.stdout.write(text)
    return {"paths": [], "text": text}
