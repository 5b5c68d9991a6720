"""Whole functions: each feature has a pair that is proved and a pair that is refuted."""

from collections import Counter

import pytest

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.fastimpl.rewrite.library import load_rules
from assay.oracle.generate.settings import Settings
from assay.proofs.equiv.compare import compare
from assay.proofs.equiv.interface import check_interfaces
from assay.proofs.report import Verdict
from assay.proofs.rules.encoding import FUNCTION, as_function, obligations
from assay.spec.errors import InvalidInput
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.graph import Constant
from assay.spec.run.judge import Status, check_assertions
from assay.spec.text.parser import parse_module
from assay.spec.text.printer import print_module
from tests.campaigns import rule_mutants
from tests.campaigns.symbolic_agreement import check_generated
from tests.campaigns.validate_passes import validated
from tests.faults.catalogue import FAULTS
from tests.proofs.pairs import PRELUDE, module, report_of, statuses
from tests.support import EXAMPLES, KNOWN_MISCOMPILES


def rule_as_functions(rule, constants):
    """At its widest typing, through the text form."""
    (obligation, *_), known = obligations(rule.instances[-1]), {}
    instance = obligation.instance
    fixed = {each: constants[each.name] for each in instance.variables if each.constant}
    known.update(fixed)
    for node in instance.computed:
        rule_mutants.run(node, known)
    assert all(known[guard] for guard in instance.guards)
    for left in (True, False):
        made, _ = as_function(obligation, left, known)
        for variable, param in zip(instance.variables, made.functions[FUNCTION].params, strict=True):
            if variable in fixed:
                param.replace_all_uses_with(Constant(param.type, fixed[variable]))
        yield parse_module(print_module(made).replace("stage lowered", ""), rule.name)


# Constants at which each rule goes wrong, from the comments in its file.
WRONG_AT = {
    "llvm_20186": {"C": 1},
    "llvm_21242": {"C": 0x80},
    "llvm_21255": {"C1": 4, "C2": 17},
    "go_79182": {"C": 63},
    "go_64285": {"C": 56},
    "luajit_1079_lshr": {"C1": 1 << 32, "C2": 4},
    "dotnet_133517": {"C": 1 << 31},
    "luajit_783": {"C": 1 << 63},
}


WRONG_RULES = load_rules(KNOWN_MISCOMPILES / "wrong.rules")
assert len(WRONG_RULES) == 21


@pytest.mark.parametrize("rule", WRONG_RULES, ids=lambda rule: rule.name)
def test_known_miscompiles_are_refuted_by_assertions_that_tell_the_two_apart(rule):
    source, target = rule_as_functions(rule, WRONG_AT.get(rule.name))
    report = compare(source, target, FUNCTION, 8, 60)
    assert report.verdict is Verdict.REFUTED
    saved = parse_module(report.counterexample.program, "saved.air")
    source.runs = saved.runs
    assert {each.status for each in check_assertions(source, SpecEngine())} == {Status.PASSED}
    assert Status.FAILED in {each.status for each in check_assertions(saved, SpecEngine())}


@pytest.mark.parametrize("rule", load_rules(EXAMPLES / "sound.rules"), ids=lambda rule: rule.name)
def test_sound_rules_are_proved(rule):
    source, target = rule_as_functions(rule, {"C": 1 << 20, "C1": 1 << 63, "C2": 77})
    assert compare(source, target, FUNCTION, 8, 60).verdict is Verdict.PROVED


M, N = "%p: ptr<@m>, %q: ptr<@m>", "%p: ptr<@m>, %q: ptr<@n>"
SLOT = "%s = slot 8; "
CAP = "%a = addr @t, 0; %b = addr @t, 8; "
SWAP = ("store i8 1, %p; store i8 2, %q; ret", "store i8 2, %q; store i8 1, %p; ret")
RELOAD = (
    "%a = load i8 %p; store i8 1, %q; %b = load i8 %p; ret %b",
    "%a = load i8 %p; store i8 1, %q; ret %a",
)

CHOSEN = "%v = freeze i8 poison; store i8 %v, @g; "
GROWN = "%o = grow @m, 1; %p = addr @m, %o; %v = load i8 %p; ret %v"
RETAG = CAP + "%c = load ptr<@t, cap> %a; copy %a, %a, 1; ret"
KEEP = CAP + "store ptr<@t, cap> %c, %a; "
FREEZE = "%v = freeze i8 %x; "
TWICE = (
    "br l; l:; %i = phi i1 [1, entry], [0, l]; %a = phi i8 [0, entry], [%b, l]; {}%b = xor i8 %a, %v; "
    "br %i, l, e; e:; ret %b"
)
BUFFERS = "(%p: ptr, %q: ptr)"

