"""Measure `assay certify`. Run it as `python -m tests.campaigns.certify EXPERIMENT [FLAGS]`.

    folds       every function of folds.air must be proved, in under 30 s in all
    generated   loop-free programs of about 30 instructions: none may be refuted, and 90% must be proved
                within 10 s each.
    faults      loop-free programs that the faults of the bank miscompile
    single_input     three faults that each need one exact 64-bit input

Of the code that a run shows to be wrong, none may be proved and 90% must be refuted. A certification
starts with a few trial runs, which would hide a hole in the proof, so wrong code is certified without them.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import count, islice
from statistics import median
from unittest.mock import patch

from assay.bridges.loading import load_module
from assay.fastimpl.config import Config
from assay.fastimpl.rewrite.library import parse_rules
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.oracle.triage.oracles import compare
from assay.proofs.certify import image as certifier
from assay.proofs.certify.image import certify_image
from assay.proofs.report import Verdict
from assay.runtime.compiled import compile_image, observe_image
from assay.runtime.engine_names import COMPILERS
from assay.runtime.processes import run_jobs
from assay.spec.abi.image import FEATURES
from assay.spec.features import ALL_FEATURES, features_of
from assay.spec.ops import table
from assay.spec.text.parser import parse_module
from tests.faults.planting import replacing
from tests.support import KNOWN_MISCOMPILES

SECONDS = 10
LOOP_FREE = Settings(size=42, features=ALL_FEATURES - {"loops"})
_FUEL = 10_000
_BATCH = 25


def is_loop_free(module):
    """It has no cycle of blocks, and none of calls."""

    def callees(function):
        for each in function.instructions():
            if each.op.opcode is table.CALL:
                alike = (other for other in module.functions.values() if other.signature == each.attr)
                yield from [each.callee] if each.callee else alike

    waiting = {function: set(callees(function)) for function in module.functions.values()}
    while leaves := [function for function, called in waiting.items() if called.isdisjoint(waiting)]:
        for function in leaves:
            del waiting[function]
    return not waiting and "loops" not in features_of(module)


def loop_free_programs(seed, first=0):
    programs = ((index, generate(seed, index, LOOP_FREE)) for index in count(first))
    return ((index, program) for index, program in programs if is_loop_free(program.module))


def wrong_function(case, image):
    """That of the first run which the code gets wrong."""
    observed = observe_image(case.module, image, case.runs, "unicorn", fuel=_FUEL, memory=True)
    for end, run in enumerate(case.runs, 1):
        if compare(case._replace(runs=case.runs[:end], expected=case.expected[:end]), observed[:end]):
            return run.function
    return None


def certify_untried(module, image, name, features=FEATURES):
    with patch.object(certifier, "_TRIAL_RUNS", 0):
        return certify_image(module, image, name, SECONDS, features=features)


def miscompiled(fault, programs):
    """The verdict on each loop-free one that the fault spoils: its witness, and then these."""
    config, cases = fault.subject().config, [("witness", fault.case()), *programs]
    for label, case in cases:
        if not (case.runs and is_loop_free(case.module)):
            continue
        right = compile_image(fault.engine, case.module, config)
        try:
            with fault.on():
                image = compile_image(fault.engine, case.module, config)
        except Exception:  # a fault that stops the compiler leaves no code to certify
            continue
        if image != right and (name := wrong_function(case, image)):
            yield label, certify_untried(case.module, image, name, config.options.features)


_HASHED = """
func @f(%x: i64) -> i1 {{
entry:
  %a = xor i64 %x, 0x5DEECE66D1234567
  %b = rotl i64 %a, 17
  %c = add i64 %b, 0x0123456789ABCDEF
  %r = icmp.{} i64 %c, 0x3C6EF372FE94F82B
  ret %r
}}
"""
_HASHED_INPUT = (
    0x5DEECE66D1234567 ^ ((_GAP := 0x3C6EF372FE94F82B - 0x0123456789ABCDEF) >> 17 | _GAP << 47) % 2**64
)
_CASES = (0x1F83D9ABFB41BD6B, 0x2B7E151628AED2A6, 0x3C6EF372FE94F82B, 0x6A09E667F3BCC908)
_SWITCH = f"""
func @f(%x: i64) -> i32 {{
entry:
  switch i64 %x, none [{", ".join(f"{case}: b{index}" for index, case in enumerate(_CASES))}]
{"".join(f"b{index}:{chr(10)}  ret {7 * index * index + 3}{chr(10)}" for index in range(len(_CASES)))}none:
  ret 0
}}
"""


def _by_rule(module):
    rules = parse_rules("rule off_by_one: icmp.ult(x: i64, C) => icmp.uge(C, x)", "single-input")
    return compile_image("jit", module, replace(Config(), rules=rules))


def _by_replacement(engine, file, old, new, module):
    with replacing(file, old, new):
        return compile_image(engine, module)


# Each has a module, a way to miscompile it, and the one input that shows it.
SINGLE_INPUT_FAULTS = {
    "a rule that is off by one": (_HASHED.format("ult"), _by_rule, _HASHED_INPUT),
    "a binary search that misses its pivot": (
        _SWITCH,
        partial(
            _by_replacement,
            "jit",
            "fastimpl/x86/select/switches.py",
            "branch(x.ABOVE_EQUAL,",
            "branch(x.ABOVE,",
        ),
        _CASES[3],
    ),
    "a template with a strict comparison": (
        _HASHED.format("sge"),
        partial(
            _by_replacement,
            "ref",
            "refimpl/templates/integers.py",
            "[i.op.suffix]}",
            "[i.op.suffix].rstrip('e')}",
        ),
        _HASHED_INPUT,
    ),
}


def certify_single_input_fault(name):
    """The verdict, and whether its counterexample is the one input."""
    text, miscompile, wanted = SINGLE_INPUT_FAULTS[name]
    module = parse_module(text, "single-input")
    report = certify_image(module, miscompile(module), "f", SECONDS)
    return report, bool(report.counterexample) and int(report.counterexample.inputs["%x"]) % 2**64 == wanted


def _line(label, report):
    print(f"{label}: {report.verdict} in {report.seconds:.1f} s {report.reason}", flush=True)


def _summary(title, reports):
    verdicts, seconds = (
        Counter(each.verdict for each in reports),
        sorted(each.seconds for each in reports) or [0],
    )
    shares = ", ".join(
        f"{number} {name} ({number / len(reports):.1%})" for name, number in verdicts.most_common()
    )
    print(f"{len(reports)} {title}: {shares}; {sum(seconds):.1f} s in all, median {median(seconds):.2f} s")
    return verdicts


def _all_caught(title, reports):
    verdicts = _summary(title, reports)
    return bool(reports) and not verdicts[Verdict.PROVED] and verdicts[Verdict.REFUTED] >= 0.9 * len(reports)


def folds(options):
    module = load_module(str(KNOWN_MISCOMPILES / "folds.air"))
    image = compile_image(options.engine, module)
    reports = [certify_image(module, image, name, SECONDS) for name in module.functions]
    proved = _summary("functions", reports)[Verdict.PROVED]
    return proved == len(reports) and sum(each.seconds for each in reports) < 30


def _generated_batch(programs, options):
    reports = []
    for index, program in programs:
        report = certify_image(
            program.module, compile_image(options.engine, program.module), "main", options.timeout
        )
        if report.verdict is Verdict.PROVED and report.seconds > options.timeout:
            report = report._replace(verdict=Verdict.UNKNOWN, reason="proved, but too late")
        if report.verdict is not Verdict.PROVED:
            _line(f"program {index}", report)
        reports.append(report)
    return reports


def generated(options):
    programs = list(islice(loop_free_programs(options.seed, options.first), options.count))
    jobs = [
        partial(_generated_batch, programs[at : at + _BATCH], options)
        for at in range(0, len(programs), _BATCH)
    ]
    reports = [each for _, batch in sorted(run_jobs(jobs, options.jobs)) for each in batch]
    size = sum(program.module.instruction_count() for _, program in programs) / len(programs)
    verdicts = _summary(f"programs of {size:.1f} instructions on average", reports)
    return not verdicts[Verdict.REFUTED] and verdicts[Verdict.PROVED] >= 0.9 * len(reports)


def faults(options):
    from tests.faults.catalogue import ALL

    reports, programs, spoiling = [], loop_free_programs(options.seed, options.first), set()
    for fault in (each for each in ALL if each.engine in COMPILERS):
        cases = [(f"program {index}", each.case()) for index, each in islice(programs, options.each)]
        for label, report in miscompiled(fault, cases):
            reports.append(report)
            spoiling.add(fault.name)
            if report.verdict is not Verdict.REFUTED:
                _line(f"{fault.name}, {label}", report)
    return _all_caught(f"programs miscompiled by {len(spoiling)} faults", reports) and len(reports) >= 100


def single_input(options):
    found = {name: certify_single_input_fault(name) for name in SINGLE_INPUT_FAULTS}
    for name, (report, _) in found.items():
        _line(name, report._replace(reason=str(report.counterexample and report.counterexample.inputs)))
    return all(exact for _, exact in found.values())


def main():
    experiments = {each.__name__: each for each in (folds, generated, faults, single_input)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--engine", choices=COMPILERS, default="jit")
    for flag, default in {"count": 1000, "each": 3, "seed": 0, "first": 0, "jobs": 1}.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    parser.add_argument("--timeout", type=float, default=SECONDS)
    options = parser.parse_args()
    return int(not experiments[options.experiment](options))


if __name__ == "__main__":
    sys.exit(main())
