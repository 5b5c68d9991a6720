"""The pass manager, its checking mode, and the analyses."""

import pytest

from assay.fastimpl.analysis.calls import CallGraph
from assay.fastimpl.analysis.loops import CONTROL_FLOW, DOMINATORS, LOOPS, Loops
from assay.fastimpl.config import Config
from assay.fastimpl.passes.editing.edges import gather_edges
from assay.fastimpl.passes.manager import BrokenPass, Context, Pass
from assay.spec.ir.dominance import Dominators
from assay.spec.text.parser import parse_module

NEST = """
func @f(%c: i1) {
entry:
  br outer
outer:
  br %c, done, inner
inner:
  br %c, inner, latch
latch:
  br outer
done:
  br %c, left, right
left:
  br right
right:
  br left
}
"""


def start(checking=False):
    module = parse_module(NEST, "nest.air")
    return Context(module, Config(checking=checking)), module.functions["f"]


def split_an_edge(function, _):
    gather_edges([function.entry], function.blocks[1])
    return True


def test_loops_nest_and_a_cycle_with_two_entries_is_none():
    loops = Loops(Dominators(start()[1]))
    found = [(loop.depth, [block.name for block in loops.blocks(loop)]) for loop in loops.all]
    assert found == [(1, ["outer", "inner", "latch"]), (2, ["inner"])]
    assert loops.irreducible


def test_the_call_graph_follows_indirect_calls_and_puts_callees_first():
    module = parse_module(
        """
        func @top(%c: ptr<code>) {
        entry:
          call.indirect %c(i8 1)
          ret
        }
        func @even(%n: i8) {
        entry:
          call @odd(1)
          ret
        }
        func @odd(%n: i16) {
        entry:
          call @even(1)
          call @leaf()
          ret
        }
        func @leaf() {
        entry:
          ret
        }
        """,
        "calls.air",
    )
    graph = CallGraph(module, list(module.functions.values()))
    groups = [{node.name for node in each if hasattr(node, "name")} for each in graph.components]
    assert [group for group in groups if group] == [{"leaf"}, {"even", "odd"}, {"top"}]


def test_an_analysis_is_kept_until_a_pass_changes_what_it_does_not_preserve():
    context, function = start()
    dominators, loops = context.get(DOMINATORS, function), context.get(LOOPS, function)
    context.run(Pass("idle", lambda *_: False))
    assert context.get(LOOPS, function) is loops
    context.run(Pass("busy", lambda *_: True, (DOMINATORS,)))
    assert context.get(DOMINATORS, function) is dominators
    assert context.get(LOOPS, function) is not loops


def test_a_pass_is_skipped_until_the_function_changes():
    context, _ = start()
    visits = []
    looking = Pass("look", lambda function, _: bool(visits.append(function.name)))
    for each in (looking, looking, Pass("split", split_an_edge), looking):
        context.run(each)
    assert visits == ["f", "f"]


@pytest.mark.parametrize(
    ("liar", "problem"),
    [
        (Pass("claims", split_an_edge, CONTROL_FLOW), "stale"),
        (Pass("hides", lambda *args: not split_an_edge(*args)), "stale"),
        (Pass("breaks", lambda function, _: function.entry.terminator.erase() or True), "invalid"),
    ],
)
def test_checking_mode_names_the_pass_at_fault(liar, problem):
    context, function = start(checking=True)
    context.get(LOOPS, function)
    context.run(Pass("honest", split_an_edge))
    context.get(LOOPS, function)
    function.blocks[1], function.blocks[-1] = function.blocks[-1], function.blocks[1]
    with pytest.raises(BrokenPass, match=f"`{liar.name}`.*{problem}"):
        context.run(liar)
