"""Certifying a campaign's program, which finds what only a rare input shows."""

from typing import NamedTuple

from assay.oracle.generate.expect import Case, Generated
from assay.oracle.triage.oracles import Failure, Kind, Subject
from assay.proofs.certify.image import certify_image
from assay.proofs.report import Verdict
from assay.spec.text.parser import parse_module

_UNROLL = 3


class Certified(NamedTuple):
    """If it is refuted, the program with the counterexample as its one run, and how that fails."""

    verdict: Verdict
    found: tuple[Case, Failure] | None = None


def certify_case(subject: Subject, case: Case, seconds: float) -> Certified:
    """The verdict on the function that the first run calls."""
    module, features = case.module, subject.config.options.features
    report = certify_image(
        module,
        subject.image(module),
        case.runs[0].function,
        seconds,
        unroll=_UNROLL,
        features=features,
        config=subject.config,
    )
    if (example := report.counterexample) is None:
        return Certified(report.verdict)
    failing = parse_module(example.program, "<counterexample>")
    case = Generated(failing, failing.runs).case()
    seen = Failure(Kind.WRONG_OUTCOME, f"certification: expected {example.source}, got {example.target}")
    return Certified(report.verdict, (case, subject.check(case).failure or seen))
