"""Induction on LLVM IR. Each wrong target is a right one with a small change."""

import re
from itertools import islice

import pytest

from assay.bridges.llvm.read.load import read_module
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.llvm.compare import Settings, compare, paired
from assay.proofs.llvm.induction import plans
from assay.proofs.loops.attempts import PACINGS, Attempts
from assay.proofs.report import Verdict
from tests.support import need_module

DECLARATIONS = """
@g = global i32 0
@table = global [64 x i32] zeroinitializer
declare i32 @next(i32)
declare void @llvm.assume(i1)
define internal void @wait(i1 %c) {
  br i1 %c, label %l, label %e
l:
  br label %l
e:
  ret void
}
!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.mustprogress"}
"""
NUMBERS, ARRAY = "(i32 %n, i32 %k)", "(i32 %n, i32 %k, ptr %p)"
STEP = "%j = add i32 %i, 1 | %c = icmp ne i32 %j, %n"


@pytest.fixture(autouse=True)
def with_llvmlite():
    need_module("llvmlite", "pip install llvmlite")


def sides(header, source, target, target_header=None):
    """A bar separates instructions, and @SELF is the function."""
    text = "".join(
        f"define i32 @{name}{own} {{\nentry:\n{body}\n}}\n".replace("|", "\n").replace("@SELF", f"@{name}")
        for name, own, body in (("src", header, source), ("tgt", target_header or header, target))
    )
    return paired(read_module((text + DECLARATIONS).encode(), "one.ll"), None)["src"]


def counted(body, before="", start="0", after="", result="%t"):
    """`body` runs for each %i below %n, and at least once. It makes %t from %s."""
    return f"""{before} | br label %l | l: | %i = phi i32 [0, %entry], [%j, %l]
        %s = phi i32 [{start}, %entry], [%t, %l] | {body} | %j = add nsw i32 %i, 1 | %c = icmp slt i32 %j, %n
        br i1 %c, label %l, label %e | e: | {after} | ret i32 {result}"""


def top_tested(body):
    return f"""br label %h | h: | %i = phi i32 [0, %entry], [%j, %b] | %s = phi i32 [0, %entry], [%t, %b]
        %c = icmp slt i32 %i, %n | br i1 %c, label %b, label %e | b: | {body} | %j = add nsw i32 %i, 1
        br label %h | e: | ret i32 %s"""


def rotated(body, counter="%i = phi i32 [0, %x], [%j, %l]", step=STEP):
    return f"""%z = icmp sgt i32 %n, 0 | br i1 %z, label %x, label %e | x: | %m = zext i32 %n to i64
        br label %l | l: | %s = phi i32 [0, %x], [%t, %l] | {counter} | {body} | {step}
        br i1 %c, label %l, label %e | e: | %v = phi i32 [0, %entry], [%t, %l] | ret i32 %v"""


MIX = "%r = mul i32 %s, 3 | %t = xor i32 %r, %i"
CALLS = "%r = call i32 @next(i32 %i) | %t = add i32 %s, %r"
ELEMENT = "%w = sext i32 %i to i64 | %q = getelementptr inbounds i32, ptr %p, i64 %w"
WIDE = "%w = phi i64 [0, %x], [%j, %l]", "%j = add nuw i64 %w, 1 | %c = icmp ne i64 %j, %m"
SUMS = "%y = load i32, ptr %q | %t = add i32 %s, %y"
FILLS = f"{ELEMENT} | store i32 %k, ptr %q | %t = add i32 %s, 1"
FROM_TABLE = "%o = and i32 %i, 63 | %q = getelementptr i32, ptr @table, i32 %o | " + SUMS
IN_MEMORY = f"%u = load i32, ptr @g | {FROM_TABLE.replace('%s', '%u')} | store i32 %t, ptr @g"
PROMOTED = counted(FROM_TABLE, "%u = load i32, ptr @g", "%u", "store i32 %t, ptr @g")
UNROLLED = f"""%z = icmp sgt i32 %n, 0 | %all = select i1 %z, i32 %n, i32 0 | %even = and i32 %all, -2
    br label %two | two: | %a = phi i32 [0, %entry], [%a2, %pair] | %u = phi i32 [0, %entry], [%u2, %pair]
    %more = icmp ne i32 %a, %even | br i1 %more, label %pair, label %h | pair: | %r1 = mul i32 %u, 3
    %u1 = xor i32 %r1, %a | %a1 = add i32 %a, 1 | %r2 = mul i32 %u1, 3 | %u2 = xor i32 %r2, %a1
    %a2 = add i32 %a, 2 | br label %two
    {top_tested(MIX).removeprefix("br label %h").replace("[0, %entry]", "[%a, %two]", 1)}"""
RECURSIVE = """%z = icmp eq i32 %n, 0 | br i1 %z, label %e, label %r | r: | %m = sub i32 %n, 1
    %v = call i32 @SELF(i32 %m, i32 %k) | %w = {} | ret i32 %w | e: | ret i32 1"""
