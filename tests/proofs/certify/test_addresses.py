"""A verdict does not depend on where the emulator happens to put an object."""

import pytest

from assay.proofs.certify.image import certify_image
from assay.proofs.report import Verdict
from assay.runtime.compiled import compile_image, load_image
from assay.spec.run.data import Buffer
from tests.proofs.pairs import module

USES = {
    "a result": ("-> ptr", "ret {}"),
    "an argument": ("", "call @peek({}); ret"),
    "an argument of an indirect call": ("", "call.indirect @peek(ptr {}); ret"),
}


def address_of_the_global(engine):
    stores = module("(%to: ptr)", "store ptr @g, %to; ret")
    instance = load_image(stores, compile_image(engine, stores), "unicorn").instantiate(None)
    buffer = Buffer(bytearray(8))
    instance.call("f", [buffer])
    return int.from_bytes(buffer.data, "little")


def giving_out(use, pointer, offset):
    results, body = USES[use]
    return module(f"() {results}", f"%p = offset @g, {offset}; {body.format(pointer)}")


@pytest.mark.parametrize("engine", ["ref", "jit"])
@pytest.mark.parametrize("use", USES)
def test_a_stray_pointer_may_land_on_address_zero(engine, use):
    source = giving_out(use, "%p", -address_of_the_global(engine))
    assert certify_image(source, compile_image(engine, source), "f", 60).verdict is Verdict.PROVED


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("offset", "verdict"), [(0, Verdict.REFUTED), (-4095, Verdict.REFUTED), (-4096, Verdict.UNKNOWN)]
)
def test_code_that_gives_null_for_another_pointer_is_never_proved(use, offset, verdict):
    source, wrong = (giving_out(use, each, offset) for each in ("%p", "null"))
    assert certify_image(source, compile_image("jit", wrong), "f", 60).verdict is verdict