PROVED = {
    "a freeze leaves a loop": ("(%x: i8) -> i8", TWICE.format(FREEZE), FREEZE + TWICE.format("")),
    "a stored choice": ("()", "%v = freeze i16 poison; store i16 %v, @g; ret", "store i16 0x1234, @g; ret"),
    "a choice that a call sees": (
        "() -> i8",
        CHOSEN + "call @ext(1); ret %v",
        "store i8 2, @g; call @ext(1); ret 2",
    ),
    "growth is no change": ("() -> i8", GROWN, GROWN.replace("load", "load.invariant")),
    "branch to select": (
        "(%c: i1, %x: i32) -> i32",
        "br %c, a, b; a:; br b; b:; %r = phi i32 [%x, a], [7, entry]; ret %r",
        "%r = select i32 %c, %x, 7; ret %r",
    ),
    "spaces never alias": (f"({N}) -> i8", *RELOAD),
    "forwarding": (
        "(%p: ptr<@m>, %x: i32) -> i8",
        "store i32 %x, %p; %q = offset %p, 1; %v = load i8 %q; ret %v",
        "store i32 %x, %p; %h = lshr i32 %x, 8; %v = trunc i32 %h to i8; ret %v",
    ),
    "a slot is promoted": (
        "(%x: i32) -> i32",
        SLOT + "store i32 %x, %s; %c = call @ext(1); %v = load i32 %s; ret %v",
        "%c = call @ext(1); ret %x",
    ),
    "fill as a store": ("(%p: ptr<@m>)", "fill %p, 1, 2; ret", "store i16 257, %p; ret"),
    "growth adds zeros": (
        "() -> i8",
        "%o = grow @m, 1; %bad = icmp.slt i64 %o, 0; br %bad, no, yes; no:; ret 0; yes:; "
        "%p = addr @m, %o; %v = load i8 %p; ret %v",
        "%o = grow @m, 1; ret 0",
    ),
    "a NaN is chosen": (
        "(%x: f64, %y: f64) -> f64",
        "%a = fmul f64 %x, %y; %b = fadd f64 %a, %x; ret %b",
        "%a = fmul f64 %y, %x; %b = fadd f64 %x, %a; ret %b",
    ),
    "a choice is made": ("() -> i8", "%v = freeze i8 poison; ret %v", "ret 42"),
    "an invariant load": (f"({M}) -> i8", RELOAD[0].replace("%a = load", "%a = load.invariant"), RELOAD[1]),
    "a short loop": (
        "(%x: i32) -> i32",
        "br l; l:; %i = phi i32 [0, entry], [%j, l]; %j = add i32 %i, 1; %c = icmp.ult i32 %j, 5; "
        "br %c, l, e; e:; %r = add i32 %j, %x; ret %r",
        "%r = add i32 %x, 5; ret %r",
    ),
    "a wide division": (
        "(%x: i64, %y: i64) -> i64",
        "%q = udiv i64 %x, %y; %r = mul i64 %q, %y; ret %r",
        "%m = urem i64 %x, %y; %r = sub i64 %x, %m; ret %r",
    ),
}

