"""Refuting a function whose induction failed, by a real input that runs as far as the failed step.

The solver's state for that step may be one that no run reaches. Its arguments are still the best guess, as
is any argument equal to one of its counters. Small states come first, since they take fewer rounds to reach.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product, zip_longest
from typing import NamedTuple

from assay.proofs.core.replay.interpreted import Replayed
from assay.proofs.core.solving.solver import Status, TimeIsUp
from assay.proofs.core.terms.node import Kind, Truth, cone
from assay.proofs.core.terms.samples import Model, Samples
from assay.proofs.loops.functions import FunctionProduct
from assay.proofs.loops.questions import Questions
from assay.proofs.loops.simulation import Simulation
from assay.spec.ir.graph import Function

_SHORT_FUEL, _LONG_FUEL = 20_000, 4_000_000
_FUEL_PER_SECOND = 500_000  # of the time that is left
_SOLVER_SECONDS = 1.0
_MOST_COUNTERS = 3
_INPUTS = ("argument!", "object!", "size!", "special!", "probe!")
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


def _small_model(
    sides: FunctionProduct, questions: Questions, suspect: Truth, limits: _Range
) -> Model | None:
    """One with plain inputs. If any unknown is limited, no space has grown."""
    a, g, nodes = sides.a, sides.a.graph, cone((suspect,))
    unknowns, low, high = limits
    limited = (
        x for x in nodes if x.kind is Kind.VARIABLE and x.data.startswith(unknowns) and x.most > high - low
    )
    small = a.all_of(g.below(g.add(each, -low), g.word(high - low, each.width)) for each in limited)
    growths = (x for x in nodes if x.kind is Kind.VARIABLE and x.data.startswith("growth!") and unknowns)
    given = a.all_of((small, *map(g.is_zero, growths), sides.inputs.plain(nodes, sides.arguments)))
    status, model = questions.find(given, [suspect], _SOLVER_SECONDS)
    return model if status is Status.SAT else None


def _inputs(sides: FunctionProduct, questions: Questions, suspect: Truth) -> Iterator[Model]:
    for limits in _RANGES:
        if (model := _small_model(sides, questions, suspect, limits)) is None:
            continue
        plain = sides.inputs.plain_model(Samples(sides.draw, [model]), 0)
        needed = {
            name: x
            for name, x in plain.variables.items()
            if name.startswith(_INPUTS) or (name.startswith("growth!") and name in model.variables)
        }
        tables = {name: entries for name, entries in plain.tables.items() if name in model.tables}
        yield Model(needed, tables)
        counters = {x for name, x in model.variables.items() if name.startswith("loop!") and x < limits.high}
        for counter, (index, argument) in product(
            sorted(counters)[-_MOST_COUNTERS:], enumerate(sides.arguments)
        ):
            if not argument.objects and counter + 2 <= argument.bits.most:
                yield Model({**needed, f"argument!{index}!0": counter + 2}, tables)


def _length(model: Model) -> int:
    """A guess at how long its run is."""
    return min(
        (x for name, x in model.variables.items() if name.startswith("argument!") and x > 1 << 8), default=0
    )


class LateSearch:
    """`run` plays an input for so many instructions. It gives the difference, or whether both ended."""

    def __init__(self, function: Function, run: Callable[[Model, int], Replayed | bool]) -> None:
        self._params, self._run = function.signature.params, run
        self._tried: list[Model] = []

    def difference(self, simulation: Simulation, seconds: float) -> Replayed | None:
        """Each input gets a short run first."""
        sides, questions, unfinished = simulation.product, simulation.questions, []
        assert isinstance(sides, FunctionProduct)
        if sides.source.function.signature.params != self._params:  # it was about a callee
            return None
        questions.clock.allow(seconds)
        suspects = {id(each): each for each in reversed(simulation.suspects)}.values()
        with suppress(TimeIsUp):
            for row in zip_longest(*(_inputs(sides, questions, each) for each in suspects)):
                for model in (each for each in row if each and each not in self._tried):
                    questions.clock.poll()
                    self._tried.append(model)
                    if isinstance(found := self._run(model, _SHORT_FUEL), Replayed):
                        return found
                    unfinished += [model] * (not found)
            for model in sorted(unfinished, key=_length):
                questions.clock.poll()
                fuel = min(_LONG_FUEL, int(questions.clock.seconds_left * _FUEL_PER_SECOND))
                if isinstance(found := self._run(model, fuel), Replayed):
                    return found
        return None
