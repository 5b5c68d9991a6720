"""The rule prover: what it proves, what it refutes, and that each counterexample says why."""

import pytest

from assay.fastimpl.analysis import transfer
from assay.fastimpl.rewrite.library import load_rules, parse_rules
from assay.proofs.core.solving import division_lemmas
from assay.proofs.core.solving.solver import Status
from assay.proofs.report import Verdict
from assay.proofs.rules.overlap import warnings
from assay.proofs.rules.prove import prove_rule
from assay.proofs.rules.transfers import prove_transfer
from assay.spec.ops import table
from tests.campaigns import rule_mutants
from tests.support import EXAMPLES, KNOWN_MISCOMPILES


def report_of(text, seconds=60):
    return prove_rule(parse_rules(f"rule r: {text}")[0], seconds)


@pytest.mark.parametrize("rule", load_rules(EXAMPLES / "sound.rules"), ids=lambda rule: rule.name)
def test_sound_rules_are_proved(rule):
    assert prove_rule(rule, 60).verdict is Verdict.PROVED


@pytest.mark.parametrize("rule", load_rules(KNOWN_MISCOMPILES / "wrong.rules"), ids=lambda rule: rule.name)
def test_known_miscompiles_are_refuted(rule):
    report = prove_rule(rule, 60)
    assert report.verdict is Verdict.REFUTED
    assert report.counterexample.source != report.counterexample.target
    assert set(report.counterexample.inputs) >= set(rule.instances[0].typing)


@pytest.mark.parametrize(
    "text",
    [
        "mul(udiv(x: i64, y), y) => sub(x, urem(x, y))",
        "udiv(x: i64, 7) => "
        "lshr(add(lshr(sub(x, umulh(x, 0x2492492492492493)), 1), umulh(x, 0x2492492492492493)), 2)",
        "sdiv(x: i64, 7) => sub(ashr(smulh(x, 0x4924924924924925), 1), ashr(x, 63))",
        "mul(x: i64, add(y, z)) => add(mul(x, y), mul(x, z))",
        "udiv(x: i8, C) => lshr(umulh(x, udiv_magic(C)), udiv_shift(C))"
        " if is_udiv_magic(C, udiv_magic(C), udiv_shift(C))",
        "urem(mul.unchecked.u(x: i64, C), C) => 0 if icmp.ne(C, 0)",
        "udiv(udiv(x: i64, C1), C2) => udiv(x, mul.checked.u(C1, C2))",
        "fmul(x: f32, 2.0) => fadd(x, x)",
        "freeze(x) => freeze(freeze(x))",
        "fneg(v = fmul(x: f32, 0.0)) => fmul(x, -0.0) if one_use(v)",
        "sdiv.unchecked(x: i8, y) => sdiv(x, y)",
        "sdiv(x: i8, y), srem(x, y) => sdivrem(x, y)",
        "and(x: i8, C) => x if icmp.eq(or(known_zeros(x), C), -1)",
        "zext<i32>(v = load<i8>(p)) => zload<i8, i32>(p) from v",
        "v = load<i16>(p) => load.unchecked(p) if in_bounds(v)",
        "w = load<i8>(offset(p, v = clz(x))) => load.unchecked(offset(p, clz(x))) if in_bounds(w) from v",
        "sdivrem(C1: i8, C2) => sdivrem(C1, C2)",
        "fmul(x: f32, C) => fmul(x, select(1, C, fneg(C)))",
    ],
)
def test_true_rules_are_proved(text):
    assert report_of(text).verdict is Verdict.PROVED


