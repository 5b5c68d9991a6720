"""How much of a wrong semantics does the conformance suite catch?

    python -m tests.campaigns.semantics_mutation [--count N] [--seed S] [--only TEXT]

Each mutant of the meanings or of the interpreter is graded in a child process. One that passes the suite is
then compared with the original on probes that the suite does not have: its functions on other arguments,
with all memory compared, and generated programs. A difference there makes it a survivor. No difference
suggests that it is equivalent, or changes only an explanation, but proves nothing, so those are listed too.
Exits 1 if the suite catches less than 95% of the mutants that are known to change behaviour.
"""

import argparse
import gc
import os
import pickle
import random
import resource
import sys
from collections import defaultdict
from typing import NamedTuple

from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.spec.conformance import suite
from assay.spec.interpreter import access
from assay.spec.interpreter.program import Interpreter
from assay.spec.interpreter.steps import pointers
from assay.spec.run.data import Marker
from assay.spec.run.judge import Status, format_call, judge, same_ending
from assay.spec.run.outcome import Ending
from assay.spec.run.script import ScriptRunner
from assay.spec.semantics import concrete
from assay.spec.text.parser import parse_module
from tests.campaigns.mutants import install, mutants_of

MODULES = [
    *(
        f"assay.spec.semantics.{name}"
        for name in ("integers", "floats", "ieee", "pointers", "apply", "algebra")
    ),
    "assay.spec.semantics.concrete",
    *(
        f"assay.spec.interpreter.{name}"
        for name in ("access", "calls", "steps.control", "edge", "steps.memory", "steps.numbers")
    ),
    *(f"assay.spec.interpreter.{name}" for name in ("steps.pointers", "storage", "values")),
]
# The first grades the mutants. The others serve only the lowered stage, which the suite does not cover.
LEFT_OUT = {"is_quiet_nan", "_split", "_joined", "tag_step"}
CACHES = (concrete.evaluator, concrete.poison_evaluator, access.checker, pointers._meaning)
SUITE_FUEL, PROBE_FUEL = 1_000_000, 3_000
PROBES_PER_FUNCTION, PROBE_PROGRAMS = 30, 100
SECONDS, MEMORY = 20, 4 << 30  # of one child
TARGET = 0.95


class Probe(NamedTuple):
    name: str
    module: object
    runs: list
    original: list  # the observations
    entered: set  # the functions that they took; a mutant of any other cannot differ here


def clear_caches():
    for each in CACHES:
        each.cache_clear()


def play(module, runs, fuel, memory=False):
    runner = ScriptRunner(Interpreter(module, fuel))
    return (runner.play(run, memory=memory) for run in runs)


def first_failure(cases):
    """The case that catches the mutant, and how."""
    for name, module, passing in cases:
        try:
            for run, before, now in zip(
                module.runs, passing, play(module, module.runs, SUITE_FUEL), strict=True
            ):
                if now != before and any(
                    v.status is not Status.PASSED for v in judge(module, run, now, exact=True)
                ):
                    return name, "a wrong answer"
        except Exception:
            return name, "a crash"
    return None


def other_datum(rng, datum, type):
    if rng.random() < 0.04:
        return Marker.POISON
    if isinstance(datum, tuple):
        words = [word + rng.choice((0, 0, 0, 1, -1, 8, 1 << 63)) & type.mask for word in datum]
        return (*words[:-1], rng.randrange(8)) if type.cap else tuple(words)
    if not isinstance(datum, int) or type.is_host:
        return datum
    some = rng.getrandbits(type.bits)
    near = (
        datum,
        datum,
        datum + rng.randint(-2, 2),
        rng.randrange(34),
        datum ^ 1 << rng.randrange(type.bits),
    )
    return rng.choice((*near, some, some >> rng.randrange(type.bits))) & type.mask


def other_runs(rng, module):
    """Each chain of `run` and `then`, as it is and with other arguments."""
    chains, by_function = [], defaultdict(list)
    for run in module.runs:
        if run.fresh:
            chains.append([])
            by_function[run.function].append(chains[-1])
        chains[-1].append(run._replace(checks=()))
    for group in by_function.values():
        for _ in range(PROBES_PER_FUNCTION):
            chains.append([])
            for run in rng.choice(group):
                types = module.functions[run.function].signature.params
                args = tuple(other_datum(rng, *pair) for pair in zip(run.args, types, strict=True))
                chains[-1].append(run._replace(args=args))
    return [run for chain in chains for run in chain]


