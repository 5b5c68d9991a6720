"""Any C compiler: build our export as a shared library, and load it."""

import ctypes
import shlex
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from assay.bridges.c.export import export_c
from assay.oracle.foreign.instance import Loaded, Rejected
from assay.oracle.foreign.native import NativeExport
from assay.runtime.processes import run_command
from assay.spec.ir.module import Module

_SECONDS = 120
# It has something for each sanitiser to check, so that it needs the sanitiser's runtime.
_PROBE = "#include <math.h>\nint probe(int *x, int y) { return *x / y; }\n"
_LOAD = "import ctypes, sys\ntry: ctypes.CDLL(sys.argv[1])\nexcept OSError as error: sys.exit(str(error))"


def build(source: str, command: str, level: int, folder: Path) -> Path:
    """Our flags follow the command, which may be a wrapper such as `ccache gcc`. Its own `-O` wins."""
    words = shlex.split(command)
    program = words[0]
    path, library = folder / "module.c", folder / "module.so"
    path.write_text(source)
    if not any(word.startswith("-O") for word in words):
        words.append(f"-O{level}")
    words += ["-std=c11", "-ffp-contract=off", "-shared", "-fPIC"]
    code, said = run_command([*words, "-o", str(library), str(path), "-lm"], _SECONDS)
    if code is None:
        raise Rejected(f"{program} took more than {_SECONDS} seconds")
    if code or not library.exists():
        raise Rejected(
            said.replace(f"{folder}/", "") or f"{program} ended with status {code}, and made no library"
        )
    return library


def _probe(command: str, level: int) -> None:
    """The library is loaded in another process, because a sanitiser's runtime may end that."""
    with tempfile.TemporaryDirectory(prefix="assay-") as folder:
        library = build(_PROBE, command, level, Path(folder))
        code, said = run_command([sys.executable, "-I", "-S", "-c", _LOAD, str(library)], _SECONDS)
        if code != 0:
            raise Rejected(
                said.replace(f"{folder}/", "") or f"loading it ended the process with status {code}"
            )


def usable_command(command: str, level: int) -> str:
    """The command, with what a sanitiser needs in order to fail a run. Raises `Rejected` if it cannot work.

    By default a sanitiser only prints and goes on, and clang links no runtime into a shared library.
    """
    words = shlex.split(command)
    sanitises = any(word.startswith("-fsanitize=") for word in words)
    if sanitises and not any("sanitize-recover" in word for word in words):
        words.append("-fno-sanitize-recover=all")
    try:
        _probe(shlex.join(words), level)
    except Rejected as error:
        if not sanitises:
            raise
        words.append("-fsanitize-trap=undefined")
        try:
            _probe(shlex.join(words), level)
        except Rejected:
            raise error from None
    return shlex.join(words)


def loader(module: Module, level: int, command: str, folder: Path) -> Callable[[], Loaded]:
    path = build(export_c(module), command, level, folder)

    def load() -> Loaded:
        try:
            library = ctypes.CDLL(str(path))
        except OSError as error:
            raise Rejected(str(error).replace(f"{folder}/", "")) from None
        return NativeExport(module, lambda name: ctypes.addressof(ctypes.c_char.in_dll(library, name)))

    return load
