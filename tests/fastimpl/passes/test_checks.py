"""What becomes of checks. A marked line is one whose fate a test states; its variant lacks one fact."""

import pytest

from assay.fastimpl.compiler import failing_checks
from assay.fastimpl.config import Stats
from assay.spec.text.parser import parse_module
from tests.fastimpl.passes import harness
from tests.fastimpl.passes.loop_programs import try_seed

VALUES = (0, 1, 15, 16, 17, 60, 61, 64, -1, (1 << 63) - 1, -(1 << 63))
RUNS = [f"@f({x}, {y})" for x in VALUES for y in (0, 1, 16, 17, 64, -1)]


def program(body):
    opening = (
        "space @m size 64\nspace @big size 64 max 0x100000\nspace @rom size 8 readonly\nglobal @g size 256"
    )
    return f"{opening}\nfunc @f(%x: i64, %y: i64) {{\nentry:\n{body}\nret\n}}\n"


def fates(body):
    return " ".join(harness.fates(program(body), runs=RUNS))


def guarded(condition, body):
    return f"%c = icmp.{condition}\nbr %c, then, out\nout:\nret\nthen:\n{body}"


STORE = "%p = addr @m, %x\nstore i32 1, %p ; <-"
INDEXED = STORE.replace("%x", "%i")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%i = and i64 %x, 60\n%p = addr @m, %i\nstore i32 1, %p ; <-", "removed"),
        ("%i = and i64 %x, 61\n%p = addr @m, %i\nstore i32 1, %p ; <-", "kept"),
        (guarded("ult i64 %x, 12", f"%a = shl i64 %x, 2\n%i = add i64 %a, 16\n{INDEXED}"), "removed"),
        (guarded("ult i64 %x, 13", f"%a = shl i64 %x, 2\n%i = add i64 %a, 16\n{INDEXED}"), "kept"),
        (f"%a = urem i64 %x, 6\n%i = mul i64 %a, 12\n{INDEXED}", "removed"),
        (f"%a = urem i64 %x, 7\n%i = mul i64 %a, 12\n{INDEXED}", "kept"),
        (guarded("ult i64 %x, 61", STORE), "removed"),
        (guarded("ult i64 %x, 62", STORE), "kept"),
        (guarded("slt i64 %x, 61", STORE), "kept"),
        (guarded("ugt i64 %x, 60", STORE), "fails"),
        (guarded("ugt i64 %x, 59", STORE), "kept"),
        ("%p = addr @big, 64\nstore i8 1, %p ; <-", "kept"),
        ("%p = addr @rom, %x\nstore i8 1, %p ; <-", "fails"),
        ("%p = addr @m, %x\nstore i32 1, %p\n%q = offset %p, 2\nstore i16 2, %q ; <-", "removed"),
        ("%p = addr @m, %x\nstore i32 1, %p\n%q = offset %p, 3\nstore i16 2, %q ; <-", "kept"),
        (guarded("slt i64 %x, %y", "%z = add.checked.s i64 %x, 1 ; <-"), "removed"),
        (guarded("sle i64 %x, %y", "%z = add.checked.s i64 %x, 1 ; <-"), "kept"),
        (guarded("uge i64 %x, %y", "%z = sub.checked.u i64 %x, %y ; <-"), "removed"),
        (guarded("sge i64 %x, %y", "%z = sub.checked.u i64 %x, %y ; <-"), "kept"),
        (guarded("ult i64 %x, %y", "%z = sub.checked.u i64 %x, %y ; <-"), "fails"),
        (guarded("ne i64 %y, 0", "%z = udiv i64 %x, %y ; <-"), "removed"),
        (guarded("ne i64 %y, 0", "%z = sdiv i64 %x, %y ; <-"), "kept"),
        (guarded("sgt i64 %y, 0", "%z = sdiv i64 %x, %y ; <-"), "removed"),
        (guarded("eq i64 %y, 0", "%z = urem i64 %x, %y ; <-"), "fails"),
        ("%w = udiv i64 7, %y\n%z = udiv i64 %x, %y ; <-", "removed"),
        ("%w = udiv i64 7, %x\n%z = udiv i64 %x, %y ; <-", "kept"),
        (guarded("ult i64 %y, 64", "%z = lshr.checked i64 %x, %y ; <-"), "removed"),
        (guarded("ule i64 %y, 64", "%z = lshr.checked i64 %x, %y ; <-"), "kept"),
        ("%p = addr @m, %x\n%b = bound %p, 7\nstore i64 1, %b ; <-", "fails"),
        ("%p = addr @m, %x\n%b = bound %p, 8\nstore i64 1, %b ; <-", "kept"),
        ("%p = addr @m, %x\n%b = bound %p, 8\n%q = offset %b, 7\nstore i8 1, %q ; <-", "kept"),
        ("%p = addr @m, %x\n%b = bound %p, 8\n%q = offset %b, 8\nstore i8 1, %q ; <-", "fails"),
        ("%p = addr @m, %x\n%b = bound %p, 8\n%q = offset %b, -1\nstore i8 1, %q ; <-", "fails"),
        ("%p = grant.rw @g\nstore i8 1, %p ; <-", "removed"),
        ("%p = grant.r @g\nstore i8 1, %p ; <-", "fails+removed"),
    ],
)
def test_ranges_conditions_and_earlier_checks(body, expected):
    assert fates(body) == expected


