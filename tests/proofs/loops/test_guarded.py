"""Loops that the JIT vectorises, unrolls or versions."""

import pytest

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.proofs.certify.image import certify_image
from assay.proofs.equiv.validate import validate_passes
from assay.proofs.loops.attempts import Attempts
from assay.proofs.loops.guarded.removal import GuardRemover, guarded_loops
from assay.proofs.report import Verdict
from assay.runtime.compiled import compile_image
from assay.spec.text.parser import parse_module
from tests.fastimpl.passes.test_main_loops import LOOP
from tests.faults.catalogue import ALL
from tests.proofs.pairs import function

KERNELS = {
    "a sum": ("i32", "%total = add i32 %sum, %x", "vectorise"),
    "a maximum and a copy": ("i16", "%total = smax i16 %sum, %x\n store i16 %x, %q", "vectorise"),
    "a float sum": ("f32", "%total = fadd f32 %sum, %x", "unroll"),
    "a sum that may trap": ("i8", "%total = add.checked.s i8 %sum, %x\n store i8 %total, %q", "unroll"),
}
FAULTS = [each for each in ALL if each.area == "main_loops"]


def kernel(name):
    type, body, _ = KERNELS[name]
    text = LOOP.format(type=type, zero="0.0" if type[0] == "f" else "0", size=int(type[1:]) // 8, body=body)
    return parse_module("\n".join(x for x in text.splitlines() if "fill" not in x), "kernel.air")


def guards_left(source, target):
    """Before and after those that are proved are taken away."""
    before = len(list(guarded_loops(source.functions["f"], target.functions["f"])))
    GuardRemover().remove(source.functions["f"], target, Attempts(100))
    return before, len(list(guarded_loops(source.functions["f"], target.functions["f"])))


@pytest.mark.parametrize("name", KERNELS)
def test_a_main_loop_and_the_copy_that_it_is_in_are_proved(name):
    source = kernel(name)
    assert guards_left(source, optimise(source)) == (2, 0)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda each: each.name)
def test_a_main_loop_that_a_fault_spoils_is_not_proved(fault):
    source = fault.case().module
    config = Config(fault.subject().config.options, disabled_passes=frozenset({"version"}))
    assert guards_left(source, optimise(source, config)) == (1, 0)
    with fault.on():
        wrong = optimise(source, config)
    assert guards_left(source, wrong) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a maximum and a copy", "a sum that may trap"])
def test_every_pass_is_validated_and_the_code_is_certified(name):
    source = kernel(name)
    verdicts = {each: report.verdict for each, report in validate_passes(source, Config(), 0, 60)}
    assert {"version", KERNELS[name][2]} <= verdicts.keys() and set(verdicts.values()) == {Verdict.PROVED}
    assert certify_image(source, compile_image("jit", source), "f", 60).verdict is Verdict.PROVED


def test_a_pointer_that_moves_to_another_object_is_not_taken_to_stay():
    """The copy stores at the right offset, but always in the first pointer's object."""
    signature, original = "(%p: ptr, %q: ptr, %c: i1, %g: i1)", "%x = phi ptr [%p, entry], [%q, l]"
    loop = f"l:; {original}; store i8 1, %x; br %c, l, e; e:; ret"
    copy = "l.1:; %y = phi ptr [%p, entry], [%q, l.1]; %d = ptrdiff %y, %p; %z = offset %p, %d;"
    target = f"%f = freeze i1 %g; br %f, l.1, l; {copy} store i8 1, %z; br %c, l.1, e; {loop}"
    source, target = (
        (parse_module("stage lowered\n" + function(f"@f{signature}", each), "f.air"))
        for each in (f"br l; {loop}", target)
    )
    assert guards_left(source, target) == (1, 1)


def test_vector_stores_are_not_compared_by_their_bytes_alone_where_they_clear_tags():
    source = kernel("a maximum and a copy")
    target = optimise(source, Config(disabled_passes=frozenset({"version"})))
    for each in (source, target):
        each.spaces["m"].tagged = True
    assert guards_left(source, target) == (1, 1)
