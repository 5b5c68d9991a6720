"""Whether a short campaign finds each known wrong rule, names it, and reduces it to a few instructions.

    python -m tests.campaigns.wrong_rules [--time 6s] [--seed N] [--jobs N] [NAME...]

Each rule is alone in its file, and the command is run as a user would run it.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from assay.fastimpl.rewrite.library import load_rules
from tests.support import KNOWN_MISCOMPILES, command

MOST_INSTRUCTIONS = 10
# These add only poison or undefined behaviour, which machine code need not show.
MAY_BE_MISSED = {"llvm_21242", "llvm_23757", "llvm_112666", "llvm_60906"}


def attempt(rule, flags, folder):
    """Whether it went as it must, and a line of the table."""
    path = folder / f"{rule.name}.rules"
    path.write_text(rule.source)
    started = time.monotonic()
    result = command(
        "assay", "fuzz", "--rules", path, "--unproved", "--out", folder / rule.name, "--json", *flags
    )
    report, seconds = json.loads(result.stdout), time.monotonic() - started
    own = [each for each in report["findings"] if each["rule"] == rule.name]
    line = f"{rule.name:18} {seconds:5.1f} s {report['programs']:5} programs  "
    if not own:
        return rule.name in MAY_BE_MISSED and not report["findings"], line + "missed"
    found = own[0]
    replays = command("assay", "replay", found["path"]).returncode == 1
    line += f"found at {found['seconds']:.1f} s, {found['count']} times; {found['instructions']} instructions"
    line += f"; {found['kind']}" + "; does not replay" * (not replays)
    alone = len(report["findings"]) == 1
    return replays and alone and found["instructions"] <= MOST_INSTRUCTIONS, line + "; not alone" * (
        not alone
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--time", default="6s")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--jobs", default="1")
    options = parser.parse_args()
    flags = ["--time", options.time, "--seed", options.seed, "--jobs", options.jobs]
    rules = [
        each
        for each in load_rules(KNOWN_MISCOMPILES / "wrong.rules")
        if each.name in (options.names or [each.name])
    ]
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for rule in rules:
            passed, line = attempt(rule, flags, Path(folder))
            failed += not passed
            print(line + "  FAILED" * (not passed), flush=True)
    print(f"{len(rules) - failed} of {len(rules)} as required")
    return 1 if failed or not rules else 0


if __name__ == "__main__":
    sys.exit(main())
