"""A campaign fails when the prover decides nothing, or proves what is wrong."""

import pytest

from assay.proofs.core.solving.solver import Answer, Solver, Status
from assay.proofs.equiv import validate
from assay.proofs.report import Kind, Report, Verdict
from tests.campaigns import prover_mutants, symbolic_agreement, validate_passes


@pytest.mark.parametrize("campaign", [validate_passes, symbolic_agreement])
def test_a_campaign_passes_only_while_the_prover_answers(campaign, monkeypatch):
    assert not campaign.main(2, 0, 8)
    monkeypatch.setattr(validate, "compare", lambda *_, **__: Report("f", Kind.FUNCTION, Verdict.UNKNOWN))
    monkeypatch.setattr(Solver, "ask", lambda *_: Answer(Status.UNKNOWN))
    assert campaign.main(2, 0, 8)


def test_the_mutants_catch_a_fault_in_the_prover(capsys):
    assert prover_mutants.main("--count", "100", "--plant", "memory is not compared")
    assert "FALSE PROOF" in capsys.readouterr().out
