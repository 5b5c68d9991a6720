"""Verifying a whole module, in either stage."""

from assay.spec.diagnostics import Reporter
from assay.spec.ir.module import Module
from assay.spec.verify.assertions import check_runs
from assay.spec.verify.definitions import check_definitions
from assay.spec.verify.function import check_function


def verify(module: Module) -> None:
    """Raises `InvalidInput`."""
    reporter = Reporter()
    check_definitions(module, reporter)
    reporter.finish()  # the other checks rely on sound signatures and regions
    for function in module.functions.values():
        if not function.external:
            check_function(module, function, reporter)
    check_runs(module, reporter)
    reporter.finish()
