"""The combiner: where rules fire, where they must not, and what they keep."""

import pytest

from assay.fastimpl.compiler import compile_module, optimise
from assay.fastimpl.config import Config, Fate, Stats
from assay.fastimpl.passes.combine import STEP_LIMIT
from assay.fastimpl.rewrite.library import parse_rules
from assay.spec.ir.graph import Computed
from assay.spec.text.parser import parse_module


def module_of(body, result="i32"):
    params = "%x: i32, %y: i32, %b: i8, %p: ptr<@ram>, %q: ptr<@ram>"
    text = f"space @ram size 64\nextern @out(i32)\nfunc @f({params}) -> {result} {{\nentry:\n{body}\n}}\n"
    return parse_module(text.replace(" | ", "\n"), "test.air")


def combined(body, result="i32", rules="", passes=("lower", "combine"), **options):
    stats = Stats()
    config = Config(passes=passes, rules=parse_rules(rules), checking=True, stats=stats, **options)
    return optimise(module_of(body, result), config).functions["f"].instructions(), stats


def ops(*args, **options):
    return " ".join(each.op.name for each in combined(*args, **options)[0][:-1])


def user_firings(body, rules, **options):
    return combined(body, rules=rules, passes=("lower", "user-rules"), **options)[1].rules.total()


def test_rewrites_build_on_each_other():
    body = "%a = add i32 %x, 5 | %c = sub i32 %a, 5 | %k = mul i32 2, 4 | %d = mul i32 %k, %c | ret %d"
    (shift, _), stats = combined(body)
    assert (shift.op.name, shift.operands[0].name, shift.operands[1].bits) == ("shl", "x", 3)
    assert stats.rules["mul_by_power_of_two"] == stats.events["combine.constants"] == 1


def test_a_disabled_rule_does_not_fire():
    assert ops("%a = mul i32 %x, 8 | ret %a", disabled_rules=frozenset({"mul_by_power_of_two"})) == "mul"


def test_an_inner_check_stays():
    assert ops("%a = add.checked.s i32 %x, %y | %c = sub.checked.s i32 %a, %y | ret %c") == "add.checked.s"


@pytest.mark.parametrize("body", ["%a = udiv i32 %x, 0", "%a = add.checked.s i32 0x7fffffff, 1"])
def test_a_check_that_must_fail_still_traps(body):
    remarks = []
    (check, _), _ = combined(f"{body} | ret %a", remarks=remarks)
    assert (check.op.name, check.operands[0].bits) == ("check", 0)
    assert check.attr == ("div_zero" if "udiv" in body else "overflow")
    assert remarks[0].fate is Fate.FAILS


LOAD, WIDEN = "%v = load i8 %p", "%w = zext i8 %v to i32 | ret %w"


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("", "zload"),
        ("store i8 1, %q", "load store zext"),
        ("call @out(%x)", "load call zext"),
        ("%t = add.checked.s i32 %x, %y", "load add.checked.s zext"),
        ("br next | next:", "load br zext"),
    ],
)
def test_a_load_is_not_merged_across_an_effect(between, expected):
    assert ops(f"{LOAD} | {between} | {WIDEN}") == expected


def test_a_load_with_another_user_or_a_flag_is_kept():
    assert ops(f"{LOAD} | %w = zext i8 %v to i32 | store i8 %v, %q | ret %w") == "load zext store"
    assert ops(f"%v = load.volatile i8 %p | {WIDEN}") == "load.volatile zext"


def test_a_lowered_result_waits_for_the_lowered_stage():
    assert ops(f"{LOAD} | {WIDEN}", passes=("combine",)) == "load zext"


def test_two_loads_are_one_memory_only_without_a_store():
    rule = "rule r: sub(load<i32>(p), load.unchecked(p)) => 0"
    body = "%a = load i32 %p | {} | %c = load.unchecked i32 %p | %d = sub i32 %a, %c | ret %d"
    assert user_firings(body.format(""), rule) == 1
    assert user_firings(body.format("store i32 1, %q"), rule) == 0


