"""The specification needs only the standard library."""

import ast
import sys

from tests.support import ROOT


def test_spec_imports_only_itself_and_the_standard_library():
    imported = set()
    for path in (ROOT / "spec").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    outside = {name for name in imported if name.split(".")[0] not in sys.stdlib_module_names}
    assert "assay.spec.ir.graph" in outside
    assert [name for name in outside if name.split(".")[:2] != ["assay", "spec"]] == []
