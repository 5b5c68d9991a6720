"""Each fact that the optimiser knows about memory: a program that has it, and a variant that does not."""

import pytest

from tests.fastimpl.passes.harness import count, ops, optimised

DEFINITIONS = """
space @a size 64 max 128
space @b size 64
space @rom size 8 readonly
space @keys size 64 tagged
data @rom at 0 i32 7, 9
global @g size 8
global @h size 8
record @Pair { x: i32, y: i32 }
extern @outside()
extern @show(ptr)
"""
NO_INLINING = "promote constants combine number rotate checks hoist stores dead"


def function(body, params="%i: i64, %j: i64", others="", runs=("0, 0", "0, 8", "8, 0", "62, 0")):
    text = f"{DEFINITIONS}\n{others}\nfunc @f({params}) -> i32 {{\nentry:\n{body}\n}}\n"
    return optimised(text, NO_INLINING, runs=[f"@f({each})" for each in runs])


def reloads(between, load="load i32 %p", others="", pointer="addr @a, %i"):
    body = f"%p = {pointer}\n%x = {load}\n{between}\n%y = {load}\n%r = mul i32 %x, %y\nret %r"
    module = function(body, others=others)
    (product,) = [each for each in module.functions["f"].instructions() if each.name == "r"]
    return product.operands[0] is not product.operands[1]


def test_a_store_to_another_space_keeps_a_load():
    assert not reloads("%q = addr @b, %j\nstore i32 1, %q")
    assert reloads("%q = addr @a, %j\nstore i32 1, %q")


def test_a_store_to_another_field_keeps_a_load():
    store = "%q = field %p, @Pair, {}\nstore i16 1, %q"
    assert not reloads(store.format("y"))
    assert reloads(store.format("x"))


@pytest.mark.parametrize(("distance", "overlaps"), [(-2, False), (-1, True), (3, True), (4, False)])
def test_a_neighbouring_store_counts_exactly_if_it_overlaps(distance, overlaps):
    assert reloads(f"%q = offset %p, {distance}\nstore i16 -1, %q") is overlaps


def test_globals_are_apart():
    assert not reloads("store i16 1, @h", pointer="offset @g, 0")
    assert reloads("%q = offset @g, %j\nstore i16 1, %q", pointer="offset @g, 0")


def test_an_invariant_load_survives_a_call():
    assert not reloads("call @outside()", "load.invariant i32 %p")
    assert reloads("call @outside()")


def test_a_readonly_space_survives_a_call_and_folds():
    assert not reloads("call @outside()", pointer="addr @rom, %i")
    assert ops(function("%p = addr @rom, 4\n%x = load i32 %p\nret %x")) == ["ret"]
    assert count(function("%p = addr @b, 4\n%x = load i32 %p\nret %x"), "load") == 1


def test_a_volatile_load_is_never_shared():
    assert reloads("", "load.volatile i32 %p")


def test_a_call_affects_only_the_spaces_that_it_may_write():
    callee = "func @w(%j: i64) {{\nentry:\n%q = addr @{}, %j\nstore i32 1, %q\nret\n}}"
    assert not reloads("call @w(%j)", others=callee.format("b"))
    assert reloads("call @w(%j)", others=callee.format("a"))


def test_an_indirect_call_may_reach_any_function_of_its_signature():
    callee = "func @w(%j: {}) {{\nentry:\n%q = addr @a, 0\nstore i32 1, %q\nret\n}}"
    call = "%c = funcaddr %j\ncall.indirect %c(i8 1)"
    assert not reloads(call, others=callee.format("i16"))
    assert reloads(call, others=callee.format("i8"))


def test_a_store_on_one_path_or_later_in_a_loop_counts():
    store = "%q = addr @{}, %j\nstore i32 1, %q"
    diamond = f"%c = icmp.eq i64 %j, 0\nbr %c, then, join\nthen:\n{store}\nbr join\njoin:"
    assert not reloads(diamond.format("b"))
    assert reloads(diamond.format("a"))
    loop = f"""%p = addr @a, %i
    %x = load i32 %p
    br head
    head:
    %y = load i32 %p
    {store}
    %c = icmp.eq i32 %x, %y
    br %c, head, done
    done:
    ret %y"""
    assert count(function(loop.format("b")), "load") == 1
    assert count(function(loop.format("a")), "load") == 2


SLOT = "%s = slot 16\n%p = offset %s, %i\nstore i32 5, %p\n{}\n%x = load i32 %p\nret %x"
PASSER = "func @pass({} %p: ptr) {{\nentry:\ncall @show(%p)\nret\n}}"