LATE = "%late = icmp eq i32 %i, 5000 | %x = select i1 %late, i32 1, i32 %k | store i32 %x"
PRODUCT = "%a = mul i32 %k, 5"

# The header, a source, a right target, and what to replace in that target to make it wrong.
PAIRS = {
    "rotated": (NUMBERS, top_tested(CALLS), rotated(CALLS), "add i32 %s", "add nsw i32 %s"),
    "widened": (
        ARRAY,
        top_tested(f"{ELEMENT} | {SUMS}"),
        rotated(f"%q = getelementptr inbounds i32, ptr %p, i64 %w | {SUMS}", *WIDE),
        "ne i64 %j",
        "ne i64 %w",
    ),
    "storing undef": (ARRAY, counted(FILLS), counted(FILLS), "store i32 %k", LATE),
    "hoisted": (
        NUMBERS,
        counted(f"{PRODUCT} | %t = add i32 %s, %a"),
        counted("%t = add i32 %s, %a", PRODUCT),
        PRODUCT,
        "%b = shl i32 %k, 2 | %a = add i32 %b, %k | %d = icmp eq i32 %k, 0 | call void @llvm.assume(i1 %d)",
    ),
    "promoted": (NUMBERS, counted(IN_MEMORY), PROMOTED, "store i32 %t", "store i32 %s"),
    "unrolled": (
        NUMBERS,
        top_tested(MIX),
        UNROLLED.replace("[0, %entry], [%t", "[%u, %two], [%t"),
        "-2",
        "-1",
    ),
    "recursive": (
        NUMBERS,
        RECURSIVE.format("mul i32 %v, 4"),
        RECURSIVE.format("shl i32 %v, 2"),
        "%v, 2",
        "%v, 3",
    ),
}


def proves(pair, undef=True):
    try:
        induction, attempts = plans.Induction(*pair, {}), Attempts(60)
        return induction.proves(False, attempts) and (not undef or induction.proves(True, attempts))
    except OutsideModel:
        return False


@pytest.mark.parametrize("name", PAIRS)
def test_a_right_loop_is_proved_and_a_wrong_one_is_not(name, monkeypatch):
    """The wrong one gets only the plans that the right one needed."""
    header, source, target, old, new = PAIRS[name]
    monkeypatch.setattr(plans, "PACINGS", PACINGS[name == "unrolled" :])
    undef = name in ("storing undef", "hoisted", "recursive")
    report = compare(*sides(header, source, target), Settings(60, undef_inputs=undef))
    assert report.verdict is Verdict.PROVED and "induction" in report.steps, report.reason
    every = plans.Induction._plans
    monkeypatch.setattr(plans.Induction, "_plans", lambda self: islice(every(self), 1 + (name == "promoted")))
    assert old in target and not proves(sides(header, source, target.replace(old, new)), undef=False)


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("%t = add i32 %s, %k", "%y = add i32 %t, 0"),
        ("store i32 %k, ptr @g | %t = add i32 %s, 1", "%y = load i32, ptr @g"),
    ],
)
def test_undef_that_is_carried_through_a_loop_is_no_single_value(body, kept):
    """Only the first round makes it."""
    once = f"%f = icmp eq i32 %i, 0 | br i1 %f, label %a, label %b | a: | {body} | br label %b | b:"
    loop = """br label %l | l: | %i = phi i32 [0, %entry], [%j, %b] | %s = phi i32 [0, %entry], [%u, %b] | {}
        %u = phi i32 [%t, %a], [%s, %l] | %j = add i32 %i, 1 | %c = icmp ult i32 %j, 100
        br i1 %c, label %l, label %e | e: | {} | %r = {} | ret i32 %r"""
    doubled = (loop.format(once, kept.replace("%t", "%u"), x) for x in ("shl i32 %y, 1", "add i32 %y, %y"))
    assert proves(pair := sides(NUMBERS, *doubled), undef=False) and not proves(pair)


def test_only_the_source_may_promise_progress():
    free = counted(MIX, result="%k").replace("add nsw i32 %i, 1", "add i32 %i, 2").replace("slt", "ne")
    marked = free.replace("label %e |", "label %e, !llvm.loop !0 |")
    assert proves(sides(NUMBERS, marked, free)) and not proves(sides(NUMBERS, free, marked))
    for promise in ("willreturn", "mustprogress"):
        assert not proves(sides(NUMBERS, free, free, f"{NUMBERS} {promise}"))
    assert proves(sides(NUMBERS, marked, "ret i32 %k")) and not proves(sides(NUMBERS, free, "ret i32 %k"))


def test_noalias_is_kept_across_rounds(monkeypatch):
    """The extra load meets only what a later round stores."""
    monkeypatch.setattr(plans, "PACINGS", PACINGS[:1])
    header, source = "(i32 %n, i32 %k, ptr noalias %p, ptr dereferenceable(4) align 4 %o)", counted(FILLS)
    assert proves(sides(header, source, source), undef=False)
    assert not proves(sides(header, source, counted(FILLS, "%y = load i32, ptr %o")), undef=False)


