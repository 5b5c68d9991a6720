"""Certifying tiered code, piece by piece."""

import pytest

from assay.fastimpl.config import Config
from assay.fastimpl.tiers.code import TieredCode
from assay.fastimpl.tiers.thresholds import NORMAL
from assay.fastimpl.tiers.transfers import Transfers
from assay.fastimpl.tiers.workspace import Workspace
from assay.proofs.certify.image import certify_image
from assay.proofs.report import Verdict
from assay.spec.ir.graph import Constant
from tests.campaigns.mutations import instructions_of
from tests.proofs.certify.test_calls import failure, program
from tests.proofs.loops.test_guarded import kernel
from tests.proofs.loops.test_induction import MIX, NUMBER, counted, top_tested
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
    [("baseline @f", "baseline f"), ("@f", "optimised f"), ("@f from loop 1", "f from loop 1")],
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


@pytest.mark.parametrize("change", [lambda x: x[:-1], lambda x: x[::-1], lambda x: [*x, x[0]]])
def test_a_transfer_with_the_wrong_types_gives_a_verdict(change, monkeypatch):
    def transfer(self, number, block, live, real=Transfers._transfer):
        real(self, number, block, change(list(live)) if number else live)

    monkeypatch.setattr(Transfers, "_transfer", transfer)
    source = module("(%n: i32, %z: i64) -> i32", top_tested("%y = trunc i64 %z to i32; %t = xor i32 %s, %y"))
    assert "invalid IR" in why_not(source)


def test_a_piece_may_not_take_its_arguments_in_other_registers(monkeypatch):
    body = top_tested("%t = xor i32 %s, %k")
    source = module("(%n: i32, %k: i32) -> i32", body)
    wrong = module("(%n: i32, %x: f32) -> i32", f"%k = bitcast f32 %x to i32; {body}").functions["f"]

    def fill(self, function, _, real=Workspace._fill):
        function.signature = wrong.signature
        real(self, function, wrong)

    monkeypatch.setattr(Workspace, "_fill", fill)
    assert "invalid IR" in why_not(source)


def test_a_fault_in_the_optimised_tier_is_refuted():
    image = tiered(source := module(NUMBER, LOOP))
    start = next(each.offset for each in image.symbols if each.name == "@f")
    rotation = next(x for x in instructions_of(image) if x.ip >= start and str(x).startswith("ro"))
    code = bytearray(image.code)
    code[rotation.next_ip - 1] ^= 1
    assert certify_image(source, image._replace(code=bytes(code)), "f", 60).verdict is Verdict.REFUTED


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        counted("%v = load.invariant i32 @g; %r = rotl i32 %s, 3; %t = xor i32 %r, %v"),
        top_tested("%t = call @h(%s)"),
        """%o = icmp.ult i32 %n, 9; br %o, a, b; a:; %x = phi i32 [%n, entry], [%w, b]; %v = lshr i32 %x, 1
        %z = icmp.eq i32 %v, 0; br %z, d, b; b:; %y = phi i32 [%n, entry], [%v, a]; %w = sub i32 %y, 1; br a
        d:; ret %x""",
    ],
    ids=["an invariant load", "a callee whose loop the JIT deletes", "two entries"],
)
def test_an_odd_loop_is_certified(body):
    callee = function(f"@h{NUMBER}", "br l; l:; %c = icmp.ult i32 %n, 0; br %c, l, d; d:; ret %n")
    source = module(NUMBER, body, callee)
    assert certify_image(source, tiered(source), "f", 60).verdict is Verdict.PROVED
