"""Mutants for `prover_mutants --aim`, which reach the lemmas that small programs seldom need.

Nothing is run before the proof, and nothing is refuted: the question is whether a wrong mutant is proved.
A program counts only if it is proved as it is, so each mutant fails for its own sake.

`guards` changes an instruction that runs only where a loop's guard is tested or passed. `calls` changes the
code, the optimised IR or the hints of a certificate in two links, in which every call and every join is cut.
`kernels` changes the code of a vectorised or unrolled loop. `tiers` changes tiered code, or the IR of its
transfers, with the hints to match.
"""

from contextlib import nullcontext, suppress
from itertools import chain, count
from random import Random
from unittest.mock import patch

from assay.fastimpl.compiler import compile_module, optimise
from assay.fastimpl.config import Config
from assay.fastimpl.tiers.code import TieredCode
from assay.fastimpl.tiers.thresholds import MODES
from assay.fastimpl.tiers.transfers import Transfers
from assay.fastimpl.x86.backend import assemble_module
from assay.oracle.generate.expect import Generated
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.certify import tiers
from assay.proofs.certify.chain import Chain
from assay.proofs.certify.machine.convention import Contracts
from assay.proofs.certify.machine.executor import Code
from assay.proofs.core.solving.solver import TimeIsUp
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.loops import calls, joins
from assay.proofs.loops.attempts import Attempts
from assay.proofs.loops.calls import CallGraph
from assay.proofs.loops.control_flow import name_apart, reachable
from assay.proofs.loops.guarded.removal import GuardRemover, guarded_loops
from assay.spec.errors import InvalidInput
from assay.spec.ir.clone import copy_module
from assay.spec.ir.graph import Constant
from assay.spec.ops import table
from assay.spec.verify.module import verify
from tests.campaigns import mutations
from tests.fastimpl.passes.test_main_loops import kernel

SECONDS, DRAWS = 3, 24
SIZE, MOST_INSTRUCTIONS, MOST_STEPS = 30, 70, 3000


def _is_valid(module):
    with suppress(InvalidInput):
        verify(module)
        return True
    return False


