"""Any C compiler: build our export as a shared library, and load it."""

import ctypes
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path

from assay.oracle.export.c import export_c
from assay.oracle.foreign.instance import Loaded, Rejected
from assay.oracle.foreign.native import NativeExport
from assay.spec.ir.module import Module

_SECONDS = 120


def build(source: str, command: str, level: int, folder: Path) -> Path:
    """Our flags follow the command, which may be a wrapper such as `ccache gcc`. Its own `-O` wins."""
    words = shlex.split(command)
    program = words[0]
    path, library = folder / "module.c", folder / "module.so"
    path.write_text(source)
    if not any(word.startswith("-O") for word in words):
        words.append(f"-O{level}")
    words += ["-std=c11", "-ffp-contract=off", "-shared", "-fPIC"]
    try:
        done = subprocess.run(
            [*words, "-o", str(library), str(path), "-lm"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Rejected(f"{program} took more than {_SECONDS} seconds") from None
    if done.returncode or not library.exists():
        said = done.stderr.decode(errors="replace").replace(f"{folder}/", "").strip()
        raise Rejected(said or f"{program} ended with status {done.returncode}, and made no library")
    return library


def loader(module: Module, level: int, command: str, folder: Path) -> Callable[[], Loaded]:
    path = build(export_c(module), command, level, folder)

    def load() -> Loaded:
        try:
            library = ctypes.CDLL(str(path))
        except OSError as error:
            raise Rejected(str(error).replace(f"{folder}/", "")) from None
        return NativeExport(module, lambda name: ctypes.addressof(ctypes.c_char.in_dll(library, name)))

    return load
