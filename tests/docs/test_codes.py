"""The manual lists exactly the diagnostic codes that the source can give."""

import re

from assay.bridges.wasm.refusal import Cause
from assay.bridges.wasm.text import SYNTAX
from assay.spec.diagnostics import CODES
from tests.support import ROOT

RAISED = re.compile(r'(?:Diagnostic|Fault|RuleError)\(\s*"([a-z-]+)"')


def test_every_diagnostic_code_is_in_the_manual():
    raised = {*CODES, *Cause, SYNTAX}
    for package in ("assay", "oracle", "proofs", "fastimpl", "spec"):
        for path in (ROOT / package).rglob("*.py"):
            raised.update(RAISED.findall(path.read_text()))
    page = (ROOT / "docs" / "reference" / "diagnostics.md").read_text()
    assert set(re.findall(r"\| `([a-z-]+)` \|", page)) == raised