@pytest.mark.parametrize(
    ("text", "left", "right"),
    [
        ("add.checked.s(x: i8, 1) => add(x, 1)", "trap overflow", "-128"),  # a trap is dropped
        ("add(x: i8, 1) => add.checked.u(x, 1)", "0", "trap overflow"),  # one is added
        ("udiv(x: i8, 0) => trap(overflow)", "trap div_zero", "trap overflow"),
        ("udiv(x: i8, y) => udiv.unchecked(x, y)", "trap div_zero", "ub"),
        ("freeze(x: i8) => x", "0", "poison"),
        ("select(c, x: i1, 0) => and(c, x)", "0", "poison"),
        ("fmul(x: f32, 1.0) => x", "nan", None),  # a signalling NaN gets through
        ("fabs(x: f32) => fmax(x, fneg(x))", None, None),  # the bits of a NaN become a choice
        ("xor(v = freeze(x: i8), v) => xor(freeze(add(x, 0)), v)", "0", None),  # a second choice
        ("fneg(fmul(x: f32, 0.0)) => fmul(x, -0.0)", None, None),  # other users see the product's NaN
        ("urem(x: i8, y), sdiv(x, y) => urem(x, y), udiv(x, y)", None, None),
        (
            "add.checked.s(x: i8, 1), udiv(x, y) => add.checked.s(x, 1), udiv(x, y)",
            "trap div_zero",
            "trap overflow",
        ),
        ("sext<i32>(v = load<i8>(p)) => zload<i8, i32>(p) from v", None, None),
        ("trunc<i8>(v = load<i32>(p)) => load<i8>(p) from v", "trap bounds", None),
        ("load<i16>(p) => load.unchecked(p)", "trap bounds", "ub"),
        (  # `in_bounds` says nothing of a check on the way to the address
            "w = load<i8>(offset(p, v = udiv(x, y))) => load(offset(p, udiv.unchecked(x, y)))"
            " if in_bounds(w) from v",
            "trap div_zero",
            "ub",
        ),
        ("udivrem(x: i8, x) => udivrem(1, 1)", "trap div_zero", "1, 0"),
        ("and(x: i8, C) => x if icmp.eq(or(known_ones(x), C), -1)", None, None),
        ("freeze(x: i8) => 0 if icmp.eq(known_umin(x), 0)", None, "0"),
        ("udiv(x: i64, 7) => lshr(umulh(x, 0x924924924924924a), 2)", None, None),
        ("udiv(udiv(x: i64, C1), C2) => udiv(x, mul(C1, C2)) if icmp.ne(mul(C1, C2), 0)", None, None),
        ("icmp.eq(mul(x: i64, 3), 0x123456789abcdef1) => 0", "1", "0"),  # one input in 2**64
    ],
)
def test_wrong_rules_are_refuted_with_both_outcomes(text, left, right):
    report = report_of(text)
    assert report.verdict is Verdict.REFUTED
    example = report.counterexample
    assert (left or example.source, right or example.target) == (example.source, example.target)
    assert example.source != example.target


def test_a_rule_is_proved_only_at_all_its_typings():
    report = report_of("lshr(x, 32) => x")
    assert (report.verdict, report.counterexample.typing) == (Verdict.REFUTED, "x: i64")


def test_running_out_of_time_is_unknown():
    report = report_of("mul(udiv(x: i64, y), y) => sub(x, urem(x, y))", seconds=1e-6)
    assert report.verdict is Verdict.UNKNOWN and "time limit" in report.reason


def test_a_rule_that_can_never_fire_is_not_proved():
    report = report_of("add(x, C) => x if icmp.ult(C, 0)")
    assert report.vacuous and report.verdict is Verdict.UNKNOWN
    assert not report_of("add(x, C) => x if icmp.eq(C, 0), icmp.ugt(add(C, WIDTH), 32)").vacuous
    assert "always has undefined" in report_of("udiv.unchecked(x: i8, 0) => 5").warnings[0]


def test_the_lemmas_are_proved():
    assert [query.status for query in division_lemmas.proof()] == [Status.UNSAT] * 4


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("add(x, 0) => x", "add(0, mul(x, y)) => mul(y, x)", "shadowed by `a`"),
        ("mul(x, C) => shl(x, log2(C)) if is_pow2(C)", "mul(x: i8, 2) => add(x, x)", "shadowed by `a`"),
        ("mul(x, C) => shl(x, log2(C)) if is_pow2(C)", "mul(x: i8, 3) => add(x, add(x, x))", None),
        ("add(x: i8, 0) => x", "add(x, 0) => x", None),
        ("sub(x, C) => add(x, neg(C))", "add(x, C) => sub(x, neg(C))", "undo each other"),
        (
            "sub(x, C) => add(x, neg(C)) if icmp.slt(C, 0)",
            "add(x, C) => sub(x, neg(C)) if icmp.slt(C, 0), icmp.ne(C, MIN)",
            None,
        ),
        ("mul(x: i8, 2) => shl(x, 1)", "shl(x, C) => mul(x, shl(1, C))", "undo each other"),
        ("smin(x, y) => smin(y, x)", "add(x, 0) => x", "undoes itself"),
    ],
)
def test_warnings_about_overlapping_rules(first, second, expected):
    found = [
        text
        for texts in warnings(parse_rules(f"rule a: {first}\nrule b: {second}")).values()
        for text in texts
    ]
    assert [expected in text for text in found] == [True] if expected else found == []


def test_a_transfer_function_is_proved_and_a_planted_bug_is_refuted(monkeypatch):
    assert prove_transfer("facts.zext", 60).verdict is Verdict.PROVED
    monkeypatch.setitem(transfer.TRANSFERS, table.ZEXT, transfer.TRANSFERS[table.SEXT])
    assert prove_transfer("facts.zext", 60).verdict is Verdict.REFUTED


def test_mutants_that_a_concrete_search_shows_wrong_are_refuted():
    verdicts = [rule_mutants.judge(rule) for _, rule in rule_mutants.mutants(15, 1)]
    assert set(verdicts) - {None} == {Verdict.REFUTED}
