"""Certifying the JIT's code in two links: the optimised IR refines the source, and the code refines that.

The compiler is run again to get that IR, and the offsets of its blocks. They are only hints, since both links
are proved. The second link is nearly one to one, and the first has no machine in it.

A callee that loops, recurs or is large is not followed. Each link treats a call of it as the same unknown
call on both sides, and the callee is proved by itself. A function is proved once every function that it rests
on is. That may include itself: the call that a proof assumes is a shorter part of the same run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.fastimpl.x86.block_offsets import assemble_with_offsets
from assay.proofs.certify.induction import MachineProduct, Pairing, inlined
from assay.proofs.certify.machine.convention import Contract, Contracts
from assay.proofs.certify.machine.executor import Code
from assay.proofs.certify.machine.segments import MachineSide
from assay.proofs.core.solving.solver import Query, TimeIsUp
from assay.proofs.core.state.environment import NOTHING
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.equiv.interface import redeclared
from assay.proofs.loops.attempts import Attempts
from assay.proofs.loops.calls import CallGraph, working_copy
from assay.proofs.loops.control_flow import headers, name_apart
from assay.proofs.loops.guarded.removal import guarded_loops
from assay.proofs.loops.induction import Induction
from assay.proofs.loops.joins import plain_joins
from assay.proofs.loops.segments import FunctionSide
from assay.proofs.loops.simulation import Pacing
from assay.spec.ir.clone import copy_module
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name
from assay.spec.ops import table

_SMALL = 100  # instructions, up to which one link is enough
_IN_STEP = Pacing(target_leads=True, rounds=2, in_step=True)


class _Link(NamedTuple):
    """Unless there is a `failure`, it holds if the same link does for its `callees`."""

    failure: str
    callees: frozenset[str] = frozenset()
    steps: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()


_Prover = Callable[[str, Attempts], frozenset[str] | None]  # it gives the callees that it assumed


def _drop_promises(module: Module) -> None:
    """The passes have made use of them, and the back end makes none."""
    for function in (each for each in module.functions.values() if not each.external):
        function.pure = False
        for param in function.params:
            param.direction = None
        for each in (each for each in function.instructions() if each.op.invariant):
            each.op = table.OPS[each.op.name.replace(".invariant", "")]


class Chain:
    """For one module and its image. It proves each link of each function at most once."""

    def __init__(self, module: Module, code: Code, config: Config) -> None:
        self._source = copy_module(module)
        name_apart(self._source.functions.values())
        self._code = code
        self._optimised = optimise(self._source, config := replace(config, stats=None, remarks=None))
        self._config = config
        _drop_promises(self._optimised)
        self._graph = CallGraph(self._optimised)
        self._contracts = Contracts(self._optimised, code.image)
        self._induction = Induction(self._source, self._optimised, settled=module.functions)
        self._links: dict[tuple[_Prover, str], _Link] = {}

    @cached_property
    def _offsets(self) -> dict[Block, int]:
        return assemble_with_offsets(self._optimised, self._config)[1]

    def is_needed(self, name: str) -> bool:
        """Whether a proof in one link is unlikely."""
        function = self._optimised.functions[name]
        tree = [function, *self._graph.below(function)]
        return (
            self._graph.size(function) > _SMALL
            or any(map(self._graph.recurs, tree))
            or any(any(guarded_loops(self._source.functions[each.name], each)) for each in tree)
        )

    # The links.

    def _summarised(self, name: str) -> dict[str, Contract]:
        below = self._graph.below(self._optimised.functions[name])
        contracts = (self._contracts.of(each.name) for each in below if self._graph.is_heavy(each))
        return {each.name: each for each in contracts if each}

    def _prove_passes(self, name: str, attempts: Attempts) -> frozenset[str] | None:
        self._induction.relied_on.clear()
        proved = self._induction.proves(name, NOTHING, attempts)
        return frozenset(self._induction.relied_on) if proved else None

    def _product(
        self, source: FunctionSide, target: MachineSide, pairing: Pairing, attempts: Attempts
    ) -> Callable[[Terms], MachineProduct]:
        return partial(MachineProduct, source, target, pairing, NOTHING, attempts.clock)

    def _prove_code(self, name: str, attempts: Attempts) -> frozenset[str] | None:
        """Of its body if that has a contract, and otherwise of its entry."""
        called, own = self._summarised(name), self._optimised.functions[name]
        module = inlined(self._optimised, name, called)
        function, loops = module.functions[name], headers(module.functions[name])
        offsets = {
            copy: self._offsets[block]
            for block, copy in zip(own.blocks, function.blocks, strict=False)
            if block in self._offsets
        }
        footprints = {each: self._graph.footprint(self._optimised.functions[each]) for each in called}
        choices = [plain_joins(function, loops, offsets.__contains__), []]
        for joins in choices[not choices[0] :]:
            source = FunctionSide(module, name, [*loops, *joins], footprints, is_target=False, joins=joins)
            target = MachineSide(
                self._code,
                {offsets[each] for each in source.cuts if each in offsets},
                called.values(),
                self._contracts.of(name),
            )
            product = self._product(source, target, lambda block, at: offsets.get(block) == at, attempts)
            if attempts.succeeds(product, _IN_STEP, is_lemma=True):
                return frozenset(source.assumed | target.assumed)
        return None

    def _proves_entry(self, contract: Contract, attempts: Attempts) -> bool:
        """That it calls the body as its contract asks, and passes on what comes of that."""
        module = working_copy(self._graph, self._optimised, contract.name)
        function = module.functions[contract.name]
        function.discard_body()
        cursor = Cursor(function.add_block("entry"), module.stage)
        cursor.emit("ret", *cursor.emit("call", function, *function.params).results)
        source = FunctionSide(module, contract.name, [], {contract.name: None}, is_target=False)
        product = self._product(source, MachineSide(self._code, (), [contract]), lambda *_: False, attempts)
        return attempts.succeeds(product, _IN_STEP, is_lemma=True)

    def _link(self, prove: _Prover, name: str, attempts: Attempts) -> _Link:
        if (prove, name) not in self._links:
            attempts.proof, earlier, attempts.reason = None, attempts.reason, ""
            try:
                callees = prove(name, attempts)
            except (OutsideModel, TimeIsUp, RecursionError) as error:
                attempts.give_up(error)
                callees = None
            self._links[prove, name] = (
                _Link(attempts.reason or "it has no plan")
                if callees is None
                else _Link("", callees, frozenset(attempts.steps), attempts.warnings())
            )
            attempts.reason = earlier
        return self._links[prove, name]

    # Functions.

    def prove_callees(self, name: str, seconds: float, queries: list[Query] | None) -> None:
        """Each has so much time of its own. It stops at one that is not proved."""
        for callee in (each for each in reversed(self._summarised(name)) if each != name):
            attempts = Attempts(seconds, queries)
            if any(self._link(x, callee, attempts).failure for x in (self._prove_code, self._prove_passes)):
                return

    def _needed(self, name: str, attempts: Attempts) -> Iterator[tuple[str, _Link]]:
        """Those of callees that are known to fail come first."""
        callees = self._summarised(name)
        yield from (
            (each, link) for (_, each), link in self._links.items() if each in callees and link.failure
        )
        for prove in (self._prove_code, self._prove_passes):
            reached = [name]
            for each in reached:
                yield each, (link := self._link(prove, each, attempts))
                reached += sorted(link.callees.difference(reached))

    def proves(self, name: str, attempts: Attempts) -> bool:
        """Its entry, for all inputs."""
        if (other := redeclared(self._source, self._optimised)) is not None:
            attempts.reason = f"a pass has changed the declaration of @{spell_name(other)}"
            return False
        for each, link in self._needed(name, attempts):
            if link.failure:
                blame = f"its callee @{spell_name(each)} is not proved: " * (each != name)
                attempts.reason = attempts.reason or blame + link.failure
                return False
            attempts.steps |= link.steps
        if (contract := self._contracts.of(name)) and not self._proves_entry(contract, attempts):
            return False
        attempts.proof, attempts.warned = None, self._links[self._prove_passes, name].warnings
        return True