def test_a_slot_that_does_not_escape_survives_a_call():
    assert count(function(SLOT.format("call @outside()")), "load") == 0
    assert count(function(SLOT.format("call @show(%s)")), "load") == 1


def test_nothing_is_written_through_an_in_parameter():
    assert count(function(SLOT.format("call @pass(%s)"), others=PASSER.format("in")), "load") == 0
    assert count(function(SLOT.format("call @pass(%s)"), others=PASSER.format("inout")), "load") == 1


def test_the_promise_of_in_ends_with_its_call():
    body = SLOT.format("call @pass(%s)\ncall @outside()")
    assert count(function(body, others=PASSER.format("in")), "load") == 1


def test_an_out_parameter_is_not_read_before_it_is_written():
    body = "%s = slot 4\nstore i32 5, %s\n%x = call @use(%s)\nret %x"
    callee = "func @use({} %p: ptr) -> i32 {{\nentry:\nstore i32 1, %p\ncopy @g, %p, 4\nret 0\n}}"
    assert count(function(body, others=callee.format("out")), "store") == 0
    assert count(function(body, others=callee.format("")), "store") == 1


def test_calls_of_a_pure_function_are_shared_and_dropped():
    body = "%x = call @p(%i)\n%y = call @p(%i)\n%unused = call @p(%j)\n%r = mul i32 %x, %y\nret %r"
    callee = "func @p(%i: i64) -> i32 {} {{\nentry:\n%x = trunc i64 %i to i32\nret %x\n}}"
    assert count(function(body, others=callee.format("pure")), "call") == 1
    assert count(function(body, others=callee.format("")), "call") == 3


@pytest.mark.parametrize(
    ("between", "stores"),
    [
        ("", 1),
        ("%q = addr @b, 0\n%x = load i32 %q", 1),
        ("%x = udiv i64 1, %j", 2),  # memory is seen at a trap
        ("%q = addr @a, %j\n%x = load.volatile i32 %q", 2),
        ("call @outside()", 2),
        ("%c = icmp.eq i64 %j, 8\nbr spin\nspin:\nbr %c, spin, on\non:", 2),
        ("%c = icmp.eq i64 %j, 8\nbr %c, out, on\nout:\nret 1\non:", 2),
    ],
)
def test_a_store_is_dead_only_if_nothing_can_see_it(between, stores):
    body = f"%p = addr @a, %i\nstore i32 1, %p\n{between}\nstore i32 2, %p\nret 0"
    assert count(function(body), "store") == stores


def test_storing_what_was_loaded_is_needless_unless_it_clears_a_tag():
    body = "%p = addr @{}, %i\n%x = load i32 %p\nstore i32 %x, %p\nret %x"
    assert count(function(body.format("a")), "store") == 0
    assert count(function(body.format("keys")), "store") == 1


def test_a_size_is_read_again_only_after_growth():
    body = "%x = size @a\n{}\n%y = size @a\n%z = mul i64 %x, %y\n%r = trunc i64 %z to i32\nret %r"
    assert count(function(body.format("%q = addr @a, %j\nstore i32 1, %q")), "size") == 1
    assert count(function(body.format("%old = grow @a, %j")), "size") == 2


RECORD = """%s = slot 8
%b = bound %s, {}
fill %s, 1, 8
%y.at = field %b, @Pair, y
%c = icmp.eq i64 %i, 0
br %c, then, join
then:
store i32 5, %y.at
br join
join:
%x = load i32 %s
%y = load i32 %y.at
%r = add i32 %x, %y
ret %r"""


def test_a_record_in_a_slot_becomes_values_if_its_checks_pass():
    assert count(function(RECORD.format(8)), "slot") == 0
    assert count(function(RECORD.format(7)), "trap") > 0


def test_overlapping_accesses_keep_a_slot():
    body = "%s = slot 4\nstore i32 -1, %s\n%q = offset %s, 1\nstore i8 0, %q\n%x = load i32 %s\nret %x"
    assert count(function(body), "slot") == 1


def test_a_read_is_not_speculated_where_a_pure_function_may_be_running():
    body = """br head
    head:
    %n = phi i32 [0, entry], [%m, latch]
    %c = icmp.eq i64 %i, 99
    br %c, read, latch
    read:
    %x = load i32 @g
    br latch
    latch:
    %v = phi i32 [1, head], [%x, read]
    %m = add i32 %n, %v
    %more = icmp.ult i32 %m, 3
    br %more, head, done
    done:
    ret %m"""
    caller = "func @caller() -> i32 {} {{\nentry:\n%x = call @f(0, 0)\nret %x\n}}"
    for promise, hoisted in (("", True), ("pure", False)):
        entry = function(body, others=caller.format(promise)).functions["f"].entry
        assert any(each.op.reads for each in entry) is hoisted
