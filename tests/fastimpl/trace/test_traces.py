"""What traces look like, how they grow, and when they do not."""

import pytest

from assay.fastimpl.trace.report import Reason
from assay.fastimpl.trace.tuning import EAGER, NORMAL
from tests.fastimpl.trace.tracing import PROGRAMS, copies, count, gave_up, traced

FRAMES, DISPATCH, MEMORY, LOOPS = (
    (PROGRAMS / f"{name}.air").read_text() for name in ("frames", "dispatch", "memory", "loops")
)


def loop(body, top="", params="", args="", count=30):
    """A counted loop whose body turns `%x` into `%y`, and may end in a block named `latch`."""
    latch = "latch" if "latch:" in body else "loop"
    return f"""
    {top}
    ;! run @main({count}{args}) => 0
    func @main(%n: i64{params}) -> i64 {{
    entry:
      br loop
    loop:
      %i = phi i64 [0, entry], [%next, {latch}]
      %x = phi i64 [1, entry], [%y, {latch}]
      {body}
      %next = add i64 %i, 1
      %more = icmp.ult i64 %next, %n
      br %more, loop, done
    done:
      ret %y
    }}
    """


def test_invariant_work_and_guards_stay_in_the_first_copy():
    top = """
    space @ram size 64
    func @scaled(%x: i64, %k: i64) -> i64 {
    entry:
      %p = addr @ram, %k
      %bias = load i64 %p
      %square = mul i64 %k, %k
      %both = xor i64 %square, %bias
      %y = add i64 %x, %both
      ret %y
    }
    """
    body = "%y = call.indirect %f(i64 %x, i64 %k) -> i64"
    (listing,) = traced(loop(body, top, ", %f: ptr<code>, %k: i64", ", 1, 5")).listings
    first, second = copies(listing)
    assert [count(first, word) for word in ("guard", "check", "load", "mul", "call")] == [2, 1, 1, 1, 0]
    assert [count(second, word) for word in ("guard", "check", "load", "mul", "phi")] == [1, 0, 0, 0, 2]


def test_what_a_guard_establishes_is_used():
    top = """
    space @ram size 64
    func @pick(%x: i64, %kind: i64) -> i64 {
    entry:
      %p = addr @ram, %x
      %byte = load i8 %p
      %wide = zext i8 %byte to i64
      %y = mul i64 %wide, %kind
      ret %y
    }
    """
    body = """
      %small = icmp.ult i64 %i, 40
      br %small, second, out
    second:
      switch i64 %kind, out [8: latch, 20: done.early]
    out:
      trap user
    done.early:
      ret 0
    latch:
      %y = call @pick(%i, %kind)
    """
    (listing,) = traced(loop(body, top, ", %kind: i64", ", 8")).listings
    assert [count(listing.lines, word) for word in ("check", "mul", "shl")] == [0, 0, 2]


def test_a_branch_around_a_small_callee_needs_no_guard_if_the_baseline_inlines():
    top = """
    func @tripled(%x: i64) -> i64 {
    entry:
      %y = mul i64 %x, 3
      ret %y
    }
    """
    body = """
      %odd = trunc i64 %i to i1
      br %odd, triple, latch
    triple:
      %more.x = call @tripled(%x)
      br latch
    latch:
      %y = phi i64 [%x, loop], [%more.x, triple]
    """
    assert traced(loop(body, top)).side_traces == 1
    assert traced(loop(body, top), EAGER._replace(optimised=NORMAL.optimised)).exits.total() == 1


def test_a_word_goes_round_the_loop_in_a_register():
    (listing,) = traced(MEMORY, only="counter").listings
    first, second = copies(listing)
    assert (count(first, "load"), count(second, "load"), count(second, "store")) == (1, 0, 1)


def test_a_load_is_repeated_after_a_store_that_may_touch_it():
    first, second = copies(traced(MEMORY, only="walk").listings[0])
    assert (count(first, "load"), count(second, "load")) == (2, 1)


def test_an_exit_rebuilds_inlined_frames_and_its_side_trace_returns_through_them():
    report = traced(FRAMES)
    root, side = report.listings[:2]
    frames = [line.split()[0] for line in root.lines if line.startswith("      @")]
    assert frames[:3] == ["@main", "@middle", "@leaf"]
    assert "from exit" in side.lines[0] and "@leaf" in side.lines[0] and "  link" in side.lines
    assert report.runs[2] >= 3 and report.runs[1] == report.runs[2] + 3


def test_a_snapshot_has_no_dead_value():
    body = "%dead = mul i64 %x, %k\n %y = xor i64 %dead, %i"
    (listing,) = traced(loop(body, params=", %k: i64", args=", 3")).listings
    snapshots = [line.split(": ")[1].split() for line in listing.lines if line.startswith("      @")]
    assert snapshots and all(len(values) == 1 for values in snapshots)


