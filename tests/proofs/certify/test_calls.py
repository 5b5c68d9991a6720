"""Certifying in two links, with callees that are proved by themselves."""

import pytest

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.proofs.certify import chain, pieces
from assay.proofs.certify.image import certify_image
from assay.proofs.certify.machine import bodies
from assay.proofs.certify.machine.convention import Contracts
from assay.proofs.certify.machine.executor import Code
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.loops import joins
from assay.proofs.loops.attempts import Attempts
from assay.proofs.loops.late import LateSearch
from assay.proofs.report import Verdict
from assay.runtime.compiled import compile_image
from assay.spec.abi.image import FEATURES, Options
from tests.campaigns.mutations import instructions_of
from tests.proofs.loops.test_induction import NUMBER
from tests.proofs.pairs import function, module

NO_INLINING = Config(disabled_passes=frozenset({"inline"}))
RECURS = (
    "%z = icmp.eq i32 %n, 0; br %z, a, b; a:; ret 7; b:; %k = sub i32 %n, 1; %r = call @h(%k);"
    "%w = zext i32 %r to i64; %p = addr @m, %w; store i32 %n, %p; %s = add.checked.u i32 %r, %n; ret %s"
)
# The JIT keeps what it loaded from @n across the call, which writes only @m.
CALLER = (
    "%q = addr @n, 0; %x = load i32 %q; store i32 %x, @g; %r = call @h(%n); %y = load i32 %q;"
    "%v = xor i32 %r, %y; ret %v"
)


def program(caller=CALLER, callee=RECURS):
    return module(NUMBER, caller, function(f"@h{NUMBER}", callee))


def failure(source, image, config=NO_INLINING):
    attempts = Attempts(60)
    try:
        proved = chain.Chain(source, Code(image, FEATURES), config).proves("f", attempts)
    except OutsideModel as error:
        return str(error)
    return None if proved else attempts.reason


def test_recursion_is_certified_with_one_level_inlined():
    assert certify_image(program(), compile_image("jit", program()), "f", 60).verdict is Verdict.PROVED


@pytest.mark.slow
def test_so_is_interruptible_code_and_a_callee_that_grows_a_space_or_calls_out():
    config = Config(Options(interruptible=True), disabled_passes=NO_INLINING.disabled_passes)
    for extra in ("%o = grow @m, 1", "%o = call @ext(%n)"):
        source = program(callee=f"{extra}; {RECURS}")
        assert failure(source, compile_image("jit", source, config), config) is None


def test_a_caller_is_not_proved_unless_its_callee_is():
    image = compile_image("jit", program(callee=RECURS.replace("ret 7", "ret 8")), NO_INLINING)
    assert failure(program(), image).startswith("its callee @h is not proved")


def test_a_hint_that_agrees_with_wrong_code_is_found_out(monkeypatch):
    wrong = program(callee=RECURS.replace("checked.u", "checked.s"))
    monkeypatch.setattr(pieces, "optimise", lambda _, config: optimise(wrong, config))
    assert failure(wrong, image := compile_image("jit", wrong, NO_INLINING)) is None
    assert "@h is not proved" in failure(program(), image)


def test_a_load_may_not_be_kept_across_a_call_that_writes_its_space(monkeypatch):
    callee = RECURS.replace("addr @m", "addr @n")
    source, wrong = program(callee=callee), program(CALLER.replace("%r, %y", "%r, %x"), callee)
    image = compile_image("jit", wrong, NO_INLINING)
    assert failure(source, image)
    monkeypatch.setattr(pieces, "optimise", lambda _, config: optimise(wrong, config))
    assert failure(source, image)


def test_a_contract_that_keeps_too_much_is_found_out(monkeypatch):
    real = Contracts.of
    monkeypatch.setattr(Contracts, "of", lambda *each: real(*each)._replace(clobbered=frozenset({0})))
    assert failure(program(), compile_image("jit", program(), NO_INLINING))


def test_a_call_needs_room_on_the_stack(monkeypatch):
    monkeypatch.setattr(bodies, "ROOM", 0)
    assert failure(program(), compile_image("jit", program(), NO_INLINING))


@pytest.mark.parametrize("replacement", ["49ffc7", "49ffc6", "fd"], ids=["inc r15", "inc r14", "std"])
def test_a_body_must_keep_the_pinned_registers_and_the_direction(replacement):
    """In place of the code that makes a result which is poison, and so may be anything."""
    source = program(callee=RECURS.replace("ret 7", "ret poison"))
    image = compile_image("jit", program(), NO_INLINING)
    assert failure(source, image) is None
    seven = next(each for each in instructions_of(image) if str(each) == "mov eax,7")
    code = bytearray(image.code)
    code[seven.ip : seven.next_ip] = (b"\x31\xc0" + bytes.fromhex(replacement)).ljust(seven.len, b"\x90")
    assert "@h is not proved" in failure(source, image._replace(code=bytes(code)))


@pytest.mark.slow
def test_memory_is_compared_on_every_way_into_a_join(monkeypatch):
    monkeypatch.setattr(joins, "LEAST_CUT", 0)
    body = (
        "%z = icmp.eq i32 %n, 9; br %z, a, b; a:; store i32 11, @g; br j; b:; %p = addr @m, 0;"
        "store i32 12, %p; br j; j:; %v = call @ext(%n); br %z, c, d; c:; ret %v; d:; ret 0"
    )
    source = module(NUMBER, body)
    assert failure(source, compile_image("jit", source)) is None
    for number in ("11", "12"):
        assert failure(source, compile_image("jit", module(NUMBER, body.replace(number, "13"))))


def test_a_failed_step_of_a_callee_is_not_taken_for_an_input_of_its_caller():
    signature, body = "(%n: i32, %p: ptr) -> i32", "%r = call @h(%n); ret %r"
    source = module(signature, body, function(f"@h{NUMBER}", RECURS))
    wrong = module(signature, body, function(f"@h{NUMBER}", RECURS.replace("ret 7", "ret 8")))
    code, search = (
        Code(compile_image("jit", wrong, NO_INLINING), FEATURES),
        LateSearch(source.functions["f"], None),
    )
    found = []
    attempts = Attempts(60, None, lambda simulation: found.append(search.difference(simulation, 10)))
    assert not chain.Chain(source, code, NO_INLINING).proves("f", attempts) and set(found) == {None}
