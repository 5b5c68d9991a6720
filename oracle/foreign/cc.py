"""Any C compiler: build our export as a shared library."""

import shlex
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from assay.oracle.foreign.crashes import Rejected, run_tool
from assay.oracle.foreign.processors import processor
from assay.oracle.foreign.reached import CODE
from assay.runtime.processes import run_command

_SECONDS = 120
# It has something for each sanitiser to check, so that it needs the sanitiser's runtime.
_PROBE = "#include <math.h>\nint probe(int *x, int y) { return *x / y; }\n"
_LOAD = "import ctypes, sys\ntry: ctypes.CDLL(sys.argv[1])\nexcept OSError as error: sys.exit(str(error))"


def with_flags(command: str, level: int, cpu: str) -> list[str]:
    """Our flags follow the command, which may be a wrapper such as `ccache gcc`. Its own `-O` wins."""
    words, (name, features) = shlex.split(command), processor(cpu)
    if not any(word.startswith("-O") for word in words):
        words.append(f"-O{level}")
    words += [f"-march={name}"] * bool(name) + [
        f"-m{'no-' * (not on)}{each}" for each, on in features.items()
    ]
    return [*words, "-std=c11", "-ffp-contract=off"]


def build(source: str, words: Sequence[str], folder: Path) -> Path:
    path, library = folder / "module.c", folder / CODE
    path.write_text(source)
    said = run_tool([*words, "-shared", "-fPIC", "-o", str(library), str(path), "-lm"], _SECONDS, folder)
    if not library.exists():
        raise Rejected(said or f"{words[0]} made no library")
    return library


@cache
def version(command: str) -> str:
    return run_command([*shlex.split(command), "--version"], _SECONDS)[1].partition("\n")[0]


def _probe(command: str) -> None:
    """The library is loaded in another process, because a sanitiser's runtime may end that."""
    with tempfile.TemporaryDirectory(prefix="assay-") as folder:
        library = build(_PROBE, with_flags(command, 0, ""), Path(folder))
        code, said = run_command([sys.executable, "-I", "-S", "-c", _LOAD, str(library)], _SECONDS)
        if code != 0:
            raise Rejected(
                said.replace(f"{folder}/", "") or f"loading it ended the process with status {code}"
            )


@cache
def usable_command(command: str) -> str:
    """The command, with what a sanitiser needs in order to fail a run. Raises `Rejected` if it cannot work.

    By default a sanitiser only prints and goes on, and clang links no runtime into a shared library.
    """
    words = shlex.split(command)
    sanitises = any(word.startswith("-fsanitize=") for word in words)
    if sanitises and not any("sanitize-recover" in word for word in words):
        words.append("-fno-sanitize-recover=all")
    try:
        _probe(shlex.join(words))
    except Rejected as error:
        if not sanitises:
            raise
        words.append("-fsanitize-trap=undefined")
        try:
            _probe(shlex.join(words))
        except Rejected:
            raise error from None
    return shlex.join(words)
