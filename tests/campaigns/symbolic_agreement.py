"""Hold the symbolic executor to the interpreter, on generated programs.

For each way in which a function can end, the solver finds inputs and predicts the results, the
events and the bytes around each write. The interpreter must then do exactly that, in at least one run for
each program on average.
Run it as `python -m tests.campaigns.symbolic_agreement [COUNT [FIRST [SIZE]]]`.
"""

import random
import sys
from collections import Counter

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.core.corner_values import word_samples
from assay.proofs.core.replay.model_run import FUEL, ModelRun
from assay.proofs.core.solving.claim import Claim, Goal
from assay.proofs.core.solving.solver import Solver, Status
from assay.proofs.core.state.environment import Domain, Environment
from assay.proofs.core.state.values import OutsideModel, as_word, lanes_of
from assay.proofs.core.terms.algebra import Case, Terms
from assay.proofs.ir.executor import execute
from assay.spec.interpreter.program import Interpreter
from assay.spec.run import data
from assay.spec.run.data import Marker
from assay.spec.run.outcome import Ending
from assay.spec.run.script import ScriptRunner

WORK = 1_500_000


def predicted(module, function, case):
    """The algebra, whose notes are the predictions, and the truth of each ending."""
    a = Terms(case=case)
    environment = Environment(a, module, Domain.SMALL)
    behaviour = execute(environment, module, function, environment.arguments(function.signature.params), 3)
    state = behaviour.state
    for index, (value, type) in enumerate(zip(behaviour.results, behaviour.types, strict=True)):
        words = ((word, lane.poison) for lane in lanes_of(a, value, type) for word in lane.words)
        for at, (word, poison) in enumerate(words):
            a.note("results", (a.word(index, 64), a.word(at, 64), as_word(a, poison)), word)
    a.note("events", (), state.event_count.get(state.root))
    for object in environment.objects:
        contents = state.contents(object)
        a.note(f"size of {object.name!r}", (), state.size(state.root, object))
        for write in [each for each in contents._log if each.at][-4:]:
            for at in map(write.at.moved, (0, 1, 7, 8)):
                byte = contents.byte(state.root, at)
                a.note(f"byte of {object.name!r}", (at.word(a), as_word(a, byte.no_number(a))), byte.bits)
    # Every open choice is the interpreter's own.
    usual = a.all_of([environment.premise, *(a.graph.is_zero(a.variables[name]) for name in a.choices)])
    finished = a.unless(usual, state.unfinished)
    defined = a.unless(finished, state.undefined)
    endings = {(Ending.TRAP, kind): a.both(defined, truth) for kind, truth in state.traps.items()}
    endings[Ending.VALUES, None] = a.both(defined, behaviour.returns)
    endings[Ending.UNDEFINED, None] = a.both(finished, state.undefined)
    return a, endings


def disagreement(module, function, ending, model):
    example = ModelRun(model, module, function)
    seen = ScriptRunner(Interpreter(example.prepared(module), FUEL)).play(example.run, memory=True)
    outcome, tables = seen.outcome, model.tables
    if "invariant" in outcome.reason and example.run.function != function.name:
        return None  # to the interpreter, the caller's own stores are part of the run
    if (outcome.ending, outcome.trap) != ending:
        return f"the ending is {outcome}"
    if outcome.ending is Ending.UNDEFINED:
        return None
    for (index, at, poison), bits in tables.get("results", {}).items() if outcome.values else ():
        datum, type = outcome.values[index], function.signature.results[index]
        if type.is_vector:
            datum = data.lanes_of(datum, type)[at]
        if (datum is Marker.POISON) != poison:
            return f"result {index} is {datum}"
        if not isinstance(datum, Marker) and not type.is_host:
            word = datum[at] if isinstance(datum, tuple) else datum
            if word != bits:
                return f"result {index} is {word:#x}, not {bits:#x}"
    if len(seen.events) != model.variables["events"]:
        return f"the events are {seen.events}"
    for name, snapshot in seen.memory.items():
        if len(snapshot.data) != model.variables[f"size of {name!r}"]:
            return f"{name} has {len(snapshot.data)} bytes"
        for (at, unknown), bits in tables.get(f"byte of {name!r}", {}).items():
            if at < len(snapshot.data) and (
                unknown != (at in snapshot.unknown) or not (unknown or bits == snapshot.data[at])
            ):
                return (
                    f"byte {at} of {name} is {snapshot.data[at]:#x}, not {'poison' if unknown else hex(bits)}"
                )
    return None


def check(module, rng, counters):
    """Yields each disagreement. Most numbers are fixed at corner values, which spares the solver."""
    for function in module.functions.values():
        if function.external:
            continue
        numbers = [
            (f"argument!{at}!{lane}", type.lane)
            for at, type in enumerate(function.signature.params)
            if type.lane.is_number
            for lane in range(type.lanes)
        ]
        *_, sample = word_samples([type.bits for _, type in numbers], True, rng.randrange(1, 50))
        fixed = [
            (name, bits)
            for (name, type), bits in zip(numbers, sample, strict=True)
            if type.is_float or rng.random() < 0.7
        ]
        try:
            a, endings = predicted(module, function, Case(tuple(fixed)))
        except OutsideModel:
            counters["outside the model"] += 1
            continue
        solver = Solver(4)
        for ending in sorted(endings, key=lambda _: rng.random())[:4]:
            goal = Goal(a, Claim(endings[ending]))
            status, model = goal.solve(solver, WORK)
            counters[ending[0].value if status is Status.SAT else status.value] += 1
            if status is Status.SAT and (
                problem := disagreement(module, function, ending, goal.completed(model))
            ):
                yield f"@{function.name}, predicted to end in {ending}: {problem}"


def check_generated(number, settings, counters):
    """Every third program is lowered first."""
    module = generate(0, number, settings).module
    if number % 3 == 2:
        module = optimise(module, Config(passes=()))
    return [f"program {number}: {each}" for each in check(module, random.Random(number), counters)]


def main(count=200, first=0, size=30):
    counters, problems = Counter(), 0
    for number in range(first, first + count):
        for problem in check_generated(number, Settings(size), counters):
            print(problem, flush=True)
            problems += 1
    print(f"{problems} disagreements in {count} programs; queries: {dict(counters)}")
    runs = sum(counters[ending.value] for ending in Ending)
    return bool(problems) or runs < max(count, 1)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
