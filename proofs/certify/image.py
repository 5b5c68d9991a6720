"""Whether an image's entry refines its function, for all inputs and all initial memory."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial

from assay.proofs.certify.machine.environment import MachineEnvironment
from assay.proofs.certify.machine.executor import Code, Runner
from assay.proofs.certify.machine.value_sets import ValueSets
from assay.proofs.certify.refinement import MachineRefinement
from assay.proofs.certify.replay import replay
from assay.proofs.core.driver import BoundedCheck, Outcome, check_with_rising_bounds
from assay.proofs.core.replay.interpreted import Replayed
from assay.proofs.core.solving.solver import Query, Solver, Status
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Truth, cone
from assay.proofs.core.terms.samples import Model
from assay.proofs.ir.executor import execute
from assay.proofs.report import DEFAULT_UNROLL, Kind, Report, Verdict
from assay.spec.abi.image import FEATURES, Image
from assay.spec.ir.module import Module

_FIRST_BOUND = 3
_TRIAL_RUNS = 2
_MOST_TRIED_BYTES = 1 << 25  # a replay copies all memory, which would use up the time
_SPARE_ROUNDS = 2  # for a rotated loop
_OWN_ROUNDS = 24  # of a loop that only the code has, such as a copy's


class _CodeCheck(BoundedCheck):
    undefined_warning = "the IR always has undefined behaviour, so any code refines it"
    poison_warning = "the IR always returns poison, so any result refines it"

    def __init__(self, module: Module, name: str, code: Code, solver: Solver, unroll: int) -> None:
        self._code = code
        self._function = function = module.functions[name]
        self._environment = environment = MachineEnvironment(Terms(solver.poll), module)
        self._arguments = environment.arguments(function.signature.params)
        source = execute(environment, module, function, self._arguments, unroll)
        super().__init__(function, source, unroll, solver)

    def run_target(self) -> MachineRefinement:
        self._value_sets = ValueSets(self.a.graph, self.samples, self.solver, self.finished)
        self._samples_used = len(self.samples.models)
        rounds = max(self.unroll + _SPARE_ROUNDS, _OWN_ROUNDS * (self.source.state.cut is FALSE))
        runner = Runner(self._environment, self._code, self.source.state, self._value_sets, rounds)
        self._run = runner.run(self._function, self._arguments)
        return MachineRefinement(self._environment, self.source, self._run)

    def has_better_guesses(self) -> bool:
        return self._value_sets.made and self._samples_used < len(self.samples.models)

    def assumptions(self, truths: Sequence[Truth]) -> Truth:
        bases = [each for each in cone(truths) if each.placed and not each.args]
        return self._environment.placement(bases, self._run.memory.depth, len(self._code.image.code))

    def replay(self, model: Model, finishes: bool) -> Replayed | None:
        return replay(model, self._environment.module, self._function.name, self._code.image)

    def plain_model(self, given: Truth, goals: Sequence[Truth]) -> Model | None:
        plain = self.inputs.plain(cone(self.choices.applied([given, *goals])), self._arguments)
        if plain is TRUE:
            return None
        status, model = self.find(self.a.both(given, plain), goals)
        return model if status is Status.SAT else None

    def unconfirmed(self, violated: Sequence[int]) -> Outcome:
        samples, faults = self.choices.samples(), self._run.memory.faults
        seen = (what for what, truth in faults.items() if not set(samples.where(truth)).isdisjoint(violated))
        what = next(seen, "a difference")
        return Outcome(Verdict.UNKNOWN, f"the proof does not rule out {what}, but no replay shows it")

    def _trial_runs(self) -> Replayed | None:
        """They need no model of the processor, so they check that too."""
        if sum(region.size for region in self._environment.module.regions.values()) > _MOST_TRIED_BYTES:
            return None
        ends = (self.a.both(self.defined, self.source.returns), self.defined)
        indices = [each for truth in ends for each in self.samples.where(truth)]
        return self.replay_samples(self.samples, indices[:_TRIAL_RUNS], False)

    def decide(self) -> Outcome:
        if witness := self._trial_runs():
            self.steps.add("corner values")
            return Outcome(Verdict.REFUTED, "", witness)
        self.replayed.clear()  # the code may read memory that the IR does not, and a replay must then set it
        return super().decide()


def certify_image(
    module: Module,
    image: Image,
    name: str,
    seconds: float,
    *,
    unroll: int = DEFAULT_UNROLL,
    features: Collection[str] = FEATURES,
    queries: list[Query] | None = None,
) -> Report:
    """The verdict on one function's entry, for a processor with these features."""
    solver, bounds = Solver(seconds, queries), sorted({min(_FIRST_BOUND, unroll), unroll})
    check_at = partial(_CodeCheck, module, name, Code(image, features), solver)
    return check_with_rising_bounds(name, Kind.CODE, check_at, bounds, solver)
