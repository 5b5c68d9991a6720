"""The JIT beside wasmtime, on C built with `-msimd128`. Exits 1 if any program takes 5% longer."""

import argparse
import sys

from bench.programs.catalogue import simd_benchmarks
from bench.programs.contestants import SUBJECT
from bench.programs.measure import Ratio, measure
from bench.programs.report import print_table

PEER, MOST = "wasmtime", 1.05


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.simd", description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="timed runs (default: %(default)s)")
    rounds = parser.parse_args().rounds
    measurements = [measure(each, (SUBJECT, PEER), rounds, 1) for each in simd_benchmarks()]
    print_table(measurements)
    return int(any(Ratio.of(each.ratios(PEER)).median > MOST for each in measurements))


if __name__ == "__main__":
    sys.exit(main())
