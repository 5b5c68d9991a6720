"""The rule compiler and its cache."""

import gc
import subprocess
import sys

from assay.fastimpl.rewrite.graph_view import GraphView
from assay.fastimpl.rewrite.library import parse_rules
from assay.fastimpl.rewrite.matcher.tree import write_matcher
from assay.fastimpl.rewrite.ruleset import SHIPPED, compile_rules
from assay.spec.ir.graph import Constant, Value
from assay.spec.ir.module import Module
from assay.spec.ir.types import I8, I32
from assay.spec.ops.table import OPS

ADD = OPS["add"]


def calls_to_match(count):
    """Python calls made in matching `add(x, 0)`, with so many rules of other shapes before its own."""
    shapes = ("add(x: i32, {})", "add(lshr(x: i32, {}), y)", "sub(x: i32, {})")
    text = "".join(f"rule r{n}: {shapes[n % 3].format(n + 1)} => x\n" for n in range(count))
    match = compile_rules(parse_rules(text + "rule zero: add(x: i32, 0) => x")).combine[ADD][I32]
    view, x, zero = GraphView(Module(), frozenset()), Value(I32), Constant(I32, 0)
    events = []
    gc.disable()  # a collection would call other things
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        found = match(view, x, zero)
    finally:
        sys.setprofile(None)
        gc.enable()
    assert found is x
    return len(events)


def test_unrelated_rules_cost_nothing():
    assert calls_to_match(300) == calls_to_match(6) < 40


def test_generated_code_shows_its_rule_and_binds_only_what_is_used():
    text = "rule r: sub(and(unused, Spare), or(wanted, Kept)) => add(wanted, Kept)"
    source = write_matcher(parse_rules(text), OPS["sub"], I8, fold=False)
    code = source.replace(f"# {text}", "")
    assert code != source
    assert [name in code for name in ("wanted", "Kept", "unused", "Spare")] == [True, True, False, False]


def test_one_text_serves_emit_unless_it_needs_users():
    rules = compile_rules(parse_rules("rule a: clz(ctz(x)) => x\nrule b: ctz(one_use(clz(x))) => x"))
    assert rules.at_emit[OPS["clz"]][I8] and rules.combine[OPS["clz"]][I8]
    assert not rules.at_emit[OPS["ctz"]][I8] and rules.combine[OPS["ctz"]][I8]


def test_a_second_process_reads_no_rule():
    assert SHIPPED.combine[ADD][I32]
    script = (
        "import sys; from assay.fastimpl.rewrite.ruleset import *;"
        "assert SHIPPED.combine[OPS['add']][NUMBER_NAMED['i32']];"
        "assert 'assay.fastimpl.rewrite.library' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
