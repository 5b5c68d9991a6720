"""The shape of the source. `make lint` checks the layers."""

import graphlib
import shutil
import subprocess
import sys

import grimp

from tests.support import ROOT


def test_no_files_import_each_other_in_a_circle():
    """Imports for type checking, and those inside functions, count."""
    graph = grimp.build_graph("assay", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "assay.spec.ir.graph" in imports["assay.fastimpl.linear.emit"]
    graphlib.TopologicalSorter(imports).prepare()


def test_embedding_the_jit_loads_nothing_that_tests_or_proves():
    call = "assay.jit(assay.load('examples/control.air'))['factorial'](5)"
    script = f"import assay, sys; {call}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    layers = {name.split(".")[1] for name in loaded if name.startswith("assay.")}
    assert layers == {"api", "bridges", "fastimpl", "lowering", "runtime", "spec"}


def test_the_build_digest_follows_a_change_to_any_layer(tmp_path):
    shutil.copytree(ROOT / "assay", tmp_path / "assay", ignore=shutil.ignore_patterns("__pycache__", "cases"))
    words = [sys.executable, "-B", "-c", "from assay.spec.build import build_digest; print(build_digest())"]
    digests = {subprocess.check_output(words, cwd=folder) for folder in (ROOT, tmp_path)}
    assert len(digests) == 1
    for name in ("spec/semantics/ieee.py", "fastimpl/rules/bits.rules", "proofs/cache.py"):
        with open(tmp_path / "assay" / name, "a") as file:
            file.write("\n")
        digests.add(subprocess.check_output(words, cwd=tmp_path))
    assert len(digests) == 4
