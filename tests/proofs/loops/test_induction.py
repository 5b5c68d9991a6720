"""Pairs of functions that loop. Each wrong target is a right one with a small change."""

import pytest

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.proofs.core.state.environment import NOTHING
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.core.terms.normal_form import WordGraph
from assay.proofs.equiv.compare import compare
from assay.proofs.loops import induction
from assay.proofs.loops.attempts import PACINGS, Attempts
from assay.proofs.report import Verdict
from assay.spec.run.judge import Status
from assay.spec.text.parser import parse_module
from tests.proofs.pairs import function, module, statuses

SECONDS = 60
NUMBER = "(%n: i32) -> i32"


def counted(body, result="%t", before="", start="0", after=""):
    """`body` runs for each %i below %n, and at least once. It makes %t from %s."""
    return f"""{before}; br l; l:; %i = phi i32 [0, entry], [%j, l]; %s = phi i32 [{start}, entry], [%t, l]
        {body}; %j = add i32 %i, 1; %c = icmp.ult i32 %j, %n; br %c, l, e; e:; {after}; ret {result}"""


def top_tested(body):
    return f"""br h; h:; %i = phi i32 [0, entry], [%j, b]; %s = phi i32 [0, entry], [%t, b]
        %c = icmp.ult i32 %i, %n; br %c, b, e; b:; {body}; %j = add i32 %i, 1; br h; e:; ret %s"""


MIX = "%r = rotl i32 %s, 3; %t = xor i32 %r, %i"
CALLS = "%r = call @ext(%i); %t = add.checked.s i32 %s, %r"
ROTATED = f"""%z = icmp.eq i32 %n, 0; br %z, out, x; x:; %i = phi i32 [0, entry], [%j, x]
    %s = phi i32 [0, entry], [%t, x]; {CALLS}; %j = add i32 %i, 1; %c = icmp.ne i32 %j, %n; br %c, x, out
    out:; %v = phi i32 [0, entry], [%t, x]; ret %v"""
PEELED = f"""%r0 = call @ext(0); %c0 = icmp.ult i32 1, %n; br %c0, l, e; l:; %i = phi i32 [1, entry], [%j, l]
    %s = phi i32 [%r0, entry], [%t, l]; {CALLS}; %j = add i32 %i, 1; %c = icmp.ult i32 %j, %n; br %c, l, e
    e:; %v = phi i32 [%r0, entry], [%t, l]; ret %v"""
UNROLLED = f"""%even = and i32 %n, -2; br two; two:; %k = phi i32 [0, entry], [%k2, pair]
    %u = phi i32 [0, entry], [%u2, pair]; %more = icmp.ne i32 %k, %even; br %more, pair, h
    pair:; %a = rotl i32 %u, 3; %u1 = xor i32 %a, %k; %k1 = add i32 %k, 1; %b = rotl i32 %u1, 3
    %u2 = xor i32 %b, %k1; %k2 = add i32 %k, 2; br two
    h:; %i = phi i32 [%k, two], [%j, b]; %s = phi i32 [%u, two], [%t, b]; %c = icmp.ult i32 %i, %n
    br %c, b, e; b:; {MIX}; %j = add i32 %i, 1; br h; e:; ret %s"""
REVERSED = f"""br h; h:; %left = phi i32 [%n, entry], [%less, b]; %s = phi i32 [0, entry], [%t, b]
    %c = icmp.ne i32 %left, 0; br %c, b, e; b:; %i = sub i32 %n, %left; {MIX}; %less = sub i32 %left, 1
    br h; e:; ret %s"""
WIDENED = f"""%m = zext i32 %n to i64; br h; h:; %w = phi i64 [0, entry], [%j, b]
    %s = phi i32 [0, entry], [%t, b]
    %c = icmp.ult i64 %w, %m; br %c, b, e; b:; %i = trunc i64 %w to i32; {MIX}; %j = add i64 %w, 1; br h
    e:; ret %s"""
UNSWITCHED = """%odd = trunc i32 %n to i1; br %odd, l, m
    l:; %i = phi i32 [0, entry], [%j, l]; %s = phi i32 [0, entry], [%t, l]; %t = add i32 %s, %i
    %j = add i32 %i, 1; %c = icmp.ult i32 %j, %n; br %c, l, e
    m:; %k = phi i32 [0, entry], [%h, m]; %u = phi i32 [0, entry], [%v, m]; %v = xor i32 %u, %k
    %h = add i32 %k, 1; %d = icmp.ult i32 %h, %n; br %d, m, e; e:; %r = phi i32 [%t, l], [%v, m]; ret %r"""
