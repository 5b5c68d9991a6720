"""The programs, and their builds.

Each has an entry `run(i32) -> i64`, and states the call to time and its result: an IR program in its
last assertion, and a C program as `run(N) => RESULT` in its opening comment. A line that says only
`held out` marks one that nobody looks at while tuning the compiler. A C program from outside may
have a line `with: WORDS`, of more sources and flags for clang.
"""

import hashlib
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from assay.bridges.loading import load_module
from assay.spec.errors import ToolError
from assay.spec.ir.module import Module

HERE = Path(__file__).resolve().parent
BUILDS = HERE.parent.parent / "build" / "bench"
ENTRY = "run"

_FLAGS = ("-O2", "-ffp-contract=off", "-fno-math-errno")
_WASM = (
    "--target=wasm32-wasi",
    "-nostartfiles",
    f"-Wl,--no-entry,--export={ENTRY},--strip-debug,-z,stack-size=1048576",
)
_NATIVE = ("-shared", "-fPIC", "-fno-semantic-interposition", "-Wl,-Bsymbolic")


def _built(source: Path, suffix: str, flags: tuple[str, ...]) -> Path:
    """Builds again only if the source, the header, the flags or the compiler have changed."""
    clang = shutil.which("clang")
    if clang is None:
        raise ToolError("the C programs need: apt-get install clang lld wasi-libc libclang-rt-14-dev-wasm32")
    target = BUILDS / f"{source.stem}{suffix}"
    stated = re.search(r"^ *with:(.*)$", source.read_text(), re.MULTILINE)
    more = shlex.split(stated[1]) if stated else []
    stamp = target.with_name(f"{target.name}.stamp")
    inputs = (
        source.read_bytes(),
        (HERE / "c" / "bench.h").read_bytes(),
        _FLAGS,
        flags,
        Path(clang).stat().st_mtime,
    )
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()
    if not (target.exists() and stamp.exists() and stamp.read_text() == digest):
        BUILDS.mkdir(parents=True, exist_ok=True)
        words = [clang, *_FLAGS, *flags, source, *more, "-o", target]
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode:
            raise ToolError(f"clang cannot build {source}:\n{done.stderr}")
        stamp.write_text(digest)
    return target


@dataclass(frozen=True)
class Benchmark:
    source: Path

    @property
    def name(self) -> str:
        return self.source.stem

    @property
    def is_c(self) -> bool:
        return self.source.suffix == ".c"

    @property
    def held_out(self) -> bool:
        return re.search(r"^[; ]*held out$", self.source.read_text(), re.MULTILINE) is not None

    @cached_property
    def wasm(self) -> Path:
        return _built(self.source, ".wasm", _WASM + ("-msimd128",) * (self.source.parent.name == "simd"))

    @cached_property
    def library(self) -> Path:
        return _built(self.source, ".so", _NATIVE)

    @cached_property
    def module(self) -> Module:
        return load_module(self.wasm if self.is_c else self.source)

    @cached_property
    def call(self) -> tuple[int, int]:
        """The argument, and the result as a bit pattern."""
        if self.is_c:
            stated = re.search(rf"{ENTRY}\((\d+)\) => (0x\w+)", self.source.read_text())
            assert stated is not None
            return int(stated[1]), int(stated[2], 16)
        run = self.module.runs[-1]
        assert run.function == ENTRY and run.expected is not None
        (argument,), (result,) = run.args, run.expected.values
        assert isinstance(argument, int) and isinstance(result, int)
        return argument, result


def benchmarks() -> list[Benchmark]:
    return [Benchmark(path) for path in (*sorted(HERE.glob("c/*.c")), *sorted(HERE.glob("ir/*.air")))]


def indirect_benchmarks() -> list[Benchmark]:
    """Programs whose time goes to indirect calls. They compare only the tracing tier with the JIT."""
    return [Benchmark(path) for path in sorted(HERE.glob("indirect/*.c"))]


def simd_benchmarks() -> list[Benchmark]:
    """Programs that are built with WebAssembly's SIMD. They compare only the JIT with wasmtime."""
    return [Benchmark(path) for path in sorted(HERE.glob("simd/*.c"))]
