"""The JIT's configuration, as the commands that run code choose it."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from assay.fastimpl.config import Config


def add_jit_flags(parser: argparse.ArgumentParser) -> None:
    pass


def jit_config(options: argparse.Namespace) -> Config | None:
    return None