REFUTED = {
    "one choice for all bytes": (
        "()",
        CHOSEN + "%h = offset @g, 1; store i8 %v, %h; ret",
        "store i16 0x0201, @g; ret",
    ),
    "a freeze sinks into a loop": ("(%x: i8) -> i8", FREEZE + TWICE.format(""), TWICE.format(FREEZE)),
    "a repeated freeze": (
        "(%x: i8)",
        "%v = freeze i8 %x; fill @g, %v, 2; ret",
        "%v = freeze i8 %x; %w = freeze i8 %x; fill @g, %v, 2; store i8 %w, @g; ret",
    ),
    "one choice however a call ends": (
        "() -> i8",
        CHOSEN + "call @ext(1); ret %v",
        "store i8 1, @g; call @ext(1); ret 2",
    ),
    "a call reads memory after a choice": (
        "(%x: i8) -> i8",
        "%v = freeze i8 %x; store i8 1, @g; call @ext(1); store i8 2, @g; ret %v",
        "%v = freeze i8 %x; call @ext(1); store i8 2, @g; ret %v",
    ),
    "an invariant tag": ("()", RETAG, RETAG.replace("load", "load.invariant")),
    "names that differ after a NUL": (
        "() -> i8",
        *(f'%v = load i8 @"a\\u{{0}}{each}"; ret %v' for each in "bc"),
        'global @"a\\u{0}b" size 1\nglobal @"a\\u{0}c" size 1',
    ),
    "a huge space": (
        "()",
        *(f"%p = addr @big, 999999999; store i8 {each}, %p; ret" for each in "12"),
        "space @big size 1000000000",
    ),
    "select to branch": (
        "(%c: i1) -> i32",
        "%r = select i32 %c, 1, 7; ret %r",
        "br %c, a, b; a:; ret 1; b:; ret 7",
    ),
    "one input": ("(%x: i64) -> i1", "%r = icmp.eq i64 %x, 0x123456789abcdef; ret %r", "ret 0"),
    "the order of traps": (
        "(%x: i8, %y: i8)",
        "%a = udiv i8 %x, %y; %b = add.checked.u i8 %x, 3; ret",
        "%b = add.checked.u i8 %x, 3; %a = udiv i8 %x, %y; ret",
    ),
    "memory at a trap": (f"({N})", *SWAP),
    "aliasing in a space": (f"({M}) -> i8", *RELOAD),
    "aliasing of buffers": ("(%p: ptr, %q: ptr) -> i8", *RELOAD),
    "aliasing of a global": ("(%p: ptr) -> i8", *(each.replace("%q", "@g") for each in RELOAD)),
    "initial memory": ("() -> i32", "%v = load i32 @g; ret %v", "ret 0"),
    "poison in memory": (
        "() -> i32",
        "%v = load i32 @g; %f = freeze i32 %v; ret %f",
        "%v = load i32 @g; ret %v",
    ),
    "a grown space": ("() -> i64", "%v = size @m; ret %v", "ret 32"),
    "a valid capability in memory": (
        "()",
        CAP + "%c = load ptr<@t, cap> %a; store i8 0, %c; ret",
        "trap tag",
    ),
    "a store clears a tag": (
        "(%c: ptr<@t, cap>)",
        CAP + "store ptr<@t, cap> %c, %a; %v = load i8 %b; store i8 %v, %b; %d = load ptr<@t, cap> %a; "
        "%w = load i8 %d; ret",
        CAP + "store ptr<@t, cap> %c, %a; %d = load ptr<@t, cap> %a; %w = load i8 %d; ret",
    ),
    "wider bounds": (
        "(%p: ptr<@m>) -> i16",
        "%b = bound %p, 1; %v = load i16 %b; ret %v",
        "%b = bound %p, 2; %v = load i16 %b; ret %v",
    ),
    "a call is dropped": ("()", "%c = call @ext(1); ret", "ret"),
    "a call's result": (
        "() -> i32",
        "%a = call @ext(1); %b = call @ext(1); ret %a",
        "%a = call @ext(1); %b = call @ext(1); ret %b",
    ),
    "a call writes memory": (
        "() -> i8",
        "%a = load i8 @g; %c = call @ext(1); %b = load i8 @g; ret %b",
        "%a = load i8 @g; %c = call @ext(1); ret %a",
    ),
    "a call reads memory": (
        "()",
        "store i8 1, @g; %c = call @ext(1); store i8 2, @g; ret",
        "%c = call @ext(1); store i8 2, @g; ret",
    ),
    "a call writes a slot": (
        "() -> i8",
        SLOT + "store i8 1, %s; call @peek(%s); %v = load i8 %s; ret %v",
        SLOT + "store i8 1, %s; call @peek(%s); ret 1",
    ),
    "a new choice": ("() -> i8", "ret 0", "%v = freeze i8 poison; ret %v"),
    "a new promise": (f"({M}) -> i8", RELOAD[0], RELOAD[0].replace("%a = load", "%a = load.invariant")),
    "the thread pointer": ("() -> i64", "%v = threadptr; ret %v", "ret 0"),
    "an overlapping copy": (
        f"({M})",
        "copy %p, %q, 2; ret",
        "%w = load i16 %q; %a = load i8 %q; %z = load i16 %p; store i8 %a, %p; %r = offset %q, 1; "
        "%s = offset %p, 1; %b = load i8 %r; store i8 %b, %s; ret",
    ),
}

BEYOND_ASSERTIONS = {
    "a call reads a slot": ("()", SLOT + "store i8 1, %s; call @peek(%s); ret", SLOT + "call @peek(%s); ret"),
    "a volatile load": ("()", "%v = load.volatile i8 @g; ret", "ret"),
    "a volatile value": ("()", *(f"store.volatile i8 {each}, @g; store i8 0, @g; ret" for each in "12")),
    "another offset": ("(%p: ptr) -> ptr", "ret %p", "%q = offset %p, 1; ret %q"),
    "another buffer": (f"{BUFFERS} -> ptr", "ret %p", "ret %q"),
    "another stored pointer": (BUFFERS, "store ptr %p, @g; ret", "store ptr %q, @g; ret"),
    "a tag at the end": ("(%c: ptr<@t, cap>)", KEEP + "ret", KEEP + "copy %a, %a, 1; ret"),
}


