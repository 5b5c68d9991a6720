"""Certifying loops. The wrong code is what the compiler makes of a function with a small change."""

import pytest

from assay.fastimpl.config import Config
from assay.fastimpl.tiers.code import TieredCode
from assay.fastimpl.tiers.thresholds import NORMAL
from assay.proofs.certify import induction
from assay.proofs.certify.image import certify_image
from assay.proofs.certify.machine.executor import Code
from assay.proofs.core.state.environment import NOTHING
from assay.proofs.loops.attempts import PACINGS, Attempts
from assay.proofs.report import Verdict
from assay.runtime.compiled import compile_image
from assay.spec.abi.image import FEATURES, Options
from assay.spec.ops.opcode import TrapKind
from tests.campaigns.certify import certify_untried
from tests.campaigns.mutations import instructions_of
from tests.proofs.loops.test_induction import CALLS, INDEXED, MIX, NESTED, NUMBER, counted, top_tested
from tests.proofs.pairs import function, module

LATE = "%late = icmp.eq i32 %i, 5000; %x = select i32 %late, 1, %s; "
IN_ARRAY = counted(
    "%k = and i32 %i, 3; %w = zext i32 %k to i64; %q = offset %p, %w; store i8 7, %q; %t = add i32 %s, 1",
    "%v",
    before="%p = slot 4; store i32 %n, %p",
    after="%v = load i32 %p",
)
GROWING = counted("%o = grow @m, 1; %w = zext i32 %i to i64; %p = addr @m, %w; %t = load i32 %p")
CALLEE = function(f"@h{NUMBER}", counted(MIX))

# A function, and what to replace in it to make it wrong.
LOOPS = {
    "rotated": (top_tested(MIX), "%r = rotl i32 %s", f"{LATE}%r = rotl i32 %x"),
    "calling out": (counted(CALLS), "checked.s", "checked.u"),
    "storing": (counted(INDEXED.format("store")), "store i32 %s", f"{LATE}store i32 %x"),
    "nested": (NESTED, "store.volatile", "store"),
    "in an array": (IN_ARRAY, "%i, 3", "%i, 1"),
    "growing": (GROWING, "grow @m, 1", "grow @m, 2"),
}


def proves(source, image):
    return induction.induce(source, "f", Code(image, FEATURES), NOTHING, Attempts(60))


@pytest.mark.parametrize("engine", ["jit", "ref"])
@pytest.mark.parametrize("name", LOOPS)
def test_right_code_is_proved_and_wrong_code_is_not(name, engine, monkeypatch):
    monkeypatch.setattr(induction, "PACINGS", PACINGS[:1])
    body, old, new = LOOPS[name]
    source, wrong = module(NUMBER, body), module(NUMBER, body.replace(old, new))
    assert proves(source, compile_image(engine, source))
    assert not proves(source, compile_image(engine, wrong))


def test_a_callee_that_loops_is_followed():
    source = module(NUMBER, "%r = call @h(%n); %v = call @h(%r); ret %v", CALLEE)
    assert proves(source, compile_image("ref", source))


@pytest.mark.parametrize("engine", ["jit", "ref"])
def test_interruptible_code_is_proved(engine):
    source = module(NUMBER, top_tested(MIX))
    assert proves(source, compile_image(engine, source, Config(Options(interruptible=True))))


def test_code_that_hangs_once_it_is_interrupted_is_not_proved():
    source = module(NUMBER, counted("%t = add i32 %s, 1").replace("br %c, l, e", "br l"))
    image = compile_image("jit", source, Config(Options(interruptible=True)))
    *_, last = instructions_of(image)
    assert str(last).startswith("jmp") and proves(source, image)
    assert not proves(source, image._replace(code=image.code[: last.ip] + b"\xeb\xfe\x90\x90\x90"))


def test_tiered_code_is_proved_with_what_takes_over_in_the_middle_of_a_loop():
    source = module(NUMBER, top_tested(MIX))
    image = TieredCode(source, Config(), NORMAL).whole_image()
    assert proves(source, image)
    (later,) = (each for each in image.symbols if "from loop" in each.name)
    rotation = next(x for x in instructions_of(image) if x.ip >= later.offset and str(x).startswith("ro"))
    code = bytearray(image.code)
    code[rotation.next_ip - 1] ^= 1
    assert not proves(source, image._replace(code=bytes(code)))


def test_a_late_difference_in_the_code_is_refuted():
    body, old, new = LOOPS["rotated"]
    image = compile_image("jit", module(NUMBER, body.replace(old, new)))
    report = certify_image(module(NUMBER, body), image, "f", 60)
    assert report.verdict is Verdict.REFUTED and int(report.counterexample.inputs["%n"], 0) % 2**32 > 5000


def test_the_table_of_trap_sites_is_checked():
    source = module(NUMBER, counted("%t = add.checked.u i32 %s, %n"))
    image = compile_image("jit", source)
    sites = [each._replace(kind=TrapKind.USER) for each in image.trap_sites]
    assert certify_untried(source, image._replace(trap_sites=sites), "f").verdict is Verdict.REFUTED


def test_the_list_of_volatile_sites_is_checked():
    once = module(NUMBER, "%v = load.volatile i32 @g; ret %v")
    image = compile_image("jit", once)
    assert certify_untried(once, image, "f").verdict is Verdict.PROVED
    for sites in ((), (*image.volatile_sites, image.entries["f"] + 10)):
        assert certify_untried(once, image._replace(volatile_sites=sites), "f").verdict is Verdict.REFUTED
    twice = compile_image(
        "jit", module(NUMBER, "%u = load.volatile i32 @g; %v = load.volatile i32 @g; ret %v")
    )
    report = certify_untried(once, twice._replace(volatile_sites=twice.volatile_sites[:1]), "f")
    assert report.verdict is Verdict.UNKNOWN and "the image does not list" in report.reason
