"""`python -m bench.checks`: the share of executed checks that the optimiser removes from the IR programs.

Each program's shortest assertion is interpreted twice: only lowered, and fully optimised. A check is an
instruction that can trap, other than a call, or a branch to a block that ends in a trap. The test in front
of a versioned loop runs once per loop, and is not counted. For what the remaining checks cost in time,
run `python -m bench.programs --engine jit --engine unchecked`.
"""

from collections import Counter

from rich.console import Console
from rich.table import Table

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.fastimpl.passes.checks.remarks import is_check
from assay.fastimpl.passes.editing.edges import branches_to_trap
from assay.spec.interpreter.program import SpecEngine
from assay.spec.interpreter.watch import View, Watcher
from assay.spec.ir.graph import Instruction
from assay.spec.ir.module import Module
from assay.spec.run.judge import Status, judge_runs
from bench.programs.catalogue import benchmarks


class _Counting(Watcher):
    def __init__(self) -> None:
        self.runs: Counter[Instruction] = Counter()

    def executing(self, instruction: Instruction, view: View) -> None:
        self.runs[instruction] += 1


def executed_checks(module: Module) -> int:
    counting = _Counting()
    (verdicts,) = judge_runs(module, module.runs[:1], SpecEngine(None, counting))
    assert all(each.status is Status.PASSED for each in verdicts), verdicts
    return sum(
        times for each, times in counting.runs.items() if is_check(each, module) or branches_to_trap(each)
    )


def main() -> None:
    table = Table("program", box=None)
    for title in ("checks executed", "after optimising", "removed"):
        table.add_column(title, justify="right")
    shares = []
    for benchmark in benchmarks():
        if not benchmark.is_c:
            before, after = (
                executed_checks(optimise(benchmark.module, each)) for each in (Config(passes=()), Config())
            )
            shares.append(1 - after / before)
            name = benchmark.name + " (held out)" * benchmark.held_out
            table.add_row(name, f"{before:,}", f"{after:,}", f"{shares[-1]:.0%}")
    table.add_row("mean", "", "", f"{sum(shares) / len(shares):.0%}")
    Console().print(table)


if __name__ == "__main__":
    main()