def make_probes(modules):
    rng = random.Random(0)
    programs = [(name, module, other_runs(rng, module)) for name, module in modules.items()]
    for index in range(PROBE_PROGRAMS):
        case = generate(0, index, Settings()).case()
        programs.append((f"generated program {index}", case.module, case.runs))
    return [Probe(name, module, runs, *observed(module, runs)) for name, module, runs in programs]


def observed(module, runs):
    entered = set()
    clear_caches()
    sys.setprofile(lambda frame, event, _: event == "call" and entered.add(frame.f_code.co_qualname))
    try:
        original = list(play(module, runs, PROBE_FUEL, True))
    finally:
        sys.setprofile(None)
    return original, {name.partition(".<locals>")[0] for name in entered}


def differs(module, run, before, now):
    types = module.functions[run.function].signature.results
    if not same_ending(before.outcome, now.outcome, types, True):
        return True
    if before.outcome.ending is Ending.UNDEFINED:
        return False
    return before.events != now.events or any(
        old.unknown != new.unknown
        or any(
            a != b for at, (a, b) in enumerate(zip(old.data, new.data, strict=True)) if at not in old.unknown
        )
        for old, new in zip(before.memory.values(), now.memory.values(), strict=True)
        if old != new
    )


def first_difference(probes):
    """Runs open to a choice or out of fuel say nothing, nor do those after them or after `ub`."""
    for name, module, runs, original, _ in probes:
        runner, counts = ScriptRunner(Interpreter(module, PROBE_FUEL)), True
        for run, before in zip(runs, original, strict=True):
            counts = (counts or run.fresh) and not (
                before.outcome.depends_on_choice or before.outcome.inconclusive
            )
            try:
                changed = counts and differs(module, run, before, runner.play(run, memory=True))
            except Exception:
                changed = True
            if changed:
                return name, run.function, run.args
            counts = counts and before.outcome.ending is not Ending.UNDEFINED
    return None


def in_child(mutant, work, argument, if_killed):
    """`mutant` is None for the original."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
            if mutant:
                install(mutant)
            if not mutant or ".semantics." in mutant.module or mutant.function in ("checker", "_meaning"):
                clear_caches()
            os.write(writing, pickle.dumps(work(argument)))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    was_killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
    return if_killed if was_killed else pickle.loads(answer)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=400, help="how many mutants to draw")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="keep to mutants whose description has this text")
    options = parser.parse_args()
    every = [each for module in MODULES for each in mutants_of(module) if each.function not in LEFT_OUT]
    wanted = [each for each in every if options.only in str(each)]
    drawn = sorted(random.Random(options.seed).sample(wanted, min(options.count, len(wanted))))

    modules = {case.name: parse_module(case.text, case.name) for case in suite.cases() if not case.rejections}
    probes = make_probes(modules)
    cases = [(name, module, list(play(module, module.runs, SUITE_FUEL))) for name, module in modules.items()]
    cases.sort(key=lambda case: (case[0] == "traps/stack", len(case[2])))  # the cheap ones first
    gc.freeze()
    ungraded = [(name, module, [None] * len(passing)) for name, module, passing in cases]
    if in_child(None, first_failure, ungraded, True) or in_child(None, first_difference, probes, True):
        sys.exit("the original fails the suite, or differs from itself")

    caught, survivors, unchanged = defaultdict(int), 0, 0
    for mutant in drawn:
        relevant = {probe.name: probe for probe in probes if mutant.function in probe.entered}
        reaching = [case for case in cases if case[0] in relevant]
        if failure := in_child(mutant, first_failure, reaching, (None, "a time limit")):
            caught[failure[1]] += 1
            cases.sort(key=lambda case: case[0] != failure[0])  # neighbouring mutants tend to fail alike
        elif difference := in_child(
            mutant, first_difference, relevant.values(), ("a time limit", None, None)
        ):
            name, function, args = difference
            call = format_call(modules[name], function, args) if name in modules else ""
            survivors += 1
            print(f"survived: {mutant}\n  differs on {name} {call}", flush=True)
        else:
            unchanged += 1
            print(f"no difference found: {mutant}", flush=True)
    total = sum(caught.values())
    share = total / max(total + survivors, 1)
    ways = ", ".join(f"{count} by {way}" for way, count in sorted(caught.items()))
    print(f"suite {suite.VERSION}: {len(drawn)} of {len(every)} mutants drawn with seed {options.seed}")
    print(f"{total} caught ({ways}), {survivors} survived: {share:.1%} of those that change behaviour")
    answered = caught["a wrong answer"]
    print(f"counting only wrong answers as caught: {answered / max(answered + survivors, 1):.1%}")
    print(f"{unchanged} showed no difference on {sum(len(probe.runs) for probe in probes)} probes")
    return int(share < TARGET)


if __name__ == "__main__":
    sys.exit(main())
