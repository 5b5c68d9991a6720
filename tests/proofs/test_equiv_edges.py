"""Pairs that a careless model would prove, or a careless replay refute."""

import pytest

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.proofs.equiv.compare import compare
from assay.proofs.equiv.validate import PassRefuted, Validator
from assay.proofs.report import Verdict
from tests.proofs.pairs import allocating_under, function, module, report_of

SLOTS = "%s = slot 8; %u = slot 8; "
RARELY = "%c = icmp.eq i64 %n, 0x5A17C3; br %c, a, b; b:; ret 0; a:; "  # so that no sample finds it
RELOADS = {
    "whole": SLOTS + "store ptr %p, %s; %q = load ptr %s; ",
    "copied": SLOTS + "store ptr %p, %s; copy %u, %s, 8; %q = load ptr %u; ",
}
GIVEN = {
    "as an argument": "call @peek(%p); ",
    "in a global": "store ptr %p, @g; call @ext(1); ",
    "in a slot": SLOTS + "store ptr %p, %s; call @peek(%s); ",
    "by a copy": SLOTS + "store ptr %p, %s; copy @g, %s, %n; call @ext(1); ",
}
PASSES_ON = function("@passes_on(in %p: ptr)", "call @peek(%p); ret")
SHOWS = function("@shows()", "%s = slot 1; call @peek(%s); ret")


def differs_beyond_replay(report):
    """The solver found a difference, and no replay shows it. A timeout is `unknown` too, and is not this."""
    return report.verdict is Verdict.UNKNOWN and "cannot show" in report.reason


def promised(source_promise, source, target_promise, target, more=""):
    sides = ((source_promise, source), (target_promise, target))
    modules = (module(f"({promise} %p: ptr, %n: i64) -> i8", body, more) for promise, body in sides)
    return compare(*modules, "f", 8, 60)


@pytest.mark.parametrize("how", RELOADS)
@pytest.mark.parametrize(("promise", "breach"), [("in", "store i8 1, %q"), ("out", "%v = load i8 %q")])
def test_a_reloaded_pointer_keeps_its_promise(how, promise, breach):
    body = f"{RELOADS[how]}{RARELY}{breach}; ret 0"
    assert promised("inout", body, promise, body).counterexample.target == "ub"


@pytest.mark.parametrize("how", RELOADS)
def test_a_write_through_a_reloaded_pointer_lets_an_out_parameter_be_read(how):
    start = RELOADS[how] + RARELY + "store i8 1, %q; %v = load i8 %p; "
    assert promised("out", start + "ret %v", "out", start + "ret 2").verdict is Verdict.REFUTED


def test_a_pointer_with_some_foreign_bytes_is_not_taken_for_poison():
    """`@g` may hold the very pointer that `%p` is."""
    body = "%s = slot 8; store {}, %s; copy %s, @g, 4; %q = load ptr %s; %v = load i8 %q; ret {}"
    report = report_of("(%p: ptr) -> i8", body.format("ptr %p", "%v"), body.format("ptr %p", "0"))
    assert report.verdict is Verdict.UNKNOWN and "stored outside the run" in report.reason
    report = report_of("(%p: ptr) -> i8", body.format("i64 1", "%v"), body.format("i64 1", "0"))
    assert report.verdict is Verdict.PROVED and "undefined" in report.warnings[0]


@pytest.mark.parametrize("first", ["", "call @ext(1); "])
def test_a_space_may_hold_a_host_pointer_that_was_copied_there(first):
    body = first + "%p = addr @m, 0; %s = slot 8; copy %s, %p, 8; %r = load ptr %s; ret {}"
    report = report_of("() -> ptr", body.format("%r"), body.format("null"))
    assert report.verdict is Verdict.UNKNOWN and "stored outside the run" in report.reason
    places = first + "%p = addr @m, 0; %q = addr @n, 0; "
    report = report_of("()", places + "copy %q, %p, 1; ret", places + "%v = load i8 %p; store i8 %v, %q; ret")
    assert differs_beyond_replay(report)


