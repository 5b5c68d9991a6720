"""Known bits and ranges: the proofs show that they are true, and these that they say something."""

import pytest

from assay.fastimpl.analysis.facts import KnownFacts
from assay.spec.ir.types import I8
from assay.spec.text.parser import parse_module


def parsed(body):
    text = f"func @f(%x: i8, %c: i1) -> i8 {{\nentry:\n%n = and i8 %x, 15\n{body}\nret %r\n}}\n"
    module = parse_module(text.replace(" | ", "\n"), "test.air")
    function = module.functions["f"]
    return module, function, {each.name: each for each in function.instructions()}


@pytest.mark.parametrize(
    ("body", "bits", "unsigned", "signed"),
    [
        ("%r = shl i8 %n, 2", "00????00", (0, 60), (0, 60)),
        ("%s = shl i8 %n, 2 | %r = add i8 %s, 3", "00????11", (3, 63), (3, 63)),
        ("%r = sub i8 %n, 4", "????????", (0, 255), (-4, 11)),
        ("%s = urem i8 %x, 12 | %r = shl i8 %s, 2", "00????00", (0, 44), (0, 44)),
        ("%s = srem i8 %x, 12 | %r = shl i8 %s, 2", "??????00", (0, 252), (-44, 44)),
        ("%r = shl i8 %n, 5", "???00000", (0, 224), (-128, 127)),
        ("%r = mul i8 %n, 10", "???????0", (0, 150), (-128, 127)),
        ("%r = xor i8 %n, -1", "1111????", (240, 255), (-16, -1)),
        ("%r = urem i8 %x, 10", "0000????", (0, 9), (0, 9)),
        ("%r = srem i8 %x, 10", "????????", (0, 255), (-9, 9)),
        ("%r = ashr i8 %x, 4", "????????", (0, 255), (-8, 7)),
        ("%r = popcnt i8 %x", "0000????", (0, 8), (0, 8)),
        ("%r = add i8 %x, 100", "????????", (0, 255), (-128, 127)),
        ("%r = add.checked.s i8 %x, 100", "????????", (0, 255), (-28, 127)),
        ("%r = select i8 %c, 4, 6", "000001?0", (4, 6), (4, 6)),
        ("%r = sext i1 %c to i8", "????????", (0, 255), (-1, 0)),
        ("%r = freeze i8 %n", "????????", (0, 255), (-128, 127)),
        ("br %c, a, b | a: | br b | b: | %r = phi i8 [%n, entry], [20, a]", "000?????", (0, 20), (0, 20)),
    ],
)
def test_what_is_known(body, bits, unsigned, signed):
    _, _, values = parsed(body)
    facts = KnownFacts().of(values["r"])
    spelled = "".join(
        "0" if facts.zeros >> at & 1 else "1" if facts.ones >> at & 1 else "?" for at in range(8)
    )
    assert spelled[::-1] == bits
    assert (facts.umin, facts.umax) == unsigned
    assert (I8.signed(facts.smin), I8.signed(facts.smax)) == signed


def test_a_cycle_assumes_nothing():
    _, _, values = parsed(
        "br a | a: | %r = phi i8 [0, entry], [%s, a] | %s = add i8 %r, 1 | br %c, a, b | b:"
    )
    assert KnownFacts().of(values["r"]).umax == 255


def test_forgetting_reaches_the_users():
    _, function, values = parsed("%s = add i8 %n, 1 | %r = add i8 %s, 1")
    known = KnownFacts()
    assert known.of(values["r"]).umax == 17
    known.forget(values["n"])
    values["n"].replace_all_uses_with(function.params[0])
    assert known.of(values["r"]).umax == 255
