"""What tests in every folder share."""

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from assay.cli.main import main

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
KNOWN_MISCOMPILES = ROOT / "tests" / "known-miscompiles"
OWN_ADAPTER = shlex.join([os.path.join(os.path.dirname(sys.executable), "assay"), "adapter"])

native_only = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="the host is not x86-64 Linux"
)


def shared(name):
    """Outside test files, which are not part of the repository."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"the outside test files in ../shared/{name} are absent")
    return path


def need(present, what, install):
    if not present:
        pytest.skip(f"{what} is missing; install it with: {install}")


def need_tool(name, install):
    need(shutil.which(name), name, install)
    return shutil.which(name)


def need_module(name, install):
    need(importlib.util.find_spec(name), name, install)


def command_here(capsys, *words):
    """Run `assay` in this process. Gives the exit code, standard output and standard error."""
    try:
        code = main(list(map(str, words)))
    except SystemExit as stop:
        code = stop.code
    return code, *capsys.readouterr()


def command(program, *args, **options):
    """Run `assay` or `spec-run` as a user would."""
    options.setdefault("cwd", ROOT)
    options.setdefault("timeout", 240)
    path = os.path.join(os.path.dirname(sys.executable), program)
    return subprocess.run([path, *map(str, args)], capture_output=True, text=True, **options)