@pytest.mark.parametrize(("first", "second"), [("sdiv", "srem"), ("srem", "sdiv")])
def test_several_roots(first, second):
    body = f"%a = {first} i32 %x, %y | {{}} | %c = {second} i32 %x, %y | ret %a, %c"
    (divrem, ret), _ = combined(body.format(""), "i32, i32")
    assert divrem.op.name == "sdivrem"
    assert [each.index for each in ret.operands] == ([0, 1] if first == "sdiv" else [1, 0])
    assert ops(body.format("store i8 1, %q"), "i32, i32") == f"{first} store {second}"


def test_a_result_is_not_placed_before_what_it_needs():
    rule = "rule r: add(x, y), sub(x, z) => add(y, x), add(x, neg(z))"
    body = "%a = add i32 %x, %y | %z = clz i32 %y | %c = sub i32 %x, %z | %d = xor i32 %a, %c | ret %d"
    assert user_firings(body, rule) == 0


@pytest.mark.parametrize("inner", ["%x, 3", "3, %x"])
@pytest.mark.parametrize("outer", ["%a, %y", "%y, %a"])
def test_commutative_operands_match_both_ways(inner, outer):
    body = f"%a = and i32 {inner} | %c = add i32 {outer} | ret %c"
    assert user_firings(body, "rule r: add(and(x, C), y) => y") == 1
    assert user_firings(body.replace("add", "sub"), "rule r: sub(and(x, C), y) => y") == (outer == "%a, %y")


@pytest.mark.parametrize(("op", "firings"), [("clz", 1), ("freeze", 0)])
def test_a_repeated_expression_matches_copies_only_if_they_must_be_equal(op, firings):
    body = f"%a = {op} i32 %x | %c = {op} i32 %x | %d = sub i32 %a, %c | ret %d"
    assert user_firings(body, f"rule r: sub({op}(x), {op}(x)) => 0") == firings


@pytest.mark.parametrize(
    "tail", ["=> udiv(1, C)", "=> x if icmp.eq(udiv.unchecked(C, C), 0)", "=> sub.unchecked.u(C, 1)"]
)
def test_a_constant_that_fails_stops_the_rule(tail):
    assert user_firings("%a = or i32 %x, 0 | ret %a", f"rule r: or(x, C) {tail}") == 0


def test_one_use():
    rule = "rule r: clz(one_use(ctz(x))) => x"
    assert user_firings("%a = ctz i32 %x | %c = clz i32 %a | ret %c", rule) == 1
    assert user_firings("%a = ctz i32 %x | %c = clz i32 %a | call @out(%a) | ret %c", rule) == 0


@pytest.mark.parametrize(("between", "firings"), [("", 1), ("br loop | loop:", 0)])
def test_a_choice_is_made_anew_only_in_its_own_block(between, firings):
    """Every turn of the loop must see the same frozen value."""
    rule = "rule r: xor(one_use(freeze(x)), y) => freeze(xor(x, y))"
    end = "br loop" if between else "ret %x"
    body = f"%a = freeze i32 %x | {between} | %c = xor i32 %a, %y | call @out(%c) | {end}"
    assert user_firings(body, rule) == firings


@pytest.mark.parametrize(("other", "firings"), [("%y", 1), ("%v", 0)])
def test_a_choice_is_not_fitted_to_a_value_that_depends_on_it(other, firings):
    """The rule holds because the frozen value may be y + 1. It cannot be one more than itself."""
    rule = "rule r: sub(v = freeze(shl.unchecked(x, WIDTH)), y) => 1 from v"
    body = f"%a = shl.unchecked i32 %x, 32 | %v = freeze i32 %a | %c = sub i32 %v, {other} | ret %c"
    assert user_firings(body, rule) == firings


def test_a_result_may_be_a_matched_value_that_holds_a_constant():
    body = "%a = and i32 %x, 3 | %c = or i32 %a, 0 | ret %c"
    assert ops(body, rules="rule r: or(v = and(x, C), 0) => v", passes=("lower", "user-rules")) == "and"


def test_a_result_with_two_values_may_have_constant_operands():
    body = "%a, %c = udivrem.unchecked i32 %x, %x | ret %a, %c"
    rule = "rule r: udivrem.unchecked(x, x) => udivrem(1, 1)"
    (ret,), stats = combined(body, "i32, i32", rules=rule)
    assert ([each.bits for each in ret.operands], stats.rules["r"]) == ([1, 0], 1)