def test_an_unchecked_operation_is_not_trusted_to_stay_in_range():
    body = "%i = sub.{} i64 60, %x\n%p = addr @m, %i\nstore i32 1, %p ; <-"
    assert fates(body.format("checked.u")) == "removed"
    assert fates(body.replace(".{}", "")) == "kept"


@pytest.mark.parametrize(("first", "second", "fate"), [(4, 6, "removed"), (4, 7, "kept"), (4, 3, "kept")])
def test_sums_that_may_wrap_at_32_bits(first, second, fate):
    access = "%a{0} = add i32 %n, {1}\n%w{0} = zext i32 %a{0} to i64\n"
    access += "%p{0} = addr @big, %w{0}\nstore {2} {0}, %p{0}"
    body = (
        f"%n = trunc i64 %x to i32\n{access.format(1, first, 'i32')}\n{access.format(2, second, 'i16')} ; <-"
    )
    assert fates(body) == fate


@pytest.mark.parametrize(("least", "shifts"), [(0, 0), (-1, 1)])
def test_division_makes_no_correction_for_a_sign_that_is_known(least, shifts):
    body = guarded(f"sge i64 %x, {least}", "%half = sdiv i64 %x, 2\nstore i64 %half, @g")
    assert harness.count(harness.optimised(program(body), runs=RUNS), "lshr") == shifts


def loop(test, body, before=""):
    return f"""{before}
    br head
    head:
    %i = phi i64 [0, entry], [%next, body]
    %c = icmp.{test}
    br %c, body, done
    body:
    {body}
    %next = add.checked.s i64 %i, 1
    br head
    done:"""


ELEMENT = "%d = mul.checked.s i64 %i, 4\n%p = offset %base, %d\nstore i32 1, %p ; <-"
ARRAY = "%n = and i64 %x, 63\n%bytes = shl i64 %n, 2\n%base = bound @g, %bytes"


@pytest.mark.parametrize(
    ("test", "before", "expected"),
    [
        ("slt i64 %i, 16", "%base = addr @m, 0", "removed"),
        ("ne i64 %i, 16", "%base = addr @m, 0", "removed"),
        ("sle i64 %i, 16", "%base = addr @m, 0", "kept"),
        ("slt i64 %i, %n", ARRAY, "removed"),
        ("sle i64 %i, %n", ARRAY, "versioned"),
        ("slt i64 %i, %y", "%base = addr @m, %x", "versioned"),
        ("slt i64 %i, %y", "%base = addr @big, %x", "versioned"),
        ("eq i64 %x, %y", "%base = addr @m, %x", "kept"),
    ],
)
def test_induction_variables(test, before, expected):
    assert fates(loop(test, ELEMENT, before)) == expected


def test_a_check_is_hoisted_only_if_nothing_is_written_before_it():
    division, store = "%q = udiv i64 %x, %y ; <-", "store i64 %i, @g"
    assert fates(loop("slt i64 %i, 5", f"{division}\n{store}")) == "hoisted"
    assert fates(loop("slt i64 %i, 5", f"{store}\n{division}")) == "versioned"
    assert fates(loop("slt i64 %i, 5", f"{store}\n%q = udiv i64 %x, %i ; <-")) == "kept"


def test_rights_are_tested_before_a_loop_that_writes_first():
    choice = "%r = grant.r @g\n%w = grant.rw @g\n%c.1 = icmp.eq i64 %x, 1\n%p = select ptr<cap> %c.1, %r, %w"
    assert "versioned" in fates(
        loop("slt i64 %i, 5", "store.volatile i64 %i, @g\nstore i8 1, %p ; <-", choice)
    )


def test_thin_accesses_merge_only_on_one_line_with_nothing_written_between():
    body = """%n = trunc i64 %x to i32
    %w = zext i32 %n to i64
    %p = addr @m, %w
    %q = offset %p, 4
    %a = load i32 %p !"source":1:1
    {}
    %b = load i32 %q !"source":{}:9
    %s = add i32 %a, %b
    store i32 %s, @g"""

    def of(between, line):
        said = harness.remarks(program(body.format(between, line)), runs=RUNS)
        return [each.fate for each in said]

    assert of("", 1) == ["merged", "merged"]
    assert of("", 2) == ["kept", "kept"]
    assert of("store.volatile i8 1, @g", 1) == ["kept", "kept"]


