"""Where the text that a command makes goes."""

import argparse
import sys
from collections.abc import Callable

from assay.spec.files import write_atomically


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