def _change(instruction, rng):
    """Its operation, a constant in it, or which of the values nearby it uses."""
    operands, kind = instruction.operands, rng.randrange(4)
    at = rng.randrange(len(operands))
    old = operands[at]
    if kind == 0 and instruction.op.opcode.meaning:
        instruction.op = rng.choice([*instruction.op.opcode.ops, *map(table.OPS.get, ("add", "or", "umax"))])
    elif kind == 1 and instruction.prev:
        before = instruction.prev
        instruction.detach().insert_before(before)
    elif isinstance(old, Constant) and not old.type.is_pointer:
        bits = rng.choice((old.bits + 1, old.bits - 1, old.bits * 2, old.bits // 2, 0))
        instruction.set_operand(at, Constant(old.type, bits & old.type.mask))
    elif alike := [x for each in instruction.block for x in (each, *each.operands) if x.type is old.type]:
        instruction.set_operand(at, rng.choice(alike))


def _guards_go(source, target):
    target = copy_module(target)
    with suppress(TimeIsUp):
        GuardRemover().remove(source.functions["main"], target, Attempts(2 * SECONDS))
    return target if not any(guarded_loops(source.functions["main"], target.functions["main"])) else None


def guard_mutants(first, how_it_differs, options):
    """For each program: what was changed, how it differs, and whether it was proved."""
    for number in count(first):
        (source, runs), rng = kernel(number), Random(number)
        name_apart(source.functions.values())
        right, case = optimise(source), Generated(source, [x._replace(fresh=True) for x in runs]).case()
        if not any(guarded_loops(source.functions["main"], right.functions["main"])):
            continue
        if not _guards_go(source, right):
            continue
        found = []
        for _ in range(DRAWS):
            mutant = copy_module(right)
            guarded = rng.choice(list(guarded_loops(source.functions["main"], mutant.functions["main"])))
            plain = {guarded.fork.successors[1], *reachable([guarded.fork.successors[1]])}
            blocks = [guarded.fork, *(each for each in guarded.blocks if each not in plain)]
            _change(rng.choice([each for block in blocks for each in block if each.operands]), rng)
            if _is_valid(mutant) and (kind := how_it_differs(case, mutant, False, len(runs))):
                left = _guards_go(source, mutant)  # if that is wrong too, the change was not in the guard
                is_proved = left is not None and not how_it_differs(case, left, False, len(runs))
                found.append((guarded.proof.__name__, kind, is_proved))
        yield number, found


def _chain_proves(module, image, config, seconds=SECONDS):
    with suppress(TimeIsUp, OutsideModel):
        return Chain(module, Code(image, config.options.features), config).proves("main", Attempts(seconds))
    return False


def _certifies(module, image, config, hint, clobber=frozenset, seconds=SECONDS):
    def contract(self, name, at, real=Contracts.of):
        return (found := real(self, name, at)) and found._replace(clobbered=clobber(found.clobbered))

    with (
        patch("assay.proofs.certify.pieces.optimise", lambda *_: copy_module(hint)),
        patch.object(joins, "LEAST_CUT", 0),
        patch.object(calls, "LARGE", 0),
        patch.object(Contracts, "of", contract),
    ):
        return _chain_proves(module, image, config, seconds)


def _programs_with_calls(first):
    for number in count(first):
        program = generate(2, number, Settings(SIZE))
        module, runs = program.module, [x._replace(fresh=True) for x in program.runs if x.function == "main"]
        if module.instruction_count() <= MOST_INSTRUCTIONS and CallGraph(module).below(
            module.functions["main"]
        ):
            name_apart(module.functions.values())
            case = program._replace(runs=runs).case()
            if case.runs and case.steps <= MOST_STEPS:
                yield number, case


def call_mutants(first, how_it_differs, options):
    """Likewise. The hint is the right IR or the wrong one, and a contract may have the wrong registers."""
    config = Config(options, disabled_passes=frozenset({"inline"}))
    for number, case in _programs_with_calls(first):
        module, rng, found = case.module, Random(number), []
        right = optimise(module, config)
        image, graph = assemble_module(right, config), CallGraph(right)
        if not graph.below(right.functions["main"]) or not _certifies(
            module, image, config, right, seconds=SECONDS / 4
        ):
            continue
        recurs = " with recursion" * any(map(graph.recurs, graph.below(right.functions["main"])))
        for draw in range(DRAWS):
            hint, clobber, change = right, frozenset, "code"
            if draw % 3:
                mutant = mutations.machine_instruction(image, rng)
            else:
                mutations.one_instruction(wrong := copy_module(right), rng)
                if not _is_valid(wrong):
                    continue
                mutant = assemble_module(wrong, config)
                hint, change = rng.choice([(wrong, "IR and hint"), (right, "IR")])
            if draw % 6 == 1:
                clobber, change = (
                    frozenset({rng.randrange(14)} - {4}).symmetric_difference,
                    "code and contract",
                )
            if mutant != image and (kind := how_it_differs(case, mutant, False)):
                found.append((change + recurs, kind, _certifies(module, mutant, config, hint, clobber)))
        yield number, found


def _kernels(first):
    for number in count(first):
        source, runs = kernel(number)
        yield number, Generated(source, [x._replace(fresh=True) for x in runs]).case()


def kernel_mutants(first, how_it_differs, options):
    config = Config(options)
    for number, case in _kernels(first):
        module, rng, found = case.module, Random(number), []
        if not _chain_proves(module, image := compile_module(module, config), config):
            continue
        for mutant in (mutations.machine_instruction(image, rng) for _ in range(DRAWS)):
            if kind := how_it_differs(case, mutant, False, len(case.runs)):
                found.append(("code", kind, _chain_proves(module, mutant, config)))
        yield number, found


def _wrong_transfers(seed):
    """Each passes one value in place of another, or a continuation has another constant."""

    def transfer(self, number, block, live, real=Transfers._transfer):
        rng, live = Random(f"{seed}/{number}"), list(live)
        if live and rng.random() < 0.4:
            at = rng.randrange(len(live))
            live[at] = rng.choice([each for each in live if each.type is live[at].type])
        real(self, number, block, live)

    def continue_from(self, number, real=Transfers.continue_from):
        real(self, number)
        sums = [x for x in self._function.instructions() if x.op.opcode is table.ADD and x.type.is_int]
        if sums and seed % 2:
            wrong = Random(f"{seed}/{number}").choice(sums)
            wrong.set_operand(1, Constant(wrong.type, 1))

    return patch.multiple(Transfers, _transfer=transfer, continue_from=continue_from)


def tier_mutants(first, how_it_differs, options):
    """The thresholds are low, so that a short run comes to every piece."""
    config, stress = Config(options), MODES["stress"]
    for number, case in chain.from_iterable(zip(_kernels(first), _programs_with_calls(first), strict=False)):
        module, rng, found, seen = case.module, Random(number), [], set()
        with patch.object(tiers, "NORMAL", stress):
            image = TieredCode(module, config, stress).whole_image()
            if not _chain_proves(module, image, config):
                continue
            for draw in range(DRAWS):
                with _wrong_transfers(draw) if draw % 3 == 0 else nullcontext():
                    wrong = TieredCode(module, config, stress).whole_image()
                    mutant = mutations.machine_instruction(image, rng) if draw % 3 else wrong
                    if mutant.code not in seen and (
                        kind := how_it_differs(case, mutant, False, len(case.runs))
                    ):
                        found.append(
                            ("code" if draw % 3 else "transfer", kind, _chain_proves(module, mutant, config))
                        )
                    seen.add(mutant.code)
        yield number, found


AIMS = {"guards": guard_mutants, "calls": call_mutants, "kernels": kernel_mutants, "tiers": tier_mutants}