def test_guards_that_leave_alike_share_an_exit():
    body = """
      %p = addr @ram, %i
      %a = load.volatile i8 %p
      %a.set = icmp.ne i8 %a, 0
      br %a.set, out, second
    second:
      %b = load.volatile i8 %p
      %b.set = icmp.ne i8 %b, 0
      br %b.set, out, latch
    out:
      ret %x
    latch:
      %y = add i64 %x, 3
    """
    _, second = copies(traced(loop(body, "space @ram size 64")).listings[0])
    exits = [line.split()[-1] for line in second if "guard" in line]
    assert len(exits) == 3 and exits[0] == exits[1] != exits[2]


def test_nested_loops_link_to_each_other():
    report = traced(LOOPS, EAGER._replace(most_side_traces=20), only="nested")
    links = {each.lines[0]: each.lines[-1].split()[0] for each in report.listings if "  link" in each.lines}
    assert report.root_traces == 3 and set(links.values()) == {"@nested", "@digits"}


def test_every_target_of_a_call_gets_a_trace():
    report = traced(DISPATCH, only="calls")
    assert report.side_traces and sum(report.runs[side] for side in report.runs if side > 1) > 15


RECURSION = """
func @depth(%n: i64) -> i64 {
entry:
  %zero = icmp.eq i64 %n, 0
  br %zero, done, deeper
deeper:
  %less = sub i64 %n, 1
  %below = call @depth(%less)
  %more = mul i64 %below, 3
  ret %more
done:
  ret 1
}
"""
LARGE = """
func @large(%i: i64) -> i64 {
entry:
  %room = slot 4096
  %p = offset %room, %i
  store.volatile i64 %i, %p
  ret %i
}
"""


@pytest.mark.parametrize(
    ("reason", "body", "top"),
    [
        (Reason.TOO_DEEP, "%d = call @depth(20)\n %y = add i64 %x, %d", RECURSION),
        (Reason.LARGE_FRAME, "%y = call @large(%i)", LARGE),
        (
            Reason.LARGE_BLOCK,
            "%p = addr @ram, %i\n fill %p, 1, 5000\n %y = add i64 %x, %i",
            "space @ram size 8000",
        ),
    ],
    ids=lambda each: each.name if isinstance(each, Reason) else "",
)
def test_a_loop_that_keeps_failing_is_left_alone(reason, body, top):
    report = traced(loop(body, top))
    assert gave_up(report) == {reason: EAGER.loop_attempts}
    assert (report.loops_left_alone, report.root_traces) == (1, 0)


def test_a_long_trace_is_given_up():
    report = traced(FRAMES, EAGER._replace(most_instructions=10))
    assert set(gave_up(report)) == {Reason.TOO_LONG} and not report.runs


def test_only_what_a_recording_follows_counts_towards_its_length():
    top = "func @next(%x: i64) -> i64 {\nentry:\n %y = add i64 %x, 3\n ret %y\n}"
    calls = "".join(f"%x{index + 1} = call @next(%x{index or ''})\n" for index in range(40))
    text = loop(f"{calls} %y = xor i64 %x40, %i", top)
    assert traced(text, EAGER._replace(most_instructions=130)).root_traces == 1
    assert traced(text, EAGER._replace(most_instructions=120)).root_traces == 0


def test_recording_the_last_iteration_or_a_trap_changes_nothing():
    assert gave_up(traced(loop("%y = add i64 %x, %i", count=1), passes=())) == {Reason.LEFT_LOOP: 1}
    assert gave_up(traced(loop("%y = udiv i64 %x, %i"))) == {Reason.TRAP: 1}


@pytest.mark.parametrize(
    ("limit", "holds"),
    [
        ({"most_traces": 2}, lambda report: report.root_traces + report.side_traces == 2),
        ({"code_bytes": 900}, lambda report: 0 < report.code_bytes <= 900),
        ({"most_exits": 8}, lambda report: report.root_traces + report.side_traces < 4),
    ],
)
def test_traces_and_their_memory_are_bounded(limit, holds):
    report = traced(DISPATCH, EAGER._replace(**limit))
    assert holds(report) and gave_up(report)[Reason.FULL]
    assert not holds(traced(DISPATCH))


@pytest.mark.parametrize("limit", [{"most_side_traces": 1}, {"most_depth": 0}])
def test_side_traces_are_bounded(limit):
    report = traced(DISPATCH, EAGER._replace(**limit), only="cases")
    assert report.side_traces <= 1 and gave_up(report)[Reason.TOO_MANY_SIDE_TRACES]


def test_a_loop_with_too_many_paths_goes_back_to_the_baseline():
    def trace_runs(count):
        cases = "\n".join(f"c{k}:\n%v{k} = xor i64 %x, {k + 9}\nbr latch" for k in range(8))
        arms = ", ".join(f"{k}: c{k}" for k in range(1, 8))
        values = ", ".join(f"[%v{k}, c{k}]" for k in range(8))
        body = f"%k = and i64 %i, 7\nswitch i64 %k, c0 [{arms}]\n{cases}\nlatch:\n%y = phi i64 {values}"
        report = traced(loop(body, count=count))
        assert report.loops_left_alone == 1 and report.side_traces
        return sum(report.runs.values())

    assert trace_runs(200) == trace_runs(400)
