"""The whole graph stage, and each pass by itself, against the interpreter."""

import random

import pytest

from assay.bridges.loading import load_module
from assay.fastimpl.compiler import compile_module, optimise
from assay.fastimpl.config import Config
from assay.fastimpl.passes.pipeline import PASSES
from assay.spec.interpreter.program import SpecEngine
from assay.spec.interpreter.watch import Watcher
from assay.spec.ir.graph import DebugRecord
from assay.spec.run.data import Marker
from assay.spec.run.refine import comparable
from assay.spec.text.parser import parse_module
from assay.spec.text.printer import print_module
from bench.scaling.shapes import SHAPES, text_of
from tests.fastimpl.passes.harness import disagreement
from tests.fastimpl.passes.loop_programs import Writer
from tests.support import EXAMPLES, KNOWN_MISCOMPILES, ROOT

NEAR_MISSES = ROOT / "tests/fastimpl/passes/near-misses.air"
FILES = sorted((*EXAMPLES.glob("*.air"), *KNOWN_MISCOMPILES.glob("*.air"), NEAR_MISSES))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_examples_keep_their_meaning(path):
    source = load_module(path)
    before = print_module(source)
    for passes in (None, *((name,) for name in PASSES)):
        result = optimise(source, Config(passes=passes, checking=passes is None))
        assert disagreement(source, result, source.runs)[0] is None, passes
    assert print_module(source) == before
    again = optimise(optimise(source), Config(checking=True))
    assert disagreement(source, again, source.runs)[0] is None


def test_passes_in_any_order():
    for seed in range(60):
        writer = Writer(seed)
        source = parse_module(writer.module(), "loops.air")
        passes = tuple(random.Random(seed).choices(list(PASSES), k=12))
        result = optimise(source, Config(passes=passes, checking=True))
        assert disagreement(source, result, writer.runs(4), fuel=1500)[0] is None, (seed, passes)


@pytest.mark.parametrize("shape", SHAPES)
def test_large_shapes_need_no_deep_recursion(shape):
    source = parse_module(text_of(shape, 4000 if shape == "nested-loops" else 1500), "large.air")
    assert optimise(source).instruction_count() > source.instruction_count() / 2


@pytest.mark.parametrize(
    "path", sorted((ROOT / "bench/programs/ir").glob("*.air")), ids=lambda path: path.stem
)
def test_the_benchmarks_survive_checking_mode(path):
    assert optimise(load_module(path), Config(checking=True)).stage == "lowered"


class DebugTrace(Watcher):
    def __init__(self):
        self.values = []

    def debug(self, record, value):
        if value is not None:
            self.values.append((record.name, value))


def debug_trace(module, run):
    trace = DebugTrace()
    (seen,) = SpecEngine(3000, trace).observe(module, [run])
    return trace.values if comparable(seen) else None


def with_a_variable_for_each_value(module):
    for instruction in module.functions["f"].instructions():
        if instruction.type.is_int:
            anchor = instruction.next
            while anchor.op.opcode.name == "phi":
                anchor = anchor.next
            anchor.debug += (DebugRecord(instruction.name, instruction.type, instruction),)
    return module


@pytest.mark.slow
def test_debug_values_are_never_wrong_and_never_change_the_code():
    shown = written = 0
    for seed in range(100):
        writer = Writer(seed)
        text = writer.module()
        source = with_a_variable_for_each_value(parse_module(text, "loops.air"))
        assert compile_module(source).code == compile_module(parse_module(text, "loops.air")).code, seed
        result = optimise(source, Config(checking=seed < 20))
        for run in writer.runs(3):
            before, after = debug_trace(source, run), debug_trace(result, run)
            if before is not None and after is not None:
                rest = iter(before)
                for name, value in after:
                    assert any(each in ((name, value), (name, Marker.POISON)) for each in rest), (seed, name)
                shown, written = shown + len(after), written + len(before)
    assert shown > written / 2 > 1000
