"""Validate every pass of the JIT on generated programs, and count the verdicts.

A refuted pass is a miscompile, or else a fault in the prover that the interpreter shares.
At most a quarter of the verdicts may be `unknown`, and at least a quarter must be `proved`.
Run it as `python -m tests.campaigns.validate_passes [COUNT [FIRST [SIZE]]]`.

With `faults` in place of the numbers, it switches on each fault of the bank that spoils its witness's
optimised IR. Validation must then never prove every pass, and must refute three quarters of the faults.

With `real NAME...`, it validates those of the benchmark's programs at the default limits, and gives the cause
of whatever is not proved. Nine in ten of the changes must be.
"""

import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from assay.cli.proving.verdicts import describe
from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.equiv.validate import PassRefuted, Validator, validate_passes
from assay.proofs.report import DEFAULT_UNROLL, Verdict
from assay.spec.errors import InvalidInput
from assay.spec.interpreter.program import SpecEngine
from assay.spec.run.refine import difference
from assay.spec.verify.module import verify
from tests.faults.catalogue import ALL

UNROLL = 3
SECONDS = 3
_WORST_FIRST = (Verdict.REFUTED, Verdict.UNKNOWN, Verdict.BOUNDED, Verdict.PROVED)


def validated(module, config, unroll=UNROLL, seconds=SECONDS):
    """The name of each pass, with its report."""
    validator = Validator(module, unroll, seconds)
    with suppress(PassRefuted):
        optimise(module, replace(config, after_pass=validator))
    return validator.reports


def _spoils(case, config):
    optimised = optimise(case.module, config)
    try:
        verify(optimised)
    except InvalidInput:
        return False
    seen = SpecEngine(200_000).observe(optimised, case.runs, memory=True)
    return any(difference(case.module, *each) for each in zip(case.runs, case.expected, seen, strict=True))


def faults():
    verdicts = Counter()
    for fault in (each for each in ALL if each.engine == "jit"):
        case, config = fault.case(), fault.subject().config
        with fault.on():
            if not _spoils(case, config):
                continue
            reports = validated(case.module, config, 8, 10)
        name, worst = min(reports, key=lambda each: _WORST_FIRST.index(each[1].verdict))
        verdicts[worst.verdict.value] += 1
        print(f"{fault.name}:", next(describe(worst, when=f" after {name}")), flush=True)
    print(f"{verdicts.total()} faults: {dict(verdicts)}")
    return bool(verdicts[Verdict.PROVED]) or verdicts[Verdict.REFUTED] < max(0.75 * verdicts.total(), 1)


def real(*names):
    from bench.programs.catalogue import benchmarks

    verdicts = Counter()
    for program in (each for each in benchmarks() if each.name in names):
        started, reports = time.process_time(), validate_passes(program.module, Config(), DEFAULT_UNROLL, 30)
        own = Counter(report.verdict.value for _, report in reports)
        size, seconds = program.module.instruction_count(), time.process_time() - started
        print(
            f"{program.name}, of {size} instructions, in {seconds:.0f} CPU-seconds: {dict(own)}", flush=True
        )
        for name, report in (each for each in reports if each[1].verdict is not Verdict.PROVED):
            print(*describe(report, when=f" after {name}"), sep="\n", flush=True)
        verdicts += own
    return bool(verdicts[Verdict.REFUTED]) or verdicts[Verdict.PROVED] < max(0.9 * verdicts.total(), 1)


def main(count=100, first=0, size=25):
    verdicts, causes = Counter(), Counter()
    for number in range(first, first + count):
        for name, report in validated(generate(0, number, Settings(size)).module, Config()):
            verdicts[report.verdict.value] += 1
            if report.verdict is Verdict.UNKNOWN:
                causes[report.reason.partition(";")[0]] += 1
            if report.verdict in (Verdict.REFUTED, Verdict.UNKNOWN):
                print(*describe(report, when=f" of program {number} after {name}"), sep="\n", flush=True)
    print(f"{count} programs in {time.process_time():.0f} CPU-seconds: {dict(verdicts)}")
    for cause, times in causes.most_common():
        print(f"{times:6} unknown: {cause}")
    quarter = verdicts.total() / 4
    decided = verdicts[Verdict.UNKNOWN] <= quarter and verdicts[Verdict.PROVED] >= max(quarter, 1)
    return bool(verdicts[Verdict.REFUTED]) or not decided


if __name__ == "__main__":
    mode = {"faults": faults, "real": real}.get("".join(sys.argv[1:2]))
    sys.exit(mode(*sys.argv[2:]) if mode else main(*map(int, sys.argv[1:])))