SWITCHED = "%odd = trunc i32 %n to i1; %a = add i32 %s, %i; %b = xor i32 %s, %i; %t = select i32 %odd, %a, %b"
NESTED = """br o; o:; %i = phi i32 [0, entry], [%j, x]; br in; in:; %k = phi i32 [0, o], [%h, in]
    %v = add i32 %i, %k; store.volatile i32 %v, @g; %h = add i32 %k, 1; %d = icmp.ult i32 %h, %i; br %d, in, x
    x:; %j = add i32 %i, 1; %c = icmp.ult i32 %j, %n; br %c, o, e; e:; ret %j"""
TWO_ENTRIES = """%odd = trunc i32 %n to i1; br %odd, a, b; a:; %i = phi i32 [0, entry], [%h, b]
    %j = add i32 %i, 3; br b; b:
    %k = phi i32 [1, entry], [%j, a]; %h = add i32 %k, 2; %c = icmp.ult i32 %h, %n; br %c, a, e
    e:; ret %h"""
RECURSIVE = """%z = icmp.eq i32 %n, 0; br %z, e, r; r:; %m = sub i32 %n, 1; %v = call @f(%m); %w = {}; ret %w
    e:; ret 1"""
INDEXED = "%k = and i32 %i, 7; %w = zext i32 %k to i64; %p = addr @n, %w; {} i32 %s, %p; %t = add i32 %s, 5"
IN_MEMORY = "%v = load i32 @g; %t = add i32 %v, %i; store i32 %t, @g"
IN_SLOT = "%v = load i32 %p; %t = add i32 %v, %i; store i32 %t, %p"
SCALED = counted("%p = phi i32 [0, entry], [%q, l]; %q = add i32 %p, 12; %t = xor i32 %s, %p")

# A source, a right target, and what to replace in that target to make it wrong.
PAIRS = {
    "the same": (counted(CALLS), counted(CALLS), "add.checked.s", "add.checked.u"),
    "rotated": (top_tested(CALLS), ROTATED, "ne i32 %j", "ne i32 %i"),
    "unrotated": (ROTATED, top_tested(CALLS), "ult", "ule"),
    "peeled": (counted(CALLS), PEELED, "[1, entry]", "[0, entry]"),
    "unrolled": (top_tested(MIX), UNROLLED, "%b, %k1", "%b, %k"),
    "reversed": (top_tested(MIX), REVERSED, "ne i32 %left, 0", "sgt i32 %left, 0"),
    "widened": (top_tested(MIX), WIDENED, "zext", "sext"),
    "unswitched": (counted(SWITCHED), UNSWITCHED, "%odd, l, m", "%odd, m, l"),
    "strength reduced": (
        counted("%p = mul i32 %i, 12; %t = xor i32 %s, %p"),
        SCALED,
        "add i32 %p",
        "add.checked.u i32 %p",
    ),
    "hoisted": (
        counted("%q = udiv i32 99, %n; %t = add i32 %s, %q"),
        counted("%t = add i32 %s, %q", before="%q = udiv i32 99, %n"),
        "udiv",
        "udiv.unchecked",
    ),
    "unchecked": (
        counted(INDEXED.format("store")),
        counted(INDEXED.format("store.unchecked")),
        "%i, 7",
        "%i, 0x10007",
    ),
    "global promoted": (
        counted(IN_MEMORY),
        counted("%t = add i32 %s, %i", before="%v = load i32 @g", start="%v", after="store i32 %t, @g"),
        "store i32 %t",
        "store i32 %s",
    ),
    "slot promoted": (
        counted(IN_SLOT, before="%p = slot 4; store i32 7, %p"),
        counted("%t = add i32 %s, %i", start="7"),
        "add i32 %s",
        "add.unchecked.u i32 %s",
    ),
    "nested": (NESTED, NESTED.replace("add i32 %i, %k", "add i32 %k, %i"), "store.volatile", "store"),
    "two entries": (TWO_ENTRIES, TWO_ENTRIES, "ult", "slt"),
    "recursive": (RECURSIVE.format("mul i32 %v, 2"), RECURSIVE.format("shl i32 %v, 1"), "ret 1", "ret 2"),
    "frozen": (
        *[counted("%u = freeze i32 poison; %t = add i32 %s, %u")] * 2,
        "freeze i32 poison",
        "add i32 poison, 0",
    ),
}