def test_a_late_difference_and_an_endless_run_are_refuted(monkeypatch):
    monkeypatch.setattr(plans, "PACINGS", ())
    settings, skips = Settings(60, 1, False), "%x = icmp eq i32 %i, 3000 | %t = select i1 %x, i32 %s, i32 %u"
    source, late = counted("%t = add i32 %s, 1"), counted(f"%u = add i32 %s, 1 | {skips}")
    found = compare(*sides(NUMBERS, source, late), settings).counterexample
    assert int(found.inputs["%n"]) == int(found.source) == int(found.target) + 1 > 3000
    found = compare(*sides(NUMBERS, "ret i32 %k", "br label %l | l: | br label %l"), settings).counterexample
    assert "never ends" in found.target


def recursive(after, base, before="", passed="%k"):
    return f"""%z = icmp eq i32 %n, 0 | br i1 %z, label %e, label %r | r: | %m = sub i32 %n, 1 | {before}
        %v = call i32 @SELF(i32 %m, i32 {passed}) | {after} | e: | {base}"""


DOUBLES, LOADS, UNSETS = "%w = shl i32 %y, 1 | ret i32 %w", "%y = load i32, ptr @g", "store i32 undef, ptr @g"


@pytest.mark.parametrize(
    "source",
    [
        recursive(DOUBLES.replace("%y", "%v"), "ret i32 undef"),
        recursive(DOUBLES.replace("%y", "%v"), "ret i32 %k"),
        recursive("ret i32 %v", f"{LOADS} | {DOUBLES}", UNSETS),
        recursive(f"{LOADS} | {DOUBLES}", f"{UNSETS} | ret i32 0"),
        recursive(
            "ret i32 %v",
            f"%t = trunc i32 %k to i1 | br i1 %t, label %a, label %a | a: | %y = lshr i32 %k, 1 | {DOUBLES}",
            "%u = shl i32 undef, 1",
            "%u",
        ),
    ],
    ids=["result", "argument as result", "memory going in", "memory coming out", "part of an argument"],
)
def test_undef_that_crosses_a_recursive_call_is_no_single_value(source):
    target = re.sub(r"shl i32 (%.), 1", r"add i32 \1, \1", source)
    assert not proves(sides("(i32 noundef %n, i32 %k)", source, target))


def test_a_recursive_call_that_freezes_may_not_be_repeated():
    base, again = "%f = freeze i32 poison | ret i32 %f", "%x = call i32 @SELF(i32 %m, i32 %k)"
    twice = recursive(f"{again} | %w = sub i32 %v, %x | ret i32 %w", base)
    once = twice.replace(again, "%x = add i32 %v, 0")
    assert not proves(sides(f"{NUMBERS} memory(none) nounwind", once, twice), undef=False)


def test_endless_recursion_justifies_no_new_attribute():
    body = "%v = call i32 @SELF(ptr %p) | ret i32 %v"
    assert proves(sides("(ptr %p)", body, body), undef=False)
    assert not proves(sides("(ptr %p)", body, body, "(ptr dereferenceable(4) %p)"), undef=False)
    text = "define void @{}(ptr noundef %p) {{\ncall void @{}(ptr %p)\nret void\n}}\n"
    mutual = text.format("f", "g") + text.format("g", "f")
    for old, new in ((") {", ") mustprogress {"), ("noundef", "noundef dereferenceable(4)")):
        modules = (read_module(each.encode(), "one.ll") for each in (mutual, mutual.replace(old, new)))
        assert compare(*paired(*modules)["f"], Settings(60, 1)).verdict is not Verdict.PROVED


def test_one_call_that_promises_to_return_does_not_excuse_another():
    source = "call void @wait(i1 false) willreturn | call void @wait(i1 %c) | ret i32 0"
    assert not proves(sides("(i1 %c)", source, source.replace("%c)", "%c) willreturn")), undef=False)


def test_a_store_that_never_runs_does_not_align_its_place(monkeypatch):
    """The store to %q may change a part of what the target loads just once."""
    monkeypatch.setattr(plans, "PACINGS", PACINGS[:1])
    every = plans.Induction._plans
    monkeypatch.setattr(plans.Induction, "_plans", lambda self: islice(every(self), 1))
    loop = """%same = icmp eq ptr %p, %q | br i1 %same, label %o, label %x | o: | ret i32 0 | x: | {}
        br label %l | l: | %i = phi i32 [0, %x], [%j, %b] | {} | store i32 %i, ptr %q, align 4
        br i1 %c, label %a, label %b | a: | store i32 %v, ptr %p, align {} | br label %b | b:
        %j = add i32 %i, 1 | %d = icmp ult i32 %j, %n | br i1 %d, label %l, label %e | e: | ret i32 %v"""
    header, load = "(i32 %n, ptr %p, ptr %q, i1 %c)", "%v = load i32, ptr %p, align 1"
    assert not proves(sides(header, loop.format("", load, 4), loop.format(load, "", 1)), undef=False)
