"""Certifying an image, with unicorn to replay counterexamples on its very bytes."""

from __future__ import annotations

from collections.abc import Collection

from assay.proofs.certify.machine.executor import Code
from assay.proofs.certify.verdict import Subject, certify
from assay.proofs.core.replay.model_run import FUEL
from assay.proofs.core.solving.solver import Query
from assay.proofs.report import Report
from assay.runtime.compiled import observe_image
from assay.spec.abi.image import FEATURES, Image
from assay.spec.ir.module import Module
from assay.spec.run.assertions import Run
from assay.spec.run.outcome import Observation

UNROLL = 8


def certify_image(
    module: Module,
    image: Image,
    name: str,
    seconds: float,
    *,
    unroll: int = UNROLL,
    features: Collection[str] = FEATURES,
    queries: list[Query] | None = None,
) -> Report:
    """The verdict on one function's entry, for a processor with these features."""

    def emulate(grown: Module, run: Run) -> Observation:
        return observe_image(grown, image, [run], "unicorn", fuel=FUEL, memory=True)[0]

    return certify(Subject(module, name, Code(image, features), emulate), unroll, seconds, queries)
