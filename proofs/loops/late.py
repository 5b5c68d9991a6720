"""Refuting a function whose induction failed, by a real input that runs as far as the failed step.

The solver's state for that step may be one that no run reaches. Its arguments are still the best guess, as
is any argument equal to one of its counters. Small states come first, since they take fewer rounds to reach.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import product, zip_longest
from typing import NamedTuple

from assay.proofs.core.replay.interpreted import Replayed, replay
from assay.proofs.core.replay.memory_limit import TooLarge, limited_interpreter
from assay.proofs.core.replay.model_run import ModelRun
from assay.proofs.core.solving.solver import Solver, Status, TimeIsUp
from assay.proofs.core.terms.node import Kind, Truth, cone
from assay.proofs.core.terms.samples import Model, Samples
from assay.proofs.loops.endless import CycleDetector, StateRepeats
from assay.proofs.loops.simulation import Simulation
from assay.spec.interpreter.program import Interpreter
from assay.spec.ir.module import Module
from assay.spec.run.assertions import Run
from assay.spec.run.judge import describe
from assay.spec.run.outcome import Observation
from assay.spec.run.record import recorded
from assay.spec.run.refine import comparable
from assay.spec.run.script import ScriptRunner

_SHORT_FUEL, _WATCHED_FUEL, _LONG_FUEL = 20_000, 400_000, 4_000_000
_FUEL_PER_SECOND = 500_000  # of the time that is left
_SOLVER_SECONDS = 1.0
_MOST_COUNTERS = 3
_COUNTERS, _ALL = ("size!", "loop!"), ("size!", "loop!", "argument!")


class _Range(NamedTuple):
    """For the unknowns whose names start in one of these ways."""

    unknowns: tuple[str, ...]
    low: int
    high: int


_RANGES = (
    *(_Range(_ALL, 0, 1 << bits) for bits in (4, 8, 13, 17, 19)),
    *(_Range(_COUNTERS, 0, 1 << bits) for bits in (8, 17)),
    *(_Range(_ALL, -1 << bits, 1 << bits) for bits in (8, 17)),
    _Range((), 0, 0),
)


def _small_model(simulation: Simulation, suspect: Truth, limits: _Range) -> Model | None:
    """One with plain inputs. If any unknown is limited, no space has grown."""
    a, g, nodes = simulation.a, simulation.a.graph, cone((suspect,))
    unknowns, low, high = limits
    limited = (
        x for x in nodes if x.kind is Kind.VARIABLE and x.data.startswith(unknowns) and x.most > high - low
    )
    small = a.all_of(g.below(g.add(each, -low), g.word(high - low, each.width)) for each in limited)
    growths = (x for x in nodes if x.kind is Kind.VARIABLE and x.data.startswith("growth!") and unknowns)
    given = a.all_of((small, *map(g.is_zero, growths), simulation.inputs.plain(nodes, simulation.arguments)))
    status, model = simulation.find(given, [suspect], _SOLVER_SECONDS)
    return model if status is Status.SAT else None


def _inputs(simulation: Simulation, suspect: Truth) -> Iterator[Model]:
    for limits in _RANGES:
        if (model := _small_model(simulation, suspect, limits)) is None:
            continue
        plain = simulation.inputs.plain_model(Samples(simulation.inputs.draw, [model]), 0)
        needed = {
            name: x
            for name, x in plain.variables.items()
            if not name.startswith("growth!") or name in model.variables
        }
        tables = {name: entries for name, entries in plain.tables.items() if name in model.tables}
        yield Model(needed, tables)
        counters = {x for name, x in model.variables.items() if name.startswith("loop!") and x < limits.high}
        for counter, (index, argument) in product(
            sorted(counters)[-_MOST_COUNTERS:], enumerate(simulation.arguments)
        ):
            if not argument.objects and counter + 2 <= argument.bits.most:
                yield Model({**needed, f"argument!{index}!0": counter + 2}, tables)


class _Search:
    """`unfinished` has the inputs that needed more fuel."""

    def __init__(self, source: Module, target: Module, name: str, seconds: float) -> None:
        self._source, self._target, self._name = source, target, name
        self.clock = Solver(seconds)
        self._tried: list[Run] = []
        self.unfinished: list[Model] = []

    def _endless(self, example: ModelRun, expected: Observation, fuel: int) -> Replayed | None:
        source, target = example.prepared(self._source), example.prepared(self._target)
        try:
            ScriptRunner(Interpreter(target, fuel, CycleDetector(target))).play(example.run)
        except StateRepeats as state:
            types = source.functions[example.run.function].signature.results
            did = describe(expected.outcome, types, exact=True), f"no result, and never ends: {state}"
            return Replayed(recorded(source, example.run, expected), target, *did, {})
        return None

    def difference(self, model: Model, fuel: int) -> Replayed | None:
        self.clock.poll()
        with suppress(TooLarge):
            example = ModelRun(model, self._source, self._source.functions[self._name])
            if fuel == _SHORT_FUEL and example.run in self._tried:
                return None
            self._tried.append(example.run)
            expected, actual = (
                partial(ScriptRunner(limited_interpreter(example.prepared(each), fuel)).play, example.run)
                for each in (self._source, self._target)
            )
            if comparable(seen := expected()):
                if not actual().outcome.inconclusive:
                    return replay(model, self._source, self._target, self._name, strict=True, fuel=fuel)
                if found := self._endless(example, seen, min(fuel, _WATCHED_FUEL)):
                    return found
            elif not seen.outcome.inconclusive:
                return None
            self.unfinished.append(model)
        return None


def _length(model: Model) -> int:
    """A guess at how long its run is."""
    return min(
        (x for name, x in model.variables.items() if name.startswith("argument!") and x > 1 << 8), default=0
    )


def late_difference(
    source: Module, target: Module, name: str, attempts: list[Simulation], seconds: float
) -> Replayed | None:
    """`attempts` are the failed ones at this function. Each input gets a short run first."""
    search = _Search(source, target, name, seconds)
    with suppress(TimeIsUp):
        for simulation in attempts:
            simulation.extend(search.clock)
            streams = (_inputs(simulation, each) for each in dict.fromkeys(reversed(simulation.suspects)))
            search.unfinished = []
            for model in (each for row in zip_longest(*streams) for each in row if each):
                if found := search.difference(model, _SHORT_FUEL):
                    return found
            for model in sorted(search.unfinished, key=_length):
                fuel = min(_LONG_FUEL, int(search.clock.seconds_left * _FUEL_PER_SECOND))
                if found := search.difference(model, fuel):
                    return found
    return None
