"""Optimising a module under every check, and holding the result to the interpreter."""

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.spec.interpreter.program import Interpreter
from assay.spec.run.record import zero_answer
from assay.spec.run.refine import comparable, difference
from assay.spec.run.script import ScriptRunner
from assay.spec.text.parser import parse_module


def play(module, runs, fuel):
    """An external call that no run scripts gives nothing, and does nothing."""
    runner = ScriptRunner(Interpreter(module, fuel), zero_answer)
    return [runner.play(run, memory=True) for run in runs]


def disagreement(source, optimised, runs, fuel=20_000):
    """How the first run differs, down to the line of its trap, and how many runs were compared."""
    expected = play(source, runs, fuel)
    binding, defined = [], True
    for run, each in zip(runs, expected, strict=True):
        defined = (defined or run.fresh) and comparable(each)
        if defined:
            binding.append((run, each))
    actual = play(optimised, [run for run, _ in binding], 10 * fuel)
    for (run, wanted), got in zip(binding, actual, strict=True):
        found = difference(source, run, wanted, got)
        if found is None and wanted.outcome.trap and wanted.outcome.location[:2] != got.outcome.location[:2]:
            found = f"a trap at {got.outcome.location}, not {wanted.outcome.location}"
        if found is not None:
            return f"@{run.function}{run.args}: {found} {got.outcome.reason}", len(binding)
    return None, len(binding)


def optimised(text, passes=None, runs=(), **options):
    """`runs` are calls such as `@f(1, 2)`. Those that are defined must end alike before and after."""
    source = parse_module(text + "".join(f"\n;! run {call} => ub" for call in runs), "test.air")
    names = None if passes is None else tuple(passes.split())
    result = optimise(source, Config(passes=names, checking=True, **options))
    assert disagreement(source, result, source.runs, fuel=500)[0] is None
    return result


def remarks(text, runs):
    found = []
    optimised(text, runs=runs, remarks=found)
    return found


def fates(text, runs):
    """What became of the checks on each line that ends in `; <-`, in order."""
    lines = [number for number, line in enumerate(text.splitlines(), 1) if line.endswith("; <-")]
    said = remarks(text, runs)
    return ["+".join(sorted({each.fate for each in said if each.location.line == line})) for line in lines]


def ops(module, function="f"):
    return [instruction.op.name for instruction in module.functions[function].instructions()]


def count(module, opcode, function="f"):
    return sum(name.split(".")[0] == opcode for name in ops(module, function))