@pytest.mark.parametrize("name", PROVED)
def test_proved(name):
    report = report_of(*PROVED[name])
    assert (report.verdict, report.reason, report.warnings) == (Verdict.PROVED, "", ())


@pytest.mark.parametrize("name", REFUTED)
def test_refuted(name):
    report = report_of(*REFUTED[name])
    assert report.verdict is Verdict.REFUTED and Status.FAILED in statuses(report)


@pytest.mark.parametrize("name", BEYOND_ASSERTIONS)
def test_a_difference_that_no_assertion_can_state_is_refuted_and_says_so(name):
    report = report_of(*BEYOND_ASSERTIONS[name])
    assert report.verdict is Verdict.REFUTED and "no assertion" in report.reason
    assert statuses(report) == {Status.PASSED}


def test_a_counterexample_has_a_short_buffer():
    report = report_of("(%p: ptr) -> i8", "%v = load i8 %p; ret %v", "ret 0")
    assert len(report.counterexample.inputs["%p"]) <= len("bytes ") + 2 * 8


def test_a_call_may_write_only_part_of_an_out_parameter():
    start = "%e = offset %p, 1; %f = offset %p, 2; store i8 0, %f; call @peek(%p); %v = load i8 %p; "
    signature, source = "(out %p: ptr) -> i8", start + "ret %v"
    assert report_of(signature, source, source).verdict is Verdict.PROVED
    assert report_of(signature, source, start + "%w = load i8 %e; ret %v").verdict is Verdict.UNKNOWN


def test_either_module_may_call_an_extern_that_the_other_lacks():
    calls, returns = module("()", "call @x(); ret", "extern @x()"), module("()", "ret")
    one, other = compare(calls, returns, "f", 8, 60), compare(returns, calls, "f", 8, 60)
    assert one.counterexample.source == other.counterexample.target == "a call of @x()"
    assert Status.FAILED in statuses(one) & statuses(other)


def test_readonly_data_count_only_where_they_can_be_read():
    def report(body):
        tables = (f"space @r size 2 readonly\ndata @r at 0 i8 1, {each}" for each in "23")
        return compare(*(module("() -> i8", body, each) for each in tables), "f", 8, 60)

    assert report("%p = addr @r, 0; %v = load i8 %p; ret %v").verdict is Verdict.PROVED
    assert Status.FAILED in statuses(report("%p = addr @r, 1; %v = load i8 %p; ret %v"))
    assert "could read @r" in report("call @ext(1); ret 0").reason


def test_lowering_refines_fat_pointers():
    source = parse_module((EXAMPLES / "fat-pointers.air").read_text(), "fat-pointers.air")
    lowered = optimise(source, Config(passes=()))
    assert {compare(source, lowered, name, 8, 60).verdict for name in source.functions} == {Verdict.PROVED}


def counting(special):
    return (
        "br l; l:; %i = phi i32 [0, entry], [%j, l]; %s = phi i32 [0, entry], [%t, l]; %j = add i32 %i, 1;"
        f"%hit = icmp.eq i32 %j, {special}; %d = select i32 %hit, 2, 1; %t = add i32 %s, %d;"
        "%c = icmp.ult i32 %j, %n; br %c, l, e; e:; ret %t"
    )


def test_loops_that_differ_late_are_never_proved():
    never, late = counting(0), counting(10_000)
    assert report_of("(%n: i32) -> i32", never, late, seconds=30).verdict is Verdict.REFUTED
    fixed = (each.replace("%n", "20000") for each in (late, never))
    assert report_of("() -> i32", *fixed, seconds=30).verdict is Verdict.REFUTED
    assert report_of("(%n: i32) -> i32", never, counting(6), seconds=6).verdict is Verdict.REFUTED


def test_a_target_that_never_returns_is_not_proved():
    assert report_of("()", "ret", "br l; l:; br l", seconds=6).verdict is Verdict.REFUTED
    assert report_of("()", "ret", "call @f(); ret").verdict is Verdict.BOUNDED


