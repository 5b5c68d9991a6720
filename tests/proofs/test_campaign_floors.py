"""A campaign fails when the prover decides nothing."""

import pytest

from assay.proofs.core.solving.solver import Answer, Solver, Status
from assay.proofs.equiv import validate
from assay.proofs.report import Kind, Report, Verdict
from tests.campaigns import function_mutants, symbolic_agreement, validate_passes


@pytest.mark.parametrize("campaign", [function_mutants, validate_passes, symbolic_agreement])
def test_a_campaign_passes_only_while_the_prover_answers(campaign, monkeypatch):
    assert not campaign.main(2, 0, 8)
    for user in (function_mutants, validate):
        monkeypatch.setattr(user, "compare", lambda *_: Report("f", Kind.FUNCTION, Verdict.UNKNOWN))
    monkeypatch.setattr(Solver, "ask", lambda *_: Answer(Status.UNKNOWN))
    assert campaign.main(2, 0, 8)
