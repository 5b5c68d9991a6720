"""Builds the hot modules with mypyc, where a C compiler is present. `pyproject.toml` has all the rest.

An editable install stays plain, and so does any install with ASSAY_PLAIN=1 or whose C compiler fails.
"""

import ast
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import CCompilerError

# In these folders every module is compiled, but for those listed after them.
COMPILED = (
    "spec/ir",
    "spec/ops/opcode.py",
    "spec/ops/table.py",
    "spec/ops/variants.py",
    "spec/verify",
    "spec/interpreter",
    "spec/semantics/ieee.py",
    "refimpl",
    "oracle/generate",
    "oracle/allocation",
    "lowering",
    "bridges/wasm/binary",
    "bridges/wasm/translate",
    "fastimpl/analysis",
    "fastimpl/passes",
    "fastimpl/linear",
    "fastimpl/x86",
    "fastimpl/tiers",
    "fastimpl/trace",
    "fastimpl/rewrite/graph_view.py",
)
PLAIN = (  # mostly, these subclass what is not compiled, or are subclassed by it
    "spec/interpreter/explain.py",
    "spec/interpreter/marshalling.py",
    "spec/interpreter/program.py",  # see `must_stop`
    "spec/interpreter/values.py",
    "spec/interpreter/watch.py",
    "fastimpl/analysis/transfer.py",  # the prover runs it on z3's terms
    "fastimpl/trace/report.py",
    "fastimpl/trace/image.py",
    "fastimpl/x86/listing.py",
)
LAYERS = ("spec", "lowering", "bridges", "refimpl", "fastimpl", "runtime", "proofs", "oracle")
STAGE = Path("build", "mypyc")


def _is_constant(target: ast.expr) -> bool:
    return isinstance(target, ast.Name) and target.id.isupper() and target.id != "T"


def with_final_constants(source: str) -> str:
    """mypyc looks a global up in a dictionary at each use, unless it is `Final`. Lines keep their numbers."""
    lines, statements = source.splitlines(), ast.parse(source).body
    for node in statements:
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        match node:
            case ast.Assign([target]) if _is_constant(target):
                lines[first] = lines[first].replace(" = ", ": Final = ", 1)
            case ast.AnnAssign(target, annotation) if _is_constant(target) and "Final" not in ast.unparse(
                annotation
            ):
                lines[first] = lines[first].replace(": ", ": Final[", 1).replace(" = ", "] = ", 1)
            case ast.Assign([ast.Tuple(targets)], value) if all(map(_is_constant, targets)):
                whole = ast.unparse(value) if isinstance(value, ast.Tuple) else f"list({ast.unparse(value)})"
                parts = (
                    f"{ast.unparse(each)}: Final = _line{first}[{at}]" for at, each in enumerate(targets)
                )
                lines[first : last + 1] = [
                    "; ".join((f"_line{first} = {whole}", *parts)),
                    *[""] * (last - first),
                ]
    start = next(node for node in statements[1:] if getattr(node, "module", "") != "__future__").lineno - 2
    lines[start] += "from typing import Final"  # the blank line before the first statement
    return "\n".join(lines) + "\n"


def extensions() -> list[Extension]:
    from mypyc.build import mypycify

    root = STAGE / "assay"
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree("assay", root, ignore=shutil.ignore_patterns(*LAYERS, "__pycache__"))
    for layer in LAYERS:
        shutil.copytree(layer, root / layer, ignore=shutil.ignore_patterns("__pycache__", "cases"))
    chosen = [path for name in COMPILED for path in (root / name, *sorted((root / name).rglob("*.py")))]
    paths = [
        str(path)
        for path in chosen
        if path.suffix == ".py" and path.name != "__init__.py" and str(path.relative_to(root)) not in PLAIN
        if b"cached_property" not in path.read_bytes()  # which mypyc would compute at every use
    ]
    for path in map(Path, paths):
        path.write_text(with_final_constants(path.read_text(encoding="utf-8")), encoding="utf-8")
    flags = [
        "--follow-imports=silent",
        "--ignore-missing-imports",
        "--config-file=",
        f"--cache-dir={STAGE}/cache",
    ]
    built = mypycify(
        [*flags, *paths],
        opt_level="1",
        debug_level="0",
        multi_file=True,
        group_name="assay.compiled",
        target_dir=str(STAGE / "c"),
    )
    for extension in built:
        extension.include_dirs.append(str(STAGE / "c" / "assay"))
        extension.extra_compile_args = [flag for flag in extension.extra_compile_args if flag != "-Werror"]
    return built


class ParallelBuild(build_ext):
    """setuptools compiles the files of one extension in turn, and nearly all of ours are in one."""

    def build_extensions(self) -> None:
        one = self.compiler.compile

        def in_parallel(sources: list[str], **options: Any) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda source: one([source], **options)[0], sources))

        self.compiler.compile = in_parallel
        try:
            super().build_extensions()
        except CCompilerError as error:  # such as running out of memory
            self.warn(f"installing the plain build: {error}")
            self.extensions.clear()
            for path in Path(self.build_lib).rglob(f"*{sysconfig.get_config_var('EXT_SUFFIX')}"):
                path.unlink()


class BuildWithMatchers(build_py):
    def run(self) -> None:
        # An earlier build's modules would ship.
        shutil.rmtree(Path(self.build_lib, "assay"), ignore_errors=True)
        super().run()
        if not self.editable_mode:
            script = "from assay.fastimpl.rewrite.ruleset import bundle_matchers; bundle_matchers()"
            subprocess.run([sys.executable, "-B", "-c", script], cwd=self.build_lib, check=True)


def has_c_compiler() -> bool:
    """With Python's headers, which some systems keep in a package of their own."""
    command = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "")
    with tempfile.TemporaryDirectory() as folder, suppress(OSError):
        Path(folder, "probe.c").write_text("#include <Python.h>\n")
        words = [*command, "-I", sysconfig.get_path("include"), "-shared", "-fPIC", "probe.c"]
        return bool(command) and not subprocess.run(words, cwd=folder, capture_output=True).returncode
    return False


building = not {"bdist_wheel", "build", "build_ext", "install"}.isdisjoint(sys.argv)
wanted = building and not os.environ.get("ASSAY_PLAIN")
setup(
    packages=[
        "assay",
        *(f"assay.{name}" for name in find_packages("assay", exclude=[f"{each}*" for each in LAYERS])),
        *(f"assay.{name}" for name in find_packages(include=[f"{each}*" for each in LAYERS])),
    ],
    ext_modules=extensions() if wanted and has_c_compiler() else [],
    cmdclass={"build_ext": ParallelBuild, "build_py": BuildWithMatchers},
)
