"""The command-line parser: argparse, with options and arguments in any order."""

import argparse
import re
from collections.abc import Sequence
from typing import Any


class Parser(argparse.ArgumentParser):
    """Takes `-7`, `-0x80`, `-1e9`, `-inf` and `-nan` as arguments, not options."""

    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a later flag shares its prefix.
        super().__init__(allow_abbrev=False, **settings)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf$|nan)")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        """A command that sets a default for `guest_args` gets there whatever follows `--`."""
        words = list(words)
        if "--" not in words:
            return self.parse_intermixed_args(words)
        if self.get_default("guest_args") is None:
            return self.parse_args(words)
        split = words.index("--")
        options = self.parse_intermixed_args(words[:split])
        options.guest_args = words[split + 1 :]
        return options
