"""What a rule's text stands for, and how a faulty one is refused."""

import pickle
from random import Random

import pytest

from assay.fastimpl.rewrite.library import load_rules, parse_rules, shipped_rules
from assay.spec.errors import InvalidInput
from tests.support import ROOT


def instances(text):
    (rule,) = parse_rules(text)
    return rule.instances


def typings(text, *names):
    return [" ".join(each.typing[name].name for name in names) for each in instances(f"rule r: {text}")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("add(x, 0) => x", "i1 i8 i16 i32 i64"),
        ("add(x, -1) => x", "i1 i8 i16 i32 i64"),
        ("add(x, 2) => x", "i8 i16 i32 i64"),
        ("add(x, 255) => x", "i8 i16 i32 i64"),
        ("add(x, -129) => x", "i16 i32 i64"),
        ("add(x, 0) => add(x, 0x100000000)", "i64"),
        ("add(x: i16, 0) => x", "i16"),
        ("bswap(x) => x", "i8 i16 i32 i64"),
        ("fadd(x, 1e300) => x", "f64"),
        ("fmul(x, 2) => x", "f32 f64"),
        ("freeze(x) => x if is_float(x)", "f32 f64"),
        ("freeze(x: int) => x if wider(x, i16)", "i32 i64"),
        ("freeze(x: T) => x if and(is_integer(T), wider(i16, T))", "i1 i8"),
        ("trunc<i16>(x) => 0", "i32 i64"),
        ("zext<i8>(x) => WIDTH<x>", "i1"),
    ],
)
def test_a_rule_stands_for_every_legal_typing(text, expected):
    assert typings(text, "x") == expected.split()


def test_a_type_variable_ties_two_values():
    assert typings("add(zext<i16>(x: T), zext(y: T)) => 0", "x", "y") == ["i1 i1", "i8 i8"]
    assert len(typings("add(zext<i16>(x), zext(y)) => 0", "x", "y")) == 4


def test_limits_belong_to_the_type():
    (instance,) = instances("rule r: add(x: i8, MIN) => select(icmp.eq(x, MAX), WIDTH, sub(WIDTH, 1))")
    assert str(instance) == "add(x: i8, -128: i8) => select(icmp.eq(x: i8, 127: i8), 8: i8, 7: i8)"


def test_the_result_follows_the_alternative_that_matched():
    text = "pattern up, down = add, sub | xor, xor\nrule r: down(up(x: i8, y), y) => up(x, 0)"
    assert [str(each).replace(": i8", "") for each in instances(text)] == [
        "sub(add(x, y), y) => add(x, 0)",
        "xor(xor(x, y), y) => xor(x, 0)",
    ]


def test_a_primed_mention_chooses_apart():
    found = instances("rule r: extend<i32>(extend'<i16>(x: i8)) => extend'(x)")
    ops = [(each.roots[0].form.op.name, each.results[0].form.op.name) for each in found]
    assert sorted(ops) == [("sext", "sext"), ("sext", "zext"), ("zext", "sext"), ("zext", "zext")]


def test_a_file_may_hide_a_pattern_of_the_prelude():
    (instance,) = instances("rule r: neg(x: i8) => x\npattern neg(x) = mul(x, -1)")
    assert instance.roots[0].form.op.name == "mul"


def test_inner_operations_stay_and_a_start_does_not():
    (stays,) = instances("rule r: zext<i32>(v = load<i8>(p)) => zext(v)")
    (moves,) = instances("rule r: zext<i32>(v = load<i8>(p)) => zload<i8, i32>(p) from v")
    assert [node.form.op.name for node in stays.inner] == ["load"]
    assert [[node.form.op.name for node in order] for order in moves.orders()] == [["load", "zext"]]
    assert (stays.lowered_only, moves.lowered_only) == (False, True)


def test_several_roots_run_in_either_order():
    (instance,) = instances("rule r: sdiv(x: i8, y), srem(x, y) => sdivrem(x, y)")
    orders = [[node.form.op.name for node in order] for order in instance.orders()]
    assert orders == [["sdiv", "srem"], ["srem", "sdiv"]]


def test_a_rule_survives_pickling():
    for rule in Random(0).sample(shipped_rules(), 40):
        copy = pickle.loads(pickle.dumps(rule))
        assert (copy.name, copy.location) == (rule.name, rule.location)
        assert list(map(str, copy.instances)) == list(map(str, rule.instances))


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n  ", "\n\t").rstrip().encode(),
        lambda text: text.replace("\n", "\n    ").encode(),
    ],
)
def test_the_spelling_of_a_file_does_not_matter(encode, tmp_path):
    original = ROOT / "examples" / "sound.rules"
    path = tmp_path / "copy.rules"
    path.write_bytes(encode(original.read_text()))
    read = [[str(each) for rule in load_rules(file) for each in rule.instances] for file in (original, path)]
    assert read[0] == read[1] != []


