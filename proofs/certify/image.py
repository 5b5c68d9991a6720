"""Whether an image's entry refines its function, for all inputs and all initial memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial

from assay.fastimpl.config import Config
from assay.proofs.certify.chain import Chain
from assay.proofs.certify.induction import induce, is_optimised
from assay.proofs.certify.machine.environment import MachineEnvironment
from assay.proofs.certify.machine.executor import Code, Runner
from assay.proofs.certify.machine.segments import OWN_ROUNDS
from assay.proofs.certify.machine.value_sets import ValueSets
from assay.proofs.certify.refinement import MachineRefinement
from assay.proofs.certify.replay import replay
from assay.proofs.core.driver import BoundedCheck, Outcome, check_with_rising_bounds, refuted_by_trial
from assay.proofs.core.replay.interpreted import Replayed
from assay.proofs.core.replay.model_run import FUEL
from assay.proofs.core.replay.trials import trial_inputs
from assay.proofs.core.solving.solver import Query, Solver, Status
from assay.proofs.core.state.environment import NOTHING, Assumed
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Truth, cone
from assay.proofs.core.terms.samples import Model
from assay.proofs.ir.executor import execute
from assay.proofs.loops.attempts import Attempts
from assay.proofs.loops.calls import CallGraph
from assay.proofs.loops.late import LateSearch
from assay.proofs.loops.verdict import decide_loops
from assay.proofs.report import DEFAULT_UNROLL, Kind, Report, Verdict
from assay.spec.abi.image import FEATURES, Image, Options
from assay.spec.ir.module import Module

_FIRST_BOUND = 3
_TRIAL_RUNS = 3  # and twice as many for a function that loops
_MOST_TRIED_BYTES = 1 << 25  # a replay copies all memory, which would use up the time
_MOST_IN_ONE_LINK = 400  # instructions, beyond which that would only use up the time
_SPARE_ROUNDS = 2  # for a rotated loop


class _CodeCheck(BoundedCheck):
    undefined_warning = "the IR always has undefined behaviour, so any code refines it"
    poison_warning = "the IR always returns poison, so any result refines it"

    def __init__(
        self,
        module: Module,
        name: str,
        code: Code,
        assumed: Assumed,
        play: Callable[[Model, int], Replayed | bool],
        solver: Solver,
        unroll: int,
    ) -> None:
        self._code, self._play = code, play
        self._function = function = module.functions[name]
        self._environment = environment = MachineEnvironment(Terms(solver.poll), module, code.image, assumed)
        self._arguments = environment.arguments(function.signature.params)
        source = execute(environment, module, function, self._arguments, unroll)
        super().__init__(function, source, unroll, solver)

    def run_target(self) -> MachineRefinement:
        self._value_sets = ValueSets(self.a.graph, self.samples, self.solver, self.finished)
        self._samples_used = len(self.samples.models)
        rounds = max(self.unroll + _SPARE_ROUNDS, OWN_ROUNDS * (self.source.state.cut is FALSE))
        runner = Runner(self._environment, self._code, self.source.state, self._value_sets, rounds)
        self._run = runner.run(self._function, self._arguments)
        self._refinement = MachineRefinement(self._environment, self.source, self._run)
        return self._refinement

    def has_better_guesses(self) -> bool:
        return self._value_sets.made and self._samples_used < len(self.samples.models)

    def assumptions(self, truths: Sequence[Truth]) -> Truth:
        return self._environment.placement(cone(truths), self._run.memory.depth)

    def replay(self, model: Model, finishes: bool) -> Replayed | None:
        return found if isinstance(found := self._play(model, FUEL), Replayed) else None

    def plain_model(self, given: Truth, goals: Sequence[Truth]) -> Model | None:
        plain = self.inputs.plain(cone(self.choices.applied([given, *goals])), self._arguments)
        if plain is TRUE:
            return None
        status, model = self.find(self.a.both(given, plain), goals)
        return model if status is Status.SAT else None

    def unconfirmed(self, violated: Sequence[int]) -> Outcome:
        samples, faults = self.choices.samples(), self._refinement.named_faults
        seen = (what for what, truth in faults.items() if not set(samples.where(truth)).isdisjoint(violated))
        what = next(seen, "a difference")
        return Outcome(Verdict.UNKNOWN, f"the proof does not rule out {what}, but no replay shows it")


def _give_up(error: OutsideModel, attempts: Attempts) -> bool:
    attempts.give_up(error)
    return False


class Certifier:
    """For the functions of one image, on a processor with these features. What it proves of a callee is kept.

    `config` is a hint: how the JIT was asked to compile, if it made the image.
    """

    def __init__(
        self, module: Module, image: Image, features: Collection[str] = FEATURES, config: Config | None = None
    ) -> None:
        self._module, self._code = module, Code(image, features)
        self._on = "native" if image.layout.paged or not FEATURES.issuperset(features) else "unicorn"
        self._config = config or Config(Options(frozenset(features), guard_pages=bool(image.layout.paged)))

    @cached_property
    def _chain(self) -> Chain | OutsideModel | None:
        if not any(is_optimised(each) for each in self._code.image.symbols if each.function):
            return None
        try:
            return Chain(self._module, self._code, self._config)
        except OutsideModel as error:
            return error

    def certify(
        self,
        name: str,
        seconds: float,
        *,
        unroll: int = DEFAULT_UNROLL,
        queries: list[Query] | None = None,
        assumed: Assumed = NOTHING,
        guarded: Module | None = None,
    ) -> Report:
        """The verdict on one function's entry. `guarded` is the module with preconditions."""
        module, code, solver = self._module, self._code, Solver(seconds, queries)
        source, blank = guarded or module, Report(name, Kind.CODE, Verdict.UNKNOWN)
        run = partial(replay, source, module, name, code.image, self._on)
        graph, function = CallGraph(source), source.functions[name]
        repeats = graph.repeats(function)
        is_small = sum(region.size for region in module.regions.values()) <= _MOST_TRIED_BYTES
        trials = trial_inputs(source, function, _TRIAL_RUNS * (1 + repeats) * is_small)
        if report := refuted_by_trial(blank, trials, run, solver):
            return report
        provers: list[Callable[[Attempts], bool]] = [partial(induce, source, name, code, assumed)] * repeats
        if repeats or graph.is_large(function):
            spent = solver.seconds_spent
            if isinstance(chain := self._chain, OutsideModel):
                provers.insert(0, partial(_give_up, chain))
            elif chain:
                is_first = chain.is_needed(name) and source is module
                provers.insert(0 if is_first else len(provers), partial(chain.proves, name))
                if is_first:
                    del provers[1 + (graph.size(function) <= _MOST_IN_ONE_LINK) :]
                    chain.prove_callees(name, seconds, queries)
            solver.restart(spent)
        check_at = partial(_CodeCheck, source, name, code, assumed, run, solver)
        bounds = sorted({min(_FIRST_BOUND, unroll), unroll})
        unrolled = partial(check_with_rising_bounds, name, Kind.CODE, check_at, bounds, solver)
        if not provers:
            return unrolled()
        return decide_loops(blank, provers, LateSearch(function, run), unrolled, solver, queries)


def certify_image(
    module: Module,
    image: Image,
    name: str,
    seconds: float,
    *,
    unroll: int = DEFAULT_UNROLL,
    features: Collection[str] = FEATURES,
    config: Config | None = None,
) -> Report:
    return Certifier(module, image, features, config).certify(name, seconds, unroll=unroll)