def test_a_pointer_pieced_together_is_under_the_promise_of_its_first_byte():
    body = SLOTS + "store ptr %p, %s; call @keeps(%p, %u); copy %s, %u, 4; %q = load ptr %s; ret %q"
    keeps = function("@keeps(in %p: ptr, %to: ptr)", "store ptr %p, %to; ret")
    assert report_of("(%p: ptr) -> ptr", "ret %p", body, keeps).verdict is Verdict.PROVED
    mixes = SLOTS + "store ptr @g, %s; store ptr %p, %u; copy {}, 4; %q = load ptr {}; store i8 1, %q; ret"
    for order, verdict in (("%s, %u", Verdict.REFUTED), ("%u, %s", Verdict.PROVED)):
        writes = function("@writes(in %p: ptr)", mixes.format(order, order[:2]))
        report = report_of("()", "store i8 1, @g; ret", "call @writes(@g); ret", writes)
        assert report.verdict is verdict


@pytest.mark.parametrize("route", GIVEN)
def test_the_host_may_use_a_pointer_however_it_got_it(route):
    returns, reads = GIVEN[route] + "ret 0", GIVEN[route] + "%v = load i8 %p; ret %v"
    assert differs_beyond_replay(promised("out", reads, "out", returns))
    assert promised("out", reads, "out", reads).verdict is Verdict.PROVED
    for promise in ("in", "out"):
        report = promised("inout", returns, promise, returns)
        scripted = (route, promise) == ("as an argument", "in")  # a scripted call can write its argument
        assert report.verdict is Verdict.REFUTED if scripted else differs_beyond_replay(report)
        assert promised(promise, returns, "inout", returns).verdict is Verdict.PROVED


def test_the_host_cannot_use_a_pointer_that_it_never_got():
    body = SLOTS + "store ptr %p, %s; call @peek(%u); ret 0"
    assert promised("inout", body, "in", body).verdict is Verdict.PROVED


def test_the_host_may_keep_a_pointer_for_a_later_call():
    source, target = (f"call @{callee}(%p); call @ext(1); ret 0" for callee in ("passes_on", "peek"))
    assert differs_beyond_replay(promised("inout", source, "in", target, PASSES_ON))


def test_the_host_may_read_what_was_written_through_an_out_parameter():
    body = "%c = icmp.eq ptr %p, @g; br %c, a, b; a:; store i8 1, {}; call @peek(%p); ret 0; b:; ret 0"
    through, beside = body.format("%p"), body.format("@g")
    assert differs_beyond_replay(promised("out", through, "out", beside))
    assert promised("out", beside, "out", through).verdict is Verdict.PROVED


def test_lowering_gives_the_host_no_new_way_to_break_a_promise():
    shows = "store ptr<bounds> {}, %s; call @peek(%s); "
    source = module("(in %p: ptr<bounds>)", f"%s = slot 24; {shows.format('%p')}{shows.format('null')}ret")
    assert compare(source, optimise(source, Config(passes=())), "f", 8, 60).verdict is Verdict.PROVED


@pytest.mark.parametrize("body", ["{}; ret", "%s = slot 8; {}; call @peek(%s); ret"])
def test_zeros_stand_for_all_of_a_null_pointer_or_none(body):
    def stores(*values):
        return body.format("; ".join(f"store {each}, {'%s' if 'slot' in body else '@g'}" for each in values))

    assert report_of("()", stores("ptr null"), stores("i64 0")).verdict is Verdict.PROVED
    assert report_of("()", stores("ptr null"), stores("ptr null", "i8 0")).verdict is Verdict.REFUTED


def test_zeros_stand_for_a_volatile_null():
    null, zero, one = (
        f"store.volatile {each}, @g; store i64 0, @g; ret" for each in ("ptr null", "i64 0", "i64 1")
    )
    assert report_of("()", null, zero).verdict is Verdict.PROVED
    assert report_of("()", null, one).verdict is Verdict.REFUTED


NOT_REFUTED = {
    "a dead slot's place is used again": (
        "()",
        "call @shows(); call @shows(); ret",
        "%s = slot 1; call @peek(%s); call @peek(%s); ret",
        SHOWS,
    ),
    "two slots lie side by side": (
        "()",
        SLOTS + "store i8 1, %u; call @peek(%s); call @peek(%u); ret",
        "%s = slot 16; %u = offset %s, 8; store i8 1, %u; call @peek(%s); call @peek(%u); ret",
    ),
    "a choice beside a slot that only seems to escape": (
        "() -> i8",
        "%s = slot 1; store ptr %s, @g; store i64 0, @g; call @ext(1); %v = freeze i8 poison; ret %v",
        "store i64 0, @g; call @ext(1); ret 42",
    ),
}

