"""Timing one program on several engines, and the statistics of the report.

Runs are short and take turns, in an order that rotates, so a change in the machine's speed falls on
all engines alike. A ratio is taken within each round, and the median over the rounds is reported.
All times are CPU time.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median, quantiles
from typing import NamedTuple

from bench.programs.catalogue import Benchmark
from bench.programs.contestants import COMPILE_PEER, CONTESTANTS, SUBJECT, Entry

Samples = dict[str, list[float]]  # seconds by engine, one for each round


class WrongResult(Exception):
    pass


class Ratio(NamedTuple):
    median: float
    low: float  # the quartiles
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Ratio":
        low, _, high = quantiles(values, method="inclusive") if len(values) > 1 else [values[0]] * 3
        return cls(median(values), low, high)


@dataclass
class Measurement:
    benchmark: Benchmark
    compiling: Samples
    running: Samples

    def ratios(self, peer: str) -> list[float]:
        """The JIT's run time over the peer's, by round. Empty unless both ran."""
        return _ratios(self.running, SUBJECT, peer)

    @property
    def compile_speedups(self) -> list[float]:
        return _ratios(self.compiling, COMPILE_PEER, SUBJECT)


def _ratios(samples: Samples, over: str, under: str) -> list[float]:
    return [a / b for a, b in zip(samples.get(over, ()), samples.get(under, ()), strict=False)]


def summarise(by_program: Sequence[Sequence[float]]) -> Ratio | None:
    """The geometric mean of the programs' medians. Its spread is that of the same mean within each round."""
    present = [each for each in by_program if each]
    if not present:
        return None
    by_round = Ratio.of([geometric_mean(each) for each in zip(*present, strict=True)])
    return by_round._replace(median=geometric_mean(map(median, present)))


def measure(benchmark: Benchmark, engines: Sequence[str], rounds: int, compilations: int) -> Measurement:
    compilers = {
        name: CONTESTANTS[name].prepare(benchmark) for name in engines if CONTESTANTS[name].runs(benchmark)
    }
    entries: dict[str, Entry] = {}
    compiling: Samples = {name: [] for name in compilers if name in (SUBJECT, COMPILE_PEER)}
    for repeat in range(compilations):
        for name in compiling if repeat else compilers:
            started = time.process_time()
            entry = compilers[name]()
            compiling.get(name, []).append(time.process_time() - started)
            entries[name] = entry

    return Measurement(benchmark, compiling, take_turns(benchmark.name, entries, *benchmark.call, rounds))


def take_turns(
    program: str, entries: dict[str, Entry], argument: int, expected: object, rounds: int
) -> Samples:
    running: Samples = {name: [] for name in entries}
    order = list(entries)
    for _ in range(1 + rounds):
        for name in order:
            started = time.thread_time()
            result = entries[name](argument)
            running[name].append(time.thread_time() - started)
            if result != expected:
                raise WrongResult(f"{program} on {name} gave {result}, not {expected}")
        order = order[1:] + order[:1]
    return {name: times[1:] for name, times in running.items()}  # one warms up