@pytest.mark.parametrize(
    ("text", "code", "at_fault"),
    [
        ("rul a: add(x, 0) => x", "syntax", "rul"),
        ("rule a add(x, 0) => x", "syntax", "add"),
        ("rule a: add(x, 0 => x", "syntax", "=>"),
        ("rule a: add(x, 0) => x y", "syntax", "y"),
        ("rule a: add(x, é) => x", "syntax", "é"),
        ("rule a: add(x, 0) => x if __import__('os')", "syntax", "'os"),
        ("rule a: add(x, 0) => x if exec(x)", "unknown-opcode", "exec"),
        ("rule a: addd(x, 0) => x", "unknown-opcode", "addd"),
        ("rule a: add.checked(x, 0) => x", "unknown-opcode", "add.checked"),
        ("rule a: add(x, 0) => z", "undefined-value", "z"),
        ("rule a: add(x, 0) => x if is_pow2(K)", "undefined-value", "K"),
        ("rule a: add(x: i7, 0) => x", "unknown-type", "i7"),
        ("rule a: add(x, 1z) => x", "bad-literal", "1z"),
        ("rule a: add(x: i8, 300) => x", "no-typing", "300"),
        ("rule a: add(x, 1.5) => x", "no-typing", "1.5"),
        ("rule a: zext<i8>(x: i32) => 0", "no-typing", "a:"),
        ("rule a: add(x, y) => trunc(zext(x))", "ambiguous-type", "a:"),
        ("rule a: add(x) => x", "rule-form", "add"),
        ("rule a: x => x", "rule-form", "x =>"),
        ("rule a: add(x, y) => x if icmp.eq(y, 0)", "rule-form", "icmp"),
        ("rule a: mul(x, y) => shl(x, log2(y))", "rule-form", "log2"),
        ("rule a: add(x, log2(C)) => x", "rule-form", "log2"),
        ("rule a: sdiv(x, y), srem(x, y) => sdiv(y, x)", "rule-form", "sdiv(y"),
        ("rule a: add(sdivrem(x, y), 0) => x", "rule-form", "sdivrem"),
        ("rule a: v = add(x, y) => v", "rule-form", "a:"),
        ("rule a: v = add(v, y) => y", "rule-form", "v ="),
        ("rule a: v = add(x, y) => known_ones(v)", "rule-form", "a:"),
        ("rule a: add(x, y) => x from y", "rule-form", "a:"),
        ("rule a: load.volatile<i8>(p) => 0", "rule-form", "load"),
        ("rule a: add(load<i8>(p), load(q)) => 0", "rule-form", "a:"),
        ("rule a: store(x, p) => x", "rule-form", "store"),
        ("rule a: add(x, y) => trap(oops)", "rule-form", "oops"),
        ("rule a: zext<i32>(x) => extend(x)", "rule-form", "extend"),
        ("pattern p(x) = p(x)\nrule a: p(y) => y", "nesting-too-deep", "p(y"),
        ("pattern p = p\nrule a: p(y) => y", "nesting-too-deep", "p(y"),
        ("pattern p, q = add, sub | xor", "syntax", "xor"),
        ("pattern add = sub", "duplicate-name", "add"),
        ("rule a: clz(x) => x\nrule a: ctz(x) => x", "duplicate-name", "a:"),
        ("rule a: " + "clz(" * 5000 + "x", "nesting-too-deep", "clz"),
    ],
)
def test_a_fault_is_located(text, code, at_fault):
    with pytest.raises(InvalidInput) as caught:
        parse_rules(text, "my.rules")
    (diagnostic,) = caught.value.diagnostics
    assert (diagnostic.code, diagnostic.location.file) == (code, "my.rules")
    assert diagnostic.source_line == text.split("\n")[diagnostic.location.line - 1]
    assert diagnostic.source_line[diagnostic.location.column - 1 :].startswith(at_fault)


def test_every_faulty_rule_is_reported_with_a_suggestion():
    with pytest.raises(InvalidInput) as caught:
        parse_rules("rule a: xorr(x, 0) => x\nrule b: or(x, 0) => x\nrule c:\n  or(x, C) => x if is_pow(C)")
    found = [(each.location.line, each.suggestion) for each in caught.value.diagnostics]
    assert found == [(1, "xor"), (4, "is_pow2")]


def test_damaged_rules_are_refused_or_compile():
    from assay.fastimpl.rewrite.matcher.tree import key_of
    from assay.fastimpl.rewrite.ruleset import compile_rules

    rng = Random(1)
    sources = [rule.source for rule in shipped_rules() if len(rule.instances) < 12]
    words = [word for source in sources for word in source.replace("(", "( ").replace(",", " ,").split()]
    accepted = 0
    for _ in range(500):
        parts = rng.choice(sources).replace("(", "( ").replace(",", " ,").replace(")", " )").split(" ")
        parts[rng.randrange(len(parts))] = rng.choice(words)
        try:
            rules = parse_rules(" ".join(parts))
        except InvalidInput:
            continue
        for rule in rules:
            op, type = key_of(rule.instances[-1].anchors[0].form)
            assert compile_rules((rule,)).combine[op][type]
            accepted += 1
    assert accepted > 10