REFUTED = {
    "two live slots become one": (
        "()",
        *(SLOTS + f"call @peek(%s); call @peek({each}); ret" for each in ("%u", "%s")),
    ),
    "one slot becomes two": (
        "()",
        *(SLOTS + f"call @peek(%s); call @peek({each}); ret" for each in ("%s", "%u")),
    ),
    "a slot's bounds": (
        "()",
        *(f"%s = slot 8; %b = bound %s, {each}; call @fat(%b); ret" for each in "84"),
        "extern @fat(ptr<bounds>)",
    ),
    "the sign of a NaN": (
        "() -> f32",
        "%a = fadd f32 nan, nan; %b = fabs f32 %a; ret %b",
        "%a = fadd f32 nan, nan; ret %a",
    ),
    "one NaN becomes two": (
        "() -> f32, f32",
        "%a = fadd f32 nan, nan; ret %a, %a",
        "%a = fadd f32 nan, nan; %b = fadd f32 nan, nan; ret %a, %b",
    ),
    "a huge growth": (
        "()",
        *(f"%o = grow @big, 400000000{each}; ret" for each in "01"),
        "space @big size 0 max 4294967296",
    ),
    "a buffer beside a huge space": (
        "(%p: ptr)",
        *(f"store i8 {each}, %p; ret" for each in "12"),
        "space @big size 1000000000",
    ),
}


@pytest.mark.parametrize("name", NOT_REFUTED)
def test_a_right_target_that_the_model_cannot_match_is_not_refuted(name):
    assert differs_beyond_replay(report_of(*NOT_REFUTED[name]))


@pytest.mark.parametrize("name", REFUTED)
def test_refuted(name):
    assert report_of(*REFUTED[name]).verdict is Verdict.REFUTED


@pytest.mark.parametrize(
    "work",
    [
        "fill %p, 7, 400000000",
        "%q = addr @big, 1; copy %p, %q, 399999999",
        "call @ext(1); fill %p, 7, 400000000",
    ],
)
def test_a_difference_behind_a_huge_write_is_unknown_and_costs_no_memory(work):
    source, target = (f"%p = addr @big, 0; {work}; ret {each}" for each in "12")
    with allocating_under(1 << 26):
        report = report_of("() -> i8", source, target, "space @big size 400000000")
    assert differs_beyond_replay(report)


@pytest.mark.parametrize("work", ["fill %p, 7, 400000000", "%q = addr @big, 0; copy %q, %p, 400000000"])
def test_a_huge_write_that_traps_is_replayed(work):
    spaces = "space @small size 8 max 4294967296\nspace @big size 400000000"
    report = report_of("()", "ret", f"%p = addr @small, 0; {work}; ret", spaces)
    assert report.counterexample.target == "trap bounds"


def test_a_counterexample_shows_a_result_that_no_choice_of_the_source_gives():
    body = "%v = freeze i8 poison; %r = {} i8 %v, 1; ret %r"
    assert report_of("() -> i8", body.format("and"), body.format("add")).counterexample.target not in (
        "0",
        "1",
    )


@pytest.mark.parametrize("call", ["call @get()", "call.indirect @get() -> i8"])
def test_validation_compares_the_callers_of_what_a_pass_changed(call):
    """On its own, `@get` keeps the promise."""

    def with_load(load):
        callee = function("@get() -> i8", f"%v = {load} i8 @g; ret %v")
        middle = function("@middle() -> i8", f"%v = {call}; ret %v")
        return module("(%x: i8) -> i8", "store i8 %x, @g; %v = call @middle(); ret %v", callee + middle)

    validator = Validator(with_load("load"), 2, 60)
    with pytest.raises(PassRefuted):
        validator("promise", with_load("load.invariant"))
    verdicts = [(report.name, report.verdict.value) for _, report in validator.reports]
    assert verdicts == [("get", "proved"), ("middle", "proved"), ("f", "refuted")]


def test_a_choice_that_only_makes_the_source_run_on_is_no_proof():
    source = "%v = freeze i8 poison; %c = icmp.eq i8 %v, 42; br %c, l, e; l:; br l; e:; ret 0"
    assert report_of("() -> i8", source, "ret 5").verdict is Verdict.BOUNDED


def test_a_division_by_a_shifted_one_is_a_shift_and_no_other():
    source = "%d = shl i64 1, %y; %r = udiv i64 %x, %d; ret %r"
    for shift, verdict in (("lshr", Verdict.PROVED), ("ashr", Verdict.REFUTED)):
        target = f"%r = {shift} i64 %x, %y; ret %r"
        assert report_of("(%x: i64, %y: i64) -> i64", source, target).verdict is verdict