@pytest.mark.parametrize("result", ["offset(offset(p, x), y)", "trap(user)"])
def test_a_match_may_start_at_a_number_and_end_at_a_pointer(result):
    body = "%w = zext i32 %x to i64 | %v = add i64 %w, 8 | %r = offset %p, %v | store i8 1, %r | ret %x"
    assert user_firings(body, f"rule r: offset(p, v = add(x, y)) => {result} from v") == 1


@pytest.mark.parametrize(("second", "firings"), [("%q", 1), ("%s", 0)])
def test_the_pointers_of_several_roots_have_one_type(second, firings):
    body = (
        "%s = slot 8 | %w = zext i32 %x to i64 | %v = add i64 %w, 0 | %r = offset %p, %v"
        f" | %t = offset {second}, %v | store i8 1, %r | store i8 1, %t | ret %x"
    )
    rule = "rule r: offset(p, v = add(x, 0)), offset(q, v) => offset(p, x), offset(q, x) from v"
    assert user_firings(body, rule) == firings


def test_facts_do_not_pass_through_freeze():
    body = "%a = lshr i32 %x, 24 | %c = {} | %d = and i32 %c, 255 | ret %d"
    assert ops(body.format("or i32 %a, 1")) == "lshr or"
    assert ops(body.format("freeze i32 %a")) == "lshr freeze and"


def test_the_first_rule_wins_and_a_users_comes_before_ours():
    rules = "rule first: add(x, C) => 1\nrule second: add(x, 0) => 2"
    (ret,), stats = combined("%a = add i32 %x, 0 | ret %a", rules=rules)
    assert (ret.operands[0].bits, dict(stats.rules)) == (1, {"first": 1})


def test_a_users_rule_sees_the_function_before_folding_and_again_after():
    rules = "rule early: add(C1, C2) => 77\nrule late: shl(x, 3) => 5"
    body = "%a = add i32 1, 2 | %c = mul i32 %x, 8 | ret %a, %c"
    (ret,), _ = combined(body, "i32, i32", rules=rules, passes=None)
    assert [each.bits for each in ret.operands] == [77, 5]


def test_rules_that_never_settle_are_stopped():
    _, stats = combined("%a = clz i32 %x | ret %a", rules="rule r: clz(x) => clz(ctz(x))")
    assert (stats.rules["r"], stats.events["combine.step_limit"]) == (STEP_LIMIT, 1)


def test_names_that_python_reserves_are_fine():
    rule = "rule class: add(xor(view, type), and(lambda, None)) => or(lambda, or(view, or(type, None)))"
    assert user_firings("%a = xor i32 %x, %y | %c = and i32 %x, 3 | %d = add i32 %a, %c | ret %d", rule) == 1
    rule = "rule r: udiv(x, TrapKind) => trap(div_zero) if is_zero(TrapKind)"
    assert user_firings("%a = udiv i32 %x, 0 | ret %a", rule) == 1


def test_a_new_instruction_merges_the_locations_of_those_that_it_replaces():
    body = '%a = add i32 %x, 1 !"a.c":1:1 | %c = add i32 %a, 2 !"a.c":2:1 | ret %c'
    (add, _), _ = combined(body)
    assert [each.line for each in add.locations if each.declared] == [2, 1]


ROUND_TRIP = (
    '%w = zext i8 %b to i32 | debug "wide" i32 %w | %n = trunc i32 %w to i8 | debug "n" i8 %n | ret %n'
)


def test_a_removed_value_is_still_recoverable():
    (ret,), _ = combined(ROUND_TRIP, "i8")
    wide, narrow = (record.expression for record in ret.debug)
    assert isinstance(wide, Computed)
    assert (wide.form.op.name, wide.operands[0].name, narrow.name) == ("zext", "b", "b")


def test_a_removed_load_becomes_unavailable():
    instructions, _ = combined(f'{LOAD} | debug "v" i8 %v | {WIDEN}')
    assert [record.expression for each in instructions for record in each.debug] == [None]


def test_debug_records_do_not_change_the_code():
    bare = " | ".join(line for line in ROUND_TRIP.split(" | ") if not line.startswith("debug"))
    assert compile_module(module_of(ROUND_TRIP, "i8")).code == compile_module(module_of(bare, "i8")).code