def proves(source, target, signature=NUMBER, more="", target_signature=None, target_more=None):
    modules = (
        module(signature, source, more),
        module(target_signature or signature, target, target_more or more),
    )
    try:
        return induction.Induction(*modules).proves("f", NOTHING, Attempts(SECONDS))
    except OutsideModel:
        return False


def decided(source, target, seconds=SECONDS):
    return compare(module(NUMBER, source), module(NUMBER, target), "f", 2, seconds)


@pytest.fixture(autouse=True)
def one_pacing(monkeypatch):
    """A wrong target would go through them all, which is slow."""
    monkeypatch.setattr(induction, "PACINGS", PACINGS[:1])


@pytest.mark.parametrize("name", PAIRS)
def test_a_right_loop_is_proved_and_a_wrong_one_is_not(name, monkeypatch):
    pacing = {"peeled": 1, "unrolled": 1, "unrotated": 2}.get(name, 0)
    monkeypatch.setattr(induction, "PACINGS", [PACINGS[pacing]])
    source, target, old, new = PAIRS[name]
    assert proves(source, target)
    assert not proves(source, target.replace(old, new, 1))


def test_a_loop_is_proved_against_its_optimised_form():
    source = module(NUMBER, top_tested(INDEXED.format("store")))
    assert induction.Induction(source, optimise(source, Config())).proves("f", NOTHING, Attempts(SECONDS))


def test_an_external_call_sees_memory_that_the_target_keeps_in_a_register():
    source = counted(f"{IN_MEMORY}; store.volatile i32 0, %q", before="%q = slot 4")
    sunk = "%t = add i32 %s, %i; store.volatile i32 0, %q"
    target = counted(sunk, before="%q = slot 4; %v = load i32 @g", start="%v", after="store i32 %t, @g")
    assert proves(source, target)
    assert not proves(
        *(each.replace("store.volatile i32 0, %q", "%x = call @ext(0)") for each in (source, target))
    )


def test_a_slot_that_escaped_before_a_loop_may_change_in_it():
    before = "%p = slot 4; call @peek(%p); store i32 1, %p"
    source = counted("store i32 1, %p; %x = call @ext(0); %t = load i32 %p", before=before)
    assert proves(source, source)
    assert not proves(source, source.replace("ret %t", "ret 1"))


def test_promises_that_span_rounds_are_not_forgotten():
    invariant = counted("store i32 %i, @g; %t = add i32 %s, 1", before="%v = load.invariant i32 @g")
    plain = invariant.replace(".invariant", "")
    assert proves(invariant, plain) and not proves(plain, invariant)
    writes = counted(
        "%k = icmp.eq i32 %i, 99; %q = select ptr %k, %p, @g; store i8 0, %q; %t = add i32 %s, 1"
    )
    free, promised = "(%n: i32, %p: ptr) -> i32", "(%n: i32, in %p: ptr) -> i32"
    assert proves(writes, writes, promised) and not proves(writes, writes, free, target_signature=promised)
    given = counted("%t = call @ext(0)", before="call @peek(%p)")
    assert not proves(given, given, free, target_signature=promised)


def test_only_a_pure_source_may_be_given_a_pure_target():
    endless = "br l; l:; br l"
    assert proves(endless, endless) and proves(endless, endless, f"{NUMBER} pure")
    assert not proves(endless, endless, target_signature=f"{NUMBER} pure")


def test_a_side_that_ends_does_not_match_one_that_runs_forever():
    assert not proves("br l; l:; br l", "ret %n") and not proves("ret %n", "br l; l:; br l")
    assert not proves("ret %n", "%r = call @f(%n); ret %r")


def test_a_callee_needs_its_own_proof_and_may_be_inlined_or_passed_poison():
    right, wrong = (function(f"@h{NUMBER}", counted(each)) for each in (MIX, MIX.replace(", 3", ", 4")))
    caller = "%r = call @h(%n); ret %r"
    assert proves(caller, caller, more=right) and proves(caller, counted(MIX), more=right)
    assert not proves(caller, caller, more=right, target_more=wrong)
    ignores = function("@h(%n: i32, %x: i32) -> i32", counted(MIX))
    assert not proves("%r = call @h(%n, poison); ret 1", "%r = call @h(%n, poison); ret 2", more=ignores)


def test_a_pure_function_may_call_itself():
    source = RECURSIVE.format("mul i32 %v, 2")
    assert proves(source, source, f"{NUMBER} pure")
    assert not proves(source, RECURSIVE.format("mul i32 %v, 3"), f"{NUMBER} pure")