def test_a_chain_of_branches_is_merged():
    steps = (
        f"%b{at} = and i64 %x, {1 << at}; %c{at} = icmp.ne i64 %b{at}, 0; br %c{at}, t{at}, j{at}; t{at}:;"
        f"%o{at} = or i64 {f'%v{at - 1}' if at else 0}, {1 << at}; br j{at}; j{at}:;"
        f"%v{at} = phi i64 [%o{at}, t{at}], [{f'%v{at - 1}, j{at - 1}' if at else '0, entry'}];"
        for at in range(60)
    )
    target = f"%r = and i64 %x, {(1 << 60) - 1}; ret %r"
    assert report_of("(%x: i64) -> i64", "".join(steps) + "ret %v59", target).verdict is Verdict.PROVED


def test_calls_and_their_promises():
    more = (
        "func @write(in %p: ptr) {\nentry:\nstore i8 1, %p\nret\n}\nfunc @one() -> i8 {\nentry:\nret 1\n}\n"
    )
    source = "%r = call.indirect %p() -> i8; ret %r"
    target = "%c = icmp.eq ptr<code> %p, @one; br %c, a, b; a:; ret 1; b:; trap signature"
    assert report_of("(%p: ptr<code>) -> i8", source, target, more=more).verdict is Verdict.PROVED
    assert (
        report_of("()", "store i8 1, @g; ret", "call @write(@g); ret", more=more).counterexample.target
        == "ub"
    )


def test_a_source_that_is_always_undefined_gets_a_warning():
    for divisor in ("%d = add i8 0, 0", "%d = freeze i8 poison"):
        report = report_of("(%x: i8) -> i8", f"{divisor}; %r = udiv.unchecked i8 %x, %d; ret %r", "ret 3")
        assert report.verdict is Verdict.PROVED and "undefined" in report.warnings[0]


@pytest.mark.parametrize(
    "body",
    [
        "ret poison",
        SLOT + "%v = load i8 %s; ret %v",
        "%n = or i8 %x, 8; %r = shl.unchecked i8 1, %n; ret %r",
        "%q = udiv i8 1, %x; %r = add i8 %q, poison; ret %r",
    ],
)
def test_a_source_that_always_returns_poison_gets_a_warning(body):
    report = report_of("(%x: i8) -> i8", body, body.rpartition("ret")[0] + "ret 3")
    assert report.verdict is Verdict.PROVED and "always returns poison" in report.warnings[0]


@pytest.mark.parametrize("body", ["trap user", "%r = add.unchecked.u i8 %x, 255; ret %r"])
def test_a_source_that_never_returns_or_may_return_a_value_gets_no_warning(body):
    report = report_of("(%x: i8) -> i8", body, body)
    assert (report.verdict, report.warnings) == (Verdict.PROVED, ())


def test_what_is_outside_the_model_is_unknown_and_named():
    load = "%p = load ptr @g; %v = load i8 %p; "
    report = report_of("() -> i8", load + "ret %v", load + "ret 0")
    assert report.verdict is Verdict.UNKNOWN and "host pointer" in report.reason


def test_the_modules_must_have_the_same_functions_and_memory():
    source = module("(%x: i8)", "ret")
    for target, message in (
        (module("(%x: i16)", "ret"), "signature of @f"),
        (parse_module(PRELUDE, "empty.air"), "no function @f"),
        (parse_module(print_module(source).replace("max 64", "max 65"), "other.air"), "@m is declared"),
    ):
        with pytest.raises(InvalidInput, match=message):
            check_interfaces(source, target)


def test_the_executor_predicts_what_the_interpreter_does():
    counts = Counter()
    for number in range(100):
        assert check_generated(number, Settings(20), counts) == []
        if number >= 17 and min(counts[ending] for ending in ("values", "trap", "ub")) >= 5:
            return
    pytest.fail(f"too few runs of some ending: {counts}")


@pytest.mark.parametrize(
    ("fault", "faulty_pass"), [("load-hoisted-past-store", "hoist"), ("adding-zero", "combine")]
)
def test_validation_names_the_pass_that_has_a_planted_fault(fault, faulty_pass):
    witness = FAULTS[fault].case().module
    with FAULTS[fault].on():
        *earlier, (name, report) = validated(witness, Config(), 8, 6)
    assert (name, report.verdict) == (faulty_pass, Verdict.REFUTED)
    assert all(each.verdict is not Verdict.REFUTED for _, each in earlier)


def test_a_quotient_of_a_quotient_is_proved_through_their_by_samples():
    body = "%r = sdiv i64 %x, 7; %s = urem i64 %r, {}; ret %s"
    source, wrong = (module("(%x: i64) -> i64", body.format(each)) for each in (1000003, 1000033))
    assert compare(source, optimise(source), "f", 8, 60).verdict is Verdict.PROVED
    assert compare(source, optimise(wrong), "f", 8, 60).verdict is Verdict.REFUTED
