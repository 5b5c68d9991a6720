"""The passes over values and control flow, and what they must keep."""

import pytest

from assay.fastimpl.analysis.loops import Loops
from assay.fastimpl.compiler import optimise
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.dominance import Dominators
from assay.spec.run.assertions import Run
from assay.spec.run.outcome import Ending
from assay.spec.text.parser import parse_module
from tests.fastimpl.passes.harness import count, ops, optimised

RUNS = [f"@f({x}, {y})" for x in (0, 1, 5, -1) for y in (0, 1, 3, -1)]


def text(body, others=""):
    return f"global @g size 4\n{others}\nfunc @f(%x: i32, %y: i32) -> i32 {{\nentry:\n{body}\n}}\n"


def function(body, passes=None, others=""):
    return optimised(text(body, others), passes, runs=RUNS)


def block_of(module, opcode):
    (found,) = [each.block for each in module.functions["f"].instructions() if each.op.opcode.name == opcode]
    return found


def depth_of(module, opcode):
    return Loops(Dominators(module.functions["f"])).depth(block_of(module, opcode))


def counted(body, result="%next"):
    return f"""br head
    head:
    %i = phi i32 [0, entry], [%next, latch]
    %k = phi i32 [1, entry], [%k.next, latch]
    %more = icmp.slt i32 %i, %x
    br %more, body, done
    body:
    {body}
    br latch
    latch:
    %next = add i32 %i, 1
    br head
    done:
    ret {result}"""


def test_a_constant_goes_round_a_loop_past_a_branch_that_it_settles():
    body = """%odd = icmp.ne i32 %k, {}
    br %odd, change, join
    change:
    br join
    join:
    %k.next = phi i32 [%k, body], [%y, change]"""
    for compared, folds in ((1, True), (2, False)):
        result = block_of(function(counted(body.format(compared), "%k"), "constants"), "ret").terminator
        assert (getattr(result.operands[0], "bits", None) == 1) is folds


def test_a_known_callee_is_called_directly_only_with_its_own_signature():
    callee = "func @h(%v: i32) -> i32 {\nentry:\nret %v\n}"
    body = "%c = funcaddr 1\n%r = call.indirect %c({} 1) -> i32\nret %r"
    assert "call" in ops(function(body.format("i32"), "constants", callee))
    assert "call.indirect" in ops(function(body.format("i8"), "constants", callee))


@pytest.mark.parametrize(
    ("first", "second", "left"),
    [
        ("add", "add", ["add"]),
        ("add.checked.s", "add", ["add.checked.s"]),
        ("add", "add.checked.s", ["add", "add.checked.s"]),
        ("add.checked.su", "add.checked.u", ["add.checked.su"]),
        ("add.checked.s", "add.checked.u", ["add.checked.s", "add.checked.u"]),
        ("add.unchecked.u", "add", ["add"]),
        ("add.unchecked.u", "add.unchecked.s", ["add"]),
    ],
)
def test_numbering_respects_modes(first, second, left):
    body = f"%a = {first} i32 %x, %y\n%b = {second} i32 %y, %x\nstore i32 %a, @g\nret %b"
    assert [name for name in ops(function(body, "number")) if name.startswith("add")] == left


def test_an_edge_that_settles_a_branch_skips_it():
    body = """%c = icmp.eq i32 %x, 0
    br %c, zero, join
    zero:
    store i32 7, @g
    br join
    join:
    %v = phi i32 [{}, zero], [%y, entry]
    %d = icmp.eq i32 %v, 3
    br %d, yes, no
    yes:
    ret %v
    no:
    ret 9"""
    for incoming, threaded in (("3", True), ("%x", False)):
        (following,) = block_of(function(body.format(incoming), "thread"), "store").successors
        assert (following.name == "yes") is threaded


def test_a_rotated_loop_tests_at_its_latch():
    module = function(counted("%k.next = mul i32 %k, %y", "%k"), "rotate")
    (loop,) = Loops(Dominators(module.functions["f"])).all
    assert len(loop.latches[0].successors) == 2


@pytest.mark.parametrize(("op", "depth"), [("mul", 0), ("udiv.unchecked", 1), ("udiv", 1)])
def test_only_what_cannot_fail_is_hoisted_from_under_a_condition(op, depth):
    body = f"""%safe = icmp.ugt i32 %y, %i
    br %safe, work, join
    work:
    %q = {op} i32 %x, %y
    br join
    join:
    %k.next = phi i32 [%k, body], [%q, work]"""
    assert depth_of(function(counted(body, "%k"), "rotate hoist"), op.split(".")[0]) == depth


@pytest.mark.parametrize(
    ("op", "selects"),
    [("add.unchecked.u", 1), ("add.checked.u", 3), ("shl.checked.u", 0), ("udiv.unchecked", 0)],
)
def test_a_branch_becomes_a_select_only_if_no_trap_is_added(op, selects):
    body = f"""%c = icmp.eq i32 %y, 1
    br %c, then, join
    then:
    %q = {op} i32 %x, %y
    br join
    join:
    %r = phi i32 [%x, entry], [%q, then]
    ret %r"""
    assert count(function(body, "select"), "select") == selects


@pytest.mark.parametrize(("op", "home"), [("udiv.unchecked", "then"), ("udiv", "entry")])
def test_work_sinks_to_the_side_that_needs_it_unless_it_can_trap(op, home):
    body = f"%q = {op} i32 %x, %y\n%c = icmp.eq i32 %x, 1\nbr %c, then, out\nthen:\nret %q\nout:\nret 0"
    assert block_of(function(body, "sink"), "udiv").name == home


def test_a_dead_cycle_of_phis_goes_and_its_loop_stays():
    module = function(counted("%k.next = mul i32 %k, %y", "0"), "dead")
    assert (count(module, "mul"), count(module, "phi")) == (0, 1)


@pytest.mark.parametrize(
    "cycle", ["br a\na:\nbr a", "br a\na:\nbr b\nb:\nbr c\nc:\nbr a", "%r = call @f(%x, %y)\nret 0"]
)
def test_an_endless_run_stays_endless(cycle):
    (seen,) = SpecEngine(2000).observe(optimise(parse_module(text(cycle), "t.air")), [Run("f", (0, 0))])
    assert seen.outcome.ending is Ending.NO_FUEL


def test_inlining_moves_slots_and_joins_results():
    callee = """func @h(%v: i32) -> i32, i32 {
    entry:
    %s = slot 4
    store.volatile i32 %v, %s
    %c = icmp.eq i32 %v, 1
    br %c, one, other
    one:
    ret 7, %v
    other:
    ret %v, 8
    }"""
    module = function(counted("%a, %b = call @h(%i)\n%k.next = sub i32 %a, %b", "%k"), "inline", callee)
    assert count(module, "call") == 0
    assert block_of(module, "slot") is module.functions["f"].entry


def test_a_callee_that_never_returns_is_inlined():
    callee = "func @h() -> i32 {\nentry:\ntrap user\n}"
    assert ops(function("%r = call @h()\nret %r", "inline", callee)) == ["trap"]
