import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from assay.spec.text.parser import parse_module
from bench.programs.catalogue import Benchmark, benchmarks
from bench.programs.contestants import without_checks
from bench.programs.measure import WrongResult, measure, summarise
from tests.support import ROOT, native_only, need_module, need_tool

PROGRAM = """func @run(%n: i32) -> i64 {
entry:
  %a = add.checked.s i32 %n, 1
  %b = udiv i32 %a, 2
  %c = mul i32 %b, 3
  %d = zext i32 %c to i64
  ret %d
}
"""


def test_means_are_geometric_and_skip_programs_without_the_peer():
    assert summarise([[1, 1, 16], [], [4, 4, 4]]) == pytest.approx((2, 2, 5))
    assert summarise([[], []]) is None


def test_the_unchecked_twin_drops_exactly_the_checks():
    ops = [each.op.name for each in without_checks(parse_module(PROGRAM)).functions["run"].instructions()]
    assert ops == ["add.unchecked.s", "udiv.unchecked", "mul", "zext", "ret"]


@native_only
def test_a_wrong_result_ends_the_measurement(tmp_path):
    path = tmp_path / "wrong.air"
    path.write_text(PROGRAM + ";! run @run(3) => 7\n")
    with pytest.raises(WrongResult, match="wrong on ref gave 6, not 7"):
        measure(Benchmark(path), ["ref"], 1, 1)


def test_about_a_third_of_the_programs_are_held_out():
    programs = benchmarks()
    assert sum(each.is_c for each in programs) >= 10 and len(programs) >= 14
    assert sum(each.held_out for each in programs) >= len(programs) // 3


@native_only
@pytest.mark.slow
def test_a_c_program_is_measured_on_every_peer(tmp_path):
    need_tool("clang", "apt-get install clang lld wasi-libc libclang-rt-14-dev-wasm32")
    need_module("wasmtime", "pip install wasmtime")
    need_module("llvmlite", "pip install llvmlite")
    report, chart = tmp_path / "report.json", tmp_path / "chart.svg"
    flags = ["--rounds", "1", "--compilations", "1", "--json", report, "--chart", chart]
    subprocess.run([sys.executable, "-m", "bench.programs", "bytecode", *flags], cwd=ROOT, check=True)
    ratios = json.loads(report.read_text())["programs"]["bytecode"]["ratios"]
    assert set(ratios) == {"llvm", "wasmtime-checks", "wasmtime", "clang", "ref"}
    assert "bytecode" in "".join(ElementTree.parse(chart).getroot().itertext())
