"""CrossHair confirms the concrete algebra, and a bug planted in it fails a contract."""

import pytest

from assay.proofs.contracts.confirm import confirm
from assay.proofs.report import Verdict
from assay.runtime.processes import run_jobs
from assay.spec.interpreter.access import checker
from assay.spec.semantics import concrete
from tests.support import need_module


def verdict_of(contract, primitive=None, bug=None, seconds=120):
    need_module("crosshair", "pip install crosshair-tool")

    def job():  # in a process of its own, which takes the bug with it
        if bug:
            setattr(concrete.Concrete, primitive, bug)
            concrete.evaluator.cache_clear()
            checker.cache_clear()
        return confirm(contract, seconds)

    ((_, report),) = run_jobs([job], 1)
    return report.verdict


def test_a_contract_is_confirmed():
    assert verdict_of("bounds_checks") is Verdict.PROVED


def test_what_is_not_confirmed_over_all_paths_is_unknown():
    assert verdict_of("product_overflow", seconds=0.01) is Verdict.UNKNOWN


@pytest.mark.parametrize(
    ("contract", "primitive", "bug"),
    [
        (
            "signedness",
            "signed",
            lambda self, x, w: concrete.Code(f"({{0}} - {1 << w} if {{0}} > {1 << w - 1} else {{0}})", x),
        ),
        (
            "wrapping",
            "plus",
            lambda self, x, y: concrete.Code("({0} + {1} + (1 if {0} == 0x123456789ABCDEF else 0))", x, y),
        ),
        (
            "signed_division",
            "quotient",
            lambda self, x, y: concrete.Code("(0 if {1} == 0 else {0} // {1})", x, y),
        ),
    ],
)
def test_a_planted_bug_is_refuted(contract, primitive, bug):
    assert verdict_of(contract, primitive, bug) is Verdict.REFUTED
