"""Certifying tiered code, piece by piece."""

import pytest

from assay.fastimpl.config import Config
from assay.fastimpl.tiers.code import TieredCode
from assay.fastimpl.tiers.thresholds import NORMAL
from assay.fastimpl.tiers.transfers import Transfers
from assay.proofs.certify.image import certify_image
from assay.proofs.report import Verdict
from assay.spec.ir.graph import Constant
from tests.campaigns.mutations import instructions_of
from tests.proofs.certify.test_calls import failure, program
from tests.proofs.loops.test_guarded import kernel
from tests.proofs.loops.test_induction import MIX, NUMBER, top_tested
from tests.proofs.pairs import function, module

LOOP = top_tested(MIX)


def tiered(source):
    return TieredCode(source, Config(), NORMAL).whole_image()


def why_not(source, image=None):
    return failure(source, image or tiered(source), Config())


def test_recursion_is_certified():
    assert certify_image(program(), tiered(program()), "f", 60).verdict is Verdict.PROVED


@pytest.mark.slow
def test_a_vectorised_loop_is_certified():
    source = kernel("a sum")
    assert certify_image(source, image := tiered(source), "f", 60).verdict is Verdict.PROVED
    assert any("paddd" in str(each) for each in instructions_of(image))


@pytest.mark.parametrize(
    ("symbol", "blamed"),
    [("baseline @f", "after"), ("@f", "from point 0"), ("@f from loop 1", "from point 1")],
)
def test_each_piece_is_proved(symbol, blamed):
    image = tiered(source := module(NUMBER, LOOP))
    assert why_not(source, image) is None
    start = next(each.offset for each in image.symbols if each.name == symbol)
    rotation = next(x for x in instructions_of(image) if x.ip >= start and str(x).startswith("ro"))
    code = bytearray(image.code)
    code[rotation.next_ip - 1] ^= 1
    assert blamed in why_not(source, image._replace(code=bytes(code)))


@pytest.mark.parametrize("point", [0, 1])
def test_a_transfer_that_passes_another_value_is_found_out_though_the_hints_agree(point, monkeypatch):
    def transfer(self, number, block, live, real=Transfers._transfer):
        real(self, number, block, [Constant(live[0].type, 0), *live[1:]] if number == point else live)

    monkeypatch.setattr(Transfers, "_transfer", transfer)
    assert why_not(module(NUMBER, LOOP))


def test_a_transfer_may_not_go_back_to_the_baseline():
    """The call would be assumed right, and the run would never end."""
    source = module(NUMBER, LOOP)
    code = TieredCode(source, Config(), NORMAL)
    image, index = code.whole_image(), source.function_indices()[source.functions["f"]]
    wrong, (at, to) = bytearray(image.code), (code.stub(index, point) for point in (0, -1))
    wrong[at + 1 : at + 5] = (to - at - 5).to_bytes(4, "little", signed=True)
    assert why_not(source, image._replace(code=bytes(wrong)))


@pytest.mark.slow
def test_a_piece_has_no_index_for_an_indirect_call():
    callee = function(f"@h{NUMBER}", "%r = add i32 %n, 1; ret %r")
    caller = LOOP.replace("ret %s", "%v = call.indirect %p(i32 %s) -> i32; ret %v")
    assert why_not(module("(%n: i32, %p: ptr<code>) -> i32", caller, callee)) is None