@pytest.mark.parametrize(
    "target",
    [
        counted(MIX, "%v", after="%far = icmp.ugt i32 %j, 20000; %v = select i32 %far, 0, %t"),
        counted("%k = icmp.eq i32 %i, 5000; %v = select i32 %k, 1, %s; " + MIX.replace("%s", "%v")),
        counted(f"{MIX}; %k = icmp.eq i32 %i, 5000; %w = zext i1 %k to i64; fill @g, 7, %w"),
    ],
)
@pytest.mark.slow
def test_a_late_difference_is_refuted_by_an_assertion_that_fails(target):
    report = decided(counted(MIX), target)
    assert report.verdict is Verdict.REFUTED and int(report.counterexample.inputs["%n"], 0) > 5000
    assert Status.FAILED in statuses(report)


def test_an_endless_target_is_refuted_by_a_state_that_repeats():
    assert "never ends" in decided("ret %n", "br l; l:; br l").counterexample.target
    stuck = counted(MIX).replace("%j = add i32 %i, 1", "%k = add i32 %i, 1; %j = umin i32 %k, 300")
    assert decided(counted(MIX), stuck).counterexample.target.endswith("at `l` in @f, %i = 300")


def test_a_target_that_is_only_slow_is_not_refuted():
    in_memory = """%p = slot 4; store i32 0, %p; br l
        l:; %v = load i32 %p; %w = add i32 %v, 1; store i32 %w, %p
        %c = icmp.ne i32 %w, 0; br %c, l, e; e:; ret %n"""
    assert decided("ret %n", in_memory, 0.5).verdict in (Verdict.BOUNDED, Verdict.UNKNOWN)


def test_bounded_says_why_induction_failed():
    summed = counted("%t = add i32 %s, 2")
    report = decided(summed, "%m = umax i32 %n, 1; %r = shl i32 %m, 1; ret %r", 1)
    assert report.verdict is Verdict.BOUNDED
    assert report.reason.endswith("; induction failed: after the entry the two may end differently")


def test_a_source_that_never_ends_well_gets_a_warning():
    undefined = counted(MIX).replace("ret %t", "unreachable")
    (warning,) = decided(undefined, counted(MIX)).warnings
    assert "never ends without undefined behaviour" in warning
    (warning,) = decided(counted(MIX, "poison"), counted(MIX)).warnings
    assert "always returns poison" in warning
    assert not decided(counted(MIX), counted(MIX)).warnings


def test_loops_in_a_row_are_proved_one_after_another():
    """Each may be skipped, so there are 2**10 ways through them."""
    loop = """%z{0} = and i32 %n, {2}; %y{0} = icmp.eq i32 %z{0}, 0; br %y{0}, a{1}, l{0}
        l{0}:; %i{0} = phi i32 [%v{0}, a{0}], [%j{0}, l{0}]; %j{0} = mul i32 %i{0}, 3
        %c{0} = icmp.ult i32 %j{0}, %n; br %c{0}, l{0}, a{1}
        a{1}:; %v{1} = phi i32 [%v{0}, a{0}], [%j{0}, l{0}];"""
    loops = "".join(loop.format(at, at + 1, 1 << at) for at in range(10))
    body = f"br a0; a0:; %v0 = add i32 %n, 1; {loops} ret %v10"
    assert proves(body, body)


def test_no_guess_mistakes_a_vector_for_its_first_word(monkeypatch):
    def checked(graph, kind, x, y, bitwise=WordGraph.bitwise):
        assert x.width == y.width
        return bitwise(graph, kind, x, y)

    def lanes(step):
        return parse_module(
            f"""func @f(%n: i32) -> <2 x i64> {{
entry:
  br loop
loop:
  %i = phi i32 [0, entry], [%next, loop]
  %v = phi <2 x i64> [<0, 1>, entry], [%w, loop]
  %sum = phi <2 x i64> [<0, 0>, entry], [%total, loop]
  %low = and <2 x i64> %v, <5, 5>
  %odd = icmp.ne <2 x i64> %low, <0, 0>
  %total = add <2 x i64> %sum, %odd
  %w = add <2 x i64> %v, <{step}, {step}>
  %next = add i32 %i, 1
  %more = icmp.ult i32 %next, %n
  br %more, loop, done
done:
  ret %total
}}
""",
            "lanes",
        )

    monkeypatch.setattr(WordGraph, "bitwise", checked)
    assert compare(lanes(3), lanes(11), "f", 2, 2).verdict is not Verdict.REFUTED  # the bit of 8 is masked