def test_fields_share_a_check_across_stores_but_not_across_growth():
    body = """%start = addr @big, %x
    %p = bound %start, %y
    store i32 1, %p ; <-
    {}
    %q = offset %p, 13
    store i32 2, %q ; <-"""
    assert fates(body.format("")) == "merged merged"
    assert fates(body.format("%old = grow @big, 64")) == "kept kept"


TWO_ENTRIES = """%big = trunc i64 %x to i8
    %c = icmp.eq i64 %y, 17
    br %c, other, head
    head:
    %old = phi i8 [1, entry], [%carried, other]
    %first = phi i1 [1, entry], [%again, other]
    %now = select i8 %first, %big, 5
    %low = icmp.ult i8 %now, 10
    br %low, use, other
    other:
    %carried = phi i8 [2, entry], [%now, head]
    %again = phi i1 [1, entry], [0, head]
    store i8 %carried, @g
    br head
    use:
    %sum = add.checked.u i8 %old, 100 ; <-"""


def test_a_condition_says_nothing_of_an_earlier_turn_of_a_cycle_with_two_entries():
    module = harness.optimised(program(TWO_ENTRIES), "checks", RUNS)
    assert "add.checked.u" in harness.ops(module)


THREADED = """%c = icmp.eq i64 %y, 1
    br %c, one, join
    one:
    store i8 1, @g
    br join
    join:
    %k = phi i1 [1, one], [0, entry]
    %d = phi i64 [0, one], [%x, entry]
    %q = udiv i64 7, %d
    br %k, out, rest
    out:
    ret
    rest:"""


@pytest.mark.parametrize(
    ("body", "passes", "expected"),
    [
        ("%z = sdiv i64 %x, 0", None, ("div_zero", "fails")),
        ("%z = sdiv i64 %x, 0", "lower combine", ("div_zero", "fails")),
        ("%from = bound @g, %x\n%to = bound @g, 4\ncopy %to, %from, 8", None, ("bounds", "fails")),
        (THREADED, None, ("div_zero", "kept")),
    ],
)
def test_a_failing_check_gets_one_remark(body, passes, expected):
    said = []
    harness.optimised(program(body), passes, RUNS, remarks=said)
    assert [(each.check, each.fate) for each in said if each.fate != "removed"] == [expected]


def warnings(text):
    return [(each.function, each.check) for each in failing_checks(parse_module(text, "test.air"))]


def test_a_warning_needs_a_check_that_fails_for_every_caller_and_can_be_reached():
    assert warnings(program("%z = udiv i64 %x, 0")) == [("f", "div_zero")]
    assert warnings(program("%s = slot 8\nstore i64 0, %s\n%d = load i64 %s\n%z = urem i64 %x, %d")) != []
    never = "%d = icmp.ugt i64 %x, 9\nbr %d, never, out\nnever:\n%z = udiv i64 %x, 0"
    assert warnings(program(guarded("ult i64 %x, 5", never))) == []
    caller = "func @caller() {\nentry:\ncall @f(1, 0)\nret\n}"
    assert warnings(program("%z = udiv i64 %x, %y") + caller) == []


@pytest.mark.slow
def test_random_loops_at_the_edge_of_their_bounds():
    stats = Stats()
    assert sum(try_seed(seed, stats, checking=seed < 40) for seed in range(300)) > 2500
    assert all(
        stats.events[f"checks.{fate}"] > 10 for fate in ("removed", "fails", "merged", "hoisted", "versioned")
    )


SCAN = """
func @f(%text: ptr<bounds>, %start: i64) -> i8 {{
entry:
  %variable = slot 8
  store i64 {start}, %variable
  br head
head:
  %i = load i64 %variable
  %n = length %text
  %more = icmp.{test} i64 %i, %n
  br %more, body, done
body:
  %p = offset %text, %i
  %byte = load {type} %p ; <-
  %next = add.checked.s i64 %i, 1
  store i64 %next, %variable
  br head
done:
  ret 0
}}
"""


@pytest.mark.parametrize(
    ("start", "test", "type", "removed"),
    [
        (0, "slt", "i8", True),
        ("%start", "ult", "i8", True),
        ("%start", "slt", "i8", False),
        (0, "sle", "i8", False),
        (0, "slt", "i16", False),
    ],
)
def test_an_index_below_the_length_needs_no_check(start, test, type, removed):
    runs = [f"@f(bytes 010203, {first})" for first in (-1, 0, 2, 3)]
    assert (harness.fates(SCAN.format(start=start, test=test, type=type), runs) == ["removed"]) is removed
